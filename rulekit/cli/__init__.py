"""The command line. Each command is NAME_command, in the module that COMMANDS gives."""

import atexit
import errno
import gc
import importlib
import os
import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click

from rulekit.cli.terminal import BAD_INPUT, report_to_terminal
from rulekit.databases.urls import HIDDEN, passwords_in
from rulekit.errors import RulekitError

_MODULES = {
    "learning": ("learn", "learners", "distill", "update"),
    "mine": ("mine",),
    "importing": ("import",),
    "editing": ("fmt", "simplify", "refit", "check", "diff"),
    "judging": ("show", "evaluate", "compare", "drift", "report"),
    "predict": ("predict",),
    "exporting": ("export", "verify"),
}
COMMANDS = {name: module for module, names in _MODULES.items() for name in names}
_SECTIONS = {
    "Make a model": ("learning", "mine", "importing"),
    "Edit it": ("editing",),
    "Judge it": ("judging",),
    "Put it to work": ("predict", "exporting"),
}

_PASSWORDS = "rulekit.passwords"


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, modules in _SECTIONS.items():
            names = (name for module in modules for name in _MODULES[module])
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(heading):
                formatter.write_dl([(f"{c.name:8}", c.get_short_help_str(100)) for c in commands])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # A URL in the wrong place would come back in a message, as a file or an extra argument.
        ctx.meta[_PASSWORDS] = [password for word in args for password in passwords_in(word)]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        # Libraries and large rule files make many objects that stay to the end.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        if sys.stdout is None:  # closed by the caller: writing to it must fail, as an OSError
            sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
        try:
            with _leaving_on_signals(), report_to_terminal():
                super().invoke(ctx)
        except click.UsageError as error:
            raise click.UsageError(_censored(ctx, error.format_message()), error.ctx) from None
        except RulekitError as error:
            click.echo(_censored(ctx, f"error: {error}"), err=True)
            ctx.exit(BAD_INPUT)
        except BrokenPipeError:
            _discard_output()  # the reader, such as `head`, has what it wanted
        except OSError as error:
            if error.errno == errno.EBADF:
                _discard_output()
                problem = "standard output is closed; name a file with -o"
            else:
                place = f"{error.filename}: " if error.filename else ""
                problem = f"{place}{error.strerror or error}"
            click.echo(_censored(ctx, f"error: {problem}"), err=True)
            ctx.exit(BAD_INPUT)
        except MemoryError:
            remedy = "use fewer rows or columns, a smaller model or, to learn, --engine duckdb"
            click.echo(f"error: out of memory; {remedy}", err=True)
            ctx.exit(BAD_INPUT)
        except KeyboardInterrupt as interrupt:
            click.echo("interrupted", err=True)
            ctx.exit(128 + next(iter(interrupt.args), signal.SIGINT))


def _discard_output() -> None:
    """Stop the final flush from failing."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def _leaving_on_signals() -> Iterator[None]:
    """Leave on SIGTERM and SIGHUP as on Ctrl-C, so that temporary files are removed."""

    def leave(number: int, frame: object) -> None:
        raise KeyboardInterrupt(number)

    is_main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    numbers = [n for n in numbers if is_main and signal.getsignal(n) == signal.SIG_DFL]  # not nohup
    for number in numbers:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _censored(ctx: click.Context, message: str) -> str:
    for password in ctx.meta[_PASSWORDS]:
        # Only after `:` or `=`, so that a password such as "postgres" spoils no other word.
        message = re.sub(rf"(:|=\s*){re.escape(password)}", rf"\1{HIDDEN}", message)
    return message


@click.group(
    "rulekit",
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="rulekit-trees")
def main() -> None:
    """Learn classifiers as short rule files, and run them unchanged in Python and SQL.

    Exit status: 0 fine, 1 a finding, 2 bad input, 3 undecided.
    """
