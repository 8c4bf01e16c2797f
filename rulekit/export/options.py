"""What a user may ask of an export. Each target says which of these it takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rulekit.options import option
from rulekit.table.options import OutputOptions, columns_option

SQL = "SQL and dbt"
LANGUAGES = "Other languages"


@dataclass(frozen=True, kw_only=True)
class ExportOptions(OutputOptions):
    dialect: str = option("sqlite", "The engine that will run the SQL.", "NAME", SQL)
    table: str | Sequence[str] | None = option(
        None, "TABLE or SCHEMA.TABLE to score; for dbt, MODEL or SOURCE.TABLE [data].", "NAME", SQL
    )
    query: str | None = option(None, "Score this query's rows, in place of a table.", "SQL", SQL)
    columns: Mapping[str, str] = columns_option(SQL)
    shape: str | None = option(
        None,
        "An expression is a bare CASE, to paste into a query [select].",
        ("select", "view", "expression"),
        SQL,
    )
    view: str | Sequence[str] | None = option(None, "Create a view with this name.", "NAME", SQL)
    lazy: bool = option(
        False, "In Python, read only the inputs that a row's path tests.", heading=LANGUAGES
    )
    name: str | None = option(
        None, "In Java, the class, as in com.bank.Churn; in C, the prefix.", "NAME", LANGUAGES
    )
    declarations: bool = option(
        False, "Give only the TypeScript types, or the C header.", heading=LANGUAGES
    )
