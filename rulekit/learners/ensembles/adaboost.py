"""AdaBoost.M1: each member gives more weight to the rows that the earlier ones got wrong.

After a member with weighted error `e`, the rows that it got right are multiplied by `e / (1 - e)`,
and it votes with `-log(e / (1 - e))`. The trees carry no counts, because boosted weights are not
rows. Boosting stops at a member with `e = 0` or `e >= 0.5`, which is dropped unless it is the
first.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rulekit.language.program import Program
from rulekit.learners.ensembles import members
from rulekit.learners.recipe import Recipe
from rulekit.learners.registry import Learner
from rulekit.progress import held_notices, log, progress
from rulekit.runtime.scoring import Scorer
from rulekit.table.training import Training

# A member that repeats the last one has an error of exactly one half, but for rounding.
_HALF = 0.5 - 1e-12


@dataclass(frozen=True, kw_only=True)
class AdaBoostSettings(members.OneLearnerSettings):
    n_estimators: int = members.size_setting(50, "The most members; boosting may stop sooner.")

    def __post_init__(self) -> None:
        super().__post_init__()
        members.require_classifier(self.member_recipe(), "adaboost")


def rounds(rows: Training, recipe: Recipe, seeds: list[int]) -> Iterator[tuple[Program, float]]:
    """Each member with its weighted error, up to one that is perfect or no better than one half."""
    weights, rows = rows.row_weights, replace(rows, copies=rows.row_counts)
    # Weights count as rows in a tree's limits and its pruning, so they keep their sum.
    whole = float(weights.sum())
    for seed in seeds:
        member, labels = _fitted(replace(rows, weights=weights), replace(recipe, seed=seed))
        is_right = labels == rows.target
        wrong, right = np.bincount(is_right, weights, 2).tolist()
        yield member, (error := wrong / (wrong + right))
        if not 0 < error < _HALF:
            return
        # To multiply the right rows by e / (1 - e), then normalise, gives each side one half.
        weights = weights / np.where(is_right, right, wrong) * (whole / 2)


def _fitted(rows: Training, recipe: Recipe) -> tuple[Program, np.ndarray]:
    """A member, and its label for each row."""
    if not members.grows_trees(recipe):
        member = recipe.fit(rows)
        return member, Scorer(member).score(rows.table).predictions
    from rulekit.learners.trees.building import grow_trees

    ((block, leaf),) = grow_trees(
        rows, recipe.settings, [recipe.seed], lambda _: rows.row_weights, leaves=True
    )
    # Only the label votes, and these counts are boosted weights, not rows.
    block = replace(block, counts=np.empty((block.n_outcomes, 0)))
    return Program(rows.inputs, rows.output, block), block.labels[leaf]


def fit_adaboost(training: Training, settings: AdaBoostSettings, seed: int) -> Program:
    rows, recipe, kept, votes = members.for_members(training), settings.member_recipe(), [], []
    seeds = members.member_seeds(seed, settings.n_estimators)
    with progress("Boosting", len(seeds)) as advance, held_notices() as warnings:
        for member, error in rounds(rows, recipe, seeds):
            if 0 < error < _HALF:
                kept.append(member)
                votes.append(math.log1p(-error) - math.log(error))
            advance(1)
    members.repeat_warnings(warnings)
    if not 0 < error < _HALF:
        cause = f"got {error:.0%} of the weight wrong" if error else "made no error"
        result = f"the first {len(kept)} vote" if kept else "it is the whole model"
        remedy = ". A stronger member, such as a deeper tree, goes further" if error else ""
        say = log.warning if error and not kept else log.info
        say(f"Boosting stopped: member {len(kept) + 1} {cause}, so {result}{remedy}.")
    named = members.numbered(kept or [member], recipe)
    return members.mean_of(named, rows, training.output, "hard", votes or [1.0])


LEARNER = Learner(
    "AdaBoost.M1: a weighted vote of members that mend each other's errors",
    AdaBoostSettings,
    fit_adaboost,
)
