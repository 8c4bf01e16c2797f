"""`rulekit verify`."""

import click

from rulekit.cli.reading import reading_options
from rulekit.cli.terminal import FINDING, emit_finding, json_option
from rulekit.table.options import ReadOptions


@click.command("verify")
@click.argument("rules")
@click.option(
    "--on",
    "engines",
    metavar="ENGINE",
    multiple=True,
    help="python, sqlite, duckdb, clickhouse, spark or a database URL [python and sqlite].",
)
@click.option("--scorer", metavar="FILE", help="Run this earlier export, not a fresh one.")
@click.option("--data", metavar="DATA", help="Try the rows of this table too.")
@click.option(
    "--rows", type=click.IntRange(min=1), metavar="N", help="Build at most so many witness rows."
)
@json_option
@reading_options
def command(
    rules: str,
    engines: tuple[str, ...],
    scorer: str | None,
    data: str | None,
    rows: int | None,
    as_json: bool,
    options: ReadOptions,
) -> None:
    """Execute the exported scorers, and compare them with the rules.

    The witness rows reach every rule and both sides of every cut, with missing, NaN, unseen and
    look-alike values. Only a temporary table is created in a database. The exit status is 1 on
    a mismatch or a stale scorer.
    """
    from rulekit.audit.verify import verify
    from rulekit.language.parser import read_program

    program = read_program(rules)
    found = verify(program, data, on=engines, scorer=scorer, rows=rows, options=options)
    emit_finding(found, as_json)
    if not found.passed:
        raise SystemExit(FINDING)
