"""Convert binary trees in arrays to blocks, and add up boosted trees."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.importers.draft import DraftPart, finite
from rulekit.importers.features import Feature
from rulekit.importers.splits import ArrayTree, SplitTests
from rulekit.language import limits
from rulekit.language.expressions import Expression, Name, Number, sum_of
from rulekit.language.rules import Yields
from rulekit.passes.forests import blocks_of


def add_trees(
    part: DraftPart,
    features: Sequence[Feature],
    trees: Sequence[ArrayTree],
    names: Sequence[str],
    yields: Yields = Yields.NUMBER,
) -> list[Name]:
    """Add a block for each tree."""
    if not trees:
        return []
    roots = np.cumsum([0, *(len(tree.left) for tree in trees)])
    nodes = _joined(trees, roots, len(features))
    tested = SplitTests(part.draft, nodes, features)
    yes, no, roots = _branches(nodes, tested, roots[:-1])
    node, depth, starts = _laid_out(yes, no, roots)
    is_leaf = yes[node] < 0
    is_rule = ~is_leaf | np.append(True, is_leaf[:-1])  # a leaf may be its parent's outcome
    splits, leaves = node[~is_leaf], node[is_leaf]
    pairs = np.column_stack([splits, tested.guard[splits]])
    tests, n_tests = tested.tests[pairs[pairs >= 0]], np.zeros(len(node), np.int32)
    n_tests[~is_leaf] = 1 + (pairs[:, 1] >= 0)
    if tests.is_cut.all():
        tests = replace(tests, operands=())  # so that no block need be searched for its own
    values = finite(nodes.values[leaves])[:, None] + 0.0
    counts = finite(nodes.counts.take(leaves, axis=0))
    if (counts < 0).any():  # of negative row weights
        counts = counts[:, :0]
    starts = np.append(0, np.cumsum(is_rule))[starts]
    blocks = blocks_of(yields, depth[is_rule], n_tests[is_rule], tests, values, counts, starts)
    return [part.add(name, block) for name, block in zip(names, blocks, strict=True)]


def _joined(trees: Sequence[ArrayTree], roots: np.ndarray, n_features: int) -> ArrayTree:
    """Concatenate the trees, and validate their structure, since a file may be damaged."""
    *fields, sets = zip(*trees)
    sizes = np.diff(roots)
    if not sizes.all() or any(list(map(len, field)) != sizes.tolist() for field in fields):
        raise _damaged("the lists of a tree are empty or differ in length")
    left, right, feature, limit, gap_left, values, counts = map(np.concatenate, fields)
    inner = left >= 0
    start, size = np.repeat(roots[:-1], sizes), np.repeat(sizes, sizes)
    if (inner & ((left < 1) | (right < 1) | (left >= size) | (right >= size))).any():
        raise _damaged("a node has a child that does not exist")
    left, right = np.where(inner, left + start, -1), np.where(inner, right + start, -1)
    if np.bincount(np.concatenate([left[inner], right[inner]])).max(initial=0) > 1:
        raise _damaged("a node has two parents")
    if (inner & ((feature < 0) | (feature >= n_features))).any():
        raise _damaged("a node tests a column that does not exist")
    codes = {root + n: own[n] for root, own in zip(roots.tolist(), sets) for n in own}
    return ArrayTree(left, right, feature, limit, gap_left.astype(bool), values, counts, codes)


def _damaged(why: str) -> UnsupportedError:
    return UnsupportedError(f"the model is damaged: {why}; save it again from its library")


def _branches(nodes: ArrayTree, tested: SplitTests, roots: np.ndarray) -> tuple[np.ndarray, ...]:
    """Where each node leads if its test holds and if not, and the roots.

    A split whose test no row can pass is left out.
    """
    yes = np.where(tested.is_left, nodes.left, nodes.right)
    no = np.where(tested.is_left, nodes.right, nodes.left)
    idle = np.flatnonzero(tested.never)
    stand_in = np.append(np.arange(len(yes)), -1)
    stand_in[idle] = no[idle]
    for _ in range(len(idle).bit_length()):
        stand_in[idle] = stand_in[stand_in[idle]]
    return stand_in[yes], stand_in[no], stand_in[roots]


def _laid_out(yes: np.ndarray, no: np.ndarray, roots: np.ndarray) -> tuple[np.ndarray, ...]:
    """The nodes in the order of the text, their depths, and each tree's start, and one more."""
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
    return node, depth, starts


def tree_sums(
    part: DraftPart,
    features: Sequence[Feature],
    trees: Sequence[ArrayTree],
    starts: Sequence[float] | np.ndarray,
    groups: Sequence[int] | None = None,
) -> list[Expression]:
    """Each start, plus the trees of its group in order. By default the groups take turns."""
    check_width(part, len(starts))
    groups = [index % len(starts) for index in range(len(trees))] if groups is None else groups
    counts, names = [0] * len(starts), []
    for group in groups:
        counts[group] += 1
        names.append(f"tree_{counts[group]}" + (f"_{part.label(group)}" if counts[1:] else ""))
    terms: list[list[Expression]] = [[Number(s)] if s else [] for s in finite(starts).tolist()]
    for group, block in zip(groups, add_trees(part, features, trees, names)):
        terms[group].append(block)
    return [sum_of(own or [Number(0.0)]) for own in terms]


def check_width(part: DraftPart, n_sums: int) -> None:
    """A regressor has one sum, and a classifier one for each class, or one between two."""
    n_classes = len(part.slots)
    if n_sums != (n_classes or 1) and (n_sums, n_classes) != (1, 2):
        raise UnsupportedError(
            f"the model gives {n_sums} outputs for a row, and a rule file gives one; "
            "fit and import a model for each output"
        )
    if n_classes == 1:
        raise UnsupportedError("the model was fitted on one class, so it has nothing to decide")


def set_bits(words: np.ndarray) -> np.ndarray:
    """The members of a set that is stored as 32-bit words, lowest bit first."""
    return np.flatnonzero(np.unpackbits(np.array(words, "<u4").view(np.uint8), bitorder="little"))
