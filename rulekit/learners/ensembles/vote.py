"""A vote among different learners, each fitted to all the rows."""

import math
from dataclasses import dataclass, replace

from rulekit.errors import SettingError
from rulekit.language.program import Program
from rulekit.learners.ensembles.members import (
    MixedSettings,
    VotingSettings,
    fit_each,
    for_members,
    mean_of,
)
from rulekit.learners.registry import Learner
from rulekit.learners.settings import setting
from rulekit.passes.combining import Combiner
from rulekit.table.training import Training


@dataclass(frozen=True, kw_only=True)
class VoteSettings(VotingSettings, MixedSettings):
    weights: str | None = setting(None, "A number for each member, with commas between: 2,1,1.")

    def __post_init__(self) -> None:
        recipes = self.member_recipes()
        self.check_names(list(recipes))
        self.member_weights()
        if len({recipe.is_regression for recipe in recipes.values()}) > 1:
            raise SettingError(
                "some members predict a number and some a class; set task=regression on all"
            )

    @property
    def task(self) -> str:
        first, *_ = self.member_recipes().values()
        return "regression" if first.is_regression else "classification"

    def member_weights(self) -> list[float] | None:
        if self.weights is None:
            return None
        try:
            weights = [float(text) for text in self.weights.split(",")]
        except ValueError:
            weights = []
        count = len(self.members.split(","))
        if len(weights) != count or min(weights) < 0 or not 0 < sum(weights) < math.inf:
            raise SettingError(
                f'weights cannot be "{self.weights}"; give one number for each of the {count} '
                "members, none negative and not all zero"
            )
        return weights


def fit_vote(training: Training, settings: VoteSettings, seed: int) -> Program:
    rows, recipes = for_members(training), settings.member_recipes()
    seeded = [replace(recipe, seed=seed) for recipe in recipes.values()]
    fitted = fit_each(lambda recipe: recipe.fit(rows), seeded, "Fitting the members")
    combiner, members = Combiner(rows.inputs, training.output), dict(zip(recipes, fitted))
    line = mean_of(combiner, rows, members, settings.voting, settings.member_weights())
    return combiner.program(line)


LEARNER = Learner("A vote among different learners", VoteSettings, fit_vote)
