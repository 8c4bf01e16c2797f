"""Make the busiest checks of a block on every row at once. The walk does what is left.

Each lane is first reduced to 16-bit bins, so one vector instruction checks many rows. A row's state
is the first leaf that it can still reach. When a row is at a branch's first leaf and fails one of
that branch's checks, it moves to the first leaf of the failing side.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulekit.kernels import helper, inlined
from rulekit.language.block import spans
from rulekit.passes.blocks import LoweredBlock
from rulekit.runtime.checks import NO_SET, Checks, Walks, step
from rulekit.runtime.compiled.pointers import pointer

# A row fails if `bin + shift <= limit`, in 16 bits. The sum wraps around, and missing is bin 0,
# so this covers an interval and the outside of one alike.
MOVE = np.dtype([("lane", "i4"), ("shift", "i2"), ("limit", "i2"), ("at", "i2"), ("jump", "i2")])
ROW_MULTIPLE = 64
_MOST_BINS = 2**15 - 1
_HIGHEST_COUNTED = 4  # the height of a search tree

# Nanoseconds for one row, roughly.
_MOVE_COST, _STEP_COST, _RESUME_COST, _HALVING_COST = 0.055, 1.3, 2.0, 0.5


class Sweep(NamedTuple):
    first_move: int
    n_moves: int
    first_place: int  # into Sweeps.places; or -1 if the final state is the leaf


class Sweeps(NamedTuple):
    moves: np.ndarray  # of MOVE
    places: np.ndarray  # int32: where the walk goes on from each final state
    by_block: dict[int, Sweep]
    edges: dict[int, np.ndarray]  # for each lane that they read: where its bins start


def build_sweeps(walks: Walks) -> Sweeps:
    blocks, checks = walks.blocks, walks.checks
    nothing = Sweeps(np.empty(0, MOVE), np.empty(0, np.int32), {}, {})
    runs = [_runs(codes) for codes in walks.code_sets]
    n_moves = np.array([*(own.shape[1] for own in runs), 1])
    busy = [_busy(b, own, n_moves[own.code_set]) for b, own in zip(blocks, checks)]
    chosen = {
        index: _without_sets(Checks(*(column[is_busy] for column in checks[index])), runs)
        for index, (is_busy, _) in enumerate(busy)
        if is_busy.any()
    }
    if not chosen:
        return nothing
    every = Checks(*map(np.concatenate, zip(*chosen.values())))
    edges, first_bin, last_bin = _bins(every)
    sizes = np.array([len(starts) for starts in edges.values()])
    heights = np.floor(np.log2(sizes)) + 1
    halvings = np.where(heights <= _HIGHEST_COUNTED, 2**heights / 12, heights + 1).sum()
    halvings += len(walks.lanes)  # to load a lane costs as much, and a walk alone needs no loads
    if sizes.max() > _MOST_BINS or _HALVING_COST * halvings > sum(gain for _, gain in busy):
        return nothing
    moves = _moves(every, first_bin, last_bin)
    by_block, places, n_moved, n_places = {}, [nothing.places], 0, 0
    for index, own in chosen.items():
        part, is_busy = moves[n_moved : n_moved + len(own.branch)], busy[index][0]
        left = np.flatnonzero(~is_busy)
        to, at = blocks[index].first_leaves[own.branch].T
        # The leaf that each state stands for.
        states = np.union1d(0, to) if len(left) else np.arange(blocks[index].n_outcomes)
        part["at"] = np.searchsorted(states, at)
        part["jump"] *= (np.searchsorted(states, to) - part["at"]).astype(np.int16)
        by_block[index] = Sweep(n_moved, len(part), n_places if len(left) else -1)
        n_moved += len(part)
        if len(left):
            starts = blocks[index].first_leaves[checks[index].branch[left], 1]
            found = np.minimum(np.searchsorted(starts, states), len(left) - 1)
            node = walks.first_nodes[index] + left[found]
            places.append(np.where(starts[found] == states, node, ~states))
            n_places += len(states)
    return Sweeps(moves, np.concatenate(places).astype(np.int32), by_block, edges)


def _busy(block: LoweredBlock, checks: Checks, n_moves: np.ndarray) -> tuple[np.ndarray, float]:
    """The checks that so many rows reach that sweeping beats walking, and the time saved."""
    moves = np.bincount(checks.branch, n_moves, len(block.links)) * _MOVE_COST
    counts = block.source.counts
    rows = counts.sum(axis=1) / (counts.max(initial=0) * block.n_outcomes or 1) + 1e-9
    before = np.append(0, np.cumsum(rows)) * (_STEP_COST / rows.sum())
    is_busy = np.zeros(len(moves), bool)
    gain, pending = -_RESUME_COST, [(block.root, block.n_outcomes)]
    while pending:
        branch, end = pending.pop()
        if branch >= 0:
            middle, start = block.first_leaves[branch]
            saved = before[end] - before[start] - moves[branch]
            if saved >= 0:
                is_busy[branch], gain = True, gain + saved
                pending += zip(block.links[branch], (end, middle))
    rest = moves[~is_busy].sum()
    if rest <= 2 * _RESUME_COST and block.n_outcomes < _MOST_BINS:
        is_busy[:], gain = True, gain + _RESUME_COST - rest
    is_worthwhile = gain > 0 and is_busy.sum() < _MOST_BINS
    return is_busy[checks.branch] & is_worthwhile, gain * is_worthwhile


def search_tree(edges: np.ndarray) -> np.ndarray:
    """Sorted numbers as a complete binary tree, whose entry i has the children 2i and 2i + 1."""
    height = len(edges).bit_length()
    padded = np.append(edges, np.full(2**height - 1 - len(edges), np.nan))
    levels = (padded[2**level - 1 :: 2 ** (level + 1)] for level in reversed(range(height)))
    return np.concatenate([[np.nan], *levels])


def _runs(codes: tuple[int, ...]) -> np.ndarray:
    """The first codes, and the last codes, of each run of consecutive ones."""
    have = set(codes)
    ends = [c for c in codes if c - 1 not in have], [c for c in codes if c + 1 not in have]
    return np.array(ends, np.float64)


def _without_sets(checks: Checks, runs: Sequence[np.ndarray]) -> Checks:
    """Each check of a set becomes one check for each run of codes that fails it."""
    has_set = checks.code_set != NO_SET
    if not has_set.any():
        return checks
    failing = []
    for code_set, passes_inside in zip(checks.code_set[has_set], checks.passes_inside[has_set]):
        starts, ends = runs[code_set]
        between = np.append(-np.inf, ends + 1), np.append(starts - 1, np.inf)
        failing.append(between if passes_inside else (starts, ends))
    sizes = np.ones(len(has_set), int)
    sizes[has_set] = [len(starts) for starts, _ in failing]
    _, owner = spans(sizes, sizes)
    result, is_run = Checks(*(column[owner] for column in checks)), has_set[owner]
    result.low[is_run], result.high[is_run] = map(np.concatenate, zip(*failing))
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
    if height <= _HIGHEST_COUNTED:
        # Each of a few edges is compared with many values at once. The padding is NaN.
        edges = pointer(tree, np.float64)
        for i in range(n):
            bins[i] = edges[1] <= x[i]
        for e in range(2, leaves, 2):
            one, other = edges[e], edges[e + 1]
            for i in range(n):
                bins[i] += np.int16(one <= x[i]) + np.int16(other <= x[i])
        return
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
    """Write each row's final state. Lane k's bins are at `bins + k * size`."""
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
