"""The lowered form of a program: a list of operations on single numbers.

Scores, votes, functions such as softmax, and the answer with its fallbacks are spelled out in it,
so each back end needs only the few operations below. An operation gives missing if an operand is
missing (but COALESCE, GAP and CHOOSE) or if its result is not finite.
"""

import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import reduce
from operator import add, mul, truediv
from typing import Any, NamedTuple, Protocol

import numpy as np

from rulekit.language.expressions import EXP_HIGHEST, EXP_LOWEST
from rulekit.language.program import Input
from rulekit.passes.blocks import LoweredBlock

LARGEST = sys.float_info.max

Numbers = np.ndarray | np.float64  # a node's value in each row, or the one that it has in all


class Do(IntEnum):
    """What a node does. The comments give its `detail`."""

    CONSTANT = 0  # the number
    INPUT = auto()  # a name: its value, or else its default; infinity is missing
    MATCH = auto()  # a LoweredBlock: the index of the outcome that fires
    LOOKUP = auto()  # an array: its entry at the operand, a MATCH
    COMPARE = auto()  # an Examples table: its value, a vector that only COLUMN reads
    COLUMN = auto()  # an index into the operand, a COMPARE
    SUM = auto()  # of two or more operands, from left to right; a - b is a + NEGATE(b)
    MULTIPLY = auto()
    DIVIDE = auto()  # missing if the divisor is 0
    NEGATE = auto()
    ABS = auto()
    SQRT = auto()  # missing below 0
    EXP = auto()  # 0 below EXP_LOWEST, missing above EXP_HIGHEST
    LOG = auto()  # missing at 0 and below
    MIN = auto()  # of two or more operands
    MAX = auto()  # of two or more operands
    COALESCE = auto()  # the first operand, or the second if that is missing
    HIGHEST = auto()  # the position of the largest operand, the first on a tie
    EQUALS = auto()  # a number: 1 if the operand equals it, else 0
    GAP = auto()  # 1 if any of the operands is missing, else 0
    CHOOSE = auto()  # the second operand if the first, which is 0 or 1, is 1; or else the third


_NEVER_MISSING = (Do.MATCH, Do.COMPARE, Do.GAP)


class Node(NamedTuple):
    """Operands are positions of earlier nodes.

    The operands of MATCH and COMPARE are the steps among their subjects (`Circuit.named` says
    which is which); they read inputs directly. The last four fields are proven facts that let a
    back end leave out guards.
    """

    do: Do
    operands: tuple[int, ...]
    detail: Any
    low: float
    high: float
    may_be_missing: bool
    may_overflow: bool

    @property
    def block(self) -> LoweredBlock:
        """What a MATCH runs."""
        assert isinstance(self.detail, LoweredBlock)
        return self.detail


class AnswerNodes(NamedTuple):
    """The nodes of a row's answer. Fallbacks are worked in, so none of them is ever missing.

    Where `abstains` is 1 the others do not count: the row's rule is the last of the program's
    `outcome_names`, and all else about it is missing, its emitted numbers and reasons too.
    """

    abstains: int | None
    outcome: int  # an index into `program.outcome_names`: the MATCH of a result that is a block
    prediction: int  # the index of a class, or a regressor's number
    probabilities: tuple[int, ...]


@dataclass(frozen=True)
class Circuit:
    nodes: Sequence[Node]
    inputs: tuple[Input, ...]  # those that the answer or an emitted number depends on
    answer: AnswerNodes
    emitted: Mapping[str, int]  # the named values that were asked for; text is an index
    named: dict[str, tuple[int, ...]]  # each step's node, or one for each class
    result: tuple[int, ...]  # the predict line's scores, or the MATCH of the last block
    probabilities: tuple[int, ...]  # before any fallback
    matches: Mapping[str, int]  # the MATCH of each named block

    def needed_by(self, roots: Iterable[int], stop_at: Do | None = None) -> list[int]:
        """The nodes to compute for these, in order, less what only `stop_at` nodes need."""
        needed = set(roots)
        for position in range(max(needed, default=-1), -1, -1):
            if position in needed and self.nodes[position].do is not stop_at:
                needed.update(self.nodes[position].operands)
        return sorted(needed)


def node_with_bounds(do: Do, operands: tuple[int, ...], detail: object, nodes: list[Node]) -> Node:
    known, n_gaps = [], 0
    for operand in operands:
        known.append(node := nodes[operand])
        n_gaps += node.may_be_missing
    low, high, undefined = value_range(do, known, detail)
    may_overflow = not (low >= -LARGEST and high <= LARGEST)
    if may_overflow:
        low, high = (low if low > -LARGEST else -LARGEST), (high if high < LARGEST else LARGEST)
    inherited = n_gaps > (do is Do.COALESCE) and do not in _NEVER_MISSING
    may_be_missing = inherited or undefined or may_overflow
    return Node(do, operands, detail, low, high, may_be_missing, may_overflow)


class Bounded(Protocol):
    @property
    def low(self) -> float: ...

    @property
    def high(self) -> float: ...


def value_range(do: Do, operands: Sequence[Bounded], detail: Any) -> tuple[float, float, bool]:
    """Bounds on the result, and whether present operands can leave it undefined.

    Rounding is monotonic, so working on the bounds in the same order needs no margin.
    """
    lows, highs = [], []
    for operand in operands:
        lows.append(operand.low)
        highs.append(operand.high)
    match do:  # the commonest come first
        case Do.CONSTANT:
            return detail, detail, False
        case Do.SUM:
            return reduce(add, lows, 0.0), reduce(add, highs, 0.0), False
        case Do.NEGATE:
            return -highs[0], -lows[0], False
        case Do.DIVIDE if lows[1] <= 0 <= highs[1]:
            return -math.inf, math.inf, True
        case Do.MULTIPLY | Do.DIVIDE:
            join, (a, c), (b, d) = mul if do is Do.MULTIPLY else truediv, lows, highs
            corners = join(a, c), join(a, d), join(b, c), join(b, d)
            return min(corners), max(corners), False
        case Do.COALESCE | Do.COLUMN:
            return min(lows), max(highs), False
        case Do.INPUT:
            return -LARGEST, LARGEST, True
        case Do.MATCH:
            return 0.0, detail.n_outcomes - 1.0, False
        case Do.LOOKUP:
            return float(detail.min()), float(detail.max()), False
        case Do.COMPARE:
            # Only labels are bounded here, as a mean or a sum of numbers between 0 and 1.
            reach = float(len(detail.values)) if detail.yields == "label" else math.inf
            return -reach, reach, False
        case Do.ABS:
            return max(lows[0], -highs[0], 0.0), max(-lows[0], highs[0]), False
        case Do.SQRT:
            return 0.0, math.sqrt(max(highs[0], 0.0)), lows[0] < 0
        case Do.EXP:
            # Doubled, because engines round exp in their own ways.
            return 0.0, 2 * math.exp(min(highs[0], EXP_HIGHEST)), highs[0] > EXP_HIGHEST
        case Do.LOG:
            return -745.0, 710.0, lows[0] <= 0
        case Do.MIN:
            return min(lows), min(highs), False
        case Do.MAX:
            return max(lows), max(highs), False
        case Do.HIGHEST:
            return 0.0, len(operands) - 1.0, False
        case Do.CHOOSE:
            return min(lows[1:]), max(highs[1:]), False
        case Do.EQUALS | Do.GAP:
            return 0.0, 1.0, False


def operate(node: Node, operands: Iterable[Numbers]) -> Numbers:
    """The result of a node that does arithmetic, on numbers or on arrays. NaN is missing.

    Call it under `np.errstate(all="ignore")`.
    """
    if node.do in _FOLDS:
        result = reduce(_FOLDS[node.do], operands)
    elif node.do is Do.EQUALS:
        (x,) = operands
        result = (x == node.detail) + (x - x)
    else:
        result = _FUNCTIONS[node.do](*operands)
    return result + (result - result) if node.may_overflow and np.isinf(result).any() else result


def _each(function: Callable[[float], float], x: Numbers) -> np.ndarray:
    # numpy's own exp and log round differently from those of the other back ends.
    return np.fromiter(map(function, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


def _exp(x: Numbers) -> np.ndarray:
    powers = np.where(x <= EXP_HIGHEST, x == 0, np.nan)  # in a softmax, one score of each row is 0
    rest = (x >= EXP_LOWEST) & (powers == 0)
    powers[rest] = _each(math.exp, np.asarray(x)[rest])
    return powers


def _highest(*scores: Numbers) -> np.ndarray:
    best, place = scores[0], np.float64(0)
    for position, score in enumerate(scores[1:], 1):
        best, place = np.maximum(best, score), np.maximum(place, position * (score > best))
    return np.asarray(place + 0 * best)


_FOLDS: dict[Do, Callable[[Numbers, Numbers], Numbers]] = {
    Do.SUM: np.add,
    Do.MULTIPLY: np.multiply,
    Do.DIVIDE: np.divide,
    Do.MIN: np.minimum,
    Do.MAX: np.maximum,
}
_FUNCTIONS: dict[Do, Callable[..., Any]] = {
    Do.NEGATE: np.negative,
    Do.ABS: np.abs,
    Do.SQRT: np.sqrt,
    Do.EXP: _exp,
    Do.LOG: lambda x: _each(math.log, np.where(x > 0, x, np.nan)),
    Do.COALESCE: lambda a, b: np.where(gaps, b, a) if (gaps := np.isnan(a)).any() else a,
    Do.HIGHEST: _highest,
    Do.GAP: lambda *parts: reduce(np.logical_or, map(np.isnan, parts)) + 0.0,
    Do.CHOOSE: np.where,
}
