"""`--weight` is a share of the population, and `--count` a number of observed rows."""

import json
import re
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rulekit
from rulekit import estimators
from rulekit.errors import DataError, SettingError
from rulekit.learners.registry import LEARNERS
from rulekit.statistics import Ranking, auc
from rulekit.table import weights as weighing

QUICK = {
    "rules": {"effort": 0.1},
    "mlp": {"hidden_layer_sizes": 4},
    **{name: {"n_estimators": 8} for name in ("bagging", "adaboost")},
    "forest": {"n_estimators": 8, "min_samples_leaf": 10},
    **{name: {"members": "c45,bayes"} for name in ("vote", "stack")},
}
GROUPED = pl.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [9000, 11, 5000, 5000]})


def population(n_rows, seed=0, shift=0.0):
    """One signal and five columns of noise. About one row in twenty is bad."""
    random = np.random.default_rng(seed)
    cells = random.normal(size=(6, n_rows)).round(2)
    cells[0] += shift
    is_bad = random.random(n_rows) < 1 / (1 + np.exp(3.4 - cells[0]))
    columns = dict(zip("xabcde", cells))
    return pl.DataFrame(columns | {"y": np.where(is_bad, "bad", "good")})


def sampled(table, every=20):
    kept = table.filter((pl.col("y") == "bad") | (pl.int_range(pl.len()) % every == 0))
    return kept.with_columns(w=pl.when(pl.col("y") == "bad").then(1).otherwise(every))


WHOLE = population(20_000)
SAMPLE = sampled(WHOLE)
RATE = (WHOLE["y"] == "bad").mean()


def risks(model, table=WHOLE):
    return model.predict_proba(table)[:, model.classes.index("bad")]


def learn(table=SAMPLE, learner="scorecard", **given):
    return rulekit.learn(table, "y", learner=learner, **QUICK.get(learner, {}), **given)


@pytest.fixture(scope="module")
def card():
    return learn(weight="w")


@pytest.mark.parametrize("learner", ["scorecard", "rules", "c45"])
def test_weighing_up_a_class_moves_the_odds_and_nothing_else(learner):
    model, plain = learn(learner=learner, weight="w"), learn(learner=learner, ignore="w")
    small = learn(SAMPLE.with_columns(pl.col("w") * 0.05), learner, weight="w")
    assert model.to_text() == small.to_text()
    assert model.n_conditions == plain.n_conditions
    ratios = (risks(model) / (1 - risks(model) + 1e-12)) / (
        risks(plain) / (1 - risks(plain) + 1e-12)
    )
    assert np.nanmedian(ratios) == pytest.approx(1 / 20, rel=0.02)
    assert set(model.predict(WHOLE)[risks(model) < 0.48]) == {"good"}


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_takes_both(learner):
    few = SAMPLE.head(500).select("x", "a", "y", "w")
    uneven = few.with_columns(pl.col("w") * np.random.default_rng(0).uniform(0.7, 1.3, 500))
    model = learn(uneven, learner, weight="w")
    text = model.to_text()
    assert rulekit.parse(text) == model
    assert not re.search(r'\[[^\]\n]*"(bad|good)": \d+\.\d{7}', text)
    assert (model.predict(WHOLE) == "bad").mean() < 0.1
    if learner not in ("perceptron", "svm"):  # these give no risks
        assert risks(model).mean() == pytest.approx(RATE, rel=0.5)
    counted = few.head(60).with_columns(w=np.arange(60) % 4)
    repeated = counted[np.repeat(np.arange(60), counted["w"])].drop("w")
    assert learn(counted, learner, count="w").to_text() == learn(repeated, learner).to_text()


def test_a_list_from_few_good_rows_is_calibrated_on_new_rows(monkeypatch):
    whole = population(20_000, 9, shift=1.6)
    samples = [sampled(whole.slice(start, 1200), 10) for start in range(0, 4800, 1200)]

    def error():
        found = [risks(learn(rows, "rules", weight="w", penalty=0.3), whole) for rows in samples]
        return abs(np.mean(found) / (whole["y"] == "bad").mean() - 1)

    fitted = error()
    monkeypatch.setattr("rulekit.learners.weighting._FEW_ROWS", 0)
    assert fitted < min(error(), 0.1)


@pytest.mark.parametrize(
    "learner, given", [("id3", {}), ("c45", {"prune": False}), ("knn", {"n_neighbors": 3})]
)
def test_a_few_rows_that_lack_the_heavy_class_are_not_certain(learner, given):
    model = learn(learner=learner, weight="w", **given)
    assert risks(model, population(3000, 1)).mean() == pytest.approx(RATE, rel=0.35)


def test_a_grouped_table(cli):
    GROUPED.write_csv("t.csv")
    GROUPED[np.repeat(np.arange(4), GROUPED["n"])].drop("n").write_csv("all.csv")
    common = "--target", "y", "--learner", "scorecard"
    counted, repeated = (
        cli("learn", "t.csv", *common, "--count", "n"),
        cli("learn", "all.csv", *common),
    )
    assert counted.stdout == repeated.stdout and "rows: 19011" in counted.stdout
    assert rulekit.parse(counted.stdout).n_conditions == 2
    summary = cli("learn", "t.csv", *common, "--weight", "n").stderr
    assert "4 rows of evidence" in summary and "--count" in summary


@pytest.mark.parametrize("learner", ["scorecard", "rules", "chaid"])
def test_counts_too_large_to_repeat(learner, monkeypatch):
    monkeypatch.setattr(weighing, "_PIECES", 400)
    table = GROUPED.with_columns(pl.col("n") * 10**6)
    model = learn(table, learner, count="n", validate=True)
    assert model.predict_proba(GROUPED)[1:3, 1] == pytest.approx([11 / 9011, 0.5], rel=0.2)
    assert model.program.provenance.rows == model.evaluate(table, count="n").rows == 19_011 * 10**6


def test_a_value_on_one_line_of_a_grouped_table_is_no_identifier():
    table = {"shop": [f"shop {n}" for n in range(300)], "y": [0, 1, 0] * 100, "n": [40] * 300}
    assert learn(table, "id3", count="n").predict(table).tolist() == table["y"]


def test_self_training_counts_the_rows_without_a_label():
    table = {"x": [0, 1, 0, 1], "y": ["a", "b", None, None], "n": [20, 20, 7, 9]}
    model = learn(table, "c45", count="n", unlabelled="self-train")
    assert model.program.result.counts.sum(axis=0).tolist() == [27, 29]


def test_drift_is_measured_from_the_population(card):
    assert not card.drift(population(8000, 1)).breach
    assert not card.drift(SAMPLE).breach  # by the column that weighed the model
    assert card.drift(SAMPLE.drop("w")).breach
    assert card.drift(population(8000, 1, shift=0.7)).breach
    like = sampled(population(20_000, 2))
    found = card.drift(like, weight="w")
    assert not found.breach and found.rows == found.outcomes.rows == len(like)
    assert found.outcomes.observed == pytest.approx(RATE, rel=0.15)
    assert not card.drift(population(8000, 1), reference=SAMPLE, weight="w").breach
    assert card.drift(sampled(population(20_000, 2, 0.7)), weight="w").cause.input == "x"
    with pytest.raises(DataError, match='no column is named "ww"'):
        card.drift(like, weight="ww")


def moved_pair(cli):
    for name, cut in ("old", 1), ("new", 2):
        rules = f'rules {{ if x <= {cut} then "bad" else "good" }}'
        rulekit.parse(f'rulekit 1 input x: number output y: {{"good", "bad"}} {rules}').save(
            f"{name}.rules"
        )
    table = {"x": [1, 2, 2, 3], "y": ["bad", "bad", "good", "good"], "w": [1, 1, 19, 19]}
    pl.DataFrame(table).write_csv("t.csv")


@pytest.mark.parametrize("flag, rows", [("--weight", 2), ("--count", 20)])
def test_moves_have_weighted_event_rates(cli, flag, rows):
    moved_pair(cli)
    given = "old.rules", "new.rules", "--data", "t.csv", flag, "w"
    found = json.loads(cli("diff", *given, "--json").stdout)["data"]
    assert (found["n_moved"], found["moved_share"]) == (rows, 0.5)
    assert found["moves"][0]["event_rate"] == pytest.approx(0.05)
    changes = cli("report", *given).stdout.split('id="changes"')[1].split("</section>")[0]
    assert re.search(r">\s*5\.0%", changes)


def test_a_class_weight_leaves_the_intervals_that_do_not_depend_on_it():
    table = SAMPLE.with_columns(group=pl.lit("all"))
    model = learn(ignore="w")
    plain, weighted = (model.evaluate(table, weight=w, by="group") for w in (None, "w"))
    assert weighted.quality.auc_interval == pytest.approx(plain.quality.auc_interval)
    for name in "auc", "false_negative_rate", "false_positive_rate":
        ours, theirs = (vars(getattr(found.groups[0], name)) for found in (weighted, plain))
        assert ours == pytest.approx(theirs)
    assert weighted.quality.event_rate == pytest.approx(RATE, rel=0.02)
    assert [r.rows for r in weighted.rules] == [r.rows for r in plain.rules]
    assert (
        sum(band.rows for band in weighted.quality.bands) == weighted.groups[0].rows == len(table)
    )


@pytest.mark.parametrize("design", ["none", "by class", "at random", "by score"])
def test_the_interval_of_auc_covers_the_truth(design):
    random, truth, n_covered = np.random.default_rng(0), 0.7602499389065233, 0  # Phi(1 / sqrt 2)
    for _ in range(1000):
        is_event = random.random(3000) < 0.1
        scores = random.normal(size=3000) + is_event
        chance = {
            "none": np.ones(3000),
            "by class": np.where(is_event, 1, 0.1),
            "at random": random.uniform(0.1, 1, 3000),
            "by score": np.where(scores > 0.5, 1, 0.25),
        }[design]
        kept = random.random(3000) < chance
        low, high = Ranking.of_rows(scores[kept], is_event[kept], 1 / chance[kept]).auc_interval()
        n_covered += low <= truth <= high
    assert 930 <= n_covered <= 970


@pytest.mark.parametrize("learner", ["rules", "scorecard"])
def test_goals_are_those_of_the_population(learner):
    policy = rulekit.parse(
        'rulekit 1 input a: number output y: {"good", "bad"} '
        'rules { if a > 2.2 then "bad" else "good" }'
    )
    model = learn(learner=learner, weight="w", flag="10%", under=policy, monotone={"x": "up"})
    assert 0.04 < model.evaluate(SAMPLE, weight="w").quality.flagged <= 0.1
    assert model.check(SAMPLE, weight="w").verdict == "fine"
    again = learn(sampled(population(20_000, 3)), learner, weight="w", start=model, max_moved="5%")
    refitted = model.refit(SAMPLE, weight="w", points=learner == "scorecard")
    for found in model, again, refitted:
        assert risks(found).mean() == pytest.approx(RATE, rel=0.12)
    costly = learn(learner=learner, weight="w", costs={("bad", "good"): 9})
    assert ((costly.predict(WHOLE) == "bad") == (risks(costly) >= 0.1)).all()


def test_a_forest_is_not_moved_twice_by_a_refit():
    model = learn(learner="forest", weight="w")
    for table, weight in (SAMPLE, "w"), (WHOLE, None):
        assert risks(model.refit(table, weight=weight)).mean() == pytest.approx(RATE, rel=0.2)
    assert risks(rulekit.parse(model.to_text())) == pytest.approx(risks(model))


def test_an_update_keeps_the_scale_of_the_weights():
    first, rest = SAMPLE.head(900), SAMPLE.slice(900)
    model = learn(first, "bayes", weight="w")
    for part in rest.partition_by("y"):
        model = model.update(part, weight="w")
    assert risks(model) == pytest.approx(risks(learn(learner="bayes", weight="w")), rel=1e-5)


def test_three_classes_and_numbers():
    table = SAMPLE.with_columns(y=pl.when(pl.col("a") > 1).then(pl.lit("other")).otherwise("y"))
    shares = [
        table.filter(y=label)["w"].sum() / table["w"].sum() for label in ("bad", "good", "other")
    ]
    for learner in "rules", "cart":
        found = learn(table, learner, weight="w").predict_proba(table)
        assert np.average(found, axis=0, weights=table["w"]) == pytest.approx(shares, abs=0.005)
    tree = rulekit.learn(SAMPLE, "x", learner="cart", task="regression", max_depth=2, weight="w")
    mean = np.average(SAMPLE["x"], weights=SAMPLE["w"])
    assert np.average(tree.predict(SAMPLE), weights=SAMPLE["w"]) == pytest.approx(mean, abs=1e-3)


def test_counts_give_the_figures_of_repeated_rows(card):
    table = SAMPLE.head(700).with_columns(w=np.arange(700) % 3)
    repeated = table[np.repeat(np.arange(700), table["w"])].drop("w")
    assert str(card.evaluate(table, count="w")) == str(card.evaluate(repeated))
    assert card.refit(table, count="w").to_text() == card.refit(repeated).to_text()
    ours, theirs = card.drift(table, count="w"), card.drift(repeated)
    assert (ours.score, ours.flagged, ours.outcomes) == (
        theirs.score,
        theirs.flagged,
        theirs.outcomes,
    )
    for target in "y", None:
        assert str(rulekit.mine(table, target, count="w")) == str(rulekit.mine(repeated, target))
    assert card.distill(table, count="w", effort=0.1) == card.distill(repeated, effort=0.1)


def test_weights_and_counts_together():
    table = SAMPLE.head(300).with_columns(n=np.arange(300) % 3)
    repeated = table[np.repeat(np.arange(300), table["n"])].drop("n")
    assert learn(table, weight="w", count="n") == learn(repeated, weight="w")


def test_segments_have_real_rows_and_weighted_rates():
    found = rulekit.mine(SAMPLE, "y", weight="w", positive="bad", min_confidence="10%")
    assert len(found) > 0
    for rule in found:
        condition = rule["condition"].replace("==", "=")
        rows = SAMPLE.filter(pl.sql_expr(condition))
        assert rule["rows"] == len(rows)
        assert rule["confidence"] == pytest.approx(
            np.average(rows["y"] == "bad", weights=rows["w"])
        )
        assert rule["confidence"] >= 0.1 and rule["condition"].startswith("x >")
    assert risks(rulekit.Model(found.to_program())).mean() == pytest.approx(RATE, rel=0.1)
    noise = SAMPLE.drop("x", "y").with_columns(
        w=np.random.default_rng(0).lognormal(size=len(SAMPLE))
    )
    assert len(rulekit.mine(noise, weight="w")) == 0


@pytest.mark.parametrize("learner", ["c45", "bayes", "scorecard"])
@pytest.mark.parametrize("role", ["weight", "count"])
def test_an_engine_weighs_its_rows_alike(learner, role, tmp_path):
    table = SAMPLE.select(pl.col("x").round(), "y", "w")
    table.write_parquet(path := tmp_path / "t.parquet")
    options = rulekit.ReadOptions(engine="duckdb", sample=600)
    model = learn(path, learner, options=options, **{role: "w"})
    assert model.program.blocks[-1].counts.sum() == table["w"].sum()
    if learner != "scorecard":
        assert risks(model) == pytest.approx(risks(learn(table, learner, **{role: "w"})), abs=1e-5)


def test_an_estimators_sample_weight_is_a_count():
    X, y, w = SAMPLE.select("x", "a"), SAMPLE["y"], SAMPLE["w"].to_numpy()
    for given, role in (w, "count"), (w / w.sum(), "weight"):
        ours = estimators.C45Classifier().fit(X, y, sample_weight=given).model_
        assert ours == rulekit.learn(X, y, learner="c45", **{role: w})
        assert auc(risks(ours), WHOLE["y"].to_numpy() == "bad") > 0.6


@pytest.mark.parametrize(
    "given, message",
    [
        ({"count": [1, 2.5, 1, 1]}, "the count is 2.5; give a whole number.*--weight"),
        ({"count": [1, -1, 1, 1]}, "the count is -1"),
        ({"count": [0, 0, 0, 0]}, "every weight or count is zero"),
        ({"weight": [1, None, 1, 1]}, "the weight is missing"),
        ({"weight": [1e-300, 1e300, 1e-300, 1e300]}, "times another"),
        ({"weight": "n", "count": "n"}, "both --weight and --count"),
    ],
)
def test_bad_weights_are_refused(given, message):
    with pytest.raises((DataError, SettingError), match=message):
        learn(GROUPED, "c45", **given)


def test_the_column_that_weighed_a_model_weighs_any_table_that_has_it(examples, tmp_path):
    rows = pd.read_csv(examples / "loans.csv")[["Income", "Seniority", "Status"]]
    rows["w"] = np.where(rows.Status == "good", 10, 1)
    rows.to_csv(path := tmp_path / "sample.csv", index=False)
    with closing(sqlite3.connect(tmp_path / "sample.db")) as database:
        rows.to_sql("t", database, index=False)
    model = rulekit.parse(rulekit.learn(path, "Status", weight="w", flag="10%").to_text())
    strict = model.refit(threshold="90%")
    for command in (
        lambda **given: model.evaluate(path, **given).to_dict(),
        lambda **given: model.drift(path, **given).to_dict(),
        lambda **given: model.report(path, **given),
        lambda **given: model.refit(path, **given),
        lambda **given: model.refit(
            f"sqlite:///{tmp_path}/sample.db", options=rulekit.ReadOptions(table="t"), **given
        ),
        lambda **given: model.diff(strict, data=path, **given).to_dict(),
        lambda **given: rulekit.learn(path, "Status", start=model, **given),
        lambda **given: model.screen(path, **given).to_dict(),
        lambda **given: model.distill(path, **given),
        lambda **given: model.simplify(data=path, **given),
        lambda **given: model.check(data=path, **given).to_dict(),
    ):
        assert command() == command(weight="w")
    assert not model.evaluate(rows.drop(columns="w")).quality.weighted
    assert not model.evaluate(rows, count="w").quality.weighted
