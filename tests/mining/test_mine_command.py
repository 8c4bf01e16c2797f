"""Reading baskets, and what `rulekit mine` prints and writes."""

import gzip
import inspect
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rulekit
from rulekit.errors import DataError, RulekitError, SettingError
from rulekit.language.spelling import name_text
from rulekit.mining.query import mine

BASKETS = [["tea", "milk, whole"], ["tea", "milk, whole", "jam"], ["jam"], ["jam", "bread"]] * 20
PAIRS = [(order, item) for order, basket in enumerate(BASKETS) for item in basket]
FLAGS = pd.DataFrame([dict.fromkeys(basket, 1) for basket in BASKETS]).fillna(0).astype(int)
QUANTITIES = FLAGS.mul(np.arange(len(FLAGS)) % 7 + 1, axis=0)


def lines(rows, separator=",", end="\n"):
    return "".join(separator.join(f'"{cell}"' for cell in row) + end for row in rows)


SAVED = {
    "plain.csv": lines(BASKETS),
    "windows.csv": "\ufeff" + lines(BASKETS, ";", "\r\n") + "\r\n",
    "excel.csv": "sep=;\n" + lines(BASKETS, ";") + ";;\n  \n",
    "tabs.txt": lines(BASKETS, "\t"),
    "padded.csv": lines([[*basket, "", ""][:3] for basket in BASKETS]),
    "repeats.csv": lines([[*basket, f" {basket[0]} "] for basket in BASKETS], ", "),
    "long.csv": lines([("order", "item"), *PAIRS[::-1]]),
    "headless.csv": lines(PAIRS),
    "flags.csv": FLAGS.to_csv(index=False),
    "ids.csv": FLAGS.to_csv(index_label="order"),
    "index.csv": FLAGS.to_csv(),
    "words.csv": FLAGS.replace({0: "No", 1: "yes"}).rename("r{}".format).to_csv(index_label="id"),
    "crosses.csv": FLAGS.replace({0: "", 1: "x"}).to_csv(index=False),
    "quantities.csv": QUANTITIES.to_csv(index=False),
    "blanks.csv": QUANTITIES.replace(0, np.nan).to_csv(index_label="order", sep=";"),
    "titled_long.csv": "Sales of March,\n,\n" + lines([("order", "item"), *PAIRS]),
    "titled.csv": "Sales of March\n\n" + FLAGS.to_csv(index_label="order"),
    "packed.csv.gz": lines(BASKETS),
}


def every_rule(data, **more):
    return list(mine(data, baskets=True, top=None, filters=False, **more))


@pytest.mark.parametrize("name", SAVED)
def test_baskets_give_the_same_rules_however_they_are_saved(name, tmp_path):
    content = SAVED[name].encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    assert every_rule(tmp_path / name) == every_rule(BASKETS) != []


@pytest.mark.parametrize("joined", [",".join, "; ".join, "|".join, str])
@pytest.mark.parametrize("header", [[], [("order", "items")]])
def test_a_cell_may_list_the_items(joined, header, tmp_path):
    baskets = [["tea", "milk"], ["tea", "milk", "jam"], ["jam"], ["jam", "bread"]] * 20
    (tmp_path / "t.csv").write_text(lines([*header, *enumerate(map(joined, baskets))]))
    assert every_rule(tmp_path / "t.csv") == every_rule(baskets)
    (tmp_path / "t.csv").write_text(lines((joined(b), n) for n, b in enumerate(baskets)))
    assert every_rule(tmp_path / "t.csv") == every_rule(baskets)


def test_several_columns_make_a_basket(cli):
    long = pd.DataFrame([(n % 9, n // 9, i) for n, i in PAIRS], columns=["who", "day", "item"])
    long.to_csv("long.csv", index=False)
    options = ["--no-filters", "--top", "all", "--json", "--basket", "who", "--basket", "day"]
    found = cli("mine", "long.csv", "--item", "item", *options)
    assert json.loads(found.stdout)["rules"] == every_rule(BASKETS)
    wide = pd.get_dummies(long, prefix="", prefix_sep="").assign(price=2.5)
    assert every_rule(wide, basket=["who", "day"], ignore="price") == every_rule(BASKETS)


def test_a_table_of_flags_with_its_header_named_or_through_a_pipe(cli):
    options = ["--baskets", "--no-filters", "--top", "all", "--json", "--header-line", 1]
    found = cli("mine", "-", *options, input=SAVED["ids.csv"])
    assert json.loads(found.stdout)["rules"] == every_rule(BASKETS)


def test_an_id_with_gaps_is_no_item(caplog):
    ids = FLAGS.assign(order=[None] * 5 + list(range(75)))[["order", *FLAGS]]
    assert every_rule(ids) == every_rule(BASKETS[5:])
    assert "left out 5 rows with no basket" in caplog.text


def test_items_may_have_the_numbers_of_baskets(tmp_path):
    wide = QUANTITIES.set_axis(range(21, 25), axis=1)
    wide.mask(wide == 0).astype("Int64").to_csv(path := tmp_path / "t.csv", index_label="receipt")
    assert list(every_rule(path)) == list(every_rule(wide.rename(columns=str))) != []


def test_a_long_table_of_numbers_is_not_taken_for_quantities():
    long = {"order": np.arange(90) // 3, "product": np.arange(90) % 40, "discount": [0, 0, 5] * 30}
    with pytest.raises(DataError, match="--basket COL --item COL"):
        every_rule(long)


@pytest.mark.parametrize("wrong", [object(), [["a"]], {"a": [1]}, 1.5j, np.ones((2, 2, 2))])
@pytest.mark.parametrize("more", [{}, {"target": "tea"}, {"baskets": True}], ids=str)
def test_an_argument_of_the_wrong_type_gets_our_error(wrong, more):
    for name in inspect.signature(mine).parameters:
        with pytest.raises(RulekitError):
            mine(**{"data": FLAGS, **more, name: wrong})


@pytest.mark.parametrize("holder", [list, tuple, set])
def test_items_are_told_apart_whatever_they_are(holder, monkeypatch):
    monkeypatch.setattr("rulekit.mining.baskets._CHUNK", 7)
    alike = ["x" * at + "y" + "x" * (size - at) for size in (6, 7, 8, 32) for at in range(size + 1)]
    names = [*alike, "x", "x\0", "é", "茶", "a\t\nb", "\ud800", 7, 2.5]
    baskets = [holder(["tea", name, None]) for n, name in enumerate(names) for _ in range(n + 1)]
    rows = {rule["condition"]: rule["rows"] for rule in every_rule([[], *baskets], max_tests=1)}
    expected = {f"{name_text(str(name))} == true": n + 1 for n, name in enumerate(names)}
    assert rows == expected | {"tea == true": len(baskets)}


@pytest.mark.parametrize("wrong", ["tea", None, 3, ["tea", ["milk"]], [{}]], ids=str)
def test_a_basket_must_be_a_list_of_items(wrong):
    with pytest.raises(DataError, match="give each basket as a list of items"):
        every_rule([*BASKETS, wrong, ["tea"]])


def test_baskets_in_frames():
    long, expected = pd.DataFrame(PAIRS, columns=["order", "item"]), every_rule(BASKETS)
    assert every_rule(long) == every_rule(FLAGS) == every_rule(FLAGS == 1) == expected
    assert every_rule(long.assign(price=1.5), basket="order", item="item") == expected
    assert every_rule(pd.Series(BASKETS)) == every_rule(pl.Series(BASKETS)) == expected


@pytest.mark.parametrize(
    ("target", "more"),
    [("Status", {}), ("Amount", {}), ("Home", {}), ("Home", {"positive": "parents"})],
)
def test_saved_segments_score_as_they_count(examples, tmp_path, target, more):
    path = examples / "loans.csv"
    found = mine(path, target, top=6, **more)
    found.save(tmp_path / "s.rules")
    model = rulekit.load(tmp_path / "s.rules")
    written = {line.strip()[3:].partition(" then")[0] for line in model.to_text().splitlines()}
    assert len(written & set(found.to_frame()["condition"])) == model.program.n_rules - 1 > 1
    refitted = model.refit(path)
    np.testing.assert_array_equal(refitted.program.result.counts, model.program.result.counts)


def test_a_saved_segment_stands_out_in_the_rows_that_it_flags(examples):
    found = mine(examples / "loans.csv", "Status")
    program = found.to_program()
    counts = program.result.counts
    rates = counts[:, program.event] / counts.sum(axis=1)
    usual = counts[:, program.event].sum() / counts.sum()
    assert 2 < len(rates) < len(found)
    assert rates[:-1].min() > usual > rates[-1]


def test_segments_export_and_serve_as_a_policy(cli, examples):
    path = examples / "loans.csv"
    assert cli("mine", path, "--target", "Status", "--top", 3, "-o", "s.rules").exit_code == 0
    assert cli("check", "s.rules").exit_code == 0
    assert cli("verify", "s.rules", "--on", "python").exit_code == 0
    policy = rulekit.load("s.rules").program.result.rules[:-1]
    learned = rulekit.learn(path, "Status", learner="1r", under="s.rules").program.result.rules
    assert [rule[:2] for rule in learned[: len(policy)]] == [rule[:2] for rule in policy]


def test_an_item_can_be_the_target(tmp_path):
    found = mine(BASKETS, "tea", baskets=True)
    assert found.to_frame()[:, :3].rows() == [("`milk, whole` == true", "tea == true", 40)]
    found.save(tmp_path / "s.rules")
    assert list(rulekit.load(tmp_path / "s.rules").predict(FLAGS == 1)) == list(FLAGS["tea"] == 1)


def test_items_that_are_numbers_can_be_named_as_numbers():
    baskets = [[1, 2], [1, 2], [3, 4]] * 30
    found = mine(baskets, baskets=True, include=[1], exclude=[3])
    assert list(found) == list(mine(baskets, baskets=True, include="1", exclude="3")) != []


def test_a_budget_must_be_a_number():
    with pytest.raises(SettingError, match="--budget cannot be None"):
        mine(BASKETS, baskets=True, budget=None)


def test_text_json_and_table_files_agree(cli, examples):
    path = examples / "penguins.csv"
    found = mine(path, top=5)
    assert len(found) == 5
    assert cli("mine", path, "--top", 5).stdout == f"{found}\n"
    assert json.loads(cli("mine", path, "--top", 5, "--json").stdout)["rules"] == list(found)
    for name, read in (("r.csv", pl.read_csv), ("r.parquet", pl.read_parquet)):
        assert cli("mine", path, "--top", 5, "-o", name).exit_code == 0
        assert read(name).equals(found.to_frame())


def test_finding_nothing_is_no_error(cli, examples):
    result = cli("mine", examples / "golf.csv", "--target", "play", "-o", "s.rules")
    assert (result.exit_code, rulekit.load("s.rules").program.n_rules) == (0, 1)
    assert "0 segments in 14 rows" in result.stderr
    assert mine(examples / "golf.csv").to_frame().shape == (0, 8)


def test_stopping_early_is_undecided(cli, examples):
    assert cli("mine", examples / "loans.csv", "--budget", 0.001).exit_code == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("t.csv --top 0", "1 or more"),
        ("t.csv --top many", "or all"),
        ("t.csv --max-tests 11", "from 1 to 10"),
        ("t.csv --min-support 5", "10% or 0.1"),
        ("t.csv --include colur", 'did you mean "colour"'),
        ("t.csv --include colour --exclude colour", "both"),
        ("t.csv --target colour --exclude colour", "what --target looks for"),
        ("t.csv --target colur", 'did you mean "colour"'),
        ("t.csv --target colour --positive pink", "pink"),
        ("t.csv --target size --min-confidence 0.5", "no confidence"),
        ("t.csv --target size --positive up", "high or low"),
        ("t.csv --target same", "same in every row"),
        ("t.csv -o r.rules", "give --target"),
        ("t.csv -o r.sqlite", "cannot write this format"),
        ("t.csv -o t.csv", "would replace it"),
        ("t.csv --baskets", "--basket COL --item COL"),
        ("t.csv --basket colour", "--basket COL --item COL"),
        ("t.csv --item colour", "go together"),
        ("b.csv --baskets --target tee", 'did you mean "tea"'),
        ("b.csv", "--baskets"),
        ("spaces.csv --baskets", "--separator"),
        ("quote.csv --baskets", "check the quotes"),
        ("inches.csv --baskets", "spans lines"),
        ("empty.csv --baskets", "has no baskets"),
    ],
)
def test_bad_input_gets_a_remedy(cli, arguments, message):
    Path("t.csv").write_text("colour,size,same\nred,1.5,x\nblue,2,x\nred,3,x\n")
    Path("b.csv").write_text(lines(BASKETS))
    Path("spaces.csv").write_text("1 2 3\n2 3\n")
    Path("quote.csv").write_text('tea,milk\n"jam,tea\nmilk\n')
    Path("inches.csv").write_text('tea,milk\n"jam,tea\nnail 5"\n')
    Path("empty.csv").write_text("\n")
    result = cli("mine", *arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr
