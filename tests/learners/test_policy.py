"""A policy outlives a refit and a retraining, and the rows are read as it declares them."""

import re
from functools import partial

import numpy as np
import pandas as pd
import pytest

import rulekit
from rulekit.errors import SettingError

POLICY = """rulekit 2
input age: number
input debt: number
input pay: number
input bureau: number missing {-999}
output y: {"bad", "good"} event "bad"
let burden = debt / pay
abstain if pay is missing
rules {
  minor: if age < 20 then "bad"  # by law
  else "good"
}
"""
LEARNERS = pytest.mark.parametrize("learner", ["rules", "scorecard"])


def applications(seed, n=3000):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame({"age": random.integers(18, 80, n), "bureau": random.normal(680, 60, n)})
    rows[["debt", "pay"]] = random.uniform(20, 99, (n, 2))
    odds = np.exp(-3 + rows.debt / rows.pay - (rows.bureau - 680) / 50)
    rows["y"] = np.where(random.random(n) < odds / (1 + odds), "bad", "good")
    rows.loc[random.random(n) < 0.2, "pay"] = np.nan
    rows.loc[random.random(n) < 0.1, "bureau"] = -999
    return rows


OLD, NEW = applications(0), applications(1)


def learned(learner, **goal):
    return rulekit.learn(OLD, "y", learner=learner, under=rulekit.parse(POLICY), **goal)


@LEARNERS
def test_a_fresh_model_has_no_stale_counts_and_no_drift(learner):
    model = learned(learner, flag="15%")
    assert "stale" not in str(model.check(OLD))
    assert not model.drift(OLD).breach


@LEARNERS
def test_the_budget_is_a_share_of_the_rows_with_an_answer(learner):
    model = learned(learner, flag="15%")
    for cut in (model, model.refit(OLD, flag="15%")):
        assert 0.1 < cut.evaluate(OLD).quality.flagged <= 0.15


@LEARNERS
def test_retraining_keeps_the_learner_its_settings_and_the_policy(learner):
    old = learned(learner, flag="15%", max_conditions=9)
    new = rulekit.learn(NEW, "y", start=old)
    about = new.program.about
    assert (about["learner"], about["settings"]["max_conditions"]) == (learner, 9)
    assert "# by law" in new.to_text()
    assert "stale" not in str(new.check(NEW))
    minors = NEW[(NEW.age < 20) & NEW.pay.notna()]
    assert set(new.refit(NEW, threshold=0.9).predict(minors)) == {"bad"}
    assert new.predict(NEW[NEW.pay.isna()]).tolist() == [None] * NEW.pay.isna().sum()


@LEARNERS
def test_retraining_leaves_out_what_the_old_model_was_not_given(learner, caplog):
    unreadable = pd.Timestamp("2026-01-01", tz="UTC")
    rows = NEW.assign(sex=NEW.y == "bad", stamp=unreadable).rename(columns={"debt": "Owed"})
    options = rulekit.ReadOptions(columns={"debt": "owed"})
    new = rulekit.learn(rows, "y", start=learned(learner), options=options)
    assert "sex" not in new.to_text()
    assert 'left out "sex" and "stamp",' in caplog.text


@LEARNERS
def test_retraining_matches_columns_as_scoring_does(learner):
    old = learned(learner, monotone={"debt": "up"})
    shouted = rulekit.learn(NEW.rename(columns=str.upper), "Y", start=old)
    assert shouted == rulekit.learn(NEW, "y", start=old)


@pytest.mark.parametrize(
    ("was", "now"),
    [("age < 20", "age < 22"), ("policy minor:", 'policy if age < 22 then "bad" policy minor:')],
)
def test_an_edited_policy_is_still_policy(was, now):
    edited = rulekit.parse(learned("rules", threshold=0.5).to_text().replace(was, now))
    young = NEW[(NEW.age < 22) & NEW.pay.notna()]
    assert set(rulekit.learn(NEW, "y", start=edited).predict(young)) == {"bad"}
    assert set(edited.refit(NEW, threshold=0.5).predict(young)) == {"bad"}


def test_a_rule_added_by_hand_is_policy_if_it_says_so():
    text = rulekit.learn(OLD, "y", threshold=0.5).to_text()
    text = text.replace("  if ", '  young: if age < 22 then "bad"\n  if ', 1)
    with pytest.raises(SettingError, match='write "policy" before it'):
        rulekit.learn(NEW, "y", start=rulekit.parse(text))
    for marked in (text.replace("young:", "policy young:"), text.replace("rulekit 3", "rulekit 2")):
        new = rulekit.learn(NEW, "y", start=rulekit.parse(marked))
        assert set(new.predict(NEW[NEW.age < 22])) == {"bad"}


def test_the_rows_that_a_new_policy_moves_count_towards_the_cap():
    old, policy = rulekit.learn(OLD, "y"), rulekit.parse(POLICY)
    with pytest.raises(SettingError, match="the policy alone gives"):
        rulekit.learn(NEW, "y", start=old, under=policy, max_moved="10%")
    new = rulekit.learn(NEW, "y", start=old, under=policy, max_moved="25%")
    assert (new.predict(NEW) != old.predict(NEW)).mean() <= 0.25


@LEARNERS
def test_a_cap_that_is_too_low_is_answered_in_shares_of_all_the_rows(learner):
    old = learned(learner, threshold=0.5)
    with pytest.raises(SettingError, match=r"allows 2\.0% of the rows") as caught:
        rulekit.learn(NEW, "y", start=old, threshold=0.1, max_moved="2%")
    least = float(re.findall(r"([\d.]+)%", str(caught.value))[1]) / 100
    new = rulekit.learn(NEW, "y", start=old, threshold=0.1, max_moved=least + 0.001)
    models = new, old.refit(NEW, threshold=0.1)
    moved, by_old_rules = ((own.predict(NEW) != old.predict(NEW)).mean() for own in models)
    assert moved <= least + 0.001 and least == pytest.approx(by_old_rules, abs=0.02)


def test_the_old_counts_of_a_rule_that_no_row_reaches_take_no_part_of_the_budget():
    old = rulekit.parse(
        'rulekit 3 input x: number output y: {"bad", "good"} event "bad" rules { '
        'if x > 10 then "good" ["bad": 10, "good": 990] if x <= 1 then "bad" ["bad": 6, "good": 4] '
        'if x <= 2 then "good" ["bad": 3, "good": 7] else "good" ["bad": 1, "good": 19] }'
    )
    rows = {"x": [1] * 50 + [2] * 100 + [3] * 150}
    rows["y"] = np.repeat(["bad", "good"] * 3, [30, 20, 30, 70, 8, 142])
    new = rulekit.learn(rows, "y", start=old, flag="20%")
    assert "~[" in new.to_text() and (new.predict(rows) == "bad").sum() == 50


def test_retraining_without_the_old_weights_is_pointed_out(caplog):
    old = rulekit.learn(OLD, "y", weight=np.where(OLD.y == "bad", 1, 5))
    rulekit.learn(NEW, "y", start=old)
    assert "learned with row weights" in caplog.text


@pytest.mark.parametrize("objective", ["risk", "labels"])
def test_a_policy_may_test_an_input_that_has_a_direction(objective):
    # Minors are no riskier than others, so by its true counts their rule would break the claim.
    model = learned("rules", monotone={"age": "down"}, objective=objective)
    assert [proof.verdict for proof in model.check().proofs] == ["proved"]
    assert 'minor: if age < 20 then "bad"  ~[' in model.to_text()
    assert rulekit.parse(model.to_text()) == model


@LEARNERS
def test_retraining_reads_the_columns_as_the_old_model_did(learner, tmp_path):
    rows = OLD.assign(phone=np.where(OLD.bureau > 680, "yes", "no"), branch=OLD.debt // 20)
    rows[["phone", "branch", "y"]].to_csv(path := tmp_path / "rows.csv", index=False)
    options = rulekit.ReadOptions(types={"phone": "boolean"})
    old = rulekit.learn(path, "y", learner=learner, options=options, nominal="branch")
    assert len(old.program.used_inputs) == 2
    assert rulekit.learn(path, "y", start=old).program.inputs == old.program.inputs


@pytest.mark.parametrize("under", [None, POLICY])
@pytest.mark.parametrize("seed", range(3))
def test_directions_and_the_budget_hold_on_all_the_rows_of_an_engine(under, seed, tmp_path):
    OLD.to_csv(path := tmp_path / "rows.csv", index=False)
    model = rulekit.learn(
        path,
        "y",
        options=rulekit.ReadOptions(engine="duckdb", sample=400, missing=["-999"]),
        under=under and rulekit.parse(under),
        monotone={"bureau": "down", "debt": "up"},
        flag="30%",
        penalty=0.1,
        seed=seed,
    )
    assert [proof.verdict for proof in model.check().proofs] == ["proved"] * 2
    assert 0 < model.evaluate(OLD).quality.flagged <= 0.3


@pytest.fixture(scope="module")
def in_engine(tmp_path_factory):
    """Many rows, and a way to learn from them with a small sample."""
    rows, path = applications(2, 30_000), tmp_path_factory.mktemp("engine") / "rows.csv"
    rows.to_csv(path, index=False)
    options = rulekit.ReadOptions(engine="duckdb", sample=1500, missing=["-999"])
    return rows, partial(rulekit.learn, path, "y", options=options)


@LEARNERS
@pytest.mark.parametrize("seed", range(5))
def test_a_budget_that_is_set_on_a_sample_is_used_and_kept(in_engine, learner, seed):
    rows, learn = in_engine
    assert (
        0.02 < (learn(learner=learner, flag="10%", seed=seed).predict(rows) == "bad").mean() <= 0.1
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_cap_holds_after_an_engine_has_counted(in_engine, seed):
    rows, learn = in_engine
    old = rulekit.learn(OLD, "y", threshold=0.2, options=rulekit.ReadOptions(missing=["-999"]))
    share = (old.predict(rows) == "bad").mean()
    try:
        new = learn(start=old, flag=share - 0.001, max_moved="1%", seed=seed)
    except SettingError as error:
        assert "--max-moved allows 1.0%" in str(error)
    else:
        assert (new.predict(rows) != old.predict(rows)).mean() < 0.02


def test_a_tree_under_a_policy_is_labelled_by_the_engines_counts(in_engine, caplog):
    rows, learn = in_engine
    model = learn(learner="c45", under=rulekit.parse(POLICY), costs={("bad", "good"): 4})
    rows = rows[(rows.age >= 20) & rows.pay.notna()]
    assert ((model.predict(rows) == "bad") == (model.predict_proba(rows)[:, 0] >= 0.2)).all()
    assert "saw only the sample" in caplog.text


def test_an_old_rule_that_no_new_row_reaches_keeps_its_risk():
    old = learned("rules")
    fired = old.explain(OLD) == "2"
    new = rulekit.learn(NEW[old.explain(NEW) != "2"], "y", start=old, max_moved=0)
    assert 0 < new.predict_proba(OLD[fired]).min() < new.predict_proba(OLD[fired]).max() < 1
    assert "~[" in new.to_text()


@LEARNERS
def test_new_costs_replace_the_old_cutoff(learner):
    old = learned(learner, flag="10%")
    new = rulekit.learn(NEW, "y", start=old, costs={("bad", "good"): 9})
    assert new.program.cutoff is None
    assert new.evaluate(NEW).quality.flagged > 0.4


def test_retraining_knows_the_old_code_for_missing(caplog):
    old = rulekit.learn(OLD, "y", options=rulekit.ReadOptions(missing=[-999]))
    assert not rulekit.learn(NEW, "y", start=old).drift(OLD).breach
    assert "-999" not in caplog.text
