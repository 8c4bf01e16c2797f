"""The two questions of `evaluate`: how good are these rules, and how good is this learner?"""

import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from rulekit.evaluation import metrics
from rulekit.evaluation.folds import Plan
from rulekit.evaluation.layout import counted, paragraphs, seconds
from rulekit.evaluation.quality import Quality, quality_of
from rulekit.evaluation.rule_figures import RuleFigures, rule_figures, rule_table
from rulekit.evaluation.size import Size
from rulekit.evaluation.tally import Tally, tally
from rulekit.evaluation.validation import held_out_quality, pass_on_warnings, run_folds
from rulekit.language.program import Program
from rulekit.learners.recipe import Recipe
from rulekit.table.training import Training

MAX_LISTED_RULES = 100


@dataclass(frozen=True)
class ModelEvaluation:
    rows: int
    quality: Quality
    size: Size
    rules: list[RuleFigures]  # empty if a `predict` line decides

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        heading = f"The model on {counted(self.rows, 'row')}\n  {self.size}"
        if not self.rules:
            return paragraphs(heading, str(self.quality))
        largest = sorted(self.rules, key=lambda rule: -(rule.rows or 0))[:MAX_LISTED_RULES]
        listed = rule_table(sorted(largest, key=lambda rule: rule.number), len(self.rules))
        return paragraphs(heading, str(self.quality), f"Rules, counted on these rows\n{listed}")


@dataclass(frozen=True)
class LearnerEvaluation:
    learner: str
    method: str
    seed: int
    rows: int
    quality: Quality  # of the held-out rows, pooled
    size: Size  # the mean over the fits
    seconds: float  # the median fit
    fold_losses: list[float]  # each fold's error rate, cost per row or mean squared error

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        heading = (
            f"{self.learner} on held-out rows: {self.method} of {counted(self.rows, 'row')}, "
            f"seed {self.seed}\n  A typical fit: {self.size}, {seconds(self.seconds)}"
        )
        return paragraphs(heading, str(self.quality))


def evaluate_program(program: Program, rows: Training) -> ModelEvaluation:
    answers = tally(program, rows)
    return ModelEvaluation(
        rows.table.n_rows,
        quality_on(answers, rows),
        Size.of(program),
        rule_figures(program, answers),
    )


def quality_on(answers: Tally, rows: Training) -> Quality:
    return quality_of(answers, rows.output, metrics.effective_rows(rows.weights, len(rows.target)))


def evaluate_recipe(
    recipe: Recipe,
    training: Training,
    plan: Plan,
    name: str | None = None,
    tests: Sequence[np.ndarray] | None = None,
) -> LearnerEvaluation:
    """`tests` are the plan's test rows, if the caller has them already."""
    name = name or recipe.name
    tests = tests or plan.test_rows(training, recipe.seed)
    folds = run_folds(recipe, training, tests)
    pass_on_warnings(name, folds)
    return LearnerEvaluation(
        name,
        str(plan),
        recipe.seed,
        training.table.n_rows,
        held_out_quality(folds, training, tests),
        Size.mean([fold.size for fold in folds]),
        statistics.median(fold.seconds for fold in folds),
        [metrics.mean_loss(fold.tally, training.output) for fold in folds],
    )
