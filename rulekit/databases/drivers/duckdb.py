"""DuckDB: `duckdb`, `duckdb:///relative.db` or `duckdb:////absolute.db`."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import duckdb

from rulekit.databases.database import Database, Result, Values, fetched
from rulekit.databases.dialects.duckdb import DIALECT
from rulekit.databases.urls import Address
from rulekit.errors import DatabaseError
from rulekit.language.values import Kind


class Driver(Database):
    dialect = DIALECT
    driver_errors = (duckdb.Error,)
    types: ClassVar = {
        Kind.NUMBER: "DOUBLE",
        Kind.TEXT: "VARCHAR",
        Kind.BOOLEAN: "BOOLEAN",
        Kind.DATE: "DATE",
    }
    version_query = "SELECT ltrim(version(), 'v')"

    def __init__(self, address: Address, write: bool) -> None:
        super().__init__(address)
        if address.file and not Path(address.file).is_file():
            raise DatabaseError(f"{address.shown}: cannot open: there is no such file")
        path = Path(address.file).resolve() if address.file else ":memory:"
        with self.errors("cannot open"):
            self.raw = duckdb.connect(path, read_only=bool(address.file) and not write)
            self.raw.execute("SET enable_progress_bar = false")

    def describe(self, error: Exception) -> str:
        return str(error).partition("\nLINE ")[0]

    def execute(self, statement: str) -> Result:
        # A cursor would be another connection, which sees no temporary table.
        return fetched(self.raw.execute(statement))

    def load(self, name: str, columns: Mapping[str, Values]) -> None:
        self.create(name, columns)
        lists = ", ".join(["unnest(?)"] * len(columns))
        cells = [list(values.cells) for values in columns.values()]
        self.raw.execute(f"INSERT INTO {name} SELECT {lists}", cells)
