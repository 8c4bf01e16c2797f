"""Blocks as one table of nodes, for a model that is too large to be written as statements.

Every node asks whether `values[subject] <= cut`, which is false for NaN. A short loop can then walk
many trees at once without branching, and the compiler sees only data.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate, count
from typing import NamedTuple

import numpy as np

from rulekit.language.rules import Op, Test, constants_of
from rulekit.passes.blocks import LoweredBlock

BATCH = 16  # trees whose masks are together
# De Bruijn sequences: the top bits of one times a power of two tell which power it was.
HASHES = {32: 0x077CB531, 64: 0x03F79D71B4CB0A89}
_MOST_SIFTED = 80  # subjects; with more, a walk is quicker
_MOST_ROWS = 1_000_000

# Where a subject is among the values: as it is or, if the second argument is true, negated.
SlotOf = Callable[[str, bool], int]
# A test on the number line: where each interval but the last ends, and whether each passes.
_Intervals = tuple[list[float], list[bool]]
# A tree's leaves, and each node with the bits of the leaves under it if it holds and if it fails.
_Paths = tuple[list[int], list[tuple[int, int, int]]]


class NodeTable:
    """A link is a node's index, or else the complement of a leaf's offset in `leaves`."""

    def __init__(self, slot_of: SlotOf, code_of: Callable[[str], float]) -> None:
        self.slot_of, self.code_of = slot_of, code_of
        self.roots: list[int] = []
        self.subjects: list[int] = []
        self.cuts: list[float] = []
        self.links: list[int] = []  # two for each node: if it fails, and if it holds
        self.leaves: list[float] = []
        self.negations: dict[int, int] = {}  # the slot that holds each slot's negation
        self.first_block = self.first_node = 0  # of those that are walked together next
        self._offsets: dict[bytes, int] = {}
        self._intervals = cache(self._intervals_of)

    def add(self, block: LoweredBlock, table: np.ndarray) -> int:
        """Add a block whose outcomes are the rows of the table, and return its index."""
        block = block.nested() if block.is_long_list else block
        found = {~leaf: self._leaf(row) for leaf, row in enumerate(table[block.outcomes])}
        for branch, links in reversed(list(enumerate(block.links.tolist()))):
            failed, passed = map(found.pop, links)
            for test in reversed(block.conditions[branch]):
                passed = self._test(test, passed, failed)
            found[branch] = passed
        root = found[block.root]
        self.roots.append(root if root >= 0 else self._node(0, 0.0, root, root))
        return len(self.roots) - 1

    def drop_nodes(self) -> None:
        """Forget the nodes of the last blocks. Their leaves stay."""
        first = self.first_node
        del self.subjects[first:], self.cuts[first:], self.links[2 * first :]
        self.roots[self.first_block :] = [0] * (len(self.roots) - self.first_block)

    def _leaf(self, row: np.ndarray) -> int:
        offset = self._offsets.setdefault(row.tobytes(), len(self.leaves))
        if offset == len(self.leaves):
            self.leaves += row.tolist()
        return ~offset

    def _node(self, slot: int, cut: float, holds: int, fails: int) -> int:
        self.subjects.append(slot)
        self.cuts.append(cut)
        self.links += (fails, holds)
        return len(self.cuts) - 1

    def _test(self, test: Test, passed: int, failed: int) -> int:
        """A binary search among the test's intervals."""
        ends, passes = self._intervals(test)
        # NaN fails every node. That takes it to the last interval or, if negated, to the first.
        negate = passes[-1] != test.or_missing == passes[0]
        slot = self.slot_of(test.subject, negate)

        def search(first: int, last: int) -> int:
            if first == last:
                return passed if passes[first] else failed
            middle = (first + last) // 2
            below, above = search(first, middle), search(middle + 1, last)
            if negate:
                return self._node(slot, -math.nextafter(ends[middle], math.inf), above, below)
            return self._node(slot, ends[middle], below, above)

        link = search(0, len(ends))
        if test.or_missing in (passes[0], passes[-1]):
            return link
        return self._node(slot, math.inf, link, passed if test.or_missing else failed)

    def _intervals_of(self, test: Test) -> _Intervals:
        if test.op.is_gap:
            return [], [test.op == Op.PRESENT]
        named: Sequence = constants_of(test)
        if named and isinstance(named[0], str):
            named = list(map(self.code_of, named))
            before = [code - 1 for code in named]
        else:
            before = [math.nextafter(value, -math.inf) for value in named]
        points = sorted({*named, *before, math.inf})
        if test.op.is_cut or test.op.is_range:
            holds = list(map(test.holds, points))
        else:
            members = set(named)
            holds = [(point in members) != test.op.is_negated for point in points]
        last = [n for n in range(len(points) - 1) if holds[n] != holds[n + 1]]
        return [points[n] for n in last], [*(holds[n] for n in last), holds[-1]]


class Sieve(NamedTuple):
    """Small trees in a form that needs no walk, since each leaf is a bit.

    A subject's value falls in a bin, and each bin has a mask for each tree: the leaves that such a
    value can reach. One leaf is left after all the subjects' masks.
    """

    n_trees: int
    bits: int
    slots: list[int]  # of the subjects
    starts: list[int]  # of each subject's bins, and one more
    ends: list[float]  # the largest value in each bin; a subject's last bin is for NaN
    rows: list[int]  # for each bin and each batch of trees, its row of masks
    masks: list[int]  # BATCH in a row
    exits: list[int]  # for each tree, its leaves' links, at the hashes of their bits


def sieve(table: NodeTable) -> Sieve | None:
    """The table's last blocks, if that pays."""
    roots = table.roots[table.first_block :]
    negations = {own: slot for slot, own in table.negations.items()}
    trees = [tree for root in roots if (tree := _paths(table, root))]
    if len(trees) < max(BATCH, len(roots)):
        return None
    bits = 32 if all(len(leaves) <= 32 for leaves, _ in trees) else 64
    n_batches, shift = -(-len(trees) // BATCH), bits - bits.bit_length() + 1
    exits, splits = np.zeros((len(trees), bits), int), defaultdict(list)
    hashes = [(HASHES[bits] << bit) % 2**bits >> shift for bit in range(bits)]
    for t, (leaves, nodes) in enumerate(trees):
        exits[t, hashes[: len(leaves)]] = leaves
        for node, holding, failing in nodes:
            slot, cut = table.subjects[node], table.cuts[node]
            if slot in negations:  # -x <= cut is x > end
                end, sides = math.nextafter(-cut, -math.inf), (failing, holding, failing)
            else:
                end, sides = cut, (holding, failing, failing)
            splits[negations.get(slot, slot)].append((t, end, (holding | failing), sides))
    bins = [sorted({math.inf, *(split[1] for split in own)}) for own in splits.values()]
    if len(bins) > _MOST_SIFTED or sum(map(len, bins)) * n_batches > _MOST_ROWS:
        return None
    everything, known, rows = 2**bits - 1, dict[bytes, int](), []
    for own, ends in zip(splits.values(), bins):
        masks = np.full((len(ends) + 1, n_batches * BATCH), everything, np.uint64)
        for t, end, under, sides in own:
            last = bisect_right(ends, end)
            for span, kept in zip((slice(last), slice(last, -1), slice(-1, None)), sides):
                masks[span, t] &= np.uint64(everything ^ under | kept)
        rows += [known.setdefault(row.tobytes(), len(known)) for row in masks.reshape(-1, BATCH)]
    return Sieve(
        len(trees),
        bits,
        list(splits),
        [0, *accumulate(len(ends) + 1 for ends in bins)],
        [end for ends in bins for end in (*ends, math.nan)],
        rows,
        np.frombuffer(b"".join(known), np.uint64).tolist(),
        exits.ravel().tolist(),
    )


def _paths(table: NodeTable, root: int) -> _Paths | None:
    """A tree with a bit for each way to a leaf, unless there are over 64."""
    leaves, nodes, entered = list[int](), list[tuple[int, int, int]](), count()

    def bits_under(link: int) -> int:
        if link < 0:
            leaves.append(link)
            return 1 << len(leaves) - 1
        if next(entered) >= 63:
            return 0
        failing, holding = map(bits_under, table.links[2 * link : 2 * link + 2])
        nodes.append((link, holding, failing))
        return holding | failing

    bits_under(root)
    return (leaves, nodes) if next(entered) <= 63 else None
