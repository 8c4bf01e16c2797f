"""A grown tree, or several side by side, in arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from rulekit.language.values import Kind
from rulekit.learners.cuts import short_cuts
from rulekit.learners.trees.counter import Schema
from rulekit.learners.trees.splits import (
    GAP,
    LARGEST,
    NO_SPLITS,
    Splits,
    first_best,
    offsets,
    ranges,
)
from rulekit.threads import in_parallel

LEAF = -1

_PARALLEL_CUTS = 2000


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes are numbered level by level, the roots first, so a child comes after its parent.

    Pruning changes only `split` and `totals`; the nodes that it cuts off stay in the arrays.
    """

    schema: Schema
    first_node: np.ndarray  # per level, and one more
    totals: np.ndarray  # float64 (nodes, schema.width)
    split: np.ndarray  # int32 per node: an index into `splits`, or LEAF
    splits: Splits  # `node` is where each was grown, among all the nodes
    first_child: np.ndarray  # per split, and one more: a split's children are neighbours
    cut: np.ndarray  # float64 per key: the highest value that takes its branch, if it is a cut

    @classmethod
    def of(cls, schema: Schema, totals: Sequence[np.ndarray], levels: Sequence[Splits]) -> "Tree":
        """From the totals of each level, and the splits that lead from each level to the next."""
        first_node = offsets(np.array([len(level) for level in totals]))
        numbered = [s._replace(node=s.node + int(at)) for s, at in zip(levels, first_node)]
        splits = Splits.joined([NO_SPLITS, *numbered])
        all_totals = np.concatenate(totals)
        first_child = offsets(splits.n_branches) + first_node[1]
        split = np.full(len(all_totals), LEAF, np.int32)
        split[splits.node] = np.arange(len(splits.node))
        splits = _follow_largest(splits, schema.weights(all_totals[first_node[1] :]))
        splits, cut = place_cuts(splits, schema)
        return cls(schema, first_node, all_totals, split, splits, first_child, cut)

    @property
    def n_roots(self) -> int:
        return int(self.first_node[1])

    @cached_property
    def parent(self) -> np.ndarray:
        """Each node's parent as it was grown. A root is its own."""
        below = self.splits.node.repeat(self.splits.n_branches)
        return np.concatenate([np.arange(self.n_roots), below])

    @cached_property
    def root(self) -> np.ndarray:
        root = np.arange(len(self.split))
        for start, stop in pairwise(self.first_node[1:].tolist()):
            root[start:stop] = root[self.parent[start:stop]]
        return root

    def children(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The children of some inner nodes, end to end, and each node's offset among them."""
        split = self.split[nodes]
        return ranges(self.first_child[split], self.first_child[split + 1])

    def inner_nodes_upwards(self) -> Iterator[np.ndarray]:
        """The inner nodes of each level that has any, from the deepest level to the roots."""
        for stop, start in pairwise(self.first_node[::-1].tolist()):
            nodes = start + (self.split[start:stop] != LEAF).nonzero()[0]
            if len(nodes):
                yield nodes

    def nodes_under(self, nodes: np.ndarray) -> np.ndarray:
        """These nodes and all that they lead to."""
        found = [nodes]
        while len(nodes):
            nodes, _ = self.children(nodes[self.split[nodes] != LEAF])
            found.append(nodes)
        return np.concatenate(found)

    def summed_up(self, totals: np.ndarray) -> np.ndarray:
        """From the totals of the leaves to those of every node."""
        totals = totals.copy()
        for nodes in self.inner_nodes_upwards():
            children, first = self.children(nodes)
            totals[nodes] = np.add.reduceat(totals[children], first[:-1])
        return totals

    def with_leaves(self, nodes: np.ndarray) -> "Tree":
        split = self.split.copy()
        split[nodes] = LEAF
        return replace(self, split=split)

    def with_heirs(self, nodes: np.ndarray, heirs: np.ndarray) -> "Tree":
        """The tree in which each of these nodes has given way to one of its children."""
        split = self.split.copy()
        split[nodes] = split[heirs]
        return replace(self, split=split)


def place_cuts(splits: Splits, schema: Schema) -> tuple[Splits, np.ndarray]:
    """Choose each cut's value, and move its key to the highest code at or below that value.

    Rows from outside the node then go by their codes just where they would go by their values.
    """
    key, cut = splits.key.copy(), np.zeros(len(splits.key))
    at_cuts = splits.above.nonzero()[0]
    columns = splits.column[splits.split_of_key[at_cuts]]
    order = columns.argsort(kind="stable")
    used, starts = np.unique(columns[order], return_index=True)

    def place(job: tuple[int, np.ndarray]) -> None:
        column, keys = job
        lowest, highest = schema.bins(column)
        whole = schema.inputs[column].kind is Kind.DATE
        low, high = key[keys], splits.above[keys]
        values = short_cuts(highest[low - 1], lowest[high - 1], whole)
        # In ascending order the searches share their reads from memory.
        apart = (high - low > 1).nonzero()[0]
        apart = apart[low[apart].argsort()]
        low[apart] = highest.searchsorted(values[apart], "right")
        inside = lowest[low] <= values
        if inside.any():  # a bin is never divided
            values[inside] = short_cuts(highest[low[inside] - 1], lowest[low[inside]], whole)
        key[keys], cut[keys] = low, values

    jobs = zip(used.tolist(), np.split(at_cuts[order], starts[1:]))
    list((in_parallel if len(at_cuts) > _PARALLEL_CUTS else map)(place, jobs))
    return splits._replace(key=key), cut


def _follow_largest(splits: Splits, weights: np.ndarray) -> Splits:
    """Send what no training row showed down the largest branch that holds a real value."""
    open_keys = (splits.branch == LARGEST).nonzero()[0]
    if not len(open_keys):
        return splits
    first, split_of_key = offsets(splits.n_branches), splits.split_of_key
    real = (splits.key != GAP) & (splits.branch >= 0)
    holders = first[split_of_key[real]] + splits.branch[real]
    eligible = np.full(len(weights), -1.0)
    eligible[holders] = weights[holders]
    largest = first_best(eligible, first) - first[:-1]
    branch = splits.branch.copy()
    branch[open_keys] = largest[split_of_key[open_keys]]
    return splits._replace(branch=branch)
