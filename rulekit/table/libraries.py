"""Frames from pandas, polars and pyarrow. Each library converts its own columns."""

from typing import Any

import numpy as np

from rulekit.errors import DataError
from rulekit.language.values import Kind
from rulekit.table.arrays import array_column, coded_column, object_column, unusable, vector_column
from rulekit.table.cells import ZONE_REFUSED, quoted
from rulekit.table.columns import Column
from rulekit.table.frames import Frame


def library_of(data: Any) -> str:
    """The package that defines an object's class or a base of it, found without importing any."""
    packages = (base.__module__.partition(".")[0] for base in type(data).__mro__)
    return next((name for name in packages if name in (*_COLUMN_READERS, "pyspark")), "")


def library_frame(data: Any) -> Frame | None:
    library = library_of(data)
    if library == "polars" and hasattr(data, "collect_schema"):
        return PolarsFrame(data.collect() if hasattr(data, "collect") else data)
    if library == "pyarrow" and hasattr(data, "column_names"):
        names = data.column_names
        return Frame(names, len(data), lambda index: arrow_column(names[index], data[index]))
    if library == "pandas" and data.ndim == 2:
        return _pandas_frame(data)
    return None


def any_column(name: str, data: Any) -> Column:
    """A series of any library, an array or a list."""
    reader = _COLUMN_READERS.get(library_of(data))
    if reader is None or hasattr(data, "columns"):
        return vector_column(name, data)
    return reader(name, data)


class PolarsFrame(Frame):
    def __init__(self, data: Any, source: str = "the table", first_row: int = 1) -> None:
        super().__init__(data.columns, data.height, self._column, source, first_row=first_row)
        self.series = data.get_columns()

    def original(self, index: int) -> Any:
        return self.series[index]

    def _column(self, index: int) -> Column:
        return polars_column(self.names[index], self.series[index])


def polars_column(name: str, series: Any) -> Column:
    import polars as pl

    dtype = series.dtype
    if dtype.is_float() or dtype.is_integer():
        wide = dtype.base_type().__name__.endswith("128")
        return Column(name, Kind.NUMBER, (series.cast(pl.Float64) if wide else series).to_numpy())
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return _polars_text(name, series)
    if dtype == pl.Boolean:
        return Column(name, Kind.BOOLEAN, series.cast(pl.Float32).to_numpy())
    if dtype in (pl.Date, pl.Datetime):
        _refuse_zone(name, getattr(dtype, "time_zone", None))
        return Column(name, Kind.DATE, series.cast(pl.Date).cast(pl.Float64).to_numpy())
    if dtype in (pl.Decimal, pl.Null):
        # By way of text, which rounds once, as Python and the SQL engines do.
        return Column(name, Kind.NUMBER, series.cast(pl.String).cast(pl.Float64).to_numpy())
    if dtype == pl.Object:
        return object_column(name, series.to_list())
    raise unusable(name, dtype)


def _polars_text(name: str, series: Any) -> Column:
    import polars as pl

    if series.dtype == pl.Enum:
        levels = series.dtype.categories
    else:
        if series.dtype == pl.String:
            series = series.cast(pl.Categorical(pl.Categories.random()))
        levels = series.dtype.categories.to_series()
    codes = series.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
    if len(levels) > len(codes):  # categoricals share their categories, used or not
        used, codes = np.unique(np.append(codes, -1), return_inverse=True)
        levels, codes = levels.gather(used[1:]), (codes[:-1] - 1).astype(np.int32)
    return Column(name, Kind.TEXT, codes, tuple(levels.to_list()))


def arrow_column(name: str, array: Any) -> Column:
    import pyarrow as pa

    dtype, types = array.type, pa.types
    if types.is_floating(dtype) or types.is_integer(dtype):
        return Column(name, Kind.NUMBER, np.asarray(array))
    if types.is_string(dtype) or types.is_large_string(dtype) or types.is_string_view(dtype):
        return _arrow_dictionary(name, array.dictionary_encode())
    if types.is_dictionary(dtype):
        return _arrow_dictionary(name, array)
    if types.is_boolean(dtype):
        return Column(name, Kind.BOOLEAN, np.asarray(array.cast(pa.float32())))
    if types.is_date(dtype) or types.is_timestamp(dtype):
        _refuse_zone(name, getattr(dtype, "tz", None))
        return array_column(name, np.asarray(array))
    if types.is_decimal(dtype) or types.is_null(dtype):
        return Column(name, Kind.NUMBER, np.asarray(array.cast(pa.string()).cast(pa.float64())))
    raise unusable(name, dtype)


def _arrow_dictionary(name: str, array: Any) -> Column:
    if hasattr(array, "combine_chunks"):
        array = array.combine_chunks()
    codes = np.asarray(array.indices.cast("int32").fill_null(-1))
    return coded_column(codes, object_column(name, array.dictionary.to_pylist()))


def _pandas_frame(data: Any) -> Frame:
    labels = data.columns.tolist()
    names = [str(label) for label in labels]

    def fetch(index: int) -> Column:
        by_label = data.columns.is_unique  # several times quicker than by position
        return pandas_column(names[index], data[labels[index]] if by_label else data.iloc[:, index])

    return Frame(names, len(data), fetch, nameless=labels == list(range(len(labels))))


def pandas_column(name: str, series: Any) -> Column:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return array_column(name, series.to_numpy())
    values = getattr(series, "array", series)
    if isinstance(dtype, pd.CategoricalDtype):
        levels = values.categories
        if isinstance(levels, pd.IntervalIndex | pd.PeriodIndex):  # as pandas.cut gives
            levels = levels.astype(str)
        return coded_column(values.codes, pandas_column(name, levels.to_series()))
    if isinstance(values, pd.arrays.ArrowExtensionArray):
        return arrow_column(name, values.__arrow_array__())
    _refuse_zone(name, getattr(dtype, "tz", None))
    if dtype.kind in "fiub":
        kind = Kind.BOOLEAN if dtype.kind == "b" else Kind.NUMBER
        exact = dtype.kind in "iu" and not series.isna().any()
        return Column(
            name, kind, series.to_numpy() if exact else series.to_numpy(float, na_value=np.nan)
        )
    # Not pandas.factorize: it takes two texts as equal if they agree up to a NUL.
    return object_column(name, np.asarray(values, object).tolist())


def _refuse_zone(name: str, zone: Any) -> None:
    if zone is not None:
        raise DataError(f"the column {quoted(name)}: {ZONE_REFUSED}")


_COLUMN_READERS = {"pandas": pandas_column, "polars": polars_column, "pyarrow": arrow_column}
