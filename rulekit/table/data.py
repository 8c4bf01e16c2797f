"""The types of tables, columns and cells as users give them. No library is imported for them."""

import datetime
import os
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Protocol


class Array(Protocol):
    """A numpy array, or a series of pandas, polars or pyarrow."""

    def __array__(self) -> object: ...


class DataFrame(Protocol):
    """A table of pandas, polars, pyarrow or Spark."""

    @property
    def columns(self) -> object: ...


Cell = str | float | Decimal | datetime.date | None
Row = Mapping[str, object]  # numpy's scalars and pandas's NA are cells too
# A column's name, or else its values: labels, numbers to predict, or weights.
ColumnData = str | int | Array | Sequence[object]
# A path or a database's URL, a frame, a 2-D array, columns by name, or a list of rows.
Data = str | os.PathLike[str] | DataFrame | Array | Mapping[str, object] | Sequence[object]
