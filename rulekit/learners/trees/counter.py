"""All that the grower and the pruners may ask about the training rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np

from rulekit.language.program import Input, Output
from rulekit.language.values import Value
from rulekit.learners.trees.splits import Splits, Tallies
from rulekit.passes.combining import cheapest

if TYPE_CHECKING:
    from rulekit.learners.trees.tree import Tree


@dataclass(frozen=True, eq=False)
class Schema:
    """What the codes of each column stand for."""

    inputs: tuple[Input, ...]
    output: Output
    levels: Sequence[Sequence[Value] | None]  # of each nominal column; None for an ordered one
    # From an ordered column's index to the lowest and the highest value of each of its bins, in
    # order. Where each value has a bin of its own, the two arrays are the same.
    bins: Callable[[int], tuple[np.ndarray, np.ndarray]]

    @cached_property
    def is_nominal(self) -> np.ndarray:
        return np.array([levels is not None for levels in self.levels], np.bool_)

    def n_values(self, column: int) -> int:
        levels = self.levels[column]
        return len(self.bins(column)[0] if levels is None else levels)

    @property
    def is_regression(self) -> bool:
        return self.output.classes is None

    @property
    def width(self) -> int:
        """A node's totals are its weight in each class, or its weight and its weighted sum."""
        return self.output.n_classes or 2

    def totals(
        self,
        groups: np.ndarray | int,
        n_groups: int,
        labels: np.ndarray,
        weights: np.ndarray,
        amounts: np.ndarray | None,
    ) -> np.ndarray:
        """Add up rows, or entries of a tally, by the group that each belongs to."""
        cells = groups * self.width + labels
        totals = np.bincount(cells, weights, n_groups * self.width).astype(np.float64, copy=False)
        if self.is_regression:
            totals += np.bincount(cells + 1, amounts, len(totals))
        return totals.reshape(n_groups, self.width)

    def weights(self, totals: np.ndarray) -> np.ndarray:
        # Over so short an axis, einsum is several times as fast as sum.
        return totals[:, 0] if self.is_regression else np.einsum("ij->i", totals)

    def answers(self, totals: np.ndarray) -> np.ndarray:
        """Each node's mean, or its cheapest class."""
        if self.is_regression:
            sums, weights = totals[:, 1], totals[:, 0]
            return np.divide(sums, weights, out=np.zeros(len(totals)), where=weights > 0)
        return cheapest(self.output, totals)

    def losses(self, totals: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """What each node's rows cost under an answer. For a classifier only."""
        if self.output.costs:
            return (totals * self.output.cost_matrix().T[answers]).sum(axis=1)
        return totals.sum(axis=1) - totals[np.arange(len(totals)), answers]

    def loss_change(self, totals: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """How much more each node's rows cost, or their squared error is, under a new answer."""
        if self.is_regression:
            return (new - old) * ((new + old) * totals[:, 0] - 2 * totals[:, 1])
        return self.losses(totals, new) - self.losses(totals, old)


class Counter(Protocol):
    """Rows that sit in the nodes of one level, for one tree or for several side by side."""

    schema: Schema
    is_whole: bool  # every weight is known to be a whole number

    def start(self) -> np.ndarray:
        """Put every row back in its root, and return the totals of the roots."""

    def open(self, nodes: np.ndarray) -> None:
        """Be ready to count these nodes of the current level."""

    def count(
        self, nodes: np.ndarray, columns: np.ndarray, score: Callable[[Tallies], Splits]
    ) -> list[Splits]:
        """Tally each pair of a node and a column, and score the tallies in batches, in order."""

    def weigh(self, splits: Splits) -> np.ndarray:
        """The totals of every branch of these splits."""

    def divide(self, splits: Splits) -> np.ndarray:
        """Make the branches the current level, and return their totals."""

    def finish(self) -> None:
        """Let go of what only growing needs."""

    def recount_raised(
        self, tree: "Tree", nodes: np.ndarray, heirs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The leaves that would gain rows if each node gave way to its heir, and their totals.

        The tree is the one just grown, pruned below these nodes only. An heir is a child.
        """

    def leaf_totals(self, tree: "Tree") -> np.ndarray:
        """For each node of any one tree, the totals of the rows that end there."""

    def folds(self, k: int, seed: int) -> Sequence[tuple["Counter", "Counter"]]:
        """For each of k parts of the rows, all the others and the part itself."""
