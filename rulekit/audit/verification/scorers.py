"""Open an exported scorer, fresh or from a file, and run SQL scorers on rows."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rulekit.databases.connecting import EMBEDDED, connect, is_database_url
from rulekit.databases.database import Database, Values
from rulekit.databases.dialects import NAMES
from rulekit.errors import DatabaseError, RulekitError, SettingError, suggestion
from rulekit.export.sql import to_sql
from rulekit.export.sql.saved import ROW_NUMBER, SavedSql, read_saved
from rulekit.export.targets import TARGETS, ExportedScorer, Given, Reply, Target, target_named
from rulekit.language.parser import read_source
from rulekit.language.program import Program
from rulekit.language.values import Kind
from rulekit.progress import log


@contextmanager
def opened(
    program: Program, engine: str | None, file: str | None, **asked: Any
) -> Iterator[ExportedScorer]:
    """A file's scorer, or a fresh one with the options that are `asked`.

    With a file, no engine means the one that it was made for.
    """
    asked = {name: value for name, value in asked.items() if value}
    target = _target_for(engine, file)
    if target and target.run:
        asked.pop("columns", None)
        read = _read_bytes if target.is_binary else read_source
        text = read(file) if file else target.write(program, **asked)
        with target.run(program, text, file) as scorer:
            yield scorer
    elif file is None:
        with connect(str(engine)) as database:
            yield SqlScorer(program, database, _fresh_sql(program, database.dialect.name, asked))
    else:
        saved = read_saved(read_source(file), file)
        dialect = saved.options.dialect
        if engine in TARGETS or (engine is None and dialect not in EMBEDDED):
            raise SettingError(f"{file} is SQL for {dialect}; give --on the URL of such a database")
        with connect(engine or dialect) as database:
            if database.dialect.name != dialect:
                raise SettingError(f"{file} is SQL for {dialect}, not for {database.dialect.name}")
            yield SqlScorer(program, database, [saved])


def _read_bytes(file: str) -> bytes:
    try:
        return Path(file).read_bytes()
    except OSError as error:
        raise RulekitError(f"{file}: cannot read: {error.strerror}") from None


def _target_for(engine: str | None, file: str | None) -> Target | None:
    """The target that runs this scorer, or None if a database does."""
    if file is not None:
        suffix = Path(file).suffix.lower()
        name = next((name for name in TARGETS if suffix in target_named(name).suffixes), None)
        if name is None or target_named(name).run is None:
            return None
        if engine not in (None, name):
            runner = "only --on " + name if engine in TARGETS else "no database"
            title = target_named(name).title
            raise SettingError(f"{file} is {title}, which {runner} runs; leave out --on")
        return target_named(name)
    if engine in TARGETS and (target := target_named(str(engine))).run:
        return target
    # Other text may hold a password, which `connect` knows how to leave out of its message.
    if engine and engine.isalnum() and not (engine in NAMES or is_database_url(engine)):
        choices = [*(name for name in TARGETS if target_named(name).run), *EMBEDDED]
        near = suggestion(engine, choices) or "."
        raise SettingError(
            f'cannot verify on "{engine}"{near} Name one of {", ".join(choices)}, or give a '
            "database's URL"
        )
    return None


class SqlScorer:
    keeps_types = False

    def __init__(self, program: Program, database: Database, queries: list[SavedSql]) -> None:
        self.program, self.database, self.queries = program, database, queries
        self.name, self.version = database.dialect.title, database.version
        if database.address.shown not in EMBEDDED:
            self.name += f" at {database.address.shown}"
        self.options = options = queries[0].options
        self.fingerprint: str | None = queries[0].fingerprint
        self.text = queries[0].body
        usual = {"prediction": True, "probabilities": options.proba, "rule": options.explain}
        self.gives = (*(part for part in usual if usual[part]), *options.more_names())

    def holds(self, row: Given) -> bool:
        return all(map(self.database.holds, row.values()))

    def replies(self, rows: Sequence[Given]) -> list[list[Reply]]:
        numbers = Values(Kind.NUMBER, list(map(float, range(len(rows)))))
        columns = dict.fromkeys([ROW_NUMBER, *self.options.keep], numbers)
        for name, column in self.options.read_columns(self.program).items():
            columns[column] = Values(self.program.subject(name).kind, [row[name] for row in rows])
        with self.database.temporary_table(columns) as table:
            results = [self._run(query, table, len(rows)) for query in self.queries]
        return [list(replies) for replies in zip(*results)]

    def fresh_text(self) -> str:
        return read_saved(to_sql(self.program, **vars(self.options)), "").body

    def _run(self, query: SavedSql, table: str, n_rows: int) -> list[Reply]:
        try:
            rows = self.database.run(query.query(table)).rows
        except DatabaseError as error:
            return [Reply(error=str(error))] * n_rows
        found: dict[object, Reply] = {}
        for row, reply in zip(rows, replies_in(query, (row[1:] for row in rows))):
            found[row[0]] = Reply(error="the row came back twice") if row[0] in found else reply
        absent = Reply(error="the row did not come back")
        return [found.get(key, absent) for key in range(n_rows)]


def replies_in(query: SavedSql, rows: Iterable[Sequence[Any]]) -> Iterator[Reply]:
    """The answers in a query's result, whose rows start with the kept columns."""
    options, more = query.options, query.options.more_names()
    for cells in rows:
        prediction, *rest = cells[len(options.keep) :] or [None]
        if len(rest) < options.explain + len(more):
            yield Reply(error="the result has fewer columns than its header says")
        else:
            others = {name: rest.pop() for name in reversed(more)}
            rule = str(rest.pop()) if options.explain else None
            yield Reply(prediction, rest if options.proba else None, rule, more=others)


def _fresh_sql(program: Program, dialect: str, asked: dict[str, Any]) -> list[SavedSql]:
    """The query for everything, and the one for the label alone, which is written differently."""
    alone = to_sql(program, dialect, columns=asked.get("columns"))
    has_classes = program.output.classes is not None
    try:
        whole = to_sql(program, dialect, proba=has_classes, explain=True, **asked)
    except SettingError as error:
        whole = to_sql(program, dialect, explain=True, **asked)
        log.warning("the probabilities are not checked: %s", error)
    return [read_saved(text, "the export") for text in (whole, alone)]
