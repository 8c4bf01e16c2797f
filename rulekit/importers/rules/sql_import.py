"""Import a file of SQL, and check the rules against it where its engine is at hand."""

import datetime
from dataclasses import replace

from rulekit.databases.connecting import connect
from rulekit.databases.dialects import NAMES, dialect_named
from rulekit.databases.dialects.dialect import Dialect
from rulekit.errors import SettingError, UnsupportedError
from rulekit.importers.check import ImportReport
from rulekit.importers.rules.building import build
from rulekit.importers.rules.formulas import choices
from rulekit.importers.rules.source import RuleSource
from rulekit.importers.rules.sql import Reader
from rulekit.importers.rules.sql_check import compare
from rulekit.importers.rules.sql_statement import Statement
from rulekit.language.program import Program
from rulekit.language.values import Kind
from rulekit.progress import log
from rulekit.wording import quoted


def read(source: RuleSource) -> tuple[Program, ImportReport | None]:
    if source.dialect is None:
        raise SettingError(
            f"engines read the same SQL differently, so give --dialect: {', '.join(NAMES)}"
        )
    dialect, sample = dialect_named(source.dialect), source.sample
    statement = Statement(source.text(), dialect.name)
    reader = Reader(statement, dialect, sample, source.options.as_is)
    if not reader.outputs:
        raise UnsupportedError("the SQL computes no column; give it a CASE expression")
    outputs = source.with_target_first(reader.outputs)
    if any(isinstance(own, datetime.date) for own in choices(outputs[0].formula)):
        raise UnsupportedError(
            f"{outputs[0].place}: the output cannot be a date; give a number or another text"
        )
    hints = {name: column.kind for name, column in sample.items()}
    hints |= dict.fromkeys(reader.dates, Kind.DATE)
    fields = [field.name for field in reader.fields.values()]
    program = source.settled(build(outputs, fields, hints=hints, header=statement.header))
    for item in program.inputs:
        if item.kind is Kind.NUMBER and item.name in reader.flags:
            raise UnsupportedError(
                f"{quoted(item.name)} is used as a number, and alone as a condition; there, "
                f"write {item.name} <> 0"
            )
        if (
            item.kind is Kind.DATE
            and item.name in reader.calculated
            and not dialect.subtracts_dates
        ):
            raise UnsupportedError(
                f"in {dialect.title}, arithmetic on the date {quoted(item.name)} does not count "
                "days; use DATEDIFF, or compute the days first, as a column"
            )
    engine = source.on or (dialect.name if dialect.name in ("sqlite", "duckdb") else None)
    if engine is None or not source.is_checked:
        if source.is_checked:
            log.info(f"the import is not checked: --on URL names a {dialect.title} to run the SQL")
        return program, None
    table, place = source.rows_for(program)
    with connect(engine) as database:
        _require_same(dialect, database.dialect)
        first, *others = (own.name for own in (outputs if outputs[1:] else reader.outputs))
        # A further value with an input's name was renamed, and is checked where others use it.
        names = [first, *(name for name in others if name not in fields)]
        report = compare(program, reader, names, table, database, place)
    return program, replace(report, generated=source.frame is None)


def _require_same(written: Dialect, running: Dialect) -> None:
    if written is not running:
        raise SettingError(f"the SQL is for {written.title}, but --on names {running.title}")
