"""What each engine's export does with each type of column. The table in the docs is the result.

To rewrite that table, run `python -m tests.export.sql.test_column_types`.
"""

import re
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import rulekit
from rulekit.databases.database import Values, temporary_name
from rulekit.databases.dialects import dialect_named
from rulekit.errors import DatabaseError
from rulekit.export.sql import to_sql
from rulekit.language.block import Block
from rulekit.language.program import Input, Output, Program
from rulekit.language.rules import Op, Rule, Yields
from rulekit.language.rules import Test as RuleTest
from rulekit.language.values import Kind
from tests.support.column_types import create_case_blind_collation
from tests.support.engines import KEY, database, keyed

PAGE = Path(__file__).with_name("column_types.md")
ENGINES = ("sqlite", "duckdb", "postgres", "mariadb", "mysql", "spark", "clickhouse", "bigquery")
COLUMN = "the_input"

# Each type as SQLite, DuckDB, PostgreSQL, MariaDB and MySQL, Spark, ClickHouse and BigQuery say it.
TYPES = {
    "double": "REAL|DOUBLE|float8|DOUBLE|DOUBLE|Float64|FLOAT64",
    "float32": "|FLOAT|float4|FLOAT|FLOAT|Float32|",
    "integer": "INTEGER|BIGINT|int8|BIGINT|BIGINT|Int64|INT64",
    **{
        f"decimal({size})": "|{0}|{0}|{0}|{0}|{1}|NUMERIC".format(
            f"DECIMAL({size})", f"Decimal({size})"
        )
        for size in ("4, 2", "9, 6", "18, 9")
    },
    "decimal(38, 18)": "|{0}|{0}|{0}|{0}|Decimal(38, 18)|BIGNUMERIC".format("DECIMAL(38, 18)"),
    "boolean": "INTEGER|BOOLEAN|boolean|BOOLEAN|BOOLEAN|Bool|BOOL",
    "text": "TEXT|VARCHAR|text|TEXT|STRING|String|STRING",
    "case-blind text": (
        "TEXT COLLATE NOCASE|VARCHAR COLLATE NOCASE|text COLLATE pg_temp.case_blind|"
        "TEXT COLLATE utf8mb4_general_ci|STRING COLLATE UTF8_LCASE||"
    ),
    "padded text": "||char(8)|CHAR(8)|CHAR(8)|FixedString(8)|",
    "enum": "|ENUM('yes', 'no')|pg_temp.answer|ENUM('yes', 'no')||Enum('yes', 'no')|",
    "date": "|DATE|date|DATE|DATE|Date32|DATE",
    "timestamp": "|TIMESTAMP|timestamp|DATETIME(6)|TIMESTAMP_NTZ|DateTime64(6, 'UTC')|DATETIME",
    "nanoseconds": "TEXT|TIMESTAMP_NS||||DateTime64(9, 'UTC')|",
    "zoned": "|TIMESTAMPTZ|timestamptz|TIMESTAMP|TIMESTAMP_LTZ|DateTime|TIMESTAMP",
}
CENTS = {f"{n / 100:.2f}": n / 100 for n in (7, 29, 57, 114, 116, 435, 820, 1999, 4245, -114)}
YES_NO = {"yes": "yes", "no": "no"}
DAYS = {"2024-03-01": 19783.0, "1969-12-31": -1.0}


def days_at(time):
    return {f"{day} {time}": number for day, number in DAYS.items()}


# The input's kind, the column's name in the table and its type, and what each cell means.
CASES = [
    (Kind.NUMBER, "double", "double", {0.1: 0.1, 0.1 + 0.2: 0.1 + 0.2}),
    (Kind.NUMBER, "float32", "float32", {0.1: float(np.float32(0.1))}),
    (Kind.NUMBER, "integer", "integer", {3: 3.0, 2**53 + 1: 2.0**53}),
    *((Kind.NUMBER, name, name, CENTS) for name in TYPES if name.startswith("decimal")),
    (Kind.NUMBER, "boolean", "boolean", {True: 1.0, False: 0.0}),
    (Kind.NUMBER, "text", "text", {"1,5": 1.5, "old": 99.0}),
    (Kind.NUMBER, "date", "date", DAYS),
    (Kind.TEXT, "text", "text", YES_NO | {"no ": "no "}),
    (Kind.TEXT, "case-blind text", "case-blind text", YES_NO | {"No": "No"}),
    (Kind.TEXT, "`CHAR(8)`", "padded text", YES_NO),
    (Kind.TEXT, "enum", "enum", YES_NO),
    (Kind.TEXT, "boolean", "boolean", {True: "yes", False: "no"}),
    (Kind.TEXT, "integer", "integer", {123: "00123"}),
    (Kind.BOOLEAN, "boolean", "boolean", {True: 1.0, False: 0.0}),
    (Kind.BOOLEAN, "0 and 1", "integer", {1: 1.0, 0: 0.0}),
    (Kind.BOOLEAN, "other numbers", "integer", {2: 1.0, 3: 0.0}),
    (Kind.BOOLEAN, "yes and no", "text", {"yes": 1.0, "no": 0.0}),
    (Kind.DATE, "date", "date", DAYS),
    (Kind.DATE, "timestamp", "timestamp", days_at("23:59:59.999999")),
    (Kind.DATE, "nanoseconds", "nanoseconds", days_at("23:59:59.999999999")),
    (Kind.DATE, "with a zone", "zoned", {"2024-03-01 23:30:00": 19783.0}),
    (Kind.DATE, "ISO text", "text", DAYS),
    (Kind.DATE, "other text", "text", {"01/03/2024": 19783.0}),
    (Kind.DATE, "integer", "integer", {20240301: 19783.0}),
]


def spelling(name, engine):
    place = [e for e in ENGINES if e != "mysql"].index("mariadb" if engine == "mysql" else engine)
    return TYPES[name].split("|")[place]


@contextmanager
def loaded(engine, column_type, cells):
    opened = database(engine)
    with opened.temporary_table(keyed({COLUMN: Values(column_type, cells)}, len(cells))) as table:
        if (engine, column_type) != ("spark", "CHAR(8)"):
            yield table
            return
        stored = temporary_name()  # only a stored table pads
        opened.run(f"CREATE TABLE {stored} (`{KEY}` DOUBLE, {COLUMN} CHAR(8)) USING parquet")
        try:
            opened.run(f"INSERT INTO {stored} SELECT * FROM {table}")
            yield stored
        finally:
            opened.run(f"DROP TABLE {stored}")


def outcome(engine, kind, name, meanings, **options):
    """Each value has a rule of its own, so a value that is off by one double misses it."""
    if not spelling(name, engine):
        return ""
    tests = [RuleTest(COLUMN, Op.EQ, value) for value in meanings.values()]
    rules = [*(Rule((test,), float(n)) for n, test in enumerate(tests)), Rule((), -1.0)]
    inputs = (Input(COLUMN, kind),)
    program = Program(inputs, Output("y", None), Block.of(rules, Yields.NUMBER))
    with loaded(engine, spelling(name, engine), list(meanings)) as table:
        if options:
            query = f"SELECT 0, {to_sql(program, engine, **options)} FROM {table}"
        else:
            query = to_sql(program, engine, table=table, keep=KEY)
        try:
            found = [y for _, y in sorted(database(engine).run(query).rows)]
        except DatabaseError as error:
            if engine == "bigquery" and "Invalid cast" in str(error):
                return "no cast"
            return "error" if COLUMN in str(error) else f"nameless: {error}"
    if found == list(range(len(meanings))):
        return "own zone" if name == "zoned" else "exact"
    return "WRONG"


def outcomes(engine):
    if engine == "postgres":
        create_case_blind_collation()
        database(engine).run(
            "DROP TYPE IF EXISTS pg_temp.answer; CREATE TYPE pg_temp.answer AS ENUM ('yes', 'no')"
        )
    return {(kind, title): outcome(engine, kind, name, cells) for kind, title, name, cells in CASES}


def documented(engine):
    lines = [line for line in PAGE.read_text().splitlines() if line.startswith("|")]
    heading, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    place = heading.index(dialect_named(engine).title)
    return {(row[0], row[1]): row[place] for row in rows}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_column_is_read_exactly_or_refused_by_name_as_the_docs_say(engine):
    found = outcomes(engine)
    assert set(found.values()) <= {"exact", "error", "own zone", "no cast", ""}
    assert found == documented(engine)


@pytest.mark.parametrize("shape", [{}, {"shape": "expression"}])
@pytest.mark.parametrize(
    ("kind", "name", "good", "bad"),
    [
        (Kind.NUMBER, "double", 1.0, "1,200"),
        (Kind.BOOLEAN, "boolean", 1.0, 2),
        (Kind.DATE, "text", "2024-03-01", "2024-13-01"),
        (Kind.TEXT, "integer", "a", 7),
    ],
)
def test_sqlite_refuses_one_late_cell_of_another_type(kind, name, good, bad, shape):
    rules = [Rule((RuleTest(COLUMN, Op.MISSING),), 1.0), Rule((), 0.0)]
    program = Program((Input(COLUMN, kind),), Output("y", None), Block.of(rules, Yields.NUMBER))

    def run(last):
        with loaded("sqlite", spelling(name, "sqlite"), [good] * 200 + [last]) as table:
            sql = to_sql(program, "sqlite", table=table, **shape)
            return database("sqlite").run(f"SELECT {sql} FROM {table}" if shape else sql).rows

    assert run(None if kind is Kind.TEXT else "NA") == [(0.0,)] * 200 + [(1.0,)]
    with pytest.raises(DatabaseError, match=f"{COLUMN}` must hold"):
        run(bad)


@pytest.mark.parametrize("test", ["<=", ">"])
def test_a_long_list_on_sqlite_refuses_text_on_either_side_of_a_cut(test):
    cuts = range(40) if test == "<=" else range(40, 0, -1)
    rules = " ".join(f"if {COLUMN} {test} {cut} then {cut}" for cut in cuts)
    model = rulekit.parse(
        f"rulekit 3 input {COLUMN}: number output y: number rules {{ {rules} else -1 }}"
    )
    with loaded("sqlite", "REAL", [7.5, "NA"]) as table:
        found = database("sqlite").run(sql := model.to_sql("sqlite", table=table)).rows
        assert found == list(zip(model.predict({COLUMN: [7.5, None]})))
        database("sqlite").run(f"INSERT INTO {table} VALUES (2, '1,200')")
        with pytest.raises(DatabaseError, match="must hold numbers"):
            database("sqlite").run(sql)


def test_a_spark_frame_of_padded_text_is_read_and_scored_without_the_padding():
    with loaded("spark", "CHAR(8)", ["yes", "no", "no"]) as table:
        frame = database("spark").raw.table(table)
        model = rulekit.parse(
            f"rulekit 3 input {COLUMN}: text output y: {{0, 1}} "
            f'rules {{ if {COLUMN} == "no" then 1 else 0 }}'
        )
        scored = sorted((row[COLUMN], row.prediction) for row in model.predict(frame).collect())
        assert scored == [("no      ", 1), ("no      ", 1), ("yes     ", 0)]
        counted = model.refit(frame.selectExpr("*", f"INT(`{KEY}` > 0) AS y"))
        assert counted.program.block.counts.tolist() == [[0, 2], [1, 0]]


@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "postgres", "mariadb"])
def test_an_expression_refuses_a_wrong_type_too(engine):
    meanings = {True: "yes", False: "no"}
    assert outcome(engine, Kind.TEXT, "boolean", meanings, shape="expression") == "error"


@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "mariadb"])
def test_a_column_of_nothing_but_gaps_fits_any_input(engine):
    program = Program(
        (Input(COLUMN, Kind.NUMBER),),
        Output("y", None),
        Block.of([Rule((RuleTest(COLUMN, Op.MISSING),), 1.0), Rule((), 0.0)], Yields.NUMBER),
    )
    with loaded(engine, spelling("text", engine), [None]) as table:
        assert database(engine).run(to_sql(program, engine, table=table)).rows == [(1.0,)]


if __name__ == "__main__":
    columns = [outcomes(engine) for engine in ENGINES]
    titles = ["Input", "Column", *(dialect_named(engine).title for engine in ENGINES)]
    rows = [titles, ["---"] * len(titles), *([*k, *(c[k] for c in columns)] for k in columns[0])]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    PAGE.write_text(re.sub(r"(?m)(^\|.*\n)+", lambda _: table, PAGE.read_text()))
