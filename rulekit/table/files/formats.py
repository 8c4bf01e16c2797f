"""Read a file of any format, whole or in batches."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from rulekit.errors import DataError, suggestion
from rulekit.language.values import Kind
from rulekit.progress import log, progress
from rulekit.table.files.delimited import delimited_batches
from rulekit.table.files.header import SAMPLE_ROWS, Record, find_header
from rulekit.table.files.json_lines import json_cells
from rulekit.table.files.opening import File
from rulekit.table.files.sheet import Cells, Sheet, text_grid
from rulekit.table.files.spelling import Spelling
from rulekit.table.frames import Frame
from rulekit.table.libraries import PolarsFrame
from rulekit.table.options import ReadOptions
from rulekit.table.screening import counted
from rulekit.table.wanted import Wanted

PARQUET = ("parquet", "pq")
PARQUET_BATCH_ROWS, PARQUET_BATCH_CELLS = 1_000_000, 10_000_000
# Past these, a file is left to DuckDB for learning.
LARGE_CELLS, LARGE_TEXT_BYTES, LARGE_COMPRESSED_BYTES = 100_000_000, 500_000_000, 100_000_000

_ARFF_DATE = re.compile(r"(?im)^(\s*@attribute\s+(?:'[^']*'|\"[^\"]*\"|\S+)\s+)date\b.*$")


def read_file(path: str, options: ReadOptions, wanted: Wanted) -> Frame:
    file = File(path, options)
    if is_parquet(file):
        with refusing(file, "Parquet"):
            return PolarsFrame(_projected(file, wanted).collect(), file.name)
    first, *rest = cell_batches(file)
    if rest:
        grid = pl.concat([batch.grid for batch in (first, *rest)])
        first = first._replace(grid=grid, lines=np.concatenate([b.lines for b in (first, *rest)]))
    return Sheet(first, Spelling(file))


def file_batches(path: str, options: ReadOptions, wanted: Wanted) -> Iterator[Frame]:
    """The rows in order, in at least one frame. Only the `wanted` columns are sure to be there."""
    file = File(path, options)
    if is_parquet(file):
        yield from _parquet_batches(file, wanted)
        return
    spelling = Spelling(file)
    size = Path(path).stat().st_size if Path(path).is_file() and not file.compression else None
    with progress(f"Reading {file.name}", size) as advance:
        for cells in cell_batches(file):
            yield Sheet(cells, spelling)
            advance(cells.size)


def is_large(file: File) -> bool:
    if file.path == "-" or file.format in _WHOLE_FILE_READERS:
        return False
    if is_parquet(file) and not file.compression and _can_seek(file):
        with refusing(file, "Parquet"):
            scan = _scan_parquet(file)
            return _height(scan) * len(scan.collect_schema()) > LARGE_CELLS
    limit = LARGE_COMPRESSED_BYTES if file.compression else LARGE_TEXT_BYTES
    return Path(file.path).is_file() and Path(file.path).stat().st_size > limit


def _parquet_batches(file: File, wanted: Wanted) -> Iterator[Frame]:
    with refusing(file, "Parquet"):
        scan = _projected(file, wanted)
        n_rows, width = _height(scan), len(scan.collect_schema())
        step = min(PARQUET_BATCH_ROWS, max(1000, PARQUET_BATCH_CELLS // width))
        with progress(f"Reading {file.name}", n_rows) as advance:
            for start in range(0, max(1, n_rows), step):
                batch = scan.slice(start, step).collect()
                yield PolarsFrame(batch, file.name, start + 1)
                advance(batch.height)


def _projected(file: File, wanted: Wanted) -> pl.LazyFrame:
    scan = _scan_parquet(file)
    if wanted.only is None:
        return scan
    heading = PolarsFrame(pl.DataFrame(schema=scan.collect_schema()), file.name)
    return scan.select(pl.nth(wanted.positions(heading) or [0]))


def _height(scan: pl.LazyFrame) -> int:
    return int(scan.select(pl.len()).collect().item())


def _can_seek(file: File) -> bool:
    return Path(file.path).is_file() or Path(file.path).is_dir()


def cell_batches(file: File) -> Iterator[Cells]:
    if file.format in _WHOLE_FILE_READERS:
        return iter([_WHOLE_FILE_READERS[file.format](file)])
    return delimited_batches(file)


def is_parquet(file: File) -> bool:
    return file.format in PARQUET or (Path(file.path).is_dir() and bool(parquet_parts(file)))


def parquet_parts(file: File) -> list[str]:
    """The file itself or, for a folder, the Parquet files under it."""
    path = Path(file.path).absolute()
    return [str(part) for part in sorted(path.rglob("*.parquet"))] if path.is_dir() else [str(path)]


def _scan_parquet(file: File) -> pl.LazyFrame:
    if Path(file.path).is_dir():
        return pl.scan_parquet(parquet_parts(file), glob=False, hive_partitioning=True)
    if file.compression or not _can_seek(file):
        return pl.scan_parquet(io.BytesIO(file.content()))
    return pl.scan_parquet(parquet_parts(file), glob=False)


@contextmanager
def refusing(file: File, format_name: str, *errors: type[BaseException]) -> Iterator[None]:
    """Report a library's complaint about a file as bad input."""
    errors += (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
    try:
        yield
    except errors as error:
        cause = str(error).strip().partition("\n")[0]
        raise DataError(
            f"{file.name} cannot be read as {format_name}: {cause} (--format names another format)"
        ) from error


def _workbook(file: File) -> Cells:
    import fastexcel

    with refusing(file, "a workbook", fastexcel.FastExcelError):
        book = fastexcel.read_excel(file.content())
        name = file.options.sheet or book.sheet_names[0]
        if name not in book.sheet_names:
            hint = suggestion(name, book.sheet_names) or f"; it has {', '.join(book.sheet_names)}"
            raise DataError(f'{file.name} has no sheet "{name}"{hint}')
        if len(book.sheet_names) > 1 and not file.options.sheet:
            log.warning(f'{file.name}: read the first sheet, "{name}" (--sheet names another)')
        texts, numbers = (
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
            for dtype in ("string", "float")
        )
    grid = pl.DataFrame([_as_typed(*pair) for pair in zip(texts, numbers)])
    head = grid.head(SAMPLE_ROWS + (file.options.header_line or 0)).fill_null("").rows()
    header = find_header(file, [Record(line, row) for line, row in enumerate(head, 1)])
    body = grid[header.n_records :, : len(header.names)].select(pl.all().replace("", None))
    filled = body.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    lines = filled.arg_true().to_numpy() + header.n_records + 1
    if n_empty := body.height - len(lines):
        log.warning(f"{file.name}: left out {counted(n_empty, 'empty row')}")
    return Cells(header.names, body.filter(filled), lines, "row")


def _as_typed(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """As text, fastexcel rounds a number to nine decimals, and gives a bare time a day."""
    texts = texts.str.replace(r"^1899-12-31 (\d\d:\d\d:\d\d)", "${1}")
    rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, texts)


def _arff(file: File) -> Cells:
    import arff

    with file.text() as stream:
        # The library lacks dates. As strings, they are typed like those of any other file.
        content = _ARFF_DATE.sub(r"\1string", "\n".join(stream.read().splitlines()))
    with refusing(file, "ARFF", ValueError):
        try:
            table = arff.loads(content)
        except arff.ArffException as error:  # whose `str` fails if the bad line holds a % sign
            raise ValueError((error.message or "%d").replace("%d", str(error.line))) from None
    names = [name for name, _ in table["attributes"]]
    kinds = {
        index: Kind.TEXT if isinstance(declared, list) else Kind.NUMBER
        for index, (_, declared) in enumerate(table["attributes"])
        if declared != "STRING"
    }
    rows = [[None if cell is None else str(cell) for cell in row] for row in table["data"]]
    grid = text_grid(rows, len(names))
    return Cells(names, grid, np.arange(1, len(rows) + 1), "data row", kinds=kinds)


def _unsupported(file: File) -> Cells:
    raise DataError(
        f"{file.name}: cannot read .{file.format} files; unpack it into standard input, "
        "or save it as CSV, Parquet, JSON Lines, xlsx or ARFF"
    )


_WHOLE_FILE_READERS: dict[str, Callable[[File], Cells]] = {
    **dict.fromkeys(("jsonl", "ndjson", "json"), json_cells),
    **dict.fromkeys(("xlsx", "xlsm", "xls", "ods"), _workbook),
    **dict.fromkeys(("zst", "7z", "rar", "tar", "tgz"), _unsupported),
    "arff": _arff,
}
