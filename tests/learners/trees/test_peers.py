"""Agreement with scikit-learn, scipy and the CHAID package."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chi2
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import rulekit
from rulekit.language.values import Kind
from rulekit.learners.recipe import Recipe
from rulekit.learners.trees.split_search import CHI_SQUARE, Scoring
from rulekit.learners.trees.splits import Tallies
from rulekit.learners.trees.tree import LEAF
from rulekit.learners.trees.value_merging import score_merged
from rulekit.table.columns import Column
from tests.support.trees import column_of, own_tree, path_of, rows_of, training_of


def groups_of(labels):
    """The rows that share a label, whatever the labels are."""
    return {frozenset(np.flatnonzero(labels == label).tolist()) for label in set(labels)}


@pytest.mark.parametrize("kind", ["gini", "entropy", "regression"])
@pytest.mark.parametrize(
    "settings",
    [
        {"max_depth": 4},
        {"max_leaf_nodes": 15},
        {"ccp_alpha": 0.008},
        {"max_depth": 5, "min_samples_leaf": 60, "min_samples_split": 200},
    ],
    ids=str,
)
def test_cart_makes_scikit_learns_splits(kind, settings):
    random = np.random.default_rng(1)
    x = random.permuted(np.tile(np.arange(1500.0), (5, 1)), axis=1).T / 512
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] / 3 + random.normal(size=1500) / 2
    x[random.random(1500) < 0.1, 1] = np.nan
    # Unequal weights leave no ties, but scikit-learn's limits on size ignore them.
    weights = None if "min_samples_leaf" in settings else random.random(1500) + 0.5
    if kind == "regression":
        peer, own = DecisionTreeRegressor(**settings), {"task": kind}
    else:
        y = np.digitize(y, [0.2, 1.2])
        peer, own = DecisionTreeClassifier(criterion=kind, **settings), {"criterion": kind}
    peer.fit(x, y, weights)
    options = {"ccp_alpha": 0, **own, **settings}
    recipe = Recipe.of("cart", options, "tree")
    model = rulekit.Model(recipe.fit(replace(recipe.read(x, y), weights=weights)))
    assert model.n_rules == peer.get_n_leaves() > 5
    assert groups_of(model.explain(x)) == groups_of(peer.apply(x))
    np.testing.assert_allclose(model.predict(x), peer.predict(x))


def scored(counts, is_ordered=False, first_code=1, alpha=1.0, bonferroni=False):
    """CHAID's split of a table of counts."""
    codes, labels = map(np.astype, counts.nonzero(), (np.uint32, np.uint16))
    first, zero = np.array([0, len(codes)], np.uint32), np.zeros(1, np.int32)
    entries = codes + first_code, labels, counts[counts > 0] * 1.0, np.empty(0)
    how = Scoring(
        CHI_SQUARE, 0.0, np.empty(0), alpha=alpha, bonferroni=bonferroni, in_order=is_ordered
    )
    return score_merged(how, counts.sum(axis=0)[None] * 1.0, Tallies(zero, zero, first, *entries))


@pytest.mark.parametrize("shape", [(2, 2), (3, 2), (4, 2), (5, 4), (30, 40)])
@pytest.mark.parametrize("scale", [1, 30])
def test_p_values_are_scipys(shape, scale):
    split = scored(np.random.default_rng(2).integers(1, 9, shape) * scale)
    freedom = (split.n_branches[0] - 1) * (shape[1] - 1)
    expected = chi2.logsf(split.spread[0], freedom)
    if expected > -np.inf:
        assert -split.gain[0] == pytest.approx(expected, abs=1e-9)
    else:
        assert 700 < split.gain[0] < split.spread[0] / 2


@pytest.mark.parametrize(
    ("is_ordered", "first_code", "ways"), [(False, 1, 25), (True, 1, 6), (True, 0, 12)]
)
def test_kasss_multipliers_for_five_values_in_three_groups(is_ordered, first_code, ways):
    counts = np.array([[90, 10], [90, 10], [50, 50], [10, 90], [10, 90]])
    plain, adjusted = (scored(counts, is_ordered, first_code, 0.05, flag) for flag in (False, True))
    assert plain.n_branches[0] == 3
    assert math.exp(plain.gain[0] - adjusted.gain[0]) == pytest.approx(ways)


@pytest.mark.parametrize("seed", range(6))
def test_chaid_merges_and_tests_as_the_chaid_package_does(seed):
    from CHAID import Tree

    random = np.random.default_rng(seed)
    x = random.integers(6, size=(3000, 4)).astype(float)
    signal = sum(random.choice([0, 0.6, 1.2], 6)[column.astype(int)] for column in x.T)
    y = np.digitize(signal + random.normal(size=3000), np.quantile(signal, [0.3, 0.7]))
    x[random.random(3000) < 0.1, 1:3] = np.nan
    kinds = ["nominal", "nominal", "ordinal", "ordinal"]
    peer = Tree.from_numpy(x, y, 0.05, 2, 2, 1, variable_types=kinds)

    columns = [
        column_of(f"x{i}", Kind.NUMBER, [None if v != v else v for v in x[:, i]], True)
        if kind == "nominal"
        else Column(f"x{i}", Kind.NUMBER, x[:, i])
        for i, kind in enumerate(kinds)
    ]
    training = training_of(columns, y, (0, 1, 2))
    settings = {"max_depth": 2, "bonferroni": False, "min_samples_leaf": 1}
    tree = own_tree(training, Recipe.of("chaid", settings))
    leaves = np.array([path_of(tree, row)[-1] for row in rows_of(training)])
    assert groups_of(leaves) == groups_of(peer.node_predictions())
    theirs = sorted((node.split.score, node.split.p) for node in peer if not node.is_terminal)
    splits = tree.split[tree.split != LEAF]
    ours = sorted(zip(tree.splits.spread[splits], np.exp(-tree.splits.gain[splits])))
    np.testing.assert_allclose(ours, theirs, rtol=1e-8)
