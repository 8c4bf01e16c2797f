"""`evaluate` and `compare` for Python: from any table to a result."""

from collections.abc import Iterable
from typing import Any

from rulekit.evaluation.comparison import Comparison, Entrant, compare_recipes, entrants
from rulekit.evaluation.evaluations import (
    LearnerEvaluation,
    ModelEvaluation,
    evaluate_program,
    evaluate_recipe,
    judged_rows,
    rows_for,
)
from rulekit.evaluation.folds import Plan
from rulekit.language.program import Program
from rulekit.learners.recipe import Recipe
from rulekit.table.labels import Costs
from rulekit.table.reading import ReadOptions


def evaluate(
    data: Any,
    target: Any,
    *,
    learner: str | None = None,
    cv: int | str | None = None,
    holdout: float | None = None,
    form: str | None = None,
    ignore: Iterable[str] = (),
    nominal: Iterable[str] = (),
    weight: Any = None,
    costs: Costs | None = None,
    seed: int = 0,
    options: ReadOptions | None = None,
    **settings: Any,
) -> LearnerEvaluation:
    """Judge a learner on rows that it was not fitted on.

    `cv` is a number of folds (10 unless given), "loo", or repeats and folds such as "5x2".
    `holdout` is a share of the rows to test on instead. The rest is as for `learn`.
    """
    plan, recipe = Plan.of(cv, holdout), Recipe.of(learner, settings, form, seed)
    roles = {"ignore": ignore, "nominal": nominal, "weight": weight, "costs": costs}
    rows = rows_for([recipe], data, target, options=options, **roles)
    return evaluate_recipe(recipe, rows, plan)


def compare(
    data: Any,
    target: Any,
    learners: Iterable[Entrant] | None = None,
    *,
    cv: int | str | None = None,
    ignore: Iterable[str] = (),
    nominal: Iterable[str] = (),
    weight: Any = None,
    costs: Costs | None = None,
    seed: int = 0,
    options: ReadOptions | None = None,
    **settings: Any,
) -> Comparison:
    """Run learners on the same folds, and test each against the best.

    A learner is a name, a name with settings ("c45 max_depth=3"), or a (name, settings) pair.
    Any other keyword is a setting for every learner that has it.
    """
    plan, recipes = Plan.of(cv), entrants(learners, settings, seed, weight is not None)
    roles = {"ignore": ignore, "nominal": nominal, "weight": weight, "costs": costs}
    rows = rows_for(list(recipes.values()), data, target, options=options, **roles)
    return compare_recipes(recipes, rows, plan)


def evaluate_model(
    program: Program,
    data: Any,
    target: Any = None,
    *,
    weight: Any = None,
    costs: Costs | None = None,
    options: ReadOptions | None = None,
) -> ModelEvaluation:
    """Judge a model on labelled rows. `costs` replace any that its file records."""
    return evaluate_program(program, judged_rows(program, data, target, weight, costs, options))
