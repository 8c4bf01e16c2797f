"""Choose a card's terms, to minimise the log loss plus a price for each condition.

Each round fits the weights, and takes the loss to be quadratic around them. It then adds, drops and
swaps terms, judging every move with all the other weights fitted again, which needs no pass over
the rows. A term is offered only with the sign that its event rates give it, if it keeps its
input's shape plain.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from rulekit.kernels import kernel
from rulekit.learners.scorecard.runs import Runs
from rulekit.learners.scorecard.shapes import Shapes
from rulekit.learners.scorecard.terms import RIDGE, Design, Term, Weights, ridges, totals
from rulekit.learners.shared.logistic import base_rate, logit

_ROUNDS = 12  # the most
_MIN_GAIN = 0.03  # of the price: the least that a move must save
_COLLINEAR = 0.3 * RIDGE  # a copy of a term in the card has less curvature of its own than this
_SCREENED = 60  # interactions that are judged exactly in a round
_FEW_FEATURES = 30  # so few that each can be tried in an interaction, even if it is not in the card
_MAX_INTERACTING = 3


@dataclass(frozen=True)
class Penalty:
    price: float  # of a condition, in log loss
    max_conditions: int
    max_interactions: int
    per_level: float = 0.0  # for each category: what grouping them can save by chance
    old: frozenset[Term] = frozenset()  # the terms of a card to stay close to
    change_penalty: float = 0.0  # the price of each change to that card


def n_conditions(terms: Sequence[Term] | Weights) -> int:
    return sum(map(len, terms))


def search(
    rows: Design, shapes: Shapes, penalty: Penalty, held: Weights
) -> tuple[Weights, Weights]:
    """The fitted terms, and those of `held` whose weights were not worth changing."""
    held = {t: w for t, w in held.items() if all(sign * w >= 0 for sign in rows.signs(t))}
    intercept = logit(base_rate(rows.targets, rows.weights))
    intercept -= np.average(rows.scores(held), weights=rows.weights) if held else 0.0
    weights = rows.fitted({(): float(intercept)}, held)
    if not rows.features:
        return weights, held
    while held and (term := _worth_changing(rows, weights, held, penalty)):
        weights = rows.fitted(weights | {term: held.pop(term)}, held)
    runs, best, least = Runs(rows, shapes, penalty.per_level / penalty.price), weights, np.inf
    for _ in range(_ROUNDS):
        regrouped = runs.arrange(weights, held, penalty.old)
        if regrouped.keys() != weights.keys():
            weights = rows.fitted(regrouped, held)
        weights, prices = _Quadratic(runs, penalty, weights, held).improved()
        weights = rows.fitted(weights, held)
        cost = rows.loss(weights | held) + sum(prices[term] for term in weights)
        is_done = cost > least - 10 * _MIN_GAIN * penalty.price
        if cost < least:
            best, least = weights, cost
        if is_done:
            break
    return best, held


def _worth_changing(rows: Design, weights: Weights, held: Weights, penalty: Penalty) -> Term | None:
    """The held term whose refitting saves most, if that pays or the card is past its cap."""
    terms, n_free = [*weights, *held], len(weights)
    residual, curvature = rows.derivatives(weights | held)
    sets, shared = rows.sets(terms), rows.hessian(terms, curvature)
    cross = shared[:n_free, n_free:]
    explained = np.sum(cross * np.linalg.solve(shared[:n_free, :n_free], cross), axis=0)
    gains = totals(sets[n_free:], residual) ** 2 / (shared.diagonal()[n_free:] - explained) / 2
    pays = gains.max() > penalty.change_penalty or n_conditions(terms) > penalty.max_conditions
    return terms[n_free + gains.argmax()] if pays else None


class _Quadratic:
    """The loss near one set of weights, for any choice among the candidates.

    The candidates are the listed terms, which begin with the card's own, and then the runs.
    """

    def __init__(self, runs: Runs, penalty: Penalty, weights: Weights, held: Weights) -> None:
        rows, self.listed = runs.rows, list(weights)
        residual, curvature = rows.derivatives(weights | held)
        self.runs, self.rows, self.curvature = runs, rows, curvature
        self.room = penalty.max_conditions - n_conditions(held)
        self.joint_room = penalty.max_interactions - sum(len(term) > 1 for term in held)
        self.joint_room = max(self.joint_room, sum(len(term) > 1 for term in weights))
        if self.joint_room:
            found = _screened_interactions(runs, [*weights, *held], residual, curvature)
            self.listed += [term for term in found if term not in weights and term not in held]
        # What a term of one feature shares with another follows from the other's histogram.
        self.masks = np.zeros((len(runs.order), len(self.listed)))
        self.joint = [k for k, term in enumerate(self.listed) if len(term) > 1]
        self.sets = rows.sets([(), *(self.listed[k] for k in self.joint)])[1:]
        for k, term in enumerate(self.listed):
            f, mask = (term[0].feature, term[0].mask) if term else (0, True)
            self.masks[rows.of_feature(f), k] = mask
        self.chosen = list(range(len(weights)))
        cross = self._shared(list(weights), curvature)
        self.known = dict(enumerate(cross))
        self.own = cross[0]  # the intercept comes first, and holds every row
        self.ridge = np.append(ridges(self.listed), np.full(len(runs.order), RIDGE))
        self.residual = self._shared([()], residual)[0]
        self.residual += np.array([*weights.values()]) @ cross
        # A candidate of one feature is a side of a run. The others have signs that never change.
        places, sides = zip(*map(runs.place, self.listed))
        self.places = np.append(places, np.arange(len(runs.order)))
        self.sides = np.append(sides, runs.sides)
        self.held_places = [runs.place(term)[0] for term in held if len(term) == 1]
        self.sizes = np.append([len(term) for term in self.listed], np.ones(len(runs.order), int))
        lengths = [sum(map(runs.length, term)) for term in self.listed]
        self.prices = penalty.price * np.append(lengths, runs.lengths) + penalty.change_penalty
        old = [k for k, term in enumerate(self.listed) if term in penalty.old]
        self.prices[old] -= penalty.change_penalty
        self.min_gain = _MIN_GAIN * penalty.price

    def improved(self) -> tuple[Weights, dict[Term, float]]:
        """Make the best move until none pays. Returns the terms' weights and their prices."""
        chosen, prices = self.chosen, self.prices.copy()
        for _ in range(10 * (self.room + len(chosen))):
            cross = self._cross()
            inverse = np.linalg.inv(cross[:, chosen] + np.diag(self.ridge[chosen]))
            weights = inverse @ self.residual[chosen]
            signs = self._signs([])
            against = weights * signs[0, chosen]
            if not against.min() >= 0:  # a forbidden term is NaN, which counts as the least
                prices[chosen.pop(against.argmin())] = np.inf
                continue
            leaving, entering = self._best_move(cross, inverse, weights, prices, signs)
            if leaving is None and entering is None:
                break
            chosen[:] = [k for k in (*chosen, entering) if k is not None and k != leaving]
        shared = self._cross()[:, chosen] + np.diag(self.ridge[chosen])
        weights = np.linalg.solve(shared, self.residual[chosen])
        terms = [self._term(k) for k in chosen]
        return dict(zip(terms, weights.tolist())), dict(zip(terms, self.prices[chosen].tolist()))

    def _signs(self, leaving: list[int]) -> np.ndarray:
        """The sign that each candidate's weight must have: now, and as each term leaves."""
        rises = self.runs.rises(
            [*self.places[self.chosen], *self.held_places], self.places[leaving]
        )
        return rises.take(self.places, axis=1) * self.sides

    def _best_move(
        self,
        cross: np.ndarray,
        inverse: np.ndarray,
        weights: np.ndarray,
        prices: np.ndarray,
        signs: np.ndarray,
    ) -> tuple[int | None, int | None]:
        """The term to drop and the one to add. Swaps are tried only if neither alone pays."""
        chosen, sizes, variances = self.chosen, self.sizes, inverse.diagonal()
        savings = prices[chosen] - weights**2 / variances / 2
        savings[0] = -np.inf
        if savings.max() > 0 or sizes[chosen].sum() > self.room:
            return chosen[savings.argmax()], None
        room = self.room - sizes[chosen].sum()
        is_full = bool(np.count_nonzero(sizes[chosen] > 1) >= self.joint_room)
        prices = prices.copy()
        prices[chosen] = np.inf
        # Regress each candidate on the card's terms, and find the gradient and curvature left.
        mix = inverse @ cross
        own = self.own + RIDGE - np.einsum("kc,kc->c", mix, cross)
        is_new = own - RIDGE * (1 + np.einsum("kc,kc->c", mix[1:], mix[1:])) > _COLLINEAR
        offers = _Offers(self.residual - weights @ cross, own, is_new, prices, sizes, room, is_full)
        # To add a candidate is to swap it for a term that does nothing.
        none = np.zeros(1)
        _, entering = _best_swap(
            offers, self.min_gain, signs, 0 * mix[:1], none, none + 1, none, sizes[:1]
        )
        if entering >= 0:
            return None, entering
        leaving, entering = _best_swap(
            offers,
            self.min_gain,
            self._signs(chosen)[1:],
            mix,
            weights,
            variances.copy(),
            savings,
            sizes[chosen],
        )
        return (chosen[leaving], entering) if entering >= 0 else (None, None)

    def _term(self, k: int) -> Term:
        run = k - len(self.listed)
        return self.listed[k] if run < 0 else (self.runs.condition(run),)

    def _cross(self) -> np.ndarray:
        """The curvature on the rows that each chosen term shares with each candidate."""
        for k in self.chosen:
            if k not in self.known:
                self.known[k] = self._shared([self._term(k)], self.curvature)[0]
        return np.array([self.known[k] for k in self.chosen])

    def _shared(self, terms: list[Term], values: np.ndarray) -> np.ndarray:
        """The sum of the values over the rows that each term shares with each candidate."""
        histograms = self.rows.histograms(terms, values)
        with_listed = histograms @ self.masks
        if self.joint:
            for line, own in zip(with_listed, self.rows.sets(terms)):
                line[self.joint] = totals(self.sets & own, values)
        return np.hstack([with_listed, self.runs.sums(histograms)])


class _Offers(NamedTuple):
    """For each candidate, what is left once the card's terms are fitted again beside it."""

    residual: np.ndarray
    curvature: np.ndarray
    is_new: np.ndarray  # whether it is more than a copy of them
    prices: np.ndarray
    sizes: np.ndarray
    room: int  # for conditions
    is_full: bool  # of interactions


@kernel
def _best_swap(
    offers: _Offers,
    least: float,
    signs: np.ndarray,
    mix: np.ndarray,
    weights: np.ndarray,
    variances: np.ndarray,
    savings: np.ndarray,
    freed: np.ndarray,
) -> tuple[int, int]:
    """The term to drop and the candidate to add that gain most, or -1 if none gains the least."""
    leaving, entering = -1, -1
    for k in range(len(mix)):
        for c in range(mix.shape[1]):
            residual = offers.residual[c] + mix[k, c] * weights[k] / variances[k]
            curvature = offers.curvature[c] + mix[k, c] ** 2 / variances[k]
            needed, size = least + offers.prices[c] - savings[k], offers.sizes[c]
            if (
                residual**2 > 2 * curvature * needed
                and residual * signs[k, c] >= 0
                and (offers.is_new[c] or abs(mix[k, c]) > 0.5)
                and size <= offers.room + freed[k]
                and (size == 1 or freed[k] > 1 or not offers.is_full)
            ):
                leaving, entering = k, c
                least += residual**2 / curvature / 2 - needed
    return leaving, entering


def _screened_interactions(
    runs: Runs, terms: Sequence[Term], residual: np.ndarray, curvature: np.ndarray
) -> list[Term]:
    """Interactions that may pay: a part of a term in the card, with one more test."""
    rows = runs.rows
    parts = (p for t in terms for n in range(1, _MAX_INTERACTING) for p in combinations(t, n))
    parents = list(dict.fromkeys(parts))
    if len(rows.features) <= _FEW_FEATURES:
        used = {side.feature for term in terms for side in term}
        parents += [(runs.half(f),) for f in range(len(rows.features)) if f not in used]
    if not parents:
        return []
    g, h = (rows.histograms([(), *parents], values) for values in (residual, curvature))
    # The other side of a single test is a parent too, and costs only a subtraction.
    singles = [k for k, parent in enumerate(parents, 1) if len(parent) == 1]
    parents += [(parents[k - 1][0].other,) for k in singles]
    g, h = (np.vstack([sums[1:], sums[0] - sums[singles]]) for sums in (g, h))
    all_g, all_h = (sums[:, rows.of_feature(0)].sum(axis=1, keepdims=True) for sums in (g, h))
    g, h = runs.sums(g), runs.sums(h)
    gains = (g - h * all_g / (all_h + RIDGE)) ** 2 / (h * (all_h - h) / (all_h + RIDGE) + RIDGE)
    gains /= runs.lengths
    best = np.maximum.reduceat(gains, rows.starts[:-1], axis=1)
    for k, parent in enumerate(parents):
        best[k, [side.feature for side in parent]] = 0
    found: list[Term] = []
    for k, f in zip(*np.unravel_index(np.argsort(-best, axis=None)[:_SCREENED], best.shape)):
        if best[k, f] > 0:
            side = runs.condition(rows.starts[f] + gains[k, rows.of_feature(f)].argmax())
            for last in side, side.other:
                found.append(tuple(sorted(map(rows.testable, (*parents[k], last)))))
    return [term for term in dict.fromkeys(found) if not np.isnan(runs.place(term)[1])]
