"""The rules of a DMN decision table as one formula for each output, by its hit policy."""

from collections.abc import Sequence
from decimal import Decimal
from functools import reduce
from operator import and_
from typing import NamedTuple

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.importers.rules.alternatives import ALWAYS, OneSubject, cells_on
from rulekit.importers.rules.building import PlacedError, placed
from rulekit.importers.rules.formulas import (
    And,
    Arithmetic,
    Case,
    Comparison,
    Condition,
    Field,
    Formula,
    Function,
    IsMissing,
    IsTrue,
    Named,
    Not,
    Or,
    When,
    choices,
    constants_among,
    is_table,
)
from rulekit.language.rules import NO_COMMENTS, Comments, Op
from rulekit.language.spelling import name_text, value_text
from rulekit.passes.regions.axes import OrderedAxis
from rulekit.passes.regions.bits import each, sets_by_key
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
    order: Sequence[Formula]  # the highest priority first


class TableRule(NamedTuple):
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
        rules = sorted(rules, key=lambda rule: _rank(rule, outputs))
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


def _rank(rule: TableRule, outputs: Sequence[OutputClause]) -> list[int]:
    try:
        return [own.order.index(value) for value, own in zip(rule.values, outputs) if own.order]
    except ValueError:
        why = "its output is not among the output values, so it has no priority"
        raise PlacedError(f"{rule.place}: {why}") from None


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
        parts = tuple(_case([rule.giving(rule.values[0]), instead]) for rule in rules)
        return [When(True, Function(policy.lower(), parts) if parts[1:] else first)]
    added = (1 if policy == "COUNT" else rule.values[0] for rule in rules)
    cases = (_case([rule.giving(value), When(True, 0)]) for rule, value in zip(rules, added))
    terms = tuple(Named(f"{output.name} rule {n}", case) for n, case in enumerate(cases, 1))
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
        for m in each(meeting):
            if policy == "ANY" and rule.values == rules[m].values:
                continue
            shared = [column.shared(n, m) for column in columns]
            verb = "may overlap" if None in shared else "overlaps"
            told = f"{rule.place}: under the hit policy {policy} it {verb} rule {m + 1}"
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
    """The cells of one subject that each rule lets pass. One that asks of others too passes all."""

    def __init__(
        self, subject: Formula, inputs: Sequence[InputClause], rules: Sequence[TableRule]
    ) -> None:
        own = [n for n, clause in enumerate(inputs) if clause.subject == subject]
        self.name, reader, self.asked = inputs[own[0]].name, OneSubject(subject), []
        for rule in rules:
            with placed(rule.place):
                self.asked.append(reader.read(And(tuple(rule.entries[n] for n in own))))
        limits = [limit for n in own for limit in (inputs[n].allowed, inputs[n].possible)]
        if isinstance(subject, Named) and is_table(subject.formula):
            given = constants_among(choices(subject.formula))
            limits.append(Or(tuple(Comparison(subject, Op.EQ, value) for value in given)))
        known = [found for found in map(reader.read, limits) if found]
        self.kind, self.axis = reader.kind, (axis := reader.axis())
        barred = axis.values & ~reduce(and_, (cells_on(axis, limit) for limit in known), -1)
        if isinstance(subject, Field) and subject.is_whole and isinstance(axis, OrderedAxis):
            spans = {1 << n: axis.ends(1 << n) for n in each(axis.values)}
            barred |= sum(cell for cell, (low, high) in spans.items() if np.ceil(low) > high)
        self.cells = [cells_on(axis, ALWAYS if a is None else a) & ~barred for a in self.asked]
        self.rules_by_cells = sets_by_key(self.cells)

    def meeting(self, n: int) -> int:
        return sum(rules for cells, rules in self.rules_by_cells.items() if cells & self.cells[n])

    def shared(self, n: int, m: int) -> str | None:
        """In words, a value that both rules let pass; None if only a gap is sure to."""
        if self.asked[n] == self.asked[m] == ALWAYS:
            return ""
        value = self.axis.example(self.cells[n] & self.cells[m])
        if value is None or None in (self.asked[n], self.asked[m]):
            return None
        name = name_text(self.name)
        return f"{name} = {value_text(self.kind, value)}" if self.kind else f"{name} is present"
