"""A frame is a table as its source holds it. Its columns are converted only when asked for."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np

from rulekit.errors import DataError, suggestion
from rulekit.language.program import Input
from rulekit.language.values import FIRST_DAY, LAST_DAY, Kind
from rulekit.table.cells import NEEDS, cleaned, quoted, stored_value
from rulekit.table.columns import Column
from rulekit.table.levels import by_level, relevelled


class Frame:
    """Named columns that have types of their own.

    `fetch` gives the column at a position: its values may be of any numeric dtype, and its levels
    in any order.
    """

    def __init__(
        self,
        names: Sequence[str],
        n_rows: int,
        fetch: Callable[[int], Column],
        source: str = "the table",
        *,
        nameless: bool = False,
        first_row: int = 1,
    ) -> None:
        self.names = names
        self.n_rows = n_rows
        self.fetch = fetch
        self.source = source
        self.nameless = nameless  # the names are ours, so columns match inputs by position
        self.first_row = first_row

    def place(self, row: int) -> str:
        return f"{self.source}, row {self.first_row + row}"

    def bad_cell(self, index: int, row: int, problem: str) -> DataError:
        return DataError(f"{self.place(row)}, column {quoted(self.names[index])}: {problem}")

    def column(self, index: int, nominal: bool = False) -> Column:
        """A column with the type that suits it. `nominal` says that it holds categories."""
        return self._within_calendar(index)

    def answers(self, index: int, kind: Kind | None, classes: Collection[object] = ()) -> Column:
        """A column of labels or weights. `kind` and `classes` are what is expected, if known."""
        return self._within_calendar(index)

    def column_as(self, index: int, declared: Input) -> Column:
        """A column as a program's input takes it."""
        found = self.fetch(index)
        if found.kind is declared.kind is Kind.TEXT:
            return as_text(found, declared)
        if declared.kind is not Kind.TEXT and found.kind is not Kind.TEXT:
            values = as_floats(found)
            if _can_stand_for(found.kind, declared.kind, values):
                return Column(declared.name, declared.kind, values)
        if found.kind is Kind.TEXT and declared.kind is Kind.DATE:
            days = [stored_value(declared, level) for level in found.levels or ()]
            return Column(declared.name, Kind.DATE, by_level(found, days))
        gaps = found.gaps()
        if gaps.all():
            return empty_column(declared, self.n_rows)
        raise DataError(
            f"{self.source}: the column {quoted(found.name)} is of type {found.kind}, but the "
            f"rules take {NEEDS[declared.kind]} for it; convert the column"
        )

    def original(self, index: int) -> Any:
        """A column as a polars series, untouched, to be copied into results."""
        raise NotImplementedError("only files and databases are copied from")

    def written(self, name: str, row: int) -> str:
        """A cell's text, if the source is one of text."""
        return ""

    def find(self, name: str) -> int | None:
        """The position of the column of this name, or else of one that is spelt nearly so."""
        found = self._positions.get(name) or self._folded_positions.get(_folded(name), [])
        if len(found) > 1:
            raise DataError(
                f"{self.source}: columns {found[0] + 1} and {found[1] + 1} both go by the name "
                f"{quoted(name)}; rename one"
            )
        return found[0] if found else None

    def position(self, name: str) -> int:
        index = self.find(name)
        if index is None:
            listed = ", ".join(map(quoted, self.names[:12])) + ", ..." * (len(self.names) > 12)
            hint = suggestion(name, self.names) or f"; its columns are {listed}"
            raise DataError(f"{self.source} has no column {quoted(name)}{hint}")
        return index

    def _within_calendar(self, index: int) -> Column:
        """Scoring can compare any day, but a rule file must be able to spell what it learns."""
        column = self.fetch(index)
        if column.kind is Kind.DATE:
            days = as_floats(column)
            if (outside := (days < FIRST_DAY) | (days > LAST_DAY)).any():
                raise self.bad_cell(index, int(outside.argmax()), "the year is not 1 to 9999")
        return column

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        return _grouped(self.names)

    @cached_property
    def _folded_positions(self) -> dict[str, list[int]]:
        return _grouped([_folded(name) for name in self.names])


def as_text(column: Column, declared: Input) -> Column:
    if declared.trim or declared.missing:
        column = relevelled(column, [cleaned(declared, str(text)) for text in column.levels or ()])
    return replace(column, name=declared.name, trim=declared.trim, missing=declared.missing)


def as_floats(column: Column) -> np.ndarray:
    """The stored values of a column that is not text. Floats are not copied."""
    if column.levels is not None:
        return by_level(column, column.levels)
    values = column.values
    return values if values.dtype in (np.float64, np.float32) else values.astype(np.float64)


def empty_column(declared: Input, n_rows: int) -> Column:
    if declared.kind is Kind.TEXT:
        return Column(declared.name, Kind.TEXT, np.full(n_rows, -1, np.int32), ())
    return Column(declared.name, declared.kind, np.full(n_rows, np.nan))


def default_names(count: int) -> list[str]:
    return [f"x{index}" for index in range(count)]


def _can_stand_for(found: Kind, wanted: Kind, values: Any) -> bool:
    if found is Kind.NUMBER and wanted is Kind.BOOLEAN:
        return bool(((values == 0) | (values == 1) | np.isnan(values)).all())
    return found is wanted or (found is Kind.BOOLEAN and wanted is Kind.NUMBER)


def _folded(name: str) -> str:
    return "".join(normalize("NFKC", name).casefold().replace("_", " ").split())


def _grouped(names: Sequence[str]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for index, name in enumerate(names):
        positions[name].append(index)
    return positions
