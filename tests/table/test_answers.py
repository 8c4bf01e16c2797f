"""Labels, weights and costs keep the meaning that their user gave them."""

import numpy as np
import pandas as pd
import pytest

import rulekit
from rulekit.estimators import C45Classifier


@pytest.fixture
def labelled(tmp_path):
    def write(*labels):
        rows = [f"{x},{label}" for x, label in enumerate(labels)] * 4
        (tmp_path / "t.csv").write_text("\n".join(["x,y", *rows]))
        return tmp_path / "t.csv"

    return write


@pytest.mark.parametrize(
    ("labels", "classes"),
    [(["1-", "1"], ["1", "1-"]), (["100%", "0%"], ["0%", "100%"]), (["-1", "2.0"], [-1, 2])],
)
def test_only_plain_whole_numbers_become_integer_labels(labelled, labels, classes):
    assert rulekit.learn(labelled(*labels), "y", learner="c45").classes == classes


def test_a_mark_for_missing_is_named_and_is_a_label_once_declared(labelled, caplog):
    path = labelled("NA", "EU")
    assert rulekit.learn(path, "y", learner="c45").classes == ["EU"]
    assert '"NA" means missing unless --as-is' in caplog.text
    model = rulekit.learn(path, "y", learner="c45", options=rulekit.ReadOptions(as_is=True))
    assert model.classes == ["EU", "NA"]
    assert model.refit(path) == model


def test_labels_beyond_63_bits_stay_exact():
    X, y = np.array([[0.0], [1.0]] * 2), np.array([2**63 + 1, 2] * 2, np.uint64)
    assert rulekit.learn(X, y, learner="stump").predict(X).tolist() == y.tolist()


def test_a_target_named_by_a_number():
    frame = pd.DataFrame([[0.0, "a"], [1.0, "b"]] * 2)
    assert rulekit.learn(frame, 1, learner="stump").predict(frame).tolist() == list("abab")


@pytest.mark.parametrize("learner", ["c45", "chaid", "bagging", "adaboost"])
def test_weights_that_are_shares_give_the_model_of_whole_rows(learner):
    X = np.arange(128.0)[:, None]
    y, shares = X[:, 0] > 63, np.full(128, 1 / 128)
    plain = rulekit.learn(X, y, learner=learner)
    for scale in 1, 2.56, 1e6:
        assert rulekit.learn(X, y, learner=learner, weight=shares * scale) == plain


def test_an_estimator_bears_a_cost_for_a_class_that_its_fold_lacks(caplog):
    costs = {("rare", "a"): 9, ("b", "a"): 5}
    model = C45Classifier(costs=costs).fit([[0.0], [1.0]], ["a", "b"]).model_
    assert 'costs {"b" as "a": 5}' in model.to_text()
    assert "('rare', 'a') is left out" in caplog.text
