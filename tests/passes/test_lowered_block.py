"""The lowered form of a block against the reference interpreter."""

from hypothesis import given

from rulekit.language.parser import parse
from rulekit.passes.blocks import Branch, Leaf, LoweredBlock
from rulekit.runtime.reference import Interpreter
from tests.support.programs import cleaned, edge_rows, programs


def followed(node, row):
    while isinstance(node, Branch):
        node = node.yes if all(test.holds(row[test.subject]) for test in node.tests) else node.no
    return node.outcome


@given(programs(max_rules=12))
def test_links_and_trees_give_the_rule_that_fires_with_no_defaults_at_hand(program):
    interpreter, rows = Interpreter(program), cleaned(program, edge_rows(program, 40))
    expected = [interpreter.first_match(program.result, row)[1] for row in rows]
    block = LoweredBlock(program, program.result)
    for form in (block, block.nested()):
        tree = form.tree()
        assert [form.outcome_for(row) for row in rows] == expected
        assert [followed(tree, row) for row in rows] == expected


def test_an_else_is_no_branch_and_equal_labels_need_none():
    program = parse("""rulekit 1 input x: number output y: {0, 1}
        rules { if x > 9 then 1 else { if x > 5 and x < 7 then 0 else 0 } }""")
    block = LoweredBlock(program, program.result)
    assert block.links.tolist() == [[1, ~0], [~2, ~1]]
    assert block.first_leaves.tolist() == [[1, 0], [2, 1]]
    assert block.test_branches.tolist() == [0, 1, 1]
    assert block.tree(["yes", "no", "no"]) == Branch(block.conditions[0], Leaf(0), Leaf(1), 1)
