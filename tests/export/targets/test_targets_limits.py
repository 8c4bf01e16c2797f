"""Models that are deep, wide or large still compile, and give the same answers."""

import numpy as np
import pytest

from rulekit.language.block import Block
from rulekit.language.expressions import Chain, Name, Number, sum_of
from rulekit.language.program import Input, Output, Predict, Program
from rulekit.language.rules import CUT_OPS, RANGE_OPS, Op, Rule, Yields
from rulekit.language.rules import Test as RuleTest
from rulekit.language.values import Kind
from tests.support.large_programs import (
    boosted,
    chain,
    classes,
    forest,
    numeric_inputs,
    random_tree,
    tree,
    uniform_rows,
)
from tests.support.programs import edge_rows


def stumps_of_every_test():
    inputs = (Input("x", Kind.NUMBER), Input("w", Kind.TEXT))
    tests = [RuleTest("x", op, cut) for op in CUT_OPS for cut in (-np.inf, 0.0, 0.1, np.inf)]
    tests += [RuleTest("x", op, (0.0, 0.1)) for op in (*RANGE_OPS, Op.IN, Op.NOT_IN)]
    tests += [RuleTest("w", Op.IN, ("a", "c")), RuleTest("w", Op.NE, "b")]
    tests += [test._replace(or_missing=True) for test in tests]
    tests += [RuleTest("x", Op.MISSING), RuleTest("w", Op.PRESENT)]
    inner = [Rule((), None), Rule((RuleTest("x", Op.GT, 5.0),), 0.0, (), 1), Rule((), 0.0, (), 1)]
    blocks = [
        Block.of([Rule((test,), 2.0**n), *inner], Yields.NUMBER, f"t{n}")
        for n, test in enumerate(tests)
    ]
    result = Predict(sum_of([Name(block.name) for block in blocks]), None, 0.0)
    return Program(inputs, Output("y", None), result, tuple(blocks))


def long_sum(n_terms):
    weights = np.random.default_rng(0).normal(size=n_terms).tolist()
    terms = [Chain("*", (Number(w), Name(f"x{n % 300}"))) for n, w in enumerate(weights)]
    inputs = tuple(Input(f"x{n}", Kind.NUMBER, 0.5) for n in range(300))
    return Program(inputs, Output("y", None), Predict(sum_of(terms), None, 0.0))


def large_set(n_words):
    words = tuple(f"wörd 😀 {n}" for n in range(n_words))
    rules = [Rule((RuleTest("w", Op.IN, words[c::3]),), c) for c in (0, 1)]
    program = Program((Input("w", Kind.TEXT),), classes(3), Block.of([*rules, Rule((), 2)]))
    return program, [{"w": word} for word in (*words[:5], *words[-5:], "wörd", "", None)]


def many_classes(n_classes):
    rules = [Rule((RuleTest("x0", Op.LT, c / 20 - 1),), c * 7) for c in range(40)]
    output = Output("y", tuple(range(n_classes)))
    return Program(numeric_inputs(1), output, Block.of([*rules, Rule((), 1)]))


@pytest.fixture(scope="module")
def large():
    programs = [chain(2000), forest(100, 150), long_sum(700), many_classes(300)]
    return [*((program, uniform_rows(program, 20)) for program in programs), large_set(9000)]


@pytest.mark.parametrize("target", ["javascript", "java", "c", "pmml"], indirect=True)
def test_deep_wide_and_large_models(target, large):
    target.assert_agrees([(p, target.write(p, n), rows) for n, (p, rows) in enumerate(large)])


@pytest.mark.parametrize("target", ["javascript", "c"], indirect=True)
def test_a_lone_tree_stays_as_statements(target):
    uncounted = random_tree(np.random.default_rng(0), 30, 4, Yields.NUMBER, 1, balanced=True)
    programs = [tree(620), Program(numeric_inputs(4), Output("y", None), uncounted)]
    cases = [(p, target.write(p, n), uniform_rows(p, 300)) for n, p in enumerate(programs)]
    for _, text, _ in cases:
        assert "LEAVES" not in text
        assert ("return either(" in text) == (target.name == "c")
    target.assert_agrees(cases)


def test_many_small_trees_in_c(target_for):
    c, programs = target_for("c"), [boosted(20, 32), boosted(17, 64), stumps_of_every_test()]
    cases = [(p, c.write(p, n), edge_rows(p, 150)) for n, p in enumerate(programs)]
    assert all("sift_1" in text for _, text, _ in cases)
    c.assert_agrees(cases)


def test_more_constants_than_one_java_class_can_hold(target_for):
    java, program = target_for("java"), long_sum(34_000)
    java.assert_agrees([(program, java.write(program), uniform_rows(program, 3))])
