"""A database's cells as a column of a result. What no type of polars can hold becomes text."""

import datetime
import json
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import polars as pl

_HELD = (str, float, bool, datetime.date, datetime.datetime, datetime.time)
_MOST_DIGITS = 38


def kept_series(cells: Sequence[Any]) -> pl.Series:
    if _is_held([cell for cell in cells if cell is not None]):
        return pl.Series(cells, strict=False)
    return pl.Series([None if cell is None else _text(cell) for cell in cells], dtype=pl.String)


def _is_held(cells: Sequence[Any]) -> bool:
    types = set(map(type, cells))
    if types == {Decimal}:
        shapes = {(len(digits), exponent) for _, digits, exponent in map(Decimal.as_tuple, cells)}
        if not all(isinstance(exponent, int) for _, exponent in shapes):  # NaN or infinity
            return False
        whole = max(max(n + int(exponent), 0) for n, exponent in shapes)
        return whole + max(max(-int(exponent), 0) for _, exponent in shapes) <= _MOST_DIGITS
    if int in types and types <= {int, float}:
        limit = 2**53 if float in types else 2**63
        return all(abs(cell) < limit for cell in cells if type(cell) is int)
    return len(types) <= 1 and types.issubset(_HELD)


def _text(cell: Any) -> str:
    if isinstance(cell, dict | list):
        return json.dumps(cell, ensure_ascii=False, default=str)
    if isinstance(cell, bytes):
        return cell.hex()
    return f"{cell:f}" if isinstance(cell, Decimal) else str(cell)
