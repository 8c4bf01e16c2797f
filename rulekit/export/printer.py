"""What a language must say to be a target: how it spells values, tests and statements."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence

from rulekit.export.request import Request
from rulekit.export.statements import Precedence, Statement, Term, Type, Variable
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
        self._taken, self._camel_case = set(reserved.split()), camel_case
        self._next_suffix: dict[str, int] = {}

    def new(self, name: str, prefix: str = "") -> str:
        plain = unicodedata.normalize("NFKD", name.casefold()).encode("ascii", "ignore").decode()
        stem = "_".join(re.findall("[a-z0-9]+", plain))[:_LONGEST_NAME].rstrip("_")
        stem = prefix + stem if (prefix + stem)[:1].isalpha() else f"x{stem}"
        if self._camel_case:
            stem = re.sub("_([a-z])", lambda part: part[1].upper(), stem)
        found = stem
        while found in self._taken:
            self._next_suffix[stem] = self._next_suffix.get(stem, 1) + 1
            found = f"{stem}_{self._next_suffix[stem]}"
        self._taken.add(found)
        return found


class Printer(ABC):
    """A language fills in the capitals and the abstract methods."""

    RESERVED: str  # the words that cannot name a variable
    LIBRARY: Mapping[str, str]  # the functions that it has already
    PRIVATE = ""  # starts the name of a function that is not for users
    CAMEL_CASE = False
    AND, OR, EQUAL, UNEQUAL = "&&", "||", "==", "!="
    INDENT = "    "
    LONGEST_INLINE: int  # a longer expression gets a variable

    def __init__(self, request: Request) -> None:
        self.request, self.names = request, Names(self.RESERVED, self.CAMEL_CASE)
        self.helpers: set[str] = set()  # the functions that are called, for the template to define

    @abstractmethod
    def number(self, value: float) -> str:
        """A double, as a literal."""

    @abstractmethod
    def value(self, kind: Kind, value: Value | None) -> str:
        """A stored value, as a variable of its kind holds it."""

    @abstractmethod
    def remark(self, value: Value) -> str:
        """A label or a name, for a comment."""

    @abstractmethod
    def negation(self, comparison: str) -> str: ...

    @abstractmethod
    def conditional(self, condition: str, if_true: str, if_false: str) -> str: ...

    @abstractmethod
    def is_missing(self, variable: Variable, wanted: bool) -> str:
        """That the variable is missing or, if not `wanted`, that it is present."""

    @abstractmethod
    def is_member(self, variable: Variable, values: Sequence[Value | None], wanted: bool) -> str:
        """That the variable equals one of the values or, if not `wanted`, none. NaN equals none."""

    @abstractmethod
    def parameter(self, variable: Variable) -> str:
        """Its declaration."""

    @abstractmethod
    def lines(self, statements: Sequence[Statement], indent: str) -> Iterator[str]:
        """The text of each statement. `indent` says how much of the width will be taken."""

    def body(self, statements: Sequence[Statement], depth: int = 1) -> str:
        """The statements, indented to a depth."""
        indent = self.INDENT * depth
        return "\n".join(indented(line, indent) for line in self.lines(statements, indent))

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

    def as_number(self, variable: Variable) -> str:
        return variable.name

    def rounded(self, product: Term) -> Term:
        """A product or a quotient that no compiler may fuse with a sum."""
        return product

    def discarding(self, names: Iterable[str]) -> list[Statement]:
        """The statements that tell a compiler that these variables are unused on purpose."""
        return []

    def replacing(self, variable: Variable, condition: str, value: Value | None) -> str:
        """The variable, or the value where the condition holds."""
        return self.conditional(condition, self.value(variable.kind, value), variable.name)

    def between(self, start: str, name: str, end: str) -> Term:
        return Term(f"{start} {name} {self.AND} {name} {end}", Precedence.AND)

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
            return Term(self.negation(text) if takes_gap else text)
        passes_gap = test.op.is_negated
        if test.op.is_range:
            low, high = (self.value(kind, end) for end in test.operand)
            above, below = (SYMBOLS[side] for side in RANGE_OPS[test.op])
            term = self.between(f"{low} {above.replace('>', '<')}", name, f"{below} {high}")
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
