"""What the commands that examine or change a rule file share."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import click

from rulekit.cli.command import Decorator, option, options_of
from rulekit.cli.terminal import FINDING
from rulekit.errors import ClaimError
from rulekit.learners.options import WEIGHTS, LearnOptions
from rulekit.options import COMMON

_SEARCH = "The search"

closed_option = option(
    "--closed",
    is_flag=True,
    heading=_SEARCH,
    help="Assume that inputs are never missing and hold known values.",
)
budget_option = option(
    "--budget",
    type=click.IntRange(min=0),
    metavar="STEPS",
    heading=_SEARCH,
    help="How long the search may run.",
)
labels_only_option = option(
    "--labels-only", is_flag=True, help="Only the labels count, and not their probabilities."
)


def target_option(needs: Collection[str] = ()) -> Decorator:
    text = "The column of labels [the output's name]."
    return option("--target", metavar="COL", needs=needs, help=text)


def weight_options(needs: Collection[str] = ()) -> Decorator:
    return options_of(LearnOptions, WEIGHTS, heading=COMMON, needs=needs)


@contextmanager
def broken_claim_as_finding() -> Iterator[None]:
    try:
        yield
    except ClaimError as error:
        click.echo(f"Nothing was written: {error}", err=True)
        raise SystemExit(FINDING) from None
