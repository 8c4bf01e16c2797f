"""MySQL 8.0.19 or later."""

from dataclasses import replace

from rulekit.databases.dialects import mariadb
from rulekit.databases.dialects.dialect import ExampleSearch
from rulekit.language.values import Kind

# Its day would be that of the session's zone. MariaDB's SQL cannot tell it from a DATETIME.
_IS_TIMESTAMP = "JSON_TYPE(JSON_EXTRACT(JSON_ARRAY({0}), '$[0]')) = 'TIMESTAMP'"
_MISFITS = mariadb.DIALECT.misfits

DIALECT = replace(
    mariadb.DIALECT,
    name="mysql",
    title="MySQL",
    read_text="CONVERT({0} USING utf8mb4) COLLATE utf8mb4_0900_bin",
    misfits={**_MISFITS, Kind.DATE: f"{_MISFITS[Kind.DATE]} OR {_IS_TIMESTAMP}"},
    examples=ExampleSearch(
        table="{name} ({columns}) AS",
        row="ROW({})",
        sum_nearest_first=(
            "(SELECT SUM(v) FROM (SELECT {term} AS v FROM {rows} ORDER BY {d}, e.code "
            f"{mariadb.DIALECT.fence}) AS e)"
        ),
    ),
    max_columns=1000,
    max_bytes=64 * 2**20,
)
