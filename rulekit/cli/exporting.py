"""`rulekit export` and `verify`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from rulekit.cli import common
from rulekit.cli.command import command, option, options_of
from rulekit.cli.terminal import FINDING, emit, emit_report
from rulekit.databases.dialects import NAMES
from rulekit.errors import SettingError
from rulekit.export.options import ExportOptions
from rulekit.export.targets import TARGETS, export, export_files, target_named
from rulekit.files import check_writable
from rulekit.language.program import Program
from rulekit.options import COMMON
from rulekit.progress import log
from rulekit.table.options import CELLS, DATABASES, FILES, RESULT, OutputOptions, ReadOptions


@command("rules")
@option("--to", "target", type=click.Choice(list(TARGETS)), required=True, help="The language.")
@common.output
@options_of(OutputOptions)
@options_of(ExportOptions, "dialect", help=f"One of {', '.join(NAMES)} [sqlite].")
@options_of(ExportOptions, but=[RESULT, "dialect", "query"])
def export_command(rules: Program, target: str, output: str | None, **given: Any) -> None:
    """Write a rule file as a scorer that runs without rulekit.

    \b
    rulekit export risk.rules --to python -o risk.py
    rulekit export risk.rules --to sql --dialect postgres --table loans --keep id --proba
    """
    if output is None or output == "-":
        if output is None and target_named(target).is_binary:
            raise SettingError(f"--to {target} is not text; name a file with -o FILE.{target}")
        emit(export(rules, target, **given))
        return
    files = export_files(rules, target, Path(output), **given)
    for path in files:
        check_writable(path)
    for path, text in files.items():
        emit(text, str(path))
    for path in list(files)[1:]:
        log.info(f"wrote the declarations to {path}")


_OWN_ROWS = ("--table", "--query")
_checked = partial(options_of, OutputOptions, heading=COMMON)
_in_database = partial(options_of, ReadOptions, heading=DATABASES)


@command("rules")
@option(
    "--on",
    metavar="ENGINE",
    multiple=True,
    help="A target of `export`, or for SQL sqlite, duckdb, clickhouse, spark or a database URL "
    "[python and sqlite].",
)
@option("--scorer", metavar="FILE", help="Run this earlier export, not a fresh one.")
@option("--data", metavar="DATA", help="Try the rows of this table too.")
@_checked("emit", help="Check this named number too, beside named text and later steps.")
@_checked("reasons", help="Check this many reasons too.")
@option("--rows", type=int, metavar="N", help="Build at most this many witness rows.")
@common.json
@options_of(ReadOptions, DATABASES)
@_in_database("sample", needs=_OWN_ROWS, help="How many of those rows to score [10,000].")
@option("--all-rows", is_flag=True, heading=DATABASES, help="Score all of those rows.")
@options_of(ReadOptions, "columns", needs=["--data", *_OWN_ROWS])
@options_of(ReadOptions, CELLS, FILES, but=["columns", "types"], needs=["--data"])
def verify_command(rules: Program, **given: Any) -> None:
    """Execute the exported scorers, and compare them with the rules.

    The witness rows reach every rule and both sides of every cut, with missing, NaN, unseen and
    look-alike values. With --on URL and --table or --query, the scorer also runs on those rows,
    in their own types. Only temporary tables are created in a database. The exit status is 1 on
    a mismatch, a stale scorer or a column that does not fit.
    """
    from rulekit.audit.verify import verify

    found = verify(rules, **given)
    emit_report(found, 0 if found.passed else FINDING, has_headings=False)
