"""The types of a table's columns, and storing a query's result whole or not at all."""

import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

from rulekit.databases.database import Database, temporary_name
from rulekit.databases.dialects.dialect import name_parts
from rulekit.errors import DatabaseError, SettingError
from rulekit.wording import listed, quoted

_MYSQL = ("mysql", "mariadb")

_SNAPSHOTS = {
    "postgres": "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    **dict.fromkeys(_MYSQL, "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"),
}
_BEFORE_REFILLING = {
    "postgres": "LOCK TABLE {table} IN EXCLUSIVE MODE",  # or two at once both leave their rows
    # Or else MySQL cuts a value that does not fit.
    **dict.fromkeys(_MYSQL, "SET sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES')"),
}
_POSTGRES_TYPES = """
SELECT attname,
  CASE WHEN typtype = 'd' THEN format_type(typbasetype, typtypmod)
    ELSE format_type(atttypid, atttypmod) END
  || COALESCE(' COLLATE ' || collnamespace::regnamespace || '.' || quote_ident(collname), '')
FROM pg_attribute JOIN pg_type AS t ON t.oid = atttypid
  LEFT JOIN pg_collation AS c ON c.oid = attcollation
WHERE attrelid = '{table}'::regclass AND attnum > 0 ORDER BY attnum"""

# Within one of these families, a column takes another's value unchanged or raises an error.
_FAMILIES = {
    "text": r"(var)?char|(tiny|medium|long)?text",
    "integer": r"(tiny|small|medium|big)?int(eger)?\b",
}

# Each query gives the reason why emptying a table would change more or less than its own rows.
_VIEW = "'is a view'"
_TRIGGER = "'has a trigger or a rule, which could change other tables'"
_CASCADE = "'is referred to by a foreign key that would change another table'"
_POSTGRES_OBSTACLE = f"""
WITH family AS (
  SELECT {{table}}::regclass AS oid UNION SELECT relid FROM pg_partition_tree({{table}}))
SELECT CASE
  WHEN relkind IN ('v', 'm') THEN {_VIEW}
  WHEN relkind NOT IN ('r', 'p') THEN 'keeps its rows elsewhere'
  WHEN EXISTS (SELECT FROM pg_inherits WHERE inhrelid = {{table}}::regclass
    OR inhparent = oid AND relkind = 'r') THEN 'shares its rows with a parent or a child table'
  WHEN row_security_active(oid) THEN 'has row-level security, which may hide some of its rows'
  WHEN relhasrules OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal)
    THEN {_TRIGGER}
  WHEN EXISTS (SELECT FROM pg_constraint WHERE confrelid = c.oid AND confdeltype IN ('c', 'n', 'd'))
    THEN {_CASCADE}
  END
FROM pg_class AS c WHERE oid IN (SELECT oid FROM family)"""
_MYSQL_OBSTACLE = f"""
SELECT {_VIEW} FROM information_schema.views
WHERE table_schema = {{schema}} AND table_name = {{name}}
UNION ALL SELECT 'has a storage engine without transactions'
FROM information_schema.tables JOIN information_schema.engines USING (engine)
WHERE table_schema = {{schema}} AND table_name = {{name}} AND transactions <> 'YES'
UNION ALL SELECT {_TRIGGER} FROM information_schema.triggers
WHERE event_object_schema = {{schema}} AND event_object_table = {{name}}
UNION ALL SELECT {_CASCADE} FROM information_schema.referential_constraints
WHERE unique_constraint_schema = {{schema}} AND referenced_table_name = {{name}}
  AND delete_rule NOT IN ('RESTRICT', 'NO ACTION')"""
_OBSTACLES = {
    "postgres": _POSTGRES_OBSTACLE,
    **dict.fromkeys(_MYSQL, _MYSQL_OBSTACLE),
    "sqlite": f"""
SELECT CASE type WHEN 'view' THEN {_VIEW} WHEN 'trigger' THEN {_TRIGGER} END
FROM sqlite_master WHERE tbl_name = {{name}} COLLATE NOCASE""",
    "duckdb": f"""
SELECT {_VIEW} FROM duckdb_views() WHERE NOT internal AND lower(view_name) = lower({{name}})
  AND lower({{schema}}) IN (lower(schema_name), lower(database_name))""",
}


def column_types(database: Database, query: str) -> dict[str, str]:
    """Each column of a query's result, with its type and collation as CREATE TABLE takes them."""
    with _staging_table(database, f"SELECT * FROM (\n{query}\n) AS t LIMIT 0") as table:
        match database.dialect.name:
            case "postgres":
                rows = database.run(_POSTGRES_TYPES.format(table=table)).rows
            case "mysql" | "mariadb":
                rows = database.run(f"SHOW FULL COLUMNS FROM {table}").rows
                rows = [(r[0], f"{r[1]} COLLATE {r[2]}" if r[2] else r[1]) for r in rows]
            case "sqlite":
                rows = database.run(f"SELECT name, type FROM pragma_table_info('{table}')").rows
            case _:
                rows = database.run(f"DESCRIBE {table}").rows
    return {row[0]: row[1] for row in rows}


def snapshot(database: Database) -> AbstractContextManager[None]:
    """Statements within this see the same rows, and can change none. A file is opened so."""
    start = _SNAPSHOTS.get(database.dialect.name)
    return _transaction(database, start) if start else nullcontext()


def store(
    database: Database, name: str, query: str, source: str, room: Mapping[str, int], replace: bool
) -> None:
    """Make a table of a query's result or, with `replace`, refill one that has the same columns.

    `source` is what the query reads. `room` has, for each computed column, the length of text to
    allow for, or 0 if it holds none.
    """
    table = database.dialect.table(name)
    try:
        database.run(f"SELECT 1 FROM {table} LIMIT 0")
    except DatabaseError:  # if it does exist after all, CREATE TABLE refuses
        database.run(f"CREATE TABLE {table} AS\n{_with_room(database, query, room)}")
        return
    if not replace:
        raise SettingError(
            f"{database.address.shown}: the table {name} exists; name another, or add --replace"
        )
    _refuse(name, _obstacle(database, name))
    _refuse(name, _difference(database, f"SELECT * FROM {table}", query))
    # The result is complete before the table is touched, so readers wait only for a copy.
    with _staging_table(database, query) as staged, _transaction(database, "BEGIN"):
        if database.dialect.name in _BEFORE_REFILLING:
            database.run(_BEFORE_REFILLING[database.dialect.name].format(table=table))
        database.run(f"DELETE FROM {table}")
        if _has_rows(database, staged) and not _has_rows(database, source):
            _refuse(name, "holds the very rows that are scored")
        database.run(f"INSERT INTO {table} SELECT * FROM {staged}")


def _refuse(name: str, reason: str | None) -> None:
    if reason:
        raise SettingError(
            f"--replace only refills an earlier result, and {name} {reason}; name another table"
        )


def _has_rows(database: Database, source: str) -> bool:
    return bool(database.run(f"SELECT 1 FROM {source} AS t LIMIT 1").rows)


def _with_room(database: Database, query: str, room: Mapping[str, int]) -> str:
    """MySQL would fit each column to this result, and refuse a later one's long text or NULL."""
    if database.dialect.name not in _MYSQL:
        return query
    columns = []
    for name in database.run(f"SELECT * FROM (\n{query}\n) AS t LIMIT 0").columns:
        column = database.dialect.quote(name)
        spare = f"NULLIF(SPACE({room[name]}), '')" if room.get(name) else "NULL"
        columns.append(f"IF(TRUE, {column}, {spare}) AS {column}" if name in room else column)
    return f"SELECT {', '.join(columns)} FROM (\n{query}\n) AS t"


def _obstacle(database: Database, name: str) -> str | None:
    dialect, (*schemas, last) = database.dialect, name_parts(name)
    current = "DATABASE()" if dialect.name in _MYSQL else "current_schema()"
    query = _OBSTACLES[dialect.name].format(
        table=dialect.string(dialect.table(name)),
        schema=dialect.string(schemas[-1]) if schemas else current,
        name=dialect.string(last),
    )
    return next((reason for (reason,) in database.run(query).rows if reason), None)


def _difference(database: Database, old_query: str, new_query: str) -> str | None:
    old, new = column_types(database, old_query), column_types(database, new_query)
    if list(map(database.dialect.folded, old)) != list(map(database.dialect.folded, new)):
        theirs, ours = (listed(map(quoted, names)) for names in (old, new))
        return f"has the columns {theirs}, where this result has {ours}"
    for (name, theirs), ours in zip(old.items(), new.values()):
        # In SQLite, a computed column has no type.
        if theirs and ours and _family(theirs) != _family(ours):
            return f"has {quoted(name)} of type {theirs}, where this result has {ours}"
    return None


def _family(column_type: str) -> str:
    found = (name for name, pattern in _FAMILIES.items() if re.match(pattern, column_type, re.I))
    return next(found, re.sub(r"^double\b.*| COLLATE .*", "", column_type))


@contextmanager
def _staging_table(database: Database, query: str) -> Iterator[str]:
    with database.dropping(temporary_name()) as name:
        database.run(f"CREATE TEMPORARY TABLE {name} AS\n{query}")
        yield name


@contextmanager
def _transaction(database: Database, start: str) -> Iterator[None]:
    database.run(start)
    try:
        yield
        database.run("COMMIT")
    except BaseException:
        with suppress(DatabaseError):
            database.run("ROLLBACK")
        raise
