"""A block as checks: does the number in one lane lie in an interval, or in a set of codes?

Ranges, sets and text all take this one form, so the loops that run a block know none of them.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rulekit.language.block import TestArrays, spans
from rulekit.language.program import Program
from rulekit.language.rules import Op, Test, constants_of, one_sided
from rulekit.language.values import Kind, Value
from rulekit.passes.blocks import LoweredBlock, distinct_tests
from rulekit.table.columns import Column

NO_SET = -1
MISSING_CODE = 0

# `next` is for outside and for inside. A negative one is the complement of a leaf.
NODE = np.dtype(
    [("low", "f8"), ("high", "f8"), ("register", "i4"), ("first_word", "i4"), ("next", "i4", 2)]
)


class Lane(NamedTuple):
    """One reading of a subject: its number, with NaN for missing, or else a code.

    Code 0 is missing, the members follow from 1, and the code after them is any other value.
    """

    subject: str
    members: dict[Value, int] | None = None

    def cells(self, column: Column) -> tuple[np.ndarray, np.ndarray | None]:
        """A column's cells and, if they are codes, the number that each means, from -1 up."""
        values = column.values
        if column.levels is None:
            return values if values.dtype == np.float32 else np.asarray(values, np.float64), None
        if self.members is None:
            meanings = [np.nan, *column.levels]
        else:
            other = len(self.members) + 1
            meanings = [MISSING_CODE, *(self.members.get(level, other) for level in column.levels)]
        return values.astype(np.int32, copy=False), np.array(meanings, np.float64)


class Checks(NamedTuple):
    """The checks in the order of the branches. A row passes a branch if all of its checks pass."""

    branch: np.ndarray
    lane: np.ndarray
    low: np.ndarray  # NaN makes an empty interval
    high: np.ndarray
    code_set: np.ndarray  # into Lanes.code_sets, in place of the interval; or NO_SET
    passes_inside: np.ndarray


class Lanes:
    """What some blocks read, and the checks that they make of it."""

    def __init__(self, program: Program, blocks: Sequence[LoweredBlock]) -> None:
        self.program = program
        self.lanes: list[Lane] = []
        self.code_sets: list[tuple[int, ...]] = []
        self._positions: dict[tuple[str, bool], int] = {}
        self._known: dict[Test, list[tuple[int, float, float, int, bool]]] = {}
        self._distinct = {id(block): distinct_tests(block.tests) for block in blocks}
        self._members = _members(test for tests, _ in self._distinct.values() for test in tests)

    def position(self, subject: str, coded: bool) -> int:
        if (subject, coded) not in self._positions:
            self._positions[subject, coded] = len(self.lanes)
            self.lanes.append(Lane(subject, self._members.get(subject, {}) if coded else None))
        return self._positions[subject, coded]

    def checks(self, block: LoweredBlock) -> Checks:
        tests, branch = block.tests, block.test_branches
        is_cut = tests.is_cut
        cuts = self._of_cuts(branch[is_cut], tests[is_cut])
        distinct, which = self._distinct[id(block)]
        if not distinct:
            return cuts
        made = [self._of_test(test) for test in distinct]
        table = np.array([check for checks in made for check in checks])
        sizes = np.array([len(checks) for checks in made])
        chosen, owner = spans(np.cumsum(sizes)[which] - sizes[which], sizes[which])
        others = (branch[~is_cut][owner], *table[chosen].T)
        merged = [np.append(a, b.astype(a.dtype)) for a, b in zip(cuts, others)]
        order = np.argsort(merged[0], kind="stable")
        return Checks(*(column[order] for column in merged))

    def _of_cuts(self, branch: np.ndarray, tests: TestArrays) -> Checks:
        lanes = np.zeros(len(tests.subjects), int)
        for s in np.flatnonzero(np.bincount(tests.subject)).tolist():
            lanes[s] = self.position(tests.subjects[s], coded=False)
        op, cut = tests.op, tests.cut
        cut_is_below = (op == Op.LE) | (op == Op.GT)
        below_ends = np.where(cut_is_below, cut, step(cut, -np.inf))
        above_starts = np.where(cut_is_below, step(cut, np.inf), cut)
        passes_below = (op == Op.LT) | (op == Op.LE)
        # NaN is outside every interval, so the interval is the side that a gap does not take.
        passes_inside = ~tests.or_missing
        is_below = passes_below == passes_inside
        low, high = (
            np.where(is_below, -np.inf, above_starts),
            np.where(is_below, below_ends, np.inf),
        )
        no_sets = np.full(len(branch), NO_SET)
        return Checks(branch, lanes[tests.subject], low, high, no_sets, passes_inside)

    def _of_test(self, test: Test) -> list[tuple[int, float, float, int, bool]]:
        if test not in self._known:
            subject = self.program.subject(test.subject)
            if test.op.is_range:
                sides = TestArrays.of(one_sided(test))
                self._known[test] = list(zip(*self._of_cuts(np.zeros(2), sides)[1:]))
            elif test.op.is_gap and subject.kind is not Kind.TEXT:
                lane = self.position(test.subject, coded=False)
                self._known[test] = [(lane, -np.inf, np.inf, NO_SET, test.op == Op.PRESENT)]
            else:
                self._known[test] = [self._of_members(test)]
        return self._known[test]

    def _of_members(self, test: Test) -> tuple[int, float, float, int, bool]:
        lane = self.position(test.subject, coded=True)
        passes_inside = test.op in (Op.EQ, Op.IN, Op.MISSING)
        codes = {self._members[test.subject][value] for value in constants_of(test)}
        if test.or_missing == passes_inside:
            codes.add(MISSING_CODE)
        if max(codes) - min(codes) + 1 == len(codes):
            return lane, min(codes), max(codes), NO_SET, passes_inside
        self.code_sets.append(tuple(sorted(codes)))
        return lane, np.nan, np.nan, len(self.code_sets) - 1, passes_inside


def step(values: np.ndarray, toward: float) -> np.ndarray:
    """The next double toward an infinity, or NaN where there is none."""
    with np.errstate(over="ignore", under="ignore"):
        return np.where(values == toward, np.nan, np.nextafter(values, toward))


def _members(tests: Iterable[Test]) -> dict[str, dict[Value, int]]:
    found: dict[str, set[Value]] = {}
    for test in tests:
        if not test.op.is_range:
            found.setdefault(test.subject, set()).update(constants_of(test))
    return {name: {v: code for code, v in enumerate(sorted(vs), 1)} for name, vs in found.items()}


class Walks(NamedTuple):
    nodes: np.ndarray  # of NODE, for all the blocks
    words: np.ndarray  # uint32: the bits of each set of codes; word 0 is empty
    entries: list[int]  # where each block's walk starts
    first_nodes: list[int]


def build_walks(lanes: Lanes, blocks: Sequence[LoweredBlock], checks: Sequence[Checks]) -> Walks:
    """`register` is the lane: scale it by the size of a register before use."""
    nodes = np.empty(sum(len(own.branch) for own in checks), NODE)
    words, first_words = _set_words(lanes, checks)
    entries, first_nodes, start = [], [], 0
    for block, own in zip(blocks, checks):
        part = nodes[start : start + len(own.branch)]
        on_fail, on_pass = _links(block, own.branch, start)
        part["low"], part["high"], part["register"] = own.low, own.high, own.lane
        part["first_word"] = first_words[own.code_set]
        part["next"][:, 0] = np.where(own.passes_inside, on_fail, on_pass)
        part["next"][:, 1] = np.where(own.passes_inside, on_pass, on_fail)
        entries.append(start if len(part) else block.root)
        first_nodes.append(start)
        start += len(part)
    return Walks(nodes, words, entries, first_nodes)


def _links(block: LoweredBlock, branch: np.ndarray, start: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each check leads when it fails, and when it passes. The first is node `start`."""
    first_node = start + np.searchsorted(branch, np.arange(len(block.links)))
    links = np.where(block.links < 0, block.links, first_node[np.maximum(block.links, 0)])[branch]
    is_last = np.diff(branch, append=-1) != 0
    return links[:, 0], np.where(is_last, links[:, 1], start + 1 + np.arange(len(branch)))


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
