"""A grown tree, or several side by side, in arrays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from rulekit.kernels import lean_kernel
from rulekit.language.program import Input, Output
from rulekit.language.values import Kind, Value
from rulekit.learners.shared.cuts import short_cuts
from rulekit.learners.shared.recoding import Recoding
from rulekit.learners.trees.splits import GAP, LARGEST, NO_SPLITS, Splits, offsets, ranges, signed
from rulekit.passes.combining import cheapest
from rulekit.threads import in_parallel

LEAF = -1

_PARALLEL_CUTS = 2000

Routes = tuple[np.ndarray, Splits, np.ndarray]  # a tree's `split`, `splits` and `first_child`


@dataclass(frozen=True, eq=False)
class Schema:
    """What the codes of each column stand for."""

    inputs: tuple[Input, ...]
    output: Output
    levels: Sequence[Sequence[Value] | None]  # of each nominal column; None for an ordered one
    # From an ordered column's index to the lowest and the highest value of each of its bins, in
    # order. Where each value has a bin of its own, the two arrays are the same.
    bins: Callable[[int], tuple[np.ndarray, np.ndarray]]
    recoding: Recoding  # `inputs` are its parts
    # For a column with rare values, the one code that they share. It always takes the `else`.
    pooled: Mapping[int, int] = field(default_factory=dict)

    @property
    def declared(self) -> tuple[Input, ...]:
        """The inputs of the program."""
        return self.recoding.declared(self.inputs)

    @cached_property
    def is_nominal(self) -> np.ndarray:
        return np.array([levels is not None for levels in self.levels], np.bool_)

    @cached_property
    def n_levels(self) -> np.ndarray:
        return np.array([len(levels or ()) for levels in self.levels])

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
        amounts: np.ndarray | None = None,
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
        _follow_largest(splits, first_child, schema.weights(all_totals))
        if schema.pooled:
            pooled = np.array([schema.pooled.get(c, -1) for c in range(len(schema.inputs))])
            keys = (splits.key == pooled[splits.column[splits.split_of_key]]).nonzero()[0]
            splits.branch[splits.first_key[splits.split_of_key[keys] + 1] - 1] = splits.branch[keys]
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

    @cached_property
    def column(self) -> np.ndarray:
        """The column that each node tests, or -1 at a leaf."""
        return np.append(self.splits.column, -1)[self.split]

    def children_by_code(self, node: int) -> np.ndarray:
        """The child that each code of an inner node's column leads to."""
        column, own = self.column[node], self.splits.take(self.split[[node]])
        levels = self.schema.levels[column]
        codes = np.arange(1 + len(self.schema.bins(column)[0] if levels is None else levels))
        branches = branches_of(own, self.schema, np.zeros_like(codes), codes)
        return self.first_child[self.split[node]] + branches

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


def place_cuts(splits: Splits, schema: Schema) -> tuple[Splits, np.ndarray]:
    """Choose each cut's value, and move its key to the highest code at or below that value.

    Rows from outside the node then go by their codes just where they would go by their values.
    """
    key, cut = splits.key.copy(), np.zeros(len(splits.key))
    at_cuts = splits.above.nonzero()[0]
    columns = splits.column.take(splits.split_of_key.take(at_cuts))
    # numpy sorts narrow integers by radix.
    order = columns.astype(np.min_scalar_type(len(schema.inputs))).argsort(kind="stable")
    used = (sizes := np.bincount(columns)).nonzero()[0]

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

    jobs = zip(used.tolist(), np.split(at_cuts[order], sizes[used].cumsum()[:-1]))
    list((in_parallel if len(at_cuts) > _PARALLEL_CUTS else map)(place, jobs))
    return splits._replace(key=key), cut


@lean_kernel
def _follow_largest(splits: Splits, first_child: np.ndarray, weights: np.ndarray) -> None:
    """Send what no training row showed down the largest branch that holds a real value."""
    for s in range(len(splits.node)):
        keys = range(signed(splits.first_key[s]), signed(splits.first_key[s + 1]))
        largest, most = 0, -1.0
        for key in keys:
            branch = splits.branch[key]
            if splits.key[key] != GAP and branch >= 0:
                weight = weights[first_child[s] + branch]
                if weight > most or (weight == most and branch < largest):
                    largest, most = branch, weight
        for key in keys:
            if splits.branch[key] == LARGEST:
                splits.branch[key] = largest


def branches_of(splits: Splits, schema: Schema, which: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The branch that each code takes at the split given for it."""
    at = (splits.split_of_key << 32 | splits.key).searchsorted(which << 32 | codes)
    has_no_key = schema.is_nominal[splits.column[which]] & (splits.key[at] != codes)
    return splits.branch[np.where(has_no_key, splits.first_key[which + 1] - 1, at)]
