"""One cell of a decision table: all that a rule asks of one subject."""

from collections.abc import Sequence
from typing import NamedTuple

from rulekit.language.program import Input
from rulekit.language.rules import RANGE_BY_SIDES, Op, Test, constants_of, one_sided
from rulekit.language.values import Value


class Entry(NamedTuple):
    """Either `only` lists the values that pass, or all between the cuts do but the `excluded`.

    The input's default is worked in, so `missing` alone says whether a missing value passes.
    As in a rule file, no cut holds on a special code.
    """

    low: tuple[Op, float] | None = None  # GT or GE
    high: tuple[Op, float] | None = None  # LT or LE
    excluded: tuple[Value, ...] = ()
    only: tuple[Value, ...] | None = None
    missing: bool = False

    @property
    def cuts(self) -> list[tuple[Op, float]]:
        return [cut for cut in (self.low, self.high) if cut]

    @property
    def constants(self) -> tuple[Value, ...]:
        return (*(cut for _, cut in self.cuts), *self.excluded, *(self.only or ()))

    def holds(self, subject: Input, value: Value | None) -> bool:
        if value is None:
            return self.missing
        if self.only is not None:
            return value in self.only
        cuts = (Test(subject.name, *cut) for cut in self.cuts)
        return value not in self.excluded and all(subject.passes(cut, value) for cut in cuts)

    def tests(self, subject: Input) -> list[Test]:
        """The same in a rule file's terms."""
        name, parts = subject.name, list[tuple[Op, object]](self.cuts)
        if self.only == ():
            return [Test(name, Op.MISSING), *([] if self.missing else [Test(name, Op.PRESENT)])]
        if self.low and self.high:
            parts = [(RANGE_BY_SIDES[self.low[0], self.high[0]], (self.low[1], self.high[1]))]
        if values := self.only or self.excluded:
            one, several = (Op.EQ, Op.IN) if self.only else (Op.NE, Op.NOT_IN)
            parts.append((several, values) if values[1:] else (one, values[0]))
        by_default = subject.default is not None and self.holds(subject, subject.default)
        tests = [Test(name, *part, self.missing and not by_default) for part in parts]
        lets_gaps_in = (by_default or not tests) and not self.missing
        return [*tests, Test(name, Op.PRESENT)] if lets_gaps_in else tests


ANY = Entry(missing=True)


def entry_of(subject: Input, tests: Sequence[Test]) -> Entry:
    """The entry that holds where all these tests of one subject do."""
    missing = all(subject.passes(test, None) for test in tests)
    for test in tests:
        if test.op in (Op.EQ, Op.IN, Op.MISSING):
            listed = dict.fromkeys(constants_of(test))
            only = (v for v in listed if all(subject.passes(other, v) for other in tests))
            return Entry(only=tuple(only), missing=missing)
    cuts = [(side.op, side.operand) for test in tests for side in one_sided(test)]
    lows = (cut for cut in cuts if cut[0] in (Op.GT, Op.GE))
    highs = (cut for cut in cuts if cut[0] in (Op.LT, Op.LE))
    excluded = (value for test in tests if test.op.is_negated for value in constants_of(test))
    return Entry(
        max(lows, key=lambda cut: (cut[1], cut[0] is Op.GT), default=None),
        min(highs, key=lambda cut: (cut[1], cut[0] is Op.LE), default=None),
        tuple(dict.fromkeys(excluded)),
        missing=missing,
    )
