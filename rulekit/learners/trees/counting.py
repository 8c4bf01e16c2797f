"""Kernels that tally the rows of a node, and move them on to its children."""

from typing import NamedTuple

import numpy as np

from rulekit.kernels import helper, kernel
from rulekit.learners.trees.routing import branch_of
from rulekit.learners.trees.splits import Splits, Tallies

BATCH = 1 << 17  # entries; the tallies of a batch are scored while they are still in the cache


class Rows(NamedTuple):
    codes: np.ndarray  # uint32 (columns, rows)
    n_codes: np.ndarray  # int64 per column
    label: np.ndarray  # uint16 per row
    target: np.ndarray  # float64 per row; empty for a classifier
    weights: np.ndarray  # float64 (roots, rows), or (roots, 0) if every weight is 1
    width: int  # of a node's totals


class Level(NamedTuple):
    """Each list holds the rows of every node as one run. List 0 keeps them in the table's order,
    and each other list in the order of one column."""

    lists: np.ndarray  # uint32 (lists, the rows of all roots)
    list_of: np.ndarray  # int32 per column: its own list, or 0
    start: np.ndarray  # uint32 per node
    stop: np.ndarray
    root: np.ndarray  # uint32 per node


@kernel
def tally(rows: Rows, level: Level, out: Tallies, cells: np.ndarray, work: np.ndarray) -> int:
    """Fill one batch of the tallies that `out` names, and return how many that is.

    `cells` is zero before and after. `work` has four places for each row.
    """
    used = np.int64(0)
    for t in range(len(out.node)):
        node, column = out.node[t], out.column[t]
        own_list = level.list_of[column]
        members = level.lists[own_list, level.start[node] : level.stop[node]]
        n_cells = rows.n_codes[column] * rows.width
        by_cells = n_cells <= min(len(cells), len(members) * (1 if own_list else 4))
        if t and used + (n_cells if by_cells else len(members)) > BATCH:
            return t
        codes, weights = rows.codes[column], rows.weights[level.root[node]]
        if by_cells:
            members = level.lists[0, level.start[node] : level.stop[node]]
            used = _add_up(rows, codes, weights, members, cells[:n_cells], out, used)
        else:
            if not own_list:
                n = len(members)
                _sort(members, codes, rows.n_codes[column], work[:n], work[n:])
                members = work[:n]
            used = _copy_out(rows, codes, weights, members, out, used)
        out.first[t + 1] = used
    return len(out.node)


@helper
def _add_up(
    rows: Rows,
    codes: np.ndarray,
    weights: np.ndarray,
    members: np.ndarray,
    cells: np.ndarray,
    out: Tallies,
    used: int,
) -> int:
    """One entry for each code and class that occurs."""
    width, is_regression = np.uint32(rows.width), len(rows.target) > 0
    for i in range(len(members)):
        row = members[i]
        weight = weights[row] if len(weights) else 1.0
        cell = codes[row] * width + rows.label[row]
        cells[cell] += weight
        if is_regression:
            cells[cell + np.uint32(1)] += weight * rows.target[row]
    at = np.uint64(used)
    for code in range(len(cells) // width):
        first = np.uint64(code * width)
        if is_regression:
            out.amount[at] = cells[first + np.uint64(1)]
            cells[first + np.uint64(1)] = 0.0
        for label in range(width):
            weight = cells[first + np.uint64(label)]
            cells[first + np.uint64(label)] = 0.0
            out.code[at], out.label[at], out.weight[at] = code, label, weight
            at += np.uint64(weight > 0)
    return int(np.int64(at))


@helper
def _copy_out(
    rows: Rows, codes: np.ndarray, weights: np.ndarray, members: np.ndarray, out: Tallies, used: int
) -> int:
    """One entry for each row."""
    for i in range(len(members)):
        row, at = members[i], np.uint64(used + i)
        weight = weights[row] if len(weights) else 1.0
        out.code[at], out.weight[at] = codes[row], weight
        if len(rows.target):
            out.amount[at] = weight * rows.target[row]
        else:
            out.label[at] = rows.label[row]
    return used + len(members)


@helper
def _sort(
    members: np.ndarray, codes: np.ndarray, n_codes: int, ordered: np.ndarray, work: np.ndarray
) -> None:
    """Put some rows in the order of their codes, by a radix sort whose digits suit their number."""
    n = len(members)
    spare, places = work[:n], work[n:]
    if n <= 16:
        for i in range(n):
            row, rank = members[i], 0
            for j in range(n):
                rank += codes[members[j]] < codes[row] + (j < i)
            ordered[rank] = row
        return
    bits, widest = 1, 1
    while n_codes > 1 << bits:
        bits += 1
    while n >= 1 << widest:
        widest += 1
    n_passes = (bits + widest - 1) // widest
    digit = (bits + n_passes - 1) // n_passes
    mask = np.uint32((1 << digit) - 1)
    if n_passes % 2 == 0:
        ordered, spare = spare, ordered
    for done in range(n_passes):
        shift = np.uint32(done * digit)
        for bucket in range(1 << digit):
            places[bucket] = 0
        for i in range(n):
            places[(codes[members[i]] >> shift) & mask] += 1
        total = 0
        for bucket in range(1 << digit):
            total, places[bucket] = total + places[bucket], total
        for i in range(n):
            place = (codes[members[i]] >> shift) & mask
            ordered[places[place]] = members[i]
            places[place] += 1
        members, ordered, spare = ordered, spare, ordered


@kernel
def fill_lists(rows: Rows, level: Level, columns: np.ndarray, work: np.ndarray) -> None:
    """Sort the rows of each root into the lists of these columns."""
    for column in columns:
        for node in range(len(level.start)):
            start, stop = level.start[node], level.stop[node]
            members = level.lists[0, start:stop]
            ordered = level.lists[level.list_of[column], start:stop]
            _sort(members, rows.codes[column], rows.n_codes[column], ordered, work)


@kernel
def send(
    rows: Rows,
    level: Level,
    splits: Splits,
    is_nominal: np.ndarray,
    first_child: np.ndarray,
    taken: np.ndarray,
    totals: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Note the branch that each row takes, and add up the totals and the size of each child."""
    for s in range(len(splits.node)):
        node, column = splits.node[s], splits.column[s]
        codes, weights = rows.codes[column], rows.weights[level.root[node]]
        branches = taken[level.root[node]]
        first_key, last_key = splits.first_key[s], splits.first_key[s + 1]
        for i in range(level.start[node], level.stop[node]):
            row = level.lists[0, i]
            branch = branch_of(splits, first_key, last_key, is_nominal[column], codes[row])
            branches[row] = branch
            child = np.uint64(first_child[s] + branch)
            weight = weights[row] if len(weights) else 1.0
            sizes[child] += 1
            totals[child, rows.label[row]] += weight
            if len(rows.target):
                totals[child, 1] += weight * rows.target[row]


@kernel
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
            rest = run[n - np.int64(moved) :]
            for i in range(len(rest)):
                rest[i] = work[i]
