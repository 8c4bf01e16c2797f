"""`rulekit export`."""

from pathlib import Path
from typing import Any

import click

from rulekit.cli.command import Command, option, options_of, output_option
from rulekit.cli.terminal import emit
from rulekit.export.options import ExportOptions
from rulekit.export.targets import TARGETS, export, export_files
from rulekit.files import check_writable
from rulekit.language.program import Program
from rulekit.progress import log


@click.command("export", cls=Command)
@click.argument("rules")
@option("--to", "target", type=click.Choice(list(TARGETS)), required=True, help="The language.")
@output_option
@options_of(ExportOptions, but=["query"])
def command(rules: Program, target: str, output: str | None, **given: Any) -> None:
    """Write a rule file as a scorer that runs without rulekit.

    \b
    rulekit export risk.rules --to python -o risk.py
    rulekit export risk.rules --to sql --dialect postgres --table loans --keep id --proba
    """
    if output is None or output == "-":
        emit(export(rules, target, **given))
        return
    files = export_files(rules, target, Path(output), **given)
    for path in files:
        check_writable(path)
    for path, text in files.items():
        emit(text, str(path))
    for path in list(files)[1:]:
        log.info(f"wrote the declarations to {path}")
