from dataclasses import replace
from random import Random

import pytest
from hypothesis import given, settings

from rulekit.language.parser import parse
from rulekit.language.printer import to_text
from rulekit.passes import nest as nesting
from rulekit.passes.nest import nest
from rulekit.passes.paths import to_paths
from rulekit.passes.regions.splitting import GROWTH
from rulekit.runtime.reference import Interpreter
from tests.support.programs import cleaned, edge_rows, programs
from tests.support.small_worlds import (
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


def nested(program, keep="rule"):
    block, origin = nest(program, program.result, keep)
    return replace(program, result=block), origin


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


def test_a_list_too_long_to_index_is_split_by_a_sample(monkeypatch):
    monkeypatch.setattr(nesting, "MAX_RULES", 60)
    monkeypatch.setattr(nesting, "_SAMPLED", 40)
    tree = random_tree(Random(0), 400, 12)
    again, origin = nested(to_paths(tree))
    rows = uniform_rows(tree)
    assert origin[outcomes(again, rows)].tolist() == outcomes(tree, rows)
    assert mean_tests(again, rows) <= 1.3 * mean_tests(tree, rows)
    monkeypatch.setattr(nesting, "MAX_RULES", 3)
    for seed in range(30):
        program = random_program(Random(seed), "flat", 12)
        again, origin = nested(program)
        rows = every_row(program)
        assert origin[outcomes(again, rows)].tolist() == outcomes(program, rows)


def test_the_leaves_of_a_branch_keep_its_name_comment_and_reason():
    program = parse("""rulekit 3 input x: number input vip_2: number output y: {"good", "bad"}
    rules {
      # by hand
      vip: if x > 5 then {
        if x > 9 then "good"
        own: if x > 7 then "bad"
        else "good"
      }
      full: if x > 1 then { a: if x > 2 then "bad"  b: else "good" }
      else "bad"
    }
    reason vip code "V"
    reason full code "F"
    """)
    flat = parse(text := to_text(to_paths(program)))
    assert flat.result.outcome_names == ("vip", "own", "vip_3", "a", "b", "6")
    assert [(line.name, line.code) for line in flat.reasons] == [("vip", "V"), ("vip_3", "V")]
    assert "# by hand" in text and "full" in text
