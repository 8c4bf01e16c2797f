"""Declare a training column as an input: its known values, and its default."""

import numpy as np

from rulekit.language.program import Input
from rulekit.table.columns import Column


def declare(column: Column) -> Input:
    """A column without gaps defaults to its median or mode, so rules need not mention gaps."""
    default, known = None, None
    if column.levels is not None:
        missing, *counts = np.bincount(column.values + 1, minlength=len(column.levels) + 1).tolist()
        known = tuple(level for level, count in zip(column.levels, counts) if count) or None
        if known and not missing:
            default = column.levels[counts.index(max(counts))]
    elif len(column.values) and not column.gaps().any():
        # The lower median is a value that occurs, so it is a valid date and has no new digits.
        middle = (len(column.values) - 1) // 2
        default = float(np.partition(column.values, middle)[middle])
    if column.kind == "boolean":
        known = None
    return Input(column.name, column.kind, default, known, column.trim, column.missing)
