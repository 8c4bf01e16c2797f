"""The command line. Each command is the `command` of the module that COMMANDS names."""

import atexit
import gc
import importlib
import os
import sys

import click

from rulekit.cli.terminal import BAD_INPUT, report_to_terminal
from rulekit.errors import RulekitError

COMMANDS = {
    "learn": "learn",
    "predict": "predict",
    "export": "export",
    "show": "show",
    "fmt": "fmt",
    "simplify": "simplify",
    "check": "check",
    "diff": "diff",
    "refit": "refit",
    "update": "update",
    "verify": "verify",
    "evaluate": "evaluate",
    "compare": "compare",
    "report": "report",
    "import": "import_model",
    "distill": "distill",
    "learners": "learners",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{COMMANDS[cmd_name]}").command
        return command

    def invoke(self, ctx: click.Context) -> None:
        # Libraries and large rule files make many objects that stay to the end.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        try:
            with report_to_terminal():
                super().invoke(ctx)
        except RulekitError as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(BAD_INPUT)
        except BrokenPipeError:
            # The reader, such as `head`, has what it wanted. Stop the final flush from failing.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            click.echo(f"error: {place}{error.strerror or error}", err=True)
            ctx.exit(BAD_INPUT)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            ctx.exit(130)


@click.group("rulekit", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rulekit-trees")
def main() -> None:
    """Learn classifiers as short rule files, and run them unchanged in Python and SQL.

    Exit status: 0 fine, 1 a finding, 2 bad input, 3 undecided.
    """
