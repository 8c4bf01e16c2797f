from typing import NamedTuple

import numpy as np


class Scores(NamedTuple):
    """A program's answers for a table. Parts that were not asked for are None."""

    predictions: np.ndarray  # int64 indices of classes, or a regressor's float64 numbers
    probabilities: np.ndarray | None  # (rows, classes); a regressor has none
    outcomes: np.ndarray | None  # int64 indices into `program.result.outcome_names`
