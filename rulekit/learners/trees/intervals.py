"""Score a column as 1R does: by what its rules cost, with Holte's intervals for numbers."""

import numpy as np

from rulekit.kernels import lean_kernel
from rulekit.learners.trees.binning import write_cuts
from rulekit.learners.trees.counter import Schema
from rulekit.learners.trees.splits import GAP, LARGEST, LAST, TIE, Splits, Tallies, offsets, signed


def score_rule_sets(schema: Schema, least: float, totals: np.ndarray, tallies: Tallies) -> Splits:
    """A split's gain is minus the cost of its rules' errors, for each unit of weight."""
    out = Splits.blank(tallies, tallies.room_for_values)
    # Costs steer the intervals through how much it costs, on average, to miss each class.
    importance = np.ones(schema.width)
    if schema.output.costs:
        importance = schema.output.cost_matrix().sum(axis=1)
        importance /= importance[importance > 0].min(initial=np.inf)
    for t, column in enumerate(tallies.column):
        own = slice(tallies.first[t], tallies.first[t + 1])
        code, label, weight = tallies.code[own], tallies.label[own], tallies.weight[own]
        is_end, has_gaps = np.zeros(len(code), np.bool_), int(code[0] == GAP)
        if schema.is_nominal[column]:
            is_end[:-1] = code[:-1] != code[1:]
            _write_values(out, t, np.unique(code))
        else:
            known = int(code.searchsorted(GAP, "right"))
            entries = code[known:], label[known:], weight[known:] * importance[label[known:]]
            _mark_ends(*entries, least, is_end[known:], np.zeros((2, schema.width)))
            write_cuts(out, t, code, is_end.nonzero()[0], GAP if has_gaps else LARGEST, has_gaps)
            is_end[known - 1] |= 0 < known < len(code)
        branch = offsets(is_end)
        counts = schema.totals(branch[:-1], branch[-1] + 1, label, weight, None)
        if len(counts) > 1:
            out.gain[t] = -schema.losses(counts, schema.answers(counts)).sum() / weight.sum()
    return out.trimmed()


def _write_values(out: Splits, t: int, codes: np.ndarray) -> None:
    keys = np.concatenate([[GAP], codes[codes != GAP], [LAST]])
    start = int(out.first_key[t])
    out.first_key[t + 1] = stop = start + len(keys)
    out.key[start:stop], out.branch[start:stop] = keys, LARGEST
    out.branch[stop - 1 - len(codes) : stop - 1] = np.arange(len(codes))
    out.n_branches[t] = len(codes)


@lean_kernel
def _mark_ends(
    code: np.ndarray,
    label: np.ndarray,
    weight: np.ndarray,
    least: float,
    is_end: np.ndarray,
    work: np.ndarray,
) -> None:
    """Mark the last entry of every interval but the last.

    An interval grows until its best class has the least weight, and then for as long as that is
    the best class of the next value too. Neighbours with one best class are joined.
    """
    interval, value = work[0], work[1]
    start = stop = 0
    earlier_best = -1
    while start < len(code):
        best = signed(label[start])
        while stop < len(code):
            end, highest = stop, 0.0
            while end < len(code) and code[end] == code[stop]:
                value[label[end]] += weight[end]
                highest = max(highest, value[label[end]])
                end += 1
            agrees = value[best] >= highest * (1 - TIE)
            for i in range(stop, end):
                value[label[i]] = 0.0
            if stop > start and interval[best] >= least * (1 - TIE) and not agrees:
                break
            for i in range(stop, end):
                interval[label[i]] += weight[i]
            for i in range(stop, end):
                lead = interval[label[i]] - interval[best]
                if lead > TIE * interval[best] or (
                    lead >= -TIE * interval[best] and label[i] < best
                ):
                    best = signed(label[i])
            stop = end
        if start:
            is_end[start - 1] = best != earlier_best
        for i in range(start, stop):
            interval[label[i]] = 0.0
        start, earlier_best = stop, best
