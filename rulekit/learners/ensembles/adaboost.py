"""AdaBoost.M1: each member gives more weight to the rows that the earlier ones got wrong.

After a member with weighted error `e`, the rows that it got right are multiplied by `e / (1 - e)`,
and it votes with `-log(e / (1 - e))`. The trees carry no counts, because boosted weights are not
rows. Boosting stops at a member with `e = 0` or `e >= 0.5`, which is dropped unless it is the
first.

The probabilities are a softmax of the votes. It is fitted on rows that a second, trial run did not
see, since the votes on the training rows are surer than any on new ones.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rulekit.language.expressions import Call, Number, PerClass
from rulekit.language.program import Program
from rulekit.learners.ensembles import members
from rulekit.learners.recipe import Recipe
from rulekit.learners.registry import Learner
from rulekit.learners.shared.folds import deal_folds
from rulekit.passes.combining import Combiner, cheapest, scaled, weighted_sum
from rulekit.progress import held_notices, log, progress
from rulekit.runtime.scoring import Scorer
from rulekit.table.training import Training

# A member that repeats the last one has an error of exactly one half, but for rounding.
_HALF = 0.5 - 1e-12
_FOLDS = 4  # the trial run holds out one
_SCALES = 0.25, 100  # the least and the most that multiplies a share of the votes


@dataclass(frozen=True, kw_only=True)
class AdaBoostSettings(members.OneLearnerSettings):
    n_estimators: int = members.size_setting(50, "The most members; boosting may stop sooner.")

    def __post_init__(self) -> None:
        super().__post_init__()
        members.require_classifier(self.member_recipe(), "adaboost")


def rounds(
    rows: Training, recipe: Recipe, seeds: list[int], held: np.ndarray
) -> Iterator[tuple[Program, float, np.ndarray]]:
    """Each member with its weighted error, up to one that is perfect or no better than one half.

    With it come the votes so far on the `held` rows, of a trial run that never sees them.
    """
    weights, rows = np.tile(rows.row_weights, (2, 1)), replace(rows, copies=rows.row_counts)
    weights[1, held] = 0
    # Weights count as rows in a tree's limits and its pruning, so they keep their sum.
    wholes, votes = weights.sum(axis=1), np.zeros((len(held), rows.output.n_classes))
    for seed in seeds:
        fits, errors = _fitted(rows, weights, replace(recipe, seed=seed)), []
        for run, (_, labels) in enumerate(fits):
            is_right = labels == rows.target
            wrong, right = np.bincount(is_right, weights[run], 2).tolist()
            errors.append(wrong / (wrong + right))
            # To multiply the right rows by e / (1 - e), then normalise, gives each side one half.
            if 0 < errors[run] < _HALF:
                weights[run] = weights[run] / np.where(is_right, right, wrong) * (wholes[run] / 2)
        votes[np.arange(len(held)), fits[1][1][held]] += _vote(min(errors[1] or 1e-3, _HALF))
        yield fits[0][0], errors[0], votes
        if not 0 < errors[0] < _HALF:
            return


def _vote(error: float) -> float:
    return math.log1p(-error) - math.log(error)


def _fitted(
    rows: Training, weights: np.ndarray, recipe: Recipe
) -> list[tuple[Program, np.ndarray]]:
    """For each run's weights, a member and its label for each row."""
    if not members.grows_trees(recipe):
        fits = (recipe.fit(replace(rows, weights=w).take(np.flatnonzero(w))) for w in weights)
        return [(member, Scorer(member).score(rows.table).predictions) for member in fits]
    from rulekit.learners.trees.building import grow_trees

    trees = grow_trees(rows, recipe.settings, [recipe.seed] * 2, weights.__getitem__, leaves=True)
    # Only the label votes, and these counts are boosted weights, not rows.
    bare = ((replace(b, counts=np.empty((b.n_outcomes, 0))), leaf) for b, leaf in trees)
    return [(Program(rows.inputs, rows.output, block), block.labels[leaf]) for block, leaf in bare]


def _calibration(votes: np.ndarray, held: Training) -> tuple[float, np.ndarray]:
    """The factor for the votes' shares, and each class's offset, by Platt's method.

    Offsets change labels, so they are 0 unless they gain more than chance would.
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    shares, n_classes = votes / votes.sum(axis=1, keepdims=True), held.output.n_classes
    doubt, weights = 1 / (held.n_observed + 2), held.row_weights[:, None]
    targets = (1 - doubt) * np.equal.outer(held.target, range(n_classes)) + doubt / n_classes

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(x[0] * shares + x[1:], axis=1)
        excess = weights * (np.exp(logs) - targets)
        return -np.sum(weights * targets * logs), np.append(np.sum(excess * shares), excess.sum(0))

    plain, moved = (
        minimize(loss, np.eye(1, 1 + n_classes)[0], jac=True, bounds=[_SCALES, *[ends] * n_classes])
        for ends in ((0, 0), (None, None))
    )
    best = moved if plain.fun - moved.fun > 2 * (n_classes - 1) else plain
    return best.x[0], (best.x[1:] - best.x[1]).round(3)


def fit_adaboost(training: Training, settings: AdaBoostSettings, seed: int) -> Program:
    rows, recipe, kept, votes = members.for_members(training), settings.member_recipe(), [], []
    seeds, others = members.member_seeds(seed, settings.n_estimators), np.arange(len(rows.target))
    held = deal_folds(others, rows.target, _FOLDS, np.random.default_rng(seed))[-1]
    with progress("Boosting", len(seeds)) as advance, held_notices() as warnings:
        for member, error, trial in rounds(rows, recipe, seeds, held):  # noqa: B007
            if 0 < error < _HALF:
                kept.append(member)
                votes.append(_vote(error))
            advance(1)
    members.repeat_warnings(warnings)
    if not 0 < error < _HALF:
        cause = f"got {error:.0%} of the weight wrong" if error else "made no error"
        result = f"the first {len(kept)} vote" if kept else "it is the whole model"
        remedy = ". A stronger member, such as a deeper tree, goes further" if error else ""
        say = log.warning if error and not kept else log.info
        say(f"Boosting stopped: member {len(kept) + 1} {cause}, so {result}{remedy}.")
    named = members.numbered(kept or [member], recipe)
    combiner, votes = Combiner(rows.inputs, training.output), votes or [1.0]
    total = combiner.let(
        "votes", weighted_sum(list(map(combiner.vote, named.values(), named)), votes)
    )
    scale, offsets = _calibration(trial, rows.take(held))
    scores = scaled(float(f"{scale / sum(votes):.3g}"), total)
    if offsets.any():
        moved = weighted_sum([scores, PerClass(tuple(map(Number, (offsets + 0.0).tolist())))])
        scores = total = combiner.let("calibrated_votes", moved)
    fallback = int(cheapest(training.output, rows.class_totals))
    return combiner.program(combiner.predict(total, Call("softmax", (scores,)), fallback))


LEARNER = Learner(
    "AdaBoost.M1: a weighted vote of members that mend each other's errors",
    AdaBoostSettings,
    fit_adaboost,
)
