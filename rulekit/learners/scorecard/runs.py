"""The terms of one feature each that a search can choose: runs of bins, in an order that changes.

Categories are in the order of their risks. The gaps and each code of an ordered feature lie just
before the real bin that they resemble, their home. Each place in the order offers one run: a side
of the cut after it or, for those gaps and codes, the bin alone.
"""

from collections.abc import Sequence

import numpy as np

from rulekit.learners.scorecard.shapes import Shapes
from rulekit.learners.scorecard.terms import Condition, Design, Term, Weights, effects_of, steps
from rulekit.learners.scorecard.trends import EVENTS, WEIGHT, Lines, allowed_rises, running_sums
from rulekit.learners.shared.logistic import base_rate

_DIGIT_PRICE = 0.2  # of the price, for each needless digit in a cut
_LEVEL_PRICE = 0.02  # of the price, for each category that a cut among categories has to place
_FEW_LEVELS = 12  # so few categories overfit no more than the cuts of a number do
_SHRINKAGE = 2.0  # curvature that draws a bin's own estimate towards the average


class Runs:
    def __init__(self, rows: Design, shapes: Shapes, level_length: float) -> None:
        self.rows, self.shapes, starts = rows, shapes, rows.starts
        self.order = np.arange(starts[-1])
        self.feature = np.repeat(np.arange(len(rows.features)), np.diff(starts))
        self.digits = [feature.excess_digits() for feature in rows.features]
        # These four are by bin, and not by place.
        self._tally = np.vstack([np.zeros((0, 4)), *map(shapes.tally, range(len(rows.features)))])
        self._is_apart = np.zeros(starts[-1], np.bool_)
        self._lengths = np.ones(starts[-1])  # in conditions, for the price
        self._directions = rows.directions.astype(np.float64)
        for f, feature in enumerate(rows.features):
            span, first = rows.of_feature(f), feature.first_real
            if feature.nominal:
                n_levels = len(feature.marks)
                extra = _LEVEL_PRICE * max(n_levels - 2, 0)
                self._lengths[span] += extra + level_length * max(n_levels - _FEW_LEVELS, 0)
                self._directions[f] = not shapes.limits.is_free
            else:
                self._is_apart[span][:first] = True
                self._lengths[span][first:-1] += _DIGIT_PRICE * self.digits[f]

    def arrange(self, weights: Weights, held: Weights, old: frozenset[Term]) -> Weights:
        """Move categories, gaps and codes to the bands that suit them, but not out of old terms."""
        rows, kept, effects = self.rows, dict(weights), effects_of(weights | held)
        by_row = rows.derivatives(weights | held)
        residual, curvature = (rows.histograms([()], values)[0] for values in by_row)
        own_terms: list[list[Term]] = [[] for _ in rows.features]
        for term in weights | held:
            if len(term) == 1:
                own_terms[term[0].feature].append(term)
        for f, (feature, terms) in enumerate(zip(rows.features, own_terms)):
            span = rows.of_feature(f)
            if not feature.nominal and not rows.sizes[span][: feature.first_real].any():
                continue
            effect, g, h = effects.get(f, np.zeros(feature.n_bins)), residual[span], curvature[span]
            mean = effect @ h / h.sum()
            estimate = (effect * h + g + _SHRINKAGE * mean) / (h + _SHRINKAGE)
            is_fixed = any(term in old for term in terms)
            place = self._order_levels if feature.nominal else self._find_homes
            wanted, homes = place(f, effect, estimate, is_fixed)
            if terms and not is_fixed:
                for term in terms:
                    del kept[term]
                new = steps(rows, f, wanted, homes)
                kept[()] += new.pop(())
                kept |= new
        self._bound()
        return kept

    def _order_levels(
        self, f: int, effect: np.ndarray, estimate: np.ndarray, is_fixed: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        span = self.rows.of_feature(f)
        if not self.shapes.limits.is_free:
            # A plain card groups categories whose own event rates are alike.
            weights, events = self._tally[span, WEIGHT], self._tally[span, EVENTS]
            mean = base_rate(events / weights.clip(1e-300), weights)
            prior = _SHRINKAGE / (mean * (1 - mean))  # in rows
            estimate, is_fixed = (events + prior * mean) / (weights + prior), True
        bands = np.unique(effect)
        wanted = effect if is_fixed else bands[abs(estimate[:, None] - bands).argmin(axis=1)]
        self.order[span] = span.start + np.lexsort((estimate, wanted))
        return wanted, None

    def _find_homes(
        self, f: int, effect: np.ndarray, estimate: np.ndarray, is_fixed: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        span, first = self.rows.of_feature(f), self.rows.features[f].first_real
        values, sizes = effect[first:], self.rows.sizes[span][first:]
        wanted, homes = effect.copy(), np.zeros(first, np.intp)
        for b in range(first):
            aim = effect[b] if is_fixed else estimate[b]
            band = np.flatnonzero(values == values[abs(values - aim).argmin()])
            # Within the band they go to the end that is more like them, in case it is cut.
            places = (np.cumsum(sizes[band]) - sizes[band] / 2) / (sizes[band].sum() + 1e-9) - 0.5
            trend = np.sum(places * sizes[band] * (estimate[first:][band] - values[band]))
            homes[b] = band[-1 if trend * (estimate[b] - values[band[0]]) > 0 else 0]
            if effect[b] in values:  # they have no band of their own
                wanted[b] = values[homes[b]]
        ranks = np.append(homes, np.arange(len(values)))
        self.order[span] = span.start + np.argsort(ranks, kind="stable")
        return wanted, homes

    def _bound(self) -> None:
        """Set each run's ends. It is the smaller side of its cut, which is quicker to count."""
        rows, places = self.rows, np.arange(len(self.order))
        first, last = rows.starts[self.feature], rows.starts[self.feature + 1]
        is_apart, tally = self._is_apart[self.order], self._tally[self.order]
        below = np.append(0, np.cumsum(rows.sizes[self.order]))
        is_low = (2 * below[places + 1] <= below[first] + below[last]) & ~is_apart
        self.low = np.where(is_low, first, places + ~is_apart)
        self.high = np.where(is_low | is_apart, places + 1, last)
        self.sides = np.where(is_low, -1.0, 1.0)
        self.lengths = self._lengths[self.order]
        self._places = np.argsort(self.order)
        rates = np.where(is_apart, tally[:, EVENTS] / tally[:, WEIGHT].clip(1e-300), -1.0)
        real = running_sums(tally * ~is_apart[:, None])
        self._lines = Lines(real, rates, rows.starts, self._directions)

    def rises(self, taken: Sequence[int], dropped: np.ndarray) -> np.ndarray:
        """`allowed_rises`, for a card that has the runs at these places.

        The place -1 is a spare one at the end, whose rise is always 1.
        """
        is_cut = np.zeros(len(self.order) + 1, np.bool_)
        is_cut[taken] = True
        return allowed_rises(self._lines, is_cut, dropped, self.shapes.limits)

    def place(self, term: Term) -> tuple[int, float]:
        """A term's run, and 1 for the side after the cut or -1 for that before.

        The intercept and an interaction have the place -1, and the sign that their weight needs.
        """
        if len(term) != 1:
            own = self.shapes.sign(term, self.rows.sets([term])[0]) if term else 0.0
            signs = self.rows.signs(term).union([own] if own else [])
            return -1, sum(signs) if len(signs) < 2 else np.nan
        feature, span = self.rows.features[term[0].feature], self.rows.of_feature(term[0].feature)
        mask, first = term[0].mask, feature.first_real
        if feature.nominal:
            mask = mask[self.order[span] - span.start]
            return span.start + int((mask[:-1] != mask[1:]).argmax()), 2.0 * mask[-1] - 1
        if mask[first] == mask[-1]:
            return int(self._places[span][mask.argmax()]), 1.0
        cut = first + (mask[first:-1] != mask[first + 1 :]).argmax()
        return int(self._places[span][cut]), 2.0 * mask[-1] - 1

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
        return self.condition(span.start + int(self.sums(self.rows.sizes)[span].argmax()))

    def length(self, side: Condition) -> float:
        """A condition's price in units of 1, with more for an unround cut or many levels."""
        feature = self.rows.features[side.feature]
        if feature.nominal:
            return float(self._lengths[self.rows.starts[side.feature]])
        real = side.mask[feature.first_real :]
        return 1 + _DIGIT_PRICE * float(self.digits[side.feature][real[:-1] != real[1:]].sum())
