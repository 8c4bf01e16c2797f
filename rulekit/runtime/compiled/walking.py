"""Take rows down a tree. They all take one step at a time, without a branch, so steps overlap."""

import math

import numpy as np

from rulekit.kernels import helper, inlined
from rulekit.runtime.checks import Walks, step
from rulekit.runtime.compiled.pointers import pointer, prefetch, reached

# A node is six words. The first two are doubles: where its interval starts, and where it has
# stopped. The ends that a value has reached, as two bits, pick the next node's address. That leaves
# a word for CELL, the distance from a row's address to the value. A node with a set has NaN for its
# ends, so no value is ABOVE, and that word is the first of the set.
BELOW, INSIDE, CELL, ABOVE = range(2, 6)
NODE_BYTES = 48
# The fields of a route: how the rows lie in memory, and the addresses of what the walk reads.
# LINES has the distance from a chunk's first row to each of its cache lines. PACE of the next
# chunk's are fetched before every few steps.
STRIDE, FORMAT, NODES, WORDS, LINES, N_LINES, PACE = range(7)
FLOAT32, FLOAT64 = 4, 8

STEPS_PER_FETCH = 32
_FEWEST_WALKING = 0.65  # a share of the rows; below it, those at a leaf are put aside


class WalkNodes:
    """The nodes of some walks. Their leaves lie before them, and lead to themselves."""

    def __init__(self, walks: Walks) -> None:
        own = walks.nodes
        self._n_leaves = max((block.n_outcomes for block in walks.blocks), default=0)
        self._words = np.zeros((6, self._n_leaves + len(own)), np.int64)
        leaves, inner = np.hsplit(self._words, [self._n_leaves])
        ends = np.where(own["low"] <= own["high"], [own["low"], step(own["high"], np.inf)], np.nan)
        leaves[:BELOW].view(float)[:], inner[:BELOW] = np.nan, ends.view(np.int64)
        leaves[BELOW] = np.arange(-self._n_leaves, 0) * NODE_BYTES
        inner[BELOW:CELL], inner[CELL] = own["next"].T * np.int64(NODE_BYTES), own["lane"]
        inner[ABOVE] = own["first_word"]
        self._has_ends = ~np.isnan(self._words[0].view(float))

    def reading(self, cells: np.ndarray) -> tuple[np.ndarray, int]:
        """Nodes that read each lane at these distances, and the address of the first."""
        nodes, words = self._words.T.copy(), self._words
        first = nodes.ctypes.data + self._n_leaves * NODE_BYTES
        nodes[:, BELOW], nodes[:, INSIDE] = words[BELOW:CELL] + first
        nodes[:, CELL] = cells.take(words[CELL])
        np.copyto(nodes[:, ABOVE], nodes[:, BELOW], where=self._has_ends)
        return nodes, first


@helper
def walk(route: int, has_sets: int, cells: int, n: int, target: int, spare: int) -> None:
    """Take each row from its node, whose address is in `spare`, and put its outcome in `target`.

    `cells` is the address of the first row.
    """
    own, places, rows = (
        pointer(route, np.int64),
        pointer(spare, np.int64),
        pointer(target, np.uint32),
    )
    first, stride, lines = own[NODES], own[STRIDE], pointer(own[LINES], np.int64)
    is_single, words = own[FORMAT] == FLOAT32, own[WORDS]
    active, fetched, pace = n, 0, own[PACE]
    for i in range(n):
        rows[i] = i
    while active:
        for start in range(0, active, STEPS_PER_FETCH):
            for line in range(fetched, min(fetched + pace, own[N_LINES])):
                prefetch(cells + n * stride + lines[line])
            fetched += pace
            group = range(start, min(start + STEPS_PER_FETCH, active))
            if has_sets:
                for i in group:
                    places[rows[i]] = _step_with_sets(places[rows[i]], cells + 8 * rows[i], words)
            elif active == n and is_single:
                for i in group:
                    places[i] = _step(places[i], cells + i * stride, np.float32)
            elif active == n:
                for i in group:
                    places[i] = _step(places[i], cells + i * stride, np.float64)
            elif is_single:
                for i in group:
                    places[rows[i]] = _step(places[rows[i]], cells + rows[i] * stride, np.float32)
            else:
                for i in group:
                    places[rows[i]] = _step(places[rows[i]], cells + rows[i] * stride, np.float64)
        left = 0
        if active == n:
            for i in range(n):
                left += places[i] >= first
            if left > _FEWEST_WALKING * n:
                continue
            if not left:
                break
        left = 0
        for i in range(active):
            rows[left] = row = rows[i]
            left += places[row] >= first
        active = left
    for line in range(fetched, own[N_LINES]):
        prefetch(cells + n * stride + lines[line])
    for i in range(n):
        rows[i] = np.uint32(first - 1 - places[i]) // np.uint32(NODE_BYTES)


@inlined
def _step(node: int, row: int, width: type) -> int:
    fields = pointer(node, np.int64)
    return fields[BELOW + reached(node, pointer(row + fields[CELL], width)[0])]


@inlined
def _step_with_sets(node: int, row: int, words: int) -> int:
    fields = pointer(node, np.int64)
    x, first = pointer(row + fields[CELL], np.float64)[0], fields[ABOVE]
    first *= math.isnan(pointer(node, np.float64)[0])
    code = np.int64(x) if first else np.int64(0)
    is_member = (pointer(words, np.uint32)[first + (code >> 5)] >> (code & 31)) & 1
    return fields[BELOW + (reached(node, x) | is_member)]
