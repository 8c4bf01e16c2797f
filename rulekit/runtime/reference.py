"""The reference interpreter. It defines the language: one row at a time, in plain Python.

A row maps each input to a stored value, or to None if it is missing. In arithmetic a missing
number is NaN, and scores are a list with a number for each class.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from operator import add, mul, neg, sub
from typing import Any, NamedTuple

from rulekit.language.block import Block
from rulekit.language.examples import FARTHEST, Examples, Method
from rulekit.language.expressions import (
    EXP_HIGHEST,
    EXP_LOWEST,
    PROBABILITY,
    Call,
    Chain,
    Expression,
    Name,
    Number,
    PerClass,
    Pick,
)
from rulekit.language.program import Input, Let, Predict, Program, Step
from rulekit.language.rules import Rule, Yields
from rulekit.language.values import Kind, Value

Row = Mapping[str, Value | None]
MISSING = math.nan


class Answer(NamedTuple):
    prediction: Any  # the index of a class, or a regressor's number; None if the program abstains
    probabilities: list[float]  # empty for a regressor
    outcome: int  # an index into `program.outcome_names`
    values: dict[str, Any]  # the inputs and each step; None is missing, and text an index


class Interpreter:
    def __init__(self, program: Program, also: Iterable[str] = ()) -> None:
        """Steps that the result does not need are skipped, unless `also` names them."""
        needed = program.needed | program.needed_by(also)
        self.program = program
        self.steps = [step for step in program.steps if step.name in needed]
        self.later_steps = [step for step in program.later_steps if step.name in needed]
        self.label_name = program.label_name if program.label_name in needed else None
        names = (*program.named, program.output.name)
        self.subjects = {name: program.subject(name) for name in names}
        self.subjects[PROBABILITY] = Input(PROBABILITY, Kind.NUMBER)
        self.classes = range(program.output.n_classes)
        self.paths = {id(b): _links(b) for b in (*program.all_blocks, program.guard) if b}
        self.rows = {id(s): s.rows() for s in self.steps if isinstance(s, Examples)}

    def run(self, row: Row) -> Answer:
        values: dict[str, Any] = dict(row)
        self.work_out(self.steps, values)
        answer = self.decide(values)
        if self.label_name is not None:
            label = answer.prediction
            values[self.label_name] = None if label is None else float(label)
        if answer.prediction is None:
            values.update((step.name or "", None) for step in self.later_steps)
        elif self.later_steps:
            values[PROBABILITY] = answer.probabilities
            self.work_out(self.later_steps, values)
        return answer

    def work_out(self, steps: Iterable[Step], values: dict[str, Any]) -> None:
        for step in steps:
            if isinstance(step, Let):
                value = self.evaluate(step.expression, values)
            elif isinstance(step, Block):
                value = self.block_value(step, values)
            else:
                value = self.examples_value(step, values)
            values[step.name or ""] = None if value != value else value

    def decide(self, values: dict[str, Any]) -> Answer:
        result, guard = self.program.result, self.program.guard
        if guard and self.first_match(guard, values)[0].outcome:
            return Answer(None, [MISSING for _ in self.classes], len(result.outcome_names), values)
        if isinstance(result, Predict):
            return self.predict(result, values)
        rule, outcome = self.first_match(result, values)
        if result.score is None:
            return Answer(rule.outcome, self.probabilities(result, rule), outcome, values)
        shares = self.evaluate(Name(result.score), values)
        if not isinstance(shares, list):
            shares = [shares if c == self.program.event else 1 - shares for c in self.classes]
        shares = self.certain(rule.outcome) if _has_gap(shares) else shares
        return Answer(rule.outcome, shares, outcome, values)

    def first_match(self, block: Block, values: Row) -> tuple[Rule, int]:
        """The rule that fires, and the index of its outcome."""
        rules, subjects = block.rules, self.subjects
        next_rule, outcome = self.paths[id(block)]
        position = 0
        while True:
            rule = rules[position]
            for test in rule.tests:
                if not subjects[test.subject].passes(test, values[test.subject]):
                    position = next_rule[position]
                    break
            else:
                if rule.outcome is not None:
                    return rule, outcome[position]
                position += 1

    def probabilities(self, block: Block, rule: Rule) -> list[float]:
        if rule.counts and self.classes:
            counts = list(map(add, rule.counts, block.prior)) or rule.counts
            counts = list(map(mul, counts, block.odds)) or counts
            total = _total(counts)
            return [count / total for count in counts]
        return self.certain(rule.outcome)

    def certain(self, label: float) -> list[float]:
        return [float(label == other) for other in self.classes]

    def block_value(self, block: Block, values: Row) -> Any:
        rule, _ = self.first_match(block, values)
        if block.yields is Yields.LABEL:
            return self.probabilities(block, rule)
        return list(rule.outcome) if block.yields is Yields.SCORES else rule.outcome

    def predict(self, line: Predict, values: dict[str, Any]) -> Answer:
        scores = self.evaluate(line.scores, values)
        if _has_gap(scores):
            return Answer(line.fallback, self.certain(line.fallback), 1, values)
        if not self.classes:
            return Answer(scores, [], 0, values)
        label = scores.index(max(scores))
        if line.probabilities is None:
            return Answer(label, self.certain(label), 0, values)
        shares = self.evaluate(line.probabilities, values)
        return Answer(label, self.certain(label) if _has_gap(shares) else shares, 0, values)

    def read(self, name: str, values: Row) -> Any:
        return self.subjects[name].default if values[name] is None else values[name]

    def evaluate(self, expression: Expression, values: Row) -> Any:
        match expression:
            case Number(value):
                return value
            case Name(name):
                value = self.read(name, values)
                is_code = value in self.subjects[name].special
                return MISSING if value is None or is_code else _each(float, value)
            case Chain(operators, (first, *rest)):
                result = self.evaluate(first, values)
                for operator, operand in zip(operators, rest):
                    result = _each(_OPERATORS[operator], result, self.evaluate(operand, values))
                return result
            case PerClass(operands):
                return [self.evaluate(operand, values) for operand in operands]
            case Pick(operand, label):
                return self.evaluate(operand, values)[label]
            case Call("vote", (operand,)):
                return self.vote(operand, values)
            case Call(function, operands):
                arguments = [self.evaluate(operand, values) for operand in operands]
                if function in _ACROSS_CLASSES:
                    return _ACROSS_CLASSES[function](*arguments)
                return _each(_FUNCTIONS[function], *arguments)

    def vote(self, operand: Expression, values: Row) -> list[float]:
        voter = self.program.named[operand.name] if isinstance(operand, Name) else None
        if isinstance(voter, Block) and voter.yields is Yields.LABEL:
            return self.certain(self.first_match(voter, values)[0].outcome)
        scores = self.evaluate(operand, values)
        if _has_gap(scores):
            return [MISSING] * len(scores)
        return self.certain(scores.index(max(scores)))

    def examples_value(self, table: Examples, values: Row) -> Any:
        row = [self.read(name, values) for name in table.subjects]
        squares = [_total(map(_apart, row, other, table.scales)) for other in self.rows[id(table)]]
        chosen = list(range(len(squares)))
        if table.method is Method.RADIAL:
            weights = [_exp(-table.parameter * square) for square in squares]
        else:
            reach = sorted(squares)[int(table.parameter) - 1]
            chosen = sorted((e for e in chosen if squares[e] <= reach), key=squares.__getitem__)
            if table.method is Method.NEAREST:
                weights = [1.0] * len(chosen)
            elif squares[chosen[0]] == 0:
                weights = [float(squares[e] == 0) for e in chosen]
            else:
                weights = [1 / math.sqrt(squares[e]) for e in chosen]
        columns = table.outcomes(len(self.classes))[chosen].T.tolist()
        sums = [_total(w * x for w, x in zip(weights, column)) for column in columns]
        result = _each(_divide, sums, 1.0 if table.method is Method.RADIAL else _total(weights))
        return result[0] if table.yields is Yields.NUMBER else result


def _links(block: Block) -> tuple[list[int], list[int]]:
    return block.next_rule.tolist(), (block.is_leaf.cumsum() - 1).tolist()


def _apart(ours: Any, theirs: Any, scale: float | None) -> float:
    if ours is None or theirs is None:
        return 1.0
    if scale is None:
        return float(ours != theirs)
    difference = ours / scale - theirs / scale
    return float(difference * difference) if abs(ours / scale) <= FARTHEST else 1.0


def _each(function: Callable[..., float], *operands: Any) -> Any:
    """Apply to one or two numbers, or class by class. A result that is not finite is missing."""
    first, last = operands[0], operands[-1]
    if not (isinstance(first, list) or isinstance(last, list)):
        result = function(*operands)
        return result if math.isfinite(result) else MISSING
    width = len(first if isinstance(first, list) else last)
    columns = (operand if isinstance(operand, list) else [operand] * width for operand in operands)
    return [_each(function, *numbers) for numbers in zip(*columns)]


def _has_gap(value: Any) -> bool:
    return any(map(math.isnan, value if isinstance(value, list) else [value]))


def _total(numbers: Iterable[float]) -> float:
    # Not sum(), which compensates for rounding in newer Pythons, as no SQL engine does.
    total = 0.0
    for number in numbers:
        total += number
    return total if math.isfinite(total) else MISSING


def _divide(a: float, b: float) -> float:
    return a / b if b else MISSING


def _exp(x: float) -> float:
    return 0.0 if x < EXP_LOWEST else math.exp(x) if x <= EXP_HIGHEST else MISSING


def _sigmoid(x: float) -> float:
    return 1 / (1 + _exp(EXP_HIGHEST if -x > EXP_HIGHEST else -x))


def _share(scores: list[float]) -> Any:
    return _each(_divide, scores, _total(scores))


def _softmax(scores: list[float]) -> Any:
    highest = MISSING if _has_gap(scores) else max(scores)
    return _share(_each(_exp, _each(sub, scores, highest)))


_OPERATORS: dict[str, Callable[..., float]] = {"+": add, "-": sub, "*": mul, "/": _divide}
_FUNCTIONS: dict[str, Callable[..., float]] = {
    "-": neg,
    "abs": abs,
    "sqrt": lambda x: math.sqrt(x) if x >= 0 else MISSING,
    "exp": _exp,
    "log": lambda x: math.log(x) if x > 0 else MISSING,
    "sigmoid": _sigmoid,
    "tanh": lambda x: 2 * _sigmoid(2 * x if math.isfinite(2 * x) else MISSING) - 1,
    "min": lambda a, b: MISSING if _has_gap([a, b]) else min(a, b),
    "max": lambda a, b: MISSING if _has_gap([a, b]) else max(a, b),
    "coalesce": lambda a, b: b if math.isnan(a) else a,
}
_ACROSS_CLASSES = {"total": _total, "share": _share, "softmax": _softmax}
