"""`rulekit simplify`."""

from typing import Any

import click

from rulekit.cli import editing
from rulekit.cli.command import Command, option, output_option, reading_options
from rulekit.cli.terminal import emit
from rulekit.language.program import Program
from rulekit.progress import log
from rulekit.wording import counted


@click.command("simplify", cls=Command)
@click.argument("rules")
@editing.labels_only_option
@option("--data", metavar="DATA", help="Recount the new rules on this table.")
@editing.target_option(needs=["--data"])
@editing.weight_options(needs=["--data"])
@output_option
@editing.closed_option
@editing.budget_option
@reading_options("engine", "sample", needs=["--data"])
def command(rules: Program, labels_only: bool, output: str | None, **given: Any) -> None:
    """Shorten a rule file without changing its label or probabilities on any row.

    A rule with a name or a comment keeps them, and is not merged away. Counts that cannot be
    derived exactly are marked with ~, unless --data recounts them.
    """
    from rulekit.audit.refit import simplify_and_refit
    from rulekit.language.printer import to_text

    with editing.broken_claim_as_finding():
        after = simplify_and_refit(rules, labels_only=labels_only, **given)
    emit(to_text(after), output)
    for when, program in ("before:", rules), ("after: ", after):
        size = counted(program.n_rules, "rule"), counted(program.n_conditions, "condition")
        log.info("%s %s, %s", when, *size)
    if after.n_conditions > rules.n_conditions:
        log.info("a flat list repeats the tests that nested rules share")
    if not labels_only and after.n_rules == rules.n_rules and _repeats_a_label(after):
        log.info("rules with different probabilities stay apart; --labels-only may merge them")
    if estimates := sum(rule.approximate for block in after.blocks for rule in block.rules):
        log.info("counts are approximate (~) on %s; --data recounts", counted(estimates, "rule"))


def _repeats_a_label(program: Program) -> bool:
    block = program.direct_block
    has_risks = block is not None and block.counts.any()
    return bool(has_risks and 0 < program.output.n_classes < program.n_rules)
