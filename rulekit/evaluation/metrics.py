"""How each metric is computed from a tally. One that is undefined or does not apply is None."""

import math
from collections.abc import Callable

import numpy as np

from rulekit.evaluation.tally import Tally
from rulekit.statistics import Z_95, Interval, ratio

Measure = Callable[[Tally], float | None]

# The least probability that log loss charges for, as in scikit-learn.
LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


def accuracy(tally: Tally) -> float:
    return float(tally.confusion[0].trace() / tally.confusion[0].sum())


def flagged(tally: Tally) -> float | None:
    """The share of the rows that are labelled as the event."""
    matrix, event = tally.confusion[0], tally.output.event
    return None if event is None else ratio(matrix[:, event].sum(), matrix.sum())


def caught(tally: Tally) -> float | None:
    """The share of the events that are labelled as such."""
    matrix, event = tally.confusion[0], tally.output.event
    return None if event is None else ratio(matrix[event, event], matrix[event].sum())


def mean_loss(tally: Tally) -> float:
    """The cost of a row (its error rate, without costs), or a regressor's squared error."""
    if tally.output.classes is None:
        return _mean(tally, tally.errors**2)
    return float((tally.confusion[0] * tally.output.cost_matrix()).sum() / tally.weight)


def cost(tally: Tally) -> float | None:
    return mean_loss(tally) if tally.output.costs else None


def log_loss(tally: Tally) -> float:
    met = tally.actual > 0
    logs = np.log(np.clip(tally.probabilities[met], LEAST_PROBABILITY, 1))
    return abs(float((tally.actual[met] * logs).sum() / tally.weight))


def ranked_classes(tally: Tally) -> list[int]:
    """The event, or else every class."""
    event = tally.output.event
    return list(range(tally.output.n_classes)) if event is None else [event]


def auc(tally: Tally) -> float | None:
    """That of the event, or else the mean over the classes, each against the rest."""
    areas = (tally.areas[label] for label in ranked_classes(tally))
    defined = [area for area in areas if area is not None]
    return ratio(sum(defined), len(defined))


def gini(tally: Tally) -> float | None:
    area = auc(tally)
    return None if area is None or tally.output.event is None else 2 * area - 1


def ks(tally: Tally) -> float | None:
    event = tally.output.event
    return None if event is None or auc(tally) is None else tally.ranking(event).ks()


def r2(tally: Tally) -> float | None:
    error, total = mean_loss(tally), variance(tally)
    return 1 - error / total if total > 1e-12 * error else None


def rmse(tally: Tally) -> float:
    return math.sqrt(mean_loss(tally))


def rmse_interval(tally: Tally) -> Interval:
    """A normal interval for the logarithm of the mean squared error."""
    if not (mean := mean_loss(tally)):
        return 0.0, 0.0
    scatter = tally.answered.squares @ (tally.errors**2 / mean - 1) ** 2
    reach = math.exp(Z_95 * math.sqrt(scatter) / tally.weight / 2)
    return math.sqrt(mean) / reach, math.sqrt(mean) * reach


def mae(tally: Tally) -> float:
    return _mean(tally, abs(tally.errors))


def variance(tally: Tally) -> float:
    """That of a regressor's target, and exactly 0 if it is constant."""
    target = tally.answered.target - tally.answered.target[0]
    return _mean(tally, (target - _mean(tally, target)) ** 2)


def _mean(tally: Tally, values: np.ndarray) -> float:
    return float(np.average(values, weights=tally.answered.weights))


def calibration(tally: Tally, label: int | None, bins: int = 10) -> np.ndarray:
    """Rows of (mean probability, observed share, weight), for each bin that holds any weight.

    The probability is that of one class, or else that of each row's own prediction.
    """
    answers = np.arange(len(tally.predictions))
    chosen = tally.predictions if label is None else label
    stated, hits = tally.probabilities[answers, chosen], tally.actual[answers, chosen]
    place = np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], stated)
    return bin_means(place, stated * tally.sizes, hits, tally.sizes)


def bin_means(
    place: np.ndarray, predicted: np.ndarray, actual: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Rows of (predicted, actual, weight) for the bins in use, from weighted sums."""
    sums = np.column_stack([np.bincount(place, part) for part in (predicted, actual, weights)])
    sums = sums[sums[:, 2] > 0]
    return np.column_stack([sums[:, :2] / sums[:, 2:], sums[:, 2]])
