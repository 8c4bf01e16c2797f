"""Validate what stands between braces: a block of rules, or a table of examples."""

import math
from dataclasses import replace

import numpy as np

from rulekit.language.block import Block
from rulekit.language.examples import FARTHEST, Examples, Method
from rulekit.language.limits import MAX_BLOCK_DEPTH, MAX_COUNT_CELLS
from rulekit.language.printer import SYMBOLS
from rulekit.language.rules import NO_COMMENTS, RANGE_BY_SIDES, Op, Outcome, Rule, Test, Yields
from rulekit.language.scope import Scope, read_finite, read_name, read_value, read_word
from rulekit.language.spelling import name_text
from rulekit.language.syntax import Fault, Syntax, is_name, symbol_of
from rulekit.language.values import Kind

NO_MISSING_RESULT = (
    'only a named block of numbers or text can give missing; for no answer, write "abstain if ..."'
)
_OPS = {symbol: op for op, symbol in SYMBOLS.items()}
_MIRRORED = {Op.LT: Op.GT, Op.LE: Op.GE, Op.GT: Op.LT, Op.GE: Op.LE, Op.EQ: Op.EQ, Op.NE: Op.NE}


class ExampleColumn:
    def __init__(self, node: Syntax, scope: Scope) -> None:
        name, scale = node.children
        self.subject = scope.subject(name)
        self.scale = None if scale is None else read_finite(scale, "a scale")
        self.words: dict[str, int] = {}
        if self.subject.name in scope.words:
            raise Fault(name, f"{name} is a named text; compare examples by the inputs themselves")
        if self.scale == 0:
            raise Fault(scale, "a scale must be above zero")
        if self.scale and self.subject.kind is Kind.TEXT:
            raise Fault(scale, f"{name} is text, which matches or not; remove its scale")
        if self.scale and self.subject.special:
            raise Fault(scale, f"{name} has special codes; scale its real values: let x = {name}")

    def read_cell(self, node: Syntax) -> float:
        if symbol_of(node) == "MISSING":
            return math.nan
        value = read_value(node, self.subject.kind, name_text(self.subject.name))
        if isinstance(value, str):
            return self.words.setdefault(value, len(self.words))
        if self.is_too_far(value):
            raise Fault(node, f"a scaled value can be at most {FARTHEST:g}; write missing instead")
        return value

    def is_too_far(self, value: float) -> bool:
        return self.scale is not None and abs(value / self.scale) > FARTHEST


class BodyReader(Scope):
    def body(self, body: Syntax, yields: Yields) -> Block | None:
        """The block, or None if the file has a fault."""
        rules: list[Rule] = []
        lines: list[int] = []
        pending, width = self._own_rules(body, 0), 0
        while pending:
            node, depth = pending.pop()
            with self.noting_faults():
                self.check_size(node, len(rules))
                rules.append(self._rule(node, depth, yields))
                lines.append(node.children[2].line)
                width = width or len(rules[-1].counts)
                if len(rules[-1].counts) not in (0, width):
                    problem = "give the counts of a block all by class, or all as one number"
                    raise Fault(node, problem)
            if node.children[-1].data == "body":
                pending += self._own_rules(node.children[-1], depth + 1)
        if self.problems:
            return None
        block = Block.of_text(rules) if yields is Yields.TEXT else Block.of(rules, yields)
        if yields is Yields.TEXT and not block.words:
            raise Fault(body, 'no rule of this block gives a text; write one, as in: else "A"')
        return replace(block, lines=lines)

    def check_size(self, place: Syntax, n_rules: int) -> None:
        if n_rules * self.output.n_classes > MAX_COUNT_CELLS:
            raise Fault(place, f"a block's rules times classes can be at most {MAX_COUNT_CELLS:,}")

    def condition(self, node: Syntax) -> tuple[Test, ...]:
        return tuple(map(self._test, node.children))

    def outcome(self, node: Syntax, yields: Yields) -> Outcome:
        match symbol_of(node), yields:
            case "MISSING", Yields.NUMBER | Yields.TEXT:
                return math.nan
            case "MISSING", _:
                problem = NO_MISSING_RESULT
            case "scores", Yields.SCORES:
                return self._per_class(node.children[1:], "a score", signed=True)
            case "scores", _:
                example = "rules points: scores"
                problem = f"an outcome in braces needs a block declared as scores, as in: {example}"
            case _, Yields.SCORES:
                example = '{"good": 1, "bad": -1}'
                problem = f"an outcome here has a number for each class, as in {example}"
            case "STRING", Yields.NUMBER:
                problem = "this outcome takes a number; to give text, write: rules NAME: text"
            case _, Yields.LABEL:
                return self.label(node)
            case _:
                return read_finite(node, "this outcome")
        raise Fault(node, problem)

    def counts(self, node: Syntax, yields: Yields) -> tuple[float, ...]:
        """A count for each class or, unless the rule gives a label, one in all."""
        entries = node.children[2:]
        if symbol_of(entries[0]) == "pair":
            counts = self._per_class(entries, "a count", signed=False)
            if math.isinf(sum(counts)):
                raise Fault(node, "these counts add up to more than a double can hold")
            return counts
        if yields is Yields.LABEL:
            raise Fault(node, f"give each count its class, as in [{next(iter(self.classes))}: 12]")
        return (read_finite(entries[0], "a count", signed=False),)

    def examples(self, node: Syntax, yields: Yields) -> Examples:
        _, name, _, method_name, parameter, heading, *rows = node.children
        method = Method(read_word(method_name, "method", list(Method)))
        columns = [ExampleColumn(axis, self) for axis in heading.children]
        if len({column.subject.name for column in columns}) < len(columns):
            raise Fault(heading, "a name is listed twice; remove one")
        if not rows:
            raise Fault(node, "a table of examples needs at least one row")
        cells, outcomes = self.rows(rows, columns, yields)
        amount, n_rows = read_finite(parameter, method), len(cells)
        if method is not Method.RADIAL and not (amount.is_integer() and 1 <= amount <= n_rows):
            raise Fault(parameter, f"{method} takes a whole number from 1 to {n_rows}, its rows")
        return Examples(
            read_name(name),
            yields,
            method,
            amount,
            tuple(column.subject.name for column in columns),
            tuple(column.scale for column in columns),
            cells,
            {c.subject.name: tuple(c.words) for c in columns if c.subject.kind is Kind.TEXT},
            np.array(outcomes, np.float64).reshape(n_rows, -1),
            self.comments_of(node),
            {r: own for r, own in enumerate(map(self.comments_of, rows)) if own != NO_COMMENTS},
        )

    def rows(
        self, rows: list[Syntax], columns: list[ExampleColumn], yields: Yields
    ) -> tuple[np.ndarray, list[Outcome]]:
        self.check_size(rows[0], len(rows))
        cells, outcomes = [], []
        for row in rows:
            *values, outcome = row.children
            if len(values) != len(columns):
                raise Fault(row, f"this row has {len(values)} values, and the table {len(columns)}")
            cells.append(list(map(ExampleColumn.read_cell, columns, values)))
            outcomes.append(self.outcome(outcome, yields))
        return np.array(cells, np.float64), outcomes

    def _own_rules(self, body: Syntax, depth: int) -> list[tuple[Syntax, int]]:
        """The rules of a body, but not those inside them, last first."""
        if depth > MAX_BLOCK_DEPTH:
            raise Fault(body, f"blocks can nest at most {MAX_BLOCK_DEPTH:,} deep")
        with self.noting_faults():
            _check_order(body, depth)
        return [(rule, depth) for rule in reversed(body.children[:-1])]

    def _rule(self, node: Syntax, depth: int, yields: Yields) -> Rule:
        policy, token, _, *condition, ending = node.children
        tests = self.condition(condition[0]) if condition else ()
        name = token and self._rule_name(token)
        rule = Rule(tests, None, (), depth, name, False, self.comments_of(node), bool(policy))
        if ending.data == "body":
            return rule
        given, counts = ending.children
        if yields is Yields.TEXT and symbol_of(given) != "MISSING":
            rule = rule._replace(outcome=read_value(given, Kind.TEXT, "a block of text"))
        else:
            rule = rule._replace(outcome=self.outcome(given, yields))
        if counts is None:
            return rule
        return rule._replace(counts=self.counts(counts, yields), approximate="~" in counts.children)

    def _rule_name(self, token: Syntax) -> str:
        name = read_name(token)
        if not name or name.isdecimal():
            raise Fault(token, "a rule's name needs a letter, so that it is not taken for a number")
        if name in self.rule_names:
            raise Fault(token, f"another rule is named {token}; rename one")
        self.rule_names.add(name)
        return name

    def _test(self, node: Syntax) -> Test:
        if node.data == "comparison":
            return self._comparison(node)
        subject = self.subject(node.children[0])
        if node.data == "gap":
            return Test(subject.name, Op.MISSING if node.children[1] == "missing" else Op.PRESENT)
        _, negated, values, or_missing = node.children
        members = tuple(self.member(value, subject) for value in values.children[1:])
        return Test(subject.name, Op.NOT_IN if negated else Op.IN, members, bool(or_missing))

    def _comparison(self, node: Syntax) -> Test:
        left, sign, right, second_sign, last, or_missing = node.children
        if is_name(left) and last is None:
            name, sides = left, [(_OPS[sign], right)]
        elif is_name(right):
            name, sides = right, [(_MIRRORED[_OPS[sign]], left)]
            if last is not None:
                sides = sorted([*sides, (_OPS[second_sign], last)], key=lambda side: -side[0])
        else:
            examples = "age < 21 or 21 <= age <= 30"
            raise Fault(node, f"a test compares a name with a value, as in {examples}")
        subject, (ops, ends) = self.subject(name), zip(*sides)
        if last is not None and ops not in RANGE_BY_SIDES:
            raise Fault(sign, "both signs of a range point the same way, as in 21 <= age <= 30")
        if is_name(ends[0]) and read_name(ends[0]) in self.subjects and subject.kind != "text":
            example = f"let gap = {left} - {right}"
            raise Fault(node, f"to compare two values, test their difference: {example}")
        if not ops[0].is_cut:
            return Test(subject.name, ops[0], self.member(ends[0], subject), bool(or_missing))
        if subject.order:
            example = f"{name} in {{...}}"
            raise Fault(sign, f"{name} is text; list the values that you mean, as in {example}")
        if subject.kind in (Kind.TEXT, Kind.BOOLEAN):
            raise Fault(sign, f"{name} is {subject.kind}, which has no order; use ==, != or in")
        cuts = tuple(read_value(end, subject.kind, name_text(subject.name)) for end in ends)
        op, operand = (ops[0], cuts[0]) if last is None else (RANGE_BY_SIDES[ops], cuts)
        return Test(subject.name, op, operand, bool(or_missing))

    def _per_class(self, pairs: list[Syntax], what: str, signed: bool) -> tuple[float, ...]:
        numbers = [0.0] * self.output.n_classes
        for label, number in self.by_class(pairs).items():
            numbers[label] = read_finite(number, what, signed=signed)
        return tuple(numbers)


def _check_order(body: Syntax, depth: int) -> None:
    """Policy comes first, and one `else` last."""
    *rules, closing = body.children
    keywords = [rule.children[2] for rule in rules]
    if "else" not in keywords:
        raise Fault(closing, 'end this block with an "else", so that every row gets an answer')
    if (after := keywords.index("else") + 1) < len(rules):
        raise Fault(rules[after], 'no row gets past the "else"; move this rule above it')
    for n, rule in enumerate(rule for rule in rules if rule.children[0]):
        if depth:
            raise Fault(rule, "only an outermost rule is marked as policy; move the word there")
        if rule is rules[-1]:
            raise Fault(rule, 'an "else" cannot be policy; remove the word')
        if rule is not rules[n]:
            remedy = 'write "policy" before this rule, or move it down'
            raise Fault(rules[n], f"policy rules come first; {remedy}")
