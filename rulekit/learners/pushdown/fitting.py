"""Fit any learner to rows that an engine holds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rulekit.language.program import Program
from rulekit.learners.bayes_scorecard import BayesSettings, scorecard
from rulekit.learners.pushdown.bayes import statistics_of
from rulekit.learners.pushdown.bins import Bins
from rulekit.learners.pushdown.coding import Coding
from rulekit.learners.pushdown.counts import EngineCounts
from rulekit.learners.pushdown.recounting import recount_whole
from rulekit.learners.trees.grouped import GroupCounter
from rulekit.learners.trees.learner import TreeSettings, fit_counter
from rulekit.learners.trees.memory import RowCounter
from rulekit.progress import log
from rulekit.table.remote.engines import counting
from rulekit.table.training import Training

if TYPE_CHECKING:
    from rulekit.learners.recipe import Recipe


def fit_remote(recipe: "Recipe", training: Training) -> Program:
    sample, settings = replace(training, remote=None), recipe.settings
    if isinstance(settings, TreeSettings | BayesSettings):
        program = _from_counts(training, settings, recipe.seed)
        shaped = recipe.shape(program, sample)
        is_recounted = recipe.learner.is_tree and (
            recipe.form not in ("tree", "paths") or getattr(settings, "generalise", False)
        )
        return recount_whole(shaped, training) if is_recounted else shaped
    program = recipe.fit(sample)
    if not training.is_sample:
        return program
    if recipe.name == "rules":
        return recount_whole(program, training)
    assert training.remote is not None
    log.warning(
        f"{recipe.name} cannot learn from counts, so it saw only the sample: "
        f"{training.table.n_rows:,} of {training.remote.n_rows:,} rows "
        "(--sample takes more, and --engine memory takes all)"
    )
    return program


def _from_counts(training: Training, settings: TreeSettings | BayesSettings, seed: int) -> Program:
    remote = training.remote
    assert remote is not None
    with remote.open() as relation, counting(relation) as engine:
        coding = Coding(engine, training, remote)
        if isinstance(settings, BayesSettings):
            return scorecard(statistics_of(coding, settings.discretise), settings)
        is_binned = [isinstance(s, Bins) and not np.array_equal(*s) for s in coding.scales]
        if any(is_binned):
            log.info(
                f"counting in {engine.dialect.title}, with {sum(is_binned):,} of the inputs cut at "
                f"quantiles into at most {remote.bins:,} bins (--bins)"
            )
        counts = EngineCounts(coding)
        if training.is_sample or any(is_binned):
            return fit_counter(GroupCounter(counts), settings, seed)
        return fit_counter(_WithLocalFolds(counts, training), settings, seed)


class _WithLocalFolds(GroupCounter):
    """Where memory has every row too, its folds save many queries, and give the same tree."""

    def __init__(self, counts: EngineCounts, training: Training) -> None:
        super().__init__(counts)
        self.training = training

    def folds(self, k: int, seed: int) -> Sequence[Any]:
        return RowCounter(self.training).folds(k, seed)
