"""The log loss of log odds against targets, which are labels of 0 or 1, or probabilities."""

import math

import numpy as np


def sigmoid(scores: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-scores.clip(-700, 700)))


def base_rate(targets: np.ndarray, weights: np.ndarray) -> float:
    """The share of events, smoothed so that it is never 0 or 1."""
    return float((np.sum(weights * targets) + 0.5) / (weights.sum() + 1))


def logit(rate: float) -> float:
    return math.log(rate / (1 - rate))


def log_loss(scores: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
    softplus = np.maximum(scores, 0) + np.log1p(np.exp(-abs(scores)))
    return float(np.sum(weights * (softplus - targets * scores)))


def derivatives(
    scores: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's residual, which is minus the gradient of its loss, and the loss's curvature."""
    risks = sigmoid(scores)
    return weights * (targets - risks), weights * (risks * (1 - risks) + 1e-9)
