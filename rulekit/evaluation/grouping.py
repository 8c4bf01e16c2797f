"""Sort rows into groups: by the values of a column, by periods of time, or by a named text."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulekit.errors import DataError
from rulekit.language.program import Program
from rulekit.language.spelling import value_text
from rulekit.language.values import Kind, Value
from rulekit.runtime.scoring import Scorer
from rulekit.table.columns import Column, Table, categories
from rulekit.table.orders import band_order
from rulekit.wording import quoted, span

MAX_GROUPS = 500
MAX_NUMBERS = 30  # a column of more distinct numbers is cut into fifths
MISSING_GROUP = "(missing)"
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_YEAR_FIRST = re.compile(r"\d{4}(?:[-/ .:T]?[QMWH]?\d+)*", re.IGNORECASE)


class Grouping(NamedTuple):
    codes: np.ndarray  # each row's index into the names, or -1
    names: Sequence[str]


def grades_of(program: Program, table: Table, name: str) -> Grouping:
    """By the values of a named text, in the file's order."""
    return Grouping(Scorer(program).text_codes(table, name), list(map(str, program.words(name))))


def groups_of(column: Column) -> Grouping:
    """By values, by months, or by the fifths of many numbers."""
    codes, keys = group_keys(column)
    if column.kind is Kind.NUMBER and len(keys) > MAX_NUMBERS:
        tops = np.quantile(codes[codes >= 0], np.arange(1, 6) / 5, method="inverted_cdf")
        tops = np.unique(tops).astype(int)
        spans = zip([0, *(tops[:-1] + 1)], tops)
        names = [_span_name(column.kind, keys[low], keys[high]) for low, high in spans]
        return Grouping(np.where(codes < 0, -1, np.searchsorted(tops, codes)), names)
    refuse_many_groups(column.name, len(keys))
    ordered = in_order(keys, column.order)
    codes = np.array([*map(ordered.index, keys), -1])[codes]
    return Grouping(codes, [group_name(column.kind, key) for key in ordered])


def periods_of(time: Column, tests: Sequence[np.ndarray]) -> Grouping:
    """The pooled test rows by their set, which is named by its first and last time."""
    times = time_order(time)
    levels, moments = times.levels or (), [times.values[rows] for rows in tests]
    names = [_span_name(times.kind, levels[own.min()], levels[own.max()]) for own in moments]
    return Grouping(np.repeat(np.arange(len(tests)), list(map(len, tests))), names)


def group_keys(column: Column) -> tuple[np.ndarray, list[Value]]:
    """Each row's index into the sorted values, or -1 for a gap. A date's value is its month."""
    column = categories(column)
    keys = list(column.levels or ())
    if column.kind is not Kind.DATE:
        return column.values, keys
    days = np.array(keys, np.int64).astype("datetime64[D]")
    months, month = np.unique(days.astype("datetime64[M]"), return_inverse=True)
    return np.append(month, -1)[column.values], months.astype(str).tolist()


def in_order(keys: Collection[Value], declared: Sequence[Value] = ()) -> list[Value]:
    """As declared, or else from the lowest band, the earliest period or the least number."""
    texts = [key for key in keys if isinstance(key, str)]
    leading = [key for key in declared or band_order(texts) if key in keys]
    rest = sorted(keys, key=lambda key: (_period_key(key) if isinstance(key, str) else [], key))
    return list(dict.fromkeys([*leading, *rest]))


def time_order(column: Column) -> Column:
    """The column with its levels in the order of time."""
    column = categories(column)
    if column.kind is not Kind.TEXT:
        return column
    texts = [str(level) for level in column.levels or ()]
    if odd := [text for text in texts if not _YEAR_FIRST.fullmatch(text)]:
        raise DataError(
            f"the column {quoted(column.name)} holds {quoted(odd[0])}, which has no place in time; "
            "--time takes dates, numbers, or periods that start with the year, such as 2024-Q1"
        )
    keys = [[int(part) for part in re.findall(r"\d+", text)] for text in texts]
    order = sorted(range(len(texts)), key=keys.__getitem__)
    codes = np.append(np.argsort(order), -1)[column.values]
    return replace(column, values=codes, levels=tuple(texts[index] for index in order))


def _period_key(text: str) -> list[tuple[float, str]]:
    """Numbers by their size, and months by their place. A year leads, wherever it is written."""
    parts = re.findall(r"[0-9]{1,18}|[^\W0-9_]+", text.lower())
    years = [part for part in parts if re.fullmatch("(19|20)[0-9][0-9]", part)][:1]
    months = {part: _MONTHS.index(part[:3]) + 1 for part in parts if years and part[:3] in _MONTHS}
    return [
        (int(part), "") if part.isdecimal() else (months.get(part, math.inf), part)
        for part in (*years, *parts)
    ]


def group_name(kind: Kind, key: Value | None) -> str:
    return MISSING_GROUP if key is None else key if isinstance(key, str) else value_text(kind, key)


def _span_name(kind: Kind, first: Value, last: Value) -> str:
    return span(group_name(kind, key) for key in (first, last))


def refuse_many_groups(name: str, n_groups: int) -> None:
    if n_groups > MAX_GROUPS:
        raise DataError(
            f"the column {quoted(name)} makes more than {MAX_GROUPS} groups; "
            "give --by a column of fewer values, such as a month or a region"
        )


def rows_by_code(codes: np.ndarray) -> dict[int, np.ndarray]:
    """The rows of each code that occurs, in order, and last those of -1."""
    order = codes.astype(np.int16).argsort(kind="stable")
    gaps, *others = np.split(order, np.bincount(codes + 1).cumsum()[:-1])
    return {code: rows for code, rows in [*enumerate(others), (-1, gaps)] if len(rows)}
