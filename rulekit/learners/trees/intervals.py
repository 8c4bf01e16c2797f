"""Cut numbers into intervals: quantiles for ID3 and CHAID, and Holte's for 1R."""

from functools import partial

import numpy as np

from rulekit.kernels import lean_kernel
from rulekit.learners.shared.binning import quantile_ends
from rulekit.learners.trees.counter import Counter
from rulekit.learners.trees.splits import (
    GAP,
    LARGEST,
    LAST,
    TIE,
    Entries,
    Scorer,
    Splits,
    Tallies,
    offsets,
    signed,
)
from rulekit.learners.trees.tree import Schema
from rulekit.progress import log
from rulekit.wording import listed, quoted


def quantile_scorer(counter: Counter, n_bins: int, scorer: Scorer) -> Scorer:
    """Cut the ordered columns of a counter that has just been started into intervals.

    Those are then scored as nominal values, by a scorer that groups only neighbours.
    """
    columns = (~counter.schema.is_nominal).nonzero()[0].astype(np.int32)
    if not len(columns):
        return scorer
    names = listed(quoted(counter.schema.inputs[column].name) for column in columns)
    intervals = f"at most {n_bins} intervals of about equal weight"
    log.info(f"Cut {names} into {intervals} before growing the tree.")
    counter.open(np.zeros(1, np.int32))
    # One split of the root for each column. Its branch is the bin, and GAP for a gap.
    bins = Splits.joined(counter.count(0 * columns, columns, partial(_quantiles, n_bins)))
    return partial(_score_binned, scorer, bins)


def _score_binned(scorer: Scorer, bins: Splits, totals: np.ndarray, tallies: Tallies) -> Splits:
    binned = tallies._replace(code=np.empty(tallies.first[-1], np.uint32))
    first_edge = bins.first_key[bins.column.searchsorted(tallies.column)]
    _recode(tallies, bins, first_edge, binned.code)
    found = scorer(totals, binned)
    key, above, branch = found.key, found.above, found.branch
    last = (key == LAST).nonzero()[0]
    branch[last] = branch[last - 1]
    is_cut = (key != GAP) & (key != LAST) & (branch != np.roll(branch, -1))
    edges = first_edge[found.split_of_key[is_cut]] + key[is_cut]
    key[is_cut], above[is_cut] = bins.key[edges], bins.above[edges]
    kept = is_cut | (key == GAP) | (key == LAST)
    first = offsets(kept)[found.first_key].astype(np.uint32)
    return found._replace(first_key=first, key=key[kept], above=above[kept], branch=branch[kept])


def _quantiles(n_bins: int, tallies: Tallies) -> Splits:
    out = Splits.blank(tallies, (n_bins + 1) * len(tallies.node))
    for t in range(len(tallies.node)):
        own = slice(tallies.first[t], tallies.first[t + 1])
        known = tallies.code[own] != GAP
        code, weight = tallies.code[own][known], tallies.weight[own][known]
        ends = (code[:-1] != code[1:]).nonzero()[0]
        if len(ends):
            ends = ends[quantile_ends(np.add.reduceat(weight, np.append(0, ends + 1)), n_bins)]
        _write_cuts(out, t, code, ends, GAP, 1)
    return out.trimmed()


def _write_cuts(
    out: Splits, t: int, code: np.ndarray, ends: np.ndarray, gap_branch: int, first_branch: int
) -> None:
    """Write tally t's split, which cuts after each of these entries."""
    start = int(out.first_key[t])
    out.first_key[t + 1] = stop = start + len(ends) + 2
    out.key[start:stop] = np.concatenate([[GAP], code[ends], [LAST]])
    out.above[start + 1 : stop - 1] = code[ends + 1]
    out.branch[start] = gap_branch
    out.branch[start + 1 : stop] = first_branch + np.arange(len(ends) + 1)
    out.n_branches[t] = first_branch + len(ends) + 1


@lean_kernel
def _recode(tallies: Tallies, bins: Splits, first_edge: np.ndarray, into: np.ndarray) -> None:
    for t in range(len(tallies.node)):
        key = first_edge[t]
        for i in range(tallies.first[t], tallies.first[t + 1]):
            while bins.key[key] < tallies.code[i]:
                key += 1
            into[i] = bins.branch[key]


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
            _mark_ends(entries, least, is_end[known:], np.zeros((2, schema.width)))
            _write_cuts(out, t, code, is_end.nonzero()[0], GAP if has_gaps else LARGEST, has_gaps)
            is_end[known - 1] |= 0 < known < len(code)
        branch = offsets(is_end)
        counts = schema.totals(branch[:-1], branch[-1] + 1, label, weight)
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
def _mark_ends(entries: Entries, least: float, is_end: np.ndarray, work: np.ndarray) -> None:
    """Mark the last entry of every interval but the last.

    An interval grows until its best class has the least weight, and then for as long as that is
    the best class of the next value too. Neighbours with one best class are joined.
    """
    (code, label, weight), interval, value = entries, work[0], work[1]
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
                lead, tie = interval[label[i]] - interval[best], TIE * interval[best]
                if lead > tie or (lead >= -tie and label[i] < best):
                    best = signed(label[i])
            stop = end
        if start:
            is_end[start - 1] = best != earlier_best
        for i in range(start, stop):
            interval[label[i]] = 0.0
        start, earlier_best = stop, best
