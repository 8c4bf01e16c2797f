"""Check a searched list against every training row: its cuts, its idle parts and its order."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from rulekit.language.program import Input, Program
from rulekit.language.rules import Op, Rule, Test
from rulekit.language.values import Kind
from rulekit.learners.rules.chain import RISKIER, SAFER
from rulekit.learners.rules.judging import Judge
from rulekit.learners.shared.binning import round_cuts
from rulekit.learners.shared.bitsets import members, packed
from rulekit.passes.blocks import OPPOSITE
from rulekit.passes.combining import cheapest

_CLEAR_GAIN = 5.0  # of log loss, for which a grade's cut leaves its round number
_NO_GAIN = 1.5  # of log loss: cuts this close to the best cannot be told from it
_MANY_CUTS = 40  # a grade's cut may move by one bin, and one more for so many in its column
_LEAST_GAIN = 0.5  # of log loss on the real rows, for each test of a grade
_ENOUGH_GAPS = 100  # rows, or a tenth of the table, to show that a gap is safe

Marks = Mapping[str, np.ndarray]  # for each ordered column, the cuts between its bins


def trimmed(judge: Judge, rules: Sequence[Rule]) -> list[Rule]:
    """Give each rule its cheapest label, and drop every test and rule that changes no label."""
    rules = judge.counted(rules)
    while (shorter := judge.revised(rules, partial(_trim, judge, ()))) != rules:
        rules = judge.counted(shorter)
    return rules


def _trim(
    judge: Judge, fixed: Collection[Test], rule: Rule, reaching: np.ndarray, answers: np.ndarray
) -> Rule | None:
    """Drop the rule if no row's outcome depends on it, or else each test on which none does."""
    tests, changed = rule.tests, reaching & packed(answers != rule.outcome)
    while True:
        *matters, catches_any = np.bitwise_or.reduce(
            judge.kept_out(tests, changed), axis=1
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
    judge: Judge,
    rules: Sequence[Rule],
    marks: Marks,
    fixed: Collection[Test] = (),
    log_losses: np.ndarray | None = None,
) -> list[Rule]:
    """Move each cut to a clearly better place nearby or, in a grade, to a rounder one as good.

    Outcomes are labels, or else index the columns of `log_losses`, which is (classes, outcomes).
    """
    costs = judge.costs if log_losses is None else log_losses

    taken: dict[str, list[float]] = {name: [] for name in marks}  # the cuts of the rules below

    def may_move(test: Test) -> bool:
        if test.op not in (Op.LE, Op.GT) or test.subject not in marks or test in fixed:
            return False
        is_coarse = len(judge.distinct(test.subject)) > len(marks[test.subject]) + 1
        return is_coarse or (log_losses is not None and len(marks[test.subject]) >= _MANY_CUTS)

    def refit(rule: Rule, reaching: np.ndarray, answers: np.ndarray) -> Rule:
        tests = list(rule.tests)
        for t, test in enumerate(tests):
            if may_move(test):
                own, name = marks[test.subject], test.subject
                window = _window(own, test, 1 if log_losses is None else 1 + len(own) // _MANY_CUTS)
                near = judge.passing(window[1]) & ~judge.passing(window[0]) & reaching
                chosen = members(judge.cover(tests[:t] + tests[t + 1 :], near))
                chosen = chosen[answers[chosen] != rule.outcome]
                gains = judge.gains(chosen, rule.outcome, answers, costs)
                cuts = _Cuts(judge, test, window, chosen, gains)
                cut = cuts.best() if log_losses is None else cuts.roundest(taken[name])
                tests[t] = test._replace(operand=cut)
                taken[name].append(cut)
        return rule._replace(tests=tuple(tests))

    return judge.revised(rules, refit)


def _window(marks: np.ndarray, test: Test, reach: int) -> list[Test]:
    """`<=` at the cuts that are `reach` bins before and after the test's own."""
    at = np.searchsorted(marks, test.operand)
    ends = np.pad(marks, reach, constant_values=(-np.inf, np.inf))[[at, at + 2 * reach]]
    return [Test(test.subject, Op.LE, end) for end in ends.tolist()]


class _Cuts:
    """The places within a window to which a test's cut could move, and what each would save."""

    def __init__(
        self, judge: Judge, test: Test, window: Sequence[Test], rows: np.ndarray, gains: np.ndarray
    ) -> None:
        self.judge, self.cut, self.column = judge, test.operand, judge.column(test.subject)
        distinct, index = np.unique(self.column.values[rows].astype(float), return_inverse=True)
        self.saved, self.variance = (
            np.append(0, np.cumsum(np.bincount(index, amounts, len(distinct))))
            for amounts in (gains if test.op == Op.LE else -gains, gains**2 / judge.copies[rows])
        )
        self.edges = np.hstack([window[0].operand, distinct, window[1].operand])
        self.now, self.top = int(distinct.searchsorted(self.cut, "right")), int(self.saved.argmax())

    def best(self) -> float:
        """The cut as it is, unless another saves more than a standard error."""
        saved, variance = (line[self.top] - line[self.now] for line in (self.saved, self.variance))
        return self.cut if saved**2 <= 0.999 * abs(variance) else self._between(self.top, self.top)

    def roundest(self, taken: Sequence[float]) -> float:
        """Of the cuts whose log loss is about as good, one already in use, or the roundest."""
        saved = self.saved * self.judge.n_rows / self.judge.weights.sum()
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


def leanings_of(directions: Mapping[str, bool]) -> dict[str, int]:
    """For each name with a direction, the way that it must move for `<=` to start to hold."""
    return {name: SAFER if rising else RISKIER for name, rising in directions.items()}


def _leaning(test: Test, subject: Input, leanings: Mapping[str, int]) -> int:
    """Whether the test starts to hold as its subject gets riskier, or safer, or both."""
    low = leanings.get(test.subject, 0)
    if not low or test.op.is_gap:
        return 0
    if subject.kind is not Kind.BOOLEAN and not test.op.is_cut:
        return RISKIER | SAFER
    holds_low = test.op in (Op.LT, Op.LE) if test.op.is_cut else test.holds(0.0)
    return low if holds_low else RISKIER + SAFER - low


def _out_of_order(
    rules: Sequence[Rule], risks: np.ndarray, leaning: Callable[[Test], int]
) -> list[int]:
    """The places of the rules that could break a direction.

    None can if each rule that leans to the risky side is at least as risky as all the rules below
    it, and likewise for the safe side: a row that moves that way can only move up to such a rule.
    """
    found = []
    for place, rule in enumerate(rules):
        leanings, risk, below = set(map(leaning, rule.tests)), risks[place], risks[place:]
        if (leanings - {0, SAFER} and risk < below.max()) or (
            leanings - {0, RISKIER} and risk > below.min()
        ):
            found.append(place)
    return found


def with_directions_kept(
    program: Program,
    directions: Mapping[str, bool],
    recount: Callable[[Program], Program],
    first: int = 0,
) -> Program:
    """Count a learned list again, and drop the rules that their new risks put out of order.

    The rules before `first` are a policy's, and stay.
    """
    leanings = leanings_of(directions)

    def leaning(test: Test) -> int:
        return _leaning(test, program.subject(test.subject), leanings)

    while True:
        program = recount(program)
        block = program.blocks[-1]
        rules = block.rules[first:]
        risks = block.probabilities(2)[-len(rules) :, program.event or 0]
        broken = _out_of_order(rules, risks, leaning)
        if not broken:
            return program
        kept = (rule for place, rule in enumerate(block.rules) if place != first + broken[-1])
        program = replace(program, result=block.with_rules(kept))


@dataclass(frozen=True, eq=False)
class Grading:
    """What a list's probabilities must satisfy, and the steps that finish it within that."""

    judge: Judge
    prior: np.ndarray  # per class
    fewest: float  # rows in a rule
    leanings: Mapping[str, int]  # of the test `<=`, on each name that has a direction
    budget: float = np.inf  # the rows that rules with the event's label may catch
    fixed: Collection[Test] = ()  # an old list's tests, which stay as they are

    @cached_property
    def event(self) -> int:
        return self.judge.training.event or 0

    def probabilities(self, rules: Sequence[Rule]) -> np.ndarray:
        counts = np.array([self.judge.counts(own) for own in self.judge.caught(rules)]) + self.prior
        return counts / counts.sum(axis=1, keepdims=True).clip(1e-300)

    def risks(self, rules: Sequence[Rule]) -> np.ndarray:
        return self.probabilities(rules)[:, self.event]

    def leaning(self, test: Test) -> int:
        return _leaning(test, self.judge.inputs[test.subject], self.leanings)

    def faults(self, rules: Sequence[Rule]) -> list[int]:
        """The places of the rules that are too small, or that could break a direction."""
        found = _out_of_order(rules, self.risks(rules), self.leaning) if self.leanings else []
        for place, (rule, own) in enumerate(zip(rules, self.judge.caught(rules))):
            is_old = bool(self.fixed) and all(test in self.fixed for test in rule.tests)
            if self.judge.size(own) < (bool(self.leanings) if is_old else self.fewest):
                found.append(place)
        return sorted(found) if len(rules) > 1 else []

    def alerts(self, rules: Sequence[Rule]) -> float:
        """The rows that rules with the event's label catch, by their weights."""
        caught = zip(rules, self.judge.caught(rules))
        weight = sum(self.judge.counts(own).sum() for r, own in caught if r.outcome == self.event)
        return float(weight * self.judge.n_rows / self.judge.weights.sum())

    def is_sound(self, rules: Sequence[Rule]) -> bool:
        is_affordable = self.budget == np.inf or self.alerts(rules) <= self.budget
        return is_affordable and not self.faults(rules)

    def repaired(self, rules: Sequence[Rule]) -> list[Rule]:
        """Drop rules until none is at fault. The search leaves few, unless it saw only a sample."""
        rules = list(rules)
        while faults := self.faults(rules):
            del rules[min(faults[-1], len(rules) - 2)]
        return rules

    def tidied(self, rules: Sequence[Rule], marks: Marks) -> list[Rule]:
        """With exact cuts, and without tests that keep no row from their rule."""
        rules = self.repaired(rules)
        numbered = [rule._replace(outcome=place) for place, rule in enumerate(rules)]

        def relabelled(found: Sequence[Rule]) -> list[Rule]:
            return [rule._replace(outcome=rules[rule.outcome].outcome) for rule in found]

        log_losses = -np.log(self.probabilities(rules).clip(1e-4)).T
        exact = with_exact_cuts(self.judge, numbered, marks, self.fixed, log_losses)
        exact = self.repaired(exact)
        if self.is_sound(relabelled(exact)) and (
            len(exact) == len(rules) or self._log_loss(exact) <= self._log_loss(rules)
        ):
            numbered = exact
        trim = partial(_trim, self.judge, self.fixed)
        while (shorter := self.judge.revised(numbered, trim)) != numbered:
            numbered = shorter
        return relabelled(numbered)

    def pruned(self, rules: Sequence[Rule]) -> list[Rule]:
        """Without the new rules that the teacher asked for and the real rows do not bear out."""
        rules, loss = list(rules), self._log_loss(rules)
        for place in reversed(range(len(rules) - 1)):
            tests, shorter = rules[place].tests, rules[:place] + rules[place + 1 :]
            if not any(test in self.fixed for test in tests):
                without = self._log_loss(shorter)
                if without - loss < _LEAST_GAIN * len(tests) and not self.faults(shorter):
                    rules, loss = shorter, without
        return rules

    def riskiest_first(self, rules: Sequence[Rule]) -> list[Rule]:
        """Move riskier rules up, wherever every training row keeps its rule."""
        rules, risks, place = list(rules), self.risks(rules).tolist(), 0
        while place < len(rules) - 1:
            swapped = self._swapped(rules, place) if risks[place] < risks[place + 1] else None
            if swapped and not (self.leanings and self.faults(swapped)):
                rules, risks[place : place + 2] = swapped, risks[place : place + 2][::-1]
                place = max(place - 1, 0)
            else:
                place += 1
        return rules

    def _swapped(self, rules: list[Rule], place: int) -> list[Rule] | None:
        upper, lower = rules[place : place + 2]
        if lower.tests:
            *_, reaching = self.judge.reaching(rules[: place + 1])
            if self.judge.cover(upper.tests + lower.tests, reaching).any():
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
        return self.judge.inputs[name].default is None

    def guarded(self, rules: Sequence[Rule]) -> list[Rule]:
        """Change the list as little as it takes for no gap to earn the best grade on few rows."""
        rules = list(rules)
        for _ in range(4 * len(rules)):
            options = [self.repaired(option) for option in self._without_thin_gaps(rules)]
            options = [o for o in options if self.budget == np.inf or self.is_sound(o)]
            if not options:
                break
            rules = min(options, key=self._log_loss)
        return rules

    def _without_thin_gaps(self, rules: list[Rule]) -> Iterator[list[Rule]]:
        """Ways to mend the first thin evidence for the best grade, if it has any."""
        best = int(self.risks(rules).argmin())
        caught = list(self.judge.caught(rules))
        rule, own = rules[best], caught[best]

        def is_thin(names: Collection[str]) -> bool:
            gaps = self.judge.cover([Test(name, Op.MISSING) for name in names], own)
            return self.judge.size(gaps) < min(_ENOUGH_GAPS, self.judge.n_rows / 10)

        def rewritten(place: int, tests: Sequence[Test]) -> list[Rule]:
            return [*rules[:place], rules[place]._replace(tests=tuple(tests)), *rules[place + 1 :]]

        def without_gaps(test: Test) -> list[Rule]:
            if test.op is Op.MISSING:
                return rules[:best] + rules[best + 1 :]
            return rewritten(
                best, [t._replace(or_missing=False) if t == test else t for t in rule.tests]
            )

        def passes_blank(test: Test) -> bool:
            return test.holds(None, self.judge.inputs[test.subject].default)

        open_to_gaps = [t for t in rule.tests if t.or_missing or t.op is Op.MISSING]
        if thin := [test for test in open_to_gaps if is_thin([test.subject])]:
            yield without_gaps(thin[0])
            return
        blanks = next(place for place, r in enumerate(rules) if all(map(passes_blank, r.tests)))
        names = {t.subject for r in rules for t in r.tests if self._has_gaps(t.subject)}
        if blanks != best or not names or not is_thin(names):
            return
        # A wholly blank row gets the best grade. Shut it out, or let a rule above take it.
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
        counts = np.array([self.judge.counts(own) for own in self.judge.caught(rules)])
        smoothed = counts + self.prior + 1e-12 * counts.sum()
        loss = -np.sum(counts * np.log(smoothed / smoothed.sum(axis=1, keepdims=True)))
        return float(loss * self.judge.n_rows / self.judge.weights.sum())

    def labelled(self, rules: Sequence[Rule]) -> list[Rule]:
        """Each rule with its true counts, and the label that is cheapest for its probabilities."""
        labels = cheapest(self.judge.training.output, self.probabilities(rules)).tolist()
        return [r._replace(outcome=label) for r, label in zip(self.judge.counted(rules), labels)]
