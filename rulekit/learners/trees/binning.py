"""Cut each ordered column into bins once, for the learners that split on categories only."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from rulekit.kernels import lean_kernel
from rulekit.learners.trees.counter import Counter
from rulekit.learners.trees.learner import listed
from rulekit.learners.trees.splits import GAP, LAST, TIE, Scorer, Splits, Tallies, offsets
from rulekit.progress import log


@dataclass(frozen=True)
class Bins:
    """One split of the root for each ordered column. Its branch is the bin, and GAP for a gap."""

    splits: Splits | None
    split_of: np.ndarray  # per column

    @classmethod
    def of(cls, counter: Counter, n_bins: int) -> "Bins":
        """Bins of about equal weight, from a counter that has just been started."""
        is_ordered = ~counter.schema.is_nominal
        columns = is_ordered.nonzero()[0].astype(np.int32)
        if not len(columns):
            return cls(None, columns)
        log.info(
            "Cut %s into at most %d intervals of about equal weight before growing the tree.",
            listed([counter.schema.inputs[column].name for column in columns]),
            n_bins,
        )
        counter.open(np.zeros(1, np.int32))
        parts = counter.count(np.zeros_like(columns), columns, partial(_quantiles, n_bins))
        return cls(Splits.joined(parts), is_ordered.cumsum() - 1)

    def score(self, scorer: Scorer, totals: np.ndarray, tallies: Tallies) -> Splits:
        """Score ordered tallies as nominal ones, by a scorer that groups only neighbours."""
        assert self.splits is not None
        binned = tallies._replace(code=np.empty(tallies.first[-1], np.uint32))
        _recode(tallies, self.splits, self.split_of, binned.code)
        found = scorer(totals, binned)
        key, branch = found.key, found.branch.copy()
        last = (key == LAST).nonzero()[0]
        branch[last] = branch[last - 1]
        is_cut = (key != GAP) & (key != LAST) & (branch != np.roll(branch, -1))
        owner = found.split_of_key
        edges = self.splits.first_key[self.split_of[found.column[owner[is_cut]]]] + key[is_cut]
        key[is_cut], found.above[is_cut] = self.splits.key[edges], self.splits.above[edges]
        kept = is_cut | (key == GAP) | (key == LAST)
        first_key = offsets(kept)[found.first_key].astype(np.uint32)
        return found._replace(
            first_key=first_key, key=key[kept], above=found.above[kept], branch=branch[kept]
        )


def _quantiles(n_bins: int, tallies: Tallies) -> Splits:
    out = Splits.blank(tallies, (n_bins + 1) * len(tallies.node))
    for t in range(len(tallies.node)):
        own = slice(tallies.first[t], tallies.first[t + 1])
        known = tallies.code[own] != GAP
        code, below = tallies.code[own][known], tallies.weight[own][known].cumsum()
        ends = (code[:-1] != code[1:]).nonzero()[0]
        if len(ends) >= n_bins:
            # The end of a value that is nearest to each quantile, or the earlier of two.
            shares = below[ends] / below[-1]
            between = (shares[:-1] + shares[1:]) / 2 + TIE
            ends = ends[np.unique(between.searchsorted(np.arange(1, n_bins) / n_bins))]
        write_cuts(out, t, code, ends, GAP, 1)
    return out.trimmed()


def write_cuts(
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
def _recode(tallies: Tallies, bins: Splits, split_of: np.ndarray, into: np.ndarray) -> None:
    for t in range(len(tallies.node)):
        key = bins.first_key[split_of[tallies.column[t]]]
        for i in range(tallies.first[t], tallies.first[t + 1]):
            while bins.key[key] < tallies.code[i]:
                key += 1
            into[i] = bins.branch[key]
