"""A batch of a file's cells as a frame. The plan says how to convert them."""

import datetime
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from rulekit.errors import DataError
from rulekit.language.values import TRIMMED, Kind, Label, calendar_day, day_number, typed_value
from rulekit.progress import log
from rulekit.table.columns import NEEDS, ZONE_REFUSED, Column, cleaned_column
from rulekit.table.files import notation
from rulekit.table.files.plan import Batch, CellColumn, Reading, ReadPlan
from rulekit.table.frames import Frame
from rulekit.table.libraries import object_column
from rulekit.table.options import BY_CODES
from rulekit.wording import quoted

_TOTALS = ("total", "totals", "grand total", "subtotal", "sum")


class TextFrame(Frame):
    is_written = True

    def __init__(self, plan: ReadPlan, batch: Batch) -> None:
        file, cells = plan.file, batch.cells
        nameless = file.options.header_line == 0
        super().__init__(cells.names, len(cells.lines), None, file.name, file.options, nameless)
        self.plan, self.batch, self.cells = plan, batch, cells
        asked = {self.position(name): Kind(kind) for name, kind in self.options.types.items()}
        self.kinds = {**(cells.kinds or {}), **asked}
        if cells.is_last and self.n_rows > 1:
            self._warn_of_totals()

    def place(self, row: int) -> str:
        return f"{self.source}, {self.cells.unit} {self.cells.lines[row]}"

    def written(self, name: str, row: int) -> str:
        index = self.find(name)
        is_read = index is not None and str(index) in self.cells.grid.columns
        return self.cells.grid[row, str(index)] or "" if is_read else ""

    def original(self, index: int, typed: bool = False) -> pl.Series:
        written = self.batch[index].written
        if self.cells.original:
            return self.cells.original(index)
        if typed and (dtype := self.plan.kept_type(self.batch, index)) is not pl.String:
            column = self._converted(index, self.plan.reading(self.batch, index, None, True))
            return pl.Series(column.values, nan_to_null=True).cast(dtype, strict=True)
        return written

    def expect(self, kinds: Mapping[int, Kind | None]) -> None:
        self.plan.expect(self.batch, {i: kind or self.kinds.get(i) for i, kind in kinds.items()})

    def fetch(self, index: int) -> Column:
        return self.column(index)

    def column(self, index: int, nominal: bool = False) -> Column:
        declared = self.kinds.get(index)
        reading = self.plan.reading(self.batch, index, declared, nominal)
        remedy = "" if declared else ", or read the column as text with --nominal"
        return self._cleaned(index, reading, remedy=remedy)

    def answers(self, index: int, kind: Kind | None, classes: Collection[Label] = ()) -> Column:
        declared = kind or self.kinds.get(index)
        reading = self.plan.reading(self.batch, index, declared, nominal=True)
        are_labels = reading.kind is Kind.NUMBER and not declared
        are_labels = are_labels and self.plan.evidence(index, None).holds_labels()
        if reading.kind is Kind.DATE or are_labels:
            reading = Reading(Kind.TEXT)
        if reading.kind is Kind.NUMBER and any(abs(int(c)) >= 2**53 for c in classes):
            exact = self.batch[index].texts.str.strip_chars().cast(pl.Int128, strict=False)
            return object_column(self.names[index], exact.to_list())
        return self._with_known_classes(self._cleaned(index, reading, classes), classes)

    def of_kind(self, index: int, kind: Kind) -> Column:
        reading = self.plan.reading(self.batch, index, kind, False)
        column = self._converted(index, reading, if_words=BY_CODES * (kind is Kind.NUMBER))
        # Marks were set aside before parsing. One that is a value is still there for an export.
        for mark in self.batch[index].marks if kind is not Kind.TEXT else ():
            if (value := typed_value(mark, kind)) is not None:
                is_mark = (self.batch[index].written == mark).fill_null(False).to_numpy()
                column = replace(column, values=np.where(is_mark, value, column.values))
        return column

    def _cleaned(
        self, index: int, reading: Reading, values: Collection[Label] = (), remedy: str = ""
    ) -> Column:
        """A column with a record of its cleaning, so that every back end can do the same."""
        column, options = self._converted(index, reading, remedy), self.options
        marks = set(self.marks_of(column))
        texts = bare = [str(level) for level in column.levels or ()]
        if reading.kind is Kind.TEXT:
            bare = texts if options.as_is else [text.strip(TRIMMED) for text in texts]
            is_exact = options.as_is or index in (self.cells.kinds or ())
            usual = () if is_exact else notation.TEXT_MARKS
            marks |= {*usual, *self.batch[index].marks}.intersection(bare)
        elif options.missing and reading.kind is not Kind.BOOLEAN:  # such as 9,999 or 31/12/9999
            others = [m for m in self.batch[index].marks if not re.fullmatch(r"[-+\d]*\.?\d*", m)]
            spelt = pl.Series(others, dtype=pl.String)
            read = notation.parsed(spelt, *reading, last_year=options.last_year)
            marks.update(read[read == read].tolist())
        return cleaned_column(column, bare != texts, sorted(marks.difference(values)))

    def _converted(
        self, index: int, reading: Reading, remedy: str = "", if_words: str = ""
    ) -> Column:
        """`remedy` is for any cell of another kind, and `if_words` for a column of nothing else."""
        column, name, (kind, style) = self.batch[index], self.names[index], reading
        self.plan.hold_to(column, reading)
        if kind is Kind.TEXT:
            return replace(column.as_text, name=name)
        plain = column.plain if kind is Kind.NUMBER else None
        if plain is not None and (style == "." or not column.has_points):
            return Column(name, kind, plain)
        texts, codes = column.distinct, column.coded.values
        read = partial(notation.parsed, texts, kind, style, not self.options.date_order)
        values = read(self.options.last_year)
        if (invalid := np.isnan(values) & texts.is_not_null().to_numpy()).any():
            if_words *= bool(np.isnan(values).all())
            raise _invalid_cell(column, reading, invalid, remedy, if_words)
        if kind is Kind.DATE and self.options.last_year is None:
            _refuse_open_centuries(column, values, read)
        return Column(name, kind, np.append(values, np.nan).take(codes))

    def _warn_of_totals(self) -> None:
        first = self.cells.grid[:, 0]
        last = str(first[-1])
        if last.strip(" :").lower() in _TOTALS and (first == last).sum() == 1:
            log.warning(
                f"{self.place(self.n_rows - 1)}: {quoted(last)} was read as a row like any other; "
                "remove it if it sums up the others"
            )


def _refuse_open_centuries(
    column: CellColumn, days: np.ndarray, read: Callable[[int], np.ndarray]
) -> None:
    """Two digits that would lie years ahead may be a birth in the past, or a maturity to come."""
    next_year = datetime.date.today().year + 1
    if not (days > day_number(datetime.date(next_year, 12, 31))).any():
        return
    if (is_open := (past := read(next_year)) < days).any():
        row = column.first_row(is_open)
        early, late = (calendar_day(d[column.coded.values[row]]).year for d in (past, days))
        remedy = f"give --last-year {next_year} or {next_year + 50}, or write years in four digits"
        raise DataError(column.problem(row, f" could be in {early} or {late}; {remedy}"))


def _invalid_cell(
    column: CellColumn, reading: Reading, invalid: np.ndarray, remedy: str, if_words: str
) -> DataError:
    codes, kind, row = column.coded.values, reading.kind, column.first_row(invalid)
    cell = column.distinct.gather([codes[row]])
    if kind is Kind.DATE and notation.has_zone(cell)[0]:
        return DataError(column.problem(row, f": {ZONE_REFUSED}"))
    if not np.isnan([notation.parsed(cell, kind, s, True) for s in notation.STYLES[kind]]).all():
        what = "decimal mark" if kind is Kind.NUMBER else "order"
        option = "--decimal" if kind is Kind.NUMBER else "--date-order"
        problem = f" does not have the {what} of the rest of the column ({option} {reading.style})"
        return DataError(column.problem(row, f"{problem}; write them all in one way"))
    n_others = int(np.append(invalid, False)[codes].sum()) - 1
    others = f" (nor are {n_others:,} more cells)" if n_others else ""
    mend = f"mend it, or take it as missing with --missing {quoted(cell[0])}{remedy}"
    if if_words:  # one word throughout may still be a mark
        mend = f"{mend if invalid.sum() == 1 else 'the column holds only text'}{if_words}"
    return DataError(column.problem(row, f" is not {NEEDS[kind]}{others}; {mend}"))
