"""Validate arithmetic."""

from lark import Tree

from rulekit.language import expressions
from rulekit.language.expressions import Call, Chain, Expression, Name, Number, PerClass, Pick
from rulekit.language.limits import MAX_EXPRESSION_DEPTH
from rulekit.language.scope import Scope, read_finite, read_value, read_word
from rulekit.language.syntax import Fault, Syntax, is_name, symbol_of
from rulekit.language.values import Kind

_NAMED_FUNCTIONS = [name for name in expressions.FUNCTIONS if name != "-"]


def read_expression(node: Syntax, scope: Scope, depth: int = 0) -> Expression:
    if depth > MAX_EXPRESSION_DEPTH:
        problem = f"arithmetic can nest at most {MAX_EXPRESSION_DEPTH} deep"
        raise Fault(node, f"{problem}; name a part with let")
    if is_name(node):
        if scope.subjects[name := scope.defined_name(node)].kind is Kind.TEXT:
            raise Fault(node, f"{node} is text; turn it into a number with a block of rules")
        return Name(name)
    if not isinstance(node, Tree):
        kind = Kind.DATE if node.type == "DATE" else Kind.NUMBER
        return Number(float(read_value(node, kind, "arithmetic")), kind is Kind.DATE)
    first, *rest = node.children
    depth += 1
    match node.data:
        case "group":
            return read_expression(rest[0], scope, depth)
        case "negation" if symbol_of(rest[0]) == "NUMBER":
            return Number(-read_finite(rest[0], "arithmetic"))
        case "negation":
            return Call("-", (read_expression(rest[0], scope, depth),))
        case "call" if first == "probability":
            return _read_probability(first, rest, scope)
        case "call":
            function = read_word(first, "function", _NAMED_FUNCTIONS)
            arity, needs_scores = expressions.FUNCTIONS[function]
            if len(rest) != arity:
                raise Fault(first, f"{first} takes {'one value' if arity == 1 else 'two values'}")
            read = read_scores if needs_scores else read_expression
            return Call(function, tuple(read(argument, scope, depth) for argument in rest))
        case "per_class":
            operands: list[Expression] = [Number(0.0)] * scope.output.n_classes
            for label, entry in scope.by_class(rest).items():
                operands[label] = read_number(entry, scope, depth)
            return PerClass(tuple(operands))
        case "pick":
            label = scope.label(rest[0])
            return Pick(read_scores(first, scope, depth), label)
    terms = tuple(read_expression(term, scope, depth) for term in node.children[::2])
    return Chain("".join(map(str, rest[::2])), terms)


def read_number(node: Syntax, scope: Scope, depth: int = 0) -> Expression:
    if expressions.is_scores(found := read_expression(node, scope, depth), scope.score_steps):
        raise Fault(node, 'one number is needed here; pick a class, as in scores["bad"]')
    return found


def read_scores(node: Syntax, scope: Scope, depth: int = 0) -> Expression:
    if not expressions.is_scores(found := read_expression(node, scope, depth), scope.score_steps):
        raise Fault(node, 'a number for each class is needed here, as in {"good": 0, "bad": x}')
    return found


def _read_probability(name: Syntax, arguments: list[Syntax], scope: Scope) -> Expression:
    if scope.before_result is None:
        raise Fault(name, "only a step after the result can use its probability; move this down")
    label, *others = arguments
    if others or getattr(label, "data", "negation") != "negation":
        raise Fault(name, 'probability takes one class, as in probability("bad")')
    if isinstance(label, Tree):
        label = Tree("negative", label.children)
    return Pick(Name(expressions.PROBABILITY), scope.label(label))
