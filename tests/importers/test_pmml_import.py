"""Imported PMML gives the answers that JPMML gives."""

import itertools
import math
import os
import re
import subprocess
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

import rulekit
from rulekit.errors import RulekitError
from tests.support.needs import require

NUMBERS = [None, -9.0, -1.0, 0.1, float(np.float32(0.1)), 0.10000001, 2.0, 5.0, 200.0]
ROWS = pd.DataFrame(
    itertools.product(NUMBERS, [None, 1.0, 3.0], [None, "a", "b c", "?", "new"]), columns=[*"xzt"]
)


def simple(field, operator, value=0):
    return f'<SimplePredicate field="{field}" operator="{operator}" value="{value}"/>'


def compound(operator, *parts):
    return f'<CompoundPredicate booleanOperator="{operator}">{"".join(parts)}</CompoundPredicate>'


LOW, HIGH = simple("x", "lessOrEqual", 0.1), simple("x", "greaterThan", 0.1)
SMALL = simple("z", "lessThan", 2)
IN_SET = """<SimpleSetPredicate field="t" booleanOperator="isIn">
<Array type="string">"b c" other</Array></SimpleSetPredicate>"""


def document(tag, attributes, body, x="", t="", x_type="double"):
    classes = '<Value value="no"/><Value value="yes"/>'
    target = f'optype="categorical" dataType="string">{classes}'
    if tag == "Scorecard":
        target = 'optype="continuous" dataType="double">'
    function = "regression" if tag == "Scorecard" else "classification"
    return f"""<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4"><Header/><DataDictionary>
<DataField name="y" {target}</DataField>
<DataField name="x" optype="continuous" dataType="{x_type}">
<Interval closure="closedOpen" leftMargin="-1" rightMargin="200"/>
<Value value="-9.0" property="missing"/></DataField>
<DataField name="z" optype="continuous" dataType="double"/>
<DataField name="t" optype="categorical" dataType="string"><Value value="a"/><Value value="b c"/>
<Value value="?" property="missing"/></DataField></DataDictionary>
<{tag} functionName="{function}" {attributes}><MiningSchema>
<MiningField name="y" usageType="target"/><MiningField name="x" {x}/><MiningField name="z"/>
<MiningField name="t" {t}/></MiningSchema>{body}</{tag}></PMML>"""


def node(id, predicate, no, yes, *children, default=""):
    counts = "".join(
        f'<ScoreDistribution value="{label}" recordCount="{n}"/>'
        for label, n in (("no", no), ("yes", yes))
    )
    head = f'id="{id}" score="{"yes" if yes > no else "no"}"' + f' defaultChild="{default}"' * bool(
        default
    )
    return f"<Node {head}>{predicate}{counts}{''.join(children)}</Node>"


PROBABILITY = """<Output><OutputField name="p" optype="continuous" dataType="double"
feature="probability" value="yes"/></Output>"""
TREE = PROBABILITY + node(
    *("r", "<True/>", 50, 40),
    node(
        *("a", LOW, 30, 10),
        node("a1", compound("surrogate", SMALL, IN_SET), 20, 1),
        node("a2", compound("xor", SMALL, IN_SET), 4, 9),
        default="a2",
    ),
    node(
        *("b", HIGH, 20, 30),
        node("b1", compound("or", SMALL, IN_SET), 2, 25),
        node("b2", compound("and", simple("x", "notEqual", 2), simple("t", "equal", "a")), 8, 3),
        node("b3", simple("z", "isNotMissing"), 10, 2),
        default="b1",
    ),
    default="b",
)
RULES = f"""<RuleSet DEFAULT><RuleSelectionMethod criterion="CRITERION"/>
<SimpleRule id="low" score="yes" weight="1" confidence="0.1">{LOW}</SimpleRule>
<CompoundRule>{SMALL}
<SimpleRule id="set" score="no" weight="3" confidence="0.3">{IN_SET}</SimpleRule>
<SimpleRule id="high" score="yes" weight="2" confidence="0.2">{HIGH}</SimpleRule>
</CompoundRule></RuleSet>"""
REASONS = "".join(
    f'<OutputField name="r{n}" feature="reasonCode" rank="{n}" dataType="string"/>'
    for n in (1, 2, 3)
)
CARD = f"""<Output>{REASONS}</Output><Characteristics>
<Characteristic name="x" reasonCode="X" baselineScore="18">
<Attribute partialScore="3" reasonCode="GAP">{simple("x", "isMissing")}</Attribute>
<Attribute partialScore="7">{LOW}</Attribute><Attribute partialScore="24">{HIGH}</Attribute>
</Characteristic><Characteristic name="mixed" reasonCode="M" baselineScore="40.5">
<Attribute partialScore="1">{compound("or", SMALL, IN_SET)}</Attribute>
<Attribute partialScore="33"><True/></Attribute></Characteristic>
<Characteristic reasonCode="X"><Attribute partialScore="-4">{SMALL}</Attribute>
<Attribute partialScore="9">{simple("z", "greaterThan", 2)}</Attribute></Characteristic>
</Characteristics>"""


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """Import a document, and compare it with JPMML on some rows."""
    require(find_spec("jpmml_evaluator"), "jpmml-evaluator is not installed")
    from jpmml_evaluator import make_evaluator
    from jpmml_evaluator.py4j import Py4JBackend

    path = tmp_path_factory.mktemp("pmml") / "model.pmml"

    def run(text, rows=ROWS, probability=None):
        path.write_text(text)
        model, engine = rulekit.from_model(path), make_evaluator(str(path), backend="py4j")
        theirs = engine.evaluateAll(
            rows.astype(object).where(rows.notna(), None), nan_as_missing=True
        )
        # JPMML looks at a value only when a predicate needs it; PMML refuses the row at once.
        if '<MiningField name="t" />' in text:
            theirs.loc[rows.t == "new"] = None
        if 'missingValueTreatment="returnInvalid"' in text:
            theirs.loc[~rows.t.isin(["a", "b c"])] = None
        labels = theirs[engine.getTargetFields()[0].getName()]
        assert plain(model.predict(rows)) == plain(labels), model.to_text()
        if probability:
            ours = model.predict_proba(rows)[:, -1]
            np.testing.assert_allclose(ours, theirs[probability].astype(float), rtol=1e-12)
        assert labels.notna().any() and rulekit.parse(model.to_text()) == model
        return model, theirs

    yield run
    if Py4JBackend.gateway:
        Py4JBackend.destroyGateway()


def plain(answers):
    return [None if pd.isna(answer) else answer for answer in answers]


@pytest.mark.parametrize("gap", ["none", "lastPrediction", "nullPrediction", "defaultChild"])
@pytest.mark.parametrize("no_child", ["returnNullPrediction", "returnLastPrediction"])
def test_a_trees_strategies(judged, gap, no_child):
    strategies = f'missingValueStrategy="{gap}" noTrueChildStrategy="{no_child}"'
    judged(document("TreeModel", strategies, TREE), probability="p")


@pytest.mark.parametrize("x_type", ["double", "float"])
@pytest.mark.parametrize(
    ("x", "t"),
    [
        ('invalidValueTreatment="asIs"', 'invalidValueTreatment="asMissing"'),
        (
            'invalidValueTreatment="asMissing" missingValueReplacement="2"',
            'invalidValueTreatment="asMissing" missingValueReplacement="a"',
        ),
        (
            'outliers="asExtremeValues" lowValue="0.5" highValue="2"',
            'invalidValueTreatment="asValue" invalidValueReplacement="b c"',
        ),
        (
            'outliers="asMissingValues" lowValue="0" highValue="4"',
            'missingValueTreatment="returnInvalid"',
        ),
    ],
)
def test_missing_and_invalid_values(judged, x, t, x_type):
    last = 'noTrueChildStrategy="returnLastPrediction"'
    judged(document("TreeModel", last, TREE, x, t, x_type), probability="p")


@pytest.mark.parametrize("criterion", ["firstHit", "weightedMax"])
@pytest.mark.parametrize("default", ["", 'defaultScore="no" defaultConfidence="1"'])
def test_rule_sets(judged, criterion, default):
    rules = RULES.replace("CRITERION", criterion).replace("DEFAULT", default)
    judged(document("RuleSetModel", "", rules))


@pytest.mark.parametrize("algorithm", ["pointsBelow", "pointsAbove"])
def test_a_scorecard_keeps_its_reason_codes_and_baselines(judged, algorithm):
    attributes = f'initialScore="100" baselineScore="2.25" reasonCodeAlgorithm="{algorithm}"'
    model, theirs = judged(document("Scorecard", attributes, CARD))
    expected = [list(filter(None, plain(row))) for row in theirs[["r1", "r2", "r3"]].to_numpy()]
    assert [[reason.code for reason in row] for row in model.reasons(ROWS)] == expected
    assert any(expected) and model.verify(reasons=3, rows=200).passed


@pytest.fixture(scope="module")
def loans(examples):
    rows = pd.read_csv(examples / "loans.csv", nrows=400)
    numbers = rows[["Seniority", "Age", "Income"]].assign(share=rows.Amount / rows.Price)
    return numbers.astype(float), (rows.Status == "bad").astype(int)


def at_the_cuts(text, rows):
    probes = [rows]
    for name, cut in re.findall(r'field="(?:\w+\()?(\w+)\)?" operator="\w+" value="(.*?)"', text):
        for value in (
            float(cut),
            math.nextafter(float(cut), math.inf),
            float(cut) * (1 + 4e-8),
            math.nan,
        ):
            probes.append(rows.head(12).assign(**{name: value}))
    assert len(probes) > 20
    return pd.concat(probes, ignore_index=True)


def test_a_tree_that_nyoka_writes(judged, loans, tmp_path):
    require(find_spec("nyoka"), "nyoka is not installed")
    from nyoka import skl_to_pmml
    from sklearn.pipeline import Pipeline
    from sklearn.tree import DecisionTreeClassifier

    rows, path = loans[0].fillna(0), tmp_path / "tree.pmml"
    tree = DecisionTreeClassifier(max_depth=4, random_state=0).fit(rows, loans[1])
    skl_to_pmml(Pipeline([("tree", tree)]), list(rows), "y", str(path))
    judged(path.read_text(), at_the_cuts(path.read_text(), rows), "probability_1")


SKLEARN2PMML = """
import pandas, sklearn.tree, sklearn2pmml
rows = pandas.read_csv("rows.csv")
event = rows.pop("y")
tree = sklearn.tree.DecisionTreeClassifier(max_depth=4, random_state=0).fit(rows, event)
sklearn2pmml.sklearn2pmml(tree, "tree.pmml")
"""


def test_a_tree_that_sklearn2pmml_writes(judged, loans, tmp_path):
    python = os.environ.get("RULEKIT_WRITERS")
    require(python, "RULEKIT_WRITERS names no Python with sklearn2pmml")
    rows, event = loans
    rows.assign(y=event).to_csv(tmp_path / "rows.csv", index=False)
    subprocess.run([python, "-c", SKLEARN2PMML], cwd=tmp_path, check=True)
    text = (tmp_path / "tree.pmml").read_text()
    judged(text, at_the_cuts(text, rows), "probability(1)")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("TreeModel", "NeuralNetwork", "line 9: a NeuralNetwork cannot be imported"),
        ("<PMML", '<!DOCTYPE p [<!ENTITY e SYSTEM "other.txt">]><PMML', "a DOCTYPE is never read"),
        ("</PMML>", "", "not XML"),
        (
            'functionName="',
            'missingValueStrategy="aggregateNodes" functionName="',
            "aggregateNodes",
        ),
        ('value="0.1"', 'value="low"', '"low" is not a value of the type double'),
        ('field="z"', 'field="w"', 'no input is named "w"'),
        (
            '<MiningField name="z"/>\n<MiningField name="t" /></MiningSchema>',
            '<MiningField name="t"/></MiningSchema><LocalTransformations><DerivedField name="z" '
            'dataType="double"><Apply function="ln"/></DerivedField></LocalTransformations>',
            "the transformation Apply",
        ),
    ],
    ids=lambda part: part[:20],
)
def test_refusals_name_their_cause(tmp_path, old, new, message):
    (tmp_path / "model.pmml").write_text(document("TreeModel", "", TREE).replace(old, new))
    with pytest.raises(RulekitError, match=message):
        rulekit.from_model(tmp_path / "model.pmml")
