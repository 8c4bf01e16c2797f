"""The one reader: any source of rows, as typed columns for learning or for scoring."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeGuard

import numpy as np

from rulekit.databases.urls import scheme_of
from rulekit.errors import DataError, SettingError
from rulekit.language.limits import MAX_INPUTS
from rulekit.language.program import Input, Output, Program
from rulekit.language.values import Kind, Label
from rulekit.options import options_in
from rulekit.progress import log
from rulekit.table import columns, labels, orders, screening, weights
from rulekit.table.columns import Column, Table, as_floats
from rulekit.table.data import ColumnData, Data
from rulekit.table.frames import EVERYTHING, Frame, Names, Wanted, as_batches
from rulekit.table.libraries import any_column, library_of, memory_frame
from rulekit.table.options import AS_IS, DEFAULT_OPTIONS, FILES, SAMPLE_ROWS, ReadOptions
from rulekit.table.orders import ValuesByColumn
from rulekit.table.training import Training
from rulekit.threads import Item, in_parallel
from rulekit.wording import counted, folded, listed, quoted

__all__ = ["AS_IS", "ReadOptions", "inputs_of", "read_inputs", "read_labelled", "read_training"]

_DATABASE: tuple[str, Collection[str]] = "a database", ()
_THREADED_ROWS = 50_000


def read_training(
    data: Data | Frame,
    target: ColumnData | None,
    *,
    ignore: Names | None = (),
    nominal: Names | None = (),
    only: Names | None = (),
    special: ValuesByColumn | None = None,
    ordered: ValuesByColumn | None = None,
    weight: ColumnData | None = None,
    count: ColumnData | None = None,
    costs: labels.Costs | None = None,
    regression: bool = False,
    unlabelled: bool = False,
    options: ReadOptions | None = None,
    seed: int = 0,
    positive: Label | None = None,
    beside: Sequence[str] = (),
    old: Program | None = None,
    admitted: Collection[str] | None = None,
) -> Training:
    """Type each column and set the answers apart. They, weights and counts are names or arrays.

    Rows with no answer are left out or, with `unlabelled`, are kept in `Training.unlabelled`.
    Where an engine holds the rows, they are `Training.remote`, and memory has a seeded sample.
    The columns `beside` go into `Training.beside`, whether or not they are inputs.
    The column that weighed the rows of an `old` model weighs these too. If it has `admitted`
    only some inputs, no others are read.
    """
    options, kind = options or DEFAULT_OPTIONS, Kind.NUMBER if regression else None
    if isinstance(target, int | np.integer):
        target = str(target)  # pandas may name a column by a number
    if target is None:
        raise SettingError("name the column to predict, or give the labels as an array")
    wanted = Wanted(columns=beside, ignore=_names(ignore), nominal=_names(nominal), seed=seed)
    wanted = replace(wanted, target_kind=kind, has_classes=not regression)
    size = None if unlabelled else SAMPLE_ROWS
    frame, weight = _sample(data, options, wanted, target, weight, count, size, old)
    if len(frame.names) > MAX_INPUTS:
        raise DataError(f"{frame.source} has more than {MAX_INPUTS:,} columns, which is the limit")
    options = _as_before(frame, options, old) if old else options
    if admitted is not None:
        roles = [name for name in (target, weight, count) if isinstance(name, str)]
        others = _unadmitted(frame, options, admitted, [*roles, *wanted.ignore], bool(_names(only)))
        wanted = replace(wanted, ignore=[*wanted.ignore, *others])
    table, left_out = _learnable_table(
        frame, wanted, options, target, weight, count, only, special, ordered
    )
    answers = answers_in(frame, target, "y", kind)
    if regression:
        classes, values = None, labels.numbers_of(answers, "target")
    else:
        classes, values = labels.classes_of(frame.all_labels or answers)
        if frame.all_labels:
            classes, values = against_classes(frame, answers, classes, False)
    was = old.output.name if old else answers.name
    name = was if folded(was) == folded(answers.name) else answers.name
    output = Output(name, classes, () if classes == () else labels.costs_of(costs, classes))
    training = Training(table, output, values, beside=_beside(frame, beside), left_out=left_out)
    training = _completed(frame, training, options, weight, count, unlabelled)
    screening.describe_rows(training)
    if not (options.as_is or frame.nameless):
        screening.warn_of_oddities(training)
    return training.with_event(positive)


def read_table(
    data: Data | Frame,
    *,
    ignore: Names | None = (),
    nominal: Names | None = (),
    only: Names | None = (),
    weight: ColumnData | None = None,
    count: ColumnData | None = None,
    special: ValuesByColumn | None = None,
    options: ReadOptions | None = None,
) -> Training:
    """Every row, with each column typed as for learning. There is no target, so it is all zeros."""
    options = options or DEFAULT_OPTIONS
    wanted = Wanted(ignore=_names(ignore), nominal=_names(nominal))
    frame = open_frame(data, options, wanted)
    if not frame.n_rows:
        raise DataError(f"{frame.source} has no rows")
    table, left_out = _learnable_table(frame, wanted, options, None, weight, count, only, special)
    return replace(without_answers(frame, table, weight, count), left_out=left_out)


def without_answers(
    frame: Frame, table: Table, weight: ColumnData | None, count: ColumnData | None
) -> Training:
    """A frame's table, with its weights and counts."""
    rows = Training(table, Output("", None), np.zeros(table.n_rows))
    return _weighed(frame, rows, np.ones(table.n_rows, bool), weight, count)


def read_inputs(
    data: Data | Frame,
    inputs: Sequence[Input],
    options: ReadOptions | None = None,
    *,
    used: Collection[str] | None = None,
    exact: bool = False,
) -> Table:
    """Read columns by their declared types. Give all of a program's inputs; `used` picks some.

    With `exact`, the cells are as an export gets them: typed, with no text mended and no marks.
    """
    wanted = Wanted(inputs, [item.name for item in inputs] if used is None else used, only=True)
    return inputs_of(open_frame(data, options or DEFAULT_OPTIONS, wanted), inputs, used, exact)


def read_labelled(
    data: Data | Frame,
    program: Program,
    *,
    target: ColumnData | None = None,
    weight: ColumnData | None = None,
    count: ColumnData | None = None,
    options: ReadOptions | None = None,
    used: Collection[str] | None = None,
    new_classes: bool = False,
    sample_rows: int | None = None,
    beside: Sequence[str] = (),
) -> Training:
    """Rows with their answers, by a program's types and classes.

    The target is the program's output unless given, and the inputs are those that it uses. A
    label that it lacks is an error or, with `new_classes`, is added after its own. With
    `sample_rows`, an engine gives a sample of about that size, and keeps `Training.remote`.
    """
    options, output = options or DEFAULT_OPTIONS, program.output
    target, kind = output.name if target is None else target, labels.answer_kind(output)
    used = {item.name for item in program.used_inputs} if used is None else set(used)
    declared = tuple(options.marked(item) for item in program.inputs if item.name in used)
    wanted = Wanted(program.inputs, used, beside, only=True, target_kind=kind)
    wanted = replace(wanted, has_classes=output.classes is not None, classes=output.classes or ())
    frame, weight = _sample(data, options, wanted, target, weight, count, sample_rows, program)
    read = tuple(
        columns.nominal(column) if item.known or item.kind in (Kind.TEXT, Kind.BOOLEAN) else column
        for item, column in zip(declared, inputs_of(frame, program.inputs, used).columns)
    )
    answers, classes = answers_in(frame, target, "y", kind, wanted.classes), output.classes
    if classes is None:
        values = labels.numbers_of(answers, "target")
    else:
        if frame.all_labels:
            classes, _ = against_classes(frame, frame.all_labels, classes, new_classes)
        classes, values = against_classes(frame, answers, classes, new_classes)
    table, output = Table(read, frame.n_rows), replace(output, classes=classes)
    training = Training(table, output, values, declared=declared, beside=_beside(frame, beside))
    return _completed(frame, training, options, weight, count)


def inputs_of(
    frame: Frame, inputs: Sequence[Input], used: Collection[str] | None = None, exact: bool = False
) -> Table:
    places = frame.input_positions(inputs, used)
    needed = [(places[item.name], item) for item in inputs if item.name in places]
    frame.expect({index: item.kind for index, item in needed})
    read = _read_columns(frame, lambda pair: frame.column_as(pair[0], pair[1], exact), needed)
    return Table(tuple(read), frame.n_rows)


def is_url(data: object) -> TypeGuard[str]:
    """True for any scheme, so that a misspelt one is not echoed, password and all, as a path."""
    return isinstance(data, str) and scheme_of(data) is not None


def refuse_idle_options(names: Iterable[str], sources: Sequence[str], options: ReadOptions) -> None:
    """Refuse an option on how a file is written, if it can act on none of these sources."""
    declared = options_in(ReadOptions)
    for item in (declared[name] for name in names if declared[name].heading == FILES):
        from rulekit.table.files.formats import File, kind_of_file

        kinds = [_DATABASE if is_url(s) else kind_of_file(File(s, options)) for s in sources]
        if not any(item.name in acting for _, acting in kinds):
            raise SettingError(f"{item.flag} does nothing for {kinds[0][0]}; leave it out")


def open_frame(data: Data | Frame, options: ReadOptions, wanted: Wanted = EVERYTHING) -> Frame:
    """All the rows or, if that is wanted and an engine can count them, a sample.

    Only the wanted columns are sure to be there.
    """
    (frame,) = _frames(data, options, wanted, whole=True)
    return frame


def open_batches(data: Data | Frame, options: ReadOptions, wanted: Wanted) -> Iterator[Frame]:
    """The rows in order, in at least one frame. A table in memory is one batch."""
    return _frames(data, options, wanted, whole=False)


def _frames(
    data: Data | Frame, options: ReadOptions, wanted: Wanted, whole: bool
) -> Iterator[Frame]:
    """Each kind of source is imported only when it is met, so that commands start quickly."""
    if isinstance(data, Frame):
        yield data
        return
    data = os.fspath(data) if isinstance(data, os.PathLike) else data
    if options.columns and wanted.only:
        options.refuse_columns_of_others([item.name for item in wanted.inputs])
    if not is_url(data) and (options.table is not None or options.query is not None):
        raise SettingError(
            "--table and --query choose the rows of a database, so give its URL, as in "
            "sqlite:///sales.db or postgresql://USER@HOST/NAME"
        )
    if is_url(data) or library_of(data) == "pyspark":
        from rulekit.table.remote.relation import spark_relation, url_opener
        from rulekit.table.remote.sampling import engine_frames

        in_spark = partial(spark_relation, data, options)
        frames = engine_frames(
            url_opener(data, options) if is_url(data) else in_spark, wanted, whole
        )
    elif isinstance(data, str):
        frames = _file_frames(data, options, wanted, whole)
    else:
        frame, whole = memory_frame(data), True
        frame.options, frames = options, iter([frame])
    for frame in list(frames) if whole else as_batches(frames):
        options.refuse_marks_of_others(frame.names, frame.source)
        yield frame


def _file_frames(path: str, options: ReadOptions, wanted: Wanted, whole: bool) -> Iterator[Frame]:
    from rulekit.table.files.formats import File, file_frames, is_large

    file = File(path, options)
    if wanted.sample is None or not (is_large(file, wanted) or options.engine == "duckdb"):
        return file_frames(file, wanted, whole)
    from rulekit.table.remote import large_file, sampling

    return sampling.engine_frames(large_file.LargeFile(file, wanted), wanted, whole)


def _read_columns(
    frame: Frame, read: Callable[[Item], Column], items: Sequence[Item]
) -> list[Column]:
    # The plan for a file of text has already done most of the work.
    if frame.n_rows < _THREADED_ROWS * (4 if frame.is_written else 1) or frame.nameless:
        return [read(item) for item in items]
    return in_parallel(read, items)


def _sample(
    data: Data | Frame,
    options: ReadOptions,
    wanted: Wanted,
    target: ColumnData,
    weight: ColumnData | None,
    count: ColumnData | None,
    size: int | None,
    model: Program | None,
) -> tuple[Frame, ColumnData | None]:
    """The rows and their weight. Only answers that are columns can go with a sample of them."""
    names = [given if isinstance(given, str) else None for given in (target, weight, count)]
    if names[1] is not None and names[1] == names[2]:
        raise SettingError(f"{quoted(weight)} is given to both --weight and --count; keep one")
    wanted = replace(wanted, target=names[0] or "", weight=names[1], count=names[2])
    are_columns = all(isinstance(given, str | None) for given in (target, weight, count))
    if size and are_columns and options.engine != "memory":
        wanted = replace(wanted, sample=options.sample or size)
    if weight is not None or model is None or not model.provenance.weight_column:
        return open_frame(data, options, wanted), weight
    frame = open_frame(data, options, replace(wanted, optional=[model.provenance.weight_column]))
    if (name := recorded_weight(model, frame, count)) and frame.remote:
        frame = open_frame(data, options, replace(wanted, weight=name))  # the engine must weigh too
    return frame, name


def recorded_weight(program: Program, frame: Frame, count: ColumnData | None) -> str | None:
    """The column that weighed a model's rows, if this table has it too and so is such a sample."""
    name = program.provenance.weight_column
    if name is None or frame.find(name) is None or (isinstance(count, str) and count == name):
        return None
    log.info(f"the rows are weighted by {quoted(name)}, as the model's were")
    return name


def _as_before(frame: Frame, options: ReadOptions, old: Program) -> ReadOptions:
    """Read an old model's inputs from the columns that scoring would, however they are spelt."""
    names = [item.name for item in old.inputs]
    claims, taken = Counter(map(folded, names)), {*frame.names, *options.columns}
    unique = (name for name in names if name not in taken and claims[folded(name)] == 1)
    free = {*frame.names}.difference(options.columns.values())
    places = ((name, frame.find(name)) for name in unique)
    spelt = {n: frame.names[at] for n, at in places if at is not None and frame.names[at] in free}
    return replace(options, columns={**spelt, **options.columns})


def _unadmitted(
    frame: Frame, options: ReadOptions, admitted: Collection[str], taken: Names, quietly: bool
) -> list[int]:
    """The positions of the columns that an old model was not given."""
    renamed = [column for name, column in options.columns.items() if name in admitted]
    known = frame.positions([*taken, *renamed])
    others = {i: n for i, n in enumerate(frame.names) if not (i in known or n in admitted)}
    if others and not quietly:
        log.warning(
            f"left out {listed(map(quoted, others.values()))}, which the old model does not have "
            "(an `input` line in the old file lets a column in)"
        )
    return list(others)


def _learnable_table(
    frame: Frame,
    wanted: Wanted,
    options: ReadOptions,
    target: ColumnData | None,
    weight: ColumnData | None,
    count: ColumnData | None,
    only: Names | None = (),
    special: ValuesByColumn | None = None,
    ordered: ValuesByColumn | None = None,
) -> tuple[Table, tuple[tuple[Column, str], ...]]:
    """The inputs; and the columns that were left out, each with the reason."""
    taken = [name for name in (target, weight, count) if isinstance(name, str)]
    skipped = frame.positions([*taken, *wanted.ignore])

    def position(name: str | int, flag: str) -> int:
        (index,) = frame.positions([options.columns.get(str(name), name)])
        if index in skipped:
            raise SettingError(f"{flag} names {quoted(frame.names[index])}, which is not an input")
        return index

    def by_position(given: ValuesByColumn | None, flag: str) -> dict[int, list[object]]:
        if not isinstance(given, Mapping | None):
            raise SettingError(f'give {flag[2:]} as a mapping, as in {{"column": [values]}}')
        return {
            position(name, flag): [] if values is None else [*np.array(values, object, ndmin=1)]
            for name, values in (given or {}).items()
        }

    if chosen := {position(name, "--only") for name in _names(only)}:
        skipped = set(range(len(frame.names))) - chosen
    codes, in_order = by_position(special, "--special"), by_position(ordered, "--ordered")
    renamed = {frame.position(column): name for name, column in options.columns.items()}
    names = {index: name for index, name in enumerate(frame.names) if name not in options.columns}
    names = {i: name for i, name in sorted((names | renamed).items()) if i not in skipped}
    nominal = frame.positions(wanted.nominal)
    kinds = {frame.position(name): Kind(kind) for name, kind in options.types.items()}
    twins = [quoted(name) for i, name in names.items() if frame.names[i] != frame.given_names[i]]
    if twins:
        log.warning(f"{frame.source} has columns of one name, which were read as {listed(twins)}")
    frame.expect({index: kinds.get(index) for index in names})
    # In a grouped table, a value that is on one line may be a common one.
    _, counts = weights_in(frame, None, count, needed=False)
    rows = slice(None) if counts is None else weights.as_observed(counts)

    def learnable(index: int) -> Column:
        column = _learnable(frame, index, index in nominal, kinds.get(index))
        if index in codes:
            column = orders.with_declared_codes(column, codes[index])
        if index in in_order:
            return orders.with_declared_order(column, in_order[index])
        if index in nominal:
            return replace(column, order=())
        return column if index in codes else orders.with_guesses(column, rows)

    read = _read_columns(frame, learnable, list(names))
    found = {i: c if c.name == names[i] else replace(c, name=names[i]) for i, c in zip(names, read)}
    reasons: dict[int, str | None] = {}
    if not (options.as_is or frame.nameless):
        for index in sorted(names.keys() - {*nominal, *kinds, *in_order}):
            if not frame.is_written:
                screening.refuse_numbers_as_text(found[index])
            observed = replace(found[index], values=found[index].values[rows])
            reasons[index] = screening.why_useless(observed)
    if frame.remote and frame.remote.n_rows > frame.n_rows:
        empty = (i for i, column in found.items() if i not in kinds and column.gaps().all())
        reasons |= dict.fromkeys(empty, "empty in the sample (--type keeps it)")
    left_out = tuple((found.pop(index), reason) for index, reason in reasons.items() if reason)
    for column, reason in left_out:
        log.warning(f"left out {quoted(column.name)}: {reason}")
    return Table(tuple(found.values()), frame.n_rows), left_out


def _learnable(frame: Frame, index: int, is_nominal: bool, kind: Kind | None) -> Column:
    column = frame.column(index, is_nominal)
    if kind is not None and kind is not column.kind:
        column = frame.column_as(index, Input(column.name, kind))
    if is_nominal or column.levels is not None or column.kind is Kind.BOOLEAN:
        return columns.nominal(column)
    values = as_floats(column)
    return column if values is column.values else replace(column, values=values)


def _beside(frame: Frame, names: Sequence[str]) -> Table | None:
    found = [replace(_learnable(frame, frame.position(n), False, None), name=n) for n in names]
    return Table(tuple(found), frame.n_rows) if found else None


def _names(names: Names | None) -> list[str | int]:
    return [names] if isinstance(names, str) else [] if names is None else list(names)


def answers_in(
    frame: Frame, given: ColumnData, unnamed: str, kind: Kind | None, classes: Sequence[Label] = ()
) -> Column:
    """The target or the weights, from a column's name or from an array."""
    if isinstance(given, str):
        return frame.answers(frame.position(given), kind, classes)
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


def against_classes(
    frame: Frame, answers: Column, classes: Sequence[Label], new_classes: bool
) -> tuple[tuple[Label, ...], np.ndarray]:
    """The classes, with any new ones, and each row's index into them."""
    found, codes = labels.classes_of(answers)
    all_classes, indices = list(classes), []
    for code, label in enumerate(found):
        if (index := labels.find_label(label, classes)) is None:
            if not new_classes or type(label) is not type(classes[0]):
                row = int(np.argmax(codes == code))
                place = "some row" if answers is frame.all_labels else frame.place(row)
                problem = labels.not_a_class(label, classes)
                raise DataError(f"{place}: the label is {quoted(label)}, {problem}")
            index = len(all_classes)
            all_classes.append(label)
        indices.append(index)
    return tuple(all_classes), np.array([*indices, -1], np.int32).take(codes)


def _completed(
    frame: Frame,
    training: Training,
    options: ReadOptions,
    weight: ColumnData | None,
    count: ColumnData | None,
    keep_others: bool = False,
) -> Training:
    """Those of a frame's rows that have an answer, with their weights and any engine's rows."""
    table, output, target = training.table, training.output, training.target
    if not frame.n_rows:
        raise DataError(f"{frame.source} has no rows")
    answered = ~np.isnan(target) if output.classes is None else target >= 0
    if not answered.any():
        raise DataError(f"{frame.source}: no row has a value for {quoted(output.name)}")
    if n_left_out := frame.n_rows - int(np.count_nonzero(answered)):
        training = replace(training.take(np.flatnonzero(answered)), n_left_out=n_left_out)
    if n_left_out and keep_others:
        others = np.flatnonzero(~answered)
        if count is not None:
            others = others[weights.as_observed(row_weights(frame, None, count)[1][others])]
        training = replace(training, unlabelled=table.take(others))
    elif n_left_out:
        first = int(answered.argmin())
        mark = frame.written(output.name, first).strip()  # a file's NA may be meant as a label
        hint = f"; {quoted(mark)} means missing unless --as-is is given" if mark else ""
        log.warning(
            f"left out {counted(n_left_out, 'row')} with no {quoted(output.name)} "
            f"(first: {frame.place(first)}){hint}"
        )
    if frame.remote is None:
        options.refuse_those_of_engines(frame.source)
    else:
        names = {n: frame.names[frame.position(options.columns.get(n, n))] for n in table.by_name}
        remote = replace(frame.remote, columns=names, bins=options.bins)
        training = replace(training, remote=remote, n_left_out=remote.n_left_out)
        if training.is_sample:
            log.info(
                f"{remote.n_rows:,} rows stay in the engine; types and figures of quality come "
                f"from a sample of {training.table.n_rows:,} (--sample sets its size)"
            )
    return _weighed(frame, training, answered, weight, count)


def weights_in(
    frame: Frame,
    weight: ColumnData | None,
    count: ColumnData | None,
    needed: np.ndarray | bool = True,
) -> list[np.ndarray | None]:
    """Each row's weight and its count, where those are given."""
    return [
        None
        if given is None
        else weights.checked(frame, answers_in(frame, given, role, Kind.NUMBER), role, needed)
        for role, given in (("weight", weight), ("count", count))
    ]


def row_weights(
    frame: Frame, weight: ColumnData | None, count: ColumnData | None
) -> tuple[np.ndarray, np.ndarray]:
    """What each row counts for in any share, and the observed rows that it stands for."""
    shares, counts = weights_in(frame, weight, count)
    copies = np.ones(frame.n_rows) if counts is None else counts
    return (copies, copies) if shares is None else (shares * copies, copies * (shares > 0))


def _weighed(
    frame: Frame,
    training: Training,
    answered: np.ndarray,
    weight: ColumnData | None,
    count: ColumnData | None,
) -> Training:
    """`training` has the frame's rows that are `answered`."""
    if weight is None and count is None:
        return training
    given = weights_in(frame, weight, count, answered)
    shares, counts = (x if x is None else x[answered] for x in given)
    training = replace(training, weight_column=weight if isinstance(weight, str) else None)
    return weights.weighed(training, shares, counts, frame.source)
