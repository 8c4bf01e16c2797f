"""`rulekit distill`."""

import click

from rulekit.cli.learning import Task
from rulekit.cli.reading import reading_options
from rulekit.cli.terminal import emit, emit_finding, json_option, output_option
from rulekit.errors import SettingError
from rulekit.table.options import ReadOptions


@click.command("distill")
@click.argument("rules")
@click.argument("data")
@click.option(
    "--learner",
    type=click.Choice(["rules", "scorecard"]),
    default="rules",
    help="What to make: a rule list, by default, or a scorecard.",
)
@click.option("--max-rules", type=int, metavar="N", help="At most N rules, `else` included.")
@click.option(
    "--set", "settings", metavar="KEY=VALUE", multiple=True, help="A setting of the learner."
)
@click.option("--seed", type=int, default=0, metavar="N", help="Fixes every random choice [0].")
@output_option
@json_option
@reading_options
def command(
    rules: str,
    data: str,
    learner: str,
    max_rules: int | None,
    settings: tuple[str, ...],
    seed: int,
    output: str | None,
    as_json: bool,
    options: ReadOptions,
) -> None:
    """Fit a short rule list, or a scorecard, to a rule file's probabilities on a table.

    The table needs no labels. A quarter of its rows are held out, and how closely the result
    follows the source on them goes to standard error.
    """
    from rulekit.language.parser import read_program
    from rulekit.language.printer import to_text
    from rulekit.learners.teaching.distill import distill

    if as_json and output in (None, "-"):
        raise SettingError("--json takes standard output, so name a file for the rules with -o")
    recipe = Task(options, settings=settings, max_rules=max_rules, seed=seed).recipe(learner)
    found = distill(
        read_program(rules),
        data,
        learner=learner,
        seed=seed,
        options=options,
        **vars(recipe.settings),
    )
    emit(to_text(found.program), output)
    if as_json:
        emit_finding(found, as_json)
    else:
        click.echo(str(found), err=True)
