from dataclasses import replace
from random import Random

import pytest
from hypothesis import given, settings

from rulekit.language.parser import parse
from rulekit.language.printer import to_text
from rulekit.passes.nest import nest
from rulekit.passes.paths import to_paths
from rulekit.passes.regions.splitting import GROWTH
from rulekit.runtime.reference import Interpreter
from tests.support.programs import cleaned, edge_rows, programs
from tests.support.small_worlds import (
    every_row,
    labels,
    outcomes,
    random_program,
    random_tree,
    randoms,
)


def nested(program, keep="rule"):
    block, origin = nest(program, program.result, keep)
    return replace(program, result=block), origin


def mean_tests(program, rows):
    """How many tests a row meets on its way to an outcome."""
    block, met = program.result, 0
    defaults = {item.name: item.default for item in program.inputs}
    for row in rows:
        position = 0
        while True:
            rule = block.rules[position]
            passed = [t.holds(row[t.subject], defaults[t.subject]) for t in rule.tests]
            met += passed.index(False) + 1 if False in passed else len(passed)
            if all(passed) and rule.outcome is not None:
                break
            position = position + 1 if all(passed) else block.next_rule[position]
    return met / len(rows)


def uniform_rows(program):
    random = Random(1)
    return [{item.name: random.random() for item in program.inputs} for _ in range(300)]


def program_of(inputs, rules):
    return parse(f'rulekit 1\n{inputs}\noutput y: {{"A", "B"}}\nrules {{\n{rules}\n}}')


@settings(max_examples=150)
@given(randoms)
def test_paths_fire_the_same_rule_on_every_row(random):
    program = random_program(random)
    flat, rows = parse(to_text(to_paths(program))), every_row(program)
    assert flat.result.is_flat
    assert outcomes(flat, rows) == outcomes(program, rows)


def test_a_path_is_stated_whole_with_one_input_folded():
    tree = program_of(
        "input x: number default 1 input job: text",
        """if x <= 5 then { if x <= 2 then "A" if job == "a" then "B" else "A" }
           if job == "b" then "B" else "A" """,
    )
    assert to_text(to_paths(tree)).splitlines()[-6:-1] == [
        '  if x <= 2 then "A"',
        '  if 2 < x <= 5 and job == "a" then "B"',
        '  if 2 < x <= 5 and (job != "a" or missing) then "A"',
        '  if x > 5 and job == "b" then "B"',
        '  else "A"',
    ]


@settings(max_examples=200)
@given(randoms)
def test_nesting_keeps_the_rule_or_the_label_on_every_row(random):
    program = random_program(random, length=random.randint(2, 24))
    rows = every_row(program)
    by_rule, origin = nested(program)
    assert origin[outcomes(by_rule, rows)].tolist() == outcomes(program, rows)
    by_label, _ = nested(program, "label")
    assert labels(parse(to_text(by_label)), rows) == labels(program, rows)


@given(programs())
def test_awkward_programs_survive_both_passes(program):
    rows = cleaned(program, edge_rows(program))
    tree, origin = nested(to_paths(program))
    before, after = Interpreter(program), Interpreter(tree)
    for row in rows:
        assert origin[after.run(row).outcome] == before.run(row).outcome
        assert after.run(row)[:2] == before.run(row)[:2]


@pytest.mark.parametrize("n_inputs", [1, 2, 12])
def test_paths_come_back_as_good_as_their_tree(n_inputs):
    tree = random_tree(Random(n_inputs), 300, n_inputs)
    again, _ = nested(to_paths(tree))
    # Only the last leaf, whose tests the `else` does not state, may come back in several parts.
    assert again.n_conditions + 1 == again.n_rules <= tree.n_rules + 10
    rows = uniform_rows(tree)
    assert mean_tests(again, rows) <= 1.2 * mean_tests(tree, rows)
    assert again.result.depth.max() <= 9


def test_long_chains_on_one_input_are_halved():
    cuts = "\n".join(f'if x <= {k / 500} then "{"AB"[k % 2]}"' for k in range(500))
    chain = program_of("input x: number", cuts + ' else "A"')
    assert mean_tests(nested(chain)[0], uniform_rows(chain)) < 15
    codes = "\n".join(f'if zip == "{k}" then "{"AB"[k % 2]}"' for k in range(500))
    lookup = program_of("input zip: text", codes + ' else "A"')
    assert mean_tests(nested(lookup)[0], [{"zip": str(k)} for k in range(500)]) < 15


def test_a_tangled_list_does_not_blow_up():
    random = Random(0)

    def condition():
        return " and ".join(f"x{i} > {random.random()}" for i in random.sample(range(30), 4))

    rules = "\n".join(f'if {condition()} then "{random.choice("AB")}"' for _ in range(200))
    tangle = program_of(" ".join(f"input x{i}: number" for i in range(30)), rules + ' else "A"')
    tree, origin = nested(tangle)
    assert tree.n_conditions <= GROWTH * tangle.n_conditions
    rows = uniform_rows(tangle)
    assert origin[outcomes(tree, rows)].tolist() == outcomes(tangle, rows)
