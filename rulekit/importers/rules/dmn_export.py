"""Read back a DMN file that rulekit wrote, whose tables a person may have edited."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import product

from rulekit.errors import RuleFileError, UnsupportedError
from rulekit.export.dmn.cells import STRING
from rulekit.export.dmn.decisions import Decision, Decisions, Line, shares_of
from rulekit.importers.rules import feel
from rulekit.importers.rules.alternatives import OneSubject, cells_on
from rulekit.importers.rules.building import placed
from rulekit.importers.rules.formulas import And, Constant, Field
from rulekit.importers.rules.markup import Element, text_of
from rulekit.language.block import Block
from rulekit.language.parser import parse
from rulekit.language.program import Input, Program
from rulekit.language.rules import Yields
from rulekit.language.values import Label
from rulekit.passes.tables.entries import Entry, entry_of
from rulekit.passes.tables.form import DecisionTable, Row, column_of
from rulekit.passes.tables.restoring import with_estimates, with_tables
from rulekit.wording import quoted

_COUNT = r"\d+(?:\.\d+)?"
_NOTE = re.compile(
    rf"(policy\b(?!\s*\w))?\s*({STRING})?\s*"
    rf"(?:(~)?\[((?:{_COUNT}(?:, *|(?=\])))+)\])?\s*#?(.*)",
    re.DOTALL | re.IGNORECASE,
)
_REMEDY = (
    "undo that and make the change in the rule file, or delete the element <rulekit:rules> to "
    "import the decisions alone, without the policy, the claims and the reasons"
)


def restored(document: Element, record: Element) -> Program:
    try:
        program = parse(record.text + "\n")
    except RuleFileError as error:
        why = error.problems[0].message
        raise record.refusal(f"the rule file in it is damaged ({why}); export it again") from None
    model = Decisions(program)
    nodes = {node.get("name"): node for node in document.all("decision")}
    tables = []
    for decision in model.all:
        if (node := nodes.pop(decision.name, None)) is None:
            raise document.refusal(f"the decision {quoted(decision.name)} is gone; {_REMEDY}")
        with placed(f"{node.place}, {quoted(decision.name)}"):
            tables += _changed(model, decision, node)
    for name, node in nodes.items():
        raise node.refusal(f"the decision {quoted(name)} is new; {_REMEDY}")
    return with_estimates(program, with_tables(program, tables)) if tables else program


def _changed(model: Decisions, old: Decision, node: Element) -> list[DecisionTable]:
    if (table := node.first("decisionTable")) is None:
        if old.text and text_of(node.first("literalExpression")).split() == old.text.split():
            return []
        raise UnsupportedError(f"its expression was changed; {_REMEDY}")
    outputs = list(table.all("output"))
    names, were = [own.get("name") for own in outputs], [own.name for own in old.parts]
    if table.get("hitPolicy") != "FIRST" or ((names[1:] or were[1:]) and names != were):
        raise UnsupportedError(f"its hit policy or its outputs were changed; {_REMEDY}")
    limits = (e for own in table.children for e in own.all("inputValues", "defaultOutputEntry"))
    if any(map(text_of, limits)):
        raise UnsupportedError(f"it was given input values or a default; {_REMEDY}")
    columns = [text_of(own.first("inputExpression")) for own in table.all("input")]
    rules, lines = list(table.all("rule")), []
    for n, rule in enumerate(rules):
        cells = [text_of(own) or "-" for own in rule.all("inputEntry")]
        values = list(map(text_of, rule.all("outputEntry")))
        if (len(cells), len(values)) != (len(columns), len(outputs)):
            raise UnsupportedError(f"rule {n + 1} has not one entry for each column")
        note = "".join(own.text for own in rule.all("description"))
        lines.append(Line(cells, values, note))
    if columns == [own.name for own in old.columns] and lines == old.lines:
        return []
    if old.table is None:
        raise UnsupportedError(f"this table is no block of rules, and was changed; {_REMEDY}")
    if any(row.is_policy for row in old.table.rows) and not any(line.note for line in lines):
        raise UnsupportedError(
            "its rules have lost the descriptions that say which are policy; edit it with a tool "
            f"that keeps them, or {_REMEDY}"
        )
    places = [f"{rule.place}, rule {n} of {quoted(old.name)}" for n, rule in enumerate(rules, 1)]
    return [_Table(model, old, old.table, columns).read(lines, places)]


class _Table:
    def __init__(
        self, model: Decisions, old: Decision, table: DecisionTable, columns: Sequence[str]
    ) -> None:
        self.model, self.old, self.table = model, old, table
        subjects = {own: name for name, own in model.names.items() if _is_read_plainly(model, name)}
        subjects |= {own.name: name for name, own in model.tested.items()}
        if unknown := [text for text in columns if text not in subjects]:
            raise UnsupportedError(f"the column {quoted(unknown[0])} is new to it; {_REMEDY}")
        self.subjects = [subjects[text] for text in columns]
        self.columns = tuple(column_of(model.program, n) for n in dict.fromkeys(self.subjects))
        is_alike = columns == [own.name for own in old.columns]
        # A rule whose cells are as they were keeps its tests as they were written.
        rows = zip(old.lines, table.rows) if is_alike else ()
        self.known = {tuple(line.cells): row.entries for line, row in rows}

    def read(self, lines: list[Line], places: list[str]) -> DecisionTable:
        if not lines:
            raise UnsupportedError("it has no rules; end it with one that has no condition")
        if self.table.yields is None:
            *lines, last = lines
            ends_in_false = last[:2] == (["-"] * len(last.cells), ["false"])
            if not (ends_in_false and all(line.values == ["true"] for line in lines)):
                raise UnsupportedError("each rule must give true, and the last, of dashes, false")
        rows = []
        for line, place in zip(lines, places):
            with placed(place):
                parts = list(self._entries(line.cells))
                row = self._outcome(line, len(parts))._replace(place=place)
                for n, entries in enumerate(parts):
                    rows.append(row._replace(entries=entries, name=None if n else row.name))
        return replace(self.table, columns=self.columns, rows=tuple(rows))

    def _entries(self, cells: Sequence[str]) -> Iterator[tuple[Entry, ...]]:
        if tuple(cells) in self.known:
            return iter([self.known[tuple(cells)]])
        found = []
        for column in self.columns:
            texts = [text for name, text in zip(self.subjects, cells) if name == column.name]
            if column.name in self.model.as_digits:
                texts = [re.sub(r"\b(\d{1,4})(\d\d)(\d\d)\b", _as_date, text) for text in texts]
            found.append(_entries_for(column, texts))
        if math.prod(map(len, found)) > 1_000:
            raise UnsupportedError("it would become more than 1,000 rules, the limit; split it")
        return product(*found)

    def _outcome(self, line: Line, n_parts: int) -> Row:
        """That of each of the rules that a line becomes, which share its counts equally."""
        policy, name, rough, sizes, note = next(_NOTE.finditer(line.note)).groups()
        counts = tuple(map(float, re.findall(_COUNT, sizes or "")))
        name = name and str(_constant(name))
        whole = Row((), None, counts, bool(rough), name, bool(policy), note.strip())
        is_rough = bool(rough or (counts and n_parts > 1))
        row = whole._replace(counts=tuple(n / n_parts for n in counts), approximate=is_rough)
        values = [_constant(text) for text in line.values]
        numbers = [float(value) for value in values if isinstance(value, Decimal)]
        first, classes = values[0], self.model.classes
        match self.table.yields:
            case None:
                return row
            case Yields.SCORES if len(numbers) == len(values):
                return row._replace(outcome=tuple(numbers))
            case Yields.NUMBER if numbers or first is None:
                return row._replace(outcome=numbers[0] if numbers else None)
            case Yields.TEXT if isinstance(first, str | None):
                return row._replace(outcome=first)
            case Yields.LABEL if first in classes and (block := self.model.program.block):
                row = row._replace(outcome=next(label for label in classes if label == first))
                return _with_shares(block, row, values[1:], classes)
        raise UnsupportedError(f"this table cannot give {', '.join(line.values) or 'nothing'}")


def _is_read_plainly(model: Decisions, name: str) -> bool:
    item = model.program.subject(name)
    return not (item.trim or item.missing or name in model.as_digits)


def _as_date(match: re.Match[str]) -> str:
    return f'date("{int(match[1]):04}-{match[2]}-{match[3]}")'


def _constant(text: str) -> Constant:
    value = feel.expression(text or "null", {})
    if not isinstance(value, Constant):
        raise UnsupportedError(f"a rule gives a constant, and not {text}")
    return value


def _with_shares(
    block: Block, row: Row, given: Sequence[Constant], classes: Sequence[Label]
) -> Row:
    """Probabilities that were edited become counts with the same total."""
    if all(value is None for value in given):
        return row
    shares = [float(value) for value in given if isinstance(value, Decimal) and value >= 0]
    if len(shares) != len(classes) or not math.isclose(sum(shares), 1):
        raise UnsupportedError("its probabilities must add up to 1, or be left empty")
    is_usable = len(row.counts) == len(classes) and any(row.counts)
    row = row if is_usable else row._replace(counts=())
    if all(map(math.isclose, shares, shares_of(block, row, classes))):
        return row
    prior = block.prior or [0.0] * len(classes)
    weights = [share / odds for share, odds in zip(shares, block.odds)] or shares
    pairs = zip(prior, weights)
    least = max(more / w * sum(weights) if w else math.inf for more, w in pairs if more or w)
    if least == math.inf:
        raise UnsupportedError("under this file's prior no probability is 0; give a small one")
    total = max(least, sum(row.counts or [100]) + sum(prior))
    counts = (max(0.0, w / sum(weights) * total - more) for w, more in zip(weights, prior))
    return row._replace(counts=tuple(counts), approximate=True)


def _entries_for(column: Input, cells: Iterable[str]) -> list[Entry]:
    """Entries of which one holds wherever all the cells of one column do."""
    subject = Field(column.name)
    reader = OneSubject(subject, column.kind)
    found = reader.read(And(tuple(feel.unary_tests(text, subject, {}) for text in cells)))
    if found is None:
        raise UnsupportedError(
            f"compare {quoted(column.name)} only with constants of its type, {column.kind}"
        )
    axis = reader.axis(column.special)
    # In FEEL a special code is a number like any other, so a cut may hold on it.
    codes = (c for c in column.special for tests in found if all(t.holds(c) for t in tests))
    if not (passing := cells_on(axis, found) | sum(set(map(axis.cell_of, codes)))):
        return [Entry(only=())]
    return [entry_of(axis.subject, axis.tests(part)) for part in axis.writable_parts(passing)]
