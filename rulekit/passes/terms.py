"""Split the sum that a program predicts from into named terms, for its reasons."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from rulekit.language.expressions import (
    Call,
    Chain,
    Expression,
    Name,
    Number,
    PerClass,
    names_in,
    sum_of,
)
from rulekit.language.printer import expression_text
from rulekit.language.program import Let, Predict, Program, reads
from rulekit.passes.combining import Combiner, scaled
from rulekit.passes.lowering import lower

# These keep the order of what they are given, so the sum inside them is the one that decides.
_MONOTONE = ("softmax", "share", "sigmoid")


class Terms(NamedTuple):
    program: Program  # the same program, with a `let` for the total and for each term
    total: str  # the step that holds the predict line's scores
    steps: dict[str, str]  # each term's name for users, and the step that holds it


class _Part(NamedTuple):
    expression: Expression
    factor: float = 1.0
    label: int | None = None  # the one class that it counts for
    is_term: bool = False  # it lies inside the sum


def terms_of(program: Program, line: Predict) -> Terms:
    """Constants are left out. What depends on one input alone is gathered under its name."""
    sources = _Sources(program)
    groups: dict[str, list[_Part]] = {}
    # Under costs the scores are worked out from the probabilities, which hold the evidence.
    start = line.probabilities if program.output.costs and line.probabilities else line.scores
    for part in _parts(program, start, sources):
        groups.setdefault(sources.name_of(part.expression), []).append(part)
    combiner = Combiner(program.inputs, program.output)
    for step in program.steps:
        combiner.add(step)
    total = combiner.let("total", line.scores).name
    steps = {
        name: combiner.let(f"{name} part", _joined(parts, program.output.n_classes)).name
        for name, parts in groups.items()
    }
    return Terms(combiner.program(line), total, steps)


class _Sources:
    """The inputs that each name depends on. Two are enough to tell one from many."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.inputs: dict[str, tuple[str, ...]] = {i.name: (i.name,) for i in program.inputs}
        for step in program.steps:
            self.inputs[step.name or ""] = self.behind(reads(step))

    def behind(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(source for name in names for source in self.inputs[name]))[:2]

    def varies(self, expression: Expression) -> bool:
        return any(self.inputs[name] for name in names_in(expression))

    def name_of(self, expression: Expression) -> str:
        names = self._varying(expression)
        if len(inputs := self.behind(names)) == 1:
            return inputs[0]
        if len(names) > 1:
            return expression_text(self.program.output, expression)
        # A number that is worked out from one other step, as by scaling, goes by that step's name.
        while isinstance(step := self.program.named[names[0]], Let):
            if len(inner := self._varying(step.expression)) > 1 or step.name not in self._numbers:
                break
            names = inner
        return names[0]

    def _varying(self, expression: Expression) -> list[str]:
        return [name for name in dict.fromkeys(names_in(expression)) if self.inputs[name]]

    @cached_property
    def _numbers(self) -> set[str]:
        return {name for name, nodes in lower(self.program).named.items() if len(nodes) == 1}


def _parts(program: Program, start: Expression, sources: _Sources) -> Iterator[_Part]:
    pending = [_Part(start)]
    while pending:
        part = pending.pop()
        if sources.varies(part.expression):
            inner = _opened(program, part, sources)
            pending += reversed(inner)
            if not inner:
                yield part


def _opened(program: Program, part: _Part, sources: _Sources) -> list[_Part]:
    """What a part is made of, or nothing if it is a term that stays whole."""
    expression, factor, label, is_term = part
    match expression:
        case PerClass(operands):
            return [_Part(operand, factor, c, is_term) for c, operand in enumerate(operands)]
        case Call("-", (operand,)):
            return [_Part(operand, -factor, label, is_term)]
        case Chain(operators, operands) if operators[0] in "+-":
            is_term = is_term or sum(map(sources.varies, operands)) > 1
            signs = (-1 if operator == "-" else 1 for operator in "+" + operators)
            return [_Part(o, sign * factor, label, is_term) for sign, o in zip(signs, operands)]
        case _ if is_term:
            return []
        case Name(name) if isinstance(step := program.named[name], Let):
            return [_Part(step.expression, factor, label)]
        case Call(function, (operand,)) if function in _MONOTONE:
            return [_Part(operand, factor, label)]
        case Chain("*", (Number(scale), operand) | (operand, Number(scale))):
            return [_rescaled(program, part, operand, scale)]
        case Chain("/", (operand, Number(divisor))) if divisor:
            return [_rescaled(program, part, operand, 1 / divisor)]
    return []


def _rescaled(program: Program, part: _Part, operand: Expression, scale: float) -> _Part:
    """Scaling all the classes alike changes no reason, so the terms keep their own units."""
    if program.output.classes and part.label is None and scale > 0:
        scale = 1.0
    return _Part(operand, part.factor * scale, part.label)


def _joined(parts: list[_Part], n_classes: int) -> Expression:
    by_label: dict[int | None, list[Expression]] = {}
    for part in parts:
        by_label.setdefault(part.label, []).append(scaled(part.factor, part.expression))
    shared = by_label.pop(None, [])
    if by_label:
        shared.append(
            PerClass(tuple(sum_of(by_label.get(c, [Number(0.0)])) for c in range(n_classes)))
        )
    return sum_of(shared)
