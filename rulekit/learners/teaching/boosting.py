"""Gradient boosting of small oblivious trees on binned rows, for two classes."""

import math
from typing import NamedTuple

import numpy as np

from rulekit.kernels import helper, lean_kernel
from rulekit.learners.shared.binning import GAP_BIN, MAX_BINS, BinnedRows
from rulekit.learners.shared.folds import deal_folds
from rulekit.learners.shared.logistic import base_rate, log_loss, logit, sigmoid
from rulekit.threads import in_parallel

_MEMBERS = 4  # each is boosted without one fold of the rows
_MAX_BATCHES = 30
_RIDGE = 5.0
_GROUPS = 16  # into which a split merges a feature's bins, from a random start
_FINE_SHARE = 0.3  # of the tries, which take a run of single bins instead


class Schedule(NamedTuple):
    depth: int
    learning_rate: float
    batch: int  # trees for each member, between two looks at the held-out loss
    patience: int  # batches without progress
    progress: float  # the share of the held-out loss that counts as progress
    window: int  # rows that one tree is grown on, or enough for a tenth as many of the rarer class


THOROUGH = Schedule(4, 0.12, 12, 2, 0.001, 3000)
QUICK = Schedule(4, 0.3, 6, 1, 0.005, 1500)


class BoostedFit(NamedTuple):
    """The event's probability by the trees."""

    probabilities: np.ndarray  # for every row, labelled or not
    held_out: np.ndarray  # for each labelled row, by the member that did not see it
    loss: float  # the weighted sum of the log loss of `held_out`


def boost(
    rows: BinnedRows,
    random: np.random.Generator,
    schedule: Schedule = THOROUGH,
    start: np.ndarray | None = None,
) -> BoostedFit:
    """Add trees until the held-out loss stops falling. No result depends on the threads.

    They add to each row's log odds in `start`, or else to those of the base rate.
    """
    n_rows = len(rows.targets)
    # Each tree grows on a run of neighbouring rows, so they are shuffled.
    order = random.permutation(n_rows)
    places = np.append(order, np.arange(n_rows, rows.bins.shape[1]))
    events, weights = rows.targets[order].astype(np.float64), rows.weights[order]
    rows = BinnedRows(rows.features, rows.bins.take(places, axis=1), events, weights)
    folds = deal_folds(np.arange(n_rows), events.astype(np.int32), _MEMBERS, random)
    members = [
        _Member(rows, fold, own, schedule) for fold, own in zip(folds, random.spawn(_MEMBERS))
    ]
    best, waited, held_out = (math.inf, np.zeros(0), np.zeros(0)), 0, np.empty(n_rows)
    if start is not None:
        start = start[places]
        best = log_loss(start[:n_rows], events, weights), start, start[:n_rows]
        for member in members:
            member.scores[:] = start
    for _ in range(_MAX_BATCHES):
        scores = in_parallel(_Member.add_trees, members)
        for fold, own_scores in zip(folds, scores):
            held_out[fold] = own_scores[fold]
        loss = log_loss(held_out, events, weights)
        waited = 0 if loss < (1 - schedule.progress) * best[0] else waited + 1
        if loss < best[0]:
            best = loss, np.mean(scores, axis=0), held_out.copy()
        if waited >= schedule.patience:
            break
    back, (loss, mean, held_out) = np.argsort(places), best
    return BoostedFit(sigmoid(mean[back].astype(float)), sigmoid(held_out[back[:n_rows]]), loss)


class _Member:
    """One sequence of oblivious trees: all the nodes of a level share a split."""

    def __init__(
        self, rows: BinnedRows, fold: np.ndarray, random: np.random.Generator, schedule: Schedule
    ) -> None:
        features, bins, events, weights = rows
        self.events, self.weights, self.random = events, weights.copy(), random
        self.weights[fold], self.schedule = 0, schedule
        rate = base_rate(events, self.weights)
        self.scores = np.full(bins.shape[1], logit(rate), np.float32)
        self.n_bins = np.array([feature.n_bins for feature in features])
        self.bins = bins.copy()
        for feature, line in zip(features, self.bins):
            if feature.nominal:
                line[:] = self._ranks(line[: len(events)], feature.n_bins, rate).take(line)
        rarer = max(1, min(events.sum(), len(events) - events.sum()))
        self.window = min(len(events), int(schedule.window * max(1, len(events) / rarer / 10)))

    def _ranks(self, line: np.ndarray, n_bins: int, rate: float) -> np.ndarray:
        """Order a nominal feature's bins by their rates of events, so that a cut can part them."""
        excess = np.bincount(line, self.weights * (self.events - rate), n_bins)
        shrunk = excess / (np.bincount(line, self.weights, n_bins) + _RIDGE / min(rate, 1 - rate))
        shrunk[GAP_BIN] = -np.inf
        return shrunk.argsort(kind="stable").argsort().astype(np.uint8)

    def add_trees(self) -> np.ndarray:
        """Add a batch of trees, and return every row's log odds."""
        depth, rate, batch, *_ = self.schedule
        tries = min(2 + len(self.bins) // 3, 2 + int(2 * math.sqrt(len(self.bins))))
        drawn = self.random.integers(len(self.bins), size=(batch, depth, tries))
        n_bins = self.n_bins[drawn]
        is_fine = (self.random.random(drawn.shape) < _FINE_SHARE) & (n_bins > _GROUPS)
        strides = np.where(is_fine, 1, (n_bins + _GROUPS - 3) // (_GROUPS - 1))
        # Special codes lie at the ends, so a run often starts or stops there.
        run = self.random.integers(-n_bins // 2, n_bins * 3 // 2).clip(0, n_bins - _GROUPS)
        shifts = np.where(is_fine, -run, self.random.integers(strides))
        splits = np.stack([drawn, n_bins, strides, shifts], axis=-1)
        starts = self.random.integers(len(self.events) - self.window + 1, size=batch)
        bootstrap = self.random.exponential(size=self.window + batch)
        scratch = _Buffers(
            np.empty((self.window, 2)),
            np.empty(len(self.scores), np.uint8),
            np.empty(MAX_BINS, np.uint8),
            np.empty((2**depth, _GROUPS + 2, 2)),
            np.empty((_GROUPS + 2, 2)),
        )
        _add_trees(
            self.bins,
            self.events,
            self.weights,
            self.scores,
            splits,
            starts,
            bootstrap,
            rate,
            scratch,
        )
        return self.scores


class _Buffers(NamedTuple):
    gradients: np.ndarray  # (window, 2): each row's gradient and hessian
    leaf: np.ndarray  # uint8 per row
    group: np.ndarray  # uint8 per bin
    sums: np.ndarray  # (leaves, groups, 2), of the gradients
    gains: np.ndarray  # (groups, 2): of the cut after each, with the gaps below it and above it


@lean_kernel
def _add_trees(
    bins: np.ndarray,
    events: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
    splits: np.ndarray,
    starts: np.ndarray,
    bootstrap: np.ndarray,
    learning_rate: float,
    scratch: _Buffers,
) -> None:
    """`splits` is (trees, levels, tries, 4): a feature, its bin count, group size and shift."""
    gradients, leaf, sums, gains = scratch.gradients, scratch.leaf, scratch.sums, scratch.gains
    for tree in range(len(splits)):
        start = starts[tree]
        for k in range(len(gradients)):
            risk = 1 / (1 + math.exp(-scores[start + k]))
            weight = weights[start + k] * bootstrap[tree + k]
            gradients[k, 0] = weight * (events[start + k] - risk)
            gradients[k, 1] = weight * risk * (1 - risk)
        for row in range(len(leaf)):
            leaf[row] = 0
        for level in range(splits.shape[1]):
            best, feature, low, high = -1.0, 0, 0, 0
            for split in splits[tree, level]:
                n_groups = _score_cuts(bins[split[0]], split, start, 1 << level, scratch)
                for cut in range(n_groups):
                    for gaps_above in range(2):
                        if gains[cut, gaps_above] > best:
                            best, feature, low = gains[cut, gaps_above], split[0], gaps_above
                            high = min(cut * split[2] - split[3], MAX_BINS - 1) if cut else 0
            line, first, last = bins[feature], np.uint8(low), np.uint8(high)
            for row in range(len(leaf)):
                leaf[row] += leaf[row] + ((first <= line[row]) & (line[row] <= last))
        for node in range(len(sums)):
            sums[node, 0, 0] = sums[node, 0, 1] = 0.0
        for k in range(len(gradients)):
            sums[leaf[start + k], 0, 0] += gradients[k, 0]
            sums[leaf[start + k], 0, 1] += gradients[k, 1]
        for node in range(len(sums)):
            sums[node, 0, 0] *= learning_rate / (sums[node, 0, 1] + _RIDGE)
        for row in range(len(leaf)):
            scores[row] += sums[leaf[row], 0, 0]


@helper
def _score_cuts(
    line: np.ndarray, split: np.ndarray, start: int, n_leaves: int, scratch: _Buffers
) -> int:
    """Fill `gains` for the cuts between a feature's groups of bins, and return how many."""
    gradients, group, sums, gains = scratch.gradients, scratch.group, scratch.sums, scratch.gains
    group[GAP_BIN] = 0
    for b in range(1, split[1]):
        group[b] = min(1 + np.uint32(max(b - 1 + split[3], 0)) // np.uint32(split[2]), _GROUPS + 1)
    n_groups = group[split[1] - 1] + 1
    for cut in range(n_groups):
        gains[cut, 0] = gains[cut, 1] = 0.0
        for node in range(n_leaves):
            sums[node, cut, 0] = sums[node, cut, 1] = 0.0
    line, leaf = line[start:], scratch.leaf[start:]
    for k in range(len(gradients)):
        node, cut = leaf[k], group[line[k]]
        sums[node, cut, 0] += gradients[k, 0]
        sums[node, cut, 1] += gradients[k, 1]
    for node in range(n_leaves):
        all_g = all_h = g = h = 0.0
        for cut in range(n_groups):
            all_g, all_h = all_g + sums[node, cut, 0], all_h + sums[node, cut, 1]
        for cut in range(n_groups):
            g, h = g + sums[node, cut, 0], h + sums[node, cut, 1]
            for above in range(2):
                in_g, in_h = g - above * sums[node, 0, 0], h - above * sums[node, 0, 1]
                gains[cut, above] += in_g**2 / (in_h + _RIDGE)
                gains[cut, above] += (all_g - in_g) ** 2 / (all_h - in_h + _RIDGE)
    return n_groups
