"""The teacher: a large model whose probabilities a list or a card is fitted to.

A label is one noisy draw from a row's risk. The teacher's estimate of that risk has far less noise,
so a search that follows it picks up fewer accidents of the sample. Importing this loads numba.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rulekit.learners.shared.binning import BinnedRows
from rulekit.learners.shared.logistic import log_loss, sigmoid
from rulekit.learners.teaching.additive import AdditiveFit, fit_additive
from rulekit.learners.teaching.boosting import QUICK, BoostedFit, boost
from rulekit.learners.teaching.forest import Forest
from rulekit.table.columns import Table

_LABEL_SHARE, _QUICK_LABEL_SHARE = 0.1, 0.25
_FEW_ROWS = 30  # too few to tell how good the teacher is
_ADDITIVE_BINS, _ADDITIVE_SWEEPS = 16, 4
_BOOSTED_SHARE = 0.7  # of the votes between two classes; the forest has the rest

# A given model, which takes the place of the teacher: from any rows to their class probabilities.
Source = Callable[[Table], np.ndarray]


def label_share(n_rows: int, is_quick: bool = False) -> float:
    """How much the labels count beside the teacher: more in a tiny table, or beside a quick one."""
    least = _QUICK_LABEL_SHARE if is_quick else _LABEL_SHARE
    return least + (1 - least) / (1 + (n_rows / _FEW_ROWS) ** 2)


@dataclass(frozen=True, eq=False)
class Teacher:
    """Boosted trees for two classes, and a forest for more. Its answers are (rows, classes)."""

    rows: BinnedRows
    n_classes: int
    random: np.random.Generator
    is_quick: bool = False  # a few trees correct an additive model; every row must have a label

    def probabilities(self) -> tuple[np.ndarray, np.ndarray]:
        """Those of every row, and those of the labelled rows by models that did not see them."""
        if self.n_classes != 2:
            shares = self.forest_votes()
            return shares, shares[: len(self.rows.targets)].copy()
        fit = _quick_fit(self.rows, self.random) if self.is_quick else boost(self.rows, self.random)
        shares, held_out = (np.column_stack([1 - p, p]) for p in fit[:2])
        return shares.astype(np.float32), held_out

    def votes(self) -> np.ndarray:
        """Held-out shares to choose labels by, where a sharp boundary matters more than a risk."""
        shares = self.forest_votes()
        if self.n_classes == 2:
            # A forest follows sharp interactions, and boosting adds up weak effects.
            boosted, held_out = self.probabilities()
            boosted[: len(held_out)] = held_out
            shares += _BOOSTED_SHARE * (boosted - shares)
        return shares

    def forest_votes(self) -> np.ndarray:
        return Forest.of(self.rows, self.n_classes).shares(self.random)


def _quick_fit(rows: BinnedRows, random: np.random.Generator) -> BoostedFit:
    """An additive model, and the few trees that correct it."""
    additive = _coarse_additive_fit(rows)
    start = _log_odds(additive.probabilities)
    fit = boost(rows, random, QUICK, start)
    # The additive model has seen every row. Take each row's average pull on it out again.
    optimism = additive.loss - log_loss(start, rows.targets, rows.weights)
    errors = rows.targets - fit.held_out
    pull = min(optimism / max(np.sum(rows.weights * errors**2), 1e-9), 1.0)
    return fit._replace(held_out=sigmoid(_log_odds(fit.held_out) - pull * errors))


def _log_odds(risks: np.ndarray) -> np.ndarray:
    return np.log((risks + 1e-6) / (1 - risks + 1e-6))


def _coarse_additive_fit(rows: BinnedRows) -> AdditiveFit:
    """On fewer bins, since its time grows with the cube of their number."""
    features, bins = list(rows.features), rows.bins.copy()
    residuals = rows.weights * (rows.targets - np.average(rows.targets, weights=rows.weights))
    for f, feature in enumerate(rows.features):
        if not feature.nominal and (step := 1 + len(feature.marks) // _ADDITIVE_BINS) > 1:
            # The best single cut is kept, or a sharp edge would be spread over a bin.
            first = _best_cut(bins[f], feature.n_bins, residuals, rows.weights) % step
            features[f] = replace(feature, marks=feature.marks[first::step])
            coarser = np.append(0, 1 + (np.arange(feature.n_bins - 1) - first + step - 1) // step)
            bins[f] = coarser.take(bins[f])
    coarse = BinnedRows(features, bins, rows.targets.astype(np.float64), rows.weights)
    return fit_additive(coarse, _ADDITIVE_SWEEPS)


def _best_cut(bins: np.ndarray, n_bins: int, residuals: np.ndarray, weights: np.ndarray) -> int:
    """The mark of an ordered feature that parts the events from the rest most clearly."""
    excess, below = (np.bincount(bins, part, n_bins)[1:].cumsum() for part in (residuals, weights))
    shares = below / max(below[-1], 1e-300)
    return int(
        np.argmax((excess - shares * excess[-1])[:-1] ** 2 / (shares - shares**2 + 1e-3)[:-1])
    )
