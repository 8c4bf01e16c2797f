"""Every figure against scikit-learn's or scipy's, on the model's own predictions."""

import json
import re

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import rulekit
from rulekit.evaluation import metrics
from rulekit.evaluation.quality import METRICS
from rulekit.evaluation.tally import tally
from rulekit.statistics import wilson
from rulekit.table.reading import read_labelled

HEAD = 'rulekit 1\ninput x: number\ninput z: number\noutput y: {"a", "b", "c"}\n'
LIST = """rules {
  if x > 1 then "a"  ["a": 7, "b": 2, "c": 1]
  if x > 5 then "c"
  if x > 0 and z > 0 then "b"  ["a": 3, "b": 4]
  if z < -1 then "c"  ["a": 3, "b": 1, "c": 3]
  else "b"  ["a": 1, "b": 5, "c": 3]
}"""
SUM = 'let s = {"a": x, "c": -z}\npredict s probabilities softmax(s) else "a"'
REGRESSORS = [
    "rules {\n if x > 0 then 1001\n if z > 0 then 990\n else 999.5\n}",
    "predict x + 1000 else 0",
]


@pytest.fixture(params=[False, True], ids=["plain", "weighted"])
def rows(request):
    random = np.random.default_rng(3)
    x, z, noise = random.normal(size=(3, 400))
    y = np.where(x + noise > 0.8, "a", np.where(z + noise < -0.5, "c", "b"))
    return {"x": x, "z": z, "y": y}, random.uniform(0, 3, 400) if request.param else None


@pytest.mark.parametrize("body", [LIST, SUM], ids=["list", "sum"])
def test_a_classifier(rows, body):
    (data, weight), model = rows, rulekit.parse(HEAD + body)
    y, predicted, shares = data["y"], model.predict(data), model.predict_proba(data)
    quality = model.evaluate(data, weight=weight, costs={("a", "b"): 5}).quality
    by = {"sample_weight": weight}

    assert quality.accuracy == pytest.approx(sk.accuracy_score(y, predicted, **by))
    assert quality.auc == pytest.approx(sk.roc_auc_score(y, shares, multi_class="ovr", **by))
    assert quality.log_loss == pytest.approx(sk.log_loss(y, shares, **by))
    shares_of_all = quality.confusion / np.sum(quality.confusion)
    expected = sk.confusion_matrix(y, predicted, normalize="all", **by)
    np.testing.assert_allclose(shares_of_all, expected)
    np.testing.assert_allclose(
        [(c.precision, c.recall, c.f1) for c in quality.classes],
        np.transpose(sk.precision_recall_fscore_support(y, predicted, **by)[:3]),
    )
    assert [c.rows for c in quality.classes] == [np.sum(y == label) for label in "abc"]

    def cost(answers):
        each = np.where((y == "a") & (answers == "b"), 5, y != answers)
        return np.average(each, weights=weight)

    assert quality.cost == pytest.approx(cost(predicted))
    assert quality.baseline.cost == pytest.approx(min(map(cost, "abc")))
    priors = [np.average(y == label, weights=weight) for label in "abc"]
    assert quality.baseline.accuracy == pytest.approx(max(priors))
    assert quality.baseline.log_loss == pytest.approx(sk.log_loss(y, [priors] * len(y), **by))


@pytest.mark.parametrize("body", REGRESSORS, ids=["list", "sum"])
def test_a_regressor(rows, body):
    data, weight = rows
    data["y"] = y = 1000 + data["x"] - 2 * data["z"]
    model = rulekit.parse(HEAD.replace('{"a", "b", "c"}', "number") + body)
    quality, predicted = model.evaluate(data, weight=weight).quality, model.predict(data)
    by = {"sample_weight": weight}
    assert quality.rmse == pytest.approx(sk.root_mean_squared_error(y, predicted, **by))
    assert quality.mae == pytest.approx(sk.mean_absolute_error(y, predicted, **by))
    assert quality.r2 == pytest.approx(sk.r2_score(y, predicted, **by))
    assert quality.baseline_rmse**2 == pytest.approx(np.cov(y, aweights=weight, ddof=0))


def test_each_rule_is_counted_on_the_rows_that_it_decides(rows):
    (data, weight), model = rows, rulekit.parse(HEAD + LIST)
    rules, fired = model.evaluate(data, weight=weight).rules, model.explain(data)
    weight = np.ones(400) if weight is None else weight
    dead = rules.pop(1)
    assert (dead.rows, dead.confidence, dead.lift) == (0, None, None)
    for rule in rules:
        own, right = fired == rule.name, data["y"] == rule.prediction
        confidence = np.average(right[own], weights=weight[own])
        assert rule.support == pytest.approx(np.average(own, weights=weight))
        assert rule.confidence == pytest.approx(confidence)
        assert rule.lift == pytest.approx(confidence / np.average(right, weights=weight))


@pytest.mark.parametrize("body", [LIST, SUM], ids=["list", "sum"])
def test_the_curves(rows, body):
    (data, _), model = rows, rulekit.parse(HEAD + body)
    answers = tally(model.program, read_labelled(data, model.program))
    is_a, share = data["y"] == "a", model.predict_proba(data)[:, 0]
    ours = np.unique(np.transpose(answers.ranking(0).roc()), axis=0)
    np.testing.assert_allclose(ours.T, sk.roc_curve(is_a, share, drop_intermediate=False)[:2])
    seen, stated = calibration_curve(is_a, share, n_bins=10)
    np.testing.assert_allclose(metrics.calibration(answers, 0).T[:2], [stated, seen])


@pytest.mark.parametrize(("right", "n_rows"), [(0, 5), (5, 5), (81, 100), (1, 1000)])
def test_the_interval_is_wilsons(right, n_rows):
    expected = stats.binomtest(right, n_rows).proportion_ci(method="wilson")
    assert wilson(right / n_rows, n_rows) == pytest.approx(tuple(expected))


def test_large_weights_do_not_narrow_the_interval(rows):
    (data, _), model = rows, rulekit.parse(HEAD + LIST)
    heavy = model.evaluate(data, weight=np.full(400, 1000)).quality
    assert heavy.interval == pytest.approx(model.evaluate(data).quality.interval)


def test_a_class_that_the_model_lacks_counts_as_wrong():
    result = rulekit.parse(HEAD + LIST).evaluate({"x": [2, 2], "z": [0, 0], "y": ["a", "new"]})
    assert (result.quality.accuracy, result.quality.ruled_out) == (0.5, 1)
    assert result.quality.confusion[3] == [1, 0, 0, 0]


def test_what_is_undefined_is_null_in_json():
    result = rulekit.parse(HEAD + LIST).evaluate({"x": [2], "z": [0], "y": ["a"]})
    quality = json.loads(json.dumps(result.to_dict(), allow_nan=False))["quality"]
    assert quality["auc"] is None
    assert quality["classes"][1]["precision"] is None


def test_every_metric_reaches_the_text_the_json_the_record_and_the_report(rows):
    data, weight = rows
    two = HEAD.replace(', "c"}', '} event "a"') + 'rules {\n if x > 0 then "a"\n else "b"\n}'
    number = HEAD.replace('{"a", "b", "c"}', "number") + REGRESSORS[0]
    met = set()
    for text, y, costs in [
        (two, np.where(data["y"] == "a", "a", "b"), {("a", "b"): 5}),
        (number, 1000 + data["x"], None),
    ]:
        model, asked = rulekit.parse(text), {"weight": weight, "costs": costs}
        result, page = (
            model.evaluate(data | {"y": y}, **asked),
            model.report(data | {"y": y}, **asked),
        )
        keys = METRICS.keys() & result.to_dict()["quality"].keys()
        assert keys <= result.quality.recorded().keys()
        for key in (key for key in keys if METRICS[key].title):
            title, value = METRICS[key].title, METRICS[key].write(getattr(result.quality, key))
            assert re.search(rf"^  {title} +{re.escape(value)}", str(result), re.MULTILINE)
            assert re.search(rf">{title}</td><td[^>]*>{re.escape(value)}<", page)
        met |= keys
    assert met == METRICS.keys()
