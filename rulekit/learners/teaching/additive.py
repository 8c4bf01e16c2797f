"""A smooth additive model, which teaches a card because it has no interactions either.

Each feature's effect is a Gaussian process over its bins. Its size, and the chance that it has any,
are estimated from the rows. So a useless feature shrinks to zero, and the card ignores it too.
"""

import math
from typing import NamedTuple

import numpy as np

from rulekit.learners.shared.binning import GAP_BIN, BinnedRows, Feature
from rulekit.learners.shared.logistic import base_rate, derivatives, log_loss, logit, sigmoid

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


def fit_additive(rows: BinnedRows) -> AdditiveFit:
    """Backfitting: update one feature's effect at a time, from the residuals in its bins."""
    features, bins, targets, weights = rows
    scores = np.full(len(targets), logit(base_rate(targets, weights)))
    shares = [np.bincount(b, weights, f.n_bins) / weights.sum() for f, b in zip(features, bins)]
    effects = [np.zeros(feature.n_bins) for feature in features]
    sizes, freedoms = np.full(len(features), _PRIOR_SIZE), np.zeros(len(features))
    priors, log_bayes = list(map(_prior, features, shares)), np.zeros(len(features))
    odds_against = math.log(max(1.0, len(features) / _FEW_FEATURES))  # as log odds
    for _ in range(_SWEEPS):
        for f, (prior, effect) in enumerate(zip(priors, effects)):
            line = bins[f].astype(np.intp)
            by_row = derivatives(scores, targets, weights)
            residual, curvature = (np.bincount(line, values, len(effect)) for values in by_row)
            # The intercept moves with each feature, so it is taken out of both.
            share = curvature / curvature.sum()
            hessian = np.diag(curvature) - np.outer(curvature, share)
            evidence = residual - share * residual.sum() + hessian @ effect
            covariance = sizes[f] * prior + (0 if features[f].nominal else _jumps(effect))
            system = np.eye(len(effect)) + hessian @ covariance
            inverse = np.linalg.inv(system)
            dual = inverse @ evidence
            best = covariance @ dual
            log_bayes[f] = (evidence @ best - np.linalg.slogdet(system)[1]) / 2
            relevance = float(sigmoid(log_bayes[f] - odds_against))
            freedoms[f] = relevance * (len(effect) - np.trace(inverse))
            own_freedom = sizes[f] * np.sum(inverse @ hessian * prior)
            sizes[f] = (sizes[f] ** 2 * (dual @ prior @ dual) + _PRIOR_SIZE) / (own_freedom + 1)
            step = relevance * best - effect
            step *= _MAX_STEP / max(_MAX_STEP, abs(step).max())
            effect += step
            scores += (step + np.clip(residual.sum() / curvature.sum() - share @ step, -1, 1))[line]
        for _ in range(_EM_STEPS):
            n_relevant = sigmoid(log_bayes - odds_against).sum()
            odds_against = math.log((len(features) - n_relevant + 0.5) / (n_relevant + 0.5))
    strengths = [share @ (effect - share @ effect) ** 2 for share, effect in zip(shares, effects)]
    loss = log_loss(scores, targets, weights) + freedoms.sum()
    return AdditiveFit(sigmoid(scores), float(loss), np.array(strengths))


def _prior(feature: Feature, shares: np.ndarray) -> np.ndarray:
    """The covariance of a feature's effects: for a number a trend, a random walk and spikes."""
    if feature.nominal:
        return _LEVEL * np.eye(feature.n_bins)
    shares = shares[1:] / max(shares[1:].sum(), 1e-9)
    # Halfway between a bin's quantile and its rank, so that a thin tail keeps some room.
    places = (np.cumsum(shares) - shares / 2 + np.linspace(0, 1, len(shares))) / 2
    covariance = _TREND * np.outer(places, places) + _WALK * np.minimum.outer(places, places)
    covariance += _SPIKE * np.eye(len(shares))
    with_mean = covariance @ shares
    prior = np.zeros((feature.n_bins, feature.n_bins))
    prior[1:, 1:] = covariance - with_mean - with_mean[:, None] + shares @ with_mean
    prior[GAP_BIN, GAP_BIN] = _GAP
    return prior


def _jumps(effect: np.ndarray) -> np.ndarray:
    """More variance where a number's effect is steep already, which sharpens a true step."""
    walked = np.cumsum(np.r_[0, 0, _JUMP * np.diff(effect[1:]) ** 2])
    return np.minimum.outer(walked, walked)
