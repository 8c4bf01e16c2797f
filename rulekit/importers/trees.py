"""Binary trees in arrays, as else-chained blocks. All the trees are worked on together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.importers.draft import Part, finite
from rulekit.importers.features import Feature
from rulekit.importers.splits import Splits, Tested, tests_of
from rulekit.language import limits
from rulekit.language.block import Block, TestArrays
from rulekit.language.expressions import Name
from rulekit.language.rules import Yields


class Tree(NamedTuple):
    """An entry for each node. The root is first."""

    left: np.ndarray  # negative at a leaf
    right: np.ndarray
    feature: np.ndarray
    limit: np.ndarray  # a value goes left if it is at most this,
    gap_left: np.ndarray  # or if it is missing and this is set
    values: np.ndarray  # a leaf's number or class
    codes: Mapping[int, np.ndarray]  # for a split on categories, the codes that go left
    counts: np.ndarray | None = None


def add_trees(
    part: Part,
    features: Sequence[Feature],
    trees: Sequence[Tree],
    names: Sequence[str],
    yields: Yields = Yields.NUMBER,
) -> list[Name]:
    """Add a block for each tree."""
    if not trees:
        return []
    roots = np.cumsum([0, *(len(tree.left) for tree in trees)])
    nodes = _joined(trees, roots, len(features))
    inner = np.flatnonzero(nodes.left >= 0)
    split_of = np.cumsum(nodes.left >= 0) - 1
    codes = {int(split_of[node]): members for node, members in nodes.codes.items()}
    splits = Splits(nodes.feature[inner], nodes.limit[inner], nodes.gap_left[inner], codes)
    tested = tests_of(part.draft, features, splits)
    layout = _laid_out(*_branches(nodes, inner, tested, roots[:-1]))
    blocks = _blocks(nodes, layout, split_of, tested, yields)
    return [part.add(name, block) for name, block in zip(names, blocks, strict=True)]


def _joined(trees: Sequence[Tree], roots: np.ndarray, n_features: int) -> Tree:
    """One set of arrays. A file may be damaged, so this checks that they describe trees."""
    fields = list(zip(*trees))[:6]
    sizes = np.diff(roots)
    if not sizes.all() or any(list(map(len, field)) != sizes.tolist() for field in fields):
        raise _damaged("the lists of a tree are empty or differ in length")
    left, right, feature, limit, gap_left, values = map(np.concatenate, fields)
    inner = left >= 0
    start, size = np.repeat(roots[:-1], sizes), np.repeat(sizes, sizes)
    if (inner & ((left < 1) | (right < 1) | (left >= size) | (right >= size))).any():
        raise _damaged("a node has a child that does not exist")
    left, right = np.where(inner, left + start, -1), right + start
    if np.bincount(np.concatenate([left[inner], right[inner]])).max(initial=0) > 1:
        raise _damaged("a node has two parents")
    if (inner & ((feature < 0) | (feature >= n_features))).any():
        raise _damaged("a node tests a column that does not exist")
    codes = {
        root + n: c for root, tree in zip(roots.tolist(), trees) for n, c in tree.codes.items()
    }
    counted = [tree.counts for tree in trees if tree.counts is not None]
    counts = np.concatenate(counted) if counted else np.empty((len(left), 0))
    return Tree(left, right, feature, limit, gap_left.astype(bool), values, codes, counts)


def _damaged(why: str) -> UnsupportedError:
    return UnsupportedError(f"the model is damaged: {why}; save it again from its library")


def _branches(
    nodes: Tree, inner: np.ndarray, tested: Tested, roots: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each node leads if its test holds and if not, and the roots.

    A split whose test no row can pass is left out.
    """
    yes, no = np.full((2, len(nodes.left)), -1)
    yes[inner] = np.where(tested.is_left, nodes.left[inner], nodes.right[inner])
    no[inner] = np.where(tested.is_left, nodes.right[inner], nodes.left[inner])
    idle = inner[tested.never]
    stand_in = np.append(np.arange(len(yes)), -1)
    stand_in[idle] = no[idle]
    for _ in range(len(idle).bit_length()):
        stand_in[idle] = stand_in[stand_in[idle]]
    return stand_in[yes], stand_in[no], stand_in[roots]


class _Layout(NamedTuple):
    """The nodes in the order of the text, tree after tree."""

    node: np.ndarray
    depth: np.ndarray
    is_leaf: np.ndarray
    is_rule: np.ndarray  # all but a leaf that is the outcome of its parent's rule
    starts: np.ndarray  # of each tree, and one more


def _laid_out(yes: np.ndarray, no: np.ndarray, roots: np.ndarray) -> _Layout:
    levels, level = [], roots
    while len(level := level[yes[level] >= 0]):
        levels.append(level)
        level = np.concatenate([yes[level], no[level]])
    size = np.ones(len(yes), np.int64)
    for level in reversed(levels):
        size[level] += size[yes[level]] + size[no[level]]
    starts = np.append(0, np.cumsum(size[roots]))
    node, depth = np.empty(starts[-1], np.int64), np.zeros(starts[-1], np.int32)
    place = np.empty(len(yes), np.int64)
    node[starts[:-1]], place[roots] = roots, starts[:-1]
    for level in levels:
        here, passed, failed = place[level], yes[level], no[level]
        after = here + 1 + size[passed]
        place[passed], node[here + 1], depth[here + 1] = here + 1, passed, depth[here] + 1
        place[failed], node[after], depth[after] = after, failed, depth[here]
    if depth.max() > limits.MAX_BLOCK_DEPTH:
        raise UnsupportedError(f"a tree nests more than {limits.MAX_BLOCK_DEPTH:,} deep, the limit")
    is_leaf = yes[node] < 0
    return _Layout(node, depth, is_leaf, ~is_leaf | np.append(True, is_leaf[:-1]), starts)


def _blocks(
    nodes: Tree, layout: _Layout, split_of: np.ndarray, tested: Tested, yields: Yields
) -> list[Block]:
    split = split_of[layout.node[~layout.is_leaf]]
    pairs = np.column_stack([split, tested.guard[split]])
    tests = tested.tests[pairs[pairs >= 0]]
    n_tests = np.zeros(len(layout.node), np.int32)
    n_tests[~layout.is_leaf] = 1 + (pairs[:, 1] >= 0)
    first_test = np.append(0, np.cumsum(n_tests[layout.is_rule])).astype(np.int32)
    depth, leaves = layout.depth[layout.is_rule], layout.node[layout.is_leaf]
    values = finite(nodes.values[leaves])[:, None] + 0.0
    counts = finite(np.take(np.asarray(nodes.counts), leaves, axis=0))
    rule_starts, leaf_starts = (
        np.append(0, np.cumsum(kept))[layout.starts].tolist()
        for kept in (layout.is_rule, layout.is_leaf)
    )
    blocks = []
    for (start, stop), outcomes in zip(pairwise(rule_starts), pairwise(leaf_starts)):
        firsts, own = first_test[start : stop + 1], slice(*outcomes)
        own_tests = _with_own_operands(tests[np.arange(firsts[0], firsts[-1])])
        blocks.append(
            Block(
                yields, depth[start:stop], firsts - firsts[0], own_tests, values[own], counts[own]
            )
        )
    return blocks


def _with_own_operands(tests: TestArrays) -> TestArrays:
    """Or every block would carry the sets of every other."""
    if not tests.operands:
        return tests
    used = np.unique(tests.operand[tests.operand >= 0])
    operand = np.where(tests.operand < 0, -1, np.searchsorted(used, tests.operand))
    operands = tuple(tests.operands[index] for index in used.tolist())
    return replace(tests, operands=operands, operand=operand.astype(np.int32))
