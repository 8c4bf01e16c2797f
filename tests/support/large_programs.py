"""Seeded programs of a chosen size, for the limits of each target."""

import numpy as np

from rulekit.language.block import Block
from rulekit.language.examples import Examples, Method
from rulekit.language.expressions import Call, Chain, Name, Number, PerClass, sum_of
from rulekit.language.program import Input, Let, Output, Predict, Program
from rulekit.language.rules import Op, Rule, Yields
from rulekit.language.rules import Test as RuleTest
from rulekit.language.values import Kind


def numeric_inputs(n):
    return tuple(Input(f"x{i}", Kind.NUMBER, 0.25 if i % 3 == 2 else None) for i in range(n))


def classes(n):
    return Output("y", tuple(f"c{i}" for i in range(n)))


def random_tree(random, n_leaves, n_inputs, yields, n_classes, name=None, balanced=False):
    """Each cut falls inside the region that reaches it, so rows reach every part of the tree."""
    rules, pending = [], [(n_leaves, 0, (), np.tile([-1.0, 1.0], (n_inputs, 1)))]
    while pending:
        size, depth, tests, box = pending.pop()
        if size == 1:
            counts = tuple(random.integers(0, 4, n_classes).astype(float))
            outcome = {
                Yields.LABEL: int(np.argmax(counts)),
                Yields.NUMBER: random.normal(),
                Yields.SCORES: tuple(random.normal(size=n_classes).tolist()),
            }[yields]
            rules.append(Rule(tests, outcome, counts if yields is Yields.LABEL else (), depth))
            continue
        if tests:
            rules.append(Rule(tests, None, (), depth))
            depth += 1
        column = int(random.integers(n_inputs))
        below, above = box.copy(), box.copy()
        below[column, 1] = above[column, 0] = cut = float(box[column] @ random.dirichlet([5, 5]))
        test = RuleTest(f"x{column}", Op.LE, cut, bool(random.integers(2)))
        left = size // 2 if balanced else int(random.integers(1, size))
        pending += [(size - left, depth, (), above), (left, depth, (test,), below)]
    return Block.of(rules, yields, name)


def tree(n_leaves, balanced=False, n_inputs=10):
    random = np.random.default_rng(0)
    block = random_tree(random, n_leaves, n_inputs, Yields.LABEL, 3, balanced=balanced)
    return Program(numeric_inputs(n_inputs), classes(3), block)


def chain(depth):
    """A tree in which every block but the last holds the next one."""
    opening = [Rule((RuleTest("x0", Op.GT, d / depth),), None, (), d) for d in range(depth)]
    closing = [Rule((), d % 2, (), d) for d in range(depth, -1, -1)]
    return Program(numeric_inputs(1), classes(2), Block.of(opening + closing))


def boosted(n_trees, n_leaves):
    random = np.random.default_rng(0)
    trees = [random_tree(random, n_leaves, 10, Yields.NUMBER, 2, f"t{i}") for i in range(n_trees)]
    margin = Let("margin", sum_of([Name(block.name) for block in trees]))
    scores = PerClass((Number(0.0), Name("margin")))
    result = Predict(scores, scores, 0)
    return Program(numeric_inputs(10), classes(2), result, (*trees, margin))


def forest(n_trees, n_leaves, n_classes=3):
    random = np.random.default_rng(0)
    names = [f"t{i}" for i in range(n_trees)]
    trees = [random_tree(random, n_leaves, 10, Yields.LABEL, n_classes, name) for name in names]
    votes = Let("votes", sum_of(list(map(Name, names))))
    result = Predict(Name("votes"), Chain("/", (Name("votes"), Number(float(n_trees)))), 0)
    return Program(numeric_inputs(10), classes(n_classes), result, (*trees, votes))


def bayes(n_columns):
    """A normal density for each column and class, with missing values skipped."""
    random, steps = np.random.default_rng(0), []
    for i in range(n_columns):
        means, spreads = (
            PerClass(tuple(map(Number, random.uniform(0.5, 2, 2).tolist()))) for _ in "ab"
        )
        z = Let(f"z{i}", Chain("/", (Chain("-", (Name(f"x{i}"), means)), spreads)))
        density = Chain("**", (Number(-0.5), Name(z.name), Name(z.name)))
        steps += [z, Let(f"s{i}", Call("coalesce", (density, Number(0.0))))]
    score = Let("score", sum_of([Name(step.name) for step in steps[1::2]]))
    result = Predict(Name("score"), Name("score"), 0)
    return Program(numeric_inputs(n_columns), classes(2), result, (*steps, score))


def neighbours(n_examples, method, yields=Yields.LABEL, n_inputs=8):
    random, inputs = np.random.default_rng(0), numeric_inputs(n_inputs)
    cells = random.uniform(-1, 1, (n_examples, n_inputs)).round(1)
    cells[random.random(cells.shape) < 0.02] = np.nan
    is_label = yields is Yields.LABEL
    values = random.integers(0, 3, (n_examples, 1)) if is_label else random.random((n_examples, 3))
    names, parameter = tuple(item.name for item in inputs), 0.5 if method is Method.RADIAL else 5.0
    scales = (None, *[0.3] * (n_inputs - 1))
    table = Examples("near", yields, method, parameter, names, scales, cells, {}, values * 1.0)
    return Program(inputs, classes(3), Predict(Name("near"), Name("near"), 0), (table,))


def uniform_rows(program, n_rows):
    """Rows between -1 and 1, with one cell in ten missing."""
    random = np.random.default_rng(1)
    cells = random.uniform(-1, 1, (n_rows, len(program.inputs))).astype(object)
    cells[random.random(cells.shape) < 0.1] = None
    return [dict(zip((item.name for item in program.inputs), row)) for row in cells.tolist()]
