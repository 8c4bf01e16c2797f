"""Which parts of an answer pass through exp or log. Only those may differ at all."""

import math
from collections.abc import Iterable
from itertools import chain

from rulekit.language.examples import Examples, Method
from rulekit.language.expressions import PROBABILITY, Call, Chain, Expression, Name, PerClass, Pick
from rulekit.language.program import Let, Predict, Step
from rulekit.language.rules import constants_of
from rulekit.runtime.reference import Answer, Interpreter

MARGIN = 1e-12
_ROUNDED = ("exp", "log", "sigmoid", "tanh", "softmax")


class Margins:
    def __init__(self, interpreter: Interpreter) -> None:
        self.interpreter, program = interpreter, interpreter.program
        self.inexact: set[str] = set()
        # The scores of which the highest is taken, where rounding could change which that is.
        self.contests: list[Expression] = []
        self._follow(interpreter.steps)
        line, self.loose_number = program.result, False
        if isinstance(line, Predict):
            self.loose_number = self._is_inexact(line.scores)
            if self.loose_number and program.output.classes:
                self.contests.append(line.scores)
            elif self.loose_number and program.label_name:
                self.inexact.add(program.label_name)
        shares = (
            line.probabilities if isinstance(line, Predict) else line.score and Name(line.score)
        )
        if shares and self._is_inexact(shares):
            self.inexact.add(PROBABILITY)
        self._follow(interpreter.later_steps)
        tests = program.tests_on(self.inexact)
        self.cuts = [(test.subject, cut) for test in tests for cut in constants_of(test)]

    def is_near_tie(self, answer: Answer) -> bool:
        """Whether the last bit of an exp or a log could change this row's label."""
        values = answer.values
        tested = ((values.get(name), cut) for name, cut in self.cuts)
        contests = (self.interpreter.evaluate(contest, values) for contest in self.contests)
        best = (sorted(s)[-2:] for s in contests if len(s) > 1 and not any(map(math.isnan, s)))
        return any(a is not None and is_near(a, b) for a, b in chain(tested, best))

    def _follow(self, steps: Iterable[Step]) -> None:
        for step in steps:
            if isinstance(step, Examples):
                if step.method is Method.RADIAL or not self.inexact.isdisjoint(step.subjects):
                    self.inexact.add(step.name)
            elif isinstance(step, Let) and self._is_inexact(step.expression):
                self.inexact.add(step.name)

    def _is_inexact(self, expression: Expression) -> bool:
        """A vote is exact whatever it reads, as long as its scores are no near tie."""
        match expression:
            case Name(name):
                return name in self.inexact
            case Pick(operand):
                return self._is_inexact(operand)
            case Call("vote", (operand,)):
                if self._is_inexact(operand):
                    self.contests.append(operand)
            case Call(function, operands):
                return any([function in _ROUNDED, *map(self._is_inexact, operands)])
            case Chain(operands=operands) | PerClass(operands):
                return sum(map(self._is_inexact, operands)) > 0
        return False


def is_near(one: float, other: float, floor: float = MARGIN) -> bool:
    # The floor is for a sum that cancels, whose error is relative to its terms and not to itself.
    return math.isclose(one, other, rel_tol=MARGIN, abs_tol=floor)
