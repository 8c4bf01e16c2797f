"""Grow trees level by level: count, find each column's best split, and choose among them."""

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from rulekit.errors import DataError
from rulekit.language.limits import MAX_COUNT_CELLS
from rulekit.learners.trees.counter import Counter
from rulekit.learners.trees.row_kernels import child_seeds
from rulekit.learners.trees.splits import (
    NO_COLUMN,
    NO_SPLITS,
    TIE,
    UNDECIDED,
    Scorer,
    Splits,
    entropy_of,
    first_best,
    offsets,
    shares,
)
from rulekit.learners.trees.tree import Schema, Tree
from rulekit.progress import progress
from rulekit.threads import in_parallel, thread_count

# A column is an identifier if it has more values than this, and this many for each row.
_FEW_VALUES, _VALUES_PER_ROW = 10, 0.3
_MAX_CANDIDATES = 1 << 18  # held at once by a thread
_MANY_CANDIDATES = 1 << 14

# From a counter, some nodes, their seeds and the columns, to the columns that each node tries.
Draw = Callable[..., np.ndarray]


@dataclass(frozen=True)
class Growth:
    """How a learner scores and chooses splits, and when it stops."""

    ordered: Scorer
    nominal: Scorer
    max_depth: int | None
    least_parent: float = 0.0  # the least weight in a node that is split
    max_leaves: int | None = None
    by_gain_ratio: bool = False
    least_gain: float = 0.0


@dataclass(frozen=True)
class ColumnSearch:
    """Which columns the nodes try."""

    seeds: Sequence[int]  # one for each root
    columns: np.ndarray  # int32
    draw: Draw | None = None
    noted: list[tuple[int, Splits]] | None = None  # for a trace: each depth's candidates


class LeafBudget:
    """Limits the leaves as best-first growth would, while binary splits grow level by level.

    A deeper split can only push others back in the queue, so one that misses the limit stays out.
    """

    def __init__(self, max_leaves: int, n_roots: int) -> None:
        self._max_splits, self._n_roots = max_leaves - 1, n_roots
        # For each node that is split: minus what that saves, the node, and its children.
        self._splits: dict[int, tuple[float, int, range]] = {}
        self._level = range(n_roots)  # its nodes, numbered as in the tree

    def add(self, splits: Splits, weights: np.ndarray) -> np.ndarray:
        """Take note of one level's splits, and say which of their children may yet be split."""
        # Single precision makes gains tie that differ only by the order of their sums.
        fraction, exponent = np.frexp(splits.gain * weights[splits.node])
        saved = np.ldexp(fraction.astype(np.float32).astype(float), exponent).tolist()
        nodes = (splits.node + self._level.start).tolist()
        first = (offsets(splits.n_branches) + self._level.stop).tolist()
        for node, gain, children in zip(nodes, saved, map(range, first, first[1:])):
            self._splits[node] = -gain, node, children
        self._level = range(first[0], first[-1])
        has_room = self._best_first(self._max_splits - 1)
        return np.array([node in has_room for node in nodes]).repeat(splits.n_branches)

    def left_out(self) -> np.ndarray:
        return np.array([*self._splits.keys() - self._best_first(self._max_splits)], np.intp)

    def _best_first(self, n_splits: int) -> set[int]:
        """The nodes that each tree would split first."""
        taken: set[int] = set()
        for root in self._splits.keys() & range(self._n_roots):
            queue, most = [self._splits[root]], len(taken) + n_splits
            while queue and len(taken) < most:
                _, node, children = heapq.heappop(queue)
                taken.add(node)
                for child in children:
                    if child in self._splits:
                        heapq.heappush(queue, self._splits[child])
        return taken


def grow(counter: Counter, roots: np.ndarray, growth: Growth, search: ColumnSearch) -> Tree:
    """Grow from a counter that has just been started, and has given these totals."""
    schema, totals = counter.schema, [roots]
    levels: list[Splits] = []
    seeds = np.array(search.seeds, np.uint64)
    budget = LeafBudget(growth.max_leaves, len(roots)) if growth.max_leaves else None
    root_weight = schema.weights(roots)  # for each node of the level
    unsettled, in_reach = root_weight.sum(), np.ones(1, np.bool_)
    with progress("Growing the tree", unsettled) as advance:
        while len(levels) != growth.max_depth and len(search.columns):
            weights = schema.weights(totals[-1])
            is_open = (weights >= growth.least_parent * (1 - TIE)) & (weights > 0) & in_reach
            if not schema.is_regression:
                is_open &= schema.weights(np.sign(totals[-1])) > 1
            nodes = is_open.nonzero()[0].astype(np.int32)
            advance(unsettled - (unsettled := weights[nodes].sum()))
            if not len(nodes) or not counter.open(nodes):
                break
            level = _LevelSearch(counter, growth, search, totals[-1], root_weight, len(levels))
            splits = level.best_splits(nodes, seeds)
            if not len(splits.node):
                break
            check_counts(sum(map(len, totals)) + int(splits.n_branches.sum()), schema)
            levels.append(_route_gaps(counter, splits))
            totals.append(counter.divide(levels[-1]))
            root_weight = root_weight[splits.node].repeat(splits.n_branches)
            if search.draw:
                seeds = child_seeds(seeds[splits.node], offsets(splits.n_branches))
            if budget:
                in_reach = budget.add(splits, weights)
    counter.finish()
    tree = Tree.of(schema, totals, levels)
    return tree.with_leaves(budget.left_out()) if budget else tree


def check_counts(n_nodes: int, schema: Schema) -> None:
    """Refuse trees whose counts, one for each node and class, would fill the memory."""
    if n_nodes * schema.width > MAX_COUNT_CELLS:
        raise DataError(
            f"the model would hold about {n_nodes:,} nodes with {schema.width:,} counts each, and "
            f"the limit is {MAX_COUNT_CELLS:,} counts; raise min_samples_leaf, set max_depth, "
            "grow fewer trees, or merge rare classes (for a number, set task=regression)"
        )


@dataclass(frozen=True)
class _LevelSearch:
    counter: Counter
    growth: Growth
    search: ColumnSearch
    totals: np.ndarray
    root_weight: np.ndarray
    depth: int

    def best_splits(self, nodes: np.ndarray, seeds: np.ndarray) -> Splits:
        """The chosen split of each node that has one."""
        pool, draw = self.search.columns, self.search.draw
        drawn = draw(self.counter, nodes, seeds[nodes], pool) if draw else None
        columns = np.broadcast_to(pool, (len(nodes), len(pool))) if drawn is None else drawn
        n_parts, costs = math.ceil(columns.size / _MAX_CANDIDATES), np.ones(len(nodes))
        # Small nodes take as long to choose among as to count, so the threads do both.
        is_large = columns.size > _MANY_CANDIDATES and self.search.noted is None
        threads = thread_count() if is_large else 1
        if threads > 1:
            weights = self.counter.schema.weights(self.totals)[nodes]
            n_parts, costs = math.ceil(n_parts / threads) * threads, 1 + weights / weights.mean()
        run = in_parallel if threads > 1 else map
        found = run(lambda part: self._choose(nodes[part], columns[part]), shares(costs, n_parts))
        return Splits.joined(list(found))

    def _choose(self, nodes: np.ndarray, columns: np.ndarray) -> Splits:
        found, place = self._candidates(nodes, columns)
        if self.search.noted is not None:
            self.search.noted.append((self.depth, found.take(place[columns != NO_COLUMN])))
        merit = np.append(found.gain, -np.inf).take(place, mode="clip")
        if self.growth.by_gain_ratio:
            spread = np.append(found.spread, 0.0).take(place, mode="clip")
            merit = self._gain_ratios(nodes, columns, merit, spread)
        if self.growth.least_gain > 0:
            merit[merit < self.growth.least_gain] = -np.inf
        # Merits in the units of a target can be of any size, so their ties are wholly relative.
        least_scale = 0.0 if self.counter.schema.is_regression else 1.0
        rows = np.arange(len(nodes))
        best = merit[rows, merit.argmax(axis=1)]
        is_tied = merit >= (best - TIE * np.maximum(np.abs(best), least_scale))[:, None]
        return found.take(place[rows, is_tied.argmax(axis=1)][best > -np.inf])

    def _gain_ratios(
        self, nodes: np.ndarray, columns: np.ndarray, gain: np.ndarray, spread: np.ndarray
    ) -> np.ndarray:
        """Those of the candidates of at least average gain. Identifiers are a last resort."""
        usable, n_levels = gain > -TIE, self.counter.schema.n_levels
        if n_levels.max() > _FEW_VALUES:
            most = np.maximum(_VALUES_PER_ROW * self.root_weight[nodes, None], _FEW_VALUES)
            plain = usable & (n_levels[columns] <= most)
            usable = np.where((plain & (gain > TIE)).any(axis=1, keepdims=True), plain, usable)
        gain = np.where(usable, gain, 0.0)
        average = gain.sum(axis=1) / np.maximum(usable.sum(axis=1), 1)
        eligible = gain > np.maximum(average - TIE, TIE)[:, None]
        return np.divide(gain, spread, out=np.full(gain.shape, -np.inf), where=eligible)

    def _candidates(self, nodes: np.ndarray, columns: np.ndarray) -> tuple[Splits, np.ndarray]:
        """The best split of each column of each node, and its place: past the end for NO_COLUMN."""
        # Column by column, so that each one's codes stay in the cache, the ordered ones first.
        n = len(is_nominal := self.counter.schema.is_nominal)
        rank = np.append(np.arange(n) + n * is_nominal, 2 * n).astype(np.min_scalar_type(2 * n))
        order = (ranks := rank.take(columns).ravel()).argsort(kind="stable")
        kinds = np.split(order, ranks.searchsorted(rank.dtype.type([n, 2 * n]), sorter=order))
        place, parts = np.empty_like(order), []
        place[order] = np.arange(len(order))
        for scorer, pairs in zip((self.growth.ordered, self.growth.nominal), kinds):
            if len(pairs):
                node, column = nodes.take(pairs // columns.shape[1]), columns.ravel().take(pairs)
                parts += self.counter.count(node, column, partial(scorer, self.totals))
        return Splits.joined(parts or [NO_SPLITS]), place.reshape(columns.shape)


def _route_gaps(counter: Counter, splits: Splits) -> Splits:
    """Send the rows with a gap down the largest branch, unless they clearly suit another."""
    undecided = (splits.branch[splits.first_key[:-1]] == UNDECIDED).nonzero()[0]
    if not len(undecided):
        return splits
    apart = splits.take(undecided)
    n_branches, first = apart.n_branches, offsets(apart.n_branches)
    apart.branch[apart.first_key[:-1]] = n_branches
    totals = counter.weigh(apart._replace(n_branches=n_branches + 1))
    at_gaps = offsets(n_branches + 1)[1:] - 1
    known, gaps = np.delete(totals, at_gaps, axis=0), totals[at_gaps].repeat(n_branches, axis=0)
    weights, bits = known.sum(axis=1), entropy_of(known + gaps) - entropy_of(known)
    bits[first_best(weights, first)] -= 2 * np.log2(1 + np.add.reduceat(weights, first[:-1]))
    branch = splits.branch.copy()
    branch[splits.first_key[undecided]] = first_best(-bits, first, 1e-6) - first[:-1]
    return splits._replace(branch=branch)
