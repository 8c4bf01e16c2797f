"""The sheet that reads each table's cells into numbers and lists, for the scoring formulas.

It finds a table's rows by position, so they may be added, removed and sorted. In the formulas of
this package, @ stands for the number of the cell's own row.
"""

import re
from collections.abc import Callable, Iterable

from xlsxwriter.utility import xl_col_to_name

from rulekit.export.workbook import layout
from rulekit.export.workbook.cells import (
    ANYTHING,
    EMPTY,
    EPOCH,
    KEYWORDS,
    OR_MISSING,
    QUOTED_MISSING,
    word_text,
)
from rulekit.export.workbook.layout import HEADINGS_ROW, WORKINGS, Heading, Sheet
from rulekit.language.program import Input, Program
from rulekit.language.rules import Yields
from rulekit.language.values import Kind
from rulekit.passes.tables.form import DecisionTable

SPARE_ROWS, SPARE_VALUES = 10, 3  # what a person may add to a table, and to a list of numbers
_NO_CUT = "4E+307"  # past any value, and past what stands for infinity
_REST = 32_767


class Workings:
    def __init__(self, program: Program, sheets: list[Sheet]) -> None:
        self.program = program
        self.texts: dict[str, str] = {}  # those that no formula could quote, with their cells
        self.regions: dict[tuple[str | None, bool], Region] = {}
        top = HEADINGS_ROW
        for sheet in sheets:
            for table in sheet.tables:
                self.regions[table.key] = region = Region(self, sheet, table, top + 2)
                top = region.last + 2
        # For each sheet: what is wrong with it, or "".
        self.checks = [_check(s, [self.regions[t.key] for t in s.tables]) for s in sheets]

    def text(self, text: str) -> str:
        """A user's text as a formula may use it."""
        if re.fullmatch(r"[\w .-]{0,200}", text):
            return f'"{text}"'
        return self.texts.setdefault(text, f"{WORKINGS}!$A${HEADINGS_ROW + len(self.texts) + 1}")


def column_at(sheet: Sheet, heading: Heading) -> str:
    letter = xl_col_to_name(sheet.headings.index(heading))
    return f"'{sheet.name}'!${letter}:${letter}"


def _check(sheet: Sheet, regions: list["Region"]) -> str:
    outcomes = column_at(sheet, sheet.under(layout.THEN)[0])
    filled = f"COUNTA(INDEX({outcomes},{_top(sheet)}+1):INDEX({outcomes},100000))"
    used = "+".join(f"SUM({region.local('used')})" for region in regions) + "+1" * sheet.is_card
    unread = ",".join(region.local("unread") for region in regions)
    headings = f"COUNTA('{sheet.name}'!${HEADINGS_ROW}:${HEADINGS_ROW})"
    return (
        f'IF(SUM({unread})>0,"{sheet.name}: cannot read row "&MAX({unread}),'
        f"IF(AND({filled}={used},{headings}={len(sheet.headings)}),"
        f'"","{sheet.name}: too much has changed for these formulas; import and export it again"))'
    )


def _top(sheet: Sheet) -> str:
    return f"ROW('{sheet.name}'!$A${HEADINGS_ROW})"


class Region:
    """One table's columns of formulas. `names` are what the scoring sheet calls those it uses."""

    def __init__(self, workings: Workings, sheet: Sheet, table: DecisionTable, first: int) -> None:
        self.sheet, self.table, self.first = sheet, table, first
        self.title = table.name or sheet.name
        self.size = len(table.rows) + SPARE_ROWS
        self.last = first + self.size - 1
        self.columns: dict[str, str] = {}
        self.names: dict[str, str] = {}
        self.prefix = f"table{len(workings.regions) + 1}_"
        self.n_values: dict[int, int] = {}
        position = self.add("position", f"ROW()-ROW($C${first - 1})")
        if sheet.is_card:
            inputs = column_at(sheet, layout.INPUT)
            end = 2 * sum(len(own.rows) + SPARE_ROWS for own in sheet.tables) + 100
            inputs = f"INDEX({inputs},1):INDEX({inputs},{end})"
            is_own = f"EXACT({inputs},{workings.text(table.columns[0].name)})"
            rows = f"ROW($A$1:$A${end})"
            found = f"SMALL({rows}+{end}*(1-{is_own}*({rows}>{_top(sheet)})),{position})"
            self.row = self.add("row", f"SUMPRODUCT({found})")
        else:
            self.row = self.add("row", f"{_top(sheet)}+{position}")
        outcomes = sheet.under(layout.THEN)
        used = self.add("used", f'1*({self.source(outcomes[0])}&""<>"")')
        numbers, blanks = [], []
        for n, subject in enumerate(table.columns, 1):
            cell = self.source(layout.BAND if sheet.is_card else (layout.IF, subject.name))
            text = self.add(f"text{n}", f'TRIM({cell}&"")')
            blanks.append(self.add(f"any{n}", f"1*{_is_one_of(text, ANYTHING)}"))
            numbers += self._entry(n, subject, text, blanks[-1])
        is_otherwise = f"MIN({','.join(blanks)})=1" if blanks else "TRUE"
        ahead = f"IF({used}=1,IF({is_otherwise},0,{self.size}),0)"
        self.add("rank", f"{used}*({self.size + 1}-{position})+{ahead}")
        for n, heading in enumerate(outcomes):
            numbers += self._outcome(workings, f"gives{n}", self.source(heading), used)
        for n, heading in enumerate(sheet.under(layout.COUNTS)):
            if table.yields is Yields.LABEL:
                numbers.append(self.add(f"count{n}", f"{self.source(heading)}+0"))
        if table.name is None:
            name = f'{self.source(layout.RULE)}&""'
            self.add("name", f'IF({name}="",{position}&"",{name})')
        is_empty = f"AND({used}=0,{is_otherwise})"
        is_read = f"AND({used}=1,NOT(ISERROR(SUM({','.join(numbers) or 0}))))"
        self.add("unread", f"IF({is_empty},0,IF({is_read},0,{self.row}))")

    def add(self, key: str, formula: str) -> str:
        self.columns[key] = formula
        return f"${self.letter(key)}@"

    def letter(self, key: str) -> str:
        return xl_col_to_name(list(self.columns).index(key) + 2)

    def local(self, key: str, last: str | None = None) -> str:
        return f"${self.letter(key)}${self.first}:${self.letter(last or key)}${self.last}"

    def name(self, key: str, last: str | None = None) -> str:
        """The name of a column, or of several side by side."""
        self.names[self.prefix + key] = f"={WORKINGS}!{self.local(key, last)}"
        return self.prefix + key

    def source(self, heading: Heading) -> str:
        return f"INDEX({column_at(self.sheet, heading)},{self.row})"

    def _outcome(self, workings: Workings, key: str, cell: str, used: str) -> list[str]:
        """A label is read as its position among the classes, from 1."""
        if self.table.yields is Yields.LABEL:
            words = map(word_text, workings.program.output.classes or ())
            each = (f'{n}*EXACT({cell}&"",{workings.text(w)})' for n, w in enumerate(words, 1))
            return [f"1/{self.add(key, '+'.join(each))}"]
        if self.table.yields in (Yields.TEXT, None):
            self.add(key, f'IF(EXACT({cell},"{EMPTY}"),"",{cell}&"")')
            return []
        number = f"IF({cell}={QUOTED_MISSING},{QUOTED_MISSING},{cell}+0)"
        return [f"N({self.add(key, f'IF({used}=0,0,{number})')})"]

    def _entry(self, n: int, subject: Input, text: str, is_any: str) -> list[str]:
        """Columns for one entry. Those that it returns have an error if the cell is unreadable."""
        size = len(OR_MISSING)
        has_suffix = f'LOWER(RIGHT({text},{size}))="{OR_MISSING}"'
        self.add(f"gap{n}", f'1*OR({is_any}=1,LOWER({text})="missing",{has_suffix})')
        body = f'IF({_is_one_of(text, KEYWORDS)},"",LEFT({text},LEN({text})-{size}*({has_suffix})))'
        has_none = _is_one_of(text, ("missing", "never"))
        if subject.kind is Kind.TEXT:
            body = self.add(f"body{n}", body)
            is_negated = f'(LOWER(LEFT({body},4))="not ")'
            self.add(f"only{n}", f'1*OR({has_none},AND({body}<>"",NOT{is_negated}))')
            values = replaced(f"MID({body},1+4*{is_negated},{_REST})", _IN_LISTS)
            self.add(f"values{n}", f'IF({body}="","",";"&{values}&";")')
            has_bare_comma = f'AND(ISNUMBER(FIND(",",{body})),ISERROR(FIND("""",{body})))'
            return [self.add(f"commas{n}", f"IF({has_bare_comma},NA(),0)")]
        rest = body = self.add(f"body{n}", replaced(f"LOWER({body})", _IN_NUMBERS))
        read, numbers = _READERS[subject.kind], []
        for key, sign, none in (("low", ">", f"-{_NO_CUT}"), ("high", "<", _NO_CUT)):
            has, end = f'LEFT({rest},1)="{sign}"', f'FIND("|",{rest}&"|")'
            shut = self.add(f"{key}_in{n}", f'1*(LEFT({rest},2)="{sign}=")')
            cut = read(f"MID({rest},2+{shut},{end}-2-{shut})")
            numbers.append(self.add(f"{key}{n}", f"IF({has},{cut},{none})") + "*0")
            rest = self.add(f"after_{key}{n}", f"IF({has},MID({rest},{end}+1,{_REST}),{rest})")
        self.add(f"cut{n}", f"1*(LEN({rest})<LEN({body}))")
        self.add(f"only{n}", f'1*OR({has_none},AND({rest}<>"",LEFT({rest},3)<>"not"))')
        entries = (row.entries[n - 1] for row in self.table.rows)
        self.n_values[n] = max(len(e.only or e.excluded) for e in entries) + SPARE_VALUES
        rests = [self.add(f"list{n}_0", f'SUBSTITUTE({rest},"not","",1)')]
        for k in range(1, self.n_values[n] + 1):
            after = f'MID({rests[-1]},FIND(";",{rests[-1]}&";")+1,{_REST})'
            rests.append(self.add(f"list{n}_{k}", after))
        cells = []
        for k, rest in enumerate(rests[:-1], 1):
            value = read(f'LEFT({rest},FIND(";",{rest}&";")-1)')
            cells.append(self.add(f"value{n}_{k}", f'IF({rest}="",{_NO_CUT},{value})'))
        whole = f'IF({rests[-1]}="",{"+".join(numbers)}+0*MAX({cells[0]}:{cells[-1]}),NA())'
        return [self.add(f"read{n}", whole)]


def replaced(text: str, pairs: Iterable[tuple[str, str]]) -> str:
    def literal(part: str) -> str:
        if not part.isprintable():
            return f"_xlfn.UNICHAR({ord(part)})"
        return '"' + part.replace('"', '""') + '"'

    for old, new in pairs:
        text = f"SUBSTITUTE({text},{literal(old)},{literal(new)})"
    return text


def _is_one_of(text: str, words: Iterable[str]) -> str:
    return "OR(" + ",".join(f'LOWER({text})="{word}"' for word in words) + ")"


_IN_LISTS = [("; ", ";"), (" ;", ";"), ('"', "")]
_IN_NUMBERS = [(" ", ""), ("≤", "<="), ("≥", ">="), ("and", "|"), ("inf", "3e307"), ("%", "e-2")]
# None of these depends on the user's locale.
_READERS: dict[Kind, Callable[[str], str]] = {
    Kind.NUMBER: lambda text: f'_xlfn.NUMBERVALUE({text},".","|")',
    Kind.BOOLEAN: lambda text: f'IF({text}="true",1,IF({text}="false",0,NA()))',
    Kind.DATE: lambda t: f"DATE(MID({t},1,4)+0,MID({t},6,2)+0,MID({t},9,9)+0)-{EPOCH}",
}
