"""Store a query's result as a new table, whole or not at all."""

from contextlib import suppress

from rulekit.databases.database import Database, temporary_name
from rulekit.databases.dialects.dialect import name_parts
from rulekit.errors import DatabaseError, SettingError


def create_table(database: Database, name: str, query: str, replace: bool) -> None:
    table = database.dialect.table(name)
    if not _exists(database, table):
        database.run(f"CREATE TABLE {table} AS\n{query}")
    elif not replace:
        raise SettingError(
            f"{database.address.shown}: the table {name} exists; name another, or add --replace"
        )
    else:
        _replace(database, name_parts(name), query)


def _exists(database: Database, table: str) -> bool:
    try:
        database.run(f"SELECT 1 FROM {table} LIMIT 0")
    except DatabaseError:  # if it does exist after all, CREATE TABLE refuses
        return False
    return True


def _replace(database: Database, parts: list[str], query: str) -> None:
    """The old table stays until the new one is complete, so the query may even read it."""
    dialect = database.dialect
    table = dialect.table(parts)
    draft, old = (dialect.table([*parts[:-1], temporary_name()]) for _ in range(2))
    create = f"CREATE TABLE {draft} AS\n{query}"
    if dialect.name in ("mysql", "mariadb"):  # no transactions for these, but one RENAME is atomic
        if database.run(f"SHOW CREATE TABLE {table}").columns[0] == "View":
            raise SettingError(f"{'.'.join(parts)} is a view, not a table; name another")
        steps = [create, f"RENAME TABLE {table} TO {old}, {draft} TO {table}", f"DROP TABLE {old}"]
        undo = f"DROP TABLE IF EXISTS {draft}"
    else:
        rename = f"ALTER TABLE {draft} RENAME TO {dialect.quote(parts[-1])}"
        steps, undo = ["BEGIN", create, f"DROP TABLE {table}", rename, "COMMIT"], "ROLLBACK"
    try:
        for step in steps:
            database.run(step)
    except BaseException:
        with suppress(DatabaseError):
            database.run(undo)
        raise
