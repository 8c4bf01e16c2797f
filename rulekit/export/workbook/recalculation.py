"""Paste rows into workbooks, and have LibreOffice calculate them."""

import datetime
import io
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from openpyxl.formula.translate import Translator
from openpyxl.worksheet.worksheet import Worksheet

from rulekit.errors import RulekitError, UnsupportedError
from rulekit.export.options import ExportOptions
from rulekit.export.targets import Given, Reply, answer_parts
from rulekit.export.toolchains import ToolError, output_of, tool, version_of
from rulekit.export.workbook import layout
from rulekit.export.workbook.cells import EPOCH, MISSING, can_hold
from rulekit.export.workbook.opening import headings_of, open_book, sheet_named, text_of
from rulekit.export.workbook.scoring import OK
from rulekit.export.workbook.writing import to_workbook
from rulekit.language.program import ABSTAIN, Program
from rulekit.language.values import Kind, day_number
from rulekit.table.data import Cell

_MARK = 1_048_573


@contextmanager
def run(program: Program, content: bytes, file: str | None) -> Iterator["WorkbookScorer"]:
    with tempfile.TemporaryDirectory(prefix="rulekit-") as folder:
        try:
            scorer = WorkbookScorer(program, content, Path(folder))
        except UnsupportedError as error:
            raise UnsupportedError(f"{file or 'the export'}: {error}") from None
        scorer.version = version_of(*_command(Path(folder)), "--version")
        yield scorer


def recalculated(workbooks: Sequence[bytes], folder: Path) -> list[bytes]:
    """Each as LibreOffice saves it. They share one start of it, with a profile in `folder`."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        paths = [Path(scratch, f"{n}.xlsx") for n in range(len(workbooks))]
        for path, content in zip(paths, workbooks):
            path.write_bytes(content)
        saved = Path(scratch, "saved")
        try:
            output_of(*_command(folder), "--convert-to", "xlsx", "--outdir", saved, *paths)
            return [(saved / path.name).read_bytes() for path in paths]
        except (ToolError, OSError) as error:
            raise RulekitError(f"LibreOffice could not calculate the workbook: {error}") from None


def _command(folder: Path) -> list[str]:
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    return [tool("soffice", "LibreOffice Calc"), profile, "--headless"]


class WorkbookScorer:
    name, version, keeps_types = "LibreOffice", "", False

    def __init__(self, program: Program, content: bytes, folder: Path) -> None:
        self.program, self.content, self.folder = program, content, folder
        book = open_book(content)
        self.fingerprint: str | None = text_of(book[layout.RECORD]["B1"].value)
        self.top, self.columns = headings_of(sheet_named(book, layout.SCORE), layout.STATUS)
        self.names = [name for group, name in self.columns if group == layout.VALUES]
        self.gives = answer_parts(program, self.names)
        # The tables' cells, in which `verify` looks for edits.
        ours = (layout.SUMMARY, layout.SCORE, layout.WORKINGS, layout.RECORD)
        cells = (c for page in book if page.title not in ours for row in page.rows for c in row)
        values = (cell.value for cell in cells if cell.data_type != "f" and cell.value is not None)
        self.text = "\n".join(f"{v:.13g}" if isinstance(v, float | int) else str(v) for v in values)

    def fresh_text(self) -> str:
        fresh = to_workbook(self.program, ExportOptions())
        return WorkbookScorer(self.program, fresh, self.folder).text

    def holds(self, row: Given) -> bool:
        return all(map(_can_paste, row.values()))

    def replies(self, rows: Sequence[Given]) -> list[list[Reply]]:
        (saved,) = recalculated([self.with_rows(rows)], self.folder)
        return [[reply] for reply in self.answers(saved, len(rows))]

    def with_rows(self, rows: Sequence[Given]) -> bytes:
        """The workbook as a user would fill it, copying its last row of formulas down."""
        book = open_book(self.content)
        page = book[layout.SCORE]
        status = self.columns[layout.STATUS]
        below = range(page.max_row, self.top, -1)
        end = next((at for at in below if page.cell(at, status).data_type == "f"), self.top)
        # Translating a formula is slow, so each is moved once, to a row whose number is a mark.
        moved = partial(Translator.translate_formula, row_delta=_MARK - end)
        last = (cell for cell in page[end] if cell.data_type == "f")
        formulas = [(c.column, moved(Translator(c.value, c.coordinate))) for c in last]
        page.delete_rows(self.top + len(rows) + 1, page.max_row)
        for at, row in enumerate(rows, self.top + 1):
            for (group, name), column in self.columns.items():
                if group in (layout.PASTED, layout.ID[0]):
                    _paste(page, at, column, row.get(name) if group == layout.PASTED else at)
            for column, formula in formulas if at > end else ():
                page.cell(at, column, formula.replace(str(_MARK), str(at)))
        for cell in (cell for own in book for row in own.rows for cell in row):
            if isinstance(cell.value, float):  # openpyxl would keep 16 digits
                cell.value, cell.data_type = repr(cell.value), "n"
        book.save(stream := io.BytesIO())
        return stream.getvalue()

    def answers(self, saved: bytes, n_rows: int) -> Iterator[Reply]:
        page = open_book(saved, values=True)[layout.SCORE]
        width = max(self.columns.values())
        for row in page.iter_rows(self.top + 1, self.top + n_rows, 1, width, values_only=True):
            cells = {heading: row[column - 1] for heading, column in self.columns.items()}
            status, rule = text_of(cells[layout.STATUS]), text_of(cells.get(layout.FIRED))
            if status != OK:
                yield Reply(error=status or "the row has no formulas")
            elif rule == ABSTAIN and cells.get(layout.PREDICTION) is None:
                yield Reply(rule=rule)
            else:
                shares = [_value(cells[h]) for h in cells if h[0] == layout.SHARES]
                more = {name: _value(cells[layout.VALUES, name]) for name in self.names}
                label = _value(cells.get(layout.PREDICTION))
                yield Reply(label, shares or None, rule, more=more, is_rounded=True)


def _can_paste(value: Cell) -> bool:
    if isinstance(value, str):  # an empty text is a blank
        return bool(value) and not re.search("[\0-\b\v-\x1f\ud800-\udfff\ufffe\uffff]", value)
    if isinstance(value, datetime.date):
        return can_hold(Kind.DATE, day_number(value))
    return value is None or value != value or can_hold(Kind.NUMBER, float(value))


def _paste(page: Worksheet, row: int, column: int, value: Cell) -> None:
    cell = page.cell(row, column)
    if isinstance(value, datetime.date):
        value = day_number(value) + EPOCH
    cell.value = value if value == value else None
    if isinstance(value, str):
        cell.data_type = "s"


def _value(cell: object) -> object:
    if isinstance(cell, int | float):
        return float(cell)
    return None if cell == MISSING else text_of(cell)
