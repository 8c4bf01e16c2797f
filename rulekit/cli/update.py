"""`rulekit update`."""

import click

from rulekit.cli.editing import target_option, weight_option
from rulekit.cli.reading import reading_options
from rulekit.cli.terminal import emit, output_option
from rulekit.table.options import ReadOptions


@click.command("update")
@click.argument("rules")
@click.argument("data")
@target_option
@weight_option
@output_option
@reading_options
def command(
    rules: str,
    data: str,
    target: str | None,
    weight: str | None,
    output: str | None,
    options: ReadOptions,
) -> None:
    """Add rows to a naive Bayes file.

    The result is what `learn --learner bayes` gives on the old rows and the new together. To
    change the file in place, name it again after -o.
    """
    from rulekit.language.parser import read_program
    from rulekit.language.printer import to_text
    from rulekit.learners.bayes.learner import update_from

    program = update_from(read_program(rules), data, target=target, weight=weight, options=options)
    emit(to_text(program), output)
