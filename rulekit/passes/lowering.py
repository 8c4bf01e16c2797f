"""Work out once what a program means, for every back end but the reference interpreter.

`lower` gives its arithmetic and its answer as a Circuit: the same operations in the same order.
Each block in it is a `LoweredBlock`.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rulekit.errors import SettingError, suggestion
from rulekit.language import expressions
from rulekit.language.block import Block
from rulekit.language.examples import Examples
from rulekit.language.expressions import Call, Chain, Expression, Name, Number, PerClass, Pick
from rulekit.language.program import Input, Let, Program, Step
from rulekit.language.rules import Yields
from rulekit.passes.blocks import LoweredBlock
from rulekit.passes.circuit import AnswerNodes, Circuit, Do, Node, node_with_bounds
from rulekit.wording import as_list, listed, quoted

Nodes = tuple[int, ...]  # one node for a number, or one for each class

# Their bounds are exact, so equal bounds are the value.
_FOLDED = {Do.SUM, Do.MULTIPLY, Do.DIVIDE, Do.NEGATE, Do.ABS, Do.MIN, Do.MAX, Do.COALESCE}


def lower(program: Program, emit: Iterable[str] = ()) -> Circuit:
    """`emit` names values of the file that are wanted beside the answer."""
    return Builder(program, emit).circuit


def inputs_for(program: Program, emit: Iterable[str] = ()) -> tuple[Input, ...]:
    """The inputs that the answer and these named values need. Refuses any other name."""
    if not (emit := as_list(emit)):
        return program.used_inputs
    numbers = [s.name or "" for s in program.all_steps if s.name not in program.score_steps]
    for name in emit:
        if name in program.score_steps:
            raise SettingError(
                f"{quoted(name)} has a number for each class; to emit one, give it a name of its "
                f"own in the file, as in `let x = {name}[CLASS]`"
            )
        if name not in numbers:
            choices = f"; it has {listed(map(quoted, numbers))}" if numbers else ""
            near = suggestion(name, numbers) or choices
            raise SettingError(f"the file has no named number or text {quoted(name)}{near}")
    needed = program.needed | program.needed_by(emit)
    return tuple(item for item in program.inputs if item.name in needed)


class Builder:
    """Makes a program's circuit. More nodes may be added to it afterwards."""

    def __init__(self, program: Program, emit: Iterable[str] = ()) -> None:
        self.program = program
        self.n_classes = program.output.n_classes
        self.nodes: list[Node] = []
        self.named: dict[str, Nodes] = {}  # the steps before the result
        self._in_scope = self.named  # and then also what follows it
        # For a result of softmax, share or vote: the scores that it is made from, and its class.
        self.links: dict[int, tuple[Nodes, int]] = {}
        self.existing: dict[tuple[Do, Nodes, Hashable], int] = {}
        self._constants: dict[float, int] = {}
        self.matches: dict[Block, int] = {}
        self.real_values: dict[int, str] = {}  # the nodes of inputs less their special codes
        self.filled: dict[int, int] = {}  # for a block that may give missing: its numbers alone
        emit = as_list(emit)
        inputs, last, guard = inputs_for(program, emit), program.result, program.guard
        for step in program.steps:
            self.named[step.name or ""] = self.step(step)
        abstains = self.lookups(guard, guard.values)[0] if guard else None
        if isinstance(last, Block):
            outcome = self.match(last)
            scores: Nodes = (outcome,)
            best = prediction = self.lookup(outcome, last.values[:, 0])
            shares = self.block_probabilities(last)
        else:
            scores = self.expression(last.scores)
            shares = self.expression(last.probabilities) if last.probabilities else ()
            best = self.add(Do.HIGHEST, *scores) if self.n_classes else scores[0]
            prediction = self.or_else(best, last.fallback)
            outcome = self.gap(best)
        probabilities = self.or_certain(shares, prediction, best)
        answer = AnswerNodes(abstains, outcome, prediction, probabilities)
        named = self._with_later_steps(answer) if program.later_steps else self.named
        emitted = {name: named[name][0] for name in emit}
        matches = {block.name: at for block, at in self.matches.items() if block.name is not None}
        self.circuit = Circuit(self.nodes, inputs, answer, emitted, named, scores, shares, matches)

    def _with_later_steps(self, answer: AnswerNodes) -> dict[str, Nodes]:
        """The outputs of a decision table are blocks of one shape, which are matched only once."""
        program = self.program
        scope = self._in_scope = dict(self.named)
        scope[expressions.PROBABILITY] = answer.probabilities
        if program.label_name is not None:
            scope[program.label_name] = (answer.prediction,)
        first = {program.block.shape: program.block} if program.block else {}
        for step in program.later_steps:
            if isinstance(step, Block):
                self.matches[step] = self.match(first.setdefault(step.shape, step))
            scope[step.name or ""] = self.step(step)
        return {name: nodes for name, nodes in scope.items() if name != expressions.PROBABILITY}

    def block_probabilities(self, block: Block) -> Nodes:
        if not self.n_classes:
            return ()
        shares = self.step(block) if block.score is None else self.named[block.score]
        if len(shares) == self.n_classes:
            return shares
        other = self.signed_sum("-", (self.constant(1), shares[0]))
        return (other, shares[0]) if self.program.event else (shares[0], other)

    def or_certain(self, shares: Nodes, label: int, best: int) -> Nodes:
        """The shares, or certainty of the label where one of them or `best` is missing."""
        if not shares:
            return self.one_hot(label)
        doubt = self.gap(best, *shares)
        if self.nodes[doubt].do is Do.CONSTANT:
            return shares
        pairs = zip(self.one_hot(label), shares)
        chosen = tuple(self.add(Do.CHOOSE, doubt, certain, share) for certain, share in pairs)
        for position in chosen:
            self.nodes[position] = self.nodes[position]._replace(may_be_missing=False)
        return chosen

    def or_else(self, position: int, fallback: float = 0) -> int:
        if not self.nodes[position].may_be_missing:
            return position
        return self.add(Do.COALESCE, position, self.constant(fallback))

    def choice(self, flag: int, if_one: int, if_zero: int) -> int:
        if self.nodes[flag].do is Do.CONSTANT:
            return if_one if self.nodes[flag].detail else if_zero
        return self.add(Do.CHOOSE, flag, if_one, if_zero)

    def linked(self, results: Nodes, scores: Nodes) -> Nodes:
        self.links |= {result: (scores, c) for c, result in enumerate(results)}
        return results

    def gap(self, *operands: int) -> int:
        doubtful = [node for node in dict.fromkeys(operands) if self.nodes[node].may_be_missing]
        return self.add(Do.GAP, *doubtful) if doubtful else self.constant(0)

    def one_hot(self, label: int) -> Nodes:
        return tuple(self.equals(label, c) for c in range(self.n_classes))

    def equals(self, position: int, number: float) -> int:
        return self.add(Do.EQUALS, position, detail=float(number))

    def add(self, do: Do, *operands: int, detail: Hashable | np.ndarray = None) -> int:
        """The node that does this, made if there is none yet."""
        key = do, operands, detail.tobytes() if isinstance(detail, np.ndarray) else detail
        if (position := self.existing.get(key)) is None:
            node = node_with_bounds(do, operands, detail, self.nodes)
            if node.low == node.high and do in _FOLDED and not node.may_be_missing:
                position = self.constant(node.low)
            else:
                position = len(self.nodes)
                self.nodes.append(node)
            self.existing[key] = position
        return position

    def constant(self, value: float) -> int:
        if (position := self._constants.get(value)) is None:
            position = self._constants[value] = len(self.nodes)
            self.nodes.append(node_with_bounds(Do.CONSTANT, (), float(value), self.nodes))
        return position

    def match(self, block: Block) -> int:
        if block not in self.matches:
            # No back end meets NaN: `with_gaps` has what such a block gives.
            source = block
            if block.has_gaps:
                numbers = np.arange(block.n_outcomes, dtype=float)[:, None]
                source = replace(block, values=numbers, words=())
            self.matches[block] = self.over_subjects(Do.MATCH, LoweredBlock(self.program, source))
        return self.matches[block]

    def over_subjects(self, do: Do, step: LoweredBlock | Examples) -> int:
        operands = (self._in_scope[name][0] for name in step.subjects if name in self._in_scope)
        return self.add(do, *operands, detail=step)

    def lookup(self, match: int, table: np.ndarray) -> int:
        if len(table) == 1 or table.min() == table.max():
            return self.constant(table[0])
        return self.add(Do.LOOKUP, match, detail=np.ascontiguousarray(table, np.float64))

    def lookups(self, block: Block, table: np.ndarray) -> Nodes:
        match = self.match(block)
        return tuple(self.lookup(match, column) for column in table.T)

    def with_gaps(self, block: Block) -> int:
        """The value of a block whose rules may give missing: a number over 1, or over 0."""
        values, is_given = block.values[:, 0], ~np.isnan(block.values[:, 0])
        filled = np.where(is_given, values, values[is_given][0] if is_given.any() else 0.0)
        position = self.add(Do.DIVIDE, *self.lookups(block, np.column_stack([filled, is_given])))
        if filled.min() < filled.max():
            self.filled[position] = self.nodes[position].operands[0]
            low, high = float(filled.min()), float(filled.max())
            self.nodes[position] = self.nodes[position]._replace(low=low, high=high)
        return position

    def step(self, step: Step) -> Nodes:
        if isinstance(step, Let):
            return self.expression(step.expression)
        if isinstance(step, Block) and step.has_gaps:
            return (self.with_gaps(step),)
        if isinstance(step, Block) and step.yields is Yields.LABEL:
            return self.lookups(step, step.probabilities(self.n_classes))
        if isinstance(step, Block):
            return self.lookups(step, step.values)
        value = self.over_subjects(Do.COMPARE, step)
        width = 1 if step.yields is Yields.NUMBER else self.n_classes
        return tuple(self.add(Do.COLUMN, value, detail=column) for column in range(width))

    def expression(self, expression: Expression) -> Nodes:
        match expression:
            case Number():
                return (self.constant(expression.value),)
            case Name():
                return self._in_scope.get(expression.name) or (self.input(expression.name),)
            case Chain(operators, operands):
                join = self.signed_sum if operators[0] in "+-" else self.product
                return _each(partial(join, operators), map(self.expression, operands))
            case PerClass(operands):
                return tuple(self.expression(operand)[0] for operand in operands)
            case Pick(operand, label):
                return (self.expression(operand)[label],)
            case Call("vote", (operand,)):
                return self.vote(operand)
            case Call("total", (operand,)):
                return (self.sum(*self.expression(operand)),)
            case Call("share" | "softmax" as function, (operand,)):
                scores = self.expression(operand)
                parts = self.powers(scores) if function == "softmax" else scores
                total = self.sum(*parts)
                return self.linked(tuple(self.add(Do.DIVIDE, p, total) for p in parts), scores)
            case Call(function, operands):
                return _each(partial(self.call, function), map(self.expression, operands))

    def input(self, name: str) -> int:
        """An input in arithmetic. A special code is divided by 0, so missing, and all else by 1."""
        x = self.add(Do.INPUT, detail=name)
        if codes := [code for code in self.program.subject(name).special if np.isfinite(code)]:
            matches = [self.equals(x, code) for code in codes]
            is_real = self.signed_sum("-" * len(codes), (self.constant(1), *matches))
            x = self.add(Do.DIVIDE, x, is_real)
            self.real_values[x] = name
        return x

    def call(self, function: str, operands: Nodes) -> int:
        if function == "sigmoid":
            return self.sigmoid(*operands)
        if function == "tanh":
            two = self.constant(2)
            return self.less(self.times(two, self.sigmoid(self.times(two, *operands))), 1)
        return self.add(Do.NEGATE if function == "-" else Do[function.upper()], *operands)

    def sum(self, *terms: int) -> int:
        if (zero := self.constant(0)) in terms:
            terms = tuple(term for term in terms if term != zero) or (zero,)
        return terms[0] if len(terms) == 1 else self.add(Do.SUM, *terms)

    def less(self, position: int, number: float) -> int:
        return self.sum(position, self.constant(-number))

    def signed_sum(self, signs: str, terms: Sequence[int]) -> int:
        rest = [t if sign == "+" else self.add(Do.NEGATE, t) for sign, t in zip(signs, terms[1:])]
        return self.sum(terms[0], *rest)

    def product(self, operators: str, factors: Sequence[int]) -> int:
        result = factors[0]
        for sign, factor in zip(operators, factors[1:]):
            result = (
                self.times(result, factor) if sign == "*" else self.add(Do.DIVIDE, result, factor)
            )
        return result

    def times(self, left: int, right: int) -> int:
        """A product, with a constant factor first, or worked into a block's outcomes."""
        if self.nodes[right].do is Do.CONSTANT:
            left, right = right, left
        factor, other = self.nodes[left], self.nodes[right]
        if factor.do is Do.CONSTANT and factor.detail == 1:
            return right
        product = self.add(Do.MULTIPLY, left, right)
        is_foldable = factor.do is Do.CONSTANT and other.do is Do.LOOKUP
        if is_foldable and not self.nodes[product].may_overflow:
            return self.lookup(other.operands[0], factor.detail * other.detail)
        return product

    def scaled(self, factor: float, position: int) -> int:
        if factor == -1:
            return self.add(Do.NEGATE, position)
        return self.times(self.constant(factor), position)

    def powers(self, scores: Nodes) -> Nodes:
        """What softmax shares out."""
        highest = self.add(Do.MAX, *scores) if len(scores) > 1 else scores[0]
        return tuple(self.add(Do.EXP, self.signed_sum("-", (s, highest))) for s in scores)

    def sigmoid(self, x: int) -> int:
        exponent = self.add(Do.MIN, self.add(Do.NEGATE, x), self.constant(expressions.EXP_HIGHEST))
        one = self.constant(1)
        return self.add(Do.DIVIDE, one, self.sum(one, self.add(Do.EXP, exponent)))

    def vote(self, operand: Expression) -> Nodes:
        voter = self.program.named[operand.name] if isinstance(operand, Name) else None
        if isinstance(voter, Block) and voter.yields is Yields.LABEL:
            return self.lookups(voter, voter.values == np.arange(self.n_classes))
        scores = self.expression(operand)
        return self.linked(self.one_hot(self.add(Do.HIGHEST, *scores)), scores)


def _each(function: Callable[[Nodes], int], operands: Iterable[Nodes]) -> Nodes:
    """Work class by class. A number goes with every class."""
    width = max(map(len, parts := list(operands)))
    return tuple(map(function, zip(*[part * width if len(part) == 1 else part for part in parts])))
