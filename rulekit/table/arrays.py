"""Frames from numpy arrays and plain Python values."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from rulekit.errors import DataError
from rulekit.language.program import Input
from rulekit.language.values import Kind
from rulekit.table.cells import is_missing, kind_of, quoted, stored_value
from rulekit.table.columns import Column
from rulekit.table.frames import Frame, default_names


def matrix_frame(data: Any) -> Frame:
    """A 2-D array, or a list of rows."""
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return mapping_frame({name: [row.get(name) for row in data] for name in names})
    matrix = _as_array(data)
    if matrix.dtype.names:
        return mapping_frame({name: matrix[name] for name in matrix.dtype.names})
    if matrix.ndim != 2:
        found = f"an array of shape {matrix.shape}" if matrix.ndim else type(data).__name__
        raise DataError(
            "the data must be a path, a pandas, polars or pyarrow table, or a dense 2-D array "
            f"with rows of equal length, not {found}"
        )
    if matrix.dtype.kind in "iu":
        matrix = matrix.astype(np.float64)  # one pass, not one for each column
    names_ = default_names(matrix.shape[1])
    return Frame(
        names_,
        len(matrix),
        lambda index: array_column(names_[index], matrix[:, index]),
        "the array",
        nameless=True,
    )


def mapping_frame(columns: Mapping[Any, Any]) -> Frame:
    names, values = [str(name) for name in columns], list(columns.values())
    arrays = [_as_array(column) for column in values]
    if any(array.ndim != 1 or len(array) != len(arrays[0]) for array in arrays):
        raise DataError(
            "a mapping must hold columns of equal length; to score one row, use predict_one"
        )
    n_rows = len(arrays[0]) if arrays else 0
    return Frame(names, n_rows, lambda index: array_column(names[index], arrays[index]))


def vector_column(name: str, data: Any) -> Column:
    array = _as_array(data)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise DataError(f"{name} must be a column's name or a 1-D array, not shape {array.shape}")
    return array_column(name, array)


def array_column(name: str, array: np.ndarray) -> Column:
    letter = array.dtype.kind
    if letter in "fiu":
        return Column(name, Kind.NUMBER, array)
    if letter == "b":
        return Column(name, Kind.BOOLEAN, array)
    if letter == "M":
        days = array.astype("datetime64[D]").astype(np.int64)
        return Column(name, Kind.DATE, np.where(np.isnat(array), np.nan, days))
    if letter in "OUT":
        return object_column(name, array.tolist())
    raise unusable(name, array.dtype)


def object_column(name: str, cells: Sequence[Any]) -> Column:
    """Python values, which must all be of one kind."""
    types = set(map(type, cells))
    if types <= {float, type(None)}:
        return Column(name, Kind.NUMBER, np.array(cells, np.float64))
    if types == {int} and min(cells) >= -(2**63) and max(cells) < 2**63:
        return Column(name, Kind.NUMBER, np.array(cells, np.int64))
    if str in types and all(issubclass(t, Hashable) for t in types):
        return _text_column(name, cells)
    cells = [None if is_missing(cell) else cell for cell in cells]
    kind = _common_kind(name, cells)
    if kind is Kind.TEXT:
        return _text_column(name, cells)
    declared = Input(name, kind)
    return Column(name, kind, np.array([stored_value(declared, c) for c in cells], np.float64))


def _text_column(name: str, cells: Sequence[Any]) -> Column:
    code_of = dict.fromkeys(cells, -1)
    levels = [cell for cell in code_of if not is_missing(cell)]
    _common_kind(name, levels)
    code_of.update(zip(levels, range(len(levels))))
    codes = np.fromiter(map(code_of.__getitem__, cells), np.int32, len(cells))
    return Column(name, Kind.TEXT, codes, tuple(map(str, levels)))


def coded_column(codes: np.ndarray, levels: Column) -> Column:
    """A column from a library's categorical: its codes, and its categories as a column."""
    values = levels.stored()
    if None in values:  # a dictionary may itself hold a null
        gaps = np.append(levels.gaps(), True)
        codes = np.where(gaps, -1, np.cumsum(~gaps) - 1).take(codes)
    present = tuple(value for value in values if value is not None)
    return Column(levels.name, levels.kind, codes.astype(np.int32, copy=False), present)


def unusable(name: str, found: Any) -> DataError:
    return DataError(
        f"the column {quoted(name)} is of type {found}, but rules test numbers, text, booleans "
        "and dates; convert it, or leave it out with --ignore"
    )


def _common_kind(name: str, cells: Sequence[Any]) -> Kind:
    examples: dict[Kind, Any] = {}
    for python_type, cell in dict(zip(map(type, cells), cells)).items():
        if cell is not None:
            kind = kind_of(python_type)
            if kind is None:
                raise unusable(name, python_type.__name__)
            examples[kind] = cell
    if len(examples) > 1:
        mixed = " and ".join(f"{kind} ({quoted(cell)})" for kind, cell in examples.items())
        raise DataError(f"the column {quoted(name)} mixes {mixed}; convert it to one type")
    return next(iter(examples), Kind.NUMBER)


def _as_array(data: Any) -> np.ndarray:
    if isinstance(data, np.ma.MaskedArray):
        return np.array(data.tolist(), object)
    # Left to itself, numpy turns the numbers in a mixed list into text.
    return np.array(data, object) if isinstance(data, list | tuple) else np.asarray(data)
