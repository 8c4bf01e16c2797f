"""`rulekit learn`, `learners`, `distill` and `update`."""

from __future__ import annotations

import shlex
import shutil
from typing import TYPE_CHECKING, Any

import click

from rulekit.cli import common
from rulekit.cli.colour import echo_report
from rulekit.cli.command import command, option, options_of
from rulekit.cli.terminal import emit_json, emit_report, emit_rules
from rulekit.language.program import Program
from rulekit.learners.options import LEARNER, LearnOptions
from rulekit.options import COMMON
from rulekit.progress import progress
from rulekit.table.options import ReadOptions
from rulekit.wording import paragraphs, percent

if TYPE_CHECKING:
    from rulekit.learners.recipe import Recipe
    from rulekit.table.training import Training


@command("data")
@common.target
@common.output
@options_of(LearnOptions)
@option("--no-validate", is_flag=True, help="Skip the extra fits that test on unseen rows.")
@option("--json", "as_json", is_flag=True, help="Print the summary as JSON; needs -o.")
@option("--trace", is_flag=True, heading=LEARNER, help="Explain each split and pruning of a tree.")
@common.reading("types", "engine", "bins", "sample")
def learn_command(
    data: str,
    target: str,
    output: str | None,
    trace: bool,
    no_validate: bool,
    as_json: bool,
    options: ReadOptions,
    **given: Any,
) -> None:
    """Learn a rule file from a table.

    \b
    rulekit learn loans.csv --target risk -o risk.rules
    rulekit learn loans.csv --target risk --max-rules 8 --cost bad:good=5
    rulekit learn loans.csv --target risk --flag 10% --monotone debt=up

    The model is fitted on every row. The summary, on standard error, also estimates its quality
    on new rows, by fitting again with some rows held out.
    """
    from rulekit.learners.recipe import Recipe
    from rulekit.learning import fitted, summarised

    recipe = Recipe.of(**given)
    traced = Recipe.of(**given, trace=True) if trace else recipe
    training = recipe.read(data, target, options)
    with progress(f"Learning by {recipe.name}"):
        program = fitted(traced, training)
    try:
        program, summary = summarised(program, recipe, training, validate=not no_validate)
    finally:  # the fit is kept even if its validation is interrupted
        emit_rules(program)
    if as_json:
        emit_json(summary, "-")
        return
    width = min(shutil.get_terminal_size((100, 0)).columns, 140)
    parts = summary.text(width), _both_ways(program, recipe), _changes(program, recipe, training)
    echo_report("\n" + paragraphs(*parts, _what_next(output)), err=True)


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
    from rulekit.learners.decisions.retraining import old_labels
    from rulekit.runtime.scoring import Scorer

    is_moved = old_labels(old, training) != Scorer(program).score(training.table).predictions
    moved = percent(float(np.average(is_moved, weights=training.weights)))
    changes = str(diff(old, program.without_later_steps(), labels_only=True))
    changes = changes.replace("--json", "`rulekit diff --json`")
    return f"Labels, against the old model: {moved} of the training rows change\n{changes}"


def _what_next(saved: str | None) -> str:
    if saved is None or saved == "-":
        return "Add -o FILE to save the rules."
    name = shlex.quote(saved)
    steps = [f"predict {name} DATA", f"report {name} -o report.html", f"export {name} --to sql"]
    return f"Saved {name}. Next:" + "".join(f"\n  rulekit {step}" for step in steps)


@command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--all", "everything", is_flag=True, help="Explain the settings of every learner.")
@common.json
def learners_command(names: tuple[str, ...], everything: bool) -> None:
    """List the learners, or explain the settings of those named."""
    from rulekit.learners.catalogue import Catalogue
    from rulekit.learners.registry import LEARNERS

    emit_report(Catalogue(names or tuple(LEARNERS), bool(names) or everything))


@command("rules", "data")
@option("--learner", type=click.Choice(["rules", "scorecard"]), help="What to make [rules].")
@options_of(LearnOptions, "max_rules", "settings", "seed", heading=COMMON)
@common.weights()
@common.output
@option("--json", "as_json", is_flag=True, help="Print the figures as JSON; needs -o.")
@common.reading()
def distill_command(rules: Program, data: str, as_json: bool, **given: Any) -> None:
    """Fit a short rule list, or a scorecard, to a rule file's probabilities on a table.

    The table needs no labels. A quarter of its rows are held out, and how closely the result
    follows the source on them goes to standard error.
    """
    from rulekit.learners.recipe import Recipe
    from rulekit.learners.teaching.distill import distill

    reading = {name: given.pop(name, None) for name in ("weight", "count", "options")}
    recipe = Recipe.of(**given)
    asked = reading | vars(recipe.settings)
    found = distill(rules, data, learner=recipe.name, seed=recipe.seed, **asked)
    emit_rules(found.program)
    if as_json:
        emit_json(found, "-")
    else:
        click.echo(str(found), err=True)


@command("rules", "data")
@common.labels()
@common.output
@common.reading()
def update_command(rules: Program, data: str, **given: Any) -> None:
    """Add rows to a naive Bayes file.

    The result is what `learn --learner bayes` gives on the old rows and the new together. To
    change the file in place, name it again after -o.
    """
    from rulekit.learners.bayes.learner import update_from

    emit_rules(update_from(rules, data, **given))
