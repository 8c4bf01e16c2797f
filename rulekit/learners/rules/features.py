"""Columns as features with few bins, which is all that the search sees of them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rulekit.language.rules import Op, Test
from rulekit.language.values import Kind
from rulekit.learners.cuts import short_cuts
from rulekit.learners.rules.layout import GAP, GAP_BIN, MAX_BINS, MAX_LEVELS, OTHER_BIN
from rulekit.table.columns import Column, Table

_BINS_IN_ALL = 16_384  # a wide table gets coarser bins, to bound the size of the bit sets
_MAX_GROUPS = 32  # of one column's levels


@dataclass(frozen=True, eq=False)
class Feature:
    column: Column
    marks: np.ndarray  # the codes of the levels that have bins, or else the cuts between bins
    coarse: bool = False  # some bins hold several numbers

    @property
    def nominal(self) -> bool:
        return self.column.levels is not None

    @property
    def n_bins(self) -> int:
        return len(self.marks) + 2

    def bins(self, values: np.ndarray) -> np.ndarray:
        if self.column.levels is None:
            return np.where(np.isnan(values), GAP_BIN, np.searchsorted(self.marks, values) + 1)
        by_code = np.full(len(self.column.levels) + 1, OTHER_BIN, np.uint8)
        by_code[self.marks] = np.arange(OTHER_BIN + 1, self.n_bins)
        by_code[-1] = GAP_BIN
        return by_code[values]

    def test(self, cut: int, mask: int, negated: bool) -> Test:
        """One of the search's tests, in the language."""
        name, levels = self.column.name, self.column.levels
        if mask == GAP:
            return Test(name, Op.PRESENT if negated else Op.MISSING)
        or_missing = bool(mask & GAP) != negated
        if levels is None:
            return Test(name, Op.GT if negated else Op.LE, float(self.marks[cut]), or_missing)
        codes = [code for b, code in enumerate(self.marks, OTHER_BIN + 1) if mask >> b & 1]
        values = tuple(levels[code] for code in sorted(codes))
        return Test(name, Op.NOT_IN if negated else Op.IN, values, or_missing)


def features_of(table: Table) -> list[Feature]:
    """A column that says nothing has no feature, and one with very many levels has several."""
    affordable = max(32, _BINS_IN_ALL // max(1, len(table.columns)))
    wanted = min(MAX_BINS - 2, affordable, max(16, int(3 * math.sqrt(table.n_rows))))
    features: list[Feature] = []
    for column in table.columns:
        features += _ordered(column, wanted) if column.levels is None else _nominal(column)
    return features


def binned(features: Sequence[Feature], table: Table) -> np.ndarray:
    """Every cell's bin, as (features, rows)."""
    bins = np.empty((len(features), table.n_rows), np.uint8)
    for line, feature in zip(bins, features):
        line[:] = feature.bins(table.by_name[feature.column.name].values)
    return bins


def _nominal(column: Column) -> Iterator[Feature]:
    counts = np.bincount(column.values + 1, minlength=1)[1:]
    if counts.max(initial=0) == len(column.values):
        return
    # Among very many levels, one that occurs once is more likely a name than a cause.
    fewest = 2 if np.count_nonzero(counts) > MAX_LEVELS else 1
    named = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= fewest)]
    for start in range(0, min(len(named), _MAX_GROUPS * MAX_LEVELS), MAX_LEVELS):
        yield Feature(column, named[start : start + MAX_LEVELS])


def _ordered(column: Column, wanted: int) -> Iterator[Feature]:
    distinct, counts = np.unique(column.values[~column.gaps()], return_counts=True)
    if len(distinct) < 2:
        if 0 < counts.sum() < len(column.values):
            yield Feature(column, distinct)  # only its gaps can tell rows apart
        return
    ends = np.arange(len(distinct) - 1)
    if len(distinct) > wanted:
        # A very common value counts for one bin, or it would use most of them up.
        mass = np.cumsum(np.minimum(counts, counts.sum() / wanted))
        even = np.searchsorted(mass, mass[-1] * np.arange(1, wanted) / wanted)
        ends = np.unique(np.minimum(even, ends[-1]))
    cuts = short_cuts(distinct[ends], distinct[ends + 1], column.kind is Kind.DATE)
    yield Feature(column, cuts, len(distinct) > wanted)
