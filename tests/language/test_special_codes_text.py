"""What `special` and `ordered` mean, in a file written by hand."""

import pytest

import rulekit
from rulekit.errors import RuleFileError
from rulekit.export.fingerprint import fingerprint

TEXT = """rulekit 3

input x: number special {-9, 99} default 4
input size: text ordered {"S", "M", "L"} special {"other"}

output y: {"good", "bad"} event "bad"

let twice = 2 * x

rules {
  low: if x <= 5 or missing then "bad"
  high: if twice > 10 then "good"
  named: if x == 99 and size != "L" then "bad"
  else "good"
}
"""


def test_no_cut_and_no_arithmetic_takes_a_code_for_a_number():
    model = rulekit.parse(TEXT)
    rows = {"x": [-10, -9, None, 98, 99], "size": ["S"] * 5}
    assert model.to_text() == TEXT
    assert model.explain(rows).tolist() == ["low", "4", "low", "high", "named"]
    assert model.verify(on=["python", "sqlite", "duckdb"]).to_dict()["passed"]


@pytest.mark.parametrize(("name", "way"), [("x", "down"), ("size", "down")])
def test_a_direction_says_nothing_of_codes(name, way):
    assert f"proved: monotone {name}" in str(rulekit.parse(TEXT).check(monotone={name: way}))
    assert "broken" in str(rulekit.parse(TEXT).check(monotone={name: "up"}))


def test_codes_change_the_fingerprint_and_an_order_does_not():
    model = rulekit.parse(TEXT)
    fewer, turned = (
        rulekit.parse(TEXT.replace(*edit)) for edit in [("-9, ", ""), ('"S", "M"', '"M", "S"')]
    )
    assert fingerprint(fewer.program) != fingerprint(model.program) == fingerprint(turned.program)
    assert "x == -9" in str(model.diff(fewer))
    assert model.diff(turned).verdict == "same"


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("default 4", "default 99", "cannot be the default"),
        ("default 4", "missing {-9}", "lists -9 twice"),
        ("default 4", "ordered {1, 2}", "only text is given an order"),
        ('{"other"}', '{"S"}', 'lists "S" twice'),
        ('ordered {"S", "M", "L"}', '{"L"}', "size has none"),
        ('size != "L"', 'size < "L"', "list the values"),
    ],
)
def test_a_wrong_declaration_is_explained(old, new, says):
    with pytest.raises(RuleFileError, match=says):
        rulekit.parse(TEXT.replace(old, new))


def test_verify_catches_a_scorer_that_takes_a_code_for_a_number(tmp_path):
    (path := tmp_path / "scorer.py").write_text(rulekit.parse(TEXT.replace("-9, ", "")).to_python())
    assert "x = -9" in str(rulekit.parse(TEXT).verify(scorer=path))
