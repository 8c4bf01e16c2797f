"""Figures by a named text, findings on groups, and the swap set."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import stats

import rulekit
from tests.support.strategies import STRATEGY, applicants


def wilson(hits):
    return tuple(stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson"))


def findings(text, rows, by):
    return " ".join(f.text for f in rulekit.parse(text).evaluate(rows, by=by).findings)


@pytest.mark.parametrize("name", ["grade", "decision"])
def test_each_values_figures_are_those_of_its_rows(name):
    model, rows = rulekit.parse(STRATEGY), applicants().with_columns(grade=pl.lit("theirs"))
    values, risks = model.values(rows, name)[name].to_numpy(), model.predict_proba(rows)[:, 1]
    result, is_bad = model.evaluate(rows, by=name), (rows["y"] == "bad").to_numpy()
    assert [group.name for group in result.groups] == list(model.program.words(name))
    for group in result.groups:
        own = values == group.name
        test = stats.binomtest(is_bad[own].sum(), own.sum(), risks[own].mean(), "greater")
        expected = own.mean(), risks[own].mean(), is_bad[own].mean(), test.pvalue
        assert (group.share, group.predicted, group.event_rate, group.p_value) == pytest.approx(
            expected
        )
        assert group.event_rate_interval == pytest.approx(wilson(is_bad[own]))
    assert not any(finding.is_warning for finding in result.findings)


def test_a_grade_that_is_riskier_than_its_neighbour_is_named(cli):
    model, rows = rulekit.parse(STRATEGY), applicants()
    is_hit = (pl.col("x") < -0.7) & (pl.int_range(pl.len()) % 4 == 0)
    rows.with_columns(y=pl.when(is_hit).then(pl.lit("bad")).otherwise("y")).write_csv("t.csv")
    model.save("a.rules")
    text = " ".join(cli("evaluate", "a.rules", "t.csv", "--by", "grade").stdout.split())
    assert "too high for chance in A (" in text
    assert "out of order: A is above B (" in text
    found = json.loads(cli("evaluate", "a.rules", "t.csv", "--by", "grade", "--json").stdout)
    assert [group["is_too_high"] for group in found["groups"]] == [True, False, False, False]


def test_a_crowded_grade_and_an_empty_one_are_shown():
    text = STRATEGY.replace("risk < 0.15", "risk < 0.999")
    assert "are in B" in findings(text, applicants(), "grade")
    assert rulekit.parse(text).evaluate(applicants(), by="grade").groups[2].rows == 0


def test_true_risks_seldom_draw_a_warning_with_or_without_weights():
    model, alarms = rulekit.parse(STRATEGY), np.zeros(2)
    for seed, kept in enumerate([1, 5] * 30):
        rows = applicants(1500, seed).with_columns(w=pl.when(y="bad").then(1).otherwise(kept))
        rows = rows.filter((pl.col("y") == "bad") | (pl.int_range(pl.len()) % kept == 0))
        grades, groups = (model.evaluate(rows, by=by, weight="w") for by in ("grade", "region"))
        alarms += any(g.is_too_high for g in grades.groups), bool(groups.findings)
    assert alarms.max() <= 7


@pytest.mark.parametrize(
    "result",
    [
        'output y: {"good", "bad"}\nrules { else "good" }',
        'output y: {"accept", "refer", "no"}\nrules { if x > 1 then "no" else "accept" }',
    ],
)
def test_a_file_that_gives_no_risk_has_no_auc_and_its_grades_have_rates(result):
    grade = 'rules grade: text { if x > 1 then "C" if x > 0 then "A" else "B" }'
    found = rulekit.parse(f"rulekit 3\ninput x: number\n{result}\n{grade}").evaluate(
        applicants(), by="grade"
    )
    assert (found.quality.auc, found.quality.gini, found.quality.auc_interval) == (None,) * 3
    assert "there is no AUC" in str(found)
    riskiest = applicants().filter(pl.col("x") > 1)["y"] == "bad"
    assert found.groups[0].event_rate == pytest.approx(riskiest.mean())
    assert (found.groups[0].predicted, found.groups[0].is_too_high) == (None, False)


def test_a_third_outcome_is_told_how_to_keep_its_risk():
    model = rulekit.parse("""rulekit 3 input x: number output y: {"good", "refer", "bad"}
        rules { if x > 1 then "bad" if x > 0 then "refer" else "good" }""")
    assert "AUC judges the labels alone. To keep a risk" in str(model.evaluate(applicants()))


def test_a_learners_grades_are_judged_on_held_out_rows():
    asked = {"learner": "logistic", "cv": 3, "grades": "A=5%,B=20%,C", "by": "grade"}
    groups = rulekit.evaluate(applicants(), "y", **asked).groups
    assert [group.name for group in groups] == ["A", "B", "C"]
    assert sum(group.rows for group in groups) == 4000
    assert groups[0].event_rate < 0.05 < groups[1].event_rate < 0.2 < groups[2].event_rate
    with pytest.raises(rulekit.errors.SettingError, match="--by grade"):
        rulekit.evaluate(applicants(), "y", **asked | {"by": "region"})


def test_the_impact_ratio_is_to_the_most_favoured_large_group():
    model, x = rulekit.parse(STRATEGY), pl.col("x")
    band = pl.when(x < -2).then(pl.lit("few")).when(x > 0.7).then(pl.lit("old")).otherwise("region")
    rows = applicants().with_columns(band=band, x=x + (pl.col("region") == "south"))
    result, passed = model.evaluate(rows, by="band"), model.predict(rows) == "good"
    favoured = [group.name for group in result.groups if group.is_favoured]
    assert favoured in (["north"], ["west"])
    theirs = passed[(rows["band"] == favoured[0]).to_numpy()]
    for group in (group for group in result.groups if group.name in ("old", "south")):
        own = passed[(rows["band"] == group.name).to_numpy()]
        ratio = stats.contingency.relative_risk(own.sum(), len(own), theirs.sum(), len(theirs))
        found = group.impact_ratio.value, group.impact_ratio.low, group.impact_ratio.high
        assert found == pytest.approx((ratio.relative_risk, *ratio.confidence_interval()), rel=2e-3)
    assert f"impact ratio to {favoured[0]} is under four fifths for old" in str(result)


def test_a_regressors_groups_have_intervals_that_cover():
    model = rulekit.parse("rulekit 1 input x: number output y: number rules { else 0 }")
    errors = np.random.default_rng(0).normal(0, 2, 40_000)
    rows = {"x": errors, "y": errors, "g": [f"g{n % 200}" for n in range(40_000)]}
    ends = np.array([group.rmse_interval for group in model.evaluate(rows, by="g").groups])
    assert 0.9 <= np.mean((ends[:, 0] < 2) & (ends[:, 1] > 2)) <= 0.99


@pytest.mark.parametrize("weight", [None, "w"])
def test_diff_gives_each_move_with_its_event_rate(weight):
    old = rulekit.parse(STRATEGY)
    new = rulekit.parse(STRATEGY.replace("0.15", "0.2").replace("risk >= 0.5", "risk >= 0.4"))
    rows = applicants().with_columns(w=1 + (pl.col("y") == "good") * 9)
    rows = rows.with_columns(y=pl.when(pl.int_range(pl.len()) % 6 > 0).then("y"))
    found = old.diff(new, rows, weight=weight).data.swap_sets
    assert [swaps.name for swaps in found] == ["y", "grade", "decision"]
    weights = rows["w"].to_numpy() if weight else np.ones(len(rows))
    is_known, is_bad = rows["y"].is_not_null().to_numpy(), rows["y"].to_numpy() == "bad"
    for swaps in found:
        was, now = (
            m.predict(rows) if swaps.name == "y" else m.values(rows, swaps.name)[:, 0].to_numpy()
            for m in (old, new)
        )
        assert {(swap.old, swap.new) for swap in swaps.swaps} == set(zip(was, now))
        for swap in swaps.swaps:
            own = (was == swap.old) & (now == swap.new)
            rate = np.average(is_bad[own & is_known], weights=weights[own & is_known])
            expected = own.sum(), np.average(own, weights=weights), rate
            assert (swap.rows, swap.share, swap.event_rate) == pytest.approx(expected)


def test_diff_shows_moves_of_a_grade_alone_and_of_a_renamed_one(cli):
    applicants().drop("y").write_csv("t.csv")
    rulekit.parse(STRATEGY).save("old.rules")
    rulekit.parse(STRATEGY.replace('"B"', '"BB"')).save("new.rules")
    result = cli("diff", "old.rules", "new.rules", "--data", "t.csv")
    assert result.exit_code == 1
    assert "Moves of y" not in result.stdout
    assert ["B", "BB"] in [line.split()[:2] for line in result.stdout.split("\n")]
