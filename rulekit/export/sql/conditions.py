"""Inputs and tests in SQL. No condition uses NOT, under which a NULL would change sides."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rulekit.export.sql.arithmetic import Arithmetic
from rulekit.export.sql.stages import Sql, filled, joined
from rulekit.language.program import Input
from rulekit.language.rules import Op, Test, one_sided
from rulekit.language.values import Kind, Value
from rulekit.passes.blocks import OPPOSITE
from rulekit.passes.circuit import LARGEST

_SYMBOLS = {Op.LT: "<", Op.LE: "<=", Op.GT: ">", Op.GE: ">=", Op.EQ: "=", Op.NE: "<>"}
_FARTHEST_DAY = 2.0**32  # beyond the dates of every engine


def _suits_integers(cut: float) -> bool:
    """Whether any integer compares with this alike, with and without a cast to a double."""
    return abs(cut) < 2.0**53 or 2.0**64 < abs(cut) < math.inf


class Subject(NamedTuple):
    declared: Input
    value: Sql  # NULL if missing
    loose: Sql | None = None  # as `Dialect.read_loosely`


class Conditions:
    def __init__(self, arithmetic: Arithmetic, cut: str) -> None:
        """`cut` is a template for each constant that is compared."""
        self.arithmetic, self.dialect, self.cut = arithmetic, arithmetic.dialect, cut
        self.subjects: dict[str, Subject] = {}
        self.written: dict[tuple[Test, bool, bool], tuple[str, Sql]] = {}
        self.read: dict[str, Sql] = {}  # the values that conditions have used; callers reset it

    def add_input(self, item: Input, column: str, words: Iterable[Value], loosely: bool) -> None:
        dialect, source, loose = self.dialect, self.arithmetic.stages.source, None
        value = source(dialect.read(item, column, words), f"x_{item.name}")
        if loosely and item.kind is Kind.NUMBER and dialect.read_loosely and not item.missing:
            loose = source(dialect.read_loosely.format(column), f"raw_{item.name}")
            if dialect.has_typed_cells:
                loose = loose._replace(uses=loose.uses | value.uses)
        self.subjects[item.name] = Subject(item, value, loose)

    def number(self, name: str) -> Sql:
        """A subject as a double, or else its default."""
        dialect, arithmetic, (item, value, _) = self.dialect, self.arithmetic, self.subjects[name]
        if item.kind is Kind.DATE:
            value = filled(dialect.days, value)
        if item.kind is not Kind.NUMBER:
            value = filled(f"CAST({{0}} AS {dialect.double_type})", value)
        if isinstance(item.default, float | int) and math.isfinite(item.default):
            value = filled("COALESCE({0}, {1})", value, arithmetic.constant(float(item.default)))
        if item.kind is not Kind.NUMBER:
            return value._replace(low=-_FARTHEST_DAY, high=_FARTHEST_DAY)
        value = value._replace(unchecked=dialect.infinity is not None)
        return arithmetic.checked(value) if dialect.overflow_raises else value

    def write(self, tests: Sequence[Test], negated: bool, present: frozenset[str]) -> str:
        """That all these lowered tests hold or, if negated, that one fails. AND may follow it.

        `present` names subjects that cannot be missing here.
        """
        parts = []
        for test in tests:
            key = test, negated, test.subject in present
            text, value = self.written.get(key) or self.written.setdefault(key, self._test(*key))
            self.read[value.text] = value
            parts.append(text)
        return f"({joined(parts, ' OR ')})" if negated and parts[1:] else joined(parts, " AND ")

    def _test(self, test: Test, negated: bool, is_present: bool) -> tuple[str, Sql]:
        declared, value, loose = self.subjects[test.subject]
        x, kind, operand = value.text, declared.kind, test.operand
        on_missing = test.or_missing != negated
        if test.op.is_gap:
            return f"{x} IS {'NULL' if on_missing else 'NOT NULL'}", value
        needs_null = on_missing and not is_present
        sides = one_sided(test)
        asked = [(OPPOSITE[side.op] if negated else side.op, side.operand) for side in sides]
        if loose and not needs_null and test.op.is_cut and _suits_integers(operand):
            return self._loose_cut(loose.text, x, *asked[0], is_present), loose
        parts = [self._comparison(x, kind, *side) for side in asked]
        choices = parts if negated else [" AND ".join(parts)]
        if needs_null:
            choices.append(f"{x} IS NULL")
        return (choices[0] if len(choices) == 1 else f"({' OR '.join(choices)})"), value

    def _loose_cut(self, x: str, cleaned: str, op: Op, cut: float, is_present: bool) -> str:
        dialect = self.dialect
        number = dialect.loose_cut.format(self.cut.format(dialect.number(cut)))
        text = f"{x} {_SYMBOLS[op]} {number}"
        top, is_below = dialect.loose_cut.format(dialect.infinity), op in (Op.LT, Op.LE)
        if is_present:
            return text
        if not dialect.has_typed_cells:
            return text if is_below else f"{text} AND {x} <= {top}"
        # Only a cell above infinity is cleaned, which refuses it or gives NULL.
        if is_below:
            return f"({text} OR {x} > {top} AND {cleaned})"
        return f"{text} AND ({x} <= {top} OR {cleaned})"

    def _comparison(self, x: str, kind: Kind, op: Op, operand: Value | tuple[Value, ...]) -> str:
        dialect = self.dialect
        members = dialect.storable(operand if isinstance(operand, tuple) else (operand,))
        if not members:
            # Every number that this engine holds gives the same answer as 0.
            holds = Test("", op, operand).holds(0.0)
            return f"{x} {'<=' if holds else '>'} {dialect.number(LARGEST)}"
        if op.is_set:
            return dialect.member(x, kind, members, "NOT IN" if op.is_negated else "IN")
        return f"{x} {_SYMBOLS[op]} {self.cut.format(dialect.value(kind, members[0]))}"
