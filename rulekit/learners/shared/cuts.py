"""Choose the cut that a learner prints between two neighbouring values."""

import math
import sys

import numpy as np

from rulekit.kernels import kernel

# How far a cut may lie from the midpoint to save digits, as a share of the gap.
LEEWAY = 0.001

_LARGEST = sys.float_info.max
_EXACT_POWERS = 22  # powers of ten up to this one are exact doubles


def short_cuts(low: np.ndarray, high: np.ndarray, whole: bool = False) -> np.ndarray:
    """For each pair `low < high`, the midpoint with no needless digits: `low <= cut < high`.

    `whole` asks for whole numbers, as the days of a date are.
    """
    low, high = np.array(low, np.float64, ndmin=1), np.array(high, np.float64, ndmin=1)
    if whole:
        return np.floor((low + high) / 2)
    cuts = np.empty_like(low)
    if _round_midpoints(low, high, cuts):
        # Scaling by an inexact power of ten leaves noise in the last digits.
        tidy = np.array([float(f"{cut:.15g}") for cut in cuts.tolist()])
        extreme = (np.abs(cuts) < 1e-7) | (np.abs(cuts) > 1e15)
        return np.where(extreme & (low <= tidy) & (tidy < high), tidy, cuts)
    return cuts


@kernel
def _round_midpoints(low: np.ndarray, high: np.ndarray, cuts: np.ndarray) -> bool:
    """Fill `cuts`, and say whether any needed an inexact power of ten."""
    inexact = False
    for i in range(len(cuts)):
        below, above = low[i], high[i]
        if below < -_LARGEST:
            below = -1.0 if above > _LARGEST else max(above - max(1.0, abs(above)), -_LARGEST)
        if above > _LARGEST:
            above = min(below + max(2.0, abs(below)), _LARGEST)
        middle = below / 2 + above / 2
        leeway = (above / 2 - below / 2) * 2 * LEEWAY
        cut = middle if low[i] <= middle < high[i] else low[i]
        if leeway > 1e-300:
            # The leeway always holds a decimal of the finer length, and at most one shorter one.
            finer = math.ceil(-math.log10(2 * leeway))
            for digits in range(finer - 1, finer + 1):
                scale = 10.0 ** float(abs(digits))
                short = (
                    np.rint(middle * scale) / scale
                    if digits > 0
                    else np.rint(middle / scale) * scale
                )
                if abs(short - middle) <= leeway and low[i] <= short < high[i]:
                    cut = short
                    inexact |= abs(digits) > _EXACT_POWERS
                    break
        cuts[i] = cut + 0.0  # never minus zero
    return inexact
