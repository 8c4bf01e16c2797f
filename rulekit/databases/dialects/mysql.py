"""MySQL 8.0.19 or later."""

from dataclasses import replace

from rulekit.databases.dialects import mariadb
from rulekit.databases.dialects.dialect import ExampleSearch

DIALECT = replace(
    mariadb.DIALECT,
    name="mysql",
    title="MySQL",
    read_text="CONVERT({0} USING utf8mb4) COLLATE utf8mb4_0900_bin",
    examples=ExampleSearch(
        nearest=(
            "(SELECT JSON_ARRAYAGG(code) FROM (SELECT e.code FROM {table} AS e "
            "ORDER BY {distance}, e.code LIMIT {k}) AS e)"
        ),
        neighbour="CAST(JSON_EXTRACT({0}, CONCAT('$[', {1} - 1, ']')) AS SIGNED)",
        table="{name} ({columns}) AS",
        row="ROW({})",
        ordered_sum="SUM({})",
    ),
    max_columns=1000,
    max_bytes=64 * 2**20,
)
