"""A table means the same in every format, in every batch and through every interface."""

import csv
import datetime
import gc
import io
import json
import multiprocessing
import weakref
import zipfile
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest

import rulekit
from rulekit.errors import DataError
from rulekit.table.files import delimited, parquet
from rulekit.table.frames import Wanted
from rulekit.table.reading import (
    ReadOptions,
    inputs_of,
    open_batches,
    read_inputs,
    read_labelled,
    read_training,
)

DUCKDB = ReadOptions(engine="duckdb")
STUMP = {"learner": "stump"}


def rules(inputs="price: number", test="price > 100", name="r.rules"):
    declared = "".join(f"input {item}\n" for item in inputs.split("; "))
    body = f'output y: {{"cheap", "dear"}}\nrules {{\nif {test} then "dear"\nelse "cheap"\n}}\n'
    model = rulekit.parse(f"rulekit 2\n{declared}{body}")
    model.save(name)
    return model


def save(name, rows, **dialect):
    """Rows, the first of them names, in the format that the name asks for."""
    if name.endswith("xlsx"):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(name)
    elif name.endswith("jsonl"):
        Path(name).write_text("".join(json.dumps(dict(zip(rows[0], r))) + "\n" for r in rows[1:]))
    else:
        with Path(name).open("w", newline="", encoding="utf-8") as stream:
            csv.writer(stream, **dialect).writerows(rows)
    return name


@pytest.fixture(autouse=True)
def small_batches(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(delimited, "BATCH_CHARACTERS", 300)


@pytest.fixture
def answers(cli):
    """The labels, or the error, which must be the same from the command and from Python."""

    def run(data):
        result = cli("predict", "r.rules", data)
        try:
            labels = rulekit.load("r.rules").predict(data).tolist()
        except DataError as error:
            message = str(error)
        else:
            assert result.stdout.split()[1:] == labels
            return labels
        assert result.exit_code == 2
        assert message.partition(" (nor")[0].partition("; ")[0] in result.stderr
        return message

    return run


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.xlsx"])
def test_another_column_never_moves_a_decimal_point(answers, name):
    rules()
    assert answers(save(name, [["price", "pumps"], [3.459, "1,2"]])) == ["cheap"]
    rows = [[3.459, "1,2", "a"], [3.659, "1,2,3", "a"], [3.819, "4", "b"], [3.999, "2,3,4", "b"]]
    training = read_training(save(name, [["price", "pumps", "y"], *rows * 2]), "y")
    assert training.table.columns[0].stored() == [row[0] for row in rows] * 2


@pytest.mark.parametrize("name", ["t.jsonl", "t.xlsx"])
def test_a_typed_number_is_never_read_again_as_text(name):
    save(name, [["price"], [3.459], ["1.250"], ["2,5"], [1e-7], [12.0]])
    for options in (None, ReadOptions(decimal=",")):
        (column,) = read_inputs(name, rules().program.inputs, options).columns
        assert column.stored() == [3.459, 1250, 2.5, 1e-7, 12]


def test_equal_cells_get_one_reading_whichever_batch_settles_it(answers, cli):
    rules()
    save("t.csv", [["price"], *[["1.250"]] * 400, ["1.250,75"]])
    assert answers("t.csv") == ["dear"] * 401
    assert "cheap" not in cli("predict", "r.rules", "-", input=Path("t.csv").read_text()).stdout
    save("t.csv", [["price", "z"], ["2.5", 1], *[["1.250", 1]] * 400, ["1.250,75", 1]])
    assert "--decimal" in rulekit_error("t.csv")
    assert "does not have the decimal mark of the rest" in cli("predict", "r.rules", "t.csv").stderr


def rulekit_error(data):
    with pytest.raises(DataError) as caught:
        rulekit.load("r.rules").predict(data)
    return str(caught.value)


def test_a_late_day_settles_the_order_of_all_dates(answers):
    rules("opened: date", "opened >= 2024-02-01")
    early = [["opened"], *[["01/02/2024"]] * 400]
    assert answers(save("t.csv", [*early, ["13/02/2024"]])) == ["dear"] * 401
    assert answers(save("t.csv", [*early, ["01/13/2024"]])) == ["cheap"] * 401
    assert "line 2" in answers(save("t.csv", early))


def test_padding_is_left_out_however_many_batches_it_fills(answers):
    rules()
    rows = [["price", "z"], *[[1, 1]] * 150, *[["", ""]] * 300]
    assert len(answers(save("t.csv", rows))) == 150
    assert len(answers(save("t.csv", [*rows, [1, 1]]))) == 451


def part(path, prices):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame({"price": prices, "y": "dear"}).write_parquet(path)


@pytest.mark.parametrize(
    ("log", "name"), [("_delta_log/0.json", "Delta Lake"), ("metadata/1.metadata.json", "Iceberg")]
)
def test_a_table_with_a_log_is_refused_by_name(answers, log, name):
    rules()
    part("t/a=1/old.parquet", [1.0])
    Path("t", log).parent.mkdir()
    Path("t", log).write_text("{}")
    assert name in answers("t")
    assert name in answers("t/a=1")
    with pytest.raises(DataError, match=name):
        read_training("t", "y", options=DUCKDB)


def test_unfinished_and_hidden_parts_are_not_rows(answers):
    rules()
    for path in ("t/0.parquet", "t/_temporary/0/0.parquet", "t/.0.parquet"):
        part(path, [500.0])
    assert answers("t") == ["dear"]
    assert read_training("t", "y", options=DUCKDB).remote.n_rows == 1


@pytest.mark.parametrize(
    ("zips", "kind", "stored"),
    [(["00123", "45678"], "text", ["00123", "45678"]), ([7, 12], "number", [7, 12])],
)
def test_a_partition_has_one_type_on_every_route(cli, zips, kind, stored):
    frame = pd.DataFrame({"zip": zips * 4, "price": 1.0, "y": ["a", "b"] * 4})
    frame.to_parquet("t", partition_cols=["zip"])
    for options in (None, DUCKDB):
        column = read_training("t", "y", options=options).table.by_name["zip"]
        assert (column.kind, set(column.stored())) == (kind, set(stored))
    rules("zip: text", f'zip == "{zips[0]}"')
    scored = cli("predict", "r.rules", "t", "--keep", "zip").stdout.split()
    assert set(scored[1:]) == {f"{zips[0]},dear", f"{zips[1]},cheap"}


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize("engine", ["memory", "duckdb"])
def test_a_number_that_means_missing_is_recorded(cli, answers, name, engine):
    frame = pl.DataFrame({"x": [-9.0, 1, 5] * 10, "y": ["high", "low", "high"] * 10})
    frame.write_csv(name) if "csv" in name else frame.write_parquet(name)
    more = ["--missing", "-9", "--engine", engine, "--learner", "cart", "-o", "r.rules"]
    cli("learn", name, "--target", "y", *more)
    model = rulekit.load("r.rules")
    assert model.program.inputs[0].missing == (-9,)
    assert answers(name) == model.predict(frame).tolist() == frame["y"].to_list()
    assert model.predict_one({"x": -9}) == "high"


@pytest.mark.parametrize("cells", [["-999.0", "-9.99e2", "3"], ["-999,0", "-999", "3"]])
def test_marks_on_numbers_compare_as_numbers(cells):
    inputs, options = rules().program.inputs, ReadOptions(missing=["-999"])
    save("t.csv", [["price"], *([cell] for cell in cells)])
    for data in ("t.csv", {"price": [-999, -999.0, 3]}, np.array([[-999], [-999], [3]], "f4")):
        assert read_inputs(data, inputs, options).columns[0].stored() == [None, None, 3]
        assert read_inputs(data, inputs, options, exact=True).columns[0].stored() == [-999, -999, 3]


def test_marks_on_dates_and_grouped_numbers_are_recorded():
    rows = [["n", "day", "y"], ["9,999", "31/12/9999", "a"], ["1,000.5", "13/01/2024", "b"]]
    options = ReadOptions(missing=["9,999", "31/12/9999"])
    number, day = read_training(save("t.csv", rows), "y", options=options).inputs
    assert (number.missing, day.missing) == ((9999,), (2932896,))


def test_a_mark_in_the_target_is_no_class():
    save("t.csv", [["x", "y"], *[[1, 0], [2, 1], [3, -9]] * 3])
    for engine in ("memory", "duckdb"):
        options = ReadOptions(missing=[-9], engine=engine)
        assert read_training("t.csv", "y", options=options).output.classes == (0, 1)
    with duckdb.connect("t.db") as database:
        database.execute("CREATE TABLE t AS FROM 't.csv'")
    with pytest.raises(DataError, match='"y" holds a mark for missing'):
        read_training("duckdb:///t.db", "y", options=ReadOptions(missing=[-9], table="t"))
    options = ReadOptions(missing=[3], table="t")
    assert read_training("duckdb:///t.db", "y", options=options).inputs[0].missing == (3,)


PLANS = 'plan: text {"Fiber optic", "temp", "Red", "red"}', 'plan in {"Fiber optic", "temp", "red"}'


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_a_look_alike_in_a_saved_file_is_the_known_value(cli, answers, name):
    rules(*PLANS)
    save(name, [["plan", "n"], *([text, 1] for text in ("Fiber Optic", "temp ", "RED", "  "))])
    assert answers(name) == ["dear", "dear", "cheap", "cheap"]  # RED looks like two of them
    told = cli("predict", "r.rules", name).stderr
    assert 'plan: 1 missing, 2 look-alikes of known values, 1 unseen ("RED")' in told
    (exact,) = read_inputs(name, rules(*PLANS).program.inputs, exact=True).columns
    assert exact.stored()[:3] == ["Fiber Optic", "temp ", "RED"]


def test_a_look_alike_in_a_frame_compares_exactly_with_a_warning(caplog):
    found = rules(*PLANS).predict(pd.DataFrame({"plan": ["Fiber Optic", "temp"]}))
    assert found.tolist() == ["cheap", "dear"]
    assert [record.levelname for record in caplog.records] == ["WARNING"]
    assert '"Fiber Optic" in "plan" does not match the known value "Fiber optic"' in caplog.text


@pytest.mark.parametrize(("one", "other"), [("x1", "x_1"), ("a", "A")])
def test_two_inputs_never_share_a_column(answers, one, other):
    rules(f"{one}: number; {other}: number", f"{one} > 1 and {other} > 1")
    assert f'has no column "{other}"' in answers(save("t.csv", [[one], [2]]))
    assert "has no column" in answers(save("t.csv", [[f"{one}_"], [2]]))
    assert answers(save("t.csv", [[other, one], [2, 2]])) == ["dear"]


def test_a_column_with_another_name(cli, answers):
    rules("DEBTINC: number; DELINQ: number", "DEBTINC > 1 and DELINQ > 1")
    save("t.csv", [["DTI", "DELINQ", "y"], *[[2, 2, "dear"], [0, 2, "cheap"]] * 3])
    assert 'did you mean "DTI"' in answers("t.csv")
    assert "--column DEBTINC=COL" in answers("t.csv")
    mapped = ["t.csv", "--column", "DEBTINC=DTI"]
    assert cli("predict", "r.rules", *mapped, "--keep", "DTI").stdout.split()[1] == "2,dear"
    for command in (["evaluate"], ["refit"], ["refit", "--engine", "duckdb"], ["distill"]):
        assert cli(command[0], "r.rules", *mapped, *command[1:]).exit_code == 0
    for command in (["check"], ["report"], ["simplify"], ["diff", "r.rules"]):
        assert cli(*command, "r.rules", "--data", *mapped).exit_code == 0
    assert "input DEBTINC" in cli("learn", *mapped, "--target", "y", "--learner", "stump").stdout
    misspelt = cli("predict", "r.rules", "t.csv", "--column", "DEBTNC=DTI")
    assert 'did you mean "DEBTINC"' in misspelt.stderr


LONG = [2**60 + 1, 2**60 + 2, 2**60 + 3]


@pytest.mark.parametrize("route", ["list", "pandas", "polars", "pyarrow", "parquet", "duckdb"])
def test_long_labels_stay_distinct_beside_a_gap(route):
    data = {"x": [1.0, 2, 3] * 4 + [4], "y": [*LONG * 4, None]}
    pl.DataFrame(data).write_parquet("t.parquet")
    tables = {
        "list": data,
        "pandas": pd.DataFrame({**data, "y": pd.array(data["y"], "Int64")}),
        "polars": pl.DataFrame(data),
        "pyarrow": pa.table(data),
    }
    options = DUCKDB if route == "duckdb" else None
    model = rulekit.learn(tables.get(route, "t.parquet"), "y", learner="cart", options=options)
    assert model.predict({"x": [1.0, 2, 3]}).tolist() == LONG
    pl.DataFrame(data).write_csv("t.csv")
    assert read_labelled("t.csv", model.program).target.tolist() == [0, 1, 2] * 4


@pytest.mark.parametrize("make", [dict, pl.DataFrame, pa.table])
def test_long_labels_stay_distinct_as_decimals(make):
    data = make({"x": [Decimal("1e20"), Decimal("0.5")] * 2, "y": [*map(Decimal, LONG), None]})
    training = read_training(data, "y")
    assert training.output.classes == tuple(LONG)
    assert training.table.columns[0].stored() == [1e20, 0.5, 1e20]


def test_a_part_needs_no_extension(answers):
    rules()
    part("t/0.parquet", [500.0])
    part("t/000001_0", [5.0])
    Path("t/notes.txt").write_text("March")
    assert answers("t") == ["dear", "cheap"]
    assert read_training("t", "y", options=DUCKDB).remote.n_rows == 2


@pytest.mark.parametrize("options", [None, DUCKDB])
def test_a_late_leading_zero_makes_the_whole_column_text(options):
    save("t.csv", [["zip", "y"], *[[12, 1], [13, 2]] * 200, ["012", "01"]])
    training = read_training("t.csv", "y", options=options)
    assert training.output.classes == ("01", "1", "2")
    assert training.table.columns[0].levels == ("012", "12", "13")


def test_a_stray_quote_in_a_file_of_tabs_swallows_no_rows(answers):
    rules()
    Path("t.tsv").write_text('item\tprice\nnut\t1\n"big bolt\t2\nscrew\t3\npipe 5"\t4\n')
    assert "line 3: a quote opens a cell that runs to line 5" in answers("t.tsv")
    assert len(answers(save("t.tsv", [["item", "price"], ["a\nb", 1]], delimiter="\t"))) == 1


def test_an_arff_integer_keeps_its_fraction():
    head = "@relation t\n@attribute x INTEGER\n@attribute y {a,b}\n@data\n"
    Path("t.arff").write_text(head + "1.9,a\n3,b\n")
    assert read_training("t.arff", "y").table.columns[0].stored() == [1.9, 3]


@pytest.mark.parametrize(
    ("cell", "message"),
    [("=A2*2", "cell B4: its formula has no stored value"), ("#DIV/0!", 'row 4, column "price"')],
)
def test_a_cell_of_a_workbook_that_has_no_value_is_named(answers, cell, message):
    rules()
    assert message in answers(save("t.xlsx", [["n", "price"], [1, 5], [2, 6], [None, cell]]))
    assert answers(save("t.xlsx", [["price", "n"], [5, cell], ["#N/A", 1]])) == ["cheap"] * 2


def test_a_formula_with_a_stored_value_is_that_value(answers):
    rules()
    saved = zipfile.ZipFile(io.BytesIO(Path(save("t.xlsx", [["price"], ["=9*99"]])).read_bytes()))
    with zipfile.ZipFile("t.xlsx", "w") as archive:
        for name in saved.namelist():
            content = saved.read(name).replace(b"<v />", b"<v></v>")
            archive.writestr(name, content.replace(b"<v></v>", b"<v>891</v>"))
    assert answers("t.xlsx") == ["dear"]


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_the_line_that_holds_the_wanted_columns_is_the_header(cli, answers, name):
    rules()
    save(name, [[None, "X1", "X2", "Y"], ["ID", "price", "age", "default"], [1, 500, 30, 1]])
    assert answers(name) == ["dear"]
    for command in (["check"], ["verify", "--on", "python"], ["diff", "r.rules"]):
        assert cli(*command, "r.rules", "--data", name).exit_code == 0, command
    assert list(read_training(name, "default").table.by_name) == ["ID", "price", "age"]


def test_two_columns_of_one_name(answers, caplog):
    save("t.csv", [["n", "price", "n", "y"], *[[1, 500, 1, "a"], [1, 500, 9, "b"]] * 3])
    rulekit.learn("t.csv", "y", **STUMP).save("r.rules")
    assert 'read as "n (1)" and "n (2)"' in caplog.text
    assert answers("t.csv") == ["a", "b"] * 3
    rules()
    assert answers("t.csv") == ["dear"] * 6
    rules("n: number", "n > 1")
    assert 'columns 1 and 3 both go by the name "n"' in answers("t.csv")


def test_numbers_that_pandas_kept_as_text_are_not_left_out():
    save("t.csv", [["charges", "y"], *([i * 1.25 if i % 50 else " ", i % 2] for i in range(99))])
    assert read_training("t.csv", "y").inputs[0].kind == "number"
    with pytest.raises(DataError, match='"charges" holds numbers as text'):
        read_training(pd.read_csv("t.csv"), "y")


SURVEY = pd.DataFrame(
    {
        "age": [30.0, 99, -9, np.nan],
        "job": [1.0, 2, 1, 2],
        "town": ["Ayr", "", "Ely", "Ayr"],
        "y": [0.0, 1, 0, 1],
    }
)
LABELS = {"job": {1: "fixed", 2: "temp"}, "age": {99: "99 or more"}, "y": {0: "cheap", 1: "dear"}}


@pytest.mark.parametrize("name", ["t.sav", "t.dta", "t.xpt"])
def test_sas_spss_and_stata(answers, name):
    if name == "t.sav":
        pyreadstat.write_sav(
            SURVEY, name, variable_value_labels=LABELS, missing_ranges={"age": [-9]}
        )
    elif name == "t.dta":
        coded = SURVEY.assign(age=pd.Series([30, 99, "a", np.nan], dtype=object))
        pyreadstat.write_dta(
            coded, name, variable_value_labels=LABELS, missing_user_values={"age": ["a"]}
        )
    else:
        pyreadstat.write_xport(SURVEY.replace(-9, np.nan), name)
    training = read_training(name, "y")
    age, job, town = training.table.columns
    assert (age.stored(), town.stored()) == ([30, 99, None, None], ["Ayr", None, "Ely", "Ayr"])
    assert age.missing == ((-9,) if name == "t.sav" else ())
    rules("job: number", "job == 2")
    assert answers(name) == ["cheap", "dear"] * 2
    if name != "t.xpt":
        assert (job.levels, training.output.classes) == (("fixed", "temp"), ("cheap", "dear"))
        rules("job: text", 'job == "temp"')
        assert answers(name) == ["cheap", "dear"] * 2


@pytest.mark.parametrize("name", ["t.sas7bdat", "t.sav", "t.dta", "t.xpt"])
def test_a_damaged_file_of_those_is_named(answers, name):
    rules()
    Path(name).write_bytes(bytes(range(256)) * 9)
    assert f"{name} cannot be read as a .{name[2:]} file" in answers(name)


def test_dates_in_spss_are_dates():
    frame = pd.DataFrame({"day": [datetime.date(1970, 1, 3), None], "y": ["a", "b"]})
    pyreadstat.write_sav(frame, "t.sav")
    (day,) = read_training("t.sav", "y").table.columns
    assert (day.kind, day.stored()) == ("date", [2, None])


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_a_batch_is_freed_without_the_garbage_collector(name, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_ROWS", 100)
    frame, program, held = pl.DataFrame({"price": range(1000)}), rules().program, []
    frame.write_csv(name) if "csv" in name else frame.write_parquet(name)
    gc.disable()
    try:
        for batch in open_batches(name, ReadOptions(), Wanted.by(program)):
            inputs_of(batch, program.inputs)
            held.append(weakref.ref(batch))
            assert sum(found() is not None for found in held) == 1
    finally:
        gc.enable()
    assert len(held) >= 10


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_does_not_hang():
    model = rules()
    model.predict(save("t.csv", [["price"], [500]]))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(model.predict, [{"price": [500]}]).get(20).tolist() == ["dear"]
        with pytest.raises(DataError, match="spawn"):
            pool.apply_async(model.predict, ["t.csv"]).get(20)


@pytest.mark.parametrize("options", [None, DUCKDB])
def test_a_look_alike_of_a_class_is_that_class(caplog, options):
    save("t.csv", [["price", "y"], [1, "cheap"], [500, "DEAR"], [500, "dear."]])
    rows = read_labelled(
        "t.csv", rules().program, new_classes=True, options=options, sample_rows=999
    )
    assert (rows.output.classes, rows.target.tolist()) == (("cheap", "dear"), [0, 1, 1])
    assert '"DEAR" in "y" was read as the known value "dear"' in caplog.text


@pytest.mark.parametrize("options", [None, DUCKDB])
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("late", ["007", " 07", "12345678901234567"])
def test_a_late_code_leaves_the_spelling_of_earlier_numbers(options, separator, late):
    rows = [["y", "x"], *[["a", "2.50"], ["b", "3.10"]] * 300, ["a", late]]
    training = read_training(save("t.csv", rows, delimiter=separator), "y", options=options)
    assert set(training.table.columns[0].levels) == {"2.50", "3.10", late.strip()}


@pytest.mark.parametrize(
    ("early", "late", "kind", "first"),
    [("1.250", "1.250,75", "number", 1250), ("01/02/1970", "13/02/1970", "date", 31)],
)
def test_a_late_cell_settles_a_column_for_duckdb(early, late, kind, first):
    save("t.csv", [["x", "y"], *[[early, "a"], [early, "b"]] * 300, [late, "a"]])
    (column,) = read_training("t.csv", "y", options=DUCKDB).table.columns
    assert (column.kind, column.stored()[:600]) == (kind, [first] * 600)


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_a_row_of_units_is_skipped_in_learning_and_named_in_scoring(answers, caplog, name):
    rules()
    names, rows = ["price", "weight", "y"], [[5, 1, "a"], [500, 2, "b"]] * 2
    save(name, [names, ["EUR", "kg", None], *rows])
    assert read_training(name, "y").table.columns[0].stored() == [5, 500] * 2
    assert 'skipped line 2, "EUR kg", as the units' in caplog.text
    assert '"EUR"' in answers(name)
    assert "is not a number" in answers(name)
    assert len(answers(save(name, [names, ["NA", "-", "a"], *rows]))) == 5
    assert "is not a number" in answers(save(name, [names, ["lost", "lost", "a"], *rows]))
