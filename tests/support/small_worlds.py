"""Programs over so few values that every row that matters can be listed."""

import math
from dataclasses import replace
from itertools import combinations, product
from random import Random

from hypothesis import strategies as st

from rulekit.language.block import Block
from rulekit.language.expressions import Call, Name, Number, PerClass, sum_of
from rulekit.language.parser import parse
from rulekit.language.program import Abstention, Input, Let, Output, Predict, Program
from rulekit.language.rules import CUT_OPS, RANGE_OPS, Op, Rule, Yields
from rulekit.language.rules import Test as RuleTest
from rulekit.language.values import Kind
from rulekit.runtime.reference import Interpreter

JUST_OVER_ONE = math.nextafter(1.0, 2.0)
# What tests may name. Neighbouring doubles and days leave no value between them.
NAMED = {
    "x": [1.0, JUST_OVER_ONE, 3.0, math.inf],
    "day": [10.0, 11.0, 13.0],
    "word": ["a", "b", "NA", " a"],
    "flag": [0.0, 1.0],
}
# One value from each stretch that those can tell apart.
VALUES = {
    "x": [-9.0, 0.0, 1.0, JUST_OVER_ONE, 2.0, 3.0, 4.0, math.inf],
    "day": [9.0, 10.0, 11.0, 12.0, 13.0, 14.0],
    "word": ["a", "b", "NA", " a", "  a", " b", " NA", "z"],
    "flag": [0.0, 1.0],
}
MARKS = {"x": (3.0,), "day": (11.0, 12.0), "word": ("NA",), "flag": ()}
CODES = {"x": [-9.0, 1.0, 3.0], "day": [10.0, 12.0, 13.0]}
KINDS = {"x": Kind.NUMBER, "day": Kind.DATE, "word": Kind.TEXT, "flag": Kind.BOOLEAN}
OUTPUT = Output("y", ("A", "B", "C"))


def _random_input(random, name):
    default = random.choice([None, None, *NAMED[name][:3]])
    known = tuple(NAMED[name]) if name != "flag" and random.random() < 0.3 else None
    trim = name == "word" and random.random() < 0.3
    marks = MARKS[name] if random.random() < 0.3 else ()
    item = Input(name, KINDS[name], default, known, trim, marks)
    if name == "flag" or random.random() < 0.6:
        return item
    if name == "word":
        return replace(item, known=tuple(NAMED[name]), order=("b", "NA", "a"))
    codes = random.sample(CODES[name], random.randint(1, 2))
    return replace(item, special=tuple(c for c in codes if c not in (default, *marks)))


def random_test(random, name):
    ordered = [*CUT_OPS, *CUT_OPS, *RANGE_OPS] if name in ("x", "day") else []
    op = random.choice([*ordered, Op.EQ, Op.EQ, Op.NE, Op.IN, Op.NOT_IN, *[Op.MISSING, Op.PRESENT]])
    if op.is_gap:
        return RuleTest(name, op)
    pair = tuple(sorted(random.sample(NAMED[name], 2)))
    operand = pair if op.is_range or op.is_set else random.choice(pair)
    return RuleTest(name, op, operand, random.random() < 0.2)


def _random_rules(random, names, length, shape):
    rules, depths = [], [0]
    while depths:
        depth = depths[-1]
        is_else = len(rules) >= length or (depth > 0 and random.random() < 0.4)
        n_tests = 0 if is_else else 1 if shape == "tree" else random.randint(1, 3)
        tests = tuple(random_test(random, random.choice(names)) for _ in range(n_tests))
        if is_else:
            depths.pop()
        if shape != "flat" and len(rules) < length and random.random() < 0.4:
            depths.append(depth + 1)
            rules.append(Rule(tests, None, (), depth))
        else:
            counts = tuple(float(random.choice([0, 1, 2])) for _ in OUTPUT.classes)
            rules.append(Rule(tests, random.choice([0, 0, 1, 1, 2]), counts, depth))
    return rules


def random_program(random, shape=None, length=None):
    """`shape` is flat, tree (one test a rule) or mixed."""
    names = random.sample(list(NAMED), random.choice([1, 2, 3, 3]))
    shape = shape or random.choice(["flat", "flat", "tree", "mixed"])
    rules = _random_rules(random, names, length or random.randint(0, 12), shape)
    return Program(tuple(_random_input(random, name) for name in names), OUTPUT, Block.of(rules))


def with_abstention(random, program):
    tests = [random_test(random, random.choice(program.inputs).name) for _ in range(2)]
    return replace(program, abstentions=(Abstention(tuple(tests[: random.randint(1, 2)])),))


def random_risk_model(random):
    """Two classes: a list or tree, a scorecard under policy rules, a booster or a forest."""
    base = random_program(random, length=random.randint(1, 5))
    names = [item.name for item in base.inputs]

    def block(name, yields, outcome):
        rules = _random_rules(random, names, random.randint(1, 3), random.choice(["flat", "tree"]))
        return two_classes(rules, name, yields, outcome)

    def two_classes(rules, name, yields, outcome):
        rules = [
            r if r.outcome is None else r._replace(outcome=outcome(), counts=r.counts[:2])
            for r in rules
        ]
        built = Block.of(rules, yields, name)
        return (
            replace(built, prior=(1.5, 0.5))
            if yields is Yields.LABEL and random.random() < 0.5
            else built
        )

    def label():
        return random.randrange(2)

    kind, parts = random.choice(["list", "list", "card", "card", "booster", "forest"]), "abc"
    total, result = sum_of([Name(name) for name in parts]), base.result
    if kind == "list":
        steps, result = [], two_classes(result.rules, None, Yields.LABEL, label)
    elif kind == "forest":
        steps = [block(name, Yields.LABEL, label) for name in parts]
        result = Predict(total, random.choice([None, Call("share", (total,))]), 0)
    else:
        sizes = [-2.0, 0.0, 1.0, 3.0] if kind == "card" else [-0.3, 0.1, 0.2, 0.7]
        steps = [block(name, Yields.NUMBER, lambda: random.choice(sizes)) for name in parts]
        steps += [
            Let("points", total),
            Let("risk", Call("sigmoid", (Call("-", (Name("points"),)),))),
        ]
        scores = PerClass((Name("points"), Number(0.0)))
        result = Predict(scores, random.choice([None, Call("softmax", (scores,))]), 0)
    if kind == "card":
        policy = [Rule((random_test(random, random.choice(names)),), label())]
        cut = Rule((RuleTest("points", Op.LE, random.choice(sizes)),), 1)
        result = Block.of([*policy[: label()], cut, Rule((), 0)])
        result = replace(result, score=random.choice(["risk", "risk", None]))
    program = Program(base.inputs, Output("y", ("A", "B"), event=1), result, tuple(steps))
    return with_abstention(random, program) if random.random() < 0.25 else program


def edited(random, program):
    """The program after one small edit, which may or may not change its meaning."""
    rules = list(program.result.rules)
    position = random.randrange(len(rules))
    rule, item = rules[position], random.choice(program.inputs)
    edit = random.choice(["label", "test", "add", "input"])
    if edit == "input":
        changed = replace(_random_input(random, item.name), known=item.known, order=item.order)
        return replace(program, inputs=tuple(changed if i is item else i for i in program.inputs))
    test = random_test(random, item.name)
    if edit == "label" and rule.outcome is not None:
        rules[position] = rule._replace(outcome=random.randrange(3))
    elif edit == "test" and rule.tests:
        rules[position] = rule._replace(tests=(*rule.tests[1:], test))
    else:
        rules.insert(position, Rule((test,), random.randrange(3), (), rule.depth))
    return replace(program, result=Block.of(rules))


randoms = st.randoms(use_true_random=True)


def every_row(program, closed=False):
    """Raw rows: `seen` cleans their text."""

    def values(item):
        if not closed:
            return [None, *VALUES[item.name]]
        return [v for v in item.known or VALUES[item.name] if _seen(item, v) == v]

    names = [item.name for item in program.inputs]
    return [dict(zip(names, row)) for row in product(*map(values, program.inputs))]


def _seen(item, value):
    value = value.strip(" ") if item.trim and value is not None else value
    return None if value in item.missing else value


def seen(program, row):
    return {item.name: _seen(item, row[item.name]) for item in program.inputs}


def answers(program, rows):
    interpreter = Interpreter(program)
    return [interpreter.run(seen(program, row)) for row in rows]


def labels(program, rows):
    return [answer.prediction for answer in answers(program, rows)]


def outcomes(program, rows):
    return [answer.outcome for answer in answers(program, rows)]


def random_tree(random, n_leaves, n_inputs=6, n_classes=3):
    """A large tree of cuts on numbers, every leaf of which can be reached."""
    rules, pending = [], [((), 0, n_leaves, {})]
    while pending:
        tests, depth, size, bounds = pending.pop()
        if size == 1:
            label = random.randrange(n_classes)
            counts = tuple(float(random.randint(1, 9) * (c == label)) for c in range(n_classes))
            rules.append(Rule(tests, label, counts, depth))
            continue
        if tests:
            rules.append(Rule(tests, None, (), depth))
            depth += 1
        name, left = f"x{random.randrange(n_inputs)}", random.randint(1, size - 1)
        low, high = bounds.get(name, (0.0, 1.0))
        cut = low + (high - low) * left / size
        pending.append(((), depth, size - left, bounds | {name: (cut, high)}))
        pending.append(((RuleTest(name, Op.LE, cut),), depth, left, bounds | {name: (low, cut)}))
    inputs = tuple(Input(f"x{i}", Kind.NUMBER, 0.5 if i % 2 else None) for i in range(n_inputs))
    return Program(inputs, Output("y", tuple(range(n_classes))), Block.of(rules))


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
    return parse(f'rulekit 1\n{inputs}\noutput y: {{"A", "B", "C"}}\nrules {{\n{rules}\n}}')


def pigeonholes(n):
    """No row gets to the `else`, as n + 1 pigeons do not fit in n holes: hard for any search."""
    pigeons, holes = range(n + 1), range(n)
    inputs = " ".join(f"input p{p}h{h}: boolean default false" for p in pigeons for h in holes)
    homeless = [" and ".join(f"p{p}h{h} == false" for h in holes) for p in pigeons]
    pairs = combinations(pigeons, 2)
    crowded = [f"p{p}h{h} == true and p{q}h{h} == true" for p, q in pairs for h in holes]
    return program_of(
        inputs, " ".join(f'if {c} then "A"' for c in homeless + crowded) + ' else "B"'
    )
