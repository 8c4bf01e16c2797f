"""The histogram of one input or of the score, in a model's profile."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Self

import numpy as np

from rulekit.language.spelling import value_text
from rulekit.language.values import FIRST_DAY, LAST_DAY, Kind, Value
from rulekit.rounding import round_between
from rulekit.table.columns import Column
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
_SORTED_LIMITS = np.array([np.finfo(float).min, np.inf, np.nan])  # in the order of a sort
_SLACK = 0.01  # the share of rows by which a cut may move, to be a round number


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
            edges, rows = _histogram(column)
            bins = cls(column.kind, edges, column.special, rows=np.array(rows, np.float64))
            return replace(bins, rows=bins.count(column)) if column.special else bins
        n_missing, counts = value_counts(column)
        seen = frozenset(known or ((0.0, 1.0) if column.kind is Kind.BOOLEAN else counts))
        least = max(_COMMON_ROWS, _COMMON_SHARE * len(column.values))
        common = [v for v, n in counts.most_common() if n >= least and v in seen]
        ranked = [value for value in column.order if value in common]
        common = ranked + [value for value in common if value not in ranked][:_MAX_VALUES]
        rows = [
            n_missing,
            sum(counts[v] for v in counts.keys() - seen),
            *(counts[v] for v in common),
        ]
        rows.append(len(column.values) - sum(rows))
        once = list(counts.values()).count(1)
        return cls(
            column.kind, (), tuple(common), seen, np.array(rows, np.float64), once, column.order
        )

    def count(
        self,
        column: Column,
        unseen: Counter[Value] | None = None,
        weights: np.ndarray | None = None,
    ) -> np.ndarray:
        """The rows in each bin. Those of each unseen category are also added to `unseen`."""
        if self.edges:
            cells = np.ascontiguousarray(column.values, np.float64)
            if weights is None and not self.values:
                return self._count_ordered(cells)
            n_bins = len(self.edges) + len(self.values) + 2
            return np.bincount(self.places(cells), weights, n_bins).astype(np.float64)
        rows = np.zeros(len(self.values) + 3)
        rows[MISSING], counts = value_counts(column, weights)
        for place, (value, n_rows) in zip(self._places(list(counts)), counts.items()):
            rows[place] += n_rows
            if place == UNSEEN and unseen is not None:
                unseen[value] += n_rows
        return rows

    @property
    def in_range(self) -> slice:
        """The bins between the edges."""
        return slice(2, len(self.edges) + 1)

    def places(self, cells: np.ndarray) -> np.ndarray:
        """The bin of each of a sample's cells."""
        if not self.edges:
            return np.array(self._places(cells.tolist()), np.intp)
        found = np.searchsorted(self.edges[:-1], cells, side="right") + (cells > self.edges[-1])
        found[found == len(self.edges)] += len(self.values)
        for place, code in enumerate(self.values, len(self.edges)):
            found[cells == code] = place
        return np.where(np.isnan(cells), MISSING, found + 1)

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

    def _places(self, values: Sequence[Value | None]) -> list[int]:
        places, known = {value: 2 + i for i, value in enumerate(self.values)}, self.known
        rare = len(self.values) + 2
        return [
            MISSING
            if value is None or value != value
            else places.get(value, rare if known is None or value in known else UNSEEN)
            for value in values
        ]

    def _count_ordered(self, cells: np.ndarray) -> np.ndarray:
        # A comparison for each edge is several times quicker than a search for each cell.
        tests = [cells == cells, *(cells >= edge for edge in self.edges[:-1])]
        at_least = map(np.count_nonzero, [*tests, cells > self.edges[-1]])
        return -np.diff([len(cells), *at_least, 0.0])


def value_counts(column: Column, weights: np.ndarray | None = None) -> tuple[int, Counter[Value]]:
    """The number of missing rows, and that of each value that occurs; or else their weights."""
    values, levels = column.values, column.levels
    if levels is not None:
        sizes = np.bincount(values + 1, weights, len(levels) + 1)
        found = np.flatnonzero(sizes[1:]).tolist()
        return sizes.item(0), Counter({levels[code]: sizes.item(code + 1) for code in found})
    distinct, sizes = np.unique(values, return_counts=True)
    if weights is not None:
        sizes = np.bincount(distinct.searchsorted(values), weights)
    gaps = np.isnan(distinct)
    return sizes[gaps].sum().item(), Counter(
        dict(zip(distinct[~gaps].tolist(), sizes[~gaps].tolist()))
    )


def _histogram(column: Column) -> tuple[tuple[float, ...], list[int]]:
    """The edges, and the rows in each bin.

    Edges are round numbers near the deciles and beyond the ends, so none gives a row's value away.
    """
    cells = np.sort(column.places()).astype(np.float64, copy=False)
    first, last, n_present = cells.searchsorted(_SORTED_LIMITS).tolist()
    values, n_rows = cells[first:last], last - first
    edges, starts = [0.0], [0]
    least, most = (values.item(0), values.item(-1)) if n_rows else (0.0, 0.0)
    cuts = _cuts(values)
    for cut, start in zip(cuts, values.searchsorted(cuts).tolist()):
        # A bin of few rows joins the next. Those at the ends may be small, but not tiny.
        fewest = _MIN_SHARE * n_rows if starts[-1] else _COMMON_ROWS
        if start - starts[-1] >= fewest and n_rows - start >= _COMMON_ROWS:
            edges.append(cut)
            starts.append(start)
    span = most / 2 - least / 2
    low, high = -_rounded_up(-least, span) + 0.0, _rounded_up(most, span)
    if column.kind is Kind.DATE:
        low, high = max(float(math.floor(low)), FIRST_DAY), min(float(math.ceil(high)), LAST_DAY)
    inner = [end - start for start, end in pairwise([*starts, n_rows])]
    return (low, *edges[1:], high), [len(cells) - n_present, first, *inner, n_present - last]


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
