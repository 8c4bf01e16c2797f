"""The classic lossy step from a tree to rules, after C4.5's rule generator."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.program import Program
from rulekit.language.rules import Rule, Test, one_sided
from rulekit.learners.rules.finishing import trimmed
from rulekit.learners.rules.judging import Judge
from rulekit.learners.shared.bitsets import members
from rulekit.learners.trees.pruning import binomial_bound
from rulekit.passes.regions.space import Space
from rulekit.progress import progress
from rulekit.table.training import Training

# Leaves times rows: every leaf's rule is tried on every row.
MAX_SIZE = 5_000_000_000


def generalise(program: Program, training: Training, confidence: float) -> Program:
    """A shorter flat list from a tree's paths. Lossy: some rows may change their label."""
    if program.output.classes is None:
        raise SettingError("generalise=true needs classes to predict; leave it out for regression")
    if program.n_rules * training.table.n_rows > MAX_SIZE:
        raise SettingError(
            f"generalise=true takes at most {MAX_SIZE:,} leaves times rows, and this tree has "
            f"{program.n_rules:,} leaves on {training.table.n_rows:,} rows; raise "
            "min_samples_leaf, or use the learner rules"
        )
    judge = Judge(training)
    paths = list(_paths(program))
    bounds: dict[Rule, float] = {}
    with progress("Generalising rules", len(paths)) as advance:
        for path in paths:
            rule, bound = _widened(judge, path, confidence)
            bounds[rule] = bound
            advance(1)
    rules = _with_else(judge, list(_surest_first(judge, bounds, confidence)))
    return judge.program(trimmed(judge, judge.revised(rules, partial(_if_helpful, judge))))


def _paths(program: Program) -> Iterator[Rule]:
    """Every leaf's rule, the last one's too, with a range as two tests that can go separately."""
    block = program.blocks[-1]
    space = Space(program, [block])
    for place in space.leaves(block):
        if place.box is not None:
            tests = tuple(side for test in space.tests(place.box) for side in one_sided(test))
            yield Rule(tests, place.rule.outcome)


def _widened(judge: Judge, rule: Rule, confidence: float) -> tuple[Rule, float]:
    """Drop the test that is missed least, while the bound on the rule's error does not rise."""
    tests = list(rule.tests)
    while True:
        bounds = _bounds(judge, _counts_without_each(judge, tests), rule.outcome, confidence)
        best = int(bounds.argmin())
        if best == len(tests):
            # In one order, so that paths which have come to the same rule are one.
            return Rule(tuple(sorted(tests, key=repr)), rule.outcome), float(bounds[best])
        del tests[best]


def _counts_without_each(judge: Judge, tests: Sequence[Test]) -> np.ndarray:
    """The counts of the rule with each test left out in turn, and last with all of them."""
    sets = judge.kept_out(tests, judge.everyone)
    test, row = np.divmod(members(sets[:-1].reshape(-1)), 64 * len(judge.everyone))
    shape = len(tests) + 1, len(judge.costs)
    cells = test * shape[1] + judge.labels[row]
    added = np.bincount(cells, judge.weights[row], shape[0] * shape[1]).reshape(shape)
    return added + judge.counts(sets[-1])


def _bounds(judge: Judge, counts: np.ndarray, label: int, confidence: float) -> np.ndarray:
    """For each line of counts, the pessimistic error rate of giving them all one label."""
    # With costs, a row of another class counts for what it costs against this class's own stake.
    others = np.arange(len(judge.costs)) != label
    stake = judge.costs[label, others].mean() if others.any() else 1.0
    errors = (counts * judge.costs[:, label])[:, others].sum(axis=1) / (stake or 1.0)
    return binomial_bound(errors, np.maximum(errors + counts[:, label], 1e-9), confidence)


def _surest_first(judge: Judge, bounds: Mapping[Rule, float], confidence: float) -> Iterator[Rule]:
    """The rules in the order of their bounds on the rows that the ones before leave."""
    waiting = sorted(
        (bound, k, rule) for k, (rule, bound) in enumerate(bounds.items()) if rule.tests
    )
    left = judge.everyone
    while waiting:
        _, k, rule = heapq.heappop(waiting)
        caught = judge.cover(rule.tests, left)
        if caught.any():
            bound = float(_bounds(judge, judge.counts(caught)[None], rule.outcome, confidence)[0])
            if waiting and bound > waiting[0][0]:
                heapq.heappush(waiting, (bound, k, rule))
            else:
                left = left & ~caught
                yield rule


def _with_else(judge: Judge, rules: Sequence[Rule]) -> list[Rule]:
    """The `else` serves the rows that no rule matches or, if there are none, the whole table."""
    overall = int((judge.counts(judge.everyone) @ judge.costs).argmin())
    return [*rules, judge.counted([*rules, Rule((), overall)])[-1]]


def _if_helpful(judge: Judge, rule: Rule, reaching: np.ndarray, answers: np.ndarray) -> Rule | None:
    caught = members(judge.cover(rule.tests, reaching))
    return rule if judge.gains(caught, rule.outcome, answers, judge.costs).sum() > 0 else None
