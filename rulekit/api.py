"""The ways to get a Model."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from rulekit.files import PathLike
from rulekit.model import Model

if TYPE_CHECKING:
    from rulekit.table.options import ReadOptions


def learn(
    data: Any,
    target: Any,
    *,
    learner: str | None = None,
    form: str | None = None,
    ignore: Iterable[str] = (),
    nominal: Iterable[str] = (),
    weight: Any = None,
    costs: Mapping[tuple[Any, Any], float] | None = None,
    seed: int = 0,
    options: "ReadOptions | None" = None,
    **settings: Any,
) -> Model:
    """Learn a model from a table.

    `target` and `weight` are each a column's name, or an array. `costs` maps (actual, predicted)
    to the cost of that error. `unlabelled="self-train"` learns from rows without a label too. Any
    other keyword is a setting of the learner.
    """
    from rulekit.learners.recipe import Recipe
    from rulekit.table.reading import read_training

    recipe = Recipe.of(learner, settings, form, seed)
    training = read_training(
        data,
        target,
        ignore=ignore,
        nominal=nominal,
        weight=weight,
        costs=costs,
        regression=recipe.is_regression,
        unlabelled=recipe.self_training is not None,
        seed=seed,
        options=options,
    )
    return Model(recipe.fit(training))


def load(path: PathLike) -> Model:
    """Read a rule file. This never runs code."""
    from rulekit.language.parser import read_program

    return Model(read_program(path))


def parse(text: str) -> Model:
    """Read the text of a rule file."""
    from rulekit.language import parser

    return Model(parser.parse(text))


def from_model(fitted: Any, check: Any = None, **options: Any) -> Model:
    """Convert a fitted scikit-learn, LightGBM or XGBoost model, or a booster's saved file.

    With a table as `check`, compare the two on it: a difference is an error, and the figures are
    in the model's `import_report`.
    """
    from rulekit.importers.convert import convert

    return Model(*convert(fitted, check, **options))
