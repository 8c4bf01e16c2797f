"""`rulekit check`."""

import click

from rulekit.cli import editing
from rulekit.cli.reading import reading_options
from rulekit.cli.terminal import FINDING, UNDECIDED, emit_finding, json_option
from rulekit.table.options import ReadOptions


@click.command("check")
@click.argument("rules")
@click.option("--data", metavar="DATA", help="Also see how this table uses the rules.")
@editing.closed_option
@editing.target_option
@editing.weight_option
@editing.budget_option
@json_option
@reading_options
def command(
    rules: str,
    data: str | None,
    closed: bool,
    target: str | None,
    weight: str | None,
    budget: int | None,
    as_json: bool,
    options: ReadOptions,
) -> None:
    """Find rules that can never fire, needless tests and unused inputs.

    With --data, also rules that no row reaches, stale counts and unknown values. The exit status
    is 1 if a rule is dead, and 3 if that is undecided. All else is a note.
    """
    from rulekit.audit.check import check
    from rulekit.language.parser import read_program

    editing.refuse_without_data(data, target=target, weight=weight)
    program = read_program(rules)
    found = check(
        program, data, closed=closed, budget=budget, target=target, weight=weight, options=options
    )
    emit_finding(found, as_json)
    if found.dead or found.undecided:
        raise SystemExit(FINDING if found.dead else UNDECIDED)
