"""A sheet of a workbook, as cells."""

import io
import json
import re
import zipfile
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath
from xml.etree import ElementTree

import polars as pl

from rulekit.errors import DataError, suggestion
from rulekit.progress import log
from rulekit.table.files.header import SAMPLE_ROWS, Record, find_header
from rulekit.table.files.opening import Cells, File, refusing
from rulekit.table.frames import Wanted
from rulekit.table.writing import kept_series
from rulekit.wording import counted

_UNSAVED = "="
# An error, or the end of a formula that no value follows.
_ODD_CELL = re.compile(rb't="e"|(?:</(?:\w+:)?f>|<(?:\w+:)?f\b[^>]*/>)(?!<(?:\w+:)?v>[^<])')


def sheet_cells(file: File, wanted: Wanted) -> Cells:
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
    odd = {(row, at - left): text for (row, at), text in _odd_cells(content, name).items()}
    odd = {place: text for place, text in odd.items() if 0 <= place[1] < texts.width}
    n_below = max([texts.height, *(row + 1 for row, _ in odd)]) - texts.height
    columns = [_as_typed(*s).extend_constant(None, n_below) for s in zip(texts, numbers, typed)]
    for index in {index for _, index in odd}:
        own = {row: text for (row, at), text in odd.items() if at == index}
        columns[index].scatter(list(own), list(own.values()))
    grid = pl.DataFrame({str(index): column for index, column in enumerate(columns)})
    head = grid.head(SAMPLE_ROWS + (file.options.header_line or 0)).fill_null("").rows()
    header = find_header(file, [Record(line, row) for line, row in enumerate(head, 1)], wanted)
    body = grid[header.n_records :, : len(header.names)].select(pl.all().replace("", None))
    filled = body.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    rows, body = filled.arg_true().to_numpy() + header.n_records, body.filter(filled)
    if n_empty := len(filled) - len(rows):
        log.warning(f"{file.name}: left out {counted(n_empty, 'empty row')}")
    flags = (series.is_not_null().extend_constant(False, n_below) for series in typed)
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
