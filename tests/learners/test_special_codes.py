"""Every learner on special codes and ordered text: what was learned is what the file does."""

import numpy as np
import polars as pl
import pytest

import rulekit
from rulekit.errors import SettingError
from rulekit.language.rules import constants_of

YEARS = ["< 1 year", "1 year", "2 years", "5 years", "7 years", "10+ years"]
TREES = ["c45", "cart", "id3", "chaid", "1r", "stump"]
LEARNERS = [
    *((name, {"trace": False}) for name in TREES),
    ("c45", {"subsets": True}),
    ("c45", {"form": "simple"}),
    ("c45", {"generalise": True}),
    ("forest", {"n_estimators": 3}),
    ("adaboost", {"n_estimators": 3}),
    ("bagging", {"n_estimators": 2, "member": "bayes"}),
    ("bayes", {}),
    ("bayes", {"discretise": True}),
    ("knn", {"n_neighbors": 15}),
    ("logistic", {}),
    ("svm", {"kernel": "rbf"}),
    ("mlp", {"hidden_layer_sizes": 3, "max_iter": 60}),
]


def applicants(codes=(-9, -8), n_rows=600, has_gaps=True):
    """The risk falls with `months`. The first code is risky, and the second is safe."""
    random = np.random.default_rng(0)
    months, draw = random.integers(0, 30, n_rows) * 2.0, random.random(n_rows)
    tenure = random.integers(0, 7, n_rows)
    odds = np.select([draw < 0.15, draw < 0.3], [3, -4], (30 - months) / 12)
    odds += np.array([1, -1, 1, 0, -1, -1, 1])[tenure]
    months = np.select([draw < 0.15, draw < 0.3, has_gaps & (draw > 0.9)], [*codes, np.nan], months)
    columns = {"months": months, "tenure": np.array([*YEARS, "retired"])[tenure]}
    return pl.DataFrame(columns | {"bad": odds + random.logistic(size=n_rows) > 0}).fill_nan(None)


def counts_of(model):
    return [block.counts.tolist() for block in model.program.blocks]


@pytest.mark.parametrize(("learner", "given"), LEARNERS)
def test_where_a_code_lies_among_the_numbers_changes_nothing(learner, given):
    risks = []
    for codes in (-9, -8), (31, 999):
        rows = applicants(codes)
        model = rulekit.learn(rows, "bad", learner=learner, special={"months": codes}, **given)
        assert rulekit.parse(model.to_text()).program == model.program
        risks.append(model.predict_proba(rows)[:, 1])
    np.testing.assert_allclose(*risks, atol=1e-9)
    if learner not in ("stump", "1r"):
        risky, safe = (risks[1][rows["months"].fill_null(0) == code].mean() for code in codes)
        assert risky > safe + 0.2


@pytest.mark.parametrize("has_gaps", [True, False])
@pytest.mark.parametrize("learner", [*TREES, "rules", "scorecard"])
def test_the_rules_catch_the_rows_that_were_counted_and_group_only_neighbours(learner, has_gaps):
    rows = applicants((-9, 31), 1500, has_gaps)
    model = rulekit.learn(rows, "bad", learner=learner, special={"months": [-9, 31]})
    assert counts_of(model.refit(rows)) == counts_of(model)
    tests = model.program.tests_on(["tenure"])
    assert tests or learner in ("stump", "1r")
    for test in tests:
        ranks = sorted(YEARS.index(value) for value in constants_of(test) if value in YEARS)
        assert set(np.diff(ranks)) <= {1}, test


@pytest.mark.parametrize("sample", [None, 300])
@pytest.mark.parametrize("learner", ["c45", "chaid", "bayes"])
def test_an_engine_counts_codes_as_memory_does(learner, sample, tmp_path):
    rows, options = applicants(), rulekit.ReadOptions(engine="duckdb", sample=sample)
    rows.write_parquet(path := tmp_path / "rows.parquet")
    model = rulekit.learn(path, "bad", learner=learner, options=options)
    assert model.program.named["months"].special == (-9, -8)
    expected = rulekit.learn(rows, "bad", learner=learner).predict_proba(rows)
    np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-9)


@pytest.mark.parametrize("discretise", [False, True])
def test_naive_bayes_takes_new_rows_with_codes(discretise):
    rows = applicants()
    half = rulekit.learn(rows, "bad", learner="bayes", discretise=discretise)
    doubled = rulekit.parse(half.to_text()).update(rows)
    assert counts_of(doubled) == [(2 * np.array(counts)).tolist() for counts in counts_of(half)]


def test_a_mined_segment_holds_the_rows_that_it_reports(tmp_path):
    rows, path = applicants(), tmp_path / "segments.rules"
    rulekit.mine(rows, target="bad", positive=True).save(path)
    model = rulekit.load(path)
    assert "months == -9" in model.to_text()
    assert counts_of(model.refit(rows)) == counts_of(model)


@pytest.mark.parametrize("learner", ["rules", "scorecard"])
def test_each_code_has_its_own_risk_and_a_direction_holds_among_real_values(learner):
    values, rates = [-9999, -8888, 1, 2], [0.5, 0.02, 0.3, 0.1]
    is_bad = np.concatenate([np.arange(1000) < 1000 * rate for rate in rates])
    rows = pl.DataFrame({"x": np.repeat(values, 1000), "bad": is_bad})
    model = rulekit.learn(rows, "bad", learner=learner, monotone={"x": "down"})
    if learner == "scorecard":  # a code has its band, but earns no more than the best real one
        assert "if x == -8888" in model.to_text()
        rates = [0.5, 0.06, 0.3, 0.06]
    np.testing.assert_allclose(model.predict_proba({"x": values})[:, 1], rates, atol=0.025)
    assert "proved: monotone x down" in str(model.check())


@pytest.mark.parametrize("learner", ["rules", "scorecard"])
def test_ordered_text_takes_a_direction_and_retraining_keeps_codes_and_order(learner):
    rows, backwards = applicants(n_rows=1500), YEARS[::-1]
    given = {"special": {"months": [-8, 58]}, "ordered": {"tenure": backwards}}
    old = rulekit.learn(rows, "bad", learner=learner, monotone={"tenure": "up"}, **given)
    for model in old, rulekit.learn(rows.tail(1000), "bad", start=old):
        grid = {"tenure": backwards * 3, "months": np.repeat([20, 30, 40], 6)}
        steps = np.diff(model.predict_proba(grid)[:, 1].reshape(3, 6))
        assert (steps >= 0).all() and steps.any()
        assert model.program.named["months"].special == (-8, 58)
        assert model.program.named["tenure"].order == tuple(backwards)


def test_no_code_changes_what_a_policy_means(caplog):
    def under(rule, codes="", **given):
        text = f"""rulekit 3 input months: number {codes} output bad: {{false, true}}
            rules {{ if {rule} then true else false }}"""
        model = rulekit.learn(
            applicants(), "bad", learner="cart", under=rulekit.parse(text), **given
        )
        return model.program.named["months"].special, model.explain(
            {"months": [-9], "tenure": ["1 year"]}
        )[0] == "1"

    assert under("months > 56") == ((-9, -8), False)
    assert not caplog.text
    assert under("months < 4", "special {-9}") == ((-9,), False)
    assert under("months < 4") == ((), True)
    assert "add `special {-9, -8}` to the policy's input line" in caplog.text
    with pytest.raises(SettingError, match="the policy takes -9 for a real value"):
        under("months < 4", special={"months": [-9]})
