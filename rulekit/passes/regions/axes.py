"""One subject's values, cut into the cells that its tests can tell apart.

A set of values is an integer with one bit for each cell. Bit 0 is the missing value, so a default
is settled here, once: it decides whether a test's set holds that bit. So are special codes: each
has a cell above those of the real values, which no cut reaches.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import count

from rulekit.language.program import Input
from rulekit.language.rules import RANGE_BY_SIDES, RANGE_OPS, Op, Test, constants_of, one_sided
from rulekit.language.values import FIRST_DAY, LAST_DAY, TRIMMED, Kind, Value
from rulekit.passes.blocks import OPPOSITE
from rulekit.passes.regions.bits import below, each, highest, lowest, runs, set_of, without

GAP = 1

_REMEMBERED = 4096
_MANY_VALUES = 1_000
_ORDERED_OPS = frozenset(op for op in Op if op.is_ordered)
# For each cut: how to count the cells below it, and whether the test asks for those above.
_READINGS = {
    Op.LT: (bisect_left, False),
    Op.LE: (bisect_right, False),
    Op.GT: (bisect_right, True),
    Op.GE: (bisect_left, True),
}


class Axis(ABC):
    """With `closed`, a value is never missing and is one of the known values, if all are listed."""

    def __init__(self, subject: Input, closed: bool, value_cells: int, in_order: int) -> None:
        self.subject = subject
        if closed and subject.known and not subject.has_others:
            value_cells &= self._cells_of(subject.known)
        self.values = value_cells
        self.real = value_cells & in_order  # the cells that a direction is about, ascending
        self.possible = value_cells if closed else value_cells | GAP
        # The count is in the key because Python hashes long runs of bits to very few values.
        self._written = lru_cache(_REMEMBERED)(lambda cells, _: self._tests(cells, self.possible))

    def cells(self, test: Test) -> int:
        """Where a test holds."""
        op, operand = test.op, test.operand
        if op in _ORDERED_OPS:
            found = self._ordered(test)
        elif op.is_gap:
            return self.possible & GAP if op == Op.MISSING else self.values
        else:
            found = self._cells_of(operand if op.is_set else (operand,))
            if op.is_negated:
                found = without(self.values, found)
        return (found | test.holds(None, self.subject.default)) & self.possible

    def cell_of(self, value: Value | None) -> int:
        return GAP if value is None else self._cells_of((value,))

    def cells_of_all(self, tests: Iterable[Test]) -> int:
        found = self.possible
        for test in tests:
            found &= self.cells(test)
        return found

    def tests(self, cells: int, within: int | None = None) -> tuple[Test, ...]:
        """The fewest tests that pick `cells` out of `within`, which is everything if not given.

        The language has no `or`. Where it cannot say the set, the tests pick the least set that
        it can say and that holds this one.
        """
        if within is not None and within != self.possible:
            return self._tests(cells & within, within)
        return self._written(cells, cells.bit_count())

    def picking(self, cells: int, within: int) -> tuple[float, int]:
        """How many conditions pick exactly these cells out of `within`, and where those hold.

        The number is infinite if no conditions do.
        """
        tests = self.tests(cells, within)
        written = self.cells_of_all(tests)
        return (n_conditions(tests), written) if written & within == cells else (math.inf, cells)

    def written(self, cells: int) -> int:
        """The least set that tests can say and that holds `cells`."""
        return self.cells_of_all(self.tests(cells))

    def writable_parts(self, cells: int) -> list[int]:
        """The set as disjoint sets that tests can say."""
        if self.written(cells) == cells:
            return [cells]
        first, *rest = filter(None, (*runs(cells & self.real), cells & (self.values ^ self.real)))
        return [first | cells & GAP, *rest]

    def loosened(self, cells: int) -> list[int]:
        """What the set becomes when one of its conditions is left out, for each of them."""
        parts = [part for test in self.tests(cells) for part in one_sided(test)]
        return [self.cells_of_all(parts[:p] + parts[p + 1 :]) for p in range(len(parts))]

    def halves(self, cells: int, within: int) -> list[int]:
        """Ways to split `within` by one question that keep `cells`, a part of it, on one side."""
        return [cells] if cells != within else []

    def example(self, cells: int) -> Value | None:
        """An ordinary value from a set that is not empty."""
        return self._example(cells & self.values) if cells & self.values else None

    def _tests(self, cells: int, within: int) -> tuple[Test, ...]:
        name, default = self.subject.name, self.subject.default
        if cells == GAP and within != GAP:
            return (Test(name, Op.MISSING),)
        values, others = cells & self.values, without(within & self.values, cells)
        tests = self._value_tests(values, others) if others else []
        if cells & GAP:
            tests = [t if t.holds(None, default) else Test(*t[:3], True) for t in tests]
        elif within & GAP and all(test.holds(None, default) for test in tests):
            tests.append(Test(name, Op.PRESENT))
        return tuple(tests)

    def _membership(self, members: Sequence[Value], inside: bool) -> Test:
        if len(members) == 1:
            return Test(self.subject.name, Op.EQ if inside else Op.NE, members[0])
        return Test(self.subject.name, Op.IN if inside else Op.NOT_IN, tuple(members))

    def _ordered(self, test: Test) -> int:
        raise TypeError(f"{test.subject} has no order")

    @abstractmethod
    def _cells_of(self, members: Iterable[Value]) -> int: ...

    @abstractmethod
    def _value_tests(self, wanted: int, unwanted: int) -> list[Test]: ...

    @abstractmethod
    def _example(self, cells: int) -> Value: ...


def n_conditions(tests: Iterable[Test]) -> int:
    return sum(1 + (test.op in RANGE_OPS) for test in tests)


def read_as(subject: Input, value: Value | None) -> Value | None:
    """What tests see when an input is given this value: text is trimmed, and may be missing."""
    if isinstance(value, str) and subject.trim:
        value = value.strip(TRIMMED)
    return None if value in subject.missing or value != value else value


def members_of(tests: Iterable[Test]) -> Iterator[Value]:
    return (member for t in tests if t.op not in _ORDERED_OPS for member in constants_of(t))


class NominalAxis(Axis):
    """A cell for each value that is named, then one for all the others.

    With `coarse`, values that none of these tests tells apart share a cell, if there are many.
    Such an axis suits only these tests, and those that it writes itself.
    """

    def __init__(
        self, subject: Input, tests: Collection[Test], closed: bool, coarse: bool = False
    ) -> None:
        is_boolean = subject.kind is Kind.BOOLEAN
        named = {0.0, 1.0} if is_boolean else {*members_of(tests), *(subject.known or ())}
        seen = [member for member in named if read_as(subject, member) == member]
        ranked = (*subject.order, *sorted(named.difference(subject.order)))
        self.members: list[list[Value]] = [[member] for member in ranked]
        if coarse and len(named) > _MANY_VALUES and not subject.order:
            sets = [seen, subject.known or (), *map(constants_of, tests)]
            self.members = _alike_in(sets, sorted(named))
        self.position = {m: p for p, members in enumerate(self.members, 1) for m in members}
        self.others = 0 if is_boolean else 1 << len(self.members) + 1
        cells = self._cells_of(seen) | self.others
        super().__init__(subject, closed, cells, self._cells_of(subject.order) or cells)

    def _cells_of(self, members: Iterable[Value]) -> int:
        other = len(self.members) + 1
        return set_of(list({self.position.get(member, other) for member in members}))

    def _value_tests(self, wanted: int, unwanted: int) -> list[Test]:
        # Where either would do, saying what a value is reads better than saying what it is not.
        is_short = wanted.bit_count() <= 2 * unwanted.bit_count()
        inside = not wanted & self.others and (is_short or bool(unwanted & self.others))
        listed = [m for p in each(wanted if inside else unwanted) for m in self.members[p - 1]]
        return [self._membership(listed if self.subject.order else sorted(listed), inside)]

    def _example(self, cells: int) -> Value:
        if cells != self.others:
            usual = cells & self.cell_of(self.subject.default) & ~self.others
            return self.members[lowest(usual or cells) - 1][0]
        is_text = self.subject.kind is Kind.TEXT
        fresh = (f"other{n or ''}" if is_text else float(n) for n in count())
        return next(v for v in fresh if v not in self.position and v not in self.subject.missing)


def _alike_in(sets: Iterable[Iterable[Value]], members: Iterable[Value]) -> list[list[Value]]:
    """The members, grouped by which of the sets hold them."""
    holders: dict[Value, list[int]] = {member: [] for member in members}
    for position, held in enumerate(sets):
        for member in held:
            holders[member].append(position)
    groups: dict[tuple[int, ...], list[Value]] = {}
    for member, positions in holders.items():
        groups.setdefault(tuple(positions), []).append(member)
    return list(groups.values())


class OrderedAxis(Axis):
    """Numbers or dates, in ascending cells. Both are discrete, so no cell is empty."""

    def __init__(self, subject: Input, tests: Collection[Test], closed: bool) -> None:
        self.subject = subject
        self.is_date = subject.kind is Kind.DATE
        self.first, self.last = (FIRST_DAY, LAST_DAY) if self.is_date else (-math.inf, math.inf)
        named = {*members_of(tests), *(subject.known or ())}.difference(subject.special)
        sides = (side for test in tests if test.op in _ORDERED_OPS for side in one_sided(test))
        cuts = [(side.op, side.operand) for side in sides]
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
        self._all = below(len(self.starts)) << 1
        self._least = [*self.starts, *subject.special]
        self._code_cells = {code: p for p, code in enumerate(subject.special, len(self.starts) + 1)}
        self._not_real = {*subject.missing, *subject.special}
        codes = self._cells_of(subject.special)
        # The cells of single values that `==` may name: a list of known values admits no others.
        single = (s for s in self.starts if s == self.last or self.step(s, 1) in edges)
        self.points = self._cells_of(named if subject.known else single) | codes
        marked = (1 << bisect_right(self.starts, float(value)) for value in self._not_real)
        empty = {cell for cell in marked if self._unmarked(*self.ends(cell)) is None}
        codes = self._cells_of(code for code in subject.special if code not in subject.missing)
        super().__init__(subject, closed, self._all ^ sum(empty) | codes, self._all)

    def step(self, value: float, direction: int) -> float:
        """The next value up (1) or down (-1)."""
        return value + direction if self.is_date else math.nextafter(value, direction * math.inf)

    def ends(self, run: int) -> tuple[float, float]:
        """The least and the greatest real value of some cells. If there is none, a code."""
        if not run & self._all:
            return self._least[lowest(run) - 1], self._least[lowest(run) - 1]
        top = highest(run & self._all)
        greatest = self.step(self.starts[top], -1) if top < len(self.starts) else self.last
        return self.starts[lowest(run) - 1], greatest

    def halves(self, cells: int, within: int) -> list[int]:
        gap, values, present = cells & GAP, cells & self.real, within & self.real
        if not values:
            return super().halves(cells, within)
        # No cut holds on a code, so codes stay on the side that is not asked for.
        codes = without(within & self.values, present)
        kept = gap | codes if cells & codes else gap
        up_to = present & below(highest(values) + 1)
        onward = without(present, below(lowest(values)))
        found = [side | kept for side in (up_to, onward) if side != present]
        if holes := (up_to & onward) ^ values:
            sayable = not without(holes, self.points) or not without(values, self.points)
            sayable = sayable and not cells & codes
            found.append(cells if sayable else present ^ next(runs(holes)) | gap | codes)
        if others := without(codes, cells):
            found.append(within ^ others)
        if within & GAP and not gap:
            found.append(within ^ GAP)
        return found

    def _ordered(self, test: Test) -> int:
        if test.op in RANGE_OPS:
            low, high = one_sided(test)
            return self._ordered(low) & self._ordered(high)
        rank, is_upper = _READINGS[test.op]
        lower = (2 << rank(self.starts, test.operand)) - 2
        return self._all ^ lower if is_upper else lower

    def _cells_of(self, members: Iterable[Value]) -> int:
        codes, starts = self._code_cells, self.starts
        return set_of(list({codes.get(m) or bisect_right(starts, m) for m in map(float, members)}))

    def _among(self, cells: int, inside: bool) -> Test:
        return self._membership(sorted(self._least[p - 1] for p in each(cells)), inside)

    def _value_tests(self, wanted: int, unwanted: int) -> list[Test]:
        name, low, high = self.subject.name, lowest(wanted), highest(wanted)
        codes = without(unwanted, self._all)
        if without(wanted, self._all) or unwanted == codes:  # no cut will do
            if not without(wanted, self.points):
                return [self._among(wanted, True)]
            return [self._among(unwanted & self.points, False)] if unwanted & self.points else []
        unwanted ^= codes
        under, over = unwanted & below(low), unwanted >> high
        holes = (unwanted ^ under) & below(high)
        if not without(wanted, self.points) and (holes or low == high or (under and over)):
            return [self._among(wanted, True)]
        if not without(unwanted, self.points) and (holes or (under and over)):
            under, over, holes = 0, 0, unwanted
        tests = [Test(name, *self.edges[low - 1])] if under else []
        if over:
            op, cut = OPPOSITE[self.edges[high][0]], self.edges[high][1]
            ranges = [Test(name, RANGE_BY_SIDES[t.op, op], (t.operand, cut)) for t in tests]
            tests = ranges or [Test(name, op, cut)]
        if holes & self.points:
            tests.append(self._among(holes & self.points | (0 if tests else codes), False))
        elif codes and not tests:
            tests.append(self._among(codes, False))
        return tests

    def _example(self, cells: int) -> Value:
        least, greatest = self.ends(next(runs(cells)))
        if not cells & self._all:
            return least
        default, marks = self.subject.default, self.subject.missing
        if isinstance(default, float) and default not in marks and least <= default <= greatest:
            return default
        value = self._unmarked(least, greatest)
        assert value is not None
        return value

    def _unmarked(self, least: float, greatest: float) -> float | None:
        """A round value in an interval that is neither a mark nor a code, if there is one."""
        pending = [(least, greatest)]
        while pending:
            low, high = pending.pop()
            value = _roundest(low, high, open_below=low == self.first)
            if value not in self._not_real:
                return value
            if low < value:
                pending.append((low, self.step(value, -1)))
            if value < high:
                pending.append((self.step(value, 1), high))
        return None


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
