"""`rulekit update`."""

from typing import Any

import click

from rulekit.cli import editing
from rulekit.cli.command import Command, output_option, reading_options
from rulekit.cli.terminal import emit
from rulekit.language.program import Program


@click.command("update", cls=Command)
@click.argument("rules")
@click.argument("data")
@editing.target_option()
@editing.weight_options()
@output_option
@reading_options()
def command(rules: Program, data: str, output: str | None, **given: Any) -> None:
    """Add rows to a naive Bayes file.

    The result is what `learn --learner bayes` gives on the old rows and the new together. To
    change the file in place, name it again after -o.
    """
    from rulekit.language.printer import to_text
    from rulekit.learners.bayes.learner import update_from

    emit(to_text(update_from(rules, data, **given)), output)
