"""The rows on which a list is searched, and the loss of each label on each of them.

A list fitted to the labels alone puts its cuts wherever chance left room. So a teacher gives class
probabilities to the real rows and to synthetic ones near them, and the list is fitted to those.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulekit.learners.shared.binning import BinnedRows, Feature, binned
from rulekit.learners.teaching.forest import Forest
from rulekit.learners.teaching.synthetic import synthetic_rows
from rulekit.learners.teaching.teacher import Source, Teacher, label_share
from rulekit.table.training import Training

_REAL_SHARE = 0.2  # of the weight, when labels are fitted; the synthetic rows carry the rest
_NOISE_FLOOR = 0.2  # the share of a constant answer's mistakes that count as noise too
_SMALL_SAVING = 100  # of log loss: a teacher that saves less barely raises the price of a test
_PRICE_EXPONENT = 0.6  # the power by which that price grows with the saving
_MAX_COST = 1e9  # of a mistake, as a multiple of the median one: losses are kept in float32


class RowLosses(NamedTuple):
    """The real rows come first."""

    bins: np.ndarray  # uint8 (features, rows)
    loss: np.ndarray  # float32 (classes, rows): what each label would cost
    weight: np.ndarray  # float32 per row; in all, as many as the real rows
    counts: np.ndarray  # float32 (rows, 2): the table's rows that it stands for, and their events
    likeliest: np.ndarray  # per row: the label of a rule that is grown from it
    base_rates: np.ndarray  # float64 per class
    scale: float  # of the savings that matter: the price of a test is in proportion
    explained: float = 0.0  # the log loss that the teacher saves
    label_share: float = 0.0  # of each row's loss, if none is synthetic


class AugmentedSample:
    """A sample of real rows followed by synthetic ones, and their teacher."""

    def __init__(
        self,
        features: Sequence[Feature],
        sample: Training,
        n_synthetic: int,
        random: np.random.Generator,
        is_quick: bool,
    ) -> None:
        self.sample, self.labels = sample, sample.target
        assert sample.weights is not None
        self.weights = sample.weights / sample.weights.mean()
        real = BinnedRows(features, binned(features, sample.table), self.labels, self.weights)
        self.parents = np.resize(random.permutation(len(self.labels)), n_synthetic)
        forest = Forest.of(real, sample.output.n_classes)
        self.synthetic = synthetic_rows(sample.table, self.parents, forest, random)
        self.rows = real._replace(bins=np.hstack([real.bins, binned(features, self.synthetic)]))
        self.teacher = Teacher(self.rows, sample.output.n_classes, random, is_quick)

    def for_labels(self, source: Source | None) -> RowLosses:
        """Losses are expected costs. Only the ratios of the costs matter."""
        labels, weights, n_real = self.labels, self.weights, len(self.labels)
        costs = _regrets(self.sample.output.cost_matrix())
        votes = self.teacher.forest_votes() if source else self.teacher.votes()
        loss = _expected_costs(votes, costs)
        if source is not None:
            loss[n_real:] = costs[source(self.synthetic).argmax(axis=1)]
        noise = _noise(labels, weights, costs, loss[:n_real].argmin(axis=1))
        loss[:n_real] = costs[labels]
        synthetic = (1 - _REAL_SHARE) * n_real * weights[self.parents] / weights[self.parents].sum()
        weight = np.append(_REAL_SHARE * weights, synthetic).astype(np.float32)
        cheapest = loss.argmin(axis=1)
        loss -= np.take_along_axis(loss, cheapest[:, None], axis=1)
        loss *= weight[:, None]
        return self._losses(loss.T, weight, cheapest, noise)

    def for_risk(self, source: Source | None) -> RowLosses:
        """A row's loss under a label is the part of its weight that is of other classes."""
        labels, weights, n_real = self.labels, self.weights, len(self.labels)
        if source is None:
            shares, held_out = self.teacher.probabilities()
        else:
            held_out = source(self.sample.table)
            shares = np.vstack([held_out, source(self.synthetic)]).astype(np.float32)
        weight = np.append(weights, weights[self.parents])
        of_labels = label_share(n_real, self.teacher.is_quick)
        shares *= (weight * (1 - of_labels) * n_real / weight.sum())[:, None]
        shares[np.arange(n_real), labels] += of_labels * weights
        weight = shares.sum(axis=1).clip(1e-30)
        rates = _base_rates(shares.sum(axis=0, dtype=np.float64))
        # Of two classes, a row's label is the one whose probability is above its base rate.
        likeliest = (shares / rates if len(rates) == 2 else shares).argmax(axis=1)
        # A test must earn its share of the log loss that the teacher saves.
        lifts = np.log((held_out + 1e-4) / (rates + 1e-4))
        saved = (held_out * lifts).sum(axis=1) if source else lifts[np.arange(n_real), labels]
        explained = max(float(np.sum(weights * saved)), 0.0)
        scale = (
            math.sqrt(min(n_real, _SMALL_SAVING))
            * (1 + explained / _SMALL_SAVING) ** _PRICE_EXPONENT
        )
        losses = self._losses(weight - shares.T, weight, likeliest, scale, rates)
        if source is not None:  # a rule's counts will add up the source's probabilities
            losses.counts[:n_real, 1] = self.sample.weights * held_out[:, self.sample.event or 0]
        return losses._replace(
            explained=explained, label_share=0 if len(self.parents) else of_labels
        )

    def _losses(
        self,
        loss: np.ndarray,
        weight: np.ndarray,
        likeliest: np.ndarray,
        scale: float,
        rates: np.ndarray | None = None,
    ) -> RowLosses:
        counts = np.zeros((len(weight), 2), np.float32)
        counts[: len(self.labels), 0] = self.sample.weights
        counts[: len(self.labels), 1] = self.sample.weights * (self.labels == self.sample.event)
        rates = _base_rates(self.sample.class_totals) if rates is None else rates
        return RowLosses(self.rows.bins, loss, weight, counts, likeliest, rates, scale)


def _base_rates(totals: np.ndarray) -> np.ndarray:
    return (totals + 1e-6) / (totals + 1e-6).sum()


def _regrets(costs: np.ndarray) -> np.ndarray:
    """Each cost less the lowest for its class, in units of the median mistake."""
    regrets = costs - costs.min(axis=1, keepdims=True)
    unit = float(np.median(regrets[regrets > 0])) if regrets.any() else 1.0
    return (np.minimum(regrets, _MAX_COST * unit) / unit).astype(np.float32)


def _noise(
    labels: np.ndarray, weights: np.ndarray, costs: np.ndarray, guesses: np.ndarray
) -> float:
    """The standard deviation of a good model's loss, from the forest's held-out guesses."""
    commonest = (np.bincount(labels, weights, len(costs))[:, None] * costs).sum(axis=0).argmin()
    of_forest = np.sum((weights * costs[labels, guesses]) ** 2)
    of_constant = np.sum((weights * costs[labels, commonest]) ** 2)
    # A table that the forest gets all but right is taken to be free of noise.
    floor = min(_NOISE_FLOOR * of_constant, 8 * of_forest + 30)
    return float(np.sqrt(of_forest + floor))


def _expected_costs(shares: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """`shares @ costs`, but with sums in an order that no library's threads can change."""
    expected = 1 - shares
    surplus = costs - (1 - np.eye(len(costs), dtype=np.float32))
    for actual in np.flatnonzero(surplus.any(axis=1)):
        expected += shares[:, actual, None] * surplus[actual]
    return expected
