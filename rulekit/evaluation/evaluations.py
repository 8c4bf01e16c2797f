"""Evaluate a rule file on labelled rows, or a learner on held-out rows."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rulekit.errors import SettingError
from rulekit.evaluation import metrics
from rulekit.evaluation.findings import Finding, grade_findings, group_findings
from rulekit.evaluation.grades import grade_figures, grade_table, grades_of
from rulekit.evaluation.groups import GroupFigures, group_figures, group_tables, groups_of
from rulekit.evaluation.quality import Quality, quality_of
from rulekit.evaluation.rule_figures import RuleFigures, rule_figures, rule_table
from rulekit.evaluation.structure import Size
from rulekit.evaluation.tally import Tally, pooled, tally
from rulekit.evaluation.validation import (
    Fold,
    Plan,
    beside,
    pass_on_warnings,
    period_names,
    run_folds,
)
from rulekit.language.program import Program
from rulekit.language.spelling import plain
from rulekit.language.values import Label
from rulekit.learners.recipe import Recipe
from rulekit.learners.records.provenance import is_training_table
from rulekit.table.data import ColumnData, Data
from rulekit.table.frames import Frame
from rulekit.table.labels import Costs, costs_of
from rulekit.table.reading import ReadOptions, read_labelled
from rulekit.table.training import Training
from rulekit.wording import Printed, filled, paragraphs, rows_text, seconds

BY_WEIGHT = "Rows are real ones; shares, rates and risks are by their weights."
MAX_LISTED_RULES = 100
MAX_FETCHED_ROWS = 1_000_000  # from a database, or from a file that is too large for memory


@dataclass(frozen=True, kw_only=True)
class Breakdown(Printed):
    """Figures for each value of a column, or of a named text such as a grade."""

    by: str | None = None
    is_named_text: bool = False
    groups: list[GroupFigures] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    @classmethod
    def of(
        cls, answers: Tally, by: str, is_named_text: bool, codes: np.ndarray, names: Sequence[str]
    ) -> "Breakdown":
        groups = (grade_figures if is_named_text else group_figures)(answers, codes, names)
        findings = (grade_findings if is_named_text else group_findings)(groups)
        return Breakdown(by=by, is_named_text=is_named_text, groups=groups, findings=findings)

    def _breakdown(self) -> str | None:
        if self.by is None:
            return None
        tables = grade_table if self.is_named_text else group_tables
        return paragraphs(tables(f"By {plain(self.by)}", self.groups), _lines(self.findings))


def _lines(findings: Sequence[Finding]) -> str:
    return "\n".join(f"  {line}" for f in findings for line in filled(f.text.split(), 96, "  "))


@dataclass(frozen=True)
class ModelEvaluation(Breakdown):
    rows: int
    sampled_from: int | None
    quality: Quality
    size: Size
    rules: list[RuleFigures]  # empty if a `predict` line decides
    has_grades: bool = False  # whether each rule has a probability of its own
    is_training_table: bool = False

    def __str__(self) -> str:
        heading = f"The model on {rows_text(self.rows, self.sampled_from)}\n  {self.size}"
        if self.quality.weighted:
            heading += f"\n  {BY_WEIGHT}"
        if self.is_training_table:
            heading += "\n  It was trained on these rows, so expect worse on new ones."
        rules = None
        if self.rules:
            largest = sorted(self.rules, key=lambda rule: -(rule.rows or 0))[:MAX_LISTED_RULES]
            listed = rule_table(sorted(largest, key=lambda rule: rule.number), len(self.rules))
            rules = f"Rules, counted on these rows\n{listed}"
        quality = self.quality.text(rules, self.has_grades and len(self.rules) <= MAX_LISTED_RULES)
        return paragraphs(heading, quality, self._breakdown())


@dataclass(frozen=True)
class LearnerEvaluation(Breakdown):
    learner: str
    method: str
    seed: int
    rows: int
    sampled_from: int | None
    quality: Quality  # of the held-out rows, pooled
    size: Size  # the mean over the fits
    seconds: float  # the median fit
    fold_losses: list[float]  # each fold's error rate, cost per row or mean squared error
    periods: list[GroupFigures] = field(default_factory=list)  # of a validation by time

    @property
    def design(self) -> str:
        return f"{self.method} of {rows_text(self.rows, self.sampled_from)}, seed {self.seed}"

    def __str__(self) -> str:
        heading = f"{self.learner} on held-out rows: {self.design}"
        fit = f"  A typical fit takes {seconds(self.seconds)}: {self.size}"
        if self.quality.weighted:
            fit += f"\n  {BY_WEIGHT}"
        title = "By period, each scored by a fit on all earlier rows"
        return paragraphs(
            f"{heading}\n{fit}",
            str(self.quality),
            group_tables(title, self.periods) if self.periods else None,
            _lines(group_findings(self.periods)) if self.periods else None,
            self._breakdown(),
        )


def evaluate_model(
    program: Program,
    data: Data,
    target: ColumnData | None = None,
    *,
    weight: ColumnData | None = None,
    count: ColumnData | None = None,
    costs: Costs | None = None,
    positive: Label | None = None,
    by: str | None = None,
    options: ReadOptions | None = None,
) -> ModelEvaluation:
    """Judge a model on labelled rows. `costs` and `positive` replace any that its file records."""
    rows = labelled_rows(program, data, target, weight, count, costs, options, by)
    rows = rows if positive is None else rows.with_event(positive)
    answers = tally(program, rows)
    return ModelEvaluation(
        n_rows_of(rows),
        sampled_from(rows),
        quality_of(answers),
        Size.of(program),
        rule_figures(program, answers),
        program.direct_block is not None,
        program.provenance.data is not None and is_training_table(program, rows),
        **vars(Breakdown() if by is None else breakdown(program, rows, answers, by)),
    )


def breakdown(program: Program, rows: Training, answers: Tally, by: str) -> Breakdown:
    if by in program.named_texts:
        return Breakdown.of(answers, by, True, *grades_of(program, rows.table, by))
    return Breakdown.of(answers, by, False, *groups_of(beside(rows, by)))


def evaluate_recipe(
    recipe: Recipe, training: Training, plan: Plan, by: str | None = None
) -> LearnerEvaluation:
    if plan.time is not None:
        if recipe.self_training:
            raise SettingError(
                "self-training would learn from later rows; leave it out with --time"
            )
        training = _without_input(training, beside(training, plan.time).name)
    is_text = recipe.strategy.gives_text(by)
    if recipe.strategy.grades and not is_text:
        raise SettingError("--grades changes no figure here without --by grade; add that")
    recipe.strategy.check(training)
    groups = None if by is None or is_text else groups_of(beside(training, by))
    tests = plan.test_rows(training, recipe.seed)
    folds = run_folds(recipe, training, tests, plan.time, by if is_text else None)
    answers = pooled([fold.tally for fold in folds], plan.repeats)
    result = evaluate_folds(recipe.name, recipe.seed, folds, answers, training, plan)
    if plan.time is not None:
        codes = np.repeat(np.arange(len(tests)), [len(rows) for rows in tests])
        names = period_names(training, tests, plan.time)
        result = replace(result, periods=group_figures(answers, codes, names, with_ratio=False))
    if by is None:
        return result
    if groups is None:
        codes, values = np.concatenate([fold.grades[0] for fold in folds]), folds[0].grades[1]
    else:
        codes, values = groups[0][np.concatenate(tests)], groups[1]
    return replace(result, **vars(Breakdown.of(answers, by, is_text, codes, values)))


def evaluate_folds(
    name: str, seed: int, folds: Sequence[Fold], answers: Tally, training: Training, plan: Plan
) -> LearnerEvaluation:
    """`answers` are those of all the folds, pooled."""
    pass_on_warnings(name, folds)
    return LearnerEvaluation(
        name,
        str(plan),
        seed,
        n_rows_of(training),
        sampled_from(training),
        quality_of(answers),
        Size.mean([fold.size for fold in folds]),
        statistics.median(fold.seconds for fold in folds),
        [metrics.mean_loss(fold.tally) for fold in folds if fold.tally.answered],
    )


def labelled_rows(
    program: Program,
    data: Data | Frame,
    target: ColumnData | None,
    weight: ColumnData | None,
    count: ColumnData | None,
    costs: Costs | None,
    options: ReadOptions | None,
    *beside: str | None,
) -> Training:
    """A class that the program lacks is no error here: its rows are simply got wrong.

    `beside` names columns to read with them, or named texts whose inputs are to be read.
    """
    texts = [name for name in program.named_texts if name in beside]
    rows = read_labelled(
        data,
        program,
        target=target,
        weight=weight,
        count=count,
        options=options,
        new_classes=True,
        sample_rows=MAX_FETCHED_ROWS,
        used=program.needed | program.needed_by(texts),
        beside=[name for name in columns_beside(*beside) if name not in texts],
    )
    return with_costs(replace(rows, output=replace(rows.output, event=program.event)), costs)


def with_costs(rows: Training, costs: Costs | None) -> Training:
    if not costs:
        return rows
    return replace(rows, output=replace(rows.output, costs=costs_of(costs, rows.output.classes)))


def columns_beside(*names: str | None) -> list[str]:
    return list(dict.fromkeys(name for name in names if name is not None))


def n_rows_of(rows: Training) -> int:
    """The observed rows or, to set beside `sampled_from`, the lines of a sample."""
    return rows.table.n_rows if rows.is_sample else rows.n_observed


def sampled_from(rows: Training) -> int | None:
    return rows.remote.n_rows if rows.remote and rows.is_sample else None


def _without_input(training: Training, name: str) -> Training:
    """Every test row is later than the training rows, so a rule on the time could not hold."""
    columns = tuple(column for column in training.table.columns if column.name != name)
    return replace(training, table=replace(training.table, columns=columns))
