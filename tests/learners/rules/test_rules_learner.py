import datetime
import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rulekit
from rulekit.errors import SettingError
from rulekit.learners.recipe import Recipe
from rulekit.learners.shared import sampling
from rulekit.table.columns import declare
from rulekit.table.reading import AS_IS
from rulekit.table.weights import weighed
from tests.support.rule_lists import assert_reads_well, body
from tests.support.trees import awkward_tables, mixed_table


def fit(training, seed=0, **settings):
    return Recipe.of("rules", settings, seed=seed).fit(training)


def planted(n_rows, noise=0.0, seed=0):
    random = np.random.default_rng(seed)
    x = random.integers(100, size=(n_rows, 6)).astype(float)
    y = np.select([(x[:, 0] > 69) & (x[:, 1] < 40), (x[:, 2] > 49) & (x[:, 3] > 29)], [1, 2])
    return x, np.where(random.random(n_rows) < noise, random.permutation(y), y)


def test_a_planted_list_comes_back_exactly():
    assert body(rulekit.learn(*planted(4000))) == [
        "if x0 > 69 and x1 <= 39 then 1",
        "if x2 > 49 and x3 > 29 then 2",
        "else 0",
    ]


def test_noise_adds_no_rules():
    model, (x, y) = rulekit.learn(*planted(2000, noise=0.3)), planted(2000, seed=1)
    assert model.n_conditions == 4
    assert np.mean(model.predict(x) == y) > 0.98


def test_parity_is_found_though_no_one_test_helps():
    x = np.random.default_rng(0).integers(2, size=(400, 8))
    y = x[:, :3].sum(axis=1) % 2
    assert (rulekit.learn(x, y).predict(x) == y).all()


@pytest.mark.parametrize("values", [[1e-6, 3e-6], ["sun", "rain"], [True, False], [None, 1.0]])
def test_two_rows_are_told_apart(values):
    model = rulekit.learn({"x": values}, ["a", "b"], options=AS_IS)
    assert list(rulekit.parse(model.to_text()).predict({"x": values}, AS_IS)) == ["a", "b"]


@given(
    awkward_tables(),
    st.sampled_from([None, 1, 2, 4]),
    st.sampled_from([None, 0, 1, 3]),
    st.sampled_from(["risk", "labels"]),
)
def test_any_table_gives_a_tidy_list_within_its_caps(
    training, max_rules, max_conditions, objective
):
    caps = {"max_rules": max_rules, "max_conditions": max_conditions}
    program = fit(training, objective=objective, effort=0.2, **caps)
    assert_reads_well(program, training)
    assert max_rules is None or program.n_rules <= max_rules
    assert max_conditions is None or program.n_conditions <= max_conditions


@pytest.mark.parametrize("weights", [None, "whole", "real"])
def test_a_mixed_table_gives_a_tidy_list(weights):
    training = mixed_table(1, n_rows=150, weights=weights)
    assert_reads_well(fit(training), training)


def test_the_list_within_a_cap_is_the_best_of_all():
    x = np.array(list(itertools.product([0, 1], repeat=6)) * 8)
    y = x @ [9, 7, 6, 3, 2, 1] > 15
    covers = [(x[:, list(c)] == v).all(axis=1) for c in itertools.combinations(range(6), 2)
              for v in itertools.product([0, 1], repeat=2)]  # fmt: skip
    covers += [x[:, column] == value for column in range(6) for value in (0, 1)]
    best = max(np.mean((cover == label) == y) for cover in covers for label in (False, True))
    model = rulekit.learn(x, y, max_rules=2, max_conditions=2)
    assert np.mean(model.predict(x) == y) == best


def test_a_tight_cap_is_spread_over_the_classes():
    x = np.random.default_rng(0).integers(8, size=(800, 3))
    model = rulekit.learn(x, x[:, 0], max_conditions=7)
    assert (model.predict(x) == x[:, 0]).all()


def test_the_threads_and_the_order_of_the_rows_change_nothing(monkeypatch):
    training, found = mixed_table(2), []
    for threads in "1", "3":
        monkeypatch.setenv("RULEKIT_THREADS", threads)
        found.append(fit(training))
    found.append(fit(training.take(np.random.default_rng(0).permutation(300))))
    assert found[0] == found[1] == found[2]
    assert fit(training, seed=1) != found[0]


def test_a_higher_penalty_gives_a_shorter_list():
    sizes = [fit(mixed_table(3), penalty=penalty).n_conditions for penalty in (0.3, 1, 3, 1000)]
    assert sizes[0] > sizes[1] > sizes[2] > sizes[3] == 0


def test_whole_weights_are_repeated_rows():
    training = mixed_table(4, weights="whole")
    rows = np.repeat(np.arange(300), training.weights.astype(int))
    repeated = replace(training.take(rows), weights=None, declared=training.inputs)
    assert fit(training) == fit(repeated)


def test_only_the_ratios_of_a_surveys_weights_matter():
    training = mixed_table(4, weights="real")
    weights = (training.weights * 1000).round() + 11
    found = [fit(weighed(training, weights * scale, None, "")) for scale in (1, 2**-20, 2**20)]
    assert len({tuple(rule.tests for rule in p.result.rules) for p in found}) == 1


def test_costs_choose_the_label_and_leave_the_probability():
    x = np.repeat([0, 1], 500)[:, None]
    y = np.where(np.arange(1000) % 100 < np.where(x[:, 0], 39, 2), "bad", "good")
    assert rulekit.learn(x, y, objective="labels").n_rules == 1
    model = rulekit.learn(x, y, objective="labels", costs={("bad", "good"): 5})
    assert list(model.predict([[0], [1]])) == ["good", "bad"]
    assert model.predict_proba([[1]])[0, 0] == 0.39


def test_gaps_are_tested_where_they_matter():
    random = np.random.default_rng(0)
    x = np.where(random.random(600) < 0.2, np.nan, random.integers(10, size=600))
    for y, test in ((np.isnan(x), "x is "), (~(x < 7), "x > 6 or missing|x <= 6")):
        model = rulekit.learn({"x": x}, y)
        assert (model.predict({"x": x}) == y).all()
        assert model.n_conditions == 1
        assert any(spelling in body(model)[0] for spelling in test.split("|"))


def test_a_declared_default_stands_in_for_gaps():
    training = mixed_table(0, n_rows=150)
    whole = training.take(np.flatnonzero(~np.any([c.gaps() for c in training.table.columns], 0)))
    training = replace(training, declared=tuple(map(declare, whole.table.columns)))
    program = fit(training)
    assert_reads_well(program, training)
    assert not any(test.or_missing for rule in program.result.rules for test in rule.tests)


def test_a_range_of_dates_is_one_folded_test():
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(k) for k in range(366)] * 2
    model = rulekit.learn({"day": days}, [day.month == 3 for day in days], max_rules=2)
    assert body(model)[0] == "if 2024-02-29 < day <= 2024-03-31 then true"


def test_a_column_with_more_levels_than_one_mask_holds():
    codes = np.arange(3000) % 150
    data = {"shop": [f"s{code:03}" for code in codes]}
    y = np.isin(codes, [3, 70, 140, 149])
    model = rulekit.learn(data, y, min_samples_leaf=20)
    assert (model.predict(data) == y).all()
    assert not model.predict({"shop": ["new"]})[0]


def test_a_sample_keeps_a_rare_class_and_the_cuts_come_from_all_rows(monkeypatch):
    monkeypatch.setattr(sampling, "_SEARCHED_ROWS", 2000)
    x = np.random.default_rng(0).integers(5000, size=(40_000, 3)).astype(np.float32)
    y = np.select([x[:, 1] < 60, x[:, 0] > 3210], ["rare", "high"], "low")
    model = rulekit.learn(x, y)
    assert (model.predict(x) == y).all()
    assert model.program.result.counts.sum() == len(y)


@pytest.mark.parametrize("setting", ["max_rules", "penalty", "effort"])
def test_a_setting_of_zero_is_refused(setting):
    with pytest.raises(SettingError, match=setting):
        Recipe.of("rules", {setting: 0})
