"""Move a model's odds: from a sample to its population, or to a stated event rate."""

import math
from dataclasses import replace
from typing import TypeVar

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.block import Block
from rulekit.language.claims import Calibration
from rulekit.language.expressions import Call, Chain, Number, PerClass
from rulekit.language.program import Let, Predict, Program
from rulekit.language.rules import Rule, Yields
from rulekit.learners.decisions.cutoff import combiner_of, with_cheapest_labels
from rulekit.passes.combining import cheapest
from rulekit.runtime.recount import rounded
from rulekit.runtime.scoring import Scorer
from rulekit.table.training import Training
from rulekit.wording import percent

_MOST_LOG_ODDS = 40.0  # by which a calibration moves them
Risks = TypeVar("Risks", float, np.ndarray)


def in_population(program: Program, training: Training) -> Program:
    """A model of `training.evidence`, as one of the population that the weights describe."""
    factors = np.array(training.class_factors)
    program = replace(program, output=replace(program.output, costs=training.output.costs))
    program = program.with_blocks(_weighed_up(block, factors) for block in program.blocks)
    if isinstance(line := program.result, Predict):
        combiner = combiner_of(program)
        weights = PerClass(tuple(Number(float(f"{factor:.6g}")) for factor in factors))
        scores = combiner.let("weighted", Chain("*", (line.probabilities or line.scores, weights)))
        fallback = int(cheapest(program.output, training.class_totals))
        line = combiner.predict(scores, Call("share", (scores,)), fallback)
        return replace(program, steps=tuple(combiner.steps), result=line)
    if program.direct_block is None:
        program = with_points_moved(program, log_odds_ratio(training))
    return with_cheapest_labels(program, training)


def log_odds_ratio(training: Training) -> float:
    """The event's log odds in the population, less those in the evidence."""
    factors, event = training.class_factors, training.event or 0
    return math.log(factors[event] / factors[1 - event]) if factors else 0.0


def _weighed_up(block: Block, factors: np.ndarray) -> Block:
    """An ensemble's member keeps the odds of the sample, since the ensemble moves their mean."""
    if block.counts.shape[1] != len(factors):
        return block
    prior = tuple(rounded(np.array(block.prior) * factors).tolist()) if block.prior else ()
    block = replace(block, counts=rounded(block.counts * factors), prior=prior)
    if block.name is None or block.yields is not Yields.LABEL:
        return block
    return replace(block, odds=tuple(float(f"{odds:.6g}") for odds in factors.max() / factors))


def with_points_moved(program: Program, log_odds: float, with_cuts: bool = False) -> Program:
    """Add whole points to a card's constant. `with_cuts` moves its cut-off too, so labels stay."""
    card, block = program.scorecard, program.blocks[-1]
    assert card is not None and card.scale is not None
    if not (points := float(round(log_odds / card.scale.unit))):
        return program

    def moved_sum(total: Let) -> Let:
        terms = total.expression
        if not (isinstance(terms, Chain) and set(terms.operators) <= set("+-")):
            terms = Chain("", (terms,))
        first, *rest = terms.operands
        if not isinstance(first, Number):
            terms = Chain("+" + terms.operators, (Number(points), *terms.operands))
            return replace(total, expression=terms)
        first = Number(first.value + points)
        return replace(total, expression=Chain(terms.operators, (first, *rest)) if rest else first)

    def moved_cuts(rule: Rule) -> Rule:
        tests = (
            t._replace(operand=t.operand + points) if t.subject == card.total and t.op.is_cut else t
            for t in rule.tests
        )
        return rule if rule.is_policy else rule._replace(tests=tuple(tests))

    steps = (
        moved_sum(s) if isinstance(s, Let) and s.name == card.total else s for s in program.steps
    )
    result = block.with_rules(map(moved_cuts, block.rules)) if with_cuts else block
    return replace(program, steps=tuple(steps), result=result)


def calibrated(program: Program, training: Training, rate: float) -> Program:
    """The same labels, and the same order of rows, with risks that average `rate` on these rows."""
    block, card, event = program.direct_block, program.scorecard, program.event
    has_points = card is not None and card.scale is not None and program.score is not None
    if event is None or not (has_points or (block and block.counts.any())):
        raise SettingError(
            "--event-rate moves the risks of a list, a tree or a scorecard of two classes, and "
            "this model is none of those; `rulekit distill` makes one of it"
        )
    shift = shift_to(rate, program, training)
    if block:
        odds = block.odds or (1.0, 1.0)
        factor = float(f"{odds[event] / odds[1 - event] * math.exp(shift):.4g}")
        shift = math.log(factor * odds[1 - event] / odds[event])
        odds = () if factor == 1 else (1.0, factor) if event else (factor, 1.0)
        moved = replace(program, result=replace(block, odds=odds))
    else:
        assert card is not None and card.scale is not None
        shift = round(shift / card.scale.unit) * card.scale.unit
        moved = with_points_moved(program, shift, with_cuts=True)
    cutoff = program.cutoff
    if cutoff and shift and 0 < cutoff.threshold < 1:
        cutoff = replace(cutoff, threshold=float(f"{shifted(cutoff.threshold, shift):.4g}"))
    line = replace(program.calibration or Calibration(rate), rate=rate)
    return replace(moved.with_event(event), cutoff=cutoff, calibration=line)


def shifted(risks: Risks, log_odds: float) -> Risks:
    events = risks * math.exp(log_odds)
    return events / (events + (1 - risks))


def shift_to(rate: float, program: Program, training: Training) -> float:
    """The change in log odds after which the risks average this rate."""
    scores = Scorer(program).score(training.table, proba=True)
    answered = scores.predictions >= 0
    found = np.asarray(scores.probabilities)[answered, program.event]
    risks, place = np.unique(found, return_inverse=True)
    weights = np.bincount(place, training.row_weights[answered])
    if not weights.any():
        raise SettingError("the model answers for no row, so --event-rate has no risks to move")

    def mean(log_odds: float) -> float:
        return float(np.average(shifted(risks, log_odds), weights=weights))

    low, high = -_MOST_LOG_ODDS, _MOST_LOG_ODDS
    if not mean(low) < rate < mean(high):
        raise SettingError(
            f"--event-rate cannot be {percent(rate)}: rules with a risk of 0 or 1 keep the mean "
            f"from {percent(mean(low))} to {percent(mean(high))}; give the block a prior"
        )
    while high - low > 1e-9:
        middle = (low + high) / 2
        low, high = (middle, high) if mean(middle) < rate else (low, middle)
    return low
