"""MariaDB 10.11 or later."""

from rulekit.databases.dialects.dialect import (
    ISO_DAY,
    Dialect,
    ExampleSearch,
    backticked,
    single_quoted,
)
from rulekit.language.values import Kind


def _string(text: str) -> str:
    # What a backslash means depends on sql_mode, and what bytes mean on the connection.
    if text.isprintable() and "\\" not in text:
        return "_utf8mb4" + single_quoted(text)
    return f"_utf8mb4 X'{text.encode().hex().upper()}'"


# Numbers and dates have a coercibility of 5. With a value of another kind, they become text.
_NOT_NUMBER = "COERCIBILITY(COALESCE({0}, 0)) <> 5"
_MISFITS = {
    Kind.NUMBER: _NOT_NUMBER,
    Kind.TEXT: "COERCIBILITY({0}) = 5",
    Kind.BOOLEAN: f"({_NOT_NUMBER} OR {{0}} NOT IN (0, 1))",
    Kind.DATE: (
        "COERCIBILITY(COALESCE({0}, DATE '2000-01-01')) <> 5 AND "
        f"CAST({{0}} AS CHAR) NOT LIKE {ISO_DAY}"
    ),
}

DIALECT = Dialect(
    name="mariadb",
    title="MariaDB",
    quoted=backticked,
    not_in_names=r"[\U00010000-\U0010FFFF]|^\s|\s\Z|(?s:.){65}",
    string=_string,
    infinity=None,
    text_type="CHAR",
    read_number="CAST({0} AS DOUBLE)",
    read_text="CONVERT({0} USING utf8mb4) COLLATE utf8mb4_nopad_bin",
    read_boolean="({0} <> 0)",
    misfits={kind: f"{misfit} AND {{0}} IS NOT NULL" for kind, misfit in _MISFITS.items()},
    # A query cannot raise an error, but that of an overflow quotes its expression.
    refusal="IF({misfit}, ~0 + LENGTH({message}), 1)",
    days="DATEDIFF({0}, DATE '1970-01-01')",
    overflow_raises=True,
    extremes_skip_null=False,
    examples=ExampleSearch(
        table="{name} ({columns}) AS", from_sees_outer_row=False, sum_nearest_first=None
    ),
    fence="LIMIT 18446744073709551615",
    max_columns=2000,
    max_stages=60,
    max_bytes=16 * 2**20,
    rounds_quotients=True,
    ignores_case=True,
)
