"""Pieces of SQL, each with what is known of its size and its value."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from rulekit.passes.circuit import LARGEST

# Marks a line break until the indentation is known. No name or literal holds this character,
# whereas a name may hold a real newline.
BREAK = "\0"
_GROUP = 100  # operands of one AND, OR or function, which engines count as depth


class Binding(IntEnum):
    SUM = 0
    PRODUCT = 1
    ATOM = 2


class Sql(NamedTuple):
    text: str
    uses: frozenset[str] = frozenset()  # the columns that it reads
    stage: int = 0  # the last stage that defines one of them
    nesting: int = 0  # of brackets and CASE
    depth: int = 1  # the height of the engine's syntax tree, roughly
    binding: Binding = Binding.ATOM
    # Of a number:
    low: float = -LARGEST
    high: float = LARGEST
    may_be_null: bool = True
    unchecked: bool = False  # it may be infinite or NaN, where the language has missing

    @property
    def constant(self) -> float | None:
        return self.low if self.low == self.high and not self.may_be_null else None

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    def bound(self, binding: Binding) -> "Sql":
        """In brackets, if it binds less tightly than its place needs."""
        if self.binding >= binding:
            return self
        return self._replace(text=f"({self.text})", nesting=self.nesting + 1, binding=Binding.ATOM)


def made_of(
    text: str, *parts: Sql, nesting: int = 1, depth: int = 3, binding: Binding = Binding.ATOM
) -> Sql:
    """A fragment whose text holds these parts, so many levels further in."""
    return Sql(
        text,
        frozenset().union(*(part.uses for part in parts)),
        max((part.stage for part in parts), default=0),
        max((part.nesting for part in parts), default=0) + nesting,
        max((part.depth for part in parts), default=0) + depth,
        binding,
    )


def filled(template: str, *parts: Sql, nesting: int = 1) -> Sql:
    """A call or a CASE, with the parts in its numbered slots."""
    return made_of(template.format(*(part.text for part in parts)), *parts, nesting=nesting)


def joined(texts: Sequence[str], separator: str, function: str = "") -> str:
    """Operands of an associative operator or function, in groups if there are many."""
    while len(texts) > _GROUP:
        groups = (texts[start : start + _GROUP] for start in range(0, len(texts), _GROUP))
        texts = [f"{function}({separator.join(g)})" if len(g) > 1 else g[0] for g in groups]
    text = separator.join(texts)
    return f"{function}({text})" if function and len(texts) > 1 else text


def case(whens: Sequence[str], otherwise: str | None, operand: str = "") -> str:
    """A CASE with a line for each `WHEN ... THEN ...`."""
    lines = [f"CASE {operand}".rstrip(), *whens, *([f"ELSE {otherwise}"] if otherwise else [])]
    return BREAK.join(lines).replace(BREAK, BREAK + "  ") + BREAK + "END"
