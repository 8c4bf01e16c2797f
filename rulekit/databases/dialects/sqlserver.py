"""SQL Server 2022 or later, written from its documentation. It has not been run."""

import sys

from rulekit.databases.dialects.dialect import Dialect, joining, with_exponent
from rulekit.errors import UnsupportedError


def _double(number: float) -> str:
    if 0 < abs(number) < sys.float_info.min:
        raise UnsupportedError(
            f"SQL Server has no number as close to 0 as {number!r}; "
            f"its limit is {sys.float_info.min!r}"
        )
    return with_exponent(number)


DIALECT = Dialect(
    name="sqlserver",
    title="SQL Server",
    quoted=lambda name: "[" + name.replace("]", "]]") + "]",
    longest_name=128,
    string=joining("NCHAR({})", "+", "N"),
    double=_double,
    infinity=None,
    booleans=("CAST(0 AS BIT)", "CAST(1 AS BIT)"),
    date="CAST('{iso}' AS DATE)",
    double_type="FLOAT",
    read_number="CAST({0} AS FLOAT)",
    read_text="CAST({0} AS NVARCHAR(MAX)) COLLATE Latin1_General_100_BIN2",
    text_end="|",
    days="DATEDIFF(day, CAST('1970-01-01' AS DATE), {0})",
    overflow_raises=True,
    log="LOG",
    nests_stages=True,
    max_nesting=9,
    max_stages=30,
    max_columns=4096,
    max_bytes=65_536 * 4096 // 2,  # in packets of 4 KB, sent as UTF-16
    max_expanded=65_535,
    max_view_columns=1024,
    max_view_parts=2,
    singles=("REAL",),
    divides_integers=True,
    ignores_case=True,
)
