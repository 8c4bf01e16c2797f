"""What `learn` records of its rows, and the warning that scoring draws from it."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rulekit
from rulekit.language.values import Kind
from rulekit.learners.records.histograms import ABOVE, BELOW, Bins
from rulekit.table.columns import Column


def test_the_profile_is_short_survives_the_file_and_names_no_rare_value(model, rows):
    about, table = model.program.about, rows(4000, 0)
    assert list(about["profile"]) == [item.name for item in model.program.used_inputs]
    text = model.to_text()
    assert rulekit.parse(text).program.about == about
    written = text.partition("profile: {")[2]
    assert written.count("\n") <= len(about["profile"]) + 10
    assert "clergy" not in written
    assert all(str(end) not in written for end in (table["income"].min(), table["income"].max()))


def test_a_handful_of_rows_leaves_no_profile(rows):
    assert "profile" not in rulekit.learn(rows(30, 0), "y", learner="bayes").program.about


def test_a_model_that_remembers_its_rows_records_only_its_inputs(rows):
    model = rulekit.learn(rows(300, 0), "y", learner="knn", ignore=["day"])
    found = model.drift(rows(300, 1))
    assert (found.score, found.breach, len(found.inputs)) == (None, False, 5)


@given(st.lists(st.floats(), min_size=1, max_size=40), st.integers(1, 30))
def test_any_numbers_get_ordered_bins_that_hold_them(numbers, copies):
    cells = np.repeat(numbers, copies)
    bins = Bins.of(Column("x", Kind.NUMBER, cells))
    assert list(bins.edges) == sorted(bins.edges)
    assert bins.rows[BELOW] + bins.rows[ABOVE] == np.isinf(cells).sum()
    assert list(bins.rows) == list(np.bincount(bins.places(cells), minlength=len(bins.rows)))
    assert list(bins.count(Column("x", Kind.NUMBER, cells))) == list(bins.rows)


@pytest.mark.parametrize(
    "change", [pl.col("income").fill_null(-999), pl.col("income") * 12, pl.col("income") * None]
)
def test_predict_warns_once_of_a_gross_breach(models, rows, change, caplog):
    model = rulekit.parse(models["grades"].to_text())
    for n_rows in (60, 3000):
        model.predict(rows(n_rows, 1))
    assert not caplog.messages
    for seed in (2, 3):
        model.predict_proba(rows(300, seed).with_columns(change))
    (message,) = caplog.messages
    assert '"income": ' in message


def test_an_array_is_watched_too(caplog):
    X = np.random.default_rng(0).normal(size=(500, 2))
    model = rulekit.learn(X, X[:, 0] > 1, learner="stump")
    model.predict(X * 100)
    assert '"x0": ' in caplog.text


def test_the_command_warns_and_still_answers(cli, models, rows):
    models["grades"].save("m.rules")
    rows(3000, 1).write_csv("like.csv")
    rows(3000, 1).with_columns(pl.col("income").fill_null(-999)).write_csv("coded.csv")
    assert "warning" not in cli("predict", "m.rules", "like.csv").stderr
    result = cli("predict", "m.rules", "coded.csv")
    assert (result.exit_code, result.stdout.count("\n")) == (0, 3001)
    assert "-999 looks like a code for missing" in result.stderr


def test_learn_records_the_held_out_figures_that_it_prints(cli, rows):
    rows(1000, 0).write_csv("t.csv")
    printed = cli("learn", "t.csv", "--target", "y", "--learner", "stump", "-o", "m.rules").stderr
    held_out = rulekit.load("m.rules").program.about["held_out"]
    assert f"Held-out rows  {held_out['auc']:.3f}" in printed
    assert held_out["method"] in printed
