"""The axis of a subject whose values are only named: text, booleans and codes."""

from collections.abc import Collection, Iterable
from itertools import count
from typing import Any

from rulekit.language.program import Input
from rulekit.language.rules import Test
from rulekit.language.values import Kind, Value
from rulekit.passes.regions.axes import Axis, members_of, read_as
from rulekit.passes.regions.bits import (
    each,
    lowest,
    set_of,
)


class NominalAxis(Axis):
    """A cell for each value that is named, then one for all the others."""

    def __init__(self, subject: Input, tests: Collection[Test], closed: bool) -> None:
        is_boolean = subject.kind is Kind.BOOLEAN
        named = {0.0, 1.0} if is_boolean else {*members_of(tests), *(subject.known or ())}
        self.members: list[Any] = sorted(named)
        self.position = {member: p for p, member in enumerate(self.members, 1)}
        self.others = 0 if is_boolean else 1 << len(named) + 1
        seen = self._cells_of(member for member in named if read_as(subject, member) == member)
        super().__init__(subject, closed, seen | self.others)

    def halves(self, cells: int, within: int) -> list[int]:
        return [cells] if cells != within else []

    def _cells_of(self, members: Iterable[Any]) -> int:
        other = len(self.members) + 1
        return set_of(list({self.position.get(member, other) for member in members}))

    def _value_tests(self, wanted: int, unwanted: int) -> list[Test]:
        # Where either would do, saying what a value is reads better than saying what it is not.
        inside = not wanted & self.others and bool(
            unwanted & self.others or wanted.bit_count() <= 2 * unwanted.bit_count()
        )
        listed = [self.members[p - 1] for p in each(wanted if inside else unwanted)]
        return [self._membership(listed, inside)]

    def _example(self, cells: int) -> Value:
        if cells != self.others:
            default = self.position.get(self.subject.default, 0)
            return self.members[(default if cells >> default & 1 else lowest(cells)) - 1]
        is_text = self.subject.kind is Kind.TEXT
        fresh = (f"other{n or ''}" if is_text else float(n) for n in count())
        return next(v for v in fresh if v not in self.position and v not in self.subject.missing)
