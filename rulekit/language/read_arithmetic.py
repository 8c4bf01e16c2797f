"""Validate arithmetic, and work out whether each part is a number or scores."""

from typing import NamedTuple

from lark import Tree

from rulekit.language.expressions import (
    FUNCTIONS,
    Call,
    Chain,
    Expression,
    Name,
    Number,
    PerClass,
    Pick,
)
from rulekit.language.limits import MAX_EXPRESSION_DEPTH
from rulekit.language.literals import is_name, read_finite, read_name, read_value, read_word
from rulekit.language.scope import Scope
from rulekit.language.syntax import Fault, Syntax
from rulekit.language.values import Kind


class Typed(NamedTuple):
    expression: Expression
    is_scores: bool


def read_expression(node: Syntax, scope: Scope, depth: int = 0) -> Typed:
    if depth > MAX_EXPRESSION_DEPTH:
        raise Fault(
            node, f"arithmetic can nest at most {MAX_EXPRESSION_DEPTH} deep; name a part with let"
        )
    if not isinstance(node, Tree):
        return _read_token(node, scope)
    children: list[Syntax] = node.children
    depth += 1
    match node.data:
        case "group":
            return read_expression(children[1], scope, depth)
        case "negation" if getattr(children[1], "type", None) == "NUMBER":
            return Typed(Number(-read_finite(children[1], "arithmetic")), False)
        case "negation":
            operand = read_expression(children[1], scope, depth)
            return Typed(Call("-", (operand.expression,)), operand.is_scores)
        case "call":
            return _read_call(children[0], children[1:], scope, depth)
        case "per_class":
            operands: list[Expression] = [Number(0.0)] * scope.output.n_classes
            for label, entry in scope.by_class(children[1:]).items():
                operands[label] = read_number(entry, scope, depth)
            return Typed(PerClass(tuple(operands)), True)
        case "pick":
            label = scope.label(children[1])
            return Typed(Pick(read_scores(children[0], scope, depth), label), False)
    parts, kinds = zip(*(read_expression(child, scope, depth) for child in children[::2]))
    return Typed(Chain("".join(children[1::2]), parts), any(kinds))


def read_number(node: Syntax, scope: Scope, depth: int = 0) -> Expression:
    expression, is_scores = read_expression(node, scope, depth)
    if is_scores:
        raise Fault(node, 'one number is needed here; pick a class, as in scores["bad"]')
    return expression


def read_scores(node: Syntax, scope: Scope, depth: int = 0) -> Expression:
    expression, is_scores = read_expression(node, scope, depth)
    if not is_scores:
        raise Fault(node, 'a number for each class is needed here, as in {"good": 0, "bad": x}')
    return expression


def _read_token(token: Syntax, scope: Scope) -> Typed:
    if is_name(token):
        meaning = scope.meaning(token)
        if meaning is not None and meaning.kind is Kind.TEXT:
            raise Fault(token, f"{token} is text; turn it into a number with a block of rules")
        return Typed(Name(read_name(token)), meaning is None)
    kind = Kind.DATE if token.type == "DATE" else Kind.NUMBER
    return Typed(Number(float(read_value(token, kind, "arithmetic")), kind is Kind.DATE), False)


def _read_call(name: Syntax, arguments: list[Syntax], scope: Scope, depth: int) -> Typed:
    function = read_word(name, "function", [known for known in FUNCTIONS if known != "-"])
    arity, needs_scores = FUNCTIONS[function]
    if len(arguments) != arity:
        raise Fault(name, f"{function} takes {'one value' if arity == 1 else 'two values'}")
    if needs_scores:
        return Typed(
            Call(function, (read_scores(arguments[0], scope, depth),)), function != "total"
        )
    operands, kinds = zip(*(read_expression(argument, scope, depth) for argument in arguments))
    return Typed(Call(function, operands), any(kinds))
