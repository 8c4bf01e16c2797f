"""The one grower: level by level, it asks a counter for tallies and a scorer for splits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from rulekit.learners.trees.best_first import LeafBudget
from rulekit.learners.trees.choosing import Merit, Offers, best_of, by_gain
from rulekit.learners.trees.counter import Counter, Schema
from rulekit.learners.trees.drawing import child_seeds, draw_columns
from rulekit.learners.trees.impurity import entropy_of
from rulekit.learners.trees.splits import TIE, UNDECIDED, Scorer, Splits, first_best, offsets
from rulekit.learners.trees.tree import Tree
from rulekit.progress import progress

_MAX_CANDIDATES = 1 << 15  # held at once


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
    max_features: int | None = None
    # Told the depth and every candidate, for tracing.
    watch: Callable[[int, Splits], None] | None = None


def grow(counter: Counter, roots: np.ndarray, method: Method, search: Search) -> Tree:
    """Grow from a counter that has just been started, and has given these totals."""
    schema, totals = counter.schema, [roots]
    levels: list[Splits] = []
    n_drawn = search.max_features or len(search.columns)
    seeds = np.array(search.seeds, np.uint64) if n_drawn < len(search.columns) else None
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
            splits = level.best_splits(nodes, n_drawn, seeds)
            if not len(splits.node):
                break
            levels.append(_route_gaps(counter, splits))
            totals.append(counter.divide(levels[-1]))
            root_weight = root_weight[splits.node].repeat(splits.n_branches)
            if seeds is not None:
                seeds = child_seeds(seeds[splits.node], offsets(splits.n_branches))
            if budget:
                budget.offer(splits, weights)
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
        is_open &= (totals > 0).sum(axis=1) > 1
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

    def best_splits(self, nodes: np.ndarray, n_drawn: int, seeds: np.ndarray | None) -> Splits:
        """The chosen split of each node that has one."""
        pool, found = self.search.columns, []
        while len(nodes):
            step = max(_MAX_CANDIDATES // n_drawn, 1)
            for some in (nodes[at : at + step] for at in range(0, len(nodes), step)):
                if seeds is None:
                    columns = pool[None].repeat(len(some), axis=0)
                else:
                    columns = draw_columns(pool, n_drawn, seeds[some])
                found.append(self._choose(some, columns))
            if seeds is None or n_drawn == len(pool):
                break
            # Where the drawn columns offer no split, draw more.
            is_split = np.zeros(len(self.totals), np.bool_)
            is_split[np.concatenate([splits.node for splits in found])] = True
            nodes, n_drawn = nodes[~is_split[nodes]], min(8 * n_drawn, len(pool))
        return Splits.joined(found)

    def _choose(self, nodes: np.ndarray, columns: np.ndarray) -> Splits:
        schema, method = self.counter.schema, self.method
        # Column by column, so that a column's codes stay in the cache from one node to the next.
        node, column = np.tile(nodes, columns.shape[1]), columns.T.ravel()
        is_nominal = schema.is_nominal[column]
        kinds = (~is_nominal).nonzero()[0], is_nominal.nonzero()[0]
        parts = []
        for scorer, asked in zip((method.ordered, method.nominal), kinds):
            if len(asked):
                score = partial(scorer, self.totals)
                parts += self.counter.count(node[asked], column[asked], score)
        candidates = Splits.joined(parts)
        place = np.empty(len(column), np.intp)
        place[np.concatenate(kinds)] = np.arange(len(column))
        place = place.reshape(-1, len(nodes)).T
        if self.search.watch:
            self.search.watch(self.depth, candidates.take(place.ravel()))
        figures = candidates.gain[place], candidates.spread[place]
        merit = method.merit(Offers(*figures, columns, self.root_weight[nodes, None]))
        return candidates.take(place[best_of(merit, schema.is_regression)])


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
