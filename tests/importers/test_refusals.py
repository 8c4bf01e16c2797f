"""What cannot be reproduced is refused by name, and a damaged file gives no traceback."""

import json
from types import SimpleNamespace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostRegressor
from hypothesis import given
from hypothesis import strategies as st
from sklearn import ensemble, linear_model, preprocessing, svm
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier as Tree

from rulekit.errors import RulekitError, SettingError, UnsupportedError
from rulekit.importers.boosters.catboost import of_model
from rulekit.importers.scikit.trees import _category_splits, _histogram_tree
from rulekit.language.parser import parse
from rulekit.language.printer import to_text
from tests.support.originals import fit, from_model

X = np.random.default_rng(0).integers(1, 5, size=(60, 2)).astype(float)
Y = (X.sum(axis=1) > 5).astype(int)
TWO = np.column_stack([Y, X[:, 0] > 2])
THREE = np.arange(60) % 3


class Altered(Tree):
    def predict(self, X):
        return 1 - super().predict(X)


def squared(target, guess):
    return guess - target, np.ones(len(guess))


def light(**settings):
    return lightgbm.LGBMRegressor(n_estimators=2, min_child_samples=2, verbose=-1, **settings)


def extreme(**settings):
    return xgboost.XGBClassifier(n_estimators=2, n_jobs=1, **settings)


@pytest.mark.parametrize(
    ("estimator", "target", "named"),
    [
        (KNeighborsClassifier(), Y, "KNeighborsClassifier"),
        (Altered(), Y, "Altered"),
        (make_pipeline(PCA(), Tree()), Y, "step PCA"),
        (make_pipeline(KNNImputer(), Tree()), Y, "step KNNImputer"),
        (make_pipeline(preprocessing.FunctionTransformer(np.log), Tree()), Y, r"Transformer\(log"),
        (make_pipeline(preprocessing.StandardScaler()), Y, "estimator StandardScaler"),
        (
            make_pipeline(preprocessing.StandardScaler(), preprocessing.OneHotEncoder(), Tree()),
            Y,
            '"x0" is scaled before',
        ),
        (ensemble.BaggingClassifier(KNeighborsClassifier(), 2), Y, "KNeighborsClassifier"),
        (ensemble.GradientBoostingRegressor(init=linear_model.Ridge(), n_estimators=1), Y, "Ridge"),
        (Tree(), TWO, "several outputs"),
        (ensemble.RandomForestRegressor(2), TWO, "2 outputs"),
        (linear_model.Ridge(), TWO, "2 outputs"),
        (linear_model.RidgeClassifier(), TWO, "multilabel"),
        (MLPClassifier(2, max_iter=1), TWO, "multilabel"),
        (svm.SVC(kernel="poly"), Y, "kernel poly"),
        (svm.SVC(probability=True), Y, "probability=True"),
        (lightgbm.LGBMClassifier(n_estimators=2, pred_early_stop=True), Y, "pred_early_stop"),
        (GridSearchCV(Tree(), {"max_depth": [1]}, cv=2, refit=False), Y, "refit=True"),
        (light(linear_tree=True), Y, "linear_tree"),
        (light(objective="cross_entropy_lambda"), Y, "cross_entropy_lambda"),
        (light(objective=squared), Y, "objective squared"),
        (extreme(objective="binary:logitraw"), Y, "binary:logitraw"),
        (extreme(objective="reg:squarederror"), Y, "reg:squarederror"),
        (extreme(multi_strategy="multi_output_tree"), THREE, "multi_output_tree"),
        (extreme(booster="gblinear"), THREE, "gblinear"),
        (extreme(), TWO, "multilabel"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused_by_name(estimator, target, named):
    with pytest.raises(UnsupportedError, match=named):
        from_model(fit(estimator, X, target))


@pytest.mark.parametrize(
    "model", [Tree(), make_pipeline(SimpleImputer(), Tree()), light(), extreme()]
)
def test_a_model_that_is_not_fitted(model):
    with pytest.raises(UnsupportedError, match="not fitted"):
        from_model(model)


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        (["a", None, np.nan, "b"], "None from NaN"),
        (list(pd.date_range("2024-01-01", periods=4).date), "date"),
        ([1, 2, 3, 2**53 + 1], "9007199254740993"),
    ],
)
def test_categories_that_rules_cannot_tell_apart(cells, named):
    table = pd.DataFrame({"code": pd.Series(cells, dtype=object)})
    with pytest.raises(UnsupportedError, match=named):
        from_model(make_pipeline(preprocessing.OneHotEncoder(), Tree()).fit(table, [0, 1, 0, 1]))


def test_fields_and_split_kinds_of_a_later_scikit_learn():
    with pytest.raises(UnsupportedError, match='field "slope"'):
        _histogram_tree(SimpleNamespace(nodes=np.zeros(1, [("value", float), ("slope", float)])))
    fields = ["left_child", "split_kind", "feature", "left_cat_bitset"]
    with pytest.raises(UnsupportedError, match="split kind 3"):
        _category_splits(np.array([(1, 3, 0, 0)], [(field, int) for field in fields]), [None])


@pytest.fixture(scope="module")
def saved():
    table = pd.DataFrame({"a": X[:, 0], "b": pd.Categorical(X[:, 1].astype(int).astype(str))})
    booster = fit(light(min_data_per_group=2, cat_smooth=0), table, Y).booster_
    text = booster.model_to_string()
    numeric = CatBoostRegressor(2, depth=2, verbose=0, allow_writing_files=False).fit(X, Y)
    document = of_model(numeric).document
    document["model_info"] = {"params": {"loss_function": {"type": "RMSE"}}}
    return {
        "catboost": json.dumps(document),
        "text": text[: text.index("\nparameters:")] + text[text.index("\npandas_categorical") :],
        "dump": json.dumps(booster.dump_model()),
        "json": fit(extreme(enable_categorical=True), table, Y)
        .get_booster()
        .save_raw("json")
        .decode(),
    }


@pytest.mark.parametrize(
    ("form", "old", "new", "named"),
    [
        ("text", "version=v4", "version=v5", '"v5"'),
        ("text", "label_index", "leaf_scale", '"leaf_scale"'),
        ("text", "shrinkage", "slope", '"slope"'),
        ("text", "objective=regression", "objective=regression twist:2", '"twist"'),
        ("text", "objective=regression\n", "", '"custom"'),
        ("text", "decision_type=", "decision_type=18 ", "decision_type 18"),
        ("text", "end of trees", "", "cut short"),
        ("catboost", "FloatFeature", "OnlineCtr", '"OnlineCtr"'),
        ("catboost", "RMSE", "MultiRMSE", '"MultiRMSE"'),
        ("dump", '"<="', '"<"', 'split "<"'),
        ("json", '"version":[3', '"version":[4', "XGBoost 4"),
        ("json", '"enc"', '"unsaved"', 'categories of "b"'),
        ("json", "sum_hessian", "slopes", '"slopes"'),
        ("json", '"split_type":[', '"split_type":[2,', "split_type 2"),
        ("json", '"name":"gbtree"', '"name":"gbnet"', '"gbnet"'),
        ("json", '"left_children":[1', '"left_children":[0', "child that does not exist"),
        ("json", '"left_children":[1', '"left_children":[2', "two parents"),
        ("json", '"split_indices":[', '"split_indices":[9', "column that does not exist"),
        ("json", '"objective":', '"feature_types":[],"attributes":', "no field 'objective'"),
    ],
)
def test_altered_files(saved, form, old, new, named, tmp_path):
    assert old in saved[form]
    (tmp_path / "model").write_text(saved[form].replace(old, new))
    with pytest.raises(UnsupportedError, match=named):
        from_model(tmp_path / "model")


def test_a_file_that_crashes_its_library_is_refused(saved, tmp_path):
    document = json.loads(saved["json"])
    document["learner"]["gradient_booster"]["model"]["trees"][0]["parents"][1] = 2**30
    (tmp_path / "model").write_text(json.dumps(document))
    with pytest.raises(UnsupportedError, match="XGBoost crashes"):
        from_model(tmp_path / "model")


@given(st.data())
def test_a_damaged_file_is_refused_or_gives_a_valid_program(saved, tmp_path_factory, data):
    text = saved[data.draw(st.sampled_from(sorted(saved)))]
    at = data.draw(st.sampled_from([at for at, c in enumerate(text) if c.isdigit() or c in '"=']))
    junk = data.draw(st.sampled_from(["", "-", "9", "0", "99999999999", "nan", "1e999", '"', ","]))
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_text(text[:at] + junk + text[at + 1 :])
    try:
        program = from_model(path, check=False)
    except RulekitError as error:
        assert str(error)
    else:
        assert parse(to_text(program)) == program


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"names": ["a"]}, "takes 2 columns"),
        ({"names": ["a", "a"]}, "1 different names"),
        ({"classes": ["no"]}, "has 2 classes"),
        ({"booleans": ["x2"]}, 'no column "x2"'),
        ({"categories": {"x0": ["a"]}}, "for LightGBM and XGBoost"),
        ({"missing": 0}, "for XGBoost"),
        ({"check": pd.DataFrame(np.ones((2, 3)), columns=list("abc"))}, "name them"),
    ],
)
def test_options_that_do_not_fit_the_model(options, named):
    with pytest.raises(SettingError, match=named):
        from_model(Tree().fit(X, Y), **options)
