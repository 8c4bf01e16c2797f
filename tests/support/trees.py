"""Tables for the tree learners, and slow, plain twins of the grower's parts."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from rulekit.language.program import Cost, Output
from rulekit.language.values import Kind
from rulekit.learners.recipe import Recipe
from rulekit.learners.shared.recoding import Recoding
from rulekit.learners.trees.building import build_tree
from rulekit.learners.trees.counter import GroupedRows
from rulekit.learners.trees.row_counter import RowCounter
from rulekit.learners.trees.sorting import sorting_of
from rulekit.learners.trees.splits import GAP
from rulekit.learners.trees.tree import LEAF, Schema
from rulekit.table.columns import Column, Table
from rulekit.table.training import Training
from tests.support.programs import CLASSES, NAMES, VALUES

# Every learner, with settings under which small tables grow real trees.
VARIANTS = {
    "c45": ("c45", {}),
    "c45-unpruned": ("c45", {"prune": False, "cut_penalty": False, "min_samples_leaf": 1}),
    "c45-subsets": ("c45", {"subsets": True, "winnow": True, "bound": "normal"}),
    "id3": ("id3", {"intervals": 3}),
    "cart": ("cart", {"folds": 3}),
    "cart-unpruned": ("cart", {"ccp_alpha": 0, "criterion": "entropy"}),
    "cart-regression": ("cart", {"task": "regression", "ccp_alpha": 0, "max_leaf_nodes": 12}),
    "chaid": ("chaid", {"alpha_merge": 0.3, "alpha_split": 0.6, "min_samples_leaf": 2}),
    "stump": ("stump", {}),
    "1r": ("1r", {"min_interval": 2}),
}


def recipe_of(variant, form="tree"):
    return Recipe.of(*VARIANTS[variant], form)


def fit(training, learner="c45", **settings):
    return Recipe.of(learner, settings, "tree").fit(training)


def own_tree(training, recipe):
    return build_tree(RowCounter(training), recipe.settings, [recipe.seed])


def column_of(name, kind, cells, is_nominal):
    """From stored values, with None for missing."""
    if not is_nominal:
        return Column(name, kind, np.array(cells, np.float64))
    levels = tuple(sorted({cell for cell in cells if cell is not None}))
    code = {level: index for index, level in enumerate(levels)}
    return Column(name, kind, np.array([code.get(c, -1) for c in cells], np.int32), levels)


def training_of(columns, target, classes, weights=None, costs=()):
    target = np.asarray(target, np.int32 if classes else np.float64)
    copies = None if weights is None or not np.any(weights % 1) else (weights > 0) * 1.0
    table = Table(tuple(columns), len(target))
    return Training(table, Output("y", classes, costs), target, weights, copies=copies)


@st.composite
def awkward_tables(draw, regression=False):
    """Few rows, with awkward names and values, gaps, weights and costs."""
    random = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    n_rows, classes = draw(st.sampled_from([60, 25, 120, 5, 1])), draw(st.sampled_from(CLASSES))
    columns, signal = [], np.zeros(n_rows, int)
    for name in draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=4, unique=True)):
        kind = draw(st.sampled_from([Kind.NUMBER, *Kind]))
        pool = [draw(VALUES[kind]) for _ in range(random.integers(1, 9))]
        pool += [None] * random.choice([0, 0, 1, 4])
        picks = random.integers(len(pool), size=n_rows)
        signal += random.integers(3, size=len(pool))[picks]
        is_code = kind is Kind.NUMBER and random.random() < 0.2
        is_nominal = is_code or kind in (Kind.TEXT, Kind.BOOLEAN)
        columns.append(column_of(name, kind, [pool[pick] for pick in picks], is_nominal))
    signal += random.random(n_rows) < 0.1
    weights = None
    if random.random() < 0.3:
        weights = random.choice([0, 0.3, 1, 2.5], n_rows)
        weights[0] = 1
    if regression:
        return training_of(columns, signal * 0.1, None, weights)
    costs = (Cost(0, 1, 5.0),) if len(classes) > 1 and random.random() < 0.2 else ()
    return training_of(columns, signal // 2 % len(classes), classes, weights, costs)


def mixed_table(seed, n_rows=300, n_classes=3, weights=None, n_levels=(2, 5, 11)):
    """Numbers with and without ties, and categories, with gaps. No classes make a regression.

    `weights` is None, "whole" or "real".
    """
    random = np.random.default_rng(seed)
    columns, signal = [], random.normal(size=n_rows)
    for index, digits in enumerate((9, 1, 0)):
        values = random.normal(size=n_rows).round(digits)
        signal += np.sin(2 * values)
        values[random.random(n_rows) < 0.1 * (index == seed % 4)] = np.nan
        columns.append(Column(f"n{index}", Kind.NUMBER, values))
    for index, size in enumerate(n_levels):
        codes = random.integers(size, size=n_rows)
        signal += random.normal(size=size)[codes]
        gaps = random.random(n_rows) < 0.15 * (index == seed % 3)
        cells = [None if gap else f"v{code}" for code, gap in zip(codes, gaps)]
        columns.append(column_of(f"c{index}", Kind.TEXT, cells, True))
    drawn = {"whole": random.integers(0, 4, n_rows) * 1.0, "real": random.random(n_rows) * 2}
    if not n_classes:
        return training_of(columns, signal, None, drawn.get(weights))
    labels = signal.argsort().argsort() * n_classes // n_rows
    return training_of(columns, labels, tuple(range(n_classes)), drawn.get(weights))


def weights_of(training):
    return np.ones(training.table.n_rows) if training.weights is None else training.weights


def rows_of(training):
    names = [column.name for column in training.table.columns]
    return [dict(zip(names, row)) for row in zip(*(c.stored() for c in training.table.columns))]


def child_for(tree, split, row):
    """The child that a row of stored values reaches, by the split's keys and cuts."""
    column = tree.splits.column[split]
    item, levels = tree.schema.inputs[column], tree.schema.levels[column]
    first, stop = tree.splits.first_key[split : split + 2].tolist()
    value = item.default if row[item.name] is None else row[item.name]
    if value is None:
        key = first
    elif levels is None:
        key = first + 1 + bisect_left(tree.cut[first + 1 : stop - 1].tolist(), value)
    else:
        named = {levels[tree.splits.key[key] - 1]: key for key in range(first + 1, stop - 1)}
        key = named.get(value, stop - 1)
    return int(tree.first_child[split] + tree.splits.branch[key])


def path_of(tree, row):
    path = [0]
    while tree.split[path[-1]] != LEAF:
        path.append(child_for(tree, tree.split[path[-1]], row))
    return path


class NumpyCounts:
    """Answers as a database would: it knows only codes, trees and sums."""

    def __init__(self, training, n_bins=None):
        self._training, self._n_bins, self._bins, codes = training, n_bins, {}, []
        pooled = sorting_of(training).pooled
        for index, column in enumerate(training.table.columns):
            if column.levels is None:
                values = np.unique(column.values[~column.gaps()]).astype(np.float64)
                parts = np.array_split(values, max(min(n_bins or len(values), len(values)), 1))
                ends = np.array([part[[0, -1]] for part in parts if len(part)]).reshape(-1, 2)
                self._bins[index] = ends[:, 0], ends[:, 1]
                codes.append(
                    np.where(column.gaps(), GAP, ends[:, 1].searchsorted(column.values) + 1)
                )
            else:
                codes.append(sorting_of(training).codes[index].astype(np.intp))
        self._codes = np.array(codes)
        levels = [column.levels for column in training.table.columns]
        inputs, bins = training.inputs, self._bins.__getitem__
        self.schema = Schema(inputs, training.output, levels, bins, Recoding(inputs), pooled)

    def by_value(self, tree, nodes):
        n_columns, n_rows = self._codes.shape
        rows = np.tile(np.arange(n_rows), n_columns)
        columns = np.arange(n_columns).repeat(n_rows)
        return self._grouped(rows, self._nodes(tree)[rows], columns, self._codes.ravel())

    def by_node(self, tree):
        return self._grouped(np.arange(self._codes.shape[1]), self._nodes(tree))

    def folds(self, k, seed):
        def part(counter):
            weights = counter.weights[0] * 1.0
            return NumpyCounts(replace(self._training, weights=weights), self._n_bins)

        return [tuple(map(part, pair)) for pair in RowCounter(self._training).folds(k, seed)]

    def _nodes(self, tree):
        nodes = np.zeros(self._codes.shape[1], np.intp)
        for node, column in enumerate(tree.column):
            if column >= 0 and (here := nodes == node).any():
                nodes[here] = tree.children_by_code(node)[self._codes[column, here]]
        return nodes

    def _grouped(self, rows, nodes, *more):
        target, weights = self._training.target[rows], weights_of(self._training)[rows]
        is_regression = self.schema.is_regression
        labels = np.zeros_like(nodes) if is_regression else target
        keys, group = np.unique([nodes, labels, *more], axis=1, return_inverse=True)
        amounts = np.bincount(group, weights * target) if is_regression else None
        return GroupedRows(keys[0], keys[1], np.bincount(group, weights), amounts, *keys[2:])
