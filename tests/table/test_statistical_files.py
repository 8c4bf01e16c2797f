"""What SAS, SPSS and Stata files say of their columns reaches the rules."""

import datetime

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import rulekit
from rulekit.errors import DataError
from rulekit.language.values import calendar_day
from rulekit.table.reading import read_table

WRITERS = {"sav": pyreadstat.write_sav, "dta": pyreadstat.write_dta, "xpt": pyreadstat.write_xport}
DAY = datetime.date(2024, 3, 16)
SINCE_1960, SINCE_1582 = ((DAY - datetime.date(*d)).days for d in [(1960, 1, 1), (1582, 10, 14)])


@pytest.fixture
def saved(tmp_path):
    def save(suffix, columns, **about):
        WRITERS[suffix](pd.DataFrame(columns), path := tmp_path / f"t.{suffix}", **about)
        return path

    return save


def rules(declared, test):
    return rulekit.parse(
        f"rulekit 2 input x: {declared} output y: number rules {{ if {test} then 1 else 0 }}"
    )


@pytest.mark.parametrize(
    ("low", "high", "codes", "is_open"),
    [(997, 999, [997, 999], False), (-np.inf, -1, [-9, -2.5], True)],
)
def test_a_range_of_missing_values_is_in_the_rule_file(saved, caplog, low, high, codes, is_open):
    rows = {"inc": [10.0, 20, 30, 40, *codes] * 20, "y": list("aabbab") * 20}
    path = saved("sav", rows, missing_ranges={"inc": [{"lo": low, "hi": high}, 0]})
    model = rulekit.parse(rulekit.learn(path, "y", learner="cart").to_text())
    assert set(model.program.inputs[0].missing) == {0, *codes, *([] if is_open else [998])}
    assert model.predict_proba(rows).tolist() == model.predict_proba(path).tolist()
    assert ("only the codes that occur" in caplog.text) == is_open


def test_a_range_with_too_many_values_is_refused(saved):
    ranges = {"x": [{"lo": -np.inf, "hi": 0}]}
    path = saved("sav", {"x": np.arange(-2000.0, 9)}, missing_ranges=ranges)
    with pytest.raises(DataError, match="recode them"):
        read_table(path)
    assert rules("number", "x is missing").predict(path).sum() == 2001


def test_the_label_of_a_missing_code_is_missing(saved):
    labels = {"x": {1: "own", 2: "rent", 9: "refused"}}
    path = saved("sav", {"x": [1.0, 2, 9]}, variable_value_labels=labels, missing_ranges={"x": [9]})
    (column,) = read_table(path).table.columns
    assert (column.stored(), column.missing) == (["own", "rent", None], ("refused",))


@pytest.mark.parametrize(
    ("suffix", "format", "stored", "day"),
    [
        ("dta", "%tdDD/NN/CCYY", SINCE_1960, "2024-03-16"),
        ("dta", "%-tdMonth_dd,_CCYY", -1, "1959-12-31"),
        ("dta", "%tcDDmonCCYY_HH:MM", SINCE_1960 * 864e5 + 5e7, "2024-03-16"),
        ("dta", "%tm", 770, "2024-03-01"),
        ("dta", "%tq", 257, "2024-04-01"),
        ("dta", "%tw", 64 * 52 + 1, "2024-01-08"),
        ("xpt", "MONYY7.", SINCE_1960, "2024-03-16"),
        ("xpt", "YYQ6.", SINCE_1960, "2024-03-16"),
        ("xpt", "DTMONYY7.", SINCE_1960 * 86400 + 60, "2024-03-16"),
        ("sav", "MOYR8", SINCE_1582 * 86400, "2024-03-16"),
    ],
)
def test_any_format_of_a_date_gives_dates(saved, suffix, format, stored, day):
    path = saved(suffix, {"x": [stored, np.nan]}, variable_format={"x": format})
    (column,) = read_table(path).table.columns
    assert (column.kind, str(calendar_day(column.values[0]))) == ("date", day)
    assert column.stored()[1] is None
    assert rules("date", f"x == {day}").predict(path).tolist() == [1, 0]
    assert rules("number", f"x == {stored}").predict(path).tolist() == [1, 0]


@pytest.mark.parametrize(("suffix", "format"), [("dta", "%9.0g"), ("xpt", "DOLLAR8.2")])
def test_other_formats_give_numbers(saved, suffix, format):
    (column,) = read_table(saved(suffix, {"x": [3.0]}, variable_format={"x": format})).table.columns
    assert (column.kind, column.stored()) == ("number", [3])


def test_text_has_value_labels_too(saved):
    labels = {"x": {"o": "own", "r": "rent"}, "y": {"g": "good", "b": "bad"}}
    rows = {"x": ["o", "r", ""] * 9, "y": ["g", "b", "g"] * 9}
    path = saved("sav", rows, variable_value_labels=labels)
    model = rulekit.learn(path, "y", learner="stump")
    assert model.program.inputs[0].known == ("own", "rent")
    assert model.predict(path)[:2].tolist() == ["good", "bad"]
    assert rules("text", 'x == "rent"').predict(path)[:3].tolist() == [0, 1, 0]

    by_codes = rulekit.learn(rows, "y", learner="stump")
    assert by_codes.predict(path)[:2].tolist() == ["g", "b"]
    assert by_codes.refit(path).classes == ["b", "g"]
    path = saved("sav", {"x": ["r", "other"]}, variable_value_labels={"x": labels["x"]})
    assert model.predict(path)[0] == "bad"
