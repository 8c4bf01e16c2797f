import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.naive_bayes import GaussianNB
from sklearn.semi_supervised import SelfTrainingClassifier

import rulekit
from rulekit.errors import SettingError

X, Y = make_blobs(300, centers=3, cluster_std=2.0, random_state=3)
FEW = np.where(np.arange(300) < 20, Y, np.nan)


def self_trained(learner, labels=FEW, **given):
    return rulekit.learn(X, labels, learner=learner, unlabelled="self-train", **given)


@pytest.mark.parametrize("given", [{}, {"threshold": 0.99, "max_iter": 2}])
def test_agrees_with_scikit_learn(given):
    theirs = SelfTrainingClassifier(GaussianNB(var_smoothing=0), **{"threshold": 0.9, **given})
    theirs.fit(X, np.nan_to_num(FEW, nan=-1))
    own = {f"self_training__{name}": value for name, value in given.items()}
    ours = self_trained("bayes", var_smoothing=0, **own)
    assert ours.program.blocks[0].counts.sum() == (theirs.transduction_ >= 0).sum() > 200
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize("learner", ["c45", "logistic", "bagging"])
def test_over_any_learner_with_probabilities(learner):
    model = self_trained(learner, weight=np.full(300, 2.0))
    assert model != rulekit.learn(X, FEW, learner=learner, weight=np.full(300, 2.0))
    assert (model.predict(X) == Y).mean() > 0.7


def test_new_rows_take_the_likeliest_class_whatever_the_costs():
    plain, costly = (self_trained("bayes", costs=costs) for costs in (None, {(0, 1): 1000}))
    assert costly.program.blocks == plain.program.blocks


def test_with_every_row_labelled_it_says_so(caplog):
    assert self_trained("bayes", Y) == rulekit.learn(X, Y, learner="bayes")
    assert "nothing to self-train on" in caplog.text


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"learner": "perceptron", "unlabelled": "self-train"}, "this learner gives none"),
        ({"learner": "cart", "task": "regression", "unlabelled": "self-train"}, "a regressor"),
        ({"unlabelled": "guess"}, "drop or self-train"),
        ({"self_training__threshold": 0.5}, "need --unlabelled self-train"),
        ({"unlabelled": "self-train", "self_training__threshold": 2}, "at most 1"),
    ],
)
def test_refusals(given, message):
    with pytest.raises(SettingError, match=message):
        rulekit.learn(X, FEW, **given)


def test_from_the_command_line(cli, examples):
    penguins = pd.read_csv(examples / "penguins.csv")
    penguins.loc[penguins.index % 10 > 0, "species"] = None
    task = ["--target", "species", "--learner", "bayes", "--unlabelled", "self-train"]
    done = cli("learn", "-", *task, input=penguins.to_csv(index=False))
    assert "of 309 unlabelled rows" in done.stderr
    assert "left out" not in done.stderr
    assert rulekit.parse(done.stdout).program.blocks[0].counts.sum() > 300


def test_a_direction_holds_in_the_last_fit_too():
    x = np.arange(600) % 60.0
    labels = np.where(np.arange(600) < 300, (x < 15) | (x > 40), np.nan)
    given = {"learner": "scorecard", "monotone": {"x": "up"}, "positive": 1}
    model = rulekit.learn({"x": x}, labels, unlabelled="self-train", **given)
    assert (np.diff(model.predict_proba({"x": x[:60]})[:, 1]) >= 0).all()
