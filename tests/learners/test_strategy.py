"""`--grades`, and a strategy that lasts through each command that makes a new model."""

import numpy as np
import polars as pl
import pytest

import rulekit
from rulekit.errors import ClaimError, SettingError
from rulekit.learners.records.provenance import is_edited

GRADES = "A=10%,B=30%,C"
STEPS = """
input desk: text {"north", "south"} default "north"
# Agreed in May.
rules decision: text { if y == "bad" then "decline"  if grade == "C" then "refer"  else "accept" }
rules limit: number { if desk == "south" and risk < 0.2 then 900  else missing }
require if y == "bad" then decision == "decline"
"""


def table(seed):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, 800)).round(2)
    is_bad = random.random(800) < 1 / (1 + np.exp(1.2 - 1.6 * x + 0.7 * z))
    return pl.DataFrame({"x": x, "z": z, "y": np.where(is_bad, "bad", "good")})


OLD, NEW = table(0), table(1)
SCORED = NEW.with_columns(desk=pl.Series(["south", None] * 400))


def assert_graded(model, cuts=(0.1, 0.3)):
    risks = model.predict_proba(NEW)[:, model.classes.index("bad")]
    expected = np.array(list("ABC"))[np.searchsorted(cuts, risks, "right")]
    assert model.values(NEW, "grade")["grade"].to_list() == expected.tolist()
    assert rulekit.parse(model.to_text()) == model


def assert_follows_the_strategy(model):
    assert_graded(model)
    found = model.values(SCORED, "y", "grade", "risk", "decision", "limit")
    for (label, grade, risk, decision, limit), desk in zip(found.rows(), SCORED["desk"]):
        assert decision == ("decline" if label == "bad" else "refer" if grade == "C" else "accept")
        assert limit == (900 if desk == "south" and risk < 0.2 else None)
    assert "# Agreed in May." in model.to_text()
    assert [proof.verdict for proof in model.check().proofs] == ["proved"]


@pytest.fixture(scope="module", params=["rules", "scorecard"])
def strategy(request):
    graded = rulekit.learn(OLD, "y", learner=request.param, grades=GRADES)
    return rulekit.parse(graded.to_text() + STEPS)


def test_a_strategy_reads_alike_on_a_list_and_a_card_and_is_no_edit_of_the_model(strategy):
    assert_follows_the_strategy(strategy)
    assert not is_edited(strategy.program)


def test_it_lasts_through_refit_simplify_and_retraining(strategy):
    assert_follows_the_strategy(strategy.refit(NEW, flag="30%", event_rate="20%"))
    assert_follows_the_strategy(rulekit.learn(NEW, "y", start=strategy))
    assert_follows_the_strategy(strategy.distill(NEW))
    short = strategy.simplify(labels_only=True)
    assert short.values(SCORED).equals(strategy.values(SCORED))


@pytest.mark.parametrize("learner", ["rules", "scorecard", "bayes"])
def test_it_follows_what_is_learned_under_a_policy(learner):
    policy = rulekit.parse(
        'rulekit 3 input z: number output y: {"good", "bad"}'
        ' rules { if z < -2 then "bad" else "good" }'
        ' let risk = probability("bad")'
        ' rules grade: text { if risk < 0.1 then "A" if risk < 0.3 then "B" else "C" }' + STEPS
    )
    assert_follows_the_strategy(rulekit.learn(NEW, "y", learner=learner, under=policy))


def test_named_text_before_the_result_is_a_category_to_the_learner():
    policy = rulekit.parse(
        'rulekit 3 input x: number output y: {"good", "bad"} rules segment: text '
        '{ if x > 1 then "high" if x < -1 then "low" else "usual" } '
        'rules { if segment == "high" then "bad" else "good" }'
    )
    flat = OLD.with_columns(y=pl.when(pl.col("x") < -1).then(pl.lit("bad")).otherwise("y"))
    model = rulekit.learn(flat, "y", under=policy)
    again = rulekit.learn(flat, "y", start=model)
    assert rulekit.parse(again.to_text()) == again
    assert again.values_one({"x": 2, "z": 0}) == {"y": "bad", "segment": "high"}


def test_grades_alone_move_no_cut_off():
    model = rulekit.learn(OLD, "y", threshold=0.15)
    assert model.refit(grades=GRADES).program.without_later_steps() == model.program


def test_new_grades_take_the_place_of_the_old(strategy):
    regraded = strategy.refit(grades={"A": 0.05, "B": "40%", "C": None})
    assert_graded(regraded, (0.05, 0.4))
    assert regraded.program.without_later_steps() == strategy.program.without_later_steps()
    with pytest.raises(SettingError, match='do not suit these grades: grade is never "C"'):
        strategy.refit(grades="A=10%,B")
    claimed = rulekit.parse(strategy.to_text() + 'require if grade == "A" then "good"')
    with pytest.raises(ClaimError):
        claimed.refit(grades="A=98%,B=99%,C")


@pytest.mark.parametrize(
    "grades", ["A", "A=2%,A", "A=5%,B=2%,C", "A,B=5%,C", "A=2%,B=5%", "A=0,B", "=2%,B", "A=x,B", 3]
)
def test_grades_that_make_no_sense(grades):
    with pytest.raises(SettingError, match="--grades"):
        rulekit.learn(OLD, "y", grades=grades)


def test_grades_need_two_classes_and_a_free_name():
    with pytest.raises(SettingError, match="--ignore grade"):
        rulekit.learn(OLD.rename({"z": "grade"}), "y", grades=GRADES)
    with pytest.raises(SettingError, match="two classes"):
        rulekit.learn(OLD.with_columns(y=pl.int_range(800) % 3), "y", grades=GRADES)
    named_risk = rulekit.learn(OLD.rename({"y": "risk"}), "risk", grades=GRADES)
    assert_graded(named_risk)
