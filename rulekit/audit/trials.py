"""Run trial rows through the reference interpreter, at a cost to a search's budget."""

import math
from collections.abc import Iterable

from rulekit.language.program import Program
from rulekit.passes.probes import Row, as_read
from rulekit.passes.regions.search import Budget
from rulekit.runtime.effort import interpreting_a_row
from rulekit.runtime.reference import Answer, Interpreter

_SECONDS_A_STEP = 5e-6


class MeteredInterpreter(Interpreter):
    def __init__(self, program: Program, also: Iterable[str] = (), cost: int | None = None) -> None:
        """A row costs as many steps as it is estimated to take, unless a `cost` is given."""
        needed = program.needed | program.needed_by(also)
        super().__init__(program, needed)
        self.inputs = [item for item in program.inputs if item.name in needed]
        self.cost = cost or math.ceil(interpreting_a_row(program) / _SECONDS_A_STEP)

    def answer(self, row: Row, budget: Budget | None = None) -> Answer:
        if budget:
            budget.spend(self.cost)
        return self.run(as_read(self.inputs, row))
