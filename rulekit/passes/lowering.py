"""Turn a program into its Circuit. Exact: the same operations happen in the same order."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from rulekit.language.block import Block
from rulekit.language.examples import Examples
from rulekit.language.expressions import (
    EXP_HIGHEST,
    Call,
    Chain,
    Expression,
    Name,
    Number,
    PerClass,
    Pick,
)
from rulekit.language.program import Let, Program, Step
from rulekit.language.rules import Yields
from rulekit.passes.circuit import Circuit, Do, Node, node_with_bounds

Nodes = tuple[int, ...]  # one node for a number, or one for each class

_DIRECT = {
    "-": Do.NEGATE,
    "abs": Do.ABS,
    "sqrt": Do.SQRT,
    "exp": Do.EXP,
    "log": Do.LOG,
    "min": Do.MIN,
    "max": Do.MAX,
    "coalesce": Do.COALESCE,
}
# Their bounds are exact, so equal bounds are the value.
_FOLDED = {Do.SUM, Do.MULTIPLY, Do.DIVIDE, Do.NEGATE, Do.ABS, Do.MIN, Do.MAX, Do.COALESCE}


def lower(program: Program) -> Circuit:
    return _Builder(program).circuit()


def lower_with_answers(program: Program) -> tuple[Circuit, int, Nodes]:
    """The circuit, with nodes for the prediction and the probabilities, before any fallback."""
    builder, last = _Builder(program), program.result
    circuit = builder.circuit()
    if isinstance(last, Block):
        shares = builder.step(last) if builder.n_classes else ()
        return circuit, builder.lookups(last, last.values)[0], shares
    prediction = (
        builder.add(Do.HIGHEST, *circuit.result) if builder.n_classes else circuit.result[0]
    )
    return circuit, prediction, circuit.probabilities


class _Builder:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.n_classes = program.output.n_classes
        self.nodes: list[Node] = []
        self.named: dict[str, Nodes] = {}
        self.existing: dict[tuple[Any, ...], int] = {}

    def circuit(self) -> Circuit:
        for step in self.program.steps:
            self.named[step.name or ""] = self.step(step)
        last = self.program.result
        if isinstance(last, Block):
            return Circuit(self.nodes, self.named, (self.over_subjects(Do.MATCH, last),), ())
        scores = self.expression(last.scores)
        shares = self.expression(last.probabilities) if last.probabilities else ()
        return Circuit(self.nodes, self.named, scores, shares)

    def add(self, do: Do, *operands: int, detail: Any = None) -> int:
        """The node that does this, made if there is none yet."""
        key = do, operands, detail.tobytes() if isinstance(detail, np.ndarray) else detail
        if key not in self.existing:
            node = node_with_bounds(do, operands, detail, self.nodes)
            if do in _FOLDED and node.low == node.high and not node.may_be_missing:
                return self.constant(node.low)
            self.existing[key] = len(self.nodes)
            self.nodes.append(node)
        return self.existing[key]

    def constant(self, value: float) -> int:
        return self.add(Do.CONSTANT, detail=float(value))

    def over_subjects(self, do: Do, step: Block | Examples) -> int:
        operands = (self.named[name][0] for name in step.subjects if name in self.named)
        return self.add(do, *operands, detail=step)

    def lookup(self, match: int, table: np.ndarray) -> int:
        if table.min() == table.max():
            return self.constant(table[0])
        return self.add(Do.LOOKUP, match, detail=np.ascontiguousarray(table, np.float64))

    def lookups(self, block: Block, table: np.ndarray) -> Nodes:
        match = self.over_subjects(Do.MATCH, block)
        return tuple(self.lookup(match, column) for column in table.T)

    def step(self, step: Step) -> Nodes:
        if isinstance(step, Let):
            return self.expression(step.expression)
        if isinstance(step, Block):
            is_label = step.yields is Yields.LABEL
            return self.lookups(
                step, step.probabilities(self.n_classes) if is_label else step.values
            )
        value = self.over_subjects(Do.COMPARE, step)
        width = 1 if step.yields is Yields.NUMBER else self.n_classes
        return tuple(self.add(Do.COLUMN, value, detail=column) for column in range(width))

    def expression(self, expression: Expression) -> Nodes:
        match expression:
            case Number(value):
                return (self.constant(value),)
            case Name(name):
                return self.named.get(name) or (self.add(Do.INPUT, detail=name),)
            case Chain(operators, operands):
                join = self.signed_sum if operators[0] in "+-" else self.product
                parts = [self.expression(operand) for operand in operands]
                return _each(lambda *nodes: join(operators, nodes), parts)
            case PerClass(operands):
                return tuple(self.expression(operand)[0] for operand in operands)
            case Pick(operand, label):
                return (self.expression(operand)[label],)
            case Call("vote", (operand,)):
                return self.vote(operand)
            case Call(function, operands):
                return self.call(function, [self.expression(operand) for operand in operands])

    def call(self, function: str, parts: list[Nodes]) -> Nodes:
        match function:
            case "total":
                return (self.sum(*parts[0]),)
            case "share":
                return self.share(parts[0])
            case "softmax":
                scores = parts[0]
                highest = self.add(Do.MAX, *scores) if len(scores) > 1 else scores[0]
                below = (self.signed_sum("-", (score, highest)) for score in scores)
                return self.share([self.add(Do.EXP, node) for node in below])
            case "sigmoid":
                return _each(self.sigmoid, parts)
            case "tanh":
                return _each(self.tanh, parts)
        return _each(lambda *nodes: self.add(_DIRECT[function], *nodes), parts)

    def sum(self, *terms: int) -> int:
        zero = self.constant(0)
        terms = tuple(term for term in terms if term != zero) or (zero,)
        return terms[0] if len(terms) == 1 else self.add(Do.SUM, *terms)

    def signed_sum(self, signs: str, terms: Sequence[int]) -> int:
        rest = (t if sign == "+" else self.add(Do.NEGATE, t) for sign, t in zip(signs, terms[1:]))
        return self.sum(terms[0], *rest)

    def product(self, operators: str, factors: Sequence[int]) -> int:
        def apply(left: int, step: tuple[str, int]) -> int:
            return (
                self.times(left, step[1]) if step[0] == "*" else self.add(Do.DIVIDE, left, step[1])
            )

        return reduce(apply, zip(operators, factors[1:]), factors[0])

    def times(self, left: int, right: int) -> int:
        """A product, with a constant factor first, or worked into a block's outcomes."""
        if self.nodes[right].do is Do.CONSTANT:
            left, right = right, left
        factor, other = self.nodes[left], self.nodes[right]
        if factor.do is Do.CONSTANT and factor.detail == 1:
            return right
        product = self.add(Do.MULTIPLY, left, right)
        if (factor.do, other.do) == (Do.CONSTANT, Do.LOOKUP) and not self.nodes[
            product
        ].may_overflow:
            return self.lookup(other.operands[0], factor.detail * other.detail)
        return product

    def share(self, scores: Sequence[int]) -> Nodes:
        total = self.sum(*scores)
        return tuple(self.add(Do.DIVIDE, score, total) for score in scores)

    def sigmoid(self, x: int) -> int:
        exponent = self.add(Do.MIN, self.add(Do.NEGATE, x), self.constant(EXP_HIGHEST))
        one = self.constant(1)
        return self.add(Do.DIVIDE, one, self.sum(one, self.add(Do.EXP, exponent)))

    def tanh(self, x: int) -> int:
        two = self.constant(2)
        return self.sum(self.times(two, self.sigmoid(self.times(two, x))), self.constant(-1))

    def vote(self, operand: Expression) -> Nodes:
        voter = self.program.named[operand.name] if isinstance(operand, Name) else None
        if isinstance(voter, Block) and voter.yields is Yields.LABEL:
            return self.lookups(voter, voter.values == np.arange(self.n_classes))
        winner = self.add(Do.HIGHEST, *self.expression(operand))
        return tuple(self.add(Do.EQUALS, winner, detail=float(c)) for c in range(self.n_classes))


def _each(function: Callable[..., int], parts: list[Nodes]) -> Nodes:
    width = max(map(len, parts))
    return tuple(map(function, *(part * width if len(part) == 1 else part for part in parts)))
