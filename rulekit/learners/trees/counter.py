"""What the grower and the pruners may ask about the rows, and how GROUP BY results answer it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from rulekit.learners.trees.splits import Splits, Tallies, offsets, ranges
from rulekit.learners.trees.tree import LEAF, Schema, Tree, branches_of


class Counter(Protocol):
    """Rows that sit in the nodes of one level, for one tree or for several side by side."""

    schema: Schema
    is_whole: bool  # every weight is known to be a whole number
    is_small: bool  # growing is then mostly Python, which threads would only slow

    def start(self) -> np.ndarray:
        """Put every row back in its root, and return the totals of the roots."""

    def open(self, nodes: np.ndarray) -> bool:
        """Get ready to count these nodes of the current level, and say whether that is possible."""

    def count(
        self, nodes: np.ndarray, columns: np.ndarray, score: Callable[[Tallies], Splits]
    ) -> list[Splits]:
        """Tally each pair of a node and a column, and score the tallies in batches, in order."""

    def weigh(self, splits: Splits) -> np.ndarray:
        """The totals of every branch of these splits."""

    def divide(self, splits: Splits) -> np.ndarray:
        """Make the branches the current level, and return their totals."""

    def finish(self) -> None:
        """Free the memory that only growing needs."""

    def recount_raised(
        self, tree: Tree, nodes: np.ndarray, raised: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The leaves that would gain rows if each node's `raised` child replaced it, with totals.

        The tree is the one just grown, pruned below these nodes only.
        """

    def leaf_totals(self, tree: Tree) -> np.ndarray:
        """For each node of any one tree, the totals of the rows that end there."""

    def folds(self, k: int, seed: int) -> Sequence[tuple["Counter", "Counter"]]:
        """For each of k parts of the rows, all the others and the part itself."""


class GroupedRows(NamedTuple):
    """The rows of a GROUP BY, in any order. One group may come in several parts."""

    node: np.ndarray
    label: np.ndarray  # the index of the class; 0 for a regressor
    weight: np.ndarray
    amount: np.ndarray | None = None  # for a regressor: the sum of weight times target
    column: np.ndarray | None = None  # these two in an answer of `by_value`
    code: np.ndarray | None = None


class CountSource(Protocol):
    """What a database must answer about its rows. See `splits` for the codes."""

    @property
    def schema(self) -> Schema: ...

    def by_value(self, tree: Tree, nodes: np.ndarray) -> GroupedRows | None:
        """For the rows that end in these nodes, the weight of each class and code of each column.

        It is asked once for each level, the root first. Other nodes in the answer are ignored.
        None means that the nodes are too many to count.
        """

    def by_node(self, tree: Tree) -> GroupedRows:
        """The weight of each class in each node where rows end."""

    def folds(self, k: int, seed: int) -> Sequence[tuple["CountSource", "CountSource"]]:
        """For each of k parts of the rows, all the others and the part itself."""


class GroupCounter:
    """The counter for rows that stay elsewhere, such as in a database."""

    is_whole = is_small = False

    def __init__(self, counts: CountSource, in_memory: Counter | None = None) -> None:
        """`in_memory` holds the same rows, and gives the folds."""
        self._counts, self._in_memory, self.schema = counts, in_memory, counts.schema

    def start(self) -> np.ndarray:
        self._totals = [np.zeros((1, self.schema.width))]
        self._levels: list[Splits] = []
        self._tallies: Tallies | None = None
        if self.schema.inputs:  # any column's tally adds up to the totals
            self.open(first := np.zeros(1, np.int32))
            self._totals = [self._sum(self._gather(first, first), 0, 1)]
        else:
            self._totals = [self.leaf_totals(Tree.of(self.schema, self._totals, []))]
        return self._totals[0]

    def open(self, nodes: np.ndarray) -> bool:
        if self._tallies is not None:
            return True
        tree, n_columns = Tree.of(self.schema, self._totals, self._levels), len(self.schema.inputs)
        numbers = nodes + tree.first_node[-2]
        if (found := self._counts.by_value(tree, numbers)) is None:
            return False
        assert found.column is not None and found.code is not None
        wanted = (np.isin(found.node, numbers) & (found.weight > 0)).nonzero()[0]
        pair = (found.node.astype(np.int64) - tree.first_node[-2]) * n_columns + found.column
        order = wanted[np.lexsort((found.label[wanted], found.code[wanted], pair[wanted]))]
        sizes = np.bincount(pair[order], minlength=len(self._totals[-1]) * n_columns)
        self._tallies = Tallies(
            *np.divmod(np.arange(len(sizes), dtype=np.int32), n_columns),
            offsets(sizes),
            found.code[order].astype(np.uint32),
            found.label[order].astype(np.uint16),
            found.weight[order].astype(np.float64),
            np.empty(0) if found.amount is None else found.amount[order].astype(np.float64),
        )
        return True

    def count(
        self, nodes: np.ndarray, columns: np.ndarray, score: Callable[[Tallies], Splits]
    ) -> list[Splits]:
        return [score(self._gather(nodes, columns))]

    def weigh(self, splits: Splits) -> np.ndarray:
        tallies, first_child = self._gather(splits.node, splits.column), offsets(splits.n_branches)
        which = np.arange(len(splits.node)).repeat(np.diff(tallies.first))
        child = first_child[which] + branches_of(splits, self.schema, which, tallies.code)
        return self._sum(tallies, child, first_child[-1])

    def divide(self, splits: Splits) -> np.ndarray:
        self._totals.append(self.weigh(splits))
        self._levels.append(splits)
        self._tallies = None
        return self._totals[-1]

    def finish(self) -> None:
        self._tallies = None

    def recount_raised(
        self, tree: Tree, nodes: np.ndarray, raised: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        below = tree.nodes_under(raised)
        leaves = np.sort(below[tree.split[below] == LEAF])
        split = tree.split.copy()
        split[nodes] = split[raised]
        return leaves, self.leaf_totals(replace(tree, split=split))[leaves]

    def leaf_totals(self, tree: Tree) -> np.ndarray:
        found = self._counts.by_node(tree)
        nodes, labels = found.node.astype(np.intp), found.label.astype(np.intp)
        return self.schema.totals(nodes, len(tree.split), labels, found.weight, found.amount)

    def folds(self, k: int, seed: int) -> Sequence[tuple[Counter, Counter]]:
        if self._in_memory:
            return self._in_memory.folds(k, seed)
        return [(GroupCounter(a), GroupCounter(b)) for a, b in self._counts.folds(k, seed)]

    def _gather(self, nodes: np.ndarray, columns: np.ndarray) -> Tallies:
        level = self._tallies
        assert level is not None
        pair = nodes.astype(np.int64) * len(self.schema.inputs) + columns
        entries, first = ranges(level.first[pair], level.first[pair + 1])
        picked = (array[entries] if len(array) else array for array in level[3:])
        return Tallies._make((nodes, columns, first.astype(np.uint32), *picked))

    def _sum(self, tallies: Tallies, groups: np.ndarray | int, n_groups: int) -> np.ndarray:
        return self.schema.totals(groups, n_groups, tallies.label, tallies.weight, tallies.amount)
