"""What a language must say to be a target: how it spells values, tests and statements."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from rulekit.export.request import Request
from rulekit.export.statements import Assign, If, Precedence, Statement, Term, Type, Variable
from rulekit.export.targets import unused_name
from rulekit.language.examples import Examples
from rulekit.language.printer import SYMBOLS
from rulekit.language.rules import RANGE_OPS, Op, Test, constants_of
from rulekit.language.values import Kind, Value
from rulekit.passes.blocks import OPPOSITE
from rulekit.wording import filled

WIDTH = 88
_LONGEST_NAME = 24


class Names:
    """Gives out identifiers that resemble users' names. They are ASCII, so no two can merge.

    Each starts with a small letter, so a printer's own names may start with anything else.
    """

    def __init__(self, reserved: str = "", camel_case: bool = False) -> None:
        self._taken, self._camel_case = Counter(set(reserved.split())), camel_case

    def new(self, name: str, prefix: str = "") -> str:
        plain = unicodedata.normalize("NFKD", name.casefold()).encode("ascii", "ignore").decode()
        stem = "_".join(re.findall("[a-z0-9]+", plain))[:_LONGEST_NAME].rstrip("_")
        stem = prefix + stem if (prefix + stem)[:1].isalpha() else f"x{stem}"
        if self._camel_case:
            stem = re.sub("_([a-z])", lambda part: part[1].upper(), stem)
        return unused_name(stem, self._taken)


class Printer(ABC):
    """A language fills in the capitals, in which braces are slots, and the abstract methods."""

    RESERVED: str  # the words that cannot name a variable
    LIBRARY: Mapping[str, str]  # the functions that it has already
    TYPES: Mapping[Type, str]  # what declares each
    PRIVATE = ""  # starts the name of a function that is not for users
    CAMEL_CASE = True
    INDENT = "    "
    LONGEST_INLINE = 48  # a longer expression gets a variable
    AND, OR, NOT, EQUAL, UNEQUAL = "&&", "||", "!", "==", "!="
    CHAINS_COMPARISONS = False  # as in 1 < x <= 2
    SELECTS = False  # whether choosing between two integers can be quicker without a jump
    NEGATION = "!({})"
    CONDITIONAL = "{condition} ? {new} : {old}"
    IS_NAN: str
    IS_NULL, IS_NOT_NULL = "{} == null", "{} != null"
    PARAMETER = "{type} {name}"
    END_IF = "}"

    def __init__(self, request: Request) -> None:
        self.request, self.names = request, Names(self.RESERVED, self.CAMEL_CASE)
        self.helpers: set[str] = set()  # the functions that are called, for the template to define

    @abstractmethod
    def value(self, kind: Kind, value: Value | None) -> str:
        """A stored value, as a variable of its kind holds it."""

    @abstractmethod
    def literal(self, value: Value) -> str:
        """A label or a name, in a form that is also safe in a comment."""

    @abstractmethod
    def is_member(self, variable: Variable, values: Sequence[Value | None], wanted: bool) -> str:
        """That the variable equals one of the values or, if not `wanted`, none. NaN equals none."""

    @abstractmethod
    def line(self, statement: Statement, indent: int, reassigned: set[str]) -> str:
        """A statement, or the opening of an `if`, wrapped to fit after so many spaces."""

    def number(self, value: float) -> str:
        return self.literal(float(value))

    def body(self, statements: Sequence[Statement], depth: int = 1) -> str:
        """The statements, indented to a depth."""
        lines: list[str] = []

        def add(block: Sequence[Statement], indent: str) -> None:
            reassigned = {s.name for s in block if isinstance(s, Assign) and s.type is None}
            for statement in block:
                lines.append(indented(self.line(statement, len(indent), reassigned), indent))
                if isinstance(statement, If):
                    add(statement.body, indent + self.INDENT)
                    if self.END_IF:
                        lines.append(indent + self.END_IF)

        add(statements, self.INDENT * depth)
        return "\n".join(lines)

    def define_examples(self, table: Examples, name: str) -> str:
        """Define a function of the table's subjects, whose result can be indexed; give its name."""
        raise self.request.refusal(table)

    def function(self, name: str) -> str:
        """What the language calls a helper function. Its definition is then needed."""
        self.helpers.add(name)
        return self.LIBRARY.get(name, self.PRIVATE + name)

    def call(self, function: str, *arguments: str) -> str:
        return f"{self.function(function)}({', '.join(arguments)})"

    def type_of(self, variable: Variable) -> Type:
        return "text" if variable.kind is Kind.TEXT else "number"

    def parameter(self, variable: Variable) -> str:
        return self.PARAMETER.format(type=self.TYPES[self.type_of(variable)], name=variable.name)

    def rounded(self, product: Term) -> Term:
        """A product or a quotient that no compiler may fuse with a sum."""
        return product

    def discarding(self, names: Iterable[str]) -> list[Statement]:
        """The statements that tell a compiler that these variables are unused on purpose."""
        return []

    def replacing(self, variable: Variable, condition: str, new: str) -> str:
        """The variable, or a literal where the condition holds."""
        return self.CONDITIONAL.format(condition=condition, new=new, old=variable.name)

    def is_missing(self, variable: Variable, wanted: bool = True) -> str:
        """That the variable is missing or, if not `wanted`, that it is present."""
        if self.type_of(variable) == "number":
            return ("" if wanted else self.NOT) + self.IS_NAN.format(variable.name)
        return (self.IS_NULL if wanted else self.IS_NOT_NULL).format(variable.name)

    def condition(self, test: Test, variable: Variable) -> Term:
        """Defaults are worked into the test, so `or_missing` alone routes a missing value."""
        name, kind, may_be_missing = variable
        takes_gap = test.or_missing and may_be_missing
        if test.op.is_gap:
            return Term(self.is_missing(variable, test.op == Op.MISSING))
        if test.op.is_cut:
            # NaN fails every comparison, so it passes the negation of the opposite one.
            symbol = SYMBOLS[OPPOSITE[test.op] if takes_gap else test.op]
            text = f"{name} {symbol} {self.value(kind, test.operand)}"
            return Term(self.NEGATION.format(text) if takes_gap else text)
        passes_gap = test.op.is_negated
        if test.op.is_range:
            low, high = (self.value(kind, end) for end in test.operand)
            above, below = (SYMBOLS[side] for side in RANGE_OPS[test.op])
            middle = name if self.CHAINS_COMPARISONS else f"{name} {self.AND} {name}"
            text = f"{low} {above.replace('>', '<')} {middle} {below} {high}"
            term = Term(text, Precedence.ATOM if self.CHAINS_COMPARISONS else Precedence.AND)
        else:
            values: list[Value | None] = list(dict.fromkeys(constants_of(test)))
            if kind is Kind.TEXT and may_be_missing and passes_gap != takes_gap:
                values, passes_gap = [*values, None], takes_gap
            term = Term(self.is_member(variable, values, not test.op.is_negated))
        if passes_gap == takes_gap or not may_be_missing:
            return term
        word, precedence = (self.OR, Precedence.OR) if takes_gap else (self.AND, Precedence.AND)
        text = term.within(Precedence.SUM)
        return Term(f"{text} {word} {self.is_missing(variable, takes_gap)}", precedence)

    def listed(self, items: Sequence[str], used: int) -> str:
        """Items for brackets on a line that has `used` columns, or else on lines of their own."""
        if sum(map(len, items)) + 2 * len(items) + used <= WIDTH or not items:
            return ", ".join(items)
        return self.stacked(filled([*(f"{item}," for item in items[:-1]), items[-1]], WIDTH - 8))

    def stacked(self, lines: Iterable[str]) -> str:
        """Lines for the inside of brackets."""
        return "".join(f"\n{indented(line, self.INDENT)}" for line in lines) + "\n"


def indented(text: str, indent: str) -> str:
    return indent + text.replace("\n", f"\n{indent}")
