"""Finish a searched list on all the training rows: refine its cuts, trim it and order it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from rulekit.language.program import Input, Program
from rulekit.language.rules import Op, Rule, Test
from rulekit.language.values import Kind
from rulekit.learners.rules.chain import RISKIER, SAFER
from rulekit.learners.rules.coverage import Coverage
from rulekit.learners.shared.binning import round_cuts
from rulekit.learners.shared.bitsets import members, packed
from rulekit.passes.blocks import OPPOSITE
from rulekit.passes.combining import cheapest

_CLEAR_GAIN = 5.0  # of log loss, for which a cut leaves its round number
_NO_GAIN = 1.5  # of log loss: cuts this close to the best cannot be told from it
_MANY_CUTS = 40  # a cut may move by one bin, and one more for so many in its column
_LEAST_GAIN = 0.5  # of log loss on the real rows, that each test of a rule must save
_ENOUGH_GAPS = 100  # rows, or a tenth of the table, to show that missing values are safe

Marks = Mapping[str, np.ndarray]  # for each ordered column, the cuts between its bins


def trimmed(coverage: Coverage, rules: Sequence[Rule]) -> list[Rule]:
    """Give each rule its cheapest label, and drop every test and rule that changes no label."""
    rules = coverage.counted(rules)
    while (shorter := coverage.revised(rules, partial(_trim, coverage, ()))) != rules:
        rules = coverage.counted(shorter)
    return rules


def _trim(
    coverage: Coverage,
    fixed: Collection[Test],
    rule: Rule,
    reaching: np.ndarray,
    answers: np.ndarray,
) -> Rule | None:
    """Drop the rule if no row's outcome depends on it, or else each test on which none does."""
    tests, changed = rule.tests, reaching & packed(answers != rule.outcome)
    while True:
        *matters, catches_any = np.bitwise_or.reduce(
            coverage.kept_out(tests, changed), axis=1
        ).tolist()
        if not catches_any:
            return rule if tests and all(test in fixed for test in tests) else None
        idle = next(
            (t for t, test in enumerate(tests) if not matters[t] and test not in fixed), None
        )
        if idle is None:
            return rule._replace(tests=tests)
        tests = tests[:idle] + tests[idle + 1 :]


def with_exact_cuts(
    coverage: Coverage,
    rules: Sequence[Rule],
    marks: Marks,
    fixed: Collection[Test] = (),
    log_losses: np.ndarray | None = None,
) -> list[Rule]:
    """Move each cut to a clearly better place nearby or, for risk, to a rounder one as good.

    Outcomes are labels, or else index the columns of `log_losses`, which is (classes, outcomes).
    """
    costs = coverage.costs if log_losses is None else log_losses

    taken: dict[str, list[float]] = {name: [] for name in marks}  # the cuts of the rules below

    def may_move(test: Test) -> bool:
        if test.op not in (Op.LE, Op.GT) or test.subject not in marks or test in fixed:
            return False
        is_coarse = len(coverage.distinct(test.subject)) > len(marks[test.subject]) + 1
        return is_coarse or (log_losses is not None and len(marks[test.subject]) >= _MANY_CUTS)

    def refit(rule: Rule, reaching: np.ndarray, answers: np.ndarray) -> Rule:
        tests = list(rule.tests)
        for t, test in enumerate(tests):
            if may_move(test):
                own, name = marks[test.subject], test.subject
                window = _window(own, test, 1 if log_losses is None else 1 + len(own) // _MANY_CUTS)
                near = coverage.passing(window[1]) & ~coverage.passing(window[0]) & reaching
                chosen = members(coverage.cover(tests[:t] + tests[t + 1 :], near))
                chosen = chosen[answers[chosen] != rule.outcome]
                gains = coverage.gains(chosen, rule.outcome, answers, costs)
                cuts = _CutOptions(coverage, test, window, chosen, gains)
                cut = cuts.best() if log_losses is None else cuts.roundest(taken[name])
                tests[t] = test._replace(operand=cut)
                taken[name].append(cut)
        return rule._replace(tests=tuple(tests))

    return coverage.revised(rules, refit)


def _window(marks: np.ndarray, test: Test, reach: int) -> list[Test]:
    """`<=` at the cuts that are `reach` bins before and after the test's own."""
    at = np.searchsorted(marks, test.operand)
    ends = np.pad(marks, reach, constant_values=(-np.inf, np.inf))[[at, at + 2 * reach]]
    return [Test(test.subject, Op.LE, end) for end in ends.tolist()]


class _CutOptions:
    """The places within a window to which a test's cut could move, and what each would save."""

    def __init__(
        self,
        coverage: Coverage,
        test: Test,
        window: Sequence[Test],
        rows: np.ndarray,
        gains: np.ndarray,
    ) -> None:
        self.coverage, self.cut, self.column = coverage, test.operand, coverage.column(test.subject)
        distinct, index = np.unique(self.column.values[rows].astype(float), return_inverse=True)
        self.saved, self.variance = (
            np.append(0, np.cumsum(np.bincount(index, amounts, len(distinct))))
            for amounts in (gains if test.op == Op.LE else -gains, gains**2 / coverage.copies[rows])
        )
        self.edges = np.hstack([window[0].operand, distinct, window[1].operand])
        self.now, self.top = int(distinct.searchsorted(self.cut, "right")), int(self.saved.argmax())

    def best(self) -> float:
        """The cut as it is, unless another saves more than a standard error."""
        saved, variance = (line[self.top] - line[self.now] for line in (self.saved, self.variance))
        return self.cut if saved**2 <= 0.999 * abs(variance) else self._between(self.top, self.top)

    def roundest(self, taken: Sequence[float]) -> float:
        """Of the cuts whose log loss is about as good, one already in use, or the roundest."""
        saved = self.saved * self.coverage.rows_per_weight
        start = self.top if saved[self.top] - saved[self.now] > _CLEAR_GAIN else self.now
        worse = np.flatnonzero(saved < saved[start] - _NO_GAIN)
        first = worse[worse < start].max(initial=-1) + 1
        last = worse[worse > start].min(initial=len(saved)) - 1
        if used := [cut for cut in taken if self.edges[first] <= cut < self.edges[last + 1]]:
            return min(used, key=lambda cut: abs(cut - self.cut))
        return self._between(first, last, start == self.now)

    def _between(self, first: int, last: int, is_good: bool = False) -> float:
        """A round cut at one of these places. The present one stays if it is as round and good."""
        low, high = self.edges[[first, last + 1]]
        if np.isinf(low) or np.isinf(high):
            return self.cut
        is_date = self.column.kind is Kind.DATE
        cut = float(round_cuts(low, high, is_date)[0] if low < high else high)
        stays = is_good and not is_date and _n_digits(self.cut) <= _n_digits(cut)
        return self.cut if stays else cut


def _n_digits(number: float) -> float:
    """Its significant digits, of which a last 5 counts half."""
    digits = f"{abs(number):.14e}".split("e")[0].replace(".", "").rstrip("0")
    return len(digits) - 0.5 * digits.endswith("5")


def directions_of(monotone: Mapping[str, bool]) -> dict[str, int]:
    """For each monotone input, whether `<=` becomes true as it gets riskier or safer."""
    return {name: SAFER if rising else RISKIER for name, rising in monotone.items()}


def _direction(test: Test, subject: Input, directions: Mapping[str, int]) -> int:
    """Whether the test becomes true as its subject gets riskier, or safer, or both."""
    low = directions.get(test.subject, 0)
    if not low or test.op.is_gap:
        return 0
    if subject.kind is not Kind.BOOLEAN and not test.op.is_cut:
        return RISKIER | SAFER
    holds_low = test.op in (Op.LT, Op.LE) if test.op.is_cut else test.holds(0.0)
    return low if holds_low else RISKIER + SAFER - low


def _out_of_order(
    rules: Sequence[Rule], risks: np.ndarray, direction: Callable[[Test], int]
) -> list[int]:
    """The places of the rules that could break a direction.

    None can if each RISKIER rule is at least as risky as all the rules below it, and each SAFER
    rule at most as risky. A row whose input moves one way can then only get a risk that way.
    """
    found = []
    for place, rule in enumerate(rules):
        directions, risk, below = set(map(direction, rule.tests)), risks[place], risks[place:]
        is_too_low = directions - {0, SAFER} and risk < below.max()
        if is_too_low or (directions - {0, RISKIER} and risk > below.min()):
            found.append(place)
    return found


def with_directions_kept(
    program: Program,
    monotone: Mapping[str, bool],
    recount: Callable[[Program], Program],
    first: int = 0,
) -> Program:
    """Count a learned list again, and drop the rules that their new risks put out of order.

    The rules before `first` are a policy's, and stay.
    """
    directions = directions_of(monotone)

    def direction(test: Test) -> int:
        return _direction(test, program.subject(test.subject), directions)

    while True:
        program = recount(program)
        block = program.blocks[-1]
        rules = block.rules[first:]
        risks = block.probabilities(2)[-len(rules) :, program.event or 0]
        broken = _out_of_order(rules, risks, direction)
        if not broken:
            return program
        kept = (rule for place, rule in enumerate(block.rules) if place != first + broken[-1])
        program = replace(program, result=block.with_rules(kept))


@dataclass(frozen=True, eq=False)
class Constraints:
    """What a list's probabilities must satisfy, and the steps that finish it within that."""

    coverage: Coverage
    prior: np.ndarray  # per class
    min_rows: float  # rows in a rule
    directions: Mapping[str, int]  # of the test `<=`, on each name that has a direction
    budget: float = np.inf  # the rows that rules with the event's label may catch
    fixed: Collection[Test] = ()  # an old list's tests, which stay as they are

    @cached_property
    def event(self) -> int:
        return self.coverage.training.event or 0

    def probabilities(self, rules: Sequence[Rule]) -> np.ndarray:
        counts = self.coverage.rule_counts(rules) + self.prior
        return counts / counts.sum(axis=1, keepdims=True).clip(1e-300)

    def risks(self, rules: Sequence[Rule]) -> np.ndarray:
        return self.probabilities(rules)[:, self.event]

    def direction(self, test: Test) -> int:
        return _direction(test, self.coverage.inputs[test.subject], self.directions)

    def violations(self, rules: Sequence[Rule]) -> list[int]:
        """The places of the rules that are too small, or that could break a direction."""
        found = _out_of_order(rules, self.risks(rules), self.direction) if self.directions else []
        for place, (rule, own) in enumerate(zip(rules, self.coverage.caught(rules))):
            is_old = bool(self.fixed) and all(test in self.fixed for test in rule.tests)
            if self.coverage.size(own) < (bool(self.directions) if is_old else self.min_rows):
                found.append(place)
        return sorted(found) if len(rules) > 1 else []

    def alerts(self, rules: Sequence[Rule]) -> float:
        """The rows that rules with the event's label catch, by their weights."""
        is_alert = [rule.outcome == self.event for rule in rules]
        weight = self.coverage.rule_counts(rules)[is_alert].sum()
        return float(weight * self.coverage.rows_per_weight)

    def are_met(self, rules: Sequence[Rule]) -> bool:
        is_affordable = self.budget == np.inf or self.alerts(rules) <= self.budget
        return is_affordable and not self.violations(rules)

    def repaired(self, rules: Sequence[Rule]) -> list[Rule]:
        """Drop the rules that break a constraint. There are few, unless a sample was searched."""
        rules = list(rules)
        while violations := self.violations(rules):
            del rules[min(violations[-1], len(rules) - 2)]
        return rules

    def refined(self, rules: Sequence[Rule], marks: Marks) -> list[Rule]:
        """Refine the cuts on all the rows, and drop each test that excludes no row."""
        rules = self.repaired(rules)
        numbered = [rule._replace(outcome=place) for place, rule in enumerate(rules)]

        def relabelled(found: Sequence[Rule]) -> list[Rule]:
            return [rule._replace(outcome=rules[rule.outcome].outcome) for rule in found]

        log_losses = -np.log(self.probabilities(rules).clip(1e-4)).T
        exact = with_exact_cuts(self.coverage, numbered, marks, self.fixed, log_losses)
        exact = self.repaired(exact)
        if self.are_met(relabelled(exact)) and (
            len(exact) == len(rules) or self._log_loss(exact) <= self._log_loss(rules)
        ):
            numbered = exact
        trim = partial(_trim, self.coverage, self.fixed)
        while (shorter := self.coverage.revised(numbered, trim)) != numbered:
            numbered = shorter
        return relabelled(numbered)

    def pruned(self, rules: Sequence[Rule]) -> list[Rule]:
        """Drop new rules that fit the teacher but save too little loss on the real rows."""
        rules, loss = list(rules), self._log_loss(rules)
        for place in reversed(range(len(rules) - 1)):
            tests, shorter = rules[place].tests, rules[:place] + rules[place + 1 :]
            if not any(test in self.fixed for test in tests):
                without = self._log_loss(shorter)
                if without - loss < _LEAST_GAIN * len(tests) and not self.violations(shorter):
                    rules, loss = shorter, without
        return rules

    def riskiest_first(self, rules: Sequence[Rule]) -> list[Rule]:
        """Move riskier rules up, wherever every training row keeps its rule."""
        rules, risks, place = list(rules), self.risks(rules).tolist(), 0
        while place < len(rules) - 1:
            swapped = self._swapped(rules, place) if risks[place] < risks[place + 1] else None
            if swapped and not (self.directions and self.violations(swapped)):
                rules, risks[place : place + 2] = swapped, risks[place : place + 2][::-1]
                place = max(place - 1, 0)
            else:
                place += 1
        return rules

    def _swapped(self, rules: list[Rule], place: int) -> list[Rule] | None:
        upper, lower = rules[place : place + 2]
        if lower.tests:
            *_, reaching = self.coverage.reaching(rules[: place + 1])
            if self.coverage.cover(upper.tests + lower.tests, reaching).any():
                return None
        elif len(upper.tests) == 1 and upper.tests[0].op in OPPOSITE:
            lower = lower._replace(tests=(self._opposite(upper.tests[0]),))
            upper = upper._replace(tests=())
        else:
            return None
        return [*rules[:place], lower, upper, *rules[place + 2 :]]

    def _opposite(self, test: Test) -> Test:
        takes_gaps = not (test.op.is_gap or test.or_missing) and self._has_gaps(test.subject)
        return Test(test.subject, OPPOSITE[test.op], test.operand, takes_gaps)

    def _has_gaps(self, name: str) -> bool:
        return self.coverage.inputs[name].default is None

    def with_safe_gaps(self, rules: Sequence[Rule]) -> list[Rule]:
        """Keep rows with missing values out of the safest rule, unless enough support it."""
        rules = list(rules)
        for _ in range(4 * len(rules)):
            options = [self.repaired(option) for option in self._safe_gap_options(rules)]
            options = [o for o in options if self.budget == np.inf or self.are_met(o)]
            if not options:
                break
            rules = min(options, key=self._log_loss)
        return rules

    def _safe_gap_options(self, rules: list[Rule]) -> Iterator[list[Rule]]:
        """Alternative lists that each close one weakly supported way into the safest rule."""
        best = int(self.risks(rules).argmin())
        caught = list(self.coverage.caught(rules))
        rule, own = rules[best], caught[best]

        def are_few(names: Collection[str]) -> bool:
            gaps = self.coverage.cover([Test(name, Op.MISSING) for name in names], own)
            return self.coverage.size(gaps) < min(_ENOUGH_GAPS, self.coverage.n_rows / 10)

        def rewritten(place: int, tests: Sequence[Test]) -> list[Rule]:
            return [*rules[:place], rules[place]._replace(tests=tuple(tests)), *rules[place + 1 :]]

        def without_gaps(test: Test) -> list[Rule]:
            if test.op is Op.MISSING:
                return rules[:best] + rules[best + 1 :]
            return rewritten(
                best, [t._replace(or_missing=False) if t == test else t for t in rule.tests]
            )

        def passes_blank(test: Test) -> bool:
            return test.holds(None, self.coverage.inputs[test.subject].default)

        open_to_gaps = [t for t in rule.tests if t.or_missing or t.op is Op.MISSING]
        if unsupported := [test for test in open_to_gaps if are_few([test.subject])]:
            yield without_gaps(unsupported[0])
            return
        blanks = next(place for place, r in enumerate(rules) if all(map(passes_blank, r.tests)))
        names = {t.subject for r in rules for t in r.tests if self._has_gaps(t.subject)}
        if blanks != best or not names or not are_few(names):
            return
        # A wholly blank row gets the safest rule. Shut it out, or let a rule above take it.
        yield from map(without_gaps, open_to_gaps)
        for name in sorted(names - {test.subject for test in rule.tests}) if rule.tests else ():
            yield rewritten(best, [*rule.tests, Test(name, Op.PRESENT)])
        for place, above in enumerate(rules[:best]):
            failed = [test for test in above.tests if not passes_blank(test)]
            if caught[place].any() and not any(test.op.is_gap for test in failed):
                yield rewritten(
                    place, [t._replace(or_missing=True) if t in failed else t for t in above.tests]
                )

    def _log_loss(self, rules: Sequence[Rule]) -> float:
        counts = self.coverage.rule_counts(rules)
        smoothed = counts + self.prior + 1e-12 * counts.sum()
        loss = -np.sum(counts * np.log(smoothed / smoothed.sum(axis=1, keepdims=True)))
        return float(loss * self.coverage.rows_per_weight)

    def labelled(self, rules: Sequence[Rule]) -> list[Rule]:
        """Each rule with its true counts, and the label that is cheapest for its probabilities."""
        labels = cheapest(self.coverage.training.output, self.probabilities(rules)).tolist()
        return [r._replace(outcome=label) for r, label in zip(self.coverage.counted(rules), labels)]
