"""What the report tells a committee, and where each figure comes from."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import rulekit
from rulekit.wording import count, decimal, percent
from tests.support.pages import CUT_OFF, LOANS, enter, texts

ON_TOP = '{\n  if Age < 40 then "bad"\n  if'


def risks(model, rows):
    return model.predict_proba(rows)[:, model.classes.index("bad")]


def area(model, rows):
    return decimal(roc_auc_score(rows["Status"] == "bad", risks(model, rows)))


def test_held_out_figures_lead_without_data_and_with_the_training_rows(visit, learned, loans):
    held_out = decimal(learned.program.about["held_out"]["auc"])
    assert held_out != area(learned, loans[0])
    for data in (None, loans[0].reverse()):
        page = visit(learned.report(data))
        assert page.inner_text("#basis") == "On held-out rows"
        first = texts(page, "header .tiles > :first-child > *")
        assert first[:2] == ["AUC", held_out]
        assert f"Training rows {area(learned, loans[0])}" in first
    assert "are the training rows" in page.inner_text("#source")
    assert page.locator("#drift").count() == 0


def test_other_rows_lead_with_their_own_figures(visit, learned, loans):
    page = visit(learned.report(loans[1]))
    assert texts(page, "header .figure")[0] == area(learned, loans[1])
    assert "not the training table" in page.inner_text("#source")
    assert "Held out 0." in page.inner_text("header")
    assert "no breach" in page.inner_text("#findings")


def test_rows_that_are_ranked_too_well_draw_a_warning(visit, learned, loans):
    is_right = (loans[0]["Status"] == "bad").to_numpy() == (risks(learned, loans[0]) > 0.3)
    page = visit(learned.report(loans[0].filter(is_right)))
    assert "include no training rows" in page.inner_text("#findings")


@pytest.mark.parametrize("has_about", [True, False])
@pytest.mark.parametrize("edit", [("{\n  if", ON_TOP), ("Seniority ", "Age ")])
def test_no_figure_comes_from_stale_counts(visit, learned, has_about, edit):
    text = learned.to_text() if has_about else learned.to_text().partition("\nabout {")[0]
    head, rules = text.split("\nrules ")
    old, new = rulekit.parse(text), rulekit.parse(f"{head}\nrules {rules.replace(*edit, 1)}")
    assert new != old
    page = visit(new.report(old=old))
    assert "edited after their rows were counted" in page.inner_text("#findings")
    assert page.locator("header .figure, #quality, #cutoff, .tree .rows").count() == 0
    assert texts(page, ".rules th") == ["Rule", "If", "Then"]
    assert "Importance" not in texts(page, "#inputs th")
    if has_about or edit[1] == ON_TOP:
        assert "Support" not in new._repr_html_()
        assert " rows" not in new.to_dot()


def test_an_edited_file_is_measured_afresh_and_still_knows_its_training_rows(visit, learned, loans):
    new = rulekit.parse(learned.to_text().replace("{\n  if", ON_TOP, 1))
    page = visit(new.report(loans[0]))
    assert page.inner_text("#basis") == "On the training rows"
    assert texts(page, "header .figure")[0] == area(new, loans[0])
    assert texts(page, "#rule-0 .number")[1] == count((loans[0]["Age"] < 40).sum())


def test_a_damaged_record_is_passed_over(visit, learned):
    text = re.sub(r"auc_interval: .*\]", 'auc_interval: ["a"]', learned.to_text())
    page = visit(rulekit.parse(re.sub(r"auc: [\d.]+", 'auc: "high"', text)).report())
    assert texts(page, "header dt")[0] == "Gini"


@pytest.mark.parametrize("learner", ["rules", "logistic"])
def test_the_cut_off_moves_and_its_figures_are_those_of_the_rows(visit, learned, loans, learner):
    model, rows = learned, loans[1]
    if learner != "rules":
        model = rulekit.learn(loans[0], "Status", learner=learner, costs={("bad", "good"): 3})
    page, is_bad = visit(model.report(rows)), (rows["Status"] == "bad").to_numpy()
    assert page.is_visible("#own")
    assert texts(page, "#reading td")[1] == percent(np.mean(model.predict(rows) == "bad"))
    page.locator("#plot rect").scroll_into_view_if_needed()
    box, seen = page.locator("#plot rect").bounding_box(), set()
    for share in (0.05, 0.3, 0.7):
        page.mouse.click(box["x"] + share * box["width"], box["y"] + 20)
        threshold, *figures = texts(page, "#reading td")
        flagged = risks(model, rows) >= float(threshold)
        shares = flagged, flagged[is_bad], is_bad[flagged], is_bad[~flagged]
        assert figures[:4] == [percent(share.mean()) for share in shares]
        cost = np.mean(3 * (is_bad & ~flagged) + (flagged & ~is_bad))
        assert float(figures[4]) == pytest.approx(cost, abs=1e-4)
        assert page.text_content("#adopt") == threshold
        seen.add((threshold, page.locator("#risks .flagged").count()))
    assert len(seen) == 3
    page.press("#slider", "ArrowLeft")
    assert texts(page, "#reading td")[0] != threshold


def test_a_scorecard_shows_its_bands_points_and_reasons(visit, loans):
    model, rows = rulekit.learn(loans[0], "Status", learner="scorecard", flag=0.2), loans[1]
    reason = 'reason Records code "R7" wording "There are arrears"\n\nabout {'
    model = rulekit.parse(model.to_text().replace("about {", reason, 1))
    page = visit(model.report(rows))
    assert texts(page, "h2")[0] == "Scorecard"
    bands = page.locator(".card tbody", has_text="Records ==").first
    rates = {percent((part["Status"] == "bad").mean()) for part in rows.partition_by("Records")}
    assert set(texts(bands, "[data-title='Event rate']")) == rates
    row = rows.filter(pl.col("Records") == "yes").drop_nulls()[:1]
    for item in model.program.used_inputs:
        enter(page, item.name, row[item.name][0])
    assert page.inner_text("#points") == f"{model.values(row, 'points')[0, 0]:g} points"
    reasons = [
        f"{r.text} {r.contribution:.3g} points below the average" for r in model.reasons(row, 4)[0]
    ]
    assert texts(page, "#reasons li") == reasons
    assert any(reason.startswith("R7: There are arrears") for reason in reasons)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate(CUT_OFF) == []


def test_claims_are_proved_or_shown_broken(visit):
    claims = '\nrequire if age < 18 then "bad"\nmonotone age down\n'
    page = visit(rulekit.parse(LOANS + claims).report())
    assert texts(page, "#claims .status") == ["proved", "broken"]
    assert "at fault" in page.inner_text("#claims .evidence")
    assert "1 broken, 1 proved" in page.inner_text("#findings")


def test_groups_and_periods_have_the_figures_of_their_rows(visit, learned, loans, full_page):
    page, rows = visit(full_page), loans[1]
    assert texts(page, "#time td:first-child") == ["2025-8", "2025-9", "2025-10", "2025-11"]
    for section, column, value in [("time", "month", "2025-9"), ("groups", "Marital", "single")]:
        part = rows.filter(pl.col(column) == value)
        line = page.locator(f"#{section} tbody tr", has_text=value)
        assert texts(line, "[data-title=AUC]")[0].startswith(area(learned, part))
        flagged = percent(np.mean(learned.predict(part) == "bad"))
        assert texts(line, "[data-title=Flagged]")[0].startswith(flagged)
    assert page.locator("#groups table").count() == 4


def test_drift_names_the_input_that_broke(visit, cli, learned, loans):
    learned.save("a.rules")
    loans[1].drop("Status").with_columns(pl.col("Income").fill_null(-999)).write_csv("july.csv")
    result = cli("report", "a.rules", "--drift", "july.csv", "--time", "month")
    page = visit(result.stdout)
    assert "Drift of july.csv: a breach in Income" in page.inner_text("#findings")
    assert "-999" in page.inner_text("#drift ul")
    assert page.locator("#months tbody tr").count() == 4


@pytest.mark.parametrize("labels", ["absent", "empty"])
def test_rows_without_labels_give_shares_and_no_rates(visit, cli, learned, loans, labels):
    rows = loans[1].drop("Status")
    (rows if labels == "absent" else rows.with_columns(Status=None)).write_csv("new.csv")
    learned.save("old.rules")
    new = rulekit.parse(learned.to_text().replace("{\n  if", ON_TOP, 1))
    new.save("new.rules")
    result = cli("report", "old.rules", "new.rules", "--data", "new.csv", "--by", "Marital")
    page = visit(result.stdout)
    assert "have no labels" in page.inner_text("#source")
    assert texts(page, "#rule-0 .number")[1] == count((rows["Age"] < 40).sum())
    assert texts(page, "#changes .figure") == [
        count(sum(new.predict(rows) != learned.predict(rows)))
    ]
    assert not re.search("Event rate|AUC|Accuracy", page.inner_text("main"))
    assert "no column" in cli("report", "new.rules", "--data", "new.csv", "--target", "y").stderr


def test_changed_rules_are_marked_and_old_numbers_are_translated(visit):
    rules = ['if a > 1 then "x"', 'if b > 1 then "y"', 'if c > 1 then "x"', 'if d > 1 then "y"']
    edited = ['if e > 1 then "y"', rules[0], 'if b > 2 then "y"', 'if d > 1 then "x"']
    inputs = "".join(f"input {name}: number\n" for name in "abcde")
    old, new = (
        rulekit.parse(f'rulekit 1\n{inputs}output o: {{"x", "y"}}\nrules {{\n{body}\nelse "y"\n}}')
        for body in map("\n".join, (rules, edited))
    )
    page = visit(new.report(old=old))
    marks = [texts(page, f"#rule-{n} .mark") for n in range(5)]
    assert marks == [["new"], [], ["changed It was b > 1"], ["changed It gave y"], []]
    was = " ".join(texts(page, "#regions [data-title=Was]"))
    assert "old rule 1, now rule 2" in was
    assert "old rule 3, removed" in was


def test_a_small_change_of_a_number_or_a_probability_is_plain(visit):
    text = "rulekit 1\ninput x: number\noutput y: number\nrules {\nif x > 1 then 1524.66\nelse 0\n}"
    page = visit(rulekit.parse(text.replace("1524.66", "1525.4")).report(old=rulekit.parse(text)))
    assert texts(page, "#regions .label") == ["1,524.7", "1,525.4"]
    recounted = rulekit.parse(LOANS.replace('"good": 30,', '"good": 30.001,'))
    page = visit(recounted.report(old=rulekit.parse(LOANS)))
    assert "No label changes" in page.inner_text("#verdict")
    assert texts(page, "#regions .label + small") == ["risk 25%", "risk 24.999%"]
    assert "30.001" in page.inner_text(".added")


def test_an_edited_bayes_file_shows_its_changed_line(visit, examples):
    old = rulekit.learn(examples / "loans.csv", "Status", learner="bayes")
    head, body = old.to_text().split("\noutput ")
    body = re.sub(r"-\d\.\d{6,}", "-9.5", body, count=1)
    page = visit(rulekit.parse(f"{head}\noutput {body}").report(old=old))
    assert ["-9.5" in line for line in texts(page, ".removed, .added")] == [False, True]


def test_a_file_of_the_first_release_says_what_it_cannot_know(visit):
    model = rulekit.load(next(Path(__file__).parents[1].glob("corpus/0.1.0/**/*.rules")))
    assert "does not record how it was made" in visit(model.report()).inner_text("#record")


def test_a_class_that_the_model_lacks_is_simply_got_wrong(visit, learned, loans):
    labels = ["withdrawn", *loans[1]["Status"][1:]]
    page = visit(learned.report(loans[1].with_columns(Status=pl.Series(labels))))
    assert texts(page, ".matrix tbody tr:last-child > *")[0] == "withdrawn"
