"""PMML's predicates, expressions and nodes, as text.

A predicate on a missing value is unknown, which a model takes as false. Nothing is ever negated,
since the negation of unknown is unknown too. pypmml's engine reads no date, no infinity and no
empty constant. So a date comes as ISO text, and is tested as a number such as 20240131.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from rulekit.errors import UnsupportedError
from rulekit.export.branches import Case, Cases
from rulekit.language.rules import RANGE_OPS, Op, Test, one_sided
from rulekit.language.values import Kind, Value, natural
from rulekit.passes.blocks import negated
from rulekit.passes.circuit import LARGEST
from rulekit.wording import quoted

TRUE = "<True/>"
DATA_TYPES = dict.fromkeys(Kind, "string") | {Kind.NUMBER: "double", Kind.BOOLEAN: "boolean"}

_OPERATORS = {
    Op.LT: "lessThan",
    Op.LE: "lessOrEqual",
    Op.GT: "greaterThan",
    Op.GE: "greaterOrEqual",
    Op.EQ: "equal",
    Op.NE: "notEqual",
    Op.IN: "isIn",
    Op.NOT_IN: "isNotIn",
    Op.MISSING: "isMissing",
    Op.PRESENT: "isNotMissing",
}
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ENTITIES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}
    | {c: f"&#{ord(c)};" for c in "\t\n\r\x85\u2028\u2029"}
)
# An XML parser may give a text in such pieces, of which pypmml's engine keeps only the last.
_PIECE = re.compile(f"[^]{''.join(map(chr, _ENTITIES))}\U00010000-\U0010ffff]+|.", re.DOTALL)

# The field that holds a subject, and its kind.
FieldOf = Callable[[str], tuple[str, Kind]]


def spelled(value: object) -> str:
    """A value, for an attribute or between tags."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return repr(float(value) + 0.0)
    if _NOT_XML.search(text := str(value)):
        raise UnsupportedError(
            f"PMML cannot hold {quoted(text)}: XML has no such control character"
        )
    return text.translate(_ENTITIES)


def _held(kind: Kind, value: Value) -> object:
    own = natural(kind, value)
    return str(own).replace("-", "") if kind is Kind.DATE else own


def constant(value: Value, kind: Kind = Kind.NUMBER) -> str:
    if value in (math.inf, -math.inf):
        return apply("*", constant(math.copysign(LARGEST, float(value))), constant(2.0))
    if value == "":
        return apply("replace", *(constant(text, kind) for text in ("x", "x()", "$1")))
    if isinstance(value, str) and len(pieces := _PIECE.findall(value)) > 1:
        return apply("concat", *(constant(piece, kind) for piece in pieces))
    type = DATA_TYPES[Kind.NUMBER if kind is Kind.DATE else kind]
    return f'<Constant dataType="{type}">{spelled(_held(kind, value))}</Constant>'


def apply(function: str, *arguments: str) -> str:
    return f'<Apply function="{function}">{"".join(arguments)}</Apply>'


def when(comparison: str, left: str, right: str, *branches: str) -> str:
    """With one branch, the result is missing where the comparison fails."""
    return apply("if", apply(comparison, left, right), *branches)


def given(operands: Sequence[str], expression: str, *otherwise: str) -> str:
    """The expression where these operands are present. Most functions refuse a missing one."""
    tests = [apply("isNotMissing", operand) for operand in operands]
    tests = [apply("and", *tests)] if len(tests) > 1 else tests
    return apply("if", *tests, expression, *otherwise) if tests else expression


def select(index: str, choices: Sequence[str], first: int = 0) -> str:
    """The choice at an index, by bisection. The choices are numbered from `first`."""
    if len(set(choices)) == 1:
        return choices[0]
    half = len(choices) // 2
    low, high = select(index, choices[:half], first), select(index, choices[half:], first + half)
    return when("lessThan", index, constant(float(first + half)), low, high)


def _joined(word: str, predicates: Iterable[str]) -> str:
    parts = list(predicates)
    compound = f'<CompoundPredicate booleanOperator="{word}">{"".join(parts)}</CompoundPredicate>'
    return compound if len(parts) > 1 else parts[0]


def condition(tests: Sequence[Test], field_of: FieldOf, is_negated: bool = False) -> str:
    """That every test holds or, if negated, that one fails."""
    if not is_negated:
        return _joined("and", (_holding(test, field_of) for test in tests))
    failing = ([_holding(negated(side), field_of) for side in one_sided(t)] for t in tests)
    return _joined("or", (_joined("or", sides) for sides in failing))


def _holding(test: Test, field_of: FieldOf) -> str:
    field, kind = field_of(test.subject)
    start = f'<SimplePredicate field="{spelled(field)}" operator='

    def simple(op: Op, value: Value) -> str:
        if value in (math.inf, -math.inf):
            sign = math.copysign(1, float(value))
            at_end, within = (Test("", op, value).holds(x) for x in (value, 0.0))
            if at_end == within:
                return f'{start}"isNotMissing"/>' if within else "<False/>"
            sides = (Op.LE, Op.GT) if sign > 0 else (Op.GE, Op.LT)
            op, value = sides[at_end], sign * LARGEST
        return f'{start}"{_OPERATORS[op]}" value="{spelled(_held(kind, value))}"/>'

    if test.op.is_gap:
        return f'{start}"{_OPERATORS[test.op]}"/>'
    if test.op.is_range:
        text = _joined("and", map(simple, RANGE_OPS[test.op], test.operand))
    elif not test.op.is_set:
        text = simple(test.op, test.operand)
    elif kind is Kind.TEXT and all(v and "\\" not in v and '"' not in v for v in test.operand):
        members = " ".join(f'"{spelled(value)}"' for value in test.operand)
        text = (
            f'<SimpleSetPredicate field="{spelled(field)}" booleanOperator="{_OPERATORS[test.op]}">'
            f'<Array type="string">{members}</Array></SimpleSetPredicate>'
        )
    else:  # an Array has no dates, and engines differ over its escapes
        word, op = ("and", Op.NE) if test.op.is_negated else ("or", Op.EQ)
        text = _joined(word, (simple(op, value) for value in test.operand))
    return _joined("or", [f'{start}"isMissing"/>', text]) if test.or_missing else text


def nodes(
    cases: Cases, field_of: FieldOf, leaves: Sequence[tuple[str, str]], ids: Iterator[str]
) -> Iterator[str]:
    """The lines inside a node.

    `leaves` has each outcome's attributes and content, and `ids` the attributes of other nodes.
    """
    for tests, body, is_negated in (*cases.cases, Case((), Cases([], cases.otherwise))):
        predicate = condition(tests, field_of, is_negated) if tests else TRUE
        if body.cases:
            yield f"<Node{next(ids)}>{predicate}"
            yield from (f"  {line}" for line in nodes(body, field_of, leaves, ids))
            yield "</Node>"
        else:
            attributes, content = leaves[body.otherwise]
            yield f"<Node{attributes}>{predicate}{content}</Node>"
