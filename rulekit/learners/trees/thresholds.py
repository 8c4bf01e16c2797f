"""Score the best cut on an ordered column."""

import math

import numpy as np

from rulekit.kernels import helper, lean_kernel
from rulekit.learners.trees.impurity import (
    NO_CUT,
    VARIANCE,
    Scoring,
    best_cut,
    load_totals,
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

_MOST_ASKED = 25.0  # C4.5's cap on the weight that `least_share` asks for


def score_cuts(how: Scoring, totals: np.ndarray, tallies: Tallies) -> Splits:
    out = Splits.blank(tallies, 3 * len(tallies.node))
    _score_cuts(tallies, totals, how, out, np.empty((3, totals.shape[1])))
    return out.trimmed()


@lean_kernel
def _score_cuts(
    tallies: Tallies, totals: np.ndarray, how: Scoring, out: Splits, work: np.ndarray
) -> None:
    code, used = tallies.code, 0
    for t in range(len(tallies.node)):
        out.first_key[t + 1] = used
        start, stop = signed(tallies.first[t]), signed(tallies.first[t + 1])
        if code[start] == code[stop - 1]:
            continue
        weight = scored = load_totals(totals, tallies.node[t], how.criterion, work[0])
        known = start
        while code[known] == GAP:
            if how.gaps_apart:
                work[0, tallies.label[known]] -= tallies.weight[known]
                scored -= tallies.weight[known]
            known += 1
        least = max(how.least, min(how.least_share * scored / totals.shape[1], _MOST_ASKED))

        # Unless the gaps are kept apart, try them on the right and then on the left.
        gain, at, left, gap_branch = -np.inf, NO_CUT, 0.0, LARGEST
        for attempt in range(1 if how.gaps_apart or known == start else 2):
            found = best_cut(tallies, start if attempt else known, stop, scored, least, how, work)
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
            parts = xlogx(left, how.table) + xlogx(scored - left, how.table)
            parts += xlogx(weight - scored, how.table)
            out.spread[t] = (xlogx(weight, how.table) - parts) / weight
        used = put_key(out, used, GAP, gap_branch)
        if at >= known:
            out.above[used] = code[at + 1]
            used = put_key(out, used, code[at], 0)
        out.first_key[t + 1] = used = put_key(out, used, LAST, 1)


@helper
def _count_changes(code: np.ndarray) -> int:
    changes = 0
    for i in range(len(code) - 1):
        changes += code[i] != code[i + 1]
    return changes
