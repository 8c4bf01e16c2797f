"""Score a nominal column by the best grouping of its values: C4.5's subsets."""

import math

import numpy as np

from rulekit.kernels import helper, lean_kernel
from rulekit.learners.trees.groups import Groups, form_groups, log_groupings, merge, write_groups
from rulekit.learners.trees.impurity import ENTROPY, Scoring, floor_of, load_totals, xlogx
from rulekit.learners.trees.splits import GAP, LARGEST, TIE, UNDECIDED, Splits, Tallies, signed
from rulekit.learners.trees.values import Values, list_values


def score_groupings(how: Scoring, totals: np.ndarray, tallies: Tallies) -> Splits:
    out, width = Splits.blank(tallies, tallies.room_for_values), totals.shape[1]
    values, groups = Values.room_for(tallies, width), Groups.room_for(width)
    _score_groupings(tallies, totals, how, out, values, groups, np.empty(width))
    return out.trimmed()


@lean_kernel
def _score_groupings(
    tallies: Tallies,
    totals: np.ndarray,
    how: Scoring,
    out: Splits,
    values: Values,
    groups: Groups,
    known: np.ndarray,
) -> None:
    """Merge the pair that loses least gain, again and again, and keep the best gain ratio seen.

    The gain pays for naming one grouping among all those of its size.
    """
    table = how.table
    for t in range(len(tallies.node)):
        out.first_key[t + 1] = out.first_key[t]
        start, stop = signed(tallies.first[t]), signed(tallies.first[t + 1])
        if tallies.code[start] == tallies.code[stop - 1]:
            continue
        weight, gaps = load_totals(totals, tallies.node[t], ENTROPY, known), 0.0
        while tallies.code[start] == GAP:
            known[tallies.label[start]] -= tallies.weight[start]
            gaps += tallies.weight[start]
            start += 1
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
                write_groups(
                    tallies, values, n, groups.into, out, t, UNDECIDED if gaps else LARGEST
                )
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
