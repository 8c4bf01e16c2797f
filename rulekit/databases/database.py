"""An open database. Each driver fills in what its engine does in its own way."""

import importlib
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from functools import cached_property
from types import ModuleType
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from rulekit.databases.dialects import dialect_named
from rulekit.databases.urls import Address
from rulekit.errors import DatabaseError
from rulekit.language.values import Kind

_LONGEST_MESSAGE = 500  # engines quote the statement, which may run to megabytes

Row = tuple[Any, ...]  # each driver has its own types of value


class Cursor(Protocol):
    """What is used of a DB-API cursor."""

    description: Sequence[Row] | None

    def execute(self, statement: str, /) -> object: ...
    def fetchall(self) -> Sequence[Row]: ...
    def fetchmany(self, size: int, /) -> Sequence[Row]: ...


class Result(NamedTuple):
    columns: list[str]
    rows: list[Row]


class Values(NamedTuple):
    """A column to load. Its cells are floats, text, booleans or dates, and None for NULL."""

    type: Kind | str  # a str is the engine's own name of a type
    cells: Sequence[object]


def temporary_name() -> str:
    return f"rulekit_{os.urandom(6).hex()}"


class Database(ABC):
    """Use one in a `with` block. Every statement commits by itself."""

    raw: Any  # the driver's own connection or session
    driver_errors: tuple[type[Exception], ...]
    types: ClassVar[Mapping[Kind, str]]
    version_query = "SELECT version()"

    def __init__(self, address: Address, dialect: str) -> None:
        self.address = address
        self.dialect = dialect_named(dialect)

    @cached_property
    def version(self) -> str:
        return str(self.run(self.version_query).rows[0][0]).split()[0]

    @contextmanager
    def errors(self, doing: str = "") -> Iterator[None]:
        """Turn the driver's errors into ours. The cause is dropped: it may hold the password."""
        try:
            yield
        except self.driver_errors as error:
            message = self.address.censored(self.describe(error)).strip()[:_LONGEST_MESSAGE]
            parts = (self.address.shown, doing, message or type(error).__name__)
            raise DatabaseError(": ".join(filter(None, parts))) from None

    def run(self, statement: str) -> Result:
        with self.errors():
            return self.execute(statement)

    def count(self, source: str) -> int:
        """The number of rows in what follows FROM."""
        return int(self.run(f"SELECT COUNT(*) FROM {source} AS t").rows[0][0])

    def holds(self, cell: object) -> bool:
        """Whether a column can store this. Where NaN is stored as NULL, that counts."""
        return True

    @contextmanager
    def temporary_table(self, columns: Mapping[str, Values], name: str = "") -> Iterator[str]:
        """Yield the name of a table that only this connection sees, and drop it afterwards."""
        name = name or temporary_name()
        typed = {
            column: Values(self.types[kind] if isinstance(kind, Kind) else kind, cells)
            for column, (kind, cells) in columns.items()
        }
        with self.dropping(name):
            with self.errors("cannot load a temporary table"):
                self.load(name, typed)
            yield name

    @contextmanager
    def dropping(self, name: str) -> Iterator[str]:
        """Drop a temporary table afterwards. If the connection is lost, the table has gone too."""
        try:
            yield name
        finally:
            with suppress(*self.driver_errors):
                self.drop(name)

    def describe(self, error: Exception) -> str:
        return str(error)

    def execute(self, statement: str) -> Result:
        with self.cursor() as cursor:
            cursor.execute(statement)
            if cursor.description is None:
                return Result([], [])
            return Result([column[0] for column in cursor.description], list(cursor.fetchall()))

    def cursor(self) -> AbstractContextManager[Cursor]:
        return closing(self.raw.cursor())

    def streaming_cursor(self) -> AbstractContextManager[Cursor]:
        """A cursor that leaves the rows in the engine until they are fetched.

        It is left open: a reader that stops early may outlive the connection.
        """
        return nullcontext(self.raw.cursor())

    def driver_types(self, query: str) -> list[tuple[str, str]]:
        """The name of each column of a result, and its type as the driver gives it."""
        with self.cursor() as cursor:
            cursor.execute(query)
            return [(column[0], str(column[1])) for column in cursor.description or ()]

    def create(self, name: str, columns: Mapping[str, Values], options: str = "") -> None:
        typed = ", ".join(f"{self.dialect.quote(c)} {values.type}" for c, values in columns.items())
        self.execute(f"CREATE TEMPORARY TABLE {name} ({typed}){options}")

    @abstractmethod
    def load(self, name: str, columns: Mapping[str, Values]) -> None:
        """Create and fill a temporary table.

        Cells never go through the dialect's literals, or a fault in those would hide itself.
        """

    def drop(self, name: str) -> None:
        self.execute(f"DROP TABLE IF EXISTS {name}")

    def close(self) -> None:
        with suppress(*self.driver_errors):
            self.raw.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{self.dialect.title} at {self.address.shown}>"


def rows_of(columns: Mapping[str, Values]) -> Iterator[Row]:
    return zip(*(values.cells for values in columns.values()))


def driver(module: str, package: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise DatabaseError(
            f"this engine needs a package that cannot be imported ({error}); "
            f"install it with: pip install {package}"
        ) from None
