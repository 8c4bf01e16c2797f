"""Others' DMN gives the answers that the standard asks for."""

import datetime
from xml.sax.saxutils import escape

import pytest

import rulekit
from rulekit.errors import RulekitError
from rulekit.importers.rules.markup import read_xml

TYPES = {"Age": "number", "Risk Class": "string", "Owns": "boolean", "Since": "date", "P": "tP"}
PERSON = """<itemDefinition name="tP"><itemComponent name="Monthly Pay"><typeRef>feel:number
</typeRef></itemComponent><itemComponent name="Job"><typeRef>tJob</typeRef></itemComponent>
</itemDefinition><itemDefinition name="tJob"><typeRef>string</typeRef>
<allowedValues><text>"paid", "none"</text></allowedValues></itemDefinition>"""


def text(tag, content):
    return f"<{tag}><text>{escape(content)}</text></{tag}>"


def table(policy, inputs, *rules, outputs="<output/>"):
    """A rule is its cells with | between them."""
    policy, _, aggregation = policy.partition(" ")
    how = f'hitPolicy="{policy}"' + f' aggregation="{aggregation}"' * bool(aggregation)
    head = "".join(f"<input>{text('inputExpression', own)}</input>" for own in inputs)
    tags = ["inputEntry"] * len(inputs) + ["outputEntry"] * 9
    body = "".join(f"\n<rule>{''.join(map(text, tags, rule.split('|')))}</rule>" for rule in rules)
    return f"<decisionTable {how}>{head}{outputs}{body}</decisionTable>"


def decision(name, logic, *needs, tag="decision"):
    links = "".join(
        f'<informationRequirement><requiredDecision href="#{own}"/></informationRequirement>'
        for own in needs
    )
    logic = logic if logic.startswith("<") else text("literalExpression", logic)
    return f'<{tag} id="{name}" name="{name}"><variable name="{name}"/>{links}{logic}</{tag}>'


@pytest.fixture
def imported(tmp_path):
    def run(*decisions, types=TYPES, **options):
        data = "".join(
            f'<inputData name="{name}"><variable name="{name}" typeRef="{own}"/></inputData>'
            for name, own in types.items()
        )
        (path := tmp_path / "m.dmn").write_text(
            '<definitions xmlns="http://www.omg.org/spec/DMN/20151101/dmn.xsd">'
            f"{''.join(decisions)}{PERSON}{data}</definitions>"
        )
        return rulekit.from_model(path, **options)

    return run


def answers(model, name, values, **others):
    return [model.predict_one({name: value, **others}) for value in values]


def values_in(node):
    """By name, the values of a test case's node, with a structure's parts under their own."""
    inner = node.first("expected") or node
    if (value := inner.first("value")) is None:
        return {k: own for part in inner.all("component") for k, own in values_in(part).items()}
    read = {"xsd:decimal": float, "xsd:boolean": "true".__eq__}.get(value.get("type"), str)
    return {node.get("name"): read(value.text)}


@pytest.mark.parametrize("case", ["0004", "0006", "0020", "0108", "0115", "0117"])
def test_conformance_cases_give_their_expected_results(shared_data, case):
    model = rulekit.from_model(next(shared_data.glob(f"dmn/{case}*.dmn")))
    tests = list(read_xml(next(shared_data.glob(f"dmn/{case}*.xml"))).all("testCase"))
    assert tests
    for test in tests:
        row, expected = (
            {name: own for node in test.all(tag) for name, own in values_in(node).items()}
            for tag in ("inputNode", "resultNode")
        )
        first = model.program.output.name
        others = model.values_one(row, *expected.keys() - {first}) if len(expected) > 1 else {}
        assert {first: model.predict_one(row), **others} == expected


def test_the_conformance_case_that_gives_a_list_is_refused(shared_data):
    with pytest.raises(RulekitError, match=r'line \d+, "Approval": the hit policy RULE ORDER'):
        rulekit.from_model(next(shared_data.glob("dmn/0109*.dmn")))


@pytest.mark.parametrize(
    ("cell", "passing"),
    [
        ("<5", [-1, 0]),
        ("5", [5]),
        ("[0..5)", [0]),
        ("]0..5]", [5]),
        ("(-1..9[", [0, 5]),
        ("<0, >5", [-1, 9]),
        ("0, 9, null", [None, 0, 9]),
        ("not(0, 9)", [None, -1, 5]),
        ("not(<5)", [5, 9]),
        ("not([0..5], null)", [-1, 9]),
        ("!= 5", [None, -1, 0, 9]),
        ("not(null)", [-1, 0, 5, 9]),
        ("? > 0 and ? < 2 * 4", [5]),
        ("<= 4.99999999999999999999", [-1, 0]),
        (">= -1 // any", [-1, 0, 5, 9]),
    ],
)
def test_a_cell_lets_these_values_pass(imported, cell, passing):
    model = imported(decision("d", table("FIRST", ["Age"], f"{cell}|true", "-|false")))
    values = [None, -1, 0, 5, 9]
    assert [v for v, holds in zip(values, answers(model, "Age", values)) if holds] == passing


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("FIRST", [None, 0.2, 0.2, 0.2]),
        ("COLLECT SUM", [None, 0.2, 0.3, 0.7]),
        ("COLLECT COUNT", [0, 1, 2, 3]),
        ("COLLECT MIN", [None, 0.2, 0.1, 0.1]),
        ("COLLECT MAX", [None, 0.2, 0.2, 0.4]),
        ("PRIORITY", [None, 0.2, 0.1, 0.1]),
    ],
)
@pytest.mark.parametrize("default", [None, 7])
def test_hit_policies(imported, policy, expected, default):
    inner = text("outputValues", "0.1, 0.4, 0.2") + text("defaultOutputEntry", "7") * bool(default)
    logic = table(policy, ["Age"], ">0|0.2", ">1|.1", ">2|0.4", outputs=f"<output>{inner}</output>")
    found = answers(imported(decision("d", logic)), "Age", range(4))
    assert found == [default or expected[0], *expected[1:]]


def test_outputs_may_be_worked_out(imported):
    logic = table("COLLECT MAX", ["Age"], ">0|10 - Age", ">2|Age * 2")
    assert answers(imported(decision("d", logic)), "Age", [0, 1, 3, 9]) == [None, 9, 7, 18]


def test_decisions_feed_one_another(imported):
    band = table("UNIQUE", ["P.Monthly Pay * 12", "P.Job"], '<1200|-|"low"', '>=1200|"paid"|"high"')
    rate = '<encapsulatedLogic><formalParameter name="n"/>{}</encapsulatedLogic>'
    outputs = '<output name="Verdict"/><output name="Limit"/>'
    rules = '"high"|>= date("2020-01-01")|"yes"|Twice(P.Monthly Pay)', '-|-|"no"|0'
    decisions = (
        decision(
            "Offer", table("FIRST", ["Band", "Since"], *rules, outputs=outputs), "Band", "Twice"
        ),
        decision("Band", band),
        decision(
            "Twice", rate.format(text("literalExpression", "2 * n")), tag="businessKnowledgeModel"
        ),
    )
    model = imported(*decisions)
    row = {"P.Monthly Pay": 100, "P.Job": "paid", "Since": datetime.date(2020, 1, 1)}
    assert model.predict_one(row) == "yes"
    assert model.values_one(row, "Band", "Limit") == {"Band": "high", "Limit": 200}
    assert answers(
        model, "P.Job", ["none", "not allowed"], **{k: row[k] for k in row if k != "P.Job"}
    ) == ["no", None]
    assert imported(*decisions, target="Band").predict_one(row) == "high"
    assert imported(*decisions, target="Limit").predict_one(row) == 200


def test_a_file_that_declares_no_inputs(imported):
    first = table("UNIQUE", ["guest count"], '<=4|"few"', '>4|"many"', outputs='<output name="n"/>')
    last = 'if n = "few" and not(late) then "stew" else "soup"'
    model = imported(decision("Size", first), decision("Dish", last, "Size"), types={})
    assert answers(model, "guest count", [4, 5], late=False) == ["stew", "soup"]


def test_input_values_limit_a_table_and_its_overlaps(imported):
    logic = table("UNIQUE", ["Risk Class"], 'not("a")|1', 'not("b")|2')
    logic = logic.replace("</input>", text("inputValues", '"a","b"') + "</input>")
    model = imported(decision("d", logic))
    assert answers(model, "Risk Class", ["a", "b", "c", None]) == [2, 1, None, None]


def test_rules_that_meet_only_on_some_rows_give_no_answer_there(imported):
    model = imported(decision("d", table("UNIQUE", ["Age"], "<P.Monthly Pay|1", ">5|2")))
    assert answers(model, "Age", [1, 6, 9], **{"P.Monthly Pay": 8}) == [1, None, 2]


@pytest.mark.parametrize(
    ("logic", "message"),
    [
        (
            table("UNIQUE", ["Age", "Owns"], "<=18|-|1", ">60|-|1", "[18..60]|true|1"),
            'line 4, rule 3 of "d": .* overlaps rule 1: a row where Age = 18 and Owns = true',
        ),
        (
            table("ANY", ["Risk Class"], '"a"|1', '"a","b"|1', 'not("a")|2'),
            'rule 3 .* rule 2, whose output differs: a row where `Risk Class` = "b"',
        ),
        (table("UNIQUE", ["Age"], "not(null)|1", "-|2"), "overlaps rule 1"),
        (table("COLLECT", ["Age"], "1|1"), "COLLECT gives a list"),
        (table("PRIORITY", ["Age"], "1|1"), "needs a list of output values"),
        (table("FIRST", ["Risk Class"], "High|1"), 'rule 1 of "d": "High" is no input'),
        (table("FIRST", ["Risk Class"], 'contains(?, "a")|1'), r"rule 1 .* contains\(\)"),
        (table("FIRST", ["Risk Class"], '<"b"|1'), "rule 1 .* by its order"),
        (table("UNIQUE", ["Owns"], ">false|1", "true|2"), "has no order"),
        (table("FIRST", ["Age"], "[1..|1"), "rule 1 .* cannot read"),
        (table("FIRST", ["Age"], "1"), "one entry for each column"),
        ('"Dear " + Risk Class', "cannot join texts"),
        ('if Owns then date("2020-01-01") else null', "cannot be a date"),
        ("2 ** Age", "powers"),
        ("<relation/>", "<relation> at line 1"),
    ],
)
def test_refusals_name_the_place_and_the_cause(imported, logic, message):
    with pytest.raises(RulekitError, match=message):
        imported(decision("d", logic))


def test_a_cycle_and_another_file_are_refused(imported):
    with pytest.raises(RulekitError, match="depends on itself"):
        imported(decision("a", "b + 1", "b"), decision("b", "a + 1", "a"))
    with pytest.raises(RulekitError, match="not in this file"):
        imported(decision("a", "b + 1", "b").replace("#b", "other.dmn#b"))
