"""How each metric is computed from a tally. One that is undefined or does not apply is None."""

import math

import numpy as np

from rulekit.evaluation.tally import Tally
from rulekit.statistics import Z_95, Interval, Ranking, ratio, squared

# The least probability that log loss charges for, as in scikit-learn.
LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


def accuracy(tally: Tally) -> float:
    return float(tally.confusion.trace() / tally.confusion.sum())


def mean_loss(tally: Tally) -> float:
    """The cost of a row (its error rate, without costs), or a regressor's squared error."""
    if tally.output.classes is None:
        return float(tally.actual[:, 2].sum() / tally.answered)
    return float((tally.confusion * tally.output.cost_matrix()).sum() / tally.answered)


def log_loss(tally: Tally) -> float:
    met = tally.actual > 0
    logs = np.log(np.clip(tally.probabilities[met], LEAST_PROBABILITY, 1))
    return abs(float((tally.actual[met] * logs).sum() / tally.answered))


def ranked_classes(tally: Tally) -> list[int]:
    """The event, or else every class."""
    event = tally.output.event
    return list(range(tally.output.n_classes)) if event is None else [event]


def auc(tally: Tally) -> float | None:
    """That of the event, or else the mean over the classes, each against the rest."""
    areas = (tally.areas[label] for label in ranked_classes(tally))
    defined = [area for area in areas if area is not None]
    return ratio(sum(defined), len(defined))


def gini(ranking: Ranking) -> float | None:
    area = ranking.auc()
    return None if area is None else 2 * area - 1


def r2(tally: Tally) -> float | None:
    error, total = mean_loss(tally), variance(tally)
    return 1 - error / total if total > 1e-12 * error else None


def rmse(tally: Tally) -> float:
    return math.sqrt(mean_loss(tally))


def rmse_interval(tally: Tally) -> Interval:
    """A normal interval for the logarithm of the mean squared error."""
    assert tally.rows is not None
    groups, target, weights, copies = (column[tally.rows.groups >= 0] for column in tally.rows)
    mean = mean_loss(tally)
    if not mean:
        return 0.0, 0.0
    excess = (target - tally.predictions[groups]) ** 2 / mean - 1
    variance = tally.repeats * squared(weights, copies) @ excess**2 / weights.sum() ** 2
    reach = math.exp(Z_95 * math.sqrt(variance) / 2)
    return math.sqrt(mean) / reach, math.sqrt(mean) * reach


def mae(tally: Tally) -> float:
    return float(tally.actual[:, 3].sum() / tally.answered)


def variance(tally: Tally) -> float:
    """That of a regressor's target."""
    weight, mean, errors, _ = tally.actual.T
    # A group's scatter about its own mean is its squared error less the part due to its bias.
    within = np.maximum(errors - weight * (mean - tally.predictions) ** 2, 0).sum()
    between = (weight * (mean - np.average(mean, weights=weight)) ** 2).sum()
    return float((within + between) / tally.answered)


def calibration(tally: Tally, label: int | None, bins: int = 10) -> np.ndarray:
    """Rows of (mean probability, observed share, weight), for each bin that holds any weight.

    The probability is that of one class, or else that of each row's own prediction.
    """
    groups = np.arange(len(tally.predictions))
    chosen = tally.predictions if label is None else label
    stated, hits = tally.probabilities[groups, chosen], tally.actual[groups, chosen]
    place = np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], stated)
    return bin_means(place, stated * tally.sizes, hits, tally.sizes)


def bin_means(
    place: np.ndarray, predicted: np.ndarray, actual: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Rows of (predicted, actual, weight) for the bins in use, from each group's weighted sums."""
    sums = np.column_stack([np.bincount(place, part) for part in (predicted, actual, weights)])
    sums = sums[sums[:, 2] > 0]
    return np.column_stack([sums[:, :2] / sums[:, 2:], sums[:, 2]])
