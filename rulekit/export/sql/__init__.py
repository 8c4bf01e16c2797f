"""Write a program as SQL."""

from rulekit.export.options import ExportOptions
from rulekit.export.sql.options import SHARED_OPTIONS
from rulekit.export.sql.statement import to_sql
from rulekit.export.targets import Target
from rulekit.language.program import Program

__all__ = ["TARGET", "to_sql"]


def _statement(program: Program, options: ExportOptions) -> str:
    return to_sql(program, **vars(options))


TARGET = Target("SQL", (*SHARED_OPTIONS, "shape", "view", "query"), _statement)
