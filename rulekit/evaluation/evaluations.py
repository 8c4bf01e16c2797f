"""Evaluate a rule file on labelled rows, or a learner on held-out rows."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rulekit.errors import SettingError
from rulekit.evaluation import metrics
from rulekit.evaluation.findings import Finding, grade_findings, group_findings
from rulekit.evaluation.grouping import Grouping, grades_of, groups_of, periods_of
from rulekit.evaluation.groups import GroupFigures, grade_figures, group_columns, group_figures
from rulekit.evaluation.quality import Quality, quality_of
from rulekit.evaluation.rule_figures import RuleFigures, rule_figures, rule_table
from rulekit.evaluation.structure import Size
from rulekit.evaluation.tally import Tally, pooled, tally
from rulekit.evaluation.validation import Fold, Plan, beside, pass_on_warnings, run_folds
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
from rulekit.wording import Printed, column_table, filled, paragraphs, rows_text, seconds

BY_WEIGHT = "Rows are real ones; shares, rates and risks are by their weights."
MAX_LISTED_RULES = 100
MAX_FETCHED_ROWS = 1_000_000  # from a database, or from a file that is too large for memory
_LATER_TABLES = ("Predicted", "Observed", "AUC"), ("False positive rate", "False negative rate")


@dataclass(frozen=True, kw_only=True)
class Breakdown(Printed):
    """Figures for each value of a column, or of a named text such as a grade."""

    by: str | None = None
    is_named_text: bool = False
    groups: list[GroupFigures] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    @staticmethod
    def of(answers: Tally, by: str, is_named_text: bool, grouping: Grouping) -> "Breakdown":
        groups = (grade_figures if is_named_text else group_figures)(answers, grouping)
        findings = (grade_findings if is_named_text else group_findings)(groups)
        return Breakdown(by=by, is_named_text=is_named_text, groups=groups, findings=findings)

    def _breakdown(self) -> str | None:
        if self.by is None:
            return None
        return _tables(f"By {plain(self.by)}", self.groups, self.findings, self.is_named_text)


def _tables(
    title: str, groups: list[GroupFigures], findings: list[Finding], are_grades: bool = False
) -> str:
    """The figures, in up to three tables that are narrow enough for a terminal."""
    first, names = group_columns(groups, are_grades=are_grades), [plain(g.name) for g in groups]
    if are_grades:
        events = (f" (the event is {plain(g.event)})" for g in groups if g.event is not None)
        title += f", as the rules give it{next(events, '')}"
    later = [
        {name: first.pop(name) for name in own if name in first}
        for own in (() if are_grades else _LATER_TABLES)
    ]
    tables = (column_table({"": names} | columns) for columns in (first, *later) if columns)
    note = "  The impact ratio is a group's share not flagged, over the favoured large group's."
    lines = (f"  {line}" for found in findings for line in filled(found.text.split(), 96, "  "))
    text = paragraphs(*tables, note if "Impact ratio" in first else None, "\n".join(lines))
    return f"{title}, with 95% intervals\n{text}"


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
        periods = _tables(title, self.periods, group_findings(self.periods)) if self.periods else ""
        return paragraphs(f"{heading}\n{fit}", str(self.quality), periods, self._breakdown())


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
    rows = labelled_rows(program, data, target, weight, count, costs, options, [by])
    rows = rows if positive is None else rows.with_event(positive)
    answers = tally(program, rows)
    return ModelEvaluation(
        *rows_of(rows),
        quality_of(answers),
        Size.of(program),
        rule_figures(program, answers),
        program.direct_block is not None,
        program.provenance.data is not None and is_training_table(program, rows),
        **vars(Breakdown() if by is None else breakdown(program, rows, answers, by)),
    )


def breakdown(program: Program, rows: Training, answers: Tally, by: str) -> Breakdown:
    if by in program.named_texts:
        return Breakdown.of(answers, by, True, grades_of(program, rows.table, by))
    return Breakdown.of(answers, by, False, groups_of(beside(rows, by)))


def evaluate_recipe(
    recipe: Recipe, training: Training, plan: Plan, by: str | None = None
) -> LearnerEvaluation:
    if plan.time is not None:
        if recipe.self_training:
            raise SettingError(
                "self-training would learn from later rows; leave it out with --time"
            )
        # Every test row is later than the training rows, so a rule on the time could not hold.
        columns = tuple(column for column in training.table.columns if column.name != plan.time)
        training = replace(training, table=replace(training.table, columns=columns))
    is_text = recipe.strategy.gives_text(by)
    if recipe.strategy.grades and not is_text:
        raise SettingError("--grades changes no figure here without --by grade; add that")
    recipe.strategy.check(training)
    groups = None if by is None or is_text else groups_of(beside(training, by))
    tests = plan.test_rows(training, recipe.seed)
    folds = run_folds(recipe, training, tests, plan.time, by if is_text else None)
    result, answers = evaluate_folds(recipe.name, recipe.seed, folds, training, plan)
    if plan.time is not None:
        periods = periods_of(beside(training, plan.time), tests)
        result = replace(result, periods=group_figures(answers, periods, with_ratio=False))
    if by is None:
        return result
    if groups:
        groups = groups._replace(codes=groups.codes[np.concatenate(tests)])
    else:
        codes, names = zip(*(fold.grades for fold in folds if fold.grades))
        groups = Grouping(np.concatenate(codes), names[0])
    return replace(result, **vars(Breakdown.of(answers, by, is_text, groups)))


def evaluate_folds(
    name: str, seed: int, folds: Sequence[Fold], training: Training, plan: Plan
) -> tuple[LearnerEvaluation, Tally]:
    """With the answers of all the folds, pooled."""
    pass_on_warnings(name, folds)
    answers = pooled([fold.tally for fold in folds], plan.repeats)
    quality, size = quality_of(answers), Size.mean([fold.size for fold in folds])
    typical = statistics.median(fold.seconds for fold in folds)
    losses = [metrics.mean_loss(fold.tally) for fold in folds if fold.tally.weight]
    figures = *rows_of(training), quality, size, typical, losses
    return LearnerEvaluation(name, str(plan), seed, *figures), answers


def labelled_rows(
    program: Program,
    data: Data | Frame,
    target: ColumnData | None,
    weight: ColumnData | None,
    count: ColumnData | None,
    costs: Costs | None,
    options: ReadOptions | None,
    beside: Sequence[str | None],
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
    output = replace(rows.output, event=program.event)
    if costs:
        output = replace(output, costs=costs_of(costs, output.classes))
    return replace(rows, output=output)


def columns_beside(*names: str | None) -> list[str]:
    return list(dict.fromkeys(name for name in names if name is not None))


def rows_of(rows: Training) -> tuple[int, int | None]:
    """The observed rows; or else the lines of a sample, and the rows that it was taken from."""
    if rows.remote and rows.is_sample:
        return rows.table.n_rows, rows.remote.n_rows
    return rows.n_observed, None
