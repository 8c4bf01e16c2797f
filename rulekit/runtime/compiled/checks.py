"""A block as checks: does the number in one lane lie in an interval, or in a set of codes?

Defaults, gaps, ranges and text are all settled here, so the kernels know none of them.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rulekit.language.block import Block, TestArrays, spans
from rulekit.language.program import Program
from rulekit.language.rules import RANGE_OPS, Op, Test
from rulekit.language.values import Kind, Value

NO_SET = -1
MISSING_CODE = 0


class Lane(NamedTuple):
    """One reading of a subject: its number, with NaN for missing, or else a code.

    Code 0 is missing, the members follow from 1, and the code after them is any other value.
    """

    subject: str
    members: dict[Value, int] | None = None


class Checks(NamedTuple):
    """The checks in the order of the rules. A rule matches if all of its checks pass."""

    rule: np.ndarray
    lane: np.ndarray
    low: np.ndarray  # NaN makes an empty interval
    high: np.ndarray
    code_set: np.ndarray  # into Lanes.code_sets, in place of the interval; or NO_SET
    passes_inside: np.ndarray


class Lanes:
    """What some blocks read, and the checks that they make of it."""

    def __init__(self, program: Program, blocks: Sequence[Block]) -> None:
        self.program = program
        self.lanes: list[Lane] = []
        self.code_sets: list[tuple[int, ...]] = []
        self._positions: dict[tuple[str, bool], int] = {}
        self._known: dict[Test, list[tuple[int, float, float, int, bool]]] = {}
        self._distinct = {id(block): _distinct_tests(block.tests) for block in blocks}
        self._members = _members(test for tests, _ in self._distinct.values() for test in tests)

    def position(self, subject: str, coded: bool) -> int:
        if (subject, coded) not in self._positions:
            self._positions[subject, coded] = len(self.lanes)
            self.lanes.append(Lane(subject, self._members.get(subject, {}) if coded else None))
        return self._positions[subject, coded]

    def checks(self, block: Block) -> Checks:
        tests = block.tests
        rule = np.repeat(np.arange(len(block.depth)), np.diff(block.first_test))
        is_cut = tests.op <= Op.GE
        cuts = self._of_cuts(rule[is_cut], tests[is_cut])
        distinct, which = self._distinct[id(block)]
        if not distinct:
            return cuts
        made = [self._of_test(test) for test in distinct]
        table = np.array([check for checks in made for check in checks])
        sizes = np.array([len(checks) for checks in made])
        chosen, owner = spans(np.cumsum(sizes)[which] - sizes[which], sizes[which])
        others = (rule[~is_cut][owner], *table[chosen].T)
        merged = [np.append(a, b.astype(a.dtype)) for a, b in zip(cuts, others)]
        order = np.argsort(merged[0], kind="stable")
        return Checks(*(column[order] for column in merged))

    def _of_cuts(self, rule: np.ndarray, tests: TestArrays) -> Checks:
        lanes, defaults = np.zeros(len(tests.subjects), int), np.zeros(len(tests.subjects))
        for s in np.flatnonzero(np.bincount(tests.subject)).tolist():
            default = self.program.subject(tests.subjects[s]).default
            lanes[s] = self.position(tests.subjects[s], coded=False)
            defaults[s] = np.nan if default is None else default
        op, cut, default = tests.op, tests.cut, defaults[tests.subject]
        cut_is_below = (op == Op.LE) | (op == Op.GT)
        below_ends = np.where(cut_is_below, cut, step(cut, -np.inf))
        above_starts = np.where(cut_is_below, step(cut, np.inf), cut)
        passes_below = op <= Op.LE
        default_passes = np.where(passes_below, default <= below_ends, default >= above_starts)
        # NaN is outside every interval, so the interval is the side that a gap does not take.
        passes_inside = ~(tests.or_missing | default_passes)
        is_below = passes_below == passes_inside
        low, high = (
            np.where(is_below, -np.inf, above_starts),
            np.where(is_below, below_ends, np.inf),
        )
        no_sets = np.full(len(rule), NO_SET)
        return Checks(rule, lanes[tests.subject], low, high, no_sets, passes_inside)

    def _of_test(self, test: Test) -> list[tuple[int, float, float, int, bool]]:
        if test not in self._known:
            subject = self.program.subject(test.subject)
            if test.op in RANGE_OPS:
                ends = zip(RANGE_OPS[test.op], test.operand)
                sides = TestArrays.of([test._replace(op=op, operand=end) for op, end in ends])
                self._known[test] = list(zip(*self._of_cuts(np.zeros(2), sides)[1:]))
            elif test.op >= Op.MISSING and subject.kind is not Kind.TEXT:
                lane = self.position(test.subject, coded=False)
                self._known[test] = [(lane, -np.inf, np.inf, NO_SET, test.op == Op.PRESENT)]
            else:
                self._known[test] = [self._of_members(test, test.holds(None, subject.default))]
        return self._known[test]

    def _of_members(self, test: Test, gap_passes: bool) -> tuple[int, float, float, int, bool]:
        lane = self.position(test.subject, coded=True)
        passes_inside = test.op in (Op.EQ, Op.IN, Op.MISSING)
        codes = {self._members[test.subject][value] for value in _listed(test)}
        if gap_passes == passes_inside:
            codes.add(MISSING_CODE)
        if max(codes) - min(codes) + 1 == len(codes):
            return lane, min(codes), max(codes), NO_SET, passes_inside
        self.code_sets.append(tuple(sorted(codes)))
        return lane, np.nan, np.nan, len(self.code_sets) - 1, passes_inside


def step(values: np.ndarray, toward: float) -> np.ndarray:
    """The next double toward an infinity, or NaN where there is none."""
    with np.errstate(over="ignore", under="ignore"):
        return np.where(values == toward, np.nan, np.nextafter(values, toward))


def _distinct_tests(tests: TestArrays) -> tuple[list[Test], np.ndarray]:
    """The different tests other than cuts, and which of them each such test is."""
    others = tests[tests.op > Op.GE]
    if not len(others):
        return [], others.op
    key = others.operand.astype(np.int64) * len(tests.subjects) + others.subject
    key = (key * len(Op) + others.op) * 2 + others.or_missing
    _, first, which = np.unique(key, return_index=True, return_inverse=True)
    return others[first].objects(), which


def _listed(test: Test) -> tuple[Value, ...]:
    if test.op in (Op.EQ, Op.NE):
        return (test.operand,)
    return tuple(test.operand) if test.op in (Op.IN, Op.NOT_IN) else ()


def _members(tests: Iterable[Test]) -> dict[str, dict[Value, int]]:
    found: dict[str, set[Value]] = {}
    for test in tests:
        found.setdefault(test.subject, set()).update(_listed(test))
    return {name: {v: code for code, v in enumerate(sorted(vs), 1)} for name, vs in found.items()}
