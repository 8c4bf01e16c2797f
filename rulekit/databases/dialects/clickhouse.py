"""ClickHouse 24.8 or later."""

import sys

from rulekit.databases.dialects.dialect import (
    Dialect,
    escaping,
    misfits_by_type_name,
    with_exponent,
)


def _bytes(character: str) -> str:
    return "".join(f"\\x{byte:02X}" for byte in character.encode())


def _double(number: float) -> str:
    """Version 24 cannot parse a subnormal number, so that is an exact product of two others."""
    if 0 < abs(number) < sys.float_info.min:
        return f"({with_exponent(number * 2.0**100)} * {with_exponent(2.0**-100)})"
    return with_exponent(number)


DIALECT = Dialect(
    name="clickhouse",
    title="ClickHouse",
    quoted=escaping('"', _bytes),
    folded=str,
    string=escaping("'", _bytes),
    double=_double,
    infinity="inf",
    # A literal takes the narrowest type that holds it, and some of those have no common type.
    integer="toInt64({})",
    date="{day}",
    double_type="Nullable(Float64)",
    # A decimal is rounded correctly only by way of its text, and before 26.7 only as JSON.
    read_number=(
        "CASE WHEN position(toTypeName({0}), 'Decimal') > 0 "
        "THEN JSONExtract(concat(toString({0}), 'e0'), 'Nullable(Float64)') "
        "WHEN NOT isNaN(toFloat64({0})) THEN toFloat64({0}) END"
    ),
    read_text="toString({0})",
    read_boolean="toUInt8({0})",
    read_date="toInt32(toDate32({0}))",
    misfits=misfits_by_type_name(
        "NOT match(toTypeName({0}), '^((LowCardinality|Nullable).)*(TYPES)')",
        number="Float|Decimal|U?Int[0-9]|Bool",
        text="String|FixedString|Enum|UUID",
        # A timestamp whose type names no zone would take its day from the session's.
        date="Date($|[^T])|DateTime.*''",
        not_a_bit="toFloat64({0}) NOT IN (0, 1)",
        as_text="toString({0})",
    ),
    refusal="NOT throwIf({misfit}, {message})",
    trim="trimBoth({0})",
    days="{0}",
    is_finite="isFinite({0})",
    sets_tell_zeros_apart=True,
    array_item="[{items}][{0}]",
    # No `examples`: a correlated subquery here loses the rows in which a value is NULL.
    max_stages=45,
    max_bytes=256 * 2**10,
    max_elements=50_000,
    has_decimals=False,
    divides_by_zero=True,
    subtracts_dates=True,
    sees_aliases=True,
    prefers_aliases=True,
)
