"""What a list must satisfy: falling risks, directions, large enough rules and a budget."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from rulekit.language.program import Input, Program
from rulekit.language.rules import Op, Rule, Test, constants_of
from rulekit.language.values import Kind
from rulekit.learners.rules.chain import RISKIER, SAFER
from rulekit.learners.rules.coverage import Coverage
from rulekit.passes.combining import cheapest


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
    """Pairs of places whose upper rule is the safer, with the prior or without: closest first."""
    with np.errstate(invalid="ignore"):  # a rule with no counts is in no pair
        rates, risks = (c[:, event] / c.sum(axis=1) for c in (counts, counts + prior))
    risks[np.isnan(rates)] = np.nan
    pairs = np.argwhere(np.triu((rates[:, None] < rates) | (risks[:, None] < risks)))
    return pairs[np.argsort(pairs[:, 1] - pairs[:, 0], kind="stable")]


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


def _exchanged(rules: Sequence[Rule], upper: int, lower: int) -> list[Rule]:
    rules = list(rules)
    rules[upper], rules[lower] = rules[lower], rules[upper]
    return rules


def without(rules: Sequence[Rule], place: int) -> list[Rule]:
    return [*rules[:place], *rules[place + 1 :]]


def with_order_kept(
    program: Program,
    monotone: Mapping[str, bool],
    recount: Callable[[Program], Program],
    is_falling: bool = False,
) -> Program:
    """Count a list again, and move or drop the learned rules that are then out of order."""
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
            upper, lower = pairs[0].tolist()
            broken = [upper]
            if rules[lower].tests:
                moved = counted(_exchanged(rules, upper, lower))
                is_reached = any(moved.blocks[-1].rules[first + lower].counts)
                if is_reached and len(_learned_inversions(moved)) < len(pairs):
                    program = moved
                    continue
        if not broken:
            return program
        program = counted(without(rules, broken[-1]))


@dataclass(frozen=True, eq=False)
class Constraints:
    """The demands on one list, which are checked on all the training rows."""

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
                rules = min(self._less_inverted(rules, pairs), key=self.log_loss)
            elif violations := self.violations(rules):
                del rules[min(violations[-1], len(rules) - 2)]
            else:
                return rules

    def _less_inverted(self, rules: list[Rule], pairs: np.ndarray) -> Iterator[list[Rule]]:
        """The list with two rules exchanged, if that helps, and without each of them."""
        upper, lower = pairs[0].tolist()
        if rules[lower].tests:
            if len(self.inversions(exchanged := _exchanged(rules, upper, lower))) < len(pairs):
                yield exchanged
                return
            yield without(rules, lower)
        yield without(rules, upper)

    def log_loss(self, rules: Sequence[Rule]) -> float:
        counts = self.coverage.rule_counts(rules)
        smoothed = counts + self.prior + 1e-12 * counts.sum()
        loss = -np.sum(counts * np.log(smoothed / smoothed.sum(axis=1, keepdims=True)))
        return float(loss * self.coverage.rows_per_weight)

    def labelled(self, rules: Sequence[Rule], odds: np.ndarray | float = 1.0) -> list[Rule]:
        """Each rule with its true counts, and the label that is cheapest for its probabilities."""
        labels = cheapest(self.coverage.training.output, odds * self.probabilities(rules)).tolist()
        return [r._replace(outcome=label) for r, label in zip(self.coverage.counted(rules), labels)]
