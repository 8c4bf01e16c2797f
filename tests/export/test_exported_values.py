"""Python and SQL give named text and later steps. The other targets' own tests do the same."""

import subprocess
import sys

import pytest
from hypothesis import given, reject, settings

import rulekit
from rulekit.audit.verification.comparing import Oracle, ScorerRun
from rulekit.audit.verification.scorers import SqlScorer
from rulekit.errors import UnsupportedError
from rulekit.export.python import PythonScorer, to_python
from rulekit.export.sql import to_sql
from rulekit.export.sql.saved import read_saved
from rulekit.language.printer import to_text
from tests.support.engines import ALWAYS, database
from tests.support.named_values import STRATEGY
from tests.support.programs import edge_rows, programs_with_values, values_of


def assert_agrees(program, scorer):
    assert set(values_of(program)) <= set(scorer.gives)
    run = ScorerRun(oracle := Oracle(program, [scorer]), scorer)
    run.run(oracle.cases(edge_rows(program, 30), is_new=False))
    assert not run.result.n_mismatches, f"{run.result.mismatches[0]}\n{to_text(program)}"


@settings(max_examples=40)
@given(programs_with_values())
def test_python(program):
    assert_agrees(program, PythonScorer(program, to_python(program, emit=values_of(program)), None))


@pytest.mark.parametrize("engine", ALWAYS)
def test_sql(engine):
    opened = database(engine)

    @settings(max_examples=20)
    @given(programs_with_values())
    def check(program):
        try:
            text = to_sql(program, opened.dialect.name, emit=values_of(program), explain=True)
        except UnsupportedError:
            reject()
        assert_agrees(program, SqlScorer(program, opened, [read_saved(text, "")]))

    check()


def test_verify_compares_the_values_unasked_and_sees_an_edit(tmp_path):
    model, file = rulekit.parse(STRATEGY), tmp_path / "scorer.py"
    found = model.verify()
    assert all({"grade", "decision", "limit"} <= set(engine.compared) for engine in found.engines)
    assert found.coverage.rules_covered == found.coverage.rules == 15
    file.write_text(model.to_python(emit=["decision", "limit"]).replace("5000.0", "500.0"))
    assert list(model.verify(scorer=file).engines[0].mismatches[0].expected) == ["limit"]


def test_the_script_and_the_command_print_the_same(tmp_path):
    model, rows = rulekit.parse(STRATEGY), tmp_path / "rows.csv"
    rows.write_text("x,channel\n1,web\n20,web\n2000,web\n")
    model.save(tmp_path / "m.rules")
    (tmp_path / "m.py").write_text(model.to_python(emit=["decision", "limit", "grade"]))
    emit = ["--emit", "decision", "--emit", "limit", "--emit", "grade"]
    for command in (["m.py"], ["-m", "rulekit", "predict", "m.rules", *emit]):
        run = subprocess.run([sys.executable, *command, rows], cwd=tmp_path, capture_output=True)
        assert run.stdout.decode().replace(".0", "").split() == [
            "prediction,decision,limit,grade",
            "good,accept,5000,A",
            "bad,decline,,C",
            ",,,",
        ]
