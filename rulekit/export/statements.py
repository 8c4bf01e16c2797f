"""The statements that Python, JavaScript, Java and C are printed from.

Their expressions are already text, in the language's own spelling. A missing number is NaN, which
arithmetic passes on and which fails every comparison. Dates and booleans are numbers too, and
missing text is the language's null.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Literal, NamedTuple

from rulekit.language.values import Kind

Type = Literal["number", "integer", "text", "boolean", "numbers"]


class Variable(NamedTuple):
    """An input, or a step that a test reads."""

    name: str
    kind: Kind
    may_be_missing: bool  # False for an input whose default has been put in


class Precedence(IntEnum):
    OR = 0
    AND = 1
    SUM = 2
    PRODUCT = 3
    SIGN = 4
    ATOM = 5


class Term(NamedTuple):
    """An expression. Sums and products keep an infinity or a NaN, so one guard serves a chain."""

    text: str
    precedence: Precedence = Precedence.ATOM
    may_be_infinite: bool = False
    is_variable: bool = False

    def within(self, precedence: Precedence) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"

    def negated(self) -> "Term":
        text = self.within(Precedence.PRODUCT)
        own = Precedence.PRODUCT if self.precedence is Precedence.PRODUCT else Precedence.SIGN
        return Term(text[1:] if text[0] == "-" else f"-{text}", own, self.may_be_infinite)


class Assign(NamedTuple):
    """A variable is set to an expression, or to a call if there are arguments."""

    name: str
    text: str
    arguments: Sequence[str] | None = None
    type: Type | None = "number"  # None if the variable has been declared before


class If(NamedTuple):
    """The body runs if every test holds or, if negated, if one fails."""

    tests: Sequence[str]
    body: list["Statement"]
    negated: bool = False


class Return(NamedTuple):
    text: str
    comment: str = ""


class Verbatim(NamedTuple):
    """Any other statement, such as a call."""

    text: str


Statement = Assign | If | Return | Verbatim


class Function(NamedTuple):
    name: str
    parameters: list[str]  # their declarations
    type: Type
    body: list[Statement]
