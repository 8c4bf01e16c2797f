"""Import a file of SQL, and run it beside its rules where its engine is at hand."""

import math
from collections.abc import Sequence
from decimal import Decimal

from sqlglot import exp

from rulekit.databases.connecting import connect
from rulekit.databases.database import Database, Values, temporary_name
from rulekit.databases.dialects import NAMES, dialect_named
from rulekit.errors import SettingError, UnsupportedError
from rulekit.importers.check import TOLERANCE, Disagreement, ImportReport
from rulekit.importers.rules.building import Builder, classes_of, without_dates
from rulekit.importers.rules.source import RuleSource
from rulekit.importers.rules.sql import Reader
from rulekit.importers.rules.sql_statement import Statement
from rulekit.language.program import Program
from rulekit.language.rules import Comments
from rulekit.language.values import Kind, Label, natural
from rulekit.progress import log
from rulekit.runtime.scoring import Scorer
from rulekit.table.columns import Table
from rulekit.wording import quoted

Answer = Label | float | None


def read(source: RuleSource) -> tuple[Program, ImportReport | None]:
    if source.dialect is None:
        raise SettingError(
            f"engines read the same SQL differently, so give --dialect: {', '.join(NAMES)}"
        )
    dialect = dialect_named(source.dialect)
    try:
        statement = Statement(source.path.read_text(encoding="utf-8-sig"), dialect.name)
    except UnicodeDecodeError:
        raise UnsupportedError("it is not UTF-8 text; save it as UTF-8") from None
    sample = source.sample(column.name for column in statement.query.find_all(exp.Column))
    reader = Reader(statement, dialect, sample, source.options.as_is)
    if not reader.outputs:
        raise UnsupportedError("the SQL computes no column; give it a CASE expression")
    outputs = without_dates(source.with_target_first(reader.outputs))
    fields = [field.name for field in reader.fields.values()]
    builder = Builder(fields, {}, source.kinds(fields) | dict.fromkeys(reader.dates, Kind.DATE))
    header = Comments(tuple(statement.header))
    program = source.settled(builder.program(outputs, classes_of(outputs[0]), header, ()))
    _check_kinds(program, reader)
    engine = source.on or (dialect.name if dialect.name in ("sqlite", "duckdb") else None)
    if engine is None or not source.is_checked:
        if source.is_checked:
            log.info(f"the import is not checked: --on URL names a {dialect.title} to run the SQL")
        return program, None
    first, *others = (own.name for own in (outputs if reader.outputs[1:] else reader.outputs))
    # A further value with an input's name was renamed, and is checked where others use it.
    names = [first, *(name for name in others if name not in fields)]
    return program, _compared(program, reader, names, source, engine)


def _check_kinds(program: Program, reader: Reader) -> None:
    """Refuse the uses that mean something else, now that the inputs' kinds are known."""
    dialect = reader.dialect
    for name, kind in ((item.name, item.kind) for item in program.inputs):
        if kind is Kind.NUMBER and name in reader.flags:
            raise UnsupportedError(
                f"{quoted(name)} is used as a number, and alone as a condition; there, "
                f"write {name} <> 0"
            )
        if kind is Kind.DATE and name in reader.calculated and not dialect.subtracts_dates:
            raise UnsupportedError(
                f"in {dialect.title}, arithmetic on the date {quoted(name)} does not count "
                "days; use DATEDIFF, or compute the days first, as a column"
            )


def _compared(
    program: Program, reader: Reader, names: Sequence[str], source: RuleSource, engine: str
) -> ImportReport:
    """`names` are the query's computed columns, with the file's output first."""
    (table, place), title = source.rows_for(program), reader.dialect.title
    with connect(engine) as database:
        if database.dialect is not reader.dialect:
            raise SettingError(f"the SQL is for {title}, but --on names {database.dialect.title}")
        answers = _answers(reader, names, table, database)
    scorer, classes = Scorer(program), program.output.classes
    first = scorer.score(table).predictions.tolist()
    others = scorer.emitted(table, names[1:]).tolist() if names[1:] else [[]] * table.n_rows
    differences, largest = [], 0.0
    for row, theirs in enumerate(answers):
        answer = [*classes, None][first[row]] if classes else first[row]
        ours = map(_plain, [answer, *map(program.natural, names[1:], others[row])])
        # A row with no answer has no further values either.
        for name, mine, own in zip(names[: 1 if theirs[0] is None else None], ours, theirs):
            distance = _distance(mine, own)
            apart = distance if distance < math.inf else 0.0
            largest = max(largest, apart)
            if distance > TOLERANCE:
                where = f"{place(row)}, {name}" if names[1:] else place(row)
                told = "NULL" if own is None else own
                differences.append(Disagreement(row, where, told, mine, apart))
                break
    found = "labels" if classes else "numbers", TOLERANCE, largest, (), tuple(differences)
    return ImportReport(f"the SQL on {title}", table.n_rows, *found, generated=source.frame is None)


def _answers(
    reader: Reader, names: Sequence[str], table: Table, database: Database
) -> list[list[Answer]]:
    """The statement is written anew from what was parsed, so nothing else in the file can run."""
    key, scratch, statement = temporary_name(), temporary_name(), reader.statement
    columns = {key: Values(Kind.NUMBER, list(map(float, range(table.n_rows))))}
    for name, field in reader.fields.items():
        column = table.by_name.get(field.name)
        kind = Kind.NUMBER if column is None else column.kind
        cells = [None] * table.n_rows if column is None else column.stored()
        if field.is_whole and kind is Kind.NUMBER and database.dialect.has_decimals:
            columns[name] = Values("BIGINT", [None if c is None else int(c) for c in cells])
        else:
            columns[name] = Values(kind, [None if c is None else natural(kind, c) for c in cells])
    _point_at(scratch, key, reader)
    with database.temporary_table(columns, scratch):
        found = database.run(statement.query.sql(statement.language, comments=False))
    places = {name.lower(): n for n, name in enumerate(found.columns)}
    rows = sorted(found.rows, key=lambda row: row[places[key]])
    return [[_plain(row[places[name.lower()]]) for name in names] for row in rows]


def _point_at(scratch: str, key: str, reader: Reader) -> None:
    """Make the query read the scratch table, and carry each row's key to its result."""
    for select, is_on_table in reader.selects:
        select.set("order", None)
        for column in select.find_all(exp.Column):
            if isinstance(column.this, exp.Identifier):
                column.set("this", exp.to_identifier(column.name.lower(), quoted=True))
            for qualifier in ("table", "db", "catalog"):
                column.set(qualifier, None)
        items = [item if item.is_star else _aliased(item) for item in select.expressions]
        has_key = any(item.is_star for item in items)
        select.set("expressions", items if has_key else [*items, exp.column(key)])
        if is_on_table:
            select.set("from_", exp.From(this=exp.to_table(scratch)))


def _aliased(item: exp.Expr) -> exp.Expr:
    name = item.alias or (item.name if isinstance(item, exp.Column) else "y")
    return exp.alias_(item.unalias(), name.lower(), quoted=True, copy=False)


def _plain(answer: Answer | Decimal) -> Answer:
    return None if answer != answer else float(answer) if isinstance(answer, Decimal) else answer


def _distance(mine: Answer, own: Answer) -> float:
    if isinstance(mine, str | None) or isinstance(own, str | None):
        return 0.0 if mine == own else math.inf
    return abs(mine - own) / max(1.0, abs(mine))
