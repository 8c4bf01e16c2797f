"""Which sheet holds which table, and under which headings. The writer and the reader share it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from rulekit.errors import UnsupportedError
from rulekit.export.workbook.cells import word_text
from rulekit.language.block import Block
from rulekit.language.claims import ReasonText
from rulekit.language.expressions import Chain, Expression, Name, Number
from rulekit.language.program import Let, Program
from rulekit.language.rules import Yields
from rulekit.passes.tables.bands import as_bands
from rulekit.passes.tables.form import DecisionTable, tables_of

SUMMARY, CARD, SCORE, WORKINGS, RECORD = "Summary", "Card", "Score", "Workings", "Rule file"
MARK = "rulekit workbook 1"  # the first cell of RECORD
BASE_POINTS = "Base points"
HEADINGS_ROW = 5  # from 1. The row above it has the groups

Heading = tuple[str, str]  # a group, and a column's own heading
IF, THEN, COUNTS, FIGURES = "If", "Then", "Rows by class", "Training"
INPUT, BAND, POINTS = ("Band", "Input"), ("Band", "Values"), (THEN, "Points")
RULE, POLICY = ("Rule", "Name"), ("Rule", "Policy")
RATE, RISK = (FIGURES, "Event rate"), (FIGURES, "Risk given")
ALL_ROWS = (COUNTS, "(all)")
CODE, WORDING = ("Reason", "Code"), ("Reason", "Wording")
ESTIMATED, NOTE = ("Notes", "Estimated"), ("Notes", "Note")
# The groups and headings of SCORE.
PASTED, ANSWER, SHARES, VALUES = "Paste rows here", "Answer", "Probability", "Values"
ID, STATUS, PREDICTION = ("Row", "Id"), (ANSWER, "Status"), (ANSWER, "Prediction")
FIRED = (ANSWER, "Rule")


class Sheet(NamedTuple):
    name: str
    tables: list[DecisionTable]
    headings: list[Heading]

    @property
    def is_card(self) -> bool:
        return self.name == CARD

    def under(self, group: str) -> list[Heading]:
        return [heading for heading in self.headings if heading[0] == group]


def sheets_of(program: Program) -> list[Sheet]:
    """The card, which has the bands of all the inputs in its sum; then a sheet for each table."""
    total = total_of(program)
    terms = terms_of(total) if total else []
    bands: dict[str, DecisionTable] = {}
    others = []
    for table in tables_of(program):
        banded = as_bands(table) if table.name in terms and table.yields is Yields.NUMBER else table
        subject = table.columns[0].name if banded.is_bands else BASE_POINTS
        if subject.lower() == BASE_POINTS.lower() or subject in bands or not subject:
            others.append(table)
        else:
            bands[subject] = banded
    groups = [list(bands.values())] * bool(bands) + [[table] for table in others]
    names = [CARD] * bool(bands) + list(_sheet_names(others))
    return [Sheet(n, own, _headings(program, own, n == CARD)) for n, own in zip(names, groups)]


def total_of(program: Program) -> Let | None:
    step = program.named[program.scorecard.total] if program.scorecard else None
    return step if isinstance(step, Let) else None


def terms_of(total: Let) -> list[str]:
    """The names that a sum adds as they are."""
    chain = with_base(total, Number(0.0)).expression
    assert isinstance(chain, Chain)
    pairs = zip(chain.operators, chain.operands[1:])
    return [term.name for sign, term in pairs if sign == "+" and isinstance(term, Name)]


def base_points(total: Let) -> float:
    match total.expression:
        case Chain(operators, (Number(value, False), *_)) if operators[0] in "+-":
            return value
    return 0.0


def with_base(total: Let, base: Expression) -> Let:
    """The sum with this as its first term, in place of any constant there."""
    match total.expression:
        case Chain(operators, (Number(_, False), *rest)) if operators[0] in "+-":
            return replace(total, expression=Chain(operators, (base, *rest)))
        case Chain(operators, operands) if operators[0] in "+-":
            return replace(total, expression=Chain("+" + operators, (base, *operands)))
    return replace(total, expression=Chain("+", (base, total.expression)))


def reason_of(program: Program, table: DecisionTable) -> ReasonText:
    """That of a card's input, which a file may give under the name of its points."""
    given, subject = {reason.name: reason for reason in program.reasons}, table.columns[0].name
    return given.get(subject) or given.get(table.name or "") or ReasonText(subject)


def block_of(program: Program, table: DecisionTable) -> Block:
    blocks = (block for block in program.all_blocks if block.name == table.name)
    return next(blocks) if table.yields else program.guard or next(blocks)


def total_heading(program: Program) -> Heading:
    return FIGURES, "Weighted rows" if program.provenance.weighted else "Rows"


def _headings(program: Program, tables: list[DecisionTable], is_card: bool) -> list[Heading]:
    table, rows = tables[0], [row for table in tables for row in table.rows]
    classes = list(map(word_text, program.output.classes or ()))
    widths = {len(row.counts) for row in rows} - {0}
    counts = [(COUNTS, label) for label in classes] if len(classes) in widths else []
    if ALL_ROWS in counts:
        raise UnsupportedError(f'a workbook cannot count a class named "{ALL_ROWS[1]}"; rename it')
    figures = [total_heading(program), *[RATE] * (len(classes) == 2)] if counts else []
    counts += [ALL_ROWS] if widths - {len(classes)} else []
    notes = [ESTIMATED] * any(row.approximate for row in rows) + [NOTE]
    if is_card:
        names = [RULE] * any(row.name for row in rows)
        return [INPUT, BAND, POINTS, *figures, *counts, CODE, WORDING, *names, *notes]
    block = block_of(program, table)
    figures += [RISK] * bool(RATE in figures and (block.prior or block.odds))
    outcomes = classes if table.yields is Yields.SCORES else [table.name or program.output.name]
    policy = [POLICY] * (table.name is None and table.yields is not None)
    asked = [(IF, column.name) for column in table.columns]
    return [RULE, *policy, *asked, *((THEN, o) for o in outcomes), *figures, *counts, *notes]


def _sheet_names(tables: list[DecisionTable]) -> Iterator[str]:
    taken = {name.lower() for name in (SUMMARY, CARD, SCORE, WORKINGS, RECORD, "History")}
    for table in tables:
        wanted = table.name or ("Rules" if table.yields else "No answer")
        name = stem = re.sub(r"[^\w ]|[^\0-\uffff]", "_", wanted)[:26].strip() or "Table"
        for number in range(2, len(taken) + 3):
            name = f"{stem} {number}" if name.lower() in taken else name
        taken.add(name.lower())
        yield name
