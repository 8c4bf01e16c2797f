"""Spark: `spark` is this process's session, or else a new local one."""

from collections.abc import Mapping
from typing import Any, ClassVar

from rulekit.databases.database import Database, Result, Values, driver
from rulekit.databases.dialects.spark import DIALECT
from rulekit.databases.drivers.arrow import arrow_table
from rulekit.databases.urls import Address
from rulekit.language.values import Kind

_ERROR_LOG = "SQLQueryContextLogger"
QUIET_AND_LOCAL = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
}


class Driver(Database):
    dialect = DIALECT
    types: ClassVar = {
        Kind.NUMBER: "DOUBLE",
        Kind.TEXT: "STRING",
        Kind.BOOLEAN: "BOOLEAN",
        Kind.DATE: "DATE",
    }

    def __init__(self, address: Address, write: bool, session: Any = None) -> None:
        super().__init__(address)
        sessions = driver("pyspark.sql", "pyspark pandas pyarrow").SparkSession
        self.driver_errors = (
            driver("pyspark.errors", "pyspark").PySparkException,
            driver("py4j.protocol", "pyspark").Py4JError,
        )
        self.raw = session or sessions.getActiveSession()
        self.owns_session = self.raw is None
        if self.owns_session:
            # It would print each error, with Java's stack, before we report it.
            driver("pyspark.logger", "pyspark").PySparkLogger.getLogger(_ERROR_LOG).disabled = True
            with self.errors("cannot start (Spark needs Java 17 or later)"):
                self.raw = sessions.builder.config(map=QUIET_AND_LOCAL).getOrCreate()

    def describe(self, error: Exception) -> str:
        return str(error).partition("\n\tat ")[0].partition("\n'Project")[0]

    def execute(self, statement: str) -> Result:
        frame = self.raw.sql(statement)
        return Result(frame.columns, [tuple(row) for row in frame.collect()])

    def load(self, name: str, columns: Mapping[str, Values]) -> None:
        frame = self.raw.createDataFrame(arrow_table(columns))
        casts = (
            f"CAST({c} AS {values.type})" for c, values in zip(frame.columns, columns.values())
        )
        frame.selectExpr(*casts).toDF(*columns).createTempView(name)

    def drop(self, name: str) -> None:
        self.raw.catalog.dropTempView(name)

    def close(self) -> None:
        if self.owns_session:
            self.raw.stop()


def of_session(session: Any) -> Database:
    """Wrap a user's SparkSession. Closing the result leaves the session running."""
    return Driver(Address("spark", "spark"), False, session)
