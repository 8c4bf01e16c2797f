"""Choose, set and fit the members of an ensemble."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

import numpy as np

from rulekit.errors import SettingError, suggestion
from rulekit.language.expressions import Expression
from rulekit.language.program import Output, Predict, Program
from rulekit.learners.recipe import Recipe
from rulekit.learners.registry import learner_named
from rulekit.learners.settings import setting
from rulekit.passes.combining import Combiner, cheapest, divided, weighted_sum
from rulekit.progress import held_notices, log, progress
from rulekit.table.training import Goal, Training
from rulekit.threads import in_parallel

Item = TypeVar("Item")
Result = TypeVar("Result")
Votes = Sequence[float] | None  # what each member counts for, unless all count alike

MAX_MEMBERS = 100_000
_MOST_WARNINGS = 3


def size_setting(default: int, help: str) -> Any:
    return setting(default, help, at_least=1, at_most=MAX_MEMBERS)


@dataclass(frozen=True, kw_only=True)
class VotingSettings:
    voting: Literal["soft", "hard"] = setting(
        "soft", "Take the mean of the members' probabilities (soft), or count their votes (hard)."
    )


@dataclass(frozen=True, kw_only=True)
class EnsembleSettings:
    # Given as `member.max_depth=3`, or by the member's name: `c45.max_depth=3`.
    member_settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, hash=False)

    def recipe(self, learner: str, *names: str) -> Recipe:
        """A member's recipe, with the settings that were given under any of these names."""
        is_tree = learner_named(learner).is_tree
        given: dict[str, Any] = {"trace": False} if is_tree else {}
        for name in names:
            given |= self.member_settings.get(name, {})
        return Recipe.of(learner, given, "tree" if is_tree else None)

    def check_names(self, names: Sequence[str]) -> None:
        for name, given in self.member_settings.items():
            if name not in names:
                raise SettingError(
                    f'"{name}.{next(iter(given))}" sets no member{suggestion(name, names) or "."} '
                    f"A member's setting starts with one of: {', '.join(names)}"
                )


@dataclass(frozen=True, kw_only=True)
class OneLearnerSettings(EnsembleSettings):
    member: str = setting("c45", "The members' learner; set it as in member.max_depth=3.")

    def __post_init__(self) -> None:
        self.member_recipe()
        self.check_names(["member", self.member])

    def member_recipe(self) -> Recipe:
        return self.recipe(self.member, self.member, "member")


def for_members(training: Training) -> Training:
    """The rows that have weight, with shared inputs, and with no costs or cut-off."""
    output = replace(training.output, costs=(), event=training.event)
    rows = replace(training, output=output, declared=training.inputs, unlabelled=None, goal=Goal())
    return rows if rows.row_weights.all() else rows.take(np.flatnonzero(rows.row_weights))


def grows_trees(recipe: Recipe) -> bool:
    """Whether the members can come straight from the grower, many at a time."""
    return recipe.learner.is_tree and not recipe.settings.generalise


def require_classifier(recipe: Recipe, ensemble: str) -> None:
    if recipe.is_regression:
        raise SettingError(f"{ensemble} combines classes; for numbers use bagging, forest or vote")


def member_seeds(seed: int, count: int) -> list[int]:
    """A seed for each member. Asking for more leaves the first ones as they were."""
    return np.random.SeedSequence(seed).generate_state(count).tolist()


def fit_each(fit: Callable[[Item], Result], items: Sequence[Item], task: str) -> list[Result]:
    """Fit on all threads. Of the members' notices, only each different warning is passed on."""
    with progress(task, len(items)) as advance:

        def quietly(item: Item) -> tuple[Result, list[str]]:
            with held_notices() as warnings:
                result = fit(item)
            advance(1)
            return result, warnings

        results, warnings = zip(*in_parallel(quietly, items))
    repeat_warnings(message for messages in warnings for message in messages)
    return list(results)


def repeat_warnings(warnings: Iterable[str]) -> None:
    for message in list(dict.fromkeys(warnings))[:_MOST_WARNINGS]:
        log.warning("in a member: %s", message)


def mean_of(
    fits: Mapping[str, Program], rows: Training, output: Output, voting: str, weights: Votes = None
) -> Program:
    """The program that takes the weighted mean of some named members."""
    combiner = Combiner(rows.inputs, output)
    take = combiner.vote if output.classes and voting == "hard" else combiner.value
    terms: list[Expression] = [take(member, name) for name, member in fits.items()]
    total = combiner.let("votes" if output.classes else "total", weighted_sum(terms, weights))
    # Added in the same order as the terms, so that no share of it can exceed 1.
    mean = divided(total, len(terms) if weights is None else np.cumsum(weights)[-1])
    if output.classes:
        line = combiner.predict(total, mean, int(cheapest(output, rows.class_totals)))
    else:
        line = Predict(mean, None, float(np.average(rows.target, weights=rows.weights)))
    return combiner.program(line)


def numbered(members: Sequence[Program], recipe: Recipe) -> dict[str, Program]:
    stem = "tree" if recipe.learner.is_tree else recipe.name
    return {f"{stem}_{number}": member for number, member in enumerate(members, 1)}
