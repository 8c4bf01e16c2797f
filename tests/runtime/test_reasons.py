import math

import pytest
from hypothesis import assume, given, settings

import rulekit
from rulekit.errors import SettingError
from rulekit.language.program import Predict
from rulekit.runtime.reasons import Reasons
from tests.support.exported import python_scorer
from tests.support.programs import combined_programs, edge_rows, table_of, user_rows

CARD = """rulekit 1
input age: number
input debt: number
input income: number
input job: text
output risk: {"good", "bad"}
rules young: number { if age < 25 then 2 else -1 }
rules very_young: number { if age < 21 then 0.5 else 0 }
rules by_job: number { if job == "temp" then 1 else -0.25 }
let burden = debt / income
let points = 0.125 + young + very_young + by_job + 4 * burden
let chance = sigmoid(points)
predict {"bad": points} probabilities {"good": 1 - chance, "bad": chance} else "bad"
"""


def both(model, row, top=3):
    """A row's reasons, which the interpreter and the exported Python must give alike."""
    (found,) = model.reasons({name: [value] for name, value in row.items()}, top)
    assert python_scorer(model.program).reasons(row, top) == found
    return found


def test_a_scorecard_gives_reason_codes():
    model, row = rulekit.parse(CARD), {"age": 20, "debt": 3, "income": 8, "job": "temp"}
    assert both(model, row) == [("age", 2.5), ("burden", 1.5), ("job", 1)]
    assert str(both(model, row, 1)[0]) == "age +2.5"


def test_only_what_favours_the_prediction_is_a_reason():
    row = {"age": 40, "debt": 1, "income": 8, "job": "fixed"}
    assert both(rulekit.parse(CARD), row) == [("age", 1), ("job", 0.25)]


def test_a_row_that_falls_to_else_has_none():
    assert both(rulekit.parse(CARD), {"age": 20, "debt": 1, "income": 0, "job": "temp"}) == []


def test_a_regressors_terms_go_by_size():
    model = rulekit.parse("""rulekit 1 input a: number input b: number output y: number
        predict (7 + 2 * a - b + a * b) / 2 else 0""")
    assert both(model, {"a": 0.5, "b": 6}) == [("b", -3), ("a * b", 1.5), ("a", 0.5)]


@pytest.mark.parametrize("costs", [None, {("no", "yes"): 3}])
def test_naive_bayes_gives_log_likelihood_ratios(examples, costs):
    model = rulekit.learn(examples / "golf.csv", "play", learner="bayes", alpha=0, costs=costs)
    row = {"outlook": "sunny", "temperature": "cool", "humidity": "high", "wind": "strong"}
    ratios = {"outlook": 27 / 10, "humidity": 12 / 5, "wind": 9 / 5}
    assert both(model, row, 9) == [(n, pytest.approx(math.log(r))) for n, r in ratios.items()]


def test_a_vote_names_its_members(examples):
    given = {"members": "c45,bayes", "weights": "1,2", "voting": "hard"}
    model = rulekit.learn(examples / "golf.csv", "play", learner="vote", **given)
    row = {"outlook": "sunny", "temperature": "hot", "humidity": "high", "wind": "strong"}
    assert both(model, row) == [("bayes", 2), ("c45", 1)]


def test_a_stack_names_its_members(examples):
    model = rulekit.learn(examples / "penguins.csv", "species", learner="stack")
    found = model.reasons(examples / "penguins.csv", 9)
    assert {reason.name for row in found for reason in row} == {"c45", "bayes", "logistic"}


def test_refusals(examples):
    with pytest.raises(SettingError, match="`explain` gives the rule"):
        rulekit.learn(examples / "golf.csv", "play", learner="c45").reasons(examples / "golf.csv")
    with pytest.raises(SettingError, match="1 or more"):
        both(rulekit.parse(CARD), {"age": 20, "debt": 1, "income": 1, "job": "temp"}, 0)


@settings(max_examples=50)
@given(combined_programs())
def test_the_exported_python_gives_the_same_reasons(program):
    assume(isinstance(program.result, Predict))
    rows, scorer = edge_rows(program, 15), python_scorer(program)
    expected = Reasons(program).of(table_of(program, rows), 2)
    assert [scorer.reasons(row, 2) for row in user_rows(program, rows)] == expected
