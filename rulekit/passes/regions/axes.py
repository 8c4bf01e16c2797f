"""One subject's values, cut into the cells that its tests can tell apart.

A set of values is an integer with one bit for each cell. Bit 0 is the missing value, so a default
is settled here, once: it decides whether a test's set holds that bit.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rulekit.language.program import Input
from rulekit.language.rules import RANGE_OPS, Op, Test
from rulekit.language.values import TRIMMED, Value
from rulekit.passes.regions.bits import (
    runs,
    without,
)

GAP = 1

_REMEMBERED = 4096
_EQ = Op.EQ  # looking up a member of an enum is slow


class Axis(ABC):
    """With `closed`, a value is never missing and is one of the known values, if any are listed."""

    def __init__(self, subject: Input, closed: bool, value_cells: int) -> None:
        self.subject = subject
        if closed and subject.known:
            value_cells &= self._cells_of(subject.known)
        self.values = value_cells
        self.possible = value_cells if closed else value_cells | GAP
        self._written: dict[tuple[int, int], tuple[Test, ...]] = {}

    def cells(self, test: Test) -> int:
        """Where a test holds."""
        op, operand = test.op, test.operand
        if op < _EQ:
            found = self._ordered(test)
        elif op >= Op.MISSING:
            return self.possible & GAP if op == Op.MISSING else self.values
        else:
            found = self._cells_of(operand if op >= Op.IN else (operand,))
            if op in (Op.NE, Op.NOT_IN):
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
        # The count is in the key because Python hashes long runs of bits to very few values.
        key = cells, cells.bit_count()
        if key not in self._written:
            if len(self._written) >= _REMEMBERED:
                self._written.clear()
            self._written[key] = self._tests(cells, self.possible)
        return self._written[key]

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
        first, *rest = runs(cells & self.values)
        return [first | cells & GAP, *rest]

    def loosened(self, cells: int) -> list[int]:
        """What the set becomes when one of its conditions is left out, for each of them."""
        parts = [part for test in self.tests(cells) for part in one_sided(test)]
        return [self.cells_of_all(parts[:p] + parts[p + 1 :]) for p in range(len(parts))]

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
    def halves(self, cells: int, within: int) -> list[int]:
        """Ways to split `within` by one question that keep `cells`, a part of it, on one side."""

    @abstractmethod
    def _cells_of(self, members: Iterable[Any]) -> int: ...

    @abstractmethod
    def _value_tests(self, wanted: int, unwanted: int) -> list[Test]: ...

    @abstractmethod
    def _example(self, cells: int) -> Value: ...


def n_conditions(tests: Iterable[Test]) -> int:
    return sum(1 + (test.op in RANGE_OPS) for test in tests)


def one_sided(test: Test) -> tuple[Test, ...]:
    """A range as its two cuts. Any other test stays whole."""
    if test.op not in RANGE_OPS:
        return (test,)
    sides = zip(RANGE_OPS[test.op], test.operand)
    return tuple(Test(test.subject, op, cut, test.or_missing) for op, cut in sides)


def read_as(subject: Input, value: Value | None) -> Value | None:
    """What tests see when an input is given this value: text is trimmed, and may be missing."""
    if isinstance(value, str) and subject.trim:
        value = value.strip(TRIMMED)
    return None if value in subject.missing or value != value else value


def constants_of(test: Test) -> tuple[Any, ...]:
    if test.op >= Op.MISSING:
        return ()
    return test.operand if isinstance(test.operand, tuple) else (test.operand,)


def members_of(tests: Iterable[Test]) -> Iterator[Any]:
    return (member for test in tests if test.op >= Op.EQ for member in constants_of(test))
