"""Groups of a tally's values that merge pair by pair: what CHAID and C4.5's subsets share."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from rulekit.kernels import helper
from rulekit.learners.trees.impurity import put_key
from rulekit.learners.trees.splits import GAP, LARGEST, LAST, Splits, Tallies, signed
from rulekit.learners.trees.values import Values, order_values

# Merging takes cubic time, so more values than this are first pooled with their like.
MAX_GROUPS = 64


class Groups(NamedTuple):
    """Room for the groups of one tally at a time."""

    counts: np.ndarray  # (groups, classes), with the classes that the node holds first
    size: np.ndarray  # each group's weight; 0 once it has merged into another
    into: np.ndarray  # the group that each is now a part of
    distance: np.ndarray  # [a, b] for a < b; NaN until it is worked out
    place: np.ndarray  # of each class in `counts`
    log_stirling: np.ndarray

    @classmethod
    def room_for(cls, width: int) -> "Groups":
        n = MAX_GROUPS + 1
        places = np.empty(n, np.int64), np.empty((n, n)), np.empty(width, np.int64)
        return cls(np.empty((n, width)), np.empty(n), *places, _log_stirling())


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
    tallies: Tallies, values: Values, n: int, totals: np.ndarray, groups: Groups
) -> tuple[int, int]:
    """Give each value a group of its own if they are few. Return how many groups and classes."""
    n_groups, n_classes = n, 0
    for v in range(n):
        values.group[v] = v
    if n > len(groups.size):
        order_values(tallies, values, n, totals)
        weight = filled = 0.0
        for v in range(n):
            weight += values.size[v]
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
    tallies: Tallies, values: Values, n: int, into: np.ndarray, out: Splits, t: int, gap_branch: int
) -> None:
    """Write tally t's split, with branches in the order of their first real values.

    A branch for gaps alone comes first. `gap_branch` serves if GAP is not among the values.
    """
    used, n_branches, branch_of = signed(out.first_key[t]), 0, values.order
    has_gaps, shares_gaps = tallies.code[values.first[0]] == GAP, False
    if not has_gaps:
        used = put_key(out, used, GAP, gap_branch)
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
