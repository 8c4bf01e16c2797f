"""`rulekit show`, `evaluate`, `compare`, `drift` and `report`: how good a model is."""

import inspect
from functools import partial
from pathlib import Path
from typing import Any

import click

from rulekit.cli import common
from rulekit.cli.colour import coloured_rules, echo_report, wants_colour
from rulekit.cli.command import command, given_options, option, options_of
from rulekit.cli.terminal import FINDING, emit, emit_report
from rulekit.errors import SettingError
from rulekit.language.program import Program
from rulekit.learners.options import GRADES, RETRAINING, LearnOptions
from rulekit.options import COMMON
from rulekit.table.options import DATABASES, ReadOptions


@command("rules")
@option("--all", "everything", is_flag=True, help="Print a large ensemble in full.")
@option("--block", metavar="NAME", help="Only this block of an ensemble.")
@option("--dot", is_flag=True, help="Print the tree for Graphviz: `| dot -Tsvg`.")
@option(
    "--colour/--no-colour",
    "--color/--no-color",
    default=None,
    help="Force colour on or off [on in a terminal].",
)
def show_command(
    rules: Program, everything: bool, block: str | None, dot: bool, colour: bool | None
) -> None:
    """Print a rule file in colour, or a summary of a large ensemble."""
    from rulekit.language.printer import step_text, to_text
    from rulekit.report.overview import is_too_long_to_read, overview_text
    from rulekit.report.tree import block_named, to_dot

    colour = wants_colour() if colour is None else colour
    if dot:
        emit(to_dot(rules, block))
    elif block is None and not everything and is_too_long_to_read(rules):
        hint = "--all prints the whole file"
        if any(step.name for step in rules.blocks):
            hint += ", and --block NAME one block"
        echo_report(f"{overview_text(rules)}\n\n{hint}.", colour=colour)
    else:
        text = to_text(rules) if block is None else step_text(rules, block_named(rules, block))
        emit(coloured_rules(text) if colour else text)


cv_option = option(
    "--cv", metavar="FOLDS", help="A number of folds, `loo`, or repeats and folds as in `5x2` [10]."
)


def _rules_and_data(context: click.Context, _: object, paths: tuple[str, ...]) -> None:
    if len(paths) not in (1, 2) or paths[-1].endswith(".rules"):
        raise SettingError("give RULES and DATA to judge a rule file, or DATA to judge a learner")
    context.params.update(rules=paths[0] if len(paths) == 2 else None, data=paths[-1])


@command()
@click.argument(
    "paths", nargs=-1, metavar="[RULES] DATA", callback=_rules_and_data, expose_value=False
)
@option("--target", metavar="COL", help="The column to predict [a rule file's output].")
@option("--by", metavar="COL", help="Add figures for each value of this column or named text.")
@cv_option
@option("--holdout", metavar="SHARE", help="Test on this share of the rows, as in 25%.")
@option(
    "--time", metavar="COL", help="Train on the past, and test on what follows, by this column."
)
@options_of(LearnOptions, but=[RETRAINING])
@common.json
@common.output
@common.reading("types", "engine", "sample")
def evaluate_command(rules: Program | None, data: str, **given: Any) -> None:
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

        emit_report(evaluate(data, **given))
        return
    for name, parameter in given_options(click.get_current_context()).items():
        if name in given and name not in inspect.signature(evaluate_model).parameters:
            raise SettingError(
                f"{parameter.opts[0]} is for judging a learner, but a rule file is judged as it "
                "stands; leave out one or the other"
            )
    emit_report(evaluate_model(rules, data, **given))


@command("data")
@common.target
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
@common.json
@common.output
@options_of(LearnOptions, but=["learner", RETRAINING, GRADES])
@common.reading("types", "engine", "sample")
def compare_command(data: str, learners: tuple[str, ...], **given: Any) -> None:
    """Run several learners on the same folds, side by side.

    \b
    rulekit compare loans.csv --target risk
    rulekit compare loans.csv --target risk --learner rules,c45,forest --cv 5x2

    --set, --form and --max-rules go to every learner that takes them.
    """
    from rulekit.api import compare

    named = [name for text in learners for name in ([text] if "=" in text else text.split(","))]
    emit_report(compare(data, learners=named or None, **given))


@command("rules", "data")
@option("--reference", metavar="DATA", help="Compare with this table [the training rows].")
@option("--by", metavar="COL", help="Add a line for each month or value of a column or named text.")
@option("--target", metavar="COL", help="The column of labels [the output's, if it is there].")
@common.weights()
@option("--limit", type=float, metavar="PSI", help="A PSI of this or more is a breach [0.1].")
@common.json
@common.output
@common.reading("types")
@option("--reference-table", metavar="NAME", heading=DATABASES, help="The table to compare with.")
def drift_command(rules: Program, data: str, **given: Any) -> None:
    """See whether new rows are like those that a model was learned from.

    \b
    rulekit drift risk.rules this_month.csv
    rulekit drift risk.rules this_year.csv --by applied_on

    It needs no labels. The exit status is 1 if there is a breach.
    """
    from rulekit.monitoring.drift import drift

    found = drift(rules, data, **given)
    emit_report(found, FINDING if found.breach else 0)


_drift = partial(option, metavar="DATA", heading="Drift")


def _rule_files(context: click.Context, _: object, paths: tuple[str, ...]) -> tuple[str, ...]:
    if len(paths) > 2:
        raise SettingError("give one rule file, or an old and a new one; a table goes after --data")
    if len(paths) == 2 and Path(paths[1]).suffix in (".csv", ".tsv", ".parquet", ".xlsx", ".arff"):
        raise SettingError(f"{paths[1]} is a table, not a rule file; write --data before it")
    context.params.update(rules=paths[-1], old=paths[0] if len(paths) == 2 else None)
    return paths


@command()
@click.argument("paths", nargs=-1, required=True, metavar="[OLD] RULES", callback=_rule_files)
@option("--data", metavar="DATA", help="Rows to measure the model on.")
@common.labels()
@options_of(LearnOptions, "costs", heading=COMMON)
@option("--by", multiple=True, metavar="COL", help="Add figures for each group of the rows.")
@option("--time", metavar="COL", help="Add figures for each month or period of the rows.")
@common.output
@_drift("--drift", help="Recent rows to check [those of --data].")
@_drift("--reference", help="Compare them with these [the training rows].")
@common.reading("types", needs=["--data", "--drift"])
@options_of(ReadOptions, "engine", "sample", needs=["--data"])
def report_command(
    rules: Program, old: Program | None, paths: tuple[str, ...], **given: Any
) -> None:
    """Write one HTML page about a model, which needs no network and prints well.

    \b
    rulekit report risk.rules --data this_year.csv -o risk.html
    rulekit report risk.rules --data test.csv --by region --drift march.csv -o risk.html
    rulekit report old.rules new.rules -o changes.html
    """
    from rulekit.report.page import page_for

    name, old_name = Path(paths[-1]).name, Path(paths[0]).name
    emit(page_for(rules, old=old, name=name, old_name=old_name, **given))
