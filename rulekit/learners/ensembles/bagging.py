"""Bagging: each member learns from its own bootstrap sample of the rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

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
from rulekit.learners.settings import setting
from rulekit.learners.trees.many import grow_trees
from rulekit.learners.trees.sorting import take_sorted
from rulekit.passes.combining import Combiner, cheapest
from rulekit.progress import log
from rulekit.runtime.scoring import Scorer
from rulekit.table.training import Training

_MANY_LEAVES = 2_000_000


def oob_setting(default: bool) -> Any:
    return setting(default, "Judge each row by the members that did not see it, and say the error.")


@dataclass(frozen=True, kw_only=True)
class BagSettings(VotingSettings):
    n_estimators: int = size_setting(10, "The number of members.")
    max_samples: float = setting(
        1.0, "The size of each sample, as a share of the rows.", above=0, at_most=1
    )
    oob_score: bool = oob_setting(True)


@dataclass(frozen=True, kw_only=True)
class BaggingSettings(BagSettings, OneLearnerSettings):
    @property
    def task(self) -> str:
        return "regression" if self.member_recipe().is_regression else "classification"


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
        return copies * (1.0 if rows.weights is None else rows.weights)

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
            if self.recipe.learner.takes_weights:
                # Not repeated rows, which a learner's own folds would put on both sides.
                weights = self.weights(rows, seed)
                drawn = np.flatnonzero(weights)
                sample = replace(take_sorted(rows, drawn), weights=weights[drawn])
            else:
                n_rows = rows.table.n_rows
                sample = rows.take(np.arange(n_rows).repeat(self._copies(n_rows, seed)))
            return replace(self.recipe, seed=seed).fit(sample)

        return fit_each(fit, seeds, "Fitting the members")

    def _out_of_bag(
        self, rows: Training, output: Output, members: list[Program], seeds: list[int]
    ) -> str:
        n_rows = rows.table.n_rows
        totals, judges = np.zeros((n_rows, output.n_classes or 1)), np.zeros(n_rows)
        for member, seed in zip(members, seeds):
            unseen = np.flatnonzero(self._copies(n_rows, seed) == 0)
            is_soft = bool(output.classes) and self.settings.voting == "soft"
            scores = Scorer(member).score(rows.table.take(unseen), proba=is_soft)
            judges[unseen] += 1
            if scores.probabilities is not None:
                totals[unseen] += scores.probabilities
            elif output.classes:
                totals[unseen, scores.predictions] += 1
            else:
                totals[unseen, 0] += scores.predictions
        judged = np.flatnonzero(judges)
        if not len(judged):
            return "No out-of-bag error: every member saw every row."
        weights = None if rows.weights is None else rows.weights[judged]
        means, target = totals[judged] / judges[judged, None], rows.target[judged]
        if output.classes:
            error = f"{np.average(cheapest(output, means) != target, weights=weights):.2%}"
        else:
            squared = np.average((means[:, 0] - target) ** 2, weights=weights)
            error = f"{squared**0.5:.4g} (root mean square)"
        return f"Out-of-bag error: {error}, on {len(judged):,} of {n_rows:,} rows."


def fit_bagging(training: Training, settings: BaggingSettings, seed: int) -> Program:
    return Bag(settings.member_recipe(), settings).fit(training, seed)


LEARNER = Learner(
    "Bagging: the mean of one learner's fits to bootstrap samples", BaggingSettings, fit_bagging
)
