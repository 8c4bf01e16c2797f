"""The rows and counts that a report's figures come from, and how far each can be trusted."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from rulekit.evaluation.evaluations import labelled_rows, n_rows_of, sampled_from
from rulekit.evaluation.quality import Classification, Figure, Quality, quality_of, recorded_figures
from rulekit.evaluation.tally import Tally, recorded, tally
from rulekit.language.program import Program
from rulekit.learners.records.provenance import is_edited, is_training_table
from rulekit.learners.scorecard.card import Card
from rulekit.progress import log
from rulekit.report.overview import has_stale_counts
from rulekit.runtime.recount import recount
from rulekit.table.data import ColumnData, Data
from rulekit.table.frames import Frame, Wanted
from rulekit.table.labels import Costs, answer_kind
from rulekit.table.options import ReadOptions
from rulekit.table.reading import answers_in, open_batches, open_frame
from rulekit.table.training import Training
from rulekit.wording import quoted, rows_text


@dataclass(frozen=True)
class GivenTable:
    """The table of `--data`, in a form that can be read more than once."""

    data: Data | Frame
    name: str
    target: ColumnData  # if it has no labels, one class stands in for them all
    is_labelled: bool
    weight: ColumnData | None
    count: ColumnData | None
    costs: Costs | None
    options: ReadOptions

    def rows(self, program: Program, beside: Sequence[str] = ()) -> Training:
        roles = self.target, self.weight, self.count, self.costs
        return labelled_rows(program, self.data, *roles, self.options, *beside)


def given_table(
    program: Program,
    data: Data | Frame,
    target: ColumnData | None,
    weight: ColumnData | None,
    count: ColumnData | None,
    costs: Costs | None,
    options: ReadOptions,
) -> GivenTable:
    """Labels are optional, unless `target` names them."""
    name, output = table_name(data), program.output
    wanted = Wanted.by(program, only=False)
    data = readable_again(program, data, options)
    if target is not None:
        return GivenTable(data, name, target, True, weight, count, costs, options)
    with closing(open_batches(data, options, wanted)) as batches:  # type: ignore[type-var]
        is_labelled = any(_has_labels(program, frame) for frame in batches)
    target = output.name
    if not is_labelled:
        log.warning(
            f"{name} has no labels in a column {quoted(target)}, so the report cannot judge its "
            "answers; --target names another column"
        )
        data = open_frame(data, options, wanted)
        target = [output.classes[0] if output.classes else 0.0] * data.n_rows
    return GivenTable(data, name, target, is_labelled, weight, count, costs, options)


def readable_again(program: Program, data: Data | Frame, options: ReadOptions) -> Data | Frame:
    if isinstance(data, str | Path) and data != "-":
        return data
    return open_frame(data, options, Wanted.by(program, only=False))


def has_column(program: Program, data: Data | Frame, name: str, options: ReadOptions) -> bool:
    wanted = Wanted.by(program, only=False)
    with closing(open_batches(data, options, wanted)) as batches:  # type: ignore[type-var]
        return next(batches).find(name) is not None


def table_name(data: Data | Frame | None) -> str:
    """Only a file's own name is shown: its folder is private, and a URL may hold a password."""
    if isinstance(data, str | Path) and Path(data).is_file():
        return Path(data).name
    return "the table"


def _has_labels(program: Program, frame: Frame) -> bool:
    output = program.output
    if frame.find(output.name) is None:
        return False
    labels = answers_in(frame, output.name, "y", answer_kind(output), output.classes or ())
    return not labels.gaps().all()


class HeldOut(NamedTuple):
    """The figures that `learn` recorded, from fitting again with some rows held out."""

    method: str
    figures: list[Figure]
    numbers: Mapping[str, float]
    auc_interval: Sequence[float]  # empty if it is not recorded


@dataclass(frozen=True)
class ReportEvidence:
    rows: Training | None
    is_labelled: bool  # whether the tally has true answers
    is_training: bool | None  # whether it is of the training rows; None if the file does not say
    source: str  # what the tally is of, as in "the 500 training rows"
    tally: Tally | None
    quality: Quality | None
    held_out: HeldOut | None
    is_edited: bool
    has_stale_counts: bool

    @property
    def leads_with_held_out(self) -> bool:
        """Only labelled rows that are known to be other than the training rows come first."""
        return self.held_out is not None and (self.quality is None or self.is_training is not False)

    @property
    def share_left_out(self) -> float:
        """Of all the table's rows, those that have no outcome."""
        if (rows := self.rows) is None:
            return 0.0
        return rows.n_left_out / (rows.n_left_out + (sampled_from(rows) or rows.table.n_rows))

    @property
    def leading_figures(self) -> list[Figure]:
        if self.held_out and self.leads_with_held_out:
            return self.held_out.figures
        return self.quality.figures() if self.quality else []

    @property
    def beats_held_out(self) -> bool:
        """Whether other rows are ranked so well that they may include training rows."""
        held_out, quality = self.held_out, self.quality
        if self.leads_with_held_out or not (held_out and held_out.auc_interval):
            return False
        return isinstance(quality, Classification) and (quality.auc or 0) > held_out.auc_interval[1]


def evidence_for(
    program: Program, old: Program | None, given: GivenTable | None, beside: Sequence[str]
) -> ReportEvidence:
    edited, is_stale = is_edited(program), has_stale_counts(program, old)
    held_out = None if edited else _held_out(program, with_cost=not (given and given.costs))
    if given is None:
        counts, quality = None if is_stale else recorded(program), None
        if counts is not None and program.output.classes:
            quality = quality_of(counts)
        is_training = True if program.provenance.learner else None
        source = "the training rows" if is_training else "the rows that the rule file counts"
        return ReportEvidence(
            None, True, is_training, source, counts, quality, held_out, edited, is_stale
        )
    rows = given.rows(program, beside)
    answers = tally(program, rows)
    quality = quality_of(answers) if given.is_labelled else None
    is_training = _is_training(program, rows, edited) if given.is_labelled else None
    source = f"{rows_text(n_rows_of(rows), sampled_from(rows))} of {given.name}"
    if rows.is_weighted:
        source += ", by their weights"
    return ReportEvidence(
        rows, given.is_labelled, is_training, source, answers, quality, held_out, edited, is_stale
    )


def card_figures(program: Program, evidence: ReportEvidence) -> Card | None:
    """The program as a scorecard, if it is one, with the counts that can be trusted."""
    card = Card.of(program)
    if card is None or (evidence.rows is None and not evidence.has_stale_counts):
        return card
    if evidence.rows is None:
        return Card.of(program.with_blocks(replace(b, counts=0 * b.counts) for b in program.blocks))
    # With one class standing in for the labels, the card has rows and no event rates.
    rows = evidence.rows
    provenance = replace(program.provenance, class_weights=rows.class_factors)
    return Card.of(recount(replace(program, output=rows.output, provenance=provenance), rows))


def _is_training(program: Program, rows: Training, edited: bool) -> bool | None:
    if program.provenance.data is None:
        return None
    if is_training_table(program, rows):
        return True
    # The digest cannot be compared after an edit that drops an input, nor with that of a sample.
    n_rows = sampled_from(rows) or rows.n_observed
    return None if n_rows == program.provenance.rows and (edited or rows.is_sample) else False


def _held_out(program: Program, with_cost: bool) -> HeldOut | None:
    facts, numbers = program.provenance.held_out or {}, program.provenance.held_out_figures
    match facts.get("auc_interval"):
        case [int(low) | float(low), int(high) | float(high)]:
            interval = [low, high]
        case _:
            interval = []
    shown = {key: number for key, number in numbers.items() if with_cost or key != "cost"}
    figures = recorded_figures(shown, {"auc": interval} if interval else {})
    method = str(facts.get("method", "rows that were held out"))
    return HeldOut(method, figures, numbers, interval) if figures else None
