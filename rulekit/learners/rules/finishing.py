"""Finish a searched list on all the training rows: refine its cuts, trim it and order it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from rulekit.language.program import Input, Program
from rulekit.language.rules import Op, Rule, Test, constants_of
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
_STEERING_GAIN = 1.5  # that a test must save beyond keeping gaps out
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
    high = RISKIER + SAFER - low
    if test.op.is_cut:
        return low if test.op in (Op.LT, Op.LE) else high
    if values := (0.0, 1.0) if subject.kind is Kind.BOOLEAN else subject.order:
        steps = set(pairwise(map(test.holds, values)))
        return low * ((True, False) in steps) | high * ((False, True) in steps)
    is_about_codes = not test.op.is_range and set(constants_of(test)) <= set(subject.special)
    return 0 if is_about_codes else RISKIER | SAFER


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


def _inversions(counts: np.ndarray, prior: Sequence[float] | np.ndarray, event: int) -> np.ndarray:
    """The pairs of places in which the upper rule is the safer, by its rows or with the prior."""
    with np.errstate(invalid="ignore"):  # a rule with no counts is in no pair
        rates, risks = (c[:, event] / c.sum(axis=1) for c in (counts, counts + prior))
    risks[np.isnan(rates)] = np.nan
    return np.argwhere(np.triu((rates[:, None] < rates) | (risks[:, None] < risks)))


def _learned_inversions(program: Program) -> np.ndarray:
    """As places among the rules beneath the policy."""
    block = program.blocks[-1]
    counts = block.counts[int(block.is_leaf[: block.policy_end].sum()) :]
    return _inversions(counts, block.prior or (0, 0), program.event or 0)


def falls(program: Program) -> bool:
    """Whether the counts of a list of two classes show its risks to fall, beneath its policy."""
    block = program.direct_block
    is_counted = block is not None and program.output.n_classes == 2 and block.counts[-1].any()
    return bool(is_counted) and not len(_learned_inversions(program))


def _closest(pairs: np.ndarray) -> tuple[int, int]:
    upper, lower = pairs[np.diff(pairs).argmin()].tolist()
    return upper, lower


def _exchanged(rules: Sequence[Rule], upper: int, lower: int) -> list[Rule]:
    rules = list(rules)
    rules[upper], rules[lower] = rules[lower], rules[upper]
    return rules


def _with_tests(rules: Sequence[Rule], place: int, tests: Sequence[Test]) -> list[Rule]:
    return [*rules[:place], rules[place]._replace(tests=tuple(tests)), *rules[place + 1 :]]


def with_order_kept(
    program: Program,
    monotone: Mapping[str, bool],
    recount: Callable[[Program], Program],
    is_falling: bool = False,
) -> Program:
    """Count a learned list again, and move or drop the rules that are then out of order.

    A policy's rules stay.
    """
    directions, first = directions_of(monotone), program.policy_end

    def direction(test: Test) -> int:
        return _direction(test, program.subject(test.subject), directions)

    def counted(rules: Sequence[Rule]) -> Program:
        return recount(replace(program, result=block.with_rules([*block.rules[:first], *rules])))

    program = recount(program)
    while True:
        block = program.blocks[-1]
        rules = block.rules[first:]
        risks = block.probabilities(2)[-len(rules) :, program.event or 0]
        broken = _out_of_order(rules, risks, direction)
        if is_falling and len(pairs := _learned_inversions(program)):
            upper, lower = _closest(pairs)
            broken = [upper]
            if rules[lower].tests:
                moved = counted(_exchanged(rules, upper, lower))
                is_reached = any(moved.blocks[-1].rules[first + lower].counts)
                if is_reached and len(_learned_inversions(moved)) < len(pairs):
                    program = moved
                    continue
        if not broken:
            return program
        program = counted([rule for place, rule in enumerate(rules) if place != broken[-1]])


@dataclass(frozen=True, eq=False)
class Constraints:
    """What a list's probabilities must satisfy, and the steps that finish it within that."""

    coverage: Coverage
    prior: np.ndarray  # per class
    min_rows: float  # rows in a rule
    directions: Mapping[str, int]  # of the test `<=`, on each name that has a direction
    budget: float = np.inf  # the rows that rules with the event's label may catch
    fixed: Collection[Test] = ()  # an old list's tests, which stay as they are
    is_falling: bool = False  # no rule may be safer than one below it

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
            # An old rule may be without rows, unless the order needs its risk or has hidden it.
            is_hidden = is_old and self.is_falling and self.coverage.cover(rule.tests).any()
            fewest = bool(self.directions or is_hidden) if is_old else self.min_rows
            if self.coverage.size(own) < fewest:
                found.append(place)
        return sorted(found) if len(rules) > 1 else []

    def alerts(self, rules: Sequence[Rule]) -> float:
        """The rows that rules with the event's label catch, by their weights."""
        is_alert = [rule.outcome == self.event for rule in rules]
        weight = self.coverage.rule_counts(rules)[is_alert].sum()
        return float(weight * self.coverage.rows_per_weight)

    def are_met(self, rules: Sequence[Rule]) -> bool:
        is_affordable = self.budget == np.inf or self.alerts(rules) <= self.budget
        return is_affordable and not len(self.inversions(rules)) and not self.violations(rules)

    def inversions(self, rules: Sequence[Rule]) -> np.ndarray:
        """The pairs of places that keep the list from falling, if it must."""
        if not self.is_falling:
            return np.empty((0, 2), np.intp)
        counts = self.coverage.rule_counts(rules)
        for place in np.flatnonzero(~counts.any(axis=1)).tolist():
            counts[place] = rules[place].counts or 0  # an old rule that no row reaches keeps these
        return _inversions(counts, self.prior, self.event)

    def repaired(self, rules: Sequence[Rule]) -> list[Rule]:
        """Move or drop the rules that break a constraint. A search of all the rows leaves few."""
        rules = list(rules)
        while True:
            if len(pairs := self.inversions(rules)):
                rules = min(self._less_inverted(rules, pairs), key=self._log_loss)
            elif violations := self.violations(rules):
                del rules[min(violations[-1], len(rules) - 2)]
            else:
                return rules

    def _less_inverted(self, rules: list[Rule], pairs: np.ndarray) -> Iterator[list[Rule]]:
        """The list with two rules exchanged, if that helps, and without each of them."""
        upper, lower = _closest(pairs)
        if rules[lower].tests:
            if len(self.inversions(exchanged := _exchanged(rules, upper, lower))) < len(pairs):
                yield exchanged
                return
            yield rules[:lower] + rules[lower + 1 :]
        yield rules[:upper] + rules[upper + 1 :]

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
                if without - loss < _LEAST_GAIN * len(tests) and self.are_met(shorter):
                    rules, loss = shorter, without
        return rules

    def without_steering(self, rules: Sequence[Rule], names: Collection[str]) -> list[Rule]:
        """Drop each new test on these columns that does little but keep their gaps out."""
        rules = list(rules)
        for place in reversed(range(len(rules) - 1)):
            for test in rules[place].tests:
                if test.subject in names and not test.op.is_gap and test not in self.fixed:
                    others = tuple(other for other in rules[place].tests if other != test)
                    wider = _with_tests(rules, place, (*others, test._replace(or_missing=True)))
                    shorter = _with_tests(rules, place, others)
                    saved = self._log_loss(shorter) - self._log_loss(wider)
                    if not test.or_missing and saved < _STEERING_GAIN:
                        rules = shorter if others else rules[:place] + rules[place + 1 :]
        return self.repaired(rules)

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
        elif len(upper.tests) == 1 and self._has_opposite(upper.tests[0]):
            lower = lower._replace(tests=(self._opposite(upper.tests[0]),))
            upper = upper._replace(tests=())
        else:
            return None
        return [*rules[:place], lower, upper, *rules[place + 2 :]]

    def _has_opposite(self, test: Test) -> bool:
        """Neither side of a cut holds on a special code."""
        subject = self.coverage.inputs[test.subject]
        return test.op in OPPOSITE and not (test.op.is_cut and subject.special)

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

        rewritten = partial(_with_tests, rules)

        def without_gaps(test: Test) -> list[Rule]:
            if test.op is Op.MISSING:
                return rules[:best] + rules[best + 1 :]
            return rewritten(
                best, [t._replace(or_missing=False) if t == test else t for t in rule.tests]
            )

        def passes_blank(test: Test) -> bool:
            return self.coverage.inputs[test.subject].passes(test, None)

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
