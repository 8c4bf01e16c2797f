"""Formulas: nested expressions in three-valued logic, as SQL, FEEL and PMML have them.

A missing operand makes arithmetic missing and a comparison unknown. None stands for both.
"""

import datetime
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

from rulekit.language.rules import NO_COMMENTS, Comments, Op
from rulekit.language.values import Kind, Value, day_number

# A Decimal is a number that its source adds and multiplies exactly.
Constant = str | bool | int | float | Decimal | datetime.date | None


@dataclass(frozen=True)
class Field:
    """An input."""

    name: str
    is_whole: bool = False  # known to hold integers


@dataclass(frozen=True, eq=False)
class Named:
    """A value with a name of its own. Each use of it is this same object."""

    name: str
    formula: "Formula"
    place: str = ""  # in the source, for messages
    comments: Comments = NO_COMMENTS

    # Each is worked out once, since a chain of names may use the one before it several times.
    @cached_property
    def decimal_places(self) -> int | None:
        return decimal_places(self.formula)

    @cached_property
    def has_inexact_decimal(self) -> bool:
        return has_inexact_decimal(self.formula)

    @cached_property
    def may_be_exact(self) -> bool:
        return may_be_exact(self.formula)

    @cached_property
    def hangs_on_types(self) -> bool:
        return hangs_on_types(self.formula)

    @cached_property
    def whole(self) -> "Named":
        """This value without its decimal point."""
        formula = shifted(self.formula, self.decimal_places or 0)
        return Named(f"{self.name}_whole", formula, self.place)

    @cached_property
    def is_number(self) -> bool:
        return is_number(self.formula)


@dataclass(frozen=True)
class Arithmetic:
    """As `Chain`. The difference of two dates is in days."""

    operators: str
    operands: tuple["Formula", ...]


@dataclass(frozen=True)
class Function:
    """As `Call`, but min, max and coalesce take any number of operands, and coalesce any kind."""

    name: str
    operands: tuple["Formula", ...]


@dataclass(frozen=True)
class InfiniteByZero:
    """A division that gives an infinity, with the dividend's sign, where the divisor is 0."""

    dividend: "Formula"
    divisor: "Formula"


@dataclass(frozen=True)
class When:
    condition: "Condition"  # True for an `else`
    value: "Formula"
    place: str = ""
    name: str | None = None  # for its rules; it is made unique
    comments: Comments = NO_COMMENTS
    counts: tuple[float, ...] = ()  # as in `Rule`; only the output's rules keep them


@dataclass(frozen=True)
class Case:
    """The value of the first branch whose condition is true, or else missing."""

    branches: tuple[When, ...]


Formula = Constant | Field | Named | Arithmetic | Function | InfiniteByZero | Case


@dataclass(frozen=True)
class Comparison:
    left: Formula
    op: Op  # a cut, EQ or NE
    right: Formula


@dataclass(frozen=True)
class Member:
    subject: Formula
    values: tuple[Constant, ...]  # at least one, and none is None


@dataclass(frozen=True)
class IsMissing:
    subject: Formula


@dataclass(frozen=True)
class IsTrue:
    """False, and not unknown, where its condition is unknown."""

    condition: "Condition"


@dataclass(frozen=True)
class Not:
    condition: "Condition"


@dataclass(frozen=True)
class And:
    conditions: tuple["Condition", ...]


@dataclass(frozen=True)
class Or:
    conditions: tuple["Condition", ...]


Condition = bool | Comparison | Member | IsMissing | IsTrue | Not | And | Or | None


def kind_of(constant: Constant) -> Kind:
    if isinstance(constant, bool):
        return Kind.BOOLEAN
    if isinstance(constant, datetime.date):
        return Kind.DATE
    return Kind.TEXT if isinstance(constant, str) else Kind.NUMBER


def stored(constant: Constant) -> Value | None:
    if isinstance(constant, datetime.date):
        return day_number(constant)
    return constant if isinstance(constant, str | None) else float(constant)


def choices(formula: Formula) -> Iterator[Formula]:
    """The values among which a case chooses, with those of nested cases."""
    if isinstance(formula, Case):
        for branch in formula.branches:
            yield from choices(branch.value)
        if not formula.branches or formula.branches[-1].condition is not True:
            yield None
    else:
        yield formula


def constants_among(values: Iterable[Formula]) -> list[Constant]:
    return [own for own in values if own is not None and isinstance(own, Constant)]


def is_table(formula: Formula) -> bool:
    """Whether every value that it can give is a constant."""
    return all(isinstance(choice, Constant) for choice in choices(formula))


def is_number(formula: Formula) -> bool:
    """False where only the inputs could tell."""
    match formula:
        case Named():
            return formula.is_number
        case Case():
            return any(map(is_number, choices(formula)))
        case Function("coalesce", operands):
            return any(map(is_number, operands))
    return isinstance(formula, int | float | Decimal | Arithmetic | Function | InfiniteByZero)


def decimal_places(formula: Formula) -> int | None:
    """Those of a formula that its source works out exactly; None if it rounds."""
    match formula:
        case None | int() | Field(is_whole=True):
            return 0
        case Decimal():
            return max(0, -int(formula.normalize().as_tuple().exponent))
        case Named():
            return formula.decimal_places
        case Case():
            parts = list(map(decimal_places, choices(formula)))
        case Function("-" | "abs" | "min" | "max" | "coalesce", operands):
            parts = list(map(decimal_places, operands))
        case Arithmetic(operators, operands) if "/" not in operators:
            parts = list(map(decimal_places, operands))
        case _:
            return None
    known = [places for places in parts if places is not None]
    is_product = isinstance(formula, Arithmetic) and "*" in formula.operators
    return None if len(known) < len(parts) else sum(known) if is_product else max(known)


def has_inexact_decimal(formula: Formula) -> bool:
    """Whether it uses a decimal that no double equals, as 0.1 is and 0.5 is not."""
    match formula:
        case Named():
            return formula.has_inexact_decimal
        case Case():
            return any(map(has_inexact_decimal, choices(formula)))
        case Arithmetic(operands=operands) | Function(operands=operands):
            return any(map(has_inexact_decimal, operands))
    return isinstance(formula, Decimal) and Decimal(float(formula)) != formula


def may_be_exact(formula: Formula) -> bool:
    """Whether its source would not round it, were the inputs integers or decimals."""
    match formula:
        case Named():
            return formula.may_be_exact
        case Case():
            return all(map(may_be_exact, choices(formula)))
        case Arithmetic(how, operands) | Function(how, operands):
            return how != "exp" and "/" not in how and all(map(may_be_exact, operands))
    return isinstance(formula, Field | int | Decimal | None)


def hangs_on_types(formula: Formula) -> bool:
    """Whether, like 0.1 * x, it is one number for an integer input and another for a double."""
    match formula:
        case Named():
            return formula.hangs_on_types
        case Case():
            return any(map(hangs_on_types, choices(formula)))
        case Function(name, operands):
            return name != "exp" and any(map(hangs_on_types, operands))
        case Arithmetic() if has_inexact_decimal(formula):
            return may_be_exact(formula) and decimal_places(formula) is None
    return False


def shifted(formula: Formula, places: int) -> Formula:
    """An exact formula times ten to a power that makes it whole, so that doubles are exact too."""
    match formula:
        case _ if formula is None or not places:
            return formula
        case int() | Decimal():
            return int(Decimal(formula).scaleb(places))
        case Named() if formula.decimal_places:
            return shifted(formula.whole, places - formula.decimal_places)
        case Case(branches):
            return Case(tuple(replace(b, value=shifted(b.value, places)) for b in branches))
        case Arithmetic(operators, operands) if "*" in operators:
            own = [decimal_places(operand) or 0 for operand in operands]
            own[own.index(max(own))] += places - sum(own)
            return Arithmetic(operators, tuple(map(shifted, operands, own)))
        case Arithmetic(operands=operands) | Function(operands=operands):
            return replace(formula, operands=tuple(shifted(own, places) for own in operands))
    return Arithmetic("*", (formula, 10**places))
