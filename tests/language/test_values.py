"""Named text and the steps after the result, in the language and in each interpreter."""

import polars as pl
import pytest
from hypothesis import given, settings

import rulekit
from rulekit.errors import RuleFileError, SettingError
from rulekit.export.fingerprint import fingerprint
from rulekit.language.parser import parse
from rulekit.passes.circuit import Do
from rulekit.passes.lowering import lower
from rulekit.runtime.compiled.scorer import CompiledScorer
from rulekit.runtime.reference import Interpreter
from rulekit.runtime.rows import RowInterpreter
from rulekit.runtime.vectorised import CircuitScorer
from tests.support.named_values import MODEL, STEPS, STRATEGY
from tests.support.programs import cleaned, edge_rows, programs_with_values, table_of, values_of

ROWS = pl.DataFrame({"x": [1, 3, 7, 20, 2000, None], "channel": ["web"] * 5 + ["shop"]})
ANSWERS = {
    "status": ["good", "good", "good", "bad", None, "good"],
    "risk": [0.01, 0.05, 0.1, 0.6, None, 0.01],
    "grade": ["A", "B", "C", "C", None, "A"],
    "decision": ["accept", "accept", "refer", "decline", None, "accept"],
    "limit": [5000, 1500, 1500, None, None, 1500],
}


def test_values_for_a_table_and_for_one_row():
    model = rulekit.parse(STRATEGY)
    assert model.values(ROWS).to_dict(as_series=False) == ANSWERS
    assert [model.values_one(row) for row in ROWS.to_dicts()] == pl.DataFrame(ANSWERS).to_dicts()
    assert model.values(ROWS["x"].to_frame(), "grade").columns == ["grade"]
    assert model.predict_one({"x": 20}) == "bad"
    with pytest.raises(SettingError, match=r'no named number or text "grad".*grade'):
        model.values(ROWS, "grad")


@settings(max_examples=40)
@given(programs_with_values())
def test_every_interpreter_gives_the_same_values(program):
    names, rows = values_of(program), edge_rows(program, 30)
    reference, quick = Interpreter(program, names), RowInterpreter(program, names)
    expected = [
        [None if a.prediction is None else program.natural(n, a.values[n]) for n in names]
        for a in map(reference.run, cleaned(program, rows))
    ]
    assert [list(quick.values(row).values()) for row in cleaned(program, rows)] == expected
    for scorer in (CircuitScorer(program), CompiledScorer(program)):
        nodes = tuple(scorer.circuit.named[name][0] for name in names)
        found = scorer.score_with(table_of(program, rows), False, False, nodes)[1]
        assert [list(map(program.natural, names, row)) for row in found.tolist()] == expected


def test_the_outputs_of_a_table_are_matched_once():
    rules = "{{ if x > 1 and t == 'a' then {} if x > 0 then {} else {} }}".replace("'", '"')
    model = rulekit.parse(
        'rulekit 3 input x: number input t: text output y: {"p", "q"}'
        + " rules "
        + rules.format('"p"', '"q"', '"q"')
        + " rules price: number "
        + rules.format(3, 2, "missing")
        + " rules desk: text "
        + rules.format('"u"', '"v"', '"u"')
    )
    assert sum(node.do is Do.MATCH for node in lower(model.program).nodes) == 1
    assert model.values_one({"x": 1, "t": "a"}) == {"y": "q", "price": 2, "desk": "v"}
    assert model.values_one({"x": None, "t": None}, "price") == {"price": None}


def test_the_fingerprint_covers_them():
    edits = [
        ('"refer"', '"review"'),
        ("0.08", "0.07"),
        ("1500", "missing"),
        ('("bad")', '("good")'),
    ]
    edits += [("channel: text", 'channel: text default "web"'), (STEPS, "")]
    programs = [parse(STRATEGY), *(parse(STRATEGY.replace(*edit)) for edit in edits)]
    assert len(set(map(fingerprint, programs))) == len(programs)
    assert {fingerprint(p, values=False) for p in programs} == {fingerprint(programs[-1])}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STRATEGY.replace('grade == "C"', 'grade == "D"'), 'grade is never "D"; it is "A", "B" or'),
        (STRATEGY.replace('grade == "C"', 'grade > "A"'), "has no order"),
        (STRATEGY + "let twice = 2 * grade", "grade is text"),
        (STRATEGY.replace('let risk = probability("bad")', ""), 'let risk = probability("bad")'),
        (MODEL + 'rules decision { else "good" }', "rules decision: text"),
        (MODEL + 'rules limit: number { else "high" }', "rules NAME: text"),
        (MODEL + "rules t: text { else missing }", "no rule of this block gives a text"),
        (MODEL + "rules t: number { else 1 [3] }", "has no counts"),
        (MODEL + 'rules { else "bad" }', "the file has its result on line"),
        (MODEL + 'let p = probability("worse")', "not a class"),
        (MODEL.replace("abstain", 'let p = probability("bad") abstain'), "only a step after"),
        (STRATEGY + 'abstain if grade == "C"', 'nothing is named "grade"'),
        (STRATEGY + 'reason grade code "1"', "never a reason"),
        (STRATEGY + "monotone limit up", "no direction"),
        ("rulekit 3 output y: number rules { else missing }", "abstain if"),
    ],
    ids=range(15),
)
def test_slips(text, message):
    with pytest.raises(RuleFileError) as error:
        parse(text)
    assert message in str(error.value)
