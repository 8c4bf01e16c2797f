import json
import re
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings

from rulekit import Model, RulekitError
from rulekit.audit.verify import verify
from rulekit.databases.connecting import connect
from rulekit.errors import DatabaseError
from rulekit.export.python import to_python
from rulekit.export.sql import to_sql
from rulekit.language.parser import parse
from tests.support.engines import database, engine_url
from tests.support.large_programs import boosted
from tests.support.programs import combined_programs, programs
from tests.support.small_worlds import every_row, outcomes, random_program, random_tree, randoms

LOANS = """rulekit 1
input age: number
input job: text {"fixed", "temp"} trim missing {"NA"}
input opened: date
output risk: {"good", "bad"}
rules {
  minor: if age < 21 then "bad"
  if job == "temp" and opened > 2024-03-01 then "bad"  ["good": 1, "bad": 3]
  else "good"
}"""


@pytest.fixture
def loans(cli):
    Path("loans.rules").write_text(LOANS)
    return parse(LOANS)


def test_python_and_sqlite_are_checked_with_no_set_up(cli, loans):
    Path("t.csv").write_text("age,job,opened\n30, temp ,2024-05-01\n,NA,\n")
    result = cli("verify", "loans.rules", "--data", "t.csv")
    assert result.exit_code == 0
    assert (
        "and 2 rows of data\nCovered 3 of 3 rules, and 2 of 2 cuts on both sides" in result.stdout
    )
    report = json.loads(cli("verify", "loans.rules", "--json").stdout)
    assert [engine["engine"] for engine in report["engines"]] == ["Python", "SQLite"]
    assert all(re.match(r"\d+\.\d+", engine["version"]) for engine in report["engines"])


@settings(max_examples=25)
@given(programs() | programs(format_2=True))
def test_true_exports_pass(program):
    found = verify(program, rows=300)
    assert found.passed, str(found)


@settings(max_examples=25)
@given(combined_programs(exact=False, format_2=True))
def test_true_exports_of_several_blocks_pass(program):
    found = verify(program, rows=200)
    assert found.passed, str(found)


@settings(max_examples=40)
@given(randoms)
def test_every_reachable_rule_and_cut_is_covered(random):
    program = random_program(random)
    covered = verify(program, on="python").coverage
    assert covered.rules_covered == len(set(outcomes(program, every_row(program))))
    assert covered.rules_covered + covered.rules_dead == covered.rules
    assert covered.cuts_covered == covered.cuts


def test_too_few_rows_show_in_the_coverage():
    found = verify(random_tree(Random(0), 200), on="python", rows=100)
    assert found.n_witnesses <= 100
    assert 0 < found.coverage.rules_covered < found.coverage.rules
    assert 0 < found.coverage.cuts_covered < found.coverage.cuts


@pytest.mark.parametrize(
    "options",
    [
        {"table": "shop.loans", "keep": ["id", "age"], "columns": {"job": "work"}, "proba": True},
        {"view": "scores", "explain": True, "prefix": "m_"},
        {"shape": "expression"},
        {"shape": "dbt", "table": "loans"},
    ],
)
def test_a_saved_export_of_each_shape_passes(loans, options):
    Path("m.sql").write_text(to_sql(loans, "duckdb", **options))
    (result,) = verify(loans, scorer="m.sql").engines
    assert (result.passed, result.edited, result.engine) == (True, False, "DuckDB")


def test_a_stale_scorer_fails_even_where_no_witness_differs(cli, loans):
    earlier = parse(LOANS.replace('  else "good"', '  if age == 77.125 then "bad" else "good"'))
    Path("m.sql").write_text(to_sql(earlier))
    result = cli("verify", "loans.rules", "--scorer", "m.sql")
    assert (result.exit_code, "STALE" in result.stdout) == (1, True)


def test_an_added_exception_is_found_by_its_constant(cli, loans):
    exception = '    if age == 77.125:\n        return "3", "bad", (1.0, 0.0)\n    if age < 21'
    Path("m.py").write_text(to_python(loans).replace("    if age < 21", exception))
    result = cli("verify", "loans.rules", "--scorer", "m.py")
    assert result.exit_code == 1
    assert re.search(r'age = 77.125.*\n +prediction: "bad", not "good"', result.stdout)
    assert "its text was edited" in result.stdout


@pytest.mark.parametrize("edit", [(" COLLATE BINARY", " COLLATE NOCASE"), ("'NA'", "'N/A'")])
def test_careless_handling_of_text_is_caught(loans, edit):
    program = parse(LOANS.replace('job == "temp"', 'job != "fixed"'))
    Path("m.sql").write_text(to_sql(program).replace(*edit))
    assert not verify(program, scorer="m.sql").passed


def test_wrong_predictions_are_listed_before_lesser_faults(cli):
    text = "rulekit 1 input x: number output y: {0, 1} rules { if x == 7.5 then 1 else 0 }"
    edited = parse(text.replace("7.5", "8.5").replace("else", "named: else"))
    Path("m.py").write_text(to_python(edited))
    (result,) = verify(parse(text), scorer="m.py").engines
    grave = ["prediction" in mismatch.found for mismatch in result.mismatches]
    assert grave == sorted(grave, reverse=True)
    assert set(grave) == {True, False}


def test_every_rule_and_cut_of_an_ensemble_is_covered_unasked():
    coverage = verify(boosted(25, 31), on="sqlite").coverage
    assert (coverage.rules_covered, coverage.cuts_covered) == (25 * 31, 25 * 30)


def test_a_mismatch_in_the_data_gives_its_row(loans):
    Path("m.sql").write_text(
        to_sql(loans).replace("x_age < 21", "x_age + 1 < 21 + 1 OR x_age * 7 = 7 * 21 * 21")
    )
    rows = {"age": [30.0, 441.0], "job": ["fixed"] * 2, "opened": ["2024-01-01"] * 2}
    (result,) = verify(loans, rows, scorer="m.sql").engines
    assert [m.data_row for m in result.mismatches if m.data_row] == [2]


@pytest.mark.parametrize(
    ("edit", "told"),
    [
        (("x_age <", "x_gone <"), "no such column"),
        (("FROM rulekit_inputs", "FROM rulekit_inputs WHERE x_age > 0"), "did not come back"),
    ],
)
def test_sql_that_fails_or_loses_rows_is_a_finding(cli, loans, edit, told):
    Path("m.sql").write_text(to_sql(loans).replace(*edit))
    result = cli("verify", "loans.rules", "--scorer", "m.sql")
    assert (result.exit_code, told in result.stdout) == (1, True)


def test_what_cannot_be_checked_is_refused(loans):
    files = {"pg.sql": to_sql(loans, "postgres"), "bare.sql": "SELECT 1", "m.py": "1 +", "e.py": ""}
    for name, text in files.items():
        Path(name).write_text(text)
    for options, told in [
        ({"scorer": "pg.sql"}, "give --on the URL"),
        ({"scorer": "pg.sql", "on": "sqlite"}, "not for sqlite"),
        ({"scorer": "bare.sql"}, "header"),
        ({"scorer": "m.py"}, "SyntaxError"),
        ({"scorer": "e.py"}, "has no predict"),
        ({"scorer": "e.py", "on": "sqlite"}, "no database runs"),
        ({"scorer": "absent.py"}, "cannot read"),
        ({"on": "sqllite"}, 'did you mean "sqlite"'),
        ({"rows": 0}, "1 or more"),
    ]:
        with pytest.raises(RulekitError, match=told):
            verify(loans, **options)


def test_a_label_within_the_margin_of_exp_is_a_near_tie_and_no_mismatch(cli):
    text = 'rulekit 1 input x: number output y: {"A", "B"} predict {"A": 1, "B": %s} else "A"'
    program = parse(text % "exp(x)")
    nudged = to_python(program).replace(
        "return math.exp(x) if", "return math.exp(x) * (1 + 2e-16) if"
    )
    Path("m.py").write_text(nudged)
    found = verify(program, scorer="m.py")
    assert found.passed and found.engines[0].edited
    assert {"x": 0.0} in found.near_ties
    Path("m.py").write_text(nudged.replace("2e-16", "1e-3"))
    assert not verify(program, scorer="m.py").passed
    assert not verify(parse(text % "x")).near_ties


@pytest.mark.parametrize("engine", ["postgres", "mariadb"])
def test_nothing_is_created_on_a_server_that_others_can_see(cli, loans, engine, monkeypatch):
    url, driver, tables = engine_url(engine), type(database(engine)), []
    drop = driver.drop

    def look_before_dropping(own, name):
        with connect(url) as other, pytest.raises(DatabaseError):
            other.run(f"SELECT * FROM {name}")
        tables.append((own.version, own.run(f"SELECT count(*) FROM {name}").rows[0][0]))
        drop(own, name)

    monkeypatch.setattr(driver, "drop", look_before_dropping)
    result = cli("verify", "loans.rules", "--on", url)
    ((version, n_rows),) = tables
    assert result.exit_code == 0
    assert f"({version}): same prediction, probabilities and rule on {n_rows} rows" in result.stdout


def test_a_password_is_never_printed(cli, loans):
    url = re.sub(r"//([^:@/]+)[^@]*@", r"//\1:hunter2@", engine_url("postgres"))
    assert "hunter2" in url
    for arguments in [], ["--json"]:
        assert "hunter2" not in cli("verify", "loans.rules", "--on", url, *arguments).output


@pytest.mark.parametrize("target", ["python", "sql"])
@pytest.mark.parametrize("edit", [("minor:", "policy minor:"), ('1, "bad": 3', '2, "bad": 6')])
def test_reasons_are_stale_after_an_edit_that_keeps_the_fingerprint(target, edit, tmp_path):
    text = LOANS.replace("rulekit 1", "rulekit 3")
    old, new = Model(parse(text)), Model(parse(text.replace(*edit)))
    path = tmp_path / f"scorer.{'py' if target == 'python' else target}"
    for model, reasons, is_stale in (old, 1, True), (old, 0, False), (new, 1, False):
        path.write_text(model.export(target, reasons=reasons))
        assert new.verify(scorer=path, rows=20).engines[0].stale == is_stale
