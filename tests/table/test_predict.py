"""`rulekit predict`."""

import io
import resource
import signal
import subprocess
import sys
import time

import openpyxl
import polars as pl
import pytest

import rulekit
from rulekit.table.files import delimited, parquet

RULES = """rulekit 1
input age: number
input job: text {"fixed", "temp"}
input unused: date
output risk: {"good", "bad"}
rules {
  minor: if age < 21 then "bad"
  if job is missing then "bad" ["good": 1, "bad": 3]
  else "good"
}
"""
# -B, because on the full disk below Python would leave its bytecode cut short.
PREDICT = [sys.executable, "-B", "-m", "rulekit", "predict", "r.rules"]


@pytest.fixture(autouse=True)
def rules(tmp_path):
    (tmp_path / "r.rules").write_text(RULES)


def test_a_known_value_in_another_unicode_form_is_that_value(cli, tmp_path):
    rules = RULES.replace('"temp"', '"caf\u00e9"').replace("is missing", '== "caf\u00e9"')
    (tmp_path / "r.rules").write_text(rules, encoding="utf-8")
    result = cli("predict", "r.rules", "-", input="job,age\ncafe\u0301,30\ncafe,30\n".encode())
    assert result.stdout.split() == ["prediction", "bad", "good"]
    assert "another Unicode form" in result.stderr


def test_gives_kept_columns_prediction_probabilities_and_rule(cli):
    data = "id,job,age\n007,NA,30\n008,,\n009,temp,18\n"
    result = cli("predict", "r.rules", "-", "--keep", "id", "--proba", "--explain", input=data)
    assert result.stdout.splitlines() == [
        "id,prediction,p_good,p_bad,rule",
        "007,good,1.0,0.0,3",
        "008,bad,0.25,0.75,2",
        "009,bad,0.0,1.0,minor",
    ]
    assert result.stderr.splitlines() == [
        "scored 3 rows",
        "  age: 1 missing",
        '  job: 1 missing, 1 unseen ("NA")',
    ]


def test_a_prefix_settles_a_collision(cli):
    arguments = ["predict", "r.rules", "-", "--keep", "prediction"]
    data = "prediction,job,age\nold,temp,30\n"
    assert "--prefix" in cli(*arguments, input=data).stderr
    settled = cli(*arguments, "--prefix", "new_", input=data)
    assert settled.stdout == "prediction,new_prediction\nold,good\n"


@pytest.mark.parametrize(
    ("data", "predictions"),
    [("age,job\n", ""), ("age,job\n,\n30,temp\n,\n", "bad good bad")],
)
def test_one_row_for_each_row_however_empty(cli, data, predictions):
    assert cli("predict", "r.rules", "-", input=data).stdout.split()[1:] == predictions.split()


def test_a_blank_line_in_a_file_of_one_column_is_a_missing_value(cli, tmp_path):
    (tmp_path / "r.rules").write_text(RULES.replace("job is", "age is"))
    result = cli("predict", "r.rules", "-", "--explain", input="age\n5\n\n30\n")
    assert result.stdout.split()[1:] == ["bad,minor", "bad,2", "good,3"]


@pytest.mark.parametrize("source", ["in.csv", "in.parquet"])
@pytest.mark.parametrize(
    ("output", "read"),
    [
        ("out.csv.gz", pl.read_csv),
        ("out.parquet", pl.read_parquet),
        ("out.jsonl", pl.read_ndjson),
        ("out.xlsx", pl.read_excel),
    ],
)
def test_batches_keep_their_order(cli, monkeypatch, source, output, read):
    monkeypatch.setattr(delimited, "BATCH_CHARACTERS", 700)
    monkeypatch.setattr(parquet, "BATCH_ROWS", 70)
    data = pl.DataFrame({"id": [f"r{i}" for i in range(400)], "age": [*range(40)] * 10, "job": "x"})
    data.write_csv(source) if source == "in.csv" else data.write_parquet(source)
    assert "400 unseen" in cli("predict", "r.rules", source, "--keep", "id", "-o", output).stderr
    expected = [(name, "bad" if age < 21 else "good") for name, age, _ in data.rows()]
    assert read(output).rows() == expected


def test_what_one_batch_settles_holds_for_the_next(cli, monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_CHARACTERS", 50)
    data = "age;job\n" + "30,5;temp\n" * 150 + "1,234;temp\n" * 50
    assert (
        cli("predict", "r.rules", "-", input=data).stdout.split()[1:]
        == ["good"] * 150 + ["bad"] * 50
    )


def test_a_csv_cell_is_changed_only_if_a_spreadsheet_would_run_it(cli, tmp_path):
    run = ["=1+1", " =A1", "\t=A1", "@SUM(A1)", "-2+3+cmd|' /C x'!A0", "+\nNOW()"]
    left = ["-5", "+", "=", "-1e+5", "A-", "+/-", "@ann", "+44 (0)20", "+aB3/x==", "f(x)"]
    data = pl.DataFrame({"=note": run + left, "age": 30, "job": "temp"}).write_csv()
    result = cli("predict", "r.rules", "-", "--keep", "=note", input=data)
    written = pl.read_csv(io.StringIO(result.stdout))["'=note"].to_list()
    assert written == [f"'{text}" for text in run] + left
    assert "now starts with '" in result.stderr
    (tmp_path / "s.py").write_text(rulekit.load("r.rules").export("python"))
    script = [sys.executable, "s.py", "--keep", "=note"]
    assert subprocess.check_output(script, input=data, text=True) == result.stdout


def test_text_in_a_workbook_is_never_a_formula(cli):
    texts = ["=1+1", "{=A1}", "+1", "@x", "http://example.org", "007", "<r><t>x</t></r>"]
    data = pl.DataFrame({"=note": texts, "age": 30, "job": "temp"}).write_csv()
    cli("predict", "r.rules", "-", "--keep", "=note", "-o", "out.xlsx", input=data)
    cells = openpyxl.load_workbook("out.xlsx").active["A"]
    assert [(c.value, c.data_type, c.hyperlink) for c in cells] == [
        (text, "s", None) for text in ["=note", *texts]
    ]


@pytest.fixture
def earlier(tmp_path):
    """Asserts afterwards that an earlier result is untouched, and that no draft is left."""
    for name in ("out.csv", "out.parquet"):
        (tmp_path / name).write_text("earlier")
    yield
    assert {path.name for path in tmp_path.iterdir()} == {"r.rules", "out.csv", "out.parquet"}
    assert {path.read_text() for path in tmp_path.glob("out.*")} == {"earlier"}


def test_a_late_error_leaves_the_output_as_it_was(cli, monkeypatch, earlier):
    monkeypatch.setattr(delimited, "BATCH_CHARACTERS", 50)
    data = "age,job\n" + "30,temp\n" * 200 + "old,temp\n"
    assert "line 202" in cli("predict", "r.rules", "-", "-o", "out.csv", input=data).stderr


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_a_full_disk_leaves_the_output_as_it_was(tmp_path, earlier, output):
    result = subprocess.run(
        [*PREDICT, "-", "--proba", "-o", output],
        input="age,job\n" + "30,temp\n" * 99,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2
    assert result.stderr.startswith(f"error: {output}: cannot write")


def test_an_interrupt_leaves_the_output_as_it_was(tmp_path, earlier):
    with subprocess.Popen(
        [*PREDICT, "-", "-o", "out.csv"],
        stdin=subprocess.PIPE,
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(b"age,job\n" + b"30,temp\n" * 8 * io.DEFAULT_BUFFER_SIZE)
        process.stdin.flush()
        while not list(tmp_path.glob(".rulekit-*")) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130


def test_a_small_table_loads_nothing_heavy(tmp_path):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *PREDICT[1:], "-"],
        input="age,job\n" + "30,temp\n" * 100,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "polars" in imported
    assert not imported & {"numba", "sklearn", "pandas", "duckdb"}


def test_reasons_are_the_largest_terms(cli, examples):
    data = examples / "golf.csv"
    model = rulekit.learn(data, "play", learner="bayes", positive="no")
    model.save("bayes.rules")
    found = pl.read_csv(io.StringIO(cli("predict", "bayes.rules", data, "--reasons", 2).stdout))
    assert found.columns == ["prediction", "reason_1", "reason_2"]
    assert found["reason_1"].to_list() == [row[0].name for row in model.reasons(data)]


@pytest.mark.parametrize("n_rows", [100, 60_000])  # the larger is read on several threads
def test_a_model_gives_each_warning_once(caplog, n_rows):
    seen = {"job": ["fixed", "temp"] * 50, "x": range(100), "y": [0, 1] * 40 + [1] * 20}
    model = rulekit.learn(seen, "y", learner="cart")
    rows = {"job": ["Fixed", "temp"] * (n_rows // 2), "x": [10**6] * n_rows}
    caplog.clear()
    for _ in range(3):
        model.predict(rows), model.predict_proba(rows), model.reasons(rows, 1)
    assert [caplog.text.count(told) for told in ("does not match", "very unlike")] == [1, 1]
    model.predict({"job": ["TEMP"], "x": [1]})
    assert '"TEMP" in "job" does not match' in caplog.text
