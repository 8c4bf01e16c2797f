"""Compare an imported program with its original, and report the differences."""

import math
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
from rulekit.language.rules import Test
from rulekit.language.values import Kind, Label
from rulekit.passes.probe_values import beside, constants_in
from rulekit.passes.probes import RowGenerator
from rulekit.progress import log
from rulekit.runtime.reference import Interpreter
from rulekit.runtime.scoring import Scorer
from rulekit.table.columns import Column, Table, as_floats
from rulekit.table.frames import Frame
from rulekit.table.libraries import library_of
from rulekit.table.options import DEFAULT_OPTIONS
from rulekit.table.reading import inputs_of, open_frame
from rulekit.wording import Printed, counted, listed, quoted

_LISTED = 10
TOLERANCE, FLOAT32_TOLERANCE = 1e-9, 1e-6
# Generated rows combine values as no real row does, so the libraries round more on them.
GENERATED_TOLERANCE, GENERATED_FLOAT32_TOLERANCE = 1e-6, 1e-5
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


def check_itself(program: Program, draft: Draft, original: Original) -> ImportReport | None:
    """Compare on generated rows. None if the original cannot be run."""
    rows = _generated_rows(program, draft)
    frame = open_frame(rows, DEFAULT_OPTIONS)
    frame.source = "the generated rows"
    try:
        report = compare(program, draft, original, rows, frame, generated=True)
    except CannotCompareError as error:
        log.info(f"the import is not checked: {error}")
        return None
    except DataError as error:
        log.warning(f"the import is not checked: {error}, with check=data or --check DATA")
        return None

    def with_values(found: Disagreement) -> Disagreement:
        cells = (f"{i.name} = {quoted(rows[i.name][found.row])}" for i in program.used_inputs)
        return replace(found, place=listed(cells, 12))

    return replace(report, differences=tuple(map(with_values, report.differences)))


def _generated_rows(program: Program, draft: Draft) -> dict[str, np.ndarray]:
    """The original's inputs: on and beside their cuts, and at typical values for arithmetic."""
    generator = RowGenerator(map(draft.typed, draft.inputs), [program], closed=False)
    cuts, numbers = constants_in(program.blocks), {}
    for name in draft.ordered:
        numbers[name] = beside(Kind.NUMBER, sorted(cuts[name])[:: len(cuts[name]) // _N_CUTS + 1])
    if typical := draft.domain.typical:
        chain = np.repeat(np.arange(len(typical)), list(map(len, typical.values())))
        chains, features = [feature.stages for feature in typical], list(typical)
        raw = highest_within(chains, chain, np.concatenate(list(typical.values())))
        for index, value in zip(chain.tolist(), raw.tolist()):
            numbers.setdefault(features[index].source, []).append(value)
    numbers = {name: [v for v in own if abs(float(v)) < _HUGE] for name, own in numbers.items()}
    return {
        name: np.array(cells, object if generator.inputs[name].kind is Kind.TEXT else np.float64)
        for name, cells in generator.columns(numbers, _N_GENERATED, _N_REFUSED).items()
    }


def compare(
    program: Program,
    draft: Draft,
    original: Original,
    data: Any,
    frame: Frame,
    generated: bool = False,
) -> ImportReport:
    """Score `data`, which `frame` has opened, with both models and list the differences."""
    if not frame.n_rows:
        raise DataError(f"{frame.source} has no rows to compare")
    inputs = [program.named.get(item.name, item) for item in draft.inputs]
    table = inputs_of(frame, cast(list[Input], inputs), [item.name for item in program.used_inputs])
    classes, scorer = program.output.classes, Scorer(program)
    ours = scorer.score(table, proba=classes is not None)
    rows = _as_the_original_takes(program, draft, original, data, frame, table.by_name)
    abstains = np.isnan(ours.predictions) if classes is None else ours.predictions < 0
    answered, abstained = np.flatnonzero(~abstains), np.flatnonzero(abstains)
    if not len(answered):
        raise DataError(f"{frame.source}: {_why_no_answer(program, table)} Check on other rows")
    tried = abstained[:: math.ceil(len(abstained) / _MAX_TRIED) or 1].tolist()
    theirs, *singles = original.ask([_taken(rows, answered), *(_taken(rows, [r]) for r in tried)])
    if isinstance(theirs, str):
        raise DataError(
            f"{frame.source}: the original refuses these rows: {theirs}. "
            "Check on rows that it takes"
        )
    # Given float32 columns, scikit-learn scales and sums in float32.
    has_float32 = any(column.values.dtype == np.float32 for column in table.columns)
    is_single = draft.sums_in_float32 or (has_float32 and not original.library)
    predictions = ours.predictions[answered]
    slack = _calibration_slack(scorer, draft, table, is_single)[answered]
    tolerance = np.maximum(_tolerance(program, predictions, is_single, generated), slack)
    distance, unlike = np.zeros(len(answered)), predictions != theirs.predictions
    tied = np.zeros(len(answered), bool)
    if classes is None:
        compared, distance = "numbers", np.abs(predictions - theirs.predictions)
        unlike[:] = False
    else:
        shares = np.asarray(ours.probabilities)[answered]
        compared = "labels" if theirs.probabilities is None else "probabilities"
        if theirs.probabilities is not None:
            distance = np.abs(theirs.probabilities - shares).max(axis=1)
        if threshold := _threshold(program, draft):
            (score,) = scorer.values(table, [threshold.subject])
            tied = unlike & (np.abs(score[answered, 0] - threshold.operand) <= tolerance)
        else:
            tied = unlike & _are_level(predictions, shares, theirs, tolerance)
    wrong = ~(distance <= tolerance) | (unlike & ~tied)

    def found_in(chosen: np.ndarray) -> list[Disagreement]:
        places = answered[chosen].tolist()
        sides = (_labels(side[chosen], classes) for side in (theirs.predictions, predictions))
        apart = distance[chosen].tolist()
        return list(map(Disagreement, places, map(frame.place, places), *sides, apart))

    differences = found_in(wrong)
    for row, single in zip(tried, singles):
        if isinstance(single, Answers):
            (label,) = _labels(single.predictions, classes)
            differences.append(Disagreement(row, frame.place(row), label, None, 0.0))
    return ImportReport(
        original.title,
        frame.n_rows,
        compared,
        float(tolerance[distance.argmax()]),
        float(distance.max()),
        tuple(found_in(tied & ~wrong)),
        tuple(differences),
        len(abstained),
        len(tried),
        generated,
    )


def position_of(frame: Frame, name: str) -> int | None:
    """The column that an input is read from, if the table has names and holds it."""
    return None if frame.nameless else frame.find(frame.options.columns.get(name, name))


def _taken(rows: Any, chosen: np.ndarray | list[int]) -> Any:
    """Some rows of an array or a pandas frame."""
    return rows if len(chosen) == len(rows) else getattr(rows, "iloc", rows)[chosen]


def _why_no_answer(program: Program, table: Table) -> str:
    """The line that stops the first row of a table in which every row is refused."""
    row = {column.name: next(iter(column.stored())) for column in table.columns}
    values = Interpreter(program).run(row).values
    tests = (line.tests for line in program.abstentions)
    first = next(own for own in tests if all(test.holds(values[test.subject]) for test in own))
    return f"no row gets an answer, the first because {condition_text(program, first)}."


def _as_the_original_takes(
    program: Program,
    draft: Draft,
    original: Original,
    data: Any,
    frame: Frame,
    read: Mapping[str, Column],
) -> Any:
    """The rows to give the original: the user's own array or pandas columns, where possible."""
    marked = {item.name for item in program.used_inputs if item.missing}
    if isinstance(data, np.ndarray) and data.ndim == 2 and not (draft.category_dtypes or marked):
        return data
    columns = {}
    for index, item in enumerate(draft.inputs):
        position = index if frame.nameless else position_of(frame, item.name)
        if position is None:
            columns[item.name] = np.full(frame.n_rows, np.nan)  # no rule uses it
        elif library_of(data) == "pandas" and item.name not in marked:
            columns[item.name] = data.iloc[:, position].reset_index(drop=True)
        else:
            column = read.get(item.name) or frame.column(position)
            columns[item.name] = _cells(column, None if item.name in draft.none_for_gap else np.nan)
    if original.names is None and not draft.category_dtypes:
        return np.column_stack([np.asarray(column) for column in columns.values()])
    pandas = installed("pandas")
    rows = pandas.DataFrame({name: pandas.Series(c, dtype=c.dtype) for name, c in columns.items()})
    for name, categories in draft.category_dtypes.items():
        rows[name] = rows[name].astype("category").cat.set_categories(categories)
        if draft.knows_only_codes:
            rows[name] = rows[name].cat.codes.where(rows[name].notna())
    return rows if original.names is None else rows.set_axis(original.names, axis=1)


def _cells(column: Column, gap: float | None) -> np.ndarray:
    if column.kind is not Kind.TEXT:
        return np.asarray(as_floats(column), np.float64)
    return np.array([*(column.levels or ()), gap], object)[column.values]


def _tolerance(
    program: Program, predictions: np.ndarray, is_single: bool, generated: bool
) -> float:
    """Rounding grows with the size of the numbers and, in float32, with the count of trees."""
    tolerance = FLOAT32_TOLERANCE if is_single else TOLERANCE
    if generated:
        tolerance = GENERATED_FLOAT32_TOLERANCE if is_single else GENERATED_TOLERANCE
    if is_single:
        tolerance *= max(1.0, math.sqrt(len(program.blocks) / 100))
    if program.output.classes is None:
        tolerance *= max(1.0, float(np.abs(predictions).max()))
    return tolerance


def _calibration_slack(scorer: Scorer, draft: Draft, table: Table, is_single: bool) -> np.ndarray:
    """For each row, the rounding of a calibrator's input times the calibrator's slope there."""
    slack = np.zeros(table.n_rows)
    ramps = [ramp for ramp in draft.ramps if ramp.subject in scorer.program.needed]
    names = list(dict.fromkeys(ramp.subject for ramp in ramps))
    values = dict(zip(names, scorer.values(table, names))) if names else {}
    rounding = FLOAT32_TOLERANCE if is_single else _DOUBLE_ROUNDING
    for subject, low, high, slope in ramps:
        value = values[subject][:, 0]
        on_ramp = (low - rounding <= value) & (value <= high + rounding)
        slack[on_ramp] += slope * min(rounding, high - low)
    return slack


def _threshold(program: Program, draft: Draft) -> Test | None:
    """The test of a score that decides the label, if the result is one."""
    result = program.block
    if result and draft.thresholded.intersection(result.subjects):
        return result.rules[0].tests[0]
    return None


def _are_level(
    predictions: np.ndarray, shares: np.ndarray, theirs: Answers, tolerance: np.ndarray
) -> np.ndarray:
    """For each row, whether the scores of the two labels are within the tolerance."""
    evidence = (theirs.probabilities, theirs.scores, shares)
    scores = next(found for found in evidence if found is not None)
    rows = np.arange(len(scores))
    return np.abs(scores[rows, predictions] - scores[rows, theirs.predictions]) <= tolerance


def _labels(predictions: np.ndarray, classes: Sequence[Label] | None) -> list[Label | float]:
    return [classes[p] if classes else p for p in predictions.tolist()]
