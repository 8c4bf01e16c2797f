"""MariaDB 10.4 or later."""

from rulekit.databases.dialects.dialect import Dialect, ExampleSearch
from rulekit.databases.dialects.spelling import doubling, single_quoted


def _string(text: str) -> str:
    # What a backslash means depends on sql_mode, and what bytes mean on the connection.
    if text.isprintable() and "\\" not in text:
        return "_utf8mb4" + single_quoted(text)
    return f"_utf8mb4 X'{text.encode().hex().upper()}'"


DIALECT = Dialect(
    name="mariadb",
    title="MariaDB",
    quoted=doubling("`"),
    not_in_names=r"[\0\U00010000-\U0010FFFF]|^\s|\s\Z|(?s:.){65}",
    string=_string,
    infinity=None,
    read_number="CAST({0} AS DOUBLE)",
    read_text="CONVERT({0} USING utf8mb4) COLLATE utf8mb4_nopad_bin",
    read_boolean="({0} <> 0)",
    days="DATEDIFF({0}, DATE '1970-01-01')",
    overflow_raises=True,
    extremes_skip_null=False,
    examples=ExampleSearch(
        nearest="(SELECT GROUP_CONCAT(e.code ORDER BY {distance}, e.code LIMIT {k}) FROM {table} AS e)",
        neighbour="CAST(SUBSTRING_INDEX(SUBSTRING_INDEX({0}, ',', {1}), ',', -1) AS SIGNED)",
        table="{name} ({columns}) AS",
        ordered_sum="SUM({})",
        from_sees_outer_row=False,
    ),
    fence="LIMIT 18446744073709551615",
    max_columns=2000,
    max_stages=60,
    max_bytes=16 * 2**20,
)
