"""One Python value as a program stores it."""

import datetime
import numbers
from decimal import Decimal
from typing import Any

import numpy as np

from rulekit.errors import DataError
from rulekit.language.program import Input
from rulekit.language.values import TRIMMED, Kind, Value, day_number

ZONE_REFUSED = (
    "a timestamp with a time zone falls on different days in different places; "
    "convert it to a date or to local time without a zone or, in learning, --ignore it"
)
NEEDS = {
    Kind.NUMBER: "a number",
    Kind.TEXT: "text",
    Kind.BOOLEAN: "true or false",
    Kind.DATE: "a date",
}

_NUMBER, _TEXT = Kind.NUMBER, Kind.TEXT  # looking up a member of an enum is slow


def stored_value(declared: Input, value: Any) -> Value | None:
    """The value as the interpreter takes it, or None if it is missing."""
    kind = declared.kind
    if kind is _NUMBER and isinstance(value, float):
        return float(value) if value == value else None
    if kind is _TEXT and isinstance(value, str):
        return cleaned(declared, value)
    if is_missing(value):
        return None
    try:
        stored = as_float(kind, value)
    except (ValueError, OverflowError) as error:
        raise DataError(f'input "{declared.name}" cannot be {quoted(value)}: {error}') from None
    if stored is None:
        raise DataError(
            f'input "{declared.name}" takes {NEEDS[kind]}, '
            f"not {quoted(value)} ({type(value).__name__})"
        )
    return stored


def cleaned(declared: Input, text: str) -> str | None:
    text = text.strip(TRIMMED) if declared.trim else str(text)
    return None if text in declared.missing else text


def is_missing(value: Any) -> bool:
    """None, and the NaN, NA and NaT of every library, without importing any."""
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return True
    if isinstance(value, Decimal):
        return value.is_nan()
    return isinstance(value, float | np.floating | np.datetime64) and bool(value != value)


def kind_of(python_type: type) -> Kind | None:
    if issubclass(python_type, str):
        return Kind.TEXT
    if issubclass(python_type, bool | np.bool_):
        return Kind.BOOLEAN
    if issubclass(python_type, datetime.date | np.datetime64):
        return Kind.DATE
    is_number = issubclass(python_type, numbers.Real | Decimal)
    return Kind.NUMBER if is_number and python_type is not np.timedelta64 else None


def as_float(kind: Kind, value: Any) -> float | None:
    """A value that is not missing, or None if it is of another kind."""
    if kind is Kind.DATE:
        return _day(value)
    if kind is Kind.TEXT or kind_of(type(value)) not in (Kind.NUMBER, Kind.BOOLEAN):
        return None
    return float(value) if kind is Kind.NUMBER or value in (0, 1) else None


def _day(value: Any) -> float | None:
    if isinstance(value, np.datetime64):
        return float(value.astype("datetime64[D]").astype(np.int64))
    if isinstance(value, str):
        try:
            value = datetime.datetime.fromisoformat(value)
        except ValueError:
            raise ValueError("write a date as 2024-01-31") from None
    if getattr(value, "tzinfo", None) is not None:
        raise ValueError(ZONE_REFUSED)
    return day_number(value) if isinstance(value, datetime.date) else None


def quoted(value: Any) -> str:
    """A value for a message: short, on one line, and with nothing that a terminal would obey."""
    if not isinstance(value, str):
        return str(value)[:60]
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in value[:60])
    return f'"{shown}..."' if len(value) > 60 else f'"{shown}"'
