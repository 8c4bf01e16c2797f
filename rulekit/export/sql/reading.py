"""From the user's columns to the values that tests and arithmetic see."""

import math
from collections.abc import Mapping

from rulekit.export.sql.arithmetic import Arithmetic
from rulekit.export.sql.conditions import Subject
from rulekit.export.sql.fragments import Sql, filled
from rulekit.export.sql.stages import Stages
from rulekit.language.program import Program
from rulekit.language.values import Kind

_FARTHEST_DAY = 2.0**32  # beyond the dates of every engine


def read_subjects(
    program: Program, columns: Mapping[str, str], stages: Stages, loosely: bool
) -> dict[str, Subject]:
    """`columns` has the SQL for each input's column."""
    dialect, subjects = stages.dialect, {}
    for item in program.used_inputs:
        column, loose = columns[item.name], None
        value = stages.source(dialect.read(item, column), f"x_{item.name}")
        if loosely and item.kind is Kind.NUMBER and dialect.read_loosely:
            loose = stages.source(dialect.read_loosely.format(column), f"raw_{item.name}")
        subjects[item.name] = Subject(item, value, loose)
    return subjects


def as_number(subject: Subject, arithmetic: Arithmetic) -> Sql:
    """The subject as a double, or else its default."""
    dialect, (declared, value, _) = arithmetic.dialect, subject
    if declared.kind is Kind.DATE:
        value = filled(dialect.days, value)
    if declared.kind is not Kind.NUMBER:
        value = filled(f"CAST({{0}} AS {dialect.double_type})", value)
    if isinstance(declared.default, float | int) and math.isfinite(declared.default):
        value = filled("COALESCE({0}, {1})", value, arithmetic.constant(float(declared.default)))
    if declared.kind is not Kind.NUMBER:
        return value._replace(low=-_FARTHEST_DAY, high=_FARTHEST_DAY)
    value = value._replace(unchecked=dialect.infinity is not None)
    return arithmetic.checked(value) if dialect.overflow_raises else value
