"""Score rows where they are, with the exported SQL."""

from collections.abc import Iterable, Sequence
from typing import Any

from rulekit.databases.dialects.dialect import name_parts
from rulekit.errors import DataError, SettingError
from rulekit.export.sql import to_sql
from rulekit.language.program import Program
from rulekit.language.values import Kind
from rulekit.progress import progress
from rulekit.table.cells import NEEDS, quoted
from rulekit.table.frames import Frame
from rulekit.table.options import ReadOptions
from rulekit.table.remote.creating import create_table
from rulekit.table.remote.relation import Relation, spark_relation, url_opener
from rulekit.table.remote.rows import batches_of, fetch_rows, heading, selection
from rulekit.table.sources import is_url

_CHECKED_ROWS = 1000
_SPARK_NUMBERS = ("tinyint", "smallint", "int", "bigint", "float", "double", "decimal", "boolean")
_SPARK_TEXT = ("string", "char", "varchar")
_SPARK_TYPES = {
    Kind.NUMBER: _SPARK_NUMBERS,
    Kind.BOOLEAN: _SPARK_NUMBERS,
    Kind.TEXT: _SPARK_TEXT,
    Kind.DATE: ("date", "timestamp_ntz", *_SPARK_TEXT),
}


def predict_into(
    program: Program,
    url: str,
    options: ReadOptions,
    table: str,
    *,
    replace: bool = False,
    keep: Sequence[str] = (),
    **columns: Any,
) -> int:
    """Store the predictions as a table, and return its number of rows. `columns` go to `to_sql`."""
    if not is_url(url):
        raise SettingError("--into scores inside a database, so give its URL; for a file, use -o")
    with url_opener(url, options, write=True)() as relation, progress(f"Scoring into {table}"):
        if replace and options.table is not None:
            _spare_the_source(relation, options.table, table, keep)
        _check_cells(program, relation)
        database = relation.database
        create_table(database, table, _scoring(program, relation, keep, columns), replace)
        return int(database.run(f"SELECT COUNT(*) FROM {database.dialect.table(table)}").rows[0][0])


def predict_spark(program: Program, frame: Any, **columns: Any) -> Any:
    """The frame with the predictions added. Nothing runs until Spark is asked for its rows."""
    with spark_relation(frame) as relation:
        names = heading(relation)
        for item in program.used_inputs:
            name, found = relation.types[names.position(item.name)]
            if found.partition("(")[0].split()[0] not in (*_SPARK_TYPES[item.kind], "void"):
                raise DataError(
                    f"the Spark column {quoted(name)} is of type {found}, but the rules take "
                    f"{NEEDS[item.kind]} for it; convert the column"
                )
        query = _scoring(program, relation, names.names, columns)
        with relation.database.errors():
            return frame.sparkSession.sql(query)


def _scoring(program: Program, relation: Relation, keep: Sequence[str], columns: Any) -> str:
    names = heading(relation)

    def actual(name: str) -> str:
        return names.names[names.position(name)]

    query = to_sql(
        program,
        relation.database.dialect.name,
        query=f"SELECT * FROM {relation.sql} AS source",
        keep=list(map(actual, keep)),
        columns={item.name: actual(item.name) for item in program.used_inputs},
        **columns,
    )
    return query.rstrip().removesuffix(";")


def _spare_the_source(relation: Relation, source: str, table: str, keep: Sequence[str]) -> None:
    folded, names = relation.database.dialect.folded, heading(relation)
    parts = zip(reversed(name_parts(source)), reversed(name_parts(table)))
    lost = set(range(len(names.names))) - set(map(names.position, keep))
    if lost and all(folded(one) == folded(other) for one, other in parts):
        raise SettingError(
            f"--replace would lose the column {quoted(names.names[min(lost)])} of {source}, the "
            "table that is scored; name another, or --keep every column"
        )


def _check_cells(program: Program, relation: Relation) -> None:
    """An engine would convert a column of the wrong type, where `predict` refuses it."""
    chosen = [heading(relation).position(item.name) for item in program.used_inputs]
    batches: Iterable[Frame]
    if relation.database.dialect.name == "sqlite":  # where each cell has a type of its own
        batches = batches_of(relation, chosen)
    else:
        first = f"{selection(relation, chosen)} LIMIT {_CHECKED_ROWS}"
        batches = [fetch_rows(relation, chosen, first)]
    for rows in batches:
        for index, item in zip(chosen, program.used_inputs):
            rows.column_as(index, item)
