"""Dates as people write them."""

import datetime
import re

import polars as pl

from rulekit.language.values import day_number

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, 9)
}
_TIME = r"[T ,]+[0-9]{1,2}:[0-9]{2}(:[0-9]{2}([.,][0-9]+)?)?( ?[AaPp][Mm])?"
_ZONE = r" ?(Z|UTC|GMT|[-+][0-9]{2}(:?[0-9]{2})?)"
_NUMERIC = re.compile(r"([0-9]{1,4})([-/.]) ?([0-9]{1,2})\2 ?([0-9]{1,4})\.?")
_COMPACT = re.compile(r"([0-9]{4})([0-9]{2})([0-9]{2})")
_DAY_FIRST = re.compile(r"(\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?([a-z]{3,9})\.?[-/, ]*(\d{4}|\d\d)")
_MONTH_FIRST = re.compile(r"([a-z]{3,9})\.?[-/ ](\d\d?)(?:st|nd|rd|th)?[-/, ]+(\d{4}|\d\d)")

ORDERS = ("dmy", "mdy", "ymd")
# Cheap to test for, and true of every date that `day_of` reads but the compact ones.
DATE_LIKE = (
    r"^[0-9]{1,4}[-/.] ?[0-9]{1,2}[-/.] ?[0-9]|^(?:[0-9]{1,2}\S{0,3} ?)?[A-Za-z]{3,9}\W.*[0-9]{2}"
)


def without_times(cells: pl.Series) -> pl.Series:
    return cells.str.replace(f"{_TIME}$", "")


def have_zones(cells: pl.Series) -> pl.Series:
    return cells.str.contains(f"[0-9]{_TIME}{_ZONE}$")


def day_of(text: str, order: str) -> float | None:
    """The day, or None. `order` settles only what the text leaves open."""
    parts = _parts(text.lower(), order)
    if parts is None:
        return None
    year, month, day = parts
    if len(year) not in (2, 4):
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # as POSIX has it
    try:
        return day_number(
            datetime.date(century + int(year), _MONTHS.get(month) or int(month), int(day))
        )
    except ValueError:
        return None


def _parts(text: str, order: str) -> tuple[str, str, str] | None:
    if match := _NUMERIC.fullmatch(text):
        first, _, second, third = match.groups()
        if len(first) == 4 or order == "ymd":
            return first, second, third
        return (third, second, first) if order == "dmy" else (third, first, second)
    if match := _COMPACT.fullmatch(text):
        return match[1], match[2], match[3]
    if match := _DAY_FIRST.fullmatch(text):
        return match[3], match[2], match[1]
    if match := _MONTH_FIRST.fullmatch(text):
        return match[3], match[1], match[2]
    return None
