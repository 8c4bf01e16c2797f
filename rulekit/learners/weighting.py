"""Fit to weighted rows, so that no learner takes a sampling weight for evidence."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rulekit.language.block import Block
from rulekit.language.program import Cost, Program
from rulekit.learners.decisions.cutoff import with_cheapest_labels
from rulekit.learners.decisions.odds import in_population
from rulekit.learners.registry import Weighting
from rulekit.learners.shared.folds import deal_folds
from rulekit.progress import held_notices
from rulekit.runtime.recount import recount, rounded
from rulekit.table.training import Training

_FEW_ROWS, _FOLDS = 3_000, 4
_PRIOR_SCALES = [2 ** (step / 4) for step in sorted(range(-12, 13), key=abs)]


def fit_weighted(
    fit: Callable[[Training], Program], training: Training, weighting: Weighting
) -> Program:
    """A model of the population that the weights describe."""
    if not training.is_weighted:
        return fit(training)
    if weighting == "by class" and max(training.class_factors) > 1:

        def fit_by_class(rows: Training) -> Program:
            return in_population(fit(_with_costs_of_population(rows)), rows)

        program = fit_by_class(training)
        if (block := program.direct_block) and not block.prior:
            return with_cheapest_labels(
                replace(program, result=_smoothed(block, training)), training
            )
        return _with_fitted_prior(program, fit_by_class, training)
    program = fit(_in_effective_rows(training) if weighting == "overall" else training)
    return program.with_blocks(replace(b, counts=rounded(b.counts)) for b in program.blocks)


def _smoothed(tree: Block, training: Training) -> Block:
    """Add to each leaf the rows of a heavy class that one sampled row stands for, beside itself.

    A small leaf lacks such rows by chance, and odds over a count are too high on average unless 1
    is added to it. All the leaves together get no more of a class than the table has.
    """
    unsampled = np.array(training.class_factors) - 1
    prior = rounded(np.minimum(unsampled, tree.counts.sum(axis=0) / tree.n_outcomes))
    return (
        replace(tree, prior=tuple(prior.tolist())) if tree.n_outcomes > 1 and prior.any() else tree
    )


def _with_fitted_prior(
    program: Program, fit: Callable[[Training], Program], training: Training
) -> Program:
    """Scale the heavy class's part of a list's prior, so that new rows' risks average their rate.

    Where that class has few rows, the prior counts for much once the odds are moved, and the search
    finds rules that lack such rows by chance. Only held-out rows show the sum of the two effects.
    """
    block, event = program.direct_block, training.event
    if block is None or event is None or block.n_outcomes == 1:
        return program
    heavy, rows = int(np.argmax(training.class_factors)), np.flatnonzero(training.row_weights)
    n_rows = training.evidence.class_totals
    if n_rows.min() < 2 * _FOLDS or n_rows[heavy] >= _FEW_ROWS:
        return program
    trials = []
    for held in deal_folds(rows, training.target, _FOLDS, np.random.default_rng(0)):
        with held_notices():
            other = fit(training.take(np.setdiff1d(rows, held)))
        trials.append((other.blocks[-1], recount(other, training.take(held)).blocks[-1].counts))

    def scaled(block: Block, scale: float) -> Block:
        prior = np.array(block.prior or (0.0, 0.0))
        prior[heavy] = float(f"{prior[heavy] * scale:.3g}")
        return replace(block, prior=tuple(prior.tolist()))

    def order(scale: float) -> np.ndarray:
        risks = scaled(block, scale).probabilities(2)[:, event]
        signs: np.ndarray = np.sign(risks - risks[:, None])
        return signs

    def error(scale: float) -> float:
        excess = (
            counts.sum(axis=1) @ scaled(own, scale).probabilities(2)[:, event]
            - counts[:, event].sum()
            for own, counts in trials
        )
        return abs(float(sum(excess)))

    # Falling risks and directions rest on the order of the rules' risks.
    best = min((s for s in _PRIOR_SCALES if np.array_equal(order(s), order(1))), key=error)
    return with_cheapest_labels(replace(program, result=scaled(block, best)), training)


def _with_costs_of_population(training: Training) -> Training:
    """The evidence. A mistake on one of its rows costs what it does on all that it stands for."""
    goal = replace(training.goal, whole=training.goal.whole or training)
    evidence = replace(training.evidence, goal=goal)
    if not training.output.costs:
        return evidence
    matrix = training.output.cost_matrix() * np.array(training.class_factors)[:, None]
    costs = tuple(Cost(a, p, float(amount)) for (a, p), amount in np.ndenumerate(matrix) if amount)
    return replace(evidence, output=replace(evidence.output, costs=costs))


def _in_effective_rows(training: Training) -> Training:
    """Scale the weights to the number of equal rows that would tell the classes' shares as well."""
    scale = 1.0
    if training.output.classes:
        totals = training.class_totals
        surprise = totals * ((1 - totals / totals.sum()) ** 2 + 1e-12)
        scale = 1 / float(np.average(training.class_factors, weights=surprise))
    return replace(training, weights=training.row_weights * scale, class_factors=())
