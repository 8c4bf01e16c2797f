"""SQLite: `sqlite`, `sqlite:///relative.db` or `sqlite:////absolute.db`."""

import datetime
import sqlite3
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, ClassVar

from rulekit.databases.database import Database, Values, rows_of
from rulekit.databases.dialects.sqlite import DIALECT
from rulekit.databases.urls import Address
from rulekit.language.values import Kind


class Driver(Database):
    dialect = DIALECT
    driver_errors = (sqlite3.Error,)
    types: ClassVar = {
        Kind.NUMBER: "REAL",
        Kind.TEXT: "TEXT",
        Kind.BOOLEAN: "INTEGER",
        Kind.DATE: "TEXT",
    }
    version_query = "SELECT sqlite_version()"

    def __init__(self, address: Address, write: bool) -> None:
        super().__init__(address)
        uri = ":memory:"
        if address.file:
            uri = f"{Path(address.file).resolve().as_uri()}?mode={'rw' if write else 'ro'}"
        with self.errors("cannot open"):
            self.raw = sqlite3.connect(uri, uri=True, isolation_level=None)

    def load(self, name: str, columns: Mapping[str, Values]) -> None:
        self.create(name, columns)
        rows = (tuple(map(_bound, row)) for row in rows_of(columns))
        with self.raw:
            self.raw.execute("BEGIN")
            self.raw.executemany(
                f"INSERT INTO {name} VALUES ({','.join('?' * len(columns))})", rows
            )


def _bound(cell: Any) -> Any:
    if isinstance(cell, Decimal):
        return float(cell)
    return cell.isoformat() if isinstance(cell, datetime.date) else cell
