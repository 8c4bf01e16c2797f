"""AdaBoost.M1: each member gives more weight to the rows that the earlier ones got wrong.

After a member with weighted error `e`, the rows that it got right are multiplied by `e / (1 - e)`,
and it votes with `-log(e / (1 - e))`. The trees carry no counts, because boosted weights are not
rows. Boosting stops at a member with `e = 0` or `e >= 0.5`, which is dropped unless it is the
first.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rulekit.language.program import Program
from rulekit.learners.ensembles.members import (
    OneLearnerSettings,
    for_members,
    grows_trees,
    mean_of,
    member_seeds,
    numbered,
    repeat_warnings,
    require_classifier,
    size_setting,
)
from rulekit.learners.recipe import Recipe
from rulekit.learners.registry import Learner
from rulekit.learners.trees.learners import grow_trees
from rulekit.passes.combining import Combiner
from rulekit.progress import held_notices, log, progress
from rulekit.runtime.scoring import Scorer
from rulekit.table.training import Training

# A member that repeats the last one has an error of exactly one half, but for rounding.
_HALF = 0.5 - 1e-12


@dataclass(frozen=True, kw_only=True)
class AdaBoostSettings(OneLearnerSettings):
    n_estimators: int = size_setting(50, "The most members; boosting may stop sooner.")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_classifier(self.member_recipe(), "adaboost")


class Round(NamedTuple):
    member: Program
    error: float  # the share of the weight that it got wrong

    @property
    def is_last(self) -> bool:
        return not 0 < self.error < _HALF

    @property
    def vote(self) -> float:
        return 1.0 if self.is_last else math.log1p(-self.error) - math.log(self.error)


def rounds(rows: Training, recipe: Recipe, seeds: list[int]) -> Iterator[Round]:
    """Each member, up to one that is perfect or no better than one half."""
    weights, rows = rows.row_weights, replace(rows, copies=rows.row_counts)
    # Weights count as rows in a tree's limits and its pruning, so they keep their sum.
    whole = float(weights.sum())
    for seed in seeds:
        member, labels = _fitted(replace(rows, weights=weights), replace(recipe, seed=seed))
        is_right = labels == rows.target
        wrong, right = np.bincount(is_right, weights, 2).tolist()
        latest = Round(member, wrong / (wrong + right))
        yield latest
        if latest.is_last:
            return
        # To multiply the right rows by e / (1 - e), then normalise, gives each side one half.
        weights = weights / np.where(is_right, right, wrong) * (whole / 2)


def _fitted(rows: Training, recipe: Recipe) -> tuple[Program, np.ndarray]:
    """A member, and its label for each row."""
    if not grows_trees(recipe):
        member = recipe.fit(rows)
        return member, Scorer(member).score(rows.table).predictions
    weights = np.asarray(rows.weights)
    ((block, leaf),) = grow_trees(
        rows, recipe.settings, [recipe.seed], lambda _: weights, leaves=True
    )
    # Only the label votes, and these counts are boosted weights, not rows.
    block = replace(block, counts=np.empty((block.n_outcomes, 0)))
    return Program(rows.inputs, rows.output, block), block.labels[leaf]


def fit_adaboost(training: Training, settings: AdaBoostSettings, seed: int) -> Program:
    rows, recipe, done = for_members(training), settings.member_recipe(), []
    with progress("Boosting", settings.n_estimators) as advance, held_notices() as warnings:
        for latest in rounds(rows, recipe, member_seeds(seed, settings.n_estimators)):
            done.append(latest)
            advance(1)
    repeat_warnings(warnings)
    if done[-1].is_last:
        _log_early_stop(done)
        done = done[:-1] or done
    combiner = Combiner(rows.inputs, training.output)
    members = numbered([kept.member for kept in done], recipe)
    return combiner.program(mean_of(combiner, rows, members, "hard", [kept.vote for kept in done]))


def _log_early_stop(done: list[Round]) -> None:
    error = done[-1].error
    cause = f"got {error:.0%} of the weight wrong" if error else "made no error"
    kept = "it is the whole model" if len(done) == 1 else f"the first {len(done) - 1} vote"
    say = log.warning if error and len(done) == 1 else log.info
    remedy = ". A stronger member, such as a deeper tree, goes further" if error else ""
    say(f"Boosting stopped: member {len(done)} {cause}, so {kept}{remedy}.")


LEARNER = Learner(
    "AdaBoost.M1: a weighted vote of members that mend each other's errors",
    AdaBoostSettings,
    fit_adaboost,
)
