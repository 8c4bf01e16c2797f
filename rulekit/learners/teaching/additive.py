"""A smooth additive model, which teaches a card because it has no interactions either.

Each feature's effect is a Gaussian process over its bins. Its size, and the chance that it has any,
are estimated from the rows. So a useless feature shrinks to zero, and the card ignores it too.
Importing this loads numba.
"""

import math
from typing import NamedTuple

import numpy as np

from rulekit.kernels import helper, kernel
from rulekit.learners.shared.binning import MAX_BINS, BinnedRows, Feature
from rulekit.learners.shared.logistic import base_rate, log_loss, logit, sigmoid

_SWEEPS = 8
_PRIOR_SIZE = 0.1  # of a feature's prior, which counts as one degree of freedom of evidence
# The prior's parts, as variances of log odds at a size of 1.
_TREND, _WALK, _SPIKE, _GAP, _LEVEL = 4.0, 2.0, 0.05, 1.0, 0.5
_JUMP = 0.4  # of the square of a step in an effect, added to that step's variance
_MAX_STEP = 2.5
_FEW_FEATURES = 20  # that are expected to be relevant, before the rows are seen
_EM_STEPS = 30  # that estimate the share of relevant features


class AdditiveFit(NamedTuple):
    probabilities: np.ndarray  # of the event, for each row
    loss: float  # the log loss to expect on as many new rows
    strengths: np.ndarray  # for each feature, how much its effect varies over the rows


def fit_additive(rows: BinnedRows, sweeps: int = _SWEEPS) -> AdditiveFit:
    """Backfitting: update one feature's effect at a time, from the residuals in its bins."""
    features, bins, targets, weights = rows
    odds = np.full(len(targets), math.exp(logit(base_rate(targets, weights))))
    factors, moved = np.ones(MAX_BINS), 0  # the last step, which the odds have yet to take
    shares = [np.bincount(b, weights, f.n_bins) / weights.sum() for f, b in zip(features, bins)]
    effects = [np.zeros(feature.n_bins) for feature in features]
    sizes, freedoms = np.full(len(features), _PRIOR_SIZE), np.zeros(len(features))
    priors, log_bayes = list(map(_prior, features, shares)), np.zeros(len(features))
    odds_against = math.log(max(1.0, len(features) / _FEW_FEATURES))  # as log odds
    for _ in range(sweeps):
        for f, (prior, effect) in enumerate(zip(priors, effects)):
            residual, curvature = sums = np.zeros((2, len(effect)))
            _step_and_add(odds, factors, bins[moved], bins[f], targets, weights, sums)
            first = len(effect) if features[f].nominal else features[f].first_real
            best = np.empty(len(effect))
            log_bayes[f], freedom, sizes[f] = _posterior(prior, sizes[f], first, effect, sums, best)
            relevance = (1 + math.tanh((log_bayes[f] - odds_against) / 2)) / 2
            freedoms[f] = relevance * freedom
            step = relevance * best - effect
            step *= _MAX_STEP / max(_MAX_STEP, abs(step).max())
            effect += step
            shift = min(max((residual.sum() - curvature @ step) / curvature.sum(), -1), 1)
            factors, moved = np.exp(step + shift), f
        for _ in range(_EM_STEPS):
            n_relevant = (len(features) + np.tanh((log_bayes - odds_against) / 2).sum()) / 2
            odds_against = math.log((len(features) - n_relevant + 0.5) / (n_relevant + 0.5))
    strengths = [share @ (effect - share @ effect) ** 2 for share, effect in zip(shares, effects)]
    scores = np.log((odds * factors[bins[moved]] if features else odds).clip(1e-300, 1e300))
    loss = log_loss(scores, targets, weights) + freedoms.sum()
    return AdditiveFit(sigmoid(scores), float(loss), np.array(strengths))


@kernel
def _step_and_add(
    odds: np.ndarray,
    factors: np.ndarray,
    moved: np.ndarray,
    bins: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Multiply the odds by one feature's step, and add up the derivatives in another's bins.

    Odds are kept in place of their logs, which saves an `exp` for every cell.
    """
    for row in range(len(odds)):
        odds[row] *= factors[moved[row]]
        safety = 1 / (1 + odds[row])
        sums[0, bins[row]] += weights[row] * (targets[row] - 1 + safety)
        sums[1, bins[row]] += weights[row] * (safety * (1 - safety) + 1e-9)


@kernel
def _posterior(
    prior: np.ndarray,
    size: float,
    first: int,
    effect: np.ndarray,
    sums: np.ndarray,
    best: np.ndarray,
) -> tuple[float, float, float]:
    """Write one feature's likeliest effect, given the residual and the curvature in its bins.

    Returns the log of its Bayes factor, its degrees of freedom, and a better size for its prior.
    From the bin `first` on, a steep effect gets more variance, which sharpens a true step.
    """
    residual, curvature, n = sums[0], sums[1], len(effect)
    walked, root, pull = np.zeros(n), np.empty(n), np.zeros(n)
    total, mean = 0.0, 0.0
    for i in range(n):
        total += curvature[i]
        mean += residual[i] + curvature[i] * effect[i]
        root[i] = math.sqrt(curvature[i])
        if i > first:
            walked[i] = walked[i - 1] + _JUMP * (effect[i] - effect[i - 1]) ** 2
    # The intercept moves with each feature, so the means are taken out of the rest.
    covariance, means, middle = np.empty((n, n)), np.zeros(n), 0.0
    for i in range(n):
        for j in range(n):
            covariance[i, j] = size * prior[i, j] + min(walked[i], walked[j])
            means[i] += covariance[i, j] * curvature[j] / total
        middle += means[i] * curvature[i] / total
        if root[i] > 0:
            pull[i] = residual[i] / root[i] + root[i] * (effect[i] - mean / total)
    inverse = np.empty((n, n))
    for i in range(n):
        for j in range(n):
            inverse[i, j] = root[i] * root[j] * (covariance[i, j] - means[i] - means[j] + middle)
        inverse[i, i] += 1
    log_bayes, dual, freedom = -_invert(inverse) / 2, np.zeros(n), 0.0
    for i in range(n):
        freedom += 1 - inverse[i, i]
        for j in range(n):
            dual[i] += root[i] * inverse[i, j] * pull[j]
    spread, own_freedom = 0.0, 0.0
    for i in range(n):
        best[i] = 0.0
        for j in range(n):
            best[i] += covariance[i, j] * dual[j]
            spread += dual[i] * prior[i, j] * dual[j]
            shared = root[i] * root[j]
            own_freedom += size * prior[i, j] * shared * (inverse[i, j] - shared / total)
        log_bayes += root[i] * pull[i] * best[i] / 2
    return log_bayes, freedom, (size**2 * spread + _PRIOR_SIZE) / (own_freedom + 1)


@helper
def _invert(matrix: np.ndarray) -> float:
    """Invert a positive definite matrix in place, and return the log of its determinant."""
    n, log_determinant = len(matrix), 0.0
    line = np.empty(n)
    for k in range(n):
        pivot, matrix[k, k] = matrix[k, k], 1.0
        log_determinant += math.log(pivot)
        for j in range(n):
            matrix[k, j] = line[j] = matrix[k, j] / pivot
        for i in range(n):
            if i != k:
                factor, matrix[i, k] = matrix[i, k], 0.0
                for j in range(n):
                    matrix[i, j] -= factor * line[j]
    return log_determinant


def _prior(feature: Feature, shares: np.ndarray) -> np.ndarray:
    """The covariance of a feature's effects: for a number a trend, a random walk and spikes."""
    if feature.nominal:
        return _LEVEL * np.eye(feature.n_bins)
    first = feature.first_real
    shares = shares[first:] / max(shares[first:].sum(), 1e-9)
    # Halfway between a bin's quantile and its rank, so that a thin tail keeps some room.
    places = (np.cumsum(shares) - shares / 2 + np.linspace(0, 1, len(shares))) / 2
    covariance = _TREND * np.outer(places, places) + _WALK * np.minimum.outer(places, places)
    covariance += _SPIKE * np.eye(len(shares))
    with_mean = covariance @ shares
    prior = _GAP * np.eye(feature.n_bins)  # the gaps and the codes stand alone
    prior[first:, first:] = covariance - with_mean - with_mean[:, None] + shares @ with_mean
    return prior
