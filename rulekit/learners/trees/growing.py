"""The one grower: level by level, it asks a counter for tallies and a scorer for splits."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rulekit.learners.trees.best_first import LeafBudget
from rulekit.learners.trees.choosing import Merit, Offers, best_of, by_gain
from rulekit.learners.trees.counter import Counter, Schema
from rulekit.learners.trees.drawing import child_seeds
from rulekit.learners.trees.impurity import entropy_of
from rulekit.learners.trees.pairing import pair_up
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
from rulekit.learners.trees.tree import Tree
from rulekit.progress import progress
from rulekit.threads import in_parallel, thread_count

Draw = Callable[[Any, np.ndarray, np.ndarray, np.ndarray], np.ndarray]

_MAX_CANDIDATES = 1 << 18  # held at once by a thread
_MANY_CANDIDATES = 1 << 14


@dataclass(frozen=True)
class Method:
    """How a learner scores and chooses splits, and when it stops."""

    ordered: Scorer
    nominal: Scorer
    merit: Merit = by_gain
    least_parent: float = 0.0  # the least weight in a node that is split
    max_depth: int | None = None
    max_leaves: int | None = None


@dataclass(frozen=True)
class Search:
    """Which columns the nodes try."""

    seeds: Sequence[int]  # one for each root
    columns: np.ndarray  # int32
    # From a counter, some nodes, their seeds and the columns, to those that each node tries.
    draw: Draw | None = None
    # Told the depth and every candidate, for tracing.
    watch: Callable[[int, Splits], None] | None = None


def grow(counter: Counter, roots: np.ndarray, method: Method, search: Search) -> Tree:
    """Grow from a counter that has just been started, and has given these totals."""
    schema, totals = counter.schema, [roots]
    levels: list[Splits] = []
    seeds = np.array(search.seeds, np.uint64)
    budget = LeafBudget(method.max_leaves, len(roots)) if method.max_leaves else None
    root_weight = schema.weights(roots)  # for each node of the level
    unsettled = root_weight.sum()
    with progress("Growing the tree", unsettled) as advance:
        while len(levels) != method.max_depth and len(search.columns):
            weights = schema.weights(totals[-1])
            nodes = _open_nodes(schema, totals[-1], weights, method, budget)
            advance(unsettled - (unsettled := weights[nodes].sum()))
            if not len(nodes):
                break
            counter.open(nodes)
            level = _Level(counter, method, search, totals[-1], root_weight, len(levels))
            splits = level.best_splits(nodes, seeds)
            if not len(splits.node):
                break
            levels.append(_route_gaps(counter, splits))
            totals.append(counter.divide(levels[-1]))
            root_weight = root_weight[splits.node].repeat(splits.n_branches)
            if search.draw:
                seeds = child_seeds(seeds[splits.node], offsets(splits.n_branches))
            if budget:
                budget.offer(splits, weights)
    counter.finish()
    tree = Tree.of(schema, totals, levels)
    return tree.with_leaves(tree.splits.node[~budget.kept]) if budget else tree


def _open_nodes(
    schema: Schema,
    totals: np.ndarray,
    weights: np.ndarray,
    method: Method,
    budget: LeafBudget | None,
) -> np.ndarray:
    is_open = (weights >= method.least_parent * (1 - TIE)) & (weights > 0)
    if not schema.is_regression:
        is_open &= schema.weights(np.sign(totals)) > 1
    if budget:
        is_open &= budget.in_reach
    return is_open.nonzero()[0].astype(np.int32)


@dataclass(frozen=True)
class _Level:
    counter: Counter
    method: Method
    search: Search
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
        parts, place = self._candidates(nodes, columns)
        if self.search.watch:
            self.search.watch(self.depth, Splits.picked(parts, place[columns != NO_COLUMN]))
        gain = np.concatenate([*(part.gain for part in parts), [-np.inf]])[place]
        spread = np.concatenate([*(part.spread for part in parts), [0.0]])[place]
        merit = self.method.merit(Offers(gain, spread, columns, self.root_weight[nodes, None]))
        return Splits.picked(parts, place[best_of(merit, self.counter.schema.is_regression)])

    def _candidates(
        self, nodes: np.ndarray, columns: np.ndarray
    ) -> tuple[list[Splits], np.ndarray]:
        """The best split of each column of each node, in parts, and its place among them all."""
        pairs, parts = pair_up(nodes, columns, self.counter.schema.is_nominal), []
        kinds = slice(pairs.n_ordered), slice(pairs.n_ordered, None)
        for scorer, kind in zip((self.method.ordered, self.method.nominal), kinds):
            if len(pairs.node[kind]):
                score = partial(scorer, self.totals)
                parts += self.counter.count(pairs.node[kind], pairs.column[kind], score)
        return parts or [NO_SPLITS], pairs.place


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
