"""What the page says of grades, moves, groups, periods and rows with no outcome."""

import re

import numpy as np
import polars as pl
import pytest

import rulekit
from rulekit.wording import count, percent
from tests.support.pages import CUT_OFF, LOANS, enter, texts
from tests.support.strategies import STRATEGY, applicants


@pytest.mark.parametrize(("media", "width"), [("screen", 1280), ("screen", 360), ("print", 700)])
def test_grades_decisions_and_moves_are_shown(visit, media, width):
    old, rows = rulekit.parse(STRATEGY), applicants()
    new = rulekit.parse(STRATEGY.replace("0.15", "0.2").replace("9000", "8000"))
    page = visit(new.report(rows, old=old, by=["grade", "region"]))
    page.emulate_media(media=media)
    page.set_viewport_size({"width": width, "height": 800})
    is_bad = rows["y"] == "bad"
    for place, name in enumerate(("grade", "decision")):
        was, now = (model.values(rows, name)[name] for model in (old, new))
        table, swaps = (page.locator(s).nth(place) for s in ("#values table", ".swaps table"))
        words = new.program.words(name)
        assert texts(table, "[data-title=Share]:is(td):visible") == [
            percent((now == word).mean()) for word in words
        ]
        observed = [text.split()[0] for text in texts(table, "td[data-title=Observed]:visible")]
        assert observed == [percent(is_bad.filter(now == word).mean()) for word in words]
        moved = was != now
        shown = texts(swaps, "[data-key=moves] td:visible")
        assert shown[:3] == [was.filter(moved)[0], now.filter(moved)[0], count(moved.sum())]
        assert shown[4].startswith(percent(is_bad.filter(moved).mean()))
    assert "then 5000" in page.inner_text("#values")
    assert f"{count(moved.sum())} rows get another decision" in page.inner_text("#findings")
    assert page.evaluate(CUT_OFF) == []


def test_the_form_gives_the_grade_the_decision_and_the_limit(visit):
    model = rulekit.parse(STRATEGY)
    page = visit(model.report())
    for row in ({"x": -2, "asked": 100}, {"x": 0, "asked": 9500}, {"x": 3, "asked": 100}):
        for name, value in row.items():
            enter(page, name, value)
        grade, decision, limit = model.values_one(row, "grade", "decision", "limit").values()
        assert texts(page, "#further span")[1::2] == [grade, decision, f"{limit:g}"]
    assert "Not used" not in page.inner_text("#inputs")


def test_a_group_and_a_period_that_are_judged_badly_are_named(visit):
    model, rows = rulekit.parse(STRATEGY), applicants()
    assert visit(model.report(rows, by="region", time="month")).locator(".warning").count() == 0
    every = pl.int_range(pl.len())
    mixed = pl.when((pl.col("region") == "west") & (every % 5 < 3)).then(pl.col("y").reverse())
    page = visit(model.report(rows.with_columns(y=mixed.otherwise("y")), by="region"))
    assert "By region: AUC is low in west (0.593 against 0.821" in page.inner_text("#findings")
    worse = pl.when((pl.col("month") == "2025-06") & (every % 5 == 0)).then(pl.lit("bad"))
    page = visit(model.report(rows.with_columns(y=worse.otherwise("y")), time="month"))
    assert "far from that predicted in 2025-06 (" in page.inner_text("#findings")


def test_drift_is_measured_by_period_whichever_option_gives_the_rows(visit, cli, learned, loans):
    is_last = pl.col("month") == "2025-11"
    broken = pl.when(is_last).then(pl.col("Seniority") / 1000).otherwise("Seniority")
    loans[1].with_columns(Seniority=broken).write_csv("x.csv")
    loans[1].drop("month").write_csv("undated.csv")
    learned.save("a.rules")
    command = "report", "a.rules", "--data", "x.csv", "--time", "month"
    html = cli(*command, "--drift", "x.csv").stdout
    assert html == cli(*command).stdout
    assert "Seniority" in texts(visit(html), "#months tr:has-text('2025-11')")[0]
    page = visit(cli(*command, "--drift", "undated.csv").stdout)
    assert "no column month" in page.inner_text("#drift")


@pytest.mark.parametrize("engine", [[], ["--engine", "duckdb", "--sample", "1000"]])
def test_rows_with_no_outcome_are_owned_up_to(visit, cli, engine):
    rulekit.parse(STRATEGY).save("a.rules")
    applicants(3000).with_columns(y=pl.when(pl.col("month") < "2025-06").then("y")).write_csv(
        "x.csv"
    )
    page = visit(cli("report", "a.rules", "--data", "x.csv", *engine).stdout)
    assert "no outcome for 500 rows, 16.7% of the table" in page.inner_text("#findings")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_long_names_fit_a_phone(visit, n_classes):
    names = [letter * 20 for letter in "WMN"]
    x = np.random.default_rng(0).normal(size=(2, 300))
    rows = {"Q" * 30: x[0], "G" * 20: [names[n % 3] for n in range(300)]}
    rows["Y" * 20] = [names[n] for n in np.digitize(x.sum(axis=0), [0, 1][: n_classes - 1])]
    old, new = (rulekit.learn(rows, "Y" * 20, learner="cart", max_depth=n) for n in (1, 2))
    page = visit(new.report(rows, old=old, by="G" * 20))
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate(CUT_OFF) == []


def test_an_edit_is_recorded_once(visit, learned, loans):
    edited = rulekit.parse(
        learned.to_text().replace("{\n  if", '{\n  if Age < 21 then "bad"\n  if')
    )
    record = visit(edited.refit(loans[0]).report()).inner_text("#record")
    assert "Yes, and its rows were counted again" in record
    assert (record.count("Edited"), record.count("True")) == (1, 0)


def test_a_regressor_has_short_answers_and_intervals_for_its_groups(visit):
    text = "rulekit 1 input x: number output asked: number rules { else 18602.688638334777 }"
    page = visit(rulekit.parse(text).report(applicants(), by="region"))
    assert page.inner_text("#prediction") == "18602.7"
    cells = texts(page, "#groups td[data-title=RMSE]")
    assert [bool(re.fullmatch(r"[\d,]+ [\d,]+ to [\d,]+", cell)) for cell in cells] == [True] * 3


def test_groups_that_are_alike_are_not_given_a_range(visit):
    page = visit(
        rulekit.parse(STRATEGY.replace(">= 0.5", ">= 1")).report(applicants(), by="region")
    )
    assert "is 0.0% in every group" in page.inner_text("#findings")


def test_a_forests_trees_are_one_line_that_opens(visit, loans):
    forest = rulekit.learn(loans[0], "Status", learner="forest", n_estimators=20, max_depth=2)
    page = visit(forest.report())
    assert "20 blocks of" in texts(page, "#steps summary:visible")[0]
    assert page.locator("#steps summary:visible").count() < 5
    page.click("#steps >> text=Open all")
    assert page.locator("#steps pre:visible").count() > 20


def test_a_line_that_counts_many_rows_is_not_rare():
    rows = {"x": [0, 1], "asked": [1, 1], "y": ["good", "bad"], "n": [90, 10], "g": ["Ay", "Bee"]}
    assert ">Bee<" in rulekit.parse(STRATEGY).report(rows, count="n", by="g")


def test_rare_values_stay_out_of_the_page():
    rows = {
        "age": [31.4159, *range(20, 24), *range(40, 44)],
        "income": [1] * 9,
        "job": ["temp"] * 9,
    }
    rows |= {"has car": [True] * 9, "opened": [f"2021-03-0{n + 1}" for n in range(9)]}
    rows |= {"risk": ["good", "bad", "good"] * 3, "clerk": ["Common"] * 8 + ["Zebedee"]}
    html = rulekit.parse(LOANS).report(rows, by="clerk")
    assert [text in html for text in ("Common", "Zebedee", "31.4159", "2021-03")] == [1, 0, 0, 0]


@pytest.mark.parametrize("how", ["column", "array", "recent"])
def test_drift_is_judged_on_the_labels_that_the_target_names(learned, loans, how):
    rows = loans[1].with_columns(y="Status", Status=pl.col("Status").shuffle(0))
    target = rows["y"].to_list() if how == "array" else "y"
    page = learned.report(rows, target=target, drift=rows if how == "recent" else None)
    assert "labelled rows" in page
    assert "no breach" in page


def test_a_time_in_fine_numbers_is_cut_into_periods(learned, loans):
    page = learned.report(loans[1].with_columns(day=pl.int_range(pl.len())), time="day")
    assert 'id="time"' in page
    assert "checked only as a whole" in page


def test_groups_of_rows_with_neither_labels_nor_answers():
    rules = "rulekit 3 input x: number output y: {0, 1} abstain if x > 0\nrules { else 0 }"
    assert 'id="groups"' in rulekit.parse(rules).report({"x": [1, 2]}, by="x")
