"""`rulekit check`."""

from typing import Any

import click

from rulekit.cli import editing
from rulekit.cli.command import Command, json_option, option, options_of, reading_options
from rulekit.cli.terminal import FINDING, UNDECIDED, emit_finding
from rulekit.language.program import Program
from rulekit.learners.options import LearnOptions
from rulekit.options import COMMON


@click.command("check", cls=Command)
@click.argument("rules")
@options_of(
    LearnOptions,
    "monotone",
    heading=COMMON,
    help="Prove that the risk only rises, or only falls, as an input rises.",
)
@option("--require", metavar="RULE", multiple=True, help="Prove this, as in 'if age < 21 then 0'.")
@option("--data", metavar="DATA", help="Also see how this table uses the rules.")
@editing.target_option(needs=["--data"])
@editing.weight_options(needs=["--data"])
@json_option
@editing.closed_option
@editing.budget_option
@reading_options(needs=["--data"])
def command(rules: Program, as_json: bool, **given: Any) -> None:
    """Prove claims, and find dead rules, needless tests and unused inputs.

    The claims are those in the file, and those of --monotone and --require. With --data, it also
    finds rules that no row reaches, stale counts and unknown values. The exit status is 1 if a
    claim is broken or a rule is dead, and 3 if that is undecided. All else is a note.
    """
    from rulekit.audit.check import check

    found = check(rules, **given)
    emit_finding(found, as_json)
    if found.verdict != "fine":
        raise SystemExit(UNDECIDED if found.verdict == "undecided" else FINDING)
