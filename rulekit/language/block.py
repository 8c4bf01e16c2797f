"""A block of rules, kept in arrays because a forest has a million tests."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, compress, pairwise
from typing import Any, Self

import numpy as np

from rulekit.language.rules import NO_COMMENTS, Comments, Op, Rule, Test, Yields

_OPS = tuple(Op)


@dataclass(frozen=True, eq=False)
class TestArrays:
    """A sequence of tests. Index it with an integer array to pick or repeat some."""

    subjects: tuple[str, ...]  # may list names that no test uses
    operands: tuple[Any, ...]  # the operands that are not cuts
    subject: np.ndarray  # int32, into `subjects`
    op: np.ndarray  # uint8
    or_missing: np.ndarray  # bool
    cut: np.ndarray  # float64, where op <= Op.GE
    operand: np.ndarray  # int32, into `operands`, where op > Op.GE

    @classmethod
    def of(cls, tests: Sequence[Test]) -> Self:
        subjects: dict[str, int] = {}
        operands: dict[object, int] = {}
        last_cut = Op.GE
        subject = [subjects.setdefault(t.subject, len(subjects)) for t in tests]
        operand = [
            operands.setdefault(t.operand, len(operands)) if t.op > last_cut else -1 for t in tests
        ]
        return cls(
            tuple(subjects),
            tuple(operands),
            np.array(subject, np.int32),
            np.array([t.op for t in tests], np.uint8),
            np.array([t.or_missing for t in tests], np.bool_),
            np.array([0.0 if t.op > last_cut else t.operand for t in tests], np.float64),
            np.array(operand, np.int32),
        )

    @property
    def is_cut(self) -> np.ndarray:
        return self.op <= Op.GE.value  # numpy is slow to read an enum

    @property
    def is_range(self) -> np.ndarray:
        return (self.op >= Op.LT_LT.value) & (self.op <= Op.LE_LE.value)

    @property
    def is_set(self) -> np.ndarray:
        return (self.op == Op.IN.value) | (self.op == Op.NOT_IN.value)

    @property
    def is_gap(self) -> np.ndarray:
        return self.op >= Op.MISSING.value

    def __len__(self) -> int:
        return len(self.op)

    def __getitem__(self, chosen: np.ndarray) -> "TestArrays":
        columns = (self.subject, self.op, self.or_missing, self.cut, self.operand)
        return TestArrays(self.subjects, self.operands, *(column[chosen] for column in columns))

    def fields(self) -> Iterator[tuple[str, int, object, bool]]:
        """The tests as plain tuples, which are quicker to make and to keep than objects."""
        subjects = [self.subjects[subject] for subject in self.subject.tolist()]
        operands, others = self.cut.tolist(), np.flatnonzero(~self.is_cut)
        for test, operand in zip(others.tolist(), self.operand[others].tolist()):
            operands[test] = self.operands[operand]
        return zip(subjects, self.op.tolist(), operands, self.or_missing.tolist())

    def objects(self) -> list[Test]:
        return [Test(name, _OPS[op], operand, gap) for name, op, operand, gap in self.fields()]


@dataclass(frozen=True, eq=False)
class Block:
    """Rules in the order of the text; `Rule` explains the nesting. Never write to the arrays.

    Build a small block with `Block.of` and read it through `rules`. Outcomes are indexed from 0
    here, and numbered from 1 for users.
    """

    yields: Yields
    depth: np.ndarray  # int32 per rule
    first_test: np.ndarray  # int32 per rule, and one more: rule r has tests [r] to [r + 1]
    tests: TestArrays
    values: np.ndarray  # float64 (outcomes, 1), or (outcomes, classes) for scores
    counts: np.ndarray  # float64 (outcomes, classes or 1), or (outcomes, 0) if none has counts
    name: str | None = None
    approximate: frozenset[int] = frozenset()  # these three are keyed by rule
    rule_names: Mapping[int, str] = field(default_factory=dict)
    rule_comments: Mapping[int, Comments] = field(default_factory=dict)
    comments: Comments = NO_COMMENTS
    lines: Sequence[int] | None = None  # each rule's line, if it was read from text
    prior: tuple[float, ...] = ()  # for each class, added to the counts of a rule that has some
    odds: tuple[float, ...] = ()  # for each class, what multiplies that sum
    score: str | None = None  # in a result: the step that gives the probabilities
    policy_end: int = 0  # in a result: the rules before this position are policy
    words: tuple[str, ...] = ()  # what a block of text can give, in the order of its rules

    @classmethod
    def of_text(cls, rules: Iterable[Rule], name: str | None = None) -> Self:
        """A block whose rules give text, or NaN for missing."""
        rules = list(rules)
        words = tuple(dict.fromkeys(r.outcome for r in rules if isinstance(r.outcome, str)))
        index = {word: float(n) for n, word in enumerate(words)}
        coded = (rule._replace(outcome=index.get(rule.outcome, rule.outcome)) for rule in rules)
        return replace(cls.of(coded, Yields.TEXT, name), words=words)

    @classmethod
    def of(
        cls,
        rules: Iterable[Rule],
        yields: Yields = Yields.LABEL,
        name: str | None = None,
        comments: Comments = NO_COMMENTS,
    ) -> Self:
        rules = list(rules)
        leaves = [rule for rule in rules if rule.outcome is not None]
        none = (0.0,) * max(len(leaf.counts) for leaf in leaves)
        outermost = ((r, rule) for r, rule in enumerate(rules) if not rule.depth)
        others = (r for r, rule in outermost if not (rule.is_policy and rule.tests))
        return cls(
            yields,
            np.array([rule.depth for rule in rules], np.int32),
            np.array([0, *accumulate(len(rule.tests) for rule in rules)], np.int32),
            TestArrays.of([test for rule in rules for test in rule.tests]),
            np.array([leaf.outcome for leaf in leaves], np.float64).reshape(len(leaves), -1),
            np.array([leaf.counts or none for leaf in leaves], np.float64),
            name,
            frozenset(r for r, rule in enumerate(rules) if rule.approximate),
            {r: rule.name for r, rule in enumerate(rules) if rule.name is not None},
            {r: rule.comments for r, rule in enumerate(rules) if rule.comments != NO_COMMENTS},
            comments,
            policy_end=0 if name else next(others, len(rules)),
        )

    def with_rules(self, rules: Iterable[Rule]) -> "Block":
        """A block of other rules under this one's heading."""
        block = Block.of(rules, self.yields, self.name, self.comments)
        return replace(block, words=self.words, prior=self.prior, odds=self.odds, score=self.score)

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        tests = self.tests.objects()
        counted = (self.counts.sum(axis=1) > 0).tolist()
        leaves = zip(outcome_objects(self.values, self.yields), self.counts.tolist(), counted)
        shape = zip(pairwise(self.first_test.tolist()), self.depth.tolist(), self.is_leaf.tolist())
        rules, policy_end = [], self.policy_end if self.name is None else 0
        for r, ((start, stop), depth, is_leaf) in enumerate(shape):
            outcome, counts, has_counts = next(leaves) if is_leaf else (None, (), False)
            name, comments = self.rule_names.get(r), self.rule_comments.get(r, NO_COMMENTS)
            is_estimate, is_policy = has_counts and r in self.approximate, r < policy_end
            own, counts = tuple(tests[start:stop]), tuple(counts) if has_counts else ()
            rules.append(Rule(own, outcome, counts, depth, name, is_estimate, comments, is_policy))
        return tuple(rules)

    @cached_property
    def is_leaf(self) -> np.ndarray:
        """For each rule, whether it has an outcome rather than a nested block."""
        return np.append(self.depth[1:] <= self.depth[:-1], True)

    @cached_property
    def first_outcome(self) -> np.ndarray:
        """For each rule, its own outcome's index, or else that of the first inside it."""
        return np.asarray(np.cumsum(self.is_leaf) - self.is_leaf)

    @cached_property
    def next_rule(self) -> np.ndarray:
        """For each rule, the one to try when it does not match. Meaningless for an `else`."""
        by_depth = np.argsort(self.depth, kind="stable").astype(np.int32)
        following = np.empty_like(by_depth)
        following[by_depth] = np.roll(by_depth, -1)
        return following

    @cached_property
    def subjects(self) -> tuple[str, ...]:
        """The names that the rules test."""
        return tuple(compress(self.tests.subjects, np.bincount(self.tests.subject).tolist()))

    @property
    def labels(self) -> np.ndarray:
        """Each outcome's class, in a block that yields labels."""
        return self.values[:, 0].astype(np.int32)

    @cached_property
    def has_gaps(self) -> bool:
        """Whether some rule gives `missing`, which is NaN among the values."""
        return bool(np.isnan(self.values).any())

    @cached_property
    def shape(self) -> tuple[tuple[tuple[Test, ...], int], ...]:
        """Blocks of one shape give each row the outcome of the same number."""
        return tuple((rule.tests, rule.depth) for rule in self.rules)

    @property
    def is_flat(self) -> bool:
        return not np.count_nonzero(self.depth)

    @property
    def n_outcomes(self) -> int:
        return len(self.values)

    @cached_property
    def n_conditions(self) -> int:
        return len(self.tests) + int(np.count_nonzero(self.tests.is_range))

    @cached_property
    def outcome_names(self) -> tuple[str, ...]:
        """How each outcome is reported: by its rule's name, or else by its number."""
        leaves = np.flatnonzero(self.is_leaf).tolist()
        return tuple(self.rule_names.get(r) or str(n) for n, r in enumerate(leaves, 1))

    def probabilities(self, n_classes: int) -> np.ndarray:
        """Each outcome's counts, with the prior and odds, over their sum; or else certainty."""
        certain = (self.values == np.arange(n_classes)).astype(np.float64)
        if not self.counts.shape[1]:
            return certain
        counts = self.counts
        if self.prior:
            counts = counts + np.outer(counts.any(axis=1), self.prior)
        if self.odds:
            counts = counts * self.odds
        # cumsum adds from left to right, which sum does not promise.
        totals = np.cumsum(counts, axis=1)[:, -1:]
        return np.divide(counts, totals, out=certain, where=totals > 0)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Block) and self._content() == other._content()

    def __hash__(self) -> int:
        return hash((self.name, len(self.depth)))

    def _content(self) -> tuple[object, ...]:
        rules = self.rules
        if self.has_gaps:  # NaN is not equal to itself
            rules = tuple(r._replace(outcome=()) if r.outcome != r.outcome else r for r in rules)
        heading = self.name, self.yields, self.prior, self.odds, self.score, self.comments
        return heading, self.words, rules


def outcome_objects(values: np.ndarray, yields: Yields) -> list[Any]:
    """The rows of an array of outcomes, as `Rule.outcome` holds them."""
    if yields is Yields.SCORES:
        return [tuple(row) for row in values.tolist()]
    outcomes = values[:, 0].astype(int if yields is Yields.LABEL else float).tolist()
    # As one object, NaN finds itself in a set or a tuple.
    return [x if x == x else math.nan for x in outcomes] if np.isnan(values).any() else outcomes


def spans(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every index of some ranges, one range after another, and the range that each is from."""
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return np.arange(len(owner)) + (starts - np.cumsum(sizes) + sizes)[owner], owner
