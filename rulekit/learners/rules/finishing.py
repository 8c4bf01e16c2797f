"""Check a searched list against every training row: fit its cuts exactly, and drop what is idle."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from rulekit.language.rules import Op, Rule, Test
from rulekit.language.values import Kind
from rulekit.learners.cuts import short_cuts
from rulekit.learners.rules.bitsets import members
from rulekit.learners.rules.judging import Judge


def with_exact_cuts(
    judge: Judge, rules: Sequence[Rule], marks: Mapping[str, np.ndarray]
) -> list[Rule]:
    """Move each cut on these columns to the best place in the two bins beside it."""

    def refit(rule: Rule, reaching: np.ndarray, answers: np.ndarray) -> Rule:
        tests = list(rule.tests)
        for t, test in enumerate(tests):
            if test.op in (Op.LE, Op.GT) and test.subject in marks:
                chosen = members(judge.cover(tests[:t] + tests[t + 1 :], reaching))
                column = judge.training.table.by_name[test.subject]
                low, high = _window(marks[test.subject], test.operand)
                values = column.values[chosen].astype(np.float64)
                near = np.flatnonzero((values > low) & (values <= high))
                gains = judge.gains(chosen[near], rule.outcome, answers)
                tests[t] = _best_cut(
                    test, values[near], gains, (low, high), column.kind is Kind.DATE
                )
        return rule._replace(tests=tuple(tests))

    return judge.revised(rules, refit)


def _window(marks: np.ndarray, cut: float) -> tuple[float, float]:
    at = int(np.searchsorted(marks, cut))
    return marks[at - 1] if at else -np.inf, marks[at + 1] if at + 1 < len(marks) else np.inf


def _best_cut(
    test: Test, values: np.ndarray, gains: np.ndarray, window: tuple[float, float], whole: bool
) -> Test:
    """The test as it is, unless another cut saves more than chance would."""
    distinct, index = np.unique(values[gains != 0], return_inverse=True)
    gains = gains[gains != 0] * (1 if test.op == Op.LE else -1)
    # Entry i is for a cut that has the i lowest values below it.
    saved = np.append(0, np.cumsum(np.bincount(index, gains, len(distinct))))
    spread = np.append(0, np.cumsum(np.bincount(index, gains**2, len(distinct))))
    now, best = np.searchsorted(distinct, test.operand, "right"), saved.argmax()
    if best == now or (saved[best] - saved[now]) ** 2 < 0.999 * abs(spread[best] - spread[now]):
        return test
    ends = np.concatenate([window[:1], distinct, window[1:]])
    low, high = ends[best], ends[best + 1]
    return test._replace(operand=float(short_cuts(low, high, whole)[0]) if low < high else high)


def trimmed(judge: Judge, rules: Sequence[Rule]) -> list[Rule]:
    """Give each rule its cheapest label, and drop every test and rule that changes no label."""
    rules = judge.counted(rules)
    while (shorter := judge.counted(judge.revised(rules, partial(_trim, judge)))) != rules:
        rules = shorter
    return shorter


def _trim(judge: Judge, rule: Rule, reaching: np.ndarray, answers: np.ndarray) -> Rule | None:
    def changes_nothing(rows: np.ndarray) -> bool:
        return bool((answers[members(rows)] == rule.outcome).all())

    tests, caught = rule.tests, judge.cover(rule.tests, reaching)
    if changes_nothing(caught):
        return None
    for test in rule.tests:
        others = tuple(other for other in tests if other is not test)
        wider = judge.cover(others, reaching)
        if changes_nothing(wider & ~caught):
            tests, caught = others, wider
    return rule._replace(tests=tests)
