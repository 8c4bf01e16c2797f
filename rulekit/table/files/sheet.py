"""A frame of text cells, as CSV files and spreadsheets give them. Whole columns get a type."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import polars as pl

from rulekit.errors import DataError
from rulekit.language.program import Input
from rulekit.language.values import TRIMMED, Kind
from rulekit.progress import log
from rulekit.table.cells import NEEDS, ZONE_REFUSED, quoted
from rulekit.table.columns import Column
from rulekit.table.files import dates, numbers
from rulekit.table.files.spelling import Ambiguous, Spelling
from rulekit.table.frames import Frame, as_text
from rulekit.table.levels import relevelled
from rulekit.table.libraries import polars_column

# "none" and "-" are often categories, so they are missing only among numbers, dates and booleans.
TEXT_MARKS = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "\\N")
_OTHER_MARKS = ("na", "n.a.", "none", "nil", "nat", "missing", "-", "--", "–", "—", ".")
_MARKS = sorted({mark.lower() for mark in (*TEXT_MARKS, *_OTHER_MARKS)})
_TOTALS = ("total", "totals", "grand total", "subtotal", "sum")
_SAMPLE = 1000
_MAX_GRADES = 20  # so few labels such as 1.3 and 1.7 are classes, not a quantity


class Cells(NamedTuple):
    """Some rows of a file."""

    names: Sequence[str]
    grid: pl.DataFrame  # strings, and null where a cell is empty
    lines: np.ndarray  # where each row is in the file
    unit: str = "line"  # what `lines` counts
    separator: str = ""
    size: int = 0  # about how many of the file's bytes these rows take
    kinds: Mapping[int, Kind] = MappingProxyType({})  # what the file itself declares


def text_grid(rows: Sequence[Sequence[str | None]], width: int) -> pl.DataFrame:
    columns = zip(*rows) if rows else [()] * width
    series = [pl.Series(str(i), cells, pl.String) for i, cells in enumerate(columns)]
    return pl.DataFrame(series).select(pl.all().replace("", None))


class Sheet(Frame):
    def __init__(self, cells: Cells, spelling: Spelling) -> None:
        super().__init__(cells.names, cells.grid.height, self.column, spelling.file.name)
        self.cells, self.spelling, self.options = cells, spelling, spelling.file.options
        self.series = cells.grid.get_columns()
        self.nameless = self.options.header_line == 0
        asked = {self.position(name): Kind(kind) for name, kind in self.options.types.items()}
        self.kinds = {**cells.kinds, **asked}
        self._point_out_totals()

    def _point_out_totals(self) -> None:
        last = self.series[0][-1] if self.n_rows > 1 else None
        if last and last.strip(" :").lower() in _TOTALS and (self.series[0] == last).sum() == 1:
            log.warning(
                f"{self.place(self.n_rows - 1)}: {quoted(last)} was read as a row like any other; "
                "remove it if it sums up the others"
            )

    def place(self, row: int) -> str:
        return f"{self.source}, {self.cells.unit} {self.cells.lines[row]}"

    def original(self, index: int) -> pl.Series:
        return self.series[index]

    def written(self, name: str, row: int) -> str:
        index = self.find(name)
        return "" if index is None else self.series[index][row] or ""

    def column(self, index: int, nominal: bool = False) -> Column:
        kind = self.kinds.get(index)
        if kind is Kind.TEXT:
            return self._text(index)
        if kind is not None:
            return self._typed(index, kind)
        return self._inferred(index, nominal) or self._text(index)

    def answers(self, index: int, kind: Kind | None, classes: Collection[object] = ()) -> Column:
        if kind is not None:
            return self._text(index, classes) if kind is Kind.TEXT else self._typed(index, kind)
        column = self.column(index, nominal=True)
        if column.kind is Kind.DATE:
            return self._text(index)
        has_fractions = (
            column.kind is Kind.NUMBER and (column.values > np.floor(column.values)).any()
        )
        if has_fractions and self.series[index].n_unique() <= _MAX_GRADES:
            return self._text(index)
        if column.kind is Kind.NUMBER and not has_fractions:
            # A label such as the rating 1- is not the number that it could spell.
            has_signs = self._present(index).str.contains(r"[^0-9.,eE+-]|-$").any()
            return self._text(index) if has_signs else column
        return column

    def column_as(self, index: int, declared: Input) -> Column:
        if declared.kind is not Kind.TEXT:
            return replace(self._typed(index, declared.kind), name=declared.name)
        column = polars_column(declared.name, self.series[index])
        if not self.options.as_is or self.options.missing:
            texts = [str(level) for level in column.levels or ()]
            column = relevelled(column, self.spelling.as_known(texts, declared))
        return as_text(column, declared)

    def _text(self, index: int, values: Collection[object] = ()) -> Column:
        """Text, with a record of any cleaning, so that every back end can do the same."""
        column = polars_column(self.names[index], self.series[index])
        texts = [str(level) for level in column.levels or ()]
        bare = texts if self.options.as_is else [text.strip(TRIMMED) for text in texts]
        usual = () if self.options.as_is or index in self.cells.kinds else TEXT_MARKS
        marks = tuple(sorted({*usual, *self.options.missing}.intersection(bare).difference(values)))
        return as_text(column, Input(column.name, Kind.TEXT, trim=bare != texts, missing=marks))

    def _present(self, index: int) -> pl.Series:
        """The cells without their padding, and null where they are marked as missing."""
        cells = self.series[index]
        if self.options.as_is:
            return cells.set(cells.is_in(list(self.options.missing)), None)
        cells = cells.str.strip_chars()
        marked = cells.str.to_lowercase().is_in(_MARKS) | cells.is_in(list(self.options.missing))
        return cells.set(marked, None)

    def _parsed(self, index: int, kind: Kind, cells: pl.Series) -> pl.Series:
        """Null where a cell is missing, or cannot be read as this kind."""
        try:
            return self.spelling.parsed(index, kind, cells, self.cells)
        except Ambiguous as doubt:
            raise self.bad_cell(index, *doubt.args) from None

    def _plain(self, index: int) -> pl.Series | None:
        """The column, if it holds only numbers as programs write them. Most columns do."""
        cells = self.series[index]
        head = cells.head(20)
        if self.options.missing or numbers.plain_numbers(head).null_count() > head.null_count():
            return None
        if (
            not self.spelling.takes_plain(index, self.cells)
            and cells.str.contains(".", literal=True).any()
        ):
            return None
        values = numbers.plain_numbers(cells)
        return values if values.null_count() == cells.null_count() else None

    def _typed(self, index: int, kind: Kind) -> Column:
        values = self._plain(index) if kind is Kind.NUMBER else None
        if values is None:
            cells = self._present(index)
            values = self._parsed(index, kind, cells)
            if values.null_count() > cells.null_count():
                raise self._stray(index, kind, cells, values, "")
        return Column(self.names[index], kind, values.to_numpy())

    def _inferred(self, index: int, nominal: bool) -> Column | None:
        """The column as numbers, booleans or dates, or None if it is text."""
        name = self.names[index]
        if (plain := self._plain(index)) is not None:
            floats = plain.to_numpy()
            is_text = numbers.are_codes(self.series[index].filter(floats == np.floor(floats)))
            return None if is_text else Column(name, Kind.NUMBER, floats)
        cells = self._present(index)
        kind = _likely_kind(cells.drop_nulls(), self.options.as_is)
        if kind is Kind.TEXT:
            return None
        try:
            values = self._parsed(index, kind, cells)
        except DataError:
            if nominal:
                return None
            raise
        strays = cells.filter(values.is_null()).drop_nulls()
        if strays.is_empty():
            return Column(name, kind, values.to_numpy())
        if nominal or self.options.as_is or not _are_slips(strays, values.drop_nulls()):
            return None
        raise self._stray(index, kind, cells, values, ", or read the column as text with --nominal")

    def _stray(
        self, index: int, kind: Kind, cells: pl.Series, values: pl.Series, more: str
    ) -> DataError:
        rows = (values.is_null() & cells.is_not_null()).arg_true()
        cell = cells[rows[0]]
        if kind is Kind.DATE and dates.have_zones(cells.gather(rows[:1]))[0]:
            return self.bad_cell(index, rows[0], f"{quoted(cell)}: {ZONE_REFUSED}")
        others = f" (nor are {len(rows) - 1:,} more cells)" if len(rows) > 1 else ""
        return self.bad_cell(
            index,
            rows[0],
            f"{quoted(cell)} is not {NEEDS[kind]}{others}; mend it, "
            f"or take it as missing with --missing {quoted(cell)}{more}",
        )


def _likely_kind(present: pl.Series, as_is: bool) -> Kind:
    """The kind that most cells look like, judged on a sample."""
    if present.is_empty():
        return Kind.NUMBER
    sample = present.gather_every(max(1, len(present) // _SAMPLE))
    half = len(sample) / 2
    if sample.str.to_lowercase().is_in(["true", "false"]).sum() >= half:
        return Kind.BOOLEAN
    if not sample.str.contains("[0-9]").any():
        return Kind.TEXT
    if sample.str.contains(r"^\d{4}-\d\d-\d\d" if as_is else dates.DATE_LIKE).sum() > half:
        texts = dates.without_times(sample.head(50))
        if dates.have_zones(texts).any() or any(
            dates.day_of(text, order) is not None for text in texts for order in dates.ORDERS
        ):
            return Kind.DATE
    if as_is or numbers.are_codes(present):
        return Kind.TEXT
    n_numbers = max(numbers.written_numbers(sample, mark).count() for mark in ".,")
    return Kind.NUMBER if n_numbers >= half / 5 else Kind.TEXT


def _are_slips(strays: pl.Series, values: pl.Series) -> bool:
    """Whether these words are faults in a typed column, not categories as in 1, 2, 3, "more"."""
    n_words, n_values = strays.n_unique(), values.n_unique()
    if len(strays) == 1:
        return len(values) >= 3
    if len(strays) <= len(values) / 100:
        return n_values > 10 or len(strays) <= 3
    few_words = n_words <= 3 or (n_words <= 10 and len(strays) <= len(values) / 10)
    return (n_values > 10 and few_words) or bool(dates.have_zones(strays).any())
