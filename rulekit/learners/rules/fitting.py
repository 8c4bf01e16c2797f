"""The steps of the `rules` learner, from rows to a program."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulekit.language.block import Block
from rulekit.language.program import Program
from rulekit.language.rules import Op, Rule, Test
from rulekit.language.values import Kind
from rulekit.learners.decisions.cutoff import break_even
from rulekit.learners.rules.chain import GAP, MAX_RULES, MAX_TESTS, RowSets
from rulekit.learners.rules.evidence import Evidence, Rehearsal, Source, sample_of
from rulekit.learners.rules.finishing import Grading, leanings_of, trimmed, with_exact_cuts
from rulekit.learners.rules.judging import Judge
from rulekit.learners.rules.retraining import OldList, moved_share, too_many_moved
from rulekit.learners.rules.search import BinnedList, Objective, Pinned, arrange, search, settle
from rulekit.learners.shared.binning import OTHER_BIN, Feature, features_of
from rulekit.progress import Advance, progress
from rulekit.runtime.vectorised import holds
from rulekit.table.columns import Column, Table
from rulekit.table.training import Training

# The price of length, per unit of the evidence's scale and at a penalty of 1.
_LABELS_PRICE = 0.26
_RISK_PRICE = 0.033
_ALERTS_PRICE = 0.04
_INVERSION = 0.6  # the length of putting a grade above a riskier one,
_ZIGZAG = 0.5  # and what is added if it is above a safer one too
# With costs, a unit of their loss counts as this much log loss, and the price of length rises.
_COST_WEIGHT, _COST_PRICE = 20, 7
_TIGHTENINGS = 6  # of a budget that was kept on a sample only
_RISK_DIGIT, _LABELS_DIGIT = 0.25, 0.05  # the length of each needless digit in a cut
_PRIOR_ROWS = 8  # at the table's own rates, added to each grade
_FEWEST_IN_GRADE = 30
_SMALL_TABLE = 25  # those two are at most the rows over this
# Prices for changing an old list, as multiples of the usual one. They rise until few enough move.
_FIRMNESS = (2, 4, 8, 16)
_TOLL = 1.5  # the length of changing the old list at all, for each change
_DOUBT = 1  # standard errors of saving, per unit of firmness, that change an old rule's label

_RISK_ROWS = 6000  # a smaller table is filled up to this with made-up rows
_WORK = 0.65e9  # for each bit of the classes' entropy
_SEARCHED_ROWS = 100_000
_CELLS = 30_000_000  # rows times columns and classes, which bounds the search's memory
_FEWEST_ROWS = 1000  # however wide the table is


def fit_rules(
    training: Training,
    seed: int,
    source: Source | None = None,
    *,
    objective: str | None,
    max_rules: int | None,
    max_conditions: int | None,
    min_samples_leaf: int | None,
    penalty: float,
    effort: float,
) -> Program:
    """Keywords are the learner's settings. With a source, fit its probabilities."""
    n_rules = min(max_rules or MAX_RULES, MAX_RULES) - 1
    n_conditions = n_rules * MAX_TESTS
    if max_conditions is not None:
        n_conditions = min(n_conditions, max_conditions)
    start, old = training.goal.start, None
    is_risk = objective == "risk" if objective else training.output.n_classes == 2
    if start is not None:
        old = OldList.of(start, training, n_rules, n_conditions)
        training = old.widened
        is_risk = objective == "risk" if objective else bool(start.blocks[-1].prior)
    judge = Judge(training, source(training.table) if source and is_risk else None)
    grading = _grading(judge, is_risk, min_samples_leaf, is_smoothed=is_risk and not source)
    asked = Objective(penalty, n_rules, n_conditions, effort)
    with progress("Learning rules", 1.25) as advance:
        fit = _Fit(replace(grading, fixed=old.tests if old else ()), is_risk, source, asked, seed)
        advance(0.25)
        if old is not None:
            return _retrained(fit, old)
        rules = fit.searched(advance)
        if fit.has_budget and len(rules) == 1:
            # No alert fits the budget. Grades at least show which budgets would do.
            fit = _Fit(replace(grading, budget=np.inf), is_risk, source, asked, seed)
            rules = fit.searched(lambda _: None)
    return fit.program(fit.finished(rules))


class _Fit:
    """One fit's sample and objective, and the way back from the kernel's lists to rules."""

    rows: RowSets | None = None  # if there is anything to search for
    objective: Objective

    def __init__(
        self, grading: Grading, is_risk: bool, source: Source | None, asked: Objective, seed: int
    ) -> None:
        """The strictness that is `asked` is the penalty, which multiplies the usual one."""
        self.grading, self.judge, self.is_risk = grading, grading.judge, is_risk
        # Not the seed's own stream: a table made from that would be sampled by its values.
        self.random = np.random.default_rng(seed).spawn(1)[0]
        size = _affordable_rows(self.judge.training)
        self.sample = _with_booleans_ordered(sample_of(self.judge, size, self.random))
        self.features = features_of(self.sample.table)
        self.marks = {f.column.name: f.marks for f in self.features if not f.nominal}
        self.has_budget = grading.budget < np.inf
        # Whether it matters which rule catches a row, and not only which label it gets.
        self.is_graded = bool(is_risk or self.has_budget or grading.leanings or grading.fewest > 1)
        if self.features and asked.max_conditions and (source or np.ptp(self.sample.target)):
            self._prepare(source, asked)

    def _prepare(self, source: Source | None, asked: Objective) -> None:
        """Gather the evidence, and set the objective by it."""
        fits_risk, grading = self.is_risk or self.has_budget, self.grading
        n_made_up = _n_made_up(self.sample, fits_risk, asked.effort)
        rehearsal = Rehearsal(self.features, self.sample, n_made_up, self.random)
        evidence = rehearsal.for_risk(source) if fits_risk else rehearsal.for_labels(source)
        if self.has_budget:
            evidence.loss[grading.event] = 0  # the loss is the events that get no alert
        tables = self.sample.table, rehearsal.made_up
        pinned = []
        for test in grading.fixed:
            subject = self.judge.inputs[test.subject]
            passes = np.hstack([holds(test, subject, t.by_name[test.subject]) for t in tables])
            pinned.append(Pinned(test.subject, passes, grading.leaning(test)))
        digit = _RISK_DIGIT if fits_risk else _LABELS_DIGIT
        self.rows = arrange(self.features, evidence, self.random, digit, grading.leanings, pinned)
        self.objective = self._objective(evidence, asked)

    def _objective(self, evidence: Evidence, asked: Objective) -> Objective:
        grading, rates = self.grading, evidence.base_rates
        bits = max(1.0, float(-np.sum(rates * np.log2(rates))))  # more classes need more tests
        prior = grading.prior * self.judge.n_rows / self.judge.weights.sum()
        terms = {
            "event": grading.event,
            "is_tallied": self.is_graded,
            "is_ordered": bool(grading.leanings),
            "fewest": self.is_graded * (grading.fewest - 1e-3),
            "prior_rows": prior.sum(),
            "prior_events": prior[grading.event],
        }
        if self.has_budget:
            risk, n_events = _budgets_edge(evidence, grading)
            terms |= {"budget": grading.budget, "edge": risk}
            terms["alert_cost"] = min(rates[grading.event], risk / 2)
            price = _ALERTS_PRICE * math.sqrt(n_events + 1e-3)
        elif self.is_risk:
            terms["is_risk"], price = True, _RISK_PRICE * evidence.scale / bits**2
            output = self.judge.training.output
            if (
                len(rates) == 2
                and output.costs
                and 0 < (edge := break_even(output, grading.event)) < 1
            ):
                terms |= {
                    "edge": edge,
                    "cost_weight": _COST_WEIGHT / math.sqrt(4 * edge * (1 - edge)),
                }
                price *= _COST_PRICE
            elif len(rates) == 2 and not grading.fixed:
                unit = asked.strictness * price
                terms |= {
                    "is_ordered": True,
                    "inversion": _INVERSION * unit,
                    "zigzag": _ZIGZAG * unit,
                }
        else:
            price = _LABELS_PRICE * evidence.scale / bits**0.75
        return replace(
            asked,
            strictness=asked.strictness * price,
            work=_WORK * min(bits, 4),
            is_linear=self.is_risk or self.has_budget,
            terms=terms,
        )

    def searched(self, advance: Advance) -> list[Rule]:
        if self.rows is None:
            return [Rule((), 0)]
        return self.within_budget(
            search(self.rows, self.objective, self.random, advance), self.objective
        )

    def within_budget(
        self, found: BinnedList, objective: Objective, old: Sequence[Rule] = ()
    ) -> list[Rule]:
        """A list that keeps to the budget on a sample may not on all the rows: tighten it."""
        allowed = self.grading.budget
        for attempt in range(_TIGHTENINGS if self.has_budget else 0):
            if (
                self.rows is None
                or (alerts := self.grading.alerts(self.written(found, old))) <= allowed
            ):
                break
            seen = found.rules["n_rows"][found.rules["label"] == self.grading.event].sum()
            budget = min(objective.terms["budget"], seen * allowed / alerts) * (
                1 - 0.01 * 2**attempt
            )
            objective = replace(objective, terms={**objective.terms, "budget": budget})
            found = settle(self.rows, objective, found, self.random, reheat=not old)
        return self.written(found, old)

    def written(self, found: BinnedList, old: Sequence[Rule] = ()) -> list[Rule]:
        """A searched list in the language. A rule that descends from an old one has its name."""
        features, pinned, rules = self.features, list(self.grading.fixed), []
        for slot, line in zip(found.rules, found.tests):
            tests = tuple(
                _test(features[f], *test) if f < len(features) else pinned[f - len(features)]
                for f, *test, _ in line[: slot.n_tests].tolist()
            )
            rule = old[slot.origin] if slot.origin >= 0 else Rule((), int(slot.label))
            if {t.subject for t in rule.tests}.isdisjoint(t.subject for t in tests):
                rule = Rule((), int(slot.label))
            rules.append(
                rule._replace(tests=rule.tests if set(rule.tests) == set(tests) else tests)
            )
        return [*rules, (old[-1] if old else Rule((), 0))._replace(outcome=found.fallback)]

    def finished(self, rules: list[Rule]) -> list[Rule]:
        grading = self.grading
        if not self.is_graded:
            return trimmed(self.judge, with_exact_cuts(self.judge, rules, self.marks))
        rules = self.tidied(rules)
        if self.is_risk and self.judge.training.event is not None:
            rules = grading.riskiest_first(rules)
        return grading.labelled(rules)

    def tidied(self, rules: list[Rule]) -> list[Rule]:
        rules = self.grading.tidied(rules, self.marks)
        if self.is_risk and self.judge.training.event is not None:
            if self.grading.prior.any() and not self.has_budget:
                rules = self.grading.pruned(rules)
            return self.grading.tidied(self.grading.guarded(rules), {})
        return rules

    def program(self, rules: Sequence[Rule], old: Sequence[Rule] = ()) -> Program:
        program, prior = self.judge.program(rules, {r.tests for r in old}), self.grading.prior
        assert isinstance(program.result, Block)
        block = replace(program.result, prior=tuple(prior.tolist()) if prior.any() else ())
        return replace(program, result=block)


def _retrained(fit: _Fit, old: OldList) -> Program:
    """The old list with the changes that are worth their price, within the cap on moved rows."""
    grading, allowed = fit.grading, old.training.goal.max_moved
    # Under a direction every rule needs rows, as its risk must be known.
    start = old.binned(len(fit.features), 1e-3 if grading.leanings else -1.0)
    for firmness in (*_FIRMNESS, math.inf):
        if fit.rows is None or firmness == math.inf:
            rules = grading.repaired(old.rules)
        else:
            strictness = firmness * fit.objective.strictness
            objective = replace(fit.objective, strictness=strictness, toll=_TOLL)
            found = settle(fit.rows, objective, start, fit.random)
            rules = fit.tidied(fit.within_budget(found, objective, old.rules))
        rules = old.labelled(grading, rules, _DOUBT * firmness)
        program = old.continued(fit.program(rules, old.rules))
        if allowed is None or (moved := moved_share(old.program, program, old.training)) <= allowed:
            return program
    raise too_many_moved(moved, allowed or 0.0)


def _grading(judge: Judge, is_risk: bool, fewest: int | None, is_smoothed: bool) -> Grading:
    goal, totals = judge.training.goal, judge.counts(judge.everyone)
    row_weight, few = totals.sum() / judge.n_rows, judge.n_rows / _SMALL_TABLE
    # Even a class that the table lacks keeps some probability.
    shares = (totals + row_weight / len(totals)) / (totals.sum() + row_weight)
    prior = [float(f"{part:.2g}") for part in min(_PRIOR_ROWS, few) * row_weight * shares]
    budget = np.inf if goal.flag is None else goal.flag * judge.n_rows
    usual = int(min(_FEWEST_IN_GRADE, few * 2 / max(len(totals), 2), budget / 4)) if is_risk else 1
    leanings = leanings_of(goal.monotone)
    return Grading(judge, np.array(prior) * is_smoothed, fewest or max(usual, 1), leanings, budget)


def _budgets_edge(evidence: Evidence, grading: Grading) -> tuple[float, float]:
    """Were the riskiest rows flagged up to the budget: the last one's risk, and their events."""
    events = evidence.loss[1 - grading.event]
    order = np.argsort(-events / evidence.weight)
    shares = np.cumsum(evidence.weight[order]) / evidence.weight.sum()
    within = order[: 1 + shares.searchsorted(grading.budget / grading.judge.n_rows)]
    return float(events[within[-1]] / evidence.weight[within[-1]]), float(events[within].sum())


def _test(feature: Feature, cut: int, mask: int, negated: int) -> Test:
    name, or_missing = feature.column.name, mask & GAP != negated
    if mask == GAP:
        return Test(name, Op.PRESENT if negated else Op.MISSING)
    if feature.nominal:
        bins = [b for b in range(OTHER_BIN + 1, feature.n_bins) if mask >> b & 1]
        return feature.set_test(bins, bool(negated), or_missing)
    if feature.column.kind is Kind.BOOLEAN:
        return Test(name, Op.IN, (float(negated),), or_missing)
    return feature.cut_test(cut, bool(negated), or_missing)


def _with_booleans_ordered(sample: Training) -> Training:
    """A boolean that has a direction is searched as a number."""

    def ordered(column: Column) -> Column:
        if column.levels is None or column.name not in sample.goal.monotone:
            return column
        return replace(
            column, values=np.array([*column.levels, np.nan])[column.values], levels=None
        )

    return replace(
        sample, table=Table(tuple(map(ordered, sample.table.columns)), sample.table.n_rows)
    )


def _affordable_rows(training: Training) -> int:
    width = len(training.table.columns) + 2 * training.output.n_classes
    return max(_FEWEST_ROWS, min(_SEARCHED_ROWS, _CELLS // width))


def _n_made_up(sample: Training, is_risk: bool, effort: float) -> int:
    n_rows, n_classes = sample.table.n_rows, sample.output.n_classes
    if is_risk and n_classes == 2:
        return int(max(0, min(_RISK_ROWS - n_rows, 40 * n_rows)) * math.sqrt(effort))
    most = min(60_000, 20_000 * math.log2(max(n_classes, 2)))
    wanted = min(most, max(2.5 * n_rows, min(4000, 40 * n_rows))) * math.sqrt(effort)
    return min(max(400, int(wanted)), _affordable_rows(sample))
