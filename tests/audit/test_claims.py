import json
import math
import sys
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path

import pytest
from hypothesis import given, settings

import rulekit
from rulekit.audit.check import check
from rulekit.audit.claims import IN_RANGE, ClaimError, prove, reversal
from rulekit.audit.diff import diff
from rulekit.audit.refit import refit, simplify_and_refit
from rulekit.language.claims import Monotone, Requirement
from rulekit.language.parser import parse
from rulekit.language.rules import Op
from rulekit.language.rules import Test as RuleTest
from rulekit.language.values import Kind
from rulekit.passes.probes import as_read
from rulekit.runtime.reference import Interpreter
from rulekit.table.columns import stored_value
from tests.support.programs import combined_programs, edge_rows, edge_values
from tests.support.small_worlds import (
    answers,
    every_row,
    pigeonholes,
    random_risk_model,
    random_test,
    randoms,
)

HEAD = 'rulekit 2 input x: number input z: number output y: {"good", "bad"} event "bad"\n'
LIST = """rules {
    many: if x >= 3 and z > 0 then "bad" ["good": 4, "bad": 6]
    if x >= 1 then "good" ["good": 8, "bad": 2]
    else "good" ["good": 9, "bad": 1] }
"""
CARD = """
    rules by_x: number {{ if x <= 0 then 30 if x <= 2 then {} else 0 }}
    rules by_z: number {{ if z > 5 then 0 else 25 }}
    rules both: number {{ if x > 2 and z > 5 then {} else 0 }}
    let points = by_x + by_z + both
    let risk = sigmoid((20 - points) / 10)
    rules with probabilities risk {{ if x > 9 then "bad" if points <= 20 then "bad" else "good" }}
"""


def goes_against(program, claim, first, second):
    if first.prediction is None or second.prediction is None:
        return False
    first, second = (first, second) if claim.rising else (second, first)
    event = program.event
    if event is None:
        return second.prediction < first.prediction - 1e-12 * abs(first.prediction)
    old, new = first.probabilities[event], second.probabilities[event]
    return new < old - 1e-12 * abs(old) or first.prediction == event != second.prediction


def place_of(item, value):
    """Where a value lies in an input's order, or None if it does not."""
    if item.order:
        return item.order.index(value) if value in item.order else None
    return None if value in item.special else value


def has_reversal(program, claim, rows, found):
    lines = {}
    for row, answer in zip(rows, found):
        value = place_of(program.subject(claim.subject), answer.values[claim.subject])
        if value is not None:
            others = tuple(v for name, v in row.items() if name != claim.subject)
            lines.setdefault(others, {})[value] = answer
    return any(
        goes_against(program, claim, line[low], line[high])
        for line in lines.values()
        for low, high in combinations(sorted(line), 2)
    )


def misses(program, claim, answer):
    passes = (program.subject(t.subject).passes(t, answer.values[t.subject]) for t in claim.tests)
    return all(passes) and answer.prediction != claim.label


def assert_real(program, claim, proof):
    """The cases are run again, from the values that a user would type."""
    interpreter = Interpreter(program, program.named)
    rows = [
        {i.name: stored_value(i, c.row.get(i.name)) for i in program.inputs} for c in proof.cases
    ]
    found = [interpreter.run(row) for row in rows]
    if isinstance(claim, Requirement):
        assert misses(program, claim, *found)
    else:
        first, second = rows
        item = program.subject(claim.subject)
        assert place_of(item, first[item.name]) < place_of(item, second[item.name])
        assert first | {claim.subject: 0} == second | {claim.subject: 0}
        assert goes_against(program, claim, *found)


@settings(max_examples=250)
@given(randoms)
def test_a_direction_is_proved_exactly_when_it_holds(random):
    program, closed = random_risk_model(random), random.random() < 0.2
    rows = every_row(program, closed)
    found = answers(program, rows)
    for item, rising in product(program.inputs, (True, False)):
        if item.takes_direction:
            claim = Monotone(item.name, rising)
            proof = prove(program, claim, closed=closed)
            is_false = has_reversal(program, claim, rows, found)
            assert proof.verdict == ("broken" if is_false else "proved")
            if is_false:
                assert_real(program, claim, proof)


@settings(max_examples=200)
@given(randoms)
def test_a_requirement_is_proved_exactly_when_it_holds(random):
    program, closed = random_risk_model(random), random.random() < 0.2
    found = answers(program, every_row(program, closed))
    for label in 0, 1:
        names = random.choices([item.name for item in program.inputs], k=random.randint(1, 3))
        claim = Requirement(tuple(random_test(random, name) for name in names), label)
        proof = prove(program, claim, closed=closed)
        is_false = any(misses(program, claim, answer) for answer in found)
        assert proof.verdict == ("broken" if is_false else "proved")
        if is_false:
            assert_real(program, claim, proof)


WILD = [s * x for x in (math.inf, sys.float_info.max, 1e200, 1e-200, 5e-324) for s in (1, -1)]


def is_tame(value):
    return not isinstance(value, float) or value == 0 or 1e-100 <= abs(value) <= 1e100


def assert_not_contradicted(program, claim, rows, found):
    proof = prove(program, claim, budget=5_000)
    if proof.cases:
        assert_real(program, claim, proof)
    pairs = list(zip(rows, found))
    if proof.verdict == IN_RANGE:
        pairs = [pair for pair in pairs if all(map(is_tame, pair[0].values()))]
    if proof.verdict in ("proved", IN_RANGE) and pairs:
        if isinstance(claim, Monotone):
            assert not has_reversal(program, claim, *zip(*pairs))
        else:
            assert not any(misses(program, claim, answer) for _, answer in pairs)


def random_arithmetic(random):
    """Rules on a formula of two inputs, with a row for every pair of tame and wild values."""
    formulas = "x * 100", "x / z", "x - z", "x * z", "min(x, z)", "coalesce(x, z)", "log(x) + z"
    defaults = [random.choice(["", "default 0", "default 2"]) for _ in "xz"]
    tests = "r > 40", "r > 40 or missing", "r <= 1", "r is missing", "r is present", "z > 1"
    rules = "".join(
        f'if {random.choice(tests)} then "{random.choice(["good", "bad"])}" ' for _ in "12"
    )
    head = "rulekit 2 input x: number {} input z: number {} ".format(*defaults)
    head += f'output y: {{"good", "bad"}} event "bad" let r = {random.choice(formulas)} '
    return parse(f'{head} rules {{ {rules} else "good" }}')


GRID = [dict(zip("xz", pair)) for pair in product([None, 0.0, 0.6, -2.0, 50.0, *WILD], repeat=2)]


@settings(max_examples=40)
@given(randoms)
def test_no_verdict_is_contradicted_by_an_infinity_or_a_huge_number(random):
    program, other = random_arithmetic(random), random_arithmetic(random)
    found = answers(program, GRID)
    over = RuleTest("x", Op.GT, 0.5), RuleTest("z", Op.GT, 0.0), RuleTest("z", Op.LT, 0.01)
    required = (Requirement(over[:n], label) for n in (1, 3) for label in (0, 1))
    for claim in Monotone("x", True), Monotone("z", False), *required:
        assert_not_contradicted(program, claim, GRID, found)
    dead = {finding.rule for finding in check(program, budget=20_000).dead}
    assert dead.isdisjoint(program.outcome_names[answer.outcome] for answer in found)
    edited = replace(program, result=other.result)
    if diff(program, edited, budget=20_000).verdict == "same":
        assert [a.prediction for a in found] == [a.prediction for a in answers(edited, GRID)]


def test_an_infinite_ratio_breaks_a_requirement_and_parts_two_files(cli):
    text = """rulekit 2 input dti: number default 0 output y: {"good", "bad"} event "bad"
        let pct = dti * 100 rules { if pct > 40 then "bad" else "good" }"""
    Path("a.rules").write_text(text)
    Path("b.rules").write_text(text.replace("> 40", "> 40 or missing"))
    Path("t.csv").write_text("dti\n0.1\ninf\n")
    for more in [], ["--data", "t.csv"]:
        found = cli("diff", "a.rules", "b.rules", *more)
        assert (found.exit_code, found.stdout[:9]) == (1, "Different")
    claim = "--require", 'if dti > 0.5 then "bad"'
    broken = cli("check", "a.rules", *claim)
    assert (broken.exit_code, 'dti = inf gets "good"' in broken.stdout) == (1, True)
    assert cli("check", "b.rules", *claim).stdout.startswith("proved: require")
    direction = cli("check", "a.rules", "--monotone", "dti=up")
    assert (direction.exit_code, direction.stdout[:16]) == (0, "proved in range:")
    assert "from 1e-100 to 1e+100 in size; beyond that, it fails:" in direction.stdout


@settings(max_examples=50)
@given(combined_programs(exact=False, format_2=True))
def test_no_claim_about_any_arithmetic_is_wrongly_decided(program):
    interpreter, rows = Interpreter(program), edge_rows(program, 8)
    ordered = [item for item in program.used_inputs if item.kind is not Kind.TEXT]
    for item in ordered if program.output.n_classes in (0, 2) else ():
        values = edge_values(program, item)[:14] + (WILD if item.kind is Kind.NUMBER else [])
        probes = [row | {item.name: value} for row in rows for value in values]
        found = [interpreter.run(as_read(program.inputs, row)) for row in probes]
        for claim in Monotone(item.name, True), Monotone(item.name, False):
            assert_not_contradicted(program, claim, probes, found)


@pytest.mark.parametrize(
    ("body", "claim", "verdict"),
    [
        (CARD.format(20, 0), "monotone x up", "proved"),
        (CARD.format(20, 20), "monotone x up", "proved"),  # one block makes up for the other
        (CARD.format(20, 21), "monotone x up", "broken"),
        (CARD.format(31, 0), "monotone x up", "broken"),
        (CARD.format(20, 0), 'require if x > 0 and z > 5 then "bad"', "proved"),
        (CARD.format(21, 0), 'require if x > 0 and z > 5 then "bad"', "broken"),
        (CARD.format(20, 0), 'require if points < 10 then "bad"', "proved"),
        ('let r = x / z rules { if r > 0.4 then "bad" else "good" }', "monotone x up", "broken"),
        (
            'let r = x / z rules { if z <= 0 then "bad" if r > 0.4 then "bad" else "good" }',
            "monotone x up",
            IN_RANGE,
        ),
        (
            'let r = x / z rules { if r > 0.4 then "bad" else "good" }',
            'require if r > 0.3 then "bad"',
            "broken",
        ),
        (
            'let s = {"good": 0, "bad": (x - 3) / 2 * 0.7 - z} '
            'predict s probabilities softmax(s) else "good"',
            "monotone x up monotone z down",
            IN_RANGE,
        ),
        (
            'let r = 2 * x - x rules { if r > 1 then "bad" else "good" }',
            "monotone x up",
            "undecided",
        ),
        (
            'abstain if 1 < x < 2 rules { if x <= 1 then "bad" else "good" }',
            "monotone x up",
            "broken",
        ),
        ('abstain if z is missing rules { else "bad" }', 'require if x > 1 then "bad"', "broken"),
    ],
)
def test_scorecards_arithmetic_and_abstentions(body, claim, verdict):
    program = parse(f"{HEAD}{body} {claim}")
    for claim in program.claims:
        proof = prove(program, claim)
        assert proof.verdict == verdict
        if verdict == "broken":
            assert_real(program, claim, proof)


def test_check_proves_the_claims_of_the_file_and_of_its_options(cli):
    Path("m.rules").write_text(f"{HEAD}{LIST} monotone x up")
    fine = cli("check", "m.rules", "--require", 'if x >= 3 and z >= 1 then "bad"')
    assert (fine.exit_code, fine.stdout.splitlines()[-1]) == (0, "Checked 2 claims: 2 proved.")
    broken = cli("check", "m.rules", "--monotone", "z=down", "--require", 'if x >= 3 then "bad"')
    assert broken.exit_code == 1
    assert broken.stdout.splitlines()[:9] == [
        'proved: monotone x up, for the risk of "bad"',
        'broken: monotone z down, for the risk of "bad"',
        '    z = 0 gets "good", at a risk of 0.2',
        '    z = 1 gets "bad", at a risk of 0.6',
        "    both with x = 3",
        "    at fault: rule 2 -> rule many",
        'broken: require if x >= 3 then "bad"',
        '    x = 3, z = 0 gets "good", at a risk of 0.2',
        "    at fault: rule 2",
    ]
    report = json.loads(cli("check", "m.rules", "--monotone", "z=down", "--json").stdout)
    assert report["verdict"] == "broken claims"
    assert [case["row"] for case in report["proofs"][1]["cases"]] == [
        {"x": 3, "z": z} for z in (0, 1)
    ]


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--monotone", "xx=up", 'did you mean "x"'),
        ("--monotone", "x=sideways", "up or down"),
        ("--monotone", "x", "--monotone x=up"),
        ("--require", 'if x > 1 then "bda"', "bad"),
        ("--require", "x > 1", "--require:1:1"),
    ],
)
def test_a_mistyped_claim_is_refused(cli, option, value, message):
    Path("m.rules").write_text(HEAD + LIST)
    result = cli("check", "m.rules", option, value)
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_past_its_budget_a_claim_is_undecided():
    program = pigeonholes(5)
    (proof,) = check(program, require='if p0h0 == true then "A"', budget=500).proofs
    assert (proof.verdict, "--budget" in proof.limit) == ("undecided", True)
    assert check(pigeonholes(3), require='if p0h0 == true then "A"').proofs[0].verdict == "proved"


def test_refit_and_simplify_refuse_to_break_a_claim(cli):
    Path("m.rules").write_text(f"{HEAD}{LIST} monotone x up")
    Path("t.csv").write_text("x,z,y\n0,1,bad\n0,1,good\n1,1,good\n3,1,bad\n")
    result = cli("refit", "m.rules", "t.csv", "-o", "new.rules")
    assert (result.exit_code, Path("new.rules").exists()) == (1, False)
    assert "broken: monotone x up" in result.stderr
    required = parse(f'{HEAD}{LIST} require if x >= 3 and z > 0 then "bad"')
    rows = {"x": [3.0, 3.0], "z": [1.0, 1.0], "y": ["good", "bad"]}
    assert refit(required, rows, threshold=0.5).claims == required.claims
    with pytest.raises(ClaimError, match="require if"):
        refit(required, rows, threshold=0.6)
    rule = 'if x is missing then "bad"'
    gaps = parse(f'{HEAD} rules {{ {rule} else "good" }} require {rule}')
    assert simplify_and_refit(gaps).claims == gaps.claims
    with pytest.raises(ClaimError):
        simplify_and_refit(gaps, closed=True)


def test_an_input_that_goes_both_ways_is_pointed_out():
    assert reversal(parse(HEAD + LIST)) is None
    found = reversal(parse(HEAD + LIST.replace("x >= 1", "1 <= x < 2")))
    assert (found.name, "both ways with x" in str(found)) == ("x", True)
    assert "(rule 2 -> rule 3)" in str(found)


def test_a_reversal_names_no_rule_where_the_rule_stays_the_same():
    card = """rules points: number { if x <= 0 then 30 if x <= 2 then 40 else 25 }
        let risk = sigmoid(-points / 10)
        rules with probabilities risk { if points <= 20 then "bad" else "good" }"""
    text = str(reversal(parse(HEAD + card)))
    assert "both ways with x" in text
    assert "rule" not in text


def test_a_booster_is_proved_only_where_it_was_constrained():
    import lightgbm
    import numpy as np

    X = np.random.default_rng(0).normal(size=(2_000, 4))
    y = X[:, 0] + np.sin(3 * X[:, 1]) + X[:, 2] * X[:, 3] > 1
    fitted = lightgbm.LGBMClassifier(n_estimators=20, monotone_constraints=[1, 0, 0, 0], verbose=-1)
    program = rulekit.from_model(fitted.fit(X, y.astype(int))).program
    first, second = (item.name for item in program.inputs[:2])
    assert prove(program, Monotone(first, True)).verdict == "proved"
    for claim in Monotone(first, False), Monotone(second, True), Monotone(second, False):
        assert_real(program, claim, prove(program, claim))
