"""A circuit as Python statements. A missing number is NaN, which arithmetic passes on."""

from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from rulekit.export.python.scope import Scope, Variable
from rulekit.export.python.spelling import WIDTH, bracketed, filled, literal
from rulekit.export.python.steps import StepWriter
from rulekit.language.examples import Examples, Method
from rulekit.language.values import Kind
from rulekit.passes.circuit import Circuit, Do, Node

_LONGEST_INLINE = 28  # so that a line can hold two, and a name
_HELPERS = {
    Do.SQRT: "_sqrt",
    Do.EXP: "_exp",
    Do.LOG: "_log",
    Do.MIN: "_least",
    Do.MAX: "_greatest",
    Do.COALESCE: "_coalesce",
    Do.HIGHEST: "_position_of_greatest",
    Do.EQUALS: "_equals",
}


class Binding(IntEnum):
    SUM = 0
    PRODUCT = 1
    SIGN = 2
    ATOM = 3


class Term(NamedTuple):
    """An expression. Sums and products keep an infinity or a NaN, so one guard serves a chain."""

    text: str
    binding: Binding = Binding.ATOM
    may_be_infinite: bool = False

    def within(self, binding: Binding) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


class Arithmetic:
    """Writes the first group of roots, and then any other as if only the first had been."""

    def __init__(self, scope: Scope, circuit: Circuit, roots: Sequence[int]) -> None:
        self.scope, self.circuit, self.steps = scope, circuit, StepWriter(scope)
        needed = circuit.needed_by(roots)
        self.uses = Counter([*roots, *(o for n in needed for o in circuit.nodes[n].operands)])
        self.lookups: dict[int, list[int]] = {}  # of each MATCH
        self.column: dict[int, int] = {}  # each LOOKUP's place among them
        for position in needed:
            if circuit.nodes[position].do is Do.LOOKUP:
                siblings = self.lookups.setdefault(circuit.nodes[position].operands[0], [])
                self.column[position] = len(siblings)
                siblings.append(position)
        self.titles = _titles(circuit)
        self.terms: dict[int, Term] = {}
        self.callees: dict[int, tuple[str, str]] = {}  # a step's variable and its function
        self._shared: dict[int, Term] | None = None
        self._spare: set[str] = set()  # variables that no test reads yet
        self._lines: list[str] = []
        self._depth = 1

    def write(self, roots: Sequence[int], depth: int = 1) -> tuple[list[str], list[str]]:
        """The statements that compute these nodes, and an expression for each."""
        self._compute(roots, depth)
        return self._lines, [self._finite(self.terms[root]).text for root in roots]

    def write_for_tests(self, roots: Sequence[int], subjects: Sequence[str]) -> list[str]:
        """The statements that put the steps among a block's subjects into variables."""
        self._compute(roots, 1)
        self._bind(subjects)
        return self._lines

    def _compute(self, roots: Sequence[int], depth: int) -> None:
        self.terms, self._lines, self._depth = dict(self._shared or {}), [], depth
        for position in self.circuit.needed_by(roots):
            if position not in self.terms:
                self.terms[position] = self._term(position, self.circuit.nodes[position])
        if self._shared is None:
            self._shared = self.terms

    def _bind(self, names: Sequence[str]) -> list[str]:
        """Give each step among these names a variable for tests; return all their variables."""
        variables = self.scope.variables
        for name in filter(self.circuit.named.__contains__, names):
            (position,) = self.circuit.named[name]
            term = self._finite(self.terms[position])
            if name not in variables:
                held = self.terms[position].text
                variable = held if held in self._spare else self.scope.names.new(name)
                self._spare.discard(variable)
                gap = self.circuit.nodes[position].may_be_missing
                variables[name] = Variable(variable, Kind.NUMBER, gap)
            if term.text != variables[name].name:
                self._say(f"{variables[name].name} = {term.text}")
            self.terms[position] = Term(variables[name].name)
        return [variables[name].name for name in names]

    def _term(self, position: int, node: Node) -> Term:
        operands = [self.terms[operand] for operand in node.operands]
        match node.do:
            case Do.CONSTANT:
                return Term(literal(node.detail), Binding.SIGN)
            case Do.LOOKUP if len(self.lookups[node.operands[0]]) == 1:
                return operands[0]
            case Do.LOOKUP:
                return Term(f"{operands[0].text}[{self.column[position]}]")
            case Do.COLUMN:
                return Term(f"{operands[0].text}[{node.detail}]", Binding.ATOM, node.may_overflow)
            case Do.MATCH | Do.COMPARE:
                return self._step(position, node)
            case Do.INPUT:
                term = self._input(node.detail)
            case Do.SUM:
                term = self._sum(position, node, operands)
            case Do.MULTIPLY | Do.DIVIDE:
                term = self._product(node, *operands)
            case Do.NEGATE:
                term = _negated(operands[0])
            case _:
                term = self._function(position, node, operands)
        is_brief = self.uses[position] == 1 and len(term.text) <= _LONGEST_INLINE
        if term.text.isidentifier() or (is_brief and position not in self.titles):
            return term
        name = self._variable(position)
        self._say(f"{name} = {term.text}")
        return Term(name, Binding.ATOM, term.may_be_infinite)

    def _input(self, name: str) -> Term:
        text, kind, may_be_missing = self.scope.variables[name]
        default = self.scope.program.subject(name).default
        if kind is Kind.BOOLEAN:
            text = self.scope.call("_zero_or_one", text)
        if may_be_missing and default is not None:
            text = self.scope.call("_coalesce", text, literal(default))
        return Term(text, Binding.ATOM, kind is Kind.NUMBER)

    def _sum(self, position: int, node: Node, operands: list[Term]) -> Term:
        loose = node.may_overflow or any(term.may_be_infinite for term in operands)
        rest = (term.within(Binding.PRODUCT) for term in operands[1:])
        parts = [operands[0].text, *(f"- {t[1:]}" if t[0] == "-" else f"+ {t}" for t in rest)]
        if sum(map(len, parts)) + len(parts) <= _LONGEST_INLINE:
            return Term(" ".join(parts), Binding.SUM, loose)
        # `x += a + b` would add a and b first, and one long expression is too deep to compile.
        name = self._variable(position)
        first, *others = filled(parts, WIDTH - 4 * self._depth - 2 * len(name) - 4)
        self._say(f"{name} = {first}", *(f"{name} = {name} {line}" for line in others))
        return Term(name, Binding.ATOM, loose)

    def _product(self, node: Node, left: Term, right: Term) -> Term:
        symbol = "*"
        if node.do is Do.DIVIDE:
            symbol, right = "/", self._finite(right)
        loose = node.may_overflow or left.may_be_infinite or right.may_be_infinite
        divisor = self.circuit.nodes[node.operands[1]]
        if symbol == "/" and divisor.low <= 0 <= divisor.high:
            return Term(self.scope.call("_divide", left.text, right.text), Binding.ATOM, loose)
        text = f"{left.within(Binding.PRODUCT)} {symbol} {right.within(Binding.SIGN)}"
        return Term(text, Binding.PRODUCT, loose)

    def _function(self, position: int, node: Node, operands: list[Term]) -> Term:
        arguments = [self._finite(term).text for term in operands]
        if node.do is Do.EQUALS:
            arguments.append(literal(node.detail))
        if node.do is Do.ABS or (node.do in (Do.MIN, Do.MAX) and not node.may_be_missing):
            function = node.do.name.lower()
        else:
            function = _HELPERS[node.do]
            self.scope.helpers.add(function)
        text = f"{function}({', '.join(arguments)})"
        if len(text) <= _LONGEST_INLINE:
            return Term(text)
        return self._assigned_call(self._variable(position), function, arguments)

    def _step(self, position: int, node: Node) -> Term:
        step = node.detail
        arguments = self._bind(step.subjects)
        if position not in self.callees:
            name = self._variable(position)
            if isinstance(step, Examples):
                self.callees[position] = name, self.steps.examples(step, name)
            else:
                columns = [self.circuit.nodes[lookup].detail for lookup in self.lookups[position]]
                self.callees[position] = name, self.steps.block(step, name, columns)
        if isinstance(step, Examples):
            parameter = step.parameter if step.method is Method.RADIAL else int(step.parameter)
            arguments = [literal(parameter), *map(self._compared, step.subjects)]
        return self._assigned_call(*self.callees[position], arguments)

    def _compared(self, subject: str) -> str:
        name, kind, may_be_missing = self.scope.variables[subject]
        default = self.scope.program.subject(subject).default
        if default is None or not may_be_missing:
            return name
        if kind in (Kind.TEXT, Kind.BOOLEAN):
            return f"{self.scope.value(kind, default)} if {name} is None else {name}"
        return self.scope.call("_coalesce", name, literal(default))

    def _assigned_call(self, name: str, function: str, arguments: Sequence[str]) -> Term:
        self._lines += bracketed(f"{name} = {function}(", arguments, ")", self._depth)
        return Term(name)

    def _finite(self, term: Term) -> Term:
        return Term(self.scope.call("_finite", term.text)) if term.may_be_infinite else term

    def _variable(self, position: int) -> str:
        name = self.scope.names.new(self.titles.get(position, "t"))
        self._spare.add(name)
        return name

    def _say(self, *statements: str) -> None:
        self._lines += ["    " * self._depth + statement for statement in statements]


def _negated(term: Term) -> Term:
    text = term.within(Binding.PRODUCT)
    binding = Binding.PRODUCT if term.binding is Binding.PRODUCT else Binding.SIGN
    return Term(text[1:] if text[0] == "-" else f"-{text}", binding, term.may_be_infinite)


def _titles(circuit: Circuit) -> dict[int, str]:
    """What the file calls a node, for the name of its variable."""
    steps = enumerate(circuit.nodes)
    titles = {p: node.detail.name for p, node in steps if node.do in (Do.MATCH, Do.COMPARE)}
    for name, positions in circuit.named.items():
        for c, position in enumerate(positions):
            if circuit.nodes[position].do is not Do.INPUT:
                titles.setdefault(position, name if len(positions) == 1 else f"{name[:18]} {c}")
    return titles
