"""The executed module gives the interpreter's answer on every row."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rulekit.export.branches import SHALLOW, cases_of
from rulekit.export.python import to_python
from rulekit.language.block import Block
from rulekit.language.expressions import Call, Name, sum_of
from rulekit.language.parser import parse
from rulekit.language.program import Input, Let, Output, Predict, Program
from rulekit.language.rules import Op, Rule, Yields
from rulekit.language.rules import Test as RuleTest
from rulekit.language.values import Kind
from rulekit.passes.blocks import SHORT_LIST, LoweredBlock
from tests.support.exported import assert_python_agrees, python_scorer
from tests.support.programs import combined_programs, edge_rows, programs

OUTPUT = Output("y", ("no", "yes"))


def numbers(n):
    return tuple(Input(f"x{i}", Kind.NUMBER) for i in range(n))


def above(column, cut):
    return (RuleTest(f"x{column}", Op.GT, float(cut)),)


def summed(inputs, blocks):
    total = Let("total", sum_of([Name(block.name) for block in blocks]))
    line = Predict(Name("total"), Call("softmax", (Name("total"),)), 0)
    return Program(inputs, OUTPUT, line, (*blocks, total))


@settings(max_examples=100)
@given(programs(format_2=True), st.booleans())
def test_one_block(program, lazy):
    assert_python_agrees(program, lazy=lazy and not program.all_steps)


@settings(max_examples=120)
@given(combined_programs(exact=False, format_2=True))
def test_steps(program):
    assert_python_agrees(program, edge_rows(program, 25))


@settings(max_examples=50)
@given(programs(max_rules=12), st.booleans())
def test_blocks_written_as_large_ones_are(program, lazy):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rulekit.export.branches.SHALLOW", 0)
        patch.setattr("rulekit.passes.blocks.SHORT_LIST", 0)
        patch.setattr("rulekit.export.imperative.SHORT_LIST", 0)
        assert_python_agrees(program, lazy=lazy)


@pytest.mark.parametrize("test", ["x > 1", "x != 1", "x not in {1, 2}"])
def test_a_test_on_a_missing_value_is_false(test):
    text = (
        f'rulekit 1 input x: number output y: {{"A", "B"}} rules {{ if {test} then "A" else "B" }}'
    )
    scorer = python_scorer(parse(text))
    assert [scorer.predict({"x": x}) for x in (5, None, float("nan"))] == ["A", "B", "B"]


@pytest.mark.parametrize("lazy", [False, True])
def test_abstaining_on_huge_numbers_and_gaps(lazy):
    program = parse("""rulekit 2 input a: number input b: number default 1e308 input c: number
        input d: number output y: {0, 1}
        abstain if a < -3e38  abstain if a >= 3e38  abstain if b > 1e300
        abstain if c in {-inf, inf} or missing
        rules { if a > 1 and d > 1 then 1 else 0 }""")
    assert "hypot" in to_python(program, lazy=lazy)
    rows = [*edge_rows(program, 300), dict.fromkeys("abcd", 1.7e308), dict.fromkeys("abcd", 2.0)]
    assert_python_agrees(program, rows, lazy=lazy)


def test_a_short_list_is_one_if_for_each_rule(examples):
    program = parse((examples / "drinks.rules").read_text())
    body = to_python(program).split("def _decide")[1].split("\n\n")[1]
    assert body.count("\n    if ") + 1 == program.n_rules - 1
    assert body.count("return ") == program.n_rules


def test_a_long_list_is_nested_so_that_a_row_meets_few_tests():
    cuts = range(10 * SHORT_LIST, 0, -1)
    rules = [Rule(above(0, cut), cut % 2) for cut in cuts]
    program = Program(numbers(1), OUTPUT, Block.of([*rules, Rule((), 0)]))
    assert len(cases_of(LoweredBlock(program, program.result)).cases) < 20
    assert_python_agrees(program, edge_rows(program, 300))


def depth_of(cases):
    return max((1 + depth_of(case.body) for case in cases.cases), default=0)


@pytest.mark.parametrize("through", ["then", "else"])
def test_a_chain_2000_deep(through):
    depths = range(2000)
    if through == "then":
        rules = [Rule(above(0, d), None, (), d) for d in depths]
        rules += [Rule((), d % 2, (), d) for d in range(2000, -1, -1)]
    else:
        pairs = [(Rule(above(0, -d), d % 2, (), d), Rule((), None, (), d)) for d in depths]
        rules = [*(rule for pair in pairs for rule in pair), Rule((), 0, (), 2000)]
    program = Program(numbers(1), OUTPUT, Block.of(rules))
    assert depth_of(cases_of(LoweredBlock(program, program.result))) <= SHALLOW
    assert_python_agrees(program)


def test_1500_stumps():
    def stump(s):
        rules = [Rule(above(s % 5, s / 1500), (0.1 * s, 0.3)), Rule((), (0.7, 0.1 * s))]
        return Block.of(rules, Yields.SCORES, f"stump {s}")

    program = summed(numbers(5), [stump(s) for s in range(1500)])
    assert_python_agrees(program, edge_rows(program, 5))


def test_1000_trees_of_63_leaves():
    random = np.random.default_rng(0)

    def rules(leaves, depth):
        for tests, size in ((above(depth, random.random()), leaves // 2), ((), -(-leaves // 2))):
            yield Rule(tests, None if size > 1 else (0.0, random.normal()), (), depth)
            if size > 1:
                yield from rules(size, depth + 1)

    trees = [Block.of(rules(63, 0), Yields.SCORES, f"tree {t}") for t in range(1000)]
    rows = [{f"x{i}": random.random() for i in range(6)} for _ in range(3)]
    assert_python_agrees(summed(numbers(6), trees), rows)
