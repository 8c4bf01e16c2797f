"""The steps that finish a searched list on all the training rows."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from rulekit.language.rules import Op, Rule, Test
from rulekit.learners.rules.constraints import Constraints, without
from rulekit.learners.rules.coverage import Coverage
from rulekit.learners.rules.cuts import Marks, with_exact_cuts
from rulekit.learners.shared.bitsets import packed
from rulekit.passes.blocks import OPPOSITE

_LEAST_GAIN = 0.5  # of log loss on the real rows, that each test of a rule must save
_STEERING_GAIN = 1.5  # that a test must save beyond keeping gaps out
_ENOUGH_GAPS = 100  # rows, or a tenth of the table, to show that missing values are safe


def trimmed(coverage: Coverage, rules: Sequence[Rule]) -> list[Rule]:
    """Give each rule its cheapest label, and drop every test and rule that changes no label."""
    rules = coverage.counted(rules)
    while (shorter := _trimmed_once(coverage, rules)) != rules:
        rules = coverage.counted(shorter)
    return rules


def _trimmed_once(
    coverage: Coverage, rules: list[Rule], fixed: Collection[Test] = ()
) -> list[Rule]:
    """Drop each rule on which no row's outcome depends, and each such test."""

    def trim(rule: Rule, reaching: np.ndarray, answers: np.ndarray) -> Rule | None:
        tests, changed = rule.tests, reaching & packed(answers != rule.outcome)
        while True:
            *matters, catches_any = map(np.count_nonzero, coverage.kept_out(tests, changed))
            if not catches_any:
                return rule if tests and all(test in fixed for test in tests) else None
            idle = [t for t, test in enumerate(tests) if not matters[t] and test not in fixed]
            if not idle:
                return rule._replace(tests=tests)
            tests = tests[: idle[0]] + tests[idle[0] + 1 :]

    return coverage.revised(rules, trim)


def refined(constraints: Constraints, rules: Sequence[Rule], marks: Marks) -> list[Rule]:
    """Refine the cuts, and drop each test that excludes no row."""
    coverage, fixed, rules = constraints.coverage, constraints.fixed, constraints.repaired(rules)
    numbered = [rule._replace(outcome=place) for place, rule in enumerate(rules)]

    def relabelled(found: Sequence[Rule]) -> list[Rule]:
        return [rule._replace(outcome=rules[rule.outcome].outcome) for rule in found]

    log_losses = -np.log(constraints.probabilities(rules).clip(1e-4)).T
    exact = constraints.repaired(with_exact_cuts(coverage, numbered, marks, fixed, log_losses))
    is_good = len(exact) == len(rules) or constraints.log_loss(exact) <= constraints.log_loss(rules)
    if is_good and constraints.are_met(relabelled(exact)):
        numbered = exact
    while (shorter := _trimmed_once(coverage, numbered, fixed)) != numbered:
        numbered = shorter
    return relabelled(numbered)


def pruned(constraints: Constraints, rules: list[Rule]) -> list[Rule]:
    """Drop new rules that fit the teacher but save too little loss on the real rows."""
    loss = constraints.log_loss(rules)
    for place in reversed(range(len(rules) - 1)):
        tests, shorter = rules[place].tests, without(rules, place)
        if not any(test in constraints.fixed for test in tests):
            new_loss = constraints.log_loss(shorter)
            if new_loss - loss < _LEAST_GAIN * len(tests) and constraints.are_met(shorter):
                rules, loss = shorter, new_loss
    return rules


def without_steering(constraints: Constraints, rules: list[Rule], names: set[str]) -> list[Rule]:
    """Drop each new test on these columns that does little but keep their gaps out."""
    for place in reversed(range(len(rules) - 1)):
        for test in rules[place].tests:
            is_closed = test.subject in names and not (test.op.is_gap or test.or_missing)
            if is_closed and test not in constraints.fixed:
                others = [other for other in rules[place].tests if other != test]
                wider = _with_tests(rules, place, [*others, test._replace(or_missing=True)])
                shorter = _with_tests(rules, place, others)
                if constraints.log_loss(shorter) - constraints.log_loss(wider) < _STEERING_GAIN:
                    rules = shorter if others else without(rules, place)
    return constraints.repaired(rules)


def riskiest_first(constraints: Constraints, rules: list[Rule]) -> list[Rule]:
    """Move riskier rules up, wherever every training row keeps its rule."""
    risks, place = constraints.risks(rules).tolist(), 0
    while place < len(rules) - 1:
        swapped = risks[place] < risks[place + 1] and _swapped(constraints.coverage, rules, place)
        if swapped and not (constraints.directions and constraints.violations(swapped)):
            rules, risks[place : place + 2] = swapped, risks[place : place + 2][::-1]
            place = max(place - 1, 0)
        else:
            place += 1
    return rules


def _swapped(coverage: Coverage, rules: list[Rule], place: int) -> list[Rule] | None:
    """A rule of one test changes places with the `else` by taking the opposite test."""
    upper, lower = rules[place : place + 2]
    if lower.tests:
        if coverage.cover(lower.tests, [*coverage.caught(rules[: place + 1])][-1]).any():
            return None
    else:
        test, subject = upper.tests[0], coverage.inputs[upper.tests[0].subject]
        # Neither side of a cut holds on a special code.
        if upper.tests[1:] or test.op not in OPPOSITE or (test.op.is_cut and subject.special):
            return None
        takes_gaps = not (test.op.is_gap or test.or_missing) and subject.default is None
        lower = lower._replace(tests=(test._replace(op=OPPOSITE[test.op], or_missing=takes_gaps),))
        upper = upper._replace(tests=())
    return [*rules[:place], lower, upper, *rules[place + 2 :]]


def with_safe_gaps(constraints: Constraints, rules: list[Rule]) -> list[Rule]:
    """Keep rows with missing values out of the safest rule, unless enough support it."""
    for _ in range(4 * len(rules)):
        safest = int(constraints.risks(rules).argmin())
        options = map(constraints.repaired, _safe_gap_options(constraints.coverage, rules, safest))
        allowed = [o for o in options if constraints.budget == np.inf or constraints.are_met(o)]
        if not allowed:
            break
        rules = min(allowed, key=constraints.log_loss)
    return rules


def _safe_gap_options(coverage: Coverage, rules: list[Rule], safest: int) -> Iterator[list[Rule]]:
    """Alternative lists that each close one weakly supported way into the safest rule."""
    caught, tests, inputs = list(coverage.caught(rules)), rules[safest].tests, coverage.inputs

    def are_few(names: Collection[str]) -> bool:
        gaps = coverage.cover([Test(name, Op.MISSING) for name in names], caught[safest])
        return coverage.size(gaps) < min(_ENOUGH_GAPS, coverage.n_rows / 10)

    def without_gaps(test: Test) -> list[Rule]:
        closed = [t._replace(or_missing=False) if t == test else t for t in tests]
        is_only_gaps = test.op is Op.MISSING
        return without(rules, safest) if is_only_gaps else _with_tests(rules, safest, closed)

    open_to_gaps = [t for t in tests if t.or_missing or t.op is Op.MISSING]
    if unsupported := [test for test in open_to_gaps if are_few([test.subject])]:
        yield without_gaps(unsupported[0])
        return
    blanks_fail = [[t for t in r.tests if not inputs[t.subject].passes(t, None)] for r in rules]
    names = {t.subject for r in rules for t in r.tests if inputs[t.subject].default is None}
    if blanks_fail.index([]) != safest or not names or not are_few(names):
        return
    # A wholly blank row gets the safest rule. Shut it out, or let a rule above take it.
    yield from map(without_gaps, open_to_gaps)
    for name in sorted(names - {test.subject for test in tests}) if tests else ():
        yield _with_tests(rules, safest, [*tests, Test(name, Op.PRESENT)])
    for place, failed in enumerate(blanks_fail[:safest]):
        if caught[place].any() and not any(test.op.is_gap for test in failed):
            opened = [t._replace(or_missing=True) if t in failed else t for t in rules[place].tests]
            yield _with_tests(rules, place, opened)


def _with_tests(rules: Sequence[Rule], place: int, tests: Sequence[Test]) -> list[Rule]:
    return [*rules[:place], rules[place]._replace(tests=tuple(tests)), *rules[place + 1 :]]
