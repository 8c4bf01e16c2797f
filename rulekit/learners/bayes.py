"""Naive Bayes: fit it, and add rows to a fitted one."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rulekit.errors import DataError, SettingError
from rulekit.language.program import Program
from rulekit.learners.bayes_scorecard import BayesSettings, read_scorecard, scorecard
from rulekit.learners.bayes_statistics import Bins, Statistics, count, merged, with_sorted_classes
from rulekit.learners.registry import Learner
from rulekit.progress import log
from rulekit.table.training import Training

if TYPE_CHECKING:
    from rulekit.table.options import ReadOptions


def fit_bayes(training: Training, settings: BayesSettings, seed: int) -> Program:
    return scorecard(count(training, settings.discretise), settings)


def update(program: Program, training: Training) -> Program:
    """The scorecard of its own rows and these, which may bring new values and new classes.

    `training` has a column for each input, and the program's classes before any others.
    """
    return _updated(*_statistics_of(program), training)


def update_from(
    program: Program,
    data: Any,
    *,
    target: Any = None,
    weight: Any = None,
    options: "ReadOptions | None" = None,
) -> Program:
    """`update`, with the rows of any table."""
    from rulekit.table.reading import read_labelled

    statistics, settings = _statistics_of(program)
    names = [item.name for item in program.inputs]
    training = read_labelled(
        data, program, target=target, weight=weight, options=options, used=names, new_classes=True
    )
    return _updated(statistics, settings, training)


def _statistics_of(program: Program) -> tuple[Statistics, BayesSettings]:
    found = read_scorecard(program)
    if found is None:
        raise SettingError(
            "only a naive Bayes file, as the learner bayes wrote it, can take new rows, and this "
            "is another model or has been edited; learn it again, or use `rulekit refit`"
        )
    return found


def _updated(old: Statistics, settings: BayesSettings, training: Training) -> Program:
    known, classes = old.output.classes or (), training.output.classes or ()
    columns = training.table.by_name
    if classes[: len(known)] != known or any(item.name not in columns for item in old.inputs):
        raise DataError("new rows need every input of the model, and its classes in its order")
    pairs = zip(old.inputs, old.columns)
    cuts = {item.name: column.cuts for item, column in pairs if isinstance(column, Bins)}
    if cuts:
        log.info("The intervals stay as they were first cut; learn again to cut them afresh.")
    table = replace(training.table, columns=tuple(columns[item.name] for item in old.inputs))
    output = replace(old.output, classes=classes)
    rows = replace(training, table=table, output=output, declared=old.inputs)
    both = merged(old, count(rows, cuts=cuts))
    log.info(f"{old.class_weights.sum():,.12g} rows before, {both.class_weights.sum():,.12g} now.")
    return scorecard(both if classes == known else with_sorted_classes(both), settings)


LEARNER = Learner("Naive Bayes, as a scorecard that can take new rows", BayesSettings, fit_bayes)
