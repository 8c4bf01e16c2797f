"""Ensembles of different learners: a vote, and stacking under a top learner."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.expressions import Pick
from rulekit.language.program import Program
from rulekit.language.values import Kind
from rulekit.learners.ensembles import members as ensemble
from rulekit.learners.recipe import Recipe
from rulekit.learners.registry import Learner
from rulekit.learners.settings import setting
from rulekit.learners.shared.folds import deal_folds
from rulekit.learners.trees.sorting import take_sorted
from rulekit.passes.combining import Combiner
from rulekit.runtime.scoring import Scorer
from rulekit.table.columns import Column, Table
from rulekit.table.training import Training


@dataclass(frozen=True, kw_only=True)
class MixedSettings(ensemble.EnsembleSettings):
    members: str = setting(
        "c45,bayes,logistic",
        "Learners, with commas between; set one as in c45.max_depth=3. "
        "To use one twice, name it: near:knn,far:knn.",
    )

    def member_recipes(self) -> dict[str, Recipe]:
        recipes = {}
        for entry in self.members.split(","):
            name, _, learner = (part.strip() for part in entry.rpartition(":"))
            name = name or learner
            if name in recipes:
                raise SettingError(
                    f'two members are named "{name}"; name each, as in a:{learner},b:{learner}'
                )
            recipes[name] = self.recipe(learner, name)
        return recipes

    def fit_members(self, rows: Training, seed: int) -> dict[str, Program]:
        recipes = self.member_recipes()
        seeded = [replace(recipe, seed=seed) for recipe in recipes.values()]
        fits = ensemble.fit_each(lambda recipe: recipe.fit(rows), seeded, "Fitting the members")
        return dict(zip(recipes, fits))


@dataclass(frozen=True, kw_only=True)
class VoteSettings(ensemble.VotingSettings, MixedSettings):
    weights: str | None = setting(None, "A number for each member, with commas between: 2,1,1.")

    def __post_init__(self) -> None:
        recipes = self.member_recipes()
        self.check_names(list(recipes))
        self.member_weights()
        if len({recipe.is_regression for recipe in recipes.values()}) > 1:
            raise SettingError(
                "some members predict a number and some a class; set task=regression on all"
            )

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
    fits = settings.fit_members(rows := ensemble.for_members(training), seed)
    return ensemble.mean_of(fits, rows, training.output, settings.voting, settings.member_weights())


VOTE = Learner(
    "A vote among different learners",
    VoteSettings,
    fit_vote,
    weighting="as given",
    is_regression=lambda settings: any(r.is_regression for r in settings.member_recipes().values()),
)


@dataclass(frozen=True, kw_only=True)
class StackSettings(MixedSettings):
    top: str = setting("logistic", "The learner that combines the members; set it as in top.C=10.")
    folds: int = setting(5, "The number of folds that give its rows.", at_least=2, at_most=100)

    def __post_init__(self) -> None:
        recipes = self.member_recipes()
        if "top" in recipes:
            raise SettingError('a member cannot be named "top"; choose another name')
        self.check_names([*recipes, "top"])
        for recipe in (*recipes.values(), self.recipe(self.top, "top")):
            ensemble.require_classifier(recipe, "stack")


def fit_stack(training: Training, settings: StackSettings, seed: int) -> Program:
    rows, classes = ensemble.for_members(training), training.output.classes or ()
    recipes = settings.member_recipes()
    combiner, columns = Combiner(rows.inputs, training.output), []
    for name, member in settings.fit_members(rows, seed).items():
        value = combiner.value(member, name)
        shares = out_of_fold(replace(recipes[name], seed=seed), rows, settings.folds)
        # Of two classes, the second's probability says it all.
        for c in range(1 if len(classes) == 2 else 0, len(classes)):
            feature = combiner.let(f"{name}_p_{classes[c]}", Pick(value, c))
            columns.append(Column(feature.name, Kind.NUMBER, shares[:, c].copy()))
    seen = Table(tuple(columns), rows.table.n_rows)
    rows = replace(rows, table=seen, output=training.output, declared=None, remote=None)
    top = replace(settings.recipe(settings.top, "top"), seed=seed).fit(rows)
    return replace(combiner.program(combiner.include(top, "top")), output=top.output)


def out_of_fold(recipe: Recipe, rows: Training, n_folds: int) -> np.ndarray:
    """Each row's probabilities, from a fit to the other folds."""
    n_rows = rows.table.n_rows
    shares = np.full((n_rows, rows.output.n_classes), 1 / rows.output.n_classes)
    if n_rows == 1:
        return shares

    def predict_fold(held: np.ndarray) -> None:
        member = recipe.fit(take_sorted(rows, np.delete(np.arange(n_rows), held)))
        shares[held] = Scorer(member).score(rows.table.take(held), proba=True).probabilities

    by_class, random = rows.target.argsort(kind="stable"), np.random.default_rng(recipe.seed)
    folds = deal_folds(by_class, rows.target, min(n_folds, n_rows), random)
    ensemble.fit_each(predict_fold, folds, f"Testing {recipe.name} on held-out rows")
    return shares


STACK = Learner(
    "Stacking: one learner combines the probabilities of others",
    StackSettings,
    fit_stack,
    weighting="as given",
)
