"""A database as a source of rows to score, and as their destination."""

import io
import sqlite3
import threading
import time
from contextlib import closing

import polars as pl
import pytest

import rulekit
from rulekit.databases.connecting import connect
from rulekit.databases.database import temporary_name
from rulekit.table.remote import relation as source_rows
from tests.support.engines import engine_url
from tests.support.mixed_table import ROLES

ENGINES = ["sqlite", "duckdb", "postgres", "mariadb"]


@pytest.fixture
def model(cli, table):
    ignore = [*ROLES["ignore"], "unit price"]  # not every engine holds its infinities
    learned = rulekit.learn(table, "y", learner="c45", max_depth=4, ignore=ignore)
    learned.save("m.rules")
    return learned


def run(url, statement):
    with connect(url, write=True) as database:
        return database.run(statement).rows


def tables(url):
    listing = "SELECT table_name FROM information_schema.tables"
    return set(run(url, "SELECT name FROM sqlite_master" if url.startswith("sqlite") else listing))


@pytest.mark.parametrize("engine", ENGINES)
def test_predict_streams_a_table(cli, monkeypatch, table, stored, model, engine):
    monkeypatch.setattr(source_rows, "BATCH_CELLS", 2000)
    url, name = stored(engine)
    result = cli("predict", "m.rules", url, "--table", name, "--keep", "town")
    expected = list(zip(table["town"], model.predict(table)))
    assert pl.read_csv(io.StringIO(result.stdout)).rows() == expected
    nothing = cli("predict", "m.rules", url, "--query", f"SELECT * FROM {name} WHERE 1 = 0;")
    assert nothing.stdout == "prediction\n"


@pytest.mark.parametrize("engine", ENGINES)
def test_into_makes_a_table_and_replaces_one_only_if_told(cli, table, stored, model, engine):
    (url, name), scored = stored(engine), temporary_name()
    into = ["predict", "m.rules", url, "--table", name, "--into", scored]
    assert "scored 1,500 rows" in cli(*into).stderr
    try:
        refused = cli(*into, "--keep", "town")
        assert refused.exit_code == 2
        assert "--replace" in refused.stderr
        assert sorted(run(url, f"SELECT * FROM {scored}")) == sorted(zip(model.predict(table)))
        run(url, f"DELETE FROM {scored} WHERE prediction = 'yes'")
        assert cli(*into, "--replace").exit_code == 0
        assert sorted(run(url, f"SELECT * FROM {scored}")) == sorted(zip(model.predict(table)))
    finally:
        run(url, f"DROP TABLE {scored}")


@pytest.mark.parametrize(
    ("engine", "small"), [("postgres", "float4"), ("duckdb", "FLOAT"), ("mariadb", "FLOAT")]
)
def test_a_four_byte_float_is_read_as_the_engine_compares_it(cli, tmp_path, stored, engine, small):
    rules = 'rulekit 1\ninput x: number\noutput y: {"a", "b"}\n'
    rules += 'rules {\nif x > 0.1 then "a"\nelse "b"\n}'
    (tmp_path / "r.rules").write_text(rules)
    query = f"SELECT CAST(0.1 AS {small}) AS x"
    assert cli("predict", "r.rules", stored(engine)[0], "--query", query).stdout.split()[1:] == [
        "a"
    ]


def test_into_refuses_a_column_of_the_wrong_type(cli, stored, model):
    url, name = stored("sqlite")
    query = f"SELECT 'old' AS age, job, town, zone, opened, w FROM {name}"
    before = tables(url)
    result = cli("predict", "m.rules", url, "--query", query, "--into", "scored")
    assert '"age" is of type text' in result.stderr
    assert tables(url) == before


@pytest.mark.parametrize("stop", ["pg_cancel_backend", "pg_terminate_backend"])
@pytest.mark.parametrize("job", ["into", "replace", "learn"])
def test_a_stopped_query_is_a_clear_error_and_leaves_nothing(cli, stored, model, stop, job):
    (url, name), scored = stored("postgres"), temporary_name()
    # The last rows take a minute, and by then others have been written.
    slow = f"SELECT * FROM {name} UNION ALL SELECT t.* FROM {name} AS t, pg_sleep(60) AS {scored}"
    stopping = (
        f"SELECT {stop}(pid) FROM pg_stat_activity "
        f"WHERE wait_event = 'PgSleep' AND usename = current_user AND application_name = '{scored}'"
    )
    done = threading.Event()

    def stop_it():
        while not done.is_set() and not run(url, stopping):
            time.sleep(0.02)

    run(
        url,
        f"CREATE TABLE {scored} AS SELECT 'old' AS prediction" if job == "replace" else "SELECT 1",
    )
    source = [f"{url}{'&' if '?' in url else '?'}application_name={scored}", "--query", slow]
    command = ["predict", "m.rules", *source, "--into", scored, *["--replace"] * (job == "replace")]
    stopper = threading.Thread(target=stop_it)
    stopper.start()
    try:
        result = cli(*(["learn", *source, "--target", "y"] if job == "learn" else command))
    finally:
        done.set()
        stopper.join()
    assert result.exit_code == 2
    assert "due to user request" in result.stderr or "terminating connection" in result.stderr
    assert ((scored,) in tables(url)) == (job == "replace")
    if job == "replace":
        assert run(url, f"SELECT * FROM {scored}") == [("old",)]
        run(url, f"DROP TABLE {scored}")


def test_a_password_appears_nowhere(cli, stored, model, caplog):
    url, name = stored("postgres")
    role, secret = temporary_name(), "hunter2secret"
    run(url, f"CREATE ROLE {role} LOGIN PASSWORD '{secret}'; GRANT SELECT ON {name} TO {role}")
    own = f"postgresql://{role}:{secret}@{engine_url('postgres').partition('://')[2].rpartition('@')[2]}"
    try:
        learn = ["--target", "y", "--learner", "stump"]
        results = [
            cli("learn", own, "--table", name, *learn),
            cli("evaluate", "m.rules", own, "--table", name, "--json"),
            cli("learn", own, *learn),
            cli("learn", own, "--table", "absent", *learn),
            cli("learn", own.replace("postgresql", "postgrez"), "--table", name, *learn),
            cli("predict", "m.rules", own, "--query", "SELEKT"),
        ]
    finally:
        run(url, f"REVOKE ALL ON {name} FROM {role}; DROP ROLE {role}")
    assert [result.exit_code for result in results] == [0, 0, 2, 2, 2, 2]
    assert all(secret not in result.output for result in results)
    assert secret not in caplog.text


@pytest.mark.parametrize(
    "command",
    [
        "verify m.rules postgresql://u:hunter2@127.0.0.1:1/x",
        "predict postgresql://u:hunter2@127.0.0.1:1/x m.rules",
        "export m.rules --to sql -o postgresql://u:hunter2@127.0.0.1:1/x",
        "check m.rules --data jdbc:postgresql://127.0.0.1:1/x?user=u&password=hunter2",
        "verify m.rules postgresql://127.0.0.1:1/x?sslpassword=hunter2",
        "verify m.rules postgresql://127.0.0.1:1/x?token=hunter2",
    ],
)
def test_a_url_in_the_wrong_place_shows_no_password(cli, model, command):
    result = cli(*command.split())
    assert result.exit_code == 2
    assert "***" in result.output
    assert "hunter2" not in result.output


@pytest.fixture
def one_input(cli, tmp_path):
    rules = "rulekit 1 input x: number output y: {0, 1} rules { if x > 0 then 1 else 0 }"
    (tmp_path / "r.rules").write_text(rules)


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        ("numeric", ["0." + "0" * 30 + "1", "25000000000.5"]),
        ("numeric", ["1.5", "NaN"]),
        ("numeric", ["1.50", "-2.25"]),
        ("jsonb", ['{"a": 1}', "[1]"]),
        ("inet", ["127.0.0.1"]),
    ],
)
def test_a_kept_column_loses_nothing(cli, one_input, kind, cells):
    query = " UNION ALL ".join(f"SELECT 1 AS x, '{cell}'::{kind} AS k" for cell in cells)
    result = cli("predict", "r.rules", engine_url("postgres"), "--query", query, "--keep", "k")
    assert pl.read_csv(io.StringIO(result.stdout), infer_schema=False)["k"].to_list() == cells


@pytest.fixture
def small_file(one_input, tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection, connection:
        connection.execute("CREATE TABLE t (id, x REAL)")
        connection.executemany("INSERT INTO t VALUES (?, 1)", zip(range(1500)))
    return "sqlite:///a.db"


@pytest.mark.parametrize("more", ["-o a.db", "--into T --replace --keep id"])
def test_what_would_lose_or_misread_the_source_is_refused(cli, small_file, more):
    assert cli("predict", "r.rules", small_file, "--table", "t", *more.split()).exit_code == 2
    assert run(small_file, "SELECT COUNT(x) FROM t") == [(1500,)]


def test_into_finds_a_late_bad_cell_in_sqlite(cli, small_file):
    run(small_file, "INSERT INTO t VALUES (1500, '1,200.50')")
    result = cli("predict", "r.rules", small_file, "--table", "t", "--into", "scored")
    assert result.exit_code == 2
    assert "1,200.50" in result.stderr


@pytest.mark.parametrize("into", [[], ["--into", "never_made"]])
def test_a_timestamp_in_the_sessions_zone_is_refused(cli, tmp_path, into):
    rules = "rulekit 3 input x: date output y: {0, 1} rules { if x < 2024-03-02 then 1 else 0 }"
    (tmp_path / "r.rules").write_text(rules)
    url, name = engine_url("mariadb"), temporary_name()
    run(url, f"CREATE TABLE {name} (x TIMESTAMP) SELECT '2024-03-01 23:30:00' AS x")
    try:
        assert "time zone" in cli("predict", "r.rules", url, "--table", name, *into).stderr
        query = f"SELECT DATE(x) AS x FROM {name}"
        assert cli("predict", "r.rules", url, "--query", query).stdout == "prediction\n1\n"
    finally:
        run(url, f"DROP TABLE {name}")


def test_mariadb_reads_bits_and_keeps_a_view(cli, one_input):
    url, name, view = engine_url("mariadb"), temporary_name(), temporary_name()
    run(url, f"CREATE TABLE {name} (x BIT(1)) SELECT 1 AS x UNION ALL SELECT 0")
    run(url, f"CREATE VIEW {view} AS SELECT 7 AS earlier")
    predict = ["predict", "r.rules", url, "--table", name]
    try:
        assert cli(*predict).stdout.split() == ["prediction", "1", "0"]
        assert "is a view" in cli(*predict, "--into", view, "--replace").stderr
    finally:
        run(url, f"DROP VIEW {view}")
        run(url, f"DROP TABLE {name}")


def test_duckdb_is_not_given_names_that_differ_only_in_case(cli):
    pl.DataFrame({"Y": [1, 2], "y": ["p", "q"]}).write_parquet("t.parquet")
    result = cli("learn", "t.parquet", "--target", "y", "--learner", "c45", "--engine", "duckdb")
    assert 'cannot tell the columns "Y" and "y" apart' in result.stderr
