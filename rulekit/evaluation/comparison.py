"""Several learners on the same folds."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from rulekit.errors import SettingError, suggestion
from rulekit.evaluation import significance
from rulekit.evaluation.evaluations import LearnerEvaluation, evaluate_recipe
from rulekit.evaluation.folds import Plan
from rulekit.evaluation.layout import count, counted, paragraphs, plain, seconds, table
from rulekit.learners.recipe import Recipe
from rulekit.learners.registry import learner_named
from rulekit.learners.settings import assignments, declared
from rulekit.table.training import Training

USUAL_LEARNERS = ("rules", "c45", "cart", "1r", "bayes", "logistic", "forest")
LEVEL = 0.05

Entrant = str | tuple[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Comparison:
    measure: str  # what the ranking and the test go by
    test: str
    learners: list[LearnerEvaluation]  # the best first
    p_values: dict[str, float]  # each of the others against the best, adjusted by Holm's method

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        best = self.learners[0]
        figures = best.quality.figures()
        titles = ["Rules", "Conditions", "Values", "Fit", "Against the best"]
        rows = [["Learner", *(figure.name for figure in figures), *titles]]
        rows += [self._row(entry) for entry in self.learners]
        rows += [["(baseline)", *(figure.baseline for figure in figures), *[""] * len(titles)]]
        n_tests = counted(len(self.p_values), "comparison")
        return paragraphs(
            f"Held-out rows: {best.design}",
            table(rows, "<" + ">" * (len(rows[0]) - 2) + "<"),
            f"  Ranked by {self.measure}. Sizes are means; Values counts those in sets.\n"
            f"  p is from the {self.test}, adjusted for {n_tests}.",
        )

    def _row(self, entry: LearnerEvaluation) -> list[str]:
        size = entry.size
        sizes = size.rules, size.conditions, size.set_values
        return [
            plain(entry.learner),
            *(figure.value for figure in entry.quality.figures()),
            *(count(number if size.blocks else None) for number in sizes),
            seconds(entry.seconds),
            _verdict(self.p_values.get(entry.learner)),
        ]


def entrants(
    learners: Iterable[Entrant] | None, shared: Mapping[str, Any], seed: int, weighted: bool
) -> dict[str, Recipe]:
    """Recipes by title. A shared setting goes to every learner that has it.

    A learner is a name, a name with settings ("c45 max_depth=3"), or a (name, settings) pair.
    """
    if learners is None:
        learners = [name for name in USUAL_LEARNERS if _suits(name, shared, weighted)]
    recipes: dict[str, Recipe] = {}
    offered: set[str] = set()
    for entrant in [learners] if isinstance(learners, str) else learners:
        name, own = _split(entrant) if isinstance(entrant, str) else entrant
        title = " ".join([name, *(f"{key}={value}" for key, value in own.items())])
        if title in recipes:
            raise SettingError(f"{title} is listed twice; drop one, or give it other settings")
        takes = _takes(name)
        offered |= takes
        settings = {**{key: shared[key] for key in shared if _stem(key) in takes}, **own}
        form = settings.pop("form", None)
        recipes[title] = Recipe.of(name, settings, form, seed)
    if unused := [key for key in shared if _stem(key) not in offered]:
        hint = suggestion(unused[0], offered) or "; `rulekit learners` lists theirs"
        raise SettingError(f'none of the learners has the setting "{unused[0]}"{hint}')
    if len(recipes) < 2:
        raise SettingError("name two or more learners to compare; evaluate judges a single one")
    if len({recipe.is_regression for recipe in recipes.values()}) > 1:
        raise SettingError("a regressor cannot be compared with a classifier; give all one task")
    return recipes


def compare_recipes(recipes: Mapping[str, Recipe], training: Training, plan: Plan) -> Comparison:
    tests = plan.test_rows(training, next(iter(recipes.values())).seed)
    weights = training.weights
    sizes = [len(rows) if weights is None else weights[rows].sum() for rows in tests]
    results = [evaluate_recipe(r, training, plan, title, tests) for title, r in recipes.items()]
    # Rounded, so that learners with the same errors in other folds tie, and keep their order.
    results.sort(key=lambda entry: float(f"{np.average(entry.fold_losses, weights=sizes):.12g}"))
    best, *others = results
    differences = (np.subtract(other.fold_losses, best.fold_losses) for other in others)
    p_values = significance.holm([significance.p_value(d, plan) for d in differences])
    output = training.output
    return Comparison(
        "squared error" if output.classes is None else "cost" if output.costs else "accuracy",
        significance.name_of_test(plan),
        results,
        {other.learner: p for other, p in zip(others, p_values)},
    )


def _split(text: str) -> tuple[str, dict[str, str]]:
    try:
        name, *settings = shlex.split(text)
    except ValueError:
        raise SettingError(
            f'a learner cannot be "{text}"; write it as in "c45" or "c45 max_depth=3"'
        ) from None
    return name, assignments(settings)


def _takes(name: str) -> set[str]:
    learner = learner_named(name)
    return {*declared(learner.settings), *["form"] * learner.is_tree, "unlabelled", "self_training"}


def _stem(key: str) -> str:
    """The setting that `member.max_depth`, say, belongs to."""
    return key.replace("__", ".").partition(".")[0]


def _suits(name: str, shared: Mapping[str, Any], weighted: bool) -> bool:
    if shared.get("task") == "regression" and "task" not in _takes(name):
        return False
    return learner_named(name).takes_weights or not weighted


def _verdict(p: float | None) -> str:
    if p is None:
        return "best"
    shown = "p < 0.001" if p < 0.001 else f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"
    return f"{'worse' if p < LEVEL else 'may be noise'} ({shown})"
