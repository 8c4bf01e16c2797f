"""What a validator should be told of a model's groups, periods and grades.

The tests allow for the number of groups, so that chance alone seldom fails any of them.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import NormalDist

import numpy as np

from rulekit.evaluation.groups import FALSE_ALARMS, LEAST_ROWS, Estimate, GroupFigures
from rulekit.language.spelling import plain
from rulekit.statistics import Z_95
from rulekit.wording import decimal, listed, percent

_AUC_GAP = 0.05
_RATE_GAP = 1.25  # a predicted and an observed event rate are far apart from this ratio
_FOUR_FIFTHS = 0.8
_MOST_NAMED = 4


@dataclass(frozen=True)
class Finding:
    text: str
    is_warning: bool = True
    needs_labels: bool = True


def group_findings(groups: Sequence[GroupFigures]) -> list[Finding]:
    """The groups that are ranked badly, whose risk is misjudged, or that pass too seldom."""
    limit = FALSE_ALARMS / 2 / len(groups)
    misjudged = (
        g
        for g in groups
        if g.p_value is not None and g.p_value_low is not None
        if min(g.p_value, g.p_value_low) < limit and _is_far(g.event_rate or 0, g.predicted or 0)
    )
    favoured = next((plain(g.name) for g in groups if g.is_favoured), "")
    ratios = ((g, g.impact_ratio) for g in groups if g.impact_ratio)
    seldom = (
        f"{plain(g.name)} ({decimal(ratio.value, 2)})"
        for g, ratio in sorted(ratios, key=lambda pair: pair[1].value)
        if ratio.value < _FOUR_FIFTHS and _stretched(ratio.value, ratio.high, len(groups)) < 1
    )
    return [
        *_finding("AUC is low in", _badly_ranked(groups)),
        *_finding("The event rate is far from that predicted in", map(_rates, misjudged)),
        *_finding(f"The impact ratio to {favoured} is under four fifths for", seldom, False),
    ]


def grade_findings(grades: Sequence[GroupFigures]) -> list[Finding]:
    """The values of a named text that are riskier than predicted, out of order or crowded."""
    too_high = (_rates(grade) for grade in grades if grade.is_too_high)
    found = [
        *_finding("The event rate is too high for chance in", too_high),
        *_finding("Event rates are out of order:", _out_of_order(grades)),
    ]
    largest = max(grades, key=lambda grade: grade.share)
    if len(grades) > 2 and largest.share > 0.5:
        text = f"Most of the rows, {percent(largest.share)}, are in {plain(largest.name)}."
        found.append(Finding(text, is_warning=False, needs_labels=False))
    return found


def _finding(start: str, items: Iterator[str], needs_labels: bool = True) -> list[Finding]:
    named = listed(items, _MOST_NAMED)
    return [Finding(f"{start} {named}.", needs_labels=needs_labels)] if named else []


def _rates(group: GroupFigures) -> str:
    rates = percent(group.event_rate), percent(group.predicted)
    return "{} ({} against {} predicted)".format(plain(group.name), *rates)


def _is_far(first: float, second: float) -> bool:
    return max(first, second) >= _RATE_GAP * min(first, second)


def _stretched(value: float, end: float, n_groups: int) -> float:
    """The end of a 95% interval, moved out to allow for so many groups."""
    return value + (end - value) / Z_95 * NormalDist().inv_cdf(1 - FALSE_ALARMS / n_groups)


def _badly_ranked(groups: Sequence[GroupFigures]) -> Iterator[str]:
    """Against the other groups, since AUC is lower within groups than over all the rows."""
    rated = [(g, g.auc) for g in groups if g.auc and g.rows >= LEAST_ROWS]
    # A group whose rows all have one risk is not ranked at all.
    rated = sorted(((g, a) for g, a in rated if a.low < a.high), key=lambda pair: pair[1].value)
    for group, area in rated if len(rated) > 1 else ():
        others = [(g.share, a.value, a.value - a.low) for g, a in rated if g is not group]
        shares, values, reaches = np.array(others).T
        usual = float(np.average(values, weights=shares))
        reach = math.hypot(area.high - area.value, *(reaches * shares / shares.sum()))
        highest = _stretched(area.value, area.value + reach, len(rated))
        if usual > max(highest, area.value + _AUC_GAP):
            yield f"{plain(group.name)} ({decimal(area.value)} against {decimal(usual)} elsewhere)"


def _out_of_order(grades: Sequence[GroupFigures]) -> Iterator[str]:
    """The order is that of the predicted risks, or else the file's, from the safer end."""
    lines = [(g, r) for g in grades if (r := Estimate.of(g.event_rate, g.event_rate_interval))]
    if len({round(grade.predicted or 0.0, 9) for grade, _ in lines}) > 1:
        lines.sort(key=lambda line: line[0].predicted or 0.0)
    elif lines and lines[0][1].value > lines[-1][1].value:
        lines.reverse()
    pairs = (
        (above, below, plain(safer.name), plain(riskier.name))
        for (safer, above), (riskier, below) in combinations(lines, 2)
        if above.value > below.value
    )
    for above, below, safer, riskier in sorted(pairs, key=lambda pair: pair[1].high - pair[0].low):
        reach = math.hypot(above.value - above.low, below.high - below.value)  # Newcombe's interval
        doubt = "" if above.value - below.value > reach else ", which may be chance"
        rates = f"{percent(above.value)} against {percent(below.value)}{doubt}"
        yield f"{safer} is above {riskier} ({rates})"
