"""`rulekit import`, and the comparison with the original."""

import codecs
import json
import pickle
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import rulekit
from rulekit.errors import DataError
from rulekit.importers import splits
from rulekit.importers.check import MismatchError
from rulekit.importers.scikit import trees
from tests.support.originals import NUMERIC, answers, fit, people


@pytest.fixture
def table(cli):
    table = people(0).rename(columns={"income": "net income"})
    table.assign(note="x").to_csv("people.csv", index=False)
    return table


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize("compress", [0, 3, "gzip"])
def test_a_pickle_is_not_loaded_without_the_flag(cli, compress):
    joblib.dump(Trap(), "model.txt", compress=compress)
    result = cli("import", "model.txt")
    assert (result.exit_code, "--allow-pickle" in result.stderr) == (2, True)
    assert not Path("sprung").exists()
    assert "NoneType" in cli("import", "model.txt", "--allow-pickle").stderr
    assert Path("sprung").exists()


def test_a_pickled_pipeline_is_checked_on_a_csv_file(cli, table):
    columns = make_column_transformer(
        (OneHotEncoder(), ["job", "zip code"]), ("drop", ["tiny"]), remainder="passthrough"
    )
    pipeline = make_pipeline(columns, DecisionTreeClassifier(random_state=0))
    Path("m.pkl").write_bytes(pickle.dumps(pipeline.fit(table, table.owner ^ (table.age > 2))))
    options = ["--check", "people.csv", "--json", "--target", "risk", "-o", "m.rules"]
    report = json.loads(cli("import", "m.pkl", "--allow-pickle", *options).stdout)
    assert (report["agrees"], report["n_rows"], report["largest_distance"]) == (True, 160, 0)
    assert "input owner: boolean\n\noutput risk: {false, true}" in Path("m.rules").read_text()
    assert (
        rulekit.load("m.rules").predict("people.csv").tolist() == pipeline.predict(table).tolist()
    )


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_a_saved_booster_takes_its_spelling_from_the_table(cli, table, library):
    table = table.astype({"job": "category"})
    if library == "lightgbm":
        model = fit(
            lightgbm.LGBMClassifier(n_estimators=5, verbose=-1), table, table.age > 2
        ).booster_
    else:
        model = fit(
            xgboost.XGBClassifier(n_estimators=5, enable_categorical=True), table, table.age > 2
        )
    model.save_model("model.json")
    result = cli("import", "model.json", "--check", "people.csv", "--class", "no", "--class", "yes")
    assert "on 160 rows: they agree" in result.stderr
    imported = rulekit.parse(result.stdout)
    assert [item.name for item in imported.program.inputs] == list(table)
    assert imported.predict(table).tolist() == np.where(table.age > 2, "yes", "no").tolist()


def test_names_and_categories_for_a_booster_fitted_on_codes(cli):
    codes = np.column_stack([np.arange(90) % 3, np.arange(90) % 2])
    model = lightgbm.LGBMClassifier(n_estimators=9, verbose=-1, min_data_per_group=5)
    fit(model, codes, codes[:, 0] == 1, categorical_feature=[0]).booster_.save_model("model.txt")
    Path("names.json").write_text('{"job": ["fixed", "temp", "none"]}')
    Path("rows.csv").write_text("car,job\ntrue,temp\nfalse,none\n,other\n")
    options = ["--name", "job", "--name", "car", "--boolean", "car", "--categories", "names.json"]
    result = cli("import", "model.txt", *options, "--check", "rows.csv")
    assert "input car: boolean" in result.stdout
    assert rulekit.parse(result.stdout).predict("rows.csv").tolist() == [1, 0, 0]


def test_a_difference_is_listed_and_no_file_is_written(cli):
    """LightGBM rounds an array of integers to float32, and the rules read doubles."""
    column = np.repeat([2.0**24, 2.0**24 + 1], 30)[:, None]
    model = fit(lightgbm.LGBMClassifier(n_estimators=3, verbose=-1), column, column[:, 0] % 2)
    with pytest.raises(MismatchError, match="on 60 rows: 30 differ") as caught:
        rulekit.from_model(model, check=column.astype(int))
    first = caught.value.report.differences[0]
    assert (first.row, first.original, first.imported) == (30, 0, 1)
    line = LogisticRegression().fit([[0], [1]], [0, 1])
    line.predict_proba = DecisionTreeClassifier().fit([[0], [1]], [0, 1]).predict_proba
    joblib.dump(line, "line.pkl")
    Path("rows.csv").write_text("x\n0\n1\n")
    result = cli("import", "line.pkl", "--allow-pickle", "--check", "rows.csv", "-o", "m.rules")
    assert (result.exit_code, Path("m.rules").exists()) == (1, False)
    assert "rows.csv, line 2: both say 0 (0.44 apart)" in result.stdout


def test_a_label_decided_by_rounding_is_listed_as_a_near_tie():
    model = xgboost.XGBClassifier(n_estimators=1, base_score=0.5, learning_rate=1e-9)
    column = np.repeat([0.0, 1.0], 20)[:, None]
    report = rulekit.from_model(model.fit(column, column[:, 0]), check=column).import_report
    assert report.agrees
    assert [tie.row for tie in report.ties] == list(range(20, 40))
    assert "Near ties: 20" in str(report)


def test_a_regressor_and_a_hard_vote_are_checked():
    table = people(0, gaps=False)[NUMERIC]
    line = make_pipeline(StandardScaler(), LinearRegression()).fit(
        table, answers(table, "regression")
    )
    assert rulekit.from_model(line, check=table).import_report.compared == "numbers"
    trees = [(str(depth), DecisionTreeClassifier(max_depth=depth)) for depth in (1, 2)]
    vote = VotingClassifier(trees).fit(table, answers(table, "multiclass"))
    report = rulekit.from_model(vote, check=table).import_report
    assert (report.compared, report.ties) == ("labels", ())
    report = rulekit.from_model(line, check=people(0)).import_report
    assert report.n_abstained == report.n_tried == people(0)[NUMERIC].isna().any(axis=1).sum()
    with pytest.raises(DataError, match=r"no row gets an answer, the first because .*age"):
        rulekit.from_model(line, check=table.assign(age=np.nan))


def test_float32_rows_are_allowed_the_rounding_of_float32():
    table = people(0, gaps=False)[["age", "tiny"]].to_numpy(np.float32)
    line = make_pipeline(StandardScaler(), LogisticRegression()).fit(
        table, answers(table, "binary")
    )
    assert 1e-9 < rulekit.from_model(line, check=table).import_report.largest_distance < 1e-6
    assert rulekit.from_model(line, check=table.astype(float)).import_report.tolerance == 1e-9


def test_an_import_checks_itself_without_a_table(cli):
    line = LogisticRegression().fit([[0], [1]], [0, 1])
    assert rulekit.from_model(line).import_report.generated
    line.predict_proba = DecisionTreeClassifier().fit([[0], [1]], [0, 1]).predict_proba
    with pytest.raises(MismatchError, match="generated rows"):
        rulekit.from_model(line)
    assert rulekit.from_model(line, check=False).import_report is None
    joblib.dump(line, "line.pkl")
    result = cli("import", "line.pkl", "--allow-pickle", "-o", "m.rules")
    assert (result.exit_code, Path("m.rules").exists()) == (1, False)
    assert cli("import", "line.pkl", "--allow-pickle", "--no-check").exit_code == 0


def test_the_check_finds_a_cut_that_is_one_double_out(monkeypatch):
    exact = splits.highest_within
    monkeypatch.setattr(splits, "highest_within", lambda *a: np.nextafter(exact(*a), np.inf))
    with pytest.raises(MismatchError):
        rulekit.from_model(DecisionTreeClassifier().fit([[0.1], [0.2]], [0, 1]))


def test_the_check_finds_a_row_that_only_the_rules_refuse(monkeypatch):
    monkeypatch.setattr(trees, "takes_gaps", lambda fitted: False)
    with pytest.raises(MismatchError, match="the rules give no answer"):
        rulekit.from_model(DecisionTreeClassifier().fit([[0.1], [0.2]], [0, 1]))


@pytest.mark.parametrize("start", [b"", codecs.BOM_UTF8])
def test_a_lightgbm_file_with_crlf_line_ends_is_checked(cli, table, start):
    model = fit(lightgbm.LGBMClassifier(n_estimators=5, verbose=-1), table[["age"]], table.age > 2)
    text = model.booster_.model_to_string()
    Path("model.txt").write_bytes(start + text.replace("\n", "\r\n").encode())
    result = cli("import", "model.txt", "--check", "people.csv")
    assert "on 160 rows: they agree" in result.stderr
    assert rulekit.parse(result.stdout) == rulekit.from_model(model.booster_)


@pytest.mark.parametrize("mark", ["NA", "None", "#N/A"])
def test_marks_that_pandas_read_as_missing_are_declared(cli, mark):
    Path("rows.csv").write_text("job,n\n" + f"a,1\nb,1\n{mark},1\n" * 20)
    table = pd.read_csv("rows.csv")
    columns = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["job"]))
    pipeline = make_pipeline(columns, LogisticRegression()).fit(table, table.job.isna())
    model = rulekit.from_model(pipeline, check="rows.csv")
    assert model.program.named["job"].missing == (mark,)
    np.testing.assert_allclose(model.predict_proba("rows.csv"), pipeline.predict_proba(table))
    joblib.dump(pipeline, "m.pkl")
    told = cli("import", "m.pkl", "--allow-pickle", "--missing", mark).stdout
    assert rulekit.parse(told).predict("rows.csv").tolist() == pipeline.predict(table).tolist()
    # In a frame, and to a model that knows it, the same text is a value.
    literal = table.fillna(mark)
    assert not rulekit.from_model(pipeline, check=literal).program.named["job"].missing
    pipeline.fit(literal, table.job.isna())
    assert not rulekit.from_model(pipeline, check="rows.csv").program.named["job"].missing


def test_a_number_that_means_missing_is_declared(cli):
    tree = DecisionTreeClassifier().fit([[1], [2], [np.nan]], [0, 0, 1])
    joblib.dump(tree, "m.pkl")
    Path("rows.csv").write_text("x0\n1\n-999\n")
    result = cli("import", "m.pkl", "--allow-pickle", "--missing", "-999", "--check", "rows.csv")
    assert rulekit.parse(result.stdout).predict("rows.csv").tolist() == [0, 1]


@pytest.mark.parametrize(
    ("estimator", "event"),
    [
        (DecisionTreeClassifier(), 0),
        (RandomForestClassifier(3, random_state=0), 0),
        (GradientBoostingClassifier(n_estimators=1), 0),
        (HistGradientBoostingClassifier(max_iter=1), 0),
        (GaussianNB(), 0),
        (lightgbm.LGBMClassifier(n_estimators=1, verbose=-1), 0),
        (xgboost.XGBClassifier(n_estimators=1), 0),
        (DecisionTreeClassifier(class_weight="balanced"), 1),
        (LogisticRegression(), 1),
    ],
)
def test_the_event_is_the_rarer_class_if_the_model_records_it(estimator, event):
    column = np.arange(100.0)[:, None]
    fit(estimator, column, (column[:, 0] >= 25).astype(int))
    assert rulekit.from_model(estimator, classes=["a", "b"]).program.output.event == event
    assert rulekit.from_model(estimator).program.output.event == 1  # the usual one, of 0 and 1


def test_the_event_from_the_user_or_from_the_check_table(cli):
    table = pd.DataFrame({"x": range(9), "risk": ["late"] * 2 + ["paid"] * 7})
    line = LogisticRegression().fit(table[["x"]], table.risk)
    assert 'event "late"' in rulekit.from_model(line, table, target="risk").to_text()
    joblib.dump(line, "m.pkl")
    command = ("import", "m.pkl", "--allow-pickle")
    assert 'the event is "paid"' in cli(*command).stderr
    assert 'event "late"' in cli(*command, "--positive", "late").stdout
    assert cli(*command, "--positive", "worse").exit_code == 2


def test_a_column_may_have_the_name_of_a_step():
    table = pd.DataFrame({"score": [0.0, 1, 2, 3], "margin": [1.0, 0, 0, 1]})
    model = rulekit.from_model(LogisticRegression().fit(table, [0, 0, 1, 1]), check=table)
    assert rulekit.parse(model.to_text()) == model


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"", "not a model"),
        (b"a,b\n1,2\n", "not a model"),
        (b'{"a": 1}', "not a model"),
        (b'{"learner": ', "JSON cannot be read"),
        (b"{L\x00\x00", "cut short"),
        (b"binf\x00", "save the model as JSON"),
        (b"CBM1junk", "CatBoost cannot load"),
        (b"booster[0]:\n0:leaf=1\n", "save the model as JSON"),
        (b"tree\n\xff", "damaged"),
        (b"\x80\x04junk", "cannot be loaded"),
        (None, "cannot read"),
    ],
)
def test_files_that_are_no_model(cli, content, named):
    if content is not None:
        Path("model").write_bytes(content)
    result = cli("import", "model", "--allow-pickle")
    assert result.exit_code == 2
    assert result.stderr.startswith("error: model: ")
    assert named in result.stderr
