"""Write batches of results in the format that the file's name asks for."""

import bz2
import gzip
import io
import lzma
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import polars as pl

from rulekit.errors import DataError, SettingError
from rulekit.files import replacing
from rulekit.table.files.opening import File
from rulekit.table.options import DEFAULT_OPTIONS

XLSX_ROWS, XLSX_COLUMNS, XLSX_CHARACTERS = 1_048_575, 16_384, 32_767

Batches = Iterable[pl.DataFrame]

_COMPRESSORS: dict[str, Any] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open}
_READ_ONLY = ("arff", "xls", "xlsm", "ods", "zst", "json")


def write_batches(batches: Batches, path: str | None) -> None:
    """A file appears whole or not at all. Standard output takes CSV."""
    file = File(path or "-", DEFAULT_OPTIONS)
    if file.format in _READ_ONLY or file.compression == "zip":
        raise SettingError(
            f"{path}: cannot write this format; end the name in .csv, .tsv, .jsonl, .parquet or "
            ".xlsx, and add .gz to compress it"
        )
    with ExitStack() as stack:
        stream = (
            sys.stdout.buffer if file.path == "-" else stack.enter_context(replacing(file.path))
        )
        if file.compression:
            stream = stack.enter_context(_COMPRESSORS[file.compression](stream, "wb"))
        try:
            _WRITERS.get(file.format, _csv)(batches, stream)
        except pl.exceptions.PolarsError as error:
            cause = str(error).partition("\n")[0]
            raise DataError(f"{path or 'standard output'}: cannot write: {cause}") from error
        stream.flush()


def _csv(batches: Batches, stream: IO[bytes], separator: str = ",") -> None:
    for number, batch in enumerate(batches):
        stream.write(batch.write_csv(include_header=not number, separator=separator).encode())


def _json_lines(batches: Batches, stream: IO[bytes]) -> None:
    for batch in batches:
        stream.write(batch.write_ndjson().encode())


def _parquet(batches: Batches, stream: IO[bytes]) -> None:
    # polars cannot append to a Parquet file, but it can stream several files into one.
    with tempfile.TemporaryDirectory(prefix="rulekit-") as folder:
        parts, shapes = [], []
        for number, batch in enumerate(batches):
            parts.append(Path(folder, f"{number}.parquet"))
            shapes.append(batch.clear())
            batch.write_parquet(parts[-1], compression="lz4", statistics=False)
        schema = pl.concat(shapes, how="vertical_relaxed").schema
        for part, shape in zip(parts, shapes):
            if shape.schema != schema:  # a database's column may be all NULL in one batch
                pl.read_parquet(part.read_bytes()).cast(schema).write_parquet(part)
        pl.scan_parquet(parts, glob=False).sink_parquet(stream)


def _workbook(batches: Batches, stream: IO[bytes]) -> None:
    import xlsxwriter

    table = _fitting_a_sheet(batches)
    content = io.BytesIO()
    settings = {"in_memory": True, "default_date_format": "yyyy-mm-dd", "remove_timezone": True}
    with xlsxwriter.Workbook(content, settings) as book:
        sheet = book.add_worksheet("predictions")
        sheet.freeze_panes(1, 0)
        for column, series in enumerate(table):
            for row, cell in enumerate([series.name, *_sheet_cells(series)]):
                _write_cell(sheet, row, column, cell)
    stream.write(content.getbuffer())


def _fitting_a_sheet(batches: Batches) -> pl.DataFrame:
    held, n_rows = [], 0
    for batch in batches:
        held.append(batch)
        n_rows += batch.height
        if n_rows > XLSX_ROWS or batch.width > XLSX_COLUMNS:
            raise DataError(
                f"a sheet holds {XLSX_ROWS:,} rows of {XLSX_COLUMNS:,} columns, and the result "
                "has more; write CSV or Parquet"
            )
    return pl.concat(held, how="vertical_relaxed")


def _sheet_cells(series: pl.Series) -> list[Any]:
    """What a sheet cannot hold exactly as a number goes in as text."""
    cells = series.to_list()
    if series.dtype.is_integer():
        return [str(cell) if cell and abs(cell) >= 10**15 else cell for cell in cells]
    if series.dtype.is_float():
        return [cell if cell is None or cell - cell == 0 else str(cell) for cell in cells]
    if series.dtype.is_nested() or series.dtype == pl.Binary:
        return [None if cell is None else str(cell) for cell in cells]
    return cells


def _write_cell(sheet: Any, row: int, column: int, cell: Any) -> None:
    """Text is never taken for a formula, a link or markup."""
    if not isinstance(cell, str):
        sheet.write(row, column, cell)
    elif len(cell) > XLSX_CHARACTERS:
        raise DataError(f"a sheet's cell holds {XLSX_CHARACTERS:,} characters; write CSV instead")
    elif cell.startswith("<r>"):  # xlsxwriter would copy this into its XML unescaped
        sheet.write_rich_string(row, column, cell[0], cell[1], cell[2:])
    else:
        sheet.write_string(row, column, cell)


_WRITERS: dict[str, Callable[[Batches, IO[bytes]], None]] = {
    "tsv": lambda batches, stream: _csv(batches, stream, "\t"),
    "jsonl": _json_lines,
    "ndjson": _json_lines,
    "parquet": _parquet,
    "pq": _parquet,
    "xlsx": _workbook,
}
