"""CSV and its kin, as batches of text cells.

polars reads each stretch that is plainly regular. It pads short rows in silence and names no
lines, so any other stretch goes to the standard library's reader.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import IO

import numpy as np
import polars as pl

from rulekit.errors import DataError
from rulekit.progress import log
from rulekit.table.files.header import SAMPLE_ROWS, Record, find_header, usual_width
from rulekit.table.files.opening import File
from rulekit.table.files.sheet import Cells, text_grid
from rulekit.table.screening import counted

BATCH_CHARACTERS = 8_000_000
MAX_CELL_CHARACTERS = 16_000_000

_SEPARATORS = ",;\t|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n?')


def delimited_batches(file: File) -> Iterator[Cells]:
    """Yield at least one batch, which may have no rows."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    with file.text() as stream:
        yield from _Reader(file, stream).batches()


class _Reader:
    def __init__(self, file: File, stream: IO[str]) -> None:
        self.file, self.stream = file, stream
        self.ragged_lines: list[int] = []
        head = list(islice(stream, SAMPLE_ROWS + (file.options.header_line or 0)))
        if head and "\0" in head[0]:
            raise UnicodeError
        hint = _EXCEL_HINT.fullmatch(head[0]) if head else None
        if hint:
            head[0] = "\n"
        self.separator = file.options.separator or (hint[1] if hint else _separator_of(file, head))
        self.spaced_quote = re.compile(f'[\n{re.escape(self.separator)}] +"')
        records = _sample(head, self.separator, self._is_spaced(head))
        self.header = find_header(file, records)
        rest = records[self.header.n_records :]
        self.line = rest[0].line if rest else len(head) + 1  # the next one to be read
        self.waiting = "".join(head[self.line - 1 :])

    def batches(self) -> Iterator[Cells]:
        text = self.waiting + self._stretch()
        while True:
            grid, lines = self._regular(text) or self._irregular(text)
            size, text = len(text), self._stretch()
            if not text:
                grid, lines = self._without_padding(grid, lines)
            yield Cells(self.header.names, grid, lines, separator=self.separator, size=size)
            if not text:
                break
        if self.ragged_lines:
            done = "left out" if self.file.options.ragged == "skip" else "filled or cut"
            log.warning(
                f"{self.file.name}: {done} {counted(len(self.ragged_lines), 'ragged row')} "
                f"(first: line {self.ragged_lines[0]})"
            )

    def _may_be_spaced(self, text: str) -> bool:
        return ' "' in text and bool(self.spaced_quote.search("\n" + text))

    def _is_spaced(self, lines: Sequence[str]) -> bool:
        """Whether spaces precede an opening quote, which counts only at the start of a cell."""
        if self.file.options.as_is or not self._may_be_spaced("".join(lines)):
            return False
        cells = (cell for record in _sample(lines, self.separator, False) for cell in record.cells)
        return any(cell[:1] == " " and cell.lstrip()[:1] == '"' for cell in cells)

    def _stretch(self) -> str:
        return self.stream.read(BATCH_CHARACTERS) + self.stream.readline()

    def _regular(self, text: str) -> tuple[pl.DataFrame, np.ndarray] | None:
        """The rows, if each line is one row of the right width."""
        width, separator = len(self.header.names), self.separator
        if width == 1 or not separator.isascii() or not text or text[0] == "\ufeff":
            return None
        has_quotes = '"' in text
        if has_quotes and (text.count('"') % 2 or self._may_be_spaced(text)):
            return None
        if "\r" in text and text.count("\r") != text.count("\r\n"):
            return None
        schema = dict.fromkeys(map(str, range(width)), pl.String)
        try:
            grid = pl.read_csv(text.encode(), has_header=False, separator=separator, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        n_lines = text.count("\n") + (text[-1] != "\n")
        n_separators = text.count(separator)
        if has_quotes and n_separators > n_lines * (width - 1):
            inside = pl.all().str.count_matches(separator, literal=True).sum()
            n_separators -= sum(grid.select(inside).row(0))
        if grid.height != n_lines or n_separators != n_lines * (width - 1):
            return None
        self.line += n_lines
        if has_quotes and '""' in text:
            grid = grid.select(pl.all().replace("", None))
        return grid, np.arange(self.line - n_lines, self.line)

    def _irregular(self, text: str) -> tuple[pl.DataFrame, np.ndarray]:
        lines = io.StringIO(text, newline="").readlines()
        n_lines, width = len(lines), len(self.header.names)
        reader = csv.reader(
            chain(lines, _noting(self.stream, lines)),  # the last cell may run on
            delimiter=self.separator,
            skipinitialspace=self._is_spaced(lines),
        )
        rows, starts = [], []
        while (start := reader.line_num) < n_lines:
            try:
                cells: list[str] | None = next(reader)
                if reader.line_num > start + 1 or (cells and cells[-1].endswith(("\n", "\r"))):
                    # The lenient reader would take an unclosed quote as one long cell.
                    list(csv.reader(lines[start : reader.line_num], reader.dialect, strict=True))
            except csv.Error as error:
                raise DataError(
                    f"{self.file.name}, line {self.line + start}: a quote opens a cell and does "
                    f'not close it ({error}); close it, and write a quote inside a cell as ""'
                ) from None
            if cells is not None and len(cells) != width:
                cells = self._fitted(cells, self.line + start)
            if cells is not None:
                rows.append(cells)
                starts.append(self.line + start)
        self.line += reader.line_num
        return text_grid(rows, width), np.array(starts, np.int64)

    def _fitted(self, cells: list[str], line: int) -> list[str] | None:
        """A row of another width made to fit, or None if it is not a row."""
        width = len(self.header.names)
        if not "".join(cells).strip():
            return [""] if width == 1 else None
        if width < len(cells) <= self.header.width and not "".join(cells[width:]).strip():
            return cells[:width]
        if self.file.options.ragged is None:
            fence = "; remove the code fence" if cells[0].startswith("```") else ""
            raise DataError(
                f"{self.file.name}, line {line}: {counted(len(cells), 'cell')}, but the header "
                f"has {width}{fence}. Mend the line, or give --ragged fill or --ragged skip; if "
                "the header was misread, give --separator or --header-line"
            )
        self.ragged_lines.append(line)
        return None if self.file.options.ragged == "skip" else (cells + [""] * width)[:width]

    def _without_padding(
        self, grid: pl.DataFrame, lines: np.ndarray
    ) -> tuple[pl.DataFrame, np.ndarray]:
        """Drop the run of empty rows that a spreadsheet leaves. A single one is a row of gaps."""
        if grid.height < 2 or any(cell for row in grid.tail(2).rows() for cell in row):
            return grid, lines
        filled = grid.select(pl.any_horizontal(pl.all().is_not_null())).to_series().arg_true()
        n_rows = filled[-1] + 1 if len(filled) else 0
        log.warning(
            f"{self.file.name}: left out {grid.height - n_rows:,} empty rows at the end "
            f"(from line {lines[n_rows]})"
        )
        return grid.head(n_rows), lines[:n_rows]


def _noting(lines: Iterable[str], seen: list[str]) -> Iterator[str]:
    for line in lines:
        seen.append(line)
        yield line


def _sample(lines: Sequence[str], separator: str, spaced: bool) -> list[Record]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced)
    records: list[Record] = []
    with suppress(csv.Error):  # the rows are read again, and errors are reported then
        while (start := reader.line_num) < len(lines):
            records.append(Record(start + 1, next(reader)))
    return records


def _separator_of(file: File, lines: Sequence[str]) -> str:
    """The one that gives the most lines the same number of cells."""

    def agreement(separator: str) -> tuple[int, int]:
        records = [r for r in _sample(lines, separator, separator != "\t") if len(r.cells) > 1]
        width, n_agreeing = usual_width(records)
        return n_agreeing, width

    usual = "\t" if file.format in ("tsv", "tab") else ","
    best = max(usual + _SEPARATORS, key=agreement)
    first = next((line for line in lines if line.strip()), "")
    is_rare = best not in first and 2 * agreement(best)[0] < sum(bool(s.strip()) for s in lines)
    return usual if is_rare else best
