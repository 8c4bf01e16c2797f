"""The page's cut-offs, against the models that adopt them."""

import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rulekit
from rulekit.wording import percent
from tests.support.pages import enter, texts

POLICY = """rulekit 3
input Age: number
input Amount: number
input Price: number
input Seniority: number
output Status: {"bad", "good"}
let financed = Amount / Price
abstain if Age > 64
rules {
  young: if Age < 25 then "bad"
  loyal: if Seniority > 20 then "good"
  else "good"
}"""
MODELS = {
    "list": {"max_rules": 7},
    "list under a policy": {"max_rules": 7, "under": POLICY, "flag": 0.3},
    "card under a policy": {"learner": "scorecard", "under": POLICY, "flag": 0.25},
    "forest": {"learner": "forest", "n_estimators": 15, "max_depth": 6, "grades": "A=10%,B"},
}


@pytest.fixture(scope="module")
def models(loans):
    def learned(under=None, **options):
        return rulekit.learn(loans[0], "Status", under=under and rulekit.parse(under), **options)

    return {kind: learned(**options) for kind, options in MODELS.items()}


def reading(page):
    return dict(zip(texts(page, "#reading th"), texts(page, "#reading td")))


def assert_reads_as_predicted(page, cli, path, rows):
    scored = pl.read_csv(cli("predict", path, "rows.csv", "--explain").stdout.encode())
    answered = scored["prediction"].is_not_null()
    flagged = (scored["prediction"] == "bad").filter(answered).to_numpy()
    is_bad = (rows["Status"] == "bad").filter(answered).to_numpy()
    shares = flagged, flagged[is_bad], is_bad[flagged], is_bad[~flagged]
    shown = reading(page)
    assert list(shown.values())[-4:] == [percent(share.mean()) for share in shares]
    if "Points" in shown:
        assert f"if points <= {shown['Points'].split()[0]} then" in Path(path).read_text()


@pytest.mark.parametrize("kind", MODELS)
def test_a_cut_off_that_is_adopted_gives_the_figures_of_the_page(visit, cli, models, loans, kind):
    model, rows = models[kind], loans[1]
    model.save("my model.rules")
    rows.write_csv("rows.csv")
    page = visit(cli("report", "my model.rules", "--data", "rows.csv").stdout)
    assert page.is_visible("#own")
    assert_reads_as_predicted(page, cli, "my model.rules", rows)
    last, seen = int(page.get_attribute("#slider", "max")), set()
    for place in (0, last // 2, last):
        page.fill("#slider", str(place))
        assert cli(*shlex.split(page.text_content("#command"))[1:]).exit_code == 0
        assert_reads_as_predicted(page, cli, "adopted.rules", rows)
        seen.add(reading(page)["Rows flagged"])
    assert len(seen) == 3
    adopted = rulekit.load("adopted.rules")
    np.testing.assert_array_equal(adopted.predict_proba(rows), model.predict_proba(rows))
    assert "edited after" not in adopted.report(rows)


@pytest.mark.parametrize("kind", MODELS)
def test_the_gains_of_evaluate_are_those_of_the_adopted_model(models, loans, kind):
    for line in models[kind].evaluate(loans[1]).quality.gains:
        quality = models[kind].refit(threshold=line.threshold).evaluate(loans[1]).quality
        assert (line.flagged, line.caught) == pytest.approx((quality.flagged, quality.caught))


def test_a_cut_off_on_its_training_rows_leaves_a_forests_probabilities(models, loans):
    forest = models["forest"]
    risks = forest.predict_proba(loans[1])
    for goal in ({"threshold": 0.4}, {"flag": 0.15}, {"costs": {("bad", "good"): 3}}):
        assert (forest.refit(loans[0], **goal).predict_proba(loans[1]) == risks).all()
    assert (forest.refit(loans[1], threshold=0.4).predict_proba(loans[1]) != risks).any()


@pytest.mark.parametrize("kind", ["list under a policy", "card under a policy"])
def test_the_page_opens_at_the_files_own_cut_off(visit, models, loans, kind):
    page = visit(models[kind].report(loans[1]))
    assert float(reading(page)["Threshold"]) == models[kind].program.cutoff.threshold
    assert "keep their labels" in page.inner_text("#cutoff")


def test_a_cut_that_was_moved_by_hand_is_shown_as_it_stands(visit, cli, models, loans):
    card = models["card under a policy"]
    cut = int(card.program.result.rules[-2].tests[0].operand)
    Path("a.rules").write_text(card.to_text().replace(f"points <= {cut}", f"points < {cut + 9}"))
    page = visit(rulekit.load("a.rules").report(loans[1]))
    assert (page.is_visible("#own"), reading(page)["Points"]) == (True, f"fewer than {cut + 9}")
    assert "no longer follow" in page.inner_text("#record")


def test_no_cut_off_is_offered_that_refit_cannot_set(visit, loans):
    model = rulekit.parse("""rulekit 3
        input Age: number
        input Time: number
        output Status: {"bad", "good"} event "bad"
        let risk = sigmoid(-Age / 30)
        rules with probabilities risk { if Time < 30 then "bad" else "good" }""")
    assert visit(model.report(loans[1])).locator("#slider").count() == 0


def test_a_card_can_be_added_up_at_its_bands_and_in_the_form(visit):
    page = visit(
        rulekit.parse("""rulekit 3
        input debt: number missing {-9}
        input income: number default 2500
        input age: number
        output y: {"good", "bad"} event "bad"
        let burden = debt / income
        rules for_burden: number { if burden <= 0.5 then 30 else -5 }
        rules for_age: number { if age < 30 then 0 else 12 }
        let points = 470 + for_burden + for_age
        let risk = sigmoid((600 - points) / 20 * log(2) - log(50))
        rules with probabilities risk { if points <= 480 then "bad" else "good" }
        scorecard points base_points 600 base_odds 50 pdo 20""").report()
    )
    burden, age = texts(page, ".card tbody th")
    for words in ("let burden = debt / income", "-9 counts as missing", "income is read as 2500"):
        assert words in burden
    assert age == "age"
    assert "A total of 480 or fewer is bad" in page.inner_text("#card")
    enter(page, "debt", 2000)
    enter(page, "age", 40)
    assert texts(page, "#sum span") == ["Start", "470", "burden", "-5", "age", "+12"]
    assert page.inner_text("#points") == "477 points"
