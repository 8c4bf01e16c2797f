import math

import numpy as np
import pytest
from hypothesis import given, settings

import rulekit
from rulekit.errors import SettingError, UnsupportedError
from rulekit.passes.reasons import lower_with_reasons
from rulekit.runtime.compiled.scorer import CompiledScorer
from rulekit.runtime.reasons import Reasons
from rulekit.runtime.vectorised import CircuitScorer
from rulekit.table.reading import read_inputs
from tests.support.exported import python_scorer
from tests.support.programs import combined_programs, edge_rows, programs, table_of, user_rows

CARD = """rulekit 2
input age: number
input debt: number
input income: number
input job: text
input arrears: number
output risk: {"good", "bad"} event "bad"
let burden = debt / income
rules by_age: number { if age < 25 then 10  if age < 40 then 25  else 40 }
rules by_job: number { no_job: if job is missing then 2  if job == "temp" then 12  else 20 }
rules by_burden: number { if burden > 0.5 then 5 else 30 }
rules settled: number { if age >= 30 and job == "fixed" then 6 else 0 }
let points = 400 + by_age + by_job + by_burden + settled
let chance = sigmoid((460 - points) / 28.85)
abstain if age is missing
rules with probabilities chance {
  late: if arrears >= 3 then "bad"
  if job == "banned" then "bad"
  if points <= 460 then "bad"
  else "good"
}
reason burden code "R01" wording "Debt is high for the income"
reason late code "P01"
reason no_job wording "No job was given"
"""
BEST = {"age": 50, "debt": 1, "income": 8, "job": "fixed", "arrears": 0}

LIST = """rulekit 1
input age: number
input savings: number
input job: text
output risk: {"good", "bad"}
rules {
  if job == "none" then "bad"  ["good": 4, "bad": 6]
  if age > 30 and savings > 100 then "good"  ["good": 76, "bad": 4]
  else "bad"  ["good": 5, "bad": 5]
}"""


def both(model, row, top=3):
    """A row's reasons, which the interpreter and the exported Python must give alike."""
    (found,) = model.reasons({name: [value] for name, value in row.items()}, top)
    assert python_scorer(model.program, reasons=3).reasons(row, top) == found
    return found


def contributions(model, data):
    """They always add up."""
    program = model.program
    used = [item.name for item in program.used_inputs]
    found = Reasons(program).contributions(read_inputs(data, program.inputs, None, used=used))
    total = found.reference + found.amounts.sum(axis=1)
    np.testing.assert_allclose(total, found.score, atol=1e-8)
    assert not np.isnan(found.score).any()
    return found


def test_a_scorecard_is_measured_from_its_best_bands():
    model, row = rulekit.parse(CARD), {**BEST, "age": 20, "debt": 6}
    assert both(model, row) == [("age", 36), ("burden", 25)]
    assert both(model, {**row, "job": "temp"}) == [("age", 33), ("burden", 25), ("job", 11)]
    assert both(model, BEST) == []
    found = contributions(model, {name: [value] for name, value in row.items()})
    assert (found.reference[0], found.score[0]) == (496, 435)


def test_the_file_gives_codes_and_wordings():
    model = rulekit.parse(CARD)
    burden, no_job, job = both(model, {**BEST, "debt": 6, "job": None})
    assert (burden.code, burden.wording) == ("R01", "Debt is high for the income")
    assert str(burden) == "R01: Debt is high for the income +25"
    assert (no_job, no_job.text, job.text, job.code) == (
        ("no_job", 18),
        "No job was given",
        "job",
        None,
    )


def test_a_policy_rule_that_fires_comes_first():
    model = rulekit.parse(CARD)
    found = both(model, {**BEST, "age": 35, "arrears": 3})
    assert found == [("late", math.inf), ("age", 15)]
    assert str(found[0]) == "P01"
    assert both(model, {**BEST, "age": 35, "job": "banned"}) == [("job", math.inf), ("age", 15)]


def test_a_row_with_no_answer_or_no_score_has_none():
    assert both(rulekit.parse(CARD), {**BEST, "age": None, "arrears": 3}) == []
    model = rulekit.parse("""rulekit 1 input a: number input b: number output y: {0, 1}
        predict {1: a + b} else 0""")
    assert both(model, {"a": 1, "b": None}) == []


def test_a_list_blames_only_the_tests_that_a_row_failed():
    model, row = rulekit.parse(LIST), {"age": 40, "savings": 50, "job": "fixed"}
    assert both(model, row) == [("savings", pytest.approx(0.4))]
    assert [r.contribution for r in both(model, {**row, "age": 20})] == pytest.approx([0.2, 0.2])
    assert both(model, {**row, "job": "none"}) == [("job", pytest.approx(0.45))]


def test_a_regressors_terms_go_by_size():
    model = rulekit.parse("""rulekit 1 input a: number input b: number default 2 output y: number
        predict (7 + 2 * a - b + a * b) / 2 else 0""")
    assert both(model, {"a": 0.5, "b": 6}) == [("a", 1.5), ("b", -1.5)]


@pytest.mark.parametrize("costs", [None, {("no", "yes"): 3}])
def test_naive_bayes_compares_log_likelihood_ratios(examples, costs):
    model = rulekit.learn(examples / "golf.csv", "play", learner="bayes", alpha=0, costs=costs)
    rows = {"outlook": ["rain"] * 2, "temperature": ["cool"] * 2, "wind": ["strong"] * 2}
    found = contributions(model, {**rows, "humidity": ["high", "normal"]})
    high, normal = found.amounts[:, found.names.index("humidity")]
    assert abs(high - normal) == pytest.approx(math.log((12 / 5) / (3 / 10)))


@pytest.mark.parametrize("target", ["species", "is_heavy"])
@pytest.mark.parametrize(
    ("learner", "options"),
    [
        ("c45", {"form": "paths"}),
        ("forest", {"n_estimators": 5}),
        ("adaboost", {"n_estimators": 4}),
        ("bayes", {}),
        ("logistic", {}),
        ("mlp", {"max_iter": 5}),
        ("vote", {"members": "c45,bayes", "voting": "hard"}),
        ("stack", {}),
    ],
)
def test_a_reason_is_an_input_and_contributions_add_up(examples, learner, options, target):
    import polars as pl

    table = pl.read_csv(examples / "penguins.csv", null_values=["NA", ""])
    table = table.with_columns(is_heavy=pl.col("body_mass_g") > 4500).drop("body_mass_g")
    table = table.drop_nulls(target)
    found = contributions(rulekit.learn(table, target, learner=learner, **options), table)
    assert found.names and set(found.names) <= set(table.columns)


def test_a_long_list_has_the_reasons_of_its_tree(examples):
    tree, paths = (
        rulekit.learn(examples / "loans.csv", "Status", learner="c45", form=form)
        for form in ("tree", "paths")
    )
    assert paths.n_rules > 30
    ours, theirs = (contributions(model, examples / "loans.csv") for model in (paths, tree))
    assert (ours.amounts.argmax(axis=1) == theirs.amounts.argmax(axis=1)).mean() > 0.6


def test_contributions_add_up_though_a_long_list_has_a_dead_rule():
    rules = "".join(f"if a > {40 - n} and b < {n} then 1 [0: {n}, 1: 9]\n" for n in range(40))
    model = rulekit.parse(f"""rulekit 1 input a: number input b: number output y: {{0, 1}}
        rules {{ {rules} if a > 50 and b < 0 then 0 [0: 99] else 0 [0: 50, 1: 1] }}""")
    contributions(model, np.random.default_rng(0).uniform(0, 45, (50, 2)))


@pytest.fixture(scope="module")
def loans():
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 8))
    y = X @ np.linspace(1.5, 0, 8) + X[:, 0] * X[:, 1] + random.logistic(size=len(X)) > 2.5
    X[random.random(X.shape) < 0.1] = np.nan
    return X, y.astype(int)


def test_stumps_have_lightgbms_own_contributions(loans):
    from lightgbm import LGBMClassifier

    X, y = loans
    peer = LGBMClassifier(num_leaves=2, n_estimators=60, verbose=-1, n_jobs=1).fit(X, y)
    model, theirs = rulekit.from_model(peer), peer.predict(X, pred_contrib=True)
    found, names = contributions(model, X), [item.name for item in model.program.inputs]
    columns = [names.index(name) for name in found.names]
    np.testing.assert_allclose(found.amounts, theirs[:, columns], atol=1e-9)
    np.testing.assert_allclose(found.reference, theirs[:, -1], atol=1e-9)


@pytest.mark.parametrize("method", [None, "sigmoid", "isotonic"])
def test_deep_trees_mostly_have_lightgbms_first_reason_under_any_calibration(loans, method):
    from lightgbm import LGBMClassifier
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.frozen import FrozenEstimator

    X, y = loans
    peer = LGBMClassifier(n_estimators=30, verbose=-1, n_jobs=1).fit(X, y)
    whole = CalibratedClassifierCV(FrozenEstimator(peer), method=method) if method else None
    model = rulekit.from_model(whole.fit(X, y) if whole else peer)
    flagged = X[peer.predict(X) == 1][:300]
    theirs = peer.predict(flagged, pred_contrib=True)[:, :-1].argmax(axis=1)
    ours = [reasons[0].name for reasons in model.reasons(flagged, 1)]
    assert np.mean([a == model.program.inputs[b].name for a, b in zip(ours, theirs)]) >= 0.8
    contributions(model, flagged)


def test_a_leaf_settles_the_same_test_off_its_path():
    model = rulekit.parse("""rulekit 2 input a: number input b: number output y: {0, 1} event 1
        rules {
          if a > 0 then { if b > 0 then 1 [1: 10]  else 0 [0: 10] }
          if b > 0 then 0 [0: 10]  else 0 [0: 10]
        }""")
    # The risk is "a and b", so the two must get equal shares, whichever is tested first.
    found = contributions(model, np.array([[1.0, 1.0], [0.0, 0.0], [1.0, 0.0]]))
    np.testing.assert_allclose(found.amounts * 8, [[3, 3], [-1, -1], [1, -3]])


def test_an_amount_that_overflows_is_no_reason():
    model = rulekit.parse("""rulekit 1 input a: number input b: number output y: number
        rules t { if a > 0 and b > 0 then 1.7e308 else -1.7e308 } predict t else 0""")
    assert both(model, {"a": 1, "b": 0}) == []


def test_refusals(monkeypatch):
    with pytest.raises(SettingError, match="1 or more"):
        both(rulekit.parse(CARD), BEST, 0)
    monkeypatch.setattr("rulekit.passes.attribution.contributions.MAX_CELLS", 5)
    with pytest.raises(UnsupportedError, match="fewer or smaller trees"):
        Reasons(rulekit.parse(LIST).program)


@settings(max_examples=80)
@given(combined_programs(format_2=True) | programs(format_2=True))
def test_every_back_end_gives_the_same_reasons(program):
    rows, scorer = edge_rows(program, 15), python_scorer(program, reasons=2)
    table, reasons = table_of(program, rows), Reasons(program)
    expected = reasons.of(table, 2)
    assert [scorer.reasons(row) for row in user_rows(program, rows)] == expected
    circuit, nodes = lower_with_reasons(program, top=2)
    choices, answered = reasons.ranked(table, 2)[0], [bool(found) for found in expected]
    for runner in (CircuitScorer(program, circuit), CompiledScorer(program, circuit)):
        ranks = runner.run(table, (), nodes.ranks)[1].T
        rows = answered if program.abstentions else slice(None)
        np.testing.assert_array_equal(ranks[rows] - 1, choices[rows])
