"""Spark 4.0 or later."""

from rulekit.databases.dialects.dialect import (
    Dialect,
    ExampleSearch,
    backticked,
    escaping,
    misfits_by_type_name,
)

_SORTED_SUM = (
    "(SELECT aggregate(sort_array(collect_list(struct(ORDER, {term} AS v))), 0e0, "
    "(total, one) -> total + one.v) FROM {rows})"
)

DIALECT = Dialect(
    name="spark",
    title="Spark",
    quoted=backticked,
    # Spark substitutes ${...} before it parses, even inside quotes. Only a string can escape it.
    not_in_names=r"\$\{",
    string=escaping("'", also="$"),
    infinity="CAST('Infinity' AS DOUBLE)",
    text_type="STRING",
    read_number="nanvl(CAST({0} AS DOUBLE), NULL)",
    read_text="CAST({0} AS STRING) COLLATE UTF8_BINARY",
    # No function tells a CHAR(n) from a string, but a literal is padded to compare with one.
    unpadded="IF({0} IN ({words}), RTRIM({0}), {0})",
    misfits=misfits_by_type_name(
        "typeof({0}) NOT RLIKE '^(TYPES)'",
        number="double|float|decimal|(tiny|small|big)?int(?!erval)|boolean",
        text="string|char|varchar",
        date="date|timestamp_ntz",
        not_a_bit="CAST({0} AS DOUBLE) NOT IN (0, 1)",
        as_text="CAST({0} AS STRING)",
    ),
    refusal="CASE WHEN {misfit} THEN raise_error({message}) ELSE true END",
    days="unix_date({0})",
    sets_tell_zeros_apart=True,
    array_item="element_at(array({items}), {0})",
    examples=ExampleSearch(
        table="{name} ({columns}) AS",
        kth_distance="(SELECT try_element_at(sort_array(collect_list({d})), {k}) FROM {rows})",
        sum_in_order=_SORTED_SUM.replace("ORDER", "e.code"),
        sum_nearest_first=_SORTED_SUM.replace("ORDER", "{d}, e.code"),
    ),
    max_depth=200,
    sees_aliases=True,
)
