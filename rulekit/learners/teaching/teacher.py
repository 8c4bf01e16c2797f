"""The teacher: a large model whose probabilities a list or a card is fitted to.

A label is one noisy draw from a row's risk. The teacher's estimate of that risk has far less noise,
so a search that follows it picks up fewer accidents of the sample. Importing this loads numba.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rulekit.learners.shared.binning import BinnedRows
from rulekit.learners.teaching.boosting import boost
from rulekit.learners.teaching.forest import Forest
from rulekit.table.columns import Table

_LABEL_SHARE = 0.1
_FEW_ROWS = 30  # too few to tell how good the teacher is
_BOOSTED_SHARE = 0.7  # of the votes between two classes; the forest has the rest

# A given model, which takes the place of the teacher: from any rows to their class probabilities.
Source = Callable[[Table], np.ndarray]


def label_share(n_rows: int) -> float:
    """How much the labels count beside the teacher: a tenth, and more in a tiny table."""
    return _LABEL_SHARE + (1 - _LABEL_SHARE) / (1 + (n_rows / _FEW_ROWS) ** 2)


@dataclass(frozen=True, eq=False)
class Teacher:
    """Boosted trees for two classes, and a forest for more. Its answers are (rows, classes)."""

    rows: BinnedRows
    n_classes: int
    random: np.random.Generator

    def probabilities(self) -> tuple[np.ndarray, np.ndarray]:
        """Those of every row, and those of the labelled rows by models that did not see them."""
        if self.n_classes != 2:
            shares = self.forest_votes()
            return shares, shares[: len(self.rows.targets)].copy()
        shares, held_out = (np.column_stack([1 - p, p]) for p in boost(self.rows, self.random)[:2])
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
