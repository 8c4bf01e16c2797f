"""Thresholds, budgets and policies choose labels, and leave the probabilities alone."""

import numpy as np
import pandas as pd
import pytest

import rulekit
from rulekit.errors import SettingError
from rulekit.learners.decisions.cutoff import by_threshold
from rulekit.learners.records.provenance import is_edited

POLICY = """# Credit policy
rulekit 1
input Records: text
input Amount: number
input Price: number
input Age: number
output Status: {"good", "bad"}
let financed = Amount / Price  # share of the price
rules {
  # never
  young: if Age < 25 and financed > 0.9 then "bad"
  if Age > 64 then "good"
  else "good"
}
"""
CARD = """rulekit 2
input x: number
output y: {0, 1} event 1
rules x_points: number { if x > 2 then 20  if x > 1 then 40  else 60 }
let points = 500 + x_points
let risk = sigmoid((500 - points) / 28.85)
rules with probabilities risk { if x > 9 then 1  if points <= 500 then 1  else 0 }
"""


@pytest.fixture(scope="module")
def loans(examples):
    return pd.read_csv(examples / "loans.csv")


@pytest.mark.parametrize("learner", ["rules", "cart", "bayes", "logistic"])
def test_a_threshold_changes_labels_and_no_probability(loans, learner):
    plain = rulekit.learn(loans, "Status", learner=learner)
    cut = rulekit.learn(loans, "Status", learner=learner, threshold="20%")
    risk = cut.predict_proba(loans)[:, 0]
    assert np.array_equal(risk, plain.predict_proba(loans)[:, 0])
    assert np.array_equal(cut.predict(loans) == "bad", risk >= 0.2)
    assert (cut.predict(loans) != plain.predict(loans)).any()
    assert rulekit.parse(cut.to_text()).program.cutoff.threshold == 0.2


@pytest.mark.parametrize("learner", ["rules", "cart", "bayes"])
@pytest.mark.parametrize("share", [0.0, 0.1, 0.33, 1.0])
def test_a_budget_flags_the_riskiest_rows_that_fit(loans, learner, share):
    model = rulekit.learn(loans, "Status", learner=learner, flag=share)
    risk, flagged = model.predict_proba(loans)[:, 0], model.predict(loans) == "bad"
    assert flagged.mean() <= share
    if not flagged.all():
        assert (risk >= risk[~flagged].max()).mean() > share
        assert np.array_equal(flagged, risk > risk[~flagged].max())


def test_positive_names_the_event(loans):
    model = rulekit.learn(loans, "Status", learner="cart", positive="good", threshold=0.9)
    assert 'event "good"' in model.to_text()
    assert np.array_equal(model.predict(loans) == "good", model.predict_proba(loans)[:, 1] >= 0.9)


@pytest.mark.parametrize(("threshold", "cut"), [(0.2, 539), (0.25, 531), (0.9, 436)])
def test_a_card_is_cut_on_whole_points(threshold, cut):
    model = rulekit.Model(by_threshold(rulekit.parse(CARD).program, threshold))
    assert f"if x > 9 then 1\n  if points <= {cut} then 1" in model.to_text()


@pytest.mark.parametrize("learner", ["rules", "cart", "bayes"])
def test_a_policy_stays_on_top(loans, learner):
    model = rulekit.learn(loans, "Status", learner=learner, under=rulekit.parse(POLICY), flag=0.2)
    text = model.to_text()
    assert text.startswith("# Credit policy\n")
    assert "let financed = Amount / Price  # share of the price\n" in text
    assert '  # never\n  policy young: if Age < 25 and financed > 0.9 then "bad"' in text
    assert rulekit.parse(text) == model
    young = (loans.Age < 25) & (loans.Amount / loans.Price > 0.9)
    assert set(model.predict(loans[young])) == {"bad"}
    assert set(model.predict(loans[loans.Age > 64])) == {"good"}
    assert 0.1 < (model.predict(loans) == "bad").mean() <= 0.2
    assert 0.1 < model.predict_proba(loans[young])[:, 0].mean() < 0.9
    assert set(model.refit(loans, threshold=0.99).predict(loans[young])) == {"bad"}


def test_the_learner_can_cut_a_ratio_of_the_policy():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"debt": random.uniform(1, 99, 3000), "pay": random.uniform(1, 99, 3000)})
    rows["y"] = rows.debt / rows.pay > 2
    policy = "rulekit 1 input debt: number input pay: number output y: {false, true} "
    policy += "let burden = debt / pay rules { if pay < 2 then true else false }"
    model = rulekit.learn(rows, "y", under=rulekit.parse(policy))
    assert "burden" in model.program.result.subjects
    assert (model.predict(rows) == rows.y).mean() > 0.99


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 0.2, "flag": 0.1}, "not both"),
        ({"flag": "ten"}, "10% or 0.1"),
        ({"threshold": 20}, "10% or 0.1"),
        ({"positive": "Bad"}, 'did you mean "bad"'),
        ({"max_moved": 0.1}, "--from"),
        ({"monotone": {"Age": "rising"}}, "up or down"),
        ({"monotone": {"Aeg": "up"}}, 'did you mean "Age"'),
        ({"monotone": {"Job": "up"}}, "no order"),
        ({"monotone": {"Age": "up"}, "learner": "knn"}, "cannot keep a direction"),
        ({"under": POLICY, "flag": 0.001}, "own rules flag"),
        ({"under": POLICY, "ignore": ["Age"]}, 'tests "Age"'),
        ({"under": POLICY.replace('"bad"', '"no"')}, 'the class "no"'),
    ],
)
def test_a_goal_that_cannot_be_met_is_explained(loans, options, message):
    if "under" in options:
        options = options | {"under": rulekit.parse(options["under"])}
    with pytest.raises(SettingError, match=message):
        rulekit.learn(loans, "Status", **options)


def test_a_file_says_how_it_was_made(loans):
    model = rulekit.learn(loans, "Status", learner="cart", max_depth=2, seed=3)
    about = rulekit.parse(model.to_text()).program.about
    assert [about[key] for key in ("learner", "settings", "seed", "rows")] == [
        *("cart", {"max_depth": 2}, 3, len(loans))
    ]
    shuffled = loans.sample(frac=1, random_state=0).iloc[:, ::-1]
    changed = loans.assign(Status=np.where(loans.index == 0, "bad", loans.Status))
    same, other = (
        rulekit.learn(rows, "Status", learner="cart", max_depth=2, seed=3).program.about["data"]
        for rows in (shuffled, changed)
    )
    assert same == about["data"] != other
    edited = model.to_text().replace("rules {\n", 'rules {\n  if Age < 20 then "bad"\n')
    assert is_edited(rulekit.parse(edited).program)
    assert not is_edited(rulekit.parse("# a note\n" + model.to_text()).program)


def test_the_values_of_an_unused_column_stay_out_of_the_file(loans):
    rows = loans.assign(officer=[f"officer {n % 7}" for n in range(len(loans))])
    text = rulekit.learn(rows, "Status", learner="stump").to_text()
    assert "input officer: text\n" in text
    assert "officer 1" not in text


@pytest.mark.parametrize(
    "goal", [{"flag": 0.1}, {"threshold": 0.2}, {"costs": {("bad", "good"): 5}}], ids=str
)
def test_a_card_counts_the_rows_on_each_side_of_its_cutoff(loans, goal):
    model = rulekit.learn(loans, "Status", learner="scorecard", **goal)
    assert model.program.result.counts[0].sum() == (model.predict(loans) == "bad").sum()
