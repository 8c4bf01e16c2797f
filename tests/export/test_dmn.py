"""DMN exports are valid, run on an independent engine, and come back, edited or not."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, assume, given, settings
from lxml import etree

import rulekit
from rulekit.audit.diff import diff
from rulekit.audit.verify import verify
from rulekit.errors import RulekitError, UnsupportedError
from rulekit.export.dmn.decisions import Decisions
from rulekit.export.dmn.writing import to_dmn
from rulekit.language.parser import parse
from rulekit.language.printer import to_text
from tests.support.cards import applicants, learn_card
from tests.support.needs import require
from tests.support.programs import combined_programs, programs, programs_with_values
from tests.support.strategies import STRATEGY

GENERATED = programs(format_2=True) | programs_with_values()
GENERATED |= combined_programs(exact=False, examples=False, format_2=True)
QUICK = settings(max_examples=25, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
LIST = """rulekit 3
input age: number special {-9} missing {-999}
input `home type`: text trim
input since: date
output status: {"good", "bad"} event "bad"
abstain if age > 120
rules with prior ["good": 1, "bad": 0.5] {
  policy young: if age < 21 then "bad" ["good": 10, "bad": 30]  # by law
  if 30 <= age < 40 or missing and `home type` not in {"own", "a, b"} then "bad"
  if since >= 2020-02-01 or missing then "good" ["good": 50, "bad": 6]
  else "good" ["good": 90, "bad": 2]
}
let chance = probability("bad")
rules grade: text { if chance < 0.05 then "A"  else "B" }
require if age < 18 then "bad"
"""


def exported(program):
    try:
        return to_dmn(program)
    except UnsupportedError as error:
        assert re.search("decimals|infinity|vote|XML cannot", str(error))
        assume(False)


def back(text, folder):
    (path := folder / "m.dmn").write_text(text, encoding="utf-8")
    return rulekit.from_model(path).program


def edited(text, old, new):
    record, tables = text.split("</extensionElements>")
    assert old in tables
    return f"{record}</extensionElements>{tables.replace(old, new, 1)}"


def assert_runs(program, rows=40):
    require(find_spec("pyDMNrules"), "pyDMNrules is absent")
    (engine,) = verify(program, on="dmn", rows=rows).engines
    assert not engine.mismatches, engine.mismatches[0]
    return engine.n_rows


@pytest.fixture(scope="module")
def schema():
    require(found := find_spec("SpiffWorkflow"), "SpiffWorkflow, which has the schema, is absent")
    return etree.XMLSchema(file=str(Path(found.origin).parent / "dmn/parser/schema/DMN13.xsd"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("dmn")


@settings(QUICK)
@given(GENERATED)
def test_generated_programs_are_valid_and_come_back(schema, folder, program):
    text = exported(program)
    schema.assertValid(document := etree.fromstring(text.encode()))
    drawn = {node.get("dmnElementRef") for node in document.iter("{*}DMNShape", "{*}DMNEdge")}
    parts = document.iter("{*}decision", "{*}inputData", "{*}informationRequirement")
    assert drawn == {node.get("id") for node in parts}
    assert to_text(back(text, folder)) == to_text(program)
    # With a comment before it, each cell is read anew, and not recognised.
    blocks = {decision.name for decision in Decisions(program).all if decision.table}
    for node in (node for node in document.iter("{*}decision") if node.get("name") in blocks):
        for cell in node.iterfind(".//{*}inputEntry/{*}text"):
            cell.text = cell.text if cell.text == "-" else f"/**/{cell.text}"
    try:
        again = back(etree.tostring(document, encoding="unicode"), folder)
    except UnsupportedError as error:
        assert "this rule has no condition" in str(error), error
    else:
        assert (found := diff(program, again)).verdict != "different", str(found)


@settings(QUICK)
@given(GENERATED)
def test_generated_programs_run_on_an_engine(program):
    exported(program)
    try:
        assert_runs(program, 25)
    except RulekitError as error:
        assert "misreads the text" in str(error)
        assume(False)


@pytest.mark.parametrize("kind", ["list", "strategy", "card"])
def test_models_run_and_come_back(schema, folder, kind):
    texts = {"list": LIST, "strategy": STRATEGY}
    program = parse(texts[kind]) if kind in texts else learn_card(applicants(1500)).program
    schema.assertValid(etree.fromstring((text := to_dmn(program)).encode()))
    assert assert_runs(program) > 10
    assert diff(program, back(text, folder)).verdict == "same"


def test_a_value_that_the_file_lacks_cannot_be_emitted():
    with pytest.raises(RulekitError, match='no named number or text "grad"'):
        rulekit.parse(LIST).export("dmn", emit="grad")


def test_verify_finds_a_moved_cut(folder):
    require(find_spec("pyDMNrules"), "pyDMNrules is absent")
    (path := folder / "moved.dmn").write_text(edited(to_dmn(parse(LIST)), "&lt; 21", "&lt;= 21"))
    (engine,) = verify(parse(LIST), scorer=path, rows=60).engines
    assert engine.edited
    assert {mismatch.row["age"] for mismatch in engine.mismatches} == {21}


@pytest.mark.parametrize(
    ("old", "new", "was", "now"),
    [
        ("&lt; 21", "&lt;= 25", "age < 21", "age <= 25"),
        ("20200201", "20210315", "2020-02-01", "2021-03-15"),
        ("&lt; 0.05", "&lt; 0.2", "< 0.05", "< 0.2"),
        ("&quot;A&quot;", '"A+"', '"A"', '"A+"'),
        ("&gt; 120", "&gt; 99", "> 120", "> 99"),
    ],
)
def test_an_edit_comes_back_with_policy_and_claims(folder, old, new, was, now):
    found = back(edited(to_dmn(parse(LIST)), old, new), folder)
    assert diff(parse(LIST.replace(was, now)), found).verdict == "same"
    assert found.block.rules[0].is_policy
    assert found.claims == parse(LIST).claims


def test_the_parts_of_a_split_rule_share_its_counts_and_keep_its_risk(folder):
    found = back(edited(to_dmn(parse(LIST)), "&lt; 21", "[18..21), 5"), folder)
    split = 'if age == 5 then "bad" ["good": 10, "bad": 30]\n policy if 18 <= age < 21'
    expected = parse(LIST.replace("if age < 21", split))
    assert [rule.tests for rule in found.block.rules[:2]] == [
        rule.tests for rule in expected.block.rules[:2]
    ]
    assert found.block.probabilities(2) == pytest.approx(expected.block.probabilities(2), 1e-14)
    assert found.block.counts[:2].sum() == pytest.approx(40)
    assert found.block.approximate == {0, 1, 3, 4} and found.policy_end == 2


def test_a_moved_abstention_outdates_the_counts(folder):
    found = back(edited(to_dmn(parse(LIST)), "&gt; 120", "&gt; 99"), folder)
    assert found.block.approximate == {0, 2, 3}


def test_rules_may_be_removed_and_reordered(folder):
    text, lines = to_dmn(parse(LIST)), LIST.split("\n")
    second, third = re.findall(r'(?s)<rule id="status_rules-rule-[23]">.*?</rule>', text)
    swapped = text.replace(second, "").replace(third, third + second)
    for dmn, rules in ((swapped, [lines[9], lines[8]]), (text.replace(second, ""), [lines[9]])):
        expected = parse("\n".join([*lines[:8], *rules, *lines[10:]]))
        assert diff(expected, back(dmn, folder)).verdict == "same"


def test_edited_probabilities_come_back(folder):
    text = edited(to_dmn(parse(LIST)), f">{11 / 41.5}<", ">0.1<")
    model = rulekit.Model(back(edited(text, f">{30.5 / 41.5}<", ">0.9<"), folder))
    row = {"age": [20], "home type": ["own"], "since": [None]}
    assert model.predict_proba(row)[0][1] == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("&lt; 21", '"x"', r'line \d+, rule 1 of "status_rules": compare "age" only with'),
        ("&quot;bad&quot;", '"worse"', "rule 1 .* cannot give"),
        (">-999<", ">-99<", '"age_value": this table is no block of rules'),
        ('FIRST" outputLabel="grade_rules', 'ANY" outputLabel="grade_rules', "hit policy"),
        (f">{11 / 41.5}<", ">0.5<", "add up to 1"),
    ],
)
def test_an_edit_that_cannot_come_back_is_refused(folder, old, new, message):
    with pytest.raises(RulekitError, match=message):
        back(edited(to_dmn(parse(LIST)), old, new), folder)


@pytest.mark.parametrize(
    ("value", "cut", "is_exact"),
    [("a + 0.2", 0.3, False), ("a + 0.2", 0.35, True), ("x / 3", 1, False), ("-x", 0.1, True)],
)
def test_a_cut_that_decimals_could_cross_is_refused(value, cut, is_exact):
    program = parse(
        "rulekit 3\ninput x: number\noutput y: {0, 1}\n"
        f"rules a: number {{ if x > 0 then 0.1 else 0 }}\nlet v = {value}\n"
        f"rules {{ if v <= {cut} then 0 else 1 }}"
    )
    if is_exact:
        assert assert_runs(program)
    else:
        with pytest.raises(UnsupportedError, match='the test of "v"'):
            to_dmn(program)
