"""The rows on which a list is searched, and what each label would cost on each of them.

A list fitted to the labels alone puts its cuts wherever chance left room. So a larger model, the
teacher, gives class probabilities to the real rows and to made-up ones near them, and the list
follows its smoother boundary as far as its length allows.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulekit.learners.rules.forest import Forest
from rulekit.learners.rules.judging import Judge
from rulekit.learners.shared.binning import Feature, binned
from rulekit.learners.teaching.teacher import label_share, teach
from rulekit.learners.trees.sorting import filled
from rulekit.progress import log
from rulekit.table.columns import Column, Table
from rulekit.table.training import Training

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio
_REAL_SHARE = 0.2  # of the cost of labels; the made-up rows carry the rest
_REACH = 4  # how far apart, in a tree's order of the rows, two partners may be
_SPREAD = 0.5  # of the noise on a number, as a share of the distance between partners
_STRAYS = 0.05  # the share of cells that come from any row at all
_DOUBT = 0.2  # the share of a constant answer's mistakes that count as noise too
_CHANCE = 100  # of log loss: a teacher that saves less does little to the price of a test
_GROWTH = 0.6  # the power by which that price grows with the saving
_BOOSTED = 0.7  # the boosted trees' part beside the forest's, for the labels of two classes
_COSTLIEST = 1e9  # mistake, as a multiple of the median one: losses are kept in float32

# Gives any rows their class probabilities, and so takes the place of the teacher.
Source = Callable[[Table], np.ndarray]


class Evidence(NamedTuple):
    """The real rows come first."""

    bins: np.ndarray  # uint8 (features, rows)
    loss: np.ndarray  # float32 (classes, rows): what each label would cost
    weight: np.ndarray  # float32 per row; in all, as many as the real rows
    counts: np.ndarray  # float32 (rows, 2): the table's rows that it stands for, and their events
    likeliest: np.ndarray  # per row: the label that it speaks for
    base_rates: np.ndarray  # float64 per class
    scale: float  # of the savings that matter: the price of a test is in proportion


def sample_of(judge: Judge, size: int, random: np.random.Generator) -> Training:
    """All the rows that count, or about `size` of them, with each default in its gaps.

    Its weights add up to the number of rows in the whole table.
    """
    rows = np.flatnonzero(judge.weights)
    copies, weights = judge.copies[rows], judge.weights[rows]
    expected = copies
    if copies.sum() > size:
        # Small classes are favoured, and the weights make up for that.
        labels = judge.labels[rows]
        appeal = weights / np.sqrt(np.bincount(labels, weights)[labels])
        expected = np.minimum(copies, appeal * (size / appeal.sum()))
        copies = np.floor(expected + random.random(len(rows)))
        log.info(f"searching on {copies.sum():,.0f} rows; the cuts and counts come from all rows")
    drawn = np.repeat(np.arange(len(rows)), copies.astype(np.int64))
    sample = judge.training.take(rows[drawn])
    columns = tuple(map(filled, sample.table.columns, judge.training.inputs))
    each = weights[drawn] / expected[drawn] / weights.max()
    each *= judge.n_rows / each.sum()
    sample = replace(sample, table=replace(sample.table, columns=columns), weights=each)
    return sample.take(_by_content(sample))


def _by_content(sample: Training) -> np.ndarray:
    """An order of the rows that does not depend on the one in which they came."""
    keys = sample.target.astype(np.uint64)
    for column in sample.table.columns:
        keys = (keys + column.values.astype(np.float64).view(np.uint64)) * _MIXER
        keys ^= keys >> np.uint64(32)
    return np.argsort(keys, kind="stable")


class Rehearsal:
    """A sample of real rows, followed by made-up ones, in bins."""

    def __init__(
        self,
        features: Sequence[Feature],
        sample: Training,
        n_made_up: int,
        random: np.random.Generator,
    ) -> None:
        assert sample.weights is not None
        self.features, self.sample, self.random = features, sample, random
        self.labels, self.weights = sample.target, sample.weights / sample.weights.mean()
        nominal = np.array([feature.nominal for feature in features])
        self.forest = Forest(nominal, self.labels, self.weights, sample.output.n_classes)
        self.bins = binned(features, sample.table)
        self.parents = np.resize(random.permutation(len(self.labels)), n_made_up)
        partners = self.parents
        if n_made_up:
            partners = _partners(self.forest.orders(self.bins, random), self.parents, random)
        self.made_up = _variations(sample.table, self.parents, partners, random)
        self.bins = np.hstack([self.bins, binned(features, self.made_up)])

    def for_labels(self, source: Source | None) -> Evidence:
        """Losses are expected costs. Only the ratios of the costs matter."""
        labels, weights, n_real = self.labels, self.weights, len(self.labels)
        costs = _regrets(self.sample.output.cost_matrix())
        shares = self.forest.shares(self.bins, self.random)
        if len(costs) == 2 and source is None:
            # A forest follows sharp interactions, and boosting adds up weak effects.
            boosted, held_out = self._taught(None)
            boosted[:n_real] = held_out
            shares += _BOOSTED * (boosted - shares)
        loss = _expected_costs(shares, costs)
        if source is not None:
            loss[n_real:] = costs[source(self.made_up).argmax(axis=1)]
        noise = _noise(labels, weights, costs, loss[:n_real].argmin(axis=1))
        loss[:n_real] = costs[labels]
        made_up = (1 - _REAL_SHARE) * n_real * weights[self.parents] / weights[self.parents].sum()
        weight = np.append(_REAL_SHARE * weights, made_up).astype(np.float32)
        cheapest = loss.argmin(axis=1)
        loss -= np.take_along_axis(loss, cheapest[:, None], axis=1)
        loss *= weight[:, None]
        return self._evidence(loss.T, weight, cheapest, noise)

    def for_risk(self, source: Source | None) -> Evidence:
        """A row's loss under a label is the part of its weight that is of other classes."""
        labels, weights, n_real = self.labels, self.weights, len(self.labels)
        shares, held_out = self._taught(source)
        weight = np.append(weights, weights[self.parents])
        shares *= (weight * (1 - label_share(n_real)) * n_real / weight.sum())[:, None]
        shares[np.arange(n_real), labels] += label_share(n_real) * weights
        weight = shares.sum(axis=1).clip(1e-30)
        rates = _base_rates(shares.sum(axis=0, dtype=np.float64))
        # Of two classes, a row speaks for the one that it has more of than the table does.
        likeliest = (shares / rates if len(rates) == 2 else shares).argmax(axis=1)
        # A test must earn its share of the log loss that the teacher saves.
        lifts = np.log((held_out + 1e-4) / (rates + 1e-4))
        saved = (held_out * lifts).sum(axis=1) if source else lifts[np.arange(n_real), labels]
        explained = max(float(np.sum(weights * saved)), 0.0)
        scale = math.sqrt(min(n_real, _CHANCE)) * (1 + explained / _CHANCE) ** _GROWTH
        return self._evidence(weight - shares.T, weight, likeliest, scale, rates)

    def _taught(self, source: Source | None) -> tuple[np.ndarray, np.ndarray]:
        """Every row's class probabilities, and the real rows' by models that did not see them."""
        n_real = len(self.labels)
        if source is not None:
            shares = np.vstack([source(self.sample.table), source(self.made_up)])
            return shares.astype(np.float32), shares[:n_real]
        if self.sample.output.n_classes == 2:
            lesson = teach(self.features, self.bins, self.labels, self.weights, self.random)
            shares, held_out = (np.column_stack([1 - p, p]) for p in lesson[:2])
            return shares.astype(np.float32), held_out
        shares = self.forest.shares(self.bins, self.random)
        return shares, shares[:n_real].copy()

    def _evidence(
        self,
        loss: np.ndarray,
        weight: np.ndarray,
        likeliest: np.ndarray,
        scale: float,
        rates: np.ndarray | None = None,
    ) -> Evidence:
        counts = np.zeros((len(weight), 2), np.float32)
        counts[: len(self.labels), 0] = self.sample.weights
        counts[: len(self.labels), 1] = self.sample.weights * (self.labels == self.sample.event)
        rates = _base_rates(self.sample.class_totals) if rates is None else rates
        return Evidence(self.bins, loss, weight, counts, likeliest, rates, scale)


def _base_rates(totals: np.ndarray) -> np.ndarray:
    return (totals + 1e-6) / (totals + 1e-6).sum()


def _regrets(costs: np.ndarray) -> np.ndarray:
    """Each cost above that of its class's best answer, with the median mistake as the unit."""
    regrets = costs - costs.min(axis=1, keepdims=True)
    unit = float(np.median(regrets[regrets > 0])) if regrets.any() else 1.0
    return (np.minimum(regrets, _COSTLIEST * unit) / unit).astype(np.float32)


def _noise(
    labels: np.ndarray, weights: np.ndarray, costs: np.ndarray, guesses: np.ndarray
) -> float:
    """The standard deviation of a good model's loss, from the forest's held-out guesses."""
    commonest = (np.bincount(labels, weights, len(costs))[:, None] * costs).sum(axis=0).argmin()
    of_forest = np.sum((weights * costs[labels, guesses]) ** 2)
    of_constant = np.sum((weights * costs[labels, commonest]) ** 2)
    # A table that the forest gets all but right is taken to be free of noise.
    doubt = min(_DOUBT * of_constant, 8 * of_forest + 30)
    return float(np.sqrt(of_forest + doubt))


def _expected_costs(shares: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """`shares @ costs`, but with sums in an order that no library's threads can change."""
    expected = 1 - shares
    surplus = costs - (1 - np.eye(len(costs), dtype=np.float32))
    for actual in np.flatnonzero(surplus.any(axis=1)):
        expected += shares[:, actual, None] * surplus[actual]
    return expected


def _partners(orders: np.ndarray, parents: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each parent, a row that some tree puts close to it."""
    n_trees, n_rows = orders.shape
    places = np.empty(orders.shape, np.int32)
    np.put_along_axis(places, orders, np.arange(n_rows, dtype=np.int32), axis=1)
    tree = random.integers(n_trees, size=len(parents))
    step = random.integers(1, _REACH + 1, len(parents)) * random.choice((-1, 1), len(parents))
    return orders[tree, (places[tree, parents] + step).clip(0, n_rows - 1)]


def _variations(
    table: Table, parents: np.ndarray, partners: np.ndarray, random: np.random.Generator
) -> Table:
    """Rows that take each cell from a parent or its partner, and now and then from any row."""

    def varied(column: Column) -> Column:
        own, other = column.values[parents], column.values[partners]
        draw = random.random(len(own))
        values = np.where(draw < 0.5, other, own)
        if column.levels is None:
            with np.errstate(invalid="ignore", over="ignore"):
                moved = values + _SPREAD * (own - other) * random.standard_normal(len(own))
            values = np.where(np.isfinite(moved), moved, values)
            values = _as_rounded(values, own)
        strays = np.flatnonzero(draw > 1 - _STRAYS)
        values[strays] = column.values[random.integers(table.n_rows, size=len(strays))]
        return replace(column, values=values)

    return Table(tuple(map(varied, table.columns)), len(parents))


def _as_rounded(values: np.ndarray, real: np.ndarray) -> np.ndarray:
    """The values with as few decimals as the real ones have, since a cut may lie on a value."""
    with np.errstate(over="ignore", invalid="ignore"):
        for digits in range(4):
            if np.array_equal(real[:500], real[:500].round(digits), equal_nan=True):
                return np.where(abs(values) < 1e12, values.round(digits), values)
    return values
