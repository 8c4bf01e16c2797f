"""`rulekit compare`."""

from typing import Any

import click

from rulekit.cli.colour import emit_report
from rulekit.cli.command import (
    Command,
    json_option,
    option,
    options_of,
    output_option,
    reading_options,
)
from rulekit.cli.evaluate import cv_option
from rulekit.learners.options import RETRAINING, LearnOptions


@click.command("compare", cls=Command)
@click.argument("data")
@option("--target", metavar="COL", required=True, help="The column to predict.")
@option(
    "--learner",
    "learners",
    metavar="NAME",
    multiple=True,
    help='A learner, alone or with settings as in "c45 max_depth=3" [seven usual ones].',
)
@cv_option
@option(
    "--metric",
    metavar="NAME",
    help="Rank by auc, log_loss, accuracy, cost, rmse or mae [cost if given; auc for two classes].",
)
@json_option
@output_option
@options_of(LearnOptions, but=["learner", RETRAINING])
@reading_options("types", "engine", "sample")
def command(
    data: str, learners: tuple[str, ...], as_json: bool, output: str | None, **given: Any
) -> None:
    """Run several learners on the same folds, side by side.

    \b
    rulekit compare loans.csv --target risk
    rulekit compare loans.csv --target risk --learner rules,c45,forest --cv 5x2

    --set, --form and --max-rules go to every learner that takes them.
    """
    from rulekit.api import compare

    named = [name for text in learners for name in ([text] if "=" in text else text.split(","))]
    emit_report(compare(data, learners=named or None, **given), as_json, output)
