"""Fetch an engine's rows as frames."""

import datetime
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from rulekit.databases.database import Database, driver
from rulekit.errors import DataError
from rulekit.language.program import Input
from rulekit.language.values import Kind
from rulekit.progress import progress
from rulekit.table.arrays import object_column
from rulekit.table.cells import ZONE_REFUSED, quoted
from rulekit.table.columns import Column
from rulekit.table.frames import Frame
from rulekit.table.libraries import arrow_column
from rulekit.table.remote.relation import Opener, Relation
from rulekit.table.wanted import Wanted

BATCH_CELLS = 1_000_000

_ZONED = "TIMESTAMP WITH TIME ZONE"  # DuckDB's driver cannot fetch one without pytz
# Types whose values a driver would not give as the engine compares them: a float of four bytes
# arrives as its shortest decimal, CHAR(n) with its padding, and BIT as bytes.
_FETCHED_AS = {
    "postgres": {"700": "CAST({} AS float8)", "1042": "CAST({} AS text)"},
    **{
        name: {"4": "CAST({} AS DOUBLE)", "16": "CAST({} AS UNSIGNED)"}
        for name in ("mariadb", "mysql")
    },
    "duckdb": {_ZONED: "CAST({} AS TEXT)"},
}


class Rows(Frame):
    """Every column has its name, but only those that were fetched have their cells."""

    def __init__(
        self, relation: Relation, cells: Mapping[int, Any], n_rows: int, first_row: int = 1
    ) -> None:
        names = [name for name, _ in relation.types]
        super().__init__(names, n_rows, self._column, relation.shown, first_row=first_row)
        self.cells, self.types, self.engine = cells, relation.types, relation.database.dialect.name
        self.cleaning = relation.cleaning

    def column(self, index: int, nominal: bool = False) -> Column:
        found = self.fetch(index)
        if done := self.cleaning.get(found.name):
            return replace(found, trim=done.trim, missing=done.missing)
        is_dated = self.engine == "sqlite" and found.levels and all(map(_is_date, found.levels))
        return self.column_as(index, Input(found.name, Kind.DATE)) if is_dated else found

    def original(self, index: int) -> Any:
        from rulekit.table.remote.keeping import kept_series

        return kept_series(self._values(index))

    def _column(self, index: int) -> Column:
        name, engine_type = self.types[index]
        if engine_type == _ZONED:
            raise DataError(f"the column {quoted(name)}: {ZONE_REFUSED}")
        if self.engine == "spark":
            return arrow_column(name, self.cells[index])
        return object_column(name, self._values(index))

    def _values(self, index: int) -> Sequence[Any]:
        cells: Sequence[Any] = self.cells[index]
        if isinstance(next((cell for cell in cells if cell is not None), None), uuid.UUID):
            return [cell and str(cell) for cell in cells]
        return cells


def heading(relation: Relation) -> Frame:
    """A frame in which to look names up."""
    return Rows(relation, {}, 0)


def selection(relation: Relation, chosen: Sequence[int], *more: str) -> str:
    casts = _FETCHED_AS.get(relation.database.dialect.name, {})
    typed = (relation.types[index] for index in chosen)
    columns = [casts.get(kind, "{}").format(relation.column(name)) for name, kind in typed]
    listed = ", ".join([*(f"{sql} AS c{index}" for index, sql in zip(chosen, columns)), *more])
    return f"SELECT {listed or 1} FROM {relation.sql} AS t"


def row_batches(opener: Opener, wanted: Wanted) -> Iterator[Frame]:
    """At least one frame. The engine keeps the rows that have not been asked for yet."""
    with opener() as relation, progress(f"Reading {relation.shown}"):
        yield from batches_of(relation, wanted.positions(heading(relation)))


def batches_of(relation: Relation, chosen: Sequence[int]) -> Iterator[Frame]:
    first_row, size = 1, max(1, BATCH_CELLS // max(1, len(chosen)))
    with relation.database.errors(), _cursor(relation.database) as cursor:
        cursor.execute(selection(relation, chosen))
        while (rows := cursor.fetchmany(size)) or first_row == 1:
            yield Rows(relation, _by_column(chosen, rows), len(rows), first_row)
            first_row += len(rows) or 1


def fetch_rows(relation: Relation, chosen: Sequence[int], query: str) -> Frame:
    """The result of a query that starts with the chosen columns."""
    database = relation.database
    if database.dialect.name == "spark":
        with database.errors():
            table = database.raw.sql(query).toArrow()
        return Rows(relation, dict(zip(chosen, table.columns)), table.num_rows)
    rows = database.run(query).rows
    return Rows(relation, _by_column(chosen, rows), len(rows))


def _by_column(chosen: Sequence[int], rows: Sequence[Sequence[Any]]) -> dict[int, Any]:
    return dict(zip(chosen, zip(*rows))) if rows else dict.fromkeys(chosen, ())


@contextmanager
def _cursor(database: Database) -> Iterator[Any]:
    raw, engine = database.raw, database.dialect.name
    if engine == "postgres":
        with raw.transaction(), raw.cursor(name="rulekit_rows") as cursor:
            yield cursor
    elif engine in ("mysql", "mariadb"):
        yield raw.cursor(driver("pymysql.cursors", "pymysql").SSCursor)
    else:
        yield raw.cursor()


def _is_date(text: Any) -> bool:
    """SQLite has no type for dates, and keeps them as ISO text."""
    with suppress(ValueError):
        return text[4:5] == "-" and bool(datetime.datetime.fromisoformat(text))
    return False
