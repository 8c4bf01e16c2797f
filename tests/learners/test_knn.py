import numpy as np
import pytest
from sklearn.datasets import load_wine, make_blobs, make_classification
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import rulekit


def knn(data, target, **given):
    return rulekit.learn(data, target, learner="knn", **given)


def examples_of(model):
    return model.program.named["neighbours"]


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_agrees_with_scikit_learn(weights):
    X, y = load_wine(return_X_y=True)
    theirs = make_pipeline(
        MinMaxScaler(), KNeighborsClassifier(5, weights=weights, algorithm="kd_tree")
    )
    ours = knn(X[::2], y[::2], n_neighbors=5, weights=weights)
    expected = theirs.fit(X[::2], y[::2]).predict_proba(X)
    np.testing.assert_allclose(ours.predict_proba(X), expected, atol=1e-9)


def test_distance_over_mixed_types_and_gaps():
    table = {"age": [20.0, 60.0, None], "job": ["a", "b", "b"], "y": ["p", "q", "r"]}
    model = knn(table, "y", n_neighbors=3, weights="distance")
    # Age spans 40; a different category and a gap each count 1.
    weights = np.array([0.25**2 + 1, 0.75**2, 1]) ** -0.5
    found = model.predict_proba({"age": [30.0], "job": ["b"]})[0]
    np.testing.assert_allclose(found, weights / weights.sum())


def test_neighbours_at_the_same_distance_all_vote():
    model = knn({"job": ["a", "b", "c", "d"], "y": [0, 1, 1, 1]}, "y", n_neighbors=1)
    assert model.predict_proba({"job": ["new"]}).tolist() == [[0.25, 0.75]]


def test_cross_validation_chooses_more_neighbours_for_noise():
    X, y = make_classification(400, 2, n_redundant=0, class_sep=2, flip_y=0.4, random_state=0)
    assert examples_of(knn(X, y)).parameter > 5
    steps = np.arange(200.0).repeat(2)
    assert examples_of(knn(steps[:, None], steps % 2)).parameter == 1


def test_condensing_keeps_few_rows_that_label_all_the_others():
    X, y = make_blobs(1500, centers=4, cluster_std=0.9, random_state=0)
    model = knn(X, y, condense=True)
    assert len(examples_of(model).values) < 400
    assert (model.predict(X) == y).all()


def test_more_neighbours_than_rows():
    assert examples_of(knn([[0.0], [1.0]], ["a", "b"], n_neighbors=9)).parameter == 2


def test_with_no_useful_column_it_gives_the_commonest_class():
    model = knn([[1.0, np.nan]] * 4, list("abbb"))
    assert model.predict_proba([[5.0, 5.0]]).tolist() == [[0.25, 0.75]]


def test_a_count_repeats_an_example():
    model = knn([[0.0], [1.0]], ["a", "b"], count=[1, 2], n_neighbors=3)
    assert model.predict_proba([[0.0]]).tolist() == [[1 / 3, 2 / 3]]


@pytest.mark.parametrize("learner", [["knn"], ["vote", "--set", "members=stump,knn"]])
def test_writing_the_file_says_that_it_holds_rows(cli, examples, learner):
    task = ["--target", "play", "--no-validate", "-o", "golf.rules", "--learner", *learner]
    assert "holds training rows (14 examples)" in cli("learn", examples / "golf.csv", *task).stderr


def test_saving_says_so_too(examples, tmp_path, caplog):
    knn(examples / "golf.csv", "play").save(tmp_path / "golf.rules")
    assert "holds training rows (14 examples)" in caplog.text
    assert "# These are rows of the training table" in (tmp_path / "golf.rules").read_text()
