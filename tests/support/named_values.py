"""Strategies: one that follows a short list, and random ones for small worlds."""

import math
from dataclasses import replace

from rulekit.language.block import Block
from rulekit.language.expressions import PROBABILITY, Name, Pick
from rulekit.language.program import Let
from rulekit.language.rules import Op, Rule, Yields
from rulekit.language.rules import Test as RuleTest
from rulekit.runtime.reference import Interpreter
from tests.support.small_worlds import random_test, seen

MODEL = """rulekit 3
input x: number
input channel: text
output status: {"good", "bad"} event "bad"
abstain if x > 1000
rules {
  if x > 10 then "bad" ["good": 4, "bad": 6]
  if x > 5 then "good" ["good": 90, "bad": 10]
  if x > 2 then "good" ["good": 95, "bad": 5]
  else "good" ["good": 99, "bad": 1]
}
"""
STEPS = """let risk = probability("bad")
# Agreed in May.
rules grade: text { if risk < 0.02 then "A"  if risk < 0.08 then "B"  else "C" }
rules decision: text {
  if status == "bad" then "decline"
  if grade == "C" then "refer"  else "accept"
}
rules limit: number {
  if decision == "decline" then missing
  if grade == "A" and channel == "web" then 5000
  else 1500
}
"""
STRATEGY = MODEL + STEPS


def value_test(random, program, name=None):
    """A test of an input, the label or a later step."""
    name = name or random.choice([random.choice(program.inputs).name, "y", *program.value_names])
    if name in (item.name for item in program.inputs):
        return random_test(random, name)
    if random.random() < 0.15:
        return RuleTest(name, random.choice([Op.MISSING, Op.PRESENT]))
    if known := program.subject(name).known:
        op, operand = random.choice([Op.EQ, Op.EQ, Op.NE]), random.choice(known)
    else:
        op, operand = random.choice([Op.LT, Op.GE]), random.choice([0.2, 0.45, 0.7, 2.0])
    return RuleTest(name, op, operand, random.random() < 0.15)


def value_block(random, program, name):
    outcomes = [1.0, 2.0, 3.0] if name == "limit" else ["a", "b", "c"]
    rules = [
        Rule(
            tuple(value_test(random, program) for _ in range(random.randint(1, 2))),
            random.choice([*outcomes, *outcomes, math.nan]),
        )
        for _ in range(random.randint(1, 3))
    ]
    rules.append(Rule((), random.choice(outcomes)))
    return Block.of(rules, Yields.NUMBER, name) if name == "limit" else Block.of_text(rules, name)


def with_strategy(random, program):
    program = replace(program, later_steps=(Let("chance", Pick(Name(PROBABILITY), 1)),))
    for name in ("grade", "decision", "limit")[random.randrange(2) :]:
        later = (*program.later_steps, value_block(random, program, name))
        program = replace(program, later_steps=later)
    return program


def full_answers(program, rows):
    interpreter = Interpreter(program, [*program.named, "y"])
    return [interpreter.run(seen(program, row)) for row in rows]
