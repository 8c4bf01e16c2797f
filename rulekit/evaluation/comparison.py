"""Compare learners on the same folds, and test whether the differences could be noise."""

import math
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtrc, stdtr

from rulekit.errors import DataError, SettingError, suggestion
from rulekit.evaluation import metrics
from rulekit.evaluation.evaluations import LearnerEvaluation, evaluate_folds
from rulekit.evaluation.quality import METRICS, Classification, Figure, Regression, metrics_of
from rulekit.evaluation.tally import Tally, pooled
from rulekit.evaluation.validation import Plan, run_folds
from rulekit.language.program import Output
from rulekit.language.spelling import plain
from rulekit.learners.options import LearnOptions
from rulekit.learners.recipe import Recipe
from rulekit.learners.registry import LEARNERS, learner_named
from rulekit.learners.settings import assignments, declared
from rulekit.table.training import Training
from rulekit.wording import Printed, count, counted, listed, paragraphs, quoted, seconds, table

USUAL_LEARNERS = ("rules", "c45", "cart", "1r", "bayes", "logistic", "forest")
LEVEL = 0.05
_FIVE_BY_TWO = Plan(folds=2, repeats=5)

Candidate = str | tuple[str, Mapping[str, object]]


@dataclass(frozen=True)
class Comparison(Printed):
    measure: str  # what the ranking and the test go by
    test: str
    learners: list[LearnerEvaluation]  # the best first
    p_values: dict[str, float]  # each of the others against the best, adjusted by Holm's method

    def __str__(self) -> str:
        best, n_tests = self.learners[0], counted(len(self.p_values), "comparison")
        figures = _figures(best)
        titles = ["Rules", "Conditions", "Values", "Fit", "Against the best"]
        rows = [["Learner", *(figure.name for figure in figures), *titles]]
        for entry in self.learners:
            size, values = entry.size, (figure.value for figure in _figures(entry))
            numbers = size.rules, size.conditions, size.set_values
            sizes = (count(number if size.blocks else None) for number in numbers)
            verdict = _verdict(self.p_values.get(entry.learner))
            rows.append([plain(entry.learner), *values, *sizes, seconds(entry.seconds), verdict])
        rows.append(["(baseline)", *(figure.baseline for figure in figures), *[""] * len(titles)])
        return paragraphs(
            f"Held-out rows: {best.design}",
            table(rows, "<" + ">" * (len(rows[0]) - 2) + "<"),
            f"  Ranked by {self.measure}. Sizes are means; Values counts those in sets.\n"
            f"  p is from the {self.test}, adjusted for {n_tests}.",
        )


def recipes_for(learners: Iterable[Candidate] | None, asked: LearnOptions) -> dict[str, Recipe]:
    """Recipes by title. A setting or a form that is asked for goes to each learner that has it."""
    shared = {**(asked.settings or {}), **({"form": asked.form} if asked.form else {})}
    if learners is None:
        with_goals = (name for name in LEARNERS if learner_named(name).takes_goals)
        pool = with_goals if asked.monotone else USUAL_LEARNERS
        is_regression = shared.get("task") == "regression"
        learners = [name for name in pool if not is_regression or "task" in _takes(name)]
    recipes: dict[str, Recipe] = {}
    offered: set[str] = set()
    for candidate in [learners] if isinstance(learners, str) else learners:
        name, own = _split(candidate) if isinstance(candidate, str) else candidate
        title = " ".join([name, *(f"{key}={value}" for key, value in own.items())])
        if title in recipes:
            raise SettingError(f"{title} is listed twice; drop one, or give it other settings")
        takes = _takes(name)
        offered |= takes
        settings = {**{key: shared[key] for key in shared if _stem(key) in takes}, **own}
        form = str(settings.pop("form", None) or "") or None
        options = replace(asked, learner=name, settings=settings, form=form)
        recipes[title] = Recipe.asked_for(options)
    if unused := [key for key in shared if _stem(key) not in offered]:
        hint = suggestion(unused[0], offered) or "; `rulekit learners` lists theirs"
        raise SettingError(f'none of the learners has the setting "{unused[0]}"{hint}')
    if len(recipes) < 2:
        raise SettingError("name two or more learners to compare; evaluate judges a single one")
    if len({recipe.is_regression for recipe in recipes.values()}) > 1:
        raise SettingError("a regressor cannot be compared with a classifier; give all one task")
    return recipes


def compare_recipes(
    recipes: Mapping[str, Recipe], training: Training, plan: Plan, metric: str | None = None
) -> Comparison:
    metric = _metric_for(training.output, metric)
    tests = plan.test_rows(training, next(iter(recipes.values())).seed)
    entries = []
    for title, recipe in recipes.items():
        folds = run_folds(recipe, training, tests)
        result, _ = evaluate_folds(title, recipe.seed, folds, training, plan)
        tallies = [fold.tally for fold in folds]
        sizes = [tally.weight for tally in tallies]
        if not all(sizes):
            raise DataError(f"{title} abstains on every row of a fold; ask for fewer folds")
        losses = fold_losses(metric, tallies)
        # Rounded, so that learners with the same errors in other folds tie, and keep their order.
        entries.append((float(f"{np.average(losses, weights=sizes):.12g}"), losses, result))
    entries.sort(key=lambda entry: entry[0])
    (_, least, _), *others = entries
    p_values = holm([p_value(losses - least, plan) for _, losses, _ in others])
    return Comparison(
        METRICS[metric].loss_name or metric,
        "5x2cv F test" if plan == _FIVE_BY_TWO else "corrected resampled t test",
        [result for *_, result in entries],
        {result.learner: p for (*_, result), p in zip(others, p_values)},
    )


def fold_losses(metric: str, tallies: Sequence[Tally]) -> np.ndarray:
    """A loss for each fold. Weighted by the folds' rows, their mean is that of the pooled rows."""
    if metric == "auc":
        return 1 - _fold_areas(tallies)
    values = np.array([METRICS[metric].measure(tally) for tally in tallies])
    return 1 - values if metric == "accuracy" else values**2 if metric == "rmse" else values


def _fold_areas(tallies: Sequence[Tally]) -> np.ndarray:
    """The pooled AUC, moved by how each fold's rows rank among all the held-out rows.

    Unlike a fold's own AUC, this is defined for a fold that has no event.
    """
    together, areas = pooled(tallies), []
    starts = np.cumsum([0, *(len(tally.actual) for tally in tallies[:-1])])
    sizes = together.sizes
    shares = np.add.reduceat(sizes, starts) / sizes.sum()
    for label in metrics.ranked_classes(together):
        ranking, hits = together.ranking(label), together.actual[:, label]
        if (area := ranking.auc()) is not None:
            as_event, as_other = ranking.placements_of(together.probabilities[:, label]) - area
            pull = as_event * hits / hits.sum() + as_other * (sizes - hits) / (sizes - hits).sum()
            areas.append(area + np.add.reduceat(pull, starts) / shares)
    if not areas:
        raise DataError("the rows have one class, so there is no AUC; use --metric accuracy")
    return np.array(areas).mean(axis=0)


def _metric_for(output: Output, asked: str | None) -> str:
    kind = Regression if output.classes is None else Classification
    offered = [key for key, entry in metrics_of(kind).items() if entry.loss_name]
    if asked is None:
        if output.classes is None:
            return "rmse"
        return "cost" if output.costs else "auc" if output.n_classes == 2 else "accuracy"
    metric = re.sub(r"log[- ]?loss", "log_loss", asked.lower())
    if metric not in offered:
        choices = listed(offered, word="or")
        raise SettingError(f"the metric cannot be {quoted(asked)} for this target; use {choices}")
    if metric == "cost" and not output.costs:
        raise SettingError("--metric cost needs costs, as in --cost bad:good=5")
    return metric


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
    takes = {*declared(learner.settings), "unlabelled", "self_training"}
    return takes | {"form"} if learner.is_tree else takes


def _stem(key: str) -> str:
    """The setting that `member.max_depth`, say, belongs to."""
    return key.replace("__", ".").partition(".")[0]


def _figures(entry: LearnerEvaluation) -> list[Figure]:
    """Without Gini, which is AUC on another scale."""
    return [figure for figure in entry.quality.figures() if figure.name != "Gini"]


def _verdict(p: float | None) -> str:
    if p is None:
        return "best"
    shown = "p < 0.001" if p < 0.001 else f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"
    return f"{'worse' if p < LEVEL else 'may be noise'} ({shown})"


def p_value(differences: np.ndarray, plan: Plan) -> float:
    """`differences` has one entry for each fold, repeat by repeat."""
    if not differences.any():
        return 1.0
    if plan == _FIVE_BY_TWO:  # Alpaydin's test, which does not depend on the order of the folds
        scatter = (np.diff(differences.reshape(5, 2)) ** 2).sum()
        return float(fdtrc(10, 5, (differences**2).sum() / scatter)) if scatter else 0.0
    # Nadeau and Bengio's test, which allows for the overlap between training sets.
    n_fits = len(differences)
    error = math.sqrt((1 / n_fits + 1 / (n_fits // plan.repeats - 1)) * differences.var(ddof=1))
    return float(2 * stdtr(n_fits - 1, -abs(differences.mean()) / error)) if error else 0.0


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust for making several comparisons at once."""
    order = np.argsort(p_values)
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    return list(np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)].tolist())
