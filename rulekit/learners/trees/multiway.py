"""Score the split that gives each value of a column a branch of its own, by entropy."""

import numpy as np

from rulekit.kernels import lean_kernel
from rulekit.learners.trees.impurity import ENTROPY, Scoring, floor_of, load_totals, put_key, xlogx
from rulekit.learners.trees.splits import GAP, LARGEST, LAST, UNDECIDED, Splits, Tallies, signed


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
        out.first_key[t + 1] = out.first_key[t]
        i, stop = signed(tallies.first[t]), signed(tallies.first[t + 1])
        if code[i] == code[stop - 1]:
            continue
        weight = load_totals(totals, tallies.node[t], ENTROPY, known)
        least, gaps = floor_of(how.least, weight), 0.0
        while code[i] == GAP:
            known[label[i]] -= tallies.weight[i]
            gaps += tallies.weight[i]
            i += 1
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
            n_large += size >= least
        if n_large >= 2:
            for k in range(len(known)):
                purity -= xlogx(known[k], table)
            out.gain[t] = (xlogx(weight - gaps, table) - sizes + purity) / weight
            out.spread[t] = (xlogx(weight, table) - sizes - xlogx(gaps, table)) / weight
            out.n_branches[t] = n_branches
            out.first_key[t + 1] = put_key(out, used, LAST, LARGEST)
