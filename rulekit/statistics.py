"""Statistics of rankings, proportions and distributions, on plain arrays. Intervals are 95%."""

import math
from typing import NamedTuple, Self

import numpy as np

Interval = tuple[float, float]

Z_95 = 1.959963984540054


def ratio(part: float, whole: float) -> float | None:
    """None if there is nothing to divide by."""
    return float(part / whole) if whole > 0 else None


def effective_rows(weights: np.ndarray, squares: np.ndarray) -> float:
    """How many rows of equal weight would tell a share as well as these do.

    Each argument has two sums, over the rows that are in the share and over the others. A row of
    weight w adds w * w to `squares`, but a count of n rows adds n.
    """
    whole = float(weights.sum())
    if not whole:
        return 0.0
    share = weights[0] / whole
    # Where one side has no rows, this is Kish's number.
    scatter = (
        squares[0] * (1 - share) / share + squares[1] * share / (1 - share)
        if 0 < share < 1
        else squares.sum()
    )
    return whole * whole / float(scatter)


def wilson(share: float, n_rows: float) -> Interval:
    """Wilson's score interval of a proportion."""
    pull = Z_95**2 / n_rows
    reach = math.sqrt(pull * max(share * (1 - share), 0.0) + pull**2 / 4)
    low, high = ((share + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
    return (low if share > 0 else 0.0), (high if share < 1 else 1.0)


def binomial_tails(hits: float, n_rows: float, chance: float) -> tuple[float, float]:
    """The chances of at most and of at least so many hits. The numbers need not be whole."""
    from scipy.special import betainc

    misses, chance = n_rows - hits, min(max(chance, 0.0), 1.0)
    low = betainc(misses, hits + 1, 1 - chance) if misses > 0 else 1.0
    return float(low), float(betainc(hits, misses + 1, chance) if hits > 0 else 1.0)


class Ranking(NamedTuple):
    """The weight of events and of other rows at each distinct score, the highest score first."""

    scores: np.ndarray
    events: np.ndarray
    others: np.ndarray
    event_squares: np.ndarray  # the sums of the squared weights, which set the intervals
    other_squares: np.ndarray
    rows: np.ndarray  # the real rows

    @classmethod
    def of_groups(
        cls, scores: np.ndarray, events: np.ndarray, others: np.ndarray, *more: np.ndarray
    ) -> Self:
        """From groups of rows that share a score, such as the rules of a list, in any order.

        Without the last three fields, the weights are counts of rows.
        """
        kept = (events + others > 0) & ~np.isnan(scores)
        distinct, rank = np.unique(-scores[kept], return_inverse=True)
        hits, misses, *rest = (
            np.bincount(rank, side[kept], len(distinct)) for side in (events, others, *more)
        )
        return cls(-distinct, hits, misses, *(rest or (hits, misses, hits + misses)))

    @classmethod
    def of_rows(
        cls,
        scores: np.ndarray,
        is_event: np.ndarray,
        weights: np.ndarray | None = None,
        copies: np.ndarray | None = None,
    ) -> Self:
        """A row whose score is NaN is left out. Each weight is that of one row, or of `copies`."""
        if weights is None:
            return cls.of_groups(scores, *_sides(is_event, None))
        squares = _sides(is_event, squared(weights, copies))
        rows = (weights > 0) * 1.0 if copies is None else copies
        return cls.of_groups(scores, *_sides(is_event, weights), *squares, rows)

    @property
    def sizes(self) -> np.ndarray:
        return self.events + self.others

    def event_rate(self) -> float:
        return float(self.events.sum() / self.sizes.sum())

    def effective_rows(self) -> float:
        """How many rows of equal weight the event rate is worth."""
        return effective_rows(*np.sum(self[1:5], axis=1).reshape(2, 2))

    def mean_score(self) -> float:
        return float(self.scores @ self.sizes / self.sizes.sum())

    def roc(self) -> tuple[np.ndarray, np.ndarray] | None:
        """False and true positive rates at each cut-off. None if either side has no rows."""
        false, true = (np.append(0, side.cumsum()) for side in (self.others, self.events))
        return (false / false[-1], true / true[-1]) if false[-1] > 0 and true[-1] > 0 else None

    def auc(self) -> float | None:
        """The chance that an event outranks another row. A tie counts as half."""
        curve = self.roc()
        return None if curve is None else min(float(np.trapezoid(curve[1], curve[0])), 1.0)

    def ks(self) -> float | None:
        """The two-sample Kolmogorov-Smirnov statistic of the events' scores and the others'."""
        curve = self.roc()
        return None if curve is None else float(np.abs(curve[1] - curve[0]).max())

    def auc_interval(self) -> Interval | None:
        """DeLong's variance in Wilson's form, which stays between 0 and 1."""
        area = self.auc()
        if area is None:
            return None
        if len(self.scores) == 1:
            return area, area
        sides, squares = (self.events, self.others), (self.event_squares, self.other_squares)
        variance = sum(map(_variance_of_mean, self._placements(), sides, squares))
        # With a perfect ranking the variance is 0, and the smaller side is all the evidence.
        spread = area * (1 - area)
        fewest = min(side.sum() ** 2 / own.sum() for side, own in zip(sides, squares))
        n_trials = spread / variance if min(spread, variance) > 1e-15 else fewest
        return wilson(area, float(n_trials))

    def placements_of(self, scores: np.ndarray) -> np.ndarray:
        """The AUC that an event with each score would have, and under it, that of another row."""
        places = np.searchsorted(-self.scores, -scores).clip(max=len(self.scores) - 1)
        return np.array(self._placements())[:, places]

    def _placements(self) -> tuple[np.ndarray, np.ndarray]:
        """At each score: the share of other rows below it, and the share of events above it."""
        others, events = ((s.cumsum() - s / 2) / s.sum() for s in (self.others, self.events))
        return 1 - others, events


def auc(
    scores: np.ndarray, is_event: np.ndarray, weights: np.ndarray | None = None
) -> float | None:
    """The area under the ROC curve. None unless there are both events and other rows."""
    return Ranking.of_rows(scores, is_event, weights).auc()


class AucChange(NamedTuple):
    old: float
    new: float
    interval: Interval  # of new - old


def auc_change(
    old: np.ndarray,
    new: np.ndarray,
    is_event: np.ndarray,
    weights: np.ndarray | None = None,
    copies: np.ndarray | None = None,
) -> AucChange | None:
    """Two scores on the rows that have both, with DeLong's paired interval of the difference."""
    events, others = _sides(is_event, weights)
    kept = (events + others > 0) & ~np.isnan(old) & ~np.isnan(new)
    events, others = events[kept], others[kept]
    areas, placements = [], []
    for scores in (old[kept], new[kept]):
        ranking = Ranking.of_groups(scores, events, others)
        area = ranking.auc()
        if area is None:
            return None
        areas.append(area)
        placements.append(ranking.placements_of(scores))
    squares = _sides(
        is_event[kept], squared(events + others, None if copies is None else copies[kept])
    )
    moved = placements[1] - placements[0]
    reach = Z_95 * math.sqrt(sum(map(_variance_of_mean, moved, (events, others), squares)))
    change = areas[1] - areas[0]
    return AucChange(areas[0], areas[1], (change - reach, change + reach))


def psi(expected: np.ndarray, observed: np.ndarray) -> float:
    """The population stability index of two histograms of rows.

    A bin that is empty on one side gets half a row there, but no more than the other side's share.
    """
    p, q = expected / expected.sum(), observed / observed.sum()
    p, q = (
        np.where(own > 0, own, np.minimum(0.5 / rows.sum(), other))[p + q > 0]
        for own, other, rows in ((p, q, expected), (q, p, observed))
    )
    return float(((q - p) * np.log(q / p)).sum())


def homogeneity(first: np.ndarray, second: np.ndarray) -> float:
    """The p-value of the G-test that two histograms of rows come from one population."""
    rows = np.array([first, second])[:, first + second > 0]
    expected = np.outer(rows.sum(axis=1), rows.sum(axis=0)) / rows.sum()
    half = float((rows[rows > 0] * np.log(rows[rows > 0] / expected[rows > 0])).sum())
    return math.exp(log_chi_square_tail(2 * half, rows.shape[1] - 1))


def log_chi_square_tail(chi_square: float, freedom: int) -> float:
    """The logarithm of the chi-square distribution's upper tail, which itself would underflow.

    For whole degrees of freedom the tail is exp(-x) times a finite sum. numba compiles this too.
    """
    x = chi_square / 2
    if freedom < 1 or x <= 0:
        return 0.0
    total, term, order, scale = 0.0, 1.0, 0.0, -x
    if freedom % 2:
        term, order = 2 * math.sqrt(x / math.pi), 0.5
        if x < 600:
            total = math.erfc(math.sqrt(x)) * math.exp(x)
        else:
            total = (1 - 0.5 / x + 0.75 / (x * x)) / math.sqrt(math.pi * x)
    for _ in range(freedom // 2):
        total += term
        order += 1
        term *= x / order
        if total > 1e100:
            total, term, scale = total * 1e-100, term * 1e-100, scale + 100 * math.log(10)
    return min(scale + math.log(total), 0.0)


def _sides(is_event: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    weight = 1.0 if weights is None else weights
    return np.where(is_event, weight, 0.0), np.where(is_event, 0.0, weight)


def squared(weights: np.ndarray, copies: np.ndarray | None) -> np.ndarray:
    """The sum of the squared weights of the observed rows that share each weight equally."""
    return weights * weights / (1.0 if copies is None else np.where(copies > 0, copies, 1.0))


def _variance_of_mean(values: np.ndarray, weights: np.ndarray, squares: np.ndarray) -> float:
    """For each value, the sums of its rows' weights and of their squared weights."""
    whole = weights.sum()
    n_rows = whole * whole / squares.sum()
    scatter = (squares * (values - np.average(values, weights=weights)) ** 2).sum()
    return float(scatter / whole / whole * n_rows / max(n_rows - 1, 1))
