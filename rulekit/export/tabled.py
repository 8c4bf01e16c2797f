"""`decide` for a model that is too large to be written as statements.

Its blocks go into a `NodeTable`, its variables are slots of the array `v`, text is a code, and its
statements are split into parts.
"""

from collections import deque
from collections.abc import Sequence
from itertools import groupby

from rulekit.export.braces import BracePrinter, Constant, Decide, plus
from rulekit.export.imperative import Computed
from rulekit.export.node_table import NodeTable
from rulekit.export.request import Request
from rulekit.export.statements import Assign, If, Statement, Term, Verbatim
from rulekit.passes.circuit import Do, Node

# A model is tabled beyond any of these. Java sets them: it takes 255 slots of parameters, compiles
# no method of over 8,000 bytes to machine code, and loads none of over 65,535.
_MOST_SUBJECTS = 100
_MOST_TESTS = 600  # in one block
_MOST_IN_LIST = 300  # a long list grows as it is turned into a tree
_MOST_OPERANDS = 1_500
_MOST_CONSTANTS = 4_000
_MOST_TREES = 9  # more are quicker to walk side by side

_PART = 60  # statements
_MOST_PARTS = 10_000


def decide_in(language: type[BracePrinter], request: Request) -> Decide:
    """`decide`, in the form that suits the model's size."""
    printer = language(request, _is_large(request, language.ROOM))
    return _Tabled(printer) if printer.is_tabled else Decide(printer)


def _is_large(request: Request, room: int) -> bool:
    program, inputs = request.program, request.circuit.inputs
    needed, blocks = request.needed, request.blocks
    if any(node.do is Do.COMPARE for node in needed):
        return False
    n_trees = sum(not block.is_flat for block in blocks)
    room = room if n_trees == 1 else 1  # a walk is slow with no other tree beside it
    n_in_rules = len(program.outcome_names) + sum(len(block.tests) for block in blocks)
    n_in_rules += sum(len(node.detail) for node in needed if node.do is Do.LOOKUP)
    n_constants = n_in_rules // room + program.output.n_classes
    n_constants += sum(4 + len(item.missing) for item in inputs)
    n_constants += sum(len(o) for b in blocks for o in b.tests.operands if isinstance(o, tuple))
    n_operands = sum(len(node.operands) for node in needed) + 3 * len(inputs)
    return (
        n_constants > _MOST_CONSTANTS
        or n_operands + sum(len(block.subjects) for block in blocks) > _MOST_OPERANDS
        or n_trees > _MOST_TREES
        or any(len(block.subjects) > _MOST_SUBJECTS for block in blocks)
        or any(len(b.tests) > (_MOST_IN_LIST if b.is_flat else _MOST_TESTS * room) for b in blocks)
    )


class _Tabled(Decide):
    def __init__(self, printer: BracePrinter) -> None:
        self.slots: dict[str, int] = {}  # of each variable
        self.table = table = NodeTable(self._slot_of, printer.code_of)
        self.parts: list[list[Statement]] = []
        self._trees: dict[int, int] = {}  # each MATCH's index in the node table
        self._waiting: deque[int] = deque()  # the MATCH nodes that are yet to be walked
        super().__init__(printer)
        self.body = self._in_parts(self.body)
        if table.roots:
            printer.constants.append(Constant("LEAVES", "number", table.leaves))
        if "walk" in printer.helpers:
            printer.constants += [
                Constant("ROOTS", "integer", table.roots),
                Constant("SUBJECTS", "integer", table.subjects),
                Constant("CUTS", "number", table.cuts),
                Constant("LINKS", "integer", table.links),
            ]

    def compute(self, roots: Sequence[int], is_branch: bool = False) -> Computed:
        nodes = self.circuit.nodes
        needed = (p for p in self.circuit.needed_by(roots) if p not in self._terms)
        self._waiting = deque(position for position in needed if nodes[position].do is Do.MATCH)
        computed = super().compute(roots, is_branch)
        if is_branch:
            self._trees, self.table.negations = {}, {}
        return computed

    def _new_name(self, title: str) -> str:
        name = f"v[{len(self.slots)}]"
        self.slots[name] = len(self.slots)
        return name

    def _slot_of(self, subject: str, negated: bool) -> int:
        name, negations = self.variables[subject].name, self.table.negations
        slot = self.slots[name]
        if negated and slot not in negations:
            negation = self._assigned(Assign(self._new_name(name), f"-{name}"))
            negations[slot] = self.slots[negation.text]
        return negations[slot] if negated else slot

    def _step(self, position: int, node: Node) -> Term:
        if position not in self._trees:
            self._walk()
        return Term(f"at[{self._trees[position]}]")

    def _walk(self) -> None:
        """Walk the next block, and with it all that follow and have their subjects ready."""
        nodes, table = self.circuit.nodes, self.table
        table.first_block, table.first_node = len(table.roots), len(table.cuts)
        while self._waiting and all(o in self._terms for o in nodes[self._waiting[0]].operands):
            position = self._waiting.popleft()
            self._bind(nodes[position].block.subjects)
            self._trees[position] = table.add(nodes[position].block, self._outcome_table(position))
        self._statements.append(Verbatim(self.printer.walking(table)))

    def _column(self, match: int, position: int) -> Term:
        offset = plus(f"~{self._terms[match].text}", self._columns[match][position])
        return Term(f"LEAVES[{offset}]")

    def _in_parts(self, statements: list[Statement]) -> list[Statement]:
        """Each run of statements that is too long for one function becomes calls of parts."""
        found: list[Statement] = []
        for is_movable, group in groupby(statements, lambda s: isinstance(s, Assign | Verbatim)):
            run = [
                s._replace(body=self._in_parts(s.body)) if isinstance(s, If) else s for s in group
            ]
            while is_movable and len(run) > _PART:
                size, first = max(_PART, len(run) // _MOST_PARTS), len(self.parts)
                self.parts += [run[start : start + size] for start in range(0, len(run), size)]
                run = [Verbatim(self.printer.PART.format(n)) for n in range(first, len(self.parts))]
            found += run
        return found
