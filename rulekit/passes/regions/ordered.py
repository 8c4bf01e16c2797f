"""The axis of a subject that is cut: a number or a date."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable
from typing import Any

from rulekit.language.program import Input
from rulekit.language.rules import RANGE_OPS, Op, Test
from rulekit.language.values import FIRST_DAY, LAST_DAY, Kind, Value
from rulekit.passes.regions.axes import GAP, Axis, members_of, one_sided
from rulekit.passes.regions.bits import (
    below,
    each,
    first_run,
    highest,
    lowest,
    set_of,
    without,
)

_OPPOSITE = {Op.LT: Op.GE, Op.LE: Op.GT, Op.GT: Op.LE, Op.GE: Op.LT}
_RANGES = {sides: op for op, sides in RANGE_OPS.items()}
# For each cut: how to count the cells below it, and whether the test asks for those above.
_READINGS = {
    Op.LT: (bisect_left, False),
    Op.LE: (bisect_right, False),
    Op.GT: (bisect_right, True),
    Op.GE: (bisect_left, True),
}


class OrderedAxis(Axis):
    """Numbers or dates, in ascending cells. Both are discrete, so no cell is empty."""

    def __init__(self, subject: Input, tests: Collection[Test], closed: bool) -> None:
        self.is_date = subject.kind is Kind.DATE
        self.first, self.last = (FIRST_DAY, LAST_DAY) if self.is_date else (-math.inf, math.inf)
        named = {*members_of(tests), *(subject.known or ())}
        cuts = [(side.op, side.operand) for t in tests if t.op < Op.EQ for side in one_sided(t)]
        cuts += [(op, member) for member in named for op in (Op.GE, Op.GT)]
        # Each cell's least value, with the first way in which that edge was written.
        edges = {self.first: (Op.GE, self.first)}
        for op, cut in cuts:
            if op in (Op.LT, Op.GE):
                edges.setdefault(cut, (Op.GE, cut))
            elif cut < self.last:
                edges.setdefault(self.step(cut, 1), (Op.GT, cut))
        self.starts = sorted(edges)
        self.edges = [edges[start] for start in self.starts]
        # The cells of single values that `==` may name: a list of known values admits no others.
        single = (s for s in self.starts if s == self.last or self.step(s, 1) in edges)
        self.points = self._cells_of(named if subject.known else single)
        self._all = below(len(self.starts)) << 1
        super().__init__(subject, closed, self._all)

    def step(self, value: float, direction: int) -> float:
        """The next value up (1) or down (-1)."""
        return value + direction if self.is_date else math.nextafter(value, direction * math.inf)

    def ends(self, run: int) -> tuple[float, float]:
        """The least and the greatest value of some cells."""
        top = highest(run)
        greatest = self.step(self.starts[top], -1) if top < len(self.starts) else self.last
        return self.starts[lowest(run) - 1], greatest

    def halves(self, cells: int, within: int) -> list[int]:
        gap, values, present = cells & GAP, cells & self.values, within & self.values
        if not values:
            return [GAP] if present else []
        up_to, onward = (
            present & below(highest(values) + 1),
            without(present, below(lowest(values))),
        )
        found = [side | gap for side in (up_to, onward) if side != present]
        if holes := (up_to & onward) ^ values:
            sayable = not without(holes, self.points) or not without(values, self.points)
            found.append(cells if sayable else present ^ first_run(holes) | gap)
        if within & GAP and not gap:
            found.append(present)
        return found

    def _ordered(self, test: Test) -> int:
        if test.op in RANGE_OPS:
            low, high = one_sided(test)
            return self._ordered(low) & self._ordered(high)
        rank, is_upper = _READINGS[test.op]
        lower = (2 << rank(self.starts, test.operand)) - 2
        return self._all ^ lower if is_upper else lower

    def _cells_of(self, members: Iterable[Any]) -> int:
        return set_of([bisect_right(self.starts, member) for member in set(members)])

    def _value_tests(self, wanted: int, unwanted: int) -> list[Test]:
        name, low, high = self.subject.name, lowest(wanted), highest(wanted)
        under, over = unwanted & below(low), unwanted >> high
        holes = (unwanted ^ under) & below(high)
        if not without(wanted, self.points) and (holes or low == high or (under and over)):
            return [self._membership([self.starts[p - 1] for p in each(wanted)], True)]
        if not without(unwanted, self.points) and (holes or (under and over)):
            under, over, holes = 0, 0, unwanted
        tests = [Test(name, *self.edges[low - 1])] if under else []
        if over:
            op, cut = self.edges[high]
            if under:
                tests = [Test(name, _RANGES[tests[0].op, _OPPOSITE[op]], (tests[0].operand, cut))]
            else:
                tests = [Test(name, _OPPOSITE[op], cut)]
        if holes := holes & self.points:
            tests.append(self._membership([self.starts[p - 1] for p in each(holes)], False))
        return tests

    def _example(self, cells: int) -> Value:
        least, greatest = self.ends(first_run(cells))
        default = self.subject.default
        if isinstance(default, float) and least <= default <= greatest:
            return default
        return _roundest(least, greatest, open_below=least == self.first)


def _roundest(least: float, greatest: float, open_below: bool) -> float:
    """A value with few digits, near the end of the interval that a cut set."""
    near = greatest if open_below else least
    if abs(near) < 1e15:
        for digits in range(16):
            scaled = near * 10**digits
            value = (math.floor(scaled) if open_below else math.ceil(scaled)) / 10**digits
            if least <= value <= greatest:
                return value
    return 0.0 if least <= 0 <= greatest else near
