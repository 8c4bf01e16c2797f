"""Rows that an engine holds, at a URL or in a Spark frame, and fetching them as frames."""

import datetime
import re
import uuid
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from importlib.util import find_spec
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from rulekit.databases.connecting import connect, is_database_url, of_session
from rulekit.databases.database import Database, temporary_name
from rulekit.databases.urls import scheme_of, without_password
from rulekit.errors import DatabaseError, DataError, SettingError
from rulekit.language.program import Input
from rulekit.language.values import Kind, Label
from rulekit.table.columns import ZONE_REFUSED, Column
from rulekit.table.frames import Frame
from rulekit.table.libraries import any_column, object_column, refuse_a_forked_polars
from rulekit.table.options import DEFAULT_OPTIONS, ReadOptions
from rulekit.wording import quoted

if TYPE_CHECKING:
    import polars as pl

BATCH_CELLS = 1_000_000
_CHECKED_ROWS = 1000

_ZONED = "TIMESTAMP WITH TIME ZONE"  # DuckDB's driver cannot fetch one without pytz
_MYSQL_TIMESTAMP = "7"  # which arrives in the session's zone
_NANOSECONDS = "TIMESTAMP_NS"  # and would cut this to microseconds
# DuckDB's types whose values are the same in Arrow as they are in Python.
_COLUMNAR = re.compile(
    r"U?(TINYINT|SMALLINT|INTEGER|BIGINT)|FLOAT|DOUBLE|DECIMAL[(0-9,)]+|VARCHAR|BOOLEAN|DATE|TIMESTAMP"
)
# Types whose values a driver would not give as the engine compares them: a float of four bytes
# arrives as its shortest decimal, CHAR(n) with its padding, and BIT as bytes.
_FETCHED_AS = {
    "postgres": {"700": "CAST({} AS float8)", "1042": "CAST({} AS text)"},
    "mysql": {"4": "CAST({} AS DOUBLE)", "16": "CAST({} AS UNSIGNED)"},
    "duckdb": dict.fromkeys((_ZONED, _NANOSECONDS), "CAST({} AS TEXT)"),
}
_FETCHED_AS["mariadb"] = _FETCHED_AS["mysql"]


@dataclass(frozen=True)
class Relation:
    """The rows, on an open connection."""

    database: Database
    sql: str  # what follows FROM, before the alias
    shown: str
    position: str | None = None  # numbers the rows of `t` quicker than a window can
    cleaning: Mapping[str, Input] = field(default_factory=dict)  # already done to its cells
    options: ReadOptions = DEFAULT_OPTIONS

    @cached_property
    def types(self) -> Sequence[tuple[str, str]]:
        """Each column's name, and its type as the driver gives it."""
        with self.database.errors():
            return self.database.driver_types(f"SELECT * FROM {self.sql} AS t LIMIT 0")

    def column(self, name: str) -> str:
        return f"t.{self.database.dialect.quote(name)}"


Opener = Callable[[], AbstractContextManager[Relation]]
_Batches = Generator[Sequence[object], None, None]  # each as its columns


def url_opener(url: str, options: ReadOptions, write: bool = False) -> Opener:
    if is_database_url(url) and options.table is None and options.query is None:
        raise SettingError(
            f"{without_password(url)} is a database; choose its rows with --table or --query"
        )
    _refuse_another_engine(scheme_of(url), options)
    return partial(_at_url, url, options, write)


def _refuse_another_engine(holder: str | None, options: ReadOptions) -> None:
    if options.engine == "duckdb" != holder:
        raise SettingError(
            f"--engine duckdb is for files, and {holder} holds these rows; leave it out"
        )


@contextmanager
def _at_url(url: str, options: ReadOptions, write: bool) -> Iterator[Relation]:
    with connect(url, write=write) as database:
        yield relation_in(database, options)


def relation_in(database: Database, options: ReadOptions) -> Relation:
    """The rows that --table or --query choose."""
    if options.table is not None:
        rows, shown = database.dialect.table(options.table), f"table {options.table}"
    else:
        # On lines of its own, so that a comment at its end takes nothing with it.
        query = str(options.query).rstrip("; \t\r\n")
        rows, shown = f"(\n{query}\n)", "the query"
    return Relation(database, rows, shown, options=options)


@contextmanager
def spark_relation(frame: Any, options: ReadOptions, padded: bool = False) -> Iterator[Relation]:
    """Unless `padded`, a CHAR(n) is read without its padding, as in the other engines."""
    from pyspark.sql.functions import rtrim

    _refuse_another_engine("Spark", options)
    database, name = of_session(frame.sparkSession), temporary_name()
    with database.errors():
        for own in () if padded else frame.schema:
            if own.metadata.get("__CHAR_VARCHAR_TYPE_STRING", "").startswith("char"):
                frame = frame.withColumn(own.name, rtrim(database.dialect.quote(own.name)))
        # Dropping a view of the frame itself would also drop the user's cached copy of it.
        frame.where("true").createTempView(name)
    with database.dropping(name):
        yield Relation(database, name, "the Spark frame", options=options)


class _Fetched(Frame):
    """Every column has its name, but only those that were fetched have their cells."""

    def __init__(self, relation: Relation, chosen: Sequence[int], columns: Sequence[Any]) -> None:
        """Each of the columns is a tuple of Python's values, or an array of Arrow or polars."""
        self.cells = dict.fromkeys(chosen, ()) | dict(zip(chosen, columns))
        self.relation, self.types = relation, relation.types
        n_rows = len(columns[0]) if columns else 0
        super().__init__([n for n, _ in self.types], n_rows, None, relation.shown, relation.options)

    def column(self, index: int, nominal: bool = False) -> Column:
        found = super().column(index)
        if done := self.relation.cleaning.get(found.name):
            return replace(found, trim=done.trim, missing=done.missing)
        is_untyped = self.relation.database.dialect.has_typed_cells
        if is_untyped and found.levels and all(_is_date(str(v)) for v in found.levels):
            return self.column_as(index, Input(found.name, Kind.DATE))
        return found

    def answers(self, index: int, kind: Kind | None, classes: Collection[Label] = ()) -> Column:
        return super().column(index)

    def original(self, index: int, typed: bool = False) -> "pl.Series":
        from rulekit.table.writing import kept_series

        series = kept_series(self._values(index))
        if self.types[index][1] == _NANOSECONDS:
            return series.cast(str).str.to_datetime("%F %T%.f", time_unit="ns", strict=False)
        return series

    def fetch(self, index: int) -> Column:
        name, engine_type = self.types[index]
        if engine_type in (_ZONED, _MYSQL_TIMESTAMP):
            raise DataError(f"the column {quoted(name)}: {ZONE_REFUSED}")
        if not isinstance(self.cells[index], tuple):
            return any_column(name, self.cells[index])
        if engine_type == _NANOSECONDS:
            return object_column(name, [t and np.datetime64(t[:10]) for t in self.cells[index]])
        return object_column(name, self._values(index))

    def _values(self, index: int) -> Sequence[object]:
        cells = list(self.cells[index])
        if isinstance(next((cell for cell in cells if cell is not None), None), uuid.UUID):
            return [cell and str(cell) for cell in cells]
        return cells


def heading(relation: Relation) -> Frame:
    """A frame in which to look names up."""
    return _Fetched(relation, (), ())


def selection(relation: Relation, chosen: Sequence[int], *more: str) -> str:
    casts = _FETCHED_AS.get(relation.database.dialect.name, {})
    typed = (relation.types[index] for index in chosen)
    columns = [casts.get(kind, "{}").format(relation.column(name)) for name, kind in typed]
    listed = ", ".join([*(f"{sql} AS c{index}" for index, sql in zip(chosen, columns)), *more])
    return f"SELECT {listed or 1} FROM {relation.sql} AS t"


def batches_of(
    relation: Relation, chosen: Sequence[int], columnar: bool = False
) -> Iterator[Frame]:
    """At least one frame. The engine keeps the rows that have not been asked for yet.

    With `columnar`, the cells need not be Python's values.
    """
    database, read, first_row = relation.database, _cursor_batches, 1
    is_plain = chosen and all(_COLUMNAR.fullmatch(relation.types[at][1]) for at in chosen)
    if columnar and is_plain and database.dialect.name == "duckdb" and find_spec("pyarrow"):
        read = _duckdb_batches
    elif database.dialect.name == "spark":
        read = _spark_batches
    size = max(1, BATCH_CELLS // max(1, len(chosen)))
    with database.errors(), closing(read(database, selection(relation, chosen), size)) as batches:
        for columns in batches:
            frame = _Fetched(relation, chosen, columns)
            frame.first_row, first_row = first_row, first_row + frame.n_rows
            yield frame
    if first_row == 1:
        yield _Fetched(relation, chosen, ())


def _cursor_batches(database: Database, query: str, size: int) -> _Batches:
    with database.streaming_cursor() as cursor:
        cursor.execute(query)
        while rows := cursor.fetchmany(size):
            yield list(zip(*rows))


def _duckdb_batches(database: Database, query: str, size: int) -> _Batches:
    """As Arrow columns, which cost a small part of what Python's tuples do."""
    import polars as pl

    refuse_a_forked_polars()
    # An infinite day comes as the calendar's first or last, as it does from the driver.
    days = pl.col(pl.Date).clip(datetime.date.min, datetime.date.max)
    times = pl.col(pl.Datetime).clip(datetime.datetime.min, datetime.datetime.max)
    with closing(database.raw.cursor()) as cursor:
        result = cursor.sql(query)
        reader = getattr(result, "to_arrow_reader", None) or result.fetch_arrow_reader  # in 1.4
        try:
            for batch in reader(size):
                yield pl.DataFrame(batch).with_columns(days, times).get_columns()
        except OSError as error:  # how Arrow passes on a fault that the engine meets midway
            raise DatabaseError(f"{database.address.shown}: {database.describe(error)}") from None


def _spark_batches(database: Database, query: str, size: int) -> _Batches:
    """Spark has no cursor. It sends one partition at a time, and `toArrow` would send them all."""
    import pyarrow as pa

    selected = database.raw.sql(query)
    types, stream = selected.limit(0).toArrow().schema.types, selected.toLocalIterator()
    while rows := list(islice(stream, size)):
        yield list(map(pa.array, zip(*rows), types))


def fetch_rows(relation: Relation, chosen: Sequence[int], query: str) -> Frame:
    """The result of a query that starts with the chosen columns."""
    database = relation.database
    with database.errors():
        if database.dialect.name == "spark":
            return _Fetched(relation, chosen, database.raw.sql(query).toArrow().columns)
        return _Fetched(relation, chosen, list(zip(*database.execute(query).rows)))


def first_rows(relation: Relation, chosen: Sequence[int]) -> Frame:
    """Enough rows to tell the type of each chosen column."""
    return fetch_rows(relation, chosen, f"{selection(relation, chosen)} LIMIT {_CHECKED_ROWS}")


def _is_date(text: str) -> bool:
    """SQLite has no type for dates, and keeps them as ISO text."""
    with suppress(ValueError):
        return text[4:5] == "-" and bool(datetime.datetime.fromisoformat(text))
    return False
