"""Sizes, paths and importance: what is read from a program's shape."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_classification, make_regression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import rulekit
from rulekit.evaluation.importance import by_impurity, by_shuffling, has_telling_counts
from rulekit.evaluation.structure import Size, nesting, paths_to
from rulekit.runtime.reference import Interpreter
from rulekit.table.reading import read_inputs
from tests.support.programs import cleaned, edge_rows, programs


def test_size_counts_the_values_of_sets():
    model = rulekit.parse("""rulekit 1
        input a: text
        input b: number
        input unused: number
        output y: {0, 1}
        rules {
          if a in {"p", "q", "r"} and 1 < b < 2 then 1
          if a not in {"p", "q"} and a != "z" then 0
          else 1
        }""")
    assert str(Size.of(model.program)) == "3 rules, 5 conditions (5 set values), 2 inputs used"


@given(programs(max_rules=14))
def test_nesting_agrees_with_a_plain_walk(program):
    block = program.result
    depth, n_rules = list(block.depth), len(block.depth)
    for r, (parent, first, end) in enumerate(zip(*nesting(block))):
        after = next((s for s in range(r + 1, n_rules) if depth[s] <= depth[r]), n_rules)
        assert parent == next((s for s in range(r, -1, -1) if depth[s] < depth[r]), n_rules)
        assert (first, end) == (block.is_leaf[:r].sum(), block.is_leaf[:after].sum())


@given(programs(max_rules=14), st.data())
def test_a_row_meets_the_path_of_its_leaf_and_of_no_earlier_one(program, data):
    chosen = data.draw(st.sets(st.integers(0, program.n_rules - 1), min_size=1))
    paths = paths_to(program, program.result, np.array(list(chosen)))
    assert list(paths) == sorted(chosen)
    for row in cleaned(program, edge_rows(program, 20)):
        outcome = Interpreter(program).run(row).outcome
        for index, tests in paths.items():
            holds = all(program.subject(t.subject).passes(t, row[t.subject]) for t in tests)
            assert index > outcome or holds == (index == outcome)


@pytest.mark.parametrize(
    ("make", "peer"),
    [
        (make_classification, DecisionTreeClassifier),
        (make_regression, DecisionTreeRegressor),
    ],
)
def test_importance_of_a_tree_is_scikit_learns(make, peer):
    X, y = make(1500, 6, n_informative=4, random_state=0)
    limits = {"max_depth": 3, "min_samples_leaf": 30}
    fitted = peer(**limits).fit(X, y)
    ours = by_impurity(rulekit.from_model(fitted).program)
    np.testing.assert_allclose(list(ours.values()), fitted.feature_importances_, atol=1e-9)


def test_shuffling_weighs_the_terms_of_a_sum():
    program = rulekit.parse("""rulekit 1
        input a: number
        input b: number
        input c: number
        output y: number
        predict 3 * a + b else 0""").program
    table = read_inputs(np.random.default_rng(0).normal(size=(3000, 3)), program.inputs)
    assert not has_telling_counts(program)
    assert by_shuffling(program, table) == pytest.approx({"a": 0.75, "b": 0.25, "c": 0}, abs=0.02)
