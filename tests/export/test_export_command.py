import os
import runpy
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

import rulekit
from rulekit.databases.dialects import NAMES
from tests.support.large_programs import forest


@pytest.fixture
def drinks(examples):
    return examples / "drinks.rules"


def test_sql_goes_to_standard_output_and_runs(cli, drinks):
    options = ["--table", "nights", "--keep", "id", "--explain", "--column", "watches=tv=on"]
    result = cli("export", drinks, "--to", "sql", "--prefix", "new_", *options)
    with sqlite3.connect(":memory:") as connection:
        connection.execute(
            "CREATE TABLE nights AS SELECT 7 id, 1 `tv=on`, 'loses' home_team, 'home' company"
        )
        cursor = connection.execute(result.stdout)
        assert [column[0] for column in cursor.description] == ["id", "new_prediction", "new_rule"]
        assert cursor.fetchall() == [(7, "milk", "4")]


def test_python_goes_to_a_file_and_runs(cli, drinks):
    assert cli("export", drinks, "--to", "python", "-o", "scorer.py").exit_code == 0
    row = {"watches": True, "home_team": "loses", "company": "home"}
    assert runpy.run_path("scorer.py")["predict"](row) == "milk"


def test_python_gives_named_numbers_and_reasons(cli):
    Path("m.rules").write_text("""rulekit 3 input a: number input b: number output y: {0, 1}
        let half = b / 2  let scores = {1: a}  abstain if a < 0
        rules { policy big: if a > 1 then 1 else 0 }""")
    cli("export", "m.rules", "--to", "python", "--emit", "half", "--reasons", "1", "-o", "m.py")
    scorer = runpy.run_path("m.py")
    rows = [{"a": 2, "b": 3}, {"a": 0, "b": None}, {"a": -1, "b": 3}]
    assert [scorer["numbers"](row)["half"] for row in rows] == [1.5, None, None]
    assert [dict(scorer["reasons"](row)) for row in rows] == [{"big": float("inf")}, {}, {}]
    for name, message in (("halv", 'did you mean "half"'), ("scores", "for each class")):
        assert message in cli("export", "m.rules", "--to", "python", "--emit", name).stderr


def test_python_can_read_lazily(cli, drinks):
    assert "own path" in cli("export", drinks, "--to", "python", "--lazy").stdout


@pytest.mark.parametrize("target", ["python", "sql"])
def test_exporting_training_rows_warns(cli, examples, target):
    rulekit.learn(examples / "golf.csv", "play", learner="knn").save("m.rules")
    assert "holds training rows (14 examples)" in cli("export", "m.rules", "--to", target).stderr


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--to", "dbt", "--table", "raw.nights"], "FROM {{ source('raw', 'nights') }} AS t"),
        (["--to", "sql", "--view", "s.v", "--dialect", "postgres"], 'CREATE VIEW "s"."v" AS'),
        (["--to", "sql", "--shape", "expression"], "\nCASE\n"),
    ],
)
def test_shapes(cli, drinks, options, expected):
    assert expected in cli("export", drinks, *options).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--to", "python", "--table", "t"], "takes no --table"),
        (["--to", "sql", "--lazy"], "takes no --lazy"),
        (["--to", "dbt", "--view", "v"], "takes no --view"),
        (["--to", "sql", "--column", "tv"], "INPUT=COLUMN"),
        (["--to", "sql", "--dialect", "oracle"], ", ".join(NAMES)),
        (["--to", "sql", "--keep", "caf\udce9"], "cannot hold the name"),
    ],
)
def test_bad_options_leave_no_file(cli, drinks, options, message):
    result = cli("export", drinks, *options, "-o", "out")
    assert (result.exit_code, Path("out").exists()) == (2, False)
    assert message in result.stderr


def test_export_is_light_and_gives_the_same_bytes_in_every_process(tmp_path):
    rulekit.Model(forest(5, 40)).save(tmp_path / "m.rules")
    script = """if True:
        import sys
        from rulekit.cli import main
        for target in ("sql", "python"):
            main(["export", "m.rules", "--to", target], standalone_mode=False)
        assert not {"numba", "sklearn", "pandas", "polars", "duckdb"} & set(sys.modules)
    """
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second
