"""Write a program as SQL."""

from rulekit.export.sql.statement import to_sql

__all__ = ["to_sql"]
