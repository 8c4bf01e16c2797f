"""Risk grades, a budget of alerts, directions and retraining."""

import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rulekit
from rulekit.audit.claims import prove
from rulekit.errors import SettingError
from rulekit.language.claims import Monotone
from rulekit.learners.rules.constraints import with_order_kept
from rulekit.learners.shared import sampling
from rulekit.statistics import auc
from tests.support.rule_lists import body


def applicants(n_rows, seed=0, shift=0.0):
    """A table, its events, and their true risks. `shift` makes the young riskier."""
    random = np.random.default_rng(seed)
    data = {
        "debt": random.uniform(0, 80, n_rows),
        "late": random.poisson(0.6, n_rows),
        "age": random.integers(18, 80, n_rows),
        "job": random.choice(["clerk", "none", "trade"], n_rows),
    }
    score = 2.5 * (data["debt"] > 44) + 0.8 * data["late"] + (data["job"] == "none") - 5
    risk = 1 / (1 + np.exp(-score - shift * (data["age"] < 30)))
    return data, (random.random(n_rows) < risk).astype(int), risk


def risks(model, data):
    return model.predict_proba(data)[:, 1]


def conditions(model):
    return [rule.tests for rule in model.program.result.rules]


@pytest.fixture(scope="module")
def graded():
    return rulekit.learn(*applicants(6000)[:2])


def test_a_rare_event_is_ranked_nearly_as_well_as_by_its_true_risk(graded):
    data, y, risk = applicants(20_000, seed=1)
    assert auc(risks(graded, data), y == 1) > auc(risk, y == 1) - 0.015
    assert abs(risks(graded, data) - risk).mean() < 0.02
    assert graded.n_conditions <= 25


def test_grades_are_large_smoothed_and_truly_counted(graded):
    block, y = graded.program.result, applicants(6000)[1]
    assert block.counts.sum(axis=1).min() >= 30
    assert block.counts.sum(axis=0).tolist() == np.bincount(y).tolist()
    assert max(map(len, conditions(graded))) <= 3
    x = np.arange(200)[:, None]
    certain = rulekit.learn(x, x[:, 0] > 150).predict_proba(x)
    assert 0 < certain.min() < 0.05


def test_cuts_are_round(graded):
    tests = [test for tests in conditions(graded) for test in tests if test.op.is_cut]
    assert all(test.operand.is_integer() for test in tests)
    assert 44 in {test.operand for test in tests if test.subject == "debt"}


def test_a_sharp_edge_keeps_its_digits():
    x = np.random.default_rng(0).uniform(0, 100, (5000, 1))
    assert (rulekit.learn(x, x[:, 0] > 71.37).predict(x) == (x[:, 0] > 71.37)).all()


@pytest.mark.parametrize("objective", ["risk", "labels"])
def test_min_samples_leaf_holds_for_every_rule(objective):
    data, y, _ = applicants(3000)
    model = rulekit.learn(data, y, objective=objective, min_samples_leaf=200, costs={(1, 0): 5})
    assert model.n_rules > 1
    assert model.program.result.counts.sum(axis=1).min() >= 200


def test_bands_of_one_input_come_riskiest_first():
    x = np.repeat([0, 1, 2, 3], 1000)
    y = np.arange(4000) % 100 < np.repeat([20, 2, 60, 8], 1000)
    for column in x, np.array(list("abcd"))[x]:
        found = rulekit.learn({"x": column}, y).program.result.probabilities(2)[:, 1]
        assert found.round(1).tolist() == [0.6, 0.2, 0.1, 0.0]


def test_noise_gets_no_grades():
    random = np.random.default_rng(0)
    assert rulekit.learn(random.random((3000, 8)), random.random(3000) < 0.1).n_conditions <= 2


def test_a_threshold_leaves_the_probabilities_alone(graded):
    data, y, _ = applicants(6000)
    model = rulekit.learn(data, y, threshold=0.1)
    assert (risks(model, data) == risks(graded, data)).all()
    assert (model.predict(data) == (risks(model, data) >= 0.1)).all()


def test_costs_set_the_cut_off_and_the_probabilities_stay_true():
    model = rulekit.learn(*applicants(6000)[:2], costs={(1, 0): 9})
    data, _, risk = applicants(20_000, seed=1)
    flagged = model.predict(data) == 1
    assert (flagged == (risks(model, data) >= 0.1)).all()
    assert abs(risks(model, data) - risk).mean() < 0.03
    assert (
        np.where(flagged, 1 - risk, 9 * risk).mean() < 1.03 * np.minimum(1 - risk, 9 * risk).mean()
    )


def test_a_special_code_gets_a_rule_of_its_own():
    random = np.random.default_rng(0)
    code = random.choice([-9, -8, -7, 0], 8000, p=[0.02, 0.01, 0.02, 0.95])
    months = np.where(code, code, random.integers(0, 900, 8000))
    model = rulekit.learn({"months": months}, random.random(8000) < np.where(code == -8, 0.7, 0.05))
    assert body(model)[0] == "if months == -8 then true"


@pytest.mark.parametrize("n_gaps", [8, 45])
def test_a_blank_row_does_not_get_the_best_grade_from_a_few_lucky_gaps(n_gaps):
    data, y, _ = applicants(3000, shift=1)
    y |= np.random.default_rng(1).random(3000) < 0.15
    y[:n_gaps] = 0
    for name in "debt", "late":
        data[name] = np.where(np.arange(3000) < n_gaps, np.nan, data[name])
    model = rulekit.learn(data, y, penalty=0.5)
    blank = model.predict_proba({name: [None] for name in data})[0, 1]
    assert blank > risks(model, data).min()


def test_many_gaps_may_earn_the_best_grade():
    x = np.where(np.arange(2000) < 600, np.nan, np.arange(2000) % 7)
    model = rulekit.learn({"x": x}, (np.arange(2000) % 3 == 0) & (x == x))
    assert model.predict_proba({"x": [None]})[0, 1] < 0.01


def test_risk_can_be_fitted_for_more_classes():
    random = np.random.default_rng(0)
    x = random.integers(3, size=(3000, 2))
    shares = np.array([[0.9, 0.05, 0.05], [0.5, 0.4, 0.1], [0.5, 0.1, 0.4]])
    y = (random.random((3000, 1)) > shares[x[:, 0]].cumsum(axis=1)).sum(axis=1)
    assert rulekit.learn(x, y).n_rules == 1
    found = rulekit.learn(x, y, objective="risk").predict_proba([[0, 0], [1, 0], [2, 0]])
    np.testing.assert_allclose(found, shares, atol=0.05)


@pytest.mark.parametrize("searched_rows", [100_000, 2500])
def test_a_budget_of_alerts_is_filled_with_the_riskiest_rows(monkeypatch, searched_rows):
    monkeypatch.setattr(sampling, "_SEARCHED_ROWS", searched_rows)
    data, y, risk = applicants(10_000)
    flagged = rulekit.learn(data, y, flag="2%").predict(data) == 1
    assert 0.015 < flagged.mean() <= 0.02
    assert risk[flagged].sum() > 0.85 * np.sort(risk)[-200:].sum()


def test_where_no_alert_fits_the_budget_the_grades_are_kept():
    x = np.arange(1000) % 2
    model = rulekit.learn({"x": x}, np.arange(1000) % 10 == 1, flag="2%")
    assert model.n_rules == 2
    assert not model.predict({"x": x}).any()


@settings(max_examples=12)
@given(
    st.integers(0, 1000),
    st.sampled_from([{}, {"objective": "labels"}, {"flag": 0.1}, {"costs": {(1, 0): 3}}]),
    st.lists(st.sampled_from(["up", "down"]), min_size=3, max_size=3),
)
def test_a_direction_holds_on_every_possible_row(seed, asked, ways):
    random = np.random.default_rng(seed)
    cells = random.integers(5, size=(600, 4))
    effects = random.normal(size=(4, 5))[np.arange(4), cells].sum(axis=1)
    y = (random.random(600) < 1 / (1 + np.exp(1 - effects))).astype(int)
    gappy = np.where(random.random(600) < 0.1, np.nan, cells[:, 1])
    data = {"a": cells[:, 0], "b": gappy, "c": cells[:, 2] > 2, "free": cells[:, 3]}
    directions = dict(zip("abc", ways))
    model = rulekit.learn(data, y, positive=1, monotone=directions, effort=0.3, **asked)
    assert [prove(model.program, claim).verdict for claim in model.program.claims] == ["proved"] * 3
    steps = np.arange(-1, 5.5, 0.5).tolist()
    axes = [steps, [*steps, None], [False, True], steps]
    grid = dict(zip(data, map(list, zip(*itertools.product(*axes)))))
    for answers in risks(model, grid), model.predict(grid):
        answers = answers.reshape(list(map(len, axes)))
        for axis, way in enumerate(ways):
            rises = np.diff(answers[:, :-1] if axis == 1 else answers, axis=axis)
            assert (rises >= 0).all() if way == "up" else (rises <= 0).all()


def test_true_directions_cost_little(graded):
    model = rulekit.learn(*applicants(6000)[:2], monotone={"debt": "up", "late": "up"})
    data, y, _ = applicants(20_000, seed=1)
    assert auc(risks(model, data), y == 1) > auc(risks(graded, data), y == 1) - 0.01


def test_new_counts_that_break_a_direction_lose_their_rule():
    program = rulekit.parse("""rulekit 2
input x: number
output y: {0, 1} event 1
rules {
  if x > 8 then 1  [0: 6, 1: 4]
  if x > 5 then 1  [0: 3, 1: 7]
  else 0  [0: 9, 1: 1]
}""").program
    kept = with_order_kept(program, {"x": True}, lambda counted: counted)
    assert kept == replace(program, result=program.result.with_rules(program.result.rules[1:]))
    assert prove(kept, Monotone("x", True)).verdict == "proved"


def test_retraining_on_like_rows_changes_little(graded):
    data, y, _ = applicants(6000, seed=2)
    model = rulekit.learn(data, y, start=graded)
    assert len(set(conditions(graded)) - set(conditions(model))) <= 2
    assert np.mean(model.predict(data) != graded.predict(data)) < 0.01
    assert model.program.result.counts.sum(axis=0).tolist() == np.bincount(y).tolist()


OLD = """rulekit 2
input debt: number
input late: number
input age: number
input job: text
output y: {0, 1} event 1
let load = debt * (late + 1)
rules with prior [0: 7, 1: 1] {
  # Agreed with the credit committee.
  heavy: if job == "none" and load >= 150.5 then 1
  unheard: if age > 200 then 1  [0: 1, 1: 9]
  young: if age < 30 and debt >= 60 then 1
  else 0
}"""


def test_retraining_follows_a_real_change_and_keeps_names_and_wording():
    data, y, _ = applicants(8000, shift=3)
    text = rulekit.learn({**data, "y": y}, "y", start=rulekit.parse(OLD), penalty=4).to_text()
    assert "# Agreed with the credit committee.\n  policy heavy: if" in text
    assert "unheard: if age > 200 then 1" in text
    assert re.search(r"young: if .*debt > 4[345]", text)
    assert "let load = debt * (late + 1)" in text


@pytest.mark.parametrize("cap", [0, 0.03])
def test_max_moved_caps_the_rows_that_get_a_new_label(graded, cap):
    data, y, _ = applicants(6000, shift=3)
    before = graded.predict(data)
    assert np.mean(rulekit.learn(data, y, start=graded).predict(data) != before) > 0.05
    model = rulekit.learn(data, y, start=graded, max_moved=cap)
    assert np.mean(model.predict(data) != before) <= cap


def test_retraining_keeps_to_new_caps_and_directions(graded):
    data, y, _ = applicants(3000, seed=3)
    model = rulekit.learn(data, y, start=graded, max_rules=4, monotone={"late": "down"})
    assert model.n_rules <= 4
    assert prove(model.program, Monotone("late", False)).verdict == "proved"


def test_what_cannot_be_retrained_is_refused(graded):
    data, y, _ = applicants(1000)
    with pytest.raises(SettingError, match="list or a tree"):
        rulekit.learn(data, y, start=rulekit.learn(data, y, learner="bayes"))
    with pytest.raises(SettingError, match="max-moved allows"):
        rulekit.learn(data, y, start=graded, threshold=0.02, max_moved=0.01)
