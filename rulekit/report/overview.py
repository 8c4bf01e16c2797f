"""A program in short, for a terminal or a notebook, and whether its counts can be shown."""

import statistics
from collections import Counter
from collections.abc import Sequence

import numpy as np

from rulekit.evaluation.importance import by_impurity, has_telling_counts
from rulekit.evaluation.rule_figures import rule_columns, rule_figures
from rulekit.evaluation.structure import Size
from rulekit.evaluation.tally import recorded
from rulekit.language.examples import Examples
from rulekit.language.printer import claim_text, condition_text, expression_text, outcome_text
from rulekit.language.program import Let, Predict, Program, Step
from rulekit.language.rules import Yields
from rulekit.language.spelling import name_text, number_text, plain
from rulekit.learners.records.provenance import is_edited
from rulekit.learners.scorecard.card import Card
from rulekit.report.rendering import render
from rulekit.wording import count, counted, defined_columns, paragraphs, percent, shortened, table

_MAX_STEPS = 12
_MAX_INPUTS = 8
_NOTEBOOK_RULES = 30

Lines = list[tuple[str, str]]  # each a name or a keyword, and what it stands for


def overview_text(program: Program) -> str:
    heading = [f"A model of {plain(program.output.name)}", str(Size.of(program)), spread(program)]
    claims = (claim_text(program, claim).partition(" ") for claim in program.claims)
    has_shares = has_telling_counts(program) and not has_stale_counts(program)
    leading = Counter(by_impurity(program) if has_shares else {}).most_common(_MAX_INPUTS)
    parts = {
        "Steps": step_lines(program, program.steps),
        "Result": abstention_lines(program) + result_lines(program),
        "Claims": [(word, shortened(rest)) for word, _, rest in claims],
        "Main inputs": [(plain(name), f"{percent(share):>6}") for name, share in leading if share],
    }
    tables = (f"{title}\n{table(rows, '<<')}" for title, rows in parts.items() if rows)
    return paragraphs("\n  ".join(filter(None, heading)), *tables)


def notebook_html(program: Program) -> str:
    """A model as it shows itself in a notebook: small, with no script and no style sheet."""
    is_stale = has_stale_counts(program)
    counts = None if is_stale else recorded(program)
    rules = rule_figures(program, counts, _NOTEBOOK_RULES)
    card, steps = Card.of(program), program.steps
    if card and program.scorecard:
        shown = {program.scorecard.total, *(item.name for item in card.items)}
        steps = tuple(step for step in steps if step.name not in shown)
    lines = step_lines(program, steps) + abstention_lines(program)
    return render(
        "notebook.html.j2",
        program=program,
        size=Size.of(program),
        card=card,
        card_columns=(0, 5) if is_stale else range(7),  # the bands and points alone
        lines=lines if rules else lines + result_lines(program),
        rules=rules,
        columns=defined_columns(rule_columns(rules)) if rules else {},
        is_stale=is_stale and recorded(program) is not None,
    )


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


def spread(program: Program) -> str | None:
    if len(sizes := [block.n_outcomes for block in program.blocks]) < 2:
        return None
    if min(sizes) == max(sizes):
        return f"Each block has {counted(sizes[0], 'rule')}"
    median = count(statistics.median_low(sizes))
    return f"A block has {count(min(sizes))} to {count(max(sizes))} rules; the median is {median}"


def step_lines(program: Program, steps: Sequence[Step]) -> Lines:
    def described(some: Sequence[Step]) -> Lines:
        return [(name_text(step.name or ""), step_summary(program, step)) for step in some]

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


def abstention_lines(program: Program) -> Lines:
    conditions = (condition_text(program, line.tests) for line in program.abstentions)
    return [("abstain", f"if {shortened(condition)}") for condition in conditions]


def result_lines(program: Program) -> Lines:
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
