"""Move a cut on a scaled or rounded column back to the raw one, exactly."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rulekit.importers.features import ABOUT_GAPS, Do, Stage, applied

_SIGNLESS = np.int64(2**63 - 1)
_RANK_OF_INFINITY = np.float64(np.inf).view(np.int64)
_PAST_FLOAT32 = 2.0**128  # where the next float32 would be, if the exponent allowed it
_EXACT_POWERS = 22  # powers of ten up to this one are exact doubles


def highest_within(
    chains: Sequence[Sequence[Stage]], chain: np.ndarray, limit: np.ndarray
) -> np.ndarray:
    """For each limit, the highest double that its chain of stages takes to at most that limit.

    NaN says that there is none. Stages that concern gaps are passed over.
    """
    ordered = [[s for s in stages if s.do not in ABOUT_GAPS] for stages in chains]
    alike = defaultdict(list)
    for index, stages in enumerate(ordered):
        alike[tuple(stage.do for stage in stages)].append(index)
    highest = np.array(limit, np.float64)
    for steps, members in alike.items():
        constants = np.full((len(chains), len(steps)), np.nan)
        constants[members] = [[stage.constant for stage in ordered[m]] for m in members]
        chosen = np.flatnonzero(np.isin(chain, members, kind="table"))
        stages = [Stage(do, column[chain[chosen]]) for do, column in zip(steps, constants.T)]
        with np.errstate(all="ignore"):
            highest[chosen] = _undone(stages, highest[chosen])
    return highest


def span_of(stages: Sequence[Stage], low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Rows of the first and last raw value that the stages take into each `[low, high]`.

    A span is empty unless its first value is at most its last.
    """
    limits = np.concatenate([np.nextafter(low, -np.inf), high])
    below, last = highest_within([stages], np.zeros(len(limits), int), limits).reshape(2, -1)
    first = np.where(np.isnan(below), -np.inf, np.nextafter(below, np.inf))
    return np.column_stack([np.where(below == np.inf, np.nan, first), last])


def shortest(highest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Spell `x <= highest` as a cut, and whether the comparison with it is strict.

    The only other exact spelling is `x < the next double`. That is used if it has at most 15
    digits, which two neighbouring doubles never both have.
    """
    with np.errstate(all="ignore"):
        above = np.nextafter(highest, np.inf)
        places = 14 - np.floor(np.log10(np.abs(above)))
        scale = 10.0 ** np.clip(places, 0, _EXACT_POWERS)
        strict = (np.rint(above * scale) / scale == above) & (np.abs(above) < 1e15)
    nothing = np.isnan(highest)
    return np.where(nothing, -np.inf, np.where(strict, above, highest)) + 0.0, strict | nothing


def _undone(stages: list[Stage], limit: np.ndarray) -> np.ndarray:
    """The libraries' own last stages are undone directly, and the rest by search."""
    while stages and stages[-1].do in (Do.FLOAT32, Do.FLUSH):
        do, small = stages.pop()
        limit = _before_float32(limit) if do is Do.FLOAT32 else _before_flush(limit, small)
    return _searched(stages, limit) if stages else limit


def _before_float32(limit: np.ndarray) -> np.ndarray:
    nearest = limit.astype(np.float32)
    below = np.where(nearest > limit, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    pair = np.array([below, np.nextafter(below, np.float32(np.inf))], np.float64)
    middle = np.clip(pair, -_PAST_FLOAT32, _PAST_FLOAT32).mean(axis=0)
    highest = np.where(middle.astype(np.float32) == below, middle, np.nextafter(middle, -np.inf))
    return np.where(limit == np.inf, limit, highest)


def _before_flush(limit: np.ndarray, small: np.ndarray) -> np.ndarray:
    edge = np.where(limit < 0, np.nextafter(-small, -np.inf), small)
    return np.where(np.abs(limit) <= small, edge, limit)


def _searched(stages: list[Stage], limit: np.ndarray) -> np.ndarray:
    """Settle the answer's rank among all doubles bit by bit, from the highest."""

    def is_within(rank: np.ndarray) -> np.ndarray:
        return applied(stages, _double(rank)) <= limit

    rank = np.zeros(len(limit), np.int64)
    rank[~is_within(rank)] = -_RANK_OF_INFINITY - 1
    for bit in range(62, -1, -1):
        # A rank past infinity is a NaN, which is within no limit.
        rank += is_within(rank + (1 << bit)).astype(np.int64) << bit
    return np.where(is_within(rank), _double(rank), np.nan)


def _double(rank: np.ndarray) -> np.ndarray:
    return (rank ^ ((rank >> 63) & _SIGNLESS)).view(np.float64)
