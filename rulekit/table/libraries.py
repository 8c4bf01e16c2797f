"""Tables in memory: pandas, polars, pyarrow, numpy and plain Python values."""

import os
import sys
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from rulekit.errors import DataError
from rulekit.language.program import Input
from rulekit.language.values import Kind, Value
from rulekit.table.columns import ZONE_REFUSED, Column, as_floats, is_missing, kind_of, stored_value
from rulekit.table.data import ColumnData, Data
from rulekit.table.frames import Frame, Heading, default_names
from rulekit.table.hashing import hashed_text
from rulekit.wording import quoted

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

_FEW_CELLS, _FLOATS = 1_000_000, (np.dtype(np.float32), np.dtype(np.float64))
_MAX_ORDERED = 1_000  # a longer list of categories is more likely one of names than a scale
_EXACT, _LONGEST = 2**53, 2.0**127  # the longest whole numbers of a double, and of any column


def library_of(data: object) -> str:
    """The package that defines an object's class or a base of it, found without importing any."""
    return _library_of_class(cast(Hashable, type(data)))


@lru_cache
def _library_of_class(own: type) -> str:
    packages = (base.__module__.partition(".")[0] for base in own.__mro__)
    return next((name for name in packages if name in (*_COLUMN_READERS, "pyspark")), "")


def float_array(data: Any, names: list[str]) -> np.ndarray | None:
    """A table of just these columns, if it is one array of numbers."""
    if getattr(data, "shape", ())[1:] != (len(names),):
        return None
    if getattr(getattr(data, "_mgr", None), "is_single_block", False):  # pandas holds it so
        data = data.to_numpy() if data.columns.tolist() == names else None
    if type(data) is not np.ndarray:
        return None
    if data.dtype in _FLOATS:
        return data
    return data.astype(np.float64) if data.size < _FEW_CELLS and data.dtype.kind in "iu" else None


def float_columns(data: Any, names: Collection[str]) -> np.ndarray | None:
    """These columns of a small frame, if they are numbers. Copying is quicker than reading each."""
    library = library_of(data)
    is_frame = library in ("polars", "pandas") and len(getattr(data, "shape", ())) == 2
    if not (is_frame and 0 < len(data) * len(names) < _FEW_CELLS):
        return None
    if library == "polars" and set(data.columns).issuperset(names):
        refuse_a_forked_polars()
        chosen = data if data.columns == [*names] else data[[*names]]
        kinds = {type(dtype).__name__ for dtype in chosen.dtypes}
        if kinds <= {"Float64", "Float32", "Int64", "Int32"}:
            return float_array(chosen.to_numpy(), [*names])
    if library == "pandas":
        places = {label: index for index, label in enumerate(data.columns.tolist())}
        if len(places) == len(data.columns) and all(name in places for name in names):
            found = [_stored_array(data, places[name]) for name in names]
            if all(cells is not None and cells.dtype.kind in "fiu" for cells in found):
                return np.array(found, np.float64).T
    return None


def _stored_array(data: "pd.DataFrame", index: int) -> np.ndarray | None:
    """Making a Series takes longer than scoring thousands of rows. The way round it is private."""
    cells = data._get_column_array(index) if hasattr(data, "_get_column_array") else None
    return cells if type(cells) is np.ndarray else None


def memory_frame(data: Data) -> Frame:
    if isinstance(data, Mapping):
        return _mapping_frame(data)
    return library_frame(data) or _matrix_frame(data)


def library_frame(data: Any) -> Frame | None:
    library = library_of(data)
    if library == "polars" and hasattr(data, "collect_schema"):
        refuse_a_forked_polars()
        data = data.collect() if hasattr(data, "collect") else data
        return PolarsFrame(Heading(data.columns), dict(enumerate(data)))
    if library == "pyarrow" and hasattr(data, "column_names"):
        names = data.column_names
        return Frame(names, len(data), lambda index: arrow_column(names[index], data[index]))
    if library == "pandas" and data.ndim == 2:
        return _pandas_frame(data)
    return None


def any_column(name: str, data: ColumnData) -> Column:
    """A series of any library, an array or a list."""
    reader = _COLUMN_READERS.get(library_of(data))
    if reader and not hasattr(data, "columns"):
        return reader(name, data)
    array = _as_array(data)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise DataError(f"{name} must be a column's name or a 1-D array, not shape {array.shape}")
    return _array_column(name, array)


_polars_process: int | None = None  # the one in which polars started its threads


def refuse_a_forked_polars() -> None:
    """A forked process has polars's pool without its threads, and would wait for them for ever."""
    global _polars_process
    _polars_process = _polars_process or os.getpid()
    if _polars_process != os.getpid():
        raise DataError(
            "this process was forked after polars, which reads files, had started its threads, "
            'and it would hang; start workers with multiprocessing.get_context("spawn"), or pass '
            "them arrays or pandas frames"
        )


def _note_polars_threads() -> None:
    """The user's own code may have started them. Linux lists them by name."""
    global _polars_process
    if _polars_process is None and "polars" in sys.modules:
        with suppress(OSError):
            if "polars-0\n" in map(Path.read_text, Path("/proc/self/task").glob("*/comm")):
                _polars_process = os.getpid()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_note_polars_threads)


class PolarsFrame(Frame):
    """`series` holds, by position, the columns that were read."""

    def __init__(self, heading: Heading, series: Mapping[int, "pl.Series"], first: int = 1) -> None:
        n_rows = max(map(len, series.values()), default=0)
        super().__init__(heading.given_names, n_rows, None, heading.source, heading.options)
        self.series, self.first_row = series, first

    def fetch(self, index: int) -> Column:
        return polars_column(self.names[index], self.series[index])

    def original(self, index: int, typed: bool = False) -> "pl.Series":
        return self.series[index]


def polars_column(name: str, series: "pl.Series") -> Column:
    import polars as pl

    dtype = series.dtype
    if dtype == pl.String:
        return hashed_text(name, series)
    if dtype.is_float() or dtype.is_integer():
        wide = dtype.base_type().__name__.endswith("128")
        if dtype.is_integer() and (wide or series.has_nulls()):
            return _exact_if_long(name, series.cast(pl.Float64).to_numpy(), series.to_list)
        return Column(name, Kind.NUMBER, series.to_numpy())
    if isinstance(dtype, pl.Enum):
        return _in_order(_polars_categories(name, series), dtype.categories.to_list())
    if dtype == pl.Categorical:
        return _polars_categories(name, series)
    if dtype == pl.Boolean:
        return Column(name, Kind.BOOLEAN, series.cast(pl.Float32).to_numpy())
    if dtype in (pl.Date, pl.Datetime):
        _refuse_zone(name, getattr(dtype, "time_zone", None))
        return Column(name, Kind.DATE, series.cast(pl.Date).cast(pl.Float64).to_numpy())
    if dtype in (pl.Decimal, pl.Null):
        # By way of text, which rounds once, as Python and the SQL engines do.
        floats = series.cast(pl.String).cast(pl.Float64).to_numpy()
        return _exact_if_long(name, floats, series.to_list)
    if dtype == pl.Object:
        return object_column(name, series.to_list())
    raise _unusable(name, dtype)


def _polars_categories(name: str, series: "pl.Series") -> Column:
    import polars as pl

    known = cast("pl.Enum | pl.Categorical", series.dtype).categories
    levels = known if isinstance(known, pl.Series) else known.to_series()
    physical = series.to_physical().cast(pl.Int32)
    codes = (physical.fill_null(-1) if physical.has_nulls() else physical).to_numpy()
    if len(levels) > len(codes):  # categoricals share their categories, used or not
        used, codes = np.unique(np.append(codes, -1), return_inverse=True)
        levels, codes = levels.gather(used[1:]), (codes[:-1] - 1).astype(np.int32)
    return Column(name, Kind.TEXT, codes, tuple(levels.to_list()))


def arrow_column(name: str, array: "pa.Array") -> Column:
    import pyarrow as pa

    dtype, types = array.type, pa.types
    if types.is_integer(dtype) and array.null_count:
        return _exact_if_long(name, np.asarray(array), array.to_pylist)
    if types.is_floating(dtype) or types.is_integer(dtype):
        return Column(name, Kind.NUMBER, np.asarray(array))
    is_text = types.is_string(dtype) or types.is_large_string(dtype) or types.is_string_view(dtype)
    if is_text or types.is_dictionary(dtype):
        coded = array.dictionary_encode() if is_text else array
        coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
        codes = np.asarray(coded.indices.cast("int32").fill_null(-1))
        column = _coded_column(codes, object_column(name, coded.dictionary.to_pylist()))
        return column if is_text or not dtype.ordered else _in_order(column, column.levels or ())
    if types.is_boolean(dtype):
        return Column(name, Kind.BOOLEAN, np.asarray(array.cast(pa.float32())))
    if types.is_date(dtype) or types.is_timestamp(dtype):
        _refuse_zone(name, getattr(dtype, "tz", None))
        return _array_column(name, np.asarray(array))
    if types.is_decimal(dtype) or types.is_null(dtype):
        floats = np.asarray(array.cast(pa.string()).cast(pa.float64()))
        return _exact_if_long(name, floats, array.to_pylist)
    raise _unusable(name, dtype)


def _pandas_frame(data: "pd.DataFrame") -> Frame:
    labels = data.columns.tolist()
    names = [str(label) for label in labels]

    def fetch(index: int) -> Column:
        if (cells := _stored_array(data, index)) is not None and cells.dtype.kind in "fiub":
            (cells := cells.view()).flags.writeable = False
            return _array_column(names[index], cells)
        by_label = data.columns.is_unique  # several times quicker than by position
        return pandas_column(names[index], data[labels[index]] if by_label else data.iloc[:, index])

    return Frame(names, len(data), fetch, nameless=labels == list(range(len(labels))))


def pandas_column(name: str, series: "pd.Series") -> Column:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _array_column(name, series.to_numpy())
    values = getattr(series, "array", series)
    if isinstance(dtype, pd.CategoricalDtype):
        levels = values.categories
        if isinstance(levels, pd.IntervalIndex | pd.PeriodIndex):  # as pandas.cut gives
            levels = levels.astype(str)
        column = _coded_column(values.codes, pandas_column(name, levels.to_series()))
        return _in_order(column, column.levels or ()) if dtype.ordered else column
    if isinstance(values, pd.arrays.ArrowExtensionArray):
        return arrow_column(name, values.__arrow_array__())
    _refuse_zone(name, getattr(dtype, "tz", None))
    if dtype.kind in "iu":
        return _exact_if_long(name, series.to_numpy(float, na_value=np.nan), series.tolist)
    if dtype.kind in "fb":
        kind = Kind.BOOLEAN if dtype.kind == "b" else Kind.NUMBER
        return Column(name, kind, series.to_numpy(float, na_value=np.nan))
    # Not pandas.factorize: it takes two texts as equal if they agree up to a NUL.
    return object_column(name, np.asarray(values, object).tolist())


def _exact_if_long(name: str, floats: np.ndarray, cells: Callable[[], Sequence[Any]]) -> Column:
    """A column of numbers. Whole ones that are too long for a double stay exact, for labels."""
    if _EXACT <= np.fmax.reduce(np.abs(floats), initial=0) < _LONGEST:
        given = [None if is_missing(cell) else cell for cell in cells()]
        if all(cell == int(cell) for cell in given if cell):
            floats = np.array([np.nan if cell is None else int(cell) for cell in given], object)
    return Column(name, Kind.NUMBER, floats)


def _refuse_zone(name: str, zone: object) -> None:
    if zone is not None:
        raise DataError(f"the column {quoted(name)}: {ZONE_REFUSED}")


def _matrix_frame(data: Data) -> Frame:
    """A 2-D array, or a list of rows."""
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return _mapping_frame({name: [row.get(name) for row in data] for name in names})
    matrix = _as_array(data)
    if matrix.dtype.names:
        return _mapping_frame({name: matrix[name] for name in matrix.dtype.names})
    if matrix.ndim != 2:
        found = f"an array of shape {matrix.shape}" if matrix.ndim else type(data).__name__
        raise DataError(
            "the data must be a path, a pandas, polars or pyarrow table, or a dense 2-D array "
            f"with rows of equal length, not {found}"
        )
    if matrix.dtype.kind in "iu":
        matrix = matrix.astype(np.float64)  # one pass, not one for each column
    headings = default_names(matrix.shape[1])
    frame = Frame(headings, len(matrix), lambda i: _array_column(headings[i], matrix[:, i]))
    frame.source, frame.nameless = "the array", True
    return frame


def _mapping_frame(columns: Mapping[str, object]) -> Frame:
    names, values = [str(name) for name in columns], list(columns.values())
    arrays = [_as_array(column) for column in values]
    if any(array.ndim != 1 or len(array) != len(arrays[0]) for array in arrays):
        raise DataError(
            "a mapping must hold columns of equal length; to score one row, use predict_one"
        )
    n_rows = len(arrays[0]) if arrays else 0
    return Frame(names, n_rows, lambda index: _array_column(names[index], arrays[index]))


def _array_column(name: str, array: np.ndarray) -> Column:
    letter = array.dtype.kind
    if letter in "fiub":
        return Column(name, Kind.BOOLEAN if letter == "b" else Kind.NUMBER, array)
    if letter == "M":
        days = array.astype("datetime64[D]").astype(np.int64)
        return Column(name, Kind.DATE, np.where(np.isnat(array), np.nan, days))
    if letter in "OUT":
        return object_column(name, array.tolist())
    raise _unusable(name, array.dtype)


def object_column(name: str, cells: Sequence[Any]) -> Column:
    """Python values, which must all be of one kind."""
    types = set(map(type, cells))
    if types <= {float, type(None)}:
        return Column(name, Kind.NUMBER, np.array(cells, np.float64))
    if types <= {int, type(None)} and all(abs(cell) < 2**127 for cell in set(cells) if cell):
        return _exact_if_long(name, np.array(cells, np.float64), lambda: cells)
    if str in types and all(issubclass(t, Hashable) for t in types):
        return _text_column(name, cells)
    cells = [None if is_missing(cell) else cell for cell in cells]
    if (kind := _common_kind(name, cells)) is Kind.TEXT:
        return _text_column(name, cells)
    values = np.array(list(map(partial(stored_value, Input(name, kind)), cells)), np.float64)
    if kind is Kind.NUMBER:
        return _exact_if_long(name, values, lambda: cells)
    return Column(name, kind, values)


def _text_column(name: str, cells: Sequence[object]) -> Column:
    code_of = dict.fromkeys(cells, -1)
    levels = [cell for cell in code_of if not is_missing(cell)]
    _common_kind(name, levels)
    code_of.update(zip(levels, range(len(levels))))
    codes = np.fromiter(map(code_of.__getitem__, cells), np.int32, len(cells))
    return Column(name, Kind.TEXT, codes, tuple(map(str, levels)))


def _coded_column(codes: np.ndarray, levels: Column) -> Column:
    """A column from a library's categorical: its codes, and its categories as a column."""
    values = levels.stored()
    if None in values:  # a dictionary may itself hold a null
        gaps = np.append(levels.gaps(), True)
        codes = np.where(gaps, -1, np.cumsum(~gaps) - 1).take(codes)
    present = tuple(value for value in values if value is not None)
    return Column(levels.name, levels.kind, codes.astype(np.int32, copy=False), present)


def _in_order(column: Column, order: Sequence[Value]) -> Column:
    """A categorical that has an order. Numbers in their own order are plain numbers."""
    if column.kind is Kind.TEXT:
        return replace(column, order=tuple(order)) if 1 < len(order) <= _MAX_ORDERED else column
    if list(order) == sorted(order) and all(abs(float(value)) < _EXACT for value in order):
        return Column(column.name, column.kind, as_floats(column))
    return column


def _unusable(name: str, found: object) -> DataError:
    return DataError(
        f"the column {quoted(name)} is of type {found}, but rules test numbers, text, booleans "
        "and dates; convert it, or leave it out with --ignore"
    )


def _common_kind(name: str, cells: Sequence[object]) -> Kind:
    by_type = dict(zip(map(type, cells), cells))
    examples = {kind_of(t): cell for t, cell in by_type.items() if cell is not None}
    if None in examples:
        raise _unusable(name, type(examples[None]).__name__)
    if len(examples) > 1:
        mixed = " and ".join(f"{kind} ({quoted(cell)})" for kind, cell in examples.items())
        raise DataError(f"the column {quoted(name)} mixes {mixed}; convert it to one type")
    return next(filter(None, examples), Kind.NUMBER)


def _as_array(data: object) -> np.ndarray:
    if isinstance(data, np.ma.MaskedArray):
        return np.array(data.tolist(), object)
    # Left to itself, numpy turns the numbers in a mixed list into text.
    return np.array(data, object) if isinstance(data, list | tuple) else np.asarray(data)


_COLUMN_READERS: dict[str, Callable[..., Column]] = {
    "pandas": pandas_column,
    "polars": polars_column,
    "pyarrow": arrow_column,
}
