"""`rulekit drift`."""

from typing import Any

import click

from rulekit.cli.colour import emit_report
from rulekit.cli.command import Command, json_option, option, output_option, reading_options
from rulekit.cli.terminal import FINDING
from rulekit.language.program import Program
from rulekit.table.options import DATABASES


@click.command("drift", cls=Command)
@click.argument("rules")
@click.argument("data")
@option("--reference", metavar="DATA", help="Compare with this table [the training rows].")
@option("--by", metavar="COL", help="Add a line for each month, or each value, of this column.")
@option("--target", metavar="COL", help="The column of labels [the output's, if it is there].")
@option("--limit", type=float, metavar="PSI", help="A PSI of this or more is a breach [0.1].")
@json_option
@output_option
@reading_options("types")
@option("--reference-table", metavar="NAME", heading=DATABASES, help="The table to compare with.")
def command(rules: Program, data: str, as_json: bool, output: str | None, **given: Any) -> None:
    """See whether new rows are like those that a model was learned from.

    \b
    rulekit drift risk.rules this_month.csv
    rulekit drift risk.rules this_year.csv --by applied_on

    It needs no labels. The exit status is 1 if there is a breach.
    """
    from rulekit.monitoring.drift import drift

    found = drift(rules, data, **given)
    emit_report(found, as_json, output)
    if found.breach:
        raise SystemExit(FINDING)
