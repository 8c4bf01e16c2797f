"""The profile of a model's training rows, as its rule file's `about` section records it."""

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from rulekit.errors import DataError
from rulekit.language.about import Histogram, TrainingProfile
from rulekit.language.examples import Examples
from rulekit.language.program import Input, Program
from rulekit.language.values import Kind, Value, calendar_day, day_number
from rulekit.learners.records.bands import Bands, bands_of
from rulekit.learners.records.histograms import ABOVE, BELOW, INNER, MISSING, RARE, Bins
from rulekit.runtime.scoring import Scorer, Scores
from rulekit.statistics import squared
from rulekit.table.columns import Column, Table
from rulekit.table.training import Training
from rulekit.table.weights import drawn

MIN_ROWS = 50  # fewer tell too little, and a profile would come close to listing them
_MAX_ROWS, _MAX_WEIGHTED_ROWS = 10_000, 200_000
_MAX_GRADES = 30
_ROWS_FOR_A_CONDITION = 10  # with fewer, a model scores its training rows unlike any others

Scale = Literal["grades", "score", "classes"]


@dataclass(frozen=True)
class Profile:
    """The reference that new rows are compared with."""

    inputs: Mapping[str, Bins]
    score: Bins | None = None  # its missing rows are those with no answer
    flagged: float | None = None  # how many of the score's rows are labelled as the event
    bands: Mapping[str, Bands] = field(default_factory=dict)

    @classmethod
    def of(cls, program: Program, table: Table) -> Self:
        inputs, bands = _input_bins(program, table), _counted_bands(program, table)
        return cls(inputs, *_score_bins(program, table), bands)

    @classmethod
    def by_weight(
        cls, program: Program, table: Table, weights: np.ndarray, copies: np.ndarray
    ) -> Self:
        """The population that the weights describe, in as many rows as they are worth."""
        weights = weights * (weights.sum() / squared(weights, copies).sum())
        # The bins are those of a sample. A repeated row could make a rare value look common.
        times = np.bincount(drawn(weights, min(weights.sum(), _MAX_ROWS)), minlength=len(weights))
        usual = cls.of(
            program,
            table.take(np.repeat(np.arange(len(times)), np.minimum(times, copies).astype(int))),
        )
        assert usual.score is not None
        scores = answers_for(Scorer(program), table)

        def recounted(bins: Bins, column: Column) -> Bins:
            return replace(bins, rows=bins.count(column, weights=weights))

        return cls(
            {name: recounted(bins, table.by_name[name]) for name, bins in usual.inputs.items()},
            recounted(usual.score, score_column(program, scores)),
            usual.flagged
            if usual.flagged is None
            else float(weights[scores.predictions == program.event].sum()),
            _counted_bands(program, table, weights),
        )

    @classmethod
    def recorded(cls, program: Program, with_score: bool) -> Self:
        """What the file holds for the inputs that are still in use, and of the same type."""
        written, score = program.profile.inputs, program.profile.score
        try:
            if "profile" in program.facts:  # it could not be read as one
                raise ValueError
            inputs = {
                item.name: _read_bins(item, written[item.name])
                for item in program.used_inputs
                if item.name in written and (written[item.name].type or "number") == item.kind
            }
            bands = {
                name: _read_bands(own, written[name])
                for name, own in bands_of(program).items()
                if name in inputs and written[name].of_bands == own.checksum
            }
            if not with_score or score is None:
                return cls(inputs, bands=bands)
            bins = _read_bins(Input("", Kind.NUMBER), score, _answer_names(program))
            return cls(inputs, bins, score.flagged, bands)
        except (TypeError, ValueError, OverflowError):
            raise DataError(
                "the profile in the rule file's about section is damaged; restore it, or give "
                "--reference a table to compare with"
            ) from None


def with_profile(program: Program, training: Training) -> Program:
    """Record a histogram of each input in use, and of the answers."""
    used = tuple(training.table.by_name[item.name] for item in program.used_inputs)
    table = Table(used, training.table.n_rows)
    weights, copies = training.row_weights, training.row_counts
    n_rows = (
        table.n_rows
        if training.weights is None
        else weights.sum() ** 2 / squared(weights, copies).sum()
    )
    if n_rows < MIN_ROWS or not used:
        return replace(program, profile=TrainingProfile())
    remembers = any(isinstance(step, Examples) for step in program.steps)
    is_overfitted = scale_of(program) != "grades" and (
        remembers or program.n_conditions * _ROWS_FOR_A_CONDITION > training.n_observed
    )
    if training.weights is None:
        sample = table.take(_some_rows(table.n_rows, _MAX_ROWS))
        found = Profile(_input_bins(program, sample), bands=_counted_bands(program, sample))
        if not is_overfitted:
            bins, flagged = _counted_grades(program, training) or _score_bins(program, sample)
            found = replace(found, score=bins, flagged=flagged)
    else:
        rows = _some_rows(table.n_rows, _MAX_WEIGHTED_ROWS)
        found = Profile.by_weight(program, table.take(rows), weights[rows], copies[rows])
    inputs = {name: _written(bins) for name, bins in found.inputs.items()}
    for name, bands in found.bands.items():
        counts = np.rint(bands.rows).astype(np.int64).tolist()
        inputs[name] = replace(inputs[name], bands=counts, of_bands=bands.checksum)
    if is_overfitted or found.score is None:
        return replace(program, profile=TrainingProfile(inputs))
    score, flagged = found.score, found.flagged
    n_flagged = None if flagged is None else round(flagged)
    answers = replace(_written(score), type=None, values=None, flagged=n_flagged)
    return replace(program, profile=TrainingProfile(inputs, answers))


def scale_of(program: Program) -> Scale:
    """How a program's answers are binned: by rule, by probability or number, or by class."""
    block = program.direct_block
    if block and block.n_outcomes <= _MAX_GRADES:
        return "grades"
    return "classes" if program.output.classes and program.event is None else "score"


def answers_for(scorer: Scorer, table: Table) -> Scores:
    """Score the rows, with no more than `score_column` needs."""
    scale, has_classes = scale_of(scorer.program), scorer.program.output.classes is not None
    return scorer.score(table, proba=scale == "score" and has_classes, rule=scale == "grades")


def score_column(program: Program, scores: Scores) -> Column:
    """The answers on their scale. A row with no answer is missing."""
    scale, names = scale_of(program), _answer_names(program)
    if scale == "score":
        shares = scores.probabilities
        values = scores.predictions if shares is None else shares[:, program.event]
        return Column("", Kind.NUMBER, values)
    codes = np.asarray(scores.outcomes) if scale == "grades" else scores.predictions
    if program.guard:
        codes = np.where(codes < len(names), codes, -1)
    return Column("", Kind.TEXT, codes, names)


def _answer_names(program: Program) -> tuple[str, ...]:
    scale = scale_of(program)
    if scale == "grades":
        return program.result.outcome_names
    return tuple(map(str, program.output.classes or ())) if scale == "classes" else ()


def _some_rows(n_rows: int, most: int) -> np.ndarray | slice:
    if n_rows <= most:
        return slice(None)
    return np.random.default_rng(0).choice(n_rows, most, replace=False)


def _input_bins(program: Program, table: Table) -> dict[str, Bins]:
    def declared(item: Input) -> Column:
        return replace(table.by_name[item.name], special=item.special, order=item.order)

    return {item.name: Bins.of(declared(item), item.known) for item in program.used_inputs}


def _counted_bands(
    program: Program, table: Table, weights: np.ndarray | None = None
) -> dict[str, Bands]:
    return {
        name: replace(bands, rows=bands.count(table.by_name[name], weights))
        for name, bands in bands_of(program).items()
    }


def _score_bins(program: Program, table: Table) -> tuple[Bins, float | None]:
    scores = answers_for(Scorer(program), table)
    column, event = score_column(program, scores), program.event
    flagged = None if event is None else float(np.count_nonzero(scores.predictions == event))
    if column.levels is None:
        return Bins.of(column), flagged
    bins = Bins(Kind.TEXT, values=column.levels)
    return replace(bins, rows=bins.count(column)), flagged


def _counted_grades(program: Program, training: Training) -> tuple[Bins, float | None] | None:
    """From the rules' own counts, if those are of whole rows, which saves scoring any."""
    block, event = program.block, program.event
    if scale_of(program) != "grades" or block is None:
        return None
    rows = block.counts.sum(axis=1)
    n_rows = training.remote.n_rows if training.remote else training.table.n_rows
    if block.approximate or rows.sum() != n_rows or (rows % 1).any():
        return None
    bins = Bins(Kind.TEXT, values=block.outcome_names, rows=np.pad(rows, (2, 1)))
    return bins, None if event is None else float(rows[block.labels == event].sum())


def _written(bins: Bins) -> Histogram:
    rows = np.rint(bins.rows).astype(np.int64).tolist()
    kind = None if bins.kind is Kind.NUMBER else str(bins.kind)
    common = Histogram(kind, rows=rows[INNER], missing=rows[MISSING])
    marks = _plain(bins.kind, bins.edges or bins.values)
    if bins.edges:
        codes = _plain(bins.kind, bins.values) or None
        return replace(common, edges=marks, values=codes, below=rows[BELOW], above=rows[ABOVE])
    return replace(common, values=marks, unseen=rows[BELOW], rare=rows[RARE], once=bins.once)


def _plain(kind: Kind, values: Sequence[Value]) -> list[Value]:
    if kind is Kind.NUMBER:
        return [int(x) if x % 1 == 0 and abs(x) < 1e15 else x for x in map(float, values)]
    if kind is Kind.DATE:
        return [calendar_day(float(value)).isoformat() for value in values]
    return list(map(bool, values) if kind is Kind.BOOLEAN else values)


def _read_bands(bands: Bands, own: Histogram) -> Bands:
    rows = np.array(own.bands, np.float64)
    if not (rows.shape == (len(bands.names),) and rows.min() >= 0 and 0 < rows.sum() < np.inf):
        raise ValueError
    return replace(bands, rows=rows)


def _read_bins(item: Input, own: Histogram, values: tuple[Value, ...] = ()) -> Bins:
    def number(value: Value) -> float:
        if item.kind is Kind.DATE:
            return day_number(datetime.date.fromisoformat(str(value)))
        return float(value)

    edges = tuple(map(number, own.edges or ()))
    values = values or tuple(
        str(value) if item.kind is Kind.TEXT else number(value) for value in own.values or ()
    )
    first, last = (own.below, own.above) if edges else (own.unseen, own.rare)
    rows = np.array([own.missing, first, *own.rows, last], np.float64)
    is_sound = len(rows) == (len(edges) or 1) + len(values) + 2 and len(edges) != 1
    if not (
        is_sound and rows.min() >= 0 and 0 < rows.sum() < np.inf and list(edges) == sorted(edges)
    ):
        raise ValueError
    # Without a list of known values, the common ones are all there are unless some were rare.
    known = item.known or (None if last or item.kind is Kind.BOOLEAN else values)
    known_values = None if known is None else frozenset(known)
    return Bins(item.kind, edges, values, known_values, rows, int(own.once), item.order)
