"""Compare an imported program with its original, and report the differences."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, cast

import numpy as np

from rulekit.errors import DataError, UnsupportedError
from rulekit.importers.draft import Draft
from rulekit.importers.features import highest_within
from rulekit.importers.originals import Answers, CannotCompareError, Original, installed
from rulekit.language.printer import condition_text
from rulekit.language.program import Input, Program
from rulekit.language.values import Kind, Label, Value
from rulekit.passes.probe_values import beside, constants_in
from rulekit.passes.probes import RowGenerator
from rulekit.progress import log
from rulekit.runtime.reference import Interpreter
from rulekit.runtime.scoring import Scorer
from rulekit.table.columns import Table, as_floats
from rulekit.table.frames import Frame
from rulekit.table.libraries import library_of
from rulekit.table.options import DEFAULT_OPTIONS
from rulekit.table.reading import inputs_of, open_frame
from rulekit.wording import Printed, counted, listed, quoted

_LISTED = 10
TOLERANCE, FLOAT32_TOLERANCE = 1e-9, 1e-6
# Generated rows combine values as no real row does, so the libraries round more on them.
_ON_GENERATED = {TOLERANCE: 1e-6, FLOAT32_TOLERANCE: 1e-5}
_DOUBLE_ROUNDING = 1e-13
_N_GENERATED, _N_REFUSED = 200, 12
_N_CUTS = 40  # of each column
_HUGE = 1e30  # beyond this, the libraries' own arithmetic loses its digits
_MAX_TRIED = 50  # a library refuses a whole table for one row, so each takes a call


@dataclass(frozen=True)
class Disagreement:
    row: int  # counted from 0
    place: str
    original: Label | float
    imported: Label | float | None  # None for no answer
    distance: float  # between the probabilities, or between the numbers

    def __str__(self) -> str:
        ours = "give no answer" if self.imported is None else quoted(self.imported)
        answers = f"the original says {quoted(self.original)}, the rules {ours}"
        if self.original == self.imported:
            answers = f"both say {quoted(self.original)}"
        apart = f" ({self.distance:.2g} apart)" if self.distance > 0 else ""
        return f"{self.place}: {answers}{apart}"


@dataclass(frozen=True)
class ImportReport(Printed):
    original: str
    n_rows: int
    compared: str  # "probabilities", "numbers", or "labels" if the original has nothing else
    tolerance: float  # for the row with the largest distance
    largest_distance: float
    ties: tuple[Disagreement, ...]  # the labels differ, but their scores are within the tolerance
    differences: tuple[Disagreement, ...]
    n_abstained: int = 0  # the rows to which the rules give no answer
    n_tried: int = 0  # of those, how many were given to the original, one at a time
    generated: bool = False  # the rows are not the user's

    @property
    def agrees(self) -> bool:
        return not self.differences

    def to_dict(self) -> dict[str, object]:
        return {"agrees": self.agrees, **asdict(self)}

    def __str__(self) -> str:
        found = "they agree" if self.agrees else f"{len(self.differences):,} differ"
        rows = counted(self.n_rows, "generated row" if self.generated else "row")
        lines = [f"Compared with {self.original} on {rows}: {found}."]
        if self.compared != "labels":
            lines.append(
                f"The {self.compared} are at most {self.largest_distance:.2g} apart; "
                f"{self.tolerance:.2g} is allowed."
            )
        if self.n_abstained:
            n_refused = self.n_tried - sum(row.imported is None for row in self.differences)
            lines.append(
                f"The rules give no answer for {counted(self.n_abstained, 'row')}. The original "
                f"refused {n_refused:,} of the {self.n_tried:,} that it was given."
            )
        for title, own in (("Differences", self.differences), ("Near ties", self.ties)):
            if own:
                lines += [f"{title}: {len(own):,}", *(f"  {row}" for row in own[:_LISTED])]
            if len(own) > _LISTED:
                lines.append(f"  and {len(own) - _LISTED:,} more")
        return "\n".join(lines)


class MismatchError(UnsupportedError):
    """An import that does not answer as its original does."""

    def __init__(self, report: ImportReport) -> None:
        super().__init__(report)
        self.report = report


@dataclass(frozen=True)
class Check:
    """A program, the draft that it was written from, and the model that it must agree with."""

    program: Program
    draft: Draft
    original: Original

    def on_generated_rows(self) -> ImportReport | None:
        """None if the original cannot be run."""
        rows = self._generated_rows()
        frame = open_frame(rows, DEFAULT_OPTIONS)
        frame.source = "the generated rows"
        try:
            report = self.on(rows, frame, generated=True)
        except CannotCompareError as error:
            log.info(f"the import is not checked: {error}")
            return None
        except DataError as error:
            log.warning(f"the import is not checked: {error}, with check=data or --check DATA")
            return None
        used = {item.name: rows[item.name] for item in self.program.used_inputs}
        placed = (replace(own, place=row_text(used, own.row)) for own in report.differences)
        return replace(report, differences=tuple(placed))

    def _generated_rows(self) -> dict[str, np.ndarray]:
        """The original's inputs: on and beside their cuts, and at typical values for arithmetic."""
        draft, cuts = self.draft, constants_in(self.program.blocks)
        numbers: dict[str, list[Value]] = defaultdict(list)
        generator = RowGenerator(map(draft.typed, draft.inputs), [self.program], closed=False)
        for name in draft.ordered:
            stride = len(cuts[name]) // _N_CUTS + 1
            numbers[name] += beside(Kind.NUMBER, sorted(cuts[name])[::stride])
        if features := list(draft.typical):
            chain = np.repeat(np.arange(len(features)), list(map(len, draft.typical.values())))
            values = np.concatenate(list(draft.typical.values()))
            raw = highest_within([feature.stages for feature in features], chain, values)
            for index, value in zip(chain.tolist(), raw.tolist()):
                numbers[features[index].source].append(value)
        usable = {name: [v for v in own if abs(float(v)) < _HUGE] for name, own in numbers.items()}
        return {
            name: np.array(cells, object if generator.inputs[name].kind is Kind.TEXT else float)
            for name, cells in generator.columns(usable, _N_GENERATED, _N_REFUSED).items()
        }

    def on(self, data: Any, frame: Frame, generated: bool = False) -> ImportReport:
        """Score `data`, which `frame` has opened, with both models and list the differences."""
        if not frame.n_rows:
            raise DataError(f"{frame.source} has no rows to compare")
        program, classes = self.program, self.program.output.classes
        inputs = [cast(Input, program.named.get(item.name, item)) for item in self.draft.inputs]
        table = inputs_of(frame, inputs, [item.name for item in program.used_inputs])
        scorer, rows = Scorer(program), self._as_the_original_takes(data, frame, table)
        ours = scorer.score(table, proba=classes is not None)
        abstains = np.isnan(ours.predictions) if classes is None else ours.predictions < 0
        answered, abstained = np.flatnonzero(~abstains), np.flatnonzero(abstains)
        if not len(answered):
            raise DataError(f"{frame.source}: {_why_no_answer(program, table)} Check on other rows")
        tried = abstained[:: math.ceil(len(abstained) / _MAX_TRIED) or 1].tolist()
        by_place = getattr(rows, "iloc", rows)  # of an array or a pandas frame
        batches = [by_place[answered] if tried else rows, *(by_place[[row]] for row in tried)]
        theirs, *singles = self.original.ask(batches)
        if isinstance(theirs, str):
            raise DataError(
                f"{frame.source}: the original refuses these rows: {theirs}. "
                "Check on rows that it takes"
            )
        predictions = ours.predictions[answered]
        tolerance = self._tolerance(scorer, table, predictions, generated)[answered]
        compared, distance = "numbers", np.abs(predictions - theirs.predictions)
        unlike = tied = np.zeros(len(answered), bool)
        if classes is not None:
            shares, given = np.asarray(ours.probabilities)[answered], theirs.probabilities
            compared, unlike = "labels" if given is None else "probabilities", distance > 0
            distance = np.abs(shares - (shares if given is None else given)).max(axis=1)
            if program.block and self.draft.thresholded.intersection(program.block.subjects):
                (threshold,) = program.block.rules[0].tests
                lead = scorer.values(table, [threshold.subject])[0][answered, 0] - threshold.operand
            else:
                scores = next(own for own in (given, theirs.scores, shares) if own is not None)
                each = np.arange(len(scores))
                lead = scores[each, predictions] - scores[each, theirs.predictions]
            tied = unlike & (np.abs(lead) <= tolerance)
        wrong = ~(distance <= tolerance) | (unlike & ~tied)

        def labels(found: np.ndarray) -> list[Label | float]:
            return [classes[own] if classes else own for own in found.tolist()]

        def found_in(chosen: np.ndarray) -> list[Disagreement]:
            places, apart = answered[chosen].tolist(), distance[chosen].tolist()
            sides = labels(theirs.predictions[chosen]), labels(predictions[chosen])
            return list(map(Disagreement, places, map(frame.place, places), *sides, apart))

        unrefused = (
            Disagreement(row, frame.place(row), labels(own.predictions)[0], None, 0.0)
            for row, own in zip(tried, singles)
            if isinstance(own, Answers)
        )
        return ImportReport(
            self.original.title,
            frame.n_rows,
            compared,
            float(tolerance[distance.argmax()]),
            float(distance.max()),
            tuple(found_in(tied & ~wrong)),
            (*found_in(wrong), *unrefused),
            len(abstained),
            len(tried),
            generated,
        )

    def _as_the_original_takes(self, data: Any, frame: Frame, table: Table) -> Any:
        """The rows to give the original: the user's own array or pandas columns, where possible."""
        draft, names, columns = self.draft, self.original.names, {}
        marked = {item.name for item in self.program.used_inputs if item.missing}
        if isinstance(data, np.ndarray) and data.ndim == 2 and not (draft.code_lists or marked):
            return data
        for index, name in enumerate(item.name for item in draft.inputs):
            position = index if frame.nameless else position_of(frame, name)
            if position is None:
                columns[name] = np.full(frame.n_rows, np.nan)  # no rule uses it
            elif library_of(data) == "pandas" and name not in marked:
                columns[name] = data.iloc[:, position].reset_index(drop=True)
            elif (column := table.by_name.get(name) or frame.column(position)).kind is Kind.TEXT:
                gap = None if name in draft.none_for_gap else np.nan
                columns[name] = np.array([*(column.levels or ()), gap], object)[column.values]
            else:
                columns[name] = np.asarray(as_floats(column), np.float64)
        if names is None and not draft.code_lists:
            return np.column_stack([np.asarray(column) for column in columns.values()])
        pandas = installed("pandas")
        rows = pandas.DataFrame({n: pandas.Series(c, dtype=c.dtype) for n, c in columns.items()})
        for name, categories in draft.code_lists.items():
            rows[name] = rows[name].astype("category").cat.set_categories(categories)
            if draft.knows_only_codes:
                rows[name] = rows[name].cat.codes.where(rows[name].notna())
        return rows if names is None else rows.set_axis(names, axis=1)

    def _tolerance(
        self, scorer: Scorer, table: Table, predictions: np.ndarray, generated: bool
    ) -> np.ndarray:
        """Rounding grows with the size of the numbers and, in float32, with the count of trees.

        A calibrator multiplies the rounding of its input by its slope, so each row has its own.
        """
        # Given float32 columns, scikit-learn scales and sums in float32.
        has_float32 = any(column.values.dtype == np.float32 for column in table.columns)
        is_single = self.draft.sums_in_float32 or (has_float32 and not self.original.library)
        least = FLOAT32_TOLERANCE if is_single else TOLERANCE
        least = _ON_GENERATED[least] if generated else least
        if is_single:
            least *= max(1.0, math.sqrt(len(self.program.blocks) / 100))
        if self.program.output.classes is None:
            least *= max(1.0, float(np.abs(predictions).max()))
        ramps = [ramp for ramp in self.draft.ramps if ramp.subject in self.program.needed]
        names = list(dict.fromkeys(ramp.subject for ramp in ramps))
        values = dict(zip(names, scorer.values(table, names))) if names else {}
        slack, error = np.zeros(table.n_rows), FLOAT32_TOLERANCE if is_single else _DOUBLE_ROUNDING
        for subject, low, high, slope in ramps:
            value = values[subject][:, 0]
            on_ramp = (low - error <= value) & (value <= high + error)
            slack[on_ramp] += slope * min(error, high - low)
        return np.maximum(least, slack)


def position_of(frame: Frame, name: str) -> int | None:
    """The column that an input is read from, if the table has names and holds it."""
    return None if frame.nameless else frame.find(frame.options.columns.get(name, name))


def row_text(columns: Mapping[str, Sequence[object] | np.ndarray], row: int) -> str:
    """A generated row has no place, so it goes by its values."""
    return listed((f"{name} = {quoted(cells[row])}" for name, cells in columns.items()), 12)


def _why_no_answer(program: Program, table: Table) -> str:
    """The line that stops the first row of a table in which every row is refused."""
    row = {column.name: next(iter(column.stored())) for column in table.columns}
    values = Interpreter(program).run(row).values
    tests = (line.tests for line in program.abstentions)
    first = next(own for own in tests if all(test.holds(values[test.subject]) for test in own))
    return f"no row gets an answer, the first because {condition_text(program, first)}."
