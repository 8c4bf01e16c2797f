"""`rulekit fmt`, `simplify`, `refit`, `check` and `diff`: editing a rule file safely."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import click

from rulekit.cli import common
from rulekit.cli.command import command, option, options_of
from rulekit.cli.terminal import FINDING, UNDECIDED, emit_report, emit_rules
from rulekit.errors import ClaimError
from rulekit.files import write_text
from rulekit.language.program import Program
from rulekit.learners.options import CUTOFF, GRADES, LearnOptions
from rulekit.options import COMMON
from rulekit.progress import log
from rulekit.wording import counted, percent

_STATUS = {"fine": 0, "same": 0, "undecided": UNDECIDED}

_search = partial(option, heading="The search")
closed_option = _search(
    "--closed", is_flag=True, help="Assume that inputs are never missing and hold known values."
)
budget_option = _search(
    "--budget", type=click.IntRange(min=0), metavar="STEPS", help="How long the search may run."
)
labels_only_option = option(
    "--labels-only", is_flag=True, help="Only the labels count, and not their probabilities."
)


@contextmanager
def broken_claim_as_finding() -> Iterator[None]:
    try:
        yield
    except ClaimError as error:
        click.echo(f"Nothing was written: {error}", err=True)
        raise SystemExit(FINDING) from None


@command()
@click.argument("paths", metavar="RULES...", nargs=-1, required=True)
@click.option("--check", is_flag=True, help="Change nothing; exit 1 if a file would change.")
def fmt_command(paths: tuple[str, ...], check: bool) -> None:
    """Lay out rule files in the standard way, in place, keeping their comments."""
    from rulekit.language.parser import parse, read_source
    from rulekit.language.printer import to_text

    changed = False
    for path in paths:
        source = read_source(path)
        text = to_text(parse(source, path))
        if text != source:
            changed = True
            if not check:
                write_text(path, text)
            log.info("%s: %s", path, "would be reformatted" if check else "reformatted")
    if check and changed:
        raise SystemExit(FINDING)


@command("rules")
@labels_only_option
@option("--data", metavar="DATA", help="Recount the new rules on this table.")
@common.labels(needs=["--data"])
@common.output
@closed_option
@budget_option
@common.reading("engine", "sample", needs=["--data"])
def simplify_command(rules: Program, labels_only: bool, **given: Any) -> None:
    """Shorten a rule file without changing its label or probabilities on any row.

    A rule with a name or a comment keeps them, and is not merged away. Counts that cannot be
    derived exactly are marked with ~, unless --data recounts them.
    """
    from rulekit.audit.refit import simplify_and_refit

    with broken_claim_as_finding():
        after = simplify_and_refit(rules, labels_only=labels_only, **given)
    emit_rules(after)
    for when, program in ("before:", rules), ("after: ", after):
        size = counted(program.n_rules, "rule"), counted(program.n_conditions, "condition")
        log.info("%s %s, %s", when, *size)
    if after.n_conditions > rules.n_conditions:
        log.info("a flat list repeats the tests that nested rules share")
    has_risks = after.direct_block is not None and after.direct_block.counts.any()
    repeats_a_label = 0 < after.output.n_classes < after.n_rules
    if has_risks and repeats_a_label and not labels_only and after.n_rules == rules.n_rules:
        log.info("rules with different probabilities stay apart; --labels-only may merge them")
    if estimates := sum(rule.approximate for block in after.blocks for rule in block.rules):
        log.info("counts are approximate (~) on %s; --data recounts", counted(estimates, "rule"))


@command("rules", "[data]")
@common.labels()
@option("--points", is_flag=True, help="Estimate a scorecard's points again.")
@common.output
@options_of(LearnOptions, CUTOFF, GRADES)
@common.reading("engine", "sample")
def refit_command(rules: Program, data: str | None, points: bool, **given: Any) -> None:
    """Recount each rule on a table, which gives it new probabilities.

    Labels change only with --threshold, --flag or --cost, and a scorecard's points only with
    --points. With no DATA, --threshold or --cost moves the cut-off, --grades writes grades, and
    nothing is recounted. If the change would break a claim of the file, nothing is written and the
    exit status is 1.
    """
    from rulekit.audit.refit import refit

    with broken_claim_as_finding():
        after = refit(rules, data, points=points, **given)
    emit_rules(after)
    if points:
        log.info("estimated the points again")
    if data is not None:
        _log_counts(rules, after)
    if after.calibration and data is not None:
        log.info("moved the odds, for a mean risk of %s", percent(after.calibration.rate))
    if given.keys() & {"threshold", "flag", "costs"} and after.cutoff:
        log.info("a row is flagged if its probability is at least %s", after.cutoff.threshold)


def _log_counts(rules: Program, after: Program) -> None:
    recounted = after.blocks[: len(rules.blocks)]
    # A policy's estimates keep it in a direction's order; the others are for want of rows.
    ranked = sum(r < after.policy_end for r in after.blocks[-1].approximate) if after.blocks else 0
    estimated = sum(len(block.approximate) for block in recounted) - ranked
    empty = estimated + sum(int((~block.counts.any(axis=1)).sum()) for block in recounted)
    unreached = f"; no row reaches {empty:,} of them" if empty else ""
    log.info("recounted %s%s", counted(rules.n_rules, "rule"), unreached)
    if estimated:
        log.info("the old counts stay, marked ~, on %s", counted(estimated, "such rule"))
    if ranked:
        log.info("the counts are estimates, marked ~, on %s", counted(ranked, "policy rule"))


@command("rules")
@options_of(
    LearnOptions,
    "monotone",
    heading=COMMON,
    help="Prove that the risk only rises, or only falls, as an input rises.",
)
@option("--require", metavar="RULE", multiple=True, help="Prove this, as in 'if age < 21 then 0'.")
@option("--data", metavar="DATA", help="Also see how this table uses the rules.")
@common.labels(needs=["--data"])
@common.json
@closed_option
@budget_option
@common.reading(needs=["--data"])
def check_command(rules: Program, **given: Any) -> None:
    """Prove claims, and find dead rules, needless tests and unused inputs.

    The claims are those in the file, and those of --monotone and --require. With --data, it also
    finds rules that no row reaches, stale counts and unknown values. The exit status is 1 if a
    claim is broken or a rule is dead, and 3 if that is undecided. All else is a note.
    """
    from rulekit.audit.check import check

    found = check(rules, **given)
    emit_report(found, _STATUS.get(found.verdict, FINDING), has_headings=False)


@command("old", "new")
@labels_only_option
@option("--data", metavar="DATA", help="Also count the rows of this table that move.")
@common.labels(needs=["--data"])
@common.json
@closed_option
@budget_option
@common.reading(needs=["--data"])
def diff_command(old: Program, new: Program, **given: Any) -> None:
    """Decide whether two rule files answer alike on every possible row.

    Labels and probabilities both count. Each region that changed is printed with an example. The
    exit status is 0 for the same, 1 for different and 3 for undecided.
    """
    from rulekit.audit.diff import diff

    found = diff(old, new, **given)
    emit_report(found, _STATUS.get(found.verdict, FINDING), has_headings=False)
