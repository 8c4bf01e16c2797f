"""Validation by group and by time."""

import datetime
import json

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics as sk

import rulekit
from rulekit.errors import DataError, SettingError

RULES = """rulekit 2
input x: number
output y: {0, 1} event 1
let risk = sigmoid(x - 1)
rules with probabilities risk {
  if risk >= 0.4 then 1
  else 0
}"""


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    region = random.choice(np.array(["north", "south", "west", None]), 1200)
    x = random.normal(size=1200) + (region == "south")
    y = (random.random(1200) < 1 / (1 + np.exp(1 - 2 * x))).astype(int)
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(n // 10) for n in range(1200)]
    frame = pl.DataFrame({"x": x, "region": list(region), "day": days, "y": y})
    return frame.sample(fraction=1, shuffle=True, seed=0)


def ends(estimate):
    return estimate.value, estimate.low, estimate.high


def wilson(hits):
    test = stats.binomtest(int(hits.sum()), len(hits))
    return hits.mean(), *test.proportion_ci(method="wilson")


def test_each_groups_figures_equal_the_libraries(table):
    model = rulekit.parse(RULES)
    groups = model.evaluate(table, by="region").groups
    assert [group.name for group in groups] == ["north", "south", "west", "(missing)"]
    flags, risk, y = (
        model.predict(table) == 1,
        model.predict_proba(table)[:, 1],
        table["y"].to_numpy(),
    )
    for group in groups:
        own = (table["region"].fill_null("(missing)") == group.name).to_numpy()
        assert ends(group.flagged) == pytest.approx(wilson(flags[own]))
        assert ends(group.false_positive_rate) == pytest.approx(wilson(flags[own & (y == 0)]))
        assert ends(group.false_negative_rate) == pytest.approx(wilson(~flags[own & (y == 1)]))
        assert group.auc.value == pytest.approx(sk.roc_auc_score(y[own], risk[own]))
        sides = flags[own].sum(), own.sum(), flags[~own].sum(), (~own).sum()
        ratio = stats.contingency.relative_risk(*sides)
        expected = ratio.relative_risk, *ratio.confidence_interval()
        assert ends(group.ratio) == pytest.approx(expected)


def test_dates_group_by_month_and_many_numbers_by_fifths(table):
    model = rulekit.parse(RULES)
    assert model.evaluate(table, by="day").groups[1].name == "2024-02"
    assert [group.rows for group in model.evaluate(table, by="x").groups] == [240] * 5


def test_a_learners_groups_share_out_its_held_out_rows(table):
    asked = {"learner": "bayes", "ignore": ["region"], "cv": "2x3"}
    result = rulekit.evaluate(table, "y", by="region", **asked)
    assert result.quality == rulekit.evaluate(table, "y", **asked).quality
    assert sum(group.rows for group in result.groups) == pytest.approx(1200)
    flagged = sum(group.rows * group.flagged.value for group in result.groups)
    assert flagged == pytest.approx(1200 * result.quality.flagged)


@pytest.mark.parametrize(
    ("target", "settings", "title"),
    [("region", {}, "Error rate"), ("x", {"task": "regression"}, "RMSE")],
)
def test_other_targets_have_a_figure_for_each_group(table, target, settings, title):
    result = rulekit.evaluate(table, target, learner="cart", cv="2x2", by="y", **settings)
    assert title in str(result).partition("By y")[2]


def test_each_period_is_scored_by_a_fit_on_the_past_alone(table):
    result = rulekit.evaluate(table, "y", learner="bayes", time="day", cv=3)
    assert result.periods[0].name == "2024-01-31 to 2024-02-29"
    for period in result.periods:
        first, last = map(datetime.date.fromisoformat, period.name.split(" to "))
        past = table.filter(pl.col("day") < first).drop("day")
        later = table.filter(pl.col("day").is_between(first, last))
        risk = rulekit.learn(past, "y", learner="bayes").predict_proba(later)[:, 1]
        assert period.rows == len(later) == 300
        assert period.auc.value == pytest.approx(sk.roc_auc_score(later["y"], risk))


def test_time_reveals_a_change_that_shuffled_folds_hide(cli, table):
    is_late = pl.col("day") >= datetime.date(2024, 3, 31)
    turned = table.with_columns(y=pl.when(is_late).then(1 - pl.col("y")).otherwise("y"))
    turned.write_csv("t.csv")
    command = "evaluate", "t.csv", "--target", "y", "--learner", "bayes", "--holdout", "25%"
    shuffled, forward = (
        json.loads(cli(*command, *more, "--json").stdout) for more in ([], ["--time", "day"])
    )
    assert forward["quality"]["auc"] < 0.3 < 0.6 < shuffled["quality"]["auc"]
    assert "By region" in cli(*command, "--time", "day", "--by", "region").stdout


def test_periods_written_as_text_are_ordered_by_their_numbers(table, caplog):
    months = [f"2024-{9 + row % 4}" if row else None for row in range(1200)]
    result = rulekit.evaluate(
        table.with_columns(day=pl.Series(months)), "y", learner="stump", time="day"
    )
    assert [period.name for period in result.periods] == ["2024-10", "2024-11", "2024-12"]
    assert 'left out 1 row with no "day"' in caplog.text


@pytest.mark.parametrize(
    ("asked", "error", "message"),
    [
        ({"time": "region"}, DataError, '"north", which has no place in time'),
        ({"time": "one"}, DataError, "fewer than two values"),
        ({"time": "day", "cv": "5x2"}, SettingError, "test periods"),
        ({"by": "regoin"}, DataError, 'did you mean "region"'),
    ],
)
def test_what_cannot_be_done_is_refused(table, asked, error, message):
    with pytest.raises(error, match=message):
        rulekit.evaluate(table.with_columns(one=1), "y", learner="stump", **asked)


def test_bands_of_a_number_are_listed_from_low_to_high():
    ages = ["< 20", "20-39", "40+", "unknown"]
    rows = pl.DataFrame({"age": [a for n, a in enumerate([*ages, None], 1) for _ in range(n)]})
    groups = rulekit.parse(RULES).evaluate(rows.with_columns(x=0.0, y=1), by="age").groups
    assert [(group.name, group.rows) for group in groups[:4]] == list(zip(ages, range(1, 5)))


def test_periods_are_listed_in_the_order_of_time_as_drift_lists_them():
    model = rulekit.parse(
        "rulekit 3 input x: number output y: {0, 1} rules { if x > 1 then 1 else 0 }"
    )
    months = ["2025-9", "2025-10", "2026-1"]
    rows = {"x": [1, 2, 3], "y": [0, 1, 0], "month": months}
    for found in model.evaluate(rows, by="month"), model.drift(rows, reference=rows, by="month"):
        assert [group.name for group in found.groups] == months
