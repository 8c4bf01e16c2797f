"""The rules that keep a card's shapes plain: what breaks them, and which bands to merge.

1. Along an ordered input, points go one way, or turn once where the evidence is strong.
2. Of two bands of a block, the one with the higher event rate never has more points.
3. A band of real values has enough rows.
4. Missing values and codes never get more points than the best band of real values.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Literal, NamedTuple, Self

import numpy as np

from rulekit.learners.scorecard.card import ScorecardSettings
from rulekit.learners.scorecard.terms import Term, totals
from rulekit.learners.scorecard.trends import (
    EVENTS,
    REAL_ROWS,
    REAL_WEIGHT,
    SAME_RATE,
    WEIGHT,
    Limits,
    is_strong_turn,
    plain_edges,
    running_sums,
)
from rulekit.learners.shared.binning import GAP_BIN, Feature
from rulekit.learners.shared.bitsets import packed

FEWEST_ROWS = 30  # in a band


class Outcomes(NamedTuple):
    """For each row: its weight, the events in that, and how many real rows it stands for."""

    weights: np.ndarray  # they add up to the effective sample size for the event's rate
    events: np.ndarray
    copies: np.ndarray

    @classmethod
    def of(cls, risks: np.ndarray, weights: np.ndarray, copies: np.ndarray) -> Self:
        weights = weights / weights.max()
        surprise = weights * ((risks - np.average(risks, weights=weights)) ** 2 + 1e-12)
        each = np.divide(weights, copies, out=np.zeros(len(weights)), where=copies > 0)
        weights = weights * (surprise.sum() / np.sum(each * surprise))
        return cls(weights, weights * risks, copies)

    def limits(self, settings: ScorecardSettings) -> Limits:
        share = settings.min_band * (1 - 1e-12)  # so that a band of just that share passes
        rows = max(share * self.copies.sum(), FEWEST_ROWS) if share else 0.0
        return Limits(float(share * self.weights.sum()), float(rows), settings.shape == "free")

    def tally(self, bins: np.ndarray, n_bins: int, is_real: np.ndarray) -> np.ndarray:
        """The sums for each bin, of which `is_real` flags those with real values."""
        bins = bins.astype(np.intp)
        weights, events, copies = (np.bincount(bins, values, n_bins) for values in self)
        return np.column_stack([weights, events, weights * is_real, copies * is_real])


class Fault(NamedTuple):
    rule: Literal["small", "zigzag", "weak turn", "against", "bonus"]
    bands: tuple[int, ...]


class Bands(NamedTuple):
    """The bands of one block."""

    tally: np.ndarray
    points: np.ndarray
    is_real: np.ndarray  # whether a real value can reach the band
    line: np.ndarray  # the bands along an ordered input, from its low end; empty for others

    @property
    def rates(self) -> np.ndarray:
        """NaN for a band with no rows."""
        with np.errstate(invalid="ignore"):
            return self.tally[:, EVENTS] / self.tally[:, WEIGHT]

    def faults(self, limits: Limits) -> Iterator[Fault]:
        tally, points, is_real, line = self
        is_small = (tally[:, REAL_WEIGHT] < limits.weight) | (tally[:, REAL_ROWS] < limits.rows)
        yield from (Fault("small", (b,)) for b in np.flatnonzero(is_small & is_real).tolist())
        if limits.is_free:
            return
        steps = np.sign(np.diff(points[line]))
        edges = np.r_[0, 1 + np.flatnonzero(steps), len(line)]
        turns = 1 + np.flatnonzero(np.diff(steps[steps != 0]))
        turning = tuple(line[edges[turns]].tolist())
        if len(turns) > 1:
            yield Fault("zigzag", turning)
        elif len(turns) and not is_strong_turn(running_sums(tally[line]), edges, turns[0]):
            yield Fault("weak turn", turning)
        excess = (points[:, None] - points) * (self.rates[:, None] - self.rates > 2 * SAME_RATE)
        if excess.max() > 0:
            yield Fault("against", divmod(int(excess.argmax()), len(points)))
        is_bonus = points > points[is_real].max(initial=-np.inf)
        yield from (Fault("bonus", (b,)) for b in np.flatnonzero(is_bonus).tolist())


def real_bins(feature: Feature) -> np.ndarray:
    return np.arange(feature.n_bins) >= feature.first_real


def bands_of(feature: Feature, points: np.ndarray, gaps_apart: bool) -> np.ndarray:
    """Each bin's band, as a block with these points is written. Real bands come first, in order.

    Codes with equal points share a band. The gaps join a band that has their points, if they may.
    """
    first, band = feature.first_real, np.zeros(feature.n_bins, np.intp)
    if feature.nominal:
        band[first:] = np.unique(-points[first:], return_inverse=True)[1]
    else:
        band[first + 1 :] = np.cumsum(np.diff(points[first:]) != 0)
    n_real = band.max() + 1
    # Beside a range, a code needs a rule of its own, or it would fall to the `else`.
    alone = 1 + np.flatnonzero((n_real > 1) | (points[1:first] != points[first]))
    band[alone] = n_real + np.unique(-points[alone], return_inverse=True)[1]
    alike = band[1:][points[1:] == points[GAP_BIN]]
    band[GAP_BIN] = alike.min() if len(alike) and not gaps_apart else band.max() + 1
    return band


class Shapes:
    """The rules, on the rows of one table. `bins` gives the rows' bins in a feature."""

    def __init__(
        self,
        features: Sequence[Feature],
        bins: Callable[[int], np.ndarray],
        outcomes: Outcomes,
        settings: ScorecardSettings,
    ) -> None:
        self.features, self.bins, self.outcomes = features, cache(bins), outcomes
        self.limits = outcomes.limits(settings)
        self._totals = np.array([values.sum() for values in outcomes])
        self._tallies: dict[int, np.ndarray] = {}
        self._signs: dict[Term, float] = {}

    def tally(self, f: int) -> np.ndarray:
        if f not in self._tallies:
            feature = self.features[f]
            self._tallies[f] = self.outcomes.tally(self.bins(f), feature.n_bins, real_bins(feature))
        return self._tallies[f]

    def is_plain(self, f: int, points: np.ndarray, gaps_apart: bool) -> bool:
        band = bands_of(self.features[f], points, gaps_apart)
        return not np.ptp(points) or not any(self._bands(f, points, band).faults(self.limits))

    def _bands(self, f: int, points: np.ndarray, band: np.ndarray) -> Bands:
        feature, members = self.features[f], band == np.arange(band.max() + 1)[:, None]
        is_real = members[:, feature.first_real :].any(axis=1)
        line = np.arange(0 if feature.nominal else is_real.sum())
        return Bands(members @ self.tally(f), points[members.argmax(axis=1)], is_real, line)

    def ranks(self, f: int, points: np.ndarray, gaps_apart: bool, direction: int) -> np.ndarray:
        """Merge bands until the rules can hold, and rank each bin's band, the safest as 0.

        Any points that never rise with the rank then keep the rules, unless they tie.
        """
        feature, limits = self.features[f], self.limits
        band = bands_of(feature, points, gaps_apart)
        if not self.tally(f)[band == band[GAP_BIN], REAL_ROWS].any():
            band = bands_of(feature, points, gaps_apart=True)
        bands = self._bands(f, points, band)
        tally, real = bands.tally, np.flatnonzero(bands.is_real)
        whole = tally.sum(axis=0)
        if whole[REAL_WEIGHT] < limits.weight or whole[REAL_ROWS] < max(limits.rows, 1):
            return np.zeros(len(band), np.intp)
        risks = -bands.points if limits.is_free else bands.rates.copy()
        is_empty = tally[:, WEIGHT] == 0
        mean = np.average(risks[~is_empty], weights=tally[~is_empty, WEIGHT])
        if feature.nominal:
            real, direction = real[np.argsort(np.nan_to_num(risks[real], nan=mean))], 1
        edges = np.arange(len(real) + 1)
        edges = plain_edges(running_sums(tally[real]), edges, float(direction), limits)
        for merged in np.split(real, edges[1:-1]):
            if len(filled := merged[~is_empty[merged]]):
                risks[merged] = np.average(risks[filled], weights=tally[filled, WEIGHT])
        if not limits.is_free:
            typical = risks[real][abs(risks[real] - mean).argmin()]
            risks = np.maximum(np.nan_to_num(risks, nan=typical), risks[real].min())
        return np.unique(risks, return_inverse=True)[1][band]

    def sign(self, term: Term, rows: np.ndarray | None = None) -> float:
        """The sign that an interaction's risk must have: 0 for either, and NaN if it cannot stay.

        `rows` is the set of the rows that meet it, if the caller has that.
        """
        if term not in self._signs:
            if rows is None:
                rows = packed(np.all([s.mask.take(self.bins(s.feature)) for s in term], axis=0))
            inside = np.array([totals(rows[None], values)[0] for values in self.outcomes])
            self._signs[term] = self._sign(term, inside, self._totals - inside)
        return self._signs[term]

    def _sign(self, term: Term, inside: np.ndarray, outside: np.ndarray) -> float:
        weight, _, rows = np.minimum(inside, outside)
        if weight < self.limits.weight or rows < self.limits.rows:
            return np.nan
        if self.limits.is_free:
            return 0.0
        sign = np.sign(inside[EVENTS] * outside[WEIGHT] - outside[EVENTS] * inside[WEIGHT])
        for side in term:
            # A test that only tells gaps or codes from real values may not favour them.
            real = side.mask[self.features[side.feature].first_real :]
            if real.all() if sign > 0 else not real.any():
                return np.nan
        return float(sign or np.nan)
