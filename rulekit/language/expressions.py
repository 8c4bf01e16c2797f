"""Arithmetic. A value is a number, or scores: a number for each class."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True, slots=True)
class Number:
    value: float
    is_date: bool = False  # written as a date; the value is its day number


@dataclass(frozen=True, slots=True)
class Name:
    """An input, a `let`, a named block or a table of examples."""

    name: str


@dataclass(frozen=True, slots=True)
class Chain:
    """`a + b - c` or `a * b / c`, worked from left to right. Flat, however long."""

    operators: str  # all of "+-" or all of "*/", one fewer than the operands
    operands: tuple["Expression", ...]


@dataclass(frozen=True, slots=True)
class Call:
    function: str  # a key of FUNCTIONS; negation is the function "-"
    operands: tuple["Expression", ...]


@dataclass(frozen=True, slots=True)
class PerClass:
    """`{"good": a, "bad": b}`: scores from numbers, in the order of the output's classes."""

    operands: tuple["Expression", ...]


@dataclass(frozen=True, slots=True)
class Pick:
    """`scores["bad"]`: one class's number."""

    operand: "Expression"
    label: int


Expression = Number | Name | Chain | Call | PerClass | Pick


class Signature(NamedTuple):
    arity: int
    needs_scores: bool = False  # the others work on a number, or on each class's number


FUNCTIONS = {
    **dict.fromkeys(("-", "abs", "sqrt", "exp", "log", "sigmoid", "tanh"), Signature(1)),
    **dict.fromkeys(("min", "max", "coalesce"), Signature(2)),
    **dict.fromkeys(("total", "share", "softmax", "vote"), Signature(1, needs_scores=True)),
}

# `probability("bad")` picks from the probabilities, whose name no file can hold.
PROBABILITY = "\ud800"

# exp is 0 below the first and missing above the second, so that no engine has to raise.
EXP_LOWEST, EXP_HIGHEST = -700.0, 700.0


def sum_of(terms: Sequence[Expression]) -> Expression:
    return terms[0] if len(terms) == 1 else Chain("+" * (len(terms) - 1), tuple(terms))


def is_scores(expression: Expression, score_steps: Container[str]) -> bool:
    """Whether it has a number for each class, given the names that have."""
    match expression:
        case Name(name):
            return name in score_steps
        case Number() | Pick() | Call("total"):
            return False
        case PerClass():
            return True
    return any(is_scores(operand, score_steps) for operand in expression.operands)


def names_in(expression: Expression, but_votes: bool = False) -> Iterator[str]:
    pending = [expression]
    while pending:
        match part := pending.pop():
            case Name():
                yield part.name
            case Number():
                pass
            case Call("vote", (Name(),)) if but_votes:
                pass
            case Pick():
                pending.append(part.operand)
            case _:
                pending.extend(reversed(part.operands))
