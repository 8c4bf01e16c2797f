"""Selects, views, expressions and dbt models, with names and values that look like code."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager

import jinja2
import pytest
import sqlglot
from hypothesis import given, reject, settings
from sqlglot import expressions as exp

import rulekit
from rulekit.databases.connecting import connect
from rulekit.databases.dialects import NAMES, dialect_named
from rulekit.errors import RulekitError, SettingError, UnsupportedError
from rulekit.export.fingerprint import fingerprint
from rulekit.export.sql import to_sql
from rulekit.export.sql.saved import ROW_NUMBER, read_saved
from rulekit.language.block import Block
from rulekit.language.program import Input, Output, Program
from rulekit.language.rules import Comments, Op, Rule
from rulekit.language.rules import Test as RuleTest
from rulekit.language.values import Kind
from tests.support import large_programs as large
from tests.support import scriptdom
from tests.support.engines import (
    ALWAYS,
    ENGINES,
    KEY,
    assert_answers,
    assert_sql_agrees,
    columns_of,
    database,
    keyed,
    stored_rows,
)
from tests.support.needs import require
from tests.support.programs import combined_programs, edge_rows, programs

AWKWARD = ["it's", 'a"b', "a`b", "a]b", "a\\", "\\'", "a\nb", "a\r\nb", "-- c", "/* c", "*/", "# c"]
AWKWARD += ["a;b", "${x}", "$1", "%s", "?", ":x", "{{ 1/0 }}", "{% endraw %}", "{# c", "{{{", "{0}"]
AWKWARD += ["größe", "select", "rulekit_inputs", "x_select", "t", "rule_number"]
WAREHOUSES = {"bigquery": "bigquery", "snowflake": "snowflake", "sqlserver": "tsql"}


def awkward_program(names=AWKWARD):
    """Each text is a value and names a rule. Each of the names is an input's and a class's."""
    note = Comments((" */ {{ 1/0 }} \\",), " ${x}")
    inputs = tuple(Input(name, Kind.TEXT, comments=note) for name in names)
    rules = [
        Rule((RuleTest(names[label], Op.EQ, text),), label, name=text, comments=note)
        for label, text in enumerate(AWKWARD)
    ]
    output = Output("\n" + " ".join(AWKWARD) + "\\", tuple(names))
    return Program(inputs, output, Block.of([*rules, Rule((), 0)]))


AWKWARD_ROWS = [dict.fromkeys(AWKWARD, text) for text in [*AWKWARD, "a\n b", "", None]]


@pytest.fixture
def drinks(examples):
    return rulekit.load(examples / "drinks.rules").program


@contextmanager
def loaded(program, engine, rows=None):
    """A table of edge rows, and those rows as the engine holds them."""
    rows = rows or edge_rows(program)
    columns = keyed(columns_of(program, rows, engine), len(rows))
    with database(engine).temporary_table(columns | {ROW_NUMBER: columns[KEY]}) as table:
        yield table, stored_rows(program, columns)


def in_order(engine, query):
    return [row[1:] for row in sorted(database(engine).run(query).rows, key=lambda row: row[0])]


@pytest.mark.parametrize("engine", ENGINES)
def test_awkward_text_stays_text(engine):
    names = [text.replace("${", "$ {") if engine == "spark" else text for text in AWKWARD]
    program, rows = awkward_program(names), [dict(zip(names, r.values())) for r in AWKWARD_ROWS]
    with loaded(program, engine, rows) as (table, rows):
        query = to_sql(program, engine, table=table, keep=[KEY, *names], proba=True, explain=True)
        columns, found = database(engine).run(query)
    assert columns == [KEY, *names, "prediction", *(f"p_{name}" for name in names), "rule"]
    found = [row[1 + len(AWKWARD) :] for row in sorted(found, key=lambda row: row[0])]
    assert_answers(program, rows, found)


@pytest.mark.parametrize("engine", [name for name in ENGINES if name != "postgres"])
def test_nul_is_a_character_like_any_other(engine):
    text = r'rulekit 1 input s: text output y: number rules { if s == "a\u{0}b" then 1 else 0 }'
    model = rulekit.parse(text)
    assert_sql_agrees(model.program, [{"s": s} for s in ("a\0b", "a\0c", "a", "ab")], engine)
    with pytest.raises(UnsupportedError, match="PostgreSQL cannot hold the NUL"):
        model.to_sql("postgres")


@pytest.mark.parametrize(
    ("engine", "mode", "usual"),
    [
        ("postgres", "standard_conforming_strings = off", "standard_conforming_strings = on"),
        ("mariadb", "sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI'", "sql_mode = DEFAULT"),
    ],
)
def test_text_does_not_depend_on_the_session(engine, mode, usual):
    program = awkward_program()
    with loaded(program, engine, AWKWARD_ROWS) as (table, rows):
        database(engine).run(f"SET {mode}")
        try:
            found = in_order(engine, to_sql(program, engine, table=table, keep=KEY))
        finally:
            database(engine).run(f"SET {usual}")
    assert_answers(program, rows, found, False, False)


@pytest.mark.parametrize("dialect", WAREHOUSES)
def test_a_warehouse_parser_finds_the_same_names_and_values(dialect):
    refused = dialect_named(dialect).not_in_columns
    names = [f"c{n}" if re.search(refused, name) else name for n, name in enumerate(AWKWARD)]
    sql = to_sql(awkward_program(names), dialect, table="my db.t", keep=names, explain=True)
    [tree] = sqlglot.parse(sql, read=WAREHOUSES[dialect])
    assert tree.named_selects == [*names, "prediction", "rule"]
    assert {c.name for c in tree.find_all(exp.Column) if c.table == "t"} == set(names)
    strings = {node.this for node in tree.find_all(exp.Literal, exp.National)}
    assert strings >= {text for text in AWKWARD if text.isprintable()}


@pytest.mark.parametrize("dialect", WAREHOUSES)
@settings(max_examples=25)
@given(program=programs() | combined_programs(exact=False, examples=False, format_2=True))
def test_warehouse_sql_parses(dialect, program):
    for shape, kind in (("select", exp.Select), ("view", exp.Create)):
        try:
            sql = to_sql(program, dialect, shape=shape, table="d.t", explain=True)
        except UnsupportedError as refusal:
            assert re.search("SQL Server has no number as close|BigQuery allows no", str(refusal))
            reject()
        [tree] = sqlglot.parse(sql, read=WAREHOUSES[dialect])
        assert isinstance(tree, kind)


@settings(max_examples=25)
@given(program=programs() | combined_programs(exact=False, format_2=True))
def test_microsofts_parser_takes_generated_programs(program):
    proba = bool(program.output.classes)
    for options in {"explain": True, "proba": proba, "reasons": 1}, {"shape": "view"}:
        try:
            sql = to_sql(program, "sqlserver", table="d.t", **options)
        except UnsupportedError:
            reject()
        assert scriptdom.errors(sql) == []


def test_microsofts_parser_takes_every_shape_and_awkward_names(drinks):
    expression = to_sql(drinks, "sqlserver", shape="expression")
    awkward = to_sql(awkward_program(), "sqlserver", table="my db.t", keep=AWKWARD, explain=True)
    deep = to_sql(large.tree(512, balanced=True), "sqlserver", query="SELECT * FROM t")
    for sql in f"SELECT ({expression}) AS y FROM t", awkward, deep:
        assert scriptdom.errors(sql) == []
    assert scriptdom.errors(to_sql(drinks, "mysql"))
    assert scriptdom.errors("SELECT (a > 1) AS b FROM t")


def test_sql_server_never_nests_more_than_ten_levels():
    tree = sqlglot.parse_one(to_sql(large.tree(2048, balanced=True), "sqlserver"), read="tsql")

    def level(node):
        return 0 if node is None else 1 + level(node.find_ancestor(exp.Case))

    assert 5 < max(map(level, tree.find_all(exp.Case))) <= 10


@pytest.mark.parametrize("engine", [name for name in ENGINES if name != "spark"])
def test_an_expression_can_be_pasted_into_a_query(engine):
    @settings(max_examples=25 if engine in ALWAYS else 8)
    @given(programs(format_2=True) | combined_programs(examples=False, format_2=True))
    def check(program):
        try:
            expression = to_sql(program, engine, shape="expression")
        except UnsupportedError as refusal:
            assert program.steps and re.search("as one expression|bytes, and Click", str(refusal))
            reject()
        with loaded(program, engine) as (table, rows):
            found = in_order(engine, f"SELECT {ROW_NUMBER}, ({expression}) AS y FROM {table}")
        assert_answers(program, rows, found, False, False)

    check()


def test_a_deep_tree_as_an_expression_leaves_room_for_its_query():
    program = large.tree(1024, balanced=True)
    with loaded(program, "sqlite", large.uniform_rows(program, 200)) as (table, rows):
        inner = f"SELECT {ROW_NUMBER}, {to_sql(program, shape='expression')} FROM {table}"
        assert_answers(program, rows, in_order("sqlite", f"SELECT * FROM ({inner})"), False, False)


@pytest.mark.parametrize("engine", ["duckdb", "postgres", "clickhouse"])
def test_a_view_over_a_table_in_a_schema_with_other_column_names(engine, drinks):
    opened, schema = database(engine), f"rulekit.{os.urandom(4).hex()}"
    quoted, kind = opened.dialect.quote(schema), "DATABASE" if engine == "clickhouse" else "SCHEMA"
    rows = "SELECT 1 AS id, true AS \"TV\", 'loses' AS home_team, 'home' AS \"with whom\""
    opened.run(f"CREATE {kind} {quoted}")
    try:
        opened.run(f"CREATE VIEW {quoted}.evenings AS {rows}")
        renamed = {"watches": "TV", "company": "with whom"}
        table = f'"{schema}".evenings'
        opened.run(to_sql(drinks, engine, table=table, shape="view", keep="id", columns=renamed))
        assert opened.run(f"SELECT * FROM {quoted}.evenings_scored").rows == [(1, "milk")]
    finally:
        opened.run(f"DROP {kind} {quoted}{' CASCADE' * (kind == 'SCHEMA')}")


@pytest.mark.parametrize("engine", ENGINES)
def test_an_absent_column_is_an_error_and_not_a_string(engine, drinks):
    query = to_sql(drinks, engine, query="SELECT 1 AS watches, 'home' AS company")
    with pytest.raises(RulekitError, match="home_team"):
        database(engine).run(query)


@pytest.mark.parametrize("ending", ["", ";", " ;\n", " -- all"])
def test_the_export_of_a_query_runs_and_verifies(cli, tmp_path, ending):
    text = "rulekit 1 input x: number output y: {0, 1} rules { if x > 0 then 1 else 0 }"
    rules, scorer = tmp_path / "m.rules", tmp_path / "m.sql"
    query = rulekit.parse(text).to_sql("sqlite", query=f"SELECT\n1 AS x{ending}")
    assert database("sqlite").run(query).rows == [(1,)]
    rules.write_text(text)
    scorer.write_text(query)
    assert cli("verify", str(rules), "--scorer", str(scorer)).exit_code == 0


def test_a_dbt_model_is_its_select_once_rendered():
    program = awkward_program()
    model = to_sql(program, "duckdb", shape="dbt", table='"it\'s {{".a\\', proba=True)
    rendered = jinja2.Template(model).render(
        source=lambda *parts: dialect_named("duckdb").table(parts)
    )
    select = to_sql(program, "duckdb", table=["it's {{", "a\\"], proba=True)
    assert rendered.split("\n")[3:] == select.rstrip().split("\n")[3:]


def test_dbt_builds_the_model(tmp_path):
    dbt = os.environ.get("RULEKIT_DBT") or shutil.which("dbt")
    require(dbt, "dbt-duckdb is not installed; set RULEKIT_DBT to its dbt command")
    import duckdb

    program, path = awkward_program(), tmp_path / "shop.duckdb"
    duckdb.connect(path).close()
    columns = keyed(columns_of(program, AWKWARD_ROWS, "duckdb"), len(AWKWARD_ROWS))
    with connect(f"duckdb:///{path}", write=True) as shop, shop.temporary_table(columns) as table:
        shop.run(f"CREATE TABLE people AS FROM {table}")
    quiet = "{send_anonymous_usage_stats: false}"
    files = {
        "dbt_project.yml": f"{{name: trial, profile: trial, flags: {quiet}}}",
        "profiles.yml": "trial: {target: a, outputs: {a: {type: duckdb, path: shop.duckdb}}}",
        "models/sources.yml": "sources: [{name: raw, schema: main, tables: [{name: people}]}]",
        "models/staged.sql": "SELECT * FROM {{ source('raw', 'people') }}",
    }
    for name, table in (("direct", "raw.people"), ("chained", "staged")):
        options = {"keep": KEY, "proba": True, "explain": True}
        files[f"models/{name}.sql"] = to_sql(program, "duckdb", shape="dbt", table=table, **options)
    (tmp_path / "models").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode())
    quiet = os.environ | {"DO_NOT_TRACK": "1"}
    command = [dbt, "run", "--profiles-dir", "."]
    ran = subprocess.run(command, cwd=tmp_path, env=quiet, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout
    with connect(f"duckdb:///{path}") as shop:
        for name in ("direct", "chained"):
            found = [row[1:] for row in shop.run(f"FROM {name} ORDER BY 1").rows]
            assert_answers(program, AWKWARD_ROWS, found)


@pytest.mark.parametrize("shape", ["select", "view", "expression", "dbt"])
@pytest.mark.parametrize(
    "program", [awkward_program(), large.forest(3, 20)], ids=["list", "forest"]
)
def test_a_saved_export_can_be_run_on_another_table(shape, program):
    full = shape != "expression"
    text = to_sql(program, "duckdb", shape=shape, table="a.{{ b", proba=full, explain=full)
    saved = read_saved(text, "saved.sql")
    assert (saved.fingerprint, saved.options.table) == (fingerprint(program), "a.{{ b")
    with loaded(program, "duckdb") as (table, rows):
        assert_answers(program, rows, in_order("duckdb", saved.query(table)), full, full)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("-- options", "-- "),
        ('"shape"', '"form"'),
        ('"select"', '"select", "columns": 3'),
        ("`data`", "other"),
    ],
)
def test_a_damaged_export_is_an_error(drinks, old, new):
    with pytest.raises(RulekitError, match=r"saved\.sql: "):
        read_saved(to_sql(drinks).replace(old, new), "saved.sql").query("t")


@pytest.mark.parametrize(
    ("dialect", "options", "message"),
    [
        ("postgre", {}, 'did you mean "postgres"'),
        ("sqlite", {"shape": "table"}, "Choose from: select"),
        ("sqlite", {"shape": "expression", "proba": True}, "the prediction alone"),
        ("sqlite", {"shape": "select", "view": "v"}, "a view is named"),
        ("sqlite", {"table": "a..b"}, "not a table's name"),
        ("sqlite", {"table": '"a'}, "not a table's name"),
        ("sqlite", {"table": ""}, "not a table's name"),
        ("sqlite", {"table": "t", "query": "SELECT 1"}, "give only one"),
        ("sqlite", {"shape": "dbt", "table": "a.b.c"}, "one or two parts"),
        ("sqlite", {"keep": "prediction"}, "prefix"),
        ("sqlite", {"keep": "Prediction"}, "for one column"),
        ("duckdb", {"columns": {"company": "WATCHES"}}, "for one column"),
        ("sqlite", {"columns": {"compny": "c"}}, 'did you mean "company"'),
    ],
)
def test_bad_options(drinks, dialect, options, message):
    with pytest.raises(SettingError, match=message):
        to_sql(drinks, dialect, **options)


@pytest.mark.parametrize(
    ("dialect", "name"),
    [
        ("postgres", "é" * 32),
        ("mariadb", "a "),
        ("mysql", "😀"),
        ("sqlite", "\0"),
        ("spark", "${x}"),
    ],
)
def test_a_name_that_the_engine_would_change_is_refused(drinks, dialect, name):
    with pytest.raises(UnsupportedError, match="rename it"):
        to_sql(drinks, dialect, keep=name)


@pytest.mark.parametrize("dialect", NAMES)
def test_a_reloaded_program_gives_the_same_bytes(dialect):
    model = rulekit.Model(large.forest(5, 40))
    assert rulekit.parse(model.to_text()).to_sql(dialect) == model.to_sql(dialect)
