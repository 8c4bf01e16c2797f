"""Spark 4.0 or later."""

from rulekit.databases.dialects.dialect import ZONE_REFUSED, Dialect
from rulekit.databases.dialects.spelling import doubling, escaping

DIALECT = Dialect(
    name="spark",
    title="Spark",
    quoted=doubling("`"),
    # Spark substitutes ${...} before it parses, even inside quotes.
    not_in_names=r"\0|\$\{",
    string=escaping("'", also="$"),
    infinity="CAST('Infinity' AS DOUBLE)",
    read_number="nanvl(CAST({0} AS DOUBLE), NULL)",
    read_text="CAST({0} AS STRING) COLLATE UTF8_BINARY",
    read_date=(
        f"CASE WHEN typeof({{0}}) = 'timestamp' THEN raise_error('{ZONE_REFUSED}') "
        "ELSE CAST({0} AS DATE) END"
    ),
    days="unix_date({0})",
    sets_tell_zeros_apart=True,
    array_item="element_at(array({items}), {0})",
    max_depth=200,
)
