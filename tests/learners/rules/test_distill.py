import json

import numpy as np
import pytest
from hypothesis import given, settings

import rulekit
from rulekit.errors import DataError
from rulekit.language.parser import parse
from rulekit.language.printer import to_text
from rulekit.learners.teaching.distill import distill
from rulekit.table.reading import AS_IS
from tests.support.programs import combined_programs, edge_rows, programs, user_rows
from tests.support.rule_lists import body

HEAD = 'rulekit 1\ninput age: number\ninput job: text {"a", "b", "c"}\ninput unused: number\n'
LABELS = """output risk: {"good", "bad"}
rules {
  if age <= 40.5 then {
    if job == "a" then "bad"
    else "good"
  }
  else "good"
}
"""
NUMBERS = """output price: number
let total = age * age
rules {
  if total > 2500 then 9.5
  else 1
}
"""


@pytest.fixture
def people():
    random = np.random.default_rng(0)
    return {"age": random.integers(18, 80, 800), "job": random.choice(["a", "b", "c"], 800)}


def test_a_short_source_comes_back_exactly(people):
    found = distill(parse(HEAD + LABELS), people)
    assert body(rulekit.Model(found.program))[0] == 'if age <= 40 and job == "a" then "bad"'
    assert (found.fidelity, found.fitted_rows, found.held_out_rows) == (1, 600, 200)
    assert found.program.result.counts.sum() == 600


def test_a_regressor_gives_a_regressor(people):
    found = distill(parse(HEAD + NUMBERS), people)
    assert list(rulekit.Model(found.program).predict({"age": [50, 51]})) == [1, 9.5]
    assert "R squared 1.000" in str(found)


def test_a_smooth_regressor_is_followed_in_steps():
    x = np.random.default_rng(0).random((600, 2))
    source = rulekit.learn(x, 100 * x[:, 0] ** 2, learner="cart", task="regression", ccp_alpha=0)
    found = distill(source.program, x, max_rules=6)
    assert found.program.n_rules <= 6
    assert 0.93 < found.fidelity < 0.995


def test_fidelity_is_measured_on_the_rows_that_were_not_fitted():
    random = np.random.default_rng(0)
    x = random.random((400, 3))
    source = rulekit.learn(x, random.random(400) < 0.5, learner="cart", ccp_alpha=0)
    found = distill(source.program, x, max_rules=5)
    agreeing = np.sum(rulekit.Model(found.program).predict(x) == source.predict(x))
    in_fit = found.program.result.counts.max(axis=1).sum()
    assert found.fidelity == (agreeing - in_fit) / 100 < 0.8


@settings(max_examples=40)
@given(programs() | combined_programs())
def test_any_program_is_distilled(source):
    rows = user_rows(source, edge_rows(source))
    data = {item.name: [row[item.name] for row in rows] for item in source.inputs}
    found = distill(source, data, options=AS_IS, max_rules=4, effort=0.2)
    assert parse(to_text(found.program)) == found.program
    assert found.program.output.classes == source.output.classes
    assert found.program.n_rules <= 4
    assert json.dumps(found.to_dict(), allow_nan=False)


def test_too_few_rows_are_refused():
    with pytest.raises(DataError, match="at least 4"):
        distill(parse(HEAD + LABELS), {"age": [1, 2], "job": ["a", "b"]})


def test_the_command(cli, examples):
    penguins = examples / "penguins.csv"
    rulekit.learn(penguins, "species", learner="bayes").save("bayes.rules")
    printed = cli("distill", "bayes.rules", penguins, "--max-rules", 3)
    assert rulekit.parse(printed.stdout).n_rules == 3
    assert "Fidelity on 86 held-out rows" in printed.stderr
    saved = cli("distill", "bayes.rules", penguins, "--max-rules", 3, "-o", "short.rules", "--json")
    assert json.loads(saved.stdout)["fidelity"] > 0.9
    assert rulekit.load("short.rules").to_text() == printed.stdout
    for slip in (["--json"], ["--max-rules", 0], ["--set", "depth=2"]):
        assert cli("distill", "bayes.rules", penguins, *slip).exit_code == 2


def test_a_models_distill_gives_a_model_with_its_report(examples):
    table = examples / "penguins.csv"
    short = rulekit.learn(table, "species", learner="c45").distill(table, max_rules=3, effort=0.2)
    assert short.n_rules == 3
    assert short.distill_report.program == short.program
    assert short.program.about["distilled"] and short.program.about["profile"]
    assert "Fidelity on 86 held-out rows" in str(short.distill_report)


def test_a_rare_events_probabilities_are_followed_though_every_label_is_the_same(people):
    source = parse(
        HEAD
        + """output risk: {"good", "bad"}
rules {
  if age <= 30 then "good"  ["good": 80, "bad": 20]
  if job == "a" then "good"  ["good": 937, "bad": 63]
  else "good"  ["good": 997, "bad": 3]
}"""
    )
    found = distill(source, people)
    ours, theirs = (rulekit.Model(p).predict_proba(people) for p in (found.program, source))
    np.testing.assert_allclose(ours, theirs, atol=0.001)
    assert found.probability_error < 0.001 < 0.999 < found.probability_r2
