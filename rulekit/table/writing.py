"""Write batches of results in the format that the file's name asks for.

A copied column keeps its values, and becomes text where the format cannot hold them.
"""

import datetime
import io
import json
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import IO, Any

import polars as pl

from rulekit.errors import DataError, SettingError
from rulekit.files import is_stream, replacing
from rulekit.progress import log
from rulekit.table.data import Cell
from rulekit.table.files.opening import COMPRESSORS, File
from rulekit.table.options import DEFAULT_OPTIONS
from rulekit.table.results import FORMULA

XLSX_ROWS, XLSX_COLUMNS, XLSX_CHARACTERS, XLSX_DIGITS = 1_048_575, 16_384, 32_767, 15

Batches = Iterable[pl.DataFrame]
Sheets = Callable[[], Mapping[str, pl.DataFrame]]

# The type of a column whose cells are of several types, or nested: each is held as JSON.
_MIXED = pl.Struct({"as JSON": pl.String})
_HELD = (str, float, bool, datetime.date, datetime.datetime, datetime.time)
_DECIMAL_DIGITS = 38
_FIRST_SHEET_DAY = "1900-03-01"  # spreadsheets disagree about the days before
_SHEET_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
}


def result_format(path: str | None) -> str:
    """The format that a name asks for. Standard output and other pipes take CSV."""
    file = File(path or "-", DEFAULT_OPTIONS)
    if file.compression != "zip" and (file.format in _WRITERS or is_stream(file.path)):
        return file.format if file.format in _WRITERS else "csv"
    raise SettingError(
        f"{path}: cannot write this format; end the name in .csv, .tsv, .jsonl, .parquet or "
        ".xlsx, and add .gz to compress it"
    )


def write_batches(
    batches: Batches, path: str | None, sheets: Sheets = dict, title: str = "predictions"
) -> None:
    """A file appears whole or not at all. A workbook has the sheet `title`, and then `sheets`."""
    file, write = File(path or "-", DEFAULT_OPTIONS), _WRITERS[result_format(path)]
    if write is _workbook:
        write = partial(_workbook, title=title, more=sheets)
    with ExitStack() as stack:
        is_piped = file.path == "-"
        stream = sys.stdout.buffer if is_piped else stack.enter_context(replacing(file.path))
        if file.compression:
            stream = stack.enter_context(COMPRESSORS[file.compression](stream, "wb"))
        try:
            write(batches, stream)
        except pl.exceptions.PolarsError as error:
            cause = str(error).partition("\n")[0]
            raise DataError(f"{path or 'standard output'}: cannot write: {cause}") from error
        stream.flush()


def kept_series(cells: Sequence[Any]) -> pl.Series:
    """Python values, as from a database or JSON, as a column of a result."""
    present = [cell for cell in cells if cell is not None]
    types = set(map(type, present))
    if types == {Decimal} and all(map(Decimal.is_finite, present)):
        shapes = {(len(digits), int(power)) for _, digits, power in map(Decimal.as_tuple, present)}
        whole = max(max(n + power, 0) for n, power in shapes)
        is_held = whole + max(max(-power, 0) for _, power in shapes) <= _DECIMAL_DIGITS
    elif int in types and types <= {int, float}:
        limit = 2**53 if float in types else 2**63
        is_held = all(abs(cell) < limit for cell in present if type(cell) is int)
    else:
        is_held = len(types) <= 1 and types.issubset(_HELD)
    return pl.Series(cells, strict=False) if is_held else _mixed(cells)


def stacked(batches: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """One below the other. A database's column may have another type in each."""
    if len({tuple(batch.dtypes) for batch in batches}) > 1:
        batches = [pl.DataFrame(map(_flat, batch)) for batch in batches]
    return pl.concat(batches, how="vertical_relaxed")


def _mixed(cells: Iterable[object]) -> pl.Series:
    texts = [None if cell is None else _json(cell) for cell in cells]
    return pl.DataFrame({"as JSON": pl.Series(texts, dtype=pl.String)}).to_struct()


def _json(cell: object) -> str:
    if isinstance(cell, Decimal | float):
        if not Decimal(cell).is_finite():
            return f'"{cell}"'
        return f"{cell:f}" if isinstance(cell, Decimal) else repr(cell)
    return json.dumps(
        cell, ensure_ascii=False, default=lambda c: c.hex() if type(c) is bytes else str(c)
    )


def _flat(series: pl.Series) -> pl.Series:
    """The column as it is or, if its type is not one that every format has, as text."""
    if series.dtype == pl.Binary:
        return series.bin.encode("hex")
    if series.dtype == _MIXED:
        cells = series.struct.unnest().to_series().to_list()
    elif series.dtype.is_nested() or series.dtype == pl.Duration:
        cells = [None if cell is None else _json(cell) for cell in series.to_list()]
    else:
        return series
    texts = [json.loads(cell) if cell and cell[0] == '"' else cell for cell in cells]
    return pl.Series(series.name, texts, pl.String)


def _csv(batches: Batches, stream: IO[bytes], separator: str = ",") -> None:
    is_changed = False
    for number, batch in enumerate(batches):
        content = io.BytesIO()
        gap = '""' if batch.width == 1 else ""  # readers skip a blank line
        flat = pl.DataFrame(map(_flat, batch))
        safe = pl.DataFrame(map(_inert, flat, _inert(pl.Series(flat.columns))))
        safe.write_csv(content, include_header=not number, separator=separator, null_value=gap)
        stream.write(content.getbuffer())
        is_changed = is_changed or not safe.equals(flat)
    if is_changed:
        log.warning(
            "text that a spreadsheet would run as a formula now starts with '; "
            "xlsx, Parquet and JSON lines keep it as it is"
        )


def _inert(series: pl.Series, name: str = "") -> pl.Series:
    if series.dtype in (pl.String, pl.Categorical, pl.Enum):
        texts = series.cast(pl.String)
        if (runs := texts.str.contains(FORMULA)).any():
            series = pl.select(pl.when(runs).then("'" + texts).otherwise(texts)).to_series()
    return series.alias(name)


def _json_lines(batches: Batches, stream: IO[bytes]) -> None:
    for batch in batches:
        lines = "{" + pl.concat_str(map(_json_member, batch), separator=",") + "}\n"
        stream.write(pl.select(lines.str.join()).item().encode())


def _json_member(series: pl.Series) -> pl.Series:
    """`"name":value` for each cell."""
    name = json.dumps(series.name, ensure_ascii=False)
    if series.dtype.is_float() and series.is_infinite().any():
        series = _mixed(series)
    if series.dtype == _MIXED or series.dtype == pl.Decimal:
        texts = series.struct.unnest().to_series() if series.dtype == _MIXED else series.cast(str)
        return f"{name}:" + texts.fill_null("null")
    single = (_flat(series) if series.dtype == pl.Binary else series).to_frame().to_struct()
    return single.struct.json_encode().str.strip_prefix("{").str.strip_suffix("}")


def _parquet(batches: Batches, stream: IO[bytes]) -> None:
    # polars cannot append to a Parquet file, but it can stream several files into one.
    with tempfile.TemporaryDirectory(prefix="rulekit-") as folder:
        parts, shapes = [], []
        for number, given in enumerate(batches):
            batch = pl.DataFrame(_flat(s) if s.dtype == _MIXED else s for s in given)
            parts.append(Path(folder, f"{number}.parquet"))
            shapes.append(batch.clear())
            batch.write_parquet(parts[-1], compression="lz4", statistics=False)
        schema = pl.concat(shapes, how="vertical_relaxed").schema
        for part, shape in zip(parts, shapes):
            if shape.schema != schema:  # a database's column may be all NULL in one batch
                pl.read_parquet(part.read_bytes()).cast(schema).write_parquet(part)
        pl.scan_parquet(parts, glob=False).sink_parquet(stream)


def _workbook(batches: Batches, stream: IO[bytes], title: str = "", more: Sheets = dict) -> None:
    import xlsxwriter

    held, n_rows = [], 0
    for batch in batches:
        held.append(batch)
        if (n_rows := n_rows + batch.height) > XLSX_ROWS or batch.width > XLSX_COLUMNS:
            raise DataError(
                f"a sheet holds {XLSX_ROWS:,} rows of {XLSX_COLUMNS:,} columns, and the result "
                "has more; write CSV or Parquet"
            )
    sheets = {title: held} | {name: [table.head(XLSX_ROWS)] for name, table in more().items()}
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        formats = {t: book.add_format({"num_format": f}) for t, f in _SHEET_FORMATS.items()}
        for name, parts in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.freeze_panes(1, 0)
            for column, heading in enumerate(parts[0].columns):
                cells = [heading, *(cell for part in parts for cell in _sheet_cells(part[heading]))]
                width = max(len(str(cell)) for cell in cells[:100] if cell is not None)
                sheet.set_column(column, column, min(width + 2, 80))
                for row, cell in enumerate(cells):
                    _write_cell(sheet, row, column, cell, formats.get(type(cell)))
    stream.write(content.getbuffer())


def _sheet_cells(series: pl.Series) -> list[object]:
    """What a sheet cannot hold exactly goes in as text."""
    dtype = series.dtype
    if dtype == _MIXED:
        texts = series.struct.unnest().to_series()
        cells = [t and (t if t[0] in "[{" else json.loads(t, parse_float=Decimal)) for t in texts]
    elif dtype in (pl.Date, pl.Datetime, pl.Time):
        texts = series.dt.to_string("iso")
        # Years of four digits, no zone, and nothing finer than a millisecond.
        is_held = texts.str.contains(r"^(\d{4}-\d\d-\d\d)? ?(\d\d:\d\d:\d\d(\.\d{3}0*)?)?$")
        is_held &= (texts >= _FIRST_SHEET_DAY) | (dtype == pl.Time)
        held = pl.select(pl.when(is_held).then(series)).to_series()
        cells = [text if cell is None else cell for cell, text in zip(held, texts)]
    else:
        cells = _flat(series).to_list()
    return [_sheet_number(cell) if type(cell) in (int, float, Decimal) else cell for cell in cells]


def _sheet_number(number: float | Decimal) -> Cell:
    if type(number) is float:
        return number if number - number == 0 else str(number)
    text = f"{Decimal(number):f}"
    digits = text.rstrip("0") if "." in text else text
    return text if len(digits.replace(".", "").lstrip("-0")) > XLSX_DIGITS else number


def _write_cell(sheet: Any, row: int, column: int, cell: object, style: object) -> None:
    """Text is never taken for a formula, a link or markup."""
    if not isinstance(cell, str):
        sheet.write(row, column, cell, style)
    elif len(cell) > XLSX_CHARACTERS:
        raise DataError(f"a sheet's cell holds {XLSX_CHARACTERS:,} characters; write CSV instead")
    elif cell.startswith("<r>"):  # xlsxwriter would copy this into its XML unescaped
        sheet.write_rich_string(row, column, cell[0], cell[1], cell[2:])
    else:
        sheet.write_string(row, column, cell)


_WRITERS: dict[str, Callable[[Batches, IO[bytes]], None]] = {
    **dict.fromkeys(("", "csv", "txt"), _csv),
    **dict.fromkeys(("tsv", "tab"), partial(_csv, separator="\t")),
    **dict.fromkeys(("jsonl", "ndjson"), _json_lines),
    **dict.fromkeys(("parquet", "pq"), _parquet),
    "xlsx": _workbook,
}
