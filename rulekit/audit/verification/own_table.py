"""Verify an SQL scorer where it will run: on a table's own rows, types and collations."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from functools import partial
from typing import Any

import numpy as np

from rulekit.audit.verification.comparing import ScorerRun, rows_of
from rulekit.audit.verification.report import TableResult
from rulekit.audit.verification.scorers import SqlScorer, replies_in
from rulekit.databases.database import Database, Values
from rulekit.databases.tables import column_types, snapshot
from rulekit.errors import DatabaseError, DataError, SettingError
from rulekit.export.sql.saved import ROW_NUMBER, SavedSql
from rulekit.language.rules import constants_of
from rulekit.language.values import Kind, Value, natural
from rulekit.passes.probes import Row, as_read
from rulekit.progress import progress
from rulekit.table.columns import Table, look_alikes
from rulekit.table.frames import Frame
from rulekit.table.options import ReadOptions
from rulekit.table.remote.relation import (
    Relation,
    batches_of,
    fetch_rows,
    first_rows,
    heading,
    relation_in,
    selection,
)
from rulekit.wording import counted, listed, quoted

SAMPLE = 10_000


class OwnTable:
    def __init__(self, run: ScorerRun, options: ReadOptions) -> None:
        assert isinstance(run.scorer, SqlScorer)
        self.run, self.result, self.scorer, self.options = run, run.result, run.scorer, options
        self.database, self.program = self.scorer.database, self.scorer.program
        if self.database.dialect.name in ("spark", "clickhouse"):
            raise SettingError(f"{self.scorer.name} has no URL, and so no table of yours to read")
        self.relation = relation_in(self.database, options)
        self.names = heading(self.relation)
        read = self.scorer.options.read_columns(self.program)
        self.columns = {self.program.subject(name): column for name, column in read.items()}
        self.texts = {item: Counter[Value]() for item in self.columns if item.kind is Kind.TEXT}
        self.takes_rows = _stores(self.database, Kind.NUMBER, [0.0])  # in a temporary table

    def verify(self, witnesses: Sequence[Row], all_rows: bool) -> None:
        name, n_scored, n_witnesses = self.relation.shown, 0, 0
        self.misfits = list(self._name_misfits()) or list(self._type_misfits())
        fits = not self.misfits
        with snapshot(self.database):
            n_rows = self.database.count(self.relation.sql)
            step = 1 if all_rows else max(math.ceil(n_rows / (self.options.sample or SAMPLE)), 1)
            if fits:
                with progress(f"Scoring {name}"):
                    n_scored = self._score(self.relation.sql, n_rows, step, is_own=True)
        self.misfits += self._spelling_misfits()
        if fits and self.takes_rows and self.columns:
            with self.database.temporary_table(self._typed(witnesses)) as table:
                n_witnesses = self._score(table, self.database.count(table), 1, is_own=False)
        self.result.misfits = tuple(dict.fromkeys(self.misfits))
        self.result.table = TableResult(name, n_rows, n_scored, n_witnesses, self.takes_rows)

    def _name_misfits(self) -> Iterator[str]:
        """`predict` finds a column that is spelt nearly right, and SQL does not."""
        folded, names = self.database.dialect.folded, self.names.names
        options = dict.fromkeys(self.scorer.options.keep, "--keep ")
        options |= {column: f"--column {item.name}=" for item, column in self.columns.items()}
        for column, option in options.items():
            try:
                if folded(column) not in map(folded, names):
                    actual = names[self.names.position(column)]
                    spelt = f"the column {quoted(column)} is spelt {quoted(actual)} here"
                    yield f"{spelt}; export with {option}{actual}"
            except DataError as error:
                yield str(error)

    def _type_misfits(self) -> Iterator[str]:
        places = list(map(self.names.position, self.columns.values()))
        rows = first_rows(self.relation, places)
        for item, index in zip(self.columns, places):
            try:
                rows.column_as(index, item, exact=True)
            except DataError as error:
                yield str(error)

    def _spelling_misfits(self) -> Iterator[str]:
        """Text that is probably a misspelt known value. Comparing answers would not show it."""
        tests = self.program.tests_on({item.name for item, found in self.texts.items() if found})
        for item, counts in self.texts.items():
            tested = (c for test in tests if test.subject == item.name for c in constants_of(test))
            known = list(dict.fromkeys([*(item.known or ()), *tested])) if counts else []
            column = f"the column {quoted(self.columns[item])}"
            if alike := look_alikes(counts, known):
                pairs = (f"{quoted(text)} for {quoted(value)}" for text, value in alike.items())
                cells = counted(sum(counts[text] for text in alike), "row")
                yield f"{column} has {listed(pairs, 3)}, in {cells}; SQL compares text exactly"
            elif counts and item.known and counts.keys().isdisjoint(known):
                yield (
                    f"{column} has {listed(map(quoted, counts), 3)}, and none of the values that "
                    f"the rules know: {listed(map(quoted, known), 3)}"
                )

    def _score(self, source: str, n_rows: int, step: int, is_own: bool) -> int:
        """Compare every so many rows of a source, and return how many that was."""
        result, n_wanted, n_scored = self.result, math.ceil(n_rows / step), 0
        for query in self.scorer.queries:
            is_first, earlier = query is self.scorer.queries[0], result.n_mismatches
            n_back = total = 0
            try:
                for frame in self._frames(query, source, step, is_own):
                    numbers = self._compare(query, frame, is_own, is_first)
                    n_back, total = n_back + len(numbers), total + sum(numbers)
            except (DatabaseError, DataError) as error:
                self.misfits.append(f"the scorer fails on its rows: {error}")
                break
            n_scored = n_back if is_first else n_scored
            if (n_back, total) != (n_wanted, n_wanted + step * math.comb(n_wanted, 2)):
                back = f"{n_back:,} came back for {n_wanted:,}"
                self.misfits.append(f"the scorer loses or doubles rows: {back}")
            if result.n_mismatches > earlier or n_back != n_wanted:
                break
        result.n_rows += n_scored
        return n_scored

    def _frames(self, query: SavedSql, source: str, step: int, is_own: bool) -> Iterator[Frame]:
        """Each row's number, its inputs and its answer, from one statement that needs no key."""
        quote, read = self.database.dialect.quote, self.columns.values()
        copies = {f"rulekit_cell_{n}": column for n, column in enumerate(read)}
        selected = [
            f"row_number() OVER () AS {ROW_NUMBER}",
            *(f"t.{quote(column)}" for column in dict.fromkeys([*read, *query.options.keep])),
            *(f"t.{quote(column)} AS {name}" for name, column in copies.items()),
        ]
        rows = f"(SELECT {', '.join(selected)} FROM {source} AS t)"
        if step > 1:
            rows = f"(SELECT * FROM {rows} AS t WHERE {ROW_NUMBER} % {step} = 1)"
        sql = f"(\n{query.query(rows, [ROW_NUMBER, *copies])}\n)"
        scored = Relation(self.database, sql, self.relation.shown)
        everything = range(len(scored.types))
        if is_own:
            yield from batches_of(scored, everything)
        else:  # a cursor of DuckDB's would not see a temporary table
            yield fetch_rows(scored, everything, selection(scored, everything))

    def _compare(self, query: SavedSql, frame: Any, is_own: bool, is_first: bool) -> Sequence[int]:
        """Returns the numbers of the frame's rows."""
        inputs = list(self.columns)
        cells = (frame.column_as(at, item, exact=True) for at, item in enumerate(inputs, 1))
        given = list(rows_of(Table(tuple(cells), frame.n_rows)))
        marked = list(map(self.options.marked, inputs))
        read = [as_read(marked, row) for row in given]
        for item, counts in self.texts.items() if is_own and is_first else ():
            counts.update(text for row in read if (text := row[item.name]) is not None)
        results = zip(*(frame.cells[at] for at in range(len(inputs) + 1, len(frame.names))))
        place = self.relation.shown if is_own else "a witness in its column types"
        cases = self.run.oracle.cases(given, read, is_new=is_first)
        for case, reply in zip(cases, replies_in(query, results)):
            self.run.compare(case._replace(place=place), [reply])
        return list(frame.cells[0])

    def _typed(self, witnesses: Sequence[Row]) -> dict[str, Values]:
        """The witnesses as the table's columns would hold them, rounded down and rounded up."""
        database, columns = self.database, self.columns
        selected = ", ".join(map(self.relation.column, columns.values()))
        types = column_types(database, f"SELECT {selected} FROM {self.relation.sql} AS t")
        typed = []
        for (item, column), column_type in zip(columns.items(), types.values()):
            if item.kind is Kind.TEXT:
                column_type += _collation(self.relation, column)
            held = partial(_cell, item.kind, column_type.lower(), database.dialect.name)
            cells = [held(row[item.name], is_up) for is_up in (False, True) for row in witnesses]
            distinct = [c for c in dict.fromkeys(cells) if c is not None and database.holds(c)]
            storable = set(_storable(database, column_type, distinct))
            typed.append(Values(column_type, [c if c in storable else None for c in cells]))
        rows = dict.fromkeys(zip(*(values.cells for values in typed)))
        kept = dict.fromkeys(self.scorer.options.keep, Values(Kind.NUMBER, [0.0] * len(rows)))
        return kept | {
            column: Values(values.type, cells)
            for column, values, cells in zip(columns.values(), typed, zip(*rows))
        }


def _collation(relation: Relation, column: str) -> str:
    """SQLite and DuckDB give no collation with a type, so ask the column what equals "a"."""
    engine = relation.database.dialect.name
    if engine not in ("sqlite", "duckdb"):
        return ""
    none = f"SELECT {relation.column(column)} AS x FROM {relation.sql} AS t WHERE 1 = 0"
    query = f"SELECT x = 'A', x = 'a ', x = 'á' FROM ({none} UNION ALL SELECT 'a') AS t"
    [equal] = relation.database.run(query).rows
    names = [name for name, holds in zip(("NOCASE", "RTRIM", "NOACCENT"), equal) if holds]
    return f" COLLATE {'.'.join(names)}" if names else ""


def _cell(
    kind: Kind, column_type: str, engine: str, value: Value | None, is_up: bool
) -> Value | None:
    """The nearest value, on one side, that a column of this type holds. Text loads exactly."""
    if value is None or isinstance(value, str):
        return value
    if kind is Kind.DATE:
        day = str(natural(kind, value))
        if not re.match("timestamp|datetime", column_type):
            return day
        nines = "9" * _second_places(column_type, engine)
        return f"{day} 23:59:59.{nines}".rstrip(".") if is_up else f"{day} 00:00:00"
    if column_type.startswith("bool"):
        return bool(value > 0 if is_up else value >= 1)
    if re.match(r"[a-z]*int(eger)?\b|bit|year", column_type):
        return (math.ceil(value) if is_up else math.floor(value)) if abs(value) < 2**63 else None
    if re.match("decimal|numeric", column_type):
        if not abs(value) < 1e38:
            return None
        exact, scale = Decimal(repr(value)), re.search(r", ?(\d+)\)", column_type)
        rounding = Context(120, ROUND_CEILING if is_up else ROUND_FLOOR)
        return f"{rounding.quantize(exact, Decimal(f'1e-{scale[1]}')) if scale else exact:f}"
    if engine != "sqlite" and re.match(r"(real|float)\b", column_type):
        with np.errstate(over="ignore"):
            near = np.float32(value)
            if float(near) < value if is_up else float(near) > value:
                near = np.nextafter(near, np.float32(math.inf if is_up else -math.inf))
        value = float(near)
    return math.nan if value != value else value


def _second_places(column_type: str, engine: str) -> int:
    if given := re.search(r"\((\d)\)", column_type):
        return int(given[1])
    usual = 0 if engine in ("mysql", "mariadb") else 6
    return {"timestamp_s": 0, "timestamp_ms": 3, "timestamp_ns": 9}.get(column_type, usual)


def _storable(database: Database, column_type: str, cells: Sequence[Value]) -> Sequence[Value]:
    """Without those that are too large or too long, or are not among an enum's labels."""
    if not cells or _stores(database, column_type, cells):
        return cells
    half = len(cells) // 2
    parts = (cells[:half], cells[half:]) if half else ()
    return [cell for part in parts for cell in _storable(database, column_type, part)]


def _stores(database: Database, column_type: Kind | str, cells: Sequence[Value]) -> bool:
    try:
        with database.temporary_table({"x": Values(column_type, cells)}):
            return True
    except DatabaseError:
        return False
