"""Surround the training rows with made-up ones that a forest labels.

A list fitted to the rows alone puts its cuts wherever chance left room. Fitted to these too, it
follows the forest's smoother boundary as far as its length allows.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulekit.learners.rules.features import Feature, binned
from rulekit.learners.rules.forest import Forest
from rulekit.table.columns import Column, Table
from rulekit.table.training import Training

_REAL_SHARE = 0.2  # of the loss; the made-up rows carry the rest
_REACH = 4  # how far apart, in a tree's order of the rows, two partners may be
_SPREAD = 0.5  # of the noise on a number, as a share of the distance between partners
_STRAYS = 0.05  # the share of cells that come from any row at all
_DOUBT = 0.2  # the share of a constant answer's mistakes that count as noise too
_COSTLIEST = 1e9  # mistake, as a multiple of the median one: losses are kept in float32

# Knows the right label of any row, and so takes the place of the forest.
Teacher = Callable[[Table], np.ndarray]


class Evidence(NamedTuple):
    bins: np.ndarray  # uint8 (features, rows), the real rows first
    loss: np.ndarray  # float32 (classes, rows): what each label would cost
    noise: float  # how far chance alone moves the total loss of a good model


def smoothed(
    features: Sequence[Feature],
    training: Training,
    n_made_up: int,
    teacher: Teacher | None,
    random: np.random.Generator,
) -> Evidence:
    """Only the ratios of the weights matter, and only those of the costs."""
    labels, table = training.target, training.table
    weights = np.ones(len(labels)) if training.weights is None else training.weights
    weights, costs = weights / weights.mean(), _regrets(training.output.cost_matrix())
    nominal = np.array([feature.nominal for feature in features])
    forest = Forest(nominal, labels, weights, len(costs))

    bins = binned(features, table)
    sources = np.resize(random.permutation(len(labels)), n_made_up)
    partners = _partners(forest.orders(bins, random), sources, random)
    variations = _variations(table, sources, partners, random)
    bins = np.hstack([bins, binned(features, variations)])
    loss = _expected_costs(forest.shares(bins, random), costs)
    real, made_up = loss[: len(labels)], loss[len(labels) :]
    if teacher is not None:
        made_up[:] = costs[teacher(variations)]

    noise = _noise(labels, weights, costs, real.argmin(axis=1))
    real[:] = costs[labels] * (_REAL_SHARE * weights[:, None])
    made_up *= (1 - _REAL_SHARE) * len(labels) * weights[sources, None] / weights[sources].sum()
    return Evidence(bins, loss.T, noise)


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


def _partners(orders: np.ndarray, sources: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each source, a row that some tree puts close to it."""
    n_trees, n_rows = orders.shape
    places = np.empty(orders.shape, np.int32)
    np.put_along_axis(places, orders, np.arange(n_rows, dtype=np.int32), axis=1)
    tree = random.integers(n_trees, size=len(sources))
    step = random.integers(1, _REACH + 1, len(sources)) * random.choice((-1, 1), len(sources))
    return orders[tree, (places[tree, sources] + step).clip(0, n_rows - 1)]


def _variations(
    table: Table, sources: np.ndarray, partners: np.ndarray, random: np.random.Generator
) -> Table:
    """Rows that take each cell from a source or its partner, and now and then from any row."""

    def varied(column: Column) -> Column:
        own, other = column.values[sources], column.values[partners]
        draw = random.random(len(own))
        values = np.where(draw < 0.5, other, own)
        if column.levels is None:
            with np.errstate(invalid="ignore", over="ignore"):
                moved = values + _SPREAD * (own - other) * random.standard_normal(len(own))
            values = np.where(np.isfinite(moved), moved, values)
            if np.array_equal(own, own.round(), equal_nan=True):
                values = values.round()  # counts and days stay whole
        strays = np.flatnonzero(draw > 1 - _STRAYS)
        values[strays] = column.values[random.integers(table.n_rows, size=len(strays))]
        return replace(column, values=values)

    return Table(tuple(map(varied, table.columns)), len(sources))
