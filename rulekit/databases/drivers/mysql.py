"""MariaDB and MySQL: `mysql://USER:PASSWORD@HOST:PORT/NAME`. The server says which it is."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

from rulekit.databases.database import Database, Values, driver, rows_of
from rulekit.databases.dialects import dialect_named
from rulekit.databases.urls import Address
from rulekit.errors import DatabaseError
from rulekit.language.values import Kind

_OPTIONS = ("password", "unix_socket", "ssl_ca", "ssl_cert", "ssl_key", "read_default_file")


class Driver(Database):
    types: ClassVar = {
        Kind.NUMBER: "DOUBLE",
        Kind.TEXT: "TEXT CHARACTER SET utf8mb4",
        Kind.BOOLEAN: "BOOLEAN",
        Kind.DATE: "DATE",
    }
    version_query = "SELECT SUBSTRING_INDEX(version(), '-', 1)"

    def __init__(self, address: Address, write: bool) -> None:
        super().__init__(address)
        pymysql = driver("pymysql", "'pymysql[rsa]'")
        self.driver_errors = (pymysql.Error, OSError)
        if not address.options.keys() <= set(_OPTIONS):
            raise DatabaseError(f"{address.shown}: the only options are {', '.join(_OPTIONS)}")
        settings: dict[str, Any] = {
            "host": address.host,
            "port": address.port,
            "database": address.path,
            "user": address.user,
            "password": address.password,
            # Whoever names an authority expects the server to be checked against it.
            "ssl_verify_cert": "ssl_ca" in address.options,
            "ssl_verify_identity": "ssl_ca" in address.options,
        }
        settings = {key: value for key, value in settings.items() if value} | address.options
        with self.errors("cannot connect"):
            self.raw = pymysql.connect(**settings, charset="utf8mb4", autocommit=True)
        is_mariadb = "mariadb" in self.raw.get_server_info().lower()
        self.dialect = dialect_named("mariadb" if is_mariadb else "mysql")

    def holds(self, cell: Any) -> bool:
        return not isinstance(cell, float) or math.isfinite(cell)

    def describe(self, error: Exception) -> str:
        return str(error.args[-1]) if error.args else ""

    def load(self, name: str, columns: Mapping[str, Values]) -> None:
        self.create(name, columns)
        slots = ", ".join(["%s"] * len(columns))
        with self.raw.cursor() as cursor:
            cursor.executemany(f"INSERT INTO {name} VALUES ({slots})", list(rows_of(columns)))

    def drop(self, name: str) -> None:
        self.execute(f"DROP TEMPORARY TABLE IF EXISTS {name}")
