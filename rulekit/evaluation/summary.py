"""What `learn` says when it has finished."""

from dataclasses import dataclass

from rulekit.errors import RulekitError
from rulekit.evaluation.columns import Screening, screening_of
from rulekit.evaluation.evaluations import BY_WEIGHT, rows_of
from rulekit.evaluation.quality import GAINS_TITLE, Classification, Quality, quality_of
from rulekit.evaluation.ranking import gains_table, nearest
from rulekit.evaluation.rule_figures import RuleFigures, rule_figures, rule_table
from rulekit.evaluation.structure import Size
from rulekit.evaluation.tally import pooled, tally
from rulekit.evaluation.validation import Plan, run_folds
from rulekit.language.program import Program
from rulekit.language.spelling import plain
from rulekit.learners.recipe import Recipe
from rulekit.progress import log
from rulekit.table.training import Training
from rulekit.wording import Printed, count, counted, paragraphs, percent, rows_text, table

_MAX_RULES = 20
_LEADING_RULES = 8  # of a model that has more than that
_MAX_CLASSES = 8
_FEW_ROWS = 10  # fewer cannot be split to any purpose
_MANY_ROWS = 2_000  # from here, one hold-out is large enough
_GAINS_SHARES = (0.02, 0.05, 0.1, 0.2, 0.5)


@dataclass(frozen=True)
class Summary(Printed):
    learner: str
    rows: int
    sampled_from: int | None
    size: Size
    n_outcomes: int  # of the last block
    rules: list[RuleFigures]  # those with the most rows
    training: Quality
    method: str | None
    held_out: Quality | None
    screening: Screening
    description: str | None = None  # the learner's own view of its model
    evidence: float | None = None  # under --weight, how many equal rows the rows are worth
    calibrated: float | None = None  # the event rate that the risks were moved to

    def __str__(self) -> str:
        return self.text()

    def text(self, width: int = 100) -> str:
        rules = None
        if self.rules:
            title = "Rules, counted on the training rows; the first match wins"
            rules = f"{title}\n{rule_table(self.rules, self.n_outcomes, width)}"
        model = self.description, rules
        start = str(self.screening), self._heading(), self._quality()
        return paragraphs(*start, *model, self._gains(), self._cutoffs())

    def _heading(self) -> str:
        lines, seen = [f"Learned by {self.learner}: {self.size}"], self.training
        if isinstance(seen, Classification) and seen.event is not None:
            event, rate = plain(seen.event), percent(seen.event_rate)
            lines.append(f"The event is {event}: {rate} of the rows.")
        if self.calibrated is not None:
            lines.append(f"The risks are calibrated to average {percent(self.calibrated)} on them.")
        if self.sampled_from is not None:
            lines.append(f"The figures below are from {rows_text(self.rows, self.sampled_from)}.")
        if self.evidence is not None:
            is_less = self.evidence < 0.99 * self.rows
            worth = f", worth {count(self.evidence)} of equal weight" if is_less else ""
            lines.append(f"It has {counted(self.rows, 'row')} of evidence{worth}.")
            lines += [BY_WEIGHT, "If a weight is a number of observed rows, use --count instead."]
        return "\n  ".join(lines)

    def _quality(self) -> str:
        judged = self.held_out or self.training
        hidden: tuple[str, ...] = ()
        constant, after = "always the mean", ""
        if isinstance(judged, Classification) and judged.gini is not None:
            hidden, constant, after = ("Accuracy",), "the same risk for every row", _flags(judged)
        elif isinstance(judged, Classification):
            hidden, constant = ("AUC", "Log loss"), f"always {plain(judged.baseline.label)}"
            constant = constant if judged.cost is None else "the best constant answer for each"
            after = _classes(judged) if self.held_out else ""
        leading = [figure for figure in judged.figures() if figure.name not in hidden]
        seen = {figure.name: figure.value for figure in self.training.figures()}
        rows = [["", *(figure.name for figure in leading), ""]]
        title = "Quality; no rows were held out, so expect worse on new ones"
        if self.held_out is not None:
            title = f"Quality on rows not trained on, from {self.method}"
            note = leading[0].note and f"{leading[0].name}: {leading[0].note}"
            rows.append(["Held-out rows", *(figure.value for figure in leading), note])
        trained = [seen.get(figure.name, "") for figure in leading]
        rows.append(["Training rows", *trained, "optimistic: the model has seen them"])
        rows.append(["Baseline", *(figure.baseline for figure in leading), constant])
        figures = table(rows, "<" + ">" * len(leading) + "<")
        return f"{title}\n{figures}{judged.unanswered_note()}{after}"

    def _gains(self) -> str | None:
        judged, seen = self.held_out or self.training, self.training
        if not (isinstance(judged, Classification) and isinstance(seen, Classification)):
            return None
        # Folds of a model with one grade differ by chance alone, and `_cutoffs` has training gains.
        if not (judged.gains and seen.gains) or (judged is seen and not seen.flagged):
            return None
        lines = gains_table(nearest(judged.gains, _GAINS_SHARES), thresholds=False)
        return f"{GAINS_TITLE}, on {'held-out' if self.held_out else 'training'} rows\n{lines}"

    def _cutoffs(self) -> str | None:
        """What to do about a model that never predicts the event."""
        seen = self.training
        if not isinstance(seen, Classification) or seen.event is None or seen.flagged:
            return None
        title = f"No rule predicts {plain(seen.event)}"
        if not seen.gains:
            return f"{title}, and every row has the same risk, so there is no cut-off to choose."
        return (
            f"{title}. Choose a cut-off with --threshold, --flag or --cost; on the training rows:\n"
            + gains_table(seen.gains)
        )


def summarise(program: Program, recipe: Recipe, training: Training, validate: bool) -> Summary:
    """To `validate` is to fit again without some rows, and to test on those."""
    method, held_out = _held_out(recipe, training) if validate else (None, None)
    answers = tally(program, training)
    n_outcomes = program.block.n_outcomes if program.block else 0
    return Summary(
        recipe.name,
        *rows_of(training),
        Size.of(program),
        n_outcomes,
        rule_figures(program, answers, _LEADING_RULES if n_outcomes > _MAX_RULES else None),
        quality_of(answers),
        method,
        held_out,
        screening_of(program, training),
        describe(program) if (describe := recipe.learner.describe) else None,
        float(training.evidence.row_weights.sum()) if training.is_weighted else None,
        calibrated=program.calibration.rate if program.calibration else None,
    )


def _held_out(recipe: Recipe, training: Training) -> tuple[str | None, Quality | None]:
    weights = training.weights
    n_rows = training.table.n_rows if weights is None else int((weights > 0).sum())
    if n_rows < _FEW_ROWS:
        return None, None
    plan = Plan(5) if n_rows < _MANY_ROWS else Plan(holdout=0.25)
    tests = plan.test_rows(training, recipe.seed)
    try:
        folds = run_folds(recipe, training, tests)
    except RulekitError as error:  # the model itself is sound, and already written
        log.warning("could not fit again with rows held out: %s", error)
        return None, None
    seen = ", which the old model may have seen" if recipe.goal.start else ""
    return f"{plan}{seen}", quality_of(pooled([fold.tally for fold in folds]))


def _classes(held_out: Classification) -> str:
    """A further table, of a few classes."""
    rows = [(plain(c.label), percent(c.precision), percent(c.recall)) for c in held_out.classes]
    text = table([("Held-out class", "Precision", "Recall"), *rows], "<>>")
    return f"\n\n{text}" if 1 < len(rows) <= _MAX_CLASSES else ""


def _flags(quality: Classification) -> str:
    """A further line on the labels, unless they are all alike."""
    if not quality.flagged:
        return ""
    flagged, caught, accuracy = map(percent, (quality.flagged, quality.caught, quality.accuracy))
    return f"\n  It flags {flagged} of rows and catches {caught} of events. Accuracy is {accuracy}."
