"""The learners that scikit-learn fits."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

import rulekit
from rulekit.errors import SettingError
from rulekit.language.parser import parse
from rulekit.language.printer import to_text
from rulekit.learners.recipe import Recipe
from rulekit.runtime.scoring import Scorer
from rulekit.table.reading import AS_IS, read_training
from tests.support.engines import assert_sql_agrees
from tests.support.exported import assert_python_agrees
from tests.support.trees import mixed_table

CORNERS = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
AND, XOR = [0, 0, 0, 1], [0, 1, 1, 0]
LEARNERS = [
    ("logistic", {}),
    ("lda", {}),
    ("perceptron", {}),
    ("svm", {}),
    ("svm", {"kernel": "rbf"}),
    ("mlp", {"hidden_layer_sizes": 4, "tol": 1e-2}),
]
each_learner = pytest.mark.parametrize(("learner", "settings"), LEARNERS)


@pytest.fixture(scope="module")
def penguins(examples):
    table = pd.read_csv(examples / "penguins.csv").dropna().reset_index(drop=True)
    return table.drop(columns="species"), table.species.to_numpy(object)


@pytest.mark.parametrize("seed", range(3))
def test_the_perceptron_learns_and(seed, caplog):
    model = rulekit.learn(CORNERS, AND, learner="perceptron", seed=seed)
    assert model.predict(CORNERS).tolist() == AND
    assert "converge" not in caplog.text


def test_the_perceptron_cannot_learn_xor_and_says_so(caplog):
    assert rulekit.learn(CORNERS, XOR, learner="perceptron").predict(CORNERS).tolist() != XOR
    assert "perceptron did not converge" in caplog.text


@pytest.mark.parametrize("seed", range(3))
def test_a_hidden_layer_learns_xor(seed):
    assert rulekit.learn(CORNERS, XOR, learner="mlp", seed=seed).predict(CORNERS).tolist() == XOR


def by_scikit_learn(estimator, table, labels):
    parts = [
        (StandardScaler() if column.dtype.kind in "if" else OneHotEncoder(), [name])
        for name, column in table.items()
    ]
    columns = make_column_transformer(*parts, sparse_threshold=0)
    return make_pipeline(columns, estimator).fit(table, labels)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("learner", "settings", "estimator"),
    [
        ("logistic", {"C": 0.5}, LogisticRegression(C=0.5)),
        ("lda", {}, LinearDiscriminantAnalysis()),
        ("lda", {"shrinkage": 0.2}, LinearDiscriminantAnalysis("lsqr", 0.2)),
        ("svm", {"C": 0.01}, LinearSVC(C=0.01, dual=False)),
        ("svm", {"kernel": "rbf", "gamma": 0.7, "C": 0.2}, SVC(gamma=0.7, C=0.2)),
        (
            "mlp",
            {"hidden_layer_sizes": "5,3", "activation": "tanh", "tol": 0.01},
            MLPClassifier(
                (5, 3), "tanh", alpha=0.1, learning_rate_init=0.01, tol=0.01, random_state=0
            ),
        ),
    ],
)
def test_agreement_with_scikit_learn(penguins, learner, settings, estimator, n_classes):
    table, labels = penguins
    labels = labels if n_classes == 3 else labels == "Adelie"
    model = rulekit.learn(table[::2], labels[::2], learner=learner, options=AS_IS, **settings)
    theirs = by_scikit_learn(estimator, table[::2], labels[::2])
    rows = table.apply(lambda column: column.sample(80, random_state=len(column.name)).to_numpy())
    assert model.predict(rows).tolist() == theirs.predict(rows).tolist()
    if hasattr(theirs, "predict_proba"):
        np.testing.assert_allclose(model.predict_proba(rows), theirs.predict_proba(rows), atol=1e-8)


def test_the_perceptron_agrees_with_scikit_learn_after_as_many_passes(penguins):
    table, labels = penguins[0], penguins[1] == "Gentoo"
    model = rulekit.learn(table, labels, learner="perceptron", shuffle=False, options=AS_IS)
    passes = model.program.provenance.iterations
    theirs = by_scikit_learn(Perceptron(shuffle=False, max_iter=passes, tol=None), table, labels)
    rows = table.apply(lambda column: column.sample(200, random_state=len(column.name)).to_numpy())
    assert model.predict(rows).tolist() == theirs.predict(rows).tolist()


@pytest.mark.parametrize(
    ("learner", "settings"),
    [("logistic", {"tol": 1e-9}), ("lda", {}), ("lda", {"shrinkage": 0.3})],
)
def test_a_count_stands_for_so_many_rows(penguins, learner, settings):
    table, labels = penguins[0].drop(columns="island"), penguins[1]
    weights = np.random.default_rng(0).integers(4, size=len(table))
    copies = np.repeat(np.arange(len(table)), weights)
    common = {"learner": learner, "options": AS_IS, **settings}
    weighted = rulekit.learn(table, labels, count=weights, **common)
    repeated = rulekit.learn(table.iloc[copies], labels[copies], **common)
    np.testing.assert_allclose(
        weighted.predict_proba(table), repeated.predict_proba(table), atol=1e-5
    )


@pytest.fixture(scope="module")
def overlapping():
    random = np.random.default_rng(0)
    labels = np.repeat(["bad", "good"], 100)
    return random.normal(size=(200, 2)) + (labels == "good")[:, None], labels


@each_learner
def test_costs_and_weights_move_the_boundary(overlapping, learner, settings):
    table, labels = overlapping

    def learned(**more):
        return rulekit.learn(table, labels, learner=learner, **settings, **more)

    plain, costed = learned(), learned(costs={("bad", "good"): 6})
    weighted = learned(weight=np.where(labels == "bad", 6.0, 1.0))
    n_plain, *others = ((m.predict(table) == "bad").sum() for m in (plain, costed, weighted))
    assert min(others) > n_plain + 15
    assert 'costs {"bad" as "good": 6}' in costed.to_text()
    if learner in ("logistic", "lda", "mlp"):
        shares = plain.predict_proba(table)
        np.testing.assert_array_equal(costed.predict_proba(table), shares)
        assert ((costed.predict(table) == "bad") == (6 * shares[:, 0] >= shares[:, 1])).all()


@each_learner
def test_awkward_columns_reload_and_export(learner, settings):
    random = np.random.default_rng(0)
    labels = np.array([3, 7, -1] * 10)
    table = pd.DataFrame(
        {
            "gaps": np.where(labels == 3, np.nan, random.normal(size=30)),
            "huge": random.choice([1e308, -1e308, np.inf, 0], 30),
            "score": np.where(labels == 7, "it's", random.choice(["a\nb", None], 30)),
            "day": pd.to_datetime("2024-01-01")
            + pd.to_timedelta(random.integers(99, size=30), "D"),
            "flag": random.random(30) > 0.5,
            "same": 1.0,
            "empty": np.nan,
        }
    )
    model = rulekit.learn(table, labels, learner=learner, options=AS_IS, **settings)
    assert rulekit.parse(model.to_text()) == model
    assert (model.predict(table) == labels).mean() > 0.9
    assert {"same", "empty"}.isdisjoint(item.name for item in model.program.used_inputs)
    assert_python_agrees(model.program)
    assert_sql_agrees(model.program, tolerance=1e-12)


@each_learner
@pytest.mark.parametrize(
    ("column", "labels", "expected"),
    [([1.0, 2.0], "aa", "aa"), ([1.0, 1.0, 1.0], "abb", "bbb"), ([1.0, 2.0], "ab", "ab")],
)
def test_the_smallest_tables(learner, settings, column, labels, expected):
    table = np.array(column)[:, None]
    given = {} if learner == "mlp" else settings
    model = rulekit.learn(table, list(labels), learner=learner, **given)
    assert "".join(model.predict(table)) == expected


@each_learner
def test_a_class_that_the_rows_lack_is_never_the_answer(penguins, learner, settings):
    training = read_training(*penguins, options=AS_IS)
    program = Recipe.of(learner, settings).fit(training.take(np.flatnonzero(training.target > 0)))
    model = rulekit.Model(program)
    assert set(model.predict(penguins[0])) == {"Chinstrap", "Gentoo"}
    assert not model.predict_proba(penguins[0])[:, 0].any()


def test_a_gap_in_a_column_that_had_none_reads_as_its_default(penguins):
    model = rulekit.learn(*penguins, learner="logistic")
    assert "missing" not in model.to_text()
    defaults = {item.name: [item.default] for item in model.program.inputs}
    gaps = model.predict_proba({name: [None] for name in defaults})
    np.testing.assert_array_equal(gaps, model.predict_proba(defaults))


def test_rare_categories_count_as_one():
    table = {"town": ["a"] * 5 + ["b"] * 4 + ["c", "d"]}
    model = rulekit.learn(table, [0] * 5 + [1] * 6, learner="logistic", max_categories=2)
    shares = model.predict_proba({"town": ["a", "b", "c", "d", "unseen"]})[:, 1]
    assert len(set(shares[:3])) == 3
    assert len(set(shares[2:])) == 1


def test_stopping_early_is_reported(penguins, caplog):
    rulekit.learn(*penguins, learner="logistic", max_iter=2)
    assert "logistic did not converge in 2 iterations" in caplog.text


@pytest.mark.parametrize("sizes", ["0", "8,x", "", 10**6])
def test_layers_that_cannot_be(sizes):
    with pytest.raises(SettingError, match="hidden_layer_sizes"):
        rulekit.learn(CORNERS, XOR, learner="mlp", hidden_layer_sizes=sizes)


def test_listing_the_settings_loads_no_heavy_library():
    script = """
import sys
from rulekit.learners.fitted import learners
from rulekit.learners.trees import learners
from rulekit.learners.ensembles import adaboost, bagging, voting
from rulekit.learners.pushdown import recounting
sys.exit(bool({"sklearn", "numba", "pandas"} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("learner", ["logistic", "svm"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_points_of_a_linear_model_count_their_rows(learner, n_classes):
    rows = mixed_table(1, n_classes=n_classes, weights="whole")
    program = parse(to_text(Recipe.of(learner).fit(rows)))
    assert len(program.blocks) >= 4
    for block in program.blocks:
        reached = Scorer(program).outcomes(rows.table, block)
        expected = np.bincount(reached, rows.weights, block.n_outcomes)
        assert expected.sum() == rows.weights.sum()
        assert block.counts.sum(axis=1).tolist() == expected.tolist()
