"""Build the rows on which a faulty scorer would give itself away."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from rulekit.audit.sampling import Row, Sampler, as_read, is_under
from rulekit.audit.verification.probes import beside, every_combination, extremes, sides_of
from rulekit.audit.verification.targets import Target, Targets
from rulekit.language.block import Block
from rulekit.language.program import Predict, Program, reads
from rulekit.language.rules import Rule
from rulekit.language.values import Kind, Value
from rulekit.passes.nest import nest
from rulekit.passes.regions.space import Space
from rulekit.progress import progress
from rulekit.runtime.effort import interpreting_a_row
from rulekit.runtime.reference import Answer, Interpreter

# Unless a number is asked for, there are as many rows as all of these allow.
_MOST_ROWS = 100_000
_MOST_CELLS = 3_000_000
_MOST_SECONDS = 5.0  # of the reference interpreter, by estimate
_FEWEST_ROWS = 50
_ROWS_FOR_A_TEST = 8
_RANDOM_ROWS = 200
_BASE_ROWS = 4
_MOST_COMBINATIONS = 10_000
_VARIETY = 16
_DRAWS = 60
# This leaves rows on either side of a decision well clear of the margin for near ties.
_HALVINGS = 20


def usual_rows(program: Program) -> int:
    most = _MOST_CELLS / (len(program.used_inputs) + 1), _MOST_SECONDS / interpreting_a_row(program)
    return max(_FEWEST_ROWS, int(min(_MOST_ROWS, *most)))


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


class Witnesses:
    """`rows` are the witnesses. `targets` has, for each block in use, what was learned of it."""

    def __init__(self, program: Program, most_rows: int) -> None:
        self.program, self.inputs = program, program.used_inputs
        self.sampler = Sampler(self.inputs, [program], closed=False)
        self.interpreter, self.forced = Interpreter(program), _Forced(program)
        self.ordinary = self.sampler.ordinary()
        self.most_rows = most_rows
        self.runs_left = 4 * most_rows  # for trying rows out
        self._rows: dict[tuple[Any, ...], Row] = {}
        self.targets: list[Targets] = []
        needed = program.needed_by(reads(program.result))
        blocks = [block for block in program.blocks if block.name is None or block.name in needed]
        self._add_general_rows(most_rows // 4 if blocks else most_rows)
        if any(block.name for block in blocks):
            for row in every_combination(program, blocks, min(most_rows // 4, _MOST_COMBINATIONS)):
                self._add(row)
        wanted = sum(map(_rows_needed, blocks))
        with progress("building rows", len(blocks)) as advance:
            for block in blocks:
                self._add_block(block, (most_rows - len(self._rows)) * _rows_needed(block) / wanted)
                wanted -= _rows_needed(block)
                advance(1)

    @property
    def rows(self) -> list[Row]:
        return list(self._rows.values())

    def with_constants(self, constants: Sequence[Value]) -> Iterator[Row]:
        """Witnesses with values put in that the program does not mention."""
        bases = self.sampler.random.choices(self.rows, k=2 * _BASE_ROWS)
        for constant in constants:
            kind = Kind.TEXT if isinstance(constant, str) else Kind.NUMBER
            names = [item.name for item in self.inputs if item.kind is kind]
            yield from (b | {n: v} for v in beside(kind, constant) for n in names for b in bases)

    def _add(self, row: Row) -> None:
        if len(self._rows) < self.most_rows:
            self._rows.setdefault(tuple(row.values()), row)

    def _add_general_rows(self, room: int) -> None:
        """Extreme values of each input, rows at random, and rows at the edge of a decision."""
        random, draw = self.sampler.random, self.sampler.draw
        self._add(self.ordinary)
        self._add(dict.fromkeys(self.ordinary))
        bases = [self.ordinary, *(draw() for _ in range(_BASE_ROWS if self.program.steps else 0))]
        changes = [(b, i.name, value) for b in bases for i in self.inputs for value in extremes(i)]
        for base, name, value in random.sample(changes, min(len(changes), room // 2)):
            self._add(base | {name: value})
        previous = self.ordinary
        for _ in range(min(_RANDOM_ROWS, room // 4)):
            self._add(row := draw())
            if self._decides_by_arithmetic() and self._label(row) != self._label(previous):
                for near in self.sampler.edge(previous, row, self._label, _HALVINGS):
                    self._add(near)
            previous = row

    def _decides_by_arithmetic(self) -> bool:
        is_sum = isinstance(self.program.result, Predict) and bool(self.program.output.classes)
        return is_sum and self.runs_left > 3 * self.most_rows

    def _add_block(self, block: Block, room: float) -> None:
        targets, stop = Targets(self.program, block), len(self._rows) + room
        self.targets.append(targets)
        self.forced.force(block)
        # What a member of an ensemble says shows only if the others let it, so it needs more rows.
        plenty = room / _rows_needed(block)
        variety = int(min(max(plenty, 1), _VARIETY)) if block.name else 0
        for target in targets.of_rules(plenty):
            self._add_target(targets.space, target, variety - variety // 2)
            if variety > 1 and target.tried is not None:
                self._add_target(targets.space, Target(target.tried, target.values), variety // 2)
        if len(self._rows) + _rows_needed(block) < stop:
            # Exports turn a long list into a tree, whose tests have other rows to part.
            for tree, _ in (nest(self.program, block, keep) for keep in ("rule", "label")):
                if tree is not block:
                    targets, left = Targets(self.program, tree), stop - len(self._rows)
                    for target in targets.of_rules(left / _rows_needed(tree)):
                        self._add_target(targets.space, target, 0)

    def _add_target(self, space: Space, target: Target, variety: int) -> None:
        """With `variety`, add up to so many rows on which the program's steps differ."""
        numbers = [name for name in target.box if name not in self.ordinary]
        if not numbers and not (variety and self.runs_left > 0):
            examples = {name: space.axes[name].example(cells) for name, cells in target.box.items()}
            self._add(self.ordinary | examples | target.values)
            return
        found: dict[str, Row] = {}
        swaying: list[Row] = []
        for row, values in self._rows_in(space, target, numbers):
            steps = str([values[step.name or ""] for step in self.interpreter.steps])
            if steps not in found:
                found[steps] = row
                if (
                    variety
                    and not swaying
                    and target.outcomes
                    and self._sways(row, target.outcomes)
                ):
                    swaying = [found.pop(steps)]
            if len(found) + len(swaying) >= variety and (
                swaying or not variety or not target.outcomes
            ):
                break
        rows = [*swaying, *found.values()][: max(variety, 1)]
        for row in rows + list(self._at_cut(space, target, rows[0]) if rows else ()):
            self._add(row)

    def _rows_in(
        self, space: Space, target: Target, numbers: list[str]
    ) -> Iterator[tuple[Row, dict[str, Any]]]:
        """Rows of a target drawn at random, each with the values of its steps."""

        def values_of(row: Row) -> dict[str, Any]:
            return self._run(row | target.values).values

        for row in self.sampler.aimed_at(space, target.box, values_of):
            values = values_of(row)
            if all(space.axes[name].cell_of(values[name]) & target.box[name] for name in numbers):
                yield row | target.values, values
            if self.runs_left <= 0:
                return

    def _at_cut(self, space: Space, target: Target, row: Row) -> Iterator[Row]:
        """Rows whose named number is as near to a cut as the inputs can bring it."""
        box, cut = target.box, target.cut
        if cut is None:
            return
        bound = max(map(float, sides_of(Kind.NUMBER, cut)))
        side_of = is_under(lambda row: self._run(row).values, cut.subject, bound)
        found = 0
        for _ in range(_DRAWS if math.isfinite(bound) else 0):
            if self.runs_left <= 0 or found == _BASE_ROWS:
                return
            other = self.sampler.draw_in(space, box)
            if self._run(other).values[cut.subject] is not None and side_of(other) != side_of(row):
                yield from self.sampler.edge(other, row, side_of)
                found += 1

    def _sways(self, row: Row, outcomes: tuple[int, int]) -> bool:
        labels = set()
        for self.forced.outcome in outcomes:
            labels.add(self._run(row, self.forced).prediction)
        return len(labels) > 1

    def _label(self, row: Row) -> Any:
        return self._run(row).prediction

    def _run(self, row: Row, interpreter: Interpreter | None = None) -> Answer:
        self.runs_left -= 1
        return (interpreter or self.interpreter).run(as_read(self.inputs, row))


def _rows_needed(block: Block) -> int:
    return _ROWS_FOR_A_TEST * len(block.tests) + 1
