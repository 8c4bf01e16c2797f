"""The default list of two classes: its risks fall, and its tests read as warning signs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rulekit
from rulekit.errors import SettingError
from rulekit.language.rules import Op
from rulekit.learners.rules.constraints import with_order_kept
from rulekit.learners.shared import sampling
from rulekit.runtime.recount import fired
from rulekit.runtime.scoring import Scorer
from rulekit.table.reading import read_inputs
from tests.support.rule_lists import body

POLICY = """rulekit 3
input a: number
output y: {0, 1} event 1
rules {
  waived: if a == 2 then 0
  else 0
}"""


def bumpy(seed, n_rows=700, draw=0):
    """A table whose risk zigzags along every input. Each `draw` has other rows of one kind."""
    effects = np.random.default_rng(seed).normal(size=(4, 5)) * (1 + seed % 3)
    random = np.random.default_rng([seed, draw])
    cells = random.integers(5, size=(n_rows, 4))
    y = random.random(n_rows) < 1 / (1 + np.exp(1 - effects[np.arange(4), cells].sum(axis=1)))
    return {
        "a": cells[:, 0],
        "b": np.where(cells[:, 1] == 0, np.nan, cells[:, 1] + random.random(n_rows)),
        "c": np.array(list("pqrst"))[cells[:, 2]],
        "d": cells[:, 3],
        "y": y.astype(int),
    }


def learned_risks(model):
    return model.program.result.probabilities(2)[model.program.policy_end :, 1]


def assert_falls(model, data, weights=None):
    """By the rows themselves, and by the probabilities that the model gives."""
    program = model.program
    rule = fired(Scorer(program), program.result, read_inputs(data, program.inputs))
    weights = np.ones(len(rule)) if weights is None else weights
    places = np.unique(rule[rule >= program.policy_end])
    rates = [np.average(data["y"][rule == k], weights=weights[rule == k]) for k in places]
    assert (np.diff(rates) <= 1e-9).all(), model
    assert (np.diff(learned_risks(model)) <= 0).all(), model


@settings(max_examples=30)
@given(
    st.integers(0, 10_000),
    st.sampled_from([{}, {"flag": 0.2}, {"costs": {(1, 0): 3}}, {"max_rules": 4}]),
    st.sets(st.sampled_from(["weight", "under", "monotone", "start"])),
)
def test_risks_fall_down_to_the_else(seed, asked, features):
    data = bumpy(seed)
    weights = np.random.default_rng(seed).uniform(0.2, 3, 700) if "weight" in features else None
    asked = {"positive": 1, "weight": weights, **asked}
    if "under" in features:
        asked["under"] = rulekit.parse(POLICY)
    if "monotone" in features:
        asked["monotone"] = {"b": "up", "d": "down"}
    if "start" in features:
        asked["start"] = rulekit.learn(bumpy(seed, draw=1), "y", **asked)
    model = rulekit.learn(data, "y", **asked)
    assert_falls(model, data, weights)
    assert body(model)[0].startswith("policy waived") == ("under" in features)


def test_a_list_from_a_sample_falls_on_all_the_rows(monkeypatch):
    monkeypatch.setattr(sampling, "_SEARCHED_ROWS", 1000)
    data = bumpy(3, 8000)
    model = rulekit.learn(data, "y", positive=1, penalty=0.2)
    assert model.n_rules > 5
    assert_falls(model, data)


def test_a_free_list_may_zigzag_and_retraining_leaves_it_so(caplog):
    free = rulekit.learn(bumpy(1, 3000), "y", positive=1, order="free")
    assert (np.diff(learned_risks(free)) > 0).any()
    old, data = rulekit.parse(free.to_text().split("\nabout")[0]), bumpy(1, 3000, draw=1)
    kept = rulekit.learn(data, "y", start=old)
    assert "--set order=falling" in caplog.text
    assert np.mean(kept.predict(data) != old.predict(data)) < 0.03
    rebuilt = rulekit.learn(data, "y", start=old, order="falling")
    assert_falls(rebuilt, data)
    fresh = rulekit.learn(data, "y", positive=1)
    right = [np.mean(model.predict(data) == data["y"]) for model in (rebuilt, fresh)]
    assert right[0] > right[1] - 0.02


def test_a_distilled_list_falls():
    data = bumpy(4, 2000)
    short = rulekit.learn(data, "y", positive=1, learner="bayes").distill(data)
    assert short.n_rules > 3
    assert (np.diff(learned_risks(short)) <= 0).all()


def test_only_the_risk_of_two_classes_can_fall():
    data = bumpy(0)
    for target, asked in ("c", {}), ("y", {"objective": "labels"}):
        with pytest.raises(SettingError, match="two classes and objective=risk"):
            rulekit.learn(data, target, order="falling", **asked)


def test_new_counts_move_a_rule_up_or_drop_it():
    program = rulekit.parse("""rulekit 2
input x: number
output y: {0, 1} event 1
rules {
  if x == 1 then 0  [0: 6, 1: 4]
  if x == 2 then 1  [0: 3, 1: 7]
  if x == 3 then 0  [0: 19, 1: 1]
  else 0  [0: 9, 1: 1]
}""").program
    kept = with_order_kept(program, {}, lambda counted: counted, is_falling=True)
    assert kept.result.rules == tuple(program.result.rules[place] for place in (1, 0, 3))


@pytest.mark.parametrize("seed", range(3))
def test_the_plainest_of_tests_with_the_same_rows_is_written(seed):
    random = np.random.default_rng(seed)
    service = random.choice(["DSL", "Fiber", "No"], 2000)
    extras = {
        name: np.where(service == "No", "No internet service", random.choice(["Yes", "No"], 2000))
        for name in ("TV", "Backup", "Support")
    }
    fee = np.where(service == "No", 0, random.integers(20, 90, 2000))
    y = random.random(2000) < np.where(service == "No", 0.03, 0.4)
    model = rulekit.learn(
        {**extras, "Fee": fee, "InternetService": service}, y, seed=seed, max_rules=2
    )
    assert body(model)[0].startswith('if InternetService != "No" then')


def test_presence_is_tested_only_where_it_is_a_warning_sign():
    random = np.random.default_rng(0)
    debt, has_job = random.integers(100, size=6000), random.random(6000) < 0.92
    in_arrears = random.random(6000) < 0.1
    data = {
        "debt": debt,
        "job": np.where(has_job, random.choice(list("abcdef"), 6000), None).tolist(),
        "years": np.where(has_job, random.integers(30, size=6000), np.nan),
        "arrears": np.where(in_arrears, random.integers(900, size=6000), np.nan),
    }
    y = random.random(6000) < np.where(in_arrears, 0.8, 0.03 + 0.4 * has_job * (debt > 60))

    def asked_about(model):
        tests = (test for rule in model.program.result.rules for test in rule.tests)
        return {(test.subject, test.op is Op.PRESENT) for test in tests}

    assert asked_about(rulekit.learn(data, y, penalty=2)) == {("arrears", True), ("debt", False)}
    assert {("job", True), ("years", True)} & asked_about(rulekit.learn(data, y, order="free"))


@pytest.mark.parametrize("order", ["falling", "free"])
def test_each_code_has_its_own_risk_and_a_direction_says_nothing_of_it(order):
    x, rates = np.repeat([-9999, -8888, 1, 2], 1000), [0.5, 0.02, 0.3, 0.1]
    y = np.arange(4000) % 100 < 100 * np.repeat(rates, 1000)
    asked = {"special": {"x": [-9999, -8888]}, "monotone": {"x": "down"}, "order": order}
    model = rulekit.learn({"x": x}, y, **asked)
    found = model.predict_proba({"x": [-9999, -8888, 1, 2, -5]})[:, 1]
    np.testing.assert_allclose(found, [*rates, 0.3], atol=0.01)


@pytest.mark.parametrize("monotone", [{}, {"job": "down"}])
def test_ordered_text_groups_only_neighbours_and_takes_a_direction(monotone):
    bands = ["< 1 year", "1 year", "2 years", "7 years", "9 years", "10+ years"]
    rates = np.array([0.5, 0.2, 0.5, 0.1, 0.3, 0.05])
    rank = np.arange(6000) // 1000
    y = np.arange(6000) % 100 < 100 * rates[rank]
    model = rulekit.learn({"job": np.array(bands)[rank]}, y, monotone=monotone)
    assert model.n_rules > 2
    for rule in model.program.result.rules:
        passing = [k for k, band in enumerate(bands) if all(t.holds(band) for t in rule.tests)]
        assert passing == list(range(passing[0], passing[-1] + 1))
    assert (np.diff(model.predict_proba({"job": bands})[:, 1]) <= 0).all() == bool(monotone)
