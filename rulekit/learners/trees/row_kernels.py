"""The kernels of `RowCounter`: tally, route and partition rows, and draw random columns."""

from typing import NamedTuple

import numpy as np

from rulekit.kernels import helper, inlined, lean_kernel
from rulekit.learners.trees.splits import GAP, Splits, Tallies, signed
from rulekit.learners.trees.tree import LEAF, Routes

BATCH = 1 << 17  # entries; the tallies of a batch are scored while they are still in the cache
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)

# Each split's first child, and each child's totals and number of rows.
Children = tuple[np.ndarray, np.ndarray, np.ndarray]


class CodedRows(NamedTuple):
    codes: np.ndarray  # uint32 (columns, rows)
    n_codes: np.ndarray  # int64 per column
    is_nominal: np.ndarray  # per column
    label: np.ndarray  # uint16 per row
    target: np.ndarray  # float64 per row; empty for a classifier
    weights: np.ndarray  # uint8 or float64 (roots, rows), or (roots, 0) if every weight is 1
    width: int  # of a node's totals


class NodeRuns(NamedTuple):
    """Each list holds the rows of every node as one run. List 0 keeps them in the table's order,
    and each other list in the order of one column."""

    lists: np.ndarray  # uint32 (lists, the rows of all roots)
    list_of: np.ndarray  # int32 per column: its own list, or 0
    start: np.ndarray  # uint32 per node
    stop: np.ndarray
    root: np.ndarray  # uint32 per node
    taken: np.ndarray  # (roots, rows): each row's latest branch


@lean_kernel
def tally(
    rows: CodedRows, level: NodeRuns, out: Tallies, cells: np.ndarray, work: np.ndarray
) -> int:
    """Fill one batch of the tallies that `out` names, and return how many that is.

    `cells` is zero before and after. `work` has two places for each row, and 32 more.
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
            members = level.lists[0, start : start + n]
            _add_up(rows, signed(column), signed(root), members, cells)
            used = looked_up = _list_cells(cells, n_cells, rows.width, out, used)
        elif own_list:
            members, listed = level.lists[own_list, start : start + n], out.code[used:]
            for i in range(len(members)):
                listed[i] = members[i]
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
    rows: CodedRows, column: int, root: int, members: np.ndarray, cells: np.ndarray
) -> None:
    """Add up some rows in a cell for each code and class."""
    codes, weights, n_cells = (
        rows.codes[column],
        rows.weights[root],
        rows.n_codes[column] * rows.width,
    )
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


@helper
def _list_cells(cells: np.ndarray, n_cells: int, width: int, out: Tallies, used: int) -> int:
    """Move each cell that has weight into an entry."""
    at, is_regression = np.uint64(used), len(out.amount) > 0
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
def _look_up(rows: CodedRows, column: int, root: int, out: Tallies, start: int, stop: int) -> None:
    """Make an entry of each row that is listed in place of these entries' codes."""
    codes, weights = rows.codes[column], rows.weights[root]
    code, label, weight = out.code[start:stop], out.label[start:stop], out.weight[start:stop]
    # One array at a time, so that each has the cache to itself.
    if len(weights):
        for i in range(len(code)):
            weight[i] = weights[code[i]]
    else:
        for i in range(len(code)):
            weight[i] = 1.0
    if len(rows.target):
        amount = out.amount[start:stop]
        for i in range(len(code)):
            amount[i] = weight[i] * rows.target[code[i]]
    else:
        for i in range(len(code)):
            label[i] = rows.label[code[i]]
    for i in range(len(code)):
        code[i] = codes[code[i]]


@helper
def _sort(
    members: np.ndarray, codes: np.ndarray, n_codes: int, ordered: np.ndarray, work: np.ndarray
) -> None:
    """Put some rows in the order of their codes, by a radix sort whose digits suit their number."""
    n = len(members)
    spare, places = work[:n], work[n:]
    if n <= (4 if n_codes <= 32 else 16):
        for i in range(n):
            spare[i] = codes[members[i]]
        for i in range(n):
            rank = 0
            for j in range(n):
                rank += spare[j] < spare[i] + (j < i)
            ordered[rank] = members[i]
        return
    bits, widest = 1, 5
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
def fill_lists(rows: CodedRows, level: NodeRuns, columns: np.ndarray, work: np.ndarray) -> None:
    """Sort the rows of each root into the lists of these columns."""
    for column in columns:
        for node in range(len(level.start)):
            start, stop = level.start[node], level.stop[node]
            members = level.lists[0, start:stop]
            ordered = level.lists[level.list_of[column], start:stop]
            _sort(members, rows.codes[column], rows.n_codes[column], ordered, work)


@lean_kernel
def send(
    rows: CodedRows,
    level: NodeRuns,
    splits: Splits,
    part: tuple[int, int],
    out: Children,
    by_code: np.ndarray,
) -> None:
    """At some of the splits, note each row's branch, and add up each child's totals and size."""
    first_child, totals, sizes = out
    for s in range(part[0], part[1]):
        node, column = splits.node[s], splits.column[s]
        root, first_key, stop_key = level.root[node], splits.first_key[s], splits.first_key[s + 1]
        codes, nominal, first = rows.codes[column], rows.is_nominal[column], first_child[s]
        members, branches = level.lists[0, level.start[node] : level.stop[node]], level.taken[root]
        if nominal and rows.n_codes[column] <= len(by_code):  # quicker than searching the keys
            for key in range(first_key, stop_key - 1):
                by_code[splits.key[key]] = splits.branch[key]
            for row in members:
                branches[row] = by_code[codes[row]]
        else:
            for row in members:
                branches[row] = _branch_of(splits, first_key, stop_key, nominal, codes[row])
        weights, own_totals, own_sizes = rows.weights[root], totals[first:], sizes[first:]
        for row in members:
            branch, weight = branches[row], weights[row] if len(weights) else 1.0
            own_sizes[branch] += 1
            own_totals[branch, rows.label[row]] += weight
            if len(rows.target):
                own_totals[branch, 1] += weight * rows.target[row]


@lean_kernel
def partition(
    lists: np.ndarray, children: NodeRuns, first_child: np.ndarray, work: np.ndarray
) -> None:
    """Turn each parent's run of these lists into its children's runs, and keep their order."""
    for s in range(len(first_child) - 1):
        first, last = first_child[s], first_child[s + 1] - 1
        start, branches = children.start[first], children.taken[children.root[first]]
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


def child_seeds(seeds: np.ndarray, first_child: np.ndarray) -> np.ndarray:
    n_branches = np.diff(first_child)
    branch = np.arange(first_child[-1]) - first_child[:-1].repeat(n_branches)
    mixed = (seeds.repeat(n_branches) + branch.astype(np.uint64) + np.uint64(1)) * _GOLDEN
    return mixed ^ (mixed >> np.uint64(29))


@lean_kernel
def draw(
    codes: np.ndarray,
    level: NodeRuns,
    nodes: np.ndarray,
    seeds: np.ndarray,
    work: np.ndarray,
    drawn: np.ndarray,
) -> None:
    """A node's columns depend only on its seed. The first row of `work` holds the pool."""
    members, pool, swaps = level.lists[0], work[0], work[1]
    for place in range(len(nodes)):
        start, stop = level.start[nodes[place]], level.stop[nodes[place]]
        state, i, n_found = seeds[place], 0, 0
        while i < len(pool) and (i < drawn.shape[1] or not n_found):
            # SplitMix64, by Steele, Lea and Flood
            state += _GOLDEN
            bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            j = swaps[i] = i + (np.int64(bits >> np.uint64(33)) * (len(pool) - i) >> 31)
            pool[i], pool[j] = pool[j], pool[i]
            column = np.uint32(pool[i])
            first = codes[column, members[start]]
            for at in range(start, stop):
                if codes[column, members[at]] != first:
                    drawn[place, n_found] = column
                    n_found += 1
                    break
            i += 1
        for undone in range(i - 1, -1, -1):
            pool[undone], pool[swaps[undone]] = pool[swaps[undone]], pool[undone]


@inlined
def _branch_of(splits: Splits, first_key: int, stop_key: int, is_nominal: bool, code: int) -> int:
    at, left = np.uint64(first_key), np.uint64(stop_key - first_key)
    if left == np.uint64(3):  # a cut, most often
        at += np.uint64(code != GAP) + np.uint64(code > splits.key[at + np.uint64(1)])
        left = np.uint64(1)
    while left > np.uint64(1):
        half = left >> np.uint64(1)
        at += half * np.uint64(splits.key[at + half - np.uint64(1)] < code)
        left -= half
    if is_nominal and splits.key[at] != code:
        at = np.uint64(stop_key - 1)
    return splits.branch[at]


@lean_kernel
def descend(
    table: CodedRows, tree: Routes, rows: np.ndarray, nodes: np.ndarray, work: np.ndarray
) -> None:
    """Move each row from its node to its leaf. Many go together, so that their reads overlap."""
    (split, splits, first_child), codes, is_nominal = tree, table.codes, table.is_nominal
    waiting, at_split, fetched = work[0], work[1], work[2]
    n_waiting = started = np.uint64(0)
    while n_waiting or started < len(rows):
        while n_waiting < len(waiting) and started < len(rows):
            waiting[n_waiting], at_split[n_waiting] = started, split[nodes[started]]
            n_waiting += np.uint64(split[nodes[started]] != LEAF)
            started += np.uint64(1)
        for place in range(n_waiting):
            fetched[place] = codes[np.uint32(splits.column[at_split[place]]), rows[waiting[place]]]
        still = np.uint64(0)
        for place in range(n_waiting):
            i, s = waiting[place], at_split[place]
            nominal = is_nominal[np.uint32(splits.column[s])]
            first_key, stop_key = splits.first_key[s], splits.first_key[s + np.uint32(1)]
            branch = _branch_of(splits, first_key, stop_key, nominal, fetched[place])
            nodes[i] = node = np.uint32(first_child[s] + branch)
            following = split[node]
            waiting[still], at_split[still] = i, following
            still += np.uint64(following != LEAF)
        n_waiting = still
