"""ClickHouse, embedded through chdb: `clickhouse`."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from rulekit.databases.database import Database, Result, Values, driver
from rulekit.databases.dialects.clickhouse import DIALECT
from rulekit.databases.drivers.arrow import arrow_table
from rulekit.databases.urls import Address
from rulekit.language.values import Kind


class Driver(Database):
    dialect = DIALECT
    driver_errors = (RuntimeError,)
    types: ClassVar = {
        Kind.NUMBER: "Nullable(Float64)",
        Kind.TEXT: "Nullable(String)",
        Kind.BOOLEAN: "Nullable(Bool)",
        Kind.DATE: "Nullable(Date32)",
    }

    def __init__(self, address: Address, write: bool) -> None:
        super().__init__(address)
        with self.errors("cannot start"):
            self.raw = driver("chdb.session", "chdb").Session()

    def execute(self, statement: str) -> Result:
        table = self.raw.query(statement, "ArrowTable")
        return Result(table.column_names, list(zip(*(c.to_pylist() for c in table.columns))))

    def load(self, name: str, columns: Mapping[str, Values]) -> None:
        self.create(name, columns, " ENGINE = Memory")
        table = arrow_table(columns)
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "rows.arrow"))
            with driver("pyarrow.ipc", "pyarrow").new_file(path, table.schema) as file:
                file.write_table(table)
            listed = ", ".join(table.column_names)
            self.execute(f"INSERT INTO {name} SELECT {listed} FROM file({DIALECT.string(path)})")
