"""The points of each chart, on a square from 0 to 1."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulekit.evaluation import metrics
from rulekit.evaluation.groups import MISSING_GROUP, GroupFigures
from rulekit.evaluation.quality import Classification, Quality
from rulekit.evaluation.ranking import Gain, gains
from rulekit.evaluation.tally import Tally
from rulekit.language.program import Output
from rulekit.language.spelling import number_text, plain
from rulekit.report.rendering import N_COLOURS
from rulekit.wording import amount, counted, decimal, percent, shortened

Ticks = list[tuple[float, str]]

# The steps are finer at the start, for rare events.
_CUT_OFF_SHARES = np.append(np.arange(1, 20) / 1000, np.arange(4, 200) / 200)
_FIRST_SHARE = 0.1  # where the cut-off starts, for a model that flags no row


def _percent_ticks(top: float = 1.0) -> Ticks:
    return [(step / 4, f"{25 * top * step:g}%") for step in range(5)]


class Curve(NamedTuple):
    label: int  # chooses the colour
    title: str
    points: list[list[float]]


class Dot(NamedTuple):
    x: float
    y: float
    radius: float
    title: str


class Chart(NamedTuple):
    title: str
    caption: str
    across: str
    up: str
    curves: list[Curve]
    dots: list[Dot]
    x_ticks: Ticks = _percent_ticks()
    y_ticks: Ticks = _percent_ticks()
    has_diagonal: bool = True


class CutOff(NamedTuple):
    """One place of the gains chart's handle."""

    x: float
    y: float
    threshold: float
    figures: list[str]  # in the order of `Gains.titles`
    is_own: bool  # whether it flags the rows that the model flags


class Gains(NamedTuple):
    chart: Chart
    titles: list[str]
    cut_offs: list[CutOff]
    start: int


def charts(tally: Tally, quality: Quality) -> list[Chart]:
    if not isinstance(quality, Classification):
        return [_fit(tally)]
    by_rows = sorted(metrics.ranked_classes(tally), key=lambda c: -quality.classes[c].rows)
    roc = [] if quality.auc is None else [_roc(tally, quality, by_rows)]
    return [*roc, _calibration(tally, quality)]


def gains_chart(tally: Tally, quality: Quality, threshold: float | None) -> Gains | None:
    """None unless there are events and other rows, and a cut-off that would part them."""
    output = tally.output
    if not isinstance(quality, Classification) or output.event is None or quality.auc is None:
        return None
    own = quality.flagged or 0.0, quality.caught or 0.0
    ranking = tally.ranking(output.event)
    lines = gains(ranking, [*_CUT_OFF_SHARES, own[0]])
    if not lines:
        return None
    if threshold is not None:  # the model's own, in place of another that flags the same rows
        n_above = np.count_nonzero(ranking.scores >= threshold)
        lines = [
            replace(line, threshold=threshold)
            if np.count_nonzero(ranking.scores >= line.threshold) == n_above
            else line
            for line in lines
        ]
    cut_offs = [_cut_off(line, own, quality.event_rate or 0.0, output) for line in lines]
    titles = ["Threshold", "Rows flagged", "Events caught", "Event rate if flagged"]
    titles += ["Event rate in the rest", *(["Cost per row"] if output.costs else [])]
    points = [[0.0, 0.0], *([c.x, c.y] for c in cut_offs), [1.0, 1.0]]
    chart = Chart(
        "Gains",
        "The diagonal is chance. The solid dot is the model as it stands.",
        "Rows flagged, the riskiest first",
        "Events caught",
        [Curve(0, "", points)],
        [Dot(*own, 4, f"The model flags {percent(own[0])} and catches {percent(own[1])}")],
    )
    start = np.abs([c.x - (own[0] or _FIRST_SHARE) for c in cut_offs]).argmin()
    return Gains(chart, titles, cut_offs, int(start))


def _cut_off(line: Gain, own: tuple[float, float], event_rate: float, output: Output) -> CutOff:
    x, y = line.flagged, line.caught or 0.0
    figures = [number_text(line.threshold), *map(percent, (x, y, line.observed, line.rest))]
    if output.costs:
        event = output.event or 0
        caught, missed = y * event_rate, (1 - y) * event_rate
        shares = [[caught, missed], [x - caught, 1 - x - missed]]
        order = [event, 1 - event]
        figures.append(amount(float((output.cost_matrix()[np.ix_(order, order)] * shares).sum())))
    return CutOff(
        x, y, line.threshold, figures, math.isclose(x, own[0]) and math.isclose(y, own[1])
    )


def period_charts(periods: Sequence[GroupFigures], column: str) -> list[Chart]:
    """The event rate and the AUC of each period, if there are several with an event rate."""
    known = [
        period
        for period in periods
        if period.event_rate is not None and period.name != MISSING_GROUP
    ]
    if len(known) < 2:
        return []
    places = np.linspace(0, 1, len(known)).tolist()
    named = dict.fromkeys([0, len(known) // 2 if len(known) > 2 else 0, len(known) - 1])
    ticks = [(places[n], shortened(known[n].name, 44)) for n in named]
    rates = {
        "Predicted": [period.predicted or 0.0 for period in known],
        "Observed": [period.event_rate or 0.0 for period in known],
    }
    top = _top(max(map(max, rates.values())))
    curves = [
        Curve(colour, title, [[x, rate / top] for x, rate in zip(places, line)])
        for colour, (title, line) in enumerate(rates.items())
    ]
    areas = [[x, period.auc.value] for x, period in zip(places, known) if period.auc]
    return [
        Chart(title, caption, plain(column), title, lines, [], ticks, up, has_diagonal=False)
        for title, caption, lines, up in [
            ("Event rate", "The two lines should stay together.", curves, _percent_ticks(top)),
            (
                "AUC",
                "0.5 is chance.",
                [Curve(0, "", areas)],
                [(n / 4, f"{n / 4:g}") for n in range(5)],
            ),
        ]
    ]


def _roc(tally: Tally, quality: Classification, labels: list[int]) -> Chart:
    curves: dict[int, Curve] = {}  # by colour, so that no two look alike
    for label in labels:
        if label % N_COLOURS not in curves and (rates := tally.ranking(label).roc()):
            points = np.unique(np.column_stack(rates).round(3), axis=0)
            figures = quality.classes[label]
            title = f"{plain(figures.label)} (AUC {decimal(figures.auc)})"
            curves[label % N_COLOURS] = Curve(
                label if len(labels) > 1 else 0, title, points.tolist()
            )
    caption = (
        "How well the probabilities rank the rows. The top left is best; the diagonal is chance."
    )
    if len(labels) > N_COLOURS:
        caption += f" Of the larger classes, {len(curves)} are shown."
    axes = "Other rows wrongly flagged", "Rows of the class found"
    return Chart("ROC", caption, *axes, sorted(curves.values()), [])


def _calibration(tally: Tally, quality: Classification) -> Chart:
    if quality.event is None:
        subject, bins = "the predicted class", metrics.calibration(tally, None)
    else:
        subject = "the event"
        bins = np.array([(band.predicted, band.observed, band.rows) for band in quality.bands])
    titles = [f"{counted(n, 'row')}: stated {percent(x)}, seen {percent(y)}" for x, y, n in bins]
    top = _top(bins[:, :2].max())
    return Chart(
        "Calibration",
        f"Does the stated probability of {subject} come true? On the diagonal it does. "
        "Larger dots hold more rows.",
        "Stated probability",
        "Share that came true",
        [],
        _dots(bins / [top, top, 1], titles),
        _percent_ticks(top),
        _percent_ticks(top),
    )


def _fit(tally: Tally, n_bins: int = 20) -> Chart:
    order = np.argsort(tally.predictions, kind="stable")
    predicted, (weight, mean) = tally.predictions[order], tally.actual[order, :2].T
    place = ((weight.cumsum() - weight) / weight.sum() * n_bins).astype(int)
    bins = metrics.bin_means(place, weight * predicted, weight * mean, weight)
    titles = [f"{counted(n, 'row')}: predicted {amount(x)}, actual {amount(y)}" for x, y, n in bins]
    low, span = bins[:, :2].min(), np.ptp(bins[:, :2]) or 1.0
    ticks = [(step / 4, amount(low + span * step / 4)) for step in range(5)]
    return Chart(
        "Predicted and actual",
        "Each dot is the mean of rows with similar predictions. On the diagonal they are right.",
        "Predicted",
        "Actual",
        [],
        _dots((bins - [low, low, 0]) / [span, span, 1], titles),
        ticks,
        ticks,
    )


def _top(share: float) -> float:
    """A round end for an axis of shares, so that a rare event is not lost in one corner."""
    return next((top for top in (0.01, 0.02, 0.04, 0.1, 0.2, 0.4, 0.6) if share <= top), 1.0)


def _dots(bins: np.ndarray, titles: list[str]) -> list[Dot]:
    radii = 2.5 + 4.5 * np.sqrt(bins[:, 2] / bins[:, 2].max())
    return [Dot(x, y, r, title) for (x, y, _), r, title in zip(bins.tolist(), radii, titles)]
