"""Points tables that other tools and people write."""

import math
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import rulekit
from rulekit.cli.importing import import_command
from rulekit.errors import RulekitError
from rulekit.importers.rules.bands import interval_in
from rulekit.table.options import ReadOptions
from tests.support.needs import require

CARD = """Characteristic,Attribute,Score,Reason code
Base points,,400,
Age,<= 25,0,R1
,25 < Age <= 40,12,
,> 40,30,
,Missing,5,
Home,"rent, other",0,R2
,owner,25,
,All other,10,
"""
ROWS = {"Age": [25, 25.5, 40, 41, None], "Home": ["rent", "owner", "other", "new", None]}
POINTS = [400, 437, 412, 440, 415]


@pytest.fixture
def imported(tmp_path):
    def run(text, **options):
        (tmp_path / "card.csv").write_text(text, encoding="utf-8")
        return rulekit.from_model(tmp_path / "card.csv", **options)

    return run


def test_a_typed_card_gives_its_points(imported):
    model = imported(CARD)
    assert model.predict(ROWS).tolist() == POINTS
    assert 'reason Age code "R1"' in model.to_text()
    assert rulekit.parse(model.to_text()) == model


@pytest.mark.parametrize(
    "text",
    [
        "Variable,Bin,Range,Points\nx,1,<25,10\nx,2,>=25,20\nx,3,Missing,5\n",
        "Variable,Bin,Min,Max,Points\nx,1,,24,10\nx,2,25,,20\nx,3,Missing,,5\n",
        "Variable,Bin,Points\nx,<25,6\n,>=25,16\n,Missing,1\n,Base points,4\n",
    ],
)
def test_serial_numbers_and_a_last_row_of_base_points_are_not_bands(imported, text):
    assert imported(text).predict({"x": [3, 30, None]}).tolist() == [10, 20, 5]


@pytest.mark.parametrize(
    "band",
    [
        *("<30%", "$0 - $9,999", "1-2 years", "<10k", "10k to 20k", "over 80 kg"),
        *(">= 2021-01-01", "[2020-01-01, 2021-01-01)", "01/02/2020 - 31/12/2020"),
    ],
)
def test_a_band_with_a_unit_is_text_only_if_the_user_says_so(imported, band):
    text = f'Input,Band,Points\nx,"{band}",10\nx,otherwise,0\n'
    with pytest.raises(RulekitError, match=r"line 2: .* has a unit"):
        imported(text)
    assert imported(text, options=ReadOptions(types={"x": "text"})).predict(
        {"x": [band, "z"]}
    ).tolist() == [10, 0]


@pytest.mark.parametrize(
    "bands",
    [
        ("0%", "1-30%", ">30%"),
        ("0", "1-10k"),
        ("<60 kg", "80+ kg", "Unknown", "Other", "Refused"),
        ("< USD 100", "between 100 and 200"),
        ("before 2020-01", "since 2020-01"),
    ],
)
def test_ranges_that_cannot_be_read_are_refused_among_other_bands_too(imported, bands):
    with pytest.raises(RulekitError, match="--type x=text"):
        imported("Input,Band,Points\n" + "".join(f"x,{band},1\n" for band in bands))


def test_categories_with_digits_and_a_literal_na_are_values(imported):
    values = ["A11", "2 wheels", "3-door", "B2B", "4x4", "36 months", "NA", "Missing"]
    text = "Input,Band,Points\n" + "".join(f"x,{v},{n}\n" for n, v in enumerate(values))
    with pytest.raises(RulekitError, match="--as-is if NA is a value"):
        imported(text)
    printed = text.replace(",NA,", ",['NA'],")
    for model in imported(text, options=ReadOptions(as_is=True)), imported(printed):
        assert model.predict({"x": [*values[:-1], None]}).tolist() == list(range(8))
    with pytest.raises(RulekitError, match="is a date"):
        imported(printed, options=ReadOptions(types={"x": "date"}))


def test_the_type_that_is_stated_or_seen_holds(imported):
    text = "Input,Band,Points\nx,{},20\nx,{},5\n"
    with pytest.raises(RulekitError, match='"low" cannot be read as a band of the number'):
        imported(text.format("low", "high"), check={"x": [1.5, 7]})
    for words in ("0", "1"), ("No", "Yes"):
        model = imported(text.format(*words), options=ReadOptions(types={"x": "boolean"}))
        assert "input x: boolean" in model.to_text()
        assert model.predict({"x": [False, True]}).tolist() == [20, 5]


@pytest.mark.parametrize("check", [None, {"x": ["a", None]}])
def test_a_cell_gets_the_band_that_is_spelled_as_it_is(imported, check):
    model = imported("Input,Band,Points\nx,a,5\nx,NA,20\nx,All other,0\n", check=check)
    assert model.predict({"x": ["a", "NA", None, "b"]}).tolist() == [5, 20, 20, 0]


def test_the_example_of_a_gap_is_no_listed_value(imported, caplog):
    model = imported("Input,Band,Points\nx,<0,5\nx,0,30\nx,0.5,9\nx,1+,20\n")
    assert "x = 0.75 gets no answer" in caplog.text and np.isnan(model.predict({"x": [0.75]})[0])


def test_special_codes_may_be_given_in_several_options(tmp_path):
    (path := tmp_path / "card.csv").write_text("Input,Band,Points\nx,<5,1\nx,5+,2\nx,Special,7\n")
    result = CliRunner().invoke(import_command, [str(path), "--special=x=-9", "--special=x=-8, -7"])
    assert rulekit.parse(result.stdout).predict({"x": [-9, -8, -7, 0]}).tolist() == [7, 7, 7, 1]


@pytest.mark.parametrize("band", ["25 <= Age", "25 or older"])
def test_other_spellings_of_the_last_band(imported, band):
    text = "Input,Band,Points\nAge,< 25,1\nAge,{},2\n"
    assert imported(text.format(band)) == imported(text.format(">= 25"))


def test_bands_of_true_and_false_make_a_boolean_input(imported):
    model = imported("Input,Band,Points\nvip,TRUE,3\nvip,FALSE,1\nvip,Missing,2\n")
    assert model.predict({"vip": [True, False, None]}).tolist() == [3, 1, 2]
    assert not model.program.abstentions
    assert rulekit.parse(model.to_text()) == model


def test_spaces_after_the_commas_change_nothing(imported):
    typed = "Input, Band, Points\nx, < 5, 1\nx, 5+, 2\n"
    assert imported(typed) == imported(typed.replace(", ", ","))


def test_a_workbook_reads_as_its_csv_does(imported, tmp_path):
    model = imported(CARD)
    pd.read_csv(tmp_path / "card.csv").to_excel(tmp_path / "card.xlsx", index=False)
    assert rulekit.from_model(tmp_path / "card.xlsx") == model


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("[0.06, 0.13)", "[0.06 0.13)"),
        ("[60 ~ inf)", "[60 inf)"),
        ("(-inf, 30]", "(-inf 30]"),
        ("[-inf,8.0)", "(-inf 8)"),
        ("[100,200)", "[100 200)"),
        ("[0,5; 1,5)", "[0.5 1.5)"),
        ("]1..2]", "(1 2]"),
        ("≤ 25", "(-inf 25]"),
        ("Age < 1e3", "(-inf 1000)"),
        (">= 3 and < 5", "[3 5)"),
        ("-5 - -1", "[-5 -1]"),
        ("18 to <25", "[18 25)"),
        ("65+", "[65 inf)"),
        ("over 1,000,000", "(1e+06 inf)"),
        ("< 1 year", None),
        ("rent", None),
    ],
)
def test_spellings_of_a_band(text, written):
    found = interval_in(text, "Age", None)
    shown = found and f"{'[('[found[1]]}{found[0]:g} {found[2]:g}{')]'[found[3]]}"
    assert shown == written


def test_columns_for_the_least_and_the_most(imported, caplog):
    model = imported("Input,Min,Max,Points\nx,,10,1\nx,10,20,2\nx,21,,3\n")
    np.testing.assert_equal(model.predict({"x": [9, 10, 20, 20.5, 21]}), [1, 2, 2, math.nan, 3])
    assert "x = 10 is one band's most" in caplog.text
    assert "line 4: there is a gap below this band, so a row with x = 20.5" in caplog.text


def test_a_row_outside_every_band_gets_no_answer(imported):
    model = imported("Input,Band,Points\nx,-9,7\nx,0-5,1\nx,> 5,2\nt,a,10\nt,b,20\n")
    rows = {"x": [-9, -1, None, 3, 3, 9], "t": ["a", "a", "a", "c", None, "b"]}
    np.testing.assert_equal(model.predict(rows), [17, *[math.nan] * 4, 22])


@pytest.mark.parametrize(
    ("bands", "message"),
    [
        ("x,<= 5,1\nx,5-9,2", r"line 3: this band overlaps that of line 2.*x = 5"),
        ("x,a,1\nx,a;b,2", r'line 3: x = "a" is in this band and in that of line 2'),
        ("x,<= 5,1\nx,about 9,2", r'line 3: "about 9" cannot be read as a band'),
        ("Base points,,\nx,a,1", "line 2: the base has no points"),
        ('x,"0,5",1', "one number or two"),
        ("x,9-5,1", "ends before it begins"),
        ("x,<= 5,1\nx,> 5,", "line 3: this row has no points"),
        ('x,"< 1,000",1', "give --decimal"),
        ("x,['a' ... 'z'],1", "cut short"),
    ],
)
def test_faults_are_reported_with_their_place(imported, bands, message):
    with pytest.raises(RulekitError, match=message):
        imported(f"Input,Band,Points\n{bands}\n")


def test_a_scale_makes_it_a_scorecard(imported):
    model = imported(CARD, scale=(412, 1, 25), classes=["good", "bad"], target="Status")
    assert model.predict_proba(ROWS)[[1, 2], 1] == pytest.approx([1 / 3, 1 / 2])
    assert model.predict(ROWS).tolist() == ["bad", "good", "bad", "good", "good"]
    assert rulekit.parse(model.to_text()).card().height == 7


@pytest.mark.parametrize("points", [False, True])
def test_refit_finds_the_scale(imported, examples, points):
    loans = pd.read_csv(examples / "loans.csv")
    bare = imported(CARD)
    card = rulekit.parse(bare.refit(loans, target="Status", points=points, flag="20%").to_text())
    risks = card.predict_proba(loans)[:, card.classes.index("bad")]
    assert risks.mean() == pytest.approx((loans.Status == "bad").mean(), abs=0.01)
    assert 0 < (card.predict(loans) == "bad").mean() <= 0.2
    assert points != (card.values(loans, "points")["points"].to_list() == list(bare.predict(loans)))


def test_cards_of_optbinning_and_scorecardpy_keep_their_points(examples, tmp_path):
    python = os.environ.get("RULEKIT_WRITERS")
    require(python, "RULEKIT_WRITERS names no Python with optbinning and scorecardpy")
    columns = ["Status", "Home", "Income", "Job", "Age", "Assets"]
    rows = pd.read_csv(examples / "loans.csv", usecols=columns, nrows=1500)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    script = Path(__file__).parents[1] / "support" / "card_tools.py"
    subprocess.run([python, "-I", script, "rows.csv"], cwd=tmp_path, check=True)
    theirs = pd.read_csv(tmp_path / "points.csv")
    for name in ("optbinning", "optbinning-detailed", "scorecardpy"):
        special = {"Income": [100], "Assets": [100]} if name != "scorecardpy" else None
        model = rulekit.from_model(tmp_path / f"{name}.csv", special=special)
        np.testing.assert_allclose(model.predict(rows), theirs[name.split("-")[0]], rtol=1e-12)
    with pytest.raises(RulekitError, match="rows had special values"):
        rulekit.from_model(tmp_path / "optbinning-detailed.csv")


def test_cuts_that_optbinning_may_have_rounded_are_not_taken_on_trust(imported):
    text = 'Variable,Bin,Points\nx,"(-inf, {0})",1\nx,"[{0}, inf)",2\nx,Special,0\nx,Missing,0\n'
    for cut, check in (("0.13", None), ("0.00", None), ("0.50", {"x": [0.1, 0.503]})):
        with pytest.raises(RulekitError, match=r"line 2: optbinning .* show_digits"):
            imported(text.format(cut), check=check)
    for cut, options in (
        ("0.13", {"options": ReadOptions(as_is=True)}),
        ("0.15", {"check": {"x": [0.1, 0.2]}}),
        ("0.12650000", {}),
        ("0.50", {}),
    ):
        assert imported(text.format(cut), **options).predict({"x": [0, 1]}).tolist() == [1, 2]
