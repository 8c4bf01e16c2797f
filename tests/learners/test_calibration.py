"""`--event-rate` moves the odds, and nothing else."""

import re

import numpy as np
import pytest

import rulekit
from rulekit.errors import RulekitError, SettingError
from tests.learners.test_weights import SAMPLE, WHOLE, learn, population, risks, sampled

TABLE = SAMPLE.drop("w")
LATER = sampled(population(20_000, 5)).drop("w")
HEAD = 'rulekit 3 input x: number output y: {"good", "bad"} event "bad" '
RULES = '{ if x > 1 then "bad" ["good": 1, "bad": 3] else "good" ["good": 3, "bad": 1] }'


@pytest.fixture(scope="module", params=["rules", "scorecard"])
def learner(request):
    return request.param


def near(rate):
    return pytest.approx(rate, rel=0.02)


@pytest.mark.parametrize("learner", ["rules", "scorecard", "stump"])
def test_the_risks_average_the_rate_in_the_same_order(learner):
    plain, model = learn(TABLE, learner), learn(TABLE, learner, event_rate="3.3%", threshold="5%")
    before, after = risks(plain, TABLE), risks(model, TABLE)
    assert after.mean() == near(0.033)
    assert (
        np.unique(before, return_inverse=True)[1] == np.unique(after, return_inverse=True)[1]
    ).all()
    assert ((model.predict(TABLE) == "bad") == (after >= 0.05)).all()
    assert "\ncalibrated 0.033\n" in model.to_text() and rulekit.parse(model.to_text()) == model
    assert risks(model.simplify(), TABLE) == pytest.approx(after)
    assert all(model.verify(on=target).passed for target in ("python", "sqlite"))


def test_a_refit_keeps_the_labels(learner):
    model = learn(TABLE, learner, flag="20%")
    moved = model.refit(TABLE, event_rate=0.033)
    assert risks(moved, TABLE).mean() == near(0.033)
    assert (moved.predict(TABLE) == model.predict(TABLE)).all()
    assert (
        (moved.predict(TABLE) == "bad") == (risks(moved, TABLE) >= moved.program.cutoff.threshold)
    ).all()
    assert moved.refit(TABLE) == moved


def test_it_lasts_through_edits_refits_and_retraining(learner):
    model = learn(TABLE, learner, event_rate=0.033, threshold=0.05, monotone={"x": "up"})
    first = model.to_text().index("{", model.to_text().index("\nrules with")) + 1
    edited = rulekit.parse(
        model.to_text()[:first] + '\npolicy if a > 2.5 then "bad"' + model.to_text()[first:]
    )
    refitted = edited.refit(LATER, points=learner == "scorecard")
    retrained = learn(LATER, learner, start=refitted, max_moved="6%")
    for found in refitted, retrained:
        assert risks(found, LATER).mean() == near(0.033)
        assert found.program.calibration.rate == 0.033 and found.program.policy_end == 1
    assert (retrained.predict(LATER) != refitted.predict(LATER)).mean() <= 0.06
    assert risks(learn(LATER, learner, start=model, event_rate=0.1), LATER).mean() == near(0.1)
    with pytest.raises(SettingError, match="calibrated"):
        model.refit(TABLE, positive="good")


@pytest.mark.parametrize("costs, even", [({("bad", "good"): 9}, 0.1), (None, 0.5)])
def test_retraining_labels_by_the_calibrated_risk(learner, costs, even):
    for start in learn(TABLE, learner, event_rate=0.05, costs=costs), learn(TABLE, learner):
        model = learn(LATER, learner, start=start, event_rate=0.05, costs=costs)
        flagged, risk = model.predict(LATER) == "bad", risks(model, LATER)
        assert flagged[risk > 1.3 * even].all() and not flagged[risk < even / 1.3].any()
        assert model.program.cutoff is None


def test_labels_that_a_refit_kept_last_through_retraining(learner):
    model = learn(TABLE, learner, costs={("bad", "good"): 2})
    moved = model.refit(TABLE, event_rate=0.033)
    flagged = model.predict(TABLE) == "bad"
    assert (flagged == (risks(moved, TABLE) >= moved.program.cutoff.threshold)).all()
    retrained = learn(TABLE, learner, start=moved)
    assert ((retrained.predict(TABLE) == "bad") != flagged).mean() < 0.05 < flagged.mean()


def test_the_files_own_rate_restates_the_cutoff_too(learner):
    model = learn(TABLE, learner, event_rate=0.05, threshold=0.1)
    rows = TABLE.sort("x")[len(TABLE) // 2 :]
    moved = model.refit(rows, event_rate=0.05)
    flagged = model.predict(rows) == "bad"
    assert (flagged == (moved.predict(rows) == "bad")).all()
    assert (flagged == (risks(moved, rows) >= moved.program.cutoff.threshold)).all()


def test_retraining_keeps_a_label_that_may_still_be_right():
    text = learn(TABLE, "rules", event_rate=0.05).to_text()
    model = rulekit.parse(text)
    first = float(risks(model, TABLE).max())
    even = 1.02 * first  # the first rule now falls just short
    costs = f'costs {{"bad" as "good": {(1 - even) / even}}}'
    text = re.sub(r"(?m)^output .*", lambda line: f"{line[0]} {costs}", text)
    old = rulekit.parse(text.replace('then "good"', 'then "bad"', 1))
    assert (old.predict(TABLE) == "bad").any() and first < 0.5
    new = learn(TABLE, "rules", start=old, max_moved=0)
    assert (new.predict(TABLE) == old.predict(TABLE)).all()


def test_costs_that_are_given_again_replace_the_cutoff(learner):
    costs = {("bad", "good"): 2}
    moved = learn(TABLE, learner, costs=costs).refit(TABLE, event_rate=0.033)
    model = learn(TABLE, learner, start=moved, costs=costs)
    assert model.program.cutoff is None
    assert (model.predict(TABLE) == "bad").sum() < (moved.predict(TABLE) == "bad").sum() / 2


@pytest.mark.parametrize("rate", [None, 0.05])
def test_a_distilled_model_is_retrained_near_its_source(learner, rate):
    rows = population(4000, 6)
    source = learn(rows, "scorecard", event_rate=rate, flag="40%")
    model = learn(rows, learner, start=source.distill(rows, learner=learner))
    assert (model.predict(rows) == "bad").mean() == pytest.approx(0.4, abs=0.12)
    assert risks(model, rows).mean() == pytest.approx(risks(source, rows).mean(), rel=0.05)


def test_the_average_is_by_weight(learner):
    model = learn(SAMPLE, learner, weight="w", event_rate="2%", flag="10%")
    assert np.average(risks(model, SAMPLE), weights=SAMPLE["w"]) == near(0.02)
    assert 0.03 < (model.predict(WHOLE) == "bad").mean() < 0.12


def test_the_commands_say_that_they_calibrated(cli):
    TABLE.write_csv("t.csv")
    given = "--target", "y", "--learner", "stump", "--no-validate", "-o", "m.rules"
    assert "average 3.3%" in cli("learn", "t.csv", *given, "--event-rate", "3.3%").stderr
    result = cli("refit", "m.rules", "t.csv", "--event-rate", "4%")
    assert "a mean risk of 4.0%" in result.stderr and "\ncalibrated 0.04\n" in result.stdout


def test_odds_multiply_the_counts():
    for odds in "0.5", '["good": 2, "bad": 1]':
        model = rulekit.parse(f"{HEAD} rules with odds {odds} {RULES}")
        assert model.predict_proba({"x": [2, 0]})[:, 1] == pytest.approx([0.6, 1 / 7])
        assert model.diff(rulekit.parse(f"{HEAD} rules {RULES}")).verdict == "different"


@pytest.mark.parametrize(
    "text, message",
    [
        (f"rules with odds 0 {RULES}", "odds are from"),
        (f'rules with odds ["bad": 2] {RULES}', "for every class"),
        (f"rules with odds 2 odds 3 {RULES}", "twice"),
        (f"rules with prior 2 {RULES}", "give each class its number"),
        (f"rules {RULES} calibrated 3.3", "between 0 and 1"),
    ],
)
def test_a_faulty_file(text, message):
    with pytest.raises(RulekitError, match=message):
        rulekit.parse(HEAD + text)


def test_what_cannot_be_calibrated_is_refused():
    three = TABLE.with_columns(y=np.arange(len(TABLE)) % 3)
    certain = rulekit.parse(f"{HEAD} rules {RULES}")
    for attempt, message in [
        (lambda: learn(TABLE, "forest", event_rate=0.1), "a list, a tree or a scorecard"),
        (lambda: learn(TABLE, "bayes").refit(TABLE, event_rate=0.1), "none of those"),
        (lambda: learn(three, "rules", event_rate=0.1), "two classes"),
        (lambda: learn(TABLE, event_rate="100%"), "cannot be 100%"),
        (
            lambda: certain.refit({"x": [2, 0, 0], "y": ["bad", "good", "bad"]}, event_rate=0.1),
            "prior",
        ),
    ]:
        with pytest.raises(SettingError, match=message):
            attempt()


def test_a_policy_that_a_direction_lifts_counts_in_the_rate(examples):
    policy = rulekit.parse(
        'rulekit 3 input Age: number output Status: {"bad", "good"} '
        'rules { if Age > 50 then "bad" else "good" }'
    )
    loans = examples / "loans.csv"
    old = rulekit.learn(loans, "Status", under=policy, monotone={"Age": "up"}, event_rate="12%")
    for model in old, rulekit.learn(loans, "Status", start=old):
        assert model.predict_proba(loans)[:, model.classes.index("bad")].mean() == near(0.12)
