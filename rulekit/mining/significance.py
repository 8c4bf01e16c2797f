"""The tests of a rule against a generalisation, as logarithms of one-sided p-values."""

import math

import numpy as np

from rulekit.kernels import helper, inlined
from rulekit.learners.shared.bitsets import lowest_bit

Moments = tuple[float, float, float, float]  # sum, sum of squares, least and greatest


def standard_scores(values: np.ndarray) -> np.ndarray:
    """The values, and below them their ranks, each with mean 0 and variance 1."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    both = np.array([values / abs(values).max(), (counts.cumsum() - counts / 2)[codes]])
    return (both - both.mean(axis=1, keepdims=True)) / both.std(axis=1, keepdims=True)


@inlined
def log_choose(logs: np.ndarray, n: int, k: int) -> float:
    return logs[n] - logs[k] - logs[n - k]


@helper
def fisher(
    logs: np.ndarray, hits: int, rows: int, all_hits: int, all_rows: int, critical: float
) -> float:
    """Fisher's exact test that some of the rows have more than their share of the hits.

    Past `critical` it stops early, with some value that is past it too.
    """
    a, b, c = hits, rows - hits, all_hits - hits
    d = all_rows - rows - c
    is_above = a * d > b * c
    if not is_above:
        if a == 0 or d == 0 or critical < -2:
            return 0.0
        a, b, c, d = b + 1, a - 1, d - 1, c + 1  # sum the other tail, which is the short one
    first = log_choose(logs, a + c, a) + log_choose(logs, b + d, b)
    first -= log_choose(logs, all_rows, rows)
    if first > critical and is_above:
        return first
    term = total = 1.0
    while term > 1e-9 * total:
        a, d = a + 1, d + 1
        term *= (b * c) / (a * d)
        b, c = b - 1, c - 1
        total += term
    return first + math.log(total) if is_above else math.log1p(-math.exp(first) * total)


@helper
def moments(rows: np.ndarray, values: np.ndarray) -> Moments:
    total, squares, low, high = 0.0, 0.0, np.inf, -np.inf
    for w in range(len(rows)):
        word = rows[w]
        while word:
            value = values[64 * w + lowest_bit(word)]
            total, squares = total + value, squares + value * value
            low, high = min(low, value), max(high, value)
            word &= word - 1
    return total, squares, low, high


@helper
def bennett(
    logs: np.ndarray, total: float, rows: int, population: Moments, all_rows: int, sign: float
) -> float:
    """An upper bound on the permutation test that some rows' total is high or, by -1, low.

    Unlike a t-test it holds far out in the tail, however skewed the values are. It is Bennett's
    inequality for rows drawn independently, over the chance that the draw has the right size.
    """
    all_total, squares, low, high = population
    mean, share = all_total / all_rows, rows / all_rows
    excess = sign * (total - rows * mean)
    variance = share * (1 - share) * (squares - all_total * mean)
    if excess <= 0 or variance <= 0 or low == high:
        return 0.0
    up, down = (high - mean, mean - low) if sign > 0 else (mean - low, high - mean)
    step = max((1 - share) * up, share * down)
    u = step * excess / variance
    size = log_choose(logs, all_rows, rows)
    size += rows * math.log(share) + (all_rows - rows) * math.log1p(-share)
    return min(0.0, -variance / (step * step) * ((1 + u) * math.log1p(u) - u) - size)
