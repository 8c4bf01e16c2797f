"""Which cuts of an input give large enough bands, whose event rates have a plain trend.

A tally has a line for each bin, in order, and `below` holds its running sums from 0. Band j lies
between `edges[j]` and `edges[j + 1]`. Importing this loads numba.
"""

from typing import NamedTuple

import numpy as np

from rulekit.kernels import helper, kernel

# The columns of a tally. The last two leave out missing values and codes.
WEIGHT, EVENTS, REAL_WEIGHT, REAL_ROWS = range(4)
SAME_RATE = 1e-9  # event rates that differ by less are equal

# The chi-squared that each side of a turn needs. The best of many cuts reaches about 10 by chance.
_STRONG = 15.0
_LEAST_STEP = 0.25  # the same between neighbours: their rates are half a standard error apart


class Limits(NamedTuple):
    """The least weight and rows of a band, and whether its points may take any shape."""

    weight: float
    rows: float
    is_free: bool


def running_sums(tally: np.ndarray) -> np.ndarray:
    return np.vstack([np.zeros(tally.shape[1]), tally.cumsum(axis=0)])


@helper
def _rate(below: np.ndarray, low: int, high: int) -> float:
    return (below[high, EVENTS] - below[low, EVENTS]) / (below[high, WEIGHT] - below[low, WEIGHT])


@helper
def _rise(below: np.ndarray, low: int, cut: int, high: int) -> float:
    """1 if the event rate rises at a cut, -1 if it falls, and NaN if it does neither."""
    step = _rate(below, cut, high) - _rate(below, low, cut)
    return np.sign(step) if abs(step) > SAME_RATE else np.nan


@helper
def _is_small(below: np.ndarray, low: int, high: int, limits: Limits) -> bool:
    is_light = below[high, REAL_WEIGHT] - below[low, REAL_WEIGHT] < limits.weight
    return is_light or below[high, REAL_ROWS] - below[low, REAL_ROWS] < limits.rows


@helper
def _chi_squared(below: np.ndarray, edges: np.ndarray) -> float:
    """The evidence that these bands' event rates differ."""
    mean, total = _rate(below, edges[0], edges[-1]), 0.0
    for j in range(len(edges) - 1):
        weight = below[edges[j + 1], WEIGHT] - below[edges[j], WEIGHT]
        if weight > 0:
            total += weight * (_rate(below, edges[j], edges[j + 1]) - mean) ** 2
    return total / (mean * (1 - mean)) if 0 < mean < 1 else 0.0


@kernel
def is_strong_turn(below: np.ndarray, edges: np.ndarray, band: int) -> bool:
    before, after = _chi_squared(below, edges[: band + 2]), _chi_squared(below, edges[band:])
    return min(before, after) >= _STRONG


@helper
def _is_plain(below: np.ndarray, edges: np.ndarray, direction: float, limits: Limits) -> bool:
    for j in range(len(edges) - 1):
        low, high = edges[j], edges[j + 1]
        # Among categories, the gaps may be a band of any size, but not the safest.
        is_gaps = j > 0 and below[high, REAL_ROWS] == below[low, REAL_ROWS]
        is_gaps = is_gaps and below[high, WEIGHT] > below[low, WEIGHT]
        if _is_small(below, low, high, limits) and not is_gaps:
            return False
    if limits.is_free:
        return True
    trend, has_turned = direction, False
    for j in range(len(edges) - 2):
        rise = _rise(below, edges[j], edges[j + 1], edges[j + 2])
        if np.isnan(rise) or _chi_squared(below, edges[j : j + 3]) < _LEAST_STEP:
            return False
        if rise == -trend:
            if direction or has_turned or not is_strong_turn(below, edges, j):
                return False
            has_turned = True
        trend = rise
    return True


@helper
def _insert(edges: np.ndarray, cut: int, into: np.ndarray) -> int:
    """Copy the edges with one more, and return its index."""
    place = 0
    for j in range(len(edges)):
        into[j + (edges[j] > cut)] = edges[j]
        place += edges[j] < cut
    into[place] = cut
    return place


@kernel
def plain_edges(
    below: np.ndarray, edges: np.ndarray, direction: float, limits: Limits
) -> np.ndarray:
    """The edges if they are plain. Otherwise as many as can be kept, taking the strongest first."""
    if _is_plain(below, edges, direction, limits):
        return edges
    kept, trial, n_kept = edges.copy(), edges.copy(), 2
    kept[1] = edges[-1]
    while True:
        best, most = -1, -1.0
        for cut in edges:
            place = _insert(kept[:n_kept], cut, trial) if n_kept < len(edges) else 0
            if 0 < place < n_kept and kept[place] != cut:
                evidence = _chi_squared(below, trial[: n_kept + 1])
                if evidence > most and _is_plain(below, trial[: n_kept + 1], direction, limits):
                    best, most = cut, evidence
        if best < 0:
            return kept[:n_kept]
        _insert(kept[:n_kept], best, trial)
        kept, trial, n_kept = trial, kept, n_kept + 1


class Lines(NamedTuple):
    """The bins of all the features, in the order of a search."""

    below: np.ndarray  # without the bins that are apart
    apart: np.ndarray  # the event rate of a gap or code that is outside its order; -1 for others
    starts: np.ndarray  # of each feature
    directions: np.ndarray


@kernel
def allowed_rises(
    lines: Lines, is_cut: np.ndarray, dropped: np.ndarray, limits: Limits
) -> np.ndarray:
    """The way that the risk must go after each bin, if it is cut there too: 1, -1 or 0 for either.

    For a bin that is apart, it is the way from its band. NaN forbids the step. The first line of
    the answer is for the cuts as they are, and each other for those without one of `dropped`.
    """
    rises = np.ones((1 + len(dropped), len(is_cut)))
    for f in range(len(lines.directions)):
        for k in range(len(rises)):
            without = dropped[k - 1] if k else -1
            if k == 0 or lines.starts[f] <= without < lines.starts[f + 1]:
                _find_rises(lines, f, is_cut, without, limits, rises[k])
            else:
                for b in range(lines.starts[f], lines.starts[f + 1]):
                    rises[k, b] = rises[0, b]
    return rises


@helper
def _find_rises(
    lines: Lines, f: int, is_cut: np.ndarray, without: int, limits: Limits, rises: np.ndarray
) -> None:
    below, direction = lines.below, lines.directions[f]
    first, last = lines.starts[f], lines.starts[f + 1]
    edges, n_edges = np.empty(last - first + 1, np.int64), 1
    edges[0] = first
    for b in range(first, last):
        if b == last - 1 or (is_cut[b] and b != without and lines.apart[b] < 0):
            edges[n_edges] = b + 1
            n_edges += 1
    edges = plain_edges(below, edges[:n_edges], direction, limits)
    trial, safest = np.empty(len(edges) + 1, np.int64), 1.0
    for j in range(len(edges) - 1):
        safest = min(safest, _rate(below, edges[j], edges[j + 1]))
    for j in range(len(edges) - 1):
        low, high = edges[j], edges[j + 1]
        rate = _rate(below, low, high)
        for b in range(low, high):
            rise = np.nan
            if lines.apart[b] >= 0:
                if not _is_small(below, low, high, limits):
                    is_safer = lines.apart[b] < rate
                    rise = 0.0 if limits.is_free else 1.0 if not is_safer else -1.0
                    rise = np.nan if rise < 0 and rate <= safest else rise
            elif b + 1 == high:
                if high < last:
                    rise = direction if limits.is_free else _rise(below, low, high, edges[j + 2])
            else:
                _insert(edges, b + 1, trial)
                if _is_plain(below, trial, direction, limits):
                    rise = direction if limits.is_free else _new_rise(below, trial, j + 1)
            rises[b] = rise


@helper
def _new_rise(below: np.ndarray, edges: np.ndarray, new: int) -> float:
    """The rise at a new edge, or NaN if it turns round that of a neighbour."""
    low, cut, high = edges[new - 1], edges[new], edges[new + 1]
    if new > 1:
        before = edges[new - 2]
        if _rise(below, before, low, cut) != _rise(below, before, low, high):
            return np.nan
    if new + 2 < len(edges):
        after = edges[new + 2]
        if _rise(below, cut, high, after) != _rise(below, low, high, after):
            return np.nan
    return _rise(below, low, cut, high)
