"""Validate what stands between braces: a block of rules, or a table of examples."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from lark import Tree

from rulekit.language.block import Block
from rulekit.language.examples import FARTHEST, Examples, Method
from rulekit.language.limits import MAX_BLOCK_DEPTH, MAX_COUNT_CELLS
from rulekit.language.printer import SYMBOLS
from rulekit.language.program import Input
from rulekit.language.rules import (
    CUT_OPS,
    NO_COMMENTS,
    RANGE_BY_SIDES,
    Comments,
    Op,
    Outcome,
    Rule,
    Test,
    Yields,
)
from rulekit.language.scope import Scope, is_name, read_finite, read_name, read_value, read_word
from rulekit.language.spelling import name_text
from rulekit.language.syntax import Fault, Syntax
from rulekit.language.values import Kind

NO_MISSING_RESULT = (
    'only a named block of numbers or text can give missing; for no answer, write "abstain if ..."'
)
_OPS = {symbol: op for op, symbol in SYMBOLS.items()}
_MIRRORED = {Op.LT: Op.GT, Op.LE: Op.GE, Op.GT: Op.LT, Op.GE: Op.LE, Op.EQ: Op.EQ, Op.NE: Op.NE}


def read_body(body: Syntax, yields: Yields, scope: Scope) -> Block | None:
    """The block, or None if the file has a fault."""
    rules: list[Rule] = []
    lines: list[int] = []
    pending, width = _rules_of(body, 0, scope), 0
    while pending:
        node, depth = pending.pop()
        with scope.noting_faults():
            check_size(node, len(rules), scope)
            rules.append(_read_rule(node, depth, yields, scope))
            lines.append(node.children[2].line)
            width = width or len(rules[-1].counts)
            if len(rules[-1].counts) not in (0, width):
                raise Fault(node, "give the counts of a block all by class, or all as one number")
        if node.children[-1].data == "body":
            pending += _rules_of(node.children[-1], depth + 1, scope)
    if scope.problems:
        return None
    block = Block.of_text(rules) if yields is Yields.TEXT else Block.of(rules, yields)
    if yields is Yields.TEXT and not block.words:
        raise Fault(body, 'no rule of this block gives a text; write one, as in: else "A"')
    return replace(block, lines=lines)


def check_size(place: Syntax, n_rules: int, scope: Scope) -> None:
    if n_rules * scope.output.n_classes > MAX_COUNT_CELLS:
        raise Fault(place, f"a block's rules times classes can be at most {MAX_COUNT_CELLS:,}")


def read_condition(node: Syntax, scope: Scope) -> tuple[Test, ...]:
    return tuple(_read_test(test, scope) for test in node.children)


def read_outcome(node: Syntax, yields: Yields, scope: Scope) -> Outcome:
    if getattr(node, "type", None) == "MISSING":
        if yields is not Yields.NUMBER:
            raise Fault(node, NO_MISSING_RESULT)
        return math.nan
    is_scores = isinstance(node, Tree) and node.data == "scores"
    if is_scores != (yields is Yields.SCORES):
        raise Fault(
            node,
            "an outcome in braces needs a block declared as scores, as in: rules points: scores"
            if is_scores
            else 'an outcome here has a number for each class, as in {"good": 1, "bad": -1}',
        )
    if is_scores:
        return _per_class(node.children[1:], "a score", scope, signed=True)
    if yields is Yields.NUMBER and getattr(node, "type", None) == "STRING":
        raise Fault(node, "this outcome takes a number; to give text, write: rules NAME: text")
    return scope.label(node) if yields is Yields.LABEL else read_finite(node, "this outcome")


def read_counts(node: Syntax, yields: Yields, scope: Scope) -> tuple[float, ...]:
    """A count for each class or, unless the rule gives a label, one in all."""
    if node is None:
        return ()
    entries = node.children[2:]
    if isinstance(entries[0], Tree) and entries[0].data == "pair":
        counts = _per_class(entries, "a count", scope, signed=False)
        if math.isinf(sum(counts)):
            raise Fault(node, "these counts add up to more than a double can hold")
        return counts
    if yields is Yields.LABEL:
        raise Fault(node, f"give each count its class, as in [{next(iter(scope.classes))}: 12]")
    return (read_finite(entries[0], "a count", signed=False),)


def _rules_of(body: Syntax, depth: int, scope: Scope) -> list[tuple[Syntax, int]]:
    """A body's own rules, last first."""
    *rules, closing = body.children
    if depth > MAX_BLOCK_DEPTH:
        raise Fault(body, f"blocks can nest at most {MAX_BLOCK_DEPTH:,} deep")
    with scope.noting_faults():
        keywords = [rule.children[2] for rule in rules]
        if "else" not in keywords:
            raise Fault(closing, 'end this block with an "else", so that every row gets an answer')
        if (after := keywords.index("else") + 1) < len(rules):
            raise Fault(rules[after], 'no row gets past the "else"; move this rule above it')
        _check_policy(rules, depth)
    return [(rule, depth) for rule in reversed(rules)]


def _check_policy(rules: list[Syntax], depth: int) -> None:
    for above, rule in zip([None, *rules], rules):
        if rule.children[0] is None:
            continue
        if depth:
            raise Fault(rule, "only an outermost rule is marked as policy; move the word there")
        if rule.children[2] == "else":
            raise Fault(rule, 'an "else" cannot be policy; remove the word')
        if above is not None and above.children[0] is None:
            raise Fault(
                above, 'policy rules come first; write "policy" before this rule, or move it down'
            )


def _read_rule(node: Syntax, depth: int, yields: Yields, scope: Scope) -> Rule:
    policy, name, _, *condition, ending = node.children
    tests = read_condition(condition[0], scope) if condition else ()
    name, comments = _read_rule_name(name, scope), scope.comments.of(node)
    rule = Rule(tests, None, (), depth, name, comments=comments, is_policy=policy is not None)
    if ending.data == "body":
        return rule
    outcome, counts = ending.children
    is_word = yields is Yields.TEXT and getattr(outcome, "type", None) != "MISSING"
    return rule._replace(
        outcome=read_value(outcome, Kind.TEXT, "a block of text")
        if is_word
        else read_outcome(outcome, Yields.NUMBER if yields is Yields.TEXT else yields, scope),
        counts=read_counts(counts, yields, scope),
        approximate=counts is not None and counts.children[0] is not None,
    )


def _read_rule_name(token: Syntax, scope: Scope) -> str | None:
    if token is None:
        return None
    name = read_name(token)
    if not name or name.isdecimal():
        raise Fault(token, "a rule's name needs a letter, so that it is not taken for a number")
    if name in scope.rule_names:
        raise Fault(token, f"another rule is named {token}; rename one")
    scope.rule_names.add(name)
    return name


def _read_test(node: Syntax, scope: Scope) -> Test:
    if node.data == "comparison":
        return _read_comparison(node, scope)
    subject = scope.subject(node.children[0])
    if node.data == "gap":
        return Test(subject.name, Op.MISSING if node.children[1] == "missing" else Op.PRESENT)
    _, negated, values, or_missing = node.children
    members = tuple(scope.member(value, subject) for value in values.children[1:])
    return Test(subject.name, Op.NOT_IN if negated else Op.IN, members, or_missing is not None)


def _read_comparison(node: Syntax, scope: Scope) -> Test:
    left, symbol, right, second_symbol, last, or_missing = node.children
    if is_name(left) and last is None:
        name, sides = left, [(_OPS[symbol], right)]
    elif is_name(right):
        name, sides = right, [(_MIRRORED[_OPS[symbol]], left)]
        if last is not None:
            sides = sorted([*sides, (_OPS[second_symbol], last)], key=lambda side: -side[0])
    else:
        raise Fault(node, "a test compares a name with a value, as in age < 21 or 21 <= age <= 30")
    subject = scope.subject(name)
    ops = tuple(op for op, _ in sides)
    if len(ops) == 2 and ops not in RANGE_BY_SIDES:
        raise Fault(symbol, "both signs of a range point the same way, as in 21 <= age <= 30")
    if is_name(sides[0][1]) and read_name(sides[0][1]) in scope.names and subject.kind != "text":
        raise Fault(
            node, f"to compare two values, test their difference: let gap = {left} - {right}"
        )
    if ops[0] not in CUT_OPS:
        return Test(subject.name, ops[0], scope.member(sides[0][1], subject), bool(or_missing))
    if subject.order:
        raise Fault(
            symbol, f"{name} is text; list the values that you mean, as in {name} in {{...}}"
        )
    if subject.kind in (Kind.TEXT, Kind.BOOLEAN):
        raise Fault(symbol, f"{name} is {subject.kind}, which has no order; use ==, != or in")
    ends = tuple(read_value(end, subject.kind, name_text(subject.name)) for _, end in sides)
    if len(ends) == 1:
        return Test(subject.name, ops[0], ends[0], bool(or_missing))
    return Test(subject.name, RANGE_BY_SIDES[ops[0], ops[1]], ends, bool(or_missing))


def _per_class(pairs: list[Syntax], what: str, scope: Scope, signed: bool) -> tuple[float, ...]:
    numbers = [0.0] * scope.output.n_classes
    for label, number in scope.by_class(pairs).items():
        numbers[label] = read_finite(number, what, signed=signed)
    return tuple(numbers)


class ExampleColumn:
    """One column of the table."""

    def __init__(self, node: Syntax, scope: Scope) -> None:
        name, scale = node.children
        self.subject: Input = scope.subject(name)
        self.scale = None if scale is None else read_finite(scale, "a scale")
        self.words: dict[str, int] = {}
        self.owner = name_text(self.subject.name)
        if self.subject.name in scope.words:
            raise Fault(name, f"{name} is a named text; compare examples by the inputs themselves")
        if self.scale == 0:
            raise Fault(scale, "a scale must be above zero")
        if self.scale and self.subject.kind is Kind.TEXT:
            raise Fault(scale, f"{name} is text, which matches or not; remove its scale")
        if self.scale and self.subject.special:
            raise Fault(scale, f"{name} has special codes; scale its real values: let x = {name}")

    def read_cell(self, node: Syntax) -> float:
        if getattr(node, "type", None) == "MISSING":
            return math.nan
        value = read_value(node, self.subject.kind, self.owner)
        if isinstance(value, str):
            return self.words.setdefault(value, len(self.words))
        if self.is_too_far(value):
            raise Fault(node, f"a scaled value can be at most {FARTHEST:g}; write missing instead")
        return value

    def is_too_far(self, value: float) -> bool:
        return self.scale is not None and abs(value / self.scale) > FARTHEST


class ExampleRows(NamedTuple):
    cells: np.ndarray
    outcomes: list[Outcome]
    comments: dict[int, Comments]


RowReader = Callable[[list[Syntax], list[ExampleColumn], Yields, Scope], ExampleRows]


def read_examples(node: Syntax, yields: Yields, scope: Scope, row_reader: RowReader) -> Examples:
    _, name, _, method_name, parameter, columns, *lines = node.children
    method = Method(read_word(method_name, "method", list(Method)))
    axes = [ExampleColumn(axis, scope) for axis in columns.children]
    if len({axis.subject.name for axis in axes}) < len(axes):
        raise Fault(columns, "a name is listed twice; remove one")
    if not lines:
        raise Fault(node, "a table of examples needs at least one row")
    cells, outcomes, comments = row_reader(lines, axes, yields, scope)
    amount = read_finite(parameter, method)
    if method is not Method.RADIAL and not (amount.is_integer() and 1 <= amount <= len(cells)):
        raise Fault(parameter, f"{method} takes a whole number from 1 to {len(cells)}, its rows")
    return Examples(
        read_name(name),
        yields,
        method,
        amount,
        tuple(axis.subject.name for axis in axes),
        tuple(axis.scale for axis in axes),
        cells,
        {axis.subject.name: tuple(axis.words) for axis in axes if axis.subject.kind is Kind.TEXT},
        np.array(outcomes, np.float64).reshape(len(cells), -1),
        scope.comments.of(node),
        comments,
    )


def read_rows(
    rows: list[Syntax], axes: list[ExampleColumn], yields: Yields, scope: Scope
) -> ExampleRows:
    check_size(rows[0], len(rows), scope)
    cells, outcomes, comments = [], [], {}
    for r, row in enumerate(rows):
        *values, outcome = row.children
        if len(values) != len(axes):
            raise Fault(row, f"this row has {len(values)} values, and the table {len(axes)}")
        cells.append([axis.read_cell(value) for axis, value in zip(axes, values)])
        outcomes.append(read_outcome(outcome, yields, scope))
        if (found := scope.comments.of(row)) != NO_COMMENTS:
            comments[r] = found
    return ExampleRows(np.array(cells, np.float64), outcomes, comments)
