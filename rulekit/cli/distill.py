"""`rulekit distill`."""

from typing import Any

import click

from rulekit.cli.command import Command, option, options_of, output_option, reading_options
from rulekit.cli.terminal import emit, emit_finding, rule_file_for_json
from rulekit.language.program import Program
from rulekit.learners.options import LearnOptions
from rulekit.options import COMMON
from rulekit.table.options import ReadOptions


@click.command("distill", cls=Command)
@click.argument("rules")
@click.argument("data")
@option("--learner", type=click.Choice(["rules", "scorecard"]), help="What to make [rules].")
@options_of(LearnOptions, "max_rules", "settings", "seed", heading=COMMON)
@output_option
@option("--json", "as_json", is_flag=True, help="Print the figures as JSON; needs -o.")
@reading_options()
def command(
    rules: Program, data: str, output: str | None, as_json: bool, options: ReadOptions, **given: Any
) -> None:
    """Fit a short rule list, or a scorecard, to a rule file's probabilities on a table.

    The table needs no labels. A quarter of its rows are held out, and how closely the result
    follows the source on them goes to standard error.
    """
    from rulekit.language.printer import to_text
    from rulekit.learners.recipe import Recipe
    from rulekit.learners.teaching.distill import distill

    rule_file_for_json(as_json, output)
    recipe = Recipe.of(**given)
    found = distill(
        rules, data, learner=recipe.name, seed=recipe.seed, options=options, **vars(recipe.settings)
    )
    emit(to_text(found.program), output)
    if as_json:
        emit_finding(found, as_json)
    else:
        click.echo(str(found), err=True)
