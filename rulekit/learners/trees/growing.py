"""Grow trees level by level: count, find each column's best split, and choose among them."""

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from rulekit.errors import DataError
from rulekit.language.limits import MAX_COUNT_CELLS
from rulekit.learners.trees.counter import Counter
from rulekit.learners.trees.row_kernels import child_seeds
from rulekit.learners.trees.split_search import entropy_of
from rulekit.learners.trees.splits import (
    NO_COLUMN,
    NO_SPLITS,
    TIE,
    UNDECIDED,
    Scorer,
    Splits,
    first_best,
    offsets,
    shares,
)
from rulekit.learners.trees.tree import Schema, Tree
from rulekit.progress import progress
from rulekit.threads import in_parallel, thread_count

# A column is an identifier if it has more values than this, and this many for each row.
_FEW_VALUES, _VALUES_PER_ROW = 10, 0.3


class Candidates(NamedTuple):
    """Each column's best split in some nodes, with a row for each node."""

    gain: np.ndarray
    spread: np.ndarray
    column: np.ndarray
    root_weight: np.ndarray  # one column: the weight of the node's whole tree


# The merit of each candidate. The earliest of the best is chosen, unless that is -inf.
Merit = Callable[[Candidates], np.ndarray]


def by_gain(candidates: Candidates) -> np.ndarray:
    return candidates.gain


def by_gain_from(least: float, candidates: Candidates) -> np.ndarray:
    return np.where(np.maximum(candidates.gain, 0) >= least, candidates.gain, -np.inf)


def by_gain_ratio(n_levels: np.ndarray, candidates: Candidates) -> np.ndarray:
    """The gain ratio of the candidates of at least average gain. Identifiers are a last resort."""
    gain, usable = candidates.gain, candidates.gain > -TIE
    if n_levels.max() > _FEW_VALUES:
        most = np.maximum(_VALUES_PER_ROW * candidates.root_weight, _FEW_VALUES)
        ordinary = usable & (n_levels[candidates.column] <= most)
        usable = np.where((ordinary & (gain > TIE)).any(axis=1, keepdims=True), ordinary, usable)
    gain = np.where(usable, gain, 0.0)
    average = gain.sum(axis=1, keepdims=True) / np.maximum(usable.sum(axis=1, keepdims=True), 1)
    eligible = gain > np.maximum(average - TIE, TIE)
    return np.divide(gain, candidates.spread, out=np.full(gain.shape, -np.inf), where=eligible)


Draw = Callable[..., np.ndarray]

_MAX_CANDIDATES = 1 << 18  # held at once by a thread
_MANY_CANDIDATES = 1 << 14


@dataclass(frozen=True)
class Growth:
    """How a learner scores and chooses splits, and when it stops."""

    ordered: Scorer
    nominal: Scorer
    merit: Merit = by_gain
    least_parent: float = 0.0  # the least weight in a node that is split
    max_depth: int | None = None
    max_leaves: int | None = None


@dataclass(frozen=True)
class ColumnSearch:
    """Which columns the nodes try."""

    seeds: Sequence[int]  # one for each root
    columns: np.ndarray  # int32
    # From a counter, some nodes, their seeds and the columns, to those that each node tries.
    draw: Draw | None = None
    # Called with the depth and every candidate, for tracing.
    watch: Callable[[int, Splits], None] | None = None


class LeafBudget:
    """Limits the leaves as best-first growth would, while binary splits grow level by level.

    A deeper split can only push others back in the queue, so one that misses the limit stays out.
    """

    def __init__(self, max_leaves: int, n_roots: int) -> None:
        self._max_splits = max_leaves - 1
        self._gain: list[float] = []
        self._under: list[list[int]] = [[] for _ in range(n_roots)]  # each root's split, if any
        self._n_roots = n_roots
        # For each node of the level, its parent split's place in `_under`.
        self._parent = np.arange(n_roots)
        self.kept = np.zeros(0, np.bool_)  # per split so far
        self.in_reach = np.ones(n_roots, np.bool_)  # per node of the level

    def add(self, splits: Splits, weights: np.ndarray) -> None:
        """Take note of one level's splits, given the weights of its nodes."""
        numbers = np.arange(len(splits.node)) + len(self._gain)
        # Single precision makes gains tie that differ only by the order of their sums.
        fraction, exponent = np.frexp(splits.gain * weights[splits.node])
        self._gain += np.ldexp(fraction.astype(np.float32).astype(float), exponent).tolist()
        for parent, split in zip(self._parent[splits.node].tolist(), numbers.tolist()):
            self._under[parent].append(split)
            self._under.append([])
        self.kept = np.zeros(len(self._gain), np.bool_)
        has_room = self.kept.copy()
        for root in range(self._n_roots):
            taken = self._best_first(root)
            self.kept[taken] = True
            has_room[taken[: self._max_splits - 1]] = True
        self._parent = (numbers + self._n_roots).repeat(splits.n_branches)
        self.in_reach = has_room[numbers].repeat(splits.n_branches)

    def _best_first(self, root: int) -> list[int]:
        taken: list[int] = []
        queue = [(0.0, split) for split in self._under[root]]
        while queue and len(taken) < self._max_splits:
            taken.append(heapq.heappop(queue)[1])
            for split in self._under[self._n_roots + taken[-1]]:
                heapq.heappush(queue, (-self._gain[split], split))
        return taken


def grow(counter: Counter, roots: np.ndarray, growth: Growth, search: ColumnSearch) -> Tree:
    """Grow from a counter that has just been started, and has given these totals."""
    schema, totals = counter.schema, [roots]
    levels: list[Splits] = []
    seeds = np.array(search.seeds, np.uint64)
    budget = LeafBudget(growth.max_leaves, len(roots)) if growth.max_leaves else None
    root_weight = schema.weights(roots)  # for each node of the level
    unsettled = root_weight.sum()
    with progress("Growing the tree", unsettled) as advance:
        while len(levels) != growth.max_depth and len(search.columns):
            weights = schema.weights(totals[-1])
            is_open = (weights >= growth.least_parent * (1 - TIE)) & (weights > 0)
            if not schema.is_regression:
                is_open &= schema.weights(np.sign(totals[-1])) > 1
            if budget:
                is_open &= budget.in_reach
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
                budget.add(splits, weights)
    counter.finish()
    tree = Tree.of(schema, totals, levels)
    return tree.with_leaves(tree.splits.node[~budget.kept]) if budget else tree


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
        threads = thread_count() if columns.size > _MANY_CANDIDATES and not self.search.watch else 1
        if threads > 1:
            weights = self.counter.schema.weights(self.totals)[nodes]
            n_parts, costs = math.ceil(n_parts / threads) * threads, 1 + weights / weights.mean()
        run = in_parallel if threads > 1 else map
        found = run(lambda part: self._choose(nodes[part], columns[part]), shares(costs, n_parts))
        return Splits.joined(list(found))

    def _choose(self, nodes: np.ndarray, columns: np.ndarray) -> Splits:
        found, place = self._candidates(nodes, columns)
        if self.search.watch:
            self.search.watch(self.depth, found.take(place[columns != NO_COLUMN]))
        gain = np.append(found.gain, -np.inf).take(place, mode="clip")
        spread = np.append(found.spread, 0.0).take(place, mode="clip")
        merit = self.growth.merit(Candidates(gain, spread, columns, self.root_weight[nodes, None]))
        # Merits in the units of a target can be of any size, so their ties are wholly relative.
        least_scale = 0.0 if self.counter.schema.is_regression else 1.0
        rows = np.arange(len(nodes))
        best = merit[rows, merit.argmax(axis=1)]
        is_tied = merit >= (best - TIE * np.maximum(np.abs(best), least_scale))[:, None]
        return found.take(place[rows, is_tied.argmax(axis=1)][best > -np.inf])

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
