"""What `predict` can add to a result, and the list of the riskiest rows."""

import io
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rulekit
from rulekit.export.fingerprint import fingerprint
from rulekit.runtime.streaming import riskiest_rows
from rulekit.table.files import delimited
from rulekit.table.options import ReadOptions
from tests.support.exported import python_scorer

LIST = """rulekit 2
input age: number
input job: text {"fixed", "temp"}
output risk: {"good", "bad"} event "bad"
abstain if age is missing
rules {
  minor: if age < 21 and job == "temp" then "bad" ["good": 1, "bad": 3]
  if age < 30 then "good" ["good": 3, "bad": 1]
  else "good" ["good": 9, "bad": 1]
}
"""
CARD = """rulekit 2
input age: number
input income: number
output risk: {"good", "bad"} event "bad"
abstain if age is missing
let points = age * 2
let spare = income / 2
let p = sigmoid(3 - points / 20)
rules with probabilities p {
  if p >= 0.5 then "bad"
  else "good"
}
"""
ROWS = "id,age,job,income\na,50,temp,8\nb,,temp,8\nc,25,fixed,\nd,18,temp,4\ne,22,temp,2\n"


@pytest.fixture
def predict(cli):
    def run(rules, *more, rows=ROWS):
        Path("r.rules").write_text(rules)
        return cli("predict", "r.rules", "-", *more, input=rows)

    return run


@pytest.mark.parametrize(
    ("output", "read"),
    [
        ("out.csv", pl.read_csv),
        ("out.parquet", pl.read_parquet),
        ("out.jsonl", pl.read_ndjson),
        ("out.xlsx", pl.read_excel),
    ],
)
def test_a_row_with_no_answer_has_gaps_in_every_format(predict, output, read):
    told = predict(LIST, "--keep", "id", "--proba", "--explain", "-o", output).stderr
    assert told.startswith("scored 5 rows, of which 1 got no answer")
    assert read(output).rows()[:2] == [
        ("a", "good", 0.9, 0.1, "3"),
        ("b", None, None, None, "abstain"),
    ]


def test_no_answer_is_not_a_blank_line(predict):
    assert predict(LIST).stdout.splitlines()[1:4] == ["good", '""', "good"]
    number = "rulekit 2\ninput age: number\noutput y: number\nabstain if age is missing\n"
    assert predict(number + "rules {\nelse 1.5\n}\n").stdout.split()[1:3] == ["1.5", '""']


def test_named_numbers_and_the_fingerprint_are_columns(predict):
    result = predict(CARD, "--emit", "points", "--emit", "spare", "--fingerprint")
    found = pl.read_csv(io.StringIO(result.stdout))
    assert found.columns == ["prediction", "points", "spare", "fingerprint"]
    assert found["points"].to_list() == [100, None, 50, 36, 44]
    assert found["spare"].to_list() == [4, None, None, 2, 1]
    assert set(found["fingerprint"]) == {fingerprint(rulekit.parse(CARD).program)}
    assert 'did you mean "points"' in predict(CARD, "--emit", "pionts").stderr


def test_a_list_gives_the_riskiest_rows_with_their_rules(predict):
    assert predict(LIST, "--top", "2", "--keep", "id").stdout.splitlines() == [
        "row,id,prediction,p_good,p_bad,rule,condition",
        '4,d,bad,0.25,0.75,minor,"age < 21 and job == ""temp"""',
        "3,c,good,0.75,0.25,2,age < 30",
    ]
    assert "2 rows share the lowest risk on the list, 0.25" in predict(LIST, "--top", "2").stderr
    everyone = predict(LIST, "--top", "100%").stdout.splitlines()
    assert [line[0] for line in everyone[1:]] == list("4351")
    assert everyone[-1].endswith("no other rule applies")
    assert predict(LIST, "--top", "1", "--positive", "good").stdout.split()[1][0] == "1"
    assert len(predict(LIST, "--top", "5%", rows="age,job\n").stdout.splitlines()) == 1


@pytest.mark.parametrize(("top", "n_rows"), [("37", 37), ("10%", 50), ("0.3", 150), ("999", 500)])
def test_a_list_is_the_head_of_the_sorted_result(predict, monkeypatch, top, n_rows):
    monkeypatch.setattr(delimited, "BATCH_CHARACTERS", 100)
    ages = np.random.default_rng(0).integers(18, 60, 500)
    rows = pl.DataFrame({"id": range(1, 501), "age": ages}).write_csv()
    listed, whole = (
        pl.read_csv(io.StringIO(predict(CARD, "--keep", "id", *more, rows=rows).stdout))
        for more in (["--top", top], ["--proba"])
    )
    expected = whole.sort("p_bad", descending=True, maintain_order=True).head(n_rows)
    assert listed[whole.columns].equals(expected)
    assert listed["row"].to_list() == listed["id"].to_list()
    positions = riskiest_rows(rulekit.parse(CARD).program, {"age": ages}, top, None, ReadOptions())
    assert (positions + 1).tolist() == listed["row"].to_list()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--top", "0"], "such as 100"),
        (["--top", "many"], "10%"),
        (["--top", "1", "--positive", "bda"], 'did you mean "bad"'),
        (["--positive", "bad"], "--positive needs --top"),
        (["--top", "1", "--keep", "row"], "--prefix"),
    ],
)
def test_a_bad_request_for_a_list_is_refused(predict, more, message):
    result = predict(LIST, *more)
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_a_workbook_has_a_sheet_that_explains_the_rules(predict):
    predict(LIST, "-o", "out.xlsx")
    assert list(openpyxl.load_workbook("out.xlsx")["rules"].values)[1:3] == [
        ("result", "abstain", "age is missing", "no answer"),
        ("result", "minor", 'age < 21 and job == "temp"', '"bad"'),
    ]
    predict(CARD, "-o", "out.xlsx")
    assert "let points = age * 2" in openpyxl.load_workbook("out.xlsx")["rules"]["D3"].value


def test_gross_drift_is_pointed_out(cli):
    x = np.random.default_rng(0).normal(50, 10, 600).round(1)
    pl.DataFrame({"x": x, "y": x > 55}).write_csv("t.csv")
    cli("learn", "t.csv", "--target", "y", "--learner", "stump", "--no-validate", "-o", "r.rules")
    assert "warning" not in cli("predict", "r.rules", "t.csv").stderr
    assert "rulekit drift" in cli("predict", "r.rules", "-", input="x\n" + "-999\n" * 600).stderr


@pytest.mark.parametrize(("rules", "emit"), [(LIST, []), (CARD, ["points", "spare"])])
def test_the_exported_script_writes_the_same_columns(predict, capfd, rules, emit):
    more = ["--proba", "--explain", "--keep", "id", "--reasons", "2"]
    expected = predict(rules, *more, *(f"--emit={name}" for name in emit)).stdout
    Path("t.csv").write_text(ROWS)
    script = python_scorer(rulekit.parse(rules).program, emit=emit, reasons=3)
    assert script.main(["t.csv", *more]) == 0
    assert_frame_equal(*(pl.read_csv(t.encode()) for t in (capfd.readouterr().out, expected)))
