"""Cells as an Arrow table, for the engines that load one."""

from collections.abc import Mapping
from typing import Any

from rulekit.databases.database import Values, driver


def arrow_table(columns: Mapping[str, Values]) -> Any:
    """The columns are named c0, c1 and so on. One with no value at all is text."""
    pyarrow = driver("pyarrow", "pyarrow")
    arrays = (pyarrow.array(values.cells) for values in columns.values())
    typed = [a.cast("string") if pyarrow.types.is_null(a.type) else a for a in arrays]
    return pyarrow.table(typed, names=[f"c{position}" for position in range(len(typed))])
