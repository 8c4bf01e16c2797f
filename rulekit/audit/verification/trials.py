"""Try rows out in the interpreter, where arithmetic stands between a block and the answer."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rulekit.audit.sampling import Row, Sampler, as_read, is_under
from rulekit.audit.verification.probes import sides_of
from rulekit.audit.verification.targets import Target
from rulekit.language.block import Block
from rulekit.language.program import Program
from rulekit.language.rules import Rule, Test
from rulekit.language.values import Kind
from rulekit.passes.regions.search import Budget, OutOfBudget
from rulekit.passes.regions.space import Box, Space
from rulekit.runtime.reference import Answer, Interpreter

# So many rows are drawn to find so many pairs on either side of a cut.
_DRAWS, _PAIRS = 60, 4
# This leaves rows on either side of a decision well clear of the margin for near ties.
_HALVINGS = 20


class _Forced(Interpreter):
    """Answers as if one block's outcome were another."""

    block: Block | None = None
    outcome = 0

    def first_match(self, block: Block, values: Any) -> tuple[Rule, int]:
        if block is not self.block:
            return super().first_match(block, values)
        return self.leaves[self.outcome], self.outcome

    def force(self, block: Block) -> None:
        self.block, self.leaves = block, [rule for rule in block.rules if rule.outcome is not None]


class Trials:
    """Each call has a budget, of which one row takes one step, and returns what it has found."""

    def __init__(self, program: Program, sampler: Sampler) -> None:
        self.inputs, self.sampler = program.used_inputs, sampler
        self.interpreter, self.forced = Interpreter(program), _Forced(program)
        self.budget = Budget(0)

    def decision_between(self, one: Row, other: Row, budget: Budget) -> tuple[Row, ...]:
        """Two close rows with different labels, if these two have different labels."""

        def label(row: Row) -> Any:
            return self._run(row).prediction

        self.budget = budget
        with suppress(OutOfBudget):
            if label(one) != label(other):
                return self.sampler.edge(one, other, label, _HALVINGS)
        return ()

    def rows_for(self, space: Space, target: Target, variety: int, budget: Budget) -> list[Row]:
        """Up to so many rows of a target on which the program's steps differ.

        If the target has outcomes, the first row is one whose label they sway, where there is one.
        """
        self.budget = budget
        found: dict[str, Row] = {}
        swaying: list[Row] = []
        near: list[Row] = []
        with suppress(OutOfBudget):
            for row, values in self._rows_in(space, target):
                steps = str([values[step.name or ""] for step in self.interpreter.steps])
                if found.setdefault(steps, row) is row and target.outcomes and not swaying:
                    swaying = [found.pop(steps)] if self._sways(row, target.outcomes) else []
                if len(found) + len(swaying) >= variety and (swaying or not target.outcomes):
                    break
            for row in [*swaying, *found.values()][:1]:
                near += self._at_cut(space, target.box, target.cut, row) if target.cut else ()
        return [*swaying, *found.values()][:variety] + near

    def _rows_in(self, space: Space, target: Target) -> Iterator[tuple[Row, dict[str, Any]]]:
        def values_of(row: Row) -> dict[str, Any]:
            return self._run(row | target.values).values

        numbers = [name for name in target.box if name not in self.sampler.inputs]
        for row in self.sampler.aimed_at(space, target.box, values_of):
            values = values_of(row)
            if all(space.axes[name].cell_of(values[name]) & target.box[name] for name in numbers):
                yield row | target.values, values

    def _at_cut(self, space: Space, box: Box, cut: Test, row: Row) -> Iterator[Row]:
        """Rows whose named number is as near to a cut as the inputs can bring it."""
        bound = max(map(float, sides_of(Kind.NUMBER, cut)))
        side_of = is_under(lambda row: self._run(row).values, cut.subject, bound)
        side, pairs = side_of(row), 0
        for _ in range(_DRAWS if math.isfinite(bound) else 0):
            other = self.sampler.draw_in(space, box)
            value = self._run(other).values[cut.subject]
            if value is not None and (value < bound) != side:
                yield from self.sampler.edge(other, row, side_of)
                if (pairs := pairs + 1) == _PAIRS:
                    return

    def _sways(self, row: Row, outcomes: tuple[int, int]) -> bool:
        labels = set()
        for outcome in outcomes:
            self.forced.outcome = outcome
            labels.add(self._run(row, self.forced).prediction)
        return len(labels) > 1

    def _run(self, row: Row, interpreter: Interpreter | None = None) -> Answer:
        self.budget.spend()
        return (interpreter or self.interpreter).run(as_read(self.inputs, row))
