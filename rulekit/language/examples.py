"""A table of examples, whose value for a row depends on the row's distance from each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from rulekit.language.rules import NO_COMMENTS, Comments, Yields
from rulekit.language.values import Value

# A scaled number beyond this counts as missing, so a squared distance never overflows.
FARTHEST = 1e100


class Method(StrEnum):
    NEAREST = "nearest"  # the mean outcome of the k nearest, and of any as near as the k-th
    WEIGHTED = "weighted"  # the same, weighted by 1 / distance; exact matches take all the weight
    RADIAL = "radial"  # the sum of every outcome times exp(-gamma * squared distance)


@dataclass(frozen=True, eq=False)
class Examples:
    """The squared distance is a sum over the subjects, from left to right.

    A subject with a scale adds `(row / scale - example / scale)` squared. One without adds 0 if
    the two are equal and 1 if not. Either adds 1 if one of the two is missing.
    """

    name: str
    yields: Yields  # a label counts as scores of 1 for its class and 0 for the rest
    method: Method
    parameter: float  # k, or gamma
    subjects: tuple[str, ...]
    scales: tuple[float | None, ...]
    cells: np.ndarray  # float64 (examples, subjects); NaN is missing; text is an index into words
    words: Mapping[str, tuple[str, ...]]  # for each text subject
    values: np.ndarray  # as Block.values
    comments: Comments = NO_COMMENTS
    row_comments: Mapping[int, Comments] = field(default_factory=dict)

    def rows(self) -> list[tuple[Value | None, ...]]:
        """The cells as stored values, with None for missing."""
        columns = []
        for subject, cells in zip(self.subjects, self.cells.T.tolist()):
            words = self.words.get(subject)
            columns.append([None if c != c else words[int(c)] if words else c for c in cells])
        return list(zip(*columns))

    def outcomes(self, n_classes: int) -> np.ndarray:
        """What each example adds: one column for a number, or one for each class."""
        if self.yields is Yields.LABEL:
            return (self.values == np.arange(n_classes)).astype(np.float64)
        return self.values

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Examples) and self._content() == other._content()

    def __hash__(self) -> int:
        return hash((self.name, self.cells.shape))

    def _content(self) -> tuple[object, ...]:
        heading = self.name, self.yields, self.method, self.parameter, self.subjects, self.scales
        return heading, self.rows(), self.values.tolist(), self.comments, dict(self.row_comments)
