"""DuckDB 1.2 or later."""

from rulekit.databases.dialects.dialect import (
    Dialect,
    ExampleSearch,
    ascii_lower,
    joining,
    misfits_by_type_name,
)

DIALECT = Dialect(
    name="duckdb",
    title="DuckDB",
    folded=ascii_lower,
    string=joining("chr({})"),
    infinity="CAST('Infinity' AS DOUBLE)",
    # A wide decimal is rounded correctly only by way of its text.
    # Only isnan sees a NaN that the statistics of a Parquet file leave out.
    read_number=(
        "CASE WHEN typeof({0}) SIMILAR TO 'DECIMAL.(1[6-9]|[23][0-9]),.*|U?HUGEINT' "
        "THEN CAST(CAST({0} AS TEXT) AS DOUBLE) "
        "WHEN isnan(CAST({0} AS DOUBLE)) THEN NULL ELSE CAST({0} AS DOUBLE) END"
    ),
    read_text='CAST({0} AS TEXT) COLLATE "binary"',
    # A cast rounds nanoseconds, which can carry into the next day.
    read_date=(
        "CASE WHEN typeof({0}) = 'TIMESTAMP_NS' THEN CAST(left(CAST({0} AS TEXT), 10) AS DATE) "
        "ELSE CAST({0} AS DATE) END"
    ),
    misfits=misfits_by_type_name(
        "typeof({0}) NOT SIMILAR TO 'TYPES'",
        number="DOUBLE|FLOAT|DECIMAL.*|[A-Z]*INT|U?INTEGER|BOOLEAN",
        text="VARCHAR[^[]*|ENUM.*[)]|UUID",
        date="DATE|TIMESTAMP(_[MN]?S)?",
        not_a_bit="CAST({0} AS DOUBLE) NOT IN (0, 1)",
        as_text="CAST({0} AS TEXT)",
    ),
    refusal="CASE WHEN {misfit} THEN error({message}) ELSE true END",
    trim="trim({0}, ' ')",
    days="({0} - DATE '1970-01-01')",
    is_finite="isfinite({0})",
    array_item="[{items}][{0}]",
    examples=ExampleSearch(
        kth_distance="(SELECT min({d}, {k})[{k}] FROM {rows})",
        sum_in_order="(SELECT SUM({term} ORDER BY e.code) FROM {rows})",
    ),
    # DuckDB hashes every partial sum, with all that is in it, to look for repeats.
    sums_only_columns=True,
    max_depth=900,
    divides_by_zero=True,
    subtracts_dates=True,
    sees_aliases=True,
)
