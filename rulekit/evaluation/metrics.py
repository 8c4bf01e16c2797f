"""The arithmetic of quality."""

import math

import numpy as np

from rulekit.evaluation.tally import Tally
from rulekit.language.program import Output

# The least probability that log loss charges for, as in scikit-learn.
LEAST_PROBABILITY = float(np.finfo(np.float64).eps)
_Z_95 = 1.959963984540054


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole > 0 else None


def wilson(share: float, n_rows: float) -> tuple[float, float]:
    """The 95% score interval of a proportion."""
    pull = _Z_95**2 / n_rows
    reach = math.sqrt(pull * max(share * (1 - share), 0.0) + pull**2 / 4)
    low, high = ((share + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
    return (low if share > 0 else 0.0), (high if share < 1 else 1.0)


def effective_rows(weights: np.ndarray | None, n_rows: int) -> float:
    """Kish's number: how many rows of equal weight would carry as much information."""
    if weights is None:
        return n_rows
    scaled = weights / weights.max()
    return float(scaled.sum() ** 2 / (scaled * scaled).sum())


def confusion(tally: Tally) -> np.ndarray:
    """Weights by [actual, predicted]."""
    n_classes = tally.actual.shape[1]
    return np.array([np.bincount(tally.predictions, c, n_classes) for c in tally.actual.T])


def mean_loss(tally: Tally, output: Output) -> float:
    """The cost of a row (its error rate, without costs), or a regressor's squared error."""
    if output.classes is None:
        return float(tally.actual[:, 2].sum() / tally.actual[:, 0].sum())
    return float((confusion(tally) * output.cost_matrix()).sum() / tally.actual.sum())


def log_loss(tally: Tally) -> float:
    met = tally.actual > 0
    logs = np.log(np.clip(tally.probabilities[met], LEAST_PROBABILITY, 1))
    return abs(float((tally.actual[met] * logs).sum() / tally.actual.sum()))


def roc(tally: Tally, label: int, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """False and true positive rates of one class against the rest, at each distinct probability.

    `sizes` holds each group's weight. There is no curve if either side has no rows.
    """
    _, rank = np.unique(-tally.probabilities[:, label], return_inverse=True)
    hits = tally.actual[:, label]
    false, true = (np.append(0, np.bincount(rank, w).cumsum()) for w in (sizes - hits, hits))
    return (false / false[-1], true / true[-1]) if false[-1] > 0 and true[-1] > 0 else None


def areas(tally: Tally) -> list[float | None]:
    """The area under each class's ROC curve."""
    sizes = tally.actual.sum(axis=1)
    curves = (roc(tally, label, sizes) for label in range(tally.actual.shape[1]))
    return [curve and float(np.trapezoid(curve[1], curve[0])) for curve in curves]


def calibration(tally: Tally, label: int | None, bins: int = 10) -> np.ndarray:
    """Rows of (mean probability, observed share, weight), for each bin that holds any weight.

    The probability is that of one class, or else that of each row's own prediction.
    """
    groups = np.arange(len(tally.predictions))
    chosen = tally.predictions if label is None else label
    stated, hits = tally.probabilities[groups, chosen], tally.actual[groups, chosen]
    sizes = tally.actual.sum(axis=1)
    place = np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], stated)
    sums = np.column_stack([np.bincount(place, w) for w in (stated * sizes, hits, sizes)])
    sums = sums[sums[:, 2] > 0]
    return np.column_stack([sums[:, :2] / sums[:, 2:], sums[:, 2]])
