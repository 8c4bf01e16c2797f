"""A block of rules as the body of a Python function."""

from collections.abc import Iterator, Sequence

from rulekit.export.branches import OPPOSITE, If, branches
from rulekit.export.python.scope import Scope, Variable
from rulekit.export.python.spelling import INDENT, WIDTH
from rulekit.language.block import Block
from rulekit.language.printer import SYMBOLS
from rulekit.language.rules import CUT_OPS, RANGE_OPS, Op, Test
from rulekit.language.values import Kind


class BlockWriter:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._texts: dict[Test, str] = {}  # the blocks of an ensemble repeat each other's tests

    def lines(self, block: Block, outcomes: Sequence[str], lazy: bool = False) -> Iterator[str]:
        """`outcomes` holds what each outcome returns.

        If `lazy`, the lines go inside a `try`, and each path reads the inputs that it tests.
        """
        read_at: dict[str, int] = {}  # the depth at which this path read each input
        for statement in branches(self.scope.program, block):
            depth = statement.depth + 1 + lazy
            indent = INDENT * depth
            if lazy and isinstance(statement, If):
                yield from self._reading(statement, depth, read_at)
            if isinstance(statement, If):
                yield self._condition(statement, indent)
            elif len(line := f"{indent}return {outcomes[statement.outcome]}") <= WIDTH:
                yield line
            else:
                yield f"{indent}return (\n{indent}{INDENT}{outcomes[statement.outcome]}\n{indent})"

    def _reading(self, statement: If, depth: int, read_at: dict[str, int]) -> Iterator[str]:
        while read_at and next(reversed(read_at.values())) > depth:
            read_at.popitem()
        for test in statement.tests:
            if test.subject not in read_at:
                read_at[test.subject], item = depth, self.scope.program.subject(test.subject)
                yield self.scope.fetching(item, depth)
                yield from self.scope.checking(item, depth)

    def _condition(self, statement: If, indent: str) -> str:
        tests = [self._texts.get(test) or self._test(test) for test in statement.tests]
        if len(tests) > 1:
            tests = [
                f"({text})" if self._has_or(test) else text
                for test, text in zip(statement.tests, tests)
            ]
        text = " and ".join(tests)
        line = f"{indent}if not ({text}):" if statement.negated else f"{indent}if {text}:"
        if len(line) <= WIDTH:
            return line
        inner = indent + INDENT + f"\n{indent}{INDENT}and ".join(tests)
        return f"{indent}if {'not ' * statement.negated}(\n{inner}\n{indent}):"

    def _has_or(self, test: Test) -> bool:
        return self._texts[test].endswith(f" or {_gap(self.scope.variables[test.subject])}")

    def _test(self, test: Test) -> str:
        variable = self.scope.variables[test.subject]
        if variable.kind is Kind.BOOLEAN:
            text = _boolean_test(test, variable)
        elif test.op >= Op.MISSING:
            text = _gap(variable) if test.op == Op.MISSING else _no_gap(variable)
        elif test.op >= Op.EQ:
            text = self._match(test, variable)
        else:
            text = self._comparison(test, variable)
        self._texts[test] = text
        return text

    def _comparison(self, test: Test, variable: Variable) -> str:
        """NaN fails every comparison, so it passes the negation of the opposite one."""
        name, kind, may_be_missing = variable
        takes_gap = test.or_missing and may_be_missing
        if test.op in CUT_OPS:
            symbol = SYMBOLS[OPPOSITE[test.op] if takes_gap else test.op]
            return f"{'not ' * takes_gap}{name} {symbol} {self.scope.value(kind, test.operand)}"
        low, high = (self.scope.value(kind, end) for end in test.operand)
        above, below = (SYMBOLS[side] for side in RANGE_OPS[test.op])
        text = f"{low} {above.replace('>', '<')} {name} {below} {high}"
        return f"{text} or {_gap(variable)}" if takes_gap else text

    def _match(self, test: Test, variable: Variable) -> str:
        name, kind, may_be_missing = variable
        wanted = test.op in (Op.EQ, Op.IN)
        values = dict.fromkeys(test.operand) if test.op >= Op.IN else [test.operand]
        items = [self.scope.value(kind, value) for value in values]
        # Left alone, a gap equals no value.
        goes_astray = may_be_missing and test.or_missing == wanted
        if goes_astray and kind is Kind.TEXT:
            items.append("None")
        if len(items) == 1:
            text = f"{name} {'==' if wanted else '!='} {items[0]}"
        else:
            text = f"{name} {'in' if wanted else 'not in'} {self.scope.set_of(items)}"
        if not goes_astray or kind is Kind.TEXT:
            return text
        return f"{text} or {_gap(variable)}" if wanted else f"{text} and {_no_gap(variable)}"


def _boolean_test(test: Test, variable: Variable) -> str:
    possible = [False, True, None] if variable.may_be_missing else [False, True]
    passing = [value for value in possible if test.holds(value)]
    failing = [value for value in possible if value not in passing]
    if len(passing) == 1:
        return f"{variable.name} is {passing[0]}"
    if len(failing) == 1:
        return f"{variable.name} is not {failing[0]}"
    return f"{variable.name} {'in' if passing else 'not in'} (False, True, None)"


def _gap(variable: Variable) -> str:
    name = variable.name
    return f"{name} is None" if variable.kind is Kind.TEXT else f"math.isnan({name})"


def _no_gap(variable: Variable) -> str:
    return f"{variable.name} is not None" if variable.kind is Kind.TEXT else f"not {_gap(variable)}"
