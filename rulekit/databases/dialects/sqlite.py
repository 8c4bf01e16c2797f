"""SQLite 3.35 or later. `exp`, `log` and `sqrt` need its math functions, which most builds have."""

import math
from decimal import Context, Decimal

from rulekit.databases.dialects.dialect import (
    ISO_DAY,
    Dialect,
    ExampleSearch,
    ascii_lower,
    backticked,
    joining,
)

_EXACT = Context(prec=400)
_DIGITS = 15
_STEP = 62  # the largest power of two that is an integer literal


def _is_read_exactly(number: float) -> bool:
    """Whether every version's parser gives this double for its shortest decimal.

    Some divide the digits by a power of ten in doubles, so both must be exact. The others work
    with more bits and round twice, so the decimal must not be near two doubles' midpoint.
    """
    if not abs(number) < 1e18:
        return False
    decimal = Decimal(repr(number))
    _, digits, exponent = decimal.normalize(_EXACT).as_tuple()
    error = float(_EXACT.subtract(decimal, Decimal(number)))
    is_short = len(digits) <= _DIGITS and int(exponent) >= -22
    return is_short and abs(error) <= 0.485 * math.ulp(math.nextafter(number, 0))


def _double(number: float) -> str:
    """A plain literal if that is read exactly, or else a quotient or a sum of two that are."""
    if _is_read_exactly(number):
        return repr(number)
    whole, _, places = f"{Decimal(repr(number)):f}".partition(".")
    if 0 < len(places) <= 18 and abs(int(whole + places)) < 10**_DIGITS:
        return f"({int(whole + places)} / 1e{len(places)})"
    for digits in range(_DIGITS, 5, -1):
        near = float(f"{number:.{digits}g}")
        if _is_read_exactly(near):
            # These digits leave the sum far nearer to the number than to its neighbours.
            tail = f"{abs(number - near):.{_DIGITS - digits + 4}g}"
            return f"({near!r} {'+' if number > near else '-'} {tail})"
    # A very large or small number is built from its bits.
    fraction, exponent = math.frexp(number)
    steps, rest = divmod(abs(exponent - 53), _STEP)
    operator = " * " if exponent > 53 else " / "
    factors = [f"CAST({int(fraction * 2**53)} AS REAL)", str(2**rest), *[str(2**_STEP)] * steps]
    return f"({operator.join(factors)})"


# A query cannot raise an error, but that of a bad JSON path quotes the path.
_REFUSE = "json_extract('0', {message})"
_UNLESS_A_MARK = (
    "WHEN lower(trim({0})) NOT IN ('', 'na', 'n/a', 'nan', 'null', 'none', '?', '.', '-') "
    f"THEN {_REFUSE} END"
)

DIALECT = Dialect(
    name="sqlite",
    title="SQLite",
    # An unknown name in double quotes would be read as a string.
    quoted=backticked,
    folded=ascii_lower,
    string=joining("char({})"),
    double=_double,
    infinity="9e999",
    booleans=("0", "1"),
    date="'{iso}'",
    double_type="REAL",
    # Any column may hold text, such as '' or 'NA' from a CSV file, which a bare cast makes 0.
    read_number="CASE WHEN {0} = CAST({0} AS NUMERIC) THEN CAST({0} AS REAL) " + _UNLESS_A_MARK,
    read_text=(
        f"CASE WHEN typeof({{0}}) IN ('integer', 'real') THEN {_REFUSE} "
        "ELSE CAST({0} AS TEXT) END COLLATE BINARY"
    ),
    read_boolean=(
        "CASE WHEN {0} = 1 THEN 1 WHEN {0} = 0 THEN 0 "
        "WHEN lower({0}) = 'true' THEN 1 WHEN lower({0}) = 'false' THEN 0 " + _UNLESS_A_MARK
    ),
    read_date=(
        f"CASE WHEN {{0}} LIKE {ISO_DAY} AND date(substr({{0}}, 1, 10)) IS NOT NULL "
        "THEN date(substr({0}, 1, 10)) " + _UNLESS_A_MARK
    ),
    has_typed_cells=True,
    days="(julianday({0}) - 2440587.5)",
    # Against a cast, text that spells a number is that number, and other text is above them all.
    read_loosely="{0}",
    loose_cut="CAST({} AS REAL)",
    least="min",
    greatest="max",
    extremes_skip_null=False,
    examples=ExampleSearch(
        # Since 3.43, SUM compensates for rounding, which changes the last bit.
        sum_nearest_first=(
            "(WITH RECURSIVE terms (n, v) AS MATERIALIZED "
            "(SELECT row_number() OVER (ORDER BY {d}, e.code), {term} FROM {rows}), "
            "totals (n, v) AS (SELECT 0, 0.0 UNION ALL SELECT terms.n, totals.v + terms.v "
            "FROM totals CROSS JOIN terms WHERE terms.n = totals.n + 1) "
            "SELECT v FROM totals ORDER BY n DESC LIMIT 1)"
        ),
    ),
    # SQLite compares each plain constant with all those before it, but not one inside a call.
    one_of_many_cuts="ifnull({}, 0)",
    fence="LIMIT -1 OFFSET 0",
    max_nesting=11,
    max_depth=900,
    max_columns=2000,
    max_bytes=1_000_000_000,
    has_decimals=False,
    singles=(),
    divides_integers=True,
)
