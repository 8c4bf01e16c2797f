"""Cut columns into bins of about equal weight, at numbers that people would choose."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from rulekit.language.rules import Op, Test
from rulekit.language.values import Kind, Value
from rulekit.rounding import LARGEST, NEARLY_ALL
from rulekit.table.columns import Column, Table, as_floats, level_counts
from rulekit.table.privacy import too_few

MAX_BINS = 256  # of an ordered feature, with its bin for gaps
MAX_MARKS = MAX_BINS - 2
MAX_LEVELS = 60  # of a nominal feature: with the two bins below, they fit the bits of an int64
GAP_BIN = 0
OTHER_BIN = 1  # nominal features only: the values that no test names

_BINS_IN_ALL = 16_384  # a wide table gets coarser bins, to bound the size of what is kept by bin
_MAX_GROUPS = 32  # of one column's levels
_SLACK = 0.5  # of a bin's rows: how far from its quantile a cut may lie to be rounder
_MOST_CODES = 12  # negative whole numbers in a column, if they are to be taken for special codes


def quantile_ends(weights: np.ndarray, n_bins: int) -> np.ndarray:
    """The index of the last value in each bin but the last, given the sorted values' weights."""
    ends = np.arange(len(weights) - 1)
    if len(ends) < n_bins:
        return ends
    below = weights.cumsum()
    shares = below[:-1] / below[-1]
    # The end nearest to each quantile, or the earlier of two.
    between = (shares[:-1] + shares[1:]) / 2 + 1e-10
    return np.unique(between.searchsorted(np.arange(1, n_bins) / n_bins))


def round_cuts(low: np.ndarray, high: np.ndarray, dates: bool = False) -> np.ndarray:
    """`round_cut` for each pair `low < high`. A round date ends a year or a month."""
    low, high = np.array(low, np.float64, ndmin=1), np.array(high, np.float64, ndmin=1)
    if dates:
        cuts = np.floor((low + high) / 2)
        for unit in "MY":
            end = _period_end(high - 1, unit)
            cuts = np.where(low <= end, end, cuts)
        return cuts
    from rulekit.learners.shared.cuts import roundest_cuts

    return np.maximum(roundest_cuts(low, high, 0.0, NEARLY_ALL), -sys.float_info.max)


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
    priority = counts * (counts >= max(counts.sum() / n_bins / 2, 3 * np.median(counts)))
    negative = distinct[distinct < 0]
    if len(negative) <= _MOST_CODES and (negative == negative.round()).all():
        priority[: len(negative)] += counts.sum()
    alone = np.zeros(len(distinct), np.bool_)
    alone[np.argsort(-priority, kind="stable")[: min(np.count_nonzero(priority), n_bins // 4)]] = (
        True
    )
    return alone


@dataclass(frozen=True, eq=False)
class Feature:
    """A column in few bins. Bin 0 holds its gaps.

    Ordered: each of its `codes` has a bin. From `first_real` on, each bin holds the values up to
    one of the `marks`, and the last bin the rest. The values of ordered text are its ranks.
    Nominal: bin 1 holds the levels that are not named, and bin b + 2 the level `marks[b]`.
    """

    column: Column
    marks: np.ndarray  # the cuts between bins, or the codes of the levels that have bins
    # A column with special codes can be two features: an ordered one of its real values, with the
    # codes in bin 0; and a nominal one, whose levels are the codes.
    part: Literal["all", "real", "codes"] = "all"

    @property
    def nominal(self) -> bool:
        return self.part == "codes" or not self.column.is_ordered

    @property
    def takes_gaps(self) -> bool:
        """Whether a cut may hold on bin 0."""
        return self.part != "real"

    @cached_property
    def codes(self) -> tuple[Value, ...]:
        """The special codes that have the bins from 1 on."""
        return self.column.codes if self.part == "all" else ()

    @property
    def first_real(self) -> int:
        return 1 + len(self.codes)

    @property
    def n_bins(self) -> int:
        return self.first_real + len(self.marks) + 1

    def bins(self, values: np.ndarray) -> np.ndarray:
        column = replace(self.column, values=values)
        if not self.nominal:
            places = column.places()
            others = column.code_numbers() + 1 if self.codes else GAP_BIN
            return np.where(
                np.isnan(places), others, self.marks.searchsorted(places) + self.first_real
            )
        if self.part == "codes":
            return np.where(column.gaps(), GAP_BIN, column.code_numbers() + OTHER_BIN + 1)
        by_code = np.full(len(self._levels) + 1, OTHER_BIN, np.uint8)
        by_code[self.marks] = np.arange(OTHER_BIN + 1, self.n_bins)
        by_code[-1] = GAP_BIN
        return by_code[values]

    @property
    def _levels(self) -> tuple[Value, ...]:
        return self.column.codes if self.part == "codes" else self.column.levels or ()

    def values(self) -> list[Value | None]:
        """A stored value from each bin. NaN stands for the levels that are not named."""
        if self.nominal:
            return [None, math.nan, *(self._levels[code] for code in self.marks)]
        if order := self.column.order:
            return [None, *self.codes, *(order[int(mark)] for mark in self.marks), order[-1]]
        tops = [*self.marks.tolist(), 1.0 if self.column.kind is Kind.BOOLEAN else math.inf]
        real = (
            math.nextafter(top, -math.inf) if top in self.column.special else top for top in tops
        )
        return [None, *self.codes, *real]

    def test(self, mask: np.ndarray) -> Test:
        """The test that holds on the flagged bins. Those of a number are one side of a cut.

        Or else they are special codes, with all the real values or none.
        """
        name, or_missing, real = self.column.name, bool(mask[GAP_BIN]), mask[self.first_real :]
        if self.part == "real" and (real.all() or not real.any()):
            return membership(name, self.column.codes, bool(real.all()), or_missing)
        if mask[1:].all() or not mask[1:].any():
            return Test(name, Op.MISSING if or_missing else Op.PRESENT)
        if self.nominal:
            values = sorted(self._levels[code] for code in self.marks[mask[2:] != mask[OTHER_BIN]])
            return membership(name, values, mask[OTHER_BIN], or_missing)
        if order := self.column.order:
            flags = [
                *real[self.marks.searchsorted(np.arange(len(order)))],
                *mask[1 : self.first_real],
            ]
            return membership(name, list(compress((*order, *self.codes), flags)), False, or_missing)
        if real.all() or not real.any():
            codes = list(compress(self.codes, mask[1:] != real[0]))
            return membership(name, codes, real[0], or_missing)
        if self.column.kind is Kind.BOOLEAN:
            return Test(name, Op.EQ, float(mask[-1]), or_missing)
        cut = float(self.marks[(real[:-1] != real[1:]).argmax()])
        following = math.nextafter(cut, math.inf)
        if len(repr(following)) + 4 < len(repr(cut)):  # an old model wrote it with < or >=
            return Test(name, Op.GE if mask[-1] else Op.LT, following, or_missing)
        return Test(name, Op.GT if mask[-1] else Op.LE, cut, or_missing)

    def excess_digits(self) -> np.ndarray:
        """The needless digits of each cut: 0 at steps of a tenth of their range, 1 at a 100th."""
        cuts = self.marks
        if self.nominal or self.column.order or len(cuts) < 2:
            return np.zeros(len(cuts))
        with np.errstate(all="ignore"):
            tenth = cuts[-1 - len(cuts) // 10] / 10 - cuts[len(cuts) // 10] / 10
            if self.column.kind is Kind.DATE:
                steps = np.select([cuts == _period_end(cuts, unit) for unit in "YM"], [365, 30], 1)
            else:
                ladder = 10 ** np.ceil(np.log10(tenth)) * np.array([1, 0.5, 0.1, 0.05, 0.01, 0.001])
                ratios = cuts[:, None] / ladder
                steps = (ladder * (abs(ratios - ratios.round()) < 1e-6)).max(axis=1)
            return np.nan_to_num(np.log10(tenth / steps)).clip(0, 3)


def membership(name: str, values: Sequence[Value], is_negated: bool, or_missing: bool) -> Test:
    if len(values) > 1:
        return Test(name, Op.NOT_IN if is_negated else Op.IN, tuple(values), or_missing)
    return Test(name, Op.NE if is_negated else Op.EQ, values[0], or_missing)


class BinnedRows(NamedTuple):
    features: Sequence[Feature]
    bins: np.ndarray  # uint8 (features, rows); rows with no target may follow the others
    targets: np.ndarray  # each row's class, or its probability of the event
    weights: np.ndarray  # with a mean of about 1


def features_of(table: Table) -> list[Feature]:
    """A constant column has no feature. One with special codes or very many levels has several."""
    n_bins = bin_count(table.n_rows, max(32, _BINS_IN_ALL // max(1, len(table.columns))))
    features = []
    for column in table.columns:
        if not column.is_ordered:
            named = common_levels(column)[: _MAX_GROUPS * MAX_LEVELS]
            starts = range(0, len(named), MAX_LEVELS)
            features += [Feature(column, named[start : start + MAX_LEVELS]) for start in starts]
        elif len(cuts := column_cuts(column, n_bins)):
            features.append(Feature(column, cuts, "real" if column.codes else "all"))
        if column.codes:
            features.append(Feature(column, np.arange(len(column.codes)), "codes"))
    return features


def binned(features: Sequence[Feature], table: Table) -> np.ndarray:
    """Every cell's bin, as uint8 (features, rows)."""
    bins = np.empty((len(features), table.n_rows), np.uint8)
    for line, feature in zip(bins, features):
        line[:] = feature.bins(table.by_name[feature.column.name].values)
    return bins


def bin_count(n_rows: int, most: int) -> int:
    """How many bins a number gets in a table of this size."""
    return min(MAX_MARKS, most, max(16, int(3 * math.sqrt(n_rows))))


def common_levels(column: Column) -> np.ndarray:
    """The codes of the levels that deserve a bin, the commonest first. A constant has none."""
    counts = level_counts(column)
    # Among very many levels, one that occurs once is more likely a name than a cause.
    fewest = 2 if np.count_nonzero(counts) > MAX_LEVELS else 1
    counts = np.where(too_few(counts, len(column.values)), 0, counts)
    n_common = np.count_nonzero((counts >= fewest) & (counts < len(column.values)))
    return np.argsort(-counts, kind="stable")[:n_common]


def column_cuts(column: Column, n_bins: int) -> np.ndarray:
    """The cuts between the real values of an ordered column's bins. A constant has none."""
    places, n_bins = column.places(), min(n_bins, MAX_MARKS - len(column.codes))
    present = places[places == places]
    cuts = quantile_cuts(present, n_bins, column.kind is Kind.DATE)
    if column.order and len(cuts):
        return np.floor(cuts) + 0.5
    if not len(cuts) and 0 < len(present) < len(column.values):
        # Only its gaps or codes tell rows apart, and any one cut gives them a bin.
        return present[:1].astype(np.float64).clip(-LARGEST, LARGEST)
    return cuts


def as_ordered(column: Column) -> Column:
    """A column of booleans as numbers, so that it can have a direction."""
    return replace(column, values=as_floats(column), levels=None)
