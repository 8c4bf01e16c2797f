"""The cut-offs that a reader can try, each with the figures of the model that adopts it."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulekit.errors import SettingError
from rulekit.evaluation.quality import Classification, Quality
from rulekit.evaluation.ranking import Band, Gain, gains
from rulekit.evaluation.tally import Tally
from rulekit.language.claims import Scale
from rulekit.language.program import Output, Program
from rulekit.language.rules import Op, Test
from rulekit.language.spelling import number_text
from rulekit.learners.decisions.cutoff import break_even, by_threshold
from rulekit.report.charts import Chart, Curve, Dot
from rulekit.wording import amount, percent

# The steps are finer at the start, for rare events.
_SHARES = np.append(np.arange(1, 20) / 1000, np.arange(4, 200) / 200)
_FIRST_SHARE = 0.1  # where the cut-off starts, for a model that flags no row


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
    has_fixed_rows: bool  # whether rules settle some labels whatever the cut-off
    band_thresholds: list[float]  # for each band of risk, the highest that flags all that it can


def own_threshold(program: Program) -> float | None:
    """The threshold of the file's cut-off or costs, if its labels still follow that."""
    if program.event is None or not (program.cutoff or program.output.costs):
        return None
    line = program.cutoff
    threshold = line.threshold if line else break_even(program.output, program.event)
    adopted = _adopted(program, threshold)
    return threshold if adopted and adopted.result == program.result else None


def flagged_points(program: Program) -> str | None:
    """The totals that a scorecard's cut-off flags, as in `460 or fewer`."""
    if (card := program.scorecard) is None or (test := _cutting_test(program)) is None:
        return None
    subject, op, cut = test[:3]
    if subject == card.total:
        return ("fewer than {}" if op is Op.LT else "{} or fewer").format(number_text(cut))
    if card.scale is None or not 0 < cut < 1:
        return None
    return f"about {amount(points_at(card.scale, cut))} or fewer"


def _cutting_test(program: Program) -> Test | None:
    """The last test that flags a card's low totals, or its high risks."""
    card, block = program.scorecard, program.block
    if card is None or block is None:
        return None
    cuts = {card.total: (Op.LT, Op.LE), block.score: (Op.GT, Op.GE)}
    for rule in reversed(block.rules[block.policy_end :]):
        is_plain = len(rule.tests) == 1 and not rule.depth and rule.outcome == program.event
        if is_plain and rule.tests[0].op in cuts.get(rule.tests[0].subject, ()):
            return rule.tests[0]
    return None


def _points_from(program: Program, threshold: float, is_whole: bool) -> str | None:
    """`flagged_points` at another threshold. A total that `is_whole` is cut on its points."""
    scale = program.scorecard.scale if program.scorecard else None
    total = points_at(scale, threshold) if scale and 0 < threshold < 1 else 0.0
    # Adopting a threshold is slow, and the scale settles all but a near tie with a whole total.
    if is_whole and 0.01 < total % 1 < 0.99:
        return f"{number_text(total // 1)} or fewer"
    return flagged_points(by_threshold(program, threshold))


def points_at(scale: Scale, risk: float) -> float:
    with np.errstate(divide="ignore"):
        return float(scale.offset + scale.pdo * (np.log2(1 - risk) - np.log2(risk)))


def gains_chart(program: Program, tally: Tally, quality: Quality) -> Gains | None:
    """None unless there are events and other rows, and a cut-off that `refit` could move."""
    output = tally.output
    if not isinstance(quality, Classification) or output.event is None or quality.auc is None:
        return None
    risks, own = tally.cutoff_risks[tally.sizes > 0], (quality.flagged or 0, quality.caught or 0)
    is_free = (risks >= 0) & (risks <= 1)
    lines = gains(tally, [*_SHARES, own[0]])
    if not (lines and is_free.any() and (halved := _adopted(program, 0.5))):
        return None
    # A threshold moves the cut on a card's total only if that is whole.
    points, moved = flagged_points(program), _cutting_test(halved)
    is_whole = moved is not None and moved.op is Op.LE
    # The model's own threshold stands in place of another that flags the same rows.
    threshold = own_threshold(program)
    threshold = 0.5 if threshold is None else threshold
    cut_offs, n_above = [], np.count_nonzero(risks >= threshold)
    for line in lines:
        is_own = math.isclose(line.flagged, own[0]) and math.isclose(line.caught or 0, own[1])
        if is_own and threshold <= 1 and np.count_nonzero(risks >= line.threshold) == n_above:
            line = replace(line, threshold=threshold)
        figures = _figures(line, quality.event_rate or 0.0, output)
        if points:
            totals = points if is_own else _points_from(program, line.threshold, is_whole)
            figures = {"Threshold": "", "Points": totals or ""} | figures
        place = line.flagged, line.caught or 0.0
        cut_offs.append(CutOff(*place, line.threshold, list(figures.values()), is_own))
    chart = Chart(
        "Gains",
        "The diagonal is chance. The solid dot is the model as it stands.",
        "Rows flagged",
        "Events caught",
        [Curve(0, "", [[0.0, 0.0], *([c.x, c.y] for c in cut_offs), [1.0, 1.0]])],
        [Dot(*own, 4, f"The model flags {percent(own[0])} and catches {percent(own[1])}")],
    )
    start = int(np.abs([c.x - (own[0] or _FIRST_SHARE) for c in cut_offs]).argmin())
    thresholds = [_flagging_all(band, tally) for band in quality.bands]
    return Gains(chart, list(figures), cut_offs, start, not is_free.all(), thresholds)


def _adopted(program: Program, threshold: float) -> Program | None:
    with suppress(SettingError):
        return by_threshold(program, threshold) if program.has_probabilities else None
    return None


def _figures(line: Gain, event_rate: float, output: Output) -> dict[str, str]:
    figures = {
        "Threshold": number_text(line.threshold),
        "Rows flagged": percent(line.flagged),
        "Events caught": percent(line.caught),
        "Event rate if flagged": percent(line.observed),
        "Event rate in the rest": percent(line.rest),
    }
    if output.costs:
        event, caught = output.event or 0, (line.caught or 0.0) * event_rate
        missed, order = event_rate - caught, [event, 1 - event]
        shares = np.array([[caught, missed], [line.flagged - caught, 1 - line.flagged - missed]])
        cost = (output.cost_matrix()[np.ix_(order, order)] * shares).sum()
        figures["Cost per row"] = amount(float(cost))
    return figures


def _flagging_all(band: Band, tally: Tally) -> float:
    stated = tally.probabilities[:, tally.output.event]
    is_inside = (band.lowest <= stated) & (stated <= band.highest) & (tally.sizes > 0)
    risks = tally.cutoff_risks[is_inside & (tally.cutoff_risks >= 0)]
    return float(risks.clip(max=1).min()) if len(risks) else -1.0
