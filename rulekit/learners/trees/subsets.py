"""Score the best split of a nominal column's values into two sets. A gap is one more value."""

import numpy as np

from rulekit.kernels import helper, lean_kernel
from rulekit.learners.trees.impurity import (
    ENTROPY,
    NO_CUT,
    Scoring,
    best_cut,
    floor_of,
    load_totals,
    put_key,
    xlogx,
)
from rulekit.learners.trees.splits import GAP, LARGEST, LAST, TIE, Splits, Tallies, signed
from rulekit.learners.trees.values import Values, list_values, order_values

# With three classes or more, every pair of sets is tried up to this many values.
MAX_EXHAUSTIVE = 8


def score_subsets(how: Scoring, totals: np.ndarray, tallies: Tallies) -> Splits:
    out = Splits.blank(tallies, tallies.room_for_values)
    values = Values.room_for(tallies, totals.shape[1])
    entries = (np.empty(min(len(array), len(values.first)), array.dtype) for array in tallies[3:])
    ordered = Tallies._make((*tallies[:3], *entries))
    _score_subsets(tallies, totals, how, out, values, ordered, np.empty((3, totals.shape[1])))
    return out.trimmed()


@lean_kernel
def _score_subsets(
    tallies: Tallies,
    totals: np.ndarray,
    how: Scoring,
    out: Splits,
    values: Values,
    ordered: Tallies,
    work: np.ndarray,
) -> None:
    for t in range(len(tallies.node)):
        out.first_key[t + 1] = used = signed(out.first_key[t])
        start, stop = signed(tallies.first[t]), signed(tallies.first[t + 1])
        if tallies.code[start] == tallies.code[stop - 1]:
            continue
        weight = load_totals(totals, tallies.node[t], how.criterion, work[0])
        n = list_values(tallies, start, stop, values)
        if totals.shape[1] > 2 and n <= MAX_EXHAUSTIVE:
            gain = _try_all(tallies, values, n, weight, how, work)
        else:
            order_values(tallies, values, n, work[0])
            _reorder(tallies, values, n, ordered)
            gain, at, _ = best_cut(ordered, signed(0), stop - start, weight, how.least, how, work)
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
def _reorder(tallies: Tallies, values: Values, n: int, ordered: Tallies) -> None:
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
def _try_all(
    tallies: Tallies, values: Values, n: int, weight: float, how: Scoring, work: np.ndarray
) -> float:
    """Visit every set without the last value, moving one value at a time, as in a Gray code."""
    totals, counts = work[0], work[1]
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
            gain = _purity(totals, counts, left, weight, how) - before
            if gain > best + TIE * weight:
                best, best_set = gain, chosen
    for v in range(n):
        values.group[v] = best_set >> v & 1
    return best


@helper
def _purity(
    totals: np.ndarray, counts: np.ndarray, left: float, weight: float, how: Scoring
) -> float:
    """Minus the weighted impurity of two sides, but for a constant. `counts` are on the left."""
    on_left = on_right = 0.0
    if how.criterion == ENTROPY:
        for k in range(len(totals)):
            on_left += xlogx(counts[k], how.table)
            on_right += xlogx(totals[k] - counts[k], how.table)
        return on_left + on_right - xlogx(left, how.table) - xlogx(weight - left, how.table)
    for k in range(len(totals)):
        on_left += counts[k] * counts[k]
        on_right += (totals[k] - counts[k]) * (totals[k] - counts[k])
    return (on_left / left if left else 0.0) + on_right / (weight - left)
