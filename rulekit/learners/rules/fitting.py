"""The steps of the `rules` learner, from rows to a program."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulekit.language.program import Program
from rulekit.language.rules import Rule
from rulekit.learners.rules.arranging import arranged
from rulekit.learners.rules.chains import BinnedList
from rulekit.learners.rules.features import Feature, features_of
from rulekit.learners.rules.finishing import trimmed, with_exact_cuts
from rulekit.learners.rules.judging import Judge
from rulekit.learners.rules.layout import MAX_RULES, MAX_TESTS
from rulekit.learners.rules.learner import RulesSettings
from rulekit.learners.rules.search import Objective, search
from rulekit.learners.rules.smoothing import smoothed
from rulekit.progress import log, progress
from rulekit.table.training import Training

_STRICTNESS = 0.13  # per unit of noise, at a penalty of 1
_SEARCHED_ROWS = 100_000
_FEWEST_MADE_UP, _MOST_MADE_UP = 4_000, 60_000
_CELLS = 30_000_000  # rows times columns and classes, which bounds the search's memory


def fit_rules(training: Training, settings: RulesSettings, seed: int) -> Program:
    random, judge = np.random.default_rng(seed), Judge(training)
    affordable = _CELLS // (len(training.table.columns) + 2 * training.output.n_classes)
    sample = _sample(judge, max(1000, min(_SEARCHED_ROWS, affordable)), random)
    features = features_of(sample.table)
    max_rules = min(settings.max_rules or MAX_RULES, MAX_RULES) - 1
    max_conditions = min(MAX_RULES * MAX_TESTS, settings.max_conditions or MAX_RULES * MAX_TESTS)
    if not (features and max_rules) or settings.max_conditions == 0:
        return judge.program([Rule((), 0)])

    wanted = np.clip(2.5 * sample.table.n_rows, _FEWEST_MADE_UP, _MOST_MADE_UP)
    n_made_up = max(1000, min(int(wanted * math.sqrt(settings.effort)), affordable))
    with progress("learning rules", 1.25) as advance:
        evidence = smoothed(features, sample, n_made_up, random)
        strictness = _STRICTNESS * settings.penalty * evidence.noise
        rows = arranged(features, evidence, random)
        advance(0.25)
        objective = Objective(strictness, max_rules, max_conditions)
        found = search(rows, objective, settings.effort, random, advance)
    coarse = {feature.column.name: feature.marks for feature in features if feature.coarse}
    return judge.program(trimmed(judge, with_exact_cuts(judge, _rules(found, features), coarse)))


def _sample(judge: Judge, size: int, random: np.random.Generator) -> Training:
    """At most about `size` rows that count. Small classes stay whole, and weights make up for it."""
    training, rows = judge.training, np.flatnonzero(judge.weights)
    if len(rows) <= size:
        return training if len(rows) == len(judge.weights) else training.take(rows)
    log.info(f"searching on about {size:,} of the rows; cuts and counts come from all of them")
    labels, weights = judge.labels[rows], judge.weights[rows]
    appeal = weights / np.sqrt(np.bincount(labels, weights)[labels])
    chance = np.minimum(1, appeal * (size / appeal.sum()))
    drawn = np.flatnonzero(random.random(len(rows)) < chance)
    return replace(training.take(rows[drawn]), weights=weights[drawn] / chance[drawn])


def _rules(found: BinnedList, features: Sequence[Feature]) -> list[Rule]:
    rules = []
    for (label, size, _), tests in zip(found.rules.tolist(), found.tests.tolist()):
        written = (
            features[f].test(cut, mask, bool(flip)) for f, cut, mask, flip, _ in tests[:size]
        )
        rules.append(Rule(tuple(written), label))
    return [*rules, Rule((), found.fallback)]
