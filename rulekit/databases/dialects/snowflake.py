"""Snowflake, written from its documentation. It has not been run."""

from rulekit.databases.dialects.dialect import Dialect, escaping

DIALECT = Dialect(
    name="snowflake",
    title="Snowflake",
    folded=str,
    longest_name=255,
    string=escaping("'"),
    # A bare literal is a fixed-point number wherever it fits one.
    double=lambda number: f"'{number!r}'::FLOAT",
    infinity="'inf'::FLOAT",
    double_type="FLOAT",
    read_number="NULLIF(CAST({0} AS FLOAT), 'NaN'::FLOAT)",
    read_text="COLLATE(CAST({0} AS VARCHAR), 'utf8')",
    trim="TRIM({0}, ' ')",
    days="DATEDIFF(day, DATE '1970-01-01', {0})",
    extremes_skip_null=False,
    max_view_bytes=1_000_000,
    singles=(),
    rounds_quotients=True,
    subtracts_dates=True,
    sees_aliases=True,
)
