"""Run an imported query on its own engine, over a scratch table, beside its rules."""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal

from sqlglot import exp

from rulekit.databases.database import Database, Values, temporary_name
from rulekit.importers.check import TOLERANCE, Disagreement, ImportReport
from rulekit.importers.rules.sql import Reader
from rulekit.language.program import Program
from rulekit.language.values import Kind, Label, natural
from rulekit.runtime.scoring import Scorer
from rulekit.table.columns import Table

Answer = Label | float | None


def compare(
    program: Program,
    reader: Reader,
    names: Sequence[str],
    table: Table,
    database: Database,
    place: Callable[[int], str],
) -> ImportReport:
    """`names` are the query's computed columns, with the file's output first."""
    scorer, classes = Scorer(program), program.output.classes
    first: list[Answer] = [
        (classes[answer] if answer >= 0 else None) if classes else answer
        for answer in scorer.score(table).predictions.tolist()
    ]
    others = scorer.emitted(table, names[1:]).tolist() if names[1:] else [[]] * table.n_rows
    differences, largest = [], 0.0
    for row, theirs in enumerate(_answers(reader, names, table, database)):
        ours = [first[row], *map(program.natural, names[1:], others[row])]
        # A row with no answer has no further values either.
        for name, mine, own in zip(names[: 1 if _is_null(theirs[0]) else None], ours, theirs):
            distance = _distance(mine, own)
            largest = max(largest, distance if distance < math.inf else 0.0)
            if distance > TOLERANCE:
                where = f"{place(row)}, {name}" if names[1:] else place(row)
                mine, apart = (
                    None if _is_null(mine) else mine,
                    0.0 if distance == math.inf else distance,
                )
                differences.append(
                    Disagreement(row, where, "NULL" if own is None else own, mine, apart)
                )
                break
    title, compared = f"the SQL on {database.dialect.title}", "labels" if classes else "numbers"
    return ImportReport(title, table.n_rows, compared, TOLERANCE, largest, (), tuple(differences))


def _answers(
    reader: Reader, names: Sequence[str], table: Table, database: Database
) -> list[list[Answer]]:
    """The statement is written anew from what was parsed, so nothing else in the file can run."""
    key, scratch, query = temporary_name(), temporary_name(), reader.statement.query
    columns = {key: Values(Kind.NUMBER, list(map(float, range(table.n_rows))))}
    for field in reader.fields.values():
        column = table.by_name.get(field.name)
        cells = [None] * table.n_rows if column is None else column.stored()
        kind = Kind.NUMBER if column is None else column.kind
        columns[field.name.lower()] = _values(kind, cells, field.is_whole, database)
    _point_at(scratch, key, reader)
    with database.temporary_table(columns, scratch):
        found = database.run(query.sql(reader.statement.language, comments=False))
    places = {name.lower(): n for n, name in enumerate(found.columns)}
    return [
        [float(c) if isinstance(c := row[places[name.lower()]], Decimal) else c for name in names]
        for row in sorted(found.rows, key=lambda row: row[places[key]])
    ]


def _values(kind: Kind, cells: Sequence[object], is_whole: bool, database: Database) -> Values:
    given = [natural(kind, c) if isinstance(c, float | str) else None for c in cells]
    if is_whole and kind is Kind.NUMBER and database.dialect.has_decimals:
        return Values("BIGINT", [int(c) if isinstance(c, float) else None for c in given])
    return Values(kind, given)


def _point_at(scratch: str, key: str, reader: Reader) -> None:
    """Make the query read the scratch table, and carry each row's key to its result."""
    for select, is_on_table in reader.selects:
        select.set("order", None)
        for column in select.find_all(exp.Column):
            if isinstance(column.this, exp.Identifier):
                column.set("this", exp.to_identifier(column.name.lower(), quoted=True))
            for qualifier in ("table", "db", "catalog"):
                column.set(qualifier, None)
        items = [
            item
            if item.is_star
            else exp.alias_(item.unalias(), _name_of(item).lower(), quoted=True, copy=False)
            for item in select.expressions
        ]
        has_key = any(item.is_star for item in items)
        select.set("expressions", items if has_key else [*items, exp.column(key)])
        if is_on_table:
            select.set("from_", exp.From(this=exp.to_table(scratch)))


def _name_of(item: exp.Expr) -> str:
    return item.alias or (item.name if isinstance(item, exp.Column) else "y")


def _is_null(answer: Answer) -> bool:
    return answer is None or answer != answer


def _distance(mine: Answer, own: Answer) -> float:
    if mine is None or own is None or _is_null(mine) or _is_null(own):
        return 0.0 if _is_null(mine) and _is_null(own) else math.inf
    if isinstance(mine, str) or isinstance(own, str):
        return 0.0 if mine == own else math.inf
    return abs(mine - own) / max(1.0, abs(mine))
