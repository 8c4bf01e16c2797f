"""Write the workbook: a summary, the tables, the scoring sheet, its workings and the rule file."""

import datetime
import io
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise

import xlsxwriter
from xlsxwriter.format import Format
from xlsxwriter.utility import xl_col_to_name
from xlsxwriter.worksheet import Worksheet

from rulekit.errors import UnsupportedError
from rulekit.export.fingerprint import fingerprint
from rulekit.export.options import ExportOptions
from rulekit.export.workbook import layout
from rulekit.export.workbook.cells import Digits, entry_text, held, word_text
from rulekit.export.workbook.layout import HEADINGS_ROW, Heading, Sheet
from rulekit.export.workbook.scoring import Formulas, smoothed
from rulekit.export.workbook.summary import long_cuts, summary_of, titles_of
from rulekit.export.workbook.workings import Workings
from rulekit.language.printer import to_text
from rulekit.language.program import Program
from rulekit.language.values import Kind
from rulekit.passes.tables.form import DecisionTable, Row
from rulekit.progress import log
from rulekit.wording import as_list

SCORED_ROWS = 200
_WIDEST = 42  # characters
_MOST_TEXT, _MOST_FORMULA, _MOST_COLUMNS = 32_767, 8_192, 16_384  # Excel's limits
_INK, _PALE, _GREY, _LINE = "#1F3A5F", "#DCE6F1", "#6B7280", "#D1D5DB"
_STYLES: dict[str, dict[str, object]] = {
    "title": {"bold": True, "font_size": 16, "font_color": _INK},
    "group": {"bold": True, "font_color": "#FFFFFF", "bg_color": _INK},
    "heading": {"bold": True, "bg_color": _PALE, "bottom": 1, "text_wrap": True},
    "row": {"bottom": 1, "bottom_color": _LINE},
    "end": {"bottom": 1, "bottom_color": _INK},
    "start": {"left": 1, "left_color": _LINE},
    "outcome": {"bold": True, "bg_color": "#F3F6FA"},
    "pasted": {"bg_color": "#FFFBEB"},
    "bold": {"bold": True},
    "grey": {"font_color": _GREY},
    "right": {"align": "right", "indent": 1},
    "left": {"align": "left", "indent": 1},
    "wrap": {"text_wrap": True, "align": "left", "indent": 1},
    "text": {"num_format": "@"},  # what is typed here stays text
    "hidden": {"num_format": ";;;"},
    "count": {"num_format": "#,##0"},
    "share": {"num_format": "0.0%"},
    "date": {"num_format": "yyyy-mm-dd"},
}
_NUMBER_GROUPS = (layout.COUNTS, layout.FIGURES, layout.SHARES, layout.VALUES)


class Formula(str):
    """Text of any other type is written as text, whatever it starts with."""

    value: float | str = ""  # what a viewer that does not calculate shows


def to_workbook(program: Program, options: ExportOptions) -> bytes:
    sheets = layout.sheets_of(program)
    workings = Workings(program, sheets)
    formulas = Formulas(program, sheets, workings, as_list(options.emit))
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"in_memory": True}) as book:
        # A fixed date makes the same rules give the same bytes.
        book.set_properties({"created": datetime.datetime(2000, 1, 1, tzinfo=datetime.UTC)})
        writer = _Writer(program, book)
        writer.summary(sheets)
        for sheet in sheets:
            writer.tables(sheet)
        writer.score(formulas)
        writer.workings(workings)
        writer.record()
    if told := long_cuts(sheets):
        log.warning("%s", told)
    return stream.getvalue()


class _Writer:
    def __init__(self, program: Program, book: xlsxwriter.Workbook) -> None:
        self.program, self.book = program, book
        self.style = cache(self._style)

    def _style(self, names: str) -> Format:
        parts = {key: value for name in names.split() for key, value in _STYLES[name].items()}
        return self.book.add_format({"valign": "vcenter"} | parts)

    def put(self, row: int, column: int, value: object, style: str = "") -> None:
        """Write to the present sheet. `row` is from 1, as formulas have it."""
        page, place, look = self.page, (row - 1, column), self.style(style)
        if isinstance(value, Formula):
            text = value.replace("@", str(row))
            _check(len(text), _MOST_FORMULA, "characters in a formula")
            page.write_formula(*place, f"={text}", look, value.value)
        elif isinstance(value, str) and value:
            _check(len(value), _MOST_TEXT, "characters in a cell")
            if value.startswith("<r>"):  # xlsxwriter would take it for markup of its own
                page.write_rich_string(*place, value[:1], self.style(""), value[1:], look)
            else:
                page.write_string(*place, value, look)
        elif isinstance(value, int | float):
            page.write_number(*place, Digits(held(Kind.NUMBER, value)), look)
        else:
            page.write_blank(*place, None, look)

    def new_page(self, name: str, title: str, subtitle: str) -> Worksheet:
        page = self.page = self.book.add_worksheet(name)
        page.hide_gridlines(2)
        page.set_landscape()
        page.set_paper(9)
        page.fit_to_pages(1, 0)
        page.set_margins(0.4, 0.4, 0.5, 0.7)
        page.set_footer(f"&L&A&CExported from rules {fingerprint(self.program)}&RPage &P of &N")
        page.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
        page.set_row(0, 26)
        self.put(1, 0, title, "title")
        self.put(2, 0, subtitle, "grey")
        return page

    def headings(self, headings: Sequence[Heading]) -> None:
        """Each column has its group's name, so that any can be deleted. Only the first shows it."""
        _check(len(headings), _MOST_COLUMNS, "columns")
        page = self.page
        for n, ((group, name), is_first) in enumerate(zip(headings, _group_starts(headings))):
            self.put(HEADINGS_ROW - 1, n, group, "group start left" if is_first else "group hidden")
            side = "right" if group in _NUMBER_GROUPS or (group, name) == layout.POINTS else "wrap"
            self.put(HEADINGS_ROW, n, name, f"heading {'start' * is_first} {side}")
        page.set_row(HEADINGS_ROW - 2, 19)
        page.set_row(HEADINGS_ROW - 1, 19)
        page.freeze_panes(HEADINGS_ROW, 1)
        page.repeat_rows(HEADINGS_ROW - 2, HEADINGS_ROW - 1)

    def summary(self, sheets: list[Sheet]) -> None:
        told = "Edits to this sheet change nothing. The tables on the next sheets are the model."
        page, at = self.new_page(layout.SUMMARY, f"Rules for {self.program.output.name}", told), 4
        page.set_portrait()
        page.set_column(0, 0, 22)
        page.set_column(1, 1, 90)
        for title, lines in summary_of(self.program, sheets).items():
            self.put(at, 0, title, "group wrap")
            self.put(at, 1, None, "group")
            for name, text in lines:
                at += 1
                self.put(at, 0, name, "row bold wrap")
                self.put(at, 1, text[:2_000], "row wrap")
                _fit(page, at, [(name, 18), (text[:2_000], 84)])
            at += 2
        page.protect()

    def tables(self, sheet: Sheet) -> None:
        page = self.new_page(sheet.name, *titles_of(self.program, sheet))
        if sheet.is_card:
            page.set_portrait()
        self.headings(sheet.headings)
        rows, widths, starts = list(self._rows(sheet)), [], _group_starts(sheet.headings)
        most = _WIDEST if len(sheet.under(layout.IF)) < 6 else _WIDEST // 3
        for n, heading in enumerate(sheet.headings):
            texts = [text for cells, _, _ in rows if type(text := cells.get(heading)) is str]
            longest = min(max(map(len, texts), default=5), most)
            widths.append(max(len(heading[1]), len(heading[0]) * starts[n], longest))
            page.set_column(n, n, min(widths[-1], _WIDEST) * 1.1 + 3)
        for at, (cells, is_first, is_last) in enumerate(rows, HEADINGS_ROW + 1):
            for n, heading in enumerate(sheet.headings):
                value, edge = cells.get(heading), "end" if is_last else "row"
                style = f"{edge} {'start' * starts[n]} {_look(heading, value)}"
                if heading == layout.INPUT:
                    style += " bold" if is_first else " grey"
                self.put(at, n, value, style)
            _fit(page, at, zip(map(cells.get, sheet.headings), widths))

    def _rows(self, sheet: Sheet) -> Iterator[tuple[dict[Heading, object], bool, bool]]:
        """The cells of each row, and whether it is its table's first and last."""
        if sheet.is_card and (total := layout.total_of(self.program)):
            base = {layout.INPUT: layout.BASE_POINTS, layout.POINTS: layout.base_points(total)}
            yield base, True, True
        for table in sheet.tables:
            for n, row in enumerate(table.rows, 1):
                cells = self._cells(sheet, table, row) | self._figures(sheet, table, row)
                if sheet.is_card and n == 1:
                    reason = layout.reason_of(self.program, table)
                    cells |= {layout.CODE: reason.code, layout.WORDING: reason.wording}
                cells[layout.RULE] = row.name or (None if sheet.is_card else str(n))
                yield cells, n == 1, n == len(table.rows)

    def _cells(self, sheet: Sheet, table: DecisionTable, row: Row) -> dict[Heading, object]:
        texts = list(map(entry_text, table.columns, row.entries))
        texts[:1] = ["otherwise"] if row.is_otherwise else texts[:1]
        cells: dict[Heading, object] = dict(zip(sheet.under(layout.IF) or [layout.BAND], texts))
        cells[layout.INPUT] = table.columns[0].name if sheet.is_card else None
        outcomes = row.outcome if isinstance(row.outcome, tuple) else [row.outcome]
        for heading, outcome in zip(sheet.under(layout.THEN), outcomes):
            text = outcome if isinstance(outcome, float) else word_text(outcome)
            cells[heading] = text if table.yields else "no answer"
        counts = sheet.under(layout.COUNTS)
        cells |= zip(counts if len(row.counts) > 1 else counts[-1:], row.counts)
        flags = {layout.POLICY: row.is_policy, layout.ESTIMATED: row.approximate}
        return cells | {key: "yes" for key in flags if flags[key]} | {layout.NOTE: row.note}

    def _figures(self, sheet: Sheet, table: DecisionTable, row: Row) -> dict[Heading, object]:
        if len(row.counts) != self.program.output.n_classes or not row.counts:
            return {}
        headings = sheet.under(layout.COUNTS)[: len(row.counts)]
        cells = [f"${xl_col_to_name(sheet.headings.index(heading))}@" for heading in headings]
        total, event = Formula("+".join(cells)), self.program.event
        total.value = sum(row.counts)
        if event is None:
            return {layout.total_heading(self.program): total}
        block = layout.block_of(self.program, table)
        rate, risk = (
            Formula(f'IF({total}>0,{parts[event]}/({"+".join(parts)}),"")')
            for parts in (cells, smoothed(block, cells))
        )
        rate.value = row.counts[event] / sum(row.counts)
        if layout.RISK in sheet.headings:
            risk.value = float(block.probabilities(2)[table.rows.index(row), event])
        return {layout.total_heading(self.program): total, layout.RATE: rate, layout.RISK: risk}

    def score(self, formulas: Formulas) -> None:
        told = (
            "Paste values into the yellow cells. A blank is missing. "
            f"For more than {SCORED_ROWS} rows, copy the last row down."
        )
        page = self.new_page(layout.SCORE, "Score rows", told)
        kinds = {Kind.TEXT: "text", Kind.DATE: "date"}
        looks = {layout.SHARES: "share right", layout.VALUES: "right"}
        columns: list[tuple[Heading, object, str]] = [(layout.ID, None, "pasted")]
        for item in formulas.inputs:
            columns.append(((layout.PASTED, item.name), None, f"pasted {kinds.get(item.kind, '')}"))
        for heading, formula in formulas.shown.items():
            look = "outcome" if heading == layout.PREDICTION else looks.get(heading[0], "")
            columns.append((heading, Formula(formula), look))
        n_shown = len(columns)
        columns += [(("Workings", name), Formula(text), "grey") for name, text in formulas.steps]
        self.headings(headings := [heading for heading, _, _ in columns])
        for n, is_first in enumerate(_group_starts(headings)):
            (group, name), value, look = columns[n]
            width = min(max(len(name), len(group) * is_first, 6), 24) + 4
            page.set_column(n, n, width, None, {"level": 1, "hidden": True} if n >= n_shown else {})
            for at in range(HEADINGS_ROW + 1, HEADINGS_ROW + SCORED_ROWS + 1):
                self.put(at, n, value, f"row start left {look}")
        page.print_area(0, 0, HEADINGS_ROW + 24, n_shown - 1)

    def workings(self, workings: Workings) -> None:
        told = "These formulas read the tables for the scoring sheet. Leave them as they are."
        page = self.new_page(layout.WORKINGS, "Workings", told)
        page.set_column(0, 1, 14)
        for n, name in enumerate(("Texts", "Faults")):
            self.put(HEADINGS_ROW, n, name, "heading")
        for n, values in enumerate((workings.texts, map(Formula, workings.checks))):
            for at, value in enumerate(values, HEADINGS_ROW + 1):
                self.put(at, n, value)
        checks = [f"$B${HEADINGS_ROW + n}" for n in range(1, len(workings.checks) + 1)]
        self.put(3, 0, "All faults", "bold")
        self.put(3, 1, Formula("&".join(checks) or '""'))
        for region in workings.regions.values():
            _check(len(region.columns) + 2, _MOST_COLUMNS, "columns")
            title = f"{region.prefix[:-1]}: {region.title}"
            self.put(region.first - 2, 2, title, "bold")
            for n, (key, formula) in enumerate(region.columns.items(), 2):
                self.put(region.first - 1, n, key, "heading")
                for at in range(region.first, region.last + 1):
                    self.put(at, n, Formula(formula), "grey")
            for name, cells in region.names.items():
                self.book.define_name(name, cells)
        page.print_area(0, 0, HEADINGS_ROW + len(checks), 7)
        page.protect()

    def record(self) -> None:
        """Each line stands between bars, which keep its spaces, in as many cells as it needs."""
        page = self.page = self.book.add_worksheet(layout.RECORD)
        self.put(1, 0, layout.MARK)
        self.put(1, 1, fingerprint(self.program))
        for at, line in enumerate(to_text(self.program).split("\n"), 2):
            for n, start in enumerate(range(0, len(line) + 1, _MOST_TEXT // 4)):
                self.put(at, n, f"|{line[start : start + _MOST_TEXT // 4]}|")
        page.protect()
        page.hide()


def _group_starts(headings: Sequence[Heading]) -> list[bool]:
    return [True, *(left[0] != own[0] for left, own in pairwise(headings))]


def _fit(page: Worksheet, row: int, cells: Iterable[tuple[object, int]]) -> None:
    """Make a row as high as its texts need in columns of these widths."""
    lines = (len(textwrap.wrap(text, width)) for text, width in cells if type(text) is str)
    page.set_row(row - 1, min(4 + 14.5 * max(1, *lines, 1), 400))


def _look(heading: Heading, value: object) -> str:
    if heading[0] == layout.THEN:
        return "outcome right" if isinstance(value, float) else "outcome text wrap"
    if heading in (layout.RATE, layout.RISK):
        return "share right"
    if heading[0] in _NUMBER_GROUPS:
        return "count right grey" if heading[0] == layout.COUNTS else "count right"
    return "text wrap"


def _check(size: int, most: int, what: str) -> None:
    if size > most:
        raise UnsupportedError(
            f"this model is too large for a workbook: it needs {size:,} {what}, and Excel's limit "
            f"is {most:,}; export to python or sql, or shorten it with `rulekit distill`"
        )
