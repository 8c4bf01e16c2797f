from __future__ import annotations

import shlex
import shutil
from typing import TYPE_CHECKING

import click

from rulekit.cli.colour import echo_report
from rulekit.cli.learning import Task, learner_option, task_options
from rulekit.cli.terminal import emit, emit_finding, output_option
from rulekit.errors import SettingError
from rulekit.progress import progress
from rulekit.wording import paragraphs, percent

if TYPE_CHECKING:
    from rulekit.language.program import Program
    from rulekit.learners.recipe import Recipe
    from rulekit.table.training import Training


@click.command("learn")
@click.argument("data")
@learner_option
@output_option
@click.option("--from", "start", metavar="OLD", help="Stay close to this earlier rule file.")
@click.option("--max-moved", metavar="SHARE", help="With --from: change at most so many labels.")
@click.option("--trace", is_flag=True, help="Explain each split and each pruning of a tree.")
@click.option("--no-validate", is_flag=True, help="Skip the extra fits that test on unseen rows.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON; needs -o.")
@task_options
def command(
    data: str,
    task: Task,
    learner: str | None,
    output: str | None,
    start: str | None,
    max_moved: str | None,
    trace: bool,
    no_validate: bool,
    as_json: bool,
) -> None:
    """Learn a rule file from a table.

    \b
    rulekit learn loans.csv --target risk -o risk.rules
    rulekit learn loans.csv --target risk --max-rules 8 --cost bad:good=5
    rulekit learn loans.csv --target risk --flag 10% --monotone debt=up

    The model is fitted on every row. The summary, on standard error, also estimates its quality
    on new rows, by fitting again with some rows held out.
    """
    from rulekit.api import fitted
    from rulekit.evaluation.summary import summarise
    from rulekit.export.targets import warn_of_rows
    from rulekit.language.printer import to_text
    from rulekit.learners.records.provenance import with_held_out

    saved = None if output == "-" else output
    if as_json and saved is None:
        raise SettingError("--json takes standard output, so name a file for the rules with -o")
    recipe = task.recipe(learner, start, max_moved)
    traced = task.recipe(learner, start, max_moved, trace=True) if trace else recipe
    training = task.training(data, recipe)
    with progress(f"Learning by {recipe.name}"):
        program = fitted(traced, training)
    try:
        summary = summarise(program, recipe, training, validate=not no_validate)
        if figures := summary.recorded():
            program = with_held_out(program, figures)
    finally:  # the fit is kept even if its validation is interrupted
        emit(to_text(program), output)
    warn_of_rows(program)
    if as_json:
        emit_finding(summary, as_json)
        return
    width = min(shutil.get_terminal_size((100, 0)).columns, 140)
    parts = summary.text(width), _both_ways(program, recipe), _changes(program, recipe, training)
    echo_report("\n" + paragraphs(*parts, _what_next(saved)), err=True)


def _both_ways(program: Program, recipe: Recipe) -> str | None:
    from rulekit.audit.claims import reversal

    if recipe.goal.monotone or not recipe.learner.takes_goals:
        return None
    if (found := reversal(program)) is None:
        return None
    option = shlex.quote(f"{found.name}=up")
    return f"{found}\nTo keep one direction, learn with --monotone {option}, or down."


def _changes(program: Program, recipe: Recipe, training: Training) -> str | None:
    if (old := recipe.goal.start) is None:
        return None
    import numpy as np

    from rulekit.audit.diff import diff
    from rulekit.learners.decisions.policy import old_labels
    from rulekit.runtime.scoring import Scorer

    is_moved = old_labels(old, training) != Scorer(program).score(training.table).predictions
    moved = percent(float(np.average(is_moved, weights=training.weights)))
    changes = str(diff(old, program, labels_only=True)).replace("--json", "`rulekit diff --json`")
    return f"Labels, against the old model: {moved} of the training rows change\n{changes}"


def _what_next(saved: str | None) -> str:
    if saved is None:
        return "Add -o FILE to save the rules."
    name = shlex.quote(saved)
    steps = [f"predict {name} DATA", f"report {name} -o report.html", f"export {name} --to sql"]
    return f"Saved {name}. Next:" + "".join(f"\n  rulekit {step}" for step in steps)
