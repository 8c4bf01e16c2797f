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
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.limits import MAX_FILE_BYTES
from rulekit.language.program import Output, Program
from rulekit.language.rules import Comments
from rulekit.learners.ensembles.members import (
    OneLearnerSettings,
    VotingSettings,
    fit_each,
    for_members,
    grows_trees,
    mean_of,
    member_seeds,
    numbered,
    size_setting,
)
from rulekit.learners.recipe import Recipe
from rulekit.learners.registry import Learner
from rulekit.learners.settings import declared, setting
from rulekit.learners.shared.recoding import Recoding
from rulekit.learners.trees.learners import (
    CartSettings,
    Grown,
    grow_trees,
    max_depth_setting,
    task_setting,
)
from rulekit.learners.trees.sorting import take_sorted
from rulekit.passes.combining import Combiner, cheapest
from rulekit.progress import log
from rulekit.runtime.scoring import Scorer
from rulekit.table.training import Training
from rulekit.threads import in_parallel

_MANY_LEAVES = 2_000_000
# From this many rows, trees that fit every row of noise make a file that is slow to use.
_LARGE = 10_000
# Averaging smooths too, so a forest's leaves can be this many times smaller than a lone tree's.
_SMOOTHING = 4
_CLEAR_GAIN = 0.1
_TRIAL_TREES = 8


def _oob_setting(default: bool) -> Any:
    return setting(default, "Judge each row by the members that did not see it, and say the error.")


@dataclass(frozen=True, kw_only=True)
class BagSettings(VotingSettings):
    n_estimators: int = size_setting(10, "The number of members.")
    max_samples: float = setting(
        1.0, "The size of each sample, as a share of the rows.", above=0, at_most=1
    )
    oob_score: bool = _oob_setting(True)


@dataclass(frozen=True, kw_only=True)
class BaggingSettings(BagSettings, OneLearnerSettings):
    pass


@dataclass(frozen=True)
class Bag:
    recipe: Recipe
    settings: BagSettings
    max_features: int | None = None

    def fit(self, training: Training, seed: int) -> Program:
        rows, seeds = for_members(training), member_seeds(seed, self.settings.n_estimators)
        members = (self._trees if grows_trees(self.recipe) else self._members)(rows, seeds)
        if (n_leaves := sum(member.n_rules for member in members)) > _MANY_LEAVES:
            log.warning(
                f"the members have {n_leaves:,} leaves, so the file will be large and slow to "
                f"load (the limit is {MAX_FILE_BYTES / 1e9:g} GB); raise min_samples_leaf or "
                "lower max_samples"
            )
        combiner = Combiner(rows.inputs, training.output)
        line = mean_of(combiner, rows, numbered(members, self.recipe), self.settings.voting)
        if not self.settings.oob_score:
            return combiner.program(line)
        finding = self._out_of_bag(rows, training.output, members, seeds)
        log.info(finding)
        return combiner.program(line, Comments((f" {finding}",)))

    def _copies(self, n_rows: int, seed: int) -> np.ndarray:
        """How often each row is drawn."""
        size = max(1, round(self.settings.max_samples * n_rows))
        drawn = np.random.default_rng(seed).integers(n_rows, size=size)
        return np.bincount(drawn, minlength=n_rows)

    def weights(self, rows: Training, seed: int) -> np.ndarray:
        copies = self._copies(rows.table.n_rows, seed)
        return copies if rows.weights is None else copies * rows.weights

    def _trees(self, rows: Training, seeds: list[int]) -> list[Program]:
        grown = grow_trees(
            rows,
            self.recipe.settings,
            seeds,
            lambda index: self.weights(rows, seeds[index]),
            max_features=self.max_features,
        )
        return [Program(rows.inputs, rows.output, tree.block) for tree in grown]

    def _members(self, rows: Training, seeds: list[int]) -> list[Program]:
        def fit(seed: int) -> Program:
            # Not repeated rows, which a learner's own folds would put on both sides.
            times = self._copies(rows.table.n_rows, seed) * 1.0
            drawn = np.flatnonzero(times)
            sample = take_sorted(rows, drawn)
            weights = sample.row_weights * times[drawn]
            copies = None if sample.copies is None else sample.copies * times[drawn]
            sample = replace(sample, weights=weights, copies=copies)
            return replace(self.recipe, seed=seed).fit(sample)

        return fit_each(fit, seeds, "Fitting the members")

    def _out_of_bag(
        self, rows: Training, output: Output, members: list[Program], seeds: list[int]
    ) -> str:
        n_rows = rows.table.n_rows
        totals, n_votes = np.zeros((n_rows, output.n_classes or 1)), np.zeros(n_rows)
        for member, seed in zip(members, seeds):
            unseen = np.flatnonzero(self._copies(n_rows, seed) == 0)
            is_soft = bool(output.classes) and self.settings.voting == "soft"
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
        weights = None if rows.weights is None else rows.weights[scored]
        means, target = totals[scored] / n_votes[scored, None], rows.target[scored]
        if output.classes:
            error = f"{np.average(cheapest(output, means) != target, weights=weights):.2%}"
        else:
            squared = np.average((means[:, 0] - target) ** 2, weights=weights)
            error = f"{squared**0.5:.4g} (root mean square)"
        return f"Out-of-bag error: {error}, on {len(scored):,} of {n_rows:,} rows."


def fit_bagging(training: Training, settings: BaggingSettings, seed: int) -> Program:
    return Bag(settings.member_recipe(), settings).fit(training, seed)


BAGGING = Learner(
    "Bagging: the mean of one learner's fits to bootstrap samples",
    BaggingSettings,
    fit_bagging,
    is_regression=lambda settings: settings.member_recipe().is_regression,
)


@dataclass(frozen=True, kw_only=True)
class ForestSettings(BagSettings):
    n_estimators: int = size_setting(100, "The number of trees.")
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
    oob_score: bool = _oob_setting(False)

    def __post_init__(self) -> None:
        if isinstance(self.max_features, float) and self.max_features > 1:
            raise SettingError(
                f"max_features cannot be {self.max_features}; give a count, or a share up to 1"
            )

    def n_features(self, n_inputs: int) -> int:
        match self.max_features:
            case "sqrt":
                count = math.isqrt(n_inputs)
            case "log2":
                count = n_inputs.bit_length() - 1
            case float(share):
                count = int(share * n_inputs)
            case int(given):
                count = given
            case _:
                count = n_inputs
        return max(1, min(count, n_inputs))


def fit_forest(training: Training, settings: ForestSettings, seed: int) -> Program:
    leaf = settings.min_samples_leaf or _leaf_size(for_members(training), settings, seed)
    return _bag(training, settings, leaf).fit(training, seed)


def _bag(training: Training, settings: ForestSettings, leaf: int) -> Bag:
    shared = {name: own for name, own in vars(settings).items() if name in declared(CartSettings)}
    tree = replace(CartSettings(**shared), min_samples_leaf=leaf, ccp_alpha=0.0)
    n_columns = len(Recoding(training.inputs).parts)
    return Bag(Recipe("cart", tree, "tree"), settings, settings.n_features(n_columns))


def _leaf_size(rows: Training, settings: ForestSettings, seed: int) -> int:
    """1, unless trial trees with larger leaves do better on the rows that they did not see."""
    n_rows = rows.table.n_rows
    mean_weight = 1.0 if rows.weights is None else float(rows.weights.mean())
    larger = round(mean_weight * math.sqrt(n_rows) / 20)
    if n_rows < _LARGE or larger <= 1:
        return 1

    def trial(leaf: int, seeds: list[int]) -> Iterator[tuple[Grown, np.ndarray]]:
        """Each tree, and whether each row is out of its bag."""
        bag = _bag(rows, settings, leaf)
        weights = [bag.weights(rows, seed) for seed in seeds]
        how = bag.recipe.settings, seeds, weights.__getitem__
        grown = grow_trees(rows, *how, max_features=bag.max_features, leaves=True)
        return zip(grown, (each == 0 for each in weights))

    def single_loss(leaf: int) -> float:
        (((block, reached), is_unseen),) = trial(leaf, [seed])
        apart = block.values[reached, 0] - rows.target
        losses = (apart != 0 if rows.output.classes else apart**2) * is_unseen
        return float(np.average(losses, weights=rows.weights))

    # Lone trees quickly rule out a clean target, but they overrate large leaves.
    with_small, with_large = in_parallel(single_loss, (1, _SMOOTHING * larger))
    if with_large >= (1 - _CLEAR_GAIN) * with_small:
        return 1
    seeds = member_seeds(seed, _TRIAL_TREES)
    small, large = in_parallel(lambda leaf: _forest_losses(rows, trial(leaf, seeds)), (1, larger))
    saved = (small - large) * (1.0 if rows.weights is None else rows.weights)
    if saved.mean() <= saved.std() / math.sqrt(n_rows):
        return 1
    log.info(f"The target is noisy, so the trees grow with min_samples_leaf={larger}.")
    return larger


def _forest_losses(rows: Training, trees: Iterable[tuple[Grown, np.ndarray]]) -> np.ndarray:
    """Estimate each row's squared error under a large forest of such trees.

    The product of two trees' errors leaves out the variance of either. A row that is out of the
    bag of fewer than two trees gets 0.
    """
    n_rows, n_classes = rows.table.n_rows, rows.output.n_classes
    total, (products, n_votes) = np.zeros((n_rows, n_classes or 1)), np.zeros((2, n_rows))
    for (block, reached), is_unseen in trees:
        unseen = is_unseen.nonzero()[0]
        outcomes, target = np.asarray(reached)[unseen], rows.target[unseen, None]
        if n_classes:
            errors = block.probabilities(n_classes)[outcomes] - (target == np.arange(n_classes))
        else:
            errors = block.values[outcomes] - target
        products[unseen] += np.einsum("ij,ij->i", errors, total[unseen])
        total[unseen] += errors
        n_votes += is_unseen
    return products / np.maximum(n_votes * (n_votes - 1) / 2, 1)


FOREST = Learner(
    "A random forest: the mean of many unpruned trees, for classes or numbers",
    ForestSettings,
    fit_forest,
    is_regression=lambda settings: settings.task == "regression",
)
