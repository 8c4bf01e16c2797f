"""A randomised forest that votes on binned rows as it grows, so that no tree is ever stored.

The exact grower in `trees` and the scorer could do this too, but they would double the time that
a first `learn` spends compiling.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from rulekit.kernels import helper, lean_kernel
from rulekit.learners.shared.binning import GAP_BIN, BinnedRows
from rulekit.learners.shared.kernel_state import RandomState, seeded, uniform
from rulekit.learners.trees.splits import signed
from rulekit.threads import in_parallel

_VOTING_TREES = 64
_ORDERING_TREES = 12
_MANY_ROWS = 15_000  # from which half as many trees will do
_BATCHES = 4  # fixed, so that the order of the sums does not depend on the threads
_HELD_OUT = 0.25  # of the rows, from each tree
_MOST_ROWS = 40_000  # in each tree,
_ROWS_PER_CLASS = 5000  # and no more than this for each class
_SCORED_ROWS = 600  # in a node: more would rank its random splits little better
_MAX_DEPTH = 64
_ATTEMPTS = 8  # for each split to try, since two rows may be alike in most features


class Forest(NamedTuple):
    bins: np.ndarray  # uint8 (features, rows); the labelled rows come first
    nominal: np.ndarray  # bool per feature
    labels: np.ndarray
    weights: np.ndarray
    n_classes: int

    @classmethod
    def of(cls, rows: BinnedRows, n_classes: int) -> Self:
        nominal = np.array([feature.nominal for feature in rows.features])
        return cls(rows.bins, nominal, rows.targets, rows.weights, n_classes)

    def orders(self, random: np.random.Generator) -> np.ndarray:
        """For each of a few trees, the labelled rows leaf by leaf."""

        def order(random: np.random.Generator) -> np.ndarray:
            routed = random.permutation(len(self.labels)).astype(np.uint32)
            unused = np.zeros((len(routed), self.n_classes), np.float32)
            self._resampled(random)._grow(routed, unused, random)
            return routed

        return np.array(in_parallel(order, random.spawn(self._n_trees(_ORDERING_TREES))))

    def shares(self, random: np.random.Generator) -> np.ndarray:
        """Each row's share of the votes for each class, among the trees that did not see it."""
        unlabelled = np.arange(len(self.labels), self.bins.shape[1])

        def poll(random: np.random.Generator) -> np.ndarray:
            votes = np.zeros((self.bins.shape[1], self.n_classes), np.float32)
            for _ in range(self._n_trees(_VOTING_TREES) // _BATCHES):
                sample = self._resampled(random)
                routed = np.append(np.flatnonzero(sample.weights == 0), unlabelled)
                sample._grow(routed.astype(np.uint32), votes, random)
            return votes

        votes = np.add.reduce(in_parallel(poll, random.spawn(_BATCHES)))
        return votes / np.maximum(votes.sum(axis=1, keepdims=True), 1)

    def _n_trees(self, usual: int) -> int:
        """Over many rows, the noise in each one's votes evens out."""
        return usual if len(self.labels) < _MANY_ROWS else usual // 2

    def _resampled(self, random: np.random.Generator) -> Self:
        n_rows, most = len(self.weights), min(_MOST_ROWS, _ROWS_PER_CLASS * self.n_classes)
        kept = random.random(n_rows) >= max(_HELD_OUT, 1 - most / n_rows)
        return self._replace(weights=self.weights * kept * random.exponential(size=n_rows))

    def _grow(self, routed: np.ndarray, votes: np.ndarray, random: np.random.Generator) -> None:
        grown = np.flatnonzero(self.weights).astype(np.uint32)
        sums, stack = np.empty((2, self.n_classes)), np.empty((_MAX_DEPTH, 4), np.int64)
        _vote(self, grown, routed, votes, sums, stack, seeded(RandomState, random))


@lean_kernel
def _vote(
    forest: Forest,
    grown: np.ndarray,
    routed: np.ndarray,
    votes: np.ndarray,
    sums: np.ndarray,
    stack: np.ndarray,
    states: np.ndarray,
) -> None:
    """Grow one tree on `grown`. Sort `routed` by leaf, and add their leaves to their votes."""
    total, labels = sums[0], forest.labels
    start, stop, first, last, depth = 0, len(grown), 0, len(routed), 0
    while depth >= 0:
        rows, mixed = grown[start:stop], False
        for k in range(len(rows)):
            if labels[rows[k]] != labels[rows[0]]:
                mixed = True
                break
        if mixed and first < last and depth < len(stack):
            feature, low, high = _split(forest, rows, total, sums[1], states[0])
            if feature >= 0:
                middle = start + _partition(rows, forest.bins[feature], low, high)
                between = first + _partition(routed[first:last], forest.bins[feature], low, high)
                stack[depth, 0], stack[depth, 1] = middle, stop
                stack[depth, 2], stack[depth, 3] = between, last
                stop, last, depth = middle, between, depth + 1
                continue
        weight = _add_up(forest, rows, np.uint64(1), total)
        for label in range(len(total)):
            if total[label] > 0:
                for k in range(first, last):
                    votes[routed[k], label] += total[label] / weight
        depth -= 1
        start, stop = stack[depth, 0], stack[depth, 1]
        first, last = stack[depth, 2], stack[depth, 3]


@helper
def _split(
    forest: Forest, rows: np.ndarray, total: np.ndarray, inside: np.ndarray, state: RandomState
) -> tuple[int, int, int]:
    """The purest of some random splits, as a feature and a range of its bins.

    Each split separates two random rows of different classes.
    """
    labels, best, chosen = forest.labels, 0.0, (-1, 0, 0)
    left = 1 + int(3 * math.sqrt(len(forest.bins)))  # splits to try
    step = np.uint64(1 + len(rows) // _SCORED_ROWS)
    _add_up(forest, rows, step, total)
    for _ in range(left * _ATTEMPTS):
        one, k = rows[int(uniform(state) * len(rows))], int(uniform(state) * len(rows))
        while labels[rows[k]] == labels[one]:
            k = k + 1 if k + 1 < len(rows) else 0
        feature = int(uniform(state) * len(forest.bins))
        line = forest.bins[feature]
        low, high = signed(line[one]), signed(line[rows[k]])
        if low == high:
            continue
        if forest.nominal[feature] or low == GAP_BIN or high == GAP_BIN:
            low = high = low if forest.nominal[feature] else GAP_BIN
        else:
            high = int(low + uniform(state) * (high - low))
            low = int(uniform(state) * 2)  # gaps go either way
        for label in range(len(inside)):
            inside[label] = 0.0
        for k in range(len(rows) // np.int64(step)):
            row = rows[np.uint64(k) * step]
            inside[labels[row]] += forest.weights[row] * ((low <= line[row]) & (line[row] <= high))
        weight_in = weight_out = 1e-100
        squares_in = squares_out = 0.0
        for label in range(len(inside)):
            within, outside = inside[label], total[label] - inside[label]
            weight_in, squares_in = weight_in + within, squares_in + within * within
            weight_out, squares_out = weight_out + outside, squares_out + outside * outside
        purity = squares_in / weight_in + squares_out / weight_out
        if purity > best:
            best, chosen = purity, (feature, low, high)
        left -= 1
        if left == 0:
            break
    return chosen


@helper
def _add_up(forest: Forest, rows: np.ndarray, step: np.uint64, total: np.ndarray) -> float:
    """The weight of one row in each `step`: by class, and in all."""
    weight = 0.0
    for label in range(len(total)):
        total[label] = 0.0
    for k in range(len(rows) // np.int64(step)):
        row = rows[np.uint64(k) * step]
        total[forest.labels[row]] += forest.weights[row]
        weight += forest.weights[row]
    return weight


@helper
def _partition(rows: np.ndarray, line: np.ndarray, low: int, high: int) -> int:
    """Move the rows whose bin is in the range to the front, and count them."""
    count = 0
    for k in range(len(rows)):
        row = rows[k]
        rows[k] = rows[count]
        rows[count] = row
        count += (low <= line[row]) & (line[row] <= high)
    return count
