"""The one reader: any source of rows, as typed columns for learning or for scoring."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from rulekit.errors import DataError, SettingError
from rulekit.language.limits import MAX_INPUTS
from rulekit.language.program import Input, Output, Program
from rulekit.language.values import Kind
from rulekit.progress import log
from rulekit.table import labels, levels, screening
from rulekit.table.answers import against_classes, answer_kind, answers_in, in_rows, with_answers
from rulekit.table.cells import quoted
from rulekit.table.columns import Column, Table
from rulekit.table.frames import Frame, as_floats, default_names
from rulekit.table.options import AS_IS, DEFAULT_OPTIONS, SAMPLE_ROWS, ReadOptions
from rulekit.table.sources import open_frame, open_sample
from rulekit.table.training import Training
from rulekit.table.wanted import Names, Sample, Wanted, listed, positions
from rulekit.threads import in_parallel

__all__ = ["AS_IS", "ReadOptions", "inputs_of", "read_inputs", "read_labelled", "read_training"]

Item = TypeVar("Item")

_THREADED_ROWS = 50_000


def read_training(
    data: Any,
    target: Any,
    *,
    ignore: Names | None = (),
    nominal: Names | None = (),
    weight: Any = None,
    costs: labels.Costs | None = None,
    regression: bool = False,
    unlabelled: bool = False,
    options: ReadOptions | None = None,
    seed: int = 0,
) -> Training:
    """Type each column and set the answers apart. `target` and `weight` are names or arrays.

    Rows with no answer are left out or, with `unlabelled`, are kept in `Training.unlabelled`.
    Where an engine holds the rows, they are `Training.remote`, and memory has a seeded sample.
    """
    options, kind = options or DEFAULT_OPTIONS, Kind.NUMBER if regression else None
    if isinstance(target, int | np.integer):
        target = str(target)  # pandas may name a column by a number
    if target is None:
        raise SettingError("name the column to predict, or give the labels as an array")
    wanted = Wanted(ignore=listed(ignore), nominal=listed(nominal), seed=seed)
    wanted = replace(wanted, target_kind=kind, has_classes=not regression)
    sample = _sample(data, options, wanted, target, weight, None if unlabelled else SAMPLE_ROWS)
    frame = sample.frame
    if len(frame.names) > MAX_INPUTS:
        raise DataError(f"{frame.source} has more than {MAX_INPUTS:,} columns, which is the limit")
    answers = answers_in(frame, target, "y", kind)
    if regression:
        classes, values = None, labels.numbers_of(answers, "target")
    else:
        classes, values = labels.classes_of(sample.labels or answers)
        if sample.labels:
            classes, values = against_classes(frame, answers, classes, False)
    taken = [name for name in (target, weight) if isinstance(name, str)]
    table = _learnable_table(sample, positions(frame, [*taken, *wanted.ignore]), wanted, options)
    output = Output(answers.name, classes, () if classes == () else labels.costs_of(costs, classes))
    training = with_answers(frame, table, output, values, weight, unlabelled)
    training = in_rows(_with_remote(training, sample, options))
    screening.point_out_marks(options.missing)
    screening.list_columns(training)
    if not (options.as_is or frame.nameless):
        screening.point_out_oddities(training)
    return training


def read_inputs(
    data: Any,
    inputs: Sequence[Input],
    options: ReadOptions | None = None,
    *,
    used: Collection[str] | None = None,
) -> Table:
    """Read columns by their declared types. Give all of a program's inputs; `used` picks some."""
    wanted = Wanted(only=[item.name for item in inputs] if used is None else list(used))
    return inputs_of(open_frame(data, options or DEFAULT_OPTIONS, wanted), inputs, used)


def read_labelled(
    data: Any,
    program: Program,
    *,
    target: Any = None,
    weight: Any = None,
    options: ReadOptions | None = None,
    used: Collection[str] | None = None,
    new_classes: bool = False,
    sample_rows: int | None = None,
) -> Training:
    """Rows with their answers, by a program's types and classes.

    The target is the program's output unless given, and the inputs are those that it uses. A
    label that it lacks is an error or, with `new_classes`, is added after its own. With
    `sample_rows`, an engine gives a sample of about that size, and keeps `Training.remote`.
    """
    options, output = options or DEFAULT_OPTIONS, program.output
    target, kind = output.name if target is None else target, answer_kind(output)
    used = {item.name for item in program.used_inputs} if used is None else set(used)
    declared = tuple(item for item in program.inputs if item.name in used)
    wanted = Wanted([item.name for item in declared], declared=declared, target_kind=kind)
    wanted = replace(wanted, has_classes=output.classes is not None, classes=output.classes or ())
    sample = _sample(data, options, wanted, target, weight, sample_rows)
    frame = sample.frame
    columns = tuple(
        levels.nominal(column) if item.known or item.kind in (Kind.TEXT, Kind.BOOLEAN) else column
        for item, column in zip(declared, inputs_of(frame, program.inputs, used).columns)
    )
    answers, classes = answers_in(frame, target, "y", kind, wanted.classes), output.classes
    if classes is None:
        values = labels.numbers_of(answers, "target")
    else:
        if sample.labels:
            classes, _ = against_classes(frame, sample.labels, classes, new_classes, placed=False)
        classes, values = against_classes(frame, answers, classes, new_classes)
    table, output = Table(columns, frame.n_rows), replace(output, classes=classes)
    training = with_answers(frame, table, output, values, weight)
    return in_rows(_with_remote(replace(training, declared=declared), sample, options))


def inputs_of(frame: Frame, inputs: Sequence[Input], used: Collection[str] | None = None) -> Table:
    wanted = None if used is None else set(used)
    needed = [(i, item) for i, item in enumerate(inputs) if wanted is None or item.name in wanted]
    if not _goes_by_position(frame, inputs):
        needed = [(frame.position(item.name), item) for _, item in needed]
    return Table(tuple(_each(frame, lambda pair: frame.column_as(*pair), needed)), frame.n_rows)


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


def _sample(
    data: Any, options: ReadOptions, wanted: Wanted, target: Any, weight: Any, size: int | None
) -> Sample:
    """Only answers that are columns of the source can go with a sample of it."""
    names = {"target": target, "weight": weight}
    wanted = replace(wanted, **{role: n for role, n in names.items() if isinstance(n, str)})  # type: ignore[arg-type]
    are_columns = isinstance(target, str) and isinstance(weight, str | None)
    if size and are_columns and options.engine != "memory":
        wanted = replace(wanted, sample=options.sample or size)
    return open_sample(data, options, wanted)


def _with_remote(training: Training, sample: Sample, options: ReadOptions) -> Training:
    frame, remote = sample.frame, sample.remote
    if remote is None:
        return training
    columns = {name: frame.names[frame.position(name)] for name in training.table.by_name}
    training = replace(training, remote=replace(remote, columns=columns, bins=options.bins))
    if training.is_sample:
        log.info(
            f"{remote.n_rows:,} rows stay in the engine; types and figures of quality come from a "
            f"sample of {training.table.n_rows:,} (--sample sets its size)"
        )
    return training


def _learnable_table(
    sample: Sample, skipped: set[int], wanted: Wanted, options: ReadOptions
) -> Table:
    frame = sample.frame
    chosen = [index for index in range(len(frame.names)) if index not in skipped]
    nominal = positions(frame, wanted.nominal)
    kinds = {frame.position(name): Kind(kind) for name, kind in options.types.items()}
    columns = _each(frame, lambda i: _learnable(frame, i, i in nominal, kinds.get(i)), chosen)
    if not (options.as_is or frame.nameless):
        vouched = nominal | kinds.keys()
        columns = [c for i, c in zip(chosen, columns) if i in vouched or screening.is_useful(c)]
    if sample.remote and sample.remote.n_rows > frame.n_rows:
        untyped = [c for c in columns if c.name not in options.types and c.gaps().all()]
        for column in untyped:
            log.warning(f"left out {quoted(column.name)}: empty in the sample (--type keeps it)")
            columns.remove(column)
    return Table(tuple(columns), frame.n_rows)


def _learnable(frame: Frame, index: int, is_nominal: bool, kind: Kind | None) -> Column:
    frame.find(frame.names[index])  # refuses a name that two columns have
    column = frame.column(index, is_nominal)
    if kind not in (None, column.kind):
        column = frame.column_as(index, Input(column.name, Kind(str(kind))))
    if is_nominal or column.levels is not None or column.kind is Kind.BOOLEAN:
        return levels.nominal(column)
    values = as_floats(column)
    return column if values is column.values else replace(column, values=values)
