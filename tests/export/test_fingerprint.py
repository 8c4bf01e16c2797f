import pytest
from hypothesis import given, settings

import rulekit
from rulekit.export.fingerprint import fingerprint
from rulekit.language.parser import parse
from rulekit.language.printer import to_text
from tests.support.programs import combined_programs, programs

TEXT = """rulekit 1
input age: number default 30
input job: text trim missing {"NA"}
output risk: {"good", "bad"}
let twice = age * 2
examples near: number = nearest(1) by age / 5 { 20 then 1
  40 then 2 }
rules {
  young: if 1 < age < 21 and near > 1.5 then "bad"  ["good": 1, "bad": 3]
  if job in {"a", "b"} and twice > 7 then "bad"
  else "good"
}
"""


def after(old, new):
    assert old in TEXT
    return fingerprint(parse(TEXT.replace(old, new)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("rules {", "# why\nrules {  # because"),
        ('{"a", "b"}', '{"b", "a"}'),
        ("job: text", 'job: text {"a", "b", "c"}'),
        ('"good": 1, "bad": 3', '"good": 2, "bad": 6'),
        ("output", "input unused: date\noutput"),
        ("let twice", "let idle = age + 1\nlet twice"),
        ('{"good", "bad"}', '{"good", "bad"} costs {"bad" as "good": 5}'),
    ],
)
def test_what_changes_no_answer_is_ignored(old, new):
    assert after(old, new) == fingerprint(parse(TEXT))


def test_each_change_of_meaning_gives_another_fingerprint():
    changes = [("< 21", "< 21.000000000000004"), ("< 21", "<= 21")]
    changes += [("default 30", "default 31"), (" trim", ""), ('"NA"', '"?"'), ('"b"', '"B"')]
    changes += [("young", "minor"), ('"bad": 3', '"bad": 4'), ('else "good"', 'else "bad"')]
    changes += [("* 2", "* 3"), ("/ 5", "/ 6"), ("40 then", "41 then"), ("then 2", "then 3")]
    changes += [("nearest(1)", "nearest(2)"), ("twice > 7", "age > 7"), (" in ", " not in ")]
    changes += [("twice > 7", "(twice > 7 or missing)"), ("rulekit", "rulekit")]
    assert len({after(old, new) for old, new in changes}) == len(changes)


@settings(max_examples=40)
@given(programs() | combined_programs(exact=False))
def test_saving_and_loading_keeps_the_fingerprint(program):
    assert fingerprint(parse(to_text(program))) == fingerprint(program)


def test_both_exports_carry_it():
    model = rulekit.parse(TEXT)
    assert all(
        fingerprint(model.program) in text[:600] for text in (model.to_sql(), model.to_python())
    )
