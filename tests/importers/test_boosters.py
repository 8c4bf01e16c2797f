"""LightGBM and XGBoost, as estimators, boosters and files, against the libraries themselves."""

import json
import subprocess
import sys

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

import rulekit
from rulekit.errors import UnsupportedError
from rulekit.language.parser import parse
from rulekit.language.printer import to_text
from rulekit.runtime.scoring import Scorer
from rulekit.table.reading import read_inputs
from tests.support.engines import ALWAYS
from tests.support.originals import (
    NUMERIC,
    answers,
    assert_exports_agree,
    assert_imports,
    assert_same_answers,
    check_with_exports,
    fit,
    from_model,
    hard_rows,
    people,
)

TINY = float(np.float32(1e-35))
ODD_NUMBERS = [1e-36, -1e-36, TINY, -TINY, 1e-46, -0.5, 0.999, 2.5, -1.0, 7.2, 3e9, -3e9]
CLASSIFY = ("binary", "multiclass")


def light(task, **settings):
    kind = lightgbm.LGBMRegressor if task == "regression" else lightgbm.LGBMClassifier
    small = {"min_child_samples": 3, "min_data_per_group": 3, "cat_smooth": 1, "num_leaves": 12}
    return kind(**{"n_estimators": 4, "verbose": -1, "n_jobs": 1, **small, **settings})


def extreme(task, **settings):
    kind = xgboost.XGBRegressor if task == "regression" else xgboost.XGBClassifier
    small = {"n_estimators": 4, "max_depth": 4, "enable_categorical": True, "n_jobs": 1}
    return kind(**small | settings)


def categorised(seed):
    table = people(seed)
    table["zip code"] = (table["zip code"] * 2).astype("Int64").astype(object).astype("category")
    zips = pd.Index([int(code) for code in table["zip code"].cat.categories])
    table["zip code"] = table["zip code"].cat.rename_categories(zips)
    return table.astype({"job": "category"})


def check_booster(estimator, table, task, seed, fitting=None, **choices):
    fit(estimator, table, answers(table, task, seed), **fitting or {})
    is_light = isinstance(estimator, lightgbm.LGBMModel)

    def leaves(fitted, rows):
        return fitted.predict(rows, pred_leaf=True) if is_light else fitted.apply(rows)

    has_trees = estimator.get_params().get("booster") != "gblinear"
    tolerance = 1e-9 if is_light else 1e-6
    return assert_imports(
        estimator, table, seed, tolerance=tolerance, leaves=has_trees and leaves, **choices
    )


def named(estimator):
    return type(estimator).__name__ if hasattr(estimator, "fit") else None


MAIN_CASES = [
    *((make(task), task) for make in (light, extreme) for task in (*CLASSIFY, "regression")),
    (light("binary", zero_as_missing=True, sigmoid=1.7), "binary"),
    (light("multiclass", use_missing=False, objective="multiclassova", sigmoid=0.6), "multiclass"),
    (light("multiclass", boosting_type="rf", subsample=0.6, subsample_freq=1), "multiclass"),
    (light("regression", boosting_type="dart", drop_rate=0.5, reg_sqrt=True), "regression"),
    (extreme("binary", missing=0.0, base_score=0.3), "binary"),
    (extreme("multiclass", booster="dart", rate_drop=0.5, objective="multi:softmax"), "multiclass"),
    (extreme("regression", missing=-1.0, max_cat_to_onehot=9, gamma=0.01), "regression"),
]


@pytest.mark.parametrize(("estimator", "task"), MAIN_CASES, ids=named)
def test_frames_with_categories_and_gaps(estimator, task):
    check_with_exports(
        lambda seed: check_booster(
            clone(estimator), categorised(seed), task, seed, extra=ODD_NUMBERS
        )
    )


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_lightgbm_on_an_array_with_codes_and_infinities(zero_as_missing):
    table = people(0)[NUMERIC].assign(age=lambda frame: frame.age.abs()).to_numpy()
    estimator = light("binary", zero_as_missing=zero_as_missing, n_estimators=8)
    extra = [*ODD_NUMBERS, np.inf, -np.inf]
    fitting = {"categorical_feature": [1]}
    program, rows = check_booster(estimator, table, "binary", 0, fitting, extra=extra, n_rows=600)
    assert "x1_code" in program.named
    assert_exports_agree(program, rows)


def test_xgboost_on_an_array_with_codes():
    table = people(0)[NUMERIC].assign(age=lambda frame: frame.age.abs()).to_numpy()
    estimator = extreme("binary", feature_types=["q", "c", "q", "q"], n_estimators=8)
    program, _ = check_booster(estimator, table, "binary", 0, extra=ODD_NUMBERS, n_rows=600)
    assert "x1_code" in program.named


LIGHT_OBJECTIVES = "regression_l1 huber fair quantile mape poisson gamma tweedie cross_entropy"
EXTREME_OBJECTIVES = """
    reg:squaredlogerror reg:pseudohubererror reg:absoluteerror reg:logistic count:poisson reg:gamma
    reg:tweedie survival:cox
"""
OTHER_CASES = [
    *((light("regression", objective=name), "regression") for name in LIGHT_OBJECTIVES.split()),
    *((extreme("regression", objective=name), "regression") for name in EXTREME_OBJECTIVES.split()),
    (extreme("regression", objective="reg:quantileerror", quantile_alpha=0.3), "regression"),
    (extreme("binary", objective="binary:hinge"), "binary"),
    (extreme("binary", tree_method="exact", enable_categorical=False, gamma=1), "binary"),
    (xgboost.XGBRFClassifier(n_estimators=3, max_depth=3, n_jobs=1), "multiclass"),
    (light("binary", min_child_samples=500), "binary"),
]


@pytest.mark.parametrize(("estimator", "task"), OTHER_CASES, ids=named)
def test_objectives_and_tree_methods(estimator, task):
    table = people(1)[NUMERIC]
    target = answers(table, task)
    fit(estimator, table, target / (target.max() if task == "regression" else 1))
    tolerance = 1e-9 if isinstance(estimator, lightgbm.LGBMModel) else 1e-6
    assert_imports(estimator, table, 1, tolerance=tolerance, n_rows=60)


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_xgboost_linear(task):
    table = people(1)[["age", "tiny"]]
    estimator = extreme(task, booster="gblinear", max_depth=None, enable_categorical=False)
    check_booster(estimator, table, task, 1, n_rows=60)


@pytest.mark.parametrize(
    "ranker", [lightgbm.LGBMRanker(verbose=-1), xgboost.XGBRanker()], ids=named
)
def test_rankers_give_their_scores(ranker):
    table = people(1)[NUMERIC]
    fit(
        ranker.set_params(n_estimators=3, n_jobs=1), table, answers(table, "binary"), group=[80, 80]
    )
    assert_imports(ranker, table, 1, tolerance=1e-6, n_rows=60)


def stopped_early(estimator):
    table = categorised(4)
    target = answers(table, "multiclass", 4)
    watch = {"eval_set": [(table[100:], target[100:])]}
    quiet = {"verbose": False} if isinstance(estimator, xgboost.XGBModel) else {}
    return fit(estimator, table[:100], target[:100], **watch, **quiet), table


def test_an_xgboost_estimator_stops_at_its_best_round_and_its_booster_does_not(tmp_path):
    settings = {"n_estimators": 90, "early_stopping_rounds": 3, "learning_rate": 0.9}
    estimator, table = stopped_early(extreme("multiclass", num_parallel_tree=2, **settings))
    estimator.save_model(tmp_path / "estimator.json")
    estimator.get_booster().save_model(tmp_path / "booster.json")
    best = (estimator.best_iteration + 1) * 6
    expected = [
        (estimator, best),
        (tmp_path / "estimator.json", best),
        (estimator.get_booster(), best + 18),
        (tmp_path / "booster.json", best + 18),
    ]
    for source, n_trees in expected:
        assert len(from_model(source, check=table).blocks) == n_trees


def test_lightgbm_stops_at_its_best_round():
    table = categorised(4)
    target = answers(table, "binary", 4)
    data = lightgbm.Dataset(table[:100], target[:100])
    booster = lightgbm.train(
        {"objective": "binary", "learning_rate": 0.9, "verbose": -1, "early_stopping_round": 3},
        data,
        valid_sets=[lightgbm.Dataset(table[100:], target[100:], reference=data)],
        keep_training_booster=True,
    )
    assert (
        len(from_model(booster, check=table).blocks) == booster.best_iteration < booster.num_trees()
    )


@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_files_give_the_same_program_without_the_libraries(task, tmp_path):
    table = categorised(5)
    target = answers(table, task)
    lighter = fit(light(task, zero_as_missing=task == "regression"), table, target).booster_
    extremer = fit(extreme(task), table, target).get_booster()
    lighter.save_model(tmp_path / "light.txt")
    (tmp_path / "crlf.txt").write_bytes(lighter.model_to_string().replace("\n", "\r\n").encode())
    (tmp_path / "light.json").write_text(json.dumps(lighter.dump_model()))
    extremer.save_model(tmp_path / "extreme.json")
    extremer.save_model(tmp_path / "extreme.ubj")
    script = """
import sys
sys.modules.update(dict.fromkeys(["lightgbm", "xgboost", "sklearn", "pandas", "numba"]))
import rulekit
for path in sys.argv[1:]:
    rulekit.from_model(path).save(path + ".rules")
"""
    sources = {
        "light.txt": lighter,
        "crlf.txt": lighter,
        "light.json": lighter,
        "extreme.json": extremer,
        "extreme.ubj": extremer,
    }
    subprocess.run([sys.executable, "-c", script, *sources], cwd=tmp_path, check=True)
    for name, booster in sources.items():
        assert rulekit.load(tmp_path / f"{name}.rules").program == from_model(booster)


def test_lightgbm_lists_of_categories_find_their_columns():
    table = people(6)[["income", "job", "tiny"]].astype({"job": "category"})
    table.insert(0, "grade", pd.Categorical(np.tile(["low", "high"], 80), ["low", "high"], True))
    estimator = fit(light("binary"), table, (table.grade == "low") ^ (table.job == "temp"))
    program = from_model(estimator, check=table)
    assert program.named["grade"].known == ("low", "high")
    assert "temp" in program.named["job"].known


def test_lightgbm_lists_that_fit_two_columns_are_refused_until_named():
    table = pd.DataFrame({"flag": np.tile([0, 0, 1, 1], 20)})
    table["grade"] = pd.Categorical(np.tile(["low", "high"], 40), ["low", "high"], True)
    estimator = fit(light("binary"), table, table.grade == "low")
    with pytest.raises(UnsupportedError, match="more than one reading"):
        from_model(estimator)
    named = rulekit.from_model(estimator, check=table, categories={"grade": ["low", "high"]})
    assert named.predict_one({"flag": 0, "grade": "low"}) is True


def test_xgboost_loses_names_that_are_not_ascii_so_they_must_be_given():
    table = pd.DataFrame({"town": pd.Categorical(["Köln", "Lyon", "Århus"] * 20)})
    estimator = fit(extreme("binary"), table, table.town == "Århus")
    with pytest.raises(UnsupportedError, match='categories of "town"'):
        from_model(estimator)
    given = {"town": list(table.town.cat.categories)}
    model = rulekit.from_model(estimator, check=table, categories=given)
    assert model.predict({"town": ["Århus", "Köln"]}).tolist() == [1, 0]


def test_a_bare_xgboost_booster_must_be_told_its_mark_for_missing():
    table = people(7)[NUMERIC].to_numpy()
    estimator = fit(extreme("binary", missing=0.0), table, answers(table, "binary"))
    assert from_model(estimator.get_booster(), check=table, missing=0).steps == (
        from_model(estimator).steps
    )


def test_1000_trees_of_63_leaves_run_everywhere():
    random = np.random.default_rng(0)
    table = random.normal(size=(400, 6))
    table[random.random(table.shape) < 0.05] = np.nan
    settings = {"num_leaves": 63, "min_child_samples": 1, "learning_rate": 0.002, "max_bin": 31}
    estimator = light("binary", n_estimators=1000, **settings)
    fit(estimator, table, random.random(400) < 0.5)
    program = parse(to_text(from_model(estimator)))
    assert [block.n_outcomes for block in program.blocks] == [63] * 1000
    rows = hard_rows(program, table, 0, n_rows=12)
    assert_same_answers(
        program, rows, estimator.predict(rows.to_numpy()), estimator.predict_proba(rows.to_numpy())
    )
    assert_exports_agree(program, rows, ALWAYS)


def test_dart_as_xgboost_saves_it_since_3_3(tmp_path):
    table = people(0)[NUMERIC]
    estimator = extreme("binary", booster="dart", rate_drop=0.5, one_drop=1)
    booster = fit(estimator, table, answers(table, "binary")).get_booster()
    expected = from_model(booster, check=table)
    document = json.loads(booster.save_raw("json"))
    saved = document["learner"]["gradient_booster"]
    if saved["name"] == "dart":
        saved["gbtree"]["model"]["weight_drop"] = saved["weight_drop"]
        document["learner"]["gradient_booster"] = saved = saved["gbtree"]
    assert min(saved["model"]["weight_drop"]) < 1
    (tmp_path / "model.json").write_text(json.dumps(document))
    assert from_model(tmp_path / "model.json", check=False) == expected


def cat(task, **settings):
    kind = catboost.CatBoostRegressor if task == "regression" else catboost.CatBoostClassifier
    small = {"iterations": 4, "depth": 3, "thread_count": 1, "allow_writing_files": False}
    return kind(verbose=0, **small | settings)


CATBOOST_CASES = [
    *((cat(task), task) for task in (*CLASSIFY, "regression")),
    (cat("binary", nan_mode="Max", grow_policy="Lossguide", boost_from_average=True), "binary"),
    (cat("multiclass", grow_policy="Depthwise", loss_function="MultiClassOneVsAll"), "multiclass"),
    (cat("binary", loss_function="CrossEntropy", ignored_features=[1]), "binary"),
    (cat("regression", loss_function="Poisson", learning_rate=0.1), "regression"),
    (cat("regression", loss_function="Quantile:alpha=0.3"), "regression"),
]


@pytest.mark.parametrize(("estimator", "task"), CATBOOST_CASES, ids=named)
def test_catboost(estimator, task, tmp_path):
    table = people(2)[NUMERIC]
    target = answers(table, task)
    is_named = task != "regression" and "loss_function" not in estimator.get_params()
    fit(estimator, table, np.array(["b", "it's", "a"])[target] if is_named else target)
    program, rows = assert_imports(estimator, table, 2, extra=[np.inf, -np.inf, 1e39])
    assert_exports_agree(program, rows)
    for form in ("cbm", "json"):
        estimator.save_model(str(tmp_path / form), format=form)
        saved = rulekit.from_model(tmp_path / form, check=estimator is CATBOOST_CASES[0][0])
        assert (saved.program.steps, saved.program.output) == (program.steps, program.output)


def test_catboost_with_a_threshold_and_a_scale():
    table = people(2)[NUMERIC].to_numpy()
    estimator = fit(cat("binary"), table, answers(table, "binary") == 1)
    estimator.set_scale_and_bias(0.7, 0.2)
    estimator.set_probability_threshold(0.4)
    model = rulekit.from_model(estimator)
    assert model.predict(table).tolist() == estimator.predict(table).tolist()
    np.testing.assert_allclose(model.predict_proba(table), estimator.predict_proba(table))
    assert (model.predict(table) != model.predict_proba(table).argmax(axis=1)).any()


def test_catboost_refuses_its_own_categories_and_takes_encoded_ones():
    table = people(0, gaps=False)[["age", "job"]]
    target = answers(table, "binary")
    with pytest.raises(UnsupportedError, match=r'features \("job"\).*TargetEncoder'):
        from_model(fit(cat("binary", cat_features=["job"]), table, target))
    columns = make_column_transformer((TargetEncoder(), ["job"]), remainder="passthrough")
    assert_imports(fit(make_pipeline(columns, cat("binary")), table, target), table, 0)


@pytest.mark.parametrize(
    "estimator",
    [
        light("binary"),
        cat("binary"),
        GradientBoostingClassifier(n_estimators=2),
        HistGradientBoostingClassifier(max_iter=2),
        extreme("regression"),  # its weights are counts under squared error
    ],
    ids=named,
)
def test_boosted_trees_keep_the_counts_of_their_leaves(estimator):
    table = people(0, gaps=False)[NUMERIC]
    model = rulekit.from_model(fit(estimator, table, answers(table, "binary")))
    program = parse(model.to_text())
    columns = read_inputs(table, program.inputs)
    for block in program.blocks:
        reached = Scorer(program).outcomes(columns, block)
        assert block.counts[:, 0].tolist() == np.bincount(reached, None, block.n_outcomes).tolist()


@pytest.mark.parametrize(
    "settings",
    [
        {"base_score": 1e-8},
        {"base_score": 1 - 1e-7},
        {"objective": "multi:softprob", "num_class": 2},
        {"objective": "multi:softmax", "num_class": 2},
    ],
    ids=str,
)
def test_xgboost_with_an_extreme_start_or_a_softmax_of_two(settings):
    rows = np.random.default_rng(0).normal(size=(200, 3))
    fitted = extreme("binary", min_child_weight=0, max_delta_step=5, **settings)
    fitted.fit(rows, rows[:, 0] > rows[:, 1])
    for original in fitted, fitted.get_booster(), make_pipeline(fitted):
        found = rulekit.from_model(original, rows).predict_proba(rows)
        np.testing.assert_allclose(found[:, 1], fitted.predict_proba(rows)[:, 1], rtol=1e-4)


def test_text_for_a_model_that_knows_only_codes_names_the_remedy(cli, tmp_path):
    codes = pd.DataFrame({"job": np.arange(90) % 3, "x": np.arange(90.0)})
    fitted = light("binary").fit(codes, codes["job"] == 1, categorical_feature=["job"])
    fitted.booster_.save_model("m.txt")
    words = codes.assign(job=codes["job"].map(dict(enumerate("abc"))))
    words.to_csv("t.csv", index=False)
    words.to_parquet("t.parquet")
    assert cli("import", "m.txt", "-o", "m.rules").exit_code == 0
    for command in (
        "predict m.rules t.csv",
        "predict m.rules t.parquet",
        "import m.txt --check t.csv",
    ):
        told = cli(*command.split()).stderr
        assert "--categories" in told and "--missing" not in told
    (tmp_path / "c.json").write_text('{"job": ["a", "b", "c"]}')
    assert cli("import", "m.txt", "--categories", "c.json", "--check", "t.csv").exit_code == 0
    model = rulekit.from_model(fitted, words, categories={"job": list("abc")})
    assert model.predict(words).tolist() == fitted.predict(codes).tolist()
