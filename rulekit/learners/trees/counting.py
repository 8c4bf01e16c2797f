"""Kernels that tally the rows of a node."""

from typing import NamedTuple

import numpy as np

from rulekit.kernels import helper, lean_kernel
from rulekit.learners.trees.splits import Tallies, signed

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


@lean_kernel
def tally(rows: Rows, level: Level, out: Tallies, cells: np.ndarray, work: np.ndarray) -> int:
    """Fill one batch of the tallies that `out` names, and return how many that is.

    `cells` is zero before and after. `work` has two places for each row.
    """
    # Entries are first listed as rows. Those of one column and root are then looked up in one long
    # loop, in which the reads from memory overlap however small the nodes are.
    used = looked_up = signed(0)
    listed_column = listed_root = done = signed(0)
    for t in range(len(out.node) + 1):
        is_over = t == len(out.node)
        node, column = np.uint32(out.node[t - is_over]), np.uint32(out.column[t - is_over])
        own_list, start, root = level.list_of[column], level.start[node], level.root[node]
        n, n_cells = signed(level.stop[node] - start), rows.n_codes[column] * rows.width
        by_cells = n_cells <= min(len(cells), n if own_list else 4 * n)
        is_over |= t > 0 and used + (n_cells if by_cells else n) > BATCH
        if is_over or by_cells or column != listed_column or root != listed_root:
            if looked_up < used:
                _look_up(rows, listed_column, listed_root, out, looked_up, used)
            looked_up, listed_column, listed_root = used, signed(column), signed(root)
        if is_over:
            break
        if by_cells:
            members, weights = level.lists[0, start : start + n], rows.weights[root]
            used = _add_up(rows, rows.codes[column], weights, members, cells, n_cells, out, used)
            looked_up = used
        elif own_list:
            for i in range(n):
                out.code[np.uint64(used + i)] = level.lists[
                    np.uint32(own_list), np.uint64(start + i)
                ]
            used += n
        else:
            members, codes = level.lists[0, start : start + n], rows.codes[column]
            _sort(members, codes, rows.n_codes[column], out.code[used : used + n], work)
            used += n
        done = t + 1
        out.first[done] = used
    return done


@helper
def _add_up(
    rows: Rows,
    codes: np.ndarray,
    weights: np.ndarray,
    members: np.ndarray,
    cells: np.ndarray,
    n_cells: int,
    out: Tallies,
    used: int,
) -> int:
    """One entry for each code and class that occurs."""
    width, is_regression = np.uint32(rows.width), len(rows.target) > 0
    # Rows of one cell would wait for each other's sums, so a large node uses four sets in turn.
    is_large = 16 * n_cells < min(len(members), len(cells))
    stride = np.uint64(n_cells if is_large else 0)
    for i in range(len(members)):
        row = members[i]
        weight = weights[row] if len(weights) else 1.0
        cell = codes[row] * width + rows.label[row] + np.uint64(i & 3) * stride
        cells[cell] += weight
        if is_regression:
            cells[cell + np.uint64(1)] += weight * rows.target[row]
    for cell in range(4 * n_cells - 1, n_cells - 1 if is_large else 4 * n_cells, -1):
        cells[cell - n_cells] += cells[cell]
        cells[cell] = 0.0
    at = np.uint64(used)
    for code in range(n_cells // width):
        first = np.uint64(code * width)
        if is_regression:
            out.amount[at] = cells[first + np.uint64(1)]
            cells[first + np.uint64(1)] = 0.0
        for label in range(width):
            weight = cells[first + np.uint64(label)]
            cells[first + np.uint64(label)] = 0.0
            out.code[at], out.label[at], out.weight[at] = code, label, weight
            at += np.uint64(weight > 0)
    return signed(at)


@helper
def _look_up(rows: Rows, column: int, root: int, out: Tallies, start: int, stop: int) -> None:
    """Make an entry of each row that is listed in place of these entries' codes."""
    codes, weights = rows.codes[column], rows.weights[root]
    for i in range(stop - start):
        at = np.uint64(start + i)
        row = out.code[at]
        weight = weights[row] if len(weights) else 1.0
        out.code[at], out.weight[at] = codes[row], weight
        if len(rows.target):
            out.amount[at] = weight * rows.target[row]
        else:
            out.label[at] = rows.label[row]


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
    while n >= 1 << widest and len(places) >= 2 << widest:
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


@lean_kernel
def fill_lists(rows: Rows, level: Level, columns: np.ndarray, work: np.ndarray) -> None:
    """Sort the rows of each root into the lists of these columns."""
    for column in columns:
        for node in range(len(level.start)):
            start, stop = level.start[node], level.stop[node]
            members = level.lists[0, start:stop]
            ordered = level.lists[level.list_of[column], start:stop]
            _sort(members, rows.codes[column], rows.n_codes[column], ordered, work)
