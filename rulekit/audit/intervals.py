"""Bound a circuit's nodes on a pair of rows: each number's range, and its change between them.

Ranges come from the circuit's own interval arithmetic. This module adds the change, which allows
for rounding but keeps a known sign.
"""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from rulekit.language.expressions import EXP_HIGHEST
from rulekit.passes.circuit import LARGEST, Do, Node, operate, value_range

_ROUNDING = 4 * sys.float_info.epsilon
# The functions that never fall, and where each is defined.
_DOMAINS = {
    Do.SQRT: (0.0, LARGEST),
    Do.LOG: (math.ulp(0.0), LARGEST),
    Do.EXP: (-LARGEST, EXP_HIGHEST),
}

Span = tuple[float, float]


class Missing(IntEnum):
    """On which of the two rows a number may be missing."""

    NEITHER = 0
    BOTH = 1
    EITHER = 2


class Interval(NamedTuple):
    low: float  # on either row, where the number is not missing
    high: float
    change: Span = (0.0, 0.0)  # from the first row to the second, where both have the number
    missing: Missing = Missing.NEITHER
    is_whole: bool = False  # sums of whole numbers are not rounded

    @property
    def moves(self) -> bool:
        return any(self.change) or self.missing is Missing.EITHER

    @property
    def is_absent(self) -> bool:
        return self.low > self.high


ABSENT = Interval(math.inf, -math.inf, missing=Missing.BOTH)
# Bounds a node, given bounds on its operands.
Transfer = Callable[[Sequence[Interval]], Interval]


def unknown(moves: bool) -> Interval:
    if moves:
        return Interval(-LARGEST, LARGEST, (-math.inf, math.inf), Missing.EITHER)
    return Interval(-LARGEST, LARGEST, missing=Missing.BOTH)


def transfer_for(
    nodes: Sequence[Node], links: Mapping[int, tuple[tuple[int, ...], int]], position: int
) -> tuple[Transfer, tuple[int, ...]]:
    """How to bound an arithmetic node, and from which nodes.

    A vote, a share, a softmax and a sigmoid are bounded as a whole. Node by node, the bounds would
    forget that a numerator and its divisor move together.
    """
    node = nodes[position]
    if node.do in (Do.DIVIDE, Do.EQUALS) and position in links:
        scores, label = links[position]
        is_share = node.operands[0] == scores[label]
        whole = _vote if node.do is Do.EQUALS else _share if is_share else _softmax
        return partial(_unless_absent, partial(whole, label)), scores
    if node.do is Do.DIVIDE:
        one, divisor = (nodes[operand] for operand in node.operands)
        if one.low == one.high == 1 and divisor.do is Do.SUM:
            first, power, *others = divisor.operands
            if first == node.operands[0] and nodes[power].do is Do.EXP and not others:
                return partial(_unless_absent, _sigmoid), (*node.operands, *nodes[power].operands)
    if node.do in _TAKING_MISSING:
        return _TAKING_MISSING[node.do], node.operands
    return partial(_unless_absent, partial(_operation, node)), node.operands


def _unless_absent(transfer: Transfer, operands: Sequence[Interval]) -> Interval:
    return ABSENT if any(x.low > x.high for x in operands) else transfer(operands)


def _operation(node: Node, operands: Sequence[Interval]) -> Interval:
    if node.do is Do.CONSTANT:
        return Interval(node.low, node.high, is_whole=node.low.is_integer())
    if node.do is Do.EQUALS:
        return _equals(operands[0], node.detail)
    if node.do is Do.HIGHEST:
        return _highest(operands)
    if node.do in _DOMAINS:
        return _increasing(node, operands[0])
    return _arithmetic(node.do, operands)


def _arithmetic(do: Do, operands: Sequence[Interval]) -> Interval:
    low, high, may_fail = value_range(do, operands, None)
    a, b = operands[0], operands[-1]
    if may_fail:  # the divisor may be 0
        return ABSENT if b.low == b.high else unknown(a.moves or b.moves)
    is_whole = do is not Do.DIVIDE and all(x.is_whole for x in operands) and max(-low, high) < 2**52
    error = 0.0 if is_whole else _ROUNDING * max(-low, high)
    match do:
        case Do.SUM:
            change = _change_of_sum(operands)
        case Do.MULTIPLY:
            change = _plus(_times(a[:2], b.change), _times(b[:2], a.change), error)
        case Do.DIVIDE:
            inverse = 1 / b.low, 1 / b.high
            through_b = _times(_times(a[:2], _times(inverse, inverse)), _minus(b.change))
            change = _plus(_times(inverse, a.change), through_b, error)
        case Do.NEGATE:
            change = _minus(a.change)
        case Do.ABS:
            signs = (a.high > 0, a.change), (a.low < 0, _minus(a.change))
            change = _hull([change for is_possible, change in signs if is_possible] or [a.change])
        case _:
            # The minimum or maximum follows an operand that no other can pass, if there is one.
            ends = [x[:2] if do is Do.MAX else _minus(x[:2]) for x in operands]
            best = max(range(len(ends)), key=ends.__getitem__)
            is_clear = all(ends[best][0] >= e[1] for i, e in enumerate(ends) if i != best)
            change = operands[best].change if is_clear else _hull([x.change for x in operands])
    return _result(low, high, change, operands, is_whole=is_whole)


def _result(
    low: float,
    high: float,
    change: Span,
    operands: Sequence[Interval],
    may_fail: bool = False,
    is_whole: bool = False,
) -> Interval:
    """A number that is missing where an operand is, and where it overflows."""
    missing = max(x.missing for x in operands)
    if may_fail or max(-low, high) > LARGEST:
        missing = max(missing, Missing.EITHER if any(x.moves for x in operands) else Missing.BOTH)
        low, high = min(max(low, -LARGEST), LARGEST), max(min(high, LARGEST), -LARGEST)
    change = max(change[0], low - high), min(change[1], high - low)
    return Interval(low, high, change, missing, is_whole)


def _plus(a: Span, b: Span, error: float) -> Span:
    """The sum of two changes. Rounding never reverses an order, so a shared sign is kept."""
    least, most = min(a[0] + b[0], LARGEST) - error, max(a[1] + b[1], -LARGEST) + error
    return (
        max(least, 0.0) if a[0] >= 0 and b[0] >= 0 else least,
        min(most, 0.0) if a[1] <= 0 and b[1] <= 0 else most,
    )


def _change_of_sum(terms: Sequence[Interval]) -> Span:
    change, size, is_whole = (0.0, 0.0), 0.0, True
    for term in terms:
        size += max(-term.low, term.high)
        is_whole = is_whole and term.is_whole and size < 2**52
        change = _plus(change, term.change, 0.0 if is_whole else _ROUNDING * size)
    return change


def _minus(span: Span) -> Span:
    return -span[1], -span[0]


def _times(a: Span, b: Span) -> Span:
    """The product of two spans. It keeps its sign where it underflows."""
    products = [
        (x * y or math.copysign(math.ulp(0.0), x * y)) if x and y else 0.0 for x in a for y in b
    ]
    return min(products), max(products)


def _hull(spans: Sequence[Span]) -> Span:
    return min(span[0] for span in spans), max(span[1] for span in spans)


def _same_sign(change: Span) -> Span:
    """The change in any function that never falls."""
    return _times((0.0, math.inf), change)


def _lead(ours: Interval, theirs: Interval) -> Interval:
    return _arithmetic(Do.SUM, [ours, _arithmetic(Do.NEGATE, [theirs])])


def _increasing(node: Node, x: Interval) -> Interval:
    """The circuit's own range allows for other engines' rounding, so this one is computed."""
    first, last = _DOMAINS[node.do]
    ends = max(x.low, first), min(x.high, last)
    if ends[0] > ends[1]:
        return ABSENT
    low, high = np.asarray(operate(node, [np.array(ends)])).tolist()
    return _result(low, high, _same_sign(x.change), [x], may_fail=ends != x[:2])


def _equals(x: Interval, number: float) -> Interval:
    # Being equal to the top of its range rises with a number, and to the bottom falls.
    rising, falling = _same_sign(x.change), _minus(_same_sign(x.change))
    change = (
        rising if number == x.high else falling if number == x.low else _hull([rising, falling])
    )
    low, high = float(x.low == x.high == number), float(x.low <= number <= x.high)
    return _result(low, high, change, [x], is_whole=True)


def _vote(label: int, scores: Sequence[Interval]) -> Interval:
    """1 if a class has the highest score, and else 0. The first wins a tie."""
    ours = scores[label]
    rivals = [(other < label, score) for other, score in enumerate(scores) if other != label]
    wins = all(ours.low > s.high if first else ours.low >= s.high for first, s in rivals)
    loses = any(ours.high <= s.low if first else ours.high < s.low for first, s in rivals)
    leads = [] if wins or loses else [_lead(ours, score).change for _, score in rivals]
    change = _same_sign(_hull([(0.0, 0.0), *leads]))
    return _result(float(wins), float(not loses), change, scores, is_whole=True)


def _highest(scores: Sequence[Interval]) -> Interval:
    """The winner moves to a later class only if that gains on an earlier one."""
    winners = [label for label in range(len(scores)) if _vote(label, scores).high]
    leads = [_lead(scores[b], scores[a]).change for a, b in combinations(winners, 2)]
    change = _same_sign(_hull([(0.0, 0.0), *leads]))
    return _result(winners[0], winners[-1], change, scores, is_whole=True)


def _sigmoid(operands: Sequence[Interval]) -> Interval:
    """`1 / (1 + exp(x))`, from its numerator, its divisor and x."""
    low, high, _ = value_range(Do.DIVIDE, operands[:2], None)
    change = _plus(_times((-0.25, 0.0), operands[2].change), (0.0, 0.0), _ROUNDING)
    return _result(low, high, change, operands)


def _share(label: int, scores: Sequence[Interval]) -> Interval:
    """A share of positive scores rises with its own score, and falls with the others."""
    ours, total = scores[label], _arithmetic(Do.SUM, scores)
    if total.low <= 0 or any(score.low < 0 for score in scores):
        return _arithmetic(Do.DIVIDE, [ours, total])
    rest = _arithmetic(
        Do.SUM, [Interval(0, 0, is_whole=True), *scores[:label], *scores[label + 1 :]]
    )
    low = ours.low / (ours.low + rest.high) if ours.low else 0.0
    high = ours.high / (ours.high + rest.low) if ours.high else 0.0
    slope = 0.0, 1 / total.low
    change = _plus(_times(slope, ours.change), _times(slope, _minus(rest.change)), _ROUNDING)
    return _probability(low, high, change, [total])


def _softmax(label: int, scores: Sequence[Interval]) -> Interval:
    def share(leads: list[float]) -> float:
        if min(leads, default=0.0) < -EXP_HIGHEST:
            return 0.0
        return 1 / (1 + sum(math.exp(-lead) for lead in leads))

    leads = [_lead(scores[label], score) for other, score in enumerate(scores) if other != label]
    low, high = share([x.low for x in leads]), share([x.high for x in leads])
    change = 0.0, 0.0
    for lead in leads:
        change = _plus(change, _times((0.0, 0.25), lead.change), _ROUNDING)
    return _probability(low, high, change, [*leads, *scores])


def _probability(low: float, high: float, change: Span, sources: Sequence[Interval]) -> Interval:
    """Bounds that were not worked out in the circuit's order leave room for its rounding."""
    return _result(max(low - 1e-12, 0.0), min(high + 1e-12, 1.0), change, sources)


def _gap(operands: Sequence[Interval]) -> Interval:
    missing, is_certain = max(x.missing for x in operands), any(x.is_absent for x in operands)
    reach = float(missing is Missing.EITHER and not is_certain)
    return Interval(float(is_certain), float(bool(missing)), (-reach, reach), is_whole=True)


def _choose(operands: Sequence[Interval]) -> Interval:
    flag, a, b = operands
    if flag.low == flag.high:
        return a if flag.low else b
    if a.is_absent or b.is_absent:
        return unknown(flag.moves or a.moves or b.moves)
    low, high, _ = value_range(Do.CHOOSE, operands, None)
    change = (low - high, high - low) if flag.moves else _hull([a.change, b.change])
    return _result(low, high, change, [a, b], is_whole=a.is_whole and b.is_whole)


def _coalesce(operands: Sequence[Interval]) -> Interval:
    a, b = operands
    if a.is_absent or b.is_absent or not a.missing:
        return b if a.is_absent else a
    missing = max(a.missing, b.missing) if b.missing else Missing.NEITHER
    return _choose([_gap([a]), b, a])._replace(missing=missing)


_TAKING_MISSING: dict[Do, Transfer] = {Do.GAP: _gap, Do.CHOOSE: _choose, Do.COALESCE: _coalesce}
