"""BigQuery's GoogleSQL. It has run only on Google's reference evaluator."""

from rulekit.databases.dialects.dialect import Dialect, escaping, misfits_by_type_name

DIALECT = Dialect(
    name="bigquery",
    title="BigQuery",
    quoted=escaping("`"),
    longest_name=300,
    not_in_columns=r'[!"$()*,./;?@[\\\]^`{}~]',
    string=escaping("'"),
    infinity="CAST('inf' AS FLOAT64)",
    double_type="FLOAT64",
    text_type="STRING",
    read_number="IF(IS_NAN(CAST({0} AS FLOAT64)), NULL, CAST({0} AS FLOAT64))",
    read_text="COLLATE(CAST({0} AS STRING), '')",
    read_boolean="CAST({0} AS INT64)",
    misfits=misfits_by_type_name(
        "NOT REGEXP_CONTAINS(TYPEOF({0}), '^(TYPES)')",
        number="FLOAT64|INT64|(BIG)?NUMERIC|BOOL",
        text="STRING",
        date="DATE",
        not_a_bit="CAST({0} AS STRING) NOT IN ('true', 'false', '0', '1')",
        as_text="CAST({0} AS STRING)",
    ),
    refusal="IF({misfit}, ERROR({message}), TRUE)",
    trim="TRIM({0}, ' ')",
    days="UNIX_DATE({0})",
    overflow_raises=True,
    extremes_skip_null=False,
    array_item="[{items}][ORDINAL({0})]",
    integers=lambda n: f"UNNEST(GENERATE_ARRAY(1, {n})) AS i",
    max_columns=10_000,
    max_bytes=1_024_000,
    max_view_bytes=256_000,
    views_need_schemas=True,
    has_decimals=False,
)
