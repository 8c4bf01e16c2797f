"""The one reader: any source of rows, as typed columns for learning or for scoring."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from rulekit.errors import DataError, SettingError
from rulekit.language.limits import MAX_INPUTS
from rulekit.language.program import Input, Output, Program
from rulekit.language.values import Kind, Label
from rulekit.progress import log
from rulekit.table import labels, levels, screening
from rulekit.table.cells import quoted
from rulekit.table.columns import Column, Table
from rulekit.table.frames import Frame, as_floats, default_names
from rulekit.table.libraries import any_column
from rulekit.table.options import AS_IS, DEFAULT_OPTIONS, ReadOptions
from rulekit.table.sources import open_frame
from rulekit.table.training import Training
from rulekit.threads import in_parallel

__all__ = ["AS_IS", "ReadOptions", "inputs_of", "read_inputs", "read_labelled", "read_training"]

Item = TypeVar("Item")

_THREADED_ROWS = 50_000


def read_training(
    data: Any,
    target: Any,
    *,
    ignore: Iterable[str | int] = (),
    nominal: Iterable[str | int] = (),
    weight: Any = None,
    costs: labels.Costs | None = None,
    regression: bool = False,
    unlabelled: bool = False,
    options: ReadOptions | None = None,
) -> Training:
    """Type each column and set the answers apart. `target` and `weight` are names or arrays.

    Rows with no answer are left out or, with `unlabelled`, are kept in `Training.unlabelled`.
    """
    options = options or DEFAULT_OPTIONS
    if target is None:
        raise SettingError("name the column to predict, or give the labels as an array")
    frame = open_frame(data, options)
    if len(frame.names) > MAX_INPUTS:
        raise DataError(f"{frame.source} has more than {MAX_INPUTS:,} columns, which is the limit")
    answers = _answers(frame, target, "y", Kind.NUMBER if regression else None)
    classes, answer_values = (
        (None, labels.numbers_of(answers, "target")) if regression else labels.classes_of(answers)
    )
    taken = positions(frame, [name for name in (target, weight) if isinstance(name, str)])
    chosen = sorted(set(range(len(frame.names))) - taken - positions(frame, ignore))
    as_categories = positions(frame, nominal)
    columns = _each(frame, lambda i: _learnable(frame, i, i in as_categories), chosen)
    screened = not (options.as_is or frame.nameless)
    if screened:
        vouched = as_categories | positions(frame, options.types)
        columns = [c for i, c in zip(chosen, columns) if i in vouched or screening.is_useful(c)]
    output = Output(answers.name, classes)
    table = Table(tuple(columns), frame.n_rows)
    training = _answered(frame, table, output, answer_values, weight, unlabelled)
    screening.list_columns(training)
    if screened:
        screening.point_out_oddities(training)
    if costs:
        return replace(training, output=replace(output, costs=labels.costs_of(costs, classes)))
    return training


def read_inputs(
    data: Any,
    inputs: Sequence[Input],
    options: ReadOptions | None = None,
    *,
    used: Collection[str] | None = None,
) -> Table:
    """Read columns by their declared types. Give all of a program's inputs; `used` picks some."""
    return inputs_of(open_frame(data, options or DEFAULT_OPTIONS), inputs, used)


def read_labelled(
    data: Any,
    program: Program,
    *,
    target: Any = None,
    weight: Any = None,
    options: ReadOptions | None = None,
    used: Collection[str] | None = None,
    new_classes: bool = False,
) -> Training:
    """Rows with their answers, by a program's types and classes.

    The target is the program's output unless given, and the inputs are those that it uses. A
    label that it lacks is an error or, with `new_classes`, is added after its own.
    """
    frame = open_frame(data, options or DEFAULT_OPTIONS)
    used = {item.name for item in program.used_inputs} if used is None else set(used)
    declared = tuple(item for item in program.inputs if item.name in used)
    columns = tuple(
        levels.nominal(column) if item.known or item.kind in (Kind.TEXT, Kind.BOOLEAN) else column
        for item, column in zip(declared, inputs_of(frame, program.inputs, used).columns)
    )
    output = program.output
    answers = _answers(frame, output.name if target is None else target, "y", answer_kind(output))
    if output.classes is None:
        values = labels.numbers_of(answers, "target")
    else:
        classes, values = _against_classes(frame, answers, output.classes, new_classes)
        output = replace(output, classes=classes)
    training = _answered(frame, Table(columns, frame.n_rows), output, values, weight)
    return replace(training, declared=declared)


def inputs_of(frame: Frame, inputs: Sequence[Input], used: Collection[str] | None = None) -> Table:
    wanted = None if used is None else set(used)
    needed = [(i, item) for i, item in enumerate(inputs) if wanted is None or item.name in wanted]
    if not _goes_by_position(frame, inputs):
        needed = [(frame.position(item.name), item) for _, item in needed]
    return Table(tuple(_each(frame, lambda pair: frame.column_as(*pair), needed)), frame.n_rows)


def positions(frame: Frame, names: Iterable[str | int] | None) -> set[int]:
    """The columns that a user named or, by whole numbers, counted from 0."""
    found = set()
    for name in [names] if isinstance(names, str) else () if names is None else names:
        counted = isinstance(name, int | np.integer) and 0 <= name < len(frame.names)
        found.add(int(name) if counted else frame.position(str(name)))
    return found


def answer_kind(output: Output) -> Kind:
    if output.classes is None:
        return Kind.NUMBER
    return {str: Kind.TEXT, bool: Kind.BOOLEAN}.get(type(output.classes[0]), Kind.NUMBER)


def _goes_by_position(frame: Frame, inputs: Sequence[Input]) -> bool:
    if not frame.nameless or len(frame.names) == len(inputs):
        return frame.nameless
    names = [item.name for item in inputs]
    if names != default_names(len(names)) and set(names) <= set(frame.names):
        return False  # learned from such an array, with some columns left out
    raise DataError(
        f"{frame.source} has {len(frame.names)} columns, but the rules declare {len(inputs)} "
        "inputs; give one column for each, in order, or a table with named columns"
    )


def _each(frame: Frame, read: Callable[[Item], Column], items: Sequence[Item]) -> list[Column]:
    if frame.n_rows < _THREADED_ROWS or frame.nameless:
        return [read(item) for item in items]
    return in_parallel(read, items)


def _learnable(frame: Frame, index: int, is_nominal: bool) -> Column:
    frame.find(frame.names[index])  # refuses a name that two columns have
    column = frame.column(index, is_nominal)
    if is_nominal or column.levels is not None or column.kind is Kind.BOOLEAN:
        return levels.nominal(column)
    values = as_floats(column)
    return column if values is column.values else replace(column, values=values)


def _answers(frame: Frame, given: Any, unnamed: str, kind: Kind | None) -> Column:
    """The target or the weights, from a column's name or from an array."""
    if isinstance(given, str):
        return frame.answers(frame.position(given), kind)
    name = getattr(given, "name", None)
    name = name if isinstance(name, str) and name else unnamed
    while name in frame.names:
        name += "_"
    column = any_column(name, given)
    if len(column.values) != frame.n_rows:
        raise DataError(
            f"{frame.source} has {frame.n_rows:,} rows, but {name} has {len(column.values):,}"
        )
    return column


def _against_classes(
    frame: Frame, answers: Column, classes: tuple[Label, ...], new_classes: bool
) -> tuple[tuple[Label, ...], np.ndarray]:
    found, codes = labels.classes_of(answers)
    all_classes, indices = list(classes), []
    for code, label in enumerate(found):
        index = labels.find_label(label, classes)
        if index is None:
            if not new_classes or type(label) is not type(classes[0]):
                place = frame.place(int(np.argmax(codes == code)))
                raise DataError(
                    f"{place}: the label is {quoted(label)}, {labels.not_a_class(label, classes)}"
                )
            index = len(all_classes)
            all_classes.append(label)
        indices.append(index)
    return tuple(all_classes), np.array([*indices, -1], np.int32).take(codes)


def _answered(
    frame: Frame,
    table: Table,
    output: Output,
    target: np.ndarray,
    weight: Any,
    keep_others: bool = False,
) -> Training:
    """The rows that have an answer, with their weights."""
    if not frame.n_rows:
        raise DataError(f"{frame.source} has no rows")
    answered = ~np.isnan(target) if output.classes is None else target >= 0
    n_left_out = frame.n_rows - int(np.count_nonzero(answered))
    if n_left_out == frame.n_rows:
        raise DataError(f"{frame.source}: no row has a value for {quoted(output.name)}")
    weights = None if weight is None else _weights(frame, weight, answered)
    training = Training(table, output, target, weights)
    if not n_left_out:
        return training
    training = training.take(np.flatnonzero(answered))
    if keep_others:
        return replace(training, unlabelled=table.take(np.flatnonzero(~answered)))
    log.warning(
        f"left out {screening.counted(n_left_out, 'row')} with no {quoted(output.name)} "
        f"(first: {frame.place(int(answered.argmin()))})"
    )
    return training


def _weights(frame: Frame, weight: Any, answered: np.ndarray) -> np.ndarray:
    weights = labels.numbers_of(_answers(frame, weight, "weight", Kind.NUMBER), "weight")
    bad = answered & ~(weights >= 0)
    if bad.any():
        row = int(bad.argmax())
        found = "missing" if np.isnan(weights[row]) else f"{weights[row]:g}"
        raise DataError(f"{frame.place(row)}: the weight is {found}; give a number, 0 or more")
    if not weights[answered].any():
        raise DataError(f"{frame.source}: every weight is zero; at least one row must count")
    return weights
