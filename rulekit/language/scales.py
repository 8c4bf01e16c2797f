"""The scale by which a file's arithmetic turns a scorecard's points into a probability."""

import math
import operator
from collections.abc import Callable, Mapping

from rulekit.language.block import Block
from rulekit.language.claims import Scale
from rulekit.language.expressions import Call, Chain, Expression, Name, Number
from rulekit.language.program import Let, Program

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


def actual_scale(program: Program, total: str) -> Scale | None:
    """None, unless the probability depends on the total alone, and its log odds fall in a line."""
    between = program.needed_by([program.score or total]) - program.needed_by([total])
    step = program.named[total]
    if not between or not isinstance(step, Let):
        return None

    def log_odds(points: float) -> float:
        values = {total: points}
        for let in program.steps:
            if let.name in between and isinstance(let, Let):
                values[let.name] = _value(let.expression, values)
        risk = values[program.score or total]
        return math.log(risk / (1 - risk))

    means = {b.name or "": float(b.values.mean()) for b in program.steps if isinstance(b, Block)}
    try:
        typical = _value(step.expression, means)
        before, at, after = (log_odds(typical + more) for more in (-1, 0, 3))
    except (KeyError, ValueError, ArithmeticError):
        return None
    if before <= at or not math.isclose(3 * (before - at), at - after, rel_tol=1e-6):
        return None
    pdo = float(f"{4 * math.log(2) / (before - after):.8g}")
    return Scale(round(typical + at * pdo / math.log(2), 6), 1.0, pdo)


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
