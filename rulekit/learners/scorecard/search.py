"""Choose a card's terms, to minimise the log loss plus a price for each condition.

Each round fits the weights, and takes the loss to be quadratic around them. It then adds, drops and
swaps terms, judging every move with all the other weights fitted again, which needs no pass over
the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from rulekit.learners.scorecard.terms import (
    RIDGE,
    Condition,
    Design,
    Term,
    Weights,
    gram,
    ridges,
    steps,
    totals,
)
from rulekit.learners.shared.binning import GAP_BIN
from rulekit.learners.shared.logistic import base_rate, logit

_ROUNDS = 12  # the most, once the card has grown
_FIRST_GROWTH = 6  # conditions in the first round; the card may then double in each
_GROWTH_PRICE = 0.5  # of the price while the card grows, since two cuts may pay where one does not
_MIN_GAIN = 0.03  # of the price: the least that a move must save
_DIGIT_PRICE = 0.2  # of the price, for each needless digit in a cut
_LEVEL_PRICE = 0.02  # of the price, for each category that a cut among categories has to place
_FEW_LEVELS = 12  # so few categories overfit no more than the cuts of a number do
_SHRINKAGE = 2.0  # curvature that draws a bin's own estimate towards the average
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


def search(rows: Design, penalty: Penalty, held: Weights) -> tuple[Weights, Weights]:
    """The fitted terms, and those of `held` whose weights were not min_gain changing."""
    held = {t: w for t, w in held.items() if all(sign * w >= 0 for sign in rows.signs(t))}
    intercept = logit(base_rate(rows.targets, rows.weights))
    intercept -= np.average(rows.scores(held), weights=rows.weights) if held else 0.0
    runs = _Runs(rows, penalty.per_level / penalty.price)
    state = _Search(runs, {(): float(intercept)}, dict(held))
    if not rows.features:
        return state.weights, held
    state.release(penalty)
    additive = replace(penalty, max_interactions=0)
    for stage in (additive, penalty)[: 1 + bool(penalty.max_interactions)]:
        state.grow(replace(stage, price=_GROWTH_PRICE * stage.price))
    return state.converge(penalty)


class _Search:
    def __init__(self, runs: "_Runs", start: Weights, held: Weights) -> None:
        self.runs, self.rows, self.held = runs, runs.rows, held
        self.weights = self.rows.fitted(start, held)

    def release(self, penalty: Penalty) -> None:
        """Refit each held weight whose change would save more than it costs, the best first."""
        while self.held:
            terms, n_free = [*self.weights, *self.held], len(self.weights)
            residual, curvature = self.rows.derivatives(self.weights | self.held)
            sets = self.rows.sets(terms)
            shared = gram(sets, curvature) + np.diag(ridges(terms))
            cross = shared[:n_free, n_free:]
            explained = np.sum(cross * np.linalg.solve(shared[:n_free, :n_free], cross), axis=0)
            unexplained = shared.diagonal()[n_free:] - explained
            gains = totals(sets[n_free:], residual) ** 2 / unexplained / 2
            # Past the cap, any term may have to go.
            is_within_cap = n_conditions(terms) <= penalty.max_conditions
            if is_within_cap and gains.max() <= penalty.change_penalty:
                return
            term = terms[n_free + gains.argmax()]
            self.weights = self.rows.fitted(self.weights | {term: self.held.pop(term)}, self.held)

    def grow(self, penalty: Penalty) -> None:
        for _ in range(_ROUNDS):
            size = n_conditions(self.weights) + n_conditions(self.held)
            room = min(max(2 * size, _FIRST_GROWTH), penalty.max_conditions)
            self._round(replace(penalty, max_conditions=room))
            grown = n_conditions(self.weights) + n_conditions(self.held)
            if grown <= size + 1 or (grown < room and not penalty.max_interactions):
                return

    def converge(self, penalty: Penalty) -> tuple[Weights, Weights]:
        """Repeat rounds until the exact loss plus the prices stops falling."""
        best, least = self.weights, np.inf
        for _ in range(_ROUNDS):
            prices = self._round(penalty)
            cost = self.rows.loss(self.weights | self.held) + sum(prices[t] for t in self.weights)
            is_done = cost > least - 10 * _MIN_GAIN * penalty.price
            if cost < least:
                best, least = self.weights, cost
            if is_done:
                break
        return best, self.held

    def _round(self, penalty: Penalty) -> dict[Term, float]:
        """Improve the terms and fit them. Returns their prices."""
        rows = self.rows
        residual, curvature = rows.derivatives(self.weights | self.held)
        by_bin = rows.histograms([()], residual)[0], rows.histograms([()], curvature)[0]
        regrouped = self.runs.arrange(self.weights, self.held, penalty.old, *by_bin)
        if regrouped.keys() != self.weights.keys():
            self.weights = rows.fitted(regrouped, self.held)
            residual, curvature = rows.derivatives(self.weights | self.held)
        model = _Quadratic(self.runs, penalty, self.weights, self.held, residual, curvature)
        weights, prices = model.improved()
        self.weights = rows.fitted(weights, self.held)
        return prices


class _Runs:
    """The candidate terms of one feature each: runs of bins, in an order that can change.

    Categories are in the order of their risks. A number's gaps lie beside the bin that they
    resemble, and are also a run of their own.
    """

    def __init__(self, rows: Design, level_length: float) -> None:
        self.rows, starts = rows, rows.starts
        self.order = np.arange(starts[-1])
        # A feature of n bins has n - 1 cuts, and its last candidate is its gaps.
        self.feature = np.repeat(np.arange(len(rows.features)), np.diff(starts))
        self.lengths = np.ones(starts[-1])  # in conditions, for the price
        self.digits = [feature.excess_digits() for feature in rows.features]
        for f, feature in enumerate(rows.features):
            if feature.nominal:
                n_levels = len(feature.marks)
                extra = _LEVEL_PRICE * max(n_levels - 2, 0)
                extra += level_length * max(n_levels - _FEW_LEVELS, 0)
                self.lengths[rows.of_feature(f)] += extra
            else:
                self._place_gaps(f, GAP_BIN + 1)

    def arrange(
        self,
        weights: Weights,
        held: Weights,
        old: frozenset[Term],
        residual: np.ndarray,
        curvature: np.ndarray,
    ) -> Weights:
        """Move categories and gaps to the bands that suit them, but not out of old terms."""
        rows, kept = self.rows, dict(weights)
        effects = np.zeros(len(residual))
        own_terms: list[list[Term]] = [[] for _ in rows.features]
        for term, weight in (weights | held).items():
            if len(term) == 1:
                effects[rows.of_feature(term[0].feature)] += weight * term[0].mask
                own_terms[term[0].feature].append(term)
        for f, (feature, terms) in enumerate(zip(rows.features, own_terms)):
            span = rows.of_feature(f)
            if not feature.nominal and not rows.sizes[span][GAP_BIN]:
                continue
            effect, g, h = effects[span], residual[span], curvature[span]
            mean = effect @ h / h.sum()
            estimate = (effect * h + g + _SHRINKAGE * mean) / (h + _SHRINKAGE)
            is_fixed = any(term in old for term in terms)
            place = self._order_levels if feature.nominal else self._order_gaps
            new = place(f, terms, effect, estimate, is_fixed)
            if new is not None:
                for term in terms:
                    del kept[term]
                kept[()] += new.pop(())
                kept |= new
        self._bound()
        return kept

    def _order_levels(
        self, f: int, terms: list[Term], effect: np.ndarray, estimate: np.ndarray, is_fixed: bool
    ) -> Weights | None:
        bands = np.unique(effect)
        wanted = effect if is_fixed else bands[abs(estimate[:, None] - bands).argmin(axis=1)]
        order = np.lexsort((estimate, wanted))
        self.order[self.rows.of_feature(f)] = self.rows.starts[f] + order
        return None if is_fixed or not terms else steps(self.rows, f, wanted)

    def _order_gaps(
        self, f: int, terms: list[Term], effect: np.ndarray, estimate: np.ndarray, is_fixed: bool
    ) -> Weights | None:
        values, sizes = effect[1:], self.rows.sizes[self.rows.of_feature(f)][1:]
        aim = effect[GAP_BIN] if is_fixed else estimate[GAP_BIN]
        band = np.flatnonzero(values == values[abs(values - aim).argmin()])
        # Within the band they go to the end that is more like them, in case it is cut.
        places = np.cumsum(sizes[band]) / (sizes[band].sum() + 1e-9) - 0.5
        trend = np.sum(places * sizes[band] * (estimate[1:][band] - values[band]))
        home = 1 + band[-1 if trend * (estimate[GAP_BIN] - values[band[0]]) > 0 else 0]
        self._place_gaps(f, home)
        if is_fixed or not terms:
            return None
        wanted = effect.copy()
        if effect[GAP_BIN] in values:  # they have no band of their own
            wanted[GAP_BIN] = effect[home]
        return steps(self.rows, f, wanted, home)

    def _place_gaps(self, f: int, home: int) -> None:
        span, n_bins = self.rows.of_feature(f), self.rows.features[f].n_bins
        self.order[span] = span.start + np.r_[1 : home + 1, GAP_BIN, home + 1 : n_bins]
        # The cut between the gaps and their neighbour is not offered.
        digits = np.insert(np.append(self.digits[f], 0), home - 1, np.inf)
        self.lengths[span] = 1 + _DIGIT_PRICE * digits

    def _bound(self) -> None:
        """Set each run's ends. It is the smaller side of its cut, which is quicker to count."""
        rows, positions = self.rows, np.arange(len(self.order))
        first, last = rows.starts[self.feature], rows.starts[self.feature + 1]
        below = np.append(0, np.cumsum(rows.sizes[self.order]))
        is_low = 2 * below[positions + 1] <= below[first] + below[last]
        self.low = np.where(is_low, first, positions + 1)
        self.high = np.where(is_low, positions + 1, last)
        self.signs = rows.directions[self.feature] * np.where(is_low, -1, 1)
        ends, gaps = rows.starts[1:] - 1, np.argsort(self.order)[rows.starts[:-1] + GAP_BIN]
        self.low[ends], self.high[ends], self.signs[ends] = gaps, gaps + 1, 0
        is_nominal = np.array([feature.nominal for feature in rows.features])
        self.high[ends[is_nominal]] = self.low[ends[is_nominal]]

    def sums(self, histograms: np.ndarray) -> np.ndarray:
        """From sums by bin to sums by run, along the last axis."""
        below = np.zeros((*histograms.shape[:-1], len(self.order) + 1))
        np.cumsum(histograms.take(self.order, axis=-1), axis=-1, out=below[..., 1:])
        return below.take(self.high, axis=-1) - below.take(self.low, axis=-1)

    def condition(self, run: int) -> Condition:
        f = self.feature[run]
        mask = np.zeros(self.rows.features[f].n_bins, np.bool_)
        mask[self.order[self.low[run] : self.high[run]] - self.rows.starts[f]] = True
        return Condition.of(f, mask)

    def half(self, f: int) -> Condition:
        """The run of a feature that is nearest to half of the rows."""
        span = self.rows.of_feature(f)
        sizes = self.sums(self.rows.sizes)[span] * np.isfinite(self.lengths[span])
        return self.condition(span.start + int(sizes.argmax()))

    def length(self, side: Condition) -> float:
        """A condition's price in units of 1, with more for an unround cut or many levels."""
        if self.rows.features[side.feature].nominal:
            return float(self.lengths[self.rows.starts[side.feature]])
        cuts = side.mask[1:-1] != side.mask[2:]
        return 1 + _DIGIT_PRICE * float(self.digits[side.feature][cuts].sum())


class _Quadratic:
    """The loss near one set of weights, for any choice among the candidates.

    The candidates are the listed terms, which begin with the card's own, and then the runs.
    """

    def __init__(
        self,
        runs: _Runs,
        penalty: Penalty,
        weights: Weights,
        held: Weights,
        residual: np.ndarray,
        curvature: np.ndarray,
    ) -> None:
        self.runs, self.rows, self.curvature = runs, runs.rows, curvature
        rows, self.listed = runs.rows, list(weights)
        self.room = penalty.max_conditions - n_conditions(held)
        self.joint_room = penalty.max_interactions - sum(len(term) > 1 for term in held)
        self.joint_room = max(self.joint_room, sum(len(term) > 1 for term in weights))
        if self.joint_room:
            found = _screened_interactions(runs, [*weights, *held], residual, curvature)
            self.listed += [term for term in found if term not in weights and term not in held]
        self.sets = rows.sets(self.listed)
        self.known: dict[int, np.ndarray] = {}
        self.chosen = list(range(len(weights)))
        self.own = self._shared(0)  # the intercept comes first, and holds every row
        self.ridge = np.append(ridges(self.listed), np.full(len(runs.order), RIDGE))
        by_run = runs.sums(rows.histograms([()], residual)[0])
        self.residual = np.append(totals(self.sets, residual), by_run)
        self.residual += np.array([*weights.values()]) @ [self._shared(k) for k in self.chosen]
        self.signs = np.append([sum(rows.signs(term)) for term in self.listed], runs.signs)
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
            cross = np.array([self._shared(k) for k in chosen])
            inverse = np.linalg.inv(cross[:, chosen] + np.diag(self.ridge[chosen]))
            weights = inverse @ self.residual[chosen]
            against = weights * self.signs[chosen]
            if against.min() < 0:
                prices[chosen.pop(against.argmin())] = np.inf
                continue
            leaving, entering = self._best_move(cross, inverse, weights, prices)
            if leaving is None and entering is None:
                break
            chosen[:] = [k for k in (*chosen, entering) if k is not None and k != leaving]
        cross = np.array([self._shared(k)[chosen] for k in chosen])
        weights = np.linalg.solve(cross + np.diag(self.ridge[chosen]), self.residual[chosen])
        terms = [self._term(k) for k in chosen]
        return dict(zip(terms, weights.tolist())), dict(zip(terms, self.prices[chosen].tolist()))

    def _best_move(
        self, cross: np.ndarray, inverse: np.ndarray, weights: np.ndarray, prices: np.ndarray
    ) -> tuple[int | None, int | None]:
        """The term to drop and the one to add. Swaps are tried only if neither alone pays."""
        chosen, sizes, variances = self.chosen, self.sizes, inverse.diagonal()
        savings = prices[chosen] - weights**2 / variances / 2
        savings[0] = -np.inf
        if savings.max() > 0 or sizes[chosen].sum() > self.room:
            return chosen[savings.argmax()], None
        # Regress each candidate on the card's terms, and find the gradient and curvature left.
        mix = inverse @ cross
        residual = self.residual - weights @ cross
        own = self.own + RIDGE - np.einsum("kc,kc->c", mix, cross)
        is_new = own - RIDGE * (1 + np.einsum("kc,kc->c", mix[1:], mix[1:])) > _COLLINEAR
        prices = prices.copy()
        prices[chosen] = np.inf
        room = self.room - sizes[chosen].sum()
        is_full = np.count_nonzero(sizes[chosen] > 1) >= self.joint_room
        gains = residual**2 / own / 2 - prices
        fits = is_new & (residual * self.signs >= 0) & (sizes <= room)
        fits &= (sizes == 1) | (not is_full)
        if (gains := np.where(fits, gains, 0)).max() > self.min_gain:
            return None, int(gains.argmax())
        residuals = residual + mix * (weights / variances)[:, None]
        gains = residuals**2 / (own + mix**2 / variances[:, None]) / 2 - prices + savings[:, None]
        leaving, entering = np.nonzero(gains > self.min_gain)
        freed, needed = sizes[chosen][leaving], sizes[entering]
        fits = is_new[entering] | (abs(mix[leaving, entering]) > 0.5)
        fits &= residuals[leaving, entering] * self.signs[entering] >= 0
        fits &= needed <= room + freed
        fits &= (needed == 1) | (freed > 1) | (not is_full)
        if not fits.any():
            return None, None
        best = np.where(fits, gains[leaving, entering], 0).argmax()
        return chosen[leaving[best]], int(entering[best])

    def _term(self, k: int) -> Term:
        run = k - len(self.listed)
        return self.listed[k] if run < 0 else (self.runs.condition(run),)

    def _shared(self, k: int) -> np.ndarray:
        """The curvature on the rows that one candidate shares with each."""
        if k not in self.known:
            term = [self._term(k)]
            with_listed = totals(self.sets & self.rows.sets(term), self.curvature)
            with_runs = self.runs.sums(self.rows.histograms(term, self.curvature)[0])
            self.known[k] = np.append(with_listed, with_runs)
        return self.known[k]


def _screened_interactions(
    runs: _Runs, terms: Sequence[Term], residual: np.ndarray, curvature: np.ndarray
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
            found += [tuple(sorted((*parents[k], last))) for last in (side, side.other)]
    return [term for term in dict.fromkeys(found) if len(rows.signs(term)) < 2]
