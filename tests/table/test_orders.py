"""Finding and declaring special codes and orders, marks for one column, and screening."""

import json
import logging

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rulekit
from rulekit.errors import SettingError
from rulekit.estimators import CARTClassifier
from rulekit.table.orders import band_order, obvious_codes
from rulekit.table.reading import read_training

RANDOM = np.random.default_rng(0)
COUNTS, AMOUNTS = RANDOM.integers(0, 25, 900), RANDOM.lognormal(7, 0.1, 900).round()


def beside(values, *codes, times=60):
    return np.concatenate([values, np.repeat(codes, times)]).astype(float)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (beside(COUNTS, -9, -8, -7), (-9, -8, -7)),
        (beside(COUNTS % 2 + 1, -9999, -8888), (-9999, -8888)),
        (beside(COUNTS, 96, 98, -9), (-9, 96, 98)),
        (beside(AMOUNTS, 99999999, times=4), (99999999,)),
        (beside(AMOUNTS, -1), (-1,)),
        (beside(COUNTS, -1, times=400), (-1,)),
        (beside(-AMOUNTS, 365243), (365243,)),
        (beside(COUNTS - 12, -999, np.nan, np.inf), (-999,)),
        (beside(AMOUNTS, 0, times=500), ()),  # mostly nothing
        (np.minimum(AMOUNTS, 999), ()),  # a cap
        (beside(COUNTS * 2000, 99999), ()),
        (beside(COUNTS, 5000, times=1), ()),  # an outlier
        (COUNTS % 3 - 1.0, ()),
        (COUNTS % 2 * 2 - 1.0, ()),
        (COUNTS - 3.0, ()),  # degrees
        (COUNTS * 5 - 5.0, ()),
        (beside([], -9, -3, 3, 9), ()),
        (beside([], 1, 10, 100, 1000), ()),
        (beside([], -9), ()),
        (beside([], np.nan), ()),
    ],
)
def test_only_obvious_codes_are_found(values, codes):
    assert obvious_codes(values) == codes


@pytest.mark.parametrize(
    "bands",
    [
        "745-749|750-754|755-759",
        "< 1 year|1 year|7 years|10+ years",
        "<0|0<=X<200|>=200",
        "... < 100 DM|100 <= ... < 500 DM|... >= 1000 DM",
        "Under 18|18 to 25|26 to 64|65 and over",
        "Less than $5,000|$5,000 - $9,999|$10k-$20k|More than $20k",
        "(-inf, -0.5]|(-0.5, 10.0]|(10.0, 200]",
        "6 months|12 months|120 months",
        "0-5%|5-10%|10%+",
    ],
)
def test_bands_of_a_number_are_put_in_order(bands):
    assert band_order(sorted([*bands.split("|"), "unknown"])) == tuple(bands.split("|"))


@pytest.mark.parametrize(
    "values",
    [
        "A11|A12|A13",
        "01|02|03",
        "2019-01|2019-02|2019-03",
        "1-5|3-8|9-12",
        "6 months|1 year|2 years",
        "1a|2a|3a",
        "1-2|3-4|5-6|red|green|blue",
    ],
)
def test_other_text_has_no_order(values):
    assert band_order(values.split("|")) == ()


def test_ordered_categoricals_and_enums_keep_their_order():
    sizes, y = ["S", "M", "L"], [0, 1, 1]
    frame = pd.DataFrame({"size": pd.Categorical(sizes, sizes, ordered=True), "y": y})
    enum = pl.DataFrame({"size": pl.Series(sizes, dtype=pl.Enum(sizes)), "y": y})
    for rows in frame, enum:
        assert read_training(rows, "y").inputs[0].order == tuple(sizes)
    frame["size"] = frame["size"].cat.as_unordered()
    assert read_training(frame, "y").inputs[0].order == ()


@pytest.fixture
def loans(tmp_path):
    random, n = np.random.default_rng(1), 600
    amount, months = random.normal(1000, 200, n).round(), random.integers(-1, 30, n)
    is_bad = (amount - 1000) / 150 + random.logistic(size=n) > 1
    columns = {
        "id": [f"c{i}" for i in range(n)],
        "amount": amount,
        "price": (amount + random.normal(0, 100, n)).round(),
        "months": months,
        "change": random.integers(-1, 2, n),
        "late": np.where(random.random(n) < 0.1, -9, random.integers(0, 6, n)),
        "size": random.choice(["S", "M, or so", "L", "other"], n),
        "fees": np.where(random.random(n) < 0.95, is_bad, ~is_bad) * random.integers(1, 90, n),
        "bad": is_bad,
    }
    pl.DataFrame(columns).write_csv(tmp_path / "loans.csv")
    return pl.DataFrame(columns)


LEARN = (
    "learn",
    "loans.csv",
    "--target",
    "bad",
    "--learner",
    "stump",
    "--no-validate",
    "-o",
    "m.rules",
)


def inputs(cli, *options):
    result = cli(*LEARN, *options)
    assert result.exit_code == 0, result.stderr
    return {item.name: item for item in rulekit.load("m.rules").program.inputs}


def test_options_declare_codes_and_orders_and_choose_the_inputs(cli, loans):
    assert inputs(cli)["late"].special == (-9,)
    given = (
        "--special",
        "late=none",
        "--special",
        "months=-1,29",
        "--ordered",
        'size=S,"M, or so",L',
    )
    found = inputs(cli, *given)
    assert (found["late"].special, found["months"].special) == ((), (-1, 29))
    assert found["size"].order == ("S", "M, or so", "L")
    assert list(inputs(cli, "--only", "size", "--only", "amount")) == ["amount", "size"]
    fitted = CARTClassifier(special={1: [-1]}, only=[1]).fit(
        loans["amount", "months"].to_numpy(), loans["bad"].to_numpy()
    )
    assert [item.special for item in fitted.model_.program.inputs] == [(-1,)]


@pytest.mark.parametrize("engine", ["memory", "duckdb"])
def test_a_mark_for_one_column_leaves_the_others(cli, loans, engine):
    found = inputs(cli, "--missing", "months=-1", "--missing", "size=other", "--engine", engine)
    assert {n: i.missing for n, i in found.items() if i.missing} == {
        "months": (-1,),
        "size": ("other",),
    }
    table = read_training(loans, "bad", options=rulekit.ReadOptions(missing=["months=-1"])).table
    assert [c.name for c in table.columns if c.gaps().any()] == ["months"]


@pytest.mark.parametrize(
    ("option", "text", "says"),
    [
        ("--missing", "monts=-1", 'did you mean "months"'),
        ("--special", "months=never", "which is no number"),
        ("--special", "size=other", "holds categories"),
        ("--special", "bad=1", "which is not an input"),
        ("--special", "months", "write it as in"),
        ("--ordered", "size=s,L", 'did you mean "S"'),
        ("--ordered", "size=S,L,S", "each of them once"),
        ("--ordered", "months=1,2", "is for text"),
        ("--only", "amont", 'did you mean "amount"'),
    ],
)
def test_a_wrong_option_is_explained(cli, loans, option, text, says):
    result = cli(*LEARN, option, text)
    assert result.exit_code == 2 and says in result.stderr


def test_screening_says_why_a_column_is_not_used(cli, loans):
    printed = cli(*LEARN, "--ignore", "fees").stderr
    assert "no: repeats amount" in printed and "--special late=none" in printed
    found = json.loads(cli(*LEARN, "--ignore", "fees", "--json").stdout)["screening"]["columns"]
    reasons = {column["name"]: column["why_not"] for column in found}
    assert reasons["amount"] is None and reasons["change"] == "weak"
    assert reasons["id"] == "an identifier"
    in_python = rulekit.load("m.rules").screen(loans.drop("fees")).to_dict()["columns"]
    assert [column | {"guessed": 0} for column in in_python] == [c | {"guessed": 0} for c in found]


def test_the_information_value_is_the_usual_one_and_counts_stand_for_rows():
    rows = {
        "x": [1, 1, 2, 2, -999, -999],
        "y": [0, 1] * 3,
        "n": [5000, 500, 3000, 1000, 2000, 2500],
    }
    model = rulekit.learn(rows, "y", count="n", learner="stump")
    good, bad = np.array([[0.5, 0.3, 0.2], [0.125, 0.25, 0.625]])
    (column,) = model.screen(rows, count="n").columns
    assert column.information_value == pytest.approx((bad - good) @ np.log(bad / good), rel=0.005)
    assert column.codes == [-999]


def test_a_near_leak_is_pointed_out(loans, caplog):
    with caplog.at_level(logging.WARNING):
        rulekit.learn(loans, "bad", learner="stump")
    (warning,) = [message for message in caplog.messages if "leak" in message]
    assert '"fees"' in warning and "amount" not in warning


def test_drift_counts_each_code_apart_from_the_range(loans):
    def findings(late):
        (found,) = model.drift(rows.with_columns(late=late)).inputs
        return " ".join(found.findings)

    rows = loans.select("late", bad=pl.col("late").is_in([-9, 5]))
    model = rulekit.parse(rulekit.learn(rows, "bad", learner="cart").to_text())
    assert model.program.profile.inputs["late"].edges[0] == 0
    assert findings(pl.col("late")) == ""
    assert "the code -9 in" in findings(pl.col("late").replace([0, 1], -9))
    assert "-8 looks like a code" in findings(pl.col("late").replace(-9, -8))


def test_a_code_cannot_be_missing_too(loans):
    with pytest.raises(SettingError, match="both missing and a special code"):
        read_training(loans, "bad", special={"late": -9}, options=rulekit.ReadOptions(missing=[-9]))
