"""Audit every candidate of every node by brute force. Scores are compared, so ties do no harm."""

import itertools
import math

import numpy as np
import pytest

from rulekit.learners.recipe import Recipe
from rulekit.learners.trees.building import grown
from rulekit.learners.trees.growing import ColumnSearch
from rulekit.learners.trees.row_counter import RowCounter
from rulekit.learners.trees.sorting import sorting_of
from rulekit.learners.trees.tree import LEAF
from tests.support.trees import mixed_table, path_of, rows_of, weights_of


class Audit:
    """A grown tree, with the candidates that each node was offered and the rows that it held."""

    def __init__(self, training, learner, **settings):
        noted = []
        columns = np.arange(len(training.inputs), dtype=np.int32)
        search = ColumnSearch([0], columns, noted=noted)
        self.tree = grown(Recipe.of(learner, settings).settings, search, RowCounter(training))
        self.training, self.weights = training, weights_of(training)
        self.candidates, self.rows = {}, {}
        for depth, found in noted:
            nodes = found.node + self.tree.first_node[depth]
            for node, *figures in zip(nodes, found.gain, found.spread):
                self.candidates.setdefault(node, []).append(figures)
        for index, row in enumerate(rows_of(training)):
            for node in path_of(self.tree, row) if self.weights[index] else ():
                self.rows.setdefault(node, []).append(index)

    def nodes(self):
        assert len(self.candidates) > 5
        for node, candidates in self.candidates.items():
            yield node, np.array(self.rows[node]), *np.array(candidates).T

    def impurity(self, rows, criterion):
        """Times the weight of the rows."""
        target, weights = self.training.target[rows], self.weights[rows]
        if criterion == "variance":
            return weights @ (target - np.average(target, weights=weights)) ** 2
        shares = np.bincount(target, weights) / weights.sum()
        return weights.sum() * (entropy(shares) if criterion == "entropy" else 1 - shares @ shares)

    def gain(self, parts, criterion):
        whole = self.impurity(np.concatenate(parts), criterion)
        return whole - sum(self.impurity(part, criterion) for part in parts)

    def weight(self, rows):
        return self.weights[rows].sum()

    def chosen(self, node):
        split = self.tree.split[node]
        return None if split == LEAF else self.tree.splits.column[split]

    def children(self, node):
        return [np.array(self.rows[child]) for child in self.tree.children(np.array([node]))[0]]


def entropy(shares):
    return -sum(share * math.log2(share) for share in shares if share > 0)


def binary_splits(column, rows):
    """Every way for CART to divide the rows."""
    values, gaps = column.values[rows], column.gaps()[rows]
    if column.levels is None:
        lefts = [values <= value for value in np.unique(values[~gaps])]
        lefts += [left | gaps for left in lefts if gaps.any()]
    else:
        seen = np.unique(values)
        sets = (s for size in range(1, len(seen)) for s in itertools.combinations(seen[1:], size))
        lefts = [np.isin(values, chosen) for chosen in sets]
    return [(rows[left], rows[~left]) for left in lefts if not left.all()]


def c45_candidate(audit, column, rows, least):
    """The gain and the split information, by the book."""
    gaps, weight = column.gaps()[rows], audit.weight(rows)
    known, n_values = rows[~gaps], len(np.unique(column.values[rows[~gaps]]))
    if column.levels is None:
        share = 0.1 * audit.weight(known) / audit.training.output.n_classes
        options, least = binary_splits(column, known), max(least, min(share, 25))
    else:
        values = column.values[known]
        options = [[known[values == value] for value in np.unique(values)]]
    options = [parts for parts in options if sum(audit.weight(p) >= least for p in parts) >= 2]
    if not options:
        return -np.inf, 0.0
    best = max(options, key=lambda parts: round(audit.gain(parts, "entropy"), 9))
    gain = audit.gain(best, "entropy") - (0 if column.levels else math.log2(n_values - 1))
    return gain / weight, entropy([audit.weight(part) / weight for part in (*best, rows[gaps])])


@pytest.mark.parametrize(
    ("seed", "n_classes", "weights", "least"),
    [(0, 2, None, 2), (1, 3, "whole", 1), (2, 3, "real", 2), (5, 6, None, 4)],
)
def test_c45_takes_the_best_gain_ratio_of_at_least_average_gain(seed, n_classes, weights, least):
    training = mixed_table(seed, 200, n_classes, weights)
    audit = Audit(training, "c45", prune=False, min_samples_leaf=least)
    for node, rows, gains, spreads in audit.nodes():
        expected = [c45_candidate(audit, column, rows, least) for column in training.table.columns]
        np.testing.assert_allclose(np.transpose([gains, spreads]), expected, atol=1e-9)
        usable = gains[gains > -1e-9]
        eligible = gains > max(usable.sum() / max(len(usable), 1) - 1e-9, 1e-9)
        assert (audit.chosen(node) is not None) == eligible.any()
        if eligible.any():
            ratios = np.where(eligible, gains, 0) / np.maximum(spreads, 1e-9)
            assert ratios[audit.chosen(node)] == pytest.approx(ratios.max())


@pytest.mark.parametrize(
    ("seed", "n_classes", "criterion", "weights", "least"),
    [
        (0, 2, "gini", None, 1),
        (1, 2, "entropy", "real", 1),
        (2, 4, "gini", "whole", 3),
        (4, 3, "entropy", None, 2),
        (5, 0, "variance", None, 1),
        (6, 0, "variance", "real", 1),
    ],
)
def test_cart_takes_the_best_of_all_binary_splits(seed, n_classes, criterion, weights, least):
    training = mixed_table(seed, 90, n_classes, weights, n_levels=(2, 4, 6))
    kind = {"criterion": criterion} if n_classes else {"task": "regression"}
    audit = Audit(training, "cart", ccp_alpha=0, min_samples_leaf=least, max_depth=6, **kind)
    for node, rows, gains, _ in audit.nodes():
        expected = []
        for column in training.table.columns:
            options = binary_splits(column, rows)
            options = [o for o in options if least == 1 or min(map(audit.weight, o)) >= least]
            expected.append(max((audit.gain(o, criterion) for o in options), default=-np.inf))
        np.testing.assert_allclose(gains * audit.weight(rows), expected, atol=1e-8)
        if max(expected) > -np.inf:
            assert audit.gain(audit.children(node), criterion) == pytest.approx(max(expected))


def test_cart_orders_many_values_of_many_classes_nearly_as_well_as_trying_every_set():
    training = mixed_table(1, 400, 4, n_levels=(10,))
    audit = Audit(training, "cart", ccp_alpha=0, max_depth=4)
    _, rows, gains, _ = next(audit.nodes())
    best = max(audit.gain(o, "gini") for o in binary_splits(training.table.columns[3], rows))
    assert 0.95 * best <= gains[3] * 400 <= best + 1e-9


@pytest.mark.parametrize("n_levels", [(3, 7, 12), (4, 150)])
def test_the_gain_of_a_grouping_is_that_of_its_branches_less_the_cost_of_naming_it(n_levels):
    from scipy.special import stirling2

    training = mixed_table(2 if len(n_levels) == 2 else 3, 900, 3, n_levels=n_levels)
    audit, n_checked = Audit(training, "c45", prune=False, subsets=True), 0
    for node, rows, gains, _ in audit.nodes():
        column = training.table.columns[audit.chosen(node) or 0]
        if column.levels:
            parts = [part[~column.gaps()[part]] for part in audit.children(node)]
            codes = sorting_of(training).codes[audit.chosen(node) or 0]  # rare values are one
            n_values = len(np.unique(codes[np.concatenate(parts)]))
            naming = math.log2(stirling2(n_values, len(parts), exact=True))
            expected = (audit.gain(parts, "entropy") - naming) / len(rows)
            assert gains[audit.chosen(node)] == pytest.approx(expected, rel=1e-3)
            n_checked += 1
    assert n_checked > 5
