"""`rulekit diff`."""

import click

from rulekit.cli import editing
from rulekit.cli.reading import reading_options
from rulekit.cli.terminal import FINDING, UNDECIDED, emit_finding, json_option
from rulekit.table.options import ReadOptions


@click.command("diff")
@click.argument("old")
@click.argument("new")
@editing.closed_option
@editing.labels_only_option
@click.option("--data", metavar="DATA", help="Also count the rows of this table that move.")
@editing.target_option
@editing.budget_option
@json_option
@reading_options
def command(
    old: str,
    new: str,
    closed: bool,
    labels_only: bool,
    data: str | None,
    target: str | None,
    budget: int | None,
    as_json: bool,
    options: ReadOptions,
) -> None:
    """Decide whether two rule files give the same label and probabilities on every possible row.

    If they do not, print the regions that changed, each with an example. The exit status is 0 for
    the same, 1 for different and 3 for undecided.
    """
    from rulekit.audit.diff import diff
    from rulekit.language.parser import read_program

    editing.refuse_without_data(data, target=target)
    found = diff(
        read_program(old),
        read_program(new),
        data,
        closed=closed,
        labels_only=labels_only,
        budget=budget,
        target=target,
        options=options,
    )
    emit_finding(found, as_json)
    if found.verdict != "same":
        raise SystemExit(FINDING if found.verdict == "different" else UNDECIDED)
