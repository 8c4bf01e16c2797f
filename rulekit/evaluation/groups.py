"""Figures for each group of rows, such as each region, month or grade, with their intervals."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rulekit.evaluation import metrics
from rulekit.evaluation.grouping import MISSING_GROUP, Grouping, rows_by_code
from rulekit.evaluation.tally import Tally, share_of
from rulekit.language.values import Label
from rulekit.statistics import Z_95, Interval, binomial_tails, wilson
from rulekit.table.labels import event_among
from rulekit.wording import UNDEFINED, Columns, amount, count, decimal, defined_columns, percent

FALSE_ALARMS = 0.05  # the chance of a finding of one kind among all the groups, where none is true
LEAST_ROWS, _LEAST_SHARE = 30, 0.05  # of a large group
_GRADE_COLUMNS = "Rows", "Share", "No answer", "Predicted", "Observed", "RMSE", "Error rate"


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float  # of the 95% interval
    high: float

    @classmethod
    def of(cls, value: float | None, ends: Interval | None) -> Self | None:
        return None if value is None or ends is None else cls(value, *ends)


@dataclass
class GroupFigures:
    """A figure is None if no row tells it, or if it is not for this kind of model."""

    name: str
    rows: float = 0  # real ones, with an answer
    unanswered: float = 0
    share: float = 0.0  # of all the rows with an answer, by weight
    flagged: Estimate | None = None
    ratio: Estimate | None = None  # its share flagged, over that of all the other rows
    auc: Estimate | None = None
    predicted: float | None = None  # the mean probability of the event
    event_rate: float | None = None
    false_positive_rate: Estimate | None = None  # of rows without the event, the share flagged
    false_negative_rate: Estimate | None = None  # of events, the share not flagged
    error_rate: Estimate | None = None
    rmse: float | None = None
    rmse_interval: Interval | None = None
    event: Label | None = None
    event_rate_interval: Interval | None = None
    p_value: float | None = None  # the chance of so many events or more, at the predicted rate
    p_value_low: float | None = None  # and of so few
    is_too_high: bool = False  # for chance, allowing for the number of groups
    impact_ratio: Estimate | None = None  # its share not flagged, over the favoured group's
    is_favoured: bool = False  # whether it is the large group with the highest such share


def rate(share: float | None, n_rows: float) -> Estimate | None:
    """A share of so many rows, with Wilson's interval."""
    return None if share is None or not n_rows else Estimate(share, *wilson(share, n_rows))


def group_figures(tally: Tally, grouping: Grouping, with_ratio: bool = True) -> list[GroupFigures]:
    names = [*grouping.names, MISSING_GROUP]
    parts = {code: tally.part(rows) for code, rows in rows_by_code(grouping.codes).items()}
    limit = FALSE_ALARMS / max(sum(part.weight > 0 for part in parts.values()), 1)
    groups = [_figures(names[code], part, tally, limit) for code, part in parts.items()]
    if with_ratio and tally.output.event is not None:
        _add_ratios(groups, np.array([p.confusion for p in parts.values()]), tally.output.event)
    return groups


def grade_figures(tally: Tally, grades: Grouping) -> list[GroupFigures]:
    """With the values that no row gets."""
    output = replace(tally.output, event=event_among(tally.output, tally.actual.sum(axis=0)))
    found = {g.name: g for g in group_figures(replace(tally, output=output), grades, False)}
    return list(({name: GroupFigures(name) for name in grades.names} | found).values())


def _figures(name: str, part: Tally, whole: Tally, limit: float) -> GroupFigures:
    """A p-value under `limit` is too low for chance."""
    group = GroupFigures(name, float(part.answered.copies.sum()), part.n_unanswered)
    if not part.weight:
        return group
    group.share = part.weight / whole.weight
    if part.output.classes is None:
        return replace(group, rmse=metrics.rmse(part), rmse_interval=metrics.rmse_interval(part))
    cells, event = part.confusion, part.output.event
    actual, predicted = np.indices(cells[0].shape)
    group.error_rate = rate(*share_of(cells, actual != predicted))
    if event is None:
        return group
    ranking = part.ranking(event)
    seen, n_rows = share_of(cells, actual == event)
    group.event = part.output.classes[event]
    group.event_rate, group.event_rate_interval = seen, wilson(seen, n_rows)
    group.flagged = rate(*share_of(cells, predicted == event))
    group.false_positive_rate = rate(*share_of(cells, predicted == event, actual != event))
    group.false_negative_rate = rate(*share_of(cells, predicted != event, actual == event))
    if whole.areas[event] is not None:
        group.auc = Estimate.of(ranking.auc(), ranking.auc_interval())
    if whole.has_risks:
        group.predicted = ranking.mean_score()
        group.p_value_low, group.p_value = binomial_tails(seen * n_rows, n_rows, group.predicted)
        group.is_too_high = group.p_value < limit
    return group


def _add_ratios(groups: list[GroupFigures], confusions: np.ndarray, event: int) -> None:
    is_flagged = np.indices(confusions.shape[2:])[1] == event
    passed = [share_of(own, ~is_flagged) for own in confusions]
    large = (
        n
        for n, group in enumerate(groups)
        if group.name != MISSING_GROUP and group.rows >= LEAST_ROWS and group.share >= _LEAST_SHARE
    )
    favoured = max(large, key=passed.__getitem__, default=None)
    for n, (group, others) in enumerate(zip(groups, (confusions.sum(axis=0) - confusions).clip(0))):
        if not group.rows:
            continue
        group.ratio = _ratio(*share_of(confusions[n], is_flagged), *share_of(others, is_flagged))
        if favoured is not None and len(groups) > 1:
            impact, group.is_favoured = _ratio(*passed[n], *passed[favoured]), n == favoured
            group.impact_ratio = Estimate(1.0, 1.0, 1.0) if impact and n == favoured else impact


def _ratio(share: float, n_rows: float, usual: float, n_others: float) -> Estimate | None:
    """Katz's interval. Half a row stands in for none that is flagged, or none that is not."""
    if usual * n_others < 1e-9:
        return None
    hits, size = share * n_rows or 0.5, n_rows + 0.5 * math.isclose(share, 1)
    variance = 1 / hits - 1 / size + (1 / usual - 1) / n_others
    reach = math.exp(Z_95 * math.sqrt(max(variance, 0)))
    return Estimate(share / usual, share / usual / reach, hits / n_rows / usual * reach)


def estimate_text(
    estimate: Estimate | None, form: int | Callable[[float], str] | None = None
) -> str:
    """As a percentage, unless `form` gives the decimal places, or writes a number itself."""
    if estimate is None:
        return UNDEFINED
    if form is None:
        return f"{percent(estimate.value)} ({estimate.low * 100:.1f} to {estimate.high * 100:.1f})"
    if callable(form):
        return f"{form(estimate.value)} ({form(estimate.low)} to {form(estimate.high)})"
    return f"{decimal(estimate.value, form)} ({estimate.low:.2f} to {estimate.high:.2f})"


def group_columns(
    groups: Sequence[GroupFigures],
    write: Callable[..., str] = estimate_text,
    is_labelled: bool = True,
    are_grades: bool = False,
) -> Columns:
    """Those in which some group has a figure."""
    columns = {
        "Rows": [count(g.rows) for g in groups],
        "Share": [percent(g.share) for g in groups],
        "No answer": [count(g.unanswered or None) for g in groups],
        "Flagged": [write(g.flagged) for g in groups],
        "Ratio to the others": [write(g.ratio, 2) for g in groups],
        "Impact ratio": [
            "favoured" if g.is_favoured and g.impact_ratio else write(g.impact_ratio, 2)
            for g in groups
        ],
        "Predicted": [percent(g.predicted) for g in groups],
    }
    if is_labelled:
        columns |= {
            "Observed": [write(Estimate.of(g.event_rate, g.event_rate_interval)) for g in groups],
            "AUC": [write(g.auc, 3) for g in groups],
            "False positive rate": [write(g.false_positive_rate) for g in groups],
            "False negative rate": [write(g.false_negative_rate) for g in groups],
            "Error rate": [write(None if g.flagged else g.error_rate) for g in groups],
            "RMSE": [write(Estimate.of(g.rmse, g.rmse_interval), amount) for g in groups],
        }
    if are_grades:
        columns = {title: columns[title] for title in _GRADE_COLUMNS if title in columns}
    if are_grades and is_labelled:
        columns["p-value"], columns["Too high"] = map(list, zip(*map(_test_cells, groups)))
    return defined_columns(columns)


def _test_cells(grade: GroupFigures) -> tuple[str, str]:
    if grade.p_value is None:
        return UNDEFINED, UNDEFINED
    p_value = "<0.001" if grade.p_value < 0.001 else decimal(grade.p_value)
    return p_value, "yes" if grade.is_too_high else "no"
