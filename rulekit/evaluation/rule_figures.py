"""Each rule of a program, with its support, confidence and lift."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from rich.cells import cell_len

from rulekit.evaluation.structure import paths_to
from rulekit.evaluation.tally import Tally
from rulekit.language.printer import condition_parts
from rulekit.language.program import Program
from rulekit.language.spelling import label_text, plain
from rulekit.language.values import Label
from rulekit.statistics import ratio
from rulekit.wording import (
    Columns,
    amount,
    column_table,
    count,
    counted,
    decimal,
    filled,
    percent,
    shortened,
)


@dataclass(frozen=True)
class RuleFigures:
    """A row counts for the one rule that fires for it. A figure is None if no row tells it."""

    number: int
    name: str  # as `explain` reports it
    tests: list[str]  # for a leaf of a tree, its whole path; none for `else`
    prediction: Label | float
    rows: float | None = None  # real ones; all the other figures are by weight
    support: float | None = None  # its share of all rows
    confidence: float | None = None  # the share of its rows that it gets right
    lift: float | None = None  # confidence, over its class's share of all rows
    rmse: float | None = None  # in place of those two, for a regressor
    # These three are for two classes, and are about the event whatever the rule's own class.
    predicted: float | None = None
    event_rate: float | None = None
    event_lift: float | None = None

    @property
    def outcome(self) -> str:
        value = self.prediction
        return f"{value:.6g}" if isinstance(value, float) else label_text(value)


def rule_figures(
    program: Program, tally: Tally | None, most: int | None = None
) -> list[RuleFigures]:
    """The outcomes of the last block, in order: all of them, or the `most` with the most rows."""
    block = program.block
    if block is None:
        return []
    classes, tally = program.output.classes, tally and tally.by_rule(block)
    chosen = np.argsort(-tally.sizes, kind="stable") if tally else np.arange(block.n_outcomes)
    rules = []
    for index, tests in paths_to(program, block, chosen[:most]).items():
        value = float(block.values[index, 0])
        prediction = value if classes is None else classes[int(value)]
        name = block.outcome_names[index]
        rule = RuleFigures(index + 1, name, condition_parts(program, tests), prediction)
        rules.append(rule if tally is None else _measured(rule, tally))
    return rules


def _measured(rule: RuleFigures, tally: Tally) -> RuleFigures:
    index, event = rule.number - 1, tally.output.event
    actual, rows = tally.actual[index], float(tally.sizes[index])
    support = ratio(rows, tally.answered + tally.unanswered)
    rule = replace(rule, rows=float(tally.observed[index].sum()), support=support)
    if not rows:
        return rule
    if tally.output.classes is None:
        return rule if math.isnan(actual[2]) else replace(rule, rmse=math.sqrt(actual[2] / rows))

    def rate_and_lift(label: int) -> tuple[float, float | None]:
        rate = float(actual[label] / rows)
        return rate, ratio(rate, tally.class_sizes[label] / tally.answered)

    confidence, lift = rate_and_lift(tally.predictions[index])
    rule = replace(rule, confidence=confidence, lift=lift)
    if event is None:
        return rule
    rate, lift = rate_and_lift(event)
    predicted = float(tally.probabilities[index, event])
    return replace(rule, predicted=predicted, event_rate=rate, event_lift=lift)


def rule_columns(rules: Sequence[RuleFigures]) -> Columns:
    columns = {
        "Rows": [count(rule.rows) for rule in rules],
        "Support": [percent(rule.support) for rule in rules],
    }
    if isinstance(rules[0].prediction, float):
        columns["RMSE"] = [amount(rule.rmse) for rule in rules]
    elif any(rule.predicted is not None for rule in rules):
        columns["Predicted"] = [percent(rule.predicted) for rule in rules]
        columns["Event rate"] = [percent(rule.event_rate) for rule in rules]
        columns["Lift"] = [decimal(rule.event_lift, 2) for rule in rules]
    else:
        columns["Confidence"] = [percent(rule.confidence) for rule in rules]
        columns["Lift"] = [decimal(rule.lift, 2) for rule in rules]
    return columns


def rule_table(rules: Sequence[RuleFigures], n_rules: int, width: int = 100) -> str:
    """`rules` may be some of a block's `n_rules`."""
    columns = {"#": [plain(rule.name) for rule in rules], **rule_columns(rules)}
    taken = 2 + sum(2 + max(map(cell_len, [title, *cells])) for title, cells in columns.items())
    columns["Rule"] = [_wrapped(rule, max(width - taken, 36)) for rule in rules]
    text = column_table(columns, ">", "<")
    if len(rules) == n_rules:
        return text
    rest = percent(max(1 - sum(rule.support or 0 for rule in rules), 0))
    return f"{text}\n  and {counted(n_rules - len(rules), 'smaller rule')}, with {rest} of the rows"


def _wrapped(rule: RuleFigures, width: int) -> str:
    """A rule's text, broken only between its tests."""
    if not rule.tests:
        return f"else {rule.outcome}"
    first, *others = (shortened(test, 4 * width) for test in rule.tests)
    parts = [f"if {first}", *(f"and {test}" for test in others), f"then {rule.outcome}"]
    return "\n".join(filled(parts, width, "  ", cell_len))
