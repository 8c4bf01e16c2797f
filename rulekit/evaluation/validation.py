"""Fit on some rows and test on the others."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulekit.evaluation import metrics
from rulekit.evaluation.quality import Quality, quality_of
from rulekit.evaluation.size import Size
from rulekit.evaluation.tally import Tally, pooled, tally
from rulekit.learners.notices import held_notices
from rulekit.learners.recipe import Recipe
from rulekit.learners.trees.sorting import take_sorted
from rulekit.progress import log, progress
from rulekit.table.training import Training
from rulekit.threads import in_parallel


class Fold(NamedTuple):
    tally: Tally  # of the held-out rows
    size: Size
    seconds: float  # of the fit
    warnings: list[str]


def run_folds(recipe: Recipe, training: Training, tests: Sequence[np.ndarray]) -> list[Fold]:
    """Fit once for each set of test rows, on all the other rows. The learner's notices are held."""
    with progress(f"Testing {recipe.name} on held-out rows", len(tests)) as advance:

        def run(rows: np.ndarray) -> Fold:
            fold = _run_fold(recipe, training, rows)
            advance(1)
            return fold

        return in_parallel(run, tests)


def held_out_quality(
    folds: Sequence[Fold], training: Training, tests: Sequence[np.ndarray]
) -> Quality:
    """Pool the folds. A row that was tested several times still counts once."""
    tested = np.zeros(len(training.target), bool)
    for rows in tests:
        tested[rows] = True
    n_rows = int(np.count_nonzero(tested))
    together = pooled([fold.tally for fold in folds])
    if training.output.classes is not None:
        together = together._replace(actual=together.actual / (sum(map(len, tests)) // n_rows))
    weights = None if training.weights is None else training.weights[tested]
    return quality_of(together, training.output, metrics.effective_rows(weights, n_rows))


def pass_on_warnings(name: str, folds: Sequence[Fold], most: int = 3) -> None:
    messages = Counter(message for fold in folds for message in dict.fromkeys(fold.warnings))
    for message, times in messages.most_common(most):
        log.warning("%s, in %d of %d fits: %s", name, times, len(folds), message)


def _run_fold(recipe: Recipe, training: Training, test_rows: np.ndarray) -> Fold:
    kept = np.ones(len(training.target), bool)
    kept[test_rows] = False
    with held_notices() as warnings:
        start = time.perf_counter()
        program = recipe.fit(take_sorted(training, np.flatnonzero(kept)))
        seconds = time.perf_counter() - start
    return Fold(tally(program, training.take(test_rows)), Size.of(program), seconds, warnings)
