"""Impurity, and the scan that finds the best cut in a run of entries."""

import math
from typing import NamedTuple

import numpy as np

from rulekit.kernels import inlined
from rulekit.learners.trees.counter import Counter
from rulekit.learners.trees.splits import TIE, Splits, Tallies

ENTROPY, GINI, VARIANCE = 0, 1, 2
NO_CUT = -1

_CRITERIA = {"entropy": ENTROPY, "gini": GINI, "variance": VARIANCE}
_MAX_TABLE = 1 << 21


class Scoring(NamedTuple):
    criterion: int
    least: float  # the least weight in a branch
    table: np.ndarray  # x log x for the first whole numbers, if every weight is whole
    gaps_apart: bool = False  # score the known values alone, and discount the gain, as C4.5 does
    cut_penalty: bool = False
    least_share: float = 0.0  # at a cut, of the node's weight per class; it asks for 25 at most


def scoring_for(counter: Counter, roots: np.ndarray, criterion: str, least: float) -> Scoring:
    number = _CRITERIA["variance" if counter.schema.is_regression else criterion]
    size = roots.sum(axis=1).max() + 1 if counter.is_whole and number == ENTROPY else 0
    return Scoring(number, float(least), _xlogx_of(np.arange(min(size, _MAX_TABLE), dtype=float)))


def entropy_of(totals: np.ndarray) -> np.ndarray:
    """Each node's entropy, times its weight."""
    return _xlogx_of(totals.sum(axis=1)) - _xlogx_of(totals).sum(axis=1)


def _xlogx_of(values: np.ndarray) -> np.ndarray:
    return values * np.log2(np.where(values > 0, values, 1))


@inlined
def xlogx(x: float, table: np.ndarray) -> float:
    if x < len(table):
        return table[np.uint32(np.int32(x))] if len(table) else 0.0
    return x * math.log2(x) if x > 0 else 0.0


@inlined
def put_key(out: Splits, at: int, key: int, branch: int) -> int:
    """Write one key of a split, and return the place of the next."""
    out.key[at], out.branch[at] = key, branch
    return at + 1


@inlined
def load_totals(totals: np.ndarray, node: int, criterion: int, into: np.ndarray) -> float:
    """Copy a node's totals, and return its weight."""
    weight = 0.0
    for k in range(totals.shape[1]):
        into[k] = totals[node, k]
        weight += into[k]
    return into[0] if criterion == VARIANCE else weight


@inlined
def floor_of(least: float, weight: float) -> float:
    """The least weight in a branch, with an allowance for rounding in sums of weights."""
    return max(least - weight * 1e-12, weight * 1e-12)


@inlined
def best_cut(
    tallies: Tallies,
    start: int,
    stop: int,
    weight: float,
    least: float,
    how: Scoring,
    work: np.ndarray,
) -> tuple[float, int, float]:
    """The best entry to cut after: the fall in weighted impurity, the entry, the weight up to it.

    `work` has three rows, and the first holds the totals to divide. Any rows that they count
    beyond these entries stay on the right.
    """
    code, label = tallies.code[start:stop], tallies.label[start:stop]
    weights, table = tallies.weight[start:stop], how.table
    least = floor_of(least, weight)
    most, tie = weight - least, TIE * weight
    best, at, best_left, left = -np.inf, NO_CUT, 0.0, 0.0
    if how.criterion == ENTROPY:
        for k in range(work.shape[1]):
            work[1, k], work[2, k] = 0.0, xlogx(work[0, k], table)
        purity = xlogx(weight, table)
        for i in range(len(code) - 1):
            k = label[i]
            left += weights[i]
            work[1, k] = moved = work[1, k] + weights[i]
            term = xlogx(moved, table) + xlogx(work[0, k] - moved, table)
            purity += term - work[2, k]
            work[2, k] = term
            if code[i] != code[i + 1] and least <= left <= most:
                gain = purity - xlogx(left, table) - xlogx(weight - left, table)
                if gain > best + tie:
                    best, at, best_left = gain, i, left
    elif how.criterion == GINI:
        left_squares = right_squares = 0.0
        for k in range(work.shape[1]):
            work[1, k] = 0.0
            right_squares += work[0, k] * work[0, k]
        before = right_squares / weight
        for i in range(len(code) - 1):
            k, w = label[i], weights[i]
            left += w
            left_squares += w * (2 * work[1, k] + w)
            right_squares -= w * (2 * (work[0, k] - work[1, k]) - w)
            work[1, k] += w
            if code[i] != code[i + 1] and least <= left <= most:
                gain = left_squares / left + right_squares / (weight - left) - before
                if gain > best + tie:
                    best, at, best_left = gain, i, left
    else:
        amounts = tallies.amount[start:stop]
        mean, surplus = work[0, 1] / weight, 0.0
        # Means that differ by less than this differ by rounding alone.
        noise = abs(mean) * min(4e-16 * max(weight, len(code), 16), 1e-9)
        for i in range(len(code) - 1):
            left += weights[i]
            surplus += amounts[i] - mean * weights[i]
            if code[i] != code[i + 1] and least <= left <= most:
                gain = surplus * surplus * weight / (left * (weight - left))
                if gain > best * (1 + TIE) and abs(surplus) > noise * left:
                    best, at, best_left = gain, i, left
    return best, at if at == NO_CUT else start + at, best_left
