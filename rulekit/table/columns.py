"""Typed columns: the one form in which learners and the runtime see data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from rulekit.language.values import Kind, Value


@dataclass(frozen=True, eq=False)
class Column:
    """A column is nominal if it has levels, and ordered if not.

    Nominal: `values` are int32 indices into `levels`, and -1 is missing. Text is always nominal;
    for learning, so are booleans and numbers that are codes, and the levels are sorted.
    Ordered: `values` are stored values, float64 or float32, and NaN is missing. They may be a
    strided, read-only view of the user's own array.
    """

    name: str
    kind: Kind
    values: np.ndarray
    levels: tuple[Value, ...] | None = None
    trim: bool = False  # how the reader cleaned the text, as in Input
    missing: tuple[str, ...] = ()

    def gaps(self) -> np.ndarray:
        return np.isnan(self.values) if self.levels is None else self.values < 0

    def stored(self) -> list[Value | None]:
        """Every cell as a stored value, with None for missing."""
        if self.levels is None:
            return [None if value != value else value for value in self.values.tolist()]
        levels = (*self.levels, None)
        return [levels[code] for code in self.values.tolist()]


@dataclass(frozen=True, eq=False)
class Table:
    columns: tuple[Column, ...]
    n_rows: int

    @cached_property
    def by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    def take(self, rows: np.ndarray | slice) -> Self:
        """Some of the rows, by a slice or by their indices. Levels stay as they are."""
        n_rows = len(range(self.n_rows)[rows]) if isinstance(rows, slice) else len(rows)
        columns = tuple(replace(column, values=column.values[rows]) for column in self.columns)
        return replace(self, columns=columns, n_rows=n_rows)


class Matrix:
    """A 2-D array of floats in place of a Table, which costs too much to build for a few rows."""

    def __init__(self, cells: np.ndarray, positions: Mapping[str, int]) -> None:
        self.cells, self.positions, self.n_rows = cells, positions, len(cells)

    @cached_property
    def by_name(self) -> dict[str, Column]:
        return {n: Column(n, Kind.NUMBER, self.cells[:, i]) for n, i in self.positions.items()}
