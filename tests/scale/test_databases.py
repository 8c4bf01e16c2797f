"""A database as a source of rows to score, and as their destination."""

import io
import threading
import time

import polars as pl
import pytest

import rulekit
from rulekit.databases.connecting import connect
from rulekit.table.remote import rows as source_rows
from rulekit.table.remote.relation import temporary_name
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
        assert cli(*into, "--keep", "town", "--replace").exit_code == 0
        expected = zip(table["town"], model.predict(table))
        assert sorted(run(url, f"SELECT * FROM {scored}")) == sorted(expected)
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

    run(url, f"CREATE TABLE {scored} AS SELECT 7 AS earlier" if job == "replace" else "SELECT 1")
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
        assert run(url, f"SELECT * FROM {scored}") == [(7,)]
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
