"""Choose each node's split among the best that each of its columns offers."""

from collections.abc import Callable

import numpy as np

from rulekit.learners.trees.splits import TIE

# From the gain, the spread and the column of each candidate, with a row for each node, to the
# merit of each candidate. The earliest of the best is chosen, unless that is -inf.
Merit = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def by_gain(gain: np.ndarray, spread: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return gain


def by_gain_above(
    least: float, gain: np.ndarray, spread: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    return np.where(gain >= least if least else gain > -np.inf, gain, -np.inf)


def by_gain_ratio(
    is_identifier: np.ndarray, gain: np.ndarray, spread: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """The gain ratio of the candidates of at least average gain. Identifiers are a last resort."""
    usable = gain > -TIE
    if is_identifier.any():
        ordinary = usable & ~is_identifier[columns]
        usable = np.where((ordinary & (gain > TIE)).any(axis=1, keepdims=True), ordinary, usable)
    gain = np.where(usable, gain, 0.0)
    average = gain.sum(axis=1, keepdims=True) / np.maximum(usable.sum(axis=1, keepdims=True), 1)
    eligible = gain > np.maximum(average - TIE, TIE)
    return np.divide(gain, spread, out=np.full(gain.shape, -np.inf), where=eligible)


def best_of(merit: np.ndarray, is_relative: bool) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a candidate, and the place of the best in each.

    Merits that are in the units of a target can be of any size, so their ties are relative.
    """
    best = merit.max(axis=1, keepdims=True)
    tie = TIE * np.maximum(np.abs(best), 0.0 if is_relative else 1.0)
    rows = (best[:, 0] > -np.inf).nonzero()[0]
    return rows, (merit >= best - tie).argmax(axis=1)[rows]
