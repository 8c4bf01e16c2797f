"""The rules of a DMN decision table as one formula for each output, by its hit policy."""

import datetime
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import reduce
from itertools import pairwise
from operator import and_, or_
from typing import NamedTuple

from rulekit.errors import UnsupportedError
from rulekit.importers.rules.building import PlacedError
from rulekit.importers.rules.formulas import (
    And,
    Arithmetic,
    Case,
    Comparison,
    Condition,
    Constant,
    Field,
    Formula,
    Function,
    IsMissing,
    IsTrue,
    Member,
    Named,
    Not,
    Or,
    When,
    choices,
    is_table,
    kind_of,
    stored,
)
from rulekit.language.rules import NO_COMMENTS, Comments, Test
from rulekit.language.spelling import name_text, value_text
from rulekit.language.values import Kind
from rulekit.passes.probe_values import unseen
from rulekit.progress import log

MAX_OVERLAPS = 1_000


class InputClause(NamedTuple):
    name: str
    subject: Formula
    allowed: Condition  # a value that fails this makes the table give null
    possible: Condition  # what its type allows


class OutputClause(NamedTuple):
    name: str
    default: Formula
    order: Sequence[Constant]  # the highest priority first


class TableRule(NamedTuple):
    number: int
    place: str
    entries: tuple[Condition, ...]
    values: tuple[Formula, ...]
    comments: Comments = NO_COMMENTS

    @property
    def condition(self) -> Condition:
        asked = tuple(entry for entry in self.entries if entry is not True)
        return And(asked) if asked else True

    def giving(self, value: Formula) -> When:
        return When(self.condition, value, self.place, comments=self.comments)


def outputs_of(
    policy: str,
    inputs: Sequence[InputClause],
    outputs: Sequence[OutputClause],
    rules: Sequence[TableRule],
) -> list[Formula]:
    """The policy of a table that collects is its aggregation."""
    failures = [When(outside(own.allowed), None) for own in inputs if own.allowed is not True]
    if policy in ("UNIQUE", "ANY"):
        failures += _overlaps(policy, inputs, rules)
    elif policy == "PRIORITY":
        if not any(output.order for output in outputs):
            raise UnsupportedError("the hit policy PRIORITY needs a list of output values; add one")
        rules = sorted(rules, key=lambda rule: list(_ranks(rule, outputs)))
    elif policy in ("SUM", "COUNT", "MIN", "MAX"):
        if outputs[1:]:
            raise UnsupportedError(f"{policy} needs a table of one output; split this one")
        return [_case([*failures, *_collected(policy, outputs[0], rules)])]
    elif policy != "FIRST":
        raise UnsupportedError(
            f"the hit policy {policy} gives a list, and rules give one answer; use FIRST, UNIQUE, "
            "ANY, PRIORITY, or COLLECT with SUM, COUNT, MIN or MAX"
        )
    return [
        _case([*failures, *(rule.giving(rule.values[n]) for rule in rules), When(True, o.default)])
        for n, o in enumerate(outputs)
    ]


def outside(allowed: Condition) -> Condition:
    """True of a value that a list of allowed ones leaves out, and unknown of null."""
    match allowed:
        case IsTrue(inner):
            return Not(inner)
        case Not(inner):
            return Not(outside(inner))
        case And(parts) | Or(parts):
            return (Or if isinstance(allowed, And) else And)(tuple(map(outside, parts)))
    return Not(allowed)


def _case(branches: list[When]) -> Formula:
    end = next(n for n, when in enumerate(branches) if when.condition is True)
    return Case(tuple(branches[: end + 1])) if end else branches[0].value


def _ranks(rule: TableRule, outputs: Sequence[OutputClause]) -> Iterator[int]:
    for value, output in zip(rule.values, outputs):
        if output.order and value not in output.order:
            raise PlacedError(
                f"{rule.place}: its output is not among the output values, so it has no priority"
            )
        yield output.order.index(value) if output.order else 0


def _collected(policy: str, output: OutputClause, rules: Sequence[TableRule]) -> list[When]:
    default = Decimal(0) if policy == "COUNT" and output.default is None else output.default
    last = When(True, default)
    if not rules:
        return [last]
    if policy in ("MIN", "MAX"):
        values = [v for rule in rules if isinstance(v := rule.values[0], Decimal | str)]
        if len(values) == len(rules) and len(set(map(type, values))) == 1:
            order = sorted(range(len(rules)), key=values.__getitem__, reverse=policy == "MAX")
            return [*(rules[n].giving(values[n]) for n in order), last]
        # Where a rule does not match, the first that does stands in for it.
        first = _case([*(rule.giving(rule.values[0]) for rule in rules), last])
        instead = When(True, Named(f"{output.name} first", first))
        each = tuple(_case([rule.giving(rule.values[0]), instead]) for rule in rules)
        return [When(True, Function(policy.lower(), each) if each[1:] else first)]
    terms = tuple(
        Named(
            f"{output.name} rule {rule.number}",
            _case([rule.giving(1 if policy == "COUNT" else rule.values[0]), When(True, 0)]),
        )
        for rule in rules
    )
    total = Arithmetic("+" * (len(terms) - 1), terms) if terms[1:] else terms[0]
    if default == 0:
        return [When(True, total)]
    hits = _case([*(When(rule.condition, 1) for rule in rules), When(True, None)])
    matched = Named(f"{output.name} matched", hits)
    if default is None:
        return [When(True, Arithmetic("*", (matched, total)))]
    return [When(Not(IsMissing(matched)), total), last]


def _overlaps(policy: str, inputs: Sequence[InputClause], rules: Sequence[TableRule]) -> list[When]:
    """Refuses two rules that plainly meet. Others that may meet give null there, as DMN says."""
    subjects = dict.fromkeys(own.subject for own in inputs)
    columns = [_Column(subject, inputs, rules) for subject in subjects]
    found: list[When] = []
    for n, rule in enumerate(rules):
        meeting = reduce(and_, (column.meeting(n) for column in columns), (1 << n) - 1)
        for m in (m for m in range(meeting.bit_length()) if meeting >> m & 1):
            if policy == "ANY" and rule.values == rules[m].values:
                continue
            shared = [column.shared(n, m) for column in columns]
            verb = "may overlap" if None in shared else "overlaps"
            told = f"{rule.place}: under the hit policy {policy} it {verb} rule {rules[m].number}"
            told += ", whose output differs" * (policy == "ANY")
            if None not in shared or len(found) == MAX_OVERLAPS:
                example = " and ".join(filter(None, shared))
                raise PlacedError(
                    f"{told}: {f'a row where {example}' if example else 'every row'} matches "
                    "both; change one of them, or use the hit policy FIRST"
                )
            log.warning(f"{told}; a row that matches both gets no answer from this table")
            found.append(When(And((rules[m].condition, rule.condition)), None, rule.place))
    return found


class _Column:
    """For a value from each stretch of one subject, the rules that let it pass, as bits."""

    def __init__(
        self, subject: Formula, inputs: Sequence[InputClause], rules: Sequence[TableRule]
    ) -> None:
        own = [n for n, clause in enumerate(inputs) if clause.subject == subject]
        self.name, self.unsure = inputs[own[0]].name, 0
        asking: dict[Condition, int] = {}
        for n, rule in enumerate(rules):
            cell = And(tuple(rule.entries[at] for at in own if rule.entries[at] is not True))
            if not is_simple(cell, subject):
                cell, self.unsure = And(()), self.unsure | 1 << n
            asking[cell] = asking.get(cell, 0) | 1 << n
        self.idle = asking.get(And(()), 0)
        limits = [c for at in own for c in inputs[at][2:] if is_simple(c, subject)]
        values = probes(
            [v for cell in (*asking, *limits) for v in constants_in(cell)] or [Decimal(0)]
        )
        if isinstance(subject, Named) and is_table(subject.formula):
            values = [v for v in choices(subject.formula) if isinstance(v, Constant)]
        elif isinstance(subject, Field) and subject.is_whole:
            values = [v for v in values if not isinstance(v, Decimal) or v == int(v)]
        values = [v for v in values if v is not None and truth(And(tuple(limits)), v)]
        self.passing = {
            value: sum(bits for cell, bits in asking.items() if truth(cell, value))
            for value in (*values, None)
        }

    def meeting(self, n: int) -> int:
        return reduce(or_, (bits for bits in self.passing.values() if bits >> n & 1), 0)

    def shared(self, n: int, m: int) -> str | None:
        """In words, a value that both rules let pass; None if only a gap is sure to."""
        both = 1 << n | 1 << m
        if self.unsure & both:
            return None
        value = next(value for value, bits in self.passing.items() if bits & both == both)
        if value is None:
            return "" if self.idle & both == both else None
        shown = value if isinstance(value, str) else stored(value) or 0.0
        return f"{name_text(self.name)} = {value_text(kind_of(value), shown)}"


def probes(named: Sequence[Constant]) -> list[Constant]:
    """These constants, and a value from each stretch that they leave, in order."""
    kind = kind_of(named[0]) if named else None
    values = list(dict.fromkeys(value for value in named if kind_of(value) is kind))
    if kind is Kind.BOOLEAN:
        return [False, True]
    if kind is Kind.TEXT:
        return [*values, unseen(kind, [str(value) for value in values])]
    if kind is Kind.DATE:
        days = {
            v.toordinal() + n for v in values if isinstance(v, datetime.date) for n in (-1, 0, 1)
        }
        last = datetime.date.max.toordinal()
        return [datetime.date.fromordinal(day) for day in sorted(days) if 0 < day <= last]
    numbers: list[Decimal] = sorted(value for value in values if isinstance(value, Decimal))
    between = [
        a + 1 if float(a) < float(a + 1) < float(b) else (a + b) / 2 for a, b in pairwise(numbers)
    ]
    ends = [
        n + way * max(Decimal(1), abs(n).scaleb(-9))
        for n, way in zip(numbers[:1] + numbers[-1:], (-1, 1))
    ]
    return [*sorted([*numbers, *between, *ends])]


def is_simple(condition: Condition, subject: Formula) -> bool:
    """Whether it only compares this subject with constants."""
    match condition:
        case Not(inner) | IsTrue(inner):
            return is_simple(inner, subject)
        case And(parts) | Or(parts):
            return all(is_simple(part, subject) for part in parts)
        case Comparison(left, _, right):
            return left == subject and isinstance(right, Constant)
        case Member(own) | IsMissing(own):
            return own == subject
    return True


def constants_in(condition: Condition) -> list[Constant]:
    match condition:
        case Not(inner) | IsTrue(inner):
            return constants_in(inner)
        case And(parts) | Or(parts):
            return [value for part in parts for value in constants_in(part)]
        case Comparison(right=right) if right is not None and isinstance(right, Constant):
            return [right]
    return list(condition.values) if isinstance(condition, Member) else []


def truth(condition: Condition, value: Constant) -> bool | None:
    """That of a simple condition, where its subject has this value."""
    match condition:
        case Not(inner):
            return None if (found := truth(inner, value)) is None else not found
        case IsTrue(inner):
            return bool(truth(inner, value))
        case And(parts) | Or(parts):
            truths, decisive = {truth(part, value) for part in parts}, isinstance(condition, Or)
            return decisive if decisive in truths else None if None in truths else not decisive
        case IsMissing():
            return value is None
        case Member(_, values):
            return None if value is None else value in values
        case Comparison(_, op, right):
            is_alike = right is not None and type(right) is type(value)
            return Test("", op, right).holds(value) if is_alike else None
    return condition
