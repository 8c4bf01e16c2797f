"""A program's blocks as decision tables: a column for each subject, and a row for each rule."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from rulekit.errors import UnsupportedError
from rulekit.language.block import Block
from rulekit.language.examples import Examples
from rulekit.language.program import Input, Program
from rulekit.language.rules import Comments, Rule, Test, Yields, constants_of
from rulekit.language.values import Kind, Label, Value
from rulekit.passes.regions.space import written_paths
from rulekit.passes.tables.entries import ANY, Entry, entry_of
from rulekit.wording import quoted

MAX_TABLES = 150
MAX_RULES = 2_000  # in all the tables


class Row(NamedTuple):
    entries: tuple[Entry, ...]  # one for each column
    # A label, a text, a number, or a number for each class. None is missing, or no answer.
    outcome: Label | float | tuple[float, ...] | None
    counts: tuple[float, ...] = ()
    approximate: bool = False
    name: str | None = None
    is_policy: bool = False
    note: str = ""  # the rule's comments, a line each
    place: str = ""  # where a reader found it, for messages

    @property
    def is_otherwise(self) -> bool:
        return all(entry == ANY for entry in self.entries)


@dataclass(frozen=True)
class DecisionTable:
    """The first row whose entries all hold gives the outcome. The last holds for any row."""

    name: str | None  # None for the result, and for the abstentions
    yields: Yields | None  # None for the abstentions, which have no last row for all others
    columns: tuple[Input, ...]
    rows: tuple[Row, ...]
    is_bands: bool = False  # see `bands.py`

    @property
    def asked(self) -> Iterator[tuple[Input, Entry]]:
        """Every cell, with its column."""
        return (pair for row in self.rows for pair in zip(self.columns, row.entries))

    @property
    def key(self) -> tuple[str | None, bool]:
        """What tells it from a program's other tables."""
        return self.name, self.yields is None


def tables_of(program: Program) -> list[DecisionTable]:
    """The steps' tables, the abstentions', the result's and the later steps', in that order."""
    _check_size(program)
    tables = [table_of(program, step) for step in program.steps if isinstance(step, Block)]
    if guard := program.guard:
        columns = tuple(column_of(program, name) for name in guard.subjects)
        rows = (
            Row(_entries(program, columns, line.tests), None, note=note_of(line.comments))
            for line in program.abstentions
        )
        tables.append(DecisionTable(None, None, columns, tuple(rows)))
    last = (program.result, *program.later_steps)
    return tables + [table_of(program, step) for step in last if isinstance(step, Block)]


def table_of(program: Program, block: Block) -> DecisionTable:
    """A nested rule's row has the tests of the rules around it too."""
    columns = tuple(column_of(program, name) for name in block.subjects)
    words = program.output.classes if block.yields is Yields.LABEL else block.words

    def row(rule: Rule, tests: tuple[Test, ...]) -> Row:
        outcome = None if rule.outcome != rule.outcome else rule.outcome
        outcome = words[int(outcome)] if words and outcome is not None else outcome
        marks = rule.approximate, rule.name, rule.is_policy, note_of(rule.comments)
        return Row(_entries(program, columns, tests), outcome, rule.counts, *marks)

    rows = tuple(row(*path) for path in written_paths(block))
    return DecisionTable(block.name, block.yields, columns, rows)


def column_of(program: Program, name: str) -> Input:
    """A subject as a table shows it: named text and the label hold their words, not indices."""
    if not (words := program.words(name)):
        return program.subject(name)
    kind = {str: Kind.TEXT, bool: Kind.BOOLEAN}.get(type(words[0]), Kind.NUMBER)
    return Input(name, kind, known=tuple(w if isinstance(w, str) else float(w) for w in words))


def _entries(
    program: Program, columns: tuple[Input, ...], tests: tuple[Test, ...]
) -> tuple[Entry, ...]:
    def own(column: Input) -> Iterator[Test]:
        words: tuple[Value, ...] = (column.known or ()) if program.words(column.name) else ()
        for test in (test for test in tests if test.subject == column.name):
            if words and (named := tuple(words[int(index)] for index in constants_of(test))):
                test = test._replace(operand=named if test.op.is_set else named[0])
            yield test

    return tuple(entry_of(column, list(own(column))) for column in columns)


def note_of(comments: Comments) -> str:
    return "\n".join(line.strip() for line in (*comments.above, comments.beside or "")).strip()


def _check_size(program: Program) -> None:
    for step in program.steps:
        if isinstance(step, Examples):
            raise UnsupportedError(
                f"{quoted(step.name)} is a table of examples, which no decision table can hold; "
                "learn rules from it with `rulekit distill`"
            )
    n_tables, n_rules = len(program.all_blocks), sum(b.n_outcomes for b in program.all_blocks)
    if n_tables > MAX_TABLES or n_rules > MAX_RULES:
        raise UnsupportedError(
            f"this model is too large for decision tables: it has {n_rules:,} rules in "
            f"{n_tables:,} blocks, and the limits are {MAX_RULES:,} and {MAX_TABLES:,}; export to "
            "python or sql, or shorten it with `rulekit distill`"
        )
