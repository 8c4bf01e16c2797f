"""Bagging and random forests: each member learns from its own bootstrap sample of the rows.

A row drawn twice counts twice, in a leaf's brackets and towards `min_samples_leaf`. Unlike
scikit-learn's, a forest splits a category into two sets of values, and `max_features` counts the
table's own columns, for regression too.

On noisy data, 100 unpruned trees have about 14 leaves for each row, at 65 bytes a leaf. So from
10,000 rows, unless you give `min_samples_leaf`, a forest first tries leaves of sqrt(rows) / 20 on
a few trees. It takes that size, and says so, only if it gives better probabilities than leaves of
one row on the rows that those trees did not see.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.limits import MAX_FILE_BYTES
from rulekit.language.program import Output, Program
from rulekit.language.rules import Comments
from rulekit.learners.ensembles import members
from rulekit.learners.recipe import Recipe
from rulekit.learners.registry import Learner
from rulekit.learners.settings import declared, setting
from rulekit.learners.shared.recoding import Recoding
from rulekit.learners.trees.learners import CartSettings, max_depth_setting, task_setting
from rulekit.learners.trees.sorting import take_sorted
from rulekit.passes.combining import cheapest
from rulekit.progress import log
from rulekit.runtime.scoring import Scorer
from rulekit.table.training import Training
from rulekit.threads import in_parallel

if TYPE_CHECKING:
    from rulekit.learners.trees.building import Grown

_MANY_LEAVES = 2_000_000
# From this many rows, trees that fit every row of noise make a file that is slow to use.
_LARGE = 10_000
# Averaging smooths too, so a forest's leaves can be this many times smaller than a lone tree's.
_SMOOTHING = 4
_CLEAR_GAIN = 0.1
_TRIAL_TREES = 8
_OUT_OF_BAG = "Judge each row by the members that did not see it, and say the error."


@dataclass(frozen=True, kw_only=True)
class BagSettings(members.VotingSettings):
    n_estimators: int = members.size_setting(10, "The number of members.")
    max_samples: float = setting(
        1.0, "The size of each sample, as a share of the rows.", above=0, at_most=1
    )
    oob_score: bool = setting(True, _OUT_OF_BAG)

    def copies(self, n_rows: int, seed: int) -> np.ndarray:
        """How often each row is drawn."""
        size = max(1, round(self.max_samples * n_rows))
        return np.bincount(np.random.default_rng(seed).integers(n_rows, size=size), None, n_rows)


@dataclass(frozen=True, kw_only=True)
class BaggingSettings(BagSettings, members.OneLearnerSettings):
    pass


def fit_bagging(training: Training, settings: BaggingSettings, seed: int) -> Program:
    return _fit_bag(training, settings, seed, settings.member_recipe())


def _fit_bag(training: Training, settings: BagSettings, seed: int, recipe: Recipe) -> Program:
    rows, seeds = members.for_members(training), members.member_seeds(seed, settings.n_estimators)

    def fit(seed: int) -> Program:
        # Not repeated rows, which a learner's own folds would put on both sides.
        times = settings.copies(rows.table.n_rows, seed) * 1.0
        sample, times = take_sorted(rows, np.flatnonzero(times)), times[times > 0]
        copies = None if sample.copies is None else sample.copies * times
        sample = replace(sample, weights=sample.row_weights * times, copies=copies)
        return replace(recipe, seed=seed).fit(sample)

    if members.grows_trees(recipe):
        trees = _trees(rows, settings, seeds, recipe)
        fits = [Program(rows.inputs, rows.output, tree.block) for tree in trees]
    else:
        fits = members.fit_each(fit, seeds, "Fitting the members")
    if (n_leaves := sum(member.n_rules for member in fits)) > _MANY_LEAVES:
        log.warning(
            f"the members have {n_leaves:,} leaves, so the file will be large and slow to "
            f"load (the limit is {MAX_FILE_BYTES / 1e9:g} GB); raise min_samples_leaf or "
            "lower max_samples"
        )
    named = members.numbered(fits, recipe)
    program = members.mean_of(named, rows, training.output, settings.voting)
    if not settings.oob_score:
        return program
    log.info(finding := _out_of_bag(rows, training.output, settings, zip(seeds, fits)))
    return replace(program, header=Comments((f" {finding}",)))


def _trees(
    rows: Training, settings: BagSettings, seeds: list[int], recipe: Recipe, leaves: bool = False
) -> list["Grown"]:
    from rulekit.learners.trees.building import grow_trees

    def weights(index: int) -> np.ndarray:
        copies = settings.copies(rows.table.n_rows, seeds[index])
        return copies if rows.weights is None else copies * rows.weights

    n_columns = len(Recoding(rows.inputs).parts)
    n_tried = settings.n_features(n_columns) if isinstance(settings, ForestSettings) else None
    return grow_trees(rows, recipe.settings, seeds, weights, n_tried, leaves)


def _out_of_bag(
    rows: Training, output: Output, settings: BagSettings, fits: Iterable[tuple[int, Program]]
) -> str:
    n_rows, is_soft = rows.table.n_rows, bool(output.classes) and settings.voting == "soft"
    totals, n_votes = np.zeros((n_rows, output.n_classes or 1)), np.zeros(n_rows)
    for seed, member in fits:
        unseen = np.flatnonzero(settings.copies(n_rows, seed) == 0)
        scores = Scorer(member).score(rows.table.take(unseen), proba=is_soft)
        n_votes[unseen] += 1
        if scores.probabilities is not None:
            totals[unseen] += scores.probabilities
        elif output.classes:
            totals[unseen, scores.predictions] += 1
        else:
            totals[unseen, 0] += scores.predictions
    scored = np.flatnonzero(n_votes)
    if not len(scored):
        return "No out-of-bag error: every member saw every row."
    means, target = totals[scored] / n_votes[scored, None], rows.target[scored]
    losses = cheapest(output, means) != target if output.classes else (means[:, 0] - target) ** 2
    loss = np.average(losses, weights=rows.row_weights[scored])
    error = f"{loss:.2%}" if output.classes else f"{loss**0.5:.4g} (root mean square)"
    return f"Out-of-bag error: {error}, on {len(scored):,} of {n_rows:,} rows."


BAGGING = Learner(
    "Bagging: the mean of one learner's fits to bootstrap samples",
    BaggingSettings,
    fit_bagging,
    is_regression=lambda settings: settings.member_recipe().is_regression,
)


@dataclass(frozen=True, kw_only=True)
class ForestSettings(BagSettings):
    n_estimators: int = members.size_setting(100, "The number of trees.")
    task: Literal["classification", "regression"] = task_setting()
    max_features: Literal["sqrt", "log2"] | int | float | None = setting(
        "sqrt", "The inputs to try at each node: a count, a share, or none for all.", above=0
    )
    criterion: Literal["gini", "entropy"] = setting("gini", "The impurity of a mix of classes.")
    max_depth: int | None = max_depth_setting()
    min_samples_leaf: int | None = setting(
        None,
        "The least weight of rows in a leaf; none is 1, or more if a large table is noisy.",
        at_least=1,
    )
    min_samples_split: int = setting(2, "The least weight of rows in a node to split.", at_least=2)
    max_leaf_nodes: int | None = setting(None, "The most leaves in a tree.", at_least=2)
    oob_score: bool = setting(False, _OUT_OF_BAG)

    def __post_init__(self) -> None:
        if isinstance(self.max_features, float) and self.max_features > 1:
            raise SettingError(
                f"max_features cannot be {self.max_features}; give a count, or a share up to 1"
            )

    def n_features(self, n_inputs: int) -> int:
        named = {"sqrt": math.isqrt(n_inputs), "log2": n_inputs.bit_length() - 1}
        given = self.max_features or n_inputs
        if isinstance(given, float):
            given = int(given * n_inputs)
        return max(1, min(named[given] if isinstance(given, str) else given, n_inputs))

    def tree_recipe(self, leaf: int) -> Recipe:
        shared = {name: own for name, own in vars(self).items() if name in declared(CartSettings)}
        tree = replace(CartSettings(**shared), min_samples_leaf=leaf, ccp_alpha=0.0)
        return Recipe("cart", tree, "tree")


def fit_forest(training: Training, settings: ForestSettings, seed: int) -> Program:
    leaf = settings.min_samples_leaf or _leaf_size(members.for_members(training), settings, seed)
    return _fit_bag(training, settings, seed, settings.tree_recipe(leaf))


def _leaf_size(rows: Training, settings: ForestSettings, seed: int) -> int:
    """1, unless trial trees with larger leaves do better on the rows that they did not see."""
    n_rows, n_classes = rows.table.n_rows, rows.output.n_classes
    larger = round(float(rows.row_weights.mean()) * math.sqrt(n_rows) / 20)
    if n_rows < _LARGE or larger <= 1:
        return 1

    def single_loss(leaf: int) -> float:
        ((block, reached),) = _trees(rows, settings, [seed], settings.tree_recipe(leaf), True)
        apart = block.values[reached, 0] - rows.target
        losses = (apart != 0 if n_classes else apart**2) * (settings.copies(n_rows, seed) == 0)
        return float(np.average(losses, weights=rows.weights))

    def forest_losses(leaf: int) -> np.ndarray:
        """Estimate each row's squared error under a large forest.

        The product of two trees' errors leaves out the variance of either. A row that is out of
        the bag of fewer than two trees gets 0.
        """
        seeds = members.member_seeds(seed, _TRIAL_TREES)
        trees = _trees(rows, settings, seeds, settings.tree_recipe(leaf), True)
        truth = np.equal.outer(rows.target, range(n_classes)) if n_classes else rows.target[:, None]
        total, (products, n_votes) = np.zeros(truth.shape), np.zeros((2, n_rows))
        for (block, reached), own in zip(trees, seeds):
            unseen = np.flatnonzero(settings.copies(n_rows, own) == 0)
            answers = block.probabilities(n_classes) if n_classes else block.values
            errors = answers[np.asarray(reached)[unseen]] - truth[unseen]
            products[unseen] += np.einsum("ij,ij->i", errors, total[unseen])
            total[unseen] += errors
            n_votes[unseen] += 1
        return products / np.maximum(n_votes * (n_votes - 1) / 2, 1)

    # Lone trees quickly rule out a clean target, but they overrate large leaves.
    with_small, with_large = in_parallel(single_loss, (1, _SMOOTHING * larger))
    if with_large >= (1 - _CLEAR_GAIN) * with_small:
        return 1
    saved = np.subtract(*in_parallel(forest_losses, (1, larger))) * rows.row_weights
    if saved.mean() <= saved.std() / math.sqrt(n_rows):
        return 1
    log.info(f"The target is noisy, so the trees grow with min_samples_leaf={larger}.")
    return larger


FOREST = Learner(
    "A random forest: the mean of many unpruned trees, for classes or numbers",
    ForestSettings,
    fit_forest,
    is_regression=lambda settings: settings.task == "regression",
)
