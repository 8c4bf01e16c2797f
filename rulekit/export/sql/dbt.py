"""The dbt target: the SQL export, as a model."""

from rulekit.export.options import ExportOptions
from rulekit.export.sql.options import SHARED_OPTIONS
from rulekit.export.sql.statement import to_sql
from rulekit.export.targets import Target
from rulekit.language.program import Program


def to_dbt(program: Program, options: ExportOptions) -> str:
    return to_sql(program, **vars(options) | {"shape": "dbt"})


TARGET = Target("a dbt model", SHARED_OPTIONS, to_dbt)
