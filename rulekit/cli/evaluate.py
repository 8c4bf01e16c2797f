"""`rulekit evaluate`."""

import inspect
from typing import Any

import click

from rulekit.cli.colour import emit_report
from rulekit.cli.command import (
    Command,
    given_options,
    json_option,
    option,
    options_of,
    output_option,
    reading_options,
)
from rulekit.errors import SettingError
from rulekit.language.program import Program
from rulekit.learners.options import RETRAINING, LearnOptions

cv_option = option(
    "--cv", metavar="FOLDS", help="A number of folds, `loo`, or repeats and folds as in `5x2` [10]."
)


def _rules_and_data(context: click.Context, _: object, paths: tuple[str, ...]) -> None:
    if len(paths) not in (1, 2) or paths[-1].endswith(".rules"):
        raise SettingError("give RULES and DATA to judge a rule file, or DATA to judge a learner")
    context.params.update(rules=paths[0] if len(paths) == 2 else None, data=paths[-1])


@click.command("evaluate", cls=Command)
@click.argument(
    "paths", nargs=-1, metavar="[RULES] DATA", callback=_rules_and_data, expose_value=False
)
@option("--target", metavar="COL", help="The column to predict [a rule file's output].")
@option("--by", metavar="COL", help="Add figures for each group of rows, by this column.")
@cv_option
@option("--holdout", metavar="SHARE", help="Test on this share of the rows, as in 25%.")
@option(
    "--time", metavar="COL", help="Train on the past, and test on what follows, by this column."
)
@options_of(LearnOptions, but=[RETRAINING])
@json_option
@output_option
@reading_options("types", "engine", "sample")
def command(
    rules: Program | None, data: str, as_json: bool, output: str | None, **given: Any
) -> None:
    """Judge a rule file on a table, or a learner on held-out rows.

    \b
    rulekit evaluate risk.rules this_year.csv
    rulekit evaluate loans.csv --target risk --learner c45 --cv 5x2
    rulekit evaluate loans.csv --target risk --time applied_on --by region

    A rule file is judged as it stands, so it takes no option of learning or of holding rows out.
    """
    from rulekit.evaluation.evaluations import evaluate_model

    if rules is None:
        if "target" not in given:
            raise SettingError("name the column to predict, as in --target risk")
        from rulekit.api import evaluate

        emit_report(evaluate(data, **given), as_json, output)
        return
    for name, parameter in given_options(click.get_current_context()).items():
        if name in given and name not in inspect.signature(evaluate_model).parameters:
            raise SettingError(
                f"{parameter.opts[0]} is for judging a learner, but a rule file is judged as it "
                "stands; leave out one or the other"
            )
    emit_report(evaluate_model(rules, data, **given), as_json, output)
