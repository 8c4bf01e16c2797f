"""Surround the training rows with made-up ones that a forest labels.

A list fitted to the rows alone puts its cuts wherever chance left room. Fitted to these too, it
follows the forest's smoother boundary as far as its length allows.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulekit.learners.rules.features import Feature, binned
from rulekit.learners.rules.forest import Forest
from rulekit.table.columns import Column, Table
from rulekit.table.training import Training

REAL_SHARE = 0.2  # of the loss; the made-up rows carry the rest
_REACH = 4  # how far apart, in a tree's order of the rows, two partners may be
_SPREAD = 0.5  # of the noise on a number, as a share of the distance between partners
_STRAYS = 0.05  # the share of cells that come from any row at all
_DOUBT = 0.08  # the share of rows that count as noise however well the forest does


class Evidence(NamedTuple):
    bins: np.ndarray  # uint8 (features, rows), the real rows first
    loss: np.ndarray  # float32 (classes, rows): what each label would cost
    noise: float  # how far chance alone moves the total loss of a good model


def smoothed(
    features: Sequence[Feature], training: Training, n_made_up: int, random: np.random.Generator
) -> Evidence:
    labels, table = training.target, training.table
    weights = np.ones(len(labels)) if training.weights is None else training.weights
    costs = training.output.cost_matrix()
    costs -= costs.min(axis=1, keepdims=True)
    # With the smallest mistake on an average row as the unit, only ratios matter.
    weights, costs = (
        weights / weights.mean(),
        costs / costs.min(where=costs > 0, initial=costs.max() or 1),
    )

    forest = Forest(
        np.array([feature.nominal for feature in features]), labels, weights, len(costs)
    )
    bins = binned(features, table)
    sources = np.resize(random.permutation(len(labels)), n_made_up)
    partners = _partners(forest.orders(bins, random), sources, random)
    bins = np.hstack([bins, binned(features, _variations(table, sources, partners, random))])
    expected = forest.shares(bins, random)
    expected = _expected_costs(expected, costs.astype(np.float32))

    held_out = weights * costs[labels, expected[: len(labels)].argmin(axis=1)]
    noise = np.sqrt(np.sum(held_out**2) + _DOUBT * len(labels))
    stakes = weights[sources] * ((1 - REAL_SHARE) * len(labels) / weights[sources].sum())
    expected[len(labels) :] *= stakes[:, None]
    expected[: len(labels)] = costs[labels] * (REAL_SHARE * weights[:, None])
    return Evidence(bins, expected.T, float(noise))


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
        strays = np.flatnonzero(draw > 1 - _STRAYS)
        values[strays] = column.values[random.integers(table.n_rows, size=len(strays))]
        return replace(column, values=values)

    return Table(tuple(map(varied, table.columns)), len(sources))
