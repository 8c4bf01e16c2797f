"""Write trees as nested blocks, straight from their arrays."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rulekit.kernels import inlined, lean_kernel
from rulekit.language.block import Block
from rulekit.language.rules import Yields
from rulekit.learners.trees.branches import BranchTests
from rulekit.learners.trees.splits import offsets
from rulekit.learners.trees.tree import LEAF, Tree


class Written(NamedTuple):
    block: Block
    leaves: np.ndarray  # the node of each outcome


class _Rules(NamedTuple):
    node: np.ndarray  # that the rule leads to
    depth: np.ndarray
    split: np.ndarray  # that it tests a branch of, or LEAF for an `else`
    sees_gaps: np.ndarray  # whether a row with a gap in that split's column can get this far
    first: np.ndarray  # per root, and one more


class _Shape(NamedTuple):
    """Of each split."""

    column: np.ndarray
    first_child: np.ndarray
    gap_child: np.ndarray
    last_child: np.ndarray  # of the highest values, or of those that no key names
    is_cut: np.ndarray  # into two, so that either side may be the `else`


def to_blocks(tree: Tree) -> list[Written]:
    """One block for each root."""
    schema, rules = tree.schema, _lay_out(tree)
    is_test, is_leaf = rules.split != LEAF, tree.split[rules.node] == LEAF
    first_test, first_leaf = offsets(is_test), offsets(is_leaf)
    leaves = rules.node[is_leaf]
    totals = tree.totals[leaves]
    values = schema.answers(totals).astype(np.float64)[:, None]
    counts = totals[:, :1].copy() if schema.is_regression else totals
    yields = Yields.NUMBER if schema.is_regression else Yields.LABEL
    split = rules.split[is_test]
    branch = rules.node[is_test] - tree.first_child[split]
    tests = BranchTests(schema, tree.splits, tree.cut, split, branch, rules.sees_gaps[is_test])
    written = []
    for start, stop in pairwise(rules.first.tolist()):
        own = slice(first_leaf[start], first_leaf[stop])
        block = Block(
            yields,
            rules.depth[start:stop],
            (first_test[start : stop + 1] - first_test[start]).astype(np.int32),
            tests.arrays(slice(first_test[start], first_test[stop])),
            values[own],
            counts[own],
        )
        written.append(Written(block, leaves[own]))
    return written


def _lay_out(tree: Tree) -> _Rules:
    splits, n, first_child = tree.splits, len(tree.split), tree.first_child
    shape = _Shape(
        splits.column,
        first_child,
        first_child[:-1] + splits.branch[splits.first_key[:-1]],
        first_child[:-1] + splits.branch[splits.first_key[1:] - 1],
        (splits.n_branches == 2) & (splits.above[splits.first_key[:-1] + 1] > 0),
    )
    node, depth, split = np.empty((3, n), np.int32)
    rules = _Rules(node, depth, split, np.empty(n, np.bool_), np.zeros(tree.n_roots + 1, np.int64))
    work = np.ones((5, max(n, len(tree.schema.inputs))), np.int32)
    _order_rules(tree.split, shape, rules, work)
    return _Rules._make((*(field[: rules.first[-1]] for field in rules[:-1]), rules.first))


@lean_kernel
def _order_rules(split: np.ndarray, shape: _Shape, out: _Rules, work: np.ndarray) -> None:
    """List the rules in the order of the text. `work` is all ones.

    An `else` that leads to a split is left out, and that split's rules take its place. A cut
    tests its smaller side, so that cuts nest no deeper than the logarithm of the leaves.
    """
    size, nodes, depths, origins = work[0], work[1], work[2], work[3]
    gapless_until = work[4]  # per column: the visit that ends the subtree which its gaps miss
    for node in range(len(split) - 1, -1, -1):
        if split[node] != LEAF:
            for child in range(shape.first_child[split[node]], shape.first_child[split[node] + 1]):
                size[node] += size[child]
    n_rules = visit = 0
    for root in range(len(out.first) - 1):
        nodes[0], depths[0], origins[0], height = root, 0, LEAF, 1
        while height:
            height, visit = height - 1, visit + 1
            node, depth, origin = nodes[height], depths[height], origins[height]
            is_test = origin != LEAF and node != _else_child(shape, origin, size)
            s = split[node]
            if origin != LEAF:
                column = shape.column[origin]
                out.sees_gaps[n_rules] = visit >= gapless_until[column]
                if node != shape.gap_child[origin]:
                    gapless_until[column] = max(gapless_until[column], visit + size[node])
            if is_test or s == LEAF:
                out.node[n_rules], out.depth[n_rules] = node, depth
                out.split[n_rules] = origin if is_test else LEAF
                n_rules, depth = n_rules + 1, depth + 1
            if s != LEAF:
                nodes[height], depths[height], origins[height] = (
                    _else_child(shape, s, size),
                    depth,
                    s,
                )
                rest, height = nodes[height], height + 1
                for child in range(shape.first_child[s + 1] - 1, shape.first_child[s] - 1, -1):
                    if child != rest:
                        nodes[height], depths[height], origins[height] = child, depth, s
                        height += 1
        out.first[root + 1] = n_rules


@inlined
def _else_child(shape: _Shape, split: int, size: np.ndarray) -> int:
    last = shape.last_child[split]
    return last - (shape.is_cut[split] and size[last - 1] > size[last])
