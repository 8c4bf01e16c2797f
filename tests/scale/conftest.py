import sqlite3

import duckdb
import pytest

from rulekit.databases.connecting import connect
from rulekit.databases.database import temporary_name
from tests.support.engines import engine_url
from tests.support.mixed_table import as_values, mixed_table


@pytest.fixture(scope="session")
def table():
    return mixed_table()


@pytest.fixture(scope="session")
def stored(table, tmp_path_factory):
    """From an engine's name to its URL and the name of its copy of the table."""
    found = {}

    def store(engine):
        if engine not in found:
            url, name = engine_url(engine), temporary_name()
            if engine in ("sqlite", "duckdb"):
                path = tmp_path_factory.mktemp(engine) / "t.db"
                (sqlite3 if engine == "sqlite" else duckdb).connect(path).close()
                url = f"{engine}:///{path}"
            with connect(url, write=True) as database:
                held = {c: [v if database.holds(v) else None for v in table[c]] for c in table}
                with database.temporary_table(as_values(held)) as draft:
                    database.run(f"CREATE TABLE {name} AS SELECT * FROM {draft}")
            found[engine] = url, name
        return found[engine]

    yield store
    for url, name in found.values():
        with connect(url, write=True) as database:
            database.run(f"DROP TABLE {name}")
