"""`rulekit refit`."""

from typing import Any

import click

from rulekit.cli import editing
from rulekit.cli.command import Command, option, options_of, output_option, reading_options
from rulekit.cli.terminal import emit
from rulekit.language.program import Program
from rulekit.learners.options import CUTOFF, LearnOptions
from rulekit.progress import log
from rulekit.wording import counted


@click.command("refit", cls=Command)
@click.argument("rules")
@click.argument("data")
@editing.target_option()
@editing.weight_options()
@option("--points", is_flag=True, help="Estimate a scorecard's points again.")
@output_option
@options_of(LearnOptions, CUTOFF)
@reading_options("engine", "sample")
def command(rules: Program, data: str, points: bool, output: str | None, **given: Any) -> None:
    """Recount each rule on a table, which gives it new probabilities.

    Labels change only with --threshold, --flag or --cost, and a scorecard's points only with
    --points. If the change would break a claim of the file, nothing is written and the exit status
    is 1.
    """
    from rulekit.audit.refit import refit
    from rulekit.language.printer import to_text

    with editing.broken_claim_as_finding():
        after = refit(rules, data, points=points, **given)
    emit(to_text(after), output)
    recounted = after.blocks[: len(rules.blocks)]
    # A policy's estimates keep it in a direction's order; the others are for want of rows.
    ranked = sum(r < after.policy_end for r in after.blocks[-1].approximate) if after.blocks else 0
    estimated = sum(len(block.approximate) for block in recounted) - ranked
    empty = estimated + sum(int((~block.counts.any(axis=1)).sum()) for block in recounted)
    unreached = f"; no row reaches {empty:,} of them" if empty else ""
    if points:
        log.info("estimated the points again")
    log.info("recounted %s%s", counted(rules.n_rules, "rule"), unreached)
    if estimated:
        log.info("the old counts stay, marked ~, on %s", counted(estimated, "such rule"))
    if ranked:
        log.info("the counts are estimates, marked ~, on %s", counted(ranked, "policy rule"))
    if given.keys() & {"threshold", "flag", "costs"} and after.cutoff:
        log.info("a row is flagged if its probability is at least %s", after.cutoff.threshold)
