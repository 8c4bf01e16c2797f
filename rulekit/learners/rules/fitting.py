"""The steps of the `rules` learner, from rows to a program."""

import math

import numpy as np

from rulekit.language.program import Program
from rulekit.language.rules import Rule
from rulekit.learners.rules.arranging import arranged
from rulekit.learners.rules.features import features_of
from rulekit.learners.rules.finishing import trimmed, with_exact_cuts
from rulekit.learners.rules.judging import Judge
from rulekit.learners.rules.layout import MAX_RULES, MAX_TESTS
from rulekit.learners.rules.learner import RulesSettings
from rulekit.learners.rules.sampling import sample_of
from rulekit.learners.rules.search import Objective, search
from rulekit.learners.rules.smoothing import Teacher, smoothed
from rulekit.progress import progress
from rulekit.table.training import Training

_STRICTNESS = 0.26  # per unit of noise, for two classes and a penalty of 1
_SEARCHED_ROWS = 100_000
_CELLS = 30_000_000  # rows times columns and classes, which bounds the search's memory
_FEWEST_ROWS = 1000  # however wide the table is


def fit_rules(
    training: Training, settings: RulesSettings, seed: int, teacher: Teacher | None = None
) -> Program:
    random, judge = np.random.default_rng(seed), Judge(training)
    sample = sample_of(judge, _affordable_rows(training), random)
    features = features_of(sample.table)
    max_rules = min(settings.max_rules or MAX_RULES, MAX_RULES) - 1
    max_conditions = max_rules * MAX_TESTS
    if settings.max_conditions is not None:
        max_conditions = min(max_conditions, settings.max_conditions)
    if not (features and max_conditions and np.ptp(sample.target)):
        return judge.program([Rule((), 0)])

    with progress("Learning rules", 1.25) as advance:
        evidence = smoothed(features, sample, _n_made_up(sample, settings.effort), teacher, random)
        strictness = _STRICTNESS * settings.penalty * evidence.noise / _class_bits(sample) ** 0.75
        rows = arranged(features, evidence, random)
        advance(0.25)
        objective = Objective(strictness, max_rules, max_conditions)
        found = search(rows, objective, settings.effort, random, advance)
    coarse = {feature.column.name: feature.marks for feature in features if feature.coarse}
    return judge.program(trimmed(judge, with_exact_cuts(judge, found.written(features), coarse)))


def _affordable_rows(training: Training) -> int:
    width = len(training.table.columns) + 2 * training.output.n_classes
    return max(_FEWEST_ROWS, min(_SEARCHED_ROWS, _CELLS // width))


def _n_made_up(sample: Training, effort: float) -> int:
    n_rows = sample.table.n_rows
    wanted = min(60_000, max(2.5 * n_rows, min(4000, 40 * n_rows))) * math.sqrt(effort)
    return min(max(400, int(wanted)), _affordable_rows(sample))


def _class_bits(training: Training) -> float:
    """The entropy of the classes, but at least 1. More classes need more tests to tell apart."""
    totals = np.bincount(training.target, training.weights)
    shares = totals[totals > 0] / totals.sum()
    return max(1.0, float(-np.sum(shares * np.log2(shares))))
