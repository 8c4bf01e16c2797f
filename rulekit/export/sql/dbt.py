"""The dbt target: the SQL export, as a model."""

from dataclasses import replace

from rulekit.export import sql
from rulekit.export.options import ExportOptions
from rulekit.export.sql.options import SHARED_OPTIONS
from rulekit.export.targets import Target
from rulekit.language.program import Program


def to_dbt(program: Program, options: ExportOptions) -> str:
    return sql.TARGET.printer(program, replace(options, shape="dbt"))


TARGET = Target("a dbt model", SHARED_OPTIONS, to_dbt)
