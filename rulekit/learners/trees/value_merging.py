"""Find a split by merging a column's values pair by pair: C4.5's subsets, and CHAID."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from rulekit.kernels import helper, lean_kernel
from rulekit.learners.trees.split_search import (
    ENTROPY,
    NominalValues,
    Scoring,
    entries_of,
    floor_of,
    list_values,
    load_totals,
    order_values,
    put_key,
    xlogx,
)
from rulekit.learners.trees.splits import (
    GAP,
    LARGEST,
    LAST,
    TIE,
    UNDECIDED,
    Splits,
    Tallies,
    signed,
)
from rulekit.statistics import log_chi_square_tail

# Merging takes cubic time, so more values than this are first pooled with their like.
MAX_GROUPS = 64
_ANY = -1
_log_tail = helper(log_chi_square_tail)


class Groups(NamedTuple):
    """Room for the groups of one tally at a time."""

    counts: np.ndarray  # (groups, classes), with the classes that the node holds first
    size: np.ndarray  # each group's weight; 0 once it has merged into another
    into: np.ndarray  # the group that each is now a part of
    distance: np.ndarray  # [a, b] for a < b; NaN until it is worked out
    place: np.ndarray  # of each class in `counts`
    log_stirling: np.ndarray


def score_merged(how: Scoring, totals: np.ndarray, tallies: Tallies) -> Splits:
    """By chi-square, a gain is minus the natural logarithm of a p-value, which can be tiny."""
    out, width, n = Splits.blank(tallies, tallies.room_for_values), totals.shape[1], MAX_GROUPS + 1
    places = np.empty(n, np.int64), np.empty((n, n)), np.empty(width, np.int64)
    groups = Groups(np.empty((n, width)), np.empty(n), *places, _log_stirling())
    kernel = _merge_by_gain if how.criterion == ENTROPY else _merge_by_chi_square
    kernel(tallies, totals, how, out, NominalValues.room_for(tallies, width), groups)
    return out.trimmed()


@cache
def _log_stirling() -> np.ndarray:
    """[n, k]: the natural logarithm of the number of ways to put n values in k groups."""
    table = np.full((MAX_GROUPS + 2, MAX_GROUPS + 2), -np.inf)
    table[0, 0] = 0.0
    log_k = np.log(np.arange(1, MAX_GROUPS + 2))
    for n in range(1, MAX_GROUPS + 2):
        table[n, 1:] = np.logaddexp(table[n - 1, :-1], log_k + table[n - 1, 1:])
    return table


@helper
def log_groupings(groups: Groups, n_values: int, n_groups: int) -> float:
    """As `_log_stirling`. Beyond the table it is the saddle-point estimate, within a tenth."""
    if n_values < len(groups.log_stirling):
        return groups.log_stirling[n_values, n_groups]
    mean = x = n_values / n_groups
    for _ in range(12):  # Newton's method for x = mean * (1 - exp(-x))
        x -= (x + mean * math.expm1(-x)) / (1 - mean * math.exp(-x))
    ways = math.lgamma(n_values + 1.0) - math.lgamma(n_groups + 1.0) - n_values * math.log(x)
    ways += n_groups * (x + math.log(-math.expm1(-x)))
    return ways - math.log(2 * math.pi * n_values * (1 + x - mean)) / 2


@helper
def form_groups(
    tallies: Tallies, values: NominalValues, n: int, totals: np.ndarray, groups: Groups
) -> tuple[int, int]:
    """Give each value a group of its own if they are few. Return how many groups and classes."""
    n_groups, n_classes = n, 0
    for v in range(n):
        values.group[v] = v
    if n > len(groups.size):
        order_values(tallies, values, n, totals)
        weight, filled = values.size[:n].sum(), 0.0
        n_groups = 0
        for rank in range(n):
            n_groups += filled * MAX_GROUPS >= n_groups * weight and n_groups < MAX_GROUPS
            values.group[values.order[rank]] = n_groups - 1
            filled += values.size[values.order[rank]]
    for k in range(len(totals)):
        groups.place[k] = n_classes
        n_classes += totals[k] > 0
    for g in range(n_groups):
        groups.size[g], groups.into[g] = 0.0, g
        for k in range(n_classes):
            groups.counts[g, k] = 0.0
        for other in range(n_groups):
            groups.distance[g, other] = np.nan
    for v in range(n):
        groups.size[values.group[v]] += values.size[v]
        for i in range(values.first[v], values.first[v + 1]):
            groups.counts[values.group[v], groups.place[tallies.label[i]]] += tallies.weight[i]
    return n_groups, n_classes


@helper
def merge(groups: Groups, n_groups: int, n_classes: int, kept: int, gone: int) -> None:
    groups.size[kept] += groups.size[gone]
    groups.size[gone] = 0.0
    for k in range(n_classes):
        groups.counts[kept, k] += groups.counts[gone, k]
    for g in range(n_groups):
        groups.distance[kept, g] = groups.distance[g, kept] = np.nan
        if groups.into[g] == gone:
            groups.into[g] = kept


@helper
def write_groups(
    tallies: Tallies, values: NominalValues, n: int, into: np.ndarray, out: Splits, t: int
) -> None:
    """Write tally t's split, with branches in the order of their first real values.

    A branch for gaps alone comes first.
    """
    used, n_branches, branch_of = signed(out.first_key[t]), 0, values.order
    has_gaps, shares_gaps = tallies.code[values.first[0]] == GAP, False
    if not has_gaps:
        used = put_key(out, used, GAP, UNDECIDED if values.first[0] > tallies.first[t] else LARGEST)
    for v in range(n):
        branch_of[v] = LAST
        shares_gaps |= has_gaps and v > 0 and into[values.group[v]] == into[values.group[0]]
    for v in range(1 if shares_gaps else 0, n):
        if branch_of[into[values.group[v]]] == LAST:
            branch_of[into[values.group[v]]] = n_branches
            n_branches += 1
    for v in range(n):
        used = put_key(out, used, tallies.code[values.first[v]], branch_of[into[values.group[v]]])
    out.first_key[t + 1], out.n_branches[t] = put_key(out, used, LAST, LARGEST), n_branches


@lean_kernel
def _merge_by_gain(
    tallies: Tallies,
    totals: np.ndarray,
    how: Scoring,
    out: Splits,
    values: NominalValues,
    groups: Groups,
) -> None:
    """Merge the pair that loses least gain, again and again, and keep the best gain ratio seen.

    The gain pays for naming one grouping among all those of its size.
    """
    table, known = how.table, values.sums[0]
    for t in range(len(tallies.node)):
        start, stop = entries_of(tallies, t, out)
        if tallies.code[start] == tallies.code[stop - 1]:
            continue
        weight, gaps, start = load_totals(tallies, t, totals, True, known)
        n = list_values(tallies, start, stop, values)
        n_groups, n_classes = form_groups(tallies, values, n, totals[tallies.node[t]], groups)
        gain = xlogx(weight - gaps, table)
        for k in range(len(known)):
            gain -= xlogx(known[k], table)
        for g in range(n_groups):
            gain -= _entropy(groups, n_classes, g, g, table)

        best, least = -np.inf, floor_of(how.least, weight)
        for n_left in range(n_groups, 1, -1):
            spread, n_large = xlogx(weight, table) - xlogx(gaps, table), 0
            for g in range(n_groups):
                spread -= xlogx(groups.size[g], table)
                n_large += groups.size[g] >= least
            net = gain - log_groupings(groups, n, n_left) / math.log(2)
            if n_large >= 2 and net / spread >= best - TIE:
                best = net / spread
                out.gain[t], out.spread[t] = net / weight, spread / weight
                write_groups(tallies, values, n, groups.into, out, t)
            if n_left > 2:
                kept, gone = _closest(groups, n_groups, n_classes, table, TIE * weight)
                gain -= groups.distance[kept, gone]
                merge(groups, n_groups, n_classes, kept, gone)


@helper
def _closest(
    groups: Groups, n_groups: int, n_classes: int, table: np.ndarray, tie: float
) -> tuple[int, int]:
    lowest, pair = np.inf, (0, 0)
    for a in range(n_groups):
        for b in range(a + 1, n_groups if groups.size[a] else 0):
            if not groups.size[b]:
                continue
            if np.isnan(groups.distance[a, b]):
                apart = _entropy(groups, n_classes, a, a, table)
                apart += _entropy(groups, n_classes, b, b, table)
                groups.distance[a, b] = _entropy(groups, n_classes, a, b, table) - apart
            if groups.distance[a, b] < lowest - tie:
                lowest, pair = groups.distance[a, b], (a, b)
    return pair


@helper
def _entropy(groups: Groups, n_classes: int, a: int, b: int, table: np.ndarray) -> float:
    """The entropy of two groups as one, times its weight. They may be the same group."""
    other = 1.0 if a != b else 0.0
    entropy = xlogx(groups.size[a] + other * groups.size[b], table)
    for k in range(n_classes):
        entropy -= xlogx(groups.counts[a, k] + other * groups.counts[b, k], table)
    return entropy


@lean_kernel
def _merge_by_chi_square(
    tallies: Tallies,
    totals: np.ndarray,
    how: Scoring,
    out: Splits,
    values: NominalValues,
    groups: Groups,
) -> None:
    for t in range(len(tallies.node)):
        start, stop = entries_of(tallies, t, out)
        n = list_values(tallies, start, stop, values)
        own = totals[tallies.node[t]]
        n_groups, n_classes = form_groups(tallies, values, n, own, groups)
        floats = how.in_order and tallies.code[start] == GAP
        weight, n_left = groups.size[:n_groups].sum(), n_groups
        while n_left > 1:
            a, b = _most_alike(groups, n_groups, n_classes, how, floats, signed(_ANY))
            if n_left == 2 or -groups.distance[a, b] <= math.log(how.alpha):
                smallest = a
                for g in range(n_groups):
                    if 0 < groups.size[g] < groups.size[smallest] * (1 - TIE):
                        smallest = g
                if groups.size[smallest] >= floor_of(how.least, weight):
                    break
                a, b = _most_alike(groups, n_groups, n_classes, how, floats, smallest)
            merge(groups, n_groups, n_classes, b, a)  # into the later one, so group 0 stays afloat
            n_left -= 1
        if n_left < 2:
            continue

        out.spread[t] = _chi_square(groups, n_groups, own, weight)
        log_p = _log_tail(out.spread[t], (n_left - 1) * (n_classes - 1))
        if how.bonferroni and how.in_order:
            log_p += _log_ordered_groupings(n, n_left, floats)
        elif how.bonferroni:
            log_p += log_groupings(groups, n, n_left)
        out.gain[t] = -log_p
        write_groups(tallies, values, n, groups.into, out, t)


@helper
def _most_alike(
    groups: Groups, n_groups: int, n_classes: int, how: Scoring, floats: bool, member: int
) -> tuple[int, int]:
    """The pair with the highest p-value among those that may merge and hold this member."""
    lowest, pair = np.inf, (0, 0)
    for a in range(n_groups):
        for b in range(a + 1, n_groups if groups.size[a] else 0):
            if not groups.size[b]:
                continue
            if member in (_ANY, a, b):
                if np.isnan(groups.distance[a, b]):
                    groups.distance[a, b] = -_log_p_of_pair(groups, n_classes, a, b)
                if groups.distance[a, b] < lowest * (1 - TIE) - TIE:
                    lowest, pair = groups.distance[a, b], (a, b)
            if how.in_order and not (floats and a == 0):
                break
    return pair


@helper
def _log_p_of_pair(groups: Groups, n_classes: int, a: int, b: int) -> float:
    total, freedom = 0.0, -1
    for k in range(n_classes):
        both = groups.counts[a, k] + groups.counts[b, k]
        if both > 0:
            apart = groups.counts[a, k] / groups.size[a] - groups.counts[b, k] / groups.size[b]
            total += apart * apart / both
            freedom += 1
    return _log_tail(total * groups.size[a] * groups.size[b], freedom)


@helper
def _chi_square(groups: Groups, n_groups: int, totals: np.ndarray, weight: float) -> float:
    total = 0.0
    for g in range(n_groups):
        for k in range(len(totals)):
            expected = groups.size[g] * totals[k] / weight
            if expected > 0:
                surplus = groups.counts[g, groups.place[k]] - expected
                total += surplus * surplus / expected
    return total


@helper
def _log_ordered_groupings(n: int, n_groups: int, floats: bool) -> float:
    """Kass's multiplier: the ways to cut n values in order, of which one may float."""
    ways = math.lgamma(float(n)) - math.lgamma(float(n_groups)) - math.lgamma(n - n_groups + 1.0)
    if floats:
        ways += math.log((n_groups - 1 + n_groups * (n - n_groups)) / (n - 1))
    return ways
