"""What JavaScript, Java and C share: their syntax, and the function `decide`.

`decide` returns the prediction as a number, or NaN for a row that gets no answer. If it is given
`out`, it fills that with the rule's index, the probabilities, the emitted numbers and the amounts
of the reasons. The templates wrap it in each language's own interface.
"""

import json
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rulekit.export.imperative import FUNCTIONS, Procedure
from rulekit.export.node_table import NodeTable
from rulekit.export.printer import WIDTH, Names, Printer
from rulekit.export.request import Request
from rulekit.export.statements import Assign, If, Return, Statement, Term, Type, Variable
from rulekit.language.block import Block
from rulekit.language.program import Input
from rulekit.language.values import Kind, Value, natural
from rulekit.passes.circuit import Do, Node
from rulekit.wording import filled

OWN_NAMES = (
    "row out v at decide predict score walk code among finite divide least greatest coalesce "
    "equals choose abs sqrt exp log min max trimmed number text flag day numbers texts"
)
MATH = {name: f"Math.{name}" for name in ("abs", "sqrt", "min", "max")}
MATH |= {"least": "Math.min", "greatest": "Math.max"}
_SHORT_SET = 2


class Constant(NamedTuple):
    name: str
    type: Type
    items: Sequence[Value] | np.ndarray


class BracePrinter(Printer):
    LIBRARY = MATH
    TYPES = {"number": "double", "integer": "int", "text": "String"}  # noqa: RUF012
    ROW: Mapping[str, str]  # the parameters that hold a row, and their declarations
    NAN: str
    INFINITY: str
    NULL = "null"
    DECLARATION = REASSIGNABLE = "{type} {name}"
    SAME_TEXT = ""  # if EQUAL cannot compare text
    AMONG: str  # that a variable is in a set among the `constants`
    PART: str  # the call of a function that holds some of a large model's statements
    ROOM = 1  # how many times as large as in Java a lone tree may be, and not be tabled
    READS_IN_PLACE = False  # whether tests should name the row's fields, rather than copies

    def __init__(self, request: Request, is_tabled: bool) -> None:
        """In a large model, text is a code and variables need no declaring: see `tabled.py`."""
        super().__init__(request)
        self.is_tabled = is_tabled
        self.constants: list[Constant] = []
        self.sets: dict[tuple[Value, ...], str] = {}
        self.codes: dict[str, float] = {}

    @abstractmethod
    def read(self, item: Input) -> str:
        """An input's value in the row, checked."""

    def walking(self, table: NodeTable) -> str:
        """The call that finds the leaves of the table's last blocks."""
        return self.call("walk", "v", "at", str(table.first_block), str(len(table.roots)))

    def text(self, text: str) -> str:
        """A literal, in ASCII. It can end neither a comment of one line nor a page's script."""
        return re.sub("<(?=[/!])", r"\\u003c", json.dumps(text))

    def literal(self, value: Value) -> str:
        return BracePrinter.text(self, value) if isinstance(value, str) else json.dumps(value)

    def number(self, value: float) -> str:
        return repr(float(value) + 0.0).replace("inf", self.INFINITY).replace("nan", self.NAN)

    def value(self, kind: Kind, value: Value | None) -> str:
        if value is None:
            return self.NULL if kind is Kind.TEXT and not self.is_tabled else self.NAN
        if isinstance(value, str):
            return self.number(self.code_of(value)) if self.is_tabled else self.text(value)
        if kind is Kind.NUMBER:
            return self.number(value)
        return f"{self.number(value)} /* {str(natural(kind, value)).lower()} */"

    def code_of(self, text: str) -> float:
        return self.codes.setdefault(text, float(len(self.codes)))

    def array(self, items: Iterable[Value], type: str = "text", used: int = 40) -> str:
        """The inside of an array's brackets. A matrix has a line for each row."""
        items = list(items)
        if items and isinstance(items[0], np.ndarray):
            return self.stacked(f"{', '.join(map(self.number, row))}," for row in np.array(items))
        if type == "number":
            return self.listed([self.number(float(item)) for item in items], used)
        texts = map(str, items)
        return self.listed(list(map(self.text, texts) if type == "text" else texts), used)

    def type_of(self, variable: Variable) -> Type:
        return "number" if self.is_tabled else super().type_of(variable)

    def is_member(self, variable: Variable, values: Sequence[Value | None], wanted: bool) -> str:
        name, present = variable.name, tuple(value for value in values if value is not None)
        sign, literals = "" if wanted else "!", (self.value(variable.kind, v) for v in present)
        if len(present) > _SHORT_SET:
            tests = [sign + self._among(variable, present)]
        elif self.SAME_TEXT and self.type_of(variable) == "text":
            self.helpers.update(["is"] if present else [])
            tests = [sign + self.SAME_TEXT.format(name=name, text=text) for text in literals]
        else:
            tests = [f"{name} {self.EQUAL if wanted else self.UNEQUAL} {x}" for x in literals]
        if None in values:
            tests.append(self.is_missing(variable, wanted))
        text = f" {self.OR if wanted else self.AND} ".join(tests)
        return f"({text})" if len(tests) > 1 else text

    def _among(self, variable: Variable, values: tuple[Value, ...]) -> str:
        type = self.type_of(variable)
        if values not in self.sets:
            self.sets[values] = f"SET_{len(self.sets) + 1}"
            is_coded = self.is_tabled and variable.kind is Kind.TEXT
            items = [self.code_of(str(value)) for value in values] if is_coded else values
            self.constants.append(Constant(self.sets[values], type, items))
        function = self.function("among_texts" if type == "text" else "among")
        return self.AMONG.format(function=function, name=variable.name, set=self.sets[values])

    def line(self, statement: Statement, indent: int, reassigned: set[str]) -> str:
        match statement:
            case Assign(name, text, arguments, type):
                if type and not self.is_tabled:
                    form = self.REASSIGNABLE if name in reassigned else self.DECLARATION
                    name = form.format(type=self.TYPES[type], name=name)
                if arguments is not None:
                    text += f"({self.listed(arguments, len(name + text) + 10)})"
                return f"{name} = {text};"
            case If(tests, _, negated):
                parts = filled([tests[0], *(f"&& {t}" for t in tests[1:])], WIDTH - indent - 8)
                text = f"\n{2 * self.INDENT}".join(parts)
                return f"if ({self.NEGATION.format(text) if negated else text}) {{"
            case Return(text, comment):
                return f"return {text};" + (comment and f" // {comment}")
        return f"{statement.text};"


class Decide(Procedure):
    """A block's function returns the one number that is wanted, or else its outcome's index."""

    printer: BracePrinter
    parts: Sequence[list[Statement]] = ()  # only a large model has any

    def __init__(self, printer: BracePrinter) -> None:
        super().__init__(printer, printer.request.roots)
        self._capitals = Names()
        self._lookups: dict[int, str] = {}  # the constant that holds each MATCH's outcomes
        request, answer = self.request, self.circuit.answer
        is_one_block = not printer.is_tabled and self._is_one_block()
        in_place = printer.READS_IN_PLACE and is_one_block and not request.guard
        for item in self.circuit.inputs:
            reading = list(self._reading(item))
            if in_place and len(reading) == 1 and item.kind is not Kind.TEXT:
                self.variables[item.name] = Variable(printer.read(item), item.kind, True)
            else:
                self.body += reading
        if not printer.is_tabled:  # arithmetic on constants can leave an input unused
            used = {node.detail for node in request.needed if node.do is Do.INPUT}
            used.update(subject for block in request.blocks for subject in block.subjects)
            unused = (own.name for name, own in self.variables.items() if name not in used)
            self.body += printer.discarding(unused)
        if is_one_block:
            self._read_in_block()
        else:
            self.body += self.abstaining(printer.NAN)
        statements, (prediction,) = self.compute([answer.prediction])
        is_all = f"out {printer.EQUAL} {printer.NULL}"
        self.body += [*statements, If([is_all], [Return(prediction)])]
        statements, texts = self.compute([answer.outcome, *request.detail_roots])
        outs = (Assign(f"out[{n}]", text, type=None) for n, text in enumerate(texts))
        self.body += [*statements, *outs, Return(prediction)]
        self.n_details = len(texts)
        # Then these expressions only look up the outcome of one function, and need no `decide`.
        self.is_plain = is_one_block and request.plain_result is not None
        self.prediction, self.details = prediction, texts

    def _reading(self, item: Input) -> Iterator[Assign]:
        """The statements that put an input in the form that tests expect."""
        printer, variable = self.printer, self.variables[item.name]
        text = printer.call("trimmed", printer.read(item)) if item.trim else printer.read(item)
        if printer.is_tabled and item.kind is Kind.TEXT:
            text = printer.call("code", text)
        yield Assign(variable.name, text, type=printer.type_of(variable))
        if item.missing:
            is_mark = printer.is_member(variable, item.missing, True)
            gap = printer.value(item.kind, None)
            yield Assign(variable.name, printer.replacing(variable, is_mark, gap), type=None)
        if not variable.may_be_missing:
            yield Assign(variable.name, self.with_default(item.name), type=None)

    def _is_one_block(self) -> bool:
        result, blocks = self.program.result, self.request.blocks
        return (
            isinstance(result, Block)
            and not any(node.do in (Do.INPUT, Do.COMPARE) for node in self.request.needed)
            and all(block in (result, self.program.guard) for block in blocks)
            and all(self.circuit.named.keys().isdisjoint(block.subjects) for block in blocks)
        )

    def _read_in_block(self) -> None:
        """Move the reading into the result's function: passing it each input would take longer."""
        row, opening = self.printer.ROW, self.body + self.abstaining("-1")
        _, (fired,) = self.compute([self.circuit.answer.outcome])
        function = self.functions[-1]
        function.parameters[:] = row.values()
        function.body[:0] = opening if self.variables else self.printer.discarding(row)
        self.body = [Assign(fired, function.name, list(row), function.type)]
        if self.request.guard:
            self.body.append(If([f"{fired} < 0"], [Return(self.printer.NAN)]))

    def _size(self, names: Sequence[str]) -> Term:
        first, *others = (self.printer.call("abs", name) for name in names)
        return self._added_up(self._new_name("size"), [first, *(f"+ {text}" for text in others)])

    def _returning(self, match: int, table: np.ndarray) -> tuple[Type, list[str]]:
        words = self.circuit.nodes[match].block.name or ""
        name = self._lookups[match] = self._capitals.new(f"outcomes {words}").upper()
        is_root = match in self._columns[match]  # its own column is the first, and needs no table
        self.printer.constants.append(Constant(name, "number", table[:, int(is_root) :]))
        return "integer", list(map(str, range(len(table))))

    def _entry(self, match: int, position: int) -> str:
        columns, fired = self._columns[match], self._terms[match].text
        if match == position:
            return fired
        is_root = match in columns
        width = len(columns) - is_root
        row = f"{width} * {fired}" if width > 1 else fired
        return f"{self._lookups[match]}[{plus(row, columns[position] - is_root)}]"

    def _function(self, position: int, node: Node, arguments: list[str]) -> Term:
        """Functions of many operands are spelled out, so that no array is made for them."""
        is_many = node.do in (Do.MIN, Do.MAX) and len(arguments) > 2
        if not is_many and node.do not in (Do.GAP, Do.HIGHEST):
            return super()._function(position, node, arguments)
        printer, name = self.printer, self._name_of(position)
        first, *others = arguments
        result = self._assigned(Assign(name, first if is_many else printer.number(0)))
        is_nan = printer.IS_NAN.format
        if is_many:
            updates = [(name, printer.call(FUNCTIONS[node.do], name, text)) for text in others]
        elif node.do is Do.GAP:
            updates = [(name, f"{is_nan(x)} ? {printer.number(1)} : {name}") for x in arguments]
        else:
            best, updates = self._assigned(Assign(self._new_name("best"), first)).text, []
            for index, text in enumerate(others, 1):
                updates.append((name, f"{text} > {best} ? {printer.number(index)} : {name}"))
                updates.append((best, printer.call("greatest", best, text)))
            updates.append((name, f"{is_nan(best)} ? {printer.NAN} : {name}"))
        self._statements += (Assign(*update, type=None) for update in updates)
        return result


def plus(text: str, offset: int) -> str:
    return f"{text} + {offset}" if offset else text
