"""The meaning of the language, on cases worked out by hand."""

import math

import pytest

import rulekit

INPUTS = """rulekit 1
input x: number
input d: number default 5
input t: text {"a", "b"} trim missing {"NA"}
input day: date
"""


def matches(condition, **row):
    text = f"{INPUTS} output y: {{false, true}} rules {{ if {condition} then true else false }}"
    return rulekit.parse(text).predict_one(row)


@pytest.mark.parametrize(
    ("condition", "row", "expected"),
    [
        ("x > 1", {"x": None}, False),
        ("x != 1", {"x": math.nan}, False),
        ("x not in {1}", {"x": None}, False),
        ("x > 1 or missing", {"x": None}, True),
        ("x <= 0.1", {"x": 0.1}, True),
        ("x <= 0.1", {"x": math.nextafter(0.1, 1)}, False),
        ("1 < x <= 2", {"x": 1}, False),
        ("1 <= x < 2", {"x": 1}, True),
        ("x < inf", {"x": math.inf}, False),
        ("d > 4", {"d": None}, True),
        ("d > 6", {"d": None}, False),
        ("d > 6 or missing", {"d": None}, True),
        ("d is missing", {"d": None}, True),
        ("d is present", {"d": None}, False),
        ('t != "a"', {"t": "unseen"}, True),
        ('t == "a"', {"t": "A"}, False),
        ('t == "a"', {"t": " a "}, True),
        ("t is missing", {"t": " NA"}, True),
        ("t is missing", {"t": ""}, False),
        ("day > 2024-03-01", {"day": "2024-03-01T23:59"}, False),
    ],
)
def test_tests(condition, row, expected):
    assert matches(condition, **row) is expected


@pytest.mark.parametrize(
    ("expression", "x", "expected"),
    [
        ("1 + 2 * x - -1", 3, 8),
        ("0.1 + x + 0.3", 0.2, 0.6000000000000001),
        ("0.1 + (x + 0.3)", 0.2, 0.6),
        ("d / x", 2, 2.5),
        ("1 / x", 0, None),
        ("1 / x", math.inf, None),
        ("1 / (x * 10)", 1e308, None),
        ("0 * x", None, None),
        ("max(x, 1)", None, None),
        ("coalesce(log(x), 7)", 0, 7),
        ("sqrt(x)", -1, None),
        ("exp(x)", -701, 0),
        ("exp(x)", 701, None),
        ("sigmoid(x)", 1e308, 1),
        ("tanh(x)", -1e6, -1),
        ("2024-03-01 - 2024-02-01", 0, 29),
    ],
)
def test_arithmetic(expression, x, expected):
    model = rulekit.parse(f"{INPUTS} output y: number predict {expression} else -99")
    assert model.predict_one({"x": x, "d": None}) == (-99 if expected is None else expected)


def test_then_decides_the_label_and_counts_give_the_probabilities():
    model = rulekit.parse("""rulekit 1 input x: number output y: {"good", "bad"} rules {
        if x < 1 then { if x < 0 then "bad" ["good": 61, "bad": 39]  zero: else "good" ["bad": 0] }
        else "bad" }""")
    rows = {"x": [-1, 0, 1]}
    assert model.predict(rows).tolist() == ["bad", "good", "bad"]
    assert model.predict_proba(rows).tolist() == [[0.61, 0.39], [1, 0], [0, 1]]
    assert model.explain(rows).tolist() == ["1", "zero", "3"]
    assert (model.n_rules, model.n_conditions) == (3, 2)


def test_a_tie_goes_to_the_first_class_and_a_missing_score_to_the_fallback():
    model = rulekit.parse("""rulekit 1 input x: number output y: {"a", "b", "c"}
        let s = {"a": 1, "b": x}
        predict s probabilities share(s) else "c" """)
    rows = {"x": [1, 3, None, -1]}
    assert model.predict(rows).tolist() == ["a", "b", "c", "a"]
    assert model.predict_proba(rows).tolist() == [
        [0.5, 0.5, 0],
        [0.25, 0.75, 0],
        [0, 0, 1],
        [1, 0, 0],
    ]
    assert model.explain(rows).tolist() == ["predict", "predict", "else", "predict"]


def test_a_block_votes_for_its_then_and_not_for_its_counts():
    text = """rulekit 1 output y: {"good", "bad"}
        rules tree { else "bad" ["good": 6, "bad": 4] }  predict %s else "good" """
    assert rulekit.parse(text % "vote(tree)").predict_one({}) == "bad"
    assert rulekit.parse(text % "tree").predict_one({}) == "good"


@pytest.mark.parametrize(
    ("method", "x", "expected"),
    [
        ("nearest(1)", 1, 10),
        ("nearest(1)", 2, 15),
        ("nearest(2)", 1, 15),
        ("nearest(1)", None, 70 / 3),
        ("weighted(2)", 1, 12.5),
        ("weighted(3)", 4, 20),
        ("radial(2)", 0, 10 + 20 * math.exp(-8) + 40 * math.exp(-50)),
    ],
)
def test_examples(method, x, expected):
    model = rulekit.parse(f"""rulekit 1 input x: number output y: number
        examples e = {method} by x / 2 {{ 0 then 10  4 then 20  10 then 40 }}  predict e else 0""")
    assert model.predict_one({"x": x}) == pytest.approx(expected, rel=1e-15)
