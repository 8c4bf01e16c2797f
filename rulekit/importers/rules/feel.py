"""Read FEEL, the expression language of DMN, as formulas.

An order with null is unknown, as in SQL. But null equals null, and differs from all else.
"""

import datetime
import decimal
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce
from operator import add, mul, sub, truediv
from typing import TypeVar

from rulekit.errors import UnsupportedError, suggestion
from rulekit.export.dmn.cells import STRING
from rulekit.importers.rules.formulas import (
    And,
    Arithmetic,
    Case,
    Comparison,
    Condition,
    Constant,
    Formula,
    Function,
    IsMissing,
    IsTrue,
    Member,
    Named,
    Not,
    Or,
    When,
    choices,
    is_table,
)
from rulekit.language.rules import Op
from rulekit.wording import quoted


@dataclass(frozen=True)
class Invocable:
    parameters: tuple[str, ...]
    body: Callable[[Mapping[str, "Term"]], "Term"]


# A structure's parts, like the names in scope, are worked out only when they are used.
Structure = Mapping[str, Callable[[], "Term"]]
Term = Formula | Condition | Invocable | Structure
T = TypeVar("T")

_DECIMALS = decimal.Context(prec=34, traps=[])
_OPERATIONS: dict[str, Callable[[Decimal, Decimal], Decimal]]
_OPERATIONS = {"+": add, "-": sub, "*": mul, "/": truediv, "**": pow}
_OPS = {"<=": Op.LE, ">=": Op.GE, "!=": Op.NE, "<": Op.LT, ">": Op.GT, "=": Op.EQ}
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "'": "'", "\\": "\\"}
_CONSTANTS = {"true": True, "false": False, "null": None}
_SPACE = re.compile(r"(?:\s|//[^\n]*|/\*.*?\*/)*", re.DOTALL)
_COMPARISON = "<=|>=|!=|<|>|="
_WORD = r"(?!(?:and|or|in|between|then|else|instance)\b)\w+"
_NAME = rf"(?!\d){_WORD}(?:(?: +|\.(?!\d)){_WORD})*"
_MAX_POWER = 8


def expression(text: str, scope: Structure, unknown: Callable[[str], Term] | None = None) -> Term:
    """`unknown` gives the meaning of a name that is not in scope."""
    reader = _Reader(text, scope, unknown)
    return reader.ended(reader.expression())


def unary_tests(text: str, subject: Formula, scope: Structure) -> Condition:
    """What a cell of a table asks of its column's value."""
    reader = _Reader(text, {**scope, "?": lambda: subject}, None)
    if reader.take(r"-?\s*\Z") is not None:
        return True
    if reader.take(r"not\s*\("):
        return reader.ended(Not(reader.closed(reader.tests(subject))))
    return reader.ended(reader.tests(subject))


def constants(text: str) -> list[Formula]:
    """The values of a list such as `"High", "Low"`, in order."""
    reader = _Reader(text, {}, None)
    values = reader.ended(reader.several(reader.expression))
    return [value for value in values if isinstance(value, Constant)]


def formula_of(term: Term) -> Formula:
    if isinstance(term, Formula):
        return term
    if isinstance(term, Condition):
        return Case((When(term, True), When(Not(term), False)))
    raise UnsupportedError("a whole structure or function is used as one value; use its parts")


def condition_of(term: Term) -> Condition:
    return term if isinstance(term, Condition) else Comparison(formula_of(term), Op.EQ, True)


def choice_of(term: Term) -> Formula:
    """A value for a case to give. Only constants can be text, so a named text is written out."""
    formula = formula_of(term)
    if isinstance(formula, Named) and is_table(formula.formula):
        is_text = any(isinstance(own, str | bool) for own in choices(formula.formula))
        return formula.formula if is_text else _unnamed(formula)
    return formula


def compared(left: Formula, op: Op, right: Formula) -> Condition:
    left, right = _unnamed(left), _unnamed(right)
    if op is Op.NE:
        return Not(compared(left, Op.EQ, right))
    if op is Op.EQ and (left is None or right is None):
        return IsMissing(right if left is None else left)
    if isinstance(right, Decimal) and (near := Decimal(repr(float(right)))) != right:
        # No double is written with these digits, so the nearest lies on one side of the cut.
        if op is Op.EQ and not isinstance(left, Constant):
            return False
        sides = {Op.LE: Op.LT, Op.GT: Op.GE} if near > right else {Op.LT: Op.LE, Op.GE: Op.GT}
        op = op if isinstance(left, Constant) else sides.get(op, op)
    if op is not Op.EQ:
        return Comparison(left, op, right)
    equal = IsTrue(Comparison(left, op, right))
    if isinstance(left, Constant) or isinstance(right, Constant):
        return equal
    return Or((equal, And((IsMissing(left), IsMissing(right)))))


def calculated(left: Term, operator: str, right: Term) -> Formula:
    first, second = formula_of(left), formula_of(right)
    a, b = _unnamed(first), _unnamed(second)
    if a is None or b is None:
        return None
    if isinstance(a, Decimal) and isinstance(b, Decimal):
        with decimal.localcontext(_DECIMALS):
            return _finite(_OPERATIONS[operator](a, b))
    if operator == "**":
        return _power(a, b)
    if isinstance(a, str) and isinstance(b, str) and operator == "+":
        return a + b
    if isinstance(a, str) or isinstance(b, str):
        raise UnsupportedError("rules cannot join texts; give each whole text as a constant")
    if isinstance(first, Arithmetic) and (first.operators[0] in "+-") == (operator in "+-"):
        return Arithmetic(first.operators + operator, (*first.operands, second))
    return Arithmetic(operator, (first, second))


def _unnamed(formula: Formula) -> Formula:
    is_constant = isinstance(formula, Named) and isinstance(formula.formula, Constant)
    return formula.formula if isinstance(formula, Named) and is_constant else formula


def _finite(number: Decimal) -> Decimal | None:
    if number.is_finite() and math.isinf(number):
        raise UnsupportedError(f"{number:.3e} is too large for a rule file")
    return number if number.is_finite() else None


def _power(base: Formula, exponent: Formula) -> Formula:
    if not (isinstance(exponent, Decimal) and abs(exponent) in range(1, _MAX_POWER + 1)):
        raise UnsupportedError(f"rules have only whole, constant powers up to {_MAX_POWER}")
    product = reduce(lambda a, b: calculated(a, "*", b), [base] * int(abs(exponent)))
    return product if exponent > 0 else calculated(Decimal(1), "/", product)


def _built_in(name: str, terms: Sequence[Term]) -> Term:
    operands = tuple(map(formula_of, terms))
    match name, operands:
        case "not", (_,):
            return Not(condition_of(terms[0]))
        case "date", (str(text),):
            try:
                return datetime.date.fromisoformat(text)
            except ValueError:
                raise UnsupportedError(f"{quoted(text)} is not a date, as 2024-12-31 is") from None
        case ("min" | "max" | "sum" | "mean", (only,)):
            return only
        case ("abs" | "sqrt" | "exp" | "log", (_,)) | ("min" | "max", _):
            return Function(name, operands)
        case "sum" | "mean", _:
            total = reduce(lambda a, b: calculated(a, "+", b), operands)
            return total if name == "sum" else calculated(total, "/", Decimal(len(operands)))
    raise UnsupportedError(f"rules have no function {name}() of these values")


def _unescaped(match: re.Match[str]) -> str:
    code = match[1]
    return chr(min(int(code[1:], 16), 0x10FFFF)) if code[1:] else _ESCAPES.get(code, match[0])


class _Reader:
    def __init__(self, text: str, scope: Structure, unknown: Callable[[str], Term] | None) -> None:
        self.text, self.scope, self.unknown, self.at = text, scope, unknown, 0
        self.n_subjects = 0  # how often `?` has been read

    def take(self, pattern: str) -> str | None:
        self.at += len((_SPACE.match(self.text, self.at) or [""])[0])
        found = re.compile(pattern).match(self.text, self.at)
        self.at = found.end() if found else self.at
        return found[0] if found else None

    def need(self, pattern: str) -> str:
        if (found := self.take(pattern)) is None:
            rest = quoted(self.text[self.at :][:40]) if self.text[self.at :] else "the end"
            raise UnsupportedError(
                f"cannot read {rest} of {quoted(self.text[:80])}; rules have comparisons, ranges, "
                "lists of values and arithmetic, and no other FEEL"
            )
        return found

    def ended(self, found: T, end: str = r"\Z") -> T:
        """Pass on what was just read, if this follows it."""
        self.need(end)
        return found

    def closed(self, inside: T) -> T:
        return self.ended(inside, r"\)")

    def several(self, read: Callable[[], T], separator: str = ",") -> list[T]:
        found = [read()]
        while self.take(separator):
            found.append(read())
        return found

    def tests(self, subject: Formula) -> Condition:
        parts = self.several(lambda: self.test(subject))
        listed = {
            part: own.right
            for part in parts
            if isinstance(part, IsTrue) and isinstance(own := part.condition, Comparison)
            if own.left is subject and isinstance(own.right, Constant)
        }
        if len(listed) > 1:
            others = (part for part in parts if part not in listed)
            parts = [IsTrue(Member(subject, tuple(listed.values()))), *others]
        return Or(tuple(parts)) if parts[1:] else parts[0]

    def test(self, subject: Formula, value: Callable[[], Term] | None = None) -> Condition:
        if sign := self.take(_COMPARISON):
            return compared(subject, _OPS[sign], self.operand())
        start = self.at
        if opening := self.take(r"[\[\](](?=(?:[^,\"]|\"[^\"]*\")*?\.\.)"):
            low = self.operand()
            if self.take(r"\.\."):
                high, closing = self.operand(), self.need(r"[\[\])]")
                above = compared(subject, Op.GE if opening == "[" else Op.GT, low)
                return And((above, compared(subject, Op.LE if closing == "]" else Op.LT, high)))
            self.at = start
        if self.take(r"\["):
            return self.ended(self.tests(subject), r"\]")
        n_subjects, term = self.n_subjects, (value or self.expression)()
        is_whole_test = self.n_subjects > n_subjects and value is None
        return condition_of(term) if is_whole_test else compared(subject, Op.EQ, formula_of(term))

    def expression(self) -> Term:
        if not self.take(r"if\b"):
            return self.joined(Or, r"or\b", lambda: self.joined(And, r"and\b", self.comparison))
        test = self.ended(self.expression(), r"then\b")
        return conditional(test, self.ended(self.expression(), r"else\b"), self.expression())

    def joined(self, kind: type[And | Or], word: str, read: Callable[[], Term]) -> Term:
        parts = self.several(read, word)
        return kind(tuple(map(condition_of, parts))) if parts[1:] else parts[0]

    def comparison(self) -> Term:
        left = self.sum()
        if sign := self.take(_COMPARISON):
            return compared(formula_of(left), _OPS[sign], self.operand())
        if self.take(r"between\b"):
            above = compared(formula_of(left), Op.GE, self.ended(self.operand(), r"and\b"))
            return And((above, compared(formula_of(left), Op.LE, self.operand())))
        if not self.take(r"in\b"):
            return left
        if self.take(r"\((?![^,()\[\]]*\.\.)"):
            return self.closed(self.tests(formula_of(left)))
        return self.test(formula_of(left), self.sum)

    def operand(self) -> Formula:
        return formula_of(self.sum())

    def sum(self) -> Term:
        return self.chain(r"[-+]", self.product)

    def product(self) -> Term:
        return self.chain(r"\*(?!\*)|/", lambda: self.chain(r"\*\*", self.signed))

    def chain(self, operators: str, read: Callable[[], Term]) -> Term:
        found = read()
        while operator := self.take(operators):
            found = calculated(found, operator, read())
        return found

    def signed(self) -> Term:
        if self.take("-"):
            inner = formula_of(self.signed())
            return inner.copy_negate() if isinstance(inner, Decimal) else Function("-", (inner,))
        found = self.primary()
        while isinstance(found, Mapping) and self.take(r"\.(?!\.)"):
            found = found[self.name_in(found) or self.need("(?!)")]()
        if isinstance(found, Invocable) and self.take(r"\("):
            return self.invoked(found)
        return found

    def invoked(self, function: Invocable) -> Term:
        def argument() -> tuple[str | None, Term]:
            name = self.take(rf"{_NAME}\s*:")
            return name and name[:-1].strip(), self.expression()

        given = [] if self.take(r"\)") else self.closed(self.several(argument))
        if len(given) != len(function.parameters):
            raise UnsupportedError(f"this function takes {len(function.parameters)} values")
        return function.body({n or p: term for p, (n, term) in zip(function.parameters, given)})

    def name_in(self, scope: Structure) -> str | None:
        """A name may hold spaces and signs, so the longest that is known is meant."""
        self.take("")
        near = (name for name in scope if name and self.text.startswith(name.split()[0], self.at))
        for name in sorted(near, key=len, reverse=True):
            if self.take(r"\s+".join(map(re.escape, name.split())) + rf"(?!\w| +{_WORD})"):
                return name
        return None

    def primary(self) -> Term:
        if number := self.take(r"(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,4})?"):
            return _finite(Decimal(number))
        if text := self.take(f"@?{STRING}"):
            inside = text.lstrip("@")[1:-1]
            inside = re.sub(r"\\(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{6}|.)", _unescaped, inside)
            inside = inside.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            return _built_in("date", [inside]) if text[0] == "@" else inside
        if self.take(r"\("):
            return self.closed(self.expression())
        if word := self.take(r"(?:true|false|null)\b"):
            return _CONSTANTS[word]
        start = self.at
        if name := self.name_in(self.scope):
            self.n_subjects += name == "?"
            term = self.scope[name]()
            if isinstance(term, Invocable) or self.take(r"(?=\()") is None:
                return term
            self.at = start
        name = self.take(r"date and time|years and months duration") or self.need(_NAME)
        if self.take(r"\("):
            is_list = self.take(r"\[")
            terms = self.several(self.expression) if self.take(r"(?=\))") is None else [None, None]
            self.need(r"\]\s*\)" if is_list else r"\)")
            return _built_in(name, terms)
        if name.split()[0] in ("for", "some", "every"):
            raise UnsupportedError(f"rules have no lists, so no {quoted(name.split()[0])}")
        if self.unknown is None:
            near = suggestion(name, self.scope) or "; if it is a text, put it in double quotes"
            raise UnsupportedError(f"{quoted(name)} is no input, and no required decision{near}")
        return self.unknown(name)


def conditional(test: Term, then: Term, otherwise: Term) -> Case:
    last = choice_of(otherwise)
    rest = last.branches if isinstance(last, Case) else (When(True, last),)
    return Case((When(condition_of(test), choice_of(then)), *rest))
