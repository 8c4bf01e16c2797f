"""A card as a sum of terms, each a set of rows with a weight. Importing this loads numba."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rulekit.kernels import lean_kernel
from rulekit.learners.shared.binning import GAP_BIN, Feature
from rulekit.learners.shared.bitsets import lowest_bit, packed

RIDGE = 0.5  # on each weight but the intercept, in log odds

_NEWTON_STEPS = 25
_SETTLED = 0.01  # a fall in the loss that is not worth another step
_LONGEST_STEP = 2.0  # in log odds: a longer step of Newton's method can overshoot


class Side(NamedTuple):
    """Some bins of one feature."""

    feature: int
    flags: bytes  # one for each bin

    @classmethod
    def of(cls, feature: int, mask: np.ndarray) -> "Side":
        return cls(int(feature), mask.tobytes())

    @property
    def mask(self) -> np.ndarray:
        return np.frombuffer(self.flags, np.bool_)

    @property
    def other(self) -> "Side":
        return Side.of(self.feature, ~self.mask)


# The rows that are on all of these sides. None is the intercept, and several are an interaction.
Term = tuple[Side, ...]
Weights = dict[Term, float]  # log odds of the event


class Design:
    """Binned rows, each with a weight and a target: its label, or a probability of the event."""

    def __init__(
        self,
        features: Sequence[Feature],
        bins: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        directions: Mapping[str, bool],
    ) -> None:
        self.features, self.bins, self.targets, self.weights = features, bins, targets, weights
        signs = {name: 1 if rising else -1 for name, rising in directions.items()}
        self.directions = np.array([signs.get(f.column.name, 0) for f in features], int)
        # A histogram has the bins of all the features, one feature after another.
        self.starts = np.cumsum([0, *(feature.n_bins for feature in features)])
        self._by_row = np.ascontiguousarray(bins.T)
        self._sets: dict[Term, np.ndarray] = {(): packed(np.ones(len(targets), np.bool_))}
        self.sizes = self.histograms([()], weights)[0]

    def of_feature(self, feature: int) -> slice:
        return slice(self.starts[feature], self.starts[feature + 1])

    def sets(self, terms: Sequence[Term]) -> np.ndarray:
        """Each term's rows as bits: (terms, words)."""
        return np.array([self._set(term) for term in terms]).reshape(len(terms), -1)

    def _set(self, term: Term) -> np.ndarray:
        if len(term) > 1:
            return self._set(term[:1]) & self._set(term[1:])
        if term not in self._sets:
            self._sets[term] = packed(term[0].mask.take(self.bins[term[0].feature]))
        return self._sets[term]

    def histograms(self, terms: Sequence[Term], values: np.ndarray) -> np.ndarray:
        """The sum of the values over each term's rows in each bin: (terms, bins)."""
        sums = np.zeros((len(terms), self.starts[-1]))
        _add_by_bin(self.sets(terms), self._by_row, self.starts, values, sums)
        return sums

    def scores(self, weights: Weights) -> np.ndarray:
        return scores_of(self.sets(list(weights)), np.array([*weights.values()]), len(self.targets))

    def signs(self, term: Term) -> set[int]:
        """The signs that the directions ask of a term's weight. With both, it cannot be used."""
        asked = (self.directions[s.feature] * (s.flags[-1] - s.flags[GAP_BIN + 1]) for s in term)
        return set(map(int, asked)) - {0}

    def slopes(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, how fast the loss falls as its score rises, and the loss's curvature."""
        risks = sigmoid(scores)
        return self.weights * (self.targets - risks), self.weights * (risks * (1 - risks) + 1e-9)

    def loss(self, weights: Weights) -> float:
        penalty = RIDGE / 2 * sum(weight**2 for term, weight in weights.items() if term)
        return log_loss(self.scores(weights), self.targets, self.weights) + penalty

    def fitted(self, start: Weights, held: Weights) -> Weights:
        """The best weights beside the held ones, less the terms that go against a direction."""
        terms, weights = list(start), np.array([*start.values()])
        offset = self.scores(held) if held else 0.0
        while True:
            sets, ridge = self.sets(terms), ridges(terms)
            for _ in range(_NEWTON_STEPS):
                pull, curvature = self.slopes(offset + scores_of(sets, weights, len(self.targets)))
                slope = totals(sets, pull) - ridge * weights
                step = np.linalg.solve(gram(sets, curvature) + np.diag(ridge), slope)
                weights = weights + step * _LONGEST_STEP / max(_LONGEST_STEP, abs(step).max())
                if step @ slope < _SETTLED * max(1, len(self.targets) / 100):
                    break
            leaning = weights * [sum(self.signs(term)) for term in terms]
            if leaning.min() >= 0:
                return dict(zip(terms, weights.tolist()))
            del terms[leaning.argmin()]
            weights = np.delete(weights, leaning.argmin())


def steps(rows: Design, f: int, effect: np.ndarray, home: int | None = None) -> Weights:
    """A feature's effect in each bin, as an intercept and a term for each step between bands.

    A number's gaps are on the side of the bin `home`, by default the one that is most like them.
    """
    sizes, n_bins = rows.sizes[rows.of_feature(f)], len(effect)
    if rows.features[f].nominal:
        line, rank = np.unique(effect, return_inverse=True)
    else:
        home = home or 1 + int(abs(effect[1:] - effect[GAP_BIN]).argmin())
        line, rank = effect[1:], np.r_[home - 1, : n_bins - 1]
    found: Weights = {(): float(line[0])}
    for cut in np.flatnonzero(np.diff(line)):
        above, rise = rank > cut, float(line[cut + 1] - line[cut])
        if 2 * sizes[above].sum() < sizes.sum():
            found[(Side.of(f, above),)] = rise
        else:
            found[(Side.of(f, ~above),)] = -rise
            found[()] += rise
    if rise := float(effect[GAP_BIN] - line[rank[GAP_BIN]]):
        found[(Side.of(f, np.arange(n_bins) == GAP_BIN),)] = rise
    return found


def whole(exact: np.ndarray, curvature: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Round weights one at a time, the surest first, and let the rest make up for each change.

    The first weight is the intercept, which comes last. No weight ends against its sign.
    """
    weights, spread = exact.copy(), np.linalg.inv(curvature)
    for k in [*(1 + np.argsort(spread.diagonal()[1:], kind="stable")), 0]:
        rounded = np.rint(weights[k]) if weights[k] * signs[k] >= 0 else 0.0
        follows = spread[k] / spread[k, k]
        weights += (rounded - weights[k]) * follows
        spread -= np.outer(follows, spread[k])
    return np.rint(weights) + 0.0


def ridges(terms: Sequence[Term]) -> np.ndarray:
    return np.array([RIDGE if term else 1e-6 for term in terms])


def sigmoid(scores: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-scores.clip(-700, 700)))


def log_loss(scores: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
    softplus = np.maximum(scores, 0) + np.log1p(np.exp(-abs(scores)))
    return float(np.sum(weights * (softplus - targets * scores)))


def scores_of(sets: np.ndarray, weights: np.ndarray, n_rows: int) -> np.ndarray:
    """For each row, the sum of the weights of the sets that it is in."""
    scores = np.zeros(n_rows)
    _add_to_rows(sets, weights, scores)
    return scores


def totals(sets: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sum of the values over each set's rows."""
    sums = np.empty(len(sets))
    _sum_rows(sets, values, sums)
    return sums


def gram(sets: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sum of the values over the rows that each pair of sets shares."""
    sums = np.empty((len(sets), len(sets)))
    for k, own in enumerate(sets):
        sums[k, k:] = sums[k:, k] = totals(sets[k:] & own, values)
    return sums


@lean_kernel
def _sum_rows(sets: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    for k in range(len(sets)):
        total = 0.0
        for w in range(sets.shape[1]):
            word = sets[k, w]
            while word:
                total += values[64 * w + lowest_bit(word)]
                word &= word - 1
        sums[k] = total


@lean_kernel
def _add_to_rows(sets: np.ndarray, weights: np.ndarray, scores: np.ndarray) -> None:
    for k in range(len(sets)):
        for w in range(sets.shape[1]):
            word = sets[k, w]
            while word:
                scores[64 * w + lowest_bit(word)] += weights[k]
                word &= word - 1


@lean_kernel
def _add_by_bin(
    sets: np.ndarray, bins: np.ndarray, starts: np.ndarray, values: np.ndarray, sums: np.ndarray
) -> None:
    for k in range(len(sets)):
        for w in range(sets.shape[1]):
            word = sets[k, w]
            while word:
                row = np.uint64(64 * w + lowest_bit(word))
                value = values[row]
                for feature in range(bins.shape[1]):
                    sums[k, np.uint64(starts[feature] + bins[row, feature])] += value
                word &= word - 1
