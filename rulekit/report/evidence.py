"""The rows and counts that a report's figures come from, and how far each can be trusted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from rulekit.errors import DataError
from rulekit.evaluation.evaluations import labelled_rows, rows_of
from rulekit.evaluation.quality import Classification, Figure, Quality, figures_of, quality_of
from rulekit.evaluation.tally import Tally, recorded, tally
from rulekit.language.program import Program
from rulekit.learners.records.provenance import held_out_interval, is_edited, is_training_table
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
from rulekit.wording import interval_text, quoted, rows_text


@dataclass(frozen=True)
class GivenTable:
    """The table of `--data`, with the arguments that read it."""

    data: Data | Frame
    target: ColumnData | None
    weight: ColumnData | None
    count: ColumnData | None
    costs: Costs | None
    options: ReadOptions

    def rows(self, program: Program, beside: Sequence[str | None] = ()) -> Training:
        return labelled_rows(program, **vars(self), beside=beside)


class HeldOut(NamedTuple):
    """The figures that `learn` recorded, from fitting again with some rows held out."""

    method: str
    figures: list[Figure]
    numbers: Mapping[str, float]


@dataclass(frozen=True)
class Evidence:
    """The given rows or, with none, the counts in the rule file."""

    program: Program
    has_stale_counts: bool
    given: GivenTable | None = None  # in a form that can be read again
    name: str = ""
    rows: Training | None = None
    is_labelled: bool = True  # if not, one class stands in for all the labels

    @cached_property
    def is_edited(self) -> bool:
        return is_edited(self.program)

    @cached_property
    def tally(self) -> Tally | None:
        if self.rows is not None:
            return tally(self.program, self.rows)
        return None if self.has_stale_counts else recorded(self.program)

    @cached_property
    def quality(self) -> Quality | None:
        has_truth = self.is_labelled and (self.rows or self.program.output.classes)
        return quality_of(self.tally) if self.tally and has_truth else None

    @cached_property
    def is_training(self) -> bool | None:
        """Whether the tally is of the training rows; None if the file does not say."""
        made, rows = self.program.provenance, self.rows
        if rows is None:
            return True if made.learner else None
        if made.data is None or not self.is_labelled:
            return None
        if is_training_table(self.program, rows):
            return True
        # The digest cannot be compared after an edit that drops an input, nor with a sample's.
        is_as_long = made.rows == (rows_of(rows)[1] or rows.n_observed)
        return None if is_as_long and (self.is_edited or rows.is_sample) else False

    @property
    def source(self) -> str:
        """What the tally is of, as in "the training rows"."""
        if self.rows is None:
            return "the training rows" if self.is_training else "the rows that the rule file counts"
        weights = " (by their weights)" if self.rows.is_weighted else ""
        return f"{rows_text(*rows_of(self.rows))} of {self.name}{weights}"

    @cached_property
    def held_out(self) -> HeldOut | None:
        made = self.program.provenance
        numbers, ends = made.held_out_figures, held_out_interval(made)
        if self.given and self.given.costs:
            numbers.pop("cost", None)
        figures = figures_of(numbers, {"auc": interval_text(ends)} if ends else {}, {})
        method = str((made.held_out or {}).get("method", "rows that were held out"))
        return HeldOut(method, figures, numbers) if figures and not self.is_edited else None

    @property
    def leads_with_held_out(self) -> bool:
        """Only labelled rows that are known to be other than the training rows come first."""
        return self.held_out is not None and (self.quality is None or self.is_training is not False)

    @property
    def leading_figures(self) -> list[Figure]:
        if self.held_out and self.leads_with_held_out:
            return self.held_out.figures
        return self.quality.figures() if self.quality else []

    @property
    def beats_held_out(self) -> bool:
        """Whether other rows are ranked so well that they may include training rows."""
        ends = self.held_out and held_out_interval(self.program.provenance)
        if not ends or self.leads_with_held_out:
            return False
        return isinstance(self.quality, Classification) and (self.quality.auc or 0) > ends[1]

    @property
    def share_left_out(self) -> float:
        """Of all the table's rows, those that have no outcome."""
        if (rows := self.rows) is None:
            return 0.0
        return rows.n_left_out / (rows.n_left_out + (rows_of(rows)[1] or rows.table.n_rows))

    def card(self) -> Card | None:
        """The program as a scorecard, if it is one, with the counts that can be trusted."""
        program, rows = self.program, self.rows
        if (card := Card.of(program)) is None or not (rows or self.has_stale_counts):
            return card
        if rows is None:
            uncounted = (replace(block, counts=0 * block.counts) for block in program.blocks)
            return Card.of(program.with_blocks(uncounted))
        provenance = replace(program.provenance, class_weights=rows.class_factors)
        return Card.of(recount(replace(program, output=rows.output, provenance=provenance), rows))


def evidence_for(
    program: Program, old: Program | None, given: GivenTable | None, beside: Sequence[str | None]
) -> Evidence:
    """Labels are optional, unless the target names them."""
    evidence, output = Evidence(program, has_stale_counts(program, old)), program.output
    if given is None:
        return evidence
    evidence = replace(evidence, name=table_name(given.data))
    given = replace(given, data=readable_again(program, given.data, given.options))
    try:
        return replace(evidence, given=given, rows=given.rows(program, beside))
    except DataError:
        if given.target is not None or _has_labels(program, given):
            raise
    log.warning(
        f"{evidence.name} has no labels in a column {quoted(output.name)}, so the report cannot "
        "judge its answers; --target names another column"
    )
    frame = open_frame(given.data, given.options, Wanted.by(program, only=False))
    given = replace(given, data=frame, target=[(output.classes or [0.0])[0]] * frame.n_rows)
    return replace(evidence, given=given, rows=given.rows(program, beside), is_labelled=False)


def readable_again(program: Program, data: Data | Frame, options: ReadOptions) -> Data | Frame:
    if isinstance(data, str | Path) and data != "-":
        return data
    return open_frame(data, options, Wanted.by(program, only=False))


def has_column(program: Program, data: Data | Frame, name: str, options: ReadOptions) -> bool:
    return next(open_batches(data, options, Wanted.by(program, only=False))).find(name) is not None


def _has_labels(program: Program, given: GivenTable) -> bool:
    name, kind, classes = program.output.name, answer_kind(program.output), program.output.classes
    for frame in open_batches(given.data, given.options, Wanted.by(program, only=False)):
        if frame.find(name) is None:
            break
        if not answers_in(frame, name, "y", kind, classes or ()).gaps().all():
            return True
    return False


def table_name(data: Data | Frame | None) -> str:
    """Only a file's own name is shown: its folder is private, and a URL may hold a password."""
    return Path(data).name if isinstance(data, str | Path) and Path(data).is_file() else "the table"
