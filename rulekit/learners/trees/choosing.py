"""Choose each node's split among the best that each of its columns offers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rulekit.learners.trees.splits import TIE

# A column is an identifier if it has more values than this, and this many for each row.
_FEW_VALUES, _VALUES_PER_ROW = 10, 0.3


class Offers(NamedTuple):
    """The candidates of some nodes, with a row for each node."""

    gain: np.ndarray
    spread: np.ndarray
    column: np.ndarray
    root_weight: np.ndarray  # one column: the weight of the node's whole tree


# The merit of each candidate. The earliest of the best is chosen, unless that is -inf.
Merit = Callable[[Offers], np.ndarray]


def by_gain(offers: Offers) -> np.ndarray:
    return offers.gain


def by_gain_from(least: float, offers: Offers) -> np.ndarray:
    return np.where(np.maximum(offers.gain, 0) >= least, offers.gain, -np.inf)


def by_gain_ratio(n_levels: np.ndarray, offers: Offers) -> np.ndarray:
    """The gain ratio of the candidates of at least average gain. Identifiers are a last resort."""
    gain, usable = offers.gain, offers.gain > -TIE
    if n_levels.max() > _FEW_VALUES:
        most = np.maximum(_VALUES_PER_ROW * offers.root_weight, _FEW_VALUES)
        ordinary = usable & (n_levels[offers.column] <= most)
        usable = np.where((ordinary & (gain > TIE)).any(axis=1, keepdims=True), ordinary, usable)
    gain = np.where(usable, gain, 0.0)
    average = gain.sum(axis=1, keepdims=True) / np.maximum(usable.sum(axis=1, keepdims=True), 1)
    eligible = gain > np.maximum(average - TIE, TIE)
    return np.divide(gain, offers.spread, out=np.full(gain.shape, -np.inf), where=eligible)


def best_of(merit: np.ndarray, is_relative: bool) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a candidate, and the place of the best in each.

    Merits that are in the units of a target can be of any size, so their ties are relative.
    """
    best = merit.max(axis=1, keepdims=True)
    tie = TIE * np.maximum(np.abs(best), 0.0 if is_relative else 1.0)
    rows = (best[:, 0] > -np.inf).nonzero()[0]
    return rows, (merit >= best - tie).argmax(axis=1)[rows]
