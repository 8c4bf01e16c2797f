"""Rules in words beside the results of `predict`: in a list of top rows, and in a workbook."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from rulekit.evaluation.structure import paths_to
from rulekit.language.block import Block
from rulekit.language.printer import condition_text, outcome_text, step_text
from rulekit.language.program import Predict, Program
from rulekit.runtime.streaming import BatchScorer, InputRows, Top
from rulekit.table.results import refuse_collisions
from rulekit.wording import shortened

_SHEET_RULES = 10_000
_LONGEST_CONDITION = 30_000  # a sheet's cell holds little more


def riskiest_listed(
    scoring: BatchScorer, batches: Iterable[InputRows], top: Top
) -> Iterable[pl.DataFrame]:
    """The riskiest rows, each with its number in the source and its rule's condition."""
    program, prefix = scoring.program, scoring.wanted.prefix
    row, condition = (f"{prefix}row", f"{prefix}condition")
    refuse_collisions([*scoring.wanted.keep, *scoring.names], [row, condition])
    found, numbers = scoring.riskiest(batches, top)
    found = found.insert_column(0, pl.Series(row, numbers))
    if block := program.block:
        rules = found[f"{prefix}rule"]
        fired = set(rules)
        outcomes = [i for i, name in enumerate(block.outcome_names) if name in fired]
        texts = _conditions(program, block, outcomes)
        words = {block.outcome_names[index]: text for index, text in texts.items()}
        column = pl.Series(condition, list(map(words.get, rules)), pl.String)
        found = found.insert_column(found.get_column_index(rules.name) + 1, column)
    yield found


def _conditions(program: Program, block: Block, outcomes: Iterable[int]) -> dict[int, str]:
    paths = paths_to(program, block, np.fromiter(outcomes, np.int64))
    texts = (condition_text(program, tests) or "no other rule applies" for tests in paths.values())
    return {index: shortened(text, _LONGEST_CONDITION) for index, text in zip(paths, texts)}


def rules_sheet(program: Program) -> pl.DataFrame:
    """What the result's rules say, for a reader who has only the workbook."""
    rows = [
        ("result", "abstain", condition_text(program, abstention.tests), "no answer")
        for abstention in program.abstentions
    ]
    earlier = (step for step in program.steps if step.name in program.needed_with_values)
    for step in (*earlier, program.result, *program.later_steps):
        name = "result" if isinstance(step, Predict) else step.name or "result"
        if len(rows) >= _SHEET_RULES:
            break
        if not isinstance(step, Block):
            rows.append((name, "", "", shortened(step_text(program, step), _LONGEST_CONDITION)))
            continue
        outcomes = [rule.outcome for rule in step.rules if rule.outcome is not None]
        for index, text in _conditions(program, step, range(len(outcomes))[:_SHEET_RULES]).items():
            given = outcome_text(program.output, step.yields, outcomes[index], step.words)
            rows.append((name, step.outcome_names[index], text, given))
    if len(rows) >= _SHEET_RULES:
        rows[_SHEET_RULES:] = [("", "", "", "The rest are in the rule file.")]
    rows.append(("", "", "", "In each block, a row takes the first rule that applies to it."))
    return pl.DataFrame(rows, ["block", "rule", "condition", "gives"], orient="row")
