"""Reasons go into letters to people who were declined, so none may be false or absent."""

import math
import re
from dataclasses import replace
from random import Random

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings

import rulekit
from rulekit.errors import UnsupportedError
from rulekit.language.claims import Baseline, ReasonText
from rulekit.runtime.reasons import Reasons
from tests.runtime.test_reasons import both
from tests.support.programs import combined_programs, edge_rows, programs, table_of
from tests.support.risk_models import ROWS, Card, formula_model, list_model, some_models
from tests.support.small_worlds import answers, randoms

OUTPUT = 'output y: {"good", "bad"} event "bad"\n'


def model_of(inputs, body, output=OUTPUT):
    declared = "".join(f"input {item}\n" for item in inputs)
    return rulekit.parse(f"rulekit 3\n{declared}{output}{body}")


def names(model, **row):
    return [reason.name for reason in both(model, row)]


def assert_adds_up(program, rows):
    found = Reasons(program).contributions(table_of(program, rows))
    answered = np.array([answer.prediction is not None for answer in answers(program, rows)])
    parts = np.column_stack([found.amounts, found.reference, -found.score])[answered]
    assert np.isfinite(parts).all()
    assert (abs(parts.sum(axis=1)) <= 1e-9 * (1 + abs(parts).sum(axis=1))).all()


def explained(program, rows=ROWS):
    """Each row with its answer and reasons, once the properties of every program are checked."""
    assert_adds_up(program, rows)
    found = answers(program, rows)
    reasons = Reasons(program).of(table_of(program, rows), 10)
    real = (a for row, a in zip(rows, found) if None not in row.values())
    can_change = any(answer.prediction not in (None, program.event) for answer in real)
    for row, answer, own in zip(rows, found, reasons):
        assert own or not (can_change and answer.prediction == program.event), row
        codes = [reason.code or reason.text for reason in own]
        assert len(set(codes)) == len(codes)
    return zip(rows, found, reasons)


@settings(max_examples=30)
@given(randoms)
def test_a_cards_reasons_are_true_whatever_its_last_block(random):
    card = Card(random)
    program, given = card.program(), []
    for row, answer, reasons in explained(program):
        given.append(reasons)
        scored = {reason.name for reason in reasons if math.isfinite(reason.contribution)}
        if all(card.is_in_best_band(name, row) for name in "abc"):
            assert card.has_interaction or not scored
        elif not (card.has_interaction and answer.prediction == program.event):
            assert not any(card.is_in_best_band(name, row) for name in scored), row
    for ending in "two outcomes", "refer", "three rules":
        other = card.program(ending)
        assert Reasons(other).of(table_of(other, ROWS), 10) == given


@settings(max_examples=60)
@given(randoms)
def test_a_lists_reasons_are_inputs_that_the_row_met(random):
    program = list_model(random)
    for row, answer, reasons in explained(program):
        *failed, fired = program.block.rules[: answer.outcome + 1]
        holds = {
            test: program.subject(test.subject).passes(test, row[test.subject])
            for rule in failed
            for test in rule.tests
        }
        settling = [*fired.tests, *(test for test in holds if not holds[test])]
        # Merely being present is no fault.
        telling = {t.subject for t in settling if row[t.subject] is None or not t.op.is_gap}
        imposed = {test.subject for test in fired.tests if fired.is_policy}
        assert {reason.name for reason in reasons} <= telling | imposed


@settings(max_examples=80)
@given(randoms)
def test_a_formulas_reasons_are_inputs_that_had_an_effect(random):
    program, in_effect = formula_model(random)
    for row, _, reasons in explained(program):
        assert {reason.name for reason in reasons} <= in_effect(row), row


@settings(max_examples=60)
@given(combined_programs(format_2=True) | programs(format_2=True))
def test_the_contributions_of_any_program_add_up_and_no_code_repeats(program):
    text = rulekit.Model(program).to_text()
    if re.search(r"\de[-+]?\d\d", text):  # its arithmetic may overflow
        return
    rows = edge_rows(program, 30)
    rows = [  # the neighbours of 0 would make a quotient overflow
        {n: 0.0 if isinstance(v, float) and abs(v) < 1e-100 else v for n, v in row.items()}
        for row in rows
    ]
    lines = tuple(ReasonText(item.name, "R1") for item in program.inputs[:2])
    program = replace(program, reasons=lines)
    assert_adds_up(program, rows)
    for reasons in Reasons(program).of(table_of(program, rows), 5):
        assert [reason.code for reason in reasons].count("R1") <= 1


def test_python_and_sql_give_the_same_reasons():
    for program in some_models(Random(1)):
        found = rulekit.Model(program).verify(on=["python", "sqlite", "duckdb"], reasons=3, rows=40)
        assert found.passed, str(found)


SPARE = "let spare = income - rent - food - debt\n"
BUDGET = [f"{name}: number" for name in ("income", "rent", "food", "debt")]


@pytest.mark.parametrize("income", [None, 10])
def test_a_tested_sum_is_the_reason(income):
    model = model_of(BUDGET, SPARE + 'rules { if spare < 0 or missing then "bad" else "good" }')
    row = {"income": income, "rent": 5.0, "food": 5.0, "debt": 5.0}
    assert names(model, **row) == ["spare"]
    assert_adds_up(model.program, [row])


@pytest.mark.parametrize("learner", ["rules", "scorecard"])
def test_every_row_flagged_under_that_policy_has_a_reason(learner):
    random = np.random.default_rng(0)
    columns = {name: random.uniform(0, 30, 600) for name in ("rent", "food", "debt")}
    income = np.where(random.random(600) < 0.1, np.nan, random.uniform(20, 150, 600))
    is_bad = random.random(600) < columns["debt"] / 50
    table = pl.DataFrame(columns | {"income": income, "y": np.where(is_bad, "bad", "good")})
    policy = model_of(BUDGET, SPARE + 'rules { if spare < 0 or missing then "bad" else "good" }')
    model = rulekit.learn(table, "y", learner=learner, under=policy, threshold=0.15)
    for label, rule, reasons in zip(
        *(f(table) for f in (model.predict, model.explain, model.reasons))
    ):
        assert reasons or label == "good"
        assert rule != "1" or reasons[0] == ("spare", math.inf)
    assert np.isfinite(model.contributions(table).amounts).all()


def scored(inputs, score):
    ending = 'rules with probabilities risk { if risk > 0.5 then "bad" else "good" }'
    return model_of(inputs, f"let risk = sigmoid({score})\n{ending}")


@pytest.mark.parametrize(
    "score", ["min(verified, stated)", "coalesce(stated, verified)", "-max(-verified, -stated)"]
)
def test_only_the_operand_that_was_taken_is_a_reason(score):
    inputs = [f"{name}: number default 3000" for name in ("verified", "stated")]
    model = scored(inputs, f"2 - {score} / 1000")
    assert both(model, {"verified": 9000, "stated": 500}) == [("stated", pytest.approx(2500))]


def test_a_divisor_that_helps_and_a_factor_beside_zero_are_no_reasons():
    inputs = ["debt: number default 10", "income: number default 20"]
    assert names(scored(inputs, "debt / income"), debt=90, income=40) == ["debt"]
    assert names(scored(inputs, "1 - debt * income"), debt=0, income=1) == ["debt"]


def test_a_row_flagged_for_a_missing_score_is_told_what_is_missing():
    body = 'predict {"bad": a + 2 * b - 9} else "bad"'
    assert both(model_of(["a: number", "b: number"], body), {"a": 1, "b": None}) == [
        ("b", math.inf)
    ]


def test_a_flagged_row_that_is_no_worse_than_the_reference_has_a_reason():
    age = ["age: number default 30"]
    assert names(model_of(age, 'rules { if age < 35 then "bad" else "good" }'), age=30) == ["age"]
    assert names(scored(age, "35 - age"), age=32) == ["age"]


def card_of(blocks, lines="", baseline="best", inputs="abc"):
    total = " + ".join(re.findall(r"rules (\w+)", blocks))
    ending = 'rules { if points < 500 then "bad" else "good" }'
    body = f"{blocks}\nlet points = 400 + {total}\n{ending}\nscorecard points baseline {baseline}\n"
    return model_of([f"{name}: number" for name in inputs], body + lines)


@pytest.mark.parametrize("baseline", list(Baseline))
def test_an_input_in_its_best_real_band_is_no_reason(baseline):
    blocks = """rules marks: number { if a is missing then 117 [900] if a <= 0 then 61 [50]
            if a <= 2 then 39 [30] else 0 [20] }
        rules other: number { if b > 0 then 50 else 0 }"""
    model = card_of(blocks, baseline=baseline, inputs="ab")
    assert names(model, a=0, b=0) == ["b"]
    assert both(model, {"a": 1, "b": 1}) == [("a", pytest.approx(22))]


def test_a_special_code_is_no_real_band():
    blocks = "rules marks: number { if a == -9 then 117 if a <= 0 then 61 else 0 }"
    text = card_of(blocks, inputs="a").to_text().replace("a: number", "a: number special {-9}")
    assert names(rulekit.parse(text), a=0) == []


LOSSES = "".join(
    f"rules p{x}: number {{ if {x} > 0 then {best} if {x} > -5 then {best - lost} else 0 }}"
    for x, best, lost in (("a", 90, 30), ("b", 25, 20), ("c", 15, 10))
)


def test_inputs_with_one_code_are_one_reason():
    lines = 'reason b code "R5" wording "B" reason c code "R5" wording "C"'
    found = both(card_of(LOSSES, lines), {"a": 1, "b": 0, "c": 0})
    assert [(reason.text, reason.contribution) for reason in found] == [("R5: B", 30)]
    assert both(card_of(LOSSES, lines), {"a": 1, "b": 1, "c": 0})[0].text == "R5: C"


@pytest.mark.parametrize(("good", "bad"), [("good", "bad"), ("accept", "decline")])
def test_a_third_outcome_changes_no_reason(good, bad):
    head = "rulekit 2 input a: number input b: number input c: number output y: "
    card = f'{LOSSES} let points = 400 + pa + pb + pc rules {{ if points < 480 then "{bad}"'
    two = f'{head} {{"{good}", "{bad}"}} {card} else "{good}" }}'
    three = f'{head} {{"{bad}", "refer", "{good}"}} {card} if points < 510 then "refer" '
    for text in two, f'{three} else "{good}" }}':
        model = rulekit.parse(text)
        assert both(model, {"a": 0, "b": 0, "c": 0}) == [("a", 30), ("b", 20), ("c", 10)]
        assert both(model, {"a": 0, "b": 1, "c": 1}) == [("a", 30)]


def test_without_an_event_the_last_of_three_outcomes_is_explained_in_its_own_direction():
    body = f"""{LOSSES} let total = pa + pb + pc
        rules {{ if total < 20 then "low" if total < 90 then "medium" else "high" }}"""
    inputs = [f"{name}: number" for name in "abc"]
    model = model_of(inputs, body, 'output y: {"low", "medium", "high"}\n')
    assert names(model, a=1, b=-9, c=-9) == ["a"]
    assert names(model, a=-9, b=-9, c=1) == ["a", "b"]


def test_only_the_mark_makes_a_rule_of_a_list_policy():
    rules = 'rules { %s young: if age < 21 then "bad" else "good" ["good": 9, "bad": 1] }'
    assert both(model_of(["age: number"], rules % "policy"), {"age": 9})[0] == ("young", math.inf)
    assert names(model_of(["age: number"], rules % ""), age=9) == ["age"]
    worded = model_of(["age: number"], rules % "" + ' reason young code "R1"')
    assert names(worded, age=9) == ["young"]


@pytest.fixture(scope="module")
def defaults(examples):
    learners = "rules", "scorecard"
    return [rulekit.learn(examples / "loans.csv", "Status", learner=name) for name in learners]


def test_a_new_card_is_measured_from_the_average_applicant(defaults, examples):
    card = defaults[1]
    found = card.contributions(examples / "loans.csv")
    assert card.program.scorecard.baseline is Baseline.AVERAGE
    assert "baseline average" in card.to_text()
    np.testing.assert_allclose(found.reference, found.score.mean())
    np.testing.assert_allclose(found.amounts.mean(axis=0), 0, atol=1e-9)


def test_four_reasons_export_to_sql_server(defaults, monkeypatch):
    from rulekit.databases.dialects import duckdb, sqlserver

    for model in defaults:
        sizes = [len(model.export("sql", dialect="sqlserver", reasons=n)) for n in (1, 4)]
        assert sizes[1] < 1.5 * sizes[0]
    # No SQL Server runs here, but DuckDB takes its way of ranking.
    ranking = replace(duckdb.DIALECT, max_expanded=sqlserver.DIALECT.max_expanded)
    monkeypatch.setattr(duckdb, "DIALECT", ranking)
    for model in defaults:
        assert "FETCH NEXT" in model.export("sql", dialect="duckdb", reasons=4)
        assert model.verify(on="duckdb", reasons=4, rows=200).passed


def long_list(n_rules):
    random = Random(0)
    rules = "".join(
        "if "
        + " and ".join(f"x{i} > {random.randint(60, 99)}" for i in random.sample(range(12), 3))
        + f' then "bad" ["good": {random.randint(1, 9)}, "bad": 9]\n'
        for _ in range(n_rules)
    )
    body = f'rules {{ {rules} else "good" ["good": 900, "bad": 9] }}'
    return model_of([f"x{i}: number" for i in range(12)], body)


@pytest.mark.parametrize("target", ["java", "pmml"])
def test_the_reasons_of_a_list_grow_in_step_with_it(target):
    short, long = (len(long_list(n).export(target, reasons=3)) for n in (60, 240))
    assert long < 6 * short


def test_a_long_list_is_explained_up_to_a_limit(monkeypatch):
    model, random = long_list(60), Random(1)
    rows = [{f"x{i}": random.uniform(0, 100) for i in range(12)} for _ in range(50)]
    assert len(list(explained(model.program, rows))) == 50
    assert model.verify(on=["python", "sqlite"], reasons=3, rows=50).passed
    monkeypatch.setattr("rulekit.passes.attribution.contributions.MAX_LIST", 50)
    with pytest.raises(UnsupportedError, match="at most 50 rules"):
        model.export("java", reasons=3)
