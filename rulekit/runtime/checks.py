"""A block as checks: does the number in one lane lie in an interval, or in a set of codes?

Ranges, sets and text all take this one form, so the loops that run a block know none of them.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from rulekit.language.block import TestArrays, spans
from rulekit.language.rules import Op, Test, constants_of, one_sided
from rulekit.language.values import Kind, Value
from rulekit.passes.blocks import LoweredBlock, distinct_tests
from rulekit.table.columns import Column

NO_SET = -1
MISSING_CODE = 0

# `next` is for outside and for inside. A negative one is the complement of a leaf.
NODE = np.dtype(
    [("low", "f8"), ("high", "f8"), ("lane", "i4"), ("first_word", "i4"), ("next", "i4", 2)]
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
    code_set: np.ndarray  # into Walks.code_sets, in place of the interval; or NO_SET
    passes_inside: np.ndarray


_Check = tuple[int, float, float, int, bool]  # one of `Checks`, without its branch


class Walks:
    """What some blocks read, the checks that they make of it, and a node for each check."""

    def __init__(self, blocks: Sequence[LoweredBlock]) -> None:
        self.blocks, self.lanes = blocks, list[Lane]()
        self.code_sets: list[tuple[int, ...]] = []
        self._bits = [np.zeros(4, np.uint8)]  # an empty word, and then those of each set
        self._positions: dict[tuple[str, bool], int] = {}
        self._known: dict[Test, list[_Check]] = {}
        distinct = [distinct_tests(block.tests) for block in blocks]
        self._members = _members(test for tests, _ in distinct for test in tests)
        self.checks = [self._checks(block, *own) for block, own in zip(blocks, distinct)]
        self.first_nodes = [0, *accumulate(len(own.branch) for own in self.checks)]
        # Where each block's walk starts: at a node, or at its only leaf.
        self.entries = [b.root or first for b, first in zip(blocks, self.first_nodes)]
        self.words = np.concatenate(self._bits).view("<u4")
        first_words = np.cumsum([len(bits) // 4 for bits in self._bits])
        first_words[NO_SET] = 0
        self.nodes = np.empty(self.first_nodes[-1], NODE)
        for block, own, start in zip(blocks, self.checks, self.first_nodes):
            part = self.nodes[start : start + len(own.branch)]
            on_fail, on_pass = _links(block, own.branch, start)
            part["low"], part["high"], part["lane"] = own.low, own.high, own.lane
            part["first_word"] = first_words[own.code_set]
            part["next"][:, 0] = np.where(own.passes_inside, on_fail, on_pass)
            part["next"][:, 1] = np.where(own.passes_inside, on_pass, on_fail)

    def _lane(self, subject: str, coded: bool) -> int:
        if (subject, coded) not in self._positions:
            self._positions[subject, coded] = len(self.lanes)
            self.lanes.append(Lane(subject, self._members[subject] if coded else None))
        return self._positions[subject, coded]

    def _checks(self, block: LoweredBlock, distinct: list[Test], which: np.ndarray) -> Checks:
        branch, is_cut = block.test_branches, block.tests.is_cut
        cuts = self._of_cuts(branch[is_cut], block.tests[is_cut])
        if not distinct:
            return cuts
        for test in distinct:
            if test not in self._known:
                self._known[test] = self._of_test(test, block.program.subject(test.subject).kind)
        table = np.array([check for test in distinct for check in self._known[test]])
        sizes = np.array([len(self._known[test]) for test in distinct])
        chosen, owner = spans(np.cumsum(sizes)[which] - sizes[which], sizes[which])
        others = (branch[~is_cut][owner], *table[chosen].T)
        merged = [np.append(a, b.astype(a.dtype)) for a, b in zip(cuts, others)]
        order = np.argsort(merged[0], kind="stable")
        return Checks(*(column[order] for column in merged))

    def _of_cuts(self, branch: np.ndarray, tests: TestArrays) -> Checks:
        lanes = np.zeros(len(tests.subjects), int)
        for s in np.flatnonzero(np.bincount(tests.subject)).tolist():
            lanes[s] = self._lane(tests.subjects[s], coded=False)
        op, cut = tests.op, tests.cut
        cut_is_below = (op == Op.LE) | (op == Op.GT)
        # NaN is outside every interval, so the interval is the side that a gap does not take.
        is_below = ((op == Op.LT) | (op == Op.LE)) != tests.or_missing
        low = np.where(is_below, -np.inf, np.where(cut_is_below, step(cut, np.inf), cut))
        high = np.where(is_below, np.where(cut_is_below, cut, step(cut, -np.inf)), np.inf)
        no_sets = np.full(len(branch), NO_SET)
        return Checks(branch, lanes[tests.subject], low, high, no_sets, ~tests.or_missing)

    def _of_test(self, test: Test, kind: Kind) -> list[_Check]:
        if test.op.is_range:
            return list(zip(*self._of_cuts(np.zeros(2), TestArrays.of(one_sided(test)))[1:]))
        if test.op.is_gap and kind is not Kind.TEXT:
            lane = self._lane(test.subject, coded=False)
            return [(lane, -np.inf, np.inf, NO_SET, test.op == Op.PRESENT)]
        lane, members = self._lane(test.subject, coded=True), self._members[test.subject]
        passes_inside = test.op in (Op.EQ, Op.IN, Op.MISSING)
        codes = {members[value] for value in constants_of(test)}
        if test.or_missing == passes_inside:
            codes.add(MISSING_CODE)
        if max(codes) - min(codes) + 1 == len(codes):
            return [(lane, min(codes), max(codes), NO_SET, passes_inside)]
        is_in = np.zeros((len(members) + 2 + 31) // 32 * 32, bool)
        is_in[list(codes)] = True
        self._bits.append(np.packbits(is_in, bitorder="little"))
        self.code_sets.append(tuple(sorted(codes)))
        return [(lane, np.nan, np.nan, len(self.code_sets) - 1, passes_inside)]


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


def _links(block: LoweredBlock, branch: np.ndarray, start: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each check leads when it fails, and when it passes. The first is node `start`."""
    first_node = start + np.searchsorted(branch, np.arange(len(block.links)))
    links = np.where(block.links < 0, block.links, first_node[np.maximum(block.links, 0)])[branch]
    is_last = np.diff(branch, append=-1) != 0
    return links[:, 0], np.where(is_last, links[:, 1], start + 1 + np.arange(len(branch)))
