"""The classic lossy step from a tree to rules, after C4.5's rule generator.

Each leaf's path is a rule, and loses tests while its pessimistic error does not rise. That is the
binomial bound at the learner's `confidence`, or 25%, with errors weighed by their costs. The rules
are ordered by that bound on the rows left to them, and those that save no training loss go. C4.5
instead groups the rules by class, and picks among them by description length.
"""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.program import Program
from rulekit.language.rules import Rule, Test, one_sided
from rulekit.learners.rules.coverage import Coverage
from rulekit.learners.rules.finishing import trimmed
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
    coverage = Coverage(training)
    paths = list(_paths(program))
    bounds: dict[Rule, float] = {}
    with progress("Generalising rules", len(paths)) as advance:
        for path in paths:
            rule, bound = _widened(coverage, path, confidence)
            bounds[rule] = bound
            advance(1)
    rules = _with_else(coverage, list(_surest_first(coverage, bounds, confidence)))
    rules = coverage.revised(rules, partial(_if_helpful, coverage))
    return coverage.program(trimmed(coverage, rules))


def _paths(program: Program) -> Iterator[Rule]:
    """Every leaf's rule, the last one's too, with a range as two tests that can go separately."""
    block = program.blocks[-1]
    space = Space(program, [block])
    for place in space.leaves(block):
        if place.box is not None:
            tests = tuple(side for test in space.tests(place.box) for side in one_sided(test))
            yield Rule(tests, place.rule.outcome)


def _widened(coverage: Coverage, rule: Rule, confidence: float) -> tuple[Rule, float]:
    """Drop the test that is missed least, while the bound on the rule's error does not rise."""
    tests = list(rule.tests)
    while True:
        bounds = _bounds(coverage, _counts_without_each(coverage, tests), rule.outcome, confidence)
        best = int(bounds.argmin())
        if best == len(tests):
            # In one order, so that paths which have come to the same rule are one.
            return Rule(tuple(sorted(tests, key=repr)), rule.outcome), float(bounds[best])
        del tests[best]


def _counts_without_each(coverage: Coverage, tests: Sequence[Test]) -> np.ndarray:
    """The counts of the rule with each test left out in turn, and last with all of them."""
    sets = coverage.kept_out(tests, coverage.everyone)
    test, row = np.divmod(members(sets[:-1].reshape(-1)), 64 * len(coverage.everyone))
    shape = len(tests) + 1, len(coverage.costs)
    cells = test * shape[1] + coverage.labels[row]
    added = np.bincount(cells, coverage.weights[row], shape[0] * shape[1]).reshape(shape)
    return added + coverage.counts(sets[-1])


def _bounds(coverage: Coverage, counts: np.ndarray, label: int, confidence: float) -> np.ndarray:
    """For each line of counts, the pessimistic error rate of giving them all one label."""
    # With costs, a row of another class counts for what it costs against this class's own stake.
    others = np.arange(len(coverage.costs)) != label
    stake = coverage.costs[label, others].mean() if others.any() else 1.0
    errors = (counts * coverage.costs[:, label])[:, others].sum(axis=1) / (stake or 1.0)
    return binomial_bound(errors, np.maximum(errors + counts[:, label], 1e-9), confidence)


def _surest_first(
    coverage: Coverage, bounds: Mapping[Rule, float], confidence: float
) -> Iterator[Rule]:
    """The rules in the order of their bounds on the rows that the ones before leave."""
    waiting = sorted(
        (bound, k, rule) for k, (rule, bound) in enumerate(bounds.items()) if rule.tests
    )
    left = coverage.everyone
    while waiting:
        _, k, rule = heapq.heappop(waiting)
        caught = coverage.cover(rule.tests, left)
        if caught.any():
            counts = coverage.counts(caught)[None]
            bound = _bounds(coverage, counts, rule.outcome, confidence).item()
            if waiting and bound > waiting[0][0]:
                heapq.heappush(waiting, (bound, k, rule))
            else:
                left = left & ~caught
                yield rule


def _with_else(coverage: Coverage, rules: Sequence[Rule]) -> list[Rule]:
    """The `else` serves the rows that no rule matches or, if there are none, the whole table."""
    overall = int((coverage.counts(coverage.everyone) @ coverage.costs).argmin())
    return [*rules, coverage.counted([*rules, Rule((), overall)])[-1]]


def _if_helpful(
    coverage: Coverage, rule: Rule, reaching: np.ndarray, answers: np.ndarray
) -> Rule | None:
    caught = members(coverage.cover(rule.tests, reaching))
    return rule if coverage.gains(caught, rule.outcome, answers, coverage.costs).sum() > 0 else None
