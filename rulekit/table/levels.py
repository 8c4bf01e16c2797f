"""Make and rework nominal columns. The work is done once for each level, not for each cell."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rulekit.errors import DataError
from rulekit.table.cells import quoted
from rulekit.table.columns import Column


def by_level(column: Column, numbers: Sequence[Any]) -> np.ndarray:
    """For each cell, the number given for its level. None and missing cells give NaN."""
    return np.array([*numbers, None], np.float64).take(column.values)


def relevelled(column: Column, new: Sequence[Any]) -> Column:
    """Give each level a new value, or None for missing. Equal ones merge, and all are sorted."""
    levels = tuple(sorted({level for level in new if level is not None}))
    if levels == tuple(new):
        return replace(column, levels=levels)
    code_of = {level: code for code, level in enumerate(levels)}
    codes = np.array([*(code_of.get(level, -1) for level in new), -1], np.int32)
    return replace(column, values=codes.take(column.values), levels=levels)


def level_counts(column: Column) -> np.ndarray:
    return np.bincount(column.values + 1, minlength=len(column.levels or ()) + 1)[1:]


def categories(column: Column) -> Column:
    """The column as nominal, with the sorted values that occur. Integers stay exact."""
    if column.levels is not None:
        counts = level_counts(column).tolist()
        return relevelled(column, [v if n else None for v, n in zip(column.levels, counts)])
    values = column.values
    if values.dtype.kind in "biu" and len(values) and values.min() >= 0 and values.max() < 4096:
        small = tuple(range(int(values.max()) + 1))  # counting these is quicker than sorting
        return categories(replace(column, values=values.astype(np.int32), levels=small))
    distinct, codes = np.unique(values, return_inverse=True)
    levels = [level + 0 if level == level else None for level in distinct.tolist()]  # -0.0 is 0.0
    return relevelled(replace(column, values=codes.astype(np.int32)), levels)


def nominal(column: Column) -> Column:
    """The column as learners take categories: its levels are stored values."""
    column = categories(column)
    if column.kind == "text":
        return column
    codes = [float(level) for level in column.levels or ()]
    if len(set(codes)) < len(codes):
        raise DataError(
            f"the column {quoted(column.name)} has codes too long for a number to tell apart; "
            "convert it to text"
        )
    return relevelled(column, codes)
