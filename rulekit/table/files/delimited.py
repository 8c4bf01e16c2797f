"""CSV and its kin as batches of text cells.

The standard library's reader defines what a file holds. polars, which pads short rows in silence
and names no lines, stands in for it on each chunk that is shown to be regular.
"""

import codecs
import csv
import io
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import IO, cast

import numpy as np
import polars as pl

from rulekit.errors import DataError
from rulekit.language.values import Kind
from rulekit.progress import log
from rulekit.table.files.header import SAMPLE_ROWS, Record, find_header, usual_width
from rulekit.table.files.notation import LONGEST, proves_a_point
from rulekit.table.files.opening import HASHED, Cells, File, joined, text_grid
from rulekit.table.files.regular import regular_rows
from rulekit.table.frames import Heading, Wanted
from rulekit.table.hashing import SEED
from rulekit.wording import counted

BATCH_CHARACTERS = 4_000_000
MAX_CELL_CHARACTERS = 16_000_000

_SEPARATORS = ",;\t|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n?')
_PLAIN_LINES = re.compile(r"(?:-?[0-9]++(?:\.[0-9]++)?+(?:[eE][-+]?[0-9]++)?+\n)*+")
_ZERO_FIRST = re.compile(" 0[0-9]")
_CHECKERS = ThreadPoolExecutor(2)  # they look at the bytes while polars parses them

# A chunk's rows, the line on which each starts, counted from 0, and the number of its lines.
_Parsed = tuple[pl.DataFrame, np.ndarray, int]
_Types = dict[int, type[pl.DataType]]  # by position


def delimited_batches(file: File, wanted: Wanted, whole: bool) -> Iterator[Cells]:
    """Yield at least one batch, which may have no rows."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    with file.text() as text:
        yield from _Reader(file, text, wanted).batches(whole)


class _Reader:
    def __init__(self, file: File, text: io.TextIOWrapper, wanted: Wanted) -> None:
        self.file, self.text, self.wanted = file, text, wanted
        self.is_utf8 = codecs.lookup(text.encoding).name in ("utf-8", "utf-8-sig")
        n_sampled = SAMPLE_ROWS + (file.options.header_line or 0)
        lines = _lines(b"".join(map(self.read, [0] * n_sampled)).removeprefix(codecs.BOM_UTF8))
        if lines and "\0" in lines[0]:
            raise UnicodeError
        if hint := _EXCEL_HINT.fullmatch(lines[0]) if lines else None:
            lines[0] = "\n"
        head = lines[:n_sampled]
        self.separator = file.options.separator or (hint[1] if hint else _separator_of(file, head))
        records = _sample(head, self.separator, not file.options.as_is)
        self.header = find_header(file, records, wanted)
        self.width = len(self.header.names)
        heading = Heading(self.header.names, file.name, file.options, file.options.header_line == 0)
        # The first column may say "Total", and the last shows whether any row is short.
        self.chosen = sorted({0, *wanted.positions(heading), self.width - 1})
        rest = records[self.header.n_records :]
        self.learns = bool(wanted.target) and not wanted.only
        kinds = wanted.kinds(heading) if wanted.only else dict.fromkeys(self.chosen)
        self.texts = [index for index, kind in kinds.items() if kind in (None, Kind.TEXT)]
        self.numbers = self._plain_columns(heading, kinds, rest)
        self.may_be_short = not all(any(record.cells[-1:]) for record in rest)  # so far
        self.line = rest[0].line if rest else len(head) + 1  # the next one to be read
        self.waiting = "".join(lines[self.line - 1 :]).encode()
        self.n_ragged = self.first_ragged = 0

    def read(self, size: int = 0) -> bytes:
        """So much text and the rest of its last line, as UTF-8."""
        if self.is_utf8:
            raw = cast("IO[bytes]", self.text.buffer)
            return raw.read(size) + raw.readline()
        return (self.text.read(size) + self.text.readline()).encode()

    def batches(self, whole: bool) -> Iterator[Cells]:
        grid, lines = pl.DataFrame(), np.zeros(0, np.int64)
        filled_until = 0  # the last line that holds more than separators
        for data, (more, starts, n_lines), is_last in self._chunks(whole):
            first_line, self.line = self.line, self.line + n_lines
            starts += first_line
            grid = joined([grid, more]) if len(lines) else more
            lines = np.append(lines, starts) if len(lines) else starts
            if (n_empty := self._empty_lines_at_end(data)) is not None:
                filled_until = max(first_line, self.line - n_empty - 1)
            # Empty rows wait for the next batch: at the very end, two or more are padding.
            n_rows = int(lines.searchsorted(filled_until, "right"))
            if is_last and len(lines) - n_rows < 2:
                n_rows = len(lines)
            names, given = self.header.names, (grid[:n_rows], lines[:n_rows])
            grid, lines = grid[n_rows:], lines[n_rows:]
            if is_last:
                self._tell_of_left_out(lines)
            yield Cells(names, *given, separator=self.separator, size=len(data), is_last=is_last)

    def _chunks(self, whole: bool) -> Iterator[tuple[bytes | mmap, _Parsed, bool]]:
        """Each chunk, its rows, and whether it is the last. The next is parsed meanwhile."""
        # polars is quickest on a whole file, so first try that as one chunk.
        if whole and self.line == 2 and self.is_utf8 and self.file.is_on_disk:
            is_large = os.fstat(number := self.text.fileno()).st_size > 4 * BATCH_CHARACTERS
            content = mmap(number, 0, access=ACCESS_READ) if is_large else self.file.content()
            if parsed := self._regular(content, n_skipped=1):
                yield content, parsed, True
                return
        if self.learns and not self.wanted.provisional:  # a later chunk may make any column text
            self.numbers = {}
        size = BATCH_CHARACTERS * (4 if self.learns else 1)  # learning has more to do for each
        with ThreadPoolExecutor(2) as pool:
            data = self.waiting + self.read(size)
            parsing = pool.submit(self._regular, data)
            while True:
                following = self.read(size)
                ahead = pool.submit(self._regular, following)
                if (parsed := parsing.result()) is None:
                    parsed = self._irregular(data, rest := io.BytesIO(following))
                    if rest.tell():  # the last cell ran on
                        following = rest.read() or self.read(size)
                        ahead = pool.submit(self._regular, following)
                yield data, parsed, not following
                if not following:
                    return
                data, parsing = following, ahead

    def _plain_columns(
        self, heading: Heading, kinds: Mapping[int, Kind | None], records: Sequence[Record]
    ) -> _Types:
        """The columns that polars may parse, because their spelling can tell the plan no more."""
        options, wanted = self.file.options, self.wanted
        found: _Types = {}
        rows = [record.cells for record in records if len(record.cells) == self.width]
        if options.as_is or options.missing or options.decimal == "," or not rows:
            return {}
        if wanted.only and len(kinds) < len(wanted.used):  # a column of two inputs may be text too
            return {}
        as_text = heading.positions(wanted.required) | set(map(heading.find, wanted.optional))
        columns = list(zip(*rows))
        if self.learns and not _ZERO_FIRST.search(" ".join(["", *map(" ".join, rows)])):
            target = heading.position(wanted.target)
            if not wanted.provisional and "." not in "".join(columns[target]):
                as_text.remove(target)  # labels such as 1.50 need their spelling
            as_text |= heading.positions(options.types)
            kinds = dict.fromkeys(self.chosen, Kind.NUMBER)
        for index, kind in kinds.items():
            lines = "\n".join([*(cells := list(filter(None, columns[index]))), ""])
            if kind is Kind.NUMBER and index not in as_text and _PLAIN_LINES.fullmatch(lines):
                if "." not in lines:
                    found[index] = pl.Int64
                elif any(proves_a_point(c) and proves_a_point(repr(float(c))) for c in cells):
                    found[index] = pl.Float64
        return found

    def _empty_lines_at_end(self, data: bytes | mmap) -> int | None:
        """How many of the last lines hold only empty cells, or None if all do."""
        bare = f'{self.separator}"\r\n'.encode()
        for size in (1000, len(data)):
            if filled := (end := data[-size:]).rstrip(bare):
                return len(end[len(filled) - 1 :].splitlines()) - 1
        return None

    def _tell_of_left_out(self, padding: np.ndarray) -> None:
        if len(padding):
            log.warning(
                f"{self.file.name}: left out {len(padding):,} empty rows at the end "
                f"(from line {padding[0]})"
            )
        if self.n_ragged:
            done = "left out" if self.file.options.ragged == "skip" else "filled or cut"
            log.warning(
                f"{self.file.name}: {done} {counted(self.n_ragged, 'ragged row')} "
                f"(first: line {self.first_ragged})"
            )

    def _regular(self, data: bytes | mmap, n_skipped: int = 0) -> _Parsed | None:
        """The chunk as polars reads it, or None if the standard library might differ."""
        if self.width == 1 or not self.separator.isascii() or not data:
            return None
        if (self.waiting if n_skipped else data)[:3] == codecs.BOM_UTF8:  # polars would drop it
            return None
        source = data if isinstance(data, bytes) else Path(self.file.path).absolute()
        numbers, for_codes = self.numbers, bool(self.numbers) and self.learns
        schema = {str(index): numbers.get(index, pl.String) for index in range(self.width)}
        texts = [str(index) for index in self.texts if index not in numbers]
        hashes = pl.col(texts).hash(SEED).name.suffix(HASHED)  # while the cells are in the cache
        check = partial(regular_rows, data, self.separator, self.width, for_zeros=for_codes)
        with suppress(pl.exceptions.PolarsError):
            checking = _CHECKERS.submit(check, may_be_short := self.may_be_short)
            scan = partial(pl.scan_csv, has_header=False, separator=self.separator, glob=False)
            cells = scan(source, schema=schema, skip_lines=n_skipped, infer_schema_length=0)
            grid = cells.select(pl.col(list(map(str, self.chosen))), hashes).collect()
            has_gaps = grid.get_column(str(self.width - 1)).has_nulls()
            if (rows := checking.result()) and has_gaps and not may_be_short:
                self.may_be_short, rows = True, check(True)
            if rows is None or grid.height + n_skipped != len(rows.starts):
                return None
            if not (for_codes and (rows.has_zeros or any(_is_long(grid[str(i)]) for i in numbers))):
                if rows.has_empty_quotes:
                    grid = grid.with_columns(pl.col(pl.String).replace("", None))
                return grid, rows.starts[n_skipped:] - n_skipped, rows.n_lines - n_skipped
        self.numbers = {}  # a column is not the plain numbers that it seemed to be
        return self._regular(data, n_skipped) if numbers else None

    def _irregular(self, data: bytes, rest: io.BytesIO) -> _Parsed:
        lines, rows, starts = _lines(data), [], []
        spaced = not self.file.options.as_is
        records = _records(lines, self.separator, spaced, lambda: rest.readline() or self.read())
        start, strictly = 0, partial(csv.reader, delimiter=self.separator, strict=True)
        try:
            for end, cells, is_spaced in records:
                line = self.line + start
                if end > start + 1 or (cells and cells[-1].endswith(("\n", "\r"))):
                    # The lenient reader would take an unclosed quote as one long cell.
                    list(strictly(lines[start:end], skipinitialspace=is_spaced))
                    self._refuse_swallowed_rows(lines[start:end], line)
                if row := cells if len(cells) == self.width else self._fitted(cells, line):
                    rows.append(row)
                    starts.append(start)
                start = end
        except csv.Error as error:
            raise DataError(
                f"{self.file.name}, line {self.line + start}: a quote opens a cell and does "
                f'not close it ({error}); close it, and write a quote inside a cell as ""'
            ) from None
        grid = text_grid({index: [row[index] for row in rows] for index in self.chosen})
        return grid, np.array(starts, np.int64), start

    def _refuse_swallowed_rows(self, lines: Sequence[str], first: int) -> None:
        """Files of tabs or bars often have no quoting, and a cell may start with a quote."""
        are_rows = all(line.count(self.separator) == self.width - 1 for line in lines)
        if are_rows and len(lines) > 1 and self.width > 1 and self.separator not in ",;":
            raise DataError(
                f"{self.file.name}, line {first}: a quote opens a cell that runs to line "
                f"{first + len(lines) - 1}, but each of those lines looks like a row; put the cell "
                'in quotes, and write a quote inside it as ""'
            )

    def _fitted(self, cells: list[str], line: int) -> list[str] | None:
        """A row of another width made to fit, or None if it is not a row."""
        width = self.width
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
        self.n_ragged, self.first_ragged = self.n_ragged + 1, self.first_ragged or line
        return None if self.file.options.ragged == "skip" else (cells + [""] * width)[:width]


def _is_long(series: pl.Series) -> bool:
    """Such numbers may be codes, which only their spelling can show."""
    return any(abs(cast(float, end or 0)) > LONGEST for end in (series.min(), series.max()))


def _lines(data: bytes) -> list[str]:
    return io.StringIO(data.decode(), newline="").readlines()


def _records(
    lines: list[str], separator: str, spaced: bool, read: Callable[[], bytes] = bytes
) -> Iterator[tuple[int, list[str], bool]]:
    """For each record: the lines read so far, its cells, and whether spaces were skipped.

    A cell that runs past the lines gets more from `read`. If `spaced`, spaces may precede quotes.
    """
    at = 0

    def feed() -> Iterator[str]:
        nonlocal at
        while at < len(lines):
            at += 1
            yield lines[at - 1]
            if at == len(lines):
                lines.extend(_lines(read()))

    source, spaced_quote = feed(), re.compile(f'(^|{re.escape(separator)}) +"')
    plain, skipping = (
        csv.reader(source, delimiter=separator, skipinitialspace=s) for s in (False, True)
    )
    while at < len(lines):
        is_spaced = spaced and ' "' in lines[at] and spaced_quote.search(lines[at])
        cells = next(skipping if is_spaced else plain)
        yield at, cells, bool(is_spaced)


def _sample(lines: Sequence[str], separator: str, spaced: bool) -> list[Record]:
    records, start = [], 0
    with suppress(csv.Error):  # the rows are read again, and errors are reported then
        for end, cells, _ in _records(list(lines), separator, spaced):
            records.append(Record(start + 1, cells))
            start = end
    return records


def _separator_of(file: File, lines: Sequence[str]) -> str:
    """The one that gives the most lines the same number of cells."""

    def agreement(separator: str) -> tuple[int, int]:
        return usual_width([r for r in _sample(lines, separator, True) if len(r.cells) > 1])[::-1]

    usual = "\t" if file.format in ("tsv", "tab") else ","
    present = list(filter((usual + "".join(lines)).count, dict.fromkeys(usual + _SEPARATORS)))
    best = max(present, key=agreement) if len(present) > 1 else usual
    first = next((line for line in lines if line.strip()), "")
    is_rare = best not in first and 2 * agreement(best)[0] < sum(bool(s.strip()) for s in lines)
    return usual if is_rare else best
