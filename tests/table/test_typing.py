"""The type that each column of a file gets, and what is left out."""

import csv
import datetime
import io

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rulekit
from rulekit.errors import DataError
from rulekit.language.limits import MAX_CLASSES, MAX_INPUTS
from rulekit.language.program import Input
from rulekit.language.values import Kind, calendar_day
from rulekit.table.files import delimited, regular
from rulekit.table.reading import AS_IS, ReadOptions, read_inputs, read_training


@pytest.fixture
def column(tmp_path):
    def read(cells, separator=",", nominal=(), **options):
        with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as stream:
            rows = [["x", "y"], *([cell, "ab"[i % 2]] for i, cell in enumerate(cells))]
            csv.writer(stream, delimiter=separator).writerows(rows)
        found = read_training(
            tmp_path / "t.csv", "y", nominal=nominal, options=ReadOptions(**options)
        )
        return found.table.columns[0]

    return read


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1", "2.5", "", "-inf"], "number", [1, 2.5, None, -np.inf]),
        (["1,234", "1,5"], "number", [1.234, 1.5]),
        (["1,234", "1,234,567"], "number", [1234, 1234567]),
        (["$67,349", "$9,100", "$5"], "number", [67349, 9100, 5]),
        (["£1,250", "(£9,100)", "2,000"], "number", [1250, -9100, 2000]),
        (["$1,25", "$9,100"], "number", [1.25, 9.1]),
        (["1.234", "2.345"], "number", [1.234, 2.345]),
        (["(12.50)", "2-", "−3", "€ 4", "7%"], "number", [-12.5, -2, -3, 4, 0.07]),
        (["007", "12"], "text", ["007", "12"]),
        (["12345678901234567", "5"], "text", ["12345678901234567", "5"]),
        (["2", "3", "5more", "5more"], "text", ["2", "3", "5more", "5more"]),
        (["1.2.3", "1.10.0"], "text", ["1.2.3", "1.10.0"]),
        (["none", "some", "NA"], "text", ["none", "some", None]),
        (["yes", "no"], "text", ["yes", "no"]),
        (["True", "false", "?"], "boolean", [1, 0, None]),
        (["02/01/1970", "13/01/1970 9:30 PM"], "date", [1, 12]),
        (["01.02.1970"], "date", [31]),
        (["", ""], "number", [None, None]),
    ],
)
def test_types_a_whole_column(column, cells, kind, values):
    found = column(cells)
    assert (found.kind, found.stored()) == (kind, values)


@pytest.mark.parametrize(
    ("cells", "separator", "doubt", "option", "values"),
    [
        (["7", "1,234"], ",", "1234 or 1.234", {"decimal": "."}, [7, 1234]),
        (["7", "1,859 €"], ",", "1859 or 1.859", {"decimal": ","}, [7, 1.859]),
        (["7", "$1.234"], ";", "1.234 or 1234", {"decimal": ","}, [7, 1234]),
        (["1-Jan-70", "16-Mar-60"], ",", "in 1960 or 2060", {"last_year": 2030}, [0, -3578]),
        (["1/13/70", "3/16/60"], ",", "in 1960 or 2060", {"last_year": 2060}, [12, 32947]),
        (["7", "1.234"], ";", "1.234 or 1234", {"decimal": ","}, [7, 1234]),
        (["", "01/02/1970"], ",", "1970-02-01 or 1970-01-02", {"date_order": "mdy"}, [None, 1]),
    ],
)
def test_an_ambiguous_cell_is_named(column, cells, separator, doubt, option, values):
    with pytest.raises(DataError, match=f'line 3, column "x": .* could be {doubt}'):
        column(cells, separator)
    assert column(cells, separator, **option).stored() == values


def test_two_digits_are_in_doubt_only_where_they_would_lie_years_ahead(column):
    days = column(["16-Mar-75", "16-Mar-24", "16-Mar-2060"]).stored()
    assert [calendar_day(day).year for day in days] == [1975, 2024, 2060]
    days = column(["16-Mar-45", "16-Mar-60", "16-Mar-75", "16-Mar-05"], last_year=2026).stored()
    assert [calendar_day(day).year for day in days] == [1945, 1960, 1975, 2005]


def test_a_currency_does_not_overrule_the_decimal_commas_of_another_column(tmp_path):
    (tmp_path / "t.csv").write_text('x,z,y\n"€ 1,859","2,5",a')
    with pytest.raises(DataError, match=r"could be 1859 or 1\.859"):
        read_training(tmp_path / "t.csv", "y")


def test_one_column_shows_the_decimal_mark_of_another(tmp_path):
    (tmp_path / "t.csv").write_text("x;z;y\n1.234;2,5;a")
    table = read_training(tmp_path / "t.csv", "y").table
    assert [column.stored() for column in table.columns] == [[1234], [2.5]]
    # Scored alone, this x would be 1.234, so it is not learned as 1234.
    (tmp_path / "t.csv").write_text('x,z,y\n1.234,"2,5",a')
    with pytest.raises(DataError, match=r"could be 1\.234 or 1234"):
        read_training(tmp_path / "t.csv", "y")


def test_a_late_word_or_fraction_is_not_missed(column):
    whole = [str(i % 997) for i in range(60_000)]
    assert column([*whole, "2.7"]).values[-1] == 2.7
    with pytest.raises(DataError, match=r'line 60002, column "x": "twelve" is not a number'):
        column([*whole, "twelve"])
    assert column([*whole, "twelve"], nominal=["x"]).kind == "text"


def test_the_user_has_the_last_word(column):
    assert column(["1", "2"], nominal=["x"]).levels == (1.0, 2.0)
    assert column(["1", "2"], types={"x": "text"}).levels == ("1", "2")
    assert column(["Y", "n"], types={"x": "boolean"}).stored() == [1, 0]
    assert column(["-999", "2"], missing=["-999"]).stored() == [None, 2]
    assert column([" a", "NA", ""], as_is=True).stored() == [" a", "NA", None]


def test_cleaning_is_recorded(column):
    found = column([" a", "a ", " NA", " "])
    assert (found.levels, found.trim, found.missing) == (("a",), True, ("", "NA"))


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        ("no yes", ("no", "yes")),
        ("10 3.0", (3, 10)),
        ("TRUE false", (False, True)),
        ("01 02", ("01", "02")),
        ("1.3 1.7", ("1.3", "1.7")),
    ],
)
def test_labels_keep_their_type(tmp_path, cells, classes):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"1,{cell}\n" for cell in cells.split()))
    assert repr(read_training(tmp_path / "t.csv", "y").output.classes) == repr(classes)


def test_rows_without_a_label_are_counted(tmp_path, caplog):
    (tmp_path / "t.csv").write_text("x,y\n1,a\n\n2,\n3,?\n4,b\n")
    assert read_training(tmp_path / "t.csv", "y").table.columns[0].stored() == [1, 4]
    assert "left out 2 rows" in caplog.text
    assert "line 4" in caplog.text


def test_a_workbook_keeps_every_digit_and_its_leading_zeros(tmp_path):
    book = openpyxl.Workbook()
    for row in [["x", "zip", "y"], [1.25e-12, "007", "a"], [0.1234567890123, "12", "b"]]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    x, zip_code = read_training(tmp_path / "t.xlsx", "y").table.columns
    assert (x.stored(), zip_code.stored()) == ([1.25e-12, 0.1234567890123], ["007", "12"])


@given(
    st.lists(st.lists(st.text('a,"\n\r #é', max_size=4), min_size=3, max_size=3), max_size=12),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(1, 60),
)
def test_any_cells_survive_wherever_the_batches_end(tmp_path_factory, rows, quoting, size):
    rows = [*[["a", "b", "c"]] * 101, *rows, ["z", "z", "z"]]
    stream = io.StringIO()
    csv.writer(stream, quoting=quoting).writerows(rows)
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    path.write_bytes(stream.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BATCH_CHARACTERS", size)
        patch.setattr(regular, "PIECE_BYTES", 10 * size)
        table = read_inputs(path, [Input(name, Kind.TEXT) for name in "abc"], AS_IS)
    found = list(zip(*(column.stored() for column in table.columns)))
    assert found == [tuple(cell or None for cell in row) for row in rows[1:]]


@given(st.lists(st.sampled_from(["a", ",", '"', '""', "\n", "\r\n", "\r", "a,b\n", "a" * 61])))
def test_what_is_called_regular_has_the_rows_of_the_standard_library(parts):
    text = "".join(["x,y\n", *parts])
    if found := regular.regular_rows(text.encode(), ",", 2, True, False):
        reader = csv.reader(io.StringIO(text, newline=""), strict=True)
        widths, ends = zip(*((len(cells), reader.line_num) for cells in reader))
        assert (set(widths), [*found.starts, found.n_lines]) == ({2}, [0, *ends])


@pytest.mark.parametrize("row", ["1,a,b", '1,"a,a","b"'])
def test_a_late_short_row_is_found_though_a_long_one_makes_up_for_it(tmp_path, row):
    rows = ["n,t,y", *[row] * 150, "1,a", "1,a,b,c", row, ""]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    with pytest.raises(DataError, match="line 152: 2 cells"):
        read_inputs(tmp_path / "t.csv", [Input("n", Kind.NUMBER)])


@pytest.mark.parametrize("kinds", [["number"], ["text"], ["text", "number"]])
def test_polars_parses_a_regular_file_for_inputs_of_either_kind(tmp_path, monkeypatch, kinds):
    monkeypatch.delattr(delimited._Reader, "_irregular")
    (tmp_path / "t.csv").write_text('x,y\n1.50,a\n"",b\n,c\n2.5,d\n')
    inputs = [Input(kind, Kind(kind)) for kind in kinds]
    table = read_inputs(tmp_path / "t.csv", inputs, ReadOptions(columns=dict.fromkeys(kinds, "x")))
    expected = {"number": [1.5, None, None, 2.5], "text": ["1.50", None, None, "2.5"]}
    assert [column.stored() for column in table.columns] == [expected[kind] for kind in kinds]


@pytest.mark.parametrize(("n_classes", "is_told"), [(30, False), (31, True)])
def test_a_target_of_many_whole_numbers_is_pointed_out(caplog, n_classes, is_told):
    rulekit.learn({"x": [1.0] * n_classes, "y": list(range(n_classes))}, "y", learner="stump")
    assert ("if it is a quantity" in caplog.text) == is_told


def test_identifiers_and_free_text_are_left_out_and_leaks_pointed_out(caplog):
    rows = range(200)
    data = {
        "customer_id": [7000 + i for i in rows],
        "email": [f"u{i}@example.org" for i in rows],
        "remark": [f"called about the bill and asked for option {i % 40}" for i in rows],
        "height": [100 + i for i in rows],
        "town": [f"t{i % 35}" for i in rows],
        "refund": [i % 3 * 10.5 + i / 1000 for i in rows],
        "y": [i % 3 > 0 for i in rows],
    }
    assert list(read_training(data, "y").table.by_name) == ["height", "town", "refund"]
    notices = ['"customer_id": an identifier', '"email": an identifier', '"remark": free text']
    assert all(notice in caplog.text for notice in notices)
    assert caplog.text.count("alone gives") == caplog.text.count('"refund" alone gives "y"') == 1
    assert "email" in read_training(data, "y", nominal=["email"]).table.by_name
    assert len(read_training(data, "y", options=AS_IS).table.columns) == 6


def test_values_that_look_alike_are_pointed_out(column, caplog):
    assert column(["Red", "red", "blue", "red"]).levels == ("Red", "blue", "red")
    assert '"Red" and "red"' in caplog.text


@pytest.mark.parametrize(("code", "is_found"), [(-999, True), (99999, True), (999, False)])
def test_a_code_of_nines_is_found(column, code, is_found):
    assert column([*range(440, 900, 7), *[code] * 5]).special == (code,) * is_found


def test_units_and_totals_are_pointed_out(column, caplog):
    column([f"{i % 12}.5 mm" for i in range(40)] * 2)
    assert '"x" is text, but looks like numbers' in caplog.text
    column(["a", "b", "Total"])
    assert 'line 4: "Total" was read as a row' in caplog.text


def test_json_lines_may_nest_and_vary_their_keys(tmp_path):
    lines = '{"a": {"b": 1.5}, "y": true}\n\n{"c": "x", "a": {"b": NaN}, "y": false}\n'
    (tmp_path / "t.jsonl").write_text(lines)
    table = read_training(tmp_path / "t.jsonl", "y").table
    assert {c.name: c.stored() for c in table.columns} == {"a.b": [1.5, None], "c": [None, "x"]}
    (tmp_path / "t.jsonl").write_text(lines + '{"y": true,}')
    with pytest.raises(DataError, match=r"line 4, character 1[12]: not valid JSON"):
        read_training(tmp_path / "t.jsonl", "y")


def test_a_bad_arff_value_is_located(tmp_path):
    (tmp_path / "t.arff").write_text("@relation t\n@attribute y {a,b}\n@data\na\n'5%'\n")
    with pytest.raises(DataError, match=r"5%.* line 5"):
        read_training(tmp_path / "t.arff", "y")


def test_limits_on_columns_and_classes():
    with pytest.raises(DataError, match="100,000 columns"):
        read_training(np.zeros((1, MAX_INPUTS + 1)), [0])
    with pytest.raises(DataError, match="limit on classes"):
        read_training(np.zeros((MAX_CLASSES + 1, 1)), np.arange(MAX_CLASSES + 1))


@pytest.mark.parametrize(
    ("name", "target", "telling", "accuracy"),
    [
        ("titanic.csv", "Survived", "Sex", 0.78),
        ("bank.csv", "y", "duration", 0.89),
        ("credit-g.arff", "class", "checking_status", 0.72),
        ("vote.arff", "Class", "physician-fee-freeze", 0.95),
        ("soybean.arff", "class", "date", 0.88),
    ],
)
def test_raw_files_need_only_a_target(cli, shared_data, name, target, telling, accuracy):
    path = shared_data / "raw" / name
    result = cli("learn", path, "--target", target)
    model = rulekit.parse(result.stdout)
    tested = {item.name for item in model.program.used_inputs}
    assert telling in tested
    assert not tested & {"Name", "Ticket", "PassengerId", "Cabin"}
    training = read_training(path, target)
    truth = np.array(training.output.classes)[training.target]
    assert (model.predict(path) == truth).mean() > accuracy


def test_two_currencies_in_a_column_are_refused(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n$5,a\n6,a\n€5,b\n", encoding="utf-8")
    with pytest.raises(DataError, match=r'line 4, column "x": "€5" is in another currency'):
        read_training(tmp_path / "t.csv", "y")
    assert read_training(tmp_path / "t.csv", "y", nominal=["x"]).inputs[0].kind is Kind.TEXT


def test_a_time_alone_in_a_workbook_is_text(tmp_path):
    book = openpyxl.Workbook()
    for row in ["t", "y"], [datetime.time(8), "a"], [datetime.time(20), "b"]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert read_training(tmp_path / "t.xlsx", "y").inputs[0].known == ("08:00:00", "20:00:00")
