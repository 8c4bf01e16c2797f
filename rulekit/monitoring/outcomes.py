"""Judge the rows that have a label: their event rate, and how well the model still ranks them."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from rulekit.evaluation.ranking import Band, bands, bands_table
from rulekit.language.about import Provenance
from rulekit.learners.records.provenance import held_out_interval
from rulekit.monitoring.stability import Limits, differs
from rulekit.statistics import Z_95, Interval, Ranking, wilson
from rulekit.wording import counted, decimal, interval_text, percent, span

_MANY_ROWS = 1e9  # behind the risks of a file that does not say
_HELD_OUT_SHARE = 0.25  # the least that `learn` holds out
_FEW_EVENTS = 10  # with fewer on either side, AUC is far from normal


@dataclass(frozen=True)
class Outcomes:
    """How the model did on the rows that have a label."""

    rows: int
    auc: float | None
    auc_interval: Interval | None
    predicted: float  # the mean probability of the event
    observed: float  # the event rate
    bands: list[Band]
    observed_interval: Interval
    rate_breach: bool  # the event rate is far from the predicted one
    auc_breach: bool  # AUC is clearly below the held-out figure

    def text(self, held_out_auc: float | None) -> str:
        lines = [f"Outcomes of the {counted(self.rows, 'row')} with a label"]
        if self.auc_interval:
            was = "the file has no held-out figure to compare"
            if held_out_auc is not None:
                was = f"it was {decimal(held_out_auc)} on held-out rows"
            area = f"AUC is {decimal(self.auc)} ({interval_text(self.auc_interval)}); {was}"
            lines.append(area + (": a breach." if self.auc_breach else "."))
        ends = span(map(percent, self.observed_interval))
        rates = f"{percent(self.observed)} ({ends}), against {percent(self.predicted)} predicted"
        lines.append(f"The event rate is {rates}{': a breach' if self.rate_breach else ''}.")
        return "\n  ".join(lines) + f"\n{bands_table(self.bands)}"

    def findings(self, held_out_auc: float | None) -> dict[str, str]:
        """Each figure that breaches, and how."""
        found = {}
        if self.rate_breach:
            rates = percent(self.observed), percent(self.predicted)
            found["the event rate"] = "{}, against {} predicted".format(*rates)
        if self.auc_breach:
            found["AUC"] = f"{decimal(self.auc)}, down from {decimal(held_out_auc)} held out"
        return found


class Record(NamedTuple):
    """What a file says of its own evidence, which chance moved too."""

    rows: float  # that its risks were learned from
    is_by_hand: bool  # written or edited, and not counted since
    auc: float | None = None  # on held-out rows
    auc_error: float | None = None

    @classmethod
    def of(cls, provenance: Provenance, is_stale: bool) -> Self:
        own = max(provenance.rows or _MANY_ROWS, 1), is_stale or not provenance.rows
        auc = provenance.held_out_figures.get("auc")
        if is_stale or auc is None or not 0 <= auc <= 1:
            return cls(*own)
        ends = held_out_interval(provenance)
        return cls(*own, auc, (auc - ends[0]) / Z_95 if ends else None)


def outcomes_of(ranking: Ranking | None, record: Record, limits: Limits) -> Outcomes | None:
    if ranking is None or not (n_rows := int(ranking.rows.sum())):
        return None
    predicted, observed = ranking.mean_score(), ranking.event_rate()
    # A rule that was written with no counts is certain, which is a decision and no forecast.
    is_forecast = ~np.isin(ranking.scores, (0, 1))
    is_far = bool(is_forecast.any()) and _is_far(ranking, record, limits)
    if is_far and record.is_by_hand:
        is_far = _is_far(Ranking(*(part[is_forecast] for part in ranking)), record, limits)
    return Outcomes(
        *(n_rows, ranking.auc(), ranking.auc_interval(), predicted, observed, bands(ranking)),
        observed_interval=wilson(observed, ranking.effective_rows()),
        rate_breach=is_far,
        auc_breach=_has_fallen(ranking, record, limits),
    )


def _is_far(ranking: Ranking, record: Record, limits: Limits) -> bool:
    predicted, observed = ranking.mean_score(), ranking.event_rate()
    n_rows = ranking.effective_rows()
    less, more = sorted([predicted * (1 - observed), observed * (1 - predicted)])
    return more >= limits.odds * less and differs(
        predicted * record.rows, record.rows, observed * n_rows, n_rows, limits
    )


def _has_fallen(ranking: Ranking, record: Record, limits: Limits) -> bool:
    was, now = record.auc, ranking.auc()
    if was is None or now is None or was - now < limits.auc:
        return False
    sides = (ranking.events, ranking.event_squares), (ranking.others, ranking.other_squares)
    sizes = [side.sum() ** 2 / squares.sum() for side, squares in sides]
    if min(sizes) < _FEW_EVENTS:
        return False
    _, high = ranking.auc_interval() or (now, now)
    new_error = max((high - now) / Z_95, _auc_error(was, *sizes))
    rate, n_held_out = ranking.event_rate(), record.rows * _HELD_OUT_SHARE
    old_error = record.auc_error or _auc_error(was, n_held_out * rate, n_held_out * (1 - rate))
    return was - now > -NormalDist().inv_cdf(limits.chance) * math.hypot(new_error, old_error)


def _auc_error(auc: float, n_events: float, n_others: float) -> float:
    """Hanley and McNeil's standard error, were this the true AUC."""
    of_events, of_others = auc / (2 - auc) - auc**2, 2 * auc**2 / (1 + auc) - auc**2
    return math.sqrt(max(of_events, of_others, 0) * (1 / n_events + 1 / n_others))
