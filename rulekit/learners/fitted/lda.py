"""Linear discriminant analysis."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from rulekit.language.program import Program
from rulekit.learners.fitted.fitting import Fitted, FittedSettings, Rows, fit_with
from rulekit.learners.registry import Learner
from rulekit.learners.settings import setting
from rulekit.table.training import Training

_NO_SPREAD = 1e-9  # of standardised columns: less is only rounding
_LEAST_SHRINKAGE = 0.01


@dataclass(frozen=True, kw_only=True)
class LdaSettings(FittedSettings):
    shrinkage: float | None = setting(
        None,
        "How far to pull the covariance towards a sphere; none does so only if it must.",
        at_least=0,
        at_most=1,
    )


def fit(training: Training, settings: LdaSettings, seed: int) -> Program:
    return fit_with("lda", partial(_fitted, settings), training, settings)


def _fitted(settings: LdaSettings, rows: Rows) -> Fitted:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    classes, index, sizes = np.unique(rows.labels, return_inverse=True, return_counts=True)
    weights = np.ones(len(index)) if rows.weights is None else rows.weights
    totals = np.bincount(index, weights)
    means = np.array(
        [np.average(rows.matrix[index == c], 0, weights[index == c]) for c in range(len(classes))]
    )
    matrix, labels, offsets = rows.matrix, rows.labels, rows.matrix - means[index]
    shrinkage = settings.shrinkage
    if shrinkage is None and _part_without_spread(means, offsets):
        shrinkage = _LEAST_SHRINKAGE
    if np.abs(offsets).max() < _NO_SPREAD:
        # There is no covariance to estimate, so take a small sphere: the nearest mean wins.
        sphere = np.tile(np.eye(matrix.shape[1]) / 100, (len(classes), 1))
        each = np.repeat(np.arange(len(classes)), matrix.shape[1])
        matrix, labels = _mirrored(means[each], sphere, classes[each])
    elif rows.weights is not None:
        # scikit-learn takes no weights, so it gets rows with the weighted means and covariance.
        # One of its solvers pools the rows, and the other the classes.
        usual = (totals / sizes)[index] if shrinkage else weights.mean()
        matrix, labels = _mirrored(
            means[index], offsets * np.sqrt(weights / usual)[:, None], labels
        )
    solver = {"solver": "lsqr", "shrinkage": shrinkage} if shrinkage else {}
    estimator = LinearDiscriminantAnalysis(priors=totals / totals.sum(), **solver)
    return Fitted(estimator.fit(matrix, labels))


def _part_without_spread(means: np.ndarray, offsets: np.ndarray) -> bool:
    """Whether the classes differ in a direction in which none varies. Plain LDA ignores it."""
    variances, directions = np.linalg.eigh(offsets.T @ offsets / len(offsets))
    apart = (means - means[0]) @ directions[:, variances < _NO_SPREAD]
    return bool((np.square(apart) > _NO_SPREAD).any())


def _mirrored(
    centres: np.ndarray, offsets: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return np.vstack([centres + offsets, centres - offsets]), np.tile(labels, 2)


LEARNER = Learner("Linear discriminant analysis: a scorecard from class means.", LdaSettings, fit)
