"""Drift on the model's own bands and sets, and in a card's points."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings

import rulekit
from rulekit.errors import DataError
from rulekit.learners.records.bands import bands_of
from rulekit.table.columns import column_of
from tests.support.programs import cleaned, edge_rows, programs

income, age = pl.col("income"), pl.col("age")


def breaches(found):
    return [item.name for item in found.inputs if item.breach]


def postcodes(codes, seed=0):
    """40 rows of each code. The first 50 are risky."""
    codes = np.repeat(codes, 40)
    is_bad = np.random.default_rng(seed).random(len(codes)) < np.where(codes < 50, 0.6, 0.03)
    return pl.DataFrame({"postcode": [f"P{code}" for code in codes], "y": is_bad})


@pytest.fixture(scope="module")
def card(rows):
    return rulekit.learn(rows(4000, 0), "y", learner="scorecard", ignore=["day"])


@pytest.mark.parametrize("learner", ["stump", "scorecard", "bayes"])
@pytest.mark.parametrize("codes", [range(20), range(35, 200)])
def test_a_shift_among_many_small_categories_is_named(learner, codes):
    learned = rulekit.learn(postcodes(range(200)), "y", learner=learner, nominal=["postcode"])
    model = rulekit.parse(learned.to_text())
    found = model.drift(postcodes(codes, 1))
    assert (breaches(found), found.cause.input) == (["postcode"], "postcode")
    assert found.inputs[0].psi < 0.01 < 0.1 < found.inputs[0].band_psi
    assert "postcode: shifted: postcode " in str(found)
    assert not model.drift(postcodes(range(200), 1).sample(600, seed=0)).breach


@pytest.mark.parametrize("learner", ["cart", "logistic"])
@pytest.mark.parametrize("kind", [pl.Int8, pl.Boolean, pl.String])
def test_a_rare_flag_that_sticks_is_a_breach(learner, kind):
    def table(share, seed):
        flag, x, luck = np.random.default_rng(seed).random((3, 4000))
        y = luck < np.where(flag < share, 0.9, x / 2)
        return pl.DataFrame({"flag": pl.Series(flag < share).cast(kind), "x": x, "y": y})

    model = rulekit.learn(table(0.015, 0), "y", learner=learner)
    assert not model.drift(table(0.015, 1)).breach
    for share in 0, 0.06:
        found = model.drift(table(share, 1))
        assert (breaches(found), found.inputs[0].psi < 0.1) == (["flag"], True)


@settings(max_examples=40)
@given(programs(format_2=True))
def test_rows_share_a_band_only_if_no_test_parts_them(program):
    rows = cleaned(program, edge_rows(program))
    for name, bands in bands_of(program).items():
        item, cells = program.named[name], [row[name] for row in rows]
        tests = program.without_later_steps().tests_on([name])
        answers = [tuple(item.passes(test, cell) for test in tests) for cell in cells]
        places = bands.places(column_of(name, item.kind, cells)).tolist()
        assert len(set(zip(places, answers))) == len(set(places)) == len(set(answers))


def test_bands_name_no_value_that_is_not_tested():
    model = rulekit.parse(
        'rulekit 3 input who: text ordered {"Ann Lee", "shop", "bank", "Bo Chan"} output y: {0, 1}'
        'rules { if who in {"shop", "bank"} then 1 else 0 }'
    )
    old, new = ({"who": ["shop"] * n + ["Ann Lee", "Bo Chan", "bank"]} for n in (300, 1))
    found = model.drift(new, reference=old)
    assert [band.name for band in found.inputs[0].bands] == [
        'who in {"shop", "bank"}',
        'who not in {"shop", "bank"} or missing',
    ]
    assert not re.search("Ann|Chan", str(found.to_dict()))


def test_an_edit_keeps_the_bands_that_it_does_not_touch(card, rows):
    text = re.sub(r"if age <= \d+", "if age <= 19", card.to_text(), count=1)
    found = rulekit.parse(text).drift(rows(1000, 1))
    assert [item.name for item in found.inputs if item.band_psi is None] == ["age"]
    assert 'own bands of "age"; refit' in str(found) and found.points is None
    with pytest.raises(DataError, match="damaged"):
        rulekit.parse(card.to_text().replace(" bands: [", " bands: [1, ")).drift(rows(100, 1))


def test_a_file_without_bands_is_still_compared(card, rows):
    text = re.sub(r', bands: \[.*?\], of_bands: "\w+"', "", card.to_text())
    found = rulekit.parse(text).drift(rows(1000, 1).with_columns(age + 20))
    assert (breaches(found), found.inputs[0].band_psi) == (["age"], None)
    assert found.points.inputs[0].inputs == ("age",)
    released = Path(__file__).parents[1] / "corpus/0.2.0/learned-card.rules"
    model = rulekit.load(released)
    gaps = {item.name: [None] * 200 for item in model.program.inputs}
    assert model.drift(gaps).breach


@pytest.mark.parametrize("kind", ["plain", "policy", "interactions", "weight", "count", "refit"])
def test_the_inputs_shifts_add_up_to_that_of_the_mean_points(card, rows, kind):
    old, new = rows(3000, 0).drop("day"), rows(2000, 1).filter(age < 50)
    old, new = (
        t.with_columns(w=pl.when(pl.col("y") == "bad").then(1).otherwise(3)) for t in (old, new)
    )
    weighing = {kind: "w"} if kind in ("weight", "count") else {}
    policy = """rulekit 3 input age: number output y: {"bad", "good"} event "bad"
        rules { if age < 25 then "bad" else "good" }"""
    more = {"policy": {"under": rulekit.parse(policy)}, "interactions": {"interactions": 3}}
    asked = (weighing or {"ignore": ["w"]}) | more.get(kind, {})
    model = (
        card.refit(old)
        if kind == "refit"
        else rulekit.learn(old, "y", learner="scorecard", **asked)
    )
    was, now = (
        np.average(model.values(t, "points")["points"], weights=t["w"] if weighing else None)
        for t in (old, new)
    )
    for reference in None, old:
        found = model.drift(new, reference=reference, **weighing)
        points = found.points
        assert (points.expected, points.observed) == pytest.approx((was, now), abs=1e-3)
        assert sum(line.shift for line in points.inputs) == pytest.approx(now - was, abs=1e-3)
        assert "age" in points.inputs[0].inputs and "Mean points moved by -" in str(found)
        assert (
            max(i.band_psi for i in model.drift(old, reference=reference, **weighing).inputs) < 1e-3
        )


def test_a_reference_table_keeps_special_codes_out_of_the_range():
    model = rulekit.parse(
        "rulekit 3 input x: number special {-9} output y: {0, 1} rules { if x < 50 then 1 else 0 }"
    )
    old, new = ({"x": [*range(100)] * 5 + [-9] * n} for n in (20, 300))
    (found,) = model.drift(new, reference=old).inputs
    assert "the code -9 in 37.5%" in found.findings[0]
    assert [band.observed for band in found.bands] == [250 / 800, 550 / 800]


def test_ordered_text_is_compared_and_grouped_in_its_order():
    order = ["none", "low", "fair", "high"]
    model = rulekit.parse(
        'rulekit 3 input x: text ordered {"none", "low", "fair", "high"} output y: {0, 1}'
        'rules { if x == "high" then 1 else 0 }'
    )
    old, new = (
        {"x": np.repeat(order, sizes)} for sizes in ([200, 300, 99, 99], [99, 99, 250, 252])
    )
    found = model.drift(new, reference=old, by="x")
    assert [group.name for group in found.groups] == order
    assert [b.name.strip('"') for b in found.inputs[0].bins] == order
    assert '"fair" or higher in 71.7% of the rows, against 28.4%' in str(found)


@pytest.mark.parametrize(
    "periods",
    [
        ["2025-8", "2025-9", "2025-10", "2026-1"],
        ["Q4 2025", "Q1 2026", "Q2 2026"],
        ["Nov 2025", "December 2025", "Jan 2026", "Feb 2026"],
        ["week 2", "week 10", "week x"],
    ],
)
def test_periods_of_text_are_in_the_order_of_time(card, rows, periods):
    table = rows(120, 1).with_columns(period=np.resize(periods[::-1], 120))
    assert [group.name for group in card.drift(table, by="period").groups] == periods
