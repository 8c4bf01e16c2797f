"""What lies in a column's order, and what outside it: special codes, and the order of text."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from rulekit.errors import SettingError, suggestion
from rulekit.language.values import Kind, Value, typed_value
from rulekit.table.columns import Column
from rulekit.wording import listed, quoted

# For each column, by its name or position, some values. No values means that it has none.
ValuesByColumn = Mapping[str | int, Sequence[object] | None]

MAX_CODES = 30

_SCREENED_ROWS = 20_000
_MOST_FOUND = 5  # codes at either end of a column
_FEW_ROWS, _MANY_ROWS = 3, 10  # that make a value repeated, and much repeated
# How many times the range of the other values lies between them and a value that is far.
_FAR, _VERY_FAR = 2, 10
_MANY_VALUES = 10
_LEAST_HIGH_CODE = 77
_SPIKE = 3  # times the rows of its neighbours, for a negative that could be the next real value
_CODE_LIKE = re.compile(r"-\d|-?(9+\d|9+0+|(\d)\2+)|-10+")

_MAX_BANDS = 200
_MOST_WORDS = 2  # values without a number, among bands
_NUMBER = r"(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?k?"
_BELOW = r"<=?|≤|under|below|less than|fewer than|up to"
_ABOVE = r">=?|≥|over|above|more than|at least"
_UNIT = r"%|(?: ?[^\W\d]+){0,2}?"
_BAND = re.compile(
    rf"(?:(?P<below>{_BELOW})|(?P<above>{_ABOVE}))? ?(?P<low>-?{_NUMBER})"
    rf"(?:%? ?(?:-|–|to|<=? ?[^\W\d]+ ?<=?|<=? ?\.\.\. ?<=?|- ?<) ?(?P<high>-?{_NUMBER}))?"
    rf"(?P<plus> ?\+)?(?P<unit>{_UNIT}) ?"
    r"(?:(?P<more>\+|(?:or |and )?(?:more|plus|over|above|older|up))"
    r"|(?P<less>(?:or|and) (?:less|fewer|under|below)))?"
)
_INTERVAL = re.compile(r"[(\[](-?(?:[\d.]+|inf)), ?(-?(?:[\d.]+|inf))[)\]]")


def with_declared_codes(column: Column, given: Sequence[object]) -> Column:
    name = quoted(column.name)
    if given and (column.levels is not None or column.kind is Kind.BOOLEAN):
        raise SettingError(
            f"--special is for numbers and dates, and {name} holds categories; "
            "a text that --ordered does not list lies outside the order"
        )
    if len(given) > MAX_CODES:
        raise SettingError(f"{name} can have at most {MAX_CODES} special codes; try --nominal")
    codes = set()
    for text in map(str, given):
        if not isinstance(code := typed_value(text.strip(), column.kind), float):
            raise SettingError(
                f"--special gives {name} the code {quoted(text)}, which is no {column.kind}"
            )
        if code in column.missing:
            raise SettingError(f"{text} in {name} cannot be both missing and a special code")
        codes.add(float(np.float32(code)) if column.values.dtype == "f4" else code)
    return replace(column, special=tuple(sorted(codes)))


def with_declared_order(column: Column, given: Sequence[object]) -> Column:
    name, levels = quoted(column.name), [str(level) for level in column.levels or ()]
    order = tuple(map(str, given))
    if order and column.kind is not Kind.TEXT:
        raise SettingError(
            f"--ordered is for text, and {name} is a {column.kind}; "
            f"leave it out, or give --type {column.name}=text"
        )
    if len(set(order)) < len(order) or len(order) == 1:
        raise SettingError(f"the order of {name} needs two values or more, each of them once")
    others = [level for level in levels if level not in order]
    for value in order:
        if value not in levels and ((near := suggestion(value, others)) or others == levels):
            remedy = near or f"; it has {listed(map(quoted, levels))}"
            raise SettingError(f"--ordered lists {quoted(value)}, which is not in {name}{remedy}")
    if order and len(others) > MAX_CODES:
        raise SettingError(f"--ordered leaves out {len(others):,} values of {name}; list them all")
    return replace(column, order=order)


def with_guesses(column: Column, rows: np.ndarray | slice) -> Column:
    """The column with the special codes, or the order of bands, that are obvious in these rows."""
    if column.kind is Kind.TEXT and not column.order and (order := band_order(column.levels or ())):
        return replace(column, order=order, is_guessed=True)
    if column.kind is Kind.NUMBER and column.levels is None:
        values = column.values[rows]
        codes = obvious_codes(values[:: 1 + len(values) // _SCREENED_ROWS])
        if codes := obvious_codes(values) if codes and len(values) >= _SCREENED_ROWS else codes:
            return replace(column, special=codes, is_guessed=True)
    return column


def obvious_codes(values: np.ndarray) -> tuple[float, ...]:
    """Repeated values far from the rest, and a few repeated negatives among values that are not."""
    values = np.ascontiguousarray(values)  # one pass over a large table's memory, and not two
    low, high = (float(end.reduce(values, initial=0)) for end in (np.fmin, np.fmax))
    may_be_high = high >= _LEAST_HIGH_CODE and high.is_integer()
    if may_be_high:
        may_be_high = int(np.count_nonzero(values == high)) >= _FEW_ROWS
    if not (may_be_high or (low < 0 and low.is_integer())):
        return ()  # as for most columns, without a sort
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    distinct = distinct.astype(np.float64)
    stop = len(distinct) - _n_far(distinct[::-1], counts[::-1], _n_negative(distinct))
    distinct, highest, counts = distinct[:stop], distinct[stop:], counts[:stop]
    start = _n_negative(distinct)
    if not (start and _are_negative_codes(distinct, counts, start)):
        start = _n_far(distinct, counts)
    return (*distinct[:start].tolist(), *highest.tolist())


def _n_negative(distinct: np.ndarray) -> int:
    """How many of the ascending values are negative, if they are few and whole; or else 0."""
    n = int(distinct.searchsorted(0))
    return n if n <= min(_MOST_FOUND, len(distinct) - 2) and not (distinct[:n] % 1).any() else 0


def _look_like_codes(values: np.ndarray) -> bool:
    return all(_CODE_LIKE.fullmatch(f"{value:.15g}") for value in values.tolist())


def _n_far(distinct: np.ndarray, counts: np.ndarray, n_last: int = 0) -> int:
    """How many of the first values stand far from the rest, of which the last few do not count."""
    n_real = len(distinct) - n_last
    last = distinct.item(n_real - 1)
    for n in range(min(_MOST_FOUND, n_real - 2), 0, -1):
        far, near = distinct[:n], distinct.item(n)
        distance = abs(far.item(-1) - near) / abs(near - last)
        if not distance > _FAR or (far % 1).any() or not far.all():
            continue
        rows = counts[:n].max()
        if rows >= _FEW_ROWS and _look_like_codes(far) and abs(far).min() > 9:
            return n
        is_alone = n == 1 and rows >= max(_MANY_ROWS, counts.sum() / 100)
        if distance > _VERY_FAR and is_alone and n_real > _MANY_VALUES:
            return n
    return 0


def _are_negative_codes(distinct: np.ndarray, counts: np.ndarray, n: int) -> bool:
    negative, real = distinct[:n], distinct[n:]
    is_symmetric = np.array_equal(negative, -real[real > 0][::-1])
    if counts[:n].max() < _MANY_ROWS or is_symmetric or not _look_like_codes(negative):
        return False
    is_spike = counts[n - 1] > _SPIKE * counts[n : n + 3].max()
    if len(real) < _MANY_VALUES:  # a short scale, such as -1 to 3, unless they lie well off it
        return bool(negative[-1] <= -7 and real[0] - negative[-1] > np.diff(real).max())
    # They may be the lowest steps of a count, such as degrees of frost, or a floor.
    is_next = negative[-1] == -1 or np.isclose(real[0] - negative[-1], np.diff(real[:4])).all()
    if is_next and real[0] >= 1 and len(real) > 2 * _MANY_VALUES and negative[-1] == -1:
        return bool(counts[n - 1] > counts[n])  # 0 is skipped, as in "days since, or -1 for never"
    return bool(is_spike or not is_next or (n == 1 and (real % 1).any() and counts[0] > counts[2]))


def band_order(levels: Sequence[Value]) -> tuple[Value, ...]:
    """The bands of a number from low to high, if nearly all texts are bands and none overlap."""
    if not 3 <= len(levels) <= _MAX_BANDS:
        return ()
    bands, units, n_words = {}, set(), 0
    for level in levels:
        text = re.sub(r"[$€£]", "", str(level)).strip().casefold()
        if band := _band(text):
            bands[level] = band[:2]
            units.add(band[2].strip().removesuffix("s"))
        elif any(map(str.isdigit, text)) or (n_words := n_words + 1) > _MOST_WORDS:
            return ()
    order = sorted(bands, key=bands.__getitem__)
    ends = [bands[level] for level in order]
    has_range = any(low < high for low, high in ends)
    are_apart = all(a != b and a[1] <= b[0] for a, b in pairwise(ends))
    has_one_unit = len(units - {""}) <= 1 and (has_range or min(map(len, units), default=0) > 1)
    return tuple(order) if len(order) >= 3 and are_apart and has_one_unit else ()


def _band(text: str) -> tuple[float, float, str] | None:
    """The two ends of a band, and its unit."""

    def number(digits: str) -> float:
        return float(digits.replace(",", "").replace("k", "e3"))

    if (found := _INTERVAL.fullmatch(text)) and all(end.count(".") < 2 for end in found.groups()):
        return (number(found[1]), number(found[2]), "") if "." not in found.groups() else None
    if not (found := _BAND.fullmatch(re.sub(r"^(?:\.\.\.|[a-z]) ?(?=[<>])", "", text))):
        return None
    low, high = number(found["low"]), number(found["high"] or found["low"])
    if found["below"] or found["less"]:
        low = -math.inf
    elif found["above"] or found["plus"] or found["more"]:
        high = math.inf
    return (low, high, found["unit"]) if low <= high else None
