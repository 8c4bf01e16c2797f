"""`verify` on a user's own table, on their files, and with more columns than the answer."""

import json
import re
import sqlite3
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pytest
from hypothesis import given, settings

from rulekit.audit.verify import verify
from rulekit.databases.connecting import connect
from rulekit.databases.database import temporary_name
from rulekit.databases.dialects import dialect_named
from rulekit.export.sql import to_sql
from rulekit.export.targets import export
from rulekit.language.parser import parse
from rulekit.language.program import Input
from rulekit.language.values import Kind
from rulekit.table.options import ReadOptions
from tests.support.engines import engine_url
from tests.support.programs import combined_programs, programs

ENGINES = ["sqlite", "duckdb", "postgres", "mariadb", "mysql"]
RULES = """rulekit 2
input rate: number missing {-9}
input age: number
input owner: text {"yes", "no"}
input opened: date
output risk: {"good", "bad"}
rules {
  if rate <= 1.14 and owner == "no" then "bad"
  if age > 20 and opened <= 2024-03-01 then "bad"  ["good": 1, "bad": 3]
  else "good"
}"""
CARD = """rulekit 2
input x: number
input z: number
input unused: number
output y: {"good", "bad"} event "bad"
rules x_points: number { if x > 1 then 10 else 30 }
rules z_points: number { if z > 2 then 5 if z is missing then 12 else 40 }
let points = x_points + z_points
let risk = sigmoid((45 - points) / 10)
let spare = unused * 2
abstain if x is missing
rules with probabilities risk {
  policy: if z > 9 then "bad"
  if risk >= 0.5 then "bad"
  else "good"
}
reason x code "R1" wording "It's high"
"""
COLUMNS = "rate DECIMAL(30, 18), age SMALLINT, owner VARCHAR(3), opened TIMESTAMP"
ROWS = "(1.14, 20, 'no', '2024-03-01 23:59:59'), (-9, 21, 'yes', '2024-03-01 00:00:00')"


@pytest.fixture
def rules(cli):
    Path("m.rules").write_text(RULES)
    return parse(RULES)


@contextmanager
def stored(engine, columns=COLUMNS, rows=ROWS):
    """The arguments that name a new table."""
    url, name = engine_url(engine), temporary_name()
    if engine in ("sqlite", "duckdb"):
        (sqlite3 if engine == "sqlite" else duckdb).connect("own.db").close()
        url = f"{engine}:///own.db"
    if engine in ("mariadb", "mysql"):  # where a TIMESTAMP has a zone
        columns = columns.replace("TIMESTAMP", "DATETIME")
    with connect(url, write=True) as database:
        database.run(f"CREATE TABLE {name} ({columns})")
        database.run(f"INSERT INTO {name} VALUES {rows}")
    try:
        yield ["--on", url, "--table", name]
    finally:
        with connect(url, write=True) as database:
            database.run(f"DROP TABLE {name}")


@pytest.mark.parametrize("engine", ENGINES)
def test_a_table_that_fits_is_verified_and_the_last_line_says_on_what(cli, rules, engine):
    Path("m.sql").write_text(to_sql(rules, engine, view="scores", keep="age", proba=True))
    with stored(engine) as table:
        fresh, saved = (cli("verify", "m.rules", *table, *s) for s in ([], ["--scorer", "m.sql"]))
    rows = rf"all 2 rows of table {table[-1]}, and \d+ witness rows in its column types\."
    assert re.search(f"\nVerified: a fresh export .*{rows} No saved file", fresh.stdout)
    assert re.search(f"\nVerified: m.sql on .*{rows}\n$", saved.stdout)


def test_yes_and_no_that_duckdb_read_as_booleans_are_reported(cli, rules):
    Path("t.csv").write_text("rate,age,owner,opened\n1,30,no,2025-01-01\n2,30,yes,2025-01-01\n")
    result = cli("verify", "m.rules", "--on", "duckdb", "--query", "FROM read_csv('t.csv')")
    assert result.exit_code == 1
    assert '"owner" is of type boolean' in result.stdout
    assert result.stdout.endswith("NOT verified: a fresh export for DuckDB.\n")


@pytest.mark.parametrize(
    ("engine", "columns", "rows", "told"),
    [
        ("postgres", COLUMNS.replace("age", '"AGE"'), ROWS, "export with --column age=AGE"),
        ("sqlite", COLUMNS.replace("age", "years"), ROWS, 'has no column "age"'),
        ("mariadb", COLUMNS, ROWS.replace("'no'", "'No'"), 'has "No" for "no", in 1 row'),
        ("duckdb", COLUMNS, ROWS.replace("no", "N").replace("yes", "Y"), "none of the values"),
        ("postgres", COLUMNS.replace("TIMESTAMP", "timestamptz"), ROWS, "time zone"),
        ("mariadb", COLUMNS.replace("TIMESTAMP", "timestamp"), ROWS, "time zone"),
    ],
)
def test_a_column_that_does_not_fit_is_reported(cli, rules, engine, columns, rows, told):
    with stored(engine, columns, rows) as table:
        result = cli("verify", "m.rules", *table)
    assert (result.exit_code, told in result.stdout) == (1, True), result.output


SQLITE_OWNER = dialect_named("sqlite").read(Input("owner", Kind.TEXT), "t.`owner`")


@pytest.mark.parametrize(
    ("engine", "owner", "edit"),
    [
        ("sqlite", "TEXT COLLATE NOCASE", (SQLITE_OWNER, "owner")),
        ("duckdb", "TEXT COLLATE NOCASE", ('CAST(t."owner" AS TEXT) COLLATE "binary"', "owner")),
        ("postgres", "TEXT", ('CAST(t."opened" AS DATE)', "opened")),
    ],
)
def test_a_fault_that_only_the_tables_types_show_is_found(cli, rules, engine, owner, edit):
    Path("m.sql").write_text(to_sql(rules, engine).replace(*edit))
    harmless = "(5, 5, 'no', '2020-01-01 00:00:00')"
    with stored(engine, COLUMNS.replace("VARCHAR(3)", owner), harmless) as table:
        assert cli("verify", "m.rules", "--scorer", "m.sql", *table[:2]).exit_code == 0
        result = cli("verify", "m.rules", "--scorer", "m.sql", *table)
    assert (result.exit_code, "a witness in its column types" in result.stdout) == (1, True)


def test_a_sample_is_scored_unless_all_rows_are_asked_for(cli, rules):
    wrong = to_sql(rules, "duckdb").replace("x_age > 20e0", "x_age > 20e0 AND x_age * 2 <> 1994")
    Path("m.sql").write_text(wrong)
    rows = "SELECT 2 rate, range age, 'no' AS owner, DATE '2020-01-01' opened FROM range(1000)"
    command = ["verify", "m.rules", "--scorer", "m.sql", "--on", "duckdb", "--query", rows]
    assert "100 of the 1,000 rows of the query" in cli(*command, "--sample", 100).stdout
    [engine] = json.loads(cli(*command, "--all-rows", "--json").stdout)["engines"]
    assert [mismatch["row"]["age"] for mismatch in engine["mismatches"]] == [997]


def test_a_row_of_the_table_that_is_lost_is_a_finding(cli, rules):
    losing = "FROM rulekit_inputs WHERE COALESCE(x_age * 2, 0) <> 154"
    Path("m.sql").write_text(to_sql(rules).replace("FROM rulekit_inputs", losing))
    with stored("sqlite", rows=ROWS.replace("21", "77")) as table:
        assert "1 came back for 2" in cli("verify", "m.rules", "--scorer", "m.sql", *table).stdout


def test_a_user_who_may_only_read_can_verify_their_table(cli, rules):
    with stored("postgres") as table:
        table[1] += "?options=-cdefault_transaction_read_only%3Don"
        result = cli("verify", "m.rules", *table)
    assert "no witness was tried" in result.stdout
    assert f"Verified: a fresh export for PostgreSQL, on all 2 rows of table {table[3]}." in (
        result.stdout
    )


@pytest.mark.parametrize("cell", ["No", "no "])
def test_data_that_an_export_would_answer_otherwise_fails(cli, rules, cell):
    Path("t.csv").write_text(f"rate,age,owner,opened\n1,5,{cell},2025-01-01\n")
    result = cli("verify", "m.rules", "--data", "t.csv")
    assert result.exit_code == 1
    assert re.search(r'row 1 of the data: .*\n +`predict` reads owner = "no"', result.stdout)


def test_a_mark_that_only_an_option_knows_fails(rules):
    Path("t.csv").write_text("rate,age,owner,opened\n1,5,no,2025-01-01\n")
    assert verify(rules, "t.csv").passed
    assert not verify(rules, "t.csv", options=ReadOptions(missing=["1"])).passed


def test_a_table_needs_a_database(cli, rules):
    for more, told in (["--table", "t"], "give --on its URL"), (["--all-rows"], "goes with"):
        assert told in cli("verify", "m.rules", *more).stderr


@pytest.mark.parametrize("engine", ["python", *ENGINES, "clickhouse", "spark"])
def test_named_numbers_and_reasons_are_those_of_predict(engine):
    on = engine if engine == "python" else engine_url(engine)
    found = verify(parse(CARD), on=on, emit=["points", "risk", "spare"], reasons=4, rows=400)
    assert found.passed, str(found)
    assert {"spare", "reason_4"} <= set(found.engines[0].compared)


@pytest.mark.parametrize(
    ("edit", "part"),
    [
        (("R1", "R2"), "reason_1"),
        (("2.0 * ", "3.0 * "), "spare"),
        (("' AS `f", "0' AS `f"), "fingerprint"),
    ],
)
def test_an_edit_of_those_columns_is_caught(cli, edit, part):
    card = parse(CARD)
    text = export(card, "sql", emit=["spare"], reasons=2, fingerprint=True)
    Path("m.sql").write_text(text)
    assert verify(card, scorer="m.sql").passed
    Path("m.sql").write_text(text.replace(*edit))
    assert any(part in m.found for m in verify(card, scorer="m.sql").engines[0].mismatches)


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
@settings(max_examples=20)
@given(program=programs(format_2=True) | combined_programs(format_2=True))
def test_generated_programs_give_their_named_numbers_and_reasons(engine, program):
    emit = [step.name for step in program.steps if step.name not in program.score_steps]
    found = verify(program, on=engine_url(engine), emit=emit, reasons=2, rows=100)
    assert found.passed, str(found)
