"""How one file spells its numbers, dates and booleans. What is settled holds for later batches."""

from collections.abc import Sequence
from typing import TYPE_CHECKING
from unicodedata import normalize

import polars as pl

from rulekit.language.program import Input
from rulekit.language.values import TRIMMED, Kind, calendar_day
from rulekit.progress import log
from rulekit.table.cells import quoted
from rulekit.table.files import dates, numbers
from rulekit.table.files.opening import File

if TYPE_CHECKING:
    from rulekit.table.files.sheet import Cells

_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0"), 1.0) | dict.fromkeys(
    ("false", "f", "no", "n", "off", "0", "0.0"), 0.0
)


class Ambiguous(Exception):
    """Raised with a row and the doubt about its cell."""


class Spelling:
    def __init__(self, file: File) -> None:
        self.file = file
        self._decimals: dict[int, str] = {}
        self._orders: dict[int, str] = {}
        self._file_marks: set[str] | None = None
        self._told_of_padding: set[str] = set()
        self._told_of_accents: set[str] = set()

    def parsed(self, index: int, kind: Kind, cells: pl.Series, batch: "Cells") -> pl.Series:
        """Stored values, and null where a cell is missing or is not of this kind."""
        if kind is Kind.BOOLEAN:
            lower = cells.str.to_lowercase()
            return lower.replace_strict(_BOOLEANS, default=None, return_dtype=pl.Float64)
        return self._days(index, cells) if kind is Kind.DATE else self._numbers(index, cells, batch)

    def takes_plain(self, index: int, batch: "Cells") -> bool:
        """Whether 1.234 in this column needs no second thought."""
        decimal = self.file.options.decimal or self._decimals.get(index)
        if decimal:
            return decimal == "."
        marks = self._marks_in(batch)
        return "," not in marks and (batch.separator != ";" or "." in marks)

    def as_known(self, texts: Sequence[str], declared: Input) -> list[str | None]:
        """Texts for scoring. A known value's padding and Unicode form are the file's layout."""
        options, known = self.file.options, set(declared.known or ())
        composed = {normalize("NFC", str(value)): str(value) for value in declared.known or ()}
        found: list[str | None] = []
        for text in texts:
            bare = text if options.as_is or text in known else text.strip(TRIMMED)
            if bare != text and bare and not declared.trim:
                self._tell_of_padding(declared.name, text, bare in known)
            if not (options.as_is or bare in known) and normalize("NFC", bare) in composed:
                bare = composed[normalize("NFC", bare)]
                self._tell_of_accents(declared.name, bare)
            is_gap = bare in options.missing or not (bare or bare in known)
            found.append(None if is_gap else bare if bare in known else text)
        return found

    def _tell_of_padding(self, name: str, text: str, is_known: bool) -> None:
        if name not in self._told_of_padding:
            self._told_of_padding.add(name)
            done = "read without its spaces" if is_known else "compared with its spaces"
            log.warning(
                f"{self.file.name}: {quoted(text)} in {quoted(name)} was {done}; declare the "
                "input as `text trim` to drop them everywhere, in the exports too"
            )

    def _tell_of_accents(self, name: str, known: str) -> None:
        if name not in self._told_of_accents:
            self._told_of_accents.add(name)
            log.warning(
                f"{self.file.name}: {quoted(name)} has {quoted(known)} in another Unicode form, "
                "which was read as the same value; exports compare bytes, so normalise their input"
            )

    def _numbers(self, index: int, cells: pl.Series, batch: "Cells") -> pl.Series:
        if self.takes_plain(index, batch):
            values = numbers.plain_numbers(cells)
            if values.null_count() == cells.null_count():
                return values
        if (other := numbers.second_currency(cells)) is not None:
            raise Ambiguous(
                other,
                f"{quoted(cells[other])} is in another currency than the cells above it; convert "
                "the amounts to one, or read the column as text with --nominal",
            )
        if decimal := self.file.options.decimal or self._decimals.get(index):
            return numbers.written_numbers(cells, decimal)
        readings = {mark: numbers.written_numbers(cells, mark) for mark in ".,"}
        point, comma = readings.values()
        if point.equals(comma):
            return point
        if point.count() != comma.count():
            decimal = "." if point.count() > comma.count() else ","
        elif len(marks := self._marks_in(batch)) == 1:
            (decimal,) = marks
        elif batch.separator != ";" and not marks and not cells.str.contains(",").any():
            decimal = "."
        else:
            row = point.ne_missing(comma).arg_true()[0]
            doubt = (
                f"could be {point[row]:.15g} or {comma[row]:.15g}"
                if point[row] and comma[row]
                else "has one decimal mark and other cells have another"
            )
            raise Ambiguous(
                row,
                f"{quoted(cells[row])} {doubt}; say which with --decimal . or --decimal ,",
            )
        self._decimals[index] = decimal
        return readings[decimal]

    def _marks_in(self, batch: "Cells") -> set[str]:
        """The decimal marks that the first rows of the file prove."""
        if self._file_marks is None:
            head = batch.grid.head(max(10, 20_000 // batch.grid.width)).get_columns()
            cells = pl.concat(head)
            in_doubt = batch.separator == ";" or cells.str.contains("[0-9],[0-9]").any()
            self._file_marks = numbers.shown_marks(cells.str.strip_chars()) if in_doubt else set()
        return self._file_marks

    def _days(self, index: int, cells: pl.Series) -> pl.Series:
        cells = dates.without_times(cells)
        texts = cells.drop_nulls().unique(maintain_order=True)
        order = self.file.options.date_order or self._orders.get(index)
        days = [dates.day_of(text, order or "dmy") for text in texts]
        if order is None and texts.str.contains(r"^[0-9]{1,2}[-/.] ?[0-9]").any():
            days = self._settle_order(index, cells, texts)
        if texts.is_empty():
            return cells.cast(pl.Float64)
        new = pl.Series(days, dtype=pl.Float64)
        return cells.replace_strict(texts, new, default=None, return_dtype=pl.Float64)

    def _settle_order(self, index: int, cells: pl.Series, texts: pl.Series) -> list[float | None]:
        # Nobody writes the month first with dots, or a year of two digits first with slashes.
        orders = ["dmy"] if texts.str.contains(r"^[0-9]{1,2}\.").any() else ["dmy", "mdy"]
        if texts.str.contains(r"^[0-9]{2}-[0-9]{2}-[0-9]{2}$").any():
            orders.append("ymd")
        readings = {order: [dates.day_of(text, order) for text in texts] for order in orders}
        fewest = min(days.count(None) for days in readings.values())
        best, *rivals = (order for order in orders if readings[order].count(None) == fewest)
        for rival in rivals:
            for text, one, other in zip(texts, readings[best], readings[rival]):
                if one != other:
                    doubt = "puts its day and month one way round, and other cells the other"
                    if one is not None and other is not None:
                        doubt = f"could be {calendar_day(one)} or {calendar_day(other)}"
                    raise Ambiguous(
                        (cells == text).arg_true()[0],
                        f"{quoted(text)} {doubt}; say which with --date-order {best} or {rival}",
                    )
        if not rivals:
            self._orders[index] = best
        return readings[best]
