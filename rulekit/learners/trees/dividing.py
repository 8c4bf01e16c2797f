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
        members, branches = level.lists[0, level.start[node] : level.stop[node]], taken[root]
        if is_cut:
            for i in range(len(members)):
                code = codes[members[i]]
                branches[members[i]] = at_gap if code == GAP else below + (code > cut)
        elif is_listed:
            for i in range(len(members)):
                branches[members[i]] = by_code[codes[members[i]]]
        else:
            for i in range(len(members)):
                code = codes[members[i]]
                branches[members[i]] = branch_of(
                    splits, first_key, stop_key, is_nominal[column], code
                )
        weights, own_totals, own_sizes = rows.weights[root], totals[first:], sizes[first:]
        for i in range(len(members)):
            row = members[i]
            weight = weights[row] if len(weights) else 1.0
            own_sizes[branches[row]] += 1
            own_totals[branches[row], rows.label[row]] += weight
            if len(rows.target):
                own_totals[branches[row], 1] += weight * rows.target[row]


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
