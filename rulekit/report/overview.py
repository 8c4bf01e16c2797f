"""A program in short, for a terminal or a notebook, and whether its counts can be shown."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rulekit.evaluation.importance import by_impurity, has_telling_counts
from rulekit.evaluation.rule_figures import rule_columns, rule_figures
from rulekit.evaluation.structure import Size
from rulekit.evaluation.tally import recorded
from rulekit.language.block import Block
from rulekit.language.examples import Examples
from rulekit.language.printer import claim_text, condition_text, expression_text, outcome_text
from rulekit.language.program import Let, Predict, Program, Step
from rulekit.language.rules import Yields
from rulekit.language.spelling import name_text, number_text, plain
from rulekit.learners.records.provenance import is_edited
from rulekit.learners.scorecard.card import Card
from rulekit.report.rendering import render
from rulekit.wording import (
    count,
    counted,
    defined_columns,
    paragraphs,
    percent,
    shortened,
    span,
    table,
)

_MAX_STEPS = 12
_MAX_INPUTS = 8
_NOTEBOOK_RULES = 30


@dataclass(frozen=True)
class Overview:
    target: str
    size: Size
    spread: str | None  # of the blocks' sizes
    steps: list[tuple[str, str]]  # names and descriptions; "..." stands for those left out
    decision: list[tuple[str, str]]  # any abstentions, and the parts of the result
    claims: list[tuple[str, str]]
    leading_inputs: list[tuple[str, str]]

    @classmethod
    def of(cls, program: Program) -> Self:
        return cls(
            plain(program.output.name),
            Size.of(program),
            _spread(program.blocks),
            _steps(program),
            [*_abstentions(program), *result_lines(program)],
            [_first_word_apart(claim_text(program, claim)) for claim in program.claims],
            _leading_inputs(program),
        )

    def __str__(self) -> str:
        heading = f"A model of {self.target}\n  {self.size}"
        parts = {
            "Steps": self.steps,
            "Result": self.decision,
            "Claims": self.claims,
            "Main inputs": self.leading_inputs,
        }
        return paragraphs(
            heading + (f"\n  {self.spread}" if self.spread else ""),
            *(f"{title}\n{table(rows, '<<')}" for title, rows in parts.items() if rows),
        )


def notebook_html(program: Program) -> str:
    """A model as it shows itself in a notebook: small, with no script and no style sheet."""
    is_stale = has_stale_counts(program)
    counts = None if is_stale else recorded(program)
    rules = rule_figures(program, counts, _NOTEBOOK_RULES)
    overview, card = Overview.of(program), Card.of(program)
    steps = overview.steps
    if card is not None:
        shown = {item.name for item in card.items} | {program.scorecard and program.scorecard.total}
        steps = _steps(
            replace(program, steps=tuple(s for s in program.steps if s.name not in shown))
        )
    return render(
        "notebook.html.j2",
        program=program,
        size=overview.size,
        card=card,
        card_columns=(0, 5) if is_stale else range(7),  # the bands and points alone
        lines=steps + (_abstentions(program) if rules else overview.decision),
        rules=rules,
        columns=defined_columns(rule_columns(rules)) if rules else {},
        is_stale=is_stale and recorded(program) is not None,
    )


def rule_risks(program: Program) -> list[float]:
    """The probability of the event that each rule gives, if the result's counts decide it."""
    block = program.block
    if program.event is None or recorded(program) is None or block is None:
        return []
    return list(block.probabilities(2)[:, program.event].tolist())


def has_stale_counts(program: Program, old: Program | None = None) -> bool:
    """Whether the rules changed after their rows were counted.

    A file with no fingerprint shows it by a rule without counts above one that has them, or by
    other conditions than `old` with counts that it had.
    """
    block = program.block
    if program.provenance.fingerprint or block is None or not block.counts.any():
        return is_edited(program)
    is_counted = block.counts.any(axis=1)
    is_added = ~is_counted & (block.depth[block.is_leaf] == 0)
    if is_added[: np.flatnonzero(is_counted)[-1]].any():
        return True
    if old is None or old.block is None or _routes(old) == _routes(program):
        return False
    ours, theirs = (set(map(tuple, b.counts[b.counts.any(axis=1)])) for b in (block, old.block))
    return ours <= theirs


def _routes(program: Program) -> tuple[object, ...]:
    """All that settles which rule a row reaches."""
    return (
        [(rule.tests, rule.depth) for rule in program.blocks[-1].rules],
        [(item.name, item.default, item.missing, item.trim) for item in program.used_inputs],
        [line.tests for line in program.abstentions],
        program.steps,
    )


def is_too_long_to_read(program: Program) -> bool:
    """Whether a program has steps, and so much in them that a summary serves better."""
    size = Size.of(program)
    return bool(program.steps) and size.rules + size.examples + 5 * size.formulas > 120


def _spread(blocks: tuple[Block, ...]) -> str | None:
    if len(blocks) < 2:
        return None
    sizes = [block.n_outcomes for block in blocks]
    if min(sizes) == max(sizes):
        return f"Each block has {counted(sizes[0], 'rule')}"
    median = count(statistics.median_low(sizes))
    return f"A block has {count(min(sizes))} to {count(max(sizes))} rules; the median is {median}"


def _steps(program: Program) -> list[tuple[str, str]]:
    def described(steps: tuple[Step, ...]) -> list[tuple[str, str]]:
        return [(name_text(step.name or ""), step_summary(program, step)) for step in steps]

    steps = program.steps
    if len(steps) <= _MAX_STEPS:
        return described(steps)
    return [*described(steps[:4]), ("...", f"{len(steps) - 7:,} more"), *described(steps[-3:])]


def step_summary(program: Program, step: Step) -> str:
    """One short line."""
    if isinstance(step, Let):
        return "= " + shortened(expression_text(program.output, step.expression))
    if isinstance(step, Examples):
        method = f"{step.method}({number_text(step.parameter)})"
        return f"{method} over {counted(len(step.values), 'example')}"
    subjects = ", ".join(map(name_text, step.subjects))
    if len(subjects) > 56:
        subjects = counted(len(step.subjects), "input")
    return counted(step.n_outcomes, "rule") + (f" on {subjects}" if subjects else "")


def run_summary(steps: Sequence[Step]) -> str:
    """One short line for several steps of one kind."""
    sizes = sorted(step.n_outcomes for step in steps if isinstance(step, Block))
    if not sizes:
        return counted(len(steps), "step")
    return f"{counted(len(sizes), 'block')} of {span(map(count, (sizes[0], sizes[-1])))} rules"


def _abstentions(program: Program) -> list[tuple[str, str]]:
    conditions = (condition_text(program, line.tests) for line in program.abstentions)
    return [("abstain", f"if {shortened(condition)}") for condition in conditions]


def _first_word_apart(text: str) -> tuple[str, str]:
    word, _, rest = text.partition(" ")
    return word, shortened(rest)


def result_lines(program: Program) -> list[tuple[str, str]]:
    """The parts of the `predict` line, or the size of the last block."""
    line, output = program.result, program.output
    if not isinstance(line, Predict):
        score = [] if line.score is None else [("probabilities", name_text(line.score))]
        return [("rules", step_summary(program, line)), *score]
    parts = {"predict": line.scores, "probabilities": line.probabilities}
    yields = Yields.LABEL if output.classes else Yields.NUMBER
    return [
        *((word, shortened(expression_text(output, part))) for word, part in parts.items() if part),
        ("else", f"{outcome_text(output, yields, line.fallback)}, if a score is missing"),
    ]


def _leading_inputs(program: Program) -> list[tuple[str, str]]:
    if not has_telling_counts(program) or has_stale_counts(program):
        return []
    leading = Counter(by_impurity(program)).most_common(_MAX_INPUTS)
    return [(plain(name), f"{percent(share):>6}") for name, share in leading if share]
