"""Find a block's outcome by following each row from check to check."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulekit.kernels import helper, inlined
from rulekit.language.block import Block
from rulekit.runtime.compiled.checks import NO_SET, Checks, Lanes
from rulekit.runtime.compiled.pointers import pointer, prefetch

# `next` is for outside and for inside. A negative one is an outcome, with its bits inverted.
NODE = np.dtype(
    [("low", "f8"), ("high", "f8"), ("register", "i4"), ("first_word", "i4"), ("next", "i4", 2)]
)
_FETCHED_PER_STEP = 16  # bytes


class Walks(NamedTuple):
    nodes: np.ndarray  # of NODE, for all the blocks
    words: np.ndarray  # uint32: the bits of each set of codes; word 0 is empty
    entries: list[int]  # where each block's walk starts
    first_nodes: list[int]


def build_walks(lanes: Lanes, blocks: Sequence[Block], checks: Sequence[Checks]) -> Walks:
    """`register` is the lane: scale it by the size of a register before use."""
    nodes = np.empty(sum(len(own.rule) for own in checks), NODE)
    words, first_words = _set_words(lanes, checks)
    entries, first_nodes, start = [], [], 0
    for block, own in zip(blocks, checks):
        part = nodes[start : start + len(own.rule)]
        entry, on_pass, on_fail = _links(block, own.rule, start)
        part["low"], part["high"], part["register"] = own.low, own.high, own.lane
        part["first_word"] = first_words[own.code_set]
        part["next"][:, 0] = np.where(own.passes_inside, on_fail, on_pass)
        part["next"][:, 1] = np.where(own.passes_inside, on_pass, on_fail)
        entries.append(entry)
        first_nodes.append(start)
        start += len(part)
    return Walks(nodes, words, entries, first_nodes)


def _links(block: Block, rule: np.ndarray, start: int) -> tuple[int, np.ndarray, np.ndarray]:
    """The block's first node, and where each check leads when it passes and when it fails."""
    n_rules = len(block.depth)
    n_checks = np.bincount(rule, minlength=n_rules)
    after_checks = start + np.cumsum(n_checks)
    outcome = ~(np.cumsum(block.is_leaf) - 1)
    # An `else` that opens a block does nothing itself: go on to the first rule that does.
    acts = np.where((n_checks > 0) | block.is_leaf, np.arange(n_rules), n_rules)
    acting = np.minimum.accumulate(acts[::-1])[::-1]
    entry = np.where(n_checks > 0, after_checks - n_checks, outcome)[acting]
    matched = np.where(block.is_leaf, outcome, np.append(entry[1:], 0))
    following = start + np.arange(1, len(rule) + 1)
    on_pass = np.where(following == after_checks[rule], matched[rule], following)
    return int(entry[0]), on_pass, entry[block.next_rule[rule]]


def _set_words(lanes: Lanes, checks: Sequence[Checks]) -> tuple[np.ndarray, np.ndarray]:
    """All the sets' bits, and each set's first word, with a last entry of 0 for NO_SET."""
    lane_of = np.zeros(len(lanes.code_sets) + 1, int)
    for own in checks:
        lane_of[own.code_set] = own.lane
    sizes = [(len(lanes.lanes[n].members or ()) + 2 + 31) // 32 for n in lane_of[:NO_SET].tolist()]
    starts = np.cumsum([1, *sizes])
    bits = [32 * s + code for s, codes in zip(starts.tolist(), lanes.code_sets) for code in codes]
    words, places = np.zeros(starts[-1], np.uint32), np.array(bits, np.int64)
    np.bitwise_or.at(words, places >> 5, (1 << (places & 31)).astype(np.uint32))
    return words, np.append(starts[:-1], 0)


@helper
def walk(
    starts: int, nodes: int, words: int, registers: int, n: int, target: int, spare: int, ahead: int
) -> None:
    """Replace each row's state in `target` by its outcome, walking from `starts[state]`.

    All the rows take one step at a time, without a branch, so the processor overlaps them.
    `words` is 0 if no node has a set, and `spare` is a free register. `ahead` points to the two
    ends of the memory that will be loaded next, which is fetched meanwhile.
    """
    outcomes, coming = pointer(target, np.int32), pointer(ahead, np.int64)
    rows, places = pointer(spare, np.uint32), pointer(spare + 4 * n, np.int32)
    active = 0
    for row in range(n):
        place = pointer(starts, np.int32)[outcomes[row]]
        outcomes[row] = ~place
        rows[active], places[active] = row, place
        active += place >= 0
    while active:
        fetched, pace = coming[0], _FETCHED_PER_STEP if coming[0] < coming[1] else 0
        coming[0] += pace * active
        if words:
            for i in range(active):
                places[i] = _step(nodes + 32 * places[i], words, registers + 8 * rows[i])
        else:
            for i in range(active):
                prefetch(fetched + pace * i)
                places[i] = _step(nodes + 32 * places[i], 0, registers + 8 * rows[i])
        kept = 0
        for i in range(active):
            row, place = rows[i], places[i]
            outcomes[row] = ~place
            rows[kept], places[kept] = row, place
            kept += place >= 0
        active = kept


@inlined
def _step(node: int, words: int, row: int) -> int:
    ends, fields = pointer(node, np.float64), pointer(node + 16, np.int32)
    x = pointer(row + fields[0], np.float64)[0]
    inside = np.int64((ends[0] <= x) & (x <= ends[1]))
    if words:
        code = np.int64(x) if fields[1] else np.int64(0)
        inside |= (pointer(words, np.uint32)[fields[1] + (code >> 5)] >> (code & 31)) & 1
    return fields[2 + inside]
