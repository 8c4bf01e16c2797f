"""Find a column's best split by impurity: a cut, a branch for each value, or two sets of values."""

import math
from typing import NamedTuple

import numpy as np

from rulekit.kernels import helper, inlined, lean_kernel
from rulekit.learners.trees.counter import Counter
from rulekit.learners.trees.splits import (
    GAP,
    LARGEST,
    LAST,
    TIE,
    UNDECIDED,
    Entries,
    Splits,
    Tallies,
    signed,
    x_log_x,
)

ENTROPY, GINI, VARIANCE, CHI_SQUARE = range(4)
NO_CUT = -1
MAX_EXHAUSTIVE = 8  # with three classes or more, every pair of sets is tried up to this many values

_CRITERIA = {"entropy": ENTROPY, "gini": GINI, "chi-square": CHI_SQUARE}
_MAX_TABLE = 1 << 21
_MOST_ASKED = 25.0  # C4.5's cap on the weight that `least_share` asks for
_POWER_STEPS = 8

Cut = tuple[float, int, float]  # the fall in weighted impurity, the last entry, the weight up to it


class Scoring(NamedTuple):
    criterion: int
    least: float  # the least weight in a branch
    table: np.ndarray  # x log x for the first whole numbers, if every weight is whole
    gaps_apart: bool = False  # score the known values alone, and discount the gain, as C4.5 does
    cut_penalty: bool = False
    least_share: float = 0.0  # at a cut, of the node's weight per class; it asks for 25 at most
    alpha: float = 1.0  # CHAID merges values while their p-value is above this
    bonferroni: bool = False
    in_order: bool = False  # only neighbours merge, and the gaps with any


def scoring_for(counter: Counter, roots: np.ndarray, criterion: str, least: float) -> Scoring:
    number = VARIANCE if counter.schema.is_regression else _CRITERIA[criterion]
    size = roots.sum(axis=1).max() + 1 if counter.is_whole and number == ENTROPY else 0
    return Scoring(number, float(least), x_log_x(np.arange(min(size, _MAX_TABLE), dtype=float)))


@inlined
def xlogx(x: float, table: np.ndarray) -> float:
    """An integer must be within the table."""
    if isinstance(x, int):
        return table[np.uint64(x)]
    if x < len(table):
        return table[np.uint32(np.int32(x))] if len(table) else 0.0
    return x * math.log2(x) if x > 0 else 0.0


@inlined
def put_key(out: Splits, at: int, key: int, branch: int) -> int:
    """Write one key of a split, and return the place of the next."""
    out.key[at], out.branch[at] = key, branch
    return at + 1


@inlined
def load_totals(
    tallies: Tallies, t: int, totals: np.ndarray, gaps_apart: bool, into: np.ndarray
) -> tuple[float, float, int]:
    """Copy the totals of a tally's node, less the rows with a gap if those are kept apart.

    Return the node's weight, the weight left out, and the first entry that is no gap.
    """
    weight, gaps, known = 0.0, 0.0, signed(tallies.first[t])
    for k in range(len(into)):
        into[k] = totals[tallies.node[t], k]
        weight += into[k]
    while tallies.code[known] == GAP:
        if gaps_apart:
            into[tallies.label[known]] -= tallies.weight[known]
            gaps += tallies.weight[known]
        known += 1
    return into[0] if len(tallies.amount) else weight, gaps, known


@inlined
def entries_of(tallies: Tallies, t: int, out: Splits) -> tuple[int, int]:
    """Start on a tally, which has no keys so far, and return the range of its entries."""
    out.first_key[t + 1] = out.first_key[t]
    return signed(tallies.first[t]), signed(tallies.first[t + 1])


@inlined
def floor_of(least: float, weight: float) -> float:
    """The least weight in a branch, with an allowance for rounding in sums of weights."""
    return max(least - weight * 1e-12, weight * 1e-12)


@inlined
def _entropy_cut(
    entries: Entries,
    weight: float,
    least: float,
    table: np.ndarray,
    work: np.ndarray,
    counts: np.ndarray,
) -> Cut:
    """`best_cut` by entropy. It adds up weights in `counts`, which is `work` in some type."""
    code, label, weights = entries
    on_left, terms, in_all, number = counts[1], work[2], counts[3], counts.dtype.type
    for k in range(len(terms)):
        on_left[k], in_all[k], terms[k] = 0, work[0, k], xlogx(work[0, k], table)
    purity, tie, whole, left = xlogx(weight, table), TIE * weight, number(weight), number(0)
    best, at, best_left = -np.inf, NO_CUT, 0.0
    for i in range(len(code) - 1):
        k, w = label[i], number(weights[i])
        left += w
        on_left[k] = moved = on_left[k] + w
        term = xlogx(moved, table) + xlogx(in_all[k] - moved, table)
        purity += term - terms[k]
        terms[k] = term
        if code[i] != code[i + 1]:
            gain = purity - xlogx(left, table) - xlogx(whole - left, table)
            if gain > best + tie and least <= left <= weight - least:
                best, at, best_left = gain, i, float(left)
    return best, at, best_left


@inlined
def best_cut(
    tallies: Tallies, start: int, stop: int, weight: float, how: Scoring, work: np.ndarray
) -> Cut:
    """The best entry to cut after.

    `work` has four rows, and the first holds the totals to divide. Any rows that they count
    beyond these entries stay on the right.
    """
    entries = tallies.code[start:stop], tallies.label[start:stop], tallies.weight[start:stop]
    (code, label, weights), table = entries, how.table
    least = max(how.least, min(how.least_share * weight / work.shape[1], _MOST_ASKED))
    least = floor_of(least, weight)
    most, tie = weight - least, TIE * weight
    best, at, best_left, left = -np.inf, NO_CUT, 0.0, 0.0
    if how.criterion == ENTROPY and weight < len(table):
        # Whole weights are counted in integers, which pass through memory much faster.
        best, at, best_left = _entropy_cut(entries, weight, least, table, work, work.view(np.int64))
    elif how.criterion == ENTROPY:
        best, at, best_left = _entropy_cut(entries, weight, least, table, work, work)
    elif how.criterion == GINI:
        left_squares = right_squares = 0.0
        for k in range(work.shape[1]):
            work[1, k] = 0.0
            right_squares += work[0, k] * work[0, k]
        before = right_squares / weight
        for i in range(len(code) - 1):
            k, w = label[i], weights[i]
            left += w
            left_squares += w * (2 * work[1, k] + w)
            right_squares -= w * (2 * (work[0, k] - work[1, k]) - w)
            work[1, k] += w
            if code[i] != code[i + 1] and least <= left <= most:
                gain = left_squares / left + right_squares / (weight - left) - before
                if gain > best + tie:
                    best, at, best_left = gain, i, left
    else:
        amounts = tallies.amount[start:stop]
        mean, surplus = work[0, 1] / weight, 0.0
        # Means that differ by less than this differ by rounding alone.
        noise = abs(mean) * min(4e-16 * max(weight, len(code), 16), 1e-9)
        for i in range(len(code) - 1):
            left += weights[i]
            surplus += amounts[i] - mean * weights[i]
            if code[i] != code[i + 1] and least <= left <= most:
                gain = surplus * surplus * weight / (left * (weight - left))
                if gain > best * (1 + TIE) and abs(surplus) > noise * left:
                    best, at, best_left = gain, i, left
    return best, at if at == NO_CUT else start + at, best_left


def score_cuts(how: Scoring, totals: np.ndarray, tallies: Tallies) -> Splits:
    out = Splits.blank(tallies, 3 * len(tallies.node))
    _score_cuts(tallies, totals, how, out, np.empty((4, totals.shape[1])))
    return out.trimmed()


@lean_kernel
def _score_cuts(
    tallies: Tallies, totals: np.ndarray, how: Scoring, out: Splits, work: np.ndarray
) -> None:
    code, table = tallies.code, how.table
    for t in range(len(tallies.node)):
        start, stop = entries_of(tallies, t, out)
        if code[start] == code[stop - 1]:
            continue
        weight, gaps, known = load_totals(tallies, t, totals, how.gaps_apart, work[0])
        # Unless the gaps are kept apart, try them on the right and then on the left.
        gain, at, left, gap_branch = -np.inf, NO_CUT, 0.0, LARGEST
        for attempt in range(1 if how.gaps_apart or known == start else 2):
            found = best_cut(tallies, start if attempt else known, stop, weight - gaps, how, work)
            tie = TIE * (abs(gain) if how.criterion == VARIANCE else weight)
            if found[1] != NO_CUT and (at == NO_CUT or found[0] > gain + tie):
                gain, at, left = found
                if known > start:
                    gap_branch = UNDECIDED if how.gaps_apart else 1 - attempt
        if at == NO_CUT:
            continue

        if how.cut_penalty:
            gain -= math.log2(_count_changes(code[known:stop]))
        out.gain[t], out.n_branches[t] = gain / weight, 2
        if how.gaps_apart:
            parts = xlogx(left, table) + xlogx(weight - gaps - left, table) + xlogx(gaps, table)
            out.spread[t] = (xlogx(weight, table) - parts) / weight
        used = put_key(out, signed(out.first_key[t]), GAP, gap_branch)
        if at >= known:
            out.above[used] = code[at + 1]
            used = put_key(out, used, code[at], 0)
        out.first_key[t + 1] = put_key(out, used, LAST, 1)


@helper
def _count_changes(code: np.ndarray) -> int:
    changes = 0
    for i in range(len(code) - 1):
        changes += code[i] != code[i + 1]
    return changes


def score_values(how: Scoring, totals: np.ndarray, tallies: Tallies) -> Splits:
    out = Splits.blank(tallies, tallies.room_for_values)
    _score_values(tallies, totals, how, out, np.zeros((2, totals.shape[1])))
    return out.trimmed()


@lean_kernel
def _score_values(
    tallies: Tallies, totals: np.ndarray, how: Scoring, out: Splits, work: np.ndarray
) -> None:
    code, label, table = tallies.code, tallies.label, how.table
    known, counts = work[0], work[1]
    for t in range(len(tallies.node)):
        start, stop = entries_of(tallies, t, out)
        if code[start] == code[stop - 1]:
            continue
        weight, gaps, i = load_totals(tallies, t, totals, True, known)
        used = put_key(out, signed(out.first_key[t]), GAP, UNDECIDED if gaps else LARGEST)
        purity = sizes = 0.0
        n_branches = n_large = 0
        while i < stop:
            first, size = i, 0.0
            while i < stop and code[i] == code[first]:
                counts[label[i]] += tallies.weight[i]
                size += tallies.weight[i]
                i += 1
            for j in range(first, i):
                purity += xlogx(counts[label[j]], table)
                counts[label[j]] = 0.0
            sizes += xlogx(size, table)
            used = put_key(out, used, code[first], n_branches)
            n_branches += 1
            n_large += size >= floor_of(how.least, weight)
        if n_large >= 2:
            for k in range(len(known)):
                purity -= xlogx(known[k], table)
            out.gain[t] = (xlogx(weight - gaps, table) - sizes + purity) / weight
            out.spread[t] = (xlogx(weight, table) - sizes - xlogx(gaps, table)) / weight
            out.n_branches[t] = n_branches
            out.first_key[t + 1] = put_key(out, used, LAST, LARGEST)


class NominalValues(NamedTuple):
    """Room for the values of one tally at a time."""

    first: np.ndarray  # each value's first entry, and one more
    size: np.ndarray  # its weight
    key: np.ndarray  # what it is ordered by
    order: np.ndarray
    group: np.ndarray  # where a scorer has put it
    sums: np.ndarray  # for each class: the four rows of `best_cut`, then two of `order_values`

    @classmethod
    def room_for(cls, tallies: Tallies, width: int) -> "NominalValues":
        n = int((tallies.first[1:] - tallies.first[:-1]).max()) + 1
        first, order, group = np.empty((3, n), np.uint32)
        size, key = np.empty((2, n))
        return cls(first, size, key, order, group, np.empty((6, width)))


@helper
def list_values(tallies: Tallies, start: int, stop: int, values: NominalValues) -> int:
    """Find the values among some entries, and return their number."""
    n = 0
    for i in range(start, stop):
        if i == start or tallies.code[i] != tallies.code[i - 1]:
            values.first[n], values.size[n] = i, 0.0
            n += 1
        values.size[n - 1] += tallies.weight[i]
    values.first[n] = stop
    return n


@helper
def order_values(tallies: Tallies, values: NominalValues, n: int, totals: np.ndarray) -> None:
    """Order by the mean, by the share of one of two classes, or by the first principal component
    of the shares of more. The best split into two is a cut in the first two of these orders."""
    axis, turned, is_regression = values.sums[4], values.sums[5], len(tallies.amount) > 0
    for k in range(len(axis)):
        axis[k] = math.sqrt(totals[k] * (k + 1)) * (k % 3 - 0.9) if len(axis) > 2 else k
    for _ in range(_POWER_STEPS if len(axis) > 2 else 1):
        length = weight = centre = 0.0
        for k in range(len(axis)):
            length = max(length, abs(axis[k]))
        for k in range(len(axis)):
            axis[k], turned[k] = axis[k] / max(length, 1e-300), 0.0
        for v in range(n):
            total = 0.0
            for i in range(values.first[v], values.first[v + 1]):
                along = tallies.weight[i] * axis[tallies.label[i]]
                total += tallies.amount[i] if is_regression else along
            values.key[v] = total / values.size[v]
            weight, centre = weight + values.size[v], centre + total
        if len(axis) > 2:
            for v in range(n):
                apart = values.key[v] - centre / weight
                for i in range(values.first[v], values.first[v + 1]):
                    turned[tallies.label[i]] += tallies.weight[i] * apart
            axis, turned = turned, axis
    for v in range(n):
        values.order[v] = v
        if not is_regression:  # so that the order of sums cannot break a tie
            values.key[v] = np.rint(values.key[v] * 1e8)
    _sort_by_key(values.order, values.key, n)


@helper
def _sort_by_key(order: np.ndarray, key: np.ndarray, n: int) -> None:
    """Shell's sort. Of equal keys, the earlier comes first."""
    step = n
    while step > 1:
        step = 1 if step < 12 else (step * 4 // 9) | 1
        for i in range(step, n):
            item, j = order[i], i
            while j >= step:
                other = order[j - step]
                if key[other] < key[item] or (key[other] == key[item] and other < item):
                    break
                order[j] = other
                j -= step
            order[j] = item


def score_subsets(how: Scoring, totals: np.ndarray, tallies: Tallies) -> Splits:
    out = Splits.blank(tallies, tallies.room_for_values)
    values = NominalValues.room_for(tallies, totals.shape[1])
    entries = (np.empty(min(len(array), len(values.first)), array.dtype) for array in tallies[3:])
    ordered = Tallies._make((*tallies[:3], *entries))
    _score_subsets(tallies, totals, how, out, values, ordered)
    return out.trimmed()


@lean_kernel
def _score_subsets(
    tallies: Tallies,
    totals: np.ndarray,
    how: Scoring,
    out: Splits,
    values: NominalValues,
    ordered: Tallies,
) -> None:
    work = values.sums
    for t in range(len(tallies.node)):
        start, stop = entries_of(tallies, t, out)
        if tallies.code[start] == tallies.code[stop - 1]:
            continue
        weight, used = load_totals(tallies, t, totals, False, work[0])[0], signed(out.first_key[t])
        n = list_values(tallies, start, stop, values)
        if totals.shape[1] > 2 and n <= MAX_EXHAUSTIVE:
            gain = _try_all(tallies, values, n, weight, how)
        else:
            order_values(tallies, values, n, work[0])
            _reorder(tallies, values, n, ordered)
            gain, at, _ = best_cut(ordered, signed(0), stop - start, weight, how, work)
            for rank in range(n if at != NO_CUT else 0):
                values.group[values.order[rank]] = rank > ordered.code[at]
        if gain == -np.inf:
            continue
        out.gain[t], out.n_branches[t] = gain / weight, 2
        if tallies.code[start] != GAP:
            used = put_key(out, used, GAP, LARGEST)
        for v in range(n):
            branch = values.group[v] != values.group[0]
            used = put_key(out, used, tallies.code[values.first[v]], branch)
        out.first_key[t + 1] = put_key(out, used, LAST, LARGEST)


@helper
def _reorder(tallies: Tallies, values: NominalValues, n: int, ordered: Tallies) -> None:
    """Copy the entries in the order of their values, with each value's rank as its code."""
    at = 0
    for rank in range(n):
        v = values.order[rank]
        for i in range(values.first[v], values.first[v + 1]):
            ordered.code[at], ordered.label[at] = rank, tallies.label[i]
            ordered.weight[at] = tallies.weight[i]
            if len(tallies.amount):
                ordered.amount[at] = tallies.amount[i]
            at += 1


@helper
def _try_all(tallies: Tallies, values: NominalValues, n: int, weight: float, how: Scoring) -> float:
    """Visit every set without the last value, moving one value at a time, as in a Gray code."""
    totals, counts = values.sums[0], values.sums[1]
    for k in range(len(totals)):
        counts[k] = 0.0
    before = _purity(totals, counts, 0.0, weight, how)
    least, best, best_set, chosen, left = floor_of(how.least, weight), -np.inf, 0, 0, 0.0
    for step in range(1, 1 << (n - 1)):
        v = 0
        while not step >> v & 1:
            v += 1
        chosen ^= 1 << v
        sign = 1.0 if chosen >> v & 1 else -1.0
        left += sign * values.size[v]
        for i in range(values.first[v], values.first[v + 1]):
            counts[tallies.label[i]] += sign * tallies.weight[i]
        if least <= left <= weight - least:
            gain = _purity(totals, counts, left, weight - left, how) - before
            if gain > best + TIE * weight:
                best, best_set = gain, chosen
    for v in range(n):
        values.group[v] = best_set >> v & 1
    return best


@helper
def _purity(
    totals: np.ndarray, counts: np.ndarray, left: float, right: float, how: Scoring
) -> float:
    """Minus the weighted impurity of two sides, but for a constant. `counts` are on the left."""
    on_left = on_right = 0.0
    if how.criterion == ENTROPY:
        for k in range(len(totals)):
            on_left += xlogx(counts[k], how.table)
            on_right += xlogx(totals[k] - counts[k], how.table)
        return on_left + on_right - xlogx(left, how.table) - xlogx(right, how.table)
    for k in range(len(totals)):
        on_left += counts[k] * counts[k]
        on_right += (totals[k] - counts[k]) * (totals[k] - counts[k])
    return (on_left / left if left else 0.0) + on_right / right
