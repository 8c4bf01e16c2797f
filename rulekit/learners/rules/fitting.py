"""The steps of the `rules` learner, from rows to a program."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.program import Program
from rulekit.language.rules import Rule, Test
from rulekit.learners.decisions.cutoff import break_even
from rulekit.learners.decisions.retraining import moved_share, too_many_moved
from rulekit.learners.rules import finishing
from rulekit.learners.rules.chain import MAX_RULES, MAX_TESTS, RowSets
from rulekit.learners.rules.constraints import Constraints, directions_of, falls
from rulekit.learners.rules.coverage import Coverage
from rulekit.learners.rules.cuts import with_exact_cuts
from rulekit.learners.rules.learner import RulesSettings
from rulekit.learners.rules.losses import AugmentedSample, RowLosses
from rulekit.learners.rules.plainness import plainest, steering_columns
from rulekit.learners.rules.retraining import OldList
from rulekit.learners.rules.search import BinnedList, FixedTest, Objective, Search, arrange
from rulekit.learners.shared.binning import Feature, as_ordered, features_of
from rulekit.learners.shared.sampling import affordable_rows, search_sample
from rulekit.learners.teaching.teacher import Source
from rulekit.progress import Advance, log, progress
from rulekit.runtime.vectorised import holds
from rulekit.table.training import Training

# The price of length, per unit of `RowLosses.scale` and at a penalty of 1.
_LABELS_PRICE = 0.26
_RISK_PRICE = 0.033
_ALERTS_PRICE = 0.04
_INVERSION = 0.6  # the length of putting a rule above a riskier one,
_ZIGZAG = 0.5  # and what is added if it is above a safer one too
# A falling list is fitted to the AUC too, so its tests save more and cost more.
_FALLING_PRICE, _FALLING_EXPONENT = 0.052, 1.22
# Low, or the search would fit the labels' noise to avoid one. Finishing mends those that it leaves.
_FALLING_INVERSION = 0.3
_PAIR_COST = 15.0  # over the number of rows: this weighs the AUC about three times as the log loss
_CHANCE_SAVING = 20.0  # of log loss: a teacher that saves no more may have found nothing
# With costs, a unit of their loss counts as this much log loss, and the price of length rises.
_COST_WEIGHT, _COST_PRICE = 20, 7
_MAX_TIGHTENINGS = 6  # of a budget that was kept on a sample only
_RISK_DIGIT, _LABELS_DIGIT = 0.25, 0.05  # the length of each needless digit in a cut
_PRIOR_ROWS = 8  # at the table's own rates, added to each rule
_MIN_RULE_ROWS = 30
_SMALL_TABLE = 25  # those two are at most the rows over this
# Prices for changing an old list, as multiples of the usual one. They rise until few enough move.
_RETRAINING_FACTORS = (2, 4, 8, 16)
_CHANGE_LENGTH = 1.5  # the length of changing the old list at all, for each change
_LABEL_MARGIN = 1  # standard errors of saving, times that factor, that change an old rule's label

_RISK_ROWS = 6000  # a smaller table is filled up to this with synthetic rows
_WORK = 0.65e9  # for each bit of the classes' entropy


def fit_rules(
    training: Training, settings: RulesSettings, seed: int, source: Source | None = None
) -> Program:
    """With a source, fit its probabilities in place of the labels."""
    n_rules, objective = min(settings.max_rules or MAX_RULES, MAX_RULES) - 1, settings.objective
    n_conditions = n_rules * MAX_TESTS
    if settings.max_conditions is not None:
        n_conditions = min(n_conditions, settings.max_conditions)
    start, old = training.goal.start, None
    is_risk = objective == "risk" if objective else training.output.n_classes == 2
    if start is not None:
        old = OldList.of(start, training, n_rules, n_conditions)
        training = old.widened
        if not objective and (start.blocks[-1].prior or start.provenance.learner):
            is_risk = bool(start.blocks[-1].prior)  # what the old list was learned for
    coverage = Coverage(training, source(training.table) if source and is_risk else None)
    constraints = _constraints(coverage, is_risk, settings.min_samples_leaf, is_risk and not source)
    asked = Objective(settings.penalty, n_rules, n_conditions, settings.effort)
    is_falling = _must_fall(settings.order, is_risk and training.output.n_classes == 2, start)
    constraints = replace(constraints, fixed=old.tests if old else (), is_falling=is_falling)
    with progress("Learning rules", 1.25) as advance:
        fit = _Fit(constraints, is_risk, source, asked, seed)
        advance(0.25)
        if old is None:
            rules = fit.searched(advance)
            if fit.has_budget and len(rules) == 1:
                # No alert fits the budget. A list of risks at least shows which budgets would do.
                fit = _Fit(replace(constraints, budget=np.inf), is_risk, source, asked, seed)
                rules = fit.searched(lambda _: None)
            return fit.program(fit.finished(rules))
        (program, moved), allowed = _retrained(fit, old), training.goal.max_moved or 0.0
        if moved > allowed and is_falling and not settings.order:
            log.warning(
                "falling risks would move more rows than --max-moved allows, "
                "so the new list's risks need not fall"
            )
            fit = _Fit(replace(constraints, is_falling=False), is_risk, source, asked, seed)
            program, moved = _retrained(fit, old)
    if moved > allowed:
        raise too_many_moved(moved, training)
    return program


def _must_fall(order: str | None, can_fall: bool, start: Program | None) -> bool:
    if order == "falling" and not can_fall:
        raise SettingError(
            "order=falling sorts the rules by the risk of one event, so it needs two classes and "
            "objective=risk; leave it out"
        )
    if can_fall and order is None and start is not None and not falls(start):
        log.warning(
            "the old list's counts do not show falling risks, so the new one's need not fall "
            "either (--set order=falling rebuilds it, and --set order=free keeps it so)"
        )
        return False
    return can_fall and order != "free"


class _Fit:
    """One fit's sample and objective. It turns the kernel's lists back into rules."""

    rows: RowSets | None = None  # if there is anything to search for
    bins: np.ndarray  # of the sample
    objective: Objective

    def __init__(
        self,
        constraints: Constraints,
        is_risk: bool,
        source: Source | None,
        asked: Objective,
        seed: int,
    ) -> None:
        """`asked` has the user's settings. Its penalty multiplies the one that the rows set."""
        self.constraints, self.coverage, self.is_risk = constraints, constraints.coverage, is_risk
        # Not the seed's own stream: a table made from that would be sampled by its values.
        self.random = np.random.default_rng(seed).spawn(1)[0]
        self.sample = _with_booleans_ordered(search_sample(self.coverage.training, self.random))
        self.features = features_of(self.sample.table)
        self.marks = {f.column.name: f.marks for f in self.features if not f.nominal}
        self.steering = steering_columns(self.sample) if constraints.is_falling else set()
        self.has_budget = constraints.budget < np.inf
        is_constrained = self.has_budget or constraints.directions or constraints.min_rows > 1
        # Whether it matters which rule catches a row, and not only which label it gets.
        self.keeps_sums = bool(is_risk or is_constrained)
        if self.features and asked.max_conditions and (source or np.ptp(self.sample.target)):
            self._prepare(source, asked)

    def _prepare(self, source: Source | None, asked: Objective) -> None:
        """Get each row's losses from the teacher, and scale the objective to them."""
        fits_risk, constraints = self.is_risk or self.has_budget, self.constraints
        # A falling list is too plain to gain from a finer teacher, unless that is a given model.
        is_quick = constraints.is_falling and source is None
        n_synthetic = 0 if is_quick else _n_synthetic(self.sample, fits_risk, asked.effort)
        augmented = AugmentedSample(self.features, self.sample, n_synthetic, self.random, is_quick)
        losses = augmented.for_risk(source) if fits_risk else augmented.for_labels(source)
        if self.has_budget:
            losses.loss[constraints.event] = 0  # the loss is the events that get no alert
        tables = self.sample.table, augmented.synthetic
        fixed = []
        for test in constraints.fixed:
            subject = self.coverage.inputs[test.subject]
            passes = np.hstack([holds(test, subject, t.by_name[test.subject]) for t in tables])
            fixed.append(FixedTest(test.subject, passes, constraints.direction(test)))
        digit, directions = _RISK_DIGIT if fits_risk else _LABELS_DIGIT, constraints.directions
        self.bins = losses.bins[:, : self.sample.table.n_rows]
        self.rows = arrange(
            self.features, losses, self.random, digit, directions, fixed, self.steering
        )
        self.objective = self._objective(losses, asked)

    def _objective(self, losses: RowLosses, asked: Objective) -> Objective:
        constraints, rates = self.constraints, losses.base_rates
        bits = max(1.0, float(-np.sum(rates * np.log2(rates))))  # more classes need more tests
        prior = constraints.prior * self.coverage.rows_per_weight
        parameters = {
            "event": constraints.event,
            "keeps_sums": self.keeps_sums,
            "is_ordered": bool(constraints.directions),
            "min_rows": self.keeps_sums * (constraints.min_rows - 1e-3),
            "prior_rows": prior.sum(),
            "prior_events": prior[constraints.event],
        }
        if self.has_budget:
            risk, n_events = _budget_threshold(losses, constraints)
            parameters |= {"budget": constraints.budget, "threshold": risk}
            parameters["alert_cost"] = min(rates[constraints.event], risk / 2)
            price = _ALERTS_PRICE * math.sqrt(n_events + 1e-3)
        elif self.is_risk:
            price, of_risk = _risk_objective(losses, constraints, bits, asked.penalty)
            parameters |= of_risk
        else:
            price = _LABELS_PRICE * losses.scale / bits**0.75
        scaled = replace(asked, penalty=asked.penalty * price, work=_WORK * min(bits, 4))
        return replace(scaled, is_linear=self.is_risk or self.has_budget, parameters=parameters)

    def searched(self, advance: Advance) -> list[Rule]:
        if self.rows is None:
            return [Rule((), 0)]
        found = Search(self.rows, self.objective, advance).best(self.random)
        return self.within_budget(found, self.objective)

    def within_budget(
        self, found: BinnedList, objective: Objective, old: Sequence[Rule] = ()
    ) -> list[Rule]:
        """Tighten the sample's budget until the list keeps to the real one on all the rows."""
        if self.rows is None or not self.has_budget:
            return self.written(found, old)
        for attempt in range(_MAX_TIGHTENINGS):
            alerts = self.constraints.alerts(self.written(found, old))
            if alerts <= self.constraints.budget:
                break
            seen = found.rules["n_rows"][found.rules["label"] == self.constraints.event].sum()
            budget = min(objective.parameters["budget"], seen * self.constraints.budget / alerts)
            budget *= 1 - 0.01 * 2**attempt
            objective = replace(objective, parameters={**objective.parameters, "budget": budget})
            found = Search(self.rows, objective).refined(found, self.random, reheat=not old)
        return self.written(found, old)

    def written(self, found: BinnedList, old: Sequence[Rule] = ()) -> list[Rule]:
        """A searched list in the language. A rule that descends from an old one has its name."""
        features, fixed, rules = self.features, list(self.constraints.fixed), []
        for slot, line in zip(found.rules, found.tests):
            tests = tuple(
                _test(features[f], *test) if f < len(features) else fixed[f - len(features)]
                for f, *test, _ in line[: slot.n_tests].tolist()
            )
            rule = old[slot.origin] if slot.origin >= 0 else Rule((), int(slot.label))
            if {t.subject for t in rule.tests}.isdisjoint(t.subject for t in tests):
                rule = Rule((), int(slot.label))
            rules.append(rule if set(rule.tests) == set(tests) else rule._replace(tests=tests))
        if old and self.objective.is_falling:
            return [*rules, old[-1]]  # that search knows no labels
        return [*rules, (old[-1] if old else Rule((), 0))._replace(outcome=found.fallback)]

    def finished(self, rules: list[Rule]) -> list[Rule]:
        constraints, coverage = self.constraints, self.coverage
        if not self.keeps_sums:
            return finishing.trimmed(coverage, with_exact_cuts(coverage, rules, self.marks))
        rules = self.refined(rules)
        if self.is_risk and coverage.training.event is not None and not constraints.is_falling:
            rules = finishing.riskiest_first(constraints, rules)
        return constraints.labelled(rules)

    def refined(self, rules: list[Rule]) -> list[Rule]:
        constraints = self.constraints
        rules = finishing.refined(constraints, rules, self.marks)
        if not self.is_risk or self.coverage.training.event is None:
            return rules
        if self.steering and not self.has_budget:
            rules = finishing.without_steering(constraints, rules, self.steering)
        if constraints.prior.any() and not self.has_budget:
            rules = finishing.pruned(constraints, rules)
        if constraints.is_falling and self.rows is not None:
            rules = plainest(rules, constraints, self.sample, self.features, self.bins)
        return finishing.refined(constraints, finishing.with_safe_gaps(constraints, rules), {})

    def program(self, rules: Sequence[Rule], old: Sequence[Rule] = ()) -> Program:
        program, prior = self.coverage.program(rules, old), self.constraints.prior
        block = replace(program.blocks[0], prior=tuple(prior.tolist()) if prior.any() else ())
        return replace(program, result=block)


def _retrained(fit: _Fit, old: OldList) -> tuple[Program, float]:
    """The old list with the changes that are worth their price, within the cap on moved rows.

    The share that moved is returned too. It is over the cap only if the old rules move as many.
    """
    constraints, allowed = fit.constraints, old.training.goal.max_moved
    # Under a direction every rule needs rows, as its risk must be known.
    start = old.binned(len(fit.features), 1e-3 if constraints.directions else -1.0)
    if fit.rows is not None and fit.objective.is_falling:
        start.rules["label"], start = constraints.event, replace(start, fallback=constraints.event)
    # A list that is to fall, and does not yet, is first searched again at the usual price.
    rebuilding = (1,) if constraints.is_falling and not falls(old.program) else ()
    for factor in (*rebuilding, *_RETRAINING_FACTORS, math.inf):
        if fit.rows is None or factor == math.inf:
            rules = constraints.repaired(old.rules)
        else:
            penalty, change = factor * fit.objective.penalty, _CHANGE_LENGTH * (factor > 1)
            objective = replace(fit.objective, penalty=penalty, change_penalty=change)
            found = Search(fit.rows, objective).refined(start, fit.random, reheat=factor == 1)
            rules = fit.refined(fit.within_budget(found, objective, old.rules))
        rules = old.labelled(constraints, rules, _LABEL_MARGIN * factor)
        program = old.continued(fit.program(rules, old.rules))
        moved = 0.0 if allowed is None else moved_share(old.program, program, old.training)
        if moved <= (allowed or 0.0):
            break
    return program, moved


def _constraints(
    coverage: Coverage, is_risk: bool, min_rows: int | None, is_smoothed: bool
) -> Constraints:
    goal, totals = coverage.training.goal, coverage.counts(coverage.everyone)
    row_weight, few = totals.sum() / coverage.n_rows, coverage.n_rows / _SMALL_TABLE
    # Even a class that the table lacks keeps some probability.
    shares = (totals + row_weight / len(totals)) / (totals.sum() + row_weight)
    prior = [float(f"{part:.2g}") for part in min(_PRIOR_ROWS, few) * row_weight * shares]
    smoothing = np.array(prior) * is_smoothed
    budget = np.inf if goal.flag is None else goal.flag * coverage.n_rows
    usual = int(min(_MIN_RULE_ROWS, few * 2 / max(len(totals), 2), budget / 4)) if is_risk else 1
    directions = directions_of(goal.monotone)
    return Constraints(coverage, smoothing, min_rows or max(usual, 1), directions, budget)


def _risk_objective(
    losses: RowLosses, constraints: Constraints, bits: float, penalty: float
) -> tuple[float, dict[str, float]]:
    """The price of length at a penalty of 1, and the fields of `Run` for fitting risk."""
    output, price = constraints.coverage.training.output, _RISK_PRICE * losses.scale / bits**2
    parameters: dict[str, float] = {"is_risk": True}
    doubt = _CHANCE_SAVING / (losses.explained + _CHANCE_SAVING)
    if constraints.is_falling:
        price = _FALLING_PRICE * losses.scale**_FALLING_EXPONENT * (1 + 1.5 * doubt**2)
    has_costs = output.n_classes == 2 and output.costs
    if has_costs and 0 < (risk := break_even(output, constraints.event)) < 1:
        weight = _COST_WEIGHT / math.sqrt(4 * risk * (1 - risk))
        parameters |= {"threshold": risk, "cost_weight": weight}
        price += (_COST_PRICE - 1) * _RISK_PRICE * losses.scale
    unit = penalty * price
    if constraints.is_falling:
        parameters.update(is_falling=True, is_ordered=True, inversion=_FALLING_INVERSION * unit)
        parameters["label_share"] = losses.label_share
        parameters["label_weight"] = losses.label_share / losses.counts[:, 0].mean(dtype=float)
        parameters["pair_cost"] = (1 - doubt) * _PAIR_COST / float(losses.weight.sum())
    elif output.n_classes == 2 and not constraints.fixed and "threshold" not in parameters:
        parameters.update(is_ordered=True, inversion=_INVERSION * unit, zigzag=_ZIGZAG * unit)
    return price, parameters


def _budget_threshold(losses: RowLosses, constraints: Constraints) -> tuple[float, float]:
    """The lowest risk, and the number of events, among the riskiest rows that fit the budget."""
    events = losses.loss[1 - constraints.event]
    order = np.argsort(-events / losses.weight)
    shares = np.cumsum(losses.weight[order]) / losses.weight.sum()
    within = order[: 1 + shares.searchsorted(constraints.budget / constraints.coverage.n_rows)]
    return float(events[within[-1]] / losses.weight[within[-1]]), float(events[within].sum())


def _test(feature: Feature, cut: int, mask: int, negated: int) -> Test:
    """The test that the fields of a `TestRecord` stand for."""
    bins = np.arange(feature.n_bins)
    bits = bins if feature.nominal else np.sign(bins) + (bins > cut + 1)
    return feature.test(mask >> bits & 1 != negated)


def _with_booleans_ordered(sample: Training) -> Training:
    """A boolean that has a direction is searched as a number."""
    table, names = sample.table, sample.goal.monotone
    columns = (as_ordered(c) if c.name in names and not c.is_ordered else c for c in table.columns)
    return replace(sample, table=replace(table, columns=tuple(columns)))


def _n_synthetic(sample: Training, is_risk: bool, effort: float) -> int:
    n_rows, n_classes = sample.table.n_rows, sample.output.n_classes
    if is_risk and n_classes == 2:
        return int(max(0, min(_RISK_ROWS - n_rows, 40 * n_rows)) * math.sqrt(effort))
    most = min(60_000, 20_000 * math.log2(max(n_classes, 2)))
    wanted = min(most, max(2.5 * n_rows, min(4000, 40 * n_rows))) * math.sqrt(effort)
    return min(max(400, int(wanted)), affordable_rows(sample))
