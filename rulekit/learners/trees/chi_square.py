"""Score a column as CHAID does: merge the values that do not differ, then test what is left."""

import math
from typing import NamedTuple

import numpy as np

from rulekit.kernels import helper, lean_kernel
from rulekit.learners.trees.groups import Groups, form_groups, log_groupings, merge, write_groups
from rulekit.learners.trees.impurity import floor_of
from rulekit.learners.trees.splits import GAP, LARGEST, TIE, Splits, Tallies, signed
from rulekit.learners.trees.values import Values, list_values

_ANY = -1


class Merging(NamedTuple):
    alpha: float
    least: float  # the least weight in a branch
    bonferroni: bool
    is_ordered: bool  # only neighbours merge, and the gaps with any


def score_merged(how: Merging, totals: np.ndarray, tallies: Tallies) -> Splits:
    """A split's gain is minus the natural logarithm of its p-value, which can be very small."""
    out, width = Splits.blank(tallies, tallies.room_for_values), totals.shape[1]
    _score_merged(
        tallies, totals, how, out, Values.room_for(tallies, width), Groups.room_for(width)
    )
    return out.trimmed()


@lean_kernel
def _score_merged(
    tallies: Tallies, totals: np.ndarray, how: Merging, out: Splits, values: Values, groups: Groups
) -> None:
    for t in range(len(tallies.node)):
        out.first_key[t + 1] = out.first_key[t]
        start, stop = signed(tallies.first[t]), signed(tallies.first[t + 1])
        n = list_values(tallies, start, stop, values)
        own = totals[tallies.node[t]]
        n_groups, n_classes = form_groups(tallies, values, n, own, groups)
        floats = how.is_ordered and tallies.code[start] == GAP
        weight = 0.0
        for g in range(n_groups):
            weight += groups.size[g]

        n_left = n_groups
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
        log_p = log_tail(out.spread[t], (n_left - 1) * (n_classes - 1))
        if how.bonferroni and how.is_ordered:
            log_p += _log_ordered_groupings(n, n_left, floats)
        elif how.bonferroni:
            log_p += log_groupings(groups, n, n_left)
        out.gain[t] = -log_p
        write_groups(tallies, values, n, groups.into, out, t, signed(LARGEST))


@helper
def _most_alike(
    groups: Groups, n_groups: int, n_classes: int, how: Merging, floats: bool, member: int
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
            if how.is_ordered and not (floats and a == 0):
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
    return log_tail(total * groups.size[a] * groups.size[b], freedom)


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


@helper
def log_tail(chi_square: float, freedom: int) -> float:
    """The logarithm of the chi-square distribution's upper tail, which itself would underflow.

    For whole degrees of freedom the tail is exp(-x) times a finite sum.
    """
    x = chi_square / 2
    if freedom < 1 or x <= 0:
        return 0.0
    total, term, order, scale = 0.0, 1.0, 0.0, -x
    if freedom % 2:
        term, order = 2 * math.sqrt(x / math.pi), 0.5
        if x < 600:
            total = math.erfc(math.sqrt(x)) * math.exp(x)
        else:
            total = (1 - 0.5 / x + 0.75 / (x * x)) / math.sqrt(math.pi * x)
    for _ in range(freedom // 2):
        total += term
        order += 1
        term *= x / order
        if total > 1e100:
            total, term, scale = total * 1e-100, term * 1e-100, scale + 100 * math.log(10)
    return min(scale + math.log(total), 0.0)
