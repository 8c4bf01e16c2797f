"""List the pairs of a node and a column that a level asks about."""

from typing import NamedTuple

import numpy as np

from rulekit.kernels import lean_kernel
from rulekit.learners.trees.splits import NO_COLUMN, offsets


class Pairs(NamedTuple):
    """Column by column, so that each one's codes stay in the cache, the ordered ones first."""

    node: np.ndarray
    column: np.ndarray
    n_ordered: int
    place: np.ndarray  # of each pair as it was given, or -1 for NO_COLUMN


def pair_up(nodes: np.ndarray, columns: np.ndarray, is_nominal: np.ndarray) -> Pairs:
    """`columns` has a row for each node."""
    columns = np.array(columns, order="C")
    sizes = np.bincount(columns.ravel() - NO_COLUMN, minlength=len(is_nominal) + 1)[1:]
    ordered, nominal = offsets(sizes * ~is_nominal), offsets(sizes * is_nominal)
    first = np.where(is_nominal, ordered[-1] + nominal[:-1], ordered[:-1])
    node, column = np.empty((2, ordered[-1] + nominal[-1]), np.int32)
    pairs = Pairs(node, column, int(ordered[-1]), np.empty(columns.shape, np.intp))
    _deal(nodes, columns, first, pairs)
    return pairs


@lean_kernel
def _deal(nodes: np.ndarray, columns: np.ndarray, first: np.ndarray, out: Pairs) -> None:
    for i in range(len(nodes)):
        for j in range(columns.shape[1]):
            column, at = columns[i, j], -1
            if column != NO_COLUMN:
                at = first[column]
                out.node[at], out.column[at], first[column] = nodes[i], column, at + 1
            out.place[i, j] = at
