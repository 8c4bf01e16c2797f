"""Synthetic rows between neighbouring real ones, for a teacher to label."""

from dataclasses import replace

import numpy as np

from rulekit.learners.teaching.forest import Forest
from rulekit.table.columns import Column, Table

_REACH = 4  # how far apart, in a tree's order of the rows, two partners may be
_SPREAD = 0.5  # of the noise on a number, as a share of the distance between partners
_STRAYS = 0.05  # the share of cells that come from any row at all


def synthetic_rows(
    table: Table, parents: np.ndarray, forest: Forest, random: np.random.Generator
) -> Table:
    """Rows that take each cell from a parent or its partner, and now and then from any row."""
    partners = _partners(forest.orders(random), parents, random) if len(parents) else parents

    def varied(column: Column) -> Column:
        own, other = column.values[parents], column.values[partners]
        draw = random.random(len(own))
        values = np.where(draw < 0.5, other, own)
        if column.levels is None:
            with np.errstate(invalid="ignore", over="ignore"):
                moved = values + _SPREAD * (own - other) * random.standard_normal(len(own))
            if column.special:  # no value lies near a code
                moved[np.isin(own, column.special) | np.isin(other, column.special)] = np.nan
            values = np.where(np.isfinite(moved), moved, values)
            values = _as_rounded(values, own)
        strays = np.flatnonzero(draw > 1 - _STRAYS)
        values[strays] = column.values[random.integers(table.n_rows, size=len(strays))]
        return replace(column, values=values)

    return Table(tuple(map(varied, table.columns)), len(parents))


def _partners(orders: np.ndarray, parents: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each parent, a row that some tree puts close to it."""
    n_trees, n_rows = orders.shape
    places = np.empty(orders.shape, np.int32)
    np.put_along_axis(places, orders, np.arange(n_rows, dtype=np.int32), axis=1)
    tree = random.integers(n_trees, size=len(parents))
    step = random.integers(1, _REACH + 1, len(parents)) * random.choice((-1, 1), len(parents))
    return orders[tree, (places[tree, parents] + step).clip(0, n_rows - 1)]


def _as_rounded(values: np.ndarray, real: np.ndarray) -> np.ndarray:
    """The values with as few decimals as the real ones have, since a cut may lie on a value."""
    with np.errstate(over="ignore", invalid="ignore"):
        for digits in range(4):
            if np.array_equal(real[:500], real[:500].round(digits), equal_nan=True):
                return np.where(abs(values) < 1e12, values.round(digits), values)
    return values
