"""The classic lossy step from a tree to rules, after C4.5's rule generator."""

from collections.abc import Iterator, Sequence

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.program import Program
from rulekit.language.rules import RANGE_OPS, Rule, Test
from rulekit.learners.rules.bitsets import members
from rulekit.learners.rules.finishing import trimmed
from rulekit.learners.rules.judging import Judge
from rulekit.learners.trees.pessimistic import binomial_bound
from rulekit.passes.regions.space import Space
from rulekit.progress import progress
from rulekit.table.training import Training

# A rule stays if it saves this many average mistakes for each of its tests.
_PRICE = 0.5


def generalise(program: Program, training: Training, confidence: float) -> Program:
    """A shorter flat list from a tree's paths. Lossy: some rows may change their label."""
    if program.output.classes is None:
        raise SettingError("generalise=true needs classes to predict; leave it out for regression")
    judge = Judge(training)
    paths = list(_paths(program))
    bounds: dict[Rule, float] = {}
    with progress("generalising rules", len(paths)) as advance:
        for path in paths:
            rule, bound = _widened(judge, path, confidence)
            bounds[rule] = bound
            advance(1)
    rules = sorted((rule for rule in bounds if rule.tests), key=bounds.__getitem__)
    return judge.program(trimmed(judge, _helpful(judge, _with_else(judge, rules))))


def _paths(program: Program) -> Iterator[Rule]:
    """Every leaf's rule, the last one's too, with a range as two tests that can go separately."""
    block = program.blocks[-1]
    space = Space(program, [block])
    for place in space.leaves(block):
        if place.box is not None:
            tests = tuple(side for test in space.tests(place.box) for side in _sides(test))
            yield Rule(tests, place.rule.outcome)


def _sides(test: Test) -> list[Test]:
    if test.op not in RANGE_OPS:
        return [test]
    return [test._replace(op=op, operand=end) for op, end in zip(RANGE_OPS[test.op], test.operand)]


def _widened(judge: Judge, rule: Rule, confidence: float) -> tuple[Rule, float]:
    """Drop the test that is missed least, while the bound on the rule's error does not rise."""
    tests = list(rule.tests)
    while True:
        covers = [judge.cover(tests[:t] + tests[t + 1 :]) for t in range(len(tests) + 1)]
        bounds = _bounds(
            judge, np.array([judge.counts(c) for c in covers]), rule.outcome, confidence
        )
        best = int(bounds.argmin())
        if best == len(tests):
            return Rule(tuple(sorted(tests, key=repr)), rule.outcome), float(bounds[best])
        del tests[best]


def _bounds(judge: Judge, counts: np.ndarray, label: int, confidence: float) -> np.ndarray:
    """For each line of counts, the pessimistic error rate of giving them all one label."""
    # With costs, a row of another class counts for what it costs against this class's own stake.
    others = np.arange(len(judge.costs)) != label
    stake = judge.costs[label, others].mean() if others.any() else 1.0
    errors = (counts * judge.costs[:, label])[:, others].sum(axis=1) / (stake or 1.0)
    return binomial_bound(errors, np.maximum(errors + counts[:, label], 1e-9), confidence)


def _with_else(judge: Judge, rules: Sequence[Rule]) -> list[Rule]:
    """The `else` serves the rows that no rule matches or, if there are none, the whole table."""
    commonest = int((judge.counts(judge.everyone) @ judge.costs).argmin())
    return [*rules, judge.counted([*rules, Rule((), commonest)])[-1]]


def _helpful(judge: Judge, rules: Sequence[Rule]) -> list[Rule]:
    mistakes = judge.costs[judge.costs > 0]
    price = _PRICE * (mistakes.min() if len(mistakes) else 1.0)

    def if_helpful(rule: Rule, reaching: np.ndarray, answers: np.ndarray) -> Rule | None:
        saved = judge.gains(members(judge.cover(rule.tests, reaching)), rule.outcome, answers).sum()
        return rule if saved > price * len(rule.tests) else None

    return judge.revised(rules, if_helpful)
