"""Imported SQL gives the answers of the engine for which it was written, or is refused."""

import datetime
import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rulekit
from rulekit.databases.database import Values
from rulekit.errors import RulekitError
from rulekit.importers.check import MismatchError
from rulekit.language.values import Kind
from rulekit.table.options import AS_IS
from tests.support.engines import database, engine_url

ENGINES = ["sqlite", "duckdb", "postgres", "mariadb"]
NUMBERS = [None, -1.0, 0.0, 0.1, 0.10000000000000002, 2.0, 5.0, 5.5]
ROWS = list(itertools.product(NUMBERS, NUMBERS, [None, "a", "b", "it's"]))
TABLE = dict(zip("xyt", map(list, zip(*ROWS))))


def written(*templates, **parts):
    return st.builds(lambda text, **own: text.format(**own), st.sampled_from(templates), **parts)


column, cut = st.sampled_from("xy"), st.sampled_from(["-1", "0", "0.1", "2", "5"])
word = st.sampled_from(["'a'", "'b'", "'it''s'"])
sign = st.sampled_from(["<", "<=", ">", ">=", "=", "<>"])
number = column | written(
    *("COALESCE({a}, {c})", "COALESCE(x, y)", "NULLIF({a}, {c})", "(x - y)", "({a} * 2e0 + {c})"),
    *("LEAST({a}, {c})", "GREATEST(x, y)", "(1.0 * x / NULLIF(y, 0))", "ABS({a})"),
    "CASE WHEN x > {c} THEN y WHEN y < 2 THEN 5 END",
    a=column,
    c=cut,
)
test = written(
    *("{n} {s} {c}", "{n} {s} {c}", "{c} {s} {n}", "x {s} {n}", "{n} IS NULL", "{n} IS NOT NULL"),
    *("{n} BETWEEN {c} AND 5", "{n} NOT BETWEEN 0 AND {c}", "{n} IN ({c}, 2)"),
    *("{n} NOT IN ({c}, 2)", "{n} NOT IN ({c}, NULL)", "t = {w}", "t <> {w}", "t IS NULL"),
    *("t NOT IN ({w}, 'b')", "COALESCE(t, 'a') = {w}", "NULLIF(t, 'a') <> {w}"),
    "(CASE WHEN y > 0 THEN 'a' WHEN y < 0 THEN 'b' END) <> {w}",
    n=number,
    s=sign,
    c=cut,
    w=word,
)
condition = st.recursive(
    test,
    lambda inner: written(
        *("({a} AND {b})", "({a} OR {b})", "(NOT ({a}))", "(({a}) IS NOT TRUE)"), a=inner, b=inner
    ),
    max_leaves=4,
)


def cases(values):
    def around(inner):
        arms = st.lists(written("WHEN {c} THEN {v}", c=condition, v=inner), min_size=1, max_size=3)
        return written(
            *("CASE {arms} ELSE {v} END", "CASE {arms} END", "CASE t WHEN 'a' THEN {v} {w} END"),
            arms=arms.map(" ".join),
            v=inner,
            w=written("WHEN 'b' THEN {v}", "ELSE {v}", v=values),
        )

    return around(values | around(values))


expression = cases(word) | written("{a} + {b}", a=cases(cut), b=cases(cut | number))


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    path = tmp_path_factory.mktemp("sql") / "rules.sql"

    def run(text, dialect="duckdb", check=None, **options):
        path.write_text(text, encoding="utf-8")
        return rulekit.from_model(path, check, dialect=dialect, **options)

    return run


def engine_answers(engine, text):
    kinds = {"k": Kind.NUMBER, "x": Kind.NUMBER, "y": Kind.NUMBER, "t": Kind.TEXT}
    cells = {"k": list(map(float, range(len(ROWS)))), **TABLE}
    columns = {name: Values(kind, cells[name]) for name, kind in kinds.items()}
    with database(engine).temporary_table(columns) as table:
        found = database(engine).run(f"SELECT {text} FROM {table} ORDER BY k").rows
    return [own if isinstance(own, str | None) else float(own) for (own,) in found]


def assert_agrees(model, engine, text):
    table = (
        TABLE
        if any(item.name == "t" and item.kind == "text" for item in model.program.inputs)
        else {**TABLE, "t": [t and 1.0 for t in TABLE["t"]]}
    )
    ours = [None if own != own else own for own in model.predict(table).tolist()]
    assert ours == engine_answers(engine, text), model.to_text()


@pytest.mark.parametrize("engine", ENGINES)
@settings(max_examples=40)
@given(text=expression)
def test_generated_cases_give_the_engines_answers(imported, engine, text):
    if engine == "sqlite":
        text = text.replace("LEAST", "MIN").replace("GREATEST", "MAX")
    if engine == "mariadb":
        text = text.replace("1.0 *", "1e0 *")
    assert_agrees(imported(text, engine, False, options=AS_IS), engine, text)


@pytest.mark.parametrize("engine", ENGINES)
def test_decimal_points_add_up_as_the_engine_adds_them(imported, engine):
    text = """CASE WHEN CASE WHEN x > 0 THEN 0.1 ELSE 0 END + CASE WHEN y > 0 THEN 0.2 ELSE 0 END
        > 0.3 THEN 'over' ELSE 'within' END"""
    assert_agrees(imported(text, engine, False), engine, text)


@pytest.mark.parametrize(
    "test", ["x / y > 2", "NOT (x / y <= 2)", "(x / y < 0) IS NOT TRUE", "x / y IS NULL"]
)
def test_duckdb_divides_by_zero(imported, test):
    text = f"CASE WHEN {test} THEN 'a' ELSE 'b' END"
    assert_agrees(imported(text), "duckdb", text)


def test_a_division_that_its_case_guards_is_plain(imported):
    text = "CASE WHEN y = 0 THEN 0 ELSE x / y + 1 END"
    assert_agrees(imported(text), "duckdb", text)


VIEW = """-- Agreed in March.
CREATE VIEW decisions AS
WITH scored AS (
  SELECT a.id, a.opened, COALESCE(a.Debt, 0) AS debt,
    CASE WHEN Age < 25 THEN 0 ELSE 20 END + CASE WHEN home IN ('own') THEN 15 ELSE 0 END AS score
  FROM lending.applications a
)
SELECT id, score,
  CASE
    -- New accounts
    WHEN opened >= '2024-03-01' THEN 'refer'  -- for now
    WHEN score < 20 OR debt > 900 THEN 'decline'
    ELSE 'accept'
  END AS decision,
  CASE WHEN score > 20 THEN 5000 END AS credit
FROM scored ORDER BY id;
"""


@pytest.mark.parametrize("engine", ENGINES)
def test_a_view_gives_an_output_and_named_values(imported, engine):
    model = imported(VIEW, engine, target="decision", on=engine_url(engine), options=AS_IS)
    assert model.import_report.agrees and model.import_report.n_rows >= 1000
    row = {"Age": 30, "home": "own", "Debt": None, "opened": datetime.date(2020, 1, 1)}
    assert model.predict_one(row) == "accept"
    assert model.values_one(row, "score", "credit") == {"score": 35, "credit": 5000}
    text = model.to_text()
    assert text.startswith("# Agreed in March.\n")
    assert '# New accounts\n  line_11: if opened >= 2024-03-01 then "refer"  # for now' in text


def test_conditions_read_as_a_person_writes_them(imported):
    text = imported(
        """CASE WHEN (x < 5 OR x IS NULL) AND y BETWEEN 1 AND 2 THEN 1
        WHEN t = 'a' OR t = 'b' THEN 0 WHEN COALESCE(y, 0) <= 3 THEN 1 ELSE 0 END"""
    ).to_text()
    assert "if (x < 5 or missing) and 1 <= y <= 2 then 1" in text
    assert 'if t in {"a", "b"} then 0' in text
    assert "if y <= 3 or missing then 1" in text
    assert "output y: {0, 1} event 1" in text


def test_the_check_finds_text_that_the_engine_reads_otherwise(imported):
    text, table = "CASE WHEN t = 'a' THEN 1 ELSE 0 END", {"t": ["a", "A", "b"]}
    with pytest.raises(MismatchError) as caught:
        imported(text, "mariadb", table, on=engine_url("mariadb"), options=AS_IS)
    assert [found.row for found in caught.value.report.differences] == [1]


@pytest.mark.parametrize("name", ["sqlite", "duckdb", "postgres"])
@pytest.mark.parametrize("far", [float("inf"), -float("inf"), 2.0**63, -1e300])
def test_the_check_takes_whole_numbers_that_fit_no_integer(imported, name, far):
    text, table = "CASE WHEN x > 2 THEN 1 ELSE 0 END", {"x": [1.0, 3.0, None, far]}
    model = imported(text, name, table, on=engine_url(name))
    assert model.predict(table).tolist() == [0, 1, 0, far > 0]


def test_the_check_never_reads_the_real_table(imported, tmp_path):
    import sqlite3

    with sqlite3.connect(tmp_path / "bank.db") as bank:
        bank.execute("CREATE TABLE loans AS SELECT 1 AS other")
    url = f"sqlite:///{tmp_path / 'bank.db'}"
    model = imported("SELECT x > 1 AS large FROM loans", "sqlite", {"x": [1, 2, None]}, on=url)
    assert model.import_report.n_rows == 3 and model.classes == [False, True]


def test_a_table_settles_types_and_spelling(imported):
    table = {"Amount": [10, 3], "Price": [2.5, 9.0], "Note": ["x", None]}
    model = imported("IIF(amount / price > 1 OR note IS NULL, 1, 0)", "sqlite", table)
    kinds = {item.name: item.kind for item in model.program.inputs}
    assert kinds == {"Amount": "number", "Price": "number", "Note": "text"}


def test_a_table_settles_whether_a_product_is_exact(imported):
    rows = {"x": [3, 4]}
    assert imported("0.1 * x > 0.3", check=rows).predict(rows).tolist() == [False, True]
    assert imported("0.1 * CAST(x AS DOUBLE) > 0.3").predict(rows).tolist() == [True, True]
    assert imported("0.1 * x").predict(rows) == pytest.approx([0.3, 0.4])


def test_only_the_columns_in_use_are_read_and_an_identifier_is_one(imported, tmp_path, caplog):
    lines = (f'{n},{n + 90},2026-01-01T10:00:00+02:00,"1,234"' for n in range(30))
    (path := tmp_path / "rows.csv").write_text("\n".join(["Branch_No,id,at,amount", *lines]))
    model = imported("0.1 * branch_no > 0.3", check=path)
    assert model.predict(path)[3:5].tolist() == [False, True]
    assert "left out" not in caplog.text


def test_a_saved_tables_marks_are_null(imported, tmp_path):
    (tmp_path / "rows.csv").write_text("t,k\n" + "a,1\nb,2\nNA,3\n" * 5)
    model = imported("CASE WHEN t <> 'a' THEN 1 ELSE 0 END", check=tmp_path / "rows.csv")
    assert model.predict(tmp_path / "rows.csv")[:3].tolist() == [0, 1, 0]


EXPLOSIVE = " AND ".join(f"(a{n} > 1 OR b{n} > 1)" for n in range(60))


@pytest.mark.parametrize(
    ("dialect", "text", "message"),
    [
        ("postgres", "SELECT\n x / y AS r FROM t", r"line 2: `x / y`: PostgreSQL drops the rem"),
        ("sqlserver", "CASE WHEN t = 'a' THEN 1 END", "without regard to case.*--as-is"),
        ("mysql", "CASE WHEN x > 1 / 3 THEN 1 END", "rounds a quotient"),
        ("sqlserver", "IIF(ISNULL(x, 0.5) > 0, 1, 0)", "ISNULL drops the fraction"),
        ("duckdb", "x / y + 1", "NULLIF"),
        ("duckdb", "CASE WHEN x > 1 THEN 1\nWHEN t LIKE 'a%' THEN 2 END", "line 2.*no patterns"),
        ("duckdb", "CASE WHEN x > 1 THEN 1\nWHEN t > 'a' THEN 2 END", "line 2.*by its order"),
        ("duckdb", "SELECT x > 1 AS a FROM t JOIN u ON t.k = u.k", "a join"),
        ("duckdb", "SELECT x > 1 AS a FROM t WHERE y > 0", "WHERE"),
        ("duckdb", "SELECT x > AVG(x) OVER () AS a FROM t", "one row at a time"),
        ("duckdb", "SELECT x > 1 AS a FROM read_csv('secret.csv')", "must name one table"),
        ("duckdb", "SELECT x IN (SELECT 1) AS a FROM t", "no such test"),
        ("duckdb", "mystery(x) > 1", "no such operation"),
        ("duckdb", "CAST(x AS INTEGER) > 1", "may round"),
        ("duckdb", "SELECT x > 1 AS a FROM t; DROP TABLE t", "2 statements"),
        ("duckdb", "DELETE FROM t", "no such operation"),
        ("duckdb", "CASE WHEN x > 1 THEN t ELSE 'a' END", "text must come from constants"),
        ("duckdb", "x = 'a' OR x > 1", "used as number and as text"),
        ("duckdb", "x IN ('a', 'b') AND x < 5", "line 1: .* used as number and as text"),
        ("duckdb", "CASE WHEN x > THEN 1 END", "line 1: the SQL cannot be read"),
        ("sqlite", "'2027-01-01' - opened > 30", "does not count days"),
        ("duckdb", f"CASE WHEN {EXPLOSIVE} THEN 1 ELSE 0 END", "more than 1,000 rules"),
        ("duckdb", "(" * 5000 + "x" + ")" * 5000, "more than 200 deep"),
        ("duckdb", "", "0 statements"),
        (None, "x > 1", "give --dialect"),
    ],
    ids=lambda part: str(part)[:30],
)
def test_what_cannot_be_kept_is_refused_with_its_cause(imported, dialect, text, message):
    with pytest.raises(RulekitError, match=message):
        imported(text, dialect)


@pytest.mark.parametrize(
    ("dialect", "text", "message"),
    [
        ("mysql", "CASE WHEN x / y > 0.3333 THEN 1 END", "rounds a quotient"),
        ("duckdb", "SELECT s > 0.3 FROM (SELECT ABS(0.1 * x) AS s FROM t)", "--check DATA"),
        ("postgres", "x IN (1, y + 0.1)", "--check DATA"),
        ("postgres", "(DATE '2024-06-30' - opened) / 30", "drops the remainder"),
        ("sqlserver", "DATEDIFF(day, opened, '2024-06-30') / 365", "drops the remainder"),
        ("mariadb", "COALESCE(closed, '2024-06-30') - opened", "does not count days"),
        ("mariadb", "CASE WHEN late > 3 THEN 2 WHEN late THEN 1 ELSE 0 END", "late <> 0"),
        ("clickhouse", "SELECT x + 1 AS a, z * 2 AS x FROM t", "put this one first"),
        ("sqlite", "SELECT x + 1 FROM (SELECT *, x * 2 AS x FROM t)", "rename the second"),
        ("postgres", "CASE WHEN x > 1 THEN '2024-01-01' ELSE '2025-01-01' END", "cannot be a date"),
        ("mariadb", "CASE WHEN opened + 30 > '2024-01-01' THEN 1 ELSE 0 END", "not count days"),
    ],
)
def test_what_would_give_other_answers_is_refused(imported, dialect, text, message):
    with pytest.raises(RulekitError, match=message):
        imported(text, dialect)


@pytest.mark.parametrize(("dialect", "answer"), [("clickhouse", 7), ("duckdb", 4)])
def test_an_alias_hides_a_column_only_in_clickhouse(imported, dialect, answer):
    model = imported("SELECT x * 2 AS x, x + 1 AS z FROM t", dialect, target="z")
    assert model.predict({"x": [3]}).tolist() == [answer]


def test_a_date_that_fills_a_gap_makes_its_neighbours_dates(imported):
    model = imported("COALESCE(closed, DATE '2024-01-31') - opened", "postgres")
    rows = {"closed": [None, "2024-01-03"], "opened": ["2024-01-01"] * 2}
    assert model.predict(rows).tolist() == [30, 2]


def test_a_further_column_that_gives_a_date_is_left_out(imported, caplog):
    model = imported("SELECT IF(x > 1, 5, 2) AS points, '2024-03-01' AS version FROM t")
    assert model.import_report.agrees and "version" not in model.program.named
    assert '"version" is left out' in caplog.text


def test_a_column_beside_a_star_is_the_output(imported):
    parts = "SELECT *, IF(x < 1, 5, 9) AS p, IF(z < 1, 5, 7) AS q FROM t"
    model = imported(f"WITH parts AS ({parts}) SELECT *, p + q AS score FROM parts")
    assert model.predict({"x": [0], "z": [1]}).tolist() == [12]


def test_a_flag_with_a_default_and_a_date_with_days_added_keep_their_types(imported):
    model = imported("IF(COALESCE(vip, TRUE) AND opened + 30 > DATE '2024-01-31', 5, 2)")
    assert [item.kind for item in model.program.inputs] == [Kind.BOOLEAN, Kind.DATE]
    rows = {"vip": [None, False, True], "opened": ["2024-01-02", "2024-01-02", "2024-01-01"]}
    assert model.predict(rows).tolist() == [5, 2, 2]


def test_nested_ifs_become_one_list(imported):
    text = "".join(f"IIF(x < {n}, {n}, " for n in range(190)) + "-1" + ")" * 190
    model = imported(text, "sqlserver")
    assert model.program.block.is_flat and model.predict_one({"x": 150}) == 151


def test_a_score_that_was_patched_forty_times(imported):
    patch = "s{0} AS (SELECT *, CASE WHEN x > {0} THEN v{1} + 0.1 ELSE v{1} END AS v{0} FROM s{1})"
    first = "s0 AS (SELECT x, CASE WHEN x > 0 THEN 0.2 END AS v0 FROM t)"
    tables = ", ".join([first, *(patch.format(n, n - 1) for n in range(1, 41))])
    last = "CASE WHEN v40 IS NULL THEN 'none' WHEN v40 > 0.3 THEN 'high' ELSE 'low' END"
    model = imported(f"WITH {tables} SELECT {last} AS grade FROM s40", check=False)
    assert model.predict({"x": [0, 1.5, 2.5, 99]}).tolist() == ["none", "low", "high", "high"]


def test_a_long_case_keeps_every_branch(imported):
    arms = "\n".join(f"WHEN x < {n} AND t <> 'v{n}' THEN 'g{n % 7}'" for n in range(2000))
    model = imported(f"CASE {arms} ELSE 'other' END", check=False)
    assert model.n_rules == 2001
    assert model.explain({"x": [1500.0], "t": ["v1501"]}).tolist() == ["line_1503"]
