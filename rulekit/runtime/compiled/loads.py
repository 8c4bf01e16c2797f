"""Tell the machine where each column is in memory, so that a large one is never copied."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from rulekit.runtime.compiled.checks import MISSING_CODE, Lane
from rulekit.runtime.compiled.machine import ADDRESS, FORMAT, REGISTER, STRIDE
from rulekit.table.columns import Column, Matrix, Table

_FEW_CELLS = 4_000

# A column's cells and, if they are codes, the number that each code means, from -1 up.
Cells = tuple[np.ndarray, np.ndarray | None]


class Loads(NamedTuple):
    table: np.ndarray
    base: int  # added to each address
    memory: object  # keeps alive what the addresses point into


class Loader:
    def __init__(self, sources: Mapping[int, Lane | int]) -> None:
        """`sources` are by register: an input's lane, or the position of a node found elsewhere."""
        self.sources = sources
        self._layout: tuple[object, np.ndarray] = None, np.empty(0)

    def of_matrix(self, matrix: Matrix) -> Loads:
        places = (matrix.positions[lane.subject] for lane in self.sources.values())  # type: ignore[union-attr]
        return self._of_cells(matrix.cells, places, "matrix")

    def of_table(self, table: Table | Matrix, found: Mapping[int, np.ndarray]) -> Loads:
        columns = [
            _cells(table.by_name[own.subject], own) if isinstance(own, Lane) else (found[own], None)
            for own in self.sources.values()
        ]
        if columns and table.n_rows * len(columns) < _FEW_CELLS:
            # Copying a few cells costs less than asking for each column's address.
            numbers = [
                cells if meanings is None else meanings[cells + 1] for cells, meanings in columns
            ]
            return self._of_cells(np.array(numbers, np.float64).T, range(len(columns)), "copy")
        loads = np.empty((len(columns), 4), np.int64)
        columns = [(np.require(cells, requirements="A"), meanings) for cells, meanings in columns]
        for load, register, (cells, meanings) in zip(loads, self.sources, columns):
            form = cells.itemsize if meanings is None else meanings.ctypes.data
            load[:] = cells.ctypes.data, cells.strides[0], form, register
        return Loads(loads, 0, columns)

    def _of_cells(self, cells: np.ndarray, places: Iterable[int], kind: str) -> Loads:
        """Columns of one array. The next array is likely to have the same layout, so keep it."""
        cells = cells if cells.flags.aligned else cells.copy()
        layout, (known, loads) = (kind, cells.strides, cells.itemsize), self._layout
        if layout != known:
            loads = np.empty((len(self.sources), 4), np.int64)
            loads[:, ADDRESS] = cells.strides[1] * np.fromiter(places, np.int64)
            loads[:, STRIDE], loads[:, FORMAT] = cells.strides[0], cells.itemsize
            loads[:, REGISTER] = list(self.sources)
            self._layout = layout, loads
        return Loads(loads, cells.ctypes.data, cells)


def _cells(column: Column, lane: Lane) -> Cells:
    values = column.values
    if column.levels is None:
        return (
            values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
        ), None
    if lane.members is None:
        meanings = [np.nan, *column.levels]
    else:
        other = len(lane.members) + 1
        meanings = [MISSING_CODE, *(lane.members.get(level, other) for level in column.levels)]
    return values.astype(np.int32, copy=False), np.array(meanings, np.float64)
