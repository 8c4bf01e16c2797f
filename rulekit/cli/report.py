"""`rulekit report`."""

from pathlib import Path
from typing import Any

import click

from rulekit.cli import editing
from rulekit.cli.command import Command, option, options_of, output_option, reading_options
from rulekit.cli.terminal import emit
from rulekit.errors import SettingError
from rulekit.language.program import Program
from rulekit.learners.options import LearnOptions
from rulekit.options import COMMON
from rulekit.table.options import ReadOptions


def _rule_files(context: click.Context, _: object, paths: tuple[str, ...]) -> tuple[str, ...]:
    if len(paths) > 2:
        raise SettingError("give one rule file, or an old and a new one; a table goes after --data")
    if len(paths) == 2 and Path(paths[1]).suffix in (".csv", ".tsv", ".parquet", ".xlsx", ".arff"):
        raise SettingError(f"{paths[1]} is a table, not a rule file; write --data before it")
    context.params.update(rules=paths[-1], old=paths[0] if len(paths) == 2 else None)
    return paths


@click.command("report", cls=Command)
@click.argument("paths", nargs=-1, required=True, metavar="[OLD] RULES", callback=_rule_files)
@option("--data", metavar="DATA", help="Rows to measure the model on.")
@editing.target_option()
@editing.weight_options()
@options_of(LearnOptions, "costs", heading=COMMON)
@option("--by", multiple=True, metavar="COL", help="Add figures for each group of the rows.")
@option("--time", metavar="COL", help="Add figures for each month or period of the rows.")
@output_option
@option("--drift", metavar="DATA", heading="Drift", help="Recent rows to check [those of --data].")
@option(
    "--reference",
    metavar="DATA",
    heading="Drift",
    help="Compare them with these [the training rows].",
)
@reading_options("types", needs=["--data", "--drift"])
@options_of(ReadOptions, "engine", "sample", needs=["--data"])
def command(
    rules: Program, old: Program | None, paths: tuple[str, ...], output: str | None, **given: Any
) -> None:
    """Write one HTML page about a model, which needs no network and prints well.

    \b
    rulekit report risk.rules --data this_year.csv -o risk.html
    rulekit report risk.rules --data test.csv --by region --drift march.csv -o risk.html
    rulekit report old.rules new.rules -o changes.html
    """
    from rulekit.report.page import page_for

    name, old_name = Path(paths[-1]).name, Path(paths[0]).name
    emit(page_for(rules, old=old, name=name, old_name=old_name, **given), output)
