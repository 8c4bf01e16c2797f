"""`rulekit diff`."""

from typing import Any

import click

from rulekit.cli import editing
from rulekit.cli.command import Command, json_option, option, reading_options
from rulekit.cli.terminal import FINDING, UNDECIDED, emit_finding
from rulekit.language.program import Program


@click.command("diff", cls=Command)
@click.argument("old")
@click.argument("new")
@editing.labels_only_option
@option("--data", metavar="DATA", help="Also count the rows of this table that move.")
@editing.target_option(needs=["--data"])
@json_option
@editing.closed_option
@editing.budget_option
@reading_options(needs=["--data"])
def command(old: Program, new: Program, as_json: bool, **given: Any) -> None:
    """Decide whether two rule files answer alike on every possible row.

    Labels and probabilities both count. Each region that changed is printed with an example. The
    exit status is 0 for the same, 1 for different and 3 for undecided.
    """
    from rulekit.audit.diff import diff

    found = diff(old, new, **given)
    emit_finding(found, as_json)
    if found.verdict != "same":
        raise SystemExit(FINDING if found.verdict == "different" else UNDECIDED)
