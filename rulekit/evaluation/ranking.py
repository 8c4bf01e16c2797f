"""Gains and calibration tables: what flagging the riskiest rows would catch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulekit.evaluation.tally import Tally
from rulekit.learners.decisions.cutoff import threshold_between
from rulekit.statistics import Ranking, ratio
from rulekit.wording import count, decimal, percent, span, table

_MAX_GRADES = 16  # up to this many distinct probabilities get a line each
_GAINS_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75)
_DECILES = np.arange(1, 11) / 10


@dataclass(frozen=True)
class Gain:
    """The result of giving the model this threshold. A policy's rules keep their labels."""

    threshold: float
    flagged: float  # the share of rows
    caught: float | None  # the share of events
    predicted: float  # the mean probability of the flagged rows
    observed: float  # their event rate
    rest: float | None  # the event rate of the other rows


@dataclass(frozen=True)
class Band:
    """Rows of similar probability."""

    lowest: float
    highest: float
    rows: float  # real ones
    predicted: float
    observed: float
    lift: float | None
    share: float  # of all the rows, by weight


def gains(tally: Tally, shares: Sequence[float] = _GAINS_SHARES) -> list[Gain]:
    """A line for each cut-off that leaves some rows unflagged, or for those at `shares`."""
    hits, risks = tally.actual[:, tally.output.event], tally.cutoff_risks
    stated = tally.sizes * tally.probabilities[:, tally.output.event]
    ranking, predicted = (Ranking.of_groups(risks, x, tally.sizes - x) for x in (hits, stated))
    scores, sizes = ranking.scores, ranking.sizes
    rows, events, expected = (part.cumsum() for part in (sizes, ranking.events, predicted.events))
    # No threshold passes a certain row, or parts two risks that differ only by rounding.
    gaps = np.flatnonzero(scores[1:] < np.minimum(scores[:-1], 1) * (1 - 1e-12))
    places = np.unique(np.searchsorted(gaps, _ends(sizes, np.array(shares))))
    return [
        Gain(
            threshold_between(scores[end + 1], scores[end]),
            float(rows[end] / rows[-1]),
            ratio(events[end], events[-1]),
            float(expected[end] / rows[end]),
            float(events[end] / rows[end]),
            ratio(events[-1] - events[end], rows[-1] - rows[end]),
        )
        for end in gaps[places[places < len(gaps)]]
    ]


def bands(ranking: Ranking) -> list[Band]:
    """Each grade, or else each tenth of the rows, the riskiest first."""
    scores, sizes = ranking.scores, ranking.sizes
    ends = sorted({*_ends(sizes, _DECILES), len(scores) - 1})
    starts = [0, *(end + 1 for end in ends[:-1])]
    parts = ranking.rows, sizes, sizes * scores, ranking.events
    rows, weights, stated, seen = (np.add.reduceat(part, starts) for part in parts)
    rate, shares = ranking.event_rate(), weights / weights.sum()
    lines = np.column_stack([scores[ends], scores[starts], rows, stated / weights, seen / weights])
    return [
        Band(low, high, n_rows, predicted, observed, ratio(observed, rate), share)
        for (low, high, n_rows, predicted, observed), share in zip(lines.tolist(), shares.tolist())
    ]


def nearest(lines: Sequence[Gain], shares: Sequence[float]) -> list[Gain]:
    """The lines that come closest to flagging these shares; all of them if they are as few."""
    if len(lines) <= len(shares):
        return list(lines)
    picks = (min(lines, key=lambda line: abs(math.log(line.flagged / s))) for s in shares)
    return list(dict.fromkeys(picks))


def gains_table(lines: Sequence[Gain], thresholds: bool = True) -> str:
    rows = [
        ["Threshold", "Flagged", "Events caught", "Predicted", "Event rate", "Rate in the rest"]
    ]
    for line in lines:
        shares = line.flagged, line.caught, line.predicted, line.observed, line.rest
        rows.append([str(line.threshold), *map(percent, shares)])
    shown = rows if thresholds else [row[1:] for row in rows]
    return table(shown, ">" * len(shown[0]))


def bands_table(lines: Sequence[Band]) -> str:
    rows = [["Probability", "Rows", "Share", "Predicted", "Observed", "Lift"]]
    for band in lines:
        risks = span(map(percent, (band.lowest, band.highest)))
        rates = map(percent, (band.share, band.predicted, band.observed))
        rows.append([risks, count(band.rows), *rates, decimal(band.lift, 2)])
    return table(rows, ">>>>>>")


def _ends(sizes: np.ndarray, shares: np.ndarray) -> list[int]:
    """The index of the score at which each share of the rows is reached."""
    if len(sizes) <= _MAX_GRADES:
        return list(range(len(sizes)))
    running = sizes.cumsum()
    return sorted(set(np.searchsorted(running, shares * running[-1] * (1 - 1e-12)).tolist()))
