"""PostgreSQL: `postgresql://USER:PASSWORD@HOST:PORT/NAME?OPTION=VALUE`, with libpq's options."""

from collections.abc import Mapping
from typing import Any, ClassVar

from rulekit.databases.database import Database, Values, driver, rows_of
from rulekit.databases.dialects.postgres import DIALECT
from rulekit.databases.urls import Address
from rulekit.language.values import Kind


class Driver(Database):
    dialect = DIALECT
    types: ClassVar = {
        Kind.NUMBER: "float8",
        Kind.TEXT: "text",
        Kind.BOOLEAN: "boolean",
        Kind.DATE: "date",
    }
    version_query = "SHOW server_version"

    def __init__(self, address: Address, write: bool) -> None:
        super().__init__(address)
        psycopg = driver("psycopg", "'psycopg[binary]'")
        self.driver_errors = (psycopg.Error,)
        given = {
            "host": address.host,
            "port": address.port,
            "dbname": address.path,
            "user": address.user,
            "password": address.password,
            "connect_timeout": 10,
            "client_encoding": "utf8",
        }
        # What is left out comes from the environment and ~/.pgpass, as it does for psql.
        settings = {key: value for key, value in given.items() if value} | address.options
        with self.errors("cannot connect"):
            # Prepared statements would break behind a connection pooler.
            self.raw = psycopg.connect(
                psycopg.conninfo.make_conninfo(**settings), autocommit=True, prepare_threshold=None
            )
            # Compiling a large CASE takes longer than running it.
            self.raw.execute("SET jit = off; SET extra_float_digits = 3")

    def holds(self, cell: Any) -> bool:
        return not isinstance(cell, str) or "\0" not in cell

    def describe(self, error: Exception) -> str:
        return str(error).partition("\nLINE ")[0]

    def load(self, name: str, columns: Mapping[str, Values]) -> None:
        self.create(name, columns)
        with self.raw.cursor() as cursor, cursor.copy(f"COPY {name} FROM STDIN") as copy:
            for row in rows_of(columns):
                copy.write_row(row)
