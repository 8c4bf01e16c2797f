"""Tests and rules as objects: the convenient view of a block."""

from collections.abc import Callable
from enum import IntEnum, StrEnum
from functools import cached_property
from operator import eq, ge, gt, le, lt, ne
from typing import Any, NamedTuple


class Op(IntEnum):
    """What a test asks. Each group's comment says what `Test.operand` holds."""

    # a cut
    LT = 0
    LE = 1
    GT = 2
    GE = 3
    # (low, high), as in `low < x <= high`
    LT_LT = 4
    LT_LE = 5
    LE_LT = 6
    LE_LE = 7
    # a value
    EQ = 8
    NE = 9
    # a tuple of values
    IN = 10
    NOT_IN = 11
    # None
    MISSING = 12
    PRESENT = 13

    @cached_property
    def is_cut(self) -> bool:
        return self <= Op.GE

    @cached_property
    def is_range(self) -> bool:
        return Op.LT_LT <= self <= Op.LE_LE

    @cached_property
    def is_ordered(self) -> bool:
        """A cut or a range."""
        return self <= Op.LE_LE

    @cached_property
    def is_set(self) -> bool:
        return self in (Op.IN, Op.NOT_IN)

    @cached_property
    def is_gap(self) -> bool:
        return self >= Op.MISSING

    @cached_property
    def is_negated(self) -> bool:
        return self in (Op.NE, Op.NOT_IN)


CUT_OPS = (Op.LT, Op.LE, Op.GT, Op.GE)
# Each range as its two one-sided tests of the subject: against the low end, then the high end.
RANGE_OPS = {
    Op.LT_LT: (Op.GT, Op.LT),
    Op.LT_LE: (Op.GT, Op.LE),
    Op.LE_LT: (Op.GE, Op.LT),
    Op.LE_LE: (Op.GE, Op.LE),
}
RANGE_BY_SIDES = {sides: op for op, sides in RANGE_OPS.items()}


class Test(NamedTuple):
    """A question about an input or a step. Operands are stored values.

    Named text and the label are stored as the index of their word: see `Program.words`.
    """

    subject: str
    op: Op
    operand: Any = None
    or_missing: bool = False

    def holds(self, value: Any, default: Any = None) -> bool:
        """The meaning of a test, but on special codes: see `Input.passes`. None is missing."""
        op, operand = self.op, self.operand
        if op >= _MISSING:
            return (value is None) == (op == _MISSING)
        if value is None:
            if self.or_missing or default is None:
                return self.or_missing
            value = default
        return bool(_COMPARE[op](value, operand))


_MISSING = Op.MISSING
_COMPARE: dict[Op, Callable[[Any, Any], Any]] = {
    Op.LT: lt,
    Op.LE: le,
    Op.GT: gt,
    Op.GE: ge,
    Op.LT_LT: lambda x, ends: ends[0] < x < ends[1],
    Op.LT_LE: lambda x, ends: ends[0] < x <= ends[1],
    Op.LE_LT: lambda x, ends: ends[0] <= x < ends[1],
    Op.LE_LE: lambda x, ends: ends[0] <= x <= ends[1],
    Op.EQ: eq,
    Op.NE: ne,
    Op.IN: lambda x, values: x in values,
    Op.NOT_IN: lambda x, values: x not in values,
}


def one_sided(test: Test) -> tuple[Test, ...]:
    """A range as its two cuts. Any other test stays whole."""
    if test.op not in RANGE_OPS:
        return (test,)
    sides = zip(RANGE_OPS[test.op], test.operand)
    return tuple(Test(test.subject, op, cut, test.or_missing) for op, cut in sides)


def constants_of(test: Test) -> tuple[Any, ...]:
    """The values that a test names."""
    if test.op.is_gap:
        return ()
    return test.operand if isinstance(test.operand, tuple) else (test.operand,)


class Comments(NamedTuple):
    """The comments above an item and the one beside it, each without its `#`."""

    above: tuple[str, ...] = ()
    beside: str | None = None


NO_COMMENTS = Comments()


class Yields(StrEnum):
    """What the outcomes of a block or a table of examples are."""

    LABEL = "label"  # an index into the output's classes
    NUMBER = "number"  # a float
    SCORES = "scores"  # a tuple with a float for each class
    TEXT = "text"  # an index into the block's words, as a float


Outcome = int | float | tuple[float, ...]


class Rule(NamedTuple):
    """One line of a block.

    A block is a flat sequence of rules in the order of the text, so nothing recurses. A rule
    with no tests is an `else`. One whose outcome is None opens a nested block: the rules that
    follow it at `depth + 1`.
    """

    tests: tuple[Test, ...]
    outcome: Any  # an Outcome, or None
    counts: tuple[float, ...] = ()  # one per class, or one in all (never for a label), or none
    depth: int = 0
    name: str | None = None
    approximate: bool = False  # the counts are estimates
    comments: Comments = NO_COMMENTS
    is_policy: bool = False  # no command moves it, or changes its tests or its label
