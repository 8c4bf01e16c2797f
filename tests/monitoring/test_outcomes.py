"""Drift in the outcomes, and by a named text."""

import json
import re

import numpy as np
import polars as pl
import pytest

import rulekit

y = pl.col("y")


@pytest.fixture(scope="module")
def card(rows):
    asked = {"learner": "scorecard", "grades": "low=10%,fair=40%,high", "validate": True}
    return rulekit.parse(rulekit.learn(rows(4000, 0), "y", ignore=["day"], **asked).to_text())


def relabelled(table, share, label):
    chosen = np.random.default_rng(0).random(len(table)) < share
    return table.with_columns(y=pl.when(pl.Series(chosen)).then(label).otherwise(y))


@pytest.mark.parametrize("label", ["bad", "good"])
def test_an_event_rate_far_from_the_predicted_one_is_a_breach(model, rows, label):
    table = relabelled(rows(2000, 1), 0.5, pl.lit(label))
    found = model.drift(table)
    assert found.outcomes.rate_breach and found.all_breaches() == ["the event rate"]
    assert found.breach and not model.drift(table[:6]).breach


def test_a_clear_fall_in_auc_is_a_breach(card, rows, cli):
    table = relabelled(rows(2000, 1), 0.5, y.shuffle(0))
    card.save("m.rules")
    table.write_csv("t.csv")
    result = cli("drift", "m.rules", "t.csv", "--json")
    outcomes = json.loads(result.stdout)["outcomes"]
    assert (result.exit_code, outcomes["auc_breach"], outcomes["rate_breach"]) == (1, True, False)
    assert "Breach: AUC\n" in str(card.drift(table)) and not card.drift(table[:30]).breach
    # Release 0.2.0 recorded no interval.
    without = rulekit.parse(re.sub(r"auc_interval: \[.*?\],", "", card.to_text()))
    assert without.drift(table).outcomes.auc_breach


def test_labels_alone_are_no_predicted_rate(models, rows):
    edit = 'rules {\n  if age < 30 then "bad"\n'
    edited = rulekit.parse(models["grades"].to_text().replace("rules {\n", edit))
    assert not edited.drift(rows(2000, 1)).breach
    assert edited.drift(relabelled(rows(2000, 1), 0.5, pl.lit("bad"))).outcomes.rate_breach
    model = rulekit.parse(
        'rulekit 3 input age: number output y: {"bad", "good"} event "bad"'
        'rules { if age < 19 then "bad" else "good" }'
    )
    assert not model.drift(rows(2000, 1), reference=rows(2000, 2)).breach


@pytest.mark.parametrize("by", [None, "grade", "weight"])
def test_like_samples_with_outcomes_seldom_breach(card, rows, by):
    population, random, n_false = rows(30_000, 2).drop("day"), np.random.default_rng(0), 0
    for size in np.geomspace(50, 3000, 100).astype(int):
        sample = population[random.choice(len(population), size, replace=False)]
        if by == "weight":
            sample = sample.filter((y == "bad") | (random.random(size) < 0.2))
            found = card.drift(sample.with_columns(w=1 + 4 * (y == "good")), weight="w")
        else:
            found = card.drift(sample, by=by)
        assert found.outcomes.rows == len(sample)
        n_false += found.breach
    assert n_false <= 5


def test_by_grade_judges_each_grades_event_rate(card, rows):
    table = rows(4000, 1)
    grades = card.values(table, "grade")["grade"]
    found = card.drift(table, by="grade")
    assert not found.breach
    assert [(group.name, group.rows) for group in found.groups] == [
        (name, (grades == name).sum()) for name in ("low", "fair", "high")
    ]
    worse = table.with_columns(
        relabelled(table, 0.1 * (grades == "low").to_numpy(), pl.lit("bad"))["y"]
    )
    found = card.drift(worse, by="grade")
    assert [group.outcomes.rate_breach for group in found.groups] == [True, False, False]
    assert "In low, the event rate is " in str(found)


def test_a_named_text_may_read_an_input_that_the_model_does_not(card, rows, tmp_path):
    text = card.to_text().replace("output ", "input shop: text\noutput ", 1)
    step = 'rules desk: text { if shop == "a" then "north"  else missing }\nscorecard points'
    model = rulekit.parse(text.replace("scorecard points", step))
    rows(300, 1).with_columns(shop=np.resize(["a", "b", "c"], 300)).write_csv(tmp_path / "t.csv")
    found = model.drift(tmp_path / "t.csv", by="desk")
    assert [(g.name, g.rows) for g in found.groups] == [("north", 100), ("(missing)", 200)]


def test_a_grade_has_the_share_that_the_reference_gave_it(card, rows):
    def shares(found, name):
        return {group.name: getattr(group, name) for group in found.groups}

    usual, new = shares(card.drift(rows(4000, 0), by="grade"), "share"), rows(900, 1)
    found, regraded = card.drift(new, by="grade"), card.refit(grades="low=5%,fair=40%,high")
    assert shares(found, "expected_share") == pytest.approx(usual) != shares(found, "share")
    assert "(expected)" in str(found).split("By grade")[1]
    stale = regraded.drift(new, by="grade")
    assert set(shares(stale, "expected_share").values()) == {None} and "refit it" in str(stale)
    found = regraded.drift(new, by="grade", reference=new)
    assert shares(found, "expected_share") == shares(found, "share")


def test_rows_of_a_new_class_are_left_out_of_the_outcomes(card, rows):
    table = relabelled(rows(900, 1), 0.1, pl.lit("pending"))
    n_new, found = len(table.filter(y="pending")), card.drift(table)
    assert (found.rows, found.outcomes.rows) == (900, 900 - n_new)
    assert f"leave out {n_new} rows" in card.report(table, reference=rows(900, 2))
