"""Build witness rows: those on which a faulty scorer would give a wrong answer."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

from rulekit.audit.trials import MeteredInterpreter
from rulekit.audit.verification.goals import BlockGoals, Goal
from rulekit.language.block import Block
from rulekit.language.program import Program
from rulekit.language.rules import Rule, Test
from rulekit.language.values import Kind, Value
from rulekit.passes.lowering import inputs_for
from rulekit.passes.nest import nest
from rulekit.passes.probe_values import beside, extremes, sides_of
from rulekit.passes.probes import Row, RowGenerator, Values, is_under
from rulekit.passes.regions.search import Budget, OutOfBudget
from rulekit.passes.regions.space import Box, Space
from rulekit.progress import progress
from rulekit.runtime.effort import interpreting_a_row
from rulekit.runtime.reference import Answer

# Limits on the number of rows, unless the user gives one.
_MOST_ROWS = 100_000
_MOST_CELLS = 3_000_000
# Estimated time in the reference interpreter: to cover every rule and cut, and for further rows.
_MOST_SECONDS, _SPARE_SECONDS = 18.0, 2.0
# The budget for getting past a list's earlier rules, and the number of rows that it is for.
_SEARCH_STEPS, _USUAL_ROWS = 350_000, 50_000
_FEWEST_ROWS = 200

_ROWS_FOR_A_TEST = 8
_RANDOM_ROWS = 200
_BASE_ROWS = 4
_MOST_COMBINATIONS = 10_000
# The most rows for one goal in a member of an ensemble, and the most that are tried for it.
_VARIETY = 16
_MOST_TRIALS = 600
# For a cut on a named number: the rows to draw, and the pairs to find on either side of it.
_DRAWS, _PAIRS = 60, 4
_HALVINGS = 20  # leaves rows on either side of a decision well clear of the margin for near ties


def _rows_needed(block: Block) -> int:
    return _ROWS_FOR_A_TEST * len(block.tests) + 1


def _usual_sizes(program: Program, n_inputs: int) -> tuple[int, int]:
    """How many rows to keep, and how many to try out."""
    each = interpreting_a_row(program)
    wanted = max(1.25 * sum(map(_rows_needed, program.all_blocks)), _SPARE_SECONDS / each)
    most = _MOST_ROWS, _MOST_CELLS / (n_inputs + 1), _MOST_SECONDS / each
    rows = max(_FEWEST_ROWS, int(min(wanted, *most)))
    return rows, min(rows, max(_FEWEST_ROWS, int(_SPARE_SECONDS / each)))


class _Forced(MeteredInterpreter):
    """Answers as if one block's outcome were another."""

    block: Block | None = None
    outcome = 0

    def first_match(self, block: Block, values: Mapping[str, Value | None]) -> tuple[Rule, int]:
        if block is not self.block:
            return super().first_match(block, values)
        return block.rules[block.is_leaf.nonzero()[0][self.outcome]], self.outcome


class Witnesses:
    """`rows` are the witnesses. `goals` has, for each block in use, what was learned of it."""

    def __init__(
        self, program: Program, most_rows: int | None = None, emit: Sequence[str] = ()
    ) -> None:
        self.program, self.inputs = program, inputs_for(program, emit)
        usual = _usual_sizes(program, len(self.inputs))
        most_rows, most_trials = (most_rows, most_rows) if most_rows else usual
        self.most_rows, self.generator = most_rows, RowGenerator(self.inputs, [program], False)
        self.interpreter = MeteredInterpreter(program, emit, cost=1)
        self.forced = _Forced(program, emit, cost=1)
        # A row that is tried takes one step of `budget`, which is the present search's share.
        self.trials = self.budget = Budget(most_trials)
        self.searching = Budget(_SEARCH_STEPS * max(most_rows // _USUAL_ROWS, 1))
        self._rows: dict[tuple[Value | None, ...], Row] = {}
        self.goals: list[BlockGoals] = []
        needed = {None, *program.needed, *program.needed_by(emit)}
        blocks = [b for b in (program.guard, *program.all_blocks) if b and b.name in needed]
        self._add_general_rows(most_rows // 4 if blocks else most_rows)
        if any(block.name for block in blocks):
            self._add(*self.generator.combinations(blocks, min(most_rows // 4, _MOST_COMBINATIONS)))
        wanted = sum(map(_rows_needed, blocks))
        with progress("building rows", len(blocks)) as advance:
            for block in blocks:
                room = (most_rows - len(self._rows)) / wanted
                self._add_block(block, room, self.trials.steps // wanted)
                wanted -= _rows_needed(block)
                advance(1)

    @property
    def rows(self) -> list[Row]:
        return list(self._rows.values())

    def with_constants(self, constants: Sequence[Value]) -> Iterator[Row]:
        """Witnesses with values put in that the program does not mention."""
        bases = self.generator.random.choices(self.rows, k=2 * _BASE_ROWS)
        for constant in constants:
            kind = Kind.TEXT if isinstance(constant, str) else Kind.NUMBER
            names = [item.name for item in self.inputs if item.kind is kind]
            yield from (b | {n: v} for v in beside(kind, [constant]) for n in names for b in bases)

    def _add(self, *rows: Row) -> None:
        for row in rows:
            if len(self._rows) < self.most_rows:
                self._rows.setdefault(tuple(row.values()), row)

    def _add_general_rows(self, spare: int) -> None:
        """Extreme values of each input, rows at random, and rows at the edge of a decision."""
        program, random, draw = self.program, self.generator.random, self.generator.draw
        ordinary = self.generator.ordinary
        self._add(ordinary, dict.fromkeys(ordinary))
        bases = [ordinary, *(draw() for _ in range(_BASE_ROWS if program.steps else 0))]
        changes = [(b, i.name, value) for b in bases for i in self.inputs for value in extremes(i)]
        for base, name, value in random.sample(changes, min(len(changes), spare // 2)):
            self._add(base | {name: value})
        drawn = [draw() for _ in range(min(_RANDOM_ROWS, spare // 4))]
        self._add(*drawn)
        self.budget, has_scores = self.trials.share(2), program.output.classes and not program.block
        with suppress(OutOfBudget):
            for one, other in pairwise(drawn if has_scores else ()):
                if self._label(one) != self._label(other):
                    self._add(*self.generator.edge(one, other, self._label, _HALVINGS))

    def _add_block(self, block: Block, room: float, trials: int) -> None:
        """`room` and `trials` are the rows to keep and to try, for each that the block needs."""
        goals = BlockGoals(self.program, block, self.searching)
        stop = len(self._rows) + room * _rows_needed(block)
        self.goals.append(goals)
        self.forced.block = block
        for goal in goals.of_rules(room):
            if block.name is None or block.name in self.program.value_names:
                self._add_plainly(goals.space, goal)
            else:
                self._add_for_member(goals.space, goal, int(min(room, _VARIETY)), trials)
        if len(self._rows) + _rows_needed(block) < stop:
            # Exports turn a long list into a tree, whose tests have other rows to part.
            for tree, _ in (nest(self.program, block, keep) for keep in ("rule", "label")):
                if tree is not block:
                    goals = BlockGoals(self.program, tree, self.searching)
                    for goal in goals.of_rules((stop - len(self._rows)) / _rows_needed(tree)):
                        self._add_plainly(goals.space, goal)

    def _add_plainly(self, space: Space, goal: Goal) -> None:
        if self._tests_numbers(goal):
            self.budget = Budget(_MOST_TRIALS, self.trials)
            self._add(*self._rows_for(space, goal._replace(outcomes=None), 1))
        else:
            self._add(self.generator.example(space, goal.box) | goal.values)

    def _add_for_member(self, space: Space, goal: Goal, variety: int, trials: int) -> None:
        """Other members of an ensemble can mask this one's outcome, so it gets varied rows."""
        each, self.budget = max(variety // 2, 1), Budget(min(trials, _MOST_TRIALS), self.trials)
        rows = self._rows_for(space, goal, each)
        if variety > 1 and goal.tried is not None:
            rows += self._rows_for(space, Goal(goal.tried, goal.values), each)
        if not rows and self._tests_numbers(goal):
            self._add_plainly(space, goal)
        else:
            self._add(*rows or [self.generator.draw_in(space, goal.box) | goal.values])

    def _tests_numbers(self, goal: Goal) -> bool:
        return not goal.box.keys() <= self.generator.inputs.keys()

    def _rows_for(self, space: Space, goal: Goal, variety: int) -> list[Row]:
        """Up to `variety` rows that meet a goal, no two with the same values for the steps.

        If the goal has outcomes, the first row is one whose label they decide, where there is one.
        """
        found: dict[str, Row] = {}
        deciding: list[Row] = []
        near: list[Row] = []
        with suppress(OutOfBudget):
            for row, values in self._rows_in(space, goal):
                steps = str([values[step.name or ""] for step in self.interpreter.steps])
                if found.setdefault(steps, row) is row and goal.outcomes and not deciding:
                    deciding = [found.pop(steps)] if self._decides_label(row, goal.outcomes) else []
                if len(found) + len(deciding) >= variety and (deciding or not goal.outcomes):
                    break
            for row in [*deciding, *found.values()][:1]:
                near += self._at_cut(space, goal.box, goal.cut, row) if goal.cut else ()
        return [*deciding, *found.values()][:variety] + near

    def _rows_in(self, space: Space, goal: Goal) -> Iterator[tuple[Row, Values]]:
        def values_of(row: Row) -> Values:
            return self._run(row | goal.values).values

        numbers = [name for name in goal.box if name not in self.generator.inputs]
        for row in self.generator.aimed_at(space, goal.box, values_of):
            values = values_of(row)
            if all(space.axes[name].cell_of(values[name]) & goal.box[name] for name in numbers):
                yield row | goal.values, values

    def _at_cut(self, space: Space, box: Box, cut: Test, row: Row) -> Iterator[Row]:
        """Rows whose named number is as near to a cut as the inputs can bring it."""
        bound = max(map(float, sides_of(Kind.NUMBER, cut)))
        side_of = is_under(lambda row: self._run(row).values, cut.subject, bound)
        side, pairs = side_of(row), 0
        for _ in range(_DRAWS if math.isfinite(bound) else 0):
            other = self.generator.draw_in(space, box)
            value = self._run(other).values[cut.subject]
            if value is not None and (value < bound) != side:
                yield from self.generator.edge(other, row, side_of)
                if (pairs := pairs + 1) == _PAIRS:
                    return

    def _decides_label(self, row: Row, outcomes: tuple[int, int]) -> bool:
        labels = set()
        for outcome in outcomes:
            self.forced.outcome = outcome
            labels.add(self.forced.answer(row, self.budget).prediction)
        return len(labels) > 1

    def _label(self, row: Row) -> Hashable:
        return self._run(row).prediction

    def _run(self, row: Row) -> Answer:
        return self.interpreter.answer(row, self.budget)
