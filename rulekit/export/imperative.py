"""Lower a circuit to statements: variables, arithmetic in order, and a function for each block."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np
from jinja2 import pass_context

from rulekit.export.branches import Case, Cases, cases_of, with_selects
from rulekit.export.printer import WIDTH, Printer, indented
from rulekit.export.statements import (
    Assign,
    Function,
    If,
    Precedence,
    Return,
    Statement,
    Term,
    Type,
    Variable,
)
from rulekit.language.block import Block
from rulekit.language.program import Input, Program
from rulekit.language.rules import Yields, constants_of
from rulekit.language.values import Kind
from rulekit.passes.blocks import SHORT_LIST, LoweredBlock
from rulekit.passes.circuit import Circuit, Do, Node
from rulekit.wording import filled

_LONGEST_TERM = 42
_HUGE = 1e15

Computed = tuple[list[Statement], list[str]]

# A target defines a function, or has one already, for each operation: most have its name. Each
# gives NaN where its node is missing. There are also "finite" (x, or NaN for an infinity), "divide"
# (NaN for a divisor of 0), and "min" and "max" of numbers that are never missing.
FUNCTIONS = {do: do.name.lower() for do in Do}
FUNCTIONS |= {Do.MIN: "least", Do.MAX: "greatest", Do.HIGHEST: "position_of_greatest"}
_FILTERS: dict[str, Callable[..., str]] = {
    "body": pass_context(lambda context, *given: context["printer"].body(*given)),
    "listed": pass_context(lambda context, *given: context["printer"].array(*given)),
    "text": pass_context(lambda context, text: context["printer"].text(text)),
    "hex": hex,
}


class Procedure(ABC):
    """The function that decides a row, and those that it calls.

    A subclass fills `body`, to suit its templates. `roots` are all that it will ask of `compute`.
    """

    def __init__(self, printer: Printer, roots: Sequence[int]) -> None:
        self.printer, self.request = printer, printer.request
        self.program, self.circuit = self.request.program, self.request.circuit
        self.body: list[Statement] = []
        self.functions: list[Function] = []
        defaulted = _defaulted_inputs(self.program, self.circuit)
        self.variables = {
            item.name: Variable(self._new_name(item.name), item.kind, item.name not in defaulted)
            for item in self.circuit.inputs
        }
        nodes, needed = self.circuit.nodes, self.circuit.needed_by(roots)
        self._uses = Counter([*roots, *(operand for p in needed for operand in nodes[p].operands)])
        # For each MATCH, the nodes that its block gives: itself if it is a root, and its lookups.
        self._columns = {p: {p: 0} for p in roots if nodes[p].do is Do.MATCH}
        for position in needed:
            if nodes[position].do is Do.LOOKUP:
                columns = self._columns.setdefault(nodes[position].operands[0], {})
                columns[position] = len(columns)
        self._titles = _titles(self.circuit)
        self._not_only_added = set(roots)
        for position in reversed(needed):
            is_sign = nodes[position].do is Do.NEGATE and position not in self._not_only_added
            if nodes[position].do is not Do.SUM and not is_sign:
                self._not_only_added.update(nodes[position].operands)
        self._terms: dict[int, Term] = {}
        self._calls: dict[int, Assign] = {}  # of each step's function, less the arguments
        self._condition = cache(printer.condition)  # the blocks of an ensemble repeat their tests
        self._statements: list[Statement] = []

    @abstractmethod
    def _returning(self, match: int, table: np.ndarray) -> tuple[Type, list[str]]:
        """What a block's function returns for each outcome, if several numbers are wanted."""

    @abstractmethod
    def _entry(self, match: int, position: int) -> str:
        """One of those numbers."""

    @abstractmethod
    def _size(self, names: Sequence[str]) -> Term:
        """A number that is NaN if any of these variables is, and else at least as large as each."""

    def render(self, template: str, **more: object) -> str:
        own = {"model": self, "printer": self.printer, "helpers": self.printer.helpers}
        return self.request.render(template, _FILTERS, **own, **more)

    def compute(self, roots: Sequence[int], is_branch: bool = False) -> Computed:
        """The statements that these nodes still need, and an expression for each node.

        The statements of a branch are not run on every row, so later ones do not rely on them.
        """
        known, self._statements = dict(self._terms), []
        for position in self.circuit.needed_by(roots):
            if position not in self._terms:
                self._terms[position] = self._term(position, self.circuit.nodes[position])
        terms = (self._column(p, p) if p in self._columns else self._terms[p] for p in roots)
        texts = [self._finite(term).text for term in terms]
        self._terms = known if is_branch else self._terms
        return self._statements, texts

    def abstaining(self, answer: str) -> list[Statement]:
        """The statements that return this answer for a row on which the program abstains."""
        guard, printer = self.program.guard, self.printer
        if guard is None:
            return []
        bound = _ordinary_bound(self.program, guard)
        statements, (flag,) = self.compute(self.request.guard, is_branch=bool(bound))
        statements.append(If([f"{flag} {printer.UNEQUAL} {printer.number(0.0)}"], [Return(answer)]))
        if not bound:
            return statements
        # One size costs less than several comparisons for each input.
        self._statements = []
        size = self._size([self.variables[subject].name for subject in guard.subjects])
        is_unusual = printer.NEGATION.format(f"{size.text} < {printer.number(bound)}")
        return [*self._statements, If([is_unusual], statements)]

    def branching(
        self, cases: Cases, returns: Sequence[Return], tested: frozenset[str] = frozenset()
    ) -> list[Statement]:
        """`returns` has one for each outcome. `tested` are the subjects that this path has met."""
        statements: list[Statement] = []
        n_jumps = len(cases.cases) - cases.n_selected
        for tests, body, negated in cases.cases[:n_jumps]:
            texts = []
            for test in tests:
                if test.subject not in tested:
                    statements += self._before_first_test([test.subject])
                    tested |= {test.subject}
                term = self._condition(test, self.variables[test.subject])
                texts.append(term.within(Precedence.AND) if len(tests) > 1 else term.text)
            statements.append(If(texts, self.branching(body, returns, tested), negated))
        statements.append(self._selecting(cases.cases[n_jumps:], cases.otherwise, returns))
        return statements

    def _selecting(self, cases: list[Case], otherwise: int, returns: Sequence[Return]) -> Return:
        """The cases as nested calls of `either`, with a line for each outcome."""
        result = returns[otherwise]
        for (test,), body, _ in reversed(cases):
            condition = self._condition(test, self.variables[test.subject]).text
            text, comment = self._selecting(body.cases, body.otherwise, returns)
            sides = f"{text},{comment and f' // {comment}'}\n{result.text}"
            call = f"{self.printer.function('either')}({condition},"
            result = Return(f"{call}\n{indented(sides, self.printer.INDENT)})", result.comment)
        return result

    def with_default(self, subject: str) -> str:
        variable, default = self.variables[subject], self.program.subject(subject).default
        if default is None:
            return variable.name
        new = self.printer.value(variable.kind, default)
        return self.printer.replacing(variable, self.printer.is_missing(variable), new)

    def _before_first_test(self, subjects: Iterable[str]) -> list[Statement]:
        return []

    def _bind(self, subjects: Sequence[str]) -> None:
        """Put each step among these subjects into a variable of its own."""
        for name in filter(self.circuit.named.__contains__, subjects):
            (position,) = self.circuit.named[name]
            node, term = self.circuit.nodes[position], self._finite(self._terms[position])
            others = (own for own in subjects if own != name and own in self.variables)
            is_shared = any(self.variables[own].name == term.text for own in others)
            if not term.is_variable or is_shared or node.do is Do.INPUT:
                term = self._assigned(Assign(self._new_name(name), term.text))
            self._terms[position] = term
            self.variables[name] = Variable(term.text, Kind.NUMBER, node.may_be_missing)

    def _column(self, match: int, position: int) -> Term:
        is_alone = len(self._columns[match]) == 1
        return self._terms[match] if is_alone else Term(self._entry(match, position))

    def _term(self, position: int, node: Node) -> Term:
        operands = [self._terms[operand] for operand in node.operands]
        match node.do:
            case Do.CONSTANT:
                return Term(self.printer.number(node.detail), Precedence.SIGN)
            case Do.LOOKUP:
                return self._column(node.operands[0], position)
            case Do.COLUMN:
                return Term(f"{operands[0].text}[{node.detail}]", may_be_infinite=node.may_overflow)
            case Do.MATCH | Do.COMPARE:
                return self._step(position, node)
            case Do.INPUT:
                term = self._input(node.detail)
            case Do.SUM:
                term = self._sum(position, node, operands)
            case Do.MULTIPLY | Do.DIVIDE:
                term = self.printer.rounded(self._product(node, *operands))
            case Do.NEGATE:
                term = operands[0].negated()
            case _:
                term = self._function(position, node, [self._finite(o).text for o in operands])
        is_cheap = node.do in (Do.MULTIPLY, Do.NEGATE) and "(" not in term.text
        may_repeat = is_cheap and position not in self._not_only_added
        is_brief = (self._uses[position] == 1 or may_repeat) and self._fits(position, term.text)
        if term.is_variable or (is_brief and position not in self._titles):
            return term
        assigned = self._assigned(Assign(self._name_of(position), term.text))
        return assigned._replace(may_be_infinite=term.may_be_infinite)

    def _fits(self, position: int, text: str) -> bool:
        """A sum is wrapped term by term, so its terms may be longer. Many variables are slow."""
        is_term = position not in self._not_only_added
        return len(text) <= max(self.printer.LONGEST_INLINE, _LONGEST_TERM if is_term else 0)

    def _input(self, name: str) -> Term:
        variable, default = self.variables[name], self.program.subject(name).default
        is_flag = self.printer.type_of(variable) == "boolean"
        text = self.printer.call("zero_or_one", variable.name) if is_flag else variable.name
        if variable.may_be_missing and default is not None:
            text = self.printer.call("coalesce", text, self.printer.number(float(default)))
        return Term(text, Precedence.ATOM, variable.kind is Kind.NUMBER, text == variable.name)

    def _sum(self, position: int, node: Node, operands: list[Term]) -> Term:
        loose = node.may_overflow or any(term.may_be_infinite for term in operands)
        rest = (term.within(Precedence.PRODUCT) for term in operands[1:])
        parts = [operands[0].text, *(f"- {t[1:]}" if t[0] == "-" else f"+ {t}" for t in rest)]
        if sum(map(len, parts)) + len(parts) <= self.printer.LONGEST_INLINE:
            return Term(" ".join(parts), Precedence.SUM, loose)
        return self._added_up(self._name_of(position), parts)._replace(may_be_infinite=loose)

    def _added_up(self, name: str, parts: Sequence[str]) -> Term:
        # `x += a + b` would add a and b first, and one long expression is too deep to compile.
        first, *others = filled(parts, WIDTH - 2 * len(name) - 12)
        total = self._assigned(Assign(name, first))
        self._statements += (Assign(name, f"{name} {line}", type=None) for line in others)
        return total

    def _product(self, node: Node, left: Term, right: Term) -> Term:
        symbol, right = ("/", self._finite(right)) if node.do is Do.DIVIDE else ("*", right)
        loose = node.may_overflow or left.may_be_infinite or right.may_be_infinite
        divisor = self.circuit.nodes[node.operands[1]]
        if symbol == "/" and divisor.low <= 0 <= divisor.high:
            return Term(self.printer.call("divide", left.text, right.text), Precedence.ATOM, loose)
        text = f"{left.within(Precedence.PRODUCT)} {symbol} {right.within(Precedence.SIGN)}"
        return Term(text, Precedence.PRODUCT, loose)

    def _function(self, position: int, node: Node, arguments: list[str]) -> Term:
        if node.do is Do.EQUALS:
            arguments.append(self.printer.number(node.detail))
        is_plain = node.do in (Do.MIN, Do.MAX) and not node.may_be_missing
        function = node.do.name.lower() if is_plain else FUNCTIONS[node.do]
        if self._fits(position, text := self.printer.call(function, *arguments)):
            return Term(text)
        name = self._name_of(position)
        return self._assigned(Assign(name, self.printer.function(function), arguments))

    def _step(self, position: int, node: Node) -> Term:
        """Call the function of a block or of a table of examples, which is defined only once."""
        step, is_block = node.detail, node.do is Do.MATCH
        self._bind(step.subjects)
        if position not in self._calls:
            name = self._name_of(position)
            if is_block:
                self._calls[position] = self._define_block(position, step, name)
            else:
                self._calls[position] = Assign(name, self.printer.define_examples(step, name))
        own = [self.variables[s].name if is_block else self.with_default(s) for s in step.subjects]
        return self._assigned(self._calls[position]._replace(arguments=own))

    def _define_block(self, match: int, block: LoweredBlock, variable: str) -> Assign:
        printer, table = self.printer, self._outcome_table(match)
        type: Type = "number"
        if table.shape[1] == 1:
            returned = list(map(printer.number, table[:, 0].tolist()))
        else:
            type, returned = self._returning(match, table)
        returns = list(map(Return, returned, self._comments(block.source, type)))
        tested = {test.subject for tests in block.conditions for test in tests}
        body = printer.discarding(self.variables[s].name for s in block.subjects if s not in tested)
        cases, counts = cases_of(block), block.source.counts.sum(axis=1)
        if printer.SELECTS and type == "integer" and not block.source.is_flat:
            cases = with_selects(cases, (counts if counts.any() else counts + 1).tolist())
        body += self.branching(cases, returns, frozenset(block.subjects))
        name = printer.PRIVATE + printer.names.new(self._titles[match], "rules_")
        parameters = [printer.parameter(self.variables[subject]) for subject in block.subjects]
        self.functions.append(Function(name, parameters, type, body))
        return Assign(variable, name, type=type)

    def _comments(self, block: Block, returned: Type) -> list[str]:
        """Each outcome as the file has it, where what is returned does not show that."""
        printer, classes = self.printer, self.program.output.classes
        is_result = block is self.program.result
        if classes and block.yields is Yields.LABEL:
            written = [printer.literal(classes[label]) for label in block.labels]
        elif block.words:
            written = [printer.literal(block.words[index]) for index in block.labels]
        elif is_result or returned == "integer":
            written = [", ".join(map(printer.number, row)) for row in block.values.tolist()]
        else:
            return [""] * block.n_outcomes
        if not is_result:
            return written
        rules = map(printer.literal, block.outcome_names)
        return [f"rule {rule}: {outcome}" for rule, outcome in zip(rules, written)]

    def _outcome_table(self, match: int) -> np.ndarray:
        """For each outcome of a block, the values of the nodes that it gives."""
        nodes = self.circuit.nodes
        own = np.arange(nodes[match].block.n_outcomes, dtype=float)
        return np.array([own if p == match else nodes[p].detail for p in self._columns[match]]).T

    def _assigned(self, statement: Assign) -> Term:
        self._statements.append(statement)
        return Term(statement.name, is_variable=True)

    def _finite(self, term: Term) -> Term:
        return Term(self.printer.call("finite", term.text)) if term.may_be_infinite else term

    def _name_of(self, position: int) -> str:
        return self._new_name(self._titles.get(position, "t"))

    def _new_name(self, title: str) -> str:
        return self.printer.names.new(title)


def _ordinary_bound(program: Program, guard: Block) -> float:
    """A size below which no number makes the program abstain, or 0 if there is no such huge one.

    An imported model abstains on just the gaps and the huge numbers that its original refuses.
    """
    bound = math.inf
    for test in guard.tests.objects():
        item = program.named[test.subject]
        if not isinstance(item, Input) or item.kind is not Kind.NUMBER or test.holds(0.0):
            return 0.0
        bound = min([bound, *map(abs, constants_of(test))])
    return bound if bound >= _HUGE and len(guard.subjects) > 2 else 0.0


def _titles(circuit: Circuit) -> dict[int, str]:
    """What the file calls a node, for the name of its variable."""
    nodes = list(enumerate(circuit.nodes))
    titles = {p: n.block.name or "fired" for p, n in nodes if n.do is Do.MATCH}
    titles |= {p: n.detail.name for p, n in nodes if n.do is Do.COMPARE}
    if circuit.answer.abstains is not None:
        titles |= dict.fromkeys(circuit.nodes[circuit.answer.abstains].operands, "abstains")
    for name, positions in circuit.named.items():
        for c, position in enumerate(positions):
            if circuit.nodes[position].do is not Do.INPUT:
                titles.setdefault(position, name if len(positions) == 1 else f"{name[:18]} {c}")
    return titles


def _defaulted_inputs(program: Program, circuit: Circuit) -> set[str]:
    """The inputs whose default takes the place of a gap at once, since no test looks for one.

    Looking for NaN takes time, so a large model leaves it in numbers, for each test to route.
    """
    seen = set()
    for tests in (node.block.source.tests for node in circuit.nodes if node.do is Do.MATCH):
        watching = tests.subject[tests.or_missing | tests.is_gap]
        seen |= {tests.subjects[subject] for subject in np.unique(watching)}
    is_small = program.n_rules <= SHORT_LIST
    return {
        item.name
        for item in circuit.inputs
        if item.default is not None and item.name not in seen
        if is_small or item.kind is not Kind.NUMBER
    }
