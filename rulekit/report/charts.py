"""The points of each chart, on a square from 0 to 1."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from rulekit.evaluation import metrics
from rulekit.evaluation.grouping import MISSING_GROUP
from rulekit.evaluation.groups import GroupFigures
from rulekit.evaluation.quality import Classification, Quality
from rulekit.evaluation.tally import Tally
from rulekit.language.spelling import plain
from rulekit.report.rendering import N_COLOURS
from rulekit.wording import amount, counted, decimal, percent, shortened

Ticks = list[tuple[float, str]]


def _ticks(write: Callable[[float], str]) -> Ticks:
    return [(step / 4, write(step / 4)) for step in range(5)]


def _percent_ticks(top: float = 1.0) -> Ticks:
    return _ticks(lambda at: f"{100 * top * at:g}%")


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
    curves: Sequence[Curve] = ()
    dots: Sequence[Dot] = ()
    x_ticks: Ticks = _percent_ticks()
    y_ticks: Ticks = _percent_ticks()
    has_diagonal: bool = True


def charts(tally: Tally, quality: Quality) -> list[Chart]:
    if not isinstance(quality, Classification):
        return [_fit(tally)]
    by_rows = sorted(metrics.ranked_classes(tally), key=lambda c: -quality.classes[c].rows)
    roc = [] if quality.auc is None else [_roc(tally, quality, by_rows)]
    return [*roc, _calibration(tally, quality)]


def period_charts(periods: Sequence[GroupFigures], column: str) -> list[Chart]:
    """The event rate and the AUC of each period, if there are several with an event rate."""
    known = [p for p in periods if p.event_rate is not None and p.name != MISSING_GROUP]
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
    areas = Curve(0, "", [[x, period.auc.value] for x, period in zip(places, known) if period.auc])
    chart = partial(Chart, across=plain(column), x_ticks=ticks, has_diagonal=False)
    together, quarters = "The two lines should stay together.", _ticks(lambda at: f"{at:g}")
    return [
        chart("Event rate", together, up="Event rate", curves=curves, y_ticks=_percent_ticks(top)),
        chart("AUC", "0.5 is chance.", up="AUC", curves=[areas], y_ticks=quarters),
    ]


def _roc(tally: Tally, quality: Classification, labels: list[int]) -> Chart:
    curves: dict[int, Curve] = {}  # by colour, so that no two look alike
    for label in labels:
        if label % N_COLOURS not in curves and (rates := tally.ranking(label).roc()):
            points = np.unique(np.column_stack(rates).round(3), axis=0)
            figures, hue = quality.classes[label], label if len(labels) > 1 else 0
            title = f"{plain(figures.label)} (AUC {decimal(figures.auc)})"
            curves[label % N_COLOURS] = Curve(hue, title, points.tolist())
    caption = (
        "How well the probabilities rank the rows. The top left is best; the diagonal is chance."
    )
    if len(labels) > N_COLOURS:
        caption += f" Of the larger classes, {len(curves)} are shown."
    axes = "Other rows wrongly flagged", "Rows of the class found"
    return Chart("ROC", caption, *axes, sorted(curves.values()))


def _calibration(tally: Tally, quality: Classification) -> Chart:
    if quality.event is None:
        subject, bins = "the predicted class", metrics.calibration(tally, None)
    else:
        subject = "the event"
        bins = np.array([(band.predicted, band.observed, band.rows) for band in quality.bands])
    titles = [f"{counted(n, 'row')}: stated {percent(x)}, seen {percent(y)}" for x, y, n in bins]
    top = _top(bins[:, :2].max())
    caption = (
        f"Does the stated probability of {subject} come true? On the diagonal it does. "
        "Larger dots hold more rows."
    )
    dots, ticks = _dots(bins / [top, top, 1], titles), _percent_ticks(top)
    axes = "Stated probability", "Share that came true"
    return Chart("Calibration", caption, *axes, [], dots, ticks, ticks)


def _fit(tally: Tally, n_bins: int = 20) -> Chart:
    rows, order = tally.answered, np.argsort(tally.predictions, kind="stable")
    before = (tally.sizes[order].cumsum() - tally.sizes[order])[order.argsort()]
    place = (before / tally.weight * n_bins).astype(int)[rows.answers]
    sums = rows.weights * tally.predictions[rows.answers], rows.weights * rows.target
    bins = metrics.bin_means(place, *sums, rows.weights)
    titles = [f"{counted(n, 'row')}: predicted {amount(x)}, actual {amount(y)}" for x, y, n in bins]
    low, span = bins[:, :2].min(), np.ptp(bins[:, :2]) or 1.0
    dots = _dots((bins - [low, low, 0]) / [span, span, 1], titles)
    ticks = _ticks(lambda at: amount(low + span * at))
    text = "Each dot is the mean of rows with similar predictions. On the diagonal they are right."
    return Chart("Predicted and actual", text, "Predicted", "Actual", [], dots, ticks, ticks)


def _top(share: float) -> float:
    """A round end for an axis of shares, so that a rare event is not lost in one corner."""
    return next((top for top in (0.01, 0.02, 0.04, 0.1, 0.2, 0.4, 0.6) if share <= top), 1.0)


def _dots(bins: np.ndarray, titles: list[str]) -> list[Dot]:
    radii = 2.5 + 4.5 * np.sqrt(bins[:, 2] / bins[:, 2].max())
    return [Dot(x, y, r, title) for (x, y, _), r, title in zip(bins.tolist(), radii, titles)]
