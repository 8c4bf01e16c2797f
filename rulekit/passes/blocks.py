"""A block as every back end but the reference interpreter sees it: a binary tree of branches.

Defaults, special codes, `else` lines and nesting are worked out here, once. Outcomes are only
indices, so a block is lowered in the same way whatever it gives.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, zip_longest
from typing import Literal, NamedTuple

import numpy as np

from rulekit.language.block import Block, TestArrays
from rulekit.language.program import Input, Program
from rulekit.language.rules import CUT_OPS, Op, Test
from rulekit.language.values import Value

# A list of up to this many rules is exported as it is written, and a longer one as a tree.
SHORT_LIST = 30

OPPOSITE = {Op.LT: Op.GE, Op.LE: Op.GT, Op.EQ: Op.NE, Op.IN: Op.NOT_IN, Op.MISSING: Op.PRESENT}
OPPOSITE |= {second: first for first, second in OPPOSITE.items()}  # a range has none


class Leaf(NamedTuple):
    outcome: int
    nesting: int = 0


class Branch(NamedTuple):
    tests: tuple[Test, ...]
    yes: "Branch | Leaf"
    no: "Branch | Leaf"
    nesting: int  # the least depth of `if` statements that can say this, by swapping sides


class LoweredBlock:
    """A branch for each rule that has tests, and a leaf for each that has an outcome.

    Both are numbered in the order of the text. A link is a branch's number, or else the complement
    of a leaf's. Each part is worked out when it is first used.
    """

    def __init__(self, program: Program, source: Block, outcomes: np.ndarray | None = None) -> None:
        """`outcomes` has the outcome of each leaf, if `source` is a rewriting of another block."""
        self.program, self.source = program, source
        self.name, self.subjects, self.n_outcomes = source.name, source.subjects, source.n_outcomes
        self.outcomes = np.arange(source.n_outcomes) if outcomes is None else outcomes
        self.root = 0 if len(source.tests) else ~0
        self._is_branch = source.first_test[1:] > source.first_test[:-1]
        self._nested: dict[str, LoweredBlock] = {}

    @property
    def is_long_list(self) -> bool:
        return self.source.is_flat and self.n_outcomes > SHORT_LIST

    def nested(self, keep: Literal["rule", "label"] = "rule") -> "LoweredBlock":
        """The list as a tree that keeps each row's rule, or only its label: see `nest`."""
        if keep not in self._nested:
            from rulekit.passes.nest import nest

            self._nested[keep] = LoweredBlock(self.program, *nest(self.program, self.source, keep))
        return self._nested[keep]

    @cached_property
    def tests(self) -> TestArrays:
        """With defaults worked in: `or_missing` alone says if a test holds on a missing value.

        Values reach a test trimmed, and with their marks read as missing, as their `Input` says.
        """
        tests, named = self._guarded.tests, self.program.named
        holds = tests.or_missing | (tests.op == Op.MISSING.value)
        defaults = [getattr(named.get(name), "default", None) for name in tests.subjects]
        if any(default is not None for default in defaults):
            holds |= _holding(tests, defaults) & ~tests.is_gap
        return replace(tests, or_missing=holds)

    @cached_property
    def _guarded(self) -> Block:
        return _with_codes_kept_out(self.program, self.source)

    @property
    def test_branches(self) -> np.ndarray:
        """The branch that each test belongs to. A row passes a branch if all its tests hold."""
        return np.repeat(np.cumsum(self._is_branch) - 1, np.diff(self._guarded.first_test))

    @cached_property
    def conditions(self) -> list[tuple[Test, ...]]:
        """The tests of each branch, as objects."""
        tests, spans = self.tests.objects(), pairwise(self._guarded.first_test.tolist())
        return [tuple(tests[start:stop]) for start, stop in spans if start < stop]

    @cached_property
    def links(self) -> np.ndarray:
        """(branches, 2): where a row goes if it fails the branch, and if it passes."""
        is_leaf, is_branch = self.source.is_leaf, self._is_branch
        leaf, n_rules = ~self.source.first_outcome, len(is_leaf)
        # An `else` that opens a block does nothing itself: go on to the first rule that does.
        acts = np.where(is_branch | is_leaf, np.arange(n_rules), n_rules)
        acting = np.minimum.accumulate(acts[::-1])[::-1]
        entry = np.where(is_branch, np.cumsum(is_branch) - 1, leaf)[acting]
        passed = np.where(is_leaf, leaf, np.append(entry[1:], 0))
        return np.column_stack([entry[self.source.next_rule], passed])[is_branch]

    @cached_property
    def first_leaves(self) -> np.ndarray:
        """(branches, 2): the first leaf down each link. The passing side's leaves come first."""
        first = self.source.first_outcome
        return np.column_stack([first[self.source.next_rule], first])[self._is_branch]

    def tree(self, labels: Sequence[str] | None = None) -> Branch | Leaf:
        """The branches as objects. One between two outcomes with the same label is left out."""
        nodes: dict[int, Branch | Leaf] = {}
        nodes |= {~leaf: Leaf(outcome) for leaf, outcome in enumerate(self.outcomes.tolist())}
        for branch, (failed, passed) in reversed(list(enumerate(self.links.tolist()))):
            yes, no = nodes.pop(passed), nodes.pop(failed)
            if (
                labels
                and isinstance(yes, Leaf)
                and isinstance(no, Leaf)
                and labels[yes.outcome] == labels[no.outcome]
            ):
                nodes[branch] = yes
            else:
                nesting = max(yes.nesting, no.nesting) + (yes.nesting == no.nesting)
                nodes[branch] = Branch(self.conditions[branch], yes, no, nesting)
        return nodes[self.root]

    def outcome_for(self, values: Mapping[str, Value | None]) -> int:
        link = self.root
        while link >= 0:
            passes = all(test.holds(values[test.subject]) for test in self.conditions[link])
            link = self.links[link, int(passes)]
        return int(self.outcomes[~link])


def _with_codes_kept_out(program: Program, block: Block) -> Block:
    """Add `not in` its special codes after each cut or range that would take one for a number."""
    tests = block.tests
    subjects = map(program.named.get, tests.subjects)
    codes = [item.special if isinstance(item, Input) else () for item in subjects]
    is_guarded = np.zeros(len(tests), bool)
    for values in zip_longest(*codes):
        stops = [_caught_at(block, *pair) for pair in zip(tests.subjects, values)]
        is_reached = np.arange(len(tests)) < np.array(stops)[tests.subject]
        is_guarded |= _holding(tests, values) & is_reached & (tests.op <= Op.LE_LE)
    if not is_guarded.any():
        return block
    ends = np.cumsum(1 + is_guarded, dtype=np.int32)
    wider, added = tests[np.repeat(np.arange(len(tests)), 1 + is_guarded)], ends[is_guarded] - 1
    subject = wider.subject[added]
    wider.op[added] = np.array([Op.NOT_IN if own[1:] else Op.NE for own in codes])[subject]
    wider.operand[added], wider.or_missing[added] = len(tests.operands) + subject, True
    operands = (*tests.operands, *(own[0] if len(own) == 1 else own for own in codes))
    first_test = np.append(0, ends)[block.first_test]
    return replace(block, tests=replace(wider, operands=operands), first_test=first_test)


def _caught_at(block: Block, name: str, code: float | None) -> int:
    """The test of a short list that no row with this code gets past, as in a card's bands."""
    if code is None:
        return 0
    is_short = len(block.depth) <= SHORT_LIST and block.is_flat
    for r, rule in enumerate(block.rules if is_short else ()):
        match rule.tests:
            case (test,) if test.subject == name and not test.op.is_ordered and test.holds(code):
                return int(block.first_test[r])
    return len(block.tests)


def _holding(tests: TestArrays, values: Sequence[Value | None]) -> np.ndarray:
    """Which of the tests hold, given a value for each of their subjects."""
    x = np.array([None if isinstance(v, str) else v for v in values], np.float64)[tests.subject]
    passes = x < tests.cut, x <= tests.cut, x > tests.cut, x >= tests.cut
    holds = np.select([tests.op == op for op in CUT_OPS], passes, False)
    (others, which), value_of = distinct_tests(tests), dict(zip(tests.subjects, values))
    holds[~tests.is_cut] = np.array([t.holds(value_of[t.subject]) for t in others], bool)[which]
    return holds


def negated(test: Test) -> Test:
    """The lowered test that holds wherever this one fails. A range has none."""
    return Test(test.subject, OPPOSITE[test.op], test.operand, not test.or_missing)


def distinct_tests(tests: TestArrays) -> tuple[list[Test], np.ndarray]:
    """The different tests other than cuts, and which of them each such test is."""
    others = tests[~tests.is_cut]
    key = others.operand.astype(np.int64) * len(tests.subjects) + others.subject
    key = (key * len(Op) + others.op) * 2 + others.or_missing
    _, first, which = np.unique(key, return_index=True, return_inverse=True)
    return others[first].objects(), which
