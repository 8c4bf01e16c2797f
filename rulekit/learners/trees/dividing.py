"""Kernels that move the rows of a node on to its children."""

import numpy as np

from rulekit.kernels import lean_kernel
from rulekit.learners.trees.counting import Level, Rows
from rulekit.learners.trees.routing import branch_of
from rulekit.learners.trees.splits import GAP, Splits, signed


@lean_kernel
def send(
    rows: Rows,
    level: Level,
    splits: Splits,
    part: tuple[int, int],
    is_nominal: np.ndarray,
    first_child: np.ndarray,
    taken: np.ndarray,
    totals: np.ndarray,
    sizes: np.ndarray,
    by_code: np.ndarray,
) -> None:
    """At some of the splits, note each row's branch, and add up each child's totals and size."""
    for s in range(part[0], part[1]):
        node, column = splits.node[s], splits.column[s]
        root, first_key, stop_key = level.root[node], splits.first_key[s], splits.first_key[s + 1]
        # Searching the keys is general but slow, so the two usual kinds of split avoid it.
        is_listed = is_nominal[column] and rows.n_codes[column] <= len(by_code)
        is_cut = not is_nominal[column] and stop_key - first_key == 3
        for key in range(first_key, stop_key - 1 if is_listed else 0):
            by_code[splits.key[key]] = splits.branch[key]
        at_gap, below = splits.branch[first_key], splits.branch[first_key + 1]
        cut, codes, first = splits.key[first_key + 1], rows.codes[column], first_child[s]
        for i in range(level.start[node], level.stop[node]):
            row = level.lists[0, i]
            if is_cut:
                branch = signed(at_gap) if codes[row] == GAP else below + (codes[row] > cut)
            elif is_listed:
                branch = signed(by_code[codes[row]])
            else:
                branch = branch_of(splits, first_key, stop_key, is_nominal[column], codes[row])
            taken[root, row] = branch
            child = np.uint64(first + branch)
            weight = rows.weights[root, row] if rows.weights.shape[1] else 1.0
            sizes[child] += 1
            totals[child, rows.label[row]] += weight
            if len(rows.target):
                totals[child, 1] += weight * rows.target[row]


@lean_kernel
def partition(
    lists: np.ndarray, children: Level, first_child: np.ndarray, taken: np.ndarray, work: np.ndarray
) -> None:
    """Turn each parent's run of these lists into its children's runs, and keep their order."""
    for s in range(len(first_child) - 1):
        first, last = first_child[s], first_child[s + 1] - 1
        start, branches = children.start[first], taken[children.root[first]]
        for own in range(len(lists)):
            run = lists[own, start : children.stop[last]]
            n, moved = len(run), np.uint64(0)
            if last == first + 1:
                # Write each row to both sides and advance one, so that nothing is mispredicted.
                kept = np.uint64(0)
                for i in range(n):
                    row = run[i]
                    right = np.uint64(branches[row])
                    run[kept], work[moved] = row, row
                    kept += np.uint64(1) - right
                    moved += right
            else:
                places, moved = work[n:], np.uint64(n)
                for child in range(first, last + 1):
                    places[child - first] = children.start[child] - start
                for i in range(n):
                    branch = branches[run[i]]
                    work[places[branch]] = run[i]
                    places[branch] += 1
            rest = run[n - signed(moved) :]
            for i in range(len(rest)):
                rest[i] = work[i]
