"""Rows that an engine holds: a table or a query at a URL, or a Spark frame."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from rulekit.databases.connecting import connect, is_url
from rulekit.databases.database import Database, temporary_name
from rulekit.databases.urls import without_password
from rulekit.errors import SettingError
from rulekit.language.program import Input
from rulekit.table.options import ReadOptions


@dataclass(frozen=True)
class Relation:
    """The rows, on an open connection."""

    database: Database
    sql: str  # what follows FROM, before the alias
    shown: str
    position: str | None = None  # numbers the rows of `t` quicker than a window can
    cleaning: Mapping[str, Input] = field(default_factory=dict)  # already done to its text

    @cached_property
    def types(self) -> Sequence[tuple[str, str]]:
        """Each column's name, and its type as the driver gives it."""
        database, nothing = self.database, f"SELECT * FROM {self.sql} AS t LIMIT 0"
        with database.errors():
            if database.dialect.name == "spark":
                return list(database.raw.sql(nothing).dtypes)
            cursor = database.raw if database.dialect.name == "duckdb" else database.raw.cursor()
            cursor.execute(nothing)
            return [(column[0], str(column[1])) for column in cursor.description]

    def column(self, name: str) -> str:
        return f"t.{self.database.dialect.quote(name)}"


Opener = Callable[[], AbstractContextManager[Relation]]


def url_opener(url: str, options: ReadOptions, write: bool = False) -> Opener:
    if is_url(url) and options.table is None and options.query is None:
        raise SettingError(
            f"{without_password(url)} is a database; choose its rows with --table or --query"
        )
    return partial(_at_url, url, options, write)


@contextmanager
def _at_url(url: str, options: ReadOptions, write: bool) -> Iterator[Relation]:
    with connect(url, write=write) as database:
        if options.table is not None:
            yield Relation(
                database, database.dialect.table(options.table), f"table {options.table}"
            )
        else:
            # On lines of its own, so that a comment at its end takes nothing with it.
            query = str(options.query).rstrip("; \t\r\n")
            yield Relation(database, f"(\n{query}\n)", "the query")


@contextmanager
def spark_relation(frame: Any) -> Iterator[Relation]:
    from rulekit.databases.drivers.spark import of_session

    database, name = of_session(frame.sparkSession), temporary_name()
    with database.errors():
        # Dropping a view of the frame itself would also drop the user's cached copy of it.
        frame.where("true").createTempView(name)
    try:
        yield Relation(database, name, "the Spark frame")
    finally:
        with suppress(*database.driver_errors):
            database.drop(name)
