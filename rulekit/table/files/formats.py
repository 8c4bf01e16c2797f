"""The sources of files other than CSV: Parquet, workbooks, JSON and ARFF."""

import io
import json
import re
import uuid
import zipfile
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, cast
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import polars as pl

from rulekit.errors import DataError, suggestion
from rulekit.language.values import Kind
from rulekit.progress import log, progress
from rulekit.table.files.delimited import SAMPLE_ROWS, Record, delimited_batches, find_header
from rulekit.table.files.notation import CODE
from rulekit.table.files.opening import Cells, File, refusing, text_grid
from rulekit.table.files.statistical import STATISTICS, StatisticsFile
from rulekit.table.frames import Frame, Heading, Wanted
from rulekit.table.libraries import PolarsFrame
from rulekit.table.writing import kept_series
from rulekit.wording import counted

Json = str | float | Decimal | list["Json"] | dict[str, "Json"] | None
ColumnType = pl.DataType | type[pl.DataType]

PARQUET_BATCH_ROWS, PARQUET_BATCH_CELLS = 500_000, 10_000_000
# Past these, a file is left to DuckDB for learning.
LARGE_CELLS, LARGE_TEXT_BYTES, LARGE_COMPRESSED_BYTES = 100_000_000, 500_000_000, 100_000_000

# Formats that keep Parquet files which are no longer, or not yet, part of the table.
_LOGGED = {
    "_delta_log": "a Delta Lake table",
    "metadata/*.metadata.json": "an Iceberg table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a Spark stream",
}
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_PARTITION_TYPES: dict[Kind, dict[str, ColumnType]] = {
    Kind.NUMBER: {r"^-?[0-9]+$": pl.Int64, r"^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$": pl.Float64},
    Kind.BOOLEAN: {"^(?i:true|false)$": pl.Boolean, "^[01]$": pl.Int64},
    Kind.DATE: {r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$": pl.Date},
}
_ARFF_NAME = r"(?im)^(\s*@attribute\s+(?:'[^']*'|\"[^\"]*\"|\S+)\s+)"
_UNSAVED = "="
# An error, or the end of a formula that no value follows.
_ODD_CELL = re.compile(rb't="e"|(?:</(?:\w+:)?f>|<(?:\w+:)?f\b[^>]*/>)(?!<(?:\w+:)?v>[^<])')


def cell_batches(file: File, wanted: Wanted, whole: bool) -> Generator[Cells, None, None]:
    """The cells of a file that people may have typed, in at least one batch."""
    if file.format in _WHOLE_FILE_READERS:
        yield _WHOLE_FILE_READERS[file.format](file, wanted)
    else:
        yield from delimited_batches(file, wanted, whole)


def typed_frames(file: File, wanted: Wanted, whole: bool) -> Iterator[Frame] | None:
    """The rows of a file whose columns have types, or None if it is of another format."""
    if file.format in STATISTICS:
        return iter([StatisticsFile(file)])
    return Parquet(file, wanted).frames(whole) if is_parquet(file) else None


def kind_of_file(file: File) -> tuple[str, Collection[str]]:
    """Its name in a message, and those options on how a file is written that act on it."""
    if is_parquet(file):
        return "Parquet", ("format",)
    if file.format in STATISTICS:
        return "a SAS, SPSS or Stata file", ("format", "encoding")
    cells = ("format", "decimal", "date_order", "last_year")
    if (reader := _WHOLE_FILE_READERS.get(file.format)) is _workbook:
        return "a workbook", (*cells, "header_line", "sheet")
    if reader is _json:
        return "JSON", (*cells, "encoding")
    return "a text file", (*cells, "encoding", "header_line", "separator", "ragged")


def is_parquet(file: File) -> bool:
    return file.format in ("parquet", "pq") or Path(file.path).is_dir()


def is_large(file: File, wanted: Wanted) -> bool:
    if file.path == "-" or file.format in (*_WHOLE_FILE_READERS, *STATISTICS):
        return False
    if is_parquet(file) and lies_on_disk(file):
        parquet = Parquet(file, wanted)
        return parquet.n_rows * len(parquet.heading.names) > LARGE_CELLS
    limit = LARGE_COMPRESSED_BYTES if file.compression else LARGE_TEXT_BYTES
    return Path(file.path).is_file() and Path(file.path).stat().st_size > limit


def lies_on_disk(file: File) -> bool:
    return not file.compression and (Path(file.path).is_file() or Path(file.path).is_dir())


class Parquet:
    """A file, or a folder of them whose names may hold the values of partition columns."""

    def __init__(self, file: File, wanted: Wanted) -> None:
        self.file, self.wanted = file, wanted
        self.parts, self.partitions = [str(Path(file.path).absolute())], {}
        with refusing(file, "Parquet"):
            if Path(file.path).is_dir():
                self.parts = _present_parts(file)
                self.partitions = self._partition_types()
            self.scan = self._scan(self.partitions)
            self.heading = Heading(self.scan.collect_schema().names(), file.name, file.options)
            self.n_rows = int(self.scan.select(pl.len()).collect().item())

    def frames(self, whole: bool) -> Iterator[Frame]:
        file, chosen = self.file, self.wanted.positions(self.heading) or [0]
        step = min(PARQUET_BATCH_ROWS, max(1000, PARQUET_BATCH_CELLS // len(chosen)))
        step = max(1, self.n_rows) if whole else step
        with refusing(file, "Parquet"), progress(f"Reading {file.name}", self.n_rows) as advance:
            scan = self.scan.select(pl.nth(chosen))
            uuids = self._uuids() if pl.Binary in scan.collect_schema().dtypes() else ()
            for start in range(0, max(1, self.n_rows), step):
                batch = scan.slice(start, step).collect()
                series = {
                    i: _uuid_texts(s) if s.name in uuids else s for i, s in zip(chosen, batch)
                }
                yield PolarsFrame(self.heading, series, start + 1)
                advance(batch.height)

    def _scan(self, partitions: Mapping[str, ColumnType]) -> pl.LazyFrame:
        if not lies_on_disk(self.file):
            return pl.scan_parquet(io.BytesIO(self.file.content()))
        schema = dict(partitions) or None
        return pl.scan_parquet(
            self.parts, glob=False, hive_partitioning=bool(schema), hive_schema=schema
        )

    def _partition_types(self) -> dict[str, ColumnType]:
        """A folder's name is text, so it is read as the rules ask, or else typed without loss."""
        values: dict[str, set[str]] = {}
        for folder in {name for part in self.parts for name in Path(part).parent.parts}:
            if (pair := folder.split("=")) and len(pair) == 2:
                values.setdefault(unquote(pair[0]), set()).add(unquote(pair[1]))
        stored = pl.scan_parquet(self.parts[0], glob=False).collect_schema()
        names = self._scan(dict.fromkeys(values, pl.String)).collect_schema().names()
        asked = self.wanted.kinds(Heading(names, self.file.name, self.file.options))
        kinds = {names[index]: kind for index, kind in asked.items()} | {
            name: Kind(kind) for name, kind in self.file.options.types.items()
        }
        types = {}
        for name, found in values.items():
            texts, kind = pl.Series(list(found - {_NO_PARTITION}), dtype=pl.String), kinds.get(name)
            is_code = kind is None and texts.str.contains(CODE).any()
            fitting = (
                dtype
                for candidate, patterns in _PARTITION_TYPES.items()
                for pattern, dtype in patterns.items()
                if kind in (None, candidate) and not is_code and texts.str.contains(pattern).all()
            )
            types[name] = stored.get(name) or next(fitting, pl.String)
        return types

    def _uuids(self) -> Collection[str]:
        """polars gives these columns as bytes, and does not say that they were UUIDs."""
        import duckdb

        query = "SELECT name FROM parquet_schema(?) WHERE logical_type LIKE 'UUID%'"
        with suppress(duckdb.Error), duckdb.connect() as database:
            found = database.execute(query, [no_glob(self.parts[0])]).fetchall()
            return [name for (name,) in found]
        return ()


def no_glob(path: str) -> str:
    """A path for DuckDB, which would take some characters for a pattern."""
    return "".join(f"[{character}]" if character in "*?[" else character for character in path)


def _uuid_texts(series: pl.Series) -> pl.Series:
    return pl.Series([cell and str(uuid.UUID(bytes=cell)) for cell in series], dtype=pl.String)


def _present_parts(file: File) -> list[str]:
    """A folder's Parquet files, but for those that writers hide, as in `_temporary`."""
    root = Path(file.path).absolute()
    parts = [
        part
        for part in sorted(root.rglob("*"))
        if part.is_file()
        and not any(n[0] in "._" and "=" not in n for n in part.relative_to(root).parts)
        and (part.suffix == ".parquet" or _starts_as_parquet(part))
    ]
    # The folder that was named may be a partition of such a table, or may hold several.
    table = next(up for up in (root, *root.parents) if "=" not in up.name and up.name != "data")
    folders = {root, table} | {root / up for part in parts for up in part.relative_to(root).parents}
    for pattern, name in _LOGGED.items():
        if any(any(folder.glob(pattern)) for folder in folders):
            raise DataError(
                f"{file.name} holds {name}, whose files may include deleted rows; export its "
                "present rows to Parquet or, in Python, pass them as a frame"
            )
    if not parts:
        raise DataError(f"{file.name} is a folder with no Parquet files; name one file in it")
    return list(map(str, parts))


def _starts_as_parquet(path: Path) -> bool:
    """Hive and Athena give their parts no extension."""
    with path.open("rb") as stream:
        return stream.read(4) == b"PAR1"


def _workbook(file: File, wanted: Wanted) -> Cells:
    import fastexcel
    from xlsxwriter.utility import xl_rowcol_to_cell

    content = file.content()
    with refusing(file, "a workbook", fastexcel.FastExcelError):
        book = fastexcel.read_excel(content)
        name = file.options.sheet or book.sheet_names[0]
        if name not in book.sheet_names:
            hint = suggestion(name, book.sheet_names) or f"; it has {', '.join(book.sheet_names)}"
            raise DataError(f'{file.name} has no sheet "{name}"{hint}')
        if len(book.sheet_names) > 1 and not file.options.sheet:
            log.warning(f'{file.name}: read the first sheet, "{name}" (--sheet names another)')
        load = partial(book.load_sheet, name, header_row=None, skip_rows=0)
        # Only a typed cell can be read as a boolean.
        sheets = load(dtypes="string"), load(dtypes="float"), load(dtypes="boolean")
        texts, numbers, typed = (sheet.to_polars() for sheet in sheets)
        left = sheets[0].available_columns()[0].absolute_index if texts.width else 0
    columns = [_as_typed(*three) for three in zip(texts, numbers, typed)]
    odd = {(row, at - left): text for (row, at), text in _odd_cells(content, name).items()}
    if odd := {place: text for place, text in odd.items() if 0 <= place[1] < len(columns)}:
        columns = _with_cells(columns, odd)
    grid = pl.DataFrame(dict(zip(map(str, range(len(columns))), columns)))
    head = grid.head(SAMPLE_ROWS + (file.options.header_line or 0)).fill_null("").rows()
    header = find_header(file, [Record(line, row) for line, row in enumerate(head, 1)], wanted)
    body = grid[header.n_records :, : len(header.names)].select(pl.all().replace("", None))
    filled = body.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    rows, body = filled.arg_true().to_numpy() + header.n_records, body.filter(filled)
    if n_empty := len(filled) - len(rows):
        log.warning(f"{file.name}: left out {counted(n_empty, 'empty row')}")
    padding = grid.height - typed.height
    flags = (series.is_not_null().extend_constant(False, padding) for series in typed)
    are_typed = {index: series[rows] for index, series in enumerate(flags)}
    faults = {
        at: f"{file.name}, cell {xl_rowcol_to_cell(row, at + left)}: its formula has no stored "
        "value; open the workbook in a spreadsheet and save it"
        for (row, at), text in reversed(odd.items())
        if text == _UNSAVED and row >= header.n_records
    }

    def original(index: int) -> pl.Series:
        return _sheet_values(body[:, index], are_typed[index])

    return Cells(
        header.names, body, rows + 1, "row", numbers=are_typed, faults=faults, original=original
    )


def _as_typed(texts: pl.Series, numbers: pl.Series, typed: pl.Series) -> pl.Series:
    """As text, fastexcel rounds a number to nine decimals, and gives a bare time a day."""
    texts = texts.str.replace(r"^1899-12-31 (\d\d:\d\d:\d\d)", "${1}")
    rounded = typed.is_not_null() & (texts.cast(pl.Float64, strict=False) != numbers)
    return numbers.cast(pl.String).zip_with(rounded.fill_null(False), texts)


def _sheet_values(texts: pl.Series, typed: pl.Series) -> pl.Series:
    """A sheet's column with the types of its cells."""
    if typed.any():
        return kept_series([json.loads(t) if is_typed else t for t, is_typed in zip(texts, typed)])
    for pattern, moment in (("%F 00:00:00", pl.Date), ("%F %T%.f", pl.Datetime)):
        with suppress(pl.exceptions.InvalidOperationError):
            return texts.str.strptime(moment, pattern) if texts.count() else texts
    return texts


def _with_cells(columns: list[pl.Series], texts: Mapping[tuple[int, int], str]) -> list[pl.Series]:
    """The columns with these texts at their rows and columns, and longer if need be."""
    height = max(len(columns[0]), *(row + 1 for row, _ in texts))
    cells = [column.to_list() + [None] * (height - len(column)) for column in columns]
    for (row, index), text in texts.items():
        cells[index][row] = text
    return [pl.Series(column, dtype=pl.String) for column in cells]


def _odd_cells(content: bytes, sheet: str) -> dict[tuple[int, int], str]:
    """The cells of an xlsx sheet that fastexcel takes for empty, by their rows and columns.

    An error gives its text, such as #DIV/0!, and a formula that has no stored value _UNSAVED.
    """
    from xlsxwriter.utility import xl_cell_to_rowcol

    with suppress(zipfile.BadZipFile, KeyError, ElementTree.ParseError):  # not xlsx, then
        archive = zipfile.ZipFile(io.BytesIO(content))
        book, links = (
            ElementTree.fromstring(archive.read(f"xl/{name}"))
            for name in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        sheets = {entry.get("name"): entry.attrib for entry in book.iterfind(".//{*}sheet")}
        link = next(value for key, value in sheets[sheet].items() if key.endswith("}id"))
        target = {entry.get("Id"): entry.attrib["Target"] for entry in links}[link]
        xml = archive.read(str(PurePosixPath("xl", target)).lstrip("/"))
        odd = {}
        if _ODD_CELL.search(xml):
            for cell in ElementTree.fromstring(xml).iterfind(".//{*}c[@r]"):
                value, kind = cell.findtext("{*}v"), cell.get("t")
                is_unsaved = value is None or not (value or kind == "str")
                if kind == "e" or (is_unsaved and cell.find("{*}f") is not None):
                    odd[xl_cell_to_rowcol(cell.attrib["r"])] = value or _UNSAVED
        return odd
    return {}


def _python_cells(
    names: Sequence[str], rows: Sequence[Sequence[Json]], places: np.ndarray, unit: str
) -> Cells:
    columns = dict(enumerate(zip(*rows) if rows else [()] * len(names)))
    texts: dict[int, Sequence[str | None]] = {}
    numbers = {}
    for index, cells in columns.items():
        if set(map(type, cells)) <= {str, type(None)}:
            texts[index] = cells
        else:
            texts[index] = [_json_text(cell) for cell in cells]
            numbers[index] = pl.Series([type(c) in (float, Decimal) for c in cells])

    def original(index: int) -> pl.Series:
        return kept_series(columns[index])

    return Cells(names, text_grid(texts), places, unit, numbers=numbers, original=original)


def _json_text(cell: Json) -> str | None:
    if isinstance(cell, list | bool):
        return json.dumps(cell, ensure_ascii=False, default=float)
    return None if cell is None else "NaN" if cell != cell else str(cell)


def _json(file: File, wanted: Wanted) -> Cells:
    """JSON Lines, or one array of objects."""
    records, places = [], []
    with file.text() as stream:
        for place, record in _records(file, stream):
            if not isinstance(record, dict):
                raise DataError(f'{file.name}, record {place}: write each row as {{"name": value}}')
            records.append(_flat(record))
            places.append(place)
    names = list(dict.fromkeys(name for record in records for name in record))
    if not names:
        raise DataError(f"{file.name} is empty")
    try:
        rows = [list(map(record.get, names)) for record in records]
        unit = "record" if file.format == "json" else "line"
        return _python_cells(names, rows, np.array(places), unit)
    except UnicodeError:
        raise DataError(f"{file.name} holds half of a surrogate pair, which is not text") from None


def _records(file: File, stream: IO[str]) -> Iterator[tuple[int, Json]]:
    for number, line in enumerate(stream, 1):
        if line.lstrip().startswith("["):
            yield from enumerate(cast(list[Json], _decoded(file, line + stream.read(), number)), 1)
        elif line.strip():
            yield number, _decoded(file, line.rstrip(), number)


def _decoded(file: File, text: str, first_line: int) -> Json:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise DataError(
            f"{file.name}, line {first_line + error.lineno - 1}, character {error.colno}: "
            f"not valid JSON ({error.msg}); each row must be one object, on a line of its own"
        ) from None
    except (RecursionError, ValueError, ArithmeticError):
        problem = "the JSON is nested too deeply, or holds too long a number"
        raise DataError(f"{file.name}, line {first_line}: {problem}") from None


def _json_number(text: str) -> float | Decimal:
    """A double, unless that would lose digits."""
    number = float(text)
    return number if len(text) < 17 or Decimal(repr(number)) == Decimal(text) else Decimal(text)


_DECODER = json.JSONDecoder(parse_float=_json_number)


def _flat(record: dict[str, Json]) -> dict[str, Json]:
    cells: dict[str, Json] = {}
    objects = [("", record)]
    for prefix, members in objects:
        for name, value in members.items():
            if isinstance(value, dict):
                objects.append((f"{prefix}{name}.", value))
            else:
                cells[prefix + name] = value
    return cells


def _arff(file: File, wanted: Wanted) -> Cells:
    import arff

    with file.text() as stream:
        content = "\n".join(stream.read().splitlines())
    # The library lacks dates, and cuts the fraction off an integer.
    content = re.sub(_ARFF_NAME + r"date\b.*$", r"\1string", content)
    content = re.sub(_ARFF_NAME + r"integer\b.*$", r"\1real", content)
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
    rows = [
        [int(c) if type(c) is float and c % 1 == 0 else c for c in row] for row in table["data"]
    ]
    return _python_cells(names, rows, np.arange(1, len(rows) + 1), "data row")._replace(kinds=kinds)


def _unsupported(file: File, wanted: Wanted) -> Cells:
    raise DataError(
        f"{file.name}: cannot read .{file.format} files; unpack it into standard input, "
        "or save it as CSV, Parquet, JSON Lines, xlsx or ARFF"
    )


_WHOLE_FILE_READERS: dict[str, Callable[[File, Wanted], Cells]] = {
    **dict.fromkeys(("jsonl", "ndjson", "json"), _json),
    **dict.fromkeys(("xlsx", "xlsm", "xls", "ods"), _workbook),
    **dict.fromkeys(("zst", "7z", "rar", "tar", "tgz"), _unsupported),
    "arff": _arff,
}
