"""Numbers, dates and booleans as people write them. Nothing here depends on any other cell."""

import datetime
import re

import numpy as np
import polars as pl

from rulekit.language.values import Kind, day_number
from rulekit.table.columns import by_level
from rulekit.table.libraries import polars_column

# The ways in which one column may write each kind: its decimal mark, or the order of a date.
STYLES = {Kind.NUMBER: (".", ","), Kind.DATE: ("dmy", "mdy", "ymd"), Kind.BOOLEAN: ("",)}

# "none" and "-" are often categories, so they are missing only among numbers, dates and booleans.
TEXT_MARKS = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "\\N")
_OTHER_MARKS = ("na", "n.a.", "none", "nil", "nat", "missing", "-", "--", "–", "—", ".")
MARKS = {mark.lower() for mark in (*TEXT_MARKS, *_OTHER_MARKS, "-nan", "+nan")}

CURRENCY = "[$€£¥₹]"
# Read as numbers, these would lose leading zeros, or digits that a double lacks.
CODE = r"^0[0-9]+$|^-?[0-9]{17,}$|^-?9[0-9]{15}$"
LONGEST = 1e15  # no number up to this has such digits
BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0"), 1.0)
BOOLEANS |= dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0"), 0.0)
_TWO_WAYS = re.compile(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}([eE].*)?")
_OTHER_MARK = {".": ",", ",": "."}
_GAP = "[ '’\u00a0\u202f\u2009]"
_YEAR = "january february march april may june july august september october november december"
_MONTHS = {name[:n]: month for month, name in enumerate(_YEAR.split(), 1) for n in (3, 4, 9)}
_SHORT_MONTHS = [name[:3] for name in _YEAR.split()]
_TIME = r"[T ,]+[0-9]{1,2}:[0-9]{2}(:[0-9]{2}([.,][0-9]+)?)?( ?[AaPp][Mm])?"
_ZONE = r" ?(Z|UTC|GMT|[-+][0-9]{2}(:?[0-9]{2})?)"
_NUMERIC = re.compile(r"([0-9]{1,4})([-/.]) ?([0-9]{1,2})\2 ?([0-9]{1,4})\.?")
_IN_ONE_ORDER = (
    re.compile(r"(?P<y>[0-9]{4})(?P<m>[0-9]{2})(?P<d>[0-9]{2})"),
    re.compile(r"(?P<d>\d\d?)(st|nd|rd|th|\.)?[-/ ]?(?P<m>[a-z]{3,9})\.?[-/, ]*(?P<y>\d{4}|\d\d)"),
    re.compile(r"(?P<m>[a-z]{3,9})\.?[-/ ](?P<d>\d\d?)(st|nd|rd|th)?[-/, ]+(?P<y>\d{4}|\d\d)"),
)
# These are cheap to test for. The first is true of every date that `day_of` reads but 20240131.
DATE_LIKE = (
    r"^[0-9]{1,4}[-/.] ?[0-9]{1,2}[-/.] ?[0-9]"
    rf"|^(?:[0-9]{{1,2}}\S{{0,3}} ?)?(?i:{'|'.join(_SHORT_MONTHS)})\W?.*[0-9]{{2}}"
)
_NUMBER_LIKE = r"^[^A-Za-z]*(?:[eE][-+]?[0-9]+|(?i:inf|infinity))?$"
VALUE_LIKE = re.compile(f"{DATE_LIKE}|{_NUMBER_LIKE}|^(?i:true|false)$")
HAS_AN_ORDER = r"^[0-9]{1,2}[-/.] ?[0-9]"  # any other date is the same in every order
_POSIX_LAST_YEAR = 2068  # that two digits can mean
_SHORT_ISO = re.compile(r"[0-9]{2}-[0-9]{2}-[0-9]{2}")


def parsed(
    texts: pl.Series, kind: Kind, style: str, guessed: bool = False, last_year: int | None = None
) -> np.ndarray:
    """Stored values, and NaN where a text is missing or is not of this kind and style.

    A style that is only `guessed` does not read what nobody writes in it.
    """
    if kind is Kind.NUMBER:
        return _numbers(texts, style)
    if kind is Kind.BOOLEAN:
        return np.array([BOOLEANS.get(str(text).lower()) for text in texts.to_list()], np.float64)
    if not texts.count():
        return np.full(len(texts), np.nan)
    days = polars_column("", texts.str.replace(f"{_TIME}$", ""))
    last_year = last_year or _POSIX_LAST_YEAR
    return by_level(days, [day_of(str(t), style, guessed, last_year) for t in days.levels or ()])


def proves_a_point(plain: str) -> bool:
    """Whether a number as programs write it, unlike 1.234, has a point that cannot group digits."""
    return "." in plain and not _TWO_WAYS.fullmatch(plain)


def are_bare(numbers: pl.Series) -> bool:
    """Whether a double would hold each number, and none has a sign or a unit to lose."""
    is_bare = numbers.str.contains(r"^-?[0-9.,]+([eE]-[0-9]{1,2})?$")
    return bool((is_bare & ~numbers.str.contains(r"[1-9]([.,]?[0-9]){17}")).all())


def has_zone(texts: pl.Series) -> pl.Series:
    return texts.str.contains(f"[0-9]{_TIME}{_ZONE}$")


def without_points(numbers: pl.Series) -> pl.Series:
    """3.459 as 3459e-3, which reads the same in every style and is evidence of none."""
    parts = numbers.str.extract_groups(r"^(-?\d+)\.(\d*?)0*(?:[eE]([-+]?\d+))?$")
    whole, fraction, power = parts.struct.unnest()
    power = power.cast(pl.Int64).fill_null(0) - fraction.str.len_bytes()
    exponent = ("e" + power.cast(pl.String)).replace("e0", "")
    return (whole + fraction + exponent).fill_null(numbers)


def _numbers(texts: pl.Series, decimal: str) -> np.ndarray:
    values = texts.cast(pl.Float64, strict=False).to_numpy(writable=True)
    if decimal != ".":
        values[texts.str.contains(".", literal=True).fill_null(False).to_numpy()] = np.nan
    may_be = texts.str.contains(_NUMBER_LIKE).fill_null(False).to_numpy()
    rest = np.flatnonzero(np.isnan(values) & may_be)
    if len(rest):
        values[rest] = _written_numbers(texts.gather(rest), decimal).to_numpy()
    return values


def _written_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """Null where a cell is not a number with this decimal mark."""
    mark, group = f"[{decimal}]", f"(?:[{_OTHER_MARK[decimal]}]|{_GAP})"
    grouped = rf"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2}})*(?:{group}[0-9]{{3}})+"
    digits = rf"(?:(?:{grouped}|[0-9]+)(?:{mark}[0-9]*)?|{mark}[0-9]+)"
    bare = (
        cells.str.replace_all("−", "-", literal=True)
        .str.replace(rf"^([-+(]?){CURRENCY}\s?|\s?{CURRENCY}$", "${1}")
        .str.replace(r"^\(([^-+].*)\)$|^([^-+].*)-$", "-${1}${2}")  # as accountants write it
        .str.replace(r"\s?%$", "e-2")
    )
    is_valid = bare.str.contains(rf"^[-+]?(?:{digits}(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))$")
    plain = bare.str.replace_all(group, "").str.replace(",", ".", literal=True)
    return plain.cast(pl.Float64, strict=False).set(~is_valid.fill_null(False), None)


def day_of(text: str, order: str, guessed: bool, last_year: int) -> float | None:
    """The day, or None. `order` settles only what the text leaves open."""
    parts = _parts(text.lower(), order, guessed)
    if parts is None or len(parts[0]) not in (2, 4):
        return None
    year, month, day = parts
    whole = int(year) if len(year) == 4 else last_year - (last_year - int(year)) % 100
    try:
        return day_number(datetime.date(whole, _MONTHS.get(month) or int(month), int(day)))
    except ValueError:
        return None


def _parts(text: str, order: str, guessed: bool) -> tuple[str, str, str] | None:
    if match := _NUMERIC.fullmatch(text):
        first, separator, second, third = match.groups()
        if len(first) == 4 or (order == "ymd" and (not guessed or _SHORT_ISO.fullmatch(text))):
            return first, second, third
        # Nobody writes the month first with dots, or a year of two digits first with slashes.
        if guessed and (order == "ymd" or (order == "mdy" and separator == ".")):
            return None
        return (third, second, first) if order == "dmy" else (third, first, second)
    found = (pattern.fullmatch(text) for pattern in _IN_ONE_ORDER)
    return next(((match["y"], match["m"], match["d"]) for match in found if match), None)
