"""Cut columns into bins of about equal weight, at numbers that people would choose."""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rulekit.language.rules import Op, Test
from rulekit.language.values import Kind
from rulekit.table.columns import Column, Table

MAX_BINS = 256  # of an ordered feature, with its bin for gaps
MAX_LEVELS = 60  # of a nominal feature: with the two bins below, they fit the bits of an int64
GAP_BIN = 0
OTHER_BIN = 1  # nominal features only: the values that no test names

_BINS_IN_ALL = 16_384  # a wide table gets coarser bins, to bound the size of what is kept by bin
_MAX_GROUPS = 32  # of one column's levels
_SLACK = 0.5  # of a bin's rows: how far from its quantile a cut may lie to be rounder
_MOST_CODES = 12  # negative whole numbers in a column, if they are to be taken for special codes
_LARGEST = sys.float_info.max / 4


def quantile_ends(weights: np.ndarray, n_bins: int) -> np.ndarray:
    """From the weight of each distinct value, ascending, to the last value of each bin but one."""
    ends = np.arange(len(weights) - 1)
    if len(ends) < n_bins:
        return ends
    below = weights.cumsum()
    shares = below[:-1] / below[-1]
    # The end nearest to each quantile, or the earlier of two.
    between = (shares[:-1] + shares[1:]) / 2 + 1e-10
    return np.unique(between.searchsorted(np.arange(1, n_bins) / n_bins))


def round_cuts(low: np.ndarray, high: np.ndarray, dates: bool = False) -> np.ndarray:
    """For each pair `low < high`, the roundest number with `low <= cut < high`.

    Among equally round ones it is the nearest to the middle. Round dates end a year or a month.
    """
    low, high = np.array(low, np.float64, ndmin=1), np.array(high, np.float64, ndmin=1)
    if dates:
        cuts = np.floor((low + high) / 2)
        for unit in "MY":
            end = _period_end(high - 1, unit)
            cuts = np.where(low <= end, end, cuts)
        return cuts
    start, stop = low.clip(-_LARGEST, _LARGEST), high.clip(-_LARGEST, _LARGEST)
    start = np.where(np.isinf(low) & np.isfinite(high), stop - np.maximum(1, abs(stop)), start)
    stop = np.where(np.isinf(high) & np.isfinite(low), start + np.maximum(1, abs(start)), stop)
    # The margin keeps a cut off a decimal that float32 stores as `high`.
    width = np.maximum(0.99 * (stop - start), 1e-300)
    cuts, power = np.maximum(low, -sys.float_info.max), 10 ** np.ceil(np.log10(width))
    with np.errstate(over="ignore", invalid="ignore"):
        for step in (power / 10, power / 2, power):
            near = np.rint((start + width / 2) / step) * step
            near = np.array([float(f"{cut:.15g}") for cut in near.tolist()])
            cuts = np.where((low <= near) & (near < high) & (near <= start + width), near, cuts)
    return cuts + 0.0  # never minus zero


def _period_end(days: np.ndarray, unit: str) -> np.ndarray:
    """The latest end of a month or a year that is not after each day."""
    following = (days + 1).astype(np.int64).astype("datetime64[D]")
    return following.astype(f"datetime64[{unit}]").astype("datetime64[D]").astype(np.int64) - 1.0


def quantile_cuts(values: np.ndarray, n_bins: int, dates: bool = False) -> np.ndarray:
    """Round cuts, ascending, that part values without gaps into at most `n_bins` bins.

    A common value gets a bin of its own, and so does a special code such as -7, -8 or -9.
    """
    distinct, counts = np.unique(values, return_counts=True)
    distinct = distinct.astype(np.float64)
    if len(distinct) <= n_bins:
        return round_cuts(distinct[:-1], distinct[1:], dates)
    alone = _stand_alone(distinct, counts, n_bins)
    fixed = np.flatnonzero(alone[:-1] | alone[1:])
    # A common value counts for one bin, or it would use most of them up.
    weights, n_even = np.minimum(counts, counts.sum() / n_bins), n_bins - len(fixed)
    ends, below = quantile_ends(weights, n_even), weights.cumsum()
    slack = _SLACK * below[-1] / n_even
    first = below.searchsorted(below[ends] - slack)
    last = np.minimum(below.searchsorted(below[ends] + slack, "right"), len(distinct) - 1)
    cuts = round_cuts(distinct[np.r_[fixed, first]], distinct[np.r_[fixed + 1, last]], dates)
    # Of two cuts with no value between them, one is enough.
    return cuts[np.unique(distinct.searchsorted(cuts, "right"), return_index=True)[1]]


def _stand_alone(distinct: np.ndarray, counts: np.ndarray, n_bins: int) -> np.ndarray:
    """Flag the values that get a bin each. They take at most half of the cuts."""
    claim = counts * (counts >= max(counts.sum() / n_bins / 2, 3 * np.median(counts)))
    negative = distinct[distinct < 0]
    if len(negative) <= _MOST_CODES and (negative == negative.round()).all():
        claim[: len(negative)] += counts.sum()
    alone = np.zeros(len(distinct), np.bool_)
    alone[np.argsort(-claim, kind="stable")[: min(np.count_nonzero(claim), n_bins // 4)]] = True
    return alone


def excess_digits(cuts: np.ndarray, dates: bool = False) -> np.ndarray:
    """How unround each of a column's cuts is: 0 at steps of a tenth of its spread, 1 at a 100th."""
    if len(cuts) < 2:
        return np.zeros(len(cuts))
    with np.errstate(all="ignore"):
        tenth = cuts[-1 - len(cuts) // 10] / 10 - cuts[len(cuts) // 10] / 10
        if dates:
            ends = [cuts == _period_end(cuts, unit) for unit in "YM"]
            steps = np.select(ends, [365, 30], 1)
        else:
            ladder = 10 ** np.ceil(np.log10(tenth)) * np.array([1, 0.5, 0.1, 0.05, 0.01, 0.001])
            ratios = cuts[:, None] / ladder
            steps = (ladder * (abs(ratios - ratios.round()) < 1e-6)).max(axis=1)
        return np.nan_to_num(np.log10(tenth / steps)).clip(0, 3)


@dataclass(frozen=True, eq=False)
class Feature:
    """A column in few bins. Bin 0 holds its gaps.

    Ordered: bin b holds the values up to `marks[b - 1]`, and the last bin the rest.
    Nominal: bin 1 holds the levels that are not named, and bin b + 2 the level `marks[b]`.
    """

    column: Column
    marks: np.ndarray  # the cuts between bins, or the codes of the levels that have bins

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

    def cut_test(self, mark: int, above: bool, or_missing: bool = False) -> Test:
        """`<=` or `>` at one of an ordered feature's marks."""
        return Test(
            self.column.name, Op.GT if above else Op.LE, float(self.marks[mark]), or_missing
        )

    def set_test(self, bins: Sequence[int], negated: bool, or_missing: bool = False) -> Test:
        """`in` or `not in` the levels that have these bins of a nominal feature."""
        assert self.column.levels is not None
        codes = sorted(self.marks[b - OTHER_BIN - 1] for b in bins)
        values = tuple(self.column.levels[code] for code in codes)
        return Test(self.column.name, Op.NOT_IN if negated else Op.IN, values, or_missing)


def features_of(table: Table, n_bins: int | None = None) -> list[Feature]:
    """A column that says nothing has no feature, and one with very many levels has several.

    Unless told, the number of bins for a number's values follows the size of the table.
    """
    affordable = max(32, _BINS_IN_ALL // max(1, len(table.columns)))
    wanted = min(MAX_BINS - 2, n_bins or min(affordable, max(16, int(3 * math.sqrt(table.n_rows)))))
    features: list[Feature] = []
    for column in table.columns:
        features += _ordered(column, wanted) if column.levels is None else _nominal(column)
    return features


def binned(features: Sequence[Feature], table: Table) -> np.ndarray:
    """Every cell's bin, as uint8 (features, rows)."""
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


def _ordered(column: Column, n_bins: int) -> Iterator[Feature]:
    present = column.values[~column.gaps()]
    cuts = quantile_cuts(present, n_bins, column.kind is Kind.DATE)
    if len(cuts):
        yield Feature(column, cuts)
    elif 0 < len(present) < len(column.values):
        # Only its gaps can tell rows apart.
        yield Feature(column, present[:1].astype(np.float64).clip(-_LARGEST, _LARGEST))
