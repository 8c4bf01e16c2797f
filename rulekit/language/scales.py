"""The scale by which a file's arithmetic turns a scorecard's points into a probability."""

import math
import operator
from collections.abc import Callable, Mapping
from contextlib import suppress

from rulekit.language.claims import Scale
from rulekit.language.expressions import Call, Chain, Expression, Name, Number
from rulekit.language.program import Let, Program

_UNDEFINED = KeyError, ValueError, ArithmeticError
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_FUNCTIONS: dict[str, Callable[..., float]] = {
    "-": operator.neg,
    "exp": math.exp,
    "log": math.log,
    "tanh": math.tanh,
    "sigmoid": lambda x: 1 / (1 + math.exp(-x)),
    "min": min,
    "max": max,
    "coalesce": lambda x, _: x,
}


def actual_scale(program: Program, total: str, near: float | None = None) -> Scale | None:
    """None, unless the probability depends on the total alone, and its log odds fall in a line.

    It is measured at the total of the blocks' mean points or, failing that, at `near`.
    """
    between = program.needed_by([program.score or total]) - program.needed_by([total])
    step = program.named[total]
    means = {b.name or "": float(b.values.mean()) for b in program.blocks}
    with suppress(*_UNDEFINED):
        near = _value(step.expression, means) if isinstance(step, Let) else near
    if not between or near is None:
        return None

    def log_odds(points: float) -> float:
        values = {total: points}
        for let in program.steps:
            if let.name in between and isinstance(let, Let):
                values[let.name] = _value(let.expression, values)
        risk = values[program.score or total]
        return math.log(risk / (1 - risk))

    try:
        before, at, after = (log_odds(near + more) for more in (-1, 0, 3))
    except _UNDEFINED:
        return None
    if before <= at or not math.isclose(3 * (before - at), at - after, rel_tol=1e-6):
        return None
    pdo = float(f"{4 * math.log(2) / (before - after):.8g}")
    return Scale(round(near + at * pdo / math.log(2), 6), 1.0, pdo)


def _value(expression: Expression, values: Mapping[str, float]) -> float:
    """Raises KeyError for anything but arithmetic on these numbers."""
    match expression:
        case Number(value):
            return value
        case Name(name):
            return values[name]
        case Call(function, operands):
            return _FUNCTIONS[function](*(_value(operand, values) for operand in operands))
        case Chain(operators, operands):
            result = _value(operands[0], values)
            for sign, operand in zip(operators, operands[1:]):
                result = _OPERATORS[sign](result, _value(operand, values))
            return result
    raise KeyError(expression)
