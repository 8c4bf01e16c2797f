"""Find a block's outcome by making every check on every row. Suits many small trees.

Each lane is first reduced to 16-bit bins, so one vector instruction checks many rows. A row's state
is the first outcome that it can still reach. When a row is at a rule's first outcome and fails one
of that rule's checks, it moves to the first outcome of the next rule.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulekit.kernels import helper, inlined
from rulekit.language.block import Block, spans
from rulekit.runtime.compiled.checks import NO_SET, Checks, Lanes, step
from rulekit.runtime.compiled.pointers import pointer
from rulekit.runtime.effort import typical_steps

# A row fails if `bin + shift <= limit`, in 16 bits. The sum wraps around, and missing is bin 0,
# so this covers an interval and the outside of one alike.
MOVE = np.dtype([("lane", "i4"), ("shift", "i2"), ("limit", "i2"), ("at", "i2"), ("jump", "i2")])
ROW_MULTIPLE = 64
_MOST_BINS = 2**15 - 1

# Processor cycles for one row, roughly.
_MOVE_COST, _STEP_COST, _HALVING_COST = 0.09, 4.5, 1.3


class Sweeps(NamedTuple):
    moves: np.ndarray  # of MOVE
    ranges: dict[int, tuple[int, int]]  # the moves of each block that is worth sweeping
    edges: dict[int, np.ndarray]  # for each lane that they read: where its bins start


def build_sweeps(lanes: Lanes, blocks: Sequence[Block], checks: Sequence[Checks]) -> Sweeps:
    nothing = Sweeps(np.empty(0, MOVE), {}, {})
    runs: dict[tuple[int, bool], np.ndarray] = {}
    chosen, saving = {}, 0.0
    for index, (block, own) in enumerate(zip(blocks, checks)):
        walk_cost = _STEP_COST * typical_steps(block)
        if _MOVE_COST * len(own.rule) < walk_cost and block.n_outcomes < _MOST_BINS:
            intervals = _without_sets(lanes, own, runs)
            if (gain := walk_cost - _MOVE_COST * len(intervals.rule)) > 0:
                chosen[index], saving = intervals, saving + gain
    if not chosen:
        return nothing
    every = Checks(*map(np.concatenate, zip(*chosen.values())))
    edges, first_bin, last_bin = _bins(every)
    sizes = np.array([len(starts) for starts in edges.values()])
    if not edges or sizes.max() > _MOST_BINS or _HALVING_COST * np.log2(2 * sizes).sum() > saving:
        return nothing
    moves = _moves(every, first_bin, last_bin)
    ranges, start = {}, 0
    for index, own in chosen.items():
        ranges[index] = start, start + len(own.rule)
        part, block = moves[slice(*ranges[index])], blocks[index]
        first_outcome = np.cumsum(block.is_leaf) - block.is_leaf
        part["at"] = first_outcome[own.rule]
        part["jump"] *= (first_outcome[block.next_rule] - first_outcome)[own.rule].astype(np.int16)
        start += len(part)
    return Sweeps(moves, ranges, edges)


def search_tree(edges: np.ndarray) -> np.ndarray:
    """Sorted numbers as a complete binary tree, whose entry i has the children 2i and 2i + 1."""
    height = len(edges).bit_length()
    padded = np.append(edges, np.full(2**height - 1 - len(edges), np.nan))
    levels = (padded[2**level - 1 :: 2 ** (level + 1)] for level in reversed(range(height)))
    return np.concatenate([[np.nan], *levels])


def _without_sets(lanes: Lanes, checks: Checks, runs: dict[tuple[int, bool], np.ndarray]) -> Checks:
    """Each check of a set becomes one check for each run of codes that fails it."""
    has_set = checks.code_set != NO_SET
    if not has_set.any():
        return checks
    keys = list(zip(checks.code_set[has_set].tolist(), checks.passes_inside[has_set].tolist()))
    for key in set(keys).difference(runs):
        codes = np.array(lanes.code_sets[key[0]], np.float64)
        starts, ends = (
            codes[np.diff(codes, prepend=-9) > 1],
            codes[np.diff(codes, append=np.inf) > 1],
        )
        between = np.append(-np.inf, ends + 1), np.append(starts - 1, np.inf)
        runs[key] = np.array(between if key[1] else (starts, ends))
    sizes = np.ones(len(has_set), int)
    sizes[has_set] = [runs[key].shape[1] for key in keys]
    _, owner = spans(sizes, sizes)
    result, is_run = Checks(*(column[owner] for column in checks)), has_set[owner]
    result.low[is_run], result.high[is_run] = np.hstack([runs[key] for key in keys])
    result.passes_inside[is_run] = False
    return result


def _bins(checks: Checks) -> tuple[dict[int, np.ndarray], np.ndarray, np.ndarray]:
    """Each lane's edges, and the first and last bin of each check. NaN is alone in bin 0."""
    edges, first, last = {}, np.empty_like(checks.lane), np.empty_like(checks.lane)
    order = np.argsort(checks.lane, kind="stable")
    lanes, starts = np.unique(checks.lane[order], return_index=True)
    for lane, own in zip(lanes.tolist(), np.split(order, starts[1:])):
        low, high = checks.low[own], checks.high[own]
        found = np.unique(np.concatenate([[-np.inf], low, step(high, np.inf)]))
        edges[lane] = found = found[~np.isnan(found)]
        first[own], last[own] = np.searchsorted(found, [low, high], "right")
    return edges, first, last


def _moves(checks: Checks, first_bin: np.ndarray, last_bin: np.ndarray) -> np.ndarray:
    n_inside = np.where(checks.low <= checks.high, last_bin - first_bin + 1, 0)
    n_failing = np.where(checks.passes_inside, 2**16 - n_inside, n_inside)
    first_failing = np.where(checks.passes_inside, last_bin + 1, first_bin)
    moves = np.empty(len(n_inside), MOVE)
    moves["lane"] = checks.lane
    moves["shift"] = (-first_failing - 2**15).astype(np.int16)
    moves["limit"] = (n_failing - 1 - 2**15).astype(np.int16)
    moves["jump"] = n_failing > 0
    return moves


@inlined
def descend(tree: int, place: int, x: float) -> int:
    return 2 * place + np.int64(pointer(tree, np.float64)[place] <= x)  # type: ignore[return-value]


@helper
def find_bins(tree: int, height: int, source: int, n: int, target: int) -> None:
    """How many edges are at or below each value. Eight searches overlap."""
    x, bins, leaves = pointer(source, np.float64), pointer(target, np.int16), 1 << height
    for i in range(0, n, 8):
        a = b = c = d = e = f = g = h = 1
        for _ in range(height):
            a, b = descend(tree, a, x[i]), descend(tree, b, x[i + 1])
            c, d = descend(tree, c, x[i + 2]), descend(tree, d, x[i + 3])
            e, f = descend(tree, e, x[i + 4]), descend(tree, f, x[i + 5])
            g, h = descend(tree, g, x[i + 6]), descend(tree, h, x[i + 7])
        bins[i], bins[i + 1], bins[i + 2] = a - leaves, b - leaves, c - leaves
        bins[i + 3], bins[i + 4], bins[i + 5] = d - leaves, e - leaves, f - leaves
        bins[i + 6], bins[i + 7] = g - leaves, h - leaves


@helper
def sweep(moves: int, n_moves: int, bins: int, size: int, n: int, target: int, spare: int) -> None:
    """Write each row's outcome. Lane k's bins are at `bins + k * size`."""
    states = pointer(spare, np.int16)
    n_padded = (n + ROW_MULTIPLE - 1) // ROW_MULTIPLE * ROW_MULTIPLE
    for i in range(n_padded):
        states[i] = 0
    for m in range(0, n_moves, 2):
        # Two moves to a pass. Making the last one twice changes nothing.
        one, other = moves + 12 * m, moves + 12 * min(m + 1, n_moves - 1)
        x, first = pointer(bins + pointer(one, np.int32)[0] * size, np.int16), _fields(one)
        y, second = pointer(bins + pointer(other, np.int32)[0] * size, np.int16), _fields(other)
        for i in range(n_padded):
            states[i] = _moved(_moved(states[i], x[i], first), y[i], second)
    outcomes = pointer(target, np.int32)
    for i in range(n):
        outcomes[i] = states[i]


@inlined
def _fields(move: int) -> tuple[np.int16, ...]:
    fields = pointer(move + 4, np.int16)
    return fields[0], fields[1], fields[2], fields[3]


@inlined
def _moved(state: np.int16, bin: np.int16, fields: tuple[np.int16, ...]) -> np.int16:
    shift, limit, at, jump = fields
    fails = (state == at) & (np.int16(bin + shift) <= limit)
    return np.int16(state + (jump if fails else np.int16(0)))
