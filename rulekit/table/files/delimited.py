"""CSV and its kin as batches of text cells, and the search for a header.

The standard library's reader defines what a file holds. polars, which pads short rows in silence
and names no lines, stands in for it on each chunk that is shown to be regular.
"""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from mmap import mmap
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from rulekit.errors import DataError
from rulekit.language.values import Kind
from rulekit.progress import log
from rulekit.table.files.notation import LONGEST, MARKS, proves_a_point
from rulekit.table.files.opening import Cells, File, joined, text_grid
from rulekit.table.files.regular import regular_rows
from rulekit.table.frames import Heading, Wanted, default_names
from rulekit.threads import in_parallel
from rulekit.wording import counted, folded, quoted

BATCH_CHARACTERS = 4_000_000
MAX_CELL_CHARACTERS = 16_000_000
SAMPLE_ROWS = 100

_HEADER_ROWS = 20
_SEPARATORS = ",;\t|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n?')
_DATA_LIKE = re.compile(r"\s*[-+]?\d[\d.,/: -]*")
_PLAIN = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_UNIT = re.compile(r"(?!\W*(\d|inf))(.*)", re.IGNORECASE)
_ZERO_FIRST = re.compile("(^| )0[0-9]")

# A chunk's rows, the line on which each starts, counted from 0, and the number of its lines.
_Parsed = tuple[pl.DataFrame, np.ndarray, int]
_Types = dict[int, type[pl.DataType]]  # by position


class Record(NamedTuple):
    line: int  # where it starts, counted from 1
    cells: Sequence[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, map(str.strip, self.cells)))

    @property
    def extent(self) -> int:
        """How many cells there are, up to the last that holds something."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1].strip()), 0)


class Header(NamedTuple):
    names: list[str]
    n_records: int  # how many records come before the data
    width: int  # a row may have this many cells, if those past the names are empty


def delimited_batches(file: File, wanted: Wanted, whole: bool) -> Iterator[Cells]:
    """Yield at least one batch, which may have no rows."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    with file.chunks() as read:
        yield from _Reader(file, read, wanted).batches(whole)


class _Reader:
    def __init__(self, file: File, read: Callable[[int], bytes], wanted: Wanted) -> None:
        self.file, self.read = file, read
        n_sampled = SAMPLE_ROWS + (file.options.header_line or 0)
        lines = _lines(b"".join(read(0) for _ in range(n_sampled)).removeprefix(codecs.BOM_UTF8))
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
        self.is_provisional = wanted.provisional
        self.numbers = self._plain_columns(wanted, heading, rest)
        self.line = rest[0].line if rest else len(head) + 1  # the next one to be read
        self.waiting = "".join(lines[self.line - 1 :]).encode()
        self.n_ragged = self.first_ragged = 0

    def batches(self, whole: bool) -> Iterator[Cells]:
        grid, lines = self._grid([]), np.zeros(0, np.int64)
        filled_until = 0  # the last line that holds more than separators
        for data, (more, starts, n_lines), is_last in self._chunks(whole):
            first_line, self.line = self.line, self.line + n_lines
            starts += first_line
            grid, lines = joined([grid, more]), np.append(lines, starts) if len(lines) else starts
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
        # polars is quickest on a file that it can map, so first try that as one chunk.
        mapped = whole and self.line == 2 and self.file.mapped()
        if mapped and (parsed := self._regular(mapped, n_skipped=1)):
            yield mapped, parsed, True
            return
        if self.learns and not self.is_provisional:  # a later chunk may make any column text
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

    def _plain_columns(self, wanted: Wanted, heading: Heading, records: Sequence[Record]) -> _Types:
        """The columns that polars may parse, because their spelling can tell the plan no more."""
        options = self.file.options
        found: _Types = {}
        if options.as_is or options.missing or options.decimal == ",":
            return {}
        as_text = heading.positions(wanted.required) | set(map(heading.find, wanted.optional))
        rows = [record.cells for record in records if len(record.cells) == self.width]
        kinds = wanted.kinds(heading) if wanted.only else {}
        if self.learns and not any(_ZERO_FIRST.search(cell) for row in rows for cell in row):
            as_text |= heading.positions(options.types)
            kinds = dict.fromkeys(self.chosen, Kind.NUMBER)
        for index, kind in kinds.items():
            cells = [row[index] for row in rows if row[index]]
            if kind is Kind.NUMBER and index not in as_text and all(map(_PLAIN.fullmatch, cells)):
                if "." not in "".join(cells):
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
        numbers, source = (
            self.numbers,
            Path(self.file.path).absolute() if n_skipped else bytes(data),
        )
        if (grid := self._polars_grid(source, n_skipped, numbers)) is None:
            return None
        may_be_short, for_zeros = grid[:, -1].has_nulls(), bool(numbers) and self.learns
        rows = regular_rows(data, self.separator, self.width, may_be_short, for_zeros)
        if rows is None or grid.height + n_skipped != len(rows.starts):
            return None
        if for_zeros and (rows.has_zeros or _has_long_numbers(grid)):
            self.numbers = {}
            return self._regular(data, n_skipped)
        if rows.has_empty_quotes:
            grid = grid.with_columns(pl.col(pl.String).replace("", None))
        return grid, rows.starts[n_skipped:] - n_skipped, rows.n_lines - n_skipped

    def _polars_grid(self, source: Path | bytes, skip: int, numbers: _Types) -> pl.DataFrame | None:
        """The chosen columns. All are text if one is not the numbers that it seemed to be."""
        schema = {str(index): numbers.get(index, pl.String) for index in range(self.width)}
        read = partial(pl.read_csv, has_header=False, separator=self.separator, glob=False)
        with suppress(pl.exceptions.PolarsError):
            return read(source, schema=schema, columns=self.chosen, skip_lines=skip)
        self.numbers = {}
        return self._polars_grid(source, skip, {}) if numbers else None

    def _irregular(self, data: bytes, rest: io.BytesIO) -> _Parsed:
        lines, rows, starts = _lines(data), [], []
        spaced = not self.file.options.as_is
        records = _records(lines, self.separator, spaced, lambda: rest.readline() or self.read(0))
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
        return self._grid(rows), np.array(starts, np.int64), start

    def _grid(self, rows: Sequence[Sequence[str]]) -> pl.DataFrame:
        return text_grid({index: [row[index] for row in rows] for index in self.chosen})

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


def _has_long_numbers(grid: pl.DataFrame) -> bool:
    """Such numbers may be codes, which only their spelling can show."""
    numbers = [series for series in grid if series.dtype.is_numeric()]
    ends = in_parallel(lambda series: (series.min() or 0, series.max() or 0), numbers)
    return bool((np.abs(np.array(ends, np.float64)) > LONGEST).any())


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
        records = [r for r in _sample(lines, separator, True) if len(r.cells) > 1]
        width, n_agreeing = usual_width(records)
        return n_agreeing, width

    usual = "\t" if file.format in ("tsv", "tab") else ","
    best = max(
        (s for s in dict.fromkeys(usual + _SEPARATORS) if s in usual + "".join(lines)),
        key=agreement,
    )
    first = next((line for line in lines if line.strip()), "")
    is_rare = best not in first and 2 * agreement(best)[0] < sum(bool(s.strip()) for s in lines)
    return usual if is_rare else best


def usual_width(records: Sequence[Record]) -> tuple[int, int]:
    """The number of cells that most records have, and how many have it."""
    widths = Counter(len(record.cells) for record in records if record.filled)
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def find_header(file: File, records: Sequence[Record], wanted: Wanted) -> Header:
    """The header among the first rows of a delimited file or a sheet."""
    width, _ = usual_width(records)
    asked = file.options.header_line
    if not width:
        raise DataError(f"{file.name} is empty")
    if asked == 0:
        return Header(default_names(width), 0, width)
    if asked is None:
        at = _header_at(file, records, width, wanted)
    else:
        at = next((i for i, record in enumerate(records) if record.line == asked), -1)
        if at < 0 or not records[at].filled:
            raise DataError(f"{file.name} has no header on line {asked}; check --header-line")
    header, data = records[at], records[at + 1 :]
    extent = min(len(header.cells), max(record.extent for record in (header, *data)))
    cells = [cell if file.options.as_is else cell.strip() for cell in header.cells[:extent]]
    names = [cell or f"column {number}" for number, cell in enumerate(cells, 1)]
    # Never when scoring, where columns that no rule uses would decide whether a row is scored.
    may_skip = not (file.options.as_is or wanted.inputs)
    if has_units := may_skip and _starts_with_units(data, file.options.missing):
        units = " ".join(filter(None, map(str.strip, data[0].cells)))
        log.warning(
            f"{file.name}: skipped line {data[0].line}, {quoted(units)}, as the units of the "
            "columns (--as-is or --missing reads it as a row)"
        )
    return Header(names, at + 1 + has_units, max(len(header.cells), usual_width(data)[0]))


def _starts_with_units(records: Sequence[Record], marks: Sequence[object]) -> bool:
    """Whether the first record has words, not all alike, where the others have numbers."""
    if len(records) < 4 or any(map(_DATA_LIKE.fullmatch, records[0].cells)):
        return False
    rows = [record.cells for record in records[1:] if len(record.cells) == len(records[0].cells)]
    gaps, units = {*MARKS, *(str(mark).lower() for mark in marks)}, set()
    for first, *cells in zip(records[0].cells, *rows):
        if first.strip().lower() in gaps:
            continue
        filled = [cell for cell in cells if cell.strip().lower() not in gaps]
        if len(filled) >= 3 and all(map(_DATA_LIKE.fullmatch, filled)) and _UNIT.fullmatch(first):
            units.add(first.strip().lower())
        elif first in cells:  # as a row's value would be
            return False
    return len(units) > 1


def _header_at(file: File, records: Sequence[Record], width: int, wanted: Wanted) -> int:
    """The line that names the most wanted columns or, failing that, the first below any titles."""
    filled = [i for i, record in enumerate(records) if record.filled]
    width = min(width, max(record.extent for record in records))
    at = next((i for i in filled if _spans(records[i], width)), filled[0])
    if not (
        _holds_names(records[at])
        and all(_is_title(records, i, at, width) for i in filled if i < at)
    ):
        at = filled[0]
    inputs = (file.options.columns.get(name, name) for name in wanted.used)
    names = set(map(folded, [*inputs, *wanted.required]))
    if not names.issubset(map(folded, records[at].cells)):
        rivals = [i for i in filled[:_HEADER_ROWS] if _spans(records[i], width)]
        rivals = [at, *(i for i in rivals if _holds_names(records[i]))]
        at = max(rivals, key=lambda i: len(names.intersection(map(folded, records[i].cells))))
    first = records[filled[0]]
    if at != filled[0]:
        title = " ".join(cell for cell in first.cells if cell.strip())
        log.warning(
            f"{file.name}: took line {records[at].line} as the header, and skipped what is above "
            f"it, from {quoted(title)} (--header-line names another line)"
        )
    elif 2 * sum(bool(_DATA_LIKE.fullmatch(cell)) for cell in first.cells) > len(first.cells):
        log.warning(
            f"{file.name}: line {first.line} looks like data, but was taken as the header "
            "(--header-line 0 says that there is none)"
        )
    return at


def _spans(record: Record, width: int) -> bool:
    """The first column alone may lack a name: data frames write their index so."""
    is_index = not record.cells[0].strip() and record.filled == width - 1
    is_comment = record.cells[0].startswith("# ") and len(record.cells) != width
    return record.extent >= width and (record.filled > width / 2 or is_index) and not is_comment


def _holds_names(record: Record) -> bool:
    return 4 * sum(bool(_DATA_LIKE.fullmatch(cell)) for cell in record.cells) < record.filled


def _is_title(records: Sequence[Record], index: int, header: int, width: int) -> bool:
    record = records[index]
    set_apart = any(not below.filled for below in records[index:header])
    return record.filled <= width / 2 or set_apart or record.cells[0].startswith("#")
