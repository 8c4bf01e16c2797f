"""Python's functions: the ways to get a Model, and to judge a learner."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rulekit.learners.options import GRADES, RETRAINING, LearnOptions, Share
from rulekit.model import Model
from rulekit.options import with_keywords

if TYPE_CHECKING:
    from rulekit.evaluation.comparison import Candidate, Comparison
    from rulekit.evaluation.evaluations import LearnerEvaluation
    from rulekit.files import PathLike
    from rulekit.language.values import Label
    from rulekit.table.data import ColumnData, Data
    from rulekit.table.options import ReadOptions

_NOT_COMPARED = ("learner", RETRAINING, GRADES)


@with_keywords(LearnOptions)
def learn(
    data: Data,
    target: ColumnData,
    *,
    validate: bool = False,
    options: ReadOptions | None = None,
    **keywords: object,
) -> Model:
    """Learn a model from every row of a table. `target` is a column's name, or an array.

    With `validate`, it fits again with rows held out, as the command does, and records the figures
    on those rows for the model's report.
    """
    from rulekit.learners.recipe import Recipe
    from rulekit.learning import fitted, summarised

    recipe = Recipe.asked_for(LearnOptions.of(keywords))
    training = recipe.read(data, target, options)
    program = fitted(recipe, training)
    return Model(summarised(program, recipe, training, validate)[0] if validate else program)


@with_keywords(LearnOptions, but=[RETRAINING])
def evaluate(
    data: Data,
    target: ColumnData,
    *,
    cv: int | str | None = None,
    holdout: Share | None = None,
    time: str | None = None,
    by: str | None = None,
    options: ReadOptions | None = None,
    **keywords: object,
) -> LearnerEvaluation:
    """Judge a learner on rows that it was not fitted on.

    `cv` is a number of folds (10 unless given), "loo", or repeats and folds such as "5x2".
    `holdout` is a share of the rows to test on instead. With the column `time`, each fit is on the
    past and is tested on what follows. `by` adds figures for each value of a column or named text.
    """
    from rulekit.evaluation.evaluations import columns_beside, evaluate_recipe
    from rulekit.evaluation.validation import Plan
    from rulekit.learners.recipe import Recipe

    plan = Plan.of(cv, holdout, time)
    recipe = Recipe.asked_for(LearnOptions.of(keywords, but=[RETRAINING]))
    column = None if recipe.strategy.gives_text(by) else by
    rows = recipe.read(data, target, options, columns_beside(time, column))
    return evaluate_recipe(recipe, rows, plan, by)


@with_keywords(LearnOptions, but=_NOT_COMPARED)
def compare(
    data: Data,
    target: ColumnData,
    learners: Iterable[Candidate] | None = None,
    *,
    cv: int | str | None = None,
    metric: str | None = None,
    options: ReadOptions | None = None,
    **keywords: object,
) -> Comparison:
    """Run learners on the same folds, and test each against the best.

    A learner is a name, a name with settings ("c45 max_depth=3"), or a (name, settings) pair.
    `metric` ranks them: auc, log_loss, accuracy or cost, or for regressors rmse or mae. A setting
    given here goes to every learner that has it.
    """
    from rulekit.evaluation.comparison import compare_recipes, recipes_for
    from rulekit.evaluation.validation import Plan

    plan, recipes = Plan.of(cv), recipes_for(learners, LearnOptions.of(keywords, but=_NOT_COMPARED))
    # All read the table alike, but that self-training needs the rows with no label too.
    reader = max(recipes.values(), key=lambda recipe: recipe.self_training is not None)
    return compare_recipes(recipes, reader.read(data, target, options), plan, metric)


def load(path: PathLike) -> Model:
    """Read a rule file. This never runs code."""
    from rulekit.language.parser import read_program

    return Model(read_program(path))


def parse(text: str) -> Model:
    """Read the text of a rule file."""
    from rulekit.language import parser

    return Model(parser.parse(text))


def from_model(
    fitted: object,
    check: Data | bool | None = None,
    *,
    target: str | None = None,
    positive: Label | None = None,
    dialect: str | None = None,
    on: str | None = None,
    special: Mapping[str, Sequence[float | str]] | None = None,
    scale: tuple[float, float, float] | None = None,
    names: Sequence[str] | None = None,
    classes: Sequence[Label] | None = None,
    categories: Mapping[str, Sequence[Label]] | None = None,
    booleans: Iterable[str] = (),
    missing: float | None = None,
    allow_pickle: bool = False,
    options: ReadOptions | None = None,
) -> Model:
    """Convert a fitted scikit-learn, LightGBM, XGBoost or CatBoost model, or its saved file.

    The path of rules written elsewhere serves too. SQL needs its `dialect`, and the URL of a server
    `on` which to check it, unless that is SQLite or DuckDB. A points table may need each input's
    `special` values, and with a `scale` of (points, odds, points to double them) it gives a risk.

    The two are compared on the table `check`, or on generated rows unless `check` is False. A
    difference is an error, and the figures are in the model's `import_report`.
    """
    from rulekit.importers.convert import convert

    program, report = convert(
        fitted,
        check,
        target=None if scale else target,
        positive=None if scale else positive,
        dialect=dialect,
        on=on,
        special=special,
        names=names,
        classes=None if scale else classes,
        categories=categories,
        booleans=booleans,
        missing=missing,
        allow_pickle=allow_pickle,
        options=options,
    )
    if scale:
        from rulekit.learners.scorecard.scaling import stated_card

        program = stated_card(program, scale, target or "y", classes or (0, 1), positive)
    return Model(program, report)
