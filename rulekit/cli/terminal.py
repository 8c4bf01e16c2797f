"""Where a command's results, notices and progress go."""

import json
import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import click

from rulekit.databases.urls import read_address, scheme_of
from rulekit.errors import RulekitError, SettingError
from rulekit.files import check_writable, replacing
from rulekit.progress import Advance, log, show_progress_on

if TYPE_CHECKING:
    from rulekit.language.program import Program

FINDING, BAD_INPUT, UNDECIDED = 1, 2, 3

# The commands whose result may replace their own rule file.
_REWRITING = ("simplify", "refit", "update")
_LEARNING = ("learn", "distill")  # and those that write both rules and a report
_NO_FILES = ("COL", "NAME", "TEXT", "CLASS", "TABLE")  # options whose values are only words


def check_output(context: click.Context) -> None:
    """Refuse a bad -o before the command does any work."""
    output = context.params.get("output")
    if output is None or output == "-":
        if context.params.get("as_json") and context.command.name in _LEARNING:
            raise SettingError("--json takes standard output, so name a file for the rules with -o")
        return
    skipped = {"output", "rules"} if context.command.name in _REWRITING else {"output"}
    skipped |= {
        str(parameter.name)
        for parameter in context.command.params
        if parameter.metavar in _NO_FILES or isinstance(parameter.type, click.Choice)
    }
    for name, value in context.params.items():
        is_read = name not in skipped and isinstance(value, str)
        if is_read and (problem := _overlap(value, Path(output))):
            raise SettingError(f"{output}: this command reads {problem}; name another")
    check_writable(output)


def _overlap(path: str, output: Path) -> str | None:
    with suppress(OSError, ValueError, RulekitError):
        read = Path(read_address(path).path if scheme_of(path) else path)
        is_rows = output.suffix in (".parquet", ".pq") or (not output.suffix and output.exists())
        if path and read.is_dir() and is_rows:
            inside = read.resolve() in output.resolve().parents
            return "that folder, and -o would replace or add to its rows" if inside else None
        status = os.fstat(0) if path == "-" else read.stat()
        if output.is_file() and os.path.samestat(status, output.stat()):
            return "that file, and -o would replace it"
    return None


class Reportable(Protocol):
    """A result that reads well through `str`, and gives plain data for JSON."""

    def to_dict(self) -> Mapping[str, object]: ...


def emit(text: str | bytes, output: str | None = None) -> None:
    """Write to this file, or else to that of -o, or else to standard output."""
    content = text.encode() if isinstance(text, str) else text
    output = click.get_current_context().params.get("output") if output is None else output
    if output is None or output == "-":
        click.echo(content, nl=False)
    else:
        with replacing(output) as stream:
            stream.write(content)


def emit_rules(program: "Program") -> None:
    from rulekit.export.targets import warn_of_rows
    from rulekit.language.printer import to_text

    emit(to_text(program))
    warn_of_rows(program)


def emit_json(report: Reportable, output: str | None = None) -> None:
    emit(json.dumps(report.to_dict(), indent=2, ensure_ascii=False) + "\n", output)


def emit_report(report: Reportable, status: int = 0, has_headings: bool = True) -> None:
    """Write it as --json and -o ask, and leave with the exit status, unless that is 0."""
    from rulekit.cli.colour import echo_report, wants_colour

    asked = click.get_current_context().params
    if asked["as_json"]:
        emit_json(report)
    elif has_headings and wants_colour() and not asked.get("output"):
        echo_report(str(report))
    else:
        emit(f"{report}\n")
    if status:
        raise SystemExit(status)


@contextmanager
def report_to_terminal() -> Iterator[None]:
    handler, level = _Notices(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    show_progress_on(_progress_bar if sys.stderr.isatty() else None)
    try:
        yield
    finally:
        show_progress_on(None)
        log.setLevel(level)
        log.removeHandler(handler)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)


@contextmanager
def _progress_bar(task: str, total: float | None) -> Iterator[Advance]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        identity = bar.add_task(escape(task), total=total)
        yield lambda amount: bar.advance(identity, amount)
