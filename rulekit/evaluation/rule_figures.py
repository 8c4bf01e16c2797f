"""Each rule of a program, with its support, confidence and lift."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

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


@dataclass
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
        rules.append(RuleFigures(index + 1, name, condition_parts(program, tests), prediction))
    if tally:
        _measure(rules, tally)
    return rules


def _measure(rules: list[RuleFigures], tally: Tally) -> None:
    event, rows, all_weight = tally.output.event, tally.answered, tally.rows.weights.sum()
    usual = tally.actual.sum(axis=0) / (tally.weight or 1)
    if not tally.output.classes:
        scatter = np.bincount(rows.answers, rows.weights * tally.errors**2)
    for rule in rules:
        at = rule.number - 1
        weight, _, rule.rows = tally.totals[:, at].tolist()
        rule.support = ratio(weight, all_weight)
        if weight and tally.output.classes:
            shares, label = (tally.actual[at] / weight).tolist(), tally.predictions[at]
            rule.confidence, rule.lift = shares[label], ratio(shares[label], usual[label])
            if event is not None:
                rule.predicted = float(tally.probabilities[at, event])
                rule.event_rate, rule.event_lift = shares[event], ratio(shares[event], usual[event])
        elif weight and not math.isnan(scatter[at]):
            rule.rmse = math.sqrt(scatter[at] / weight)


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
