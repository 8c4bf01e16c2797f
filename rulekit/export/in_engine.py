"""Score rows where they are, with the exported SQL."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rulekit.databases.tables import store
from rulekit.errors import DataError, SettingError
from rulekit.export.fingerprint import fingerprint as fingerprint_of
from rulekit.export.sql import to_sql
from rulekit.language.program import Input, Program
from rulekit.language.values import Kind
from rulekit.passes.lowering import inputs_for
from rulekit.progress import progress
from rulekit.table.columns import NEEDS
from rulekit.table.options import DEFAULT_OPTIONS, OutputOptions, ReadOptions
from rulekit.table.reading import is_url
from rulekit.table.remote.relation import (
    Relation,
    batches_of,
    first_rows,
    heading,
    spark_relation,
    url_opener,
)
from rulekit.table.results import result_names
from rulekit.wording import quoted

_POSTGRES_BOOLEAN = ("postgres", "16")  # which PostgreSQL will not cast to a double
_TEXT_ROOM, _REASON_ROOM = 255, 20_000  # characters; the first is short enough to index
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
    wanted: OutputOptions,
    replace: bool = False,
) -> int:
    """Store the predictions as a table, and return its number of rows."""
    if not is_url(url):
        raise SettingError("--into scores inside a database, so give its URL; for a file, use -o")
    proba, prefix, emit, reasons = wanted.proba, wanted.prefix, wanted.emit, wanted.reasons
    names = result_names(program.output, wanted)
    numbers = result_names(program.output, OutputOptions(proba=proba, prefix=prefix, emit=emit))
    room = {name: 0 if name in numbers else _TEXT_ROOM for name in names}
    room |= {f"{prefix}reason_{rank + 1}": _REASON_ROOM for rank in range(reasons)}
    for name in filter(program.words, emit):
        room[prefix + name] = max(_TEXT_ROOM, *(len(str(word)) for word in program.words(name)))
    if any(isinstance(label, str) for label in program.output.classes or ()):
        room[names[0]] = _TEXT_ROOM
    with url_opener(url, options, write=True)() as relation, progress(f"Scoring into {table}"):
        places, database = _places(program, relation, emit), relation.database
        _check_cells(relation, places)
        query = _scoring(program, relation, places, wanted)
        store(database, table, query, relation.sql, room, replace)
        return database.count(database.dialect.table(table))


def predict_spark(program: Program, frame: Any, wanted: OutputOptions) -> Any:
    """The frame with the predictions added. Nothing runs until Spark is asked for its rows."""
    with spark_relation(frame, DEFAULT_OPTIONS, padded=True) as relation:
        places = _places(program, relation, wanted.emit)
        for item, index in places.items():
            name, found = relation.types[index]
            if found.partition("(")[0].split()[0] not in (*_SPARK_TYPES[item.kind], "void"):
                raise DataError(
                    f"the Spark column {quoted(name)} is of type {found}, but the rules take "
                    f"{NEEDS[item.kind]} for it; convert the column"
                )
        query = _scoring(program, relation, places, replace(wanted, keep=heading(relation).names))
        with relation.database.errors():
            return frame.sparkSession.sql(query)


def scored_rows(
    program: Program, relation: Relation, columns: Mapping[str, str], beside: Mapping[str, str]
) -> str:
    """A subquery with the SQL expressions `beside`, under their names, and each row's rule.

    `columns` has the relation's column for each input.
    """
    # The inputs get names of our own, so that none can collide with those of `beside`.
    aliases = {item.name: f"x{i}" for i, item in enumerate(program.used_inputs)}
    selected = {alias: relation.column(columns[name]) for name, alias in aliases.items()}
    listed = ", ".join(f"{sql} AS {alias}" for alias, sql in {**selected, **beside}.items())
    source, dialect = f"SELECT {listed} FROM {relation.sql} AS t", relation.database.dialect.name
    query = to_sql(program, dialect, query=source, keep=beside, explain=True, columns=aliases)
    return f"(\n{query.rstrip()}\n)"


def _places(program: Program, relation: Relation, emit: Sequence[str]) -> dict[Input, int]:
    """The column of each input that is needed."""
    inputs = inputs_for(program, emit)
    found = heading(relation).input_positions(program.inputs, [item.name for item in inputs])
    return {item: found[item.name] for item in inputs}


def _scoring(
    program: Program, relation: Relation, places: Mapping[Input, int], wanted: OutputOptions
) -> str:
    names, dialect = heading(relation), relation.database.dialect
    wanted = replace(wanted, keep=[names.names[names.position(name)] for name in wanted.keep])
    columns, selected = {}, ["t.*"]
    for item, index in places.items():
        name, engine_type = relation.types[index]
        if item.kind is Kind.NUMBER and (dialect.name, engine_type) == _POSTGRES_BOOLEAN:
            selected.append(f"CAST({relation.column(name)} AS integer) AS rulekit_number_{index}")
            name = f"rulekit_number_{index}"
        columns[item.name] = name
    marked = replace(program, inputs=tuple(map(relation.options.marked, program.inputs)))
    source = f"SELECT {', '.join(selected)} FROM {relation.sql} AS t"
    query = to_sql(marked, dialect.name, query=source, columns=columns, **vars(wanted))
    if wanted.fingerprint:  # rows carry that of the rule file, whatever marks an option adds
        query = query.replace(fingerprint_of(marked), fingerprint_of(program))
    return query.rstrip()


def _check_cells(relation: Relation, places: Mapping[Input, int]) -> None:
    """Refuse what `predict` refuses, in its words, before any work."""
    chosen = list(places.values())
    has_typed_cells = relation.database.dialect.has_typed_cells
    batches = batches_of(relation, chosen) if has_typed_cells else [first_rows(relation, chosen)]
    warned: set[str] = set()
    for rows in batches:
        rows.warned, rows.is_whole = warned, False
        for item, index in places.items():
            rows.column_as(index, item)
