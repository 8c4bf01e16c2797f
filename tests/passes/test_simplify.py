from dataclasses import replace
from itertools import count
from random import Random
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings

from rulekit.language.block import Block
from rulekit.language.parser import parse, read_program
from rulekit.language.printer import to_text
from rulekit.language.rules import Comments, Op, Rule
from rulekit.language.rules import Test as RuleTest
from rulekit.passes import simplify as simplifying
from rulekit.passes.nest import nest
from rulekit.passes.paths import to_paths
from rulekit.passes.regions import axes
from rulekit.passes.simplify import simplify
from rulekit.runtime.reference import Interpreter
from tests.support.programs import cleaned, combined_programs, edge_rows
from tests.support.small_worlds import (
    NAMED,
    answers,
    every_row,
    labels,
    mean_tests,
    outcomes,
    program_of,
    random_program,
    random_tree,
    randoms,
    uniform_rows,
)

INPUTS = 'input x: number input n: number default 3 input job: text {"a", "b", "c"} input d: date'
CASES = {
    "the tighter bound wins": ('if x > 30 and x > 45 then "A" else "B"', 'if x > 45 then "A"'),
    "a missing number matches neither side": (
        'if x > 45 then "A" if x <= 45 then "A" else "B"',
        'if x is present then "A"',
    ),
    "a default leaves no third way": ('if n > 45 then "A" if n <= 45 then "A" else "B"', None),
    "no day lies between two days": ('if 2024-01-01 < d < 2024-01-02 then "A" else "B"', None),
    "a hidden rule goes": ('if x > 5 then "A" if x > 7 then "B" else "C"', 'if x > 5 then "A"'),
    "an earlier rule spares a test": (
        'if n <= 5 then "A" if n > 5 and job == "a" then "B" else "C"',
        'if n <= 5 then "A" if job == "a" then "B"',
    ),
    "sets merge": (
        'if job == "a" and x > 1 then "A" if job == "c" and x > 1 then "A" else "B"',
        'if job in {"a", "c"} and x > 1 then "A"',
    ),
    "a named rule is not merged away": (
        'first: if job == "a" then "A" if job == "b" then "A" else "B"',
        'first: if job == "a" then "A" if job == "b" then "A"',
    ),
    "known values are not all values": (
        'if job in {"a", "b", "c"} then "A" else "B"',
        'if job in {"a", "b", "c"} then "A"',
    ),
}


def rules_text(program):
    lines = to_text(program).partition("rules {")[2].splitlines()
    return " ".join(line.strip() for line in lines[1:-2]) or None


def with_notes(random, program):
    rules = [
        random.choice(
            [rule, rule, rule._replace(name=f"r{r}"), rule._replace(comments=Comments((f"{r}",)))]
        )
        if rule.outcome is not None or random.random() < 0.2
        else rule
        for r, rule in enumerate(program.result.rules)
    ]
    return replace(program, result=Block.of(rules))


def counted_on(program, rows, truth):
    counts = [[0.0] * 3 for _ in range(program.n_rules)]
    for outcome, label in zip(outcomes(program, rows), truth):
        counts[outcome][label] += 1
    return counts


@pytest.mark.parametrize("case", CASES)
def test_rewrites(case):
    before, after = CASES[case]
    short = simplify(program_of(INPUTS, before))
    assert rules_text(short) == after
    assert simplify(short) == short


def test_the_two_beer_rules_merge(examples):
    drinks = read_program(examples / "drinks.rules")
    for closed, subjects in (False, {"watches", "home_team", "company"}), (True, None):
        rules = simplify(drinks, closed=closed).result.rules
        (beer,) = (rule for rule in rules if rule.outcome == 0)
        tested = {test.subject for test in beer.tests}
        assert len(rules) == 4
        assert tested == subjects if subjects else "company" in tested and "home_team" not in tested


@settings(max_examples=250)
@given(randoms)
def test_every_label_is_kept_and_no_flat_list_grows(random):
    program, closed = random_program(random), random.random() < 0.3
    budget = random.choice([None, None, None, 0, 30])
    short = parse(to_text(simplify(program, closed=closed, budget=budget)))
    rows = every_row(program, closed)
    assert labels(short, rows) == labels(program, rows)
    assert short.result.is_flat
    if program.result.is_flat:
        assert short.n_rules <= program.n_rules
        assert short.n_conditions <= program.n_conditions


@settings(max_examples=40)
@given(randoms)
def test_no_single_rule_or_test_can_still_go(random):
    short = simplify(random_program(random))
    rows, rules = every_row(short), list(short.result.rules)
    expected = labels(short, rows)
    for r, rule in enumerate(rules[:-1]):
        fewer = [
            rule._replace(tests=rule.tests[:t] + rule.tests[t + 1 :])
            for t in range(len(rule.tests))
        ]
        for others in [[], *([rule] for rule in fewer)]:
            edited = replace(short, result=Block.of([*rules[:r], *others, *rules[r + 1 :]]))
            assert labels(edited, rows) != expected


@settings(max_examples=100)
@given(randoms)
def test_authored_rules_keep_their_notes_and_their_rows(random):
    program = with_notes(random, random_program(random))
    short, rows = parse(to_text(simplify(program))), every_row(program)
    assert labels(short, rows) == labels(program, rows)

    def notes(rules):
        return [rule.name or "".join(rule.comments.above) for rule in rules]

    assert sorted(filter(None, notes(short.result.rules))) == sorted(
        filter(None, notes(program.result.rules))
    )
    old, new = (notes(r for r in p.result.rules if r.outcome is not None) for p in (program, short))
    for before, after in zip(outcomes(program, rows), outcomes(short, rows)):
        assert old[before] in ("", new[after])


@settings(max_examples=100)
@given(randoms)
def test_counts_are_true_unless_marked_approximate(random):
    program = random_program(random)
    program = with_notes(random, program) if random.random() < 0.3 else program
    rows = every_row(program)
    truth = [random.randrange(3) for _ in rows]
    counts = iter(counted_on(program, rows, truth))
    rules = [
        r if r.outcome is None else r._replace(counts=tuple(next(counts)))
        for r in program.result.rules
    ]
    short = simplify(replace(program, result=Block.of(rules)))
    leaves = [rule for rule in short.result.rules if rule.outcome is not None]
    for rule, expected in zip(leaves, counted_on(short, rows, truth)):
        assert rule.approximate or list(rule.counts or [0, 0, 0]) == expected
    assert short.result.counts.sum() == pytest.approx(len(rows), rel=0.01)


def test_merged_counts_are_exact_and_split_ones_are_marked():
    merged = program_of(
        INPUTS, 'if job == "a" then "A" ["A": 2] if job == "b" then "A" ["A": 3, "B": 1] else "B"'
    )
    assert rules_text(simplify(merged)) == 'if job in {"a", "b"} then "A"  ["A": 5, "B": 1]'
    split = program_of(
        INPUTS,
        """if x > 0 and job == "a" then "A" ["A": 8]
           high: if x > 5 then "A" ["A": 2]
           if x > 0 then "A" ["A": 4] else "B" ["B": 9]""",
    )
    short = simplify(split)
    assert rules_text(short) == 'high: if x > 5 then "A"  ~["A": 6] if x > 0 then "A"  ~["A": 8]'
    assert not short.result.rules[-1].approximate


def test_deeply_nested_ranges_are_listed_though_no_order_is_cheap():
    names = [f"x{i}" for i in range(25)]
    rules = "".join(f"if 0.01 < {name} < 0.99 then {{ " for name in names) + 'else "A"'
    rules += "".join(f' }} if x0 > 0.5 then "C" else "{"BC"[i % 2]}"' for i in range(25))
    tree = program_of(" ".join(f"input {name}: number" for name in names), rules)
    rows = uniform_rows(tree)
    assert labels(simplify(tree), rows) == labels(tree, rows)


@settings(max_examples=80)
@given(randoms)
def test_probabilities_are_kept_on_request(random):
    program = random_program(random)
    program = replace(
        program, result=replace(program.result, prior=random.choice([(), (1, 2, 0.5)]))
    )
    rows = every_row(program)
    short = simplify(program, keep_proba=True)
    assert [a[:2] for a in answers(short, rows)] == [a[:2] for a in answers(program, rows)]


@given(combined_programs(format_2=True))
def test_programs_of_several_blocks_keep_their_answers(program):
    short = parse(to_text(simplify(program, keep_proba=True)))
    before, after = Interpreter(program), Interpreter(short)
    for row in cleaned(program, edge_rows(program, 30)):
        old, new = before.run(row), after.run(row)
        assert new.prediction == old.prediction
        np.testing.assert_array_equal(new.probabilities, old.probabilities)  # NaN if it abstains


@pytest.mark.parametrize(("scores", "n_rules"), [("vote(member)", 1), ("member", 3)])
def test_a_member_keeps_its_probabilities_only_if_they_are_used(scores, n_rules):
    member = """if x > 1 then { if x > 2 then "A" ["A": 2, "B": 1] else "A" ["A": 3] }
        else "A" ["A": 5, "B": 4]"""
    text = f'rulekit 1 input x: number output y: {{"A", "B"}} rules member {{ {member} }}'
    assert simplify(parse(f'{text} predict {scores} else "A"')).n_rules == n_rules


@pytest.mark.parametrize("n_inputs", [2, 10])
def test_a_large_tree_gets_short_and_nests_again(n_inputs):
    tree = random_tree(Random(n_inputs), 400, n_inputs)
    short, rows = simplify(tree), uniform_rows(tree)
    assert labels(short, rows) == labels(tree, rows)
    assert short.n_conditions < 0.5 * to_paths(tree).n_conditions
    for keep in ("label", "rule"):
        again = replace(short, result=nest(short, short.result, keep)[0])
        assert mean_tests(again, rows) < 1.3 * mean_tests(tree, rows)


def test_a_block_past_the_limit_keeps_its_shape(monkeypatch):
    monkeypatch.setattr(simplifying, "MAX_RULES", 50)
    tree = random_tree(Random(0), 200)
    short, rows = simplify(tree), uniform_rows(tree)
    assert labels(short, rows) == labels(tree, rows)
    assert short.n_rules == short.n_conditions + 1 < tree.n_rules
    assert short.result.counts.sum() == tree.result.counts.sum()


@settings(max_examples=60)
@given(randoms)
def test_categories_are_grouped_without_changing_an_answer(random):
    program = with_notes(random, random_program(random, "tree"))
    name = program.inputs[0].name
    asking = (RuleTest(name, Op.EQ, random.choice(NAMED[name])) for _ in count())
    rules = [
        r._replace(tests=(next(asking),)) if r.tests and random.random() < 0.8 else r
        for r in program.result.rules
    ]
    program, rows = replace(program, result=Block.of(rules)), every_row(program)
    with patch.object(simplifying, "_MANY_RULES", 0), patch.object(axes, "_MANY_VALUES", 0):
        assert labels(simplify(program), rows) == labels(program, rows)
        short = simplify(program, keep_proba=True)
    assert [a[:2] for a in answers(short, rows)] == [a[:2] for a in answers(program, rows)]


def test_a_split_on_more_categories_than_can_be_searched_becomes_a_few_sets():
    rules = [Rule((RuleTest("code", Op.EQ, f"c{i}"),), i % 3, (1, 0, 0)) for i in range(30_000)]
    wide = replace(
        program_of("input code: text", 'else "A"'), result=Block.of([*rules, Rule((), 0)])
    )
    short, rows = simplify(wide), [{"code": code} for code in ("c0", "c7", "c29999", "z", None)]
    assert labels(short, rows) == [0, 1, 2, 0, 0]
    assert short.result.counts[:, 0].tolist() == [10_000] * 3
