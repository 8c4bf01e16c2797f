"""Fit to weighted rows, so that no learner takes a sampling weight for evidence."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rulekit.language.program import Cost, Program
from rulekit.learners.decisions.odds import in_population
from rulekit.learners.registry import Weighting
from rulekit.runtime.recount import rounded
from rulekit.table.training import Training


def fit_weighted(
    fit: Callable[[Training], Program], training: Training, weighting: Weighting
) -> Program:
    """A model of the population that the weights describe."""
    if not training.is_weighted:
        return fit(training)
    if weighting == "by class" and max(training.class_factors) > 1:
        return in_population(fit(_with_costs_of_population(training)), training)
    program = fit(_in_effective_rows(training) if weighting == "overall" else training)
    return program.with_blocks(replace(b, counts=rounded(b.counts)) for b in program.blocks)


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
