"""Cut a number into bins, and write the SQL that gives each row its code."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulekit.learners.cuts import short_cuts
from rulekit.table.remote.engines import Engine

_SLACK = 0.2  # of a bin's rows: how far from its quantile a cut may lie to save digits
_CELLS_PER_CUT = (4, 8, 32)
_FEW = 4


class Bins(NamedTuple):
    """Each bin's lowest and highest value. A row is in the first whose highest it does not pass."""

    lowest: np.ndarray
    highest: np.ndarray


def quantile_bins(sample: np.ndarray, n_bins: int, whole: bool) -> Bins:
    """Bins that cover every number, and hold about equal parts of a sorted sample."""
    distinct = np.unique(sample)
    if len(distinct) <= n_bins:
        low, high = distinct[:-1], distinct[1:]
    else:
        places = np.arange(1, n_bins) * len(sample) // n_bins
        # A value that fills many bins gets one to itself, so it needs a cut below it as well.
        heavy = np.unique(sample[places[1:]][sample[places[1:]] == sample[places[:-1]]])
        below_heavy = np.searchsorted(sample, heavy[heavy > sample[0]]) - 1
        low = np.union1d(sample[places - 1], sample[below_heavy])
        low = low[low < distinct[-1]][: n_bins - 1]
        high = distinct[np.searchsorted(distinct, low, "right")]
    cuts = short_cuts(low, high, whole)
    if not whole and len(distinct) > n_bins:
        cuts = _rounded(cuts, sample, int(_SLACK * len(sample) / n_bins))
    above = cuts + 1 if whole else np.nextafter(cuts, np.inf)
    return Bins(np.append(-np.inf, above), np.append(cuts, np.inf))


def _rounded(cuts: np.ndarray, sample: np.ndarray, slack: int) -> np.ndarray:
    """Each cut with the fewest digits that move no more than `slack` rows across it."""
    rounded, rows_below = cuts.copy(), np.searchsorted(sample, cuts, "right")
    for digits in range(15, 0, -1):
        short = np.array([float(f"{cut:.{digits}g}") for cut in cuts.tolist()])
        below = np.searchsorted(sample, short, "right")
        is_between = below == np.searchsorted(sample, short)  # a cut on a value reads badly
        fits = is_between & (abs(below - rows_below) <= slack)
        rounded[fits] = short[fits]
    return np.unique(rounded)


def bin_code(engine: Engine, number: str, bins: Bins) -> str:
    """1 and up for the bins, 0 for a gap."""
    dialect, cuts = engine.dialect, bins.highest[:-1]
    if dialect.name == "postgres" and len(cuts):
        starts = ",".join(map(repr, np.nextafter(cuts, np.inf).tolist()))
        return f"COALESCE(1 + width_bucket({number}, '{{{starts}}}'::float8[]), 0)"
    return f"CASE WHEN {number} IS NULL THEN 0 ELSE {_search(engine, number, cuts, 1)} END"


def _search(engine: Engine, number: str, cuts: np.ndarray, first_code: int) -> str:
    """Halve the cuts until they are even enough for a grid, which is several times quicker."""
    if not len(cuts):
        return str(first_code)
    if len(cuts) >= _FEW and (direct := _by_grid(engine, number, cuts, first_code)):
        return direct
    half = len(cuts) // 2
    below = _search(engine, number, cuts[:half], first_code)
    above = _search(engine, number, cuts[half + 1 :], first_code + half + 1)
    cut = engine.dialect.number(float(cuts[half]))
    return f"CASE WHEN {number} <= {cut} THEN {below} ELSE {above} END"


def _by_grid(engine: Engine, number: str, cuts: np.ndarray, first_code: int) -> str | None:
    """With at most one cut in each cell of an even grid, one comparison finds the bin."""
    low, high = float(cuts[0]), float(cuts[-1])
    for density in _CELLS_PER_CUT:
        scale = density * len(cuts) / (high - low)
        if not 0 < scale < math.inf:
            return None
        cells = np.floor((cuts - low) * scale).astype(np.intp)  # the same steps as in the SQL
        if (np.diff(cells) > 0).all():
            break
    else:
        return None
    literal = engine.dialect.number
    clamped = f"LEAST(GREATEST({number}, {literal(low)}), {literal(high)})"
    cell = f"CAST(FLOOR(({clamped} - ({literal(low)})) * {literal(scale)}) AS INTEGER)"
    # For each cell, the first cut that is not in an earlier one.
    upcoming = np.searchsorted(cells, np.arange(cells[-1] + 1))
    code, cut = (
        engine.lookup.format(items=",".join(map(repr, items.tolist())), type=kind, place=cell)
        for items, kind in ((upcoming + first_code, "INTEGER"), (cuts[upcoming], "DOUBLE"))
    )
    return f"{code} + CAST({number} > {cut} AS INTEGER)"


def level_code(value: str, literals: Sequence[str], first_code: int, otherwise: str) -> str:
    """The place of a value among sorted ones, by halving."""
    if not literals:
        return otherwise
    if len(literals) <= 2 * _FEW:
        cases = (f"WHEN {value} = {v} THEN {code}" for code, v in enumerate(literals, first_code))
        return f"CASE {' '.join(cases)} ELSE {otherwise} END"
    half = len(literals) // 2
    below = level_code(value, literals[:half], first_code, otherwise)
    above = level_code(value, literals[half:], first_code + half, otherwise)
    return f"CASE WHEN {value} < {literals[half]} THEN {below} ELSE {above} END"
