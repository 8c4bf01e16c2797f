"""Send rows down a tree by their codes."""

import numpy as np

from rulekit.kernels import inlined, lean_kernel
from rulekit.learners.trees.counter import Schema
from rulekit.learners.trees.splits import Splits
from rulekit.learners.trees.tree import LEAF, Tree

_ABREAST = 128  # rows that descend together, so that their reads from memory overlap


def descend(tree: Tree, codes: np.ndarray, rows: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """The leaf that each row reaches from the node given for it."""
    nodes = nodes.astype(np.uint32)
    rows = rows.astype(np.uint32, copy=False)
    nominal, work = tree.schema.is_nominal, np.empty((2, _ABREAST), np.uint32)
    _descend(tree.split, tree.splits, tree.first_child, nominal, codes, rows, nodes, work)
    return nodes


def branches_of(splits: Splits, schema: Schema, which: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The branch that each code takes at the split given for it."""
    branches = np.empty(len(codes), np.int64)
    _look_up(splits, schema.is_nominal, which.astype(np.int64), codes.astype(np.uint32), branches)
    return branches


@inlined
def branch_of(splits: Splits, first_key: int, stop_key: int, is_nominal: bool, code: int) -> int:
    at, left = np.uint64(first_key), np.uint64(stop_key - first_key)
    while left > np.uint64(1):
        half = left >> np.uint64(1)
        at += half * np.uint64(splits.key[at + half - np.uint64(1)] < code)
        left -= half
    if is_nominal and splits.key[at] != code:
        at = np.uint64(stop_key - 1)
    return splits.branch[at]


@lean_kernel
def _look_up(
    splits: Splits, is_nominal: np.ndarray, which: np.ndarray, codes: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(codes)):
        first_key, stop_key = splits.first_key[which[i]], splits.first_key[which[i] + 1]
        nominal = is_nominal[splits.column[which[i]]]
        out[i] = branch_of(splits, first_key, stop_key, nominal, codes[i])


@lean_kernel
def _descend(
    split: np.ndarray,
    splits: Splits,
    first_child: np.ndarray,
    is_nominal: np.ndarray,
    codes: np.ndarray,
    rows: np.ndarray,
    nodes: np.ndarray,
    work: np.ndarray,
) -> None:
    waiting, fetched = work[0], work[1]
    n_waiting = started = 0
    while n_waiting or started < len(rows):
        while n_waiting < len(waiting) and started < len(rows):
            waiting[n_waiting] = started
            n_waiting += split[nodes[started]] != LEAF
            started += 1
        for place in range(n_waiting):
            i = waiting[place]
            fetched[place] = codes[np.uint32(splits.column[np.uint32(split[nodes[i]])]), rows[i]]
        still = 0
        for place in range(n_waiting):
            i = waiting[place]
            s = np.uint32(split[nodes[i]])
            column = np.uint32(splits.column[s])
            first_key, stop_key = splits.first_key[s], splits.first_key[s + np.uint32(1)]
            branch = branch_of(splits, first_key, stop_key, is_nominal[column], fetched[place])
            nodes[i] = first_child[s] + branch
            waiting[np.uint64(still)] = i
            still += split[nodes[i]] != LEAF
        n_waiting = still
