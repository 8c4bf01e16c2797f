"""A card as a sum of terms, each a set of rows with a weight. Importing this loads numba."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rulekit.kernels import helper, kernel
from rulekit.language.claims import Scale
from rulekit.learners.shared.binning import BinnedRows
from rulekit.learners.shared.bitsets import lowest_bit, packed
from rulekit.learners.shared.logistic import derivatives, log_loss

RIDGE = 0.5  # on each weight but the intercept, in log odds

_NEWTON_STEPS = 50
_TOLERANCE = 0.01  # a fall in the loss that is not worth another step
_MAX_STEP = 2.0  # in log odds: a longer step of Newton's method can overshoot


class Condition(NamedTuple):
    """A test on one feature, as the bins on which it holds."""

    feature: int
    flags: bytes  # one for each bin

    @classmethod
    def of(cls, feature: int, mask: np.ndarray) -> "Condition":
        return cls(int(feature), mask.tobytes())

    @property
    def mask(self) -> np.ndarray:
        return np.frombuffer(self.flags, np.bool_)

    @property
    def other(self) -> "Condition":
        return Condition.of(self.feature, ~self.mask)


# The rows that meet all of these conditions. The intercept has none, and an interaction several.
Term = tuple[Condition, ...]
Weights = dict[Term, float]  # log odds of the event


class Design:
    """Binned rows, each with a weight and a target: its label, or a probability of the event."""

    def __init__(self, rows: BinnedRows, directions: Mapping[str, bool]) -> None:
        self.features, self.bins, self.targets, self.weights = features, bins, targets, _ = rows
        signs = {name: 1 if rising else -1 for name, rising in directions.items()}
        self.directions = np.array([signs.get(f.column.name, 0) for f in features], int)
        # A histogram has the bins of all the features, one feature after another.
        self.starts = np.cumsum([0, *(feature.n_bins for feature in features)])
        self._by_row = np.ascontiguousarray(bins.T)
        self._sets: dict[Term, np.ndarray] = {(): packed(np.ones(len(targets), np.bool_))}
        self.sizes = self.histograms([()], self.weights)[0]

    def of_feature(self, feature: int) -> slice:
        return slice(self.starts[feature], self.starts[feature + 1])

    def smaller_side(self, f: int, mask: np.ndarray) -> tuple[Term, int]:
        """The term of these bins and 1, or of the others and -1 if they are quicker to count."""
        sizes = self.sizes[self.of_feature(f)]
        is_small = 2 * (sizes @ mask) < sizes.sum()
        return (Condition.of(f, mask if is_small else ~mask),), 1 if is_small else -1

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
        asked = (
            self.directions[f] * (flags[-1] - flags[self.features[f].first_real])
            for f, flags in term
        )
        return set(map(int, asked)) - {0}

    def sign_of(self, terms: Sequence[Term], given: Mapping[Term, int]) -> np.ndarray:
        return np.array([given.get(term) or sum(self.signs(term)) for term in terms])

    def testable(self, side: Condition) -> Condition:
        """The condition as one test can state it: no cut holds on a code."""
        first, mask = self.features[side.feature].first_real, side.mask.copy()
        mask[1:first] &= mask[first] == mask[-1]
        return Condition.of(side.feature, mask)

    def derivatives(self, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
        """Each row's residual and curvature under a card."""
        return derivatives(self.scores(weights), self.targets, self.weights)

    def hessian(self, terms: Sequence[Term], curvature: np.ndarray) -> np.ndarray:
        return gram(self.sets(terms), curvature) + np.diag(ridges(terms))

    def loss(self, weights: Weights) -> float:
        penalty = RIDGE / 2 * sum(weight**2 for term, weight in weights.items() if term)
        return log_loss(self.scores(weights), self.targets, self.weights) + penalty

    def fitted(
        self, start: Weights, held: Weights, signs: Mapping[Term, int] | None = None
    ) -> Weights:
        """Fit the weights while the held ones stay fixed.

        Drop the terms that break a direction, or go against the `signs` given for them.
        """
        terms, weights = list(start), np.array([*start.values()])
        offset = self.scores(held) if held else 0.0
        while True:
            loss = Logistic(self.sets(terms), self.targets, self.weights, ridges(terms), offset)
            weights = loss.minimised(weights, _TOLERANCE * max(1, len(self.targets) / 100))
            agreement = weights * self.sign_of(terms, signs or {})
            if agreement.min() >= 0:
                return dict(zip(terms, weights.tolist()))
            del terms[agreement.argmin()]
            weights = np.delete(weights, agreement.argmin())

    def whole_points(
        self, weights: Weights, held: Weights, scale: Scale, signs: Mapping[Term, int]
    ) -> Weights:
        """Whole points for the fitted terms, beside the held ones, whose weights are in points."""
        terms = list(weights)
        _, by_row = self.derivatives(weights | {term: scale.unit * p for term, p in held.items()})
        exact = np.array([*weights.values()]) / scale.unit
        exact[0] += scale.offset
        points = rounded_together(exact, self.hessian(terms, by_row), -self.sign_of(terms, signs))
        return dict(zip(terms, points.tolist())) | held


class Logistic(NamedTuple):
    """A logistic regression with a ridge, in which each weight belongs to a set of rows."""

    sets: np.ndarray
    targets: np.ndarray
    row_weights: np.ndarray
    ridge: np.ndarray  # per set
    offset: np.ndarray | float = 0.0  # log odds that each row has already
    centres: np.ndarray | float = 0.0  # to which the ridge draws the weights

    def minimised(
        self, weights: np.ndarray, tolerance: float, constraints: np.ndarray | None = None
    ) -> np.ndarray:
        """Newton's method from these weights, subject to `constraints @ weights >= 0`."""
        for _ in range(_NEWTON_STEPS):
            scores = self.offset + scores_of(self.sets, weights, len(self.targets))
            residual, curvature = derivatives(scores, self.targets, self.row_weights)
            descent = totals(self.sets, residual) - self.ridge * (weights - self.centres)
            hessian = gram(self.sets, curvature) + np.diag(self.ridge)
            step = np.linalg.solve(hessian, descent)
            if constraints is not None and len(constraints):
                step += _projection(weights + step, hessian, constraints)
            weights = weights + step * _MAX_STEP / max(_MAX_STEP, abs(step).max())
            if step @ descent < tolerance:
                break
        return weights


def _projection(weights: np.ndarray, hessian: np.ndarray, constraints: np.ndarray) -> np.ndarray:
    """The cheapest change of the weights that meets the constraints, from the dual problem."""
    from scipy.optimize import nnls

    root = np.linalg.cholesky(hessian)
    multipliers, _ = nnls(np.linalg.solve(root, constraints.T), -root.T @ weights)
    return np.linalg.solve(hessian, constraints.T @ multipliers)


def steps(rows: Design, f: int, effect: np.ndarray, homes: np.ndarray | None = None) -> Weights:
    """A feature's effect in each bin, as an intercept and a term for each step between bands.

    The gaps and each code of an ordered feature go with a real bin, their home, counted from the
    first. By default it is the one whose effect is nearest to theirs.
    """
    n_bins, first = len(effect), rows.features[f].first_real
    if rows.features[f].nominal:
        line, rank = np.unique(effect, return_inverse=True)
    else:
        line = effect[first:]
        homes = abs(effect[:first, None] - line).argmin(axis=1) if homes is None else homes
        rank = np.append(homes, np.arange(len(line)))
    found: Weights = {(): float(line[0])}
    for cut in np.flatnonzero(np.diff(line)):
        (term, sign), rise = rows.smaller_side(f, rank > cut), float(line[cut + 1] - line[cut])
        found[term] = sign * rise
        found[()] += rise * (sign < 0)
    for b in range(first):
        if rise := float(effect[b] - line[rank[b]]):
            found[(Condition.of(f, np.arange(n_bins) == b),)] = rise
    return found


def effects_of(weights: Weights) -> dict[int, np.ndarray]:
    """For each feature that has terms of its own, their sum in each bin."""
    effects: dict[int, np.ndarray] = {}
    for term, weight in weights.items():
        if len(term) == 1:
            effects[term[0].feature] = effects.get(term[0].feature, 0.0) + weight * term[0].mask
    return effects


def rounded_together(exact: np.ndarray, curvature: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Round weights one at a time, the surest first, and let the rest make up for each change.

    The first weight is the intercept, which comes last. No weight ends against its sign.
    """
    weights, covariance = exact.copy(), np.linalg.inv(curvature)
    for k in [*(1 + np.argsort(covariance.diagonal()[1:], kind="stable")), 0]:
        rounded = np.rint(weights[k]) if weights[k] * signs[k] >= 0 else 0.0
        follows = covariance[k] / covariance[k, k]
        weights += (rounded - weights[k]) * follows
        covariance -= np.outer(follows, covariance[k])
    return np.rint(weights) + 0.0


def ridges(terms: Sequence[Term]) -> np.ndarray:
    return np.array([RIDGE if term else 1e-6 for term in terms])


@helper
def _shared_total(one: np.ndarray, other: np.ndarray, values: np.ndarray) -> float:
    total = 0.0
    for w in range(len(one)):
        word = one[w] & other[w]
        while word:
            total += values[np.uint64(64 * w + lowest_bit(word))]
            word &= word - 1
    return total


@kernel
def gram(sets: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sum of the values over the rows that each pair of sets shares."""
    sums = np.empty((len(sets), len(sets)))
    for a in range(len(sets)):
        for b in range(a + 1):
            sums[a, b] = sums[b, a] = _shared_total(sets[a], sets[b], values)
    return sums


@kernel
def totals(sets: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sum of the values over each set's rows."""
    return np.array([_shared_total(rows, rows, values) for rows in sets])


@kernel
def scores_of(sets: np.ndarray, weights: np.ndarray, n_rows: int) -> np.ndarray:
    """For each row, the sum of the weights of the sets that it is in."""
    scores = np.zeros(n_rows)
    for k in range(len(sets)):
        for w in range(sets.shape[1]):
            word = sets[k, w]
            while word:
                scores[np.uint64(64 * w + lowest_bit(word))] += weights[k]
                word &= word - 1
    return scores


@kernel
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
