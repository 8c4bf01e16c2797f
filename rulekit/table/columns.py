"""Typed columns, the one form in which learners and the runtime see data, and their cells."""

import datetime
import numbers
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Self, SupportsFloat, cast
from unicodedata import normalize

import numpy as np

from rulekit.errors import DataError
from rulekit.language.program import Input
from rulekit.language.values import TRIMMED, Kind, Value, day_number
from rulekit.wording import quoted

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


@dataclass(frozen=True, eq=False)
class Column:
    """A column is nominal if it has levels, and ordered if not.

    Nominal: `values` are int32 indices into `levels`, and -1 is missing. Text is always nominal;
    for learning, so are booleans and numbers that are codes, and the levels are sorted.
    Ordered: `values` are stored values, float64 or float32, and NaN is missing. They may be a
    strided, read-only view of the user's own array.
    """

    name: str
    kind: Kind
    values: np.ndarray
    levels: tuple[Value, ...] | None = None
    trim: bool = False  # how the reader cleaned the cells, as in Input
    missing: tuple[Value, ...] = ()
    # Look-alikes that were read as known values, with the number of cells of each.
    mended: Mapping[str, int] = field(default_factory=dict)
    special: tuple[float, ...] = ()  # these two as in Input; the codes are among the values
    order: tuple[Value, ...] = ()
    is_guessed: bool = False  # whether they were found in the values, and not declared

    @property
    def is_ordered(self) -> bool:
        return self.levels is None or bool(self.order)

    @property
    def codes(self) -> tuple[Value, ...]:
        """The values that lie outside its order."""
        if not self.order:
            return self.special
        ranked = set(self.order)
        return tuple(level for level in self.levels or () if level not in ranked)

    def places(self) -> np.ndarray:
        """Each cell's real value, or its rank in the order of text. A gap or a code is NaN."""
        if self.order:
            ranks = {value: float(rank) for rank, value in enumerate(self.order)}
            return by_level(self, [ranks.get(level) for level in self.levels or ()])
        values = as_floats(self)
        return np.where(np.isin(values, self.special), np.nan, values) if self.special else values

    def code_numbers(self) -> np.ndarray:
        """For each cell, the position of its value among `codes`, or -1."""
        numbers = {code: number for number, code in enumerate(self.codes)}
        if self.levels is not None:
            return np.array([*(numbers.get(v, -1) for v in self.levels), -1]).take(self.values)
        found = np.full(len(self.values), -1)
        for code, number in numbers.items():
            found[self.values == np.float64(code)] = number
        return found

    def gaps(self) -> np.ndarray:
        return self.values != self.values if self.levels is None else self.values < 0

    def stored(self) -> list[Value | None]:
        """Every cell as a stored value, with None for missing."""
        if self.levels is None:
            return [None if value != value else value for value in self.values.tolist()]
        levels = (*self.levels, None)
        return [levels[code] for code in self.values.tolist()]


@dataclass(frozen=True, eq=False)
class Table:
    columns: tuple[Column, ...]
    n_rows: int

    @cached_property
    def by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    def take(self, rows: np.ndarray | slice) -> Self:
        """Some of the rows, by a slice or by their indices. Levels stay as they are."""
        n_rows = len(range(self.n_rows)[rows]) if isinstance(rows, slice) else len(rows)
        columns = tuple(replace(column, values=column.values[rows]) for column in self.columns)
        return replace(self, columns=columns, n_rows=n_rows)


class Matrix:
    """A 2-D array of floats in place of a Table, which costs too much to build for a few rows."""

    def __init__(self, cells: np.ndarray, positions: Mapping[str, int]) -> None:
        self.cells, self.positions, self.n_rows = cells, positions, len(cells)

    @cached_property
    def by_name(self) -> dict[str, Column]:
        return {n: Column(n, Kind.NUMBER, self.cells[:, i]) for n, i in self.positions.items()}


def column_of(name: str, kind: Kind, cells: Sequence[Value | None] | np.ndarray) -> Column:
    """A column from stored values, in which None is missing."""
    if kind is not Kind.TEXT:
        return Column(name, kind, np.asarray(cells, np.float64))
    levels = sorted({str(cell) for cell in set(cells) - {None}})
    codes: dict[Value | None, int] = {level: code for code, level in enumerate(levels)}
    codes[None] = -1
    return Column(name, kind, np.array([codes[cell] for cell in cells], np.int32), tuple(levels))


def by_level(column: Column, numbers: Sequence[Value | None]) -> np.ndarray:
    """For each cell, the number given for its level. None and missing cells give NaN."""
    return np.array([*numbers, None], np.float64).take(column.values)


def relevelled(column: Column, new: Sequence[Value | None]) -> Column:
    """Give each level a new value, or None for missing. Equal ones merge, and all are sorted."""
    levels = tuple(sorted({level for level in new if level is not None}))
    if levels == tuple(new):
        return replace(column, levels=levels)
    code_of: dict[Value | None, int] = {level: code for code, level in enumerate(levels)}
    codes = np.array([*(code_of.get(level, -1) for level in new), -1], np.int32)
    return replace(column, values=codes[column.values], levels=levels)


def tally(codes: np.ndarray, n_codes: int, weights: np.ndarray | None = None) -> np.ndarray:
    """The rows with each code from 0, or their weight. The code -1 is not counted."""
    if weights is None and 0 < n_codes <= min(32 // codes.itemsize + 4, len(codes) // 500):
        # A pass for each of a few codes is several times quicker than `bincount`.
        return np.array([np.count_nonzero(codes == code) for code in range(n_codes)])
    return np.bincount(codes + 1, weights, n_codes + 1)[1:]


def level_counts(column: Column, weights: np.ndarray | None = None) -> np.ndarray:
    return tally(column.values, len(column.levels or ()), weights)


def value_counts(column: Column, weights: np.ndarray | None = None) -> Counter[Value]:
    """The rows of each value that occurs, or else their weight."""
    column = column if column.levels is not None else categories(column)
    sizes = level_counts(column, weights).tolist()
    return Counter({value: n for value, n in zip(column.levels or (), sizes) if n})


def categories(column: Column) -> Column:
    """The column as nominal, with the sorted values that occur. Integers stay exact."""
    if column.levels is not None:
        if tally(column.values[:1000], len(column.levels)).all():  # as is usual
            return relevelled(column, column.levels)
        counts = level_counts(column).tolist()
        return relevelled(column, [v if n else None for v, n in zip(column.levels, counts)])
    values = column.values
    is_small = values.dtype != object and len(values) and values.min() >= 0 and values.max() < 4096
    if is_small and ((whole := values.astype(np.int32)) == values).all():
        # Counting these is quicker than sorting.
        small = map(float if values.dtype.kind == "f" else int, range(int(values.max()) + 1))
        return categories(replace(column, values=whole, levels=tuple(small)))
    if values.dtype == object:  # whole numbers too long for a double, with gaps
        rows = np.arange(len(values), dtype=np.int32)
        return relevelled(replace(column, values=rows), column.stored())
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


def as_floats(column: Column) -> np.ndarray:
    """The stored values of a column that is not text. Floats are not copied."""
    if column.levels is not None:
        return by_level(column, column.levels)
    values = column.values
    return values if values.dtype in (np.float64, np.float32) else values.astype(np.float64)


def cleaned_column(column: Column, trim: bool, marks: Sequence[Value]) -> Column:
    """Trim the column and make its marked cells missing, and record both."""
    if not (trim or marks):
        return column
    column = replace(column, trim=trim, missing=tuple(marks))
    if column.levels is not None:
        levels = [str(level).strip(TRIMMED) for level in column.levels] if trim else column.levels
        return relevelled(column, [None if level in marks else level for level in levels])
    marked = np.isin(as_floats(column), np.array(marks, np.float64))
    if not marked.any():
        return column
    return replace(column, values=np.where(marked, np.nan, column.values))


def likeness(text: str) -> str:
    """A text without its case, its Unicode form, its padding and a final full stop."""
    return normalize("NFKC", text).casefold().strip().removesuffix(".")


def look_alikes(texts: Iterable[Value], known: Sequence[Value]) -> dict[str, str]:
    """Each text that is not a known value but looks like exactly one, with that value."""
    unseen = set(map(str, texts)).difference(known)
    if not unseen or not known:
        return {}
    like = [likeness(str(value)) for value in known]
    values, times = dict(zip(like, map(str, known))), Counter(like)
    return {text: values[key] for text in sorted(unseen) if times[key := likeness(text)] == 1}


def declare(column: Column) -> Input:
    """A column without gaps defaults to its median or mode, so rules need not mention gaps."""
    default, known = None, None
    if column.levels is not None:
        counts = level_counts(column).tolist()
        known = tuple(level for level, count in zip(column.levels, counts) if count) or None
        if known and sum(counts) == len(column.values):
            default = column.levels[counts.index(max(counts))]
    elif not column.gaps().any():
        real = column.values[column.code_numbers() < 0] if column.special else column.values
        # The lower median is a value that occurs, so it is a valid date and has no new digits.
        middle = (len(real) - 1) // 2
        default = float(np.partition(real, middle)[middle]) if len(real) else None
    if column.kind == "boolean":
        known = None
    item = Input(column.name, column.kind, default, known, column.trim, column.missing)
    if column.special or column.order:
        return replace(item, special=column.special, order=column.order)
    return item


def ordered_as(item: Input, column: Column) -> Column:
    """The column with an input's special codes and order."""
    if (column.special, column.order) == (item.special, item.order):
        return column
    return replace(column, special=item.special, order=item.order)


def stored_value(declared: Input, value: object) -> Value | None:
    """The value as the interpreter takes it, or None if it is missing."""
    kind = declared.kind
    if kind is _NUMBER and isinstance(value, float):
        return float(value) if value == value and float(value) not in declared.missing else None
    if kind is _TEXT and isinstance(value, str):
        text = value.strip(TRIMMED) if declared.trim else str(value)
        return None if text in declared.missing else text
    if is_missing(value):
        return None
    try:
        stored = _as_float(kind, value)
    except (ValueError, OverflowError) as error:
        raise DataError(f'input "{declared.name}" cannot be {quoted(value)}: {error}') from None
    if stored is None:
        raise DataError(
            f'input "{declared.name}" takes {NEEDS[kind]}, '
            f"not {quoted(value)} ({type(value).__name__})"
        )
    return None if stored in declared.missing else stored


def is_missing(value: object) -> bool:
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


def _as_float(kind: Kind, value: object) -> float | None:
    """A value that is not missing, or None if it is of another kind."""
    if kind is Kind.DATE:
        return _day(value)
    if kind is Kind.TEXT or kind_of(type(value)) not in (Kind.NUMBER, Kind.BOOLEAN):
        return None
    return float(cast(SupportsFloat, value)) if kind is Kind.NUMBER or value in (0, 1) else None


def _day(value: object) -> float | None:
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
