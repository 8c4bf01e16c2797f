"""The counter for a table in memory."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np

from rulekit.errors import DataError
from rulekit.learners.shared.folds import fold_weights
from rulekit.learners.shared.recoding import Recoding
from rulekit.learners.trees import row_kernels
from rulekit.learners.trees.row_kernels import BATCH, CodedRows, NodeRuns
from rulekit.learners.trees.sorting import PARALLEL_CELLS, sorting_of
from rulekit.learners.trees.splits import NO_COLUMN, Splits, Tallies, offsets, ranges, shares
from rulekit.learners.trees.tree import Schema, Tree
from rulekit.table.training import Training
from rulekit.threads import in_parallel, in_slices, thread_count

MAX_TARGET = 1e100  # so that sums of squares stay finite
# To sort a node's rows afresh beats keeping a sorted list of a column with few codes, or of one
# that few nodes try.
_FEW_CODES, _RARELY_TRIED = 128, 0.12
_TALLY_COST = 20  # in rows, for sharing out work
_PARALLEL_ROWS = 5000  # the fewest in a thread's share
_DESCENDING = 128  # rows at a time

Result = TypeVar("Result")


class _Scratch(NamedTuple):
    """One thread's working arrays. They are reused, because fresh memory is slow to touch."""

    entries: tuple[np.ndarray, ...]  # room for a batch of tallies, or for the largest one
    cells: np.ndarray
    work: np.ndarray


class RowCounter:
    """Counts one tree for each row of `weights`, or one tree with the training's own weights.

    `share_tried` is the share of the columns that a node will ask for.
    """

    def __init__(
        self, training: Training, weights: np.ndarray | None = None, share_tried: float = 1.0
    ) -> None:
        self._training, self._share_tried = training, share_tried
        sorting = sorting_of(training)
        levels = [column.levels for column in sorting.columns]
        recoding = Recoding(training.inputs)
        self.schema = Schema(
            recoding.inputs, training.output, levels, sorting.bins, recoding, sorting.pooled
        )
        if weights is None:
            weights = np.empty((1, 0)) if training.weights is None else training.weights[None]
        self.is_whole = weights.dtype.kind != "f" or bool((weights == np.rint(weights)).all())
        # As bytes, the weights of many trees stay in the cache.
        is_small = self.is_whole and weights.max(initial=0) < 256
        self.weights = weights = np.array(weights, np.uint8 if is_small else np.float64, order="C")
        label, target = _answers(training)
        coded = sorting.codes, sorting.n_codes, self.schema.is_nominal
        self._rows = CodedRows(*coded, label, target, weights, self.schema.width)
        self._n_rows = training.table.n_rows
        self.is_small = sorting.codes.size < PARALLEL_CELLS // 2

    def start(self) -> np.ndarray:
        rows, n_roots = self._rows, len(self._rows.weights)
        members = [self._members(root) for root in range(n_roots)]
        first = offsets(np.array([len(run) for run in members])).astype(np.uint32)
        share = self._share_tried if self._share_tried > _RARELY_TRIED else 0
        listed = (rows.n_codes * share > _FEW_CODES) & ~self.schema.is_nominal
        list_of = (listed.cumsum() * listed).astype(np.int32)
        lists = np.empty((1 + np.count_nonzero(listed), first[-1]), np.uint32)
        np.concatenate(members, out=lists[0], casting="unsafe")
        taken = np.empty((n_roots, self._n_rows), np.uint8)  # small, to stay in the cache
        roots = np.arange(n_roots, dtype=np.uint32)
        self._level = NodeRuns(lists, list_of, first[:-1], first[1:], roots, taken)
        self._level_runs = [(first[:-1], first[1:])]
        self._spare: list[_Scratch] = []
        self._n_current = 1  # how many of the lists are in order for this level
        self._first_child: np.ndarray | None = None
        return np.concatenate([self._totals(root, slice(None), 0, 1) for root in range(n_roots)])

    def open(self, nodes: np.ndarray) -> bool:
        self._catch_up(len(self._level.lists))
        return True

    def draw(
        self, nodes: np.ndarray, seeds: np.ndarray, pool: np.ndarray, n_drawn: int
    ) -> np.ndarray:
        """For each node, distinct columns in random order, with NO_COLUMN for a constant one.

        If all that a node draws are constant in it, it draws on until one is not.
        """
        drawn = np.full((len(nodes), n_drawn), NO_COLUMN, np.int32)
        row_kernels.draw(self._rows.codes, self._level, nodes, seeds, np.tile(pool, (2, 1)), drawn)
        return drawn

    def count(
        self, nodes: np.ndarray, columns: np.ndarray, score: Callable[[Tallies], Splits]
    ) -> list[Splits]:
        def count_part(part: slice, scratch: _Scratch) -> list[Splits]:
            found, node, column = [], nodes[part], columns[part]
            first = np.zeros(len(node) + 1, np.uint32)
            while len(node):
                out = Tallies(node, column, first, *scratch.entries)
                done = row_kernels.tally(self._rows, self._level, out, scratch.cells, scratch.work)
                batch = Tallies(node[:done], column[:done], first[: done + 1], *scratch.entries)
                found.append(score(batch))
                node, column = node[done:], column[done:]
            return found

        sizes = (self._level.stop - self._level.start)[nodes]
        return list(chain(*self._share_out(count_part, sizes + _TALLY_COST, int(sizes.max()))))

    def weigh(self, splits: Splits) -> np.ndarray:
        return self._send(splits)[1]

    def divide(self, splits: Splits) -> np.ndarray:
        first_child, totals, sizes = self._send(splits)
        level, before = self._level, offsets(sizes)
        shift = (level.start[splits.node] - before[first_child[:-1]]).repeat(splits.n_branches)
        start = (before[:-1] + shift).astype(np.uint32)
        root = level.root[splits.node].repeat(splits.n_branches)
        self._level = level._replace(start=start, stop=start + sizes, root=root)
        self._level_runs.append((start, self._level.stop))
        self._first_child, self._n_current = first_child, 0
        return totals

    def finish(self) -> None:
        self._catch_up(1)
        # The rows of every node of the tree are now one run of the first list.
        self._order = self._level.lists[0].copy()
        self._runs = tuple(map(np.concatenate, zip(*self._level_runs)))
        del self._level, self._level_runs, self._spare

    def recount_raised(
        self, tree: Tree, nodes: np.ndarray, raised: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        start, stop = self._runs
        # A node's other rows lie on either side of those of its raised child.
        sides = np.append(start[nodes], stop[raised]), np.append(start[raised], stop[nodes])
        places, first = ranges(*sides)
        rows = self._order[places]
        reached = self._descend(tree, rows, np.tile(raised, 2).repeat(np.diff(first)))
        is_reached = np.bincount(reached) > 0
        leaves, place = is_reached.nonzero()[0], is_reached.cumsum() - 1
        roots = tree.root[reached] if tree.n_roots > 1 else 0
        return leaves, tree.totals[leaves] + self._totals(roots, rows, place[reached], len(leaves))

    def leaf_totals(self, tree: Tree) -> np.ndarray:
        rows = self._members(0)
        reached = self._descend(tree, rows, np.zeros_like(rows))
        return self._totals(0, rows, reached.astype(np.intp), len(tree.split))

    def folds(self, k: int, seed: int) -> Sequence[tuple["RowCounter", "RowCounter"]]:
        training, share = self._training, self._share_tried
        weights = self.weights[0] * 1.0 if self.weights.size else np.ones(self._n_rows)
        are_counts = training.copies is None
        parts = fold_weights(self._rows.codes, training.target, weights, k, seed, are_counts)
        return [
            (RowCounter(training, (weights - part)[None], share), RowCounter(training, part[None]))
            for part in parts
        ]

    def leaves(self, tree: Tree) -> np.ndarray:
        """For each root, the leaf of every row of the table."""
        roots, rows = np.indices((tree.n_roots, self._n_rows), np.uint32).reshape(2, -1)
        return self._descend(tree, rows, roots).reshape(tree.n_roots, -1)

    def _descend(self, tree: Tree, rows: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """The leaf that each row reaches from the node given for it."""
        rows, nodes = rows.astype(np.uint32, copy=False), nodes.astype(np.uint32)
        arrays = tree.split, tree.splits, tree.first_child

        def descend(part: slice) -> None:
            work = np.empty((3, _DESCENDING), np.uint32)
            row_kernels.descend(self._rows, arrays, rows[part], nodes[part], work)

        in_slices(descend, len(rows), _PARALLEL_ROWS)
        return nodes

    def _members(self, root: int) -> np.ndarray:
        weights = self._rows.weights[root]
        return (weights > 0).nonzero()[0] if len(weights) else np.arange(self._n_rows)

    def _totals(
        self, roots: np.ndarray | int, rows: np.ndarray | slice, groups: np.ndarray | int, n: int
    ) -> np.ndarray:
        """The totals of n groups of rows."""
        labels = self._rows.label[rows].astype(np.intp)
        weights = self.weights[roots, rows] if self.weights.size else np.ones(len(labels))
        amounts = weights * self._rows.target[rows] if self.schema.is_regression else None
        return self.schema.totals(groups, n, labels, weights, amounts)

    def _send(self, splits: Splits) -> row_kernels.Children:
        first, level = offsets(splits.n_branches), self._level
        out = first, np.zeros((first[-1], self.schema.width)), np.zeros(first[-1], np.uint32)
        if splits.n_branches.max() > np.iinfo(level.taken.dtype).max:
            self._level = level = level._replace(taken=np.empty(level.taken.shape, np.uint32))

        def send(part: slice, scratch: _Scratch) -> None:
            row_kernels.send(self._rows, level, splits, (part.start, part.stop), out, scratch.work)

        self._share_out(send, 4 * (level.stop - level.start)[splits.node])
        return out

    def _catch_up(self, n_lists: int) -> None:
        """Partition the first lists for this level. It is put off, as the last level needs few."""
        level, first_child, done = self._level, self._first_child, self._n_current
        self._n_current = max(done, n_lists)

        def update(part: slice, scratch: _Scratch) -> None:
            if first_child is None:
                columns = level.list_of.nonzero()[0][part]
                row_kernels.fill_lists(self._rows, level, columns, scratch.work)
            else:
                row_kernels.partition(level.lists[done:][part], level, first_child, scratch.work)

        sizes = level.stop - level.start
        self._share_out(update, np.full(max(n_lists - done, 0), sizes.sum()), int(sizes.max()))

    def _share_out(
        self, work: Callable[[slice, _Scratch], Result], costs: np.ndarray, largest_node: int = 1
    ) -> list[Result]:
        """Work through some tasks in order, on all threads, in parts of about equal cost."""

        def run(part: slice) -> Result:
            scratch = self._scratch()
            result = work(part, scratch)
            self._spare.append(scratch)
            return result

        total = int(costs.sum())
        threads = thread_count() if total > PARALLEL_CELLS else 1
        if threads == 1:
            return [run(slice(0, len(costs)))] if total else []
        # Each part needs room for the largest node, so many at once would outweigh the table.
        n_parts = min(2 * threads, max(2, self._rows.codes.size // (5 * largest_node)))
        return in_parallel(run, shares(costs, n_parts))

    def _scratch(self) -> _Scratch:
        with suppress(IndexError):
            return self._spare.pop()
        n_rows, room = self._n_rows, max(self._n_rows, BATCH) + 1
        amount = np.empty(room if self.schema.is_regression else 0)
        entries = np.empty(room, np.uint32), np.zeros(room, np.uint16), np.empty(room), amount
        cells = np.zeros(min(4 * n_rows, BATCH // 2))
        return _Scratch(entries, cells, np.empty(2 * n_rows + 32, np.uint32))


def _answers(training: Training) -> tuple[np.ndarray, np.ndarray]:
    """Each row's class and its number, as `CodedRows` holds them."""
    if training.output.classes is not None:
        return training.target.astype(np.uint16), np.empty(0)
    if not (np.abs(training.target) <= MAX_TARGET).all():
        raise DataError(
            f'the target "{training.output.name}" has a number beyond {MAX_TARGET:g} either side '
            "of zero, which is too large to learn from; rescale it, or leave out those rows"
        )
    return np.zeros(len(training.target), np.uint16), np.array(training.target, np.float64)
