"""The perceptron: a row on the wrong side adds itself to the weights."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rulekit.language.program import Program
from rulekit.learners.fitted.fitting import Fitted, FittedSettings, Rows, fit_with
from rulekit.learners.registry import Learner
from rulekit.learners.settings import setting
from rulekit.table.training import Training


@dataclass(frozen=True, kw_only=True)
class PerceptronSettings(FittedSettings):
    max_iter: int = setting(1000, "The most passes over the rows.", at_least=1)
    n_iter_no_change: int = setting(
        30, "Give up after this many passes without fewer errors.", at_least=1
    )
    eta0: float = setting(1.0, "The size of a correction.", above=0, at_most=1e6)
    shuffle: bool = setting(True, "Take the rows in a new order on each pass.")


def fit(training: Training, settings: PerceptronSettings, seed: int) -> Program:
    fitted = partial(_fitted, settings, seed)
    return fit_with("perceptron", fitted, training, settings, has_probabilities=False)


def _fitted(settings: PerceptronSettings, seed: int, rows: Rows) -> Fitted:
    """Stop at the first pass that leaves no row wrong. Failing that, keep the best pass."""
    from sklearn.linear_model import Perceptron

    random = np.random.RandomState(seed)
    estimator = Perceptron(eta0=settings.eta0, shuffle=settings.shuffle, random_state=random)
    matrix, classes = np.ascontiguousarray(rows.matrix), np.unique(rows.labels)
    fewest, best_pass = np.inf, 0
    for passes in range(1, settings.max_iter + 1):
        estimator.partial_fit(matrix, rows.labels, classes, rows.weights)
        errors = np.average(_is_wrong(estimator, matrix, rows.labels), weights=rows.weights)
        if errors < fewest:
            fewest, best_pass = errors, passes
            best = estimator.coef_.copy(), estimator.intercept_.copy()
        if not errors or passes - best_pass >= settings.n_iter_no_change:
            break
    estimator.coef_, estimator.intercept_ = best
    warning = (
        f"did not converge in {passes:,} passes, so the classes may not be linearly separable; "
        f"kept the best pass, which has {fewest:.1%} of the rows wrong or on the boundary. "
        "Try logistic or mlp"
    )
    return Fitted(estimator, passes, warning if fewest else None)


def _is_wrong(estimator: Any, matrix: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A tie counts as wrong, as it does for the correction."""
    scores = matrix @ estimator.coef_.T + estimator.intercept_
    if scores.shape[1] == 1:
        scores = np.hstack([-scores, scores])
    own = scores[labels[:, None] == estimator.classes_]
    return np.asarray((scores >= own[:, None]).sum(axis=1) > 1)


LEARNER = Learner(
    "The perceptron: a linear score, corrected at each error.", PerceptronSettings, fit
)
