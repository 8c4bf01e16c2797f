"""What each SQL engine does differently. To add one, write its module and list it in NAMES."""

import importlib

from rulekit.databases.dialects.dialect import Dialect
from rulekit.errors import SettingError, suggestion

NAMES = (
    "sqlite",
    "duckdb",
    "postgres",
    "mariadb",
    "mysql",
    "spark",
    "clickhouse",
    "bigquery",
    "snowflake",
    "sqlserver",
)


def dialect_named(name: str) -> Dialect:
    if name not in NAMES:
        near = suggestion(str(name), NAMES) or "."
        raise SettingError(f'unknown dialect "{name}"{near} Choose from: {", ".join(NAMES)}')
    dialect: Dialect = importlib.import_module(f"{__name__}.{name}").DIALECT
    return dialect
