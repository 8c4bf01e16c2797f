"""The one reader: any source of rows, as typed columns for learning or for scoring."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeGuard, TypeVar

import numpy as np

from rulekit.databases.urls import scheme_of
from rulekit.errors import DataError, SettingError, suggestion
from rulekit.language.limits import MAX_INPUTS
from rulekit.language.program import Input, Output, Program
from rulekit.language.values import Kind, Label
from rulekit.options import options_in
from rulekit.progress import log
from rulekit.table import columns, labels, orders, screening, weights
from rulekit.table.columns import Column, Table, as_floats
from rulekit.table.data import ColumnData, Data
from rulekit.table.frames import EVERYTHING, Frame, FrameSample, Names, Wanted
from rulekit.table.libraries import any_column, library_of, memory_frame, refuse_a_forked_polars
from rulekit.table.options import AS_IS, DEFAULT_OPTIONS, FILES, SAMPLE_ROWS, ReadOptions
from rulekit.table.orders import ValuesByColumn
from rulekit.table.training import Training
from rulekit.threads import in_parallel
from rulekit.wording import counted, listed, quoted

if TYPE_CHECKING:
    from rulekit.table.remote.relation import Opener

__all__ = ["AS_IS", "ReadOptions", "inputs_of", "read_inputs", "read_labelled", "read_training"]

Item = TypeVar("Item")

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
) -> Training:
    """Type each column and set the answers apart. They, weights and counts are names or arrays.

    Rows with no answer are left out or, with `unlabelled`, are kept in `Training.unlabelled`.
    Where an engine holds the rows, they are `Training.remote`, and memory has a seeded sample.
    The columns `beside` go into `Training.beside`, whether or not they are inputs.
    The column that weighed the rows of an `old` model weighs these too.
    """
    options, kind = options or DEFAULT_OPTIONS, Kind.NUMBER if regression else None
    if isinstance(target, int | np.integer):
        target = str(target)  # pandas may name a column by a number
    if target is None:
        raise SettingError("name the column to predict, or give the labels as an array")
    wanted = Wanted(columns=beside, ignore=_names(ignore), nominal=_names(nominal), seed=seed)
    wanted = replace(wanted, target_kind=kind, has_classes=not regression)
    size = None if unlabelled else SAMPLE_ROWS
    sample, weight = _sample(data, options, wanted, target, weight, count, size, old)
    frame = sample.frame
    if len(frame.names) > MAX_INPUTS:
        raise DataError(f"{frame.source} has more than {MAX_INPUTS:,} columns, which is the limit")
    taken = [name for name in (target, weight, count) if isinstance(name, str)]
    skipped = frame.positions([*taken, *wanted.ignore])
    table, left_out = _learnable_table(
        sample, skipped, wanted, options, count, only, special, ordered
    )
    answers = answers_in(frame, target, "y", kind)
    if regression:
        classes, values = None, labels.numbers_of(answers, "target")
    else:
        classes, values = labels.classes_of(sample.labels or answers)
        if sample.labels:
            classes, values = against_classes(frame, answers, classes, False)
    output = Output(answers.name, classes, () if classes == () else labels.costs_of(costs, classes))
    training = Training(table, output, values, beside=_beside(frame, beside), left_out=left_out)
    training = _with_remote(_answered(frame, training, unlabelled), sample, options)
    training = _weighed(frame, training, values, weight, count)
    screening.describe_rows(training)
    if not (options.as_is or frame.nameless):
        screening.warn_of_oddities(training)
    return training.with_event(positive)


def read_table(
    data: Data | Frame,
    *,
    ignore: Names | None = (),
    nominal: Names | None = (),
    weight: ColumnData | None = None,
    count: ColumnData | None = None,
    special: ValuesByColumn | None = None,
    options: ReadOptions | None = None,
) -> Training:
    """Every row, with each column typed as for learning. There is no target, so it is all zeros."""
    options = options or DEFAULT_OPTIONS
    wanted = Wanted(ignore=_names(ignore), nominal=_names(nominal))
    sample = _open(data, options, wanted)
    if not sample.frame.n_rows:
        raise DataError(f"{sample.frame.source} has no rows")
    taken = [name for name in (weight, count) if isinstance(name, str)]
    skipped = sample.frame.positions([*taken, *wanted.ignore])
    table, _ = _learnable_table(sample, skipped, wanted, options, count, special=special)
    return without_answers(sample.frame, table, weight, count)


def without_answers(
    frame: Frame, table: Table, weight: ColumnData | None, count: ColumnData | None
) -> Training:
    """A frame's table, with its weights and counts."""
    rows = Training(table, Output("", None), np.zeros(table.n_rows))
    return _weighed(frame, rows, rows.target, weight, count)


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
    sample, weight = _sample(data, options, wanted, target, weight, count, sample_rows, program)
    frame = sample.frame
    read = tuple(
        columns.nominal(column) if item.known or item.kind in (Kind.TEXT, Kind.BOOLEAN) else column
        for item, column in zip(declared, inputs_of(frame, program.inputs, used).columns)
    )
    answers, classes = answers_in(frame, target, "y", kind, wanted.classes), output.classes
    if classes is None:
        values = labels.numbers_of(answers, "target")
    else:
        if sample.labels:
            classes, _ = against_classes(frame, sample.labels, classes, new_classes, placed=False)
        classes, values = against_classes(frame, answers, classes, new_classes)
    table, output = Table(read, frame.n_rows), replace(output, classes=classes)
    training = Training(table, output, values, declared=declared, beside=_beside(frame, beside))
    training = _with_remote(_answered(frame, training), sample, options)
    return _weighed(frame, training, values, weight, count)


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
        from rulekit.table.files.formats import kind_of_file
        from rulekit.table.files.opening import File

        kinds = [_DATABASE if is_url(s) else kind_of_file(File(s, options)) for s in sources]
        if not any(item.name in acting for _, acting in kinds):
            raise SettingError(f"{item.flag} does nothing for {kinds[0][0]}; leave it out")


def open_frame(data: Data | Frame, options: ReadOptions, wanted: Wanted = EVERYTHING) -> Frame:
    """All the rows at once. Only the wanted columns are sure to be there."""
    return _open(data, options, wanted).frame


def open_batches(data: Data | Frame, options: ReadOptions, wanted: Wanted) -> Iterator[Frame]:
    """The rows in order, in at least one frame. A table in memory is one batch."""
    data = os.fspath(data) if isinstance(data, os.PathLike) else data
    if (opener := _opener(data, options, wanted)) is not None:
        from rulekit.table.remote.relation import row_batches

        frames = row_batches(opener, wanted)
    elif isinstance(data, str):
        frames = _file_frames(data, options, wanted, whole=False)
    else:
        yield open_frame(data, options, wanted)
        return
    warned: set[str] = set()
    for frame in frames:
        options.refuse_marks_of_others(frame.names, frame.source)
        frame.is_whole, frame.warned = False, warned
        yield frame


def _open(data: Data | Frame, options: ReadOptions, wanted: Wanted) -> FrameSample:
    """All the rows or, if that is allowed and an engine can count them, some."""
    if isinstance(data, Frame):
        return FrameSample(data)
    data = os.fspath(data) if isinstance(data, os.PathLike) else data
    if (opener := _opener(data, options, wanted)) is not None:
        from rulekit.table.remote.sampling import read_rows

        sample = read_rows(opener, wanted)
    elif isinstance(data, str):
        (sample,) = map(FrameSample, _file_frames(data, options, wanted, whole=True))
    else:
        sample = FrameSample(memory_frame(data))
        sample.frame.options = options
    options.refuse_marks_of_others(sample.frame.names, sample.frame.source)
    return sample


def _file_frames(path: str, options: ReadOptions, wanted: Wanted, whole: bool) -> Iterator[Frame]:
    from rulekit.table.files.opening import File
    from rulekit.table.files.text_frame import file_frames

    return file_frames(File(path, options), wanted, whole)


def _opener(data: Data | Frame, options: ReadOptions, wanted: Wanted) -> "Opener | None":
    """Check the options, and give the way to an engine's rows, if the data is or will be there."""
    if options.columns and wanted.only:
        names = [item.name for item in wanted.inputs]
        for name in options.columns.keys() - set(names):
            raise SettingError(
                f"--column names {quoted(name)}, which is not an input{suggestion(name, names)}"
            )
    if is_url(data):
        from rulekit.table.remote.relation import url_opener

        return url_opener(data, options)
    if options.table is not None or options.query is not None:
        raise SettingError(
            "--table and --query choose the rows of a database, so give its URL, as in "
            "sqlite:///sales.db or postgresql://USER@HOST/NAME"
        )
    if library_of(data) == "pyspark":
        from rulekit.table.remote.relation import spark_relation

        return lambda: spark_relation(data, options)
    if isinstance(data, str) and wanted.sample is not None:
        from rulekit.table.files.formats import is_large
        from rulekit.table.files.opening import File

        refuse_a_forked_polars()
        if options.engine == "duckdb" or is_large(File(data, options), wanted):
            from rulekit.table.remote.large_file import LargeFile

            return LargeFile(File(data, options), wanted)
    return None


def _read_columns(
    frame: Frame, read: Callable[[Item], Column], items: Sequence[Item]
) -> list[Column]:
    if frame.n_rows < _THREADED_ROWS or frame.nameless:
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
) -> tuple[FrameSample, ColumnData | None]:
    """The rows and their weight. Only answers that are columns can go with a sample of them."""
    names = [given if isinstance(given, str) else None for given in (target, weight, count)]
    if names[1] is not None and names[1] == names[2]:
        raise SettingError(f"{quoted(weight)} is given to both --weight and --count; keep one")
    wanted = replace(wanted, target=names[0] or "", weight=names[1], count=names[2])
    are_columns = all(isinstance(given, str | None) for given in (target, weight, count))
    if size and are_columns and options.engine != "memory":
        wanted = replace(wanted, sample=options.sample or size)
    if weight is not None or model is None or not model.provenance.weight_column:
        return _open(data, options, wanted), weight
    sample = _open(data, options, replace(wanted, optional=[model.provenance.weight_column]))
    if (name := recorded_weight(model, sample.frame, count)) and sample.remote:
        sample = _open(data, options, replace(wanted, weight=name))  # the engine must weigh too
    return sample, name


def recorded_weight(program: Program, frame: Frame, count: ColumnData | None) -> str | None:
    """The column that weighed a model's rows, if this table has it too and so is such a sample."""
    name = program.provenance.weight_column
    if name is None or frame.find(name) is None or (isinstance(count, str) and count == name):
        return None
    log.info(f"the rows are weighted by {quoted(name)}, as the model's were")
    return name


def _with_remote(training: Training, sample: FrameSample, options: ReadOptions) -> Training:
    frame, remote = sample.frame, sample.remote
    if remote is None:
        options.refuse_those_of_engines(frame.source)
        return training
    asked = {name: options.columns.get(name, name) for name in training.table.by_name}
    names = {name: frame.names[frame.position(column)] for name, column in asked.items()}
    remote = replace(remote, columns=names, bins=options.bins)
    training = replace(training, remote=remote, n_left_out=remote.n_left_out)
    if training.is_sample:
        log.info(
            f"{remote.n_rows:,} rows stay in the engine; types and figures of quality come from a "
            f"sample of {training.table.n_rows:,} (--sample sets its size)"
        )
    return training


def _learnable_table(
    sample: FrameSample,
    skipped: set[int],
    wanted: Wanted,
    options: ReadOptions,
    count: ColumnData | None,
    only: Names | None = (),
    special: ValuesByColumn | None = None,
    ordered: ValuesByColumn | None = None,
) -> tuple[Table, tuple[tuple[Column, str], ...]]:
    """The inputs; and the columns that were left out, each with the reason."""
    frame = sample.frame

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
    repeated = [quoted(name) for i, name in names.items() if frame.names[i] != frame.given_names[i]]
    if repeated:
        log.warning(
            f"{frame.source} has columns of one name, which were read as {listed(repeated)}"
        )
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
            reasons[index] = screening.why_useless(
                replace(found[index], values=found[index].values[rows])
            )
    if sample.remote and sample.remote.n_rows > frame.n_rows:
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
    frame: Frame, answers: Column, classes: Sequence[Label], new_classes: bool, placed: bool = True
) -> tuple[tuple[Label, ...], np.ndarray]:
    """The classes, with any new ones, and each row's index into them."""
    found, codes = labels.classes_of(answers)
    all_classes, indices = list(classes), []
    for code, label in enumerate(found):
        index = labels.find_label(label, classes)
        if index is None:
            if not new_classes or type(label) is not type(classes[0]):
                place = frame.place(int(np.argmax(codes == code))) if placed else "some row"
                raise DataError(
                    f"{place}: the label is {quoted(label)}, {labels.not_a_class(label, classes)}"
                )
            index = len(all_classes)
            all_classes.append(label)
        indices.append(index)
    return tuple(all_classes), np.array([*indices, -1], np.int32).take(codes)


def _answered(frame: Frame, training: Training, keep_others: bool = False) -> Training:
    """The rows that have an answer."""
    table, output, target = training.table, training.output, training.target
    if not frame.n_rows:
        raise DataError(f"{frame.source} has no rows")
    answered = _has_answer(output, target)
    n_left_out = frame.n_rows - int(np.count_nonzero(answered))
    if n_left_out == frame.n_rows:
        raise DataError(f"{frame.source}: no row has a value for {quoted(output.name)}")
    if not n_left_out:
        return training
    training = replace(training.take(np.flatnonzero(answered)), n_left_out=n_left_out)
    if keep_others:
        return replace(training, unlabelled=table.take(np.flatnonzero(~answered)))
    first = int(answered.argmin())
    mark = frame.written(output.name, first).strip()  # a file's NA or None may be meant as a label
    hint = f"; {quoted(mark)} means missing unless --as-is is given" if mark else ""
    log.warning(
        f"left out {counted(n_left_out, 'row')} with no {quoted(output.name)} "
        f"(first: {frame.place(first)}){hint}"
    )
    return training


def _has_answer(output: Output, target: np.ndarray) -> np.ndarray:
    return ~np.isnan(target) if output.classes is None else target >= 0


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
    target: np.ndarray,
    weight: ColumnData | None,
    count: ColumnData | None,
) -> Training:
    """`target` is that of every row of the frame, of which `training` has those with an answer."""
    if weight is None and count is None:
        return training
    answered = _has_answer(training.output, target)
    shares, counts = (
        x if x is None else x[answered] for x in weights_in(frame, weight, count, answered)
    )
    if training.unlabelled and count is not None:
        rows = weights.as_observed(row_weights(frame, None, count)[1][~answered])
        training = replace(training, unlabelled=training.unlabelled.take(rows))
    training = replace(training, weight_column=weight if isinstance(weight, str) else None)
    return weights.weighed(training, shares, counts, frame.source)
