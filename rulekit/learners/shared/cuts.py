"""Cuts with few digits between pairs of values, compiled because a forest has millions."""

import numpy as np

from rulekit.kernels import helper, kernel
from rulekit.rounding import round_cut

# How far a cut may lie from the midpoint to save digits, as a share of the gap.
LEEWAY = 0.001

_round_cut = helper(round_cut)


def short_cuts(low: np.ndarray, high: np.ndarray, whole: bool = False) -> np.ndarray:
    """For each pair `low < high`, the midpoint with no needless digits: `low <= cut < high`.

    `whole` asks for whole numbers, as the days of a date are.
    """
    low, high = np.array(low, np.float64, ndmin=1), np.array(high, np.float64, ndmin=1)
    if whole:
        return np.floor((low + high) / 2)
    return roundest_cuts(low, high, 0.5 - LEEWAY, 0.5 + LEEWAY)


def roundest_cuts(low: np.ndarray, high: np.ndarray, first: float, last: float) -> np.ndarray:
    """`round_cut` for each pair of doubles."""
    cuts = np.empty_like(low)
    _round_each(low, high, first, last, cuts)
    # numba rounds through a power of ten, which is inexact past 1e22. Python's `round` is exact.
    size = np.abs(cuts)
    for i in ((size > 1e15) | ((size < 1e-7) & (size > 0))).nonzero()[0].tolist():
        cuts[i] = round_cut(low.item(i), high.item(i), first, last)
    return cuts


@kernel
def _round_each(
    low: np.ndarray, high: np.ndarray, first: float, last: float, cuts: np.ndarray
) -> None:
    for i in range(len(cuts)):
        cuts[i] = _round_cut(low[i], high[i], first, last)
