"""The module as a reviewer and a caller meet it."""

import ast
import datetime
import io
import subprocess
import sys
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

from rulekit.errors import SettingError
from rulekit.export.fingerprint import fingerprint
from rulekit.export.python import to_python
from rulekit.language.parser import parse
from rulekit.language.spelling import name_text, string_text
from rulekit.model import Model
from tests.support.exported import assert_python_agrees, python_scorer
from tests.support.programs import combined_programs, programs

ROOT = Path(__file__).parents[3]
LOANS = parse("""rulekit 1
input age: number
input job: text trim missing {"NA"}
input `has car`: boolean
input opened: date
input unused: number
output risk: {"good", "bad"}
rules {
  minor: if age <= 0.1 then "bad"
  if job == "temp" then "bad"  ["good": 1, "bad": 3]
  if `has car` == false then "bad"
  if opened > 2024-03-01 then "bad"
  else "good"
}""")
ROW = {"age": 30.0, "job": "fixed", "has car": True, "opened": datetime.date(2024, 3, 1)}
GAPS = [None, float("nan"), np.float32("nan"), Decimal("NaN"), pd.NA, pd.NaT, np.datetime64("NaT")]


@pytest.fixture(scope="module")
def scorer():
    return python_scorer(LOANS)


@pytest.fixture
def script(tmp_path):
    """Run the module as a script, in an interpreter that has no site packages."""
    (tmp_path / "scorer.py").write_text(to_python(LOANS), "utf-8")

    def run(*arguments, input=""):
        command = [sys.executable, "-I", "-S", "scorer.py", *arguments]
        return subprocess.run(command, input=input, cwd=tmp_path, capture_output=True, text=True)

    return run


def documented_programs():
    blocks = (ROOT / "docs" / "language.md").read_text("utf-8").split("```rules\n")[1:]
    return [parse(block.split("```")[0]) for block in blocks]


def test_the_functions_that_users_rely_on(scorer):
    temp = {**ROW, "job": " temp"}
    assert scorer.CLASSES == ("good", "bad")
    assert scorer.predict_many(iter([ROW, temp])) == ["good", "bad"]
    assert scorer.predict_proba(temp) == [0.25, 0.75]
    assert [scorer.explain(row) for row in (ROW, {**ROW, "age": 0})] == ["5", "minor"]


@pytest.mark.parametrize(
    ("name", "value", "rule"),
    [
        ("age", Decimal("0.1"), "minor"),
        ("age", Fraction(1, 10), "minor"),
        ("age", np.float32(0.1), "5"),
        ("age", np.int64(0), "minor"),
        ("age", np.True_, "5"),
        ("job", np.str_("temp"), "2"),
        ("job", " NA ", "5"),
        ("has car", np.False_, "3"),
        ("has car", 0, "3"),
        ("opened", "2024-03-02", "4"),
        ("opened", datetime.datetime(2024, 3, 1, 23, 59), "5"),
        ("opened", pd.Timestamp("2024-03-02 00:01"), "4"),
        ("opened", np.datetime64("2024-03-02T10:00:00.000000000"), "4"),
        *((name, gap, "5") for name in ROW for gap in GAPS),
    ],
)
def test_values_as_users_have_them(scorer, name, value, rule):
    row = {**ROW, name: value}
    assert scorer.explain(row) == rule
    assert scorer.predict(row) == Model(LOANS).predict_one(row)


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("age", "30", TypeError),
        ("age", [30], TypeError),
        ("age", 1j, TypeError),
        ("age", np.timedelta64(3, "D"), TypeError),
        ("age", 10**400, ValueError),
        ("job", 7, TypeError),
        ("job", b"temp", TypeError),
        ("has car", 2, TypeError),
        ("has car", "yes", TypeError),
        ("opened", 19783, TypeError),
        ("opened", "1/3/2024", ValueError),
        ("opened", datetime.datetime(2024, 3, 1, tzinfo=datetime.UTC), ValueError),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_wrong_value_is_named_even_if_no_rule_reaches_it(scorer, name, value, error):
    with pytest.raises(error, match=f"input '{name}'"):
        scorer.predict({**ROW, "age": 0, name: value})


def test_a_whole_number_counts_as_the_nearest_float():
    scorer = python_scorer(
        parse("""rulekit 1 input a: number input b: number output y: number
        rules { if a > 9007199254740992 then 1  if b > 0 then 2  else 3 }""")
    )
    assert [scorer.predict({"a": 2**53 + n, "b": 0}) for n in (1, 2)] == [3, 1]
    with pytest.raises(ValueError, match="input 'b' is too large"):
        scorer.predict({"a": 1, "b": -(10**400)})


def test_an_absent_key_is_named(scorer):
    with pytest.raises(KeyError, match="no 'has car'; pass None"):
        scorer.predict({"age": 0, "job": None, "opened": None})


def test_a_lazy_module_checks_what_the_answer_depends_on():
    scorer = python_scorer(LOANS, lazy=True)
    assert scorer.predict({"age": 0, "job": 7}) == "bad"
    with pytest.raises(TypeError, match="input 'job'"):
        scorer.predict({"age": 30, "job": 7})
    with pytest.raises(KeyError, match="no 'has car'; pass None"):
        scorer.predict({"age": 30, "job": None})
    with pytest.raises(SettingError, match="single block"):
        to_python(parse("rulekit 1 input x: number output y: number predict x else 0"), lazy=True)


def test_a_regressor_has_no_probabilities():
    scorer = python_scorer(parse("rulekit 1 output price: number rules { else 2.5 }"))
    assert (scorer.CLASSES, scorer.predict({})) == (None, 2.5)
    with pytest.raises(ValueError, match="no probabilities"):
        scorer.predict_proba({})


def test_the_header_names_the_model_and_its_meaning(scorer):
    assert scorer.__doc__.startswith("Predict risk")
    assert fingerprint(LOANS) == scorer.FINGERPRINT
    assert scorer.FINGERPRINT in scorer.__doc__


@pytest.mark.parametrize(
    "text",
    ['"""; boom() #', "'''\nboom()", "\\", "{{ 7 * 7 }}", "{% raw %}", "\r\0\u202e", "math", "'\""],
)
def test_users_text_stays_text(text):
    name, value = name_text(text), string_text(text)
    program = parse(f"""rulekit 1 # coding: rot13
        input {name}: text missing {{"NA"}} default {value}
        output {name}: {{{value}, "other"}}
        rules {{ {name}: if {name} == {value} then {value} else "other" }}""")
    source = to_python(program)
    assert source.replace("\n", "").isprintable()
    calls = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call))
    assert "boom" not in {ast.unparse(call.func) for call in calls}
    assert assert_python_agrees(program).explain({text: text}) == text


def test_names_that_python_would_merge_stay_apart():
    names = ["µ", "μ", "A b", "a_b", "a_b_2", "1", "_", "float", "None"]
    inputs = "".join(f"input `{name}`: number\n" for name in names)
    rules = "".join(f"if `{name}` > 1 then {n}\n" for n, name in enumerate(names))
    assert_python_agrees(parse(f"rulekit 1 {inputs} output y: number rules {{ {rules} else -1 }}"))


def test_script_scores_a_file(script, tmp_path):
    table = 'id,opened,has car,job,age\n"a,1",2024-03-01,true,temp,30\n\nb,,NA,,0.1\n'
    (tmp_path / "rows.csv").write_text(table, "utf-8-sig")
    assert script("rows.csv", "--keep", "id", "--proba", "--explain").stdout.splitlines() == [
        "id,prediction,p_good,p_bad,rule",
        '"a,1",bad,0.25,0.75,2',
        "b,bad,0.0,1.0,minor",
    ]
    assert script(input=table).stdout == "prediction\nbad\nbad\n"


@pytest.mark.parametrize(("target", "learner"), [("species", "bayes"), ("is_male", "c45")])
def test_script_writes_what_predict_does(cli, examples, tmp_path, capfd, target, learner):
    penguins = pd.read_csv(examples / "penguins.csv", keep_default_na=False)
    penguins.assign(is_male=penguins.pop("sex") == "male").to_csv("rows.csv", index=False)
    cli("learn", "rows.csv", "--target", target, "--learner", learner, "--no-validate", "-o", "m")
    options = ["rows.csv", "--proba", "--explain", "--keep", "island"]
    assert python_scorer(parse((tmp_path / "m").read_text())).main(options) == 0
    ours, theirs = capfd.readouterr().out, cli("predict", "m", *options).stdout
    tables = (pd.read_csv(io.StringIO(text), dtype={"prediction": str}) for text in (ours, theirs))
    pd.testing.assert_frame_equal(*tables, rtol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "table", "message"),
    [
        (["nowhere.csv"], "", "nowhere.csv"),
        ([], "age,job\n", "one column named 'has car'"),
        ([], "age,job,has car,opened\n1,,,\nold,,,\n", "line 3: input 'age' takes a number"),
        ([], "age,job,has car,opened\n1,,,,\n", "line 2: 5 cells, but the header has 4"),
        (["--keep", "prediction"], "age,job,has car,opened,prediction\n", "use --prefix"),
    ],
)
def test_script_refuses_bad_input(script, arguments, table, message):
    done = script(*arguments, input=table)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr


def test_clean_under_ruff_and_mypy(tmp_path):
    chosen = [LOANS, *documented_programs()]

    @settings(max_examples=20)
    @given(programs(format_2=True) | combined_programs(exact=False, format_2=True))
    def collect(program):
        chosen.append(program)

    collect()
    for n, program in enumerate(chosen):
        (tmp_path / f"scorer_{n}.py").write_text(to_python(program), "utf-8")
        numbers = [step.name for step in program.steps if step.name not in program.score_steps]
        more = to_python(program, emit=numbers[:2], reasons=2) if n % 3 == 0 else ""
        (tmp_path / f"more_{n}.py").write_text(more or '"""Nothing."""\n', "utf-8")
    (tmp_path / "lazy.py").write_text(to_python(LOANS, lazy=True), "utf-8")
    for command in (
        ["ruff", "check", "--isolated"],
        ["ruff", "check", "--config", ROOT / "pyproject.toml"],
        ["ruff", "format", "--isolated", "--diff"],
        ["mypy", "--strict", "--no-site-packages"],
    ):
        done = subprocess.run(
            [sys.executable, "-m", *command, "."], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
