import math

import pytest

from rulekit.errors import RuleFileError
from rulekit.export.fingerprint import fingerprint
from rulekit.language import validator
from rulekit.language.claims import Monotone
from rulekit.language.parser import parse, parse_requirement
from rulekit.language.printer import to_text
from rulekit.runtime.reference import Interpreter

SCORED = """rulekit 3

input debt: number missing {-999}
input reports: number
input job: text {"fixed", "temp"}

output status: {"bad", "good"} event "bad" costs {"bad" as "good": 5}

let risk = debt / 100

abstain if job is missing  # ask again

rules with probabilities risk {
  derogatory: if reports >= 3 then "bad"
  if risk >= 0.2 then "bad"
  else "good"
}

monotone debt up
# policy
require if reports >= 3 then "bad"

reason debt code "R1" wording "Debt is high"
reason derogatory code "R2"

about {
  settings: {penalty: 0.5, "missing": missing, "a b": [true, -1, "x", [], {}]}
  seed: 18446744073709551615
}
"""
HEAD = 'rulekit 2 input x: number input t: text output y: {"a", "b"} '
SMOOTHED = HEAD + 'rules with prior ["a": 1.5, "b": 0.5] { if x > 1 then "b" '
SMOOTHED += 'if x > 0 then "a" ["a": 28] else "a" ["a": 1, "b": 1] }'


def test_every_construct_is_read_and_printed():
    program = parse(SCORED)
    assert to_text(program) == SCORED
    assert program.claims[0] == Monotone("debt", True)
    assert program.claims[1].tests == parse_requirement('if reports >= 3 then "bad"', program).tests
    assert program.about["settings"]["a b"] == [True, -1, "x", [], {}]
    assert [item.name for item in program.used_inputs] == ["debt", "reports", "job"]


def test_a_policy_rule_keeps_the_probability_of_the_score():
    run = Interpreter(parse(SCORED)).run
    assert run({"debt": 12.5, "reports": 4.0, "job": "temp"})[:3] == (0, [0.125, 0.875], 0)
    assert run({"debt": 25.0, "reports": 0.0, "job": "temp"})[:3] == (0, [0.25, 0.75], 1)
    assert run({"debt": None, "reports": 0.0, "job": "temp"})[:3] == (1, [0.0, 1.0], 2)


def test_a_row_can_get_no_answer():
    program = parse(SCORED)
    answer = Interpreter(program).run({"debt": 1.0, "reports": 4.0, "job": None})
    assert answer.prediction is None
    assert all(map(math.isnan, answer.probabilities))
    assert program.outcome_names[answer.outcome] == "abstain"


def test_a_prior_smooths_the_rules_that_have_counts():
    program = parse(SMOOTHED)
    expected = [[0.0, 1.0], [29.5 / 30, 0.5 / 30], [2.5 / 4, 1.5 / 4]]
    assert [Interpreter(program).run({"x": x}).probabilities for x in (2, 1, 0)] == expected
    assert program.result.probabilities(2).tolist() == expected
    assert program.event == 1


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("{-999}", "{-9}", True),
        ('event "bad"', 'event "good"', True),
        ("job is missing", "job is present", True),
        ("with probabilities risk", "", True),
        ('"R1"', '"R9"', True),
        ("debt up", "debt down", False),
        ("0.5", "2", False),
    ],
)
def test_the_fingerprint_covers_what_changes_an_answer(old, new, changes):
    assert (fingerprint(parse(SCORED.replace(old, new))) != fingerprint(parse(SCORED))) == changes


def test_the_fingerprint_covers_the_counts_that_reasons_rest_on():
    text = HEAD + 'rules n: number { if x > 1 then 1 [40] else 0 [60] } predict {"b": n} else "a"'
    assert fingerprint(parse(text)) != fingerprint(parse(text.replace("40", "41")))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('event "c" rules { else "a" }', '"c" is not a class'),
        ('rules with priors ["a": 1] { else "a" }', 'did you mean "prior"'),
        ('rules with probabilities x { else "a" }', "x is an input"),
        ('let p = x rules with probabilities p { else "a" }', 'write event "b"'),
        ('rules n: number with prior ["a": 1] { else 1 } rules { else "a" }', "block of labels"),
        ('rules n: number { if x > 1 then 1 [4] else 2 ["a": 1] } rules { else "a" }', "all by"),
        ('rules { else "a" } monotone t up', "t is not a number, date, boolean or ordered text"),
        ('rules { else "a" } monotone x rising', "Choose from: up, down"),
        ('rules { else "a" } reason xx code "1"', 'did you mean "x"'),
        ('rules { else "a" } reason x code "1" reason x code "2"', "two reason lines"),
        ('abstain if x > 1 rules { abstain: else "a" }', "rename that rule"),
        ('rules { else "a" } about { a: ' + "[" * 5000 + "]" * 5000 + "}", "at most 20 deep"),
    ],
    ids=lambda text: text[:40],
)
def test_a_slip_is_explained(text, message):
    with pytest.raises(RuleFileError, match=message):
        parse(HEAD + text)


def test_a_named_rule_slows_only_its_own_block(monkeypatch):
    rules = "".join(f"  if x > {n} then {n}  [{n}]\n" for n in range(2000))
    text = f"{HEAD}\nrules big: number {{\n{rules}  else 0\n}}\n"
    text += 'rules {\n  first: if big > 3 then "a"\n  else "b"\n}\n'
    lengths, plain = [], validator.syntax_tree
    monkeypatch.setattr(validator, "syntax_tree", lambda t: lengths.append(len(t)) or plain(t))
    program = parse(text)
    assert program.blocks[0].counts[:, 0].tolist() == [*range(2000), 0]
    assert "then 7  [7]" in to_text(program)
    assert max(lengths) < len(text) / 10
