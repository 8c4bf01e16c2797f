"""Every kind of scikit-learn estimator against the library itself, and then its exports."""

import numpy as np
import pytest
from sklearn import ensemble, linear_model, naive_bayes, svm, tree
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.utils import get_tags

from rulekit import Model
from rulekit.importers.registry import ESTIMATORS
from tests.support.originals import (
    CATEGORICAL,
    NUMERIC,
    answers,
    assert_exports_agree,
    assert_imports,
    check_with_exports,
    fit,
    from_model,
    people,
)

Tree = tree.DecisionTreeClassifier(max_depth=3)
Regressor = tree.DecisionTreeRegressor(max_depth=3)
Logistic, Bayes = linear_model.LogisticRegression(), naive_bayes.GaussianNB(var_smoothing=1e-2)
VOTERS = [("tree", Tree), ("gone", "drop"), ("line", Logistic), ("bayes", Bayes)]
GUESSERS = [("tree", Regressor), ("line", linear_model.Ridge())]
DECIDERS = [("svm", svm.SVC()), ("ridge", linear_model.RidgeClassifier()), ("line", Logistic)]

TREES = [
    tree.DecisionTreeClassifier(),
    tree.DecisionTreeClassifier(class_weight={0: 0.3, 1: 1.7}, max_leaf_nodes=9),
    tree.DecisionTreeRegressor(max_depth=5),
    tree.ExtraTreeClassifier(max_depth=6),
    tree.ExtraTreeRegressor(max_depth=5),
    ensemble.RandomForestClassifier(4, max_depth=4),
    ensemble.RandomForestRegressor(3, max_depth=4),
    ensemble.ExtraTreesClassifier(4, max_depth=4),
    ensemble.ExtraTreesRegressor(3, max_depth=4),
    ensemble.GradientBoostingClassifier(n_estimators=3),
    ensemble.GradientBoostingRegressor(n_estimators=3, loss="huber"),
    ensemble.GradientBoostingRegressor(n_estimators=9, init="zero", n_iter_no_change=1, tol=0.1),
    ensemble.HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=9),
    ensemble.HistGradientBoostingRegressor(max_iter=3, loss="poisson"),
    ensemble.HistGradientBoostingRegressor(early_stopping=True, n_iter_no_change=1, tol=0.003),
    ensemble.AdaBoostClassifier(n_estimators=6, learning_rate=0.7),
    ensemble.AdaBoostRegressor(n_estimators=5),
    ensemble.BaggingClassifier(Tree, 4, max_features=3, bootstrap_features=True),
    ensemble.BaggingRegressor(Regressor, 3, max_features=0.6),
]
ON_ENCODED_COLUMNS = [
    ensemble.AdaBoostClassifier(Logistic, n_estimators=3),
    ensemble.AdaBoostRegressor(linear_model.Ridge(), n_estimators=5),
    ensemble.BaggingClassifier(Logistic, 3, max_features=0.6),
    ensemble.BaggingClassifier(linear_model.Perceptron(), 3),
    ensemble.VotingClassifier(VOTERS, weights=[2, 9, 1, 1]),
    ensemble.VotingClassifier(VOTERS, voting="soft", weights=[0.5, 9, 1, 2]),
    ensemble.VotingRegressor(GUESSERS, weights=[1, 3]),
    ensemble.StackingClassifier(VOTERS, cv=2),
    ensemble.StackingClassifier(VOTERS, Tree, cv=2, stack_method="predict", passthrough=True),
    ensemble.StackingClassifier(
        [*DECIDERS, ("boost", ensemble.AdaBoostClassifier(n_estimators=2))],
        cv=2,
        stack_method="decision_function",
    ),
    ensemble.StackingRegressor(GUESSERS, cv=2, passthrough=True),
    Logistic,
    linear_model.LogisticRegressionCV(Cs=2, cv=2),
    linear_model.SGDClassifier(),
    linear_model.SGDClassifier("log_loss", alpha=0.1),
    linear_model.SGDClassifier("modified_huber", penalty="l1", alpha=0.02),
    linear_model.Perceptron(fit_intercept=False),
    linear_model.RidgeClassifier(),
    linear_model.RidgeClassifierCV(),
    LinearDiscriminantAnalysis(),
    linear_model.LinearRegression(),
    linear_model.Lasso(0.02),
    linear_model.PoissonRegressor(),
    linear_model.GammaRegressor(),
    linear_model.TweedieRegressor(power=0),
    Bayes,
    naive_bayes.BernoulliNB(binarize=0.3),
    MLPClassifier((4, 3), max_iter=15, learning_rate_init=0.05),
    MLPClassifier((3,), "tanh", max_iter=15, learning_rate_init=0.05),
    MLPRegressor(hidden_layer_sizes=(3,), activation="logistic", max_iter=9),
    MLPRegressor("poisson", (3,), "identity", max_iter=9),
    svm.LinearSVC(),
    svm.SVC(),
    svm.SVC(kernel="linear"),
    svm.NuSVC(break_ties=True),
    svm.SVR(),
    svm.NuSVR(kernel="linear"),
    GridSearchCV(Tree, {"max_depth": [1, 3]}, cv=2),
]
ON_COUNTS = [naive_bayes.MultinomialNB(), naive_bayes.ComplementNB()]


def cases(estimators):
    return [
        pytest.param(estimator, task, id=f"{type(estimator).__name__}-{task}")
        for estimator in estimators
        for task in (("binary", "multiclass") if is_classifier(estimator) else ("regression",))
    ]


def seeded(estimator, seed):
    names = [name for name in estimator.get_params() if name.endswith("random_state")]
    return clone(estimator).set_params(**dict.fromkeys(names, seed))


def encoding(scaler):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), scaler)
    return make_column_transformer(
        (numbers, NUMERIC),
        (OneHotEncoder(handle_unknown="ignore"), CATEGORICAL),
        sparse_threshold=0,
    )


def leaves_of(estimator):
    return (lambda fitted, rows: fitted.apply(rows)) if hasattr(estimator, "apply") else None


@pytest.mark.parametrize(("estimator", "task"), cases(TREES))
def test_trees_on_arrays(estimator, task):
    gaps = get_tags(estimator).input_tags.allow_nan

    def check(seed):
        table = people(seed, gaps)[NUMERIC].to_numpy()
        fitted = fit(seeded(estimator, seed), table, answers(table, task, seed))
        return assert_imports(fitted, table, seed, gaps=gaps, leaves=leaves_of(fitted))

    check_with_exports(check)


@pytest.mark.parametrize(("estimator", "task"), cases(ON_ENCODED_COLUMNS + ON_COUNTS))
def test_estimators_behind_a_pipeline(estimator, task):
    scaler = MinMaxScaler(clip=True) if estimator in ON_COUNTS else StandardScaler()
    pipeline = make_pipeline(encoding(scaler), estimator)

    def check(seed):
        # A stamp of zero would be 1,700 deviations out, where the library's own sums lose digits.
        table = people(seed, n_rows=80).assign(stamp=lambda frame: frame.stamp - 1.699e6)
        target = answers(table, task, seed)
        labels = target if task == "regression" else np.array(["b", "it's", "a"])[target]
        return assert_imports(fit(seeded(pipeline, seed), table, labels), table, seed, n_rows=60)

    check_with_exports(check)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_every_plain_linear_model():
    table = people(0, gaps=False, n_rows=40)[["income", "age", "tiny"]]
    for name, function in ESTIMATORS.items():
        kind = getattr(linear_model, name, None) or getattr(svm, name, None)
        if kind and function.endswith(("linear.regressor", "linear.classifier", "wrapper")):
            estimator = make_pipeline(StandardScaler(), kind())
            task = "binary" if is_classifier(estimator) else "regression"
            fit(estimator, table, answers(table, task))
            assert_imports(estimator, table, 0, gaps=False, n_rows=10)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_categorical_naive_bayes(task):
    table = people(0, gaps=False)[CATEGORICAL]
    pipeline = make_pipeline(OrdinalEncoder(), naive_bayes.CategoricalNB())
    fit(pipeline, table, answers(table, task))
    assert_exports_agree(*assert_imports(pipeline, table, 0, gaps=False, unseen=False))


def test_categorical_naive_bayes_truncates_raw_codes():
    codes = np.random.default_rng(0).integers(4, size=(60, 2)).astype(float)
    fitted = naive_bayes.CategoricalNB().fit(codes, codes.sum(axis=1) > 3)
    rows = np.array([[-0.9, 0.999], [1.0, 1.5], [np.nextafter(2, 0), 3.99], [2.0, 3.0]])
    assert from_model(fitted, check=rows).output.classes == (False, True)


def categorical_cases():
    kinds = [
        tree.DecisionTreeClassifier(max_depth=5),
        tree.ExtraTreeRegressor(max_depth=5),
        ensemble.RandomForestRegressor(3, max_depth=4),
        ensemble.ExtraTreesClassifier(3, max_depth=5),
        ensemble.HistGradientBoostingClassifier(max_iter=4, min_samples_leaf=5),
        ensemble.HistGradientBoostingRegressor(max_iter=4, min_samples_leaf=5),
    ]
    # Only scikit-learn 1.10 and later split a plain tree on categories, and only for two classes.
    found = cases(kind for kind in kinds if "categorical_features" in kind.get_params())
    return [case for case in found if case.id != "DecisionTreeClassifier-multiclass"]


@pytest.mark.parametrize(("estimator", "task"), categorical_cases())
def test_splits_on_categories(estimator, task):
    def check(seed):
        table = people(seed)
        own = seeded(estimator, seed).set_params(categorical_features=CATEGORICAL)
        fit(own, table, answers(table, task, seed))
        program, rows = assert_imports(own, table, seed, leaves=leaves_of(own))
        job, seen = program.named["job"], set(table.job.dropna())
        # Only the values that a rule tests are listed, and it may test none.
        known = set(job.known or ())
        assert known <= seen and job.has_others == (set() < known < seen)
        return program, rows

    check_with_exports(check)


def test_a_stump_on_one_and_two_tenths_sends_their_midpoint_right():
    fitted = tree.DecisionTreeClassifier().fit([[0.1], [0.2]], ["low", "high"])
    assert fitted.predict([[0.15]]) == ["high"]
    (test,) = from_model(fitted).result.rules[0].tests
    assert test.holds(0.15) == test.holds(0.2) != test.holds(0.1)


def test_an_infinite_cut_asks_whether_the_value_is_missing():
    fitted = tree.DecisionTreeClassifier().fit([[1], [2], [np.nan], [np.nan]], [0, 0, 1, 1])
    (test,) = from_model(fitted).result.rules[0].tests
    assert test.op.name == "PRESENT"


@pytest.mark.parametrize(
    ("estimator", "label"),
    [
        (ensemble.GradientBoostingClassifier(n_estimators=2), 1),
        (ensemble.HistGradientBoostingClassifier(max_iter=2), 0),
        (linear_model.RidgeClassifier(), 0),
        (svm.SVC(kernel="linear"), 1),
    ],
)
def test_a_margin_of_zero_goes_where_the_library_sends_it(estimator, label):
    fit(estimator, np.zeros((4, 1)), [0, 1, 0, 1])
    assert estimator.decision_function([[0.0]]) == [0]
    assert (
        Model(from_model(estimator)).predict_one({"x0": 0.0}) == label == estimator.predict([[0]])
    )


def test_the_exponential_loss_doubles_the_margin():
    table = people(0, gaps=False)[NUMERIC]
    estimator = ensemble.GradientBoostingClassifier(n_estimators=3, loss="exponential")
    assert_imports(fit(estimator, table, answers(table, "binary")), table, 0, gaps=False)


@pytest.mark.parametrize("member", [Logistic, Tree, Bayes, MLPClassifier(2, max_iter=5), svm.SVC()])
def test_a_bagged_member_may_never_meet_a_class(member):
    table = people(0, gaps=False, n_rows=40)[["age", "tiny"]]
    labels = answers(table, "binary") * 2
    labels[0], labels[1] = 1, 3
    bag = ensemble.BaggingClassifier(make_pipeline(StandardScaler(), member), 8, random_state=0)
    assert {len(own.classes_) for own in fit(bag, table, labels).estimators_} >= {3, 4}
    assert_imports(bag, table, 0, gaps=False, n_rows=40)


def test_a_chain_2000_deep():
    column = np.arange(2001.0)[:, None]
    fitted = tree.DecisionTreeClassifier().fit(column, np.arange(2001) % 2)
    assert fitted.get_depth() == 2000
    assert_exports_agree(*assert_imports(fitted, column, 0, n_rows=20, leaves=leaves_of(fitted)))
