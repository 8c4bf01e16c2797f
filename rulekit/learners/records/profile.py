"""The profile of a model's training rows, as its rule file's `about` section records it."""

import datetime
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from rulekit.errors import DataError
from rulekit.export.fingerprint import fingerprint
from rulekit.language.about import Histogram, TrainingProfile
from rulekit.language.examples import Examples
from rulekit.language.program import Input, Program
from rulekit.language.values import Kind, Value, calendar_day, day_number
from rulekit.learners.records.bands import Bands, bands_of
from rulekit.learners.records.histograms import ABOVE, BELOW, INNER, MISSING, RARE, Bins
from rulekit.passes.lowering import inputs_for
from rulekit.runtime.scoring import Scorer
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
    uncounted: Sequence[str] = ()  # the inputs whose present bands the file has no counts of

    @classmethod
    def of(
        cls, program: Program, table: Table, weighing: np.ndarray | None, with_score: bool = True
    ) -> Self:
        """`weighing` has each row's weight, and under it the observed rows that it stands for.

        The profile is then of the population described, in as many rows as the weights are worth.
        """
        rows: np.ndarray | slice = slice(None)
        weights = None
        if weighing is not None:
            own, copies = weighing
            weights = own * (own.sum() / squared(own, copies).sum())
            # The bins are those of a sample. A repeated row could make a rare value look common.
            times = np.bincount(drawn(weights, min(weights.sum(), _MAX_ROWS)), minlength=len(own))
            rows = np.repeat(np.arange(len(own)), np.minimum(times, copies).astype(int))

        def binned(column: Column, known: Sequence[Value] | None = None) -> Bins:
            bins = Bins.of(replace(column, values=column.values[rows]), known)
            return bins if weights is None else bins.counted(column, weights)

        inputs = {}
        for item in program.used_inputs:
            column = replace(table.by_name[item.name], special=item.special, order=item.order)
            inputs[item.name] = binned(column, item.known)
        bands = {
            name: replace(found, rows=found.count(table.by_name[name], weights))
            for name, found in bands_of(program).items()
        }
        if not with_score:
            return cls(inputs, bands=bands)
        predictions, score = answers_for(Scorer(program), table)
        names, event = score.levels, program.event
        bins = Bins(Kind.TEXT, values=names).counted(score, weights) if names else binned(score)
        flagged = None if event is None else np.bincount(predictions == event, weights, 2)[1]
        return cls(inputs, bins, flagged, bands)

    @classmethod
    def recorded(cls, program: Program, with_score: bool) -> Self:
        inputs, written, score = recorded_inputs(program), program.profile.inputs, None
        tested = {name: own for name, own in bands_of(program).items() if name in inputs}
        with _reading():
            bands = {
                name: replace(own, rows=_read_rows(written[name].bands, len(own.names)))
                for name, own in tested.items()
                if written[name].of_bands == own.checksum
            }
            if answers := program.profile.score if with_score else None:
                score = _read_bins(Input("", Kind.NUMBER), answers, _answer_names(program))
        uncounted = [name for name in tested if name not in bands]
        return cls(inputs, score, answers.flagged if answers else None, bands, uncounted)


def recorded_inputs(program: Program) -> dict[str, Bins]:
    """What the file holds for the inputs that are still in use, and of the same type."""
    written = program.profile.inputs
    with _reading():
        if "profile" in program.facts:  # it could not be read as one
            raise ValueError
        return {
            item.name: _read_bins(item, written[item.name])
            for item in program.used_inputs
            if item.name in written and (written[item.name].type or "number") == item.kind
        }


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, OverflowError):
        raise DataError(
            "the profile in the rule file's about section is damaged; restore it, or give "
            "--reference a table to compare with"
        ) from None


def with_profile(program: Program, training: Training) -> Program:
    """Record a histogram of each input in use, and of the answers."""
    used = tuple(training.table.by_name[item.name] for item in program.used_inputs)
    table = Table(used, training.table.n_rows)
    weighing, n_rows = None, table.n_rows
    if training.weights is not None:
        weighing = np.array([training.weights, training.row_counts])
        n_rows = training.weights.sum() ** 2 / squared(*weighing).sum()
    if n_rows < MIN_ROWS or not used:
        return replace(program, profile=TrainingProfile())
    remembers = any(isinstance(step, Examples) for step in program.steps)
    is_overfitted = scale_of(program) != "grades" and (
        remembers or program.n_conditions * _ROWS_FOR_A_CONDITION > training.n_observed
    )
    if table.n_rows > (most := _MAX_ROWS if weighing is None else _MAX_WEIGHTED_ROWS):
        rows = np.sort(np.random.default_rng(0).choice(table.n_rows, most, replace=False))
        table, weighing = table.take(rows), None if weighing is None else weighing[:, rows]
    grades = _counted_grades(program, training) if weighing is None else None
    found = Profile.of(program, table, weighing, with_score=not (is_overfitted or grades))
    inputs = {name: _written(bins) for name, bins in found.inputs.items()}
    for name, bands in found.bands.items():
        counts = np.rint(bands.rows).astype(np.int64).tolist()
        inputs[name] = replace(inputs[name], bands=counts, of_bands=bands.checksum)
    score, flagged = grades or (found.score, found.flagged)
    if score is None:
        return replace(program, profile=TrainingProfile(inputs))
    n_flagged = None if flagged is None else round(flagged)
    answers = replace(_written(score), type=None, values=None, flagged=n_flagged)
    return replace(program, profile=TrainingProfile(inputs, answers, _texts(program, training)))


def _texts(program: Program, training: Training) -> dict[str, Histogram]:
    """The rows with each value of each named text, if the table has the inputs for it."""
    found = {}
    for name in program.named_texts:
        if all(item.name in training.table.by_name for item in inputs_for(program, [name])):
            codes = Scorer(program).text_codes(training.table, name)
            rows = np.bincount(codes + 1, training.weights, len(program.words(name)) + 1)
            gaps, *others = np.rint(rows).astype(np.int64).tolist()
            found[name] = Histogram(rows=others, missing=gaps, of_bands=_checksum(program, name))
    return found


def _checksum(program: Program, text: str) -> str:
    """Of the model, and of the later steps that this named text needs."""
    needed = program.needed_by([text])
    steps = tuple(step for step in program.later_steps if step.name in needed)
    return fingerprint(replace(program, later_steps=steps))[:8]


def recorded_shares(program: Program, text: str) -> dict[Value | None, float]:
    """The training rows' share with each value of a named text, unless the rules have changed."""
    own, words = program.profile.texts.get(text), (None, *program.words(text))
    if own is None or own.of_bands != _checksum(program, text):
        return {}
    with _reading():
        rows = _read_rows([own.missing, *own.rows], len(words))
    return dict(zip(words, (rows / rows.sum()).tolist()))


def scale_of(program: Program) -> Scale:
    """How a program's answers are binned: by rule, by probability or number, or by class."""
    block = program.direct_block
    if block and block.n_outcomes <= _MAX_GRADES:
        return "grades"
    return "classes" if program.output.classes and program.event is None else "score"


def answers_for(scorer: Scorer, table: Table) -> tuple[np.ndarray, Column]:
    """The predictions, and the answers on their scale. There a row with no answer is missing."""
    program, scale = scorer.program, scale_of(scorer.program)
    has_risks = scale == "score" and program.event is not None
    predictions, shares, outcomes = scorer.score(table, proba=has_risks, rule=scale == "grades")
    if scale == "score":
        values = predictions if shares is None else shares[:, program.event]
        return predictions, Column("", Kind.NUMBER, values)
    codes, names = predictions if outcomes is None else outcomes, _answer_names(program)
    return predictions, Column("", Kind.TEXT, np.where(codes < len(names), codes, -1), names)


def _answer_names(program: Program) -> tuple[str, ...]:
    scale = scale_of(program)
    if scale == "grades":
        return program.result.outcome_names
    return tuple(map(str, program.output.classes or ())) if scale == "classes" else ()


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


def _read_rows(written: Sequence[float] | None, n_bins: int) -> np.ndarray:
    rows = np.array(written, np.float64)
    if not (rows.shape == (n_bins,) and rows.min() >= 0 and 0 < rows.sum() < np.inf):
        raise ValueError
    return rows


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
    rows = _read_rows([own.missing, first, *own.rows, last], (len(edges) or 1) + len(values) + 2)
    if len(edges) == 1 or list(edges) != sorted(edges):
        raise ValueError
    # Without a list of known values, the common ones are all there are unless some were rare.
    known = item.known or (None if last or item.kind is Kind.BOOLEAN else values)
    known_values = None if known is None else frozenset(known)
    return Bins(item.kind, edges, values, known_values, rows, int(own.once), item.order)
