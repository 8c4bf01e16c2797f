"""Import a workbook that rulekit exported, with whatever a person has changed in its tables."""

import datetime
import math
from collections.abc import Iterator
from dataclasses import replace

from openpyxl.cell import MergedCell
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.worksheet import Worksheet

from rulekit.errors import UnsupportedError, suggestion
from rulekit.export.workbook import layout
from rulekit.export.workbook.cells import EMPTY, EXAMPLES, MISSING, read_entry, word_text
from rulekit.export.workbook.layout import Heading, Sheet
from rulekit.export.workbook.opening import headings_of, is_ours, open_book, sheet_named, text_of
from rulekit.importers.rules import points_table
from rulekit.importers.rules.source import RuleSource
from rulekit.language.expressions import Number
from rulekit.language.parser import parse
from rulekit.language.program import Input, Program
from rulekit.language.rules import Yields, constants_of
from rulekit.language.values import Kind, Label, typed_value
from rulekit.passes.tables.entries import ANY, Entry
from rulekit.passes.tables.form import MAX_RULES, DecisionTable, Row, column_of
from rulekit.passes.tables.restoring import with_estimates, with_tables
from rulekit.progress import log
from rulekit.wording import listed, quoted


def read(source: RuleSource) -> tuple[Program, None]:
    content = source.path.read_bytes()
    if not is_ours(content):
        return points_table.read(source)
    return source.restored(program_in(content)), None


def program_in(content: bytes) -> Program:
    book = open_book(content)
    lines = book[layout.RECORD].iter_rows(min_row=2, values_only=True)
    text = "\n".join("".join(text_of(part)[1:-1] for part in line) for line in lines)
    program = original = parse(text, f"sheet {layout.RECORD}")
    tables = []
    for sheet in layout.sheets_of(original):
        reader = _Reader(original, sheet, sheet_named(book, sheet.name))
        if sheet.is_card:
            program, bands = reader.card()
            tables += bands
        else:
            tables.append(reader.table())
    program = with_tables(program, tables)
    if program != original:
        log.info(
            "the tables were edited: `rulekit diff` shows whose answer that changes, and "
            "`rulekit check` whether the claims still hold"
        )
    return with_estimates(original, program)


class _Reader:
    def __init__(self, program: Program, sheet: Sheet, page: Worksheet) -> None:
        self.program, self.sheet, self.page = program, sheet, page
        self.top, self.columns = headings_of(page, sheet.under(layout.THEN)[0])
        # Without one of these, rules would lose their marks or their risks unseen.
        needed = (layout.THEN, layout.COUNTS, layout.RULE[0], layout.INPUT[0], layout.CODE[0])
        for group, name in sheet.headings:
            if group in needed and (group, name) not in self.columns:
                raise UnsupportedError(
                    f"sheet {page.title}: there is no heading {quoted(name)} under "
                    f"{quoted(group)}; put it back"
                )

    def place(self, at: int, heading: Heading | None = None) -> str:
        cell = f"cell {get_column_letter(self.columns[heading])}{at}" if heading else f"row {at}"
        return f"sheet {self.page.title}, {cell}"

    def fault(self, at: int, heading: Heading, problem: str) -> UnsupportedError:
        return UnsupportedError(f"{self.place(at, heading)}: {problem}")

    def text(self, at: int, heading: Heading) -> str:
        if heading not in self.columns:
            return ""
        cell = self.page.cell(at, self.columns[heading])
        if cell.data_type in "fe":
            raise self.fault(at, heading, "it has a formula or an error; type the value itself")
        if isinstance(cell, MergedCell):
            raise self.fault(at, heading, "it is merged with another; unmerge it, and fill it in")
        value = cell.value
        return text_of(value.date() if isinstance(value, datetime.datetime) else value)

    def filled_rows(self) -> Iterator[int]:
        groups = (layout.IF, layout.THEN, layout.INPUT[0])
        own = [column for (group, _), column in self.columns.items() if group in groups]
        rows = self.page.iter_rows(min_row=self.top + 1, max_col=max(own), values_only=True)
        for at, cells in zip(range(self.top + 1, self.top + 10 * MAX_RULES), rows):
            if any(text_of(cells[column - 1]).strip() for column in own):
                yield at

    def table(self) -> DecisionTable:
        (table,), columns = self.sheet.tables, {}
        for heading in (heading for heading in self.columns if heading[0] == layout.IF):
            names = [*self.program.named, self.program.output.name]
            if heading[1] not in names:
                near = suggestion(heading[1], names) or "; declare it in the rule file first"
                raise self.fault(self.top, heading, f"no input is named {quoted(heading[1])}{near}")
            columns[heading] = column_of(self.program, heading[1])
        rows = [self.row(table, at, columns, n) for n, at in enumerate(self.filled_rows())]
        if table.yields and not rows:
            raise UnsupportedError(f"sheet {self.page.title}: the table has no rules")
        rows.sort(key=lambda row: row.is_otherwise)
        return replace(table, columns=tuple(columns.values()), rows=tuple(rows))

    def card(self) -> tuple[Program, list[DecisionTable]]:
        """The program with the card's base points and reasons, and the tables of bands."""
        program, total = self.program, layout.total_of(self.program)
        assert total
        tables = {table.columns[0].name: table for table in self.sheet.tables}
        rows: dict[str, list[int]] = {name: [] for name in (*tables, layout.BASE_POINTS)}
        for at in self.filled_rows():
            name = self.text(at, layout.INPUT)
            if (name := name if name in rows else name.strip()) not in rows:
                near = suggestion(name, rows) or "; each band needs the name of one of its inputs"
                raise self.fault(at, layout.INPUT, f"the card has no input {quoted(name)}{near}")
            rows[name].append(at)
        old = layout.base_points(total)
        base = sum(self.number(at, layout.POINTS, [old]) for at in rows[layout.BASE_POINTS])
        if base != old:
            new = layout.with_base(total, Number(float(base)))
            program = replace(program, steps=tuple(new if s is total else s for s in program.steps))
        found, reasons = [], {reason.name: reason for reason in program.reasons}
        for name, table in tables.items():
            columns = {layout.BAND: table.columns[0]}
            bands = [self.row(table, at, columns, n) for n, at in enumerate(rows[name])]
            if not bands:
                log.warning(f"the card has no band of {quoted(name)} left, so it gives 0 points")
            found.append(replace(table, rows=tuple(bands) or (Row((ANY,), 0.0),)))
            reason = layout.reason_of(self.program, table)
            code, wording = (self.one(rows[name], h) for h in (layout.CODE, layout.WORDING))
            if (code, wording) != (reason.code or None, reason.wording or None):
                reasons[reason.name] = replace(reason, code=code, wording=wording)
        kept = (r for r in reasons.values() if {r.code, r.wording, r.baseline} != {None})
        return replace(program, reasons=tuple(kept)), found

    def one(self, rows: list[int], heading: Heading) -> str | None:
        """What the rows of one input say in a column. Any of them may be blank."""
        texts = {text: at for at in rows if (text := self.text(at, heading))}
        if len(texts) > 1:
            told = f"an input has one reason, but this has {listed(map(quoted, texts))}; keep one"
            raise self.fault(max(texts.values()), heading, told)
        return next(iter(texts), None)

    def row(self, table: DecisionTable, at: int, columns: dict[Heading, Input], n: int) -> Row:
        entries = tuple(self.entry(at, heading, column) for heading, column in columns.items())
        like = [*table.rows[n : n + 1], *table.rows]
        outcomes = [r.outcome if isinstance(r.outcome, tuple) else (r.outcome,) for r in like]
        known = [x for own in outcomes for x in own if isinstance(x, float)]
        headings = [h for h in self.sheet.under(layout.COUNTS) if self.text(at, h).strip()]
        if headings and headings != [layout.ALL_ROWS]:
            headings = [h for h in self.sheet.under(layout.COUNTS) if h != layout.ALL_ROWS]
        old_counts = [count for row in like for count in row.counts]
        counts = (self.number(at, h, old_counts) if self.text(at, h) else 0.0 for h in headings)
        name = self.text(at, layout.RULE)
        for heading in self.columns.keys() & {layout.RATE, layout.RISK}:
            cell = self.page.cell(at, self.columns[heading])
            if cell.data_type == "n" and cell.value is not None:
                told = "is worked out from the rows by class, so the number typed there is ignored"
                log.warning("%s %s", self.place(at, heading), told)
        return Row(
            entries,
            self.outcome(table, at, known),
            tuple(counts),
            self.flag(at, layout.ESTIMATED),
            None if not name.strip() or name.strip().isdecimal() or not table.yields else name,
            self.flag(at, layout.POLICY),
            self.text(at, layout.NOTE).strip(),
            self.place(at, layout.BAND if table.is_bands else None),
        )

    def entry(self, at: int, heading: Heading, subject: Input) -> Entry:
        text = self.text(at, heading)
        if "%" in text and subject.kind is Kind.NUMBER:
            tests = (test for test in self.program.tests_on([subject.name]) if test.op.is_ordered)
            if any(abs(float(cut)) > 1 for test in tests for cut in constants_of(test)):
                told = f"{quoted(subject.name)} has cuts beyond 1, so 5% could be 5 or 0.05"
                raise self.fault(at, heading, f"{told}; write the number without %")
        try:
            return read_entry(subject, text)
        except ValueError:
            told = f"cannot read {quoted(text)} as a test of {quoted(subject.name)}"
            told += f"; write it as in {EXAMPLES[subject.kind]}"
            raise self.fault(at, heading, told) from None

    def outcome(
        self, table: DecisionTable, at: int, known: list[float]
    ) -> Label | float | tuple[float, ...] | None:
        headings = self.sheet.under(layout.THEN)
        if not (text := self.text(at, headings[0])):
            told = "this rule gives nothing; fill it in, or delete its row"
            raise self.fault(at, headings[0], told)
        if table.yields is Yields.SCORES:
            return tuple(self.number(at, heading, known) for heading in headings)
        if table.yields is Yields.LABEL:
            labels = {word_text(label): label for label in self.program.output.classes or ()}
            if (text := text if text in labels else text.strip()) not in labels:
                told = f"{quoted(text)} is not {listed(map(quoted, labels), word='or')}"
                raise self.fault(at, headings[0], told)
            return labels[text]
        if table.yields is None or text == MISSING:
            return None
        if table.yields is Yields.TEXT:
            return "" if text == EMPTY else text
        return self.number(at, headings[0], known)

    def number(self, at: int, heading: Heading, known: list[float]) -> float:
        """A spreadsheet saves 15 digits, so a number that agrees with a known one is that one."""
        text = self.text(at, heading)
        number = typed_value(text, Kind.NUMBER)
        if not isinstance(number, float) or math.isinf(number):
            raise self.fault(at, heading, f"it needs a number, not {quoted(text)}")
        is_rounded = float(f"{number:.16g}") == number and number not in known[:1]
        near = (x for x in known if is_rounded and math.isclose(x, number, rel_tol=6e-15))
        return next(near, number)

    def flag(self, at: int, heading: Heading) -> bool:
        text = self.text(at, heading).strip().lower()
        if text not in ("", "no", "false", "yes", "true", "x"):
            raise self.fault(at, heading, f'write "yes" or leave it empty, not {quoted(text)}')
        return text in ("yes", "true", "x")
