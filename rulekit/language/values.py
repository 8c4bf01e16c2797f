"""The kinds of value, and the form in which a program stores each."""

import datetime
import math
from contextlib import suppress
from enum import StrEnum

# Text is stored as str and all else as float: a boolean as 0 or 1, a date as days since 1970.
Value = float | str
Label = str | int | bool

_EPOCH = datetime.date(1970, 1, 1).toordinal()
FIRST_DAY = float(datetime.date.min.toordinal() - _EPOCH)
LAST_DAY = float(datetime.date.max.toordinal() - _EPOCH)

# What `trim` removes from both ends of a text: only what every SQL engine can trim alike.
TRIMMED = " "


class Kind(StrEnum):
    NUMBER = "number"
    TEXT = "text"
    BOOLEAN = "boolean"
    DATE = "date"


def day_number(day: datetime.date) -> float:
    return float(day.toordinal() - _EPOCH)


def calendar_day(number: float) -> datetime.date:
    return datetime.date.fromordinal(int(number) + _EPOCH)


def natural(kind: Kind, value: Value) -> float | str | bool | datetime.date:
    """A stored value as the Python object that a user would write."""
    if kind is Kind.BOOLEAN:
        return bool(value)
    if kind is Kind.DATE:
        return calendar_day(float(value))
    return value


def typed_value(text: str, kind: Kind) -> Value | None:
    """A value that a user typed, if it is one of this kind."""
    with suppress(ValueError):
        if kind is Kind.DATE and text[4:5] == "-":
            return day_number(datetime.date.fromisoformat(text))
        if kind is Kind.NUMBER and not math.isnan(float(text)):
            return float(text)
    return text if kind is Kind.TEXT else None
