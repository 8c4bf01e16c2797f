"""FEEL calculates in decimals, and rules in doubles. Refuse a test that could tell them apart."""

import math
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

from rulekit.errors import UnsupportedError
from rulekit.language.block import Block
from rulekit.language.expressions import (
    PROBABILITY,
    Call,
    Chain,
    Expression,
    Name,
    Number,
    PerClass,
    Pick,
)
from rulekit.language.program import Let, Predict, Program
from rulekit.language.rules import constants_of
from rulekit.language.values import Kind
from rulekit.wording import quoted

_ROUNDED = ("exp", "log", "sigmoid", "tanh", "softmax")


class _Numbers(NamedTuple):
    """What is known of the values that an expression can have."""

    largest: float = math.inf
    places: float = math.inf  # each is a multiple of ten to the minus this
    is_binary: bool = False  # made of halves, quarters and so on, which doubles add exactly
    is_alike: bool = False  # the decimal is the one that the double is written as
    is_rounded: bool = False  # by exp or log, whose last digit differs between any two engines

    def has_digits(self, most: int) -> bool:
        return self.places < most and self.largest * 10**self.places < 10**most

    def is_safe_at(self, cut: float) -> bool:
        if self.is_alike or self.is_rounded:
            return True
        return self.has_digits(10) and (
            abs(cut) > self.largest + 1 or abs(math.remainder(cut * 10**self.places, 1)) > 0.01
        )


def check_decimals(program: Program) -> None:
    known: dict[str, _Numbers] = {
        item.name: _Numbers(is_alike=True) if item.kind is Kind.NUMBER else _written([3e6])
        for item in program.inputs
    }

    def follow(steps: Iterable[object]) -> None:
        for step in steps:
            if isinstance(step, Let):
                known[step.name] = _of(step.expression, known)
            elif isinstance(step, Block):
                known[step.name or ""] = _written(step.values.flat)

    follow(program.steps)
    result, shares = program.result, _Numbers(is_alike=True)
    if isinstance(result, Predict):
        answer = _of(result.scores, known)
        if program.output.classes and not (answer.is_alike or answer.is_rounded):
            raise _refusal("a tie between the scores of the predict line")
        answer = _either([answer, _written([result.fallback])])
        shares = _of(result.probabilities, known) if result.probabilities else shares
    else:
        answer = _written(result.values.flat)
        shares = _Numbers(is_rounded=known[result.score].is_rounded) if result.score else shares
    known[PROBABILITY] = shares
    known.setdefault(program.output.name, _written([]) if program.output.classes else answer)
    follow(program.later_steps)
    for test in program.tests_on(known.keys() - {item.name for item in program.inputs}):
        for cut in constants_of(test):
            if not known[test.subject].is_safe_at(cut):
                raise _refusal(f"the test of {quoted(test.subject)} at {cut:.15g}")


def _refusal(what: str) -> UnsupportedError:
    return UnsupportedError(
        f"DMN calculates in decimals, so {what} could go the other way; add whole numbers, put "
        "the cut between two possible totals, or work the value out beforehand as an input"
    )


def _written(numbers: Iterable[float]) -> _Numbers:
    decimals = {n: Decimal(repr(n)).normalize() for n in map(float, numbers) if math.isfinite(n)}
    places = max([0, *(-int(own.as_tuple().exponent) for own in decimals.values())])
    is_binary = all(Decimal(n) == own for n, own in decimals.items())
    return _Numbers(max(map(abs, decimals), default=0), places, is_binary, True)


def _either(parts: list[_Numbers]) -> _Numbers:
    largest, places, binary, alike, rounded = zip(*parts)
    return _Numbers(max(largest), max(places), all(binary), all(alike), any(rounded))


def _of(expression: Expression, known: dict[str, _Numbers]) -> _Numbers:
    match expression:
        case Number(value):
            return _written([value])
        case Name(name):
            return known[name]
        case Pick(operand):
            return _of(operand, known)
    parts = [_of(operand, known) for operand in expression.operands]
    found = _either(parts)
    match expression:
        case PerClass() | Call("-" | "abs" | "min" | "max" | "coalesce"):
            return found
        case Chain("/", (_, Number(by))) if by in (2, 4, 5, *(10**n for n in range(10))):
            is_alike = parts[0].is_binary and parts[0].has_digits(13)
            return _Numbers(is_alike=is_alike, is_rounded=found.is_rounded)
        case Chain(operators) if "/" not in operators:
            is_product = "*" in operators
            largest = (math.prod if is_product else sum)(max(1, part.largest) for part in parts)
            places = (sum if is_product else max)(part.places for part in parts)
            found = found._replace(largest=largest, places=places)
            is_exact = found.is_binary and found.has_digits(15)
            return found._replace(is_binary=is_exact, is_alike=is_exact)
    is_rounded = isinstance(expression, Call) and expression.function in _ROUNDED
    return _Numbers(is_rounded=is_rounded or found.is_rounded)
