"""`rulekit refit`."""

import click

from rulekit.cli import editing
from rulekit.cli.learning import (
    cost_option,
    costs_from,
    flag_option,
    positive_option,
    threshold_option,
)
from rulekit.cli.reading import reading_options
from rulekit.cli.terminal import emit, output_option
from rulekit.progress import log
from rulekit.table.options import ReadOptions
from rulekit.wording import counted


@click.command("refit")
@click.argument("rules")
@click.argument("data")
@editing.target_option
@editing.weight_option
@click.option("--points", is_flag=True, help="Estimate a scorecard's points again.")
@positive_option
@threshold_option
@flag_option
@cost_option
@output_option
@reading_options
def command(
    rules: str,
    data: str,
    target: str | None,
    weight: str | None,
    points: bool,
    positive: str | None,
    threshold: str | None,
    flag: str | None,
    costs: tuple[str, ...],
    output: str | None,
    options: ReadOptions,
) -> None:
    """Recount each rule on a table, which gives it new probabilities.

    Labels change only with --threshold, --flag or --cost, and a scorecard's points only with
    --points. If the change would break a claim of the file, nothing is written and the exit status
    is 1.
    """
    from rulekit.audit.refit import refit
    from rulekit.language.parser import read_program
    from rulekit.language.printer import to_text

    before = read_program(rules)
    with editing.broken_claim_as_finding():
        after = refit(
            before,
            data,
            target=target,
            weight=weight,
            costs=costs_from(costs, before.output.classes),
            threshold=threshold,
            flag=flag,
            positive=positive,
            points=points,
            options=options,
        )
    emit(to_text(after), output)
    recounted = after.blocks[: len(before.blocks)]
    # A policy's estimates keep it in a direction's order; the others are for want of rows.
    ranked = sum(r < after.policy_end for r in after.blocks[-1].approximate) if after.blocks else 0
    estimated = sum(len(block.approximate) for block in recounted) - ranked
    empty = estimated + sum(int((~block.counts.any(axis=1)).sum()) for block in recounted)
    unreached = f"; no row reaches {empty:,} of them" if empty else ""
    if points:
        log.info("estimated the points again")
    log.info("recounted %s%s", counted(before.n_rules, "rule"), unreached)
    if estimated:
        log.info("the old counts stay, marked ~, on %s", counted(estimated, "such rule"))
    if ranked:
        log.info("the counts are estimates, marked ~, on %s", counted(ranked, "policy rule"))
    if (threshold or flag or costs) and after.cutoff:
        log.info("a row is flagged if its probability is at least %s", after.cutoff.threshold)
