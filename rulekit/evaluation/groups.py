"""Figures for each group of rows, such as each region or month, with their intervals."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rulekit.errors import DataError
from rulekit.evaluation import metrics
from rulekit.evaluation.tally import Tally
from rulekit.language.spelling import plain, value_text
from rulekit.language.values import Kind, Label
from rulekit.statistics import Z_95, Interval, binomial_tails, effective_rows, ratio, wilson
from rulekit.table.columns import Column, categories
from rulekit.table.orders import band_order
from rulekit.wording import (
    UNDEFINED,
    Columns,
    amount,
    column_table,
    count,
    decimal,
    defined_columns,
    paragraphs,
    percent,
    quoted,
    span,
)

MAX_GROUPS = 500
MISSING_GROUP = "(missing)"
_MAX_NUMBERS = 30  # a column of more distinct numbers is cut into fifths
FALSE_ALARMS = 0.05  # the chance of a finding of one kind among all the groups, where none is true
LEAST_ROWS = 30  # of a large group
_LEAST_SHARE = 0.05
_LATER_TABLES = ("Predicted", "Observed", "AUC"), ("False positive rate", "False negative rate")


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float  # of the 95% interval
    high: float


@dataclass(frozen=True)
class GroupFigures:
    """A figure is None if no row tells it, or if it is not for this kind of model."""

    name: str
    rows: float  # real ones, with an answer
    unanswered: float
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


def group_keys(column: Column) -> tuple[np.ndarray, list[str | float]]:
    """Each row's index into the sorted values, or -1 for a gap. A date's value is its month."""
    column = categories(column)
    keys: list[str | float] = list(column.levels or ())
    if column.kind is not Kind.DATE:
        return column.values, keys
    days = np.array(keys, np.int64).astype("datetime64[D]")
    months, month = np.unique(days.astype("datetime64[M]"), return_inverse=True)
    return np.append(month, -1)[column.values], months.astype(str).tolist()


def group_name(kind: Kind, key: str | float | None) -> str:
    if key is None:
        return MISSING_GROUP
    return key if isinstance(key, str) else value_text(kind, key)


def refuse_many_groups(name: str, n_groups: int) -> None:
    if n_groups > MAX_GROUPS:
        raise DataError(
            f"the column {quoted(name)} makes more than {MAX_GROUPS} groups; "
            "give --by a column of fewer values, such as a month or a region"
        )


def rows_by_code(codes: np.ndarray) -> dict[int, np.ndarray]:
    """The rows of each code that occurs, in order, and last those of -1."""
    order = codes.astype(np.int16).argsort(kind="stable")
    gaps, *others = np.split(order, np.bincount(codes + 1).cumsum()[:-1])
    return {code: rows for code, rows in [*enumerate(others), (-1, gaps)] if len(rows)}


def groups_of(column: Column) -> tuple[np.ndarray, list[str]]:
    """Each row's group, and their names: values, months, or the fifths of many numbers."""
    codes, keys = group_keys(column)
    if column.kind is Kind.NUMBER and len(keys) > _MAX_NUMBERS:
        tops = np.quantile(codes[codes >= 0], np.arange(1, 6) / 5, method="inverted_cdf")
        tops = np.unique(tops).astype(int)
        spans = zip([0, *(tops[:-1] + 1)], tops)
        names = [span_name(column.kind, keys[low], keys[high]) for low, high in spans]
        return np.where(codes < 0, -1, np.searchsorted(tops, codes)), names
    refuse_many_groups(column.name, len(keys))
    if order := column.order or (column.kind is Kind.TEXT and band_order(keys)):
        ordered = list(dict.fromkeys(key for key in (*order, *keys) if key in keys))
        codes, keys = np.array([*map(ordered.index, keys), -1])[codes], ordered
    return codes, [group_name(column.kind, key) for key in keys]


def span_name(kind: Kind, first: str | float, last: str | float) -> str:
    return span(group_name(kind, key) for key in (first, last))


def group_figures(
    tally: Tally, codes: np.ndarray, names: Sequence[str], with_ratio: bool = True
) -> list[GroupFigures]:
    """`codes` has an index into `names`, or -1, for each of the tally's rows."""
    names = [*names, MISSING_GROUP]
    parts = {code: tally.part(rows) for code, rows in rows_by_code(codes).items()}
    limit = FALSE_ALARMS / sum(part.answered > 0 for part in parts.values())
    groups = [_figures(names[code], part, tally, limit) for code, part in parts.items()]
    if not with_ratio or tally.output.event is None:
        return groups
    # For each group, the weights of its flagged rows and of the others, and then their squares.
    own = np.array([_flagged_sums(part) for part in parts.values()])
    passed = [_in_rows(sums[:, ::-1]) for sums in own]
    large = [
        n
        for n, (code, group) in enumerate(zip(parts, groups))
        if code >= 0 and group.rows >= LEAST_ROWS and group.share >= _LEAST_SHARE
    ]
    favoured = max(large, key=lambda n: (passed[n][0] / passed[n][1], passed[n][1]), default=None)
    for n, (sums, others) in enumerate(zip(own, (own.sum(axis=0) - own).clip(0))):
        if groups[n].rows:
            groups[n] = replace(groups[n], ratio=_risk_ratio(*_in_rows(sums), *_in_rows(others)))
        if groups[n].rows and favoured is not None and len(groups) > 1:
            impact = _risk_ratio(*passed[n], *passed[favoured])
            impact = Estimate(1.0, 1.0, 1.0) if impact and n == favoured else impact
            groups[n] = replace(groups[n], impact_ratio=impact, is_favoured=n == favoured)
    return groups


def group_columns(
    groups: Sequence[GroupFigures], write: Callable[..., str], is_labelled: bool = True
) -> Columns:
    """Those in which some group has a figure. `write` is like `estimate_text`."""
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
            "Observed": [write(_estimate(g.event_rate, g.event_rate_interval)) for g in groups],
            "AUC": [write(g.auc, 3) for g in groups],
            "False positive rate": [write(g.false_positive_rate) for g in groups],
            "False negative rate": [write(g.false_negative_rate) for g in groups],
            "Error rate": [write(None if g.flagged else g.error_rate) for g in groups],
            "RMSE": [write(_estimate(g.rmse, g.rmse_interval), amount) for g in groups],
        }
    return defined_columns(columns)


def group_tables(title: str, groups: Sequence[GroupFigures]) -> str:
    """The columns, in up to three tables that are narrow enough for a terminal."""
    first = group_columns(groups, estimate_text)
    names = {"": [plain(group.name) for group in groups]}
    later = [{name: first.pop(name) for name in own if name in first} for own in _LATER_TABLES]
    tables = (column_table(names | columns) for columns in (first, *later) if columns)
    note = "  The impact ratio is a group's share not flagged, over the favoured large group's."
    text = paragraphs(*tables, note if "Impact ratio" in first else None)
    return f"{title}, with 95% intervals\n{text}"


def _flagged_sums(part: Tally) -> np.ndarray:
    is_other = part.predictions != part.output.event
    return np.array([np.bincount(is_other, x.sum(axis=1), 2) for x in (part.actual, part.squares)])


def _in_rows(sums: np.ndarray) -> tuple[float, float]:
    """The flagged rows and all the rows, as so many of equal weight."""
    n_rows = effective_rows(*sums)
    return sums[0, 0] * (ratio(n_rows, sums[0].sum()) or 0), n_rows


def _estimate(value: float | None, ends: Interval | None) -> Estimate | None:
    return None if value is None or ends is None else Estimate(value, *ends)


def _figures(name: str, part: Tally, whole: Tally, limit: float) -> GroupFigures:
    """A p-value under `limit` is too low for chance."""
    group, event = GroupFigures(name, part.n_answered, part.n_unanswered), part.output.event
    if not part.answered:
        return group
    group = replace(group, share=part.answered / whole.answered)
    if part.output.classes is None:
        return replace(group, rmse=metrics.rmse(part), rmse_interval=metrics.rmse_interval(part))
    actual, predicted = np.indices(part.confusion.shape)
    group = replace(group, error_rate=rate(*part.share(actual != predicted)))
    if event is None:
        return group
    ranking = part.ranking(event)
    seen, n_rows = ranking.event_rate(), ranking.effective_rows()
    if whole.has_risks:
        low, high = binomial_tails(seen * n_rows, n_rows, ranking.mean_score())
        group = replace(group, predicted=ranking.mean_score(), is_too_high=high < limit)
        group = replace(group, p_value=high, p_value_low=low)
    return replace(
        group,
        flagged=rate(*part.share(predicted == event)),
        auc=_estimate(
            None if whole.areas[event] is None else ranking.auc(), ranking.auc_interval()
        ),
        event=part.output.classes[event],
        event_rate=seen,
        event_rate_interval=wilson(seen, n_rows),
        false_positive_rate=rate(*part.share(predicted == event, actual != event)),
        false_negative_rate=rate(*part.share(predicted != event, actual == event)),
    )


def _risk_ratio(hits: float, n_rows: float, other_hits: float, n_others: float) -> Estimate | None:
    """Katz's interval. Half a row stands in for none that is flagged, or none that is not."""
    if other_hits < 1e-9:
        return None
    usual, some = other_hits / n_others, hits or 0.5
    size = n_rows + 0.5 if math.isclose(hits, n_rows) else n_rows
    reach = Z_95 * math.sqrt(max(1 / some - 1 / size + 1 / other_hits - 1 / n_others, 0))
    value = float(hits / n_rows / usual)
    return Estimate(value, value * math.exp(-reach), float(some / n_rows / usual * math.exp(reach)))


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
