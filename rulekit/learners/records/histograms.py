"""The histogram of one input or of the score, in a model's profile."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, pairwise
from typing import Self

import numpy as np

from rulekit.language.spelling import value_text
from rulekit.language.values import FIRST_DAY, LAST_DAY, Kind, Value
from rulekit.rounding import round_between
from rulekit.table.columns import Column, tally, value_counts
from rulekit.wording import quoted

# Every histogram has the missing rows first. Then come those below the range, the range itself,
# each special code and those above the range; or the unseen categories, the common and the rare.
MISSING, BELOW, ABOVE = 0, 1, -1
UNSEEN, RARE = BELOW, ABOVE
INNER = slice(2, -1)

_MAX_BINS = 10
_ROWS_IN_A_BIN = 20
_MAX_VALUES = 12
_COMMON_SHARE, _COMMON_ROWS = 0.01, 5  # a category with less is pooled, and is never written down
_MIN_SHARE = 0.03  # of the rows, in an inner bin
_SLACK = 0.01  # the share of rows by which a cut may move, to be a round number
_FINITE_AND_REAL = np.array([-np.finfo(float).max, np.inf, np.nan])  # NaN is sorted last


@dataclass(frozen=True, eq=False)
class Bins:
    """Bins, and the reference rows in each."""

    kind: Kind
    # Each bin holds its lower edge, and the last its upper one too. Categories have none.
    edges: tuple[float, ...] = ()
    values: tuple[Value, ...] = ()  # the common categories, or a number's special codes
    known: frozenset[Value] | None = None  # any other is unseen; with None, none is
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0))
    once: int = 0  # categories with a single row, which tell how many unseen ones to expect
    order: tuple[Value, ...] = ()  # of ordered text, whose common values come first and follow it

    @classmethod
    def of(cls, column: Column, known: Sequence[Value] | None = None) -> Self:
        """Tenths of a number or date, or the common values of a category."""
        if column.levels is None and not known and column.kind is not Kind.BOOLEAN:
            return cls._of_numbers(column)
        counts = value_counts(column)
        seen = frozenset(known or ((0.0, 1.0) if column.kind is Kind.BOOLEAN else counts))
        least = max(_COMMON_ROWS, _COMMON_SHARE * len(column.values))
        common = [v for v, n in counts.most_common() if n >= least and v in seen]
        ranked = [value for value in column.order if value in common]
        values = *ranked, *[value for value in common if value not in ranked][:_MAX_VALUES]
        once = list(counts.values()).count(1)
        return cls(column.kind, (), values, seen, once=once, order=column.order).counted(column)

    @classmethod
    def _of_numbers(cls, column: Column) -> Self:
        cells = np.sort(column.places()).astype(np.float64, copy=False)
        first, last, n_real = cells.searchsorted(_FINITE_AND_REAL).tolist()
        edges = _edges(cells[first:last], column.kind)
        ends = 0, *cells.searchsorted(_starts(edges)).tolist(), n_real
        *ranges, above = [stop - start for start, stop in pairwise(ends)]
        codes = [np.count_nonzero(column.values == np.float64(code)) for code in column.special]
        rows = np.array([len(cells) - n_real - sum(codes), *ranges, *codes, above], np.float64)
        return cls(column.kind, edges, column.special, rows=rows)

    def counted(self, column: Column, weights: np.ndarray | None = None) -> Self:
        """With these rows as the reference."""
        return replace(self, rows=self.count(column, weights))

    def count(
        self,
        column: Column,
        weights: np.ndarray | None = None,
        unseen: Counter[Value] | None = None,
    ) -> np.ndarray:
        """The rows in each bin. Those of each unseen category are also added to `unseen`."""
        n_bins = (len(self.edges) or 1) + len(self.values) + 2
        if self.edges:
            return rows_in_bins(*self._coded(column.values), weights, n_bins)
        counts = value_counts(column, weights)
        places = self.places(np.array(list(counts), object))
        if unseen is not None:
            unseen.update(dict(compress(counts.items(), places == UNSEEN)))
        gaps = column.gaps()
        rows = np.bincount(places, list(counts.values()), n_bins).astype(np.float64)
        rows[MISSING] = np.count_nonzero(gaps) if weights is None else weights[gaps].sum()
        return rows

    @property
    def in_range(self) -> slice:
        """The bins between the edges."""
        return slice(2, len(self.edges) + 1)

    def places(self, cells: np.ndarray) -> np.ndarray:
        """The bin of each of a sample's cells."""
        if self.edges:
            codes, bins = self._coded(cells)
            return bins.take(codes)
        places, known = {value: 2 + i for i, value in enumerate(self.values)}, self.known
        rare = len(self.values) + 2
        found = (
            MISSING
            if value is None or value != value
            else places.get(value, rare if known is None or value in known else UNSEEN)
            for value in cells.tolist()
        )
        return np.fromiter(found, np.intp)

    def _coded(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        starts = _starts(self.edges)
        above, last = len(starts) + 1, len(starts) + 1 + len(self.values)
        return cut_at(numbers, starts, self.values), np.r_[:above, last, above:last]

    def names(self) -> list[str]:
        if not self.edges:
            return ["missing", "unseen", *map(self.shown, self.values), "rare values"]
        *lows, high = map(self.shown, self.edges)
        inner = [*(f"{a} to under {b}" for a, b in pairwise(lows)), f"{lows[-1]} to {high}"]
        codes = (f"the code {self.shown(code)}" for code in self.values)
        return ["missing", f"under {lows[0]}", *inner, *codes, f"over {high}"]

    def shown(self, value: Value) -> str:
        if isinstance(value, str):
            return quoted(value)
        is_off_calendar = self.kind is Kind.DATE and not FIRST_DAY <= value <= LAST_DAY
        return "a day outside the calendar" if is_off_calendar else value_text(self.kind, value)


def cut_at(numbers: np.ndarray, starts: Sequence[float], codes: Sequence[Value]) -> np.ndarray:
    """For each number, 0 if it is missing, or else its range from 1, or its code after those."""
    numbers = np.ascontiguousarray(numbers, np.float64)
    found = (numbers == numbers).astype(np.min_scalar_type(len(starts) + len(codes) + 2))
    for start in starts:  # several times quicker than a search for each number
        found += numbers >= start
    for place, code in enumerate(codes, len(starts) + 2):
        found[numbers == code] = place
    return found


def rows_in_bins(
    codes: np.ndarray, bins: np.ndarray, weights: np.ndarray | None, n_bins: int
) -> np.ndarray:
    """From a code for each row, and the bin of each code."""
    return np.bincount(bins, tally(codes, len(bins), weights), n_bins)


def _starts(edges: Sequence[float]) -> tuple[float, ...]:
    return *edges[:-1], math.nextafter(edges[-1], math.inf)


def _edges(values: np.ndarray, kind: Kind) -> tuple[float, ...]:
    """Round numbers near sorted values' deciles and past their ends, so none gives a row away."""
    n_rows, cuts, inner, previous = len(values), _cuts(values), [], 0
    for cut, start in zip(cuts, values.searchsorted(cuts).tolist()):
        # A bin of few rows joins the next. Those at the ends may be small, but not tiny.
        fewest = _MIN_SHARE * n_rows if previous else _COMMON_ROWS
        if start - previous >= fewest and n_rows - start >= _COMMON_ROWS:
            inner.append(cut)
            previous = start
    least, most = (values.item(0), values.item(-1)) if n_rows else (0.0, 0.0)
    span = most / 2 - least / 2
    low, high = -_rounded_up(-least, span) + 0.0, _rounded_up(most, span)
    if kind is Kind.DATE:
        low, high = max(float(math.floor(low)), FIRST_DAY), min(float(math.ceil(high)), LAST_DAY)
    return low, *inner, high


def _cuts(values: np.ndarray) -> list[float]:
    n_rows, cuts, at = len(values), set(), values.item
    n_bins, slack = min(_MAX_BINS, n_rows // _ROWS_IN_A_BIN), int(_SLACK * n_rows) + 1
    tied = set()
    for step in range(1, n_bins):
        low, high = at(n_rows * step // n_bins - slack), at(n_rows * step // n_bins + slack)
        if low < high:
            cuts.add(round_between(low, high))
        elif low not in tied:  # many rows have this value, so it gets a bin of its own
            tied.add(low)
            ends = values.searchsorted([low, math.nextafter(low, math.inf)]).tolist()
            cuts.update(round_between(at(end - 1), at(end)) for end in ends if 0 < end < n_rows)
    return sorted(cuts)


def _rounded_up(value: float, span: float) -> float:
    """To two digits of the value or of the span, whichever is finer."""
    scale = min(abs(value), span or math.inf)
    if not 1e-300 < scale < 1e300:
        return value
    places = 1 - math.floor(math.log10(scale))
    rounded = round(value, places)
    return rounded if rounded >= value else max(round(rounded + 10.0**-places, places), value)
