"""Turn a fitted model, or its file, into a program over the raw columns."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rulekit.errors import DataError, SettingError, UnsupportedError, suggestion
from rulekit.importers.check import Check, ImportReport, MismatchError, position_of
from rulekit.importers.draft import Draft, DraftPart
from rulekit.importers.features import Feature, Features, Lookup, Numeric
from rulekit.importers.loading import load_original
from rulekit.importers.originals import Original
from rulekit.importers.rules.source import READERS, RuleSource
from rulekit.language import limits
from rulekit.language.program import Input, Output, Predict, Program, rarer
from rulekit.language.rules import Comments
from rulekit.language.values import Kind, Label
from rulekit.table.columns import kind_of
from rulekit.table.data import Data
from rulekit.table.frames import Frame, Wanted, default_names
from rulekit.table.labels import as_labels, class_named, find_label
from rulekit.table.options import DEFAULT_OPTIONS, ReadOptions
from rulekit.table.privacy import without_rare_values
from rulekit.table.reading import inputs_of, open_frame
from rulekit.wording import quoted

# What pandas.read_csv takes as missing, beside an empty cell.
_PANDAS_MARKS = (
    *("NA", "N/A", "n/a", "<NA>", "#NA", "#N/A", "#N/A N/A", "NULL", "null", "None"),
    *("NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)


class Conversion(NamedTuple):
    program: Program
    report: ImportReport | None  # if it was checked


def convert(
    fitted: object,
    check: Data | bool | None = None,
    *,
    target: str | None = None,
    positive: Label | None = None,
    dialect: str | None = None,
    on: str | None = None,
    special: Mapping[str, Sequence[float | str]] | None = None,
    names: Sequence[str] | None = None,
    classes: Sequence[Label] | None = None,
    categories: Mapping[str, Sequence[Label]] | None = None,
    booleans: Iterable[str] = (),
    missing: float | None = None,
    allow_pickle: bool = False,
    options: ReadOptions | None = None,
) -> Conversion:
    """Import an estimator, a pipeline, a booster, or the path of a saved one.

    The result is compared with the original on the table `check`, read by `options`, or else on
    generated rows; a difference raises MismatchError. `check=False` skips the comparison.

    The other arguments supply what a model does not record: the names of the output, the columns
    and the classes, the `positive` class, a booster's `categories` in the order of their codes,
    the columns that are `booleans`, and the number that XGBoost read as `missing`.

    A file of rules is known by its suffix. SQL needs its `dialect`, and is checked `on` a server.
    """
    options = options or DEFAULT_OPTIONS
    path = Path(fitted) if isinstance(fitted, str | os.PathLike) else Path()
    if (dialect or on) and path.suffix.lower() != ".sql":
        raise SettingError("--dialect and --on are for a file whose name ends in .sql")
    if special and path.suffix.lower() not in (".csv", ".xlsx"):
        raise SettingError("--special is for a points table")
    if path.suffix.lower() in READERS:
        if names or classes or categories or booleans or missing is not None or allow_pickle:
            raise SettingError(
                f"{path} names its own columns and classes; leave out the options for fitted models"
            )
        rows = None if isinstance(check, bool | None) else open_frame(check, options)
        source = RuleSource(path, options, rows, check is not False, target, positive, dialect, on)
        return Conversion(*replace(source, special=special or {}).imported())
    if isinstance(check, bool | None) and replace(options, missing=()) != DEFAULT_OPTIONS:
        raise SettingError("an option for reading a table needs --check")
    original = load_original(fitted, allow_pickle, missing)
    _require_applicable(original, bool(categories), missing)
    frame = None
    if check is not None and not isinstance(check, bool):
        recorded = original.names if names is None else list(names)
        expected = [Input(str(name), Kind.NUMBER) for name in recorded or ()]
        frame = open_frame(check, options, Wanted(expected))
    inputs = [Input(name, Kind.NUMBER) for name in _names(original, names, frame)]
    output = Output(target or "y", _classes(original, classes))
    draft = Draft(inputs, replace(output, event=_event(output, positive, original, frame)))
    for name, listed in (categories or {}).items():
        draft.code_lists[_existing(name, inputs)] = list(listed)
    flags = {_existing(name, inputs) for name in booleans} | _booleans(original, inputs, frame)
    program = _written(draft, original, flags - set(draft.code_lists))
    marked = (_with_pandas_marks(options.marked(item), frame) for item in program.inputs)
    program, report = replace(program, inputs=tuple(marked)), None
    if frame is not None:
        report = Check(program, draft, original).on(check, frame)
    elif check is not False:
        report = Check(program, draft, original).on_generated_rows()
    if report is not None and not report.agrees:
        raise MismatchError(report)
    # A model does not say which of its categories are rare, but a table does.
    listed = [item.name for item in program.used_inputs if item.known]
    table = inputs_of(frame, program.inputs, listed) if frame is not None and listed else None
    return Conversion(without_rare_values(program, table), report)


def _written(draft: Draft, original: Original, booleans: set[str]) -> Program:
    def raw(name: str) -> Feature:
        if name in booleans:
            return Lookup(name, (draft.stored(name, True),), np.array([1.0, 0.0, math.nan]))
        return Numeric(name)

    matrix = Features(tuple(raw(item.name) for item in draft.inputs))
    output = original.convert(DraftPart(draft, tuple(range(draft.output.n_classes))), matrix)
    line = Predict(output.scores, output.probabilities, 0 if draft.output.classes else 0.0)
    program = draft.ending_in(line, Comments((f" Imported from {original.title}.",)))
    inputs = list(map(draft.typed, draft.inputs))
    # Steps are never missing or infinite unless an input is, but they may hold a refused code.
    codes = [Input(name, Kind.NUMBER) for name in dict.fromkeys(draft.codes)]
    abstentions = draft.domain.abstentions([*inputs, *codes], program.needed)
    if abstentions:
        why = Comments((" The original refuses these rows.",))
        abstentions = (replace(abstentions[0], comments=why), *abstentions[1:])
    program = replace(program, abstentions=abstentions).without_unused_steps()
    # An array is matched by position, so its columns all stay. Others may have any type.
    stay = original.names is None or bool(original.library)
    reached = draft.reached | program.needed
    return replace(program, inputs=tuple(item for item in inputs if stay or item.name in reached))


def _event(
    output: Output, positive: Label | None, original: Original, frame: Frame | None
) -> int | None:
    """`positive`, else a threshold's class, the usual one, the rarer, or the second."""
    if output.classes is None or len(output.classes) != 2:
        if positive is not None:
            raise SettingError("--positive needs a model of two classes")
        return None
    if positive is not None:
        return class_named(positive, output.classes)
    for event in (original.event, output.usual_event, original.rarer):
        if event is not None:
            return event
    position = None if frame is None else position_of(frame, output.name)
    totals = np.zeros(2)
    labels = [] if frame is None or position is None else frame.column(position).stored()
    for value, count in Counter(labels).items():
        if value is not None and (index := find_label(value, output.classes)) is not None:
            totals[index] += count
    return rarer(totals) if totals.all() else 1


def _with_pandas_marks(item: Input, frame: Frame | None) -> Input:
    """Declare the marks in a text file that pandas reads as missing, unless the model knows them.

    The model was then fitted on gaps where the file has marks, so `predict` must read gaps too.
    """
    position = None if frame is None else position_of(frame, item.name)
    if frame is None or position is None or item.kind is not Kind.TEXT:
        return item
    column, marks = frame.column_as(position, Input(item.name, Kind.TEXT)), set(item.missing)
    for code, level in enumerate(column.levels or ()):
        if level in _PANDAS_MARKS and level not in (item.known or ()):
            row = int((column.values == code).argmax())
            if frame.written(frame.names[position], row):
                marks.add(level)
    return replace(item, missing=tuple(sorted(marks)))


def _require_applicable(original: Original, has_categories: bool, missing: float | None) -> None:
    if has_categories and original.library not in ("LightGBM", "XGBoost"):
        raise SettingError(
            "categories are for LightGBM and XGBoost; put an encoder in the pipeline instead"
        )
    is_given = missing is not None and not math.isnan(missing)
    if is_given and original.missing != missing:
        raise SettingError("missing is for XGBoost's boosters and files, which do not record it")


def _names(original: Original, given: Sequence[str] | None, frame: Frame | None) -> list[str]:
    count, names = original.n_features, original.names
    if not 0 < count <= limits.MAX_INPUTS:
        raise UnsupportedError(
            f"the model has {count:,} columns; the limit is {limits.MAX_INPUTS:,}"
        )
    if given is not None:
        names = [str(name) for name in given]
    elif frame is not None and not frame.nameless:
        names = _as_the_table_spells(names, count, frame)
    names = default_names(count) if names is None else names
    if len(set(names)) != len(names) or len(names) != count:
        raise SettingError(
            f"the model takes {count} columns, but has {len(set(names))} different names for them; "
            "give one for each, in order"
        )
    return names


def _as_the_table_spells(names: list[str] | None, count: int, frame: Frame) -> list[str] | None:
    """LightGBM writes spaces as underscores, and a model fitted on an array has no names."""
    if names is not None:
        found = map(frame.find, names)
        return [name if at is None else frame.names[at] for name, at in zip(names, found)]
    if len(frame.names) == count:
        return list(frame.names)
    if frame.find("x0") is None:
        raise SettingError(
            f"the model takes {count} columns without names, and {frame.source} has "
            f"{len(frame.names)}; name them in order with names=[...], or --name for each"
        )
    return None


def _booleans(original: Original, inputs: Sequence[Input], frame: Frame | None) -> set[str]:
    found = {inputs[index].name for index in original.booleans}
    for item in inputs:
        # A type that rules cannot test matters only if one does.
        with suppress(DataError):
            if frame is not None and (at := position_of(frame, item.name)) is not None:
                found |= {item.name} if frame.column(at).kind is Kind.BOOLEAN else set()
    return found


def _existing(name: str, inputs: Sequence[Input]) -> str:
    names = [item.name for item in inputs]
    if name not in names:
        raise SettingError(f"the model has no column {quoted(name)}{suggestion(str(name), names)}")
    return name


def _classes(original: Original, given: Sequence[Label] | None) -> tuple[Label, ...] | None:
    labels = original.classes if given is None else list(given)
    if given is not None and not len(set(given)) == len(given) == len(original.classes or ()):
        raise SettingError(
            f"the model has {len(original.classes or ())} classes; give a different name for each"
        )
    if labels is None:
        return None
    if len(labels) > limits.MAX_CLASSES:
        raise UnsupportedError(f"the model has more than {limits.MAX_CLASSES:,} classes, the limit")
    kinds = {kind_of(type(label)) for label in labels}
    kind = kinds.pop()
    has_fractions = kind is Kind.NUMBER and any(float(label) % 1 for label in labels)
    if kinds or kind in (None, Kind.DATE) or has_fractions:
        raise UnsupportedError("the classes must be all text, all whole numbers or all booleans")
    return as_labels(kind, labels)
