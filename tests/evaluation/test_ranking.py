"""The figures of a model that ranks an event, against scikit-learn's and scipy's."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics as sk

import rulekit
from rulekit.errors import DataError, SettingError
from rulekit.evaluation.comparison import fold_losses
from rulekit.evaluation.quality import quality_of
from rulekit.evaluation.tally import pooled
from rulekit.evaluation.validation import Plan, run_folds
from rulekit.learners.recipe import Recipe
from rulekit.table.reading import read_training

HEAD = 'rulekit 2\ninput x: number\ninput z: number\noutput y: {"bad", "good"} event "bad"\n'
GRADES = """rules with prior ["bad": 0.2, "good": 1.8] {
  if x > 1.5 then "bad"  ["bad": 30, "good": 20]
  if x > 0 and z > 0 then "good"  ["bad": 20, "good": 80]
  if x > 0 then "good"  ["bad": 10, "good": 90]
  else "good"  ["bad": 0, "good": 200]
}"""
SCORE = """let risk = sigmoid(x - 2)
rules with probabilities risk {
  if z > 2 then "bad"
  if risk >= 0.3 then "bad"
  else "good"
}"""
both = pytest.mark.parametrize("body", [GRADES, SCORE], ids=["grades", "score"])


@pytest.fixture
def data():
    random = np.random.default_rng(1)
    x, z = random.normal(size=(2, 1000))
    is_bad = random.random(1000) < 1 / (1 + np.exp(2.5 - x - z / 2))
    return {"x": x, "z": z, "y": np.where(is_bad, "bad", "good")}


@both
def test_the_leading_figures(data, body):
    model = rulekit.parse(HEAD + body)
    risk, is_bad = model.predict_proba(data)[:, 0], data["y"] == "bad"
    quality = model.evaluate(data).quality
    assert [figure.name for figure in quality.figures()[:4]] == ["AUC", "Gini", "KS", "Log loss"]
    assert quality.auc == pytest.approx(sk.roc_auc_score(is_bad, risk))
    assert quality.auc_interval[0] < quality.auc < quality.auc_interval[1]
    assert quality.gini == pytest.approx(stats.somersd(is_bad, risk.round(2)).statistic, abs=0.01)
    assert quality.ks == pytest.approx(stats.ks_2samp(risk[is_bad], risk[~is_bad]).statistic)
    assert quality.log_loss == pytest.approx(sk.log_loss(is_bad, risk))
    assert quality.caught == pytest.approx(sk.recall_score(is_bad, model.predict(data) == "bad"))


@both
def test_each_line_of_gains_is_what_its_threshold_would_do(data, body):
    model, weight = rulekit.parse(HEAD + body), 1 + np.arange(1000) % 3
    risk, is_bad = model.predict_proba(data)[:, 0], data["y"] == "bad"
    quality = model.evaluate(data, weight=weight).quality
    assert len(quality.gains) == (3 if body is GRADES else 8)  # z > 2 alone flags over 2%
    for line in quality.gains:
        flags = (risk >= line.threshold) | ((data["z"] > 2) & (body is SCORE))
        means = (flags, True), (flags, is_bad), (risk, flags), (is_bad, flags), (is_bad, ~flags)
        expected = [np.average(values, weights=weight * among) for values, among in means]
        found = line.flagged, line.caught, line.predicted, line.observed, line.rest
        assert found == pytest.approx(expected)
    assert sum(band.rows for band in quality.bands) == len(weight)
    for band in quality.bands:
        inside = weight * (risk >= band.lowest) * (risk <= band.highest)
        expected = np.average([risk, is_bad], axis=1, weights=inside)
        assert (band.predicted, band.observed) == pytest.approx(expected)


@both
def test_every_rule_is_judged_on_the_event_whatever_its_label(data, body):
    model = rulekit.parse(HEAD + body)
    risk, is_bad = model.predict_proba(data)[:, 0], data["y"] == "bad"
    for rule in model.evaluate(data).rules:
        own = model.explain(data) == rule.name
        assert (rule.rows, rule.predicted) == pytest.approx((own.sum(), risk[own].mean()))
        assert rule.event_rate == pytest.approx(is_bad[own].mean())
        assert rule.event_lift == pytest.approx(is_bad[own].mean() / is_bad.mean())


@both
def test_rows_with_no_answer_are_counted_and_not_scored(data, body):
    kept = data["z"] > -1
    result = rulekit.parse(f"{HEAD}abstain if z <= -1\n{body}").evaluate(data)
    rest = rulekit.parse(HEAD + body).evaluate({name: data[name][kept] for name in data}).quality
    assert result.quality.unanswered == (~kept).sum()
    assert (result.quality.confusion, result.quality.gains) == (rest.confusion, rest.gains)
    assert result.quality.auc_interval == pytest.approx(rest.auc_interval)
    assert f"{(~kept).sum()} rows with no answer" in str(result)
    with pytest.raises(DataError, match="abstains on every row"):
        rulekit.parse(f"{HEAD}abstain if z <= 9\n{body}").evaluate(data)


def test_a_learner_is_judged_with_its_cut_off_and_event(data):
    asked = {"learner": "cart", "cv": 3, "ccp_alpha": 0, "min_samples_leaf": 30}
    plain = rulekit.evaluate(data, "y", **asked).quality
    budget = rulekit.evaluate(data, "y", flag="30%", **asked).quality
    assert plain.flagged < 0.15 < budget.flagged < 0.35
    assert (plain.event, plain.auc) == ("bad", budget.auc)
    assert rulekit.evaluate(data, "y", positive="good", **asked).quality.event == "good"


def test_compare_ranks_two_classes_by_auc_unless_told(data):
    learners = ["stump", "bayes", "1r"]
    result = rulekit.compare(data, "y", learners, cv=5)
    areas = [entry.quality.auc for entry in result.learners]
    assert (result.measure, areas) == ("AUC", sorted(areas, reverse=True))
    assert result.p_values["1r"] < 0.05
    for metric, sign in (("log_loss", 1), ("accuracy", -1)):
        entries = rulekit.compare(data, "y", learners, cv=2, metric=metric).learners
        losses = [sign * getattr(entry.quality, metric) for entry in entries]
        assert losses == sorted(losses)
    for metric, message in (("rmse", "use auc, log_loss"), ("cost", "needs costs")):
        with pytest.raises(SettingError, match=message):
            rulekit.compare(data, "y", learners, metric=metric)


@pytest.mark.parametrize("n_folds", [5, 125])
def test_the_folds_shares_of_auc_add_up_even_without_an_event_in_each(data, n_folds):
    training = read_training(data, "y").with_event()
    tests = Plan(n_folds).test_rows(training, 0)
    folds = run_folds(Recipe.of("bayes"), training, tests)
    tallies = [fold.tally for fold in folds]
    areas = 1 - fold_losses("auc", tallies)
    assert areas.mean() == pytest.approx(quality_of(pooled(tallies)).auc)
    if n_folds == 5:
        own = [sk.roc_auc_score(f.tally.actual[:, 0], f.tally.probabilities[:, 0]) for f in folds]
        assert areas == pytest.approx(own, abs=0.01)


def test_learn_leads_with_the_ranking_and_offers_cut_offs_that_work(cli, data):
    pl.DataFrame(data).write_csv("t.csv")
    learn = "learn t.csv --target y --learner cart --set max_depth=2 --set ccp_alpha=0 -o m.rules"
    learn = [*learn.split(), "--set", "min_samples_leaf=150"]
    text = cli(*learn).stderr
    order = [
        text.index(word) for word in ("AUC", "Gini", "KS", "Event rate", "No rule predicts bad")
    ]
    assert order == sorted(order)
    line = json.loads(cli(*learn, "--json").stdout)["training"]["gains"][0]
    assert f" {line['threshold']} " in text.partition("No rule")[2]
    assert "No rule" not in cli(*learn, "--threshold", line["threshold"]).stderr
    flags = rulekit.load(Path("m.rules")).predict(data) == "bad"
    assert flags.mean() == pytest.approx(line["flagged"])
