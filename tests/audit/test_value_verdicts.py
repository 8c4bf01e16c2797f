"""`check` and `diff` on named text and later steps, against brute force."""

from dataclasses import replace

from hypothesis import given, settings

import rulekit
from rulekit.audit.check import check
from rulekit.audit.claims import prove
from rulekit.audit.diff import diff
from rulekit.language.block import Block
from rulekit.language.claims import Requirement, ValueRequirement
from rulekit.language.parser import parse
from rulekit.language.printer import to_text
from rulekit.runtime.reference import Interpreter
from tests.support.named_values import (
    MODEL,
    STRATEGY,
    full_answers,
    value_block,
    value_test,
    with_strategy,
)
from tests.support.small_worlds import every_row, random_risk_model, randoms


def passes(program, tests, answer):
    return all(program.subject(t.subject).passes(t, answer.values[t.subject]) for t in tests)


@settings(max_examples=60)
@given(randoms)
def test_a_claim_is_proved_exactly_when_it_holds(random):
    program = with_strategy(random, random_risk_model(random))
    found = full_answers(program, every_row(program))
    for _ in range(3):
        tests = tuple(value_test(random, program) for _ in range(random.randint(1, 2)))
        then = (value_test(random, program, random.choice(program.value_names)),)
        is_later = any(test.subject in ("y", *program.value_names) for test in tests)
        met = [a for a in found if passes(program, tests, a)]
        met = [a for a in met if a.prediction is not None or not is_later]
        holds = all(a.prediction is not None and passes(program, then, a) for a in met)
        proof = prove(program, ValueRequirement(tests, then))
        assert proof.verdict == ("proved" if holds else "broken"), (proof, to_text(program))
        proof, holds = prove(program, Requirement(tests, 0)), all(a.prediction == 0 for a in met)
        assert proof.verdict == ("proved" if holds else "broken"), (proof, to_text(program))


@settings(max_examples=40)
@given(randoms)
def test_the_dead_rules_are_those_that_no_row_fires(random):
    program = with_strategy(random, random_risk_model(random))
    found = [a for a in full_answers(program, every_row(program)) if a.prediction is not None]
    findings, interpreter = check(program), Interpreter(program)
    for block in program.later_steps[1:]:
        fired = {block.outcome_names[interpreter.first_match(block, a.values)[1]] for a in found}
        dead = {finding.rule for finding in findings.dead if finding.block == block.name}
        assert dead == set(block.outcome_names) - fired, (findings, to_text(program))


@settings(max_examples=60)
@given(randoms)
def test_diff_finds_a_change_of_value_exactly_when_there_is_one(random):
    old = with_strategy(random, random_risk_model(random))
    *earlier, last = old.later_steps
    edited = value_block(random, replace(old, later_steps=tuple(earlier)), "limit")
    position = random.randrange(last.n_outcomes)
    rules = [*last.rules[:position], edited.rules[0], *last.rules[position:]]
    new = replace(old, later_steps=(*earlier, Block.of(rules, last.yields, "limit")))
    rows = every_row(old)
    before, after = ([a.values["limit"] for a in full_answers(p, rows)] for p in (old, new))
    found = diff(old, new)
    assert found.verdict == ("same" if before == after else "different"), found
    assert {(c.old, c.new) for c in found.values} == {p for p in zip(before, after) if p[0] != p[1]}


def test_a_moved_grade_is_followed_to_the_decision():
    old, new = rulekit.parse(STRATEGY), rulekit.parse(STRATEGY.replace("0.08", "0.04"))
    found = old.diff(new)
    assert [(c.name, c.condition, c.old, c.new) for c in found.values] == [
        ("grade", "0.04 <= risk < 0.08", "B", "C"),
        ("decision", None, "accept", "refer"),
    ]
    for change in found.values:
        assert new.values_one(change.example)[change.name] == change.new
    assert "no label changes, but they differ in grade and decision" in str(found)


def test_only_an_edited_block_leaves_doubt_of_more_changes():
    moved = STRATEGY.replace("0.08", "0.04")
    assert "There may be more" not in str(diff(parse(STRATEGY), parse(moved)))
    found = diff(parse(STRATEGY), parse(moved.replace("1500", "1600")))
    assert "There may be more: their rules for limit could" in str(found)


def test_other_rules_with_the_same_values_are_the_same():
    grades = 'if risk < 0.02 then "A"  if risk < 0.08 then "B"  else "C"'
    turned = 'if risk >= 0.07 then "C"  if risk >= 0.03 then "B"  else "A"'
    old, new = parse(STRATEGY), parse(STRATEGY.replace(grades, turned))
    assert diff(old, new).verdict == diff(old, new, labels_only=True).verdict == "same"


def test_new_counts_change_a_grade_and_no_label():
    found = diff(
        parse(STRATEGY), parse(STRATEGY.replace('"bad": 5]', '"bad": 15]')), labels_only=True
    )
    assert ("grade", "B", "C") in [(change.name, change.old, change.new) for change in found.values]


def test_a_value_that_one_file_lacks_is_a_difference():
    found = diff(parse(MODEL), parse(STRATEGY))
    assert (found.verdict, found.added) == ("different", ("risk", "grade", "decision", "limit"))


def test_a_claim_about_a_wide_card_needs_no_search_of_its_bands():
    names = [f"x{n}" for n in range(30)]
    text = 'rulekit 3 output y: {"good", "bad"} event "bad"\n'
    for n, x in enumerate(names):
        text += f"input {x}: number rules p{x}: number {{ if {x} > 0 then {n + 1} else 0 }}\n"
    text += (
        f"let points = {' + '.join('p' + x for x in names)} let risk = sigmoid((200 - points) / 20)"
    )
    text += ' rules with probabilities risk { if points <= 200 then "bad" else "good" }'
    text += ' rules grade: text { if risk < 0.48 then "A" else "B" }'
    text += ' rules decision: text { if y == "bad" and grade == "A" then "odd" else "usual" }'
    found = check(parse(text), require='if grade == "A" then "good"')
    assert [proof.verdict for proof in found.proofs] == ["proved"]
    assert [(finding.block, finding.rule) for finding in found.dead] == [("decision", "1")]
