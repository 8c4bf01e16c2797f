"""Directions that only the bounds on arithmetic can decide, since no row settles a range."""

import pytest

from rulekit.audit.claims import prove
from rulekit.language.claims import Monotone
from rulekit.language.parser import parse

HEAD = 'rulekit 2 input x: number input z: number output y: {"good", "bad"} event "bad"\n'
STEP = "rules step: number { if x > 1 then 3 else 1 }"


def verdicts(body):
    """Arithmetic on an infinity is missing, so a direction through it holds only in a range."""
    program = parse(f"{HEAD}{STEP} {body}")
    return [prove(program, Monotone("x", rising)).verdict for rising in (True, False)]


@pytest.mark.parametrize(
    "formula",
    [
        "tanh(x) + z",
        "sigmoid(x - z) * step",
        "min(x, z) + max(x, 2)",
        "sqrt(max(x, 0)) - abs(min(x, 0))",
        "log(max(x, 1)) + exp(min(x, 5))",
        "coalesce(z, 0) + x",
        "2 - 3 / max(x, 1)",
    ],
)
def test_a_rising_formula_is_proved_to_rise(formula):
    body = f'let r = {formula} rules {{ if r > 1 then "bad" else "good" }}'
    assert verdicts(body) == ["proved in range", "broken"]


@pytest.mark.parametrize("link", ["softmax", "share", "vote"])
def test_a_score_that_rises_raises_its_probability(link):
    scores = 'let s = {"good": max(z, 2), "bad": max(x, 0) + step}'
    body = f'{scores} predict s probabilities {link}(s) else "good"'
    assert verdicts(body) == ["proved in range", "broken"]


def test_a_score_that_goes_missing_as_an_input_rises_falls_back():
    body = 'let s = {"good": 0, "bad": 1 + 0 * sqrt(2 - x)} predict s else "good"'
    assert verdicts(body)[0] == "broken"
