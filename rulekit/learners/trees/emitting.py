"""Write trees as nested blocks, straight from their arrays."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rulekit.kernels import lean_kernel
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
    first: np.ndarray  # per root, and one more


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
    tests = BranchTests(schema, tree.splits, tree.cut, split, branch)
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
    splits, n = tree.splits, len(tree.split)
    last = tree.first_child[:-1] + splits.branch[splits.first_key[1:] - 1]
    is_cut = (splits.n_branches == 2) & (splits.above[splits.first_key[:-1] + 1] > 0)
    node, depth, split = np.empty((3, n), np.int32)
    rules = _Rules(node, depth, split, np.zeros(tree.n_roots + 1, np.int64))
    _order_rules(tree.split, tree.first_child, last, is_cut, rules, np.ones((4, n), np.int32))
    n_rules = rules.first[-1]
    return _Rules(node[:n_rules], depth[:n_rules], split[:n_rules], rules.first)


@lean_kernel
def _order_rules(
    split: np.ndarray,
    first_child: np.ndarray,
    last: np.ndarray,
    is_cut: np.ndarray,
    out: _Rules,
    work: np.ndarray,
) -> None:
    """List the rules in the order of the text. `last` is each split's child for `else`.

    An `else` that leads to a split is left out, and that split's rules take its place. A cut
    tests its smaller side, so that cuts nest no deeper than the logarithm of the leaves.
    """
    size, nodes, depths, tested = work[0], work[1], work[2], work[3]
    for node in range(len(split) - 1, -1, -1):
        if split[node] != LEAF:
            for child in range(first_child[split[node]], first_child[split[node] + 1]):
                size[node] += size[child]
    n_rules = 0
    for root in range(len(out.first) - 1):
        nodes[0], depths[0], tested[0], height = root, 0, LEAF, 1
        while height:
            height -= 1
            node, depth, s = nodes[height], depths[height], split[nodes[height]]
            if tested[height] != LEAF or s == LEAF:
                out.node[n_rules], out.depth[n_rules] = node, depth
                out.split[n_rules] = tested[height]
                n_rules += 1
                depth += 1
            if s == LEAF:
                continue
            rest = last[s] - (is_cut[s] and size[last[s] - 1] > size[last[s]])
            nodes[height], depths[height], tested[height] = rest, depth, LEAF
            height += 1
            for child in range(first_child[s + 1] - 1, first_child[s] - 1, -1):
                if child != rest:
                    nodes[height], depths[height], tested[height] = child, depth, s
                    height += 1
        out.first[root + 1] = n_rules
