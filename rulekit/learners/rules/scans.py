"""Find the best test on one feature, from the gain in each of its bins."""

from typing import Any

import numpy as np

from rulekit.kernels import helper
from rulekit.learners.rules.layout import GAP, GAP_BIN, LOW, OTHER_BIN

VALUE_LENGTH = 0.25  # of each value in a set after the first, and of `or missing`


@helper
def best_cut(sums: np.ndarray, feature: Any, price: float, test: Any) -> float:
    """Write the best test on an ordered feature, and return its gain."""
    top = bottom = below = sums[1]
    top_cut = bottom_cut = 0.0
    since = 0
    for cut in range(1, feature.n_bins - 2):
        if sums[cut + 1] != 0.0:
            below += sums[cut + 1]
            since = cut
        # Cuts with only empty bins between them tie, and the middle one is the safest.
        if below >= top:
            top, top_cut = below, (since + cut) / 2
        if below <= bottom:
            bottom, bottom_cut = below, (since + cut) / 2
    present = below + sums[feature.n_bins - 1]
    negated = present - bottom > top
    gain = present - bottom if negated else top
    takes_gaps = sums[GAP_BIN] > VALUE_LENGTH * price
    test.cut = int(bottom_cut if negated else top_cut)
    test.negated = negated
    test.mask = LOW + GAP * (takes_gaps != negated)
    test.length = feature.length + VALUE_LENGTH * takes_gaps
    return gain + sums[GAP_BIN] * takes_gaps


@helper
def best_set(sums: np.ndarray, feature: Any, price: float, test: Any) -> float:
    """Write the best test on a nominal feature, and return its gain."""
    toll = VALUE_LENGTH * price
    takes_gaps = sums[GAP_BIN] > toll
    best = best_gain = -np.inf
    for negated in range(2):
        sign = 1 - 2 * negated
        gain = sums[GAP_BIN] * takes_gaps + sums[OTHER_BIN] * negated
        strongest = OTHER_BIN + 1
        for level in range(OTHER_BIN + 1, feature.n_bins):
            gain += sums[level] * negated
            if sign * sums[level] > sign * sums[strongest]:
                strongest = level
        mask, extras = GAP * (takes_gaps != negated), takes_gaps - 1
        for level in range(OTHER_BIN + 1, feature.n_bins):
            if sign * sums[level] > toll or level == strongest:
                gain += sign * sums[level]
                mask |= 1 << level
                extras += 1
        if gain - toll * extras > best:
            best, best_gain = gain - toll * extras, gain
            test.cut, test.mask, test.negated = 0, mask, negated
            test.length = feature.length + VALUE_LENGTH * extras
    return best_gain


@helper
def or_gaps_alone(sums: np.ndarray, feature: Any, price: float, test: Any, gain: float) -> float:
    """Write `is missing` or `is present` over a test that is no better, and return the gain."""
    if sums[GAP_BIN] == 0.0:
        return gain
    present = 0.0
    for b in range(GAP_BIN + 1, feature.n_bins):
        present += sums[b]
    best = max(present, sums[GAP_BIN])
    if best < gain - price * (test.length - feature.length):
        return gain
    test.mask, test.negated, test.length = GAP, best == present, feature.length
    return best
