"""Tables that have tripped other tools."""

import datetime

import numpy as np
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

import rulekit
from rulekit.errors import DataError
from rulekit.language.values import Kind
from rulekit.learners.shared.cuts import short_cuts
from rulekit.table.columns import Column
from rulekit.table.reading import AS_IS
from tests.support.engines import assert_sql_agrees
from tests.support.exported import assert_python_agrees
from tests.support.trees import VARIANTS, column_of, fit, mixed_table, recipe_of, training_of

LEARNERS = ["c45", "id3", "cart", "chaid", "stump", "1r"]


def learned(data, target, learner, **settings):
    """Saved and loaded again."""
    model = rulekit.learn(data, target, learner=learner, form="tree", options=AS_IS, **settings)
    return rulekit.parse(model.to_text())


@pytest.mark.parametrize(
    ("low", "high", "cut"),
    [
        (35, 38, 36.5),
        (0.1, 0.2, 0.15),
        (np.float32(5.1), np.float32(5.2), 5.15),
        (1e-6, 3e-6, 2e-6),
        (1e-40, 4e-40, 2.5e-40),
        (1e30, 4e30, 2.5e30),
        (0.123456789, 0.987654321, 0.555),
        (1, np.nextafter(1, 2), 1),
        (-np.inf, np.inf, 0),
    ],
)
def test_a_cut_is_the_midpoint_with_no_needless_digits(low, high, cut):
    assert short_cuts(low, high).tolist() == [cut]


@given(st.floats(allow_nan=False), st.floats(allow_nan=False), st.integers(0, 3))
@example(-np.inf, -1.7976931348623157e308, 0)
@example(1.7976931348623157e308, np.inf, 0)
@example(0.0, 5e-324, 0)
def test_a_cut_never_leaves_its_gap(low, high, steps):
    if steps:
        high = low
        for _ in range(steps):
            high = float(np.nextafter(high, np.inf)) if high < 1e308 else np.inf
    assume(low < high)
    assert low <= short_cuts(low, high)[0] < high


@pytest.mark.parametrize("learner", LEARNERS)
class TestEveryLearner:
    def test_an_unseen_or_missing_category_gets_a_class(self, learner):
        model = learned({"outlook": ["sun"] * 30 + ["rain"] * 20}, [1] * 30 + [0] * 20, learner)
        assert model.predict({"outlook": ["rain", "fog", None]}).tolist() == [0, 1, 1]

    def test_tiny_numbers_stay_apart(self, learner):
        model = learned({"x": [1e-6, 3e-6] * 20}, ["a", "b"] * 20, learner)
        assert model.predict({"x": [1e-6, 3e-6]}).tolist() == ["a", "b"]

    def test_a_date_is_cut_at_a_whole_day(self, learner):
        days = [datetime.date(2024, 3, 1), datetime.date(2024, 3, 4)] * 20
        assert "day <= 2024-03-02" in learned({"day": days}, ["a", "b"] * 20, learner).to_text()

    @pytest.mark.parametrize("labels", [("no", "yes"), (3, 7), (False, True)])
    def test_labels_keep_their_type(self, learner, labels):
        model = learned({"x": [0, 1] * 20}, list(labels) * 20, learner)
        found = model.predict_one({"x": 1})
        assert (found, type(found)) == (labels[1], type(labels[1]))

    def test_costs_choose_the_label_and_leave_the_probability(self, learner):
        labels = ["bad"] * 39 + ["good"] * 61
        model = learned({"x": [1] * 100}, labels, learner, costs={("bad", "good"): 5})
        assert model.predict_one({"x": 1}) == "bad"
        assert model.predict_proba({"x": [1]})[0, model.classes.index("bad")] == 0.39


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("labels", [[0, 1, 1] * 8, [1] * 24, [1]], ids=["mixed", "pure", "one"])
def test_rows_that_nothing_divides_give_one_rule(variant, labels):
    recipe, n = recipe_of(variant), len(labels)
    columns = [
        column_of(f"{kind} {cell}", kind, [cell] * n, kind is Kind.TEXT)
        for kind, value in ((Kind.NUMBER, 1.0), (Kind.TEXT, "a"))
        for cell in (value, None)
    ]
    for inputs in (columns, []):
        training = training_of(inputs, labels, None if recipe.is_regression else ("a", "b"))
        program = recipe.fit(training)
        assert program.n_rules == 1
        assert program.result.values[0, 0] == (np.mean(labels) if recipe.is_regression else 1)
    assert_python_agrees(program)
    assert_sql_agrees(program, engines="sqlite")


def test_a_chain_2000_deep():
    x = np.arange(2001.0)
    model = rulekit.learn(
        {"x": x}, x % 2 == 0, learner="cart", ccp_alpha=0, form="tree", options=AS_IS
    )
    assert model.n_rules == 2001
    assert (rulekit.parse(model.to_text()).predict({"x": x}) == (x % 2 == 0)).all()
    assert_python_agrees(model.program)


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name != "cart-regression"])
def test_thousands_of_categories_and_a_hundred_classes(variant):
    training = mixed_table(1, 3000, 100, n_levels=(10_000,))
    block = recipe_of(variant).fit(training).result
    assert block.counts.sum(axis=0).tolist() == [30] * 100


@pytest.mark.parametrize("learner", LEARNERS)
def test_one_useful_column_among_2000(learner):
    x = np.random.default_rng(0).integers(3, size=(120, 2000))
    assert learned(x, x[:, 1234] > 0, learner).program.result.subjects == ("x1234",)


def test_c45_does_not_split_on_an_identifier_while_anything_else_helps():
    random = np.random.default_rng(0)
    labels = np.arange(400) // 2 % 2
    weak = Column("weak", Kind.NUMBER, 1.0 * (labels ^ (random.random(400) < 0.35)))
    pairs = column_of("pair", Kind.TEXT, [f"p{row // 2}" for row in range(400)], True)
    assert fit(training_of([pairs, weak], labels, (0, 1)), max_depth=1).result.subjects == ("weak",)


def test_gaps_follow_the_largest_branch_unless_they_clearly_suit_another():
    def answer(n_gaps):
        data = {"x": [0] * 70 + [1] * 30 + [None] * n_gaps}
        return learned(data, ["a"] * 70 + ["b"] * (30 + n_gaps), "c45").predict_one({"x": None})

    assert (answer(1), answer(20)) == ("a", "b")


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1, 1e9), (1e90, 0)])
def test_a_regression_is_blind_to_scale_and_does_not_split_on_rounding(scale, offset):
    x = np.random.default_rng(0).random((3000, 3))
    y = offset + scale * (0.1 + 0.2 * (x[:, 1] > 0.5) + 0.4 * (x[:, 2] > 0.3))
    model = learned(x, y, "cart", task="regression", ccp_alpha=0)
    assert model.n_rules == 4
    np.testing.assert_allclose(model.predict(x), y, rtol=1e-12)


def test_a_target_too_large_to_square_is_refused():
    with pytest.raises(DataError, match="rescale"):
        learned({"x": [1, 2]}, [1e200, -1e200], "cart", task="regression")
