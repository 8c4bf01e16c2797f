"""Prove a claim or find rows that break it, by branch and bound over regions.

Bounds on the circuit show that the claim holds in a region. Where they do not, a row of the region
is tried in the reference interpreter, and then the region is split on a test that some block
makes. A region in which every test is settled behaves like any one of its rows, so the search is
complete for rules and sums of rules. Only arithmetic on the inputs themselves can leave it open.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice, pairwise
from typing import NamedTuple

from rulekit.audit.bounds import HOLDS, BlockBounds, CircuitBounds, RegionBounds, Rise, Violation
from rulekit.audit.messages import OUT_OF_STEPS
from rulekit.audit.trials import MeteredInterpreter
from rulekit.language.block import Block
from rulekit.language.claims import Monotone, Requirement, ValueRequirement
from rulekit.language.program import Program
from rulekit.language.rules import Op, Rule, Test, Yields
from rulekit.language.spelling import name_text
from rulekit.language.values import FIRST_DAY, Kind, Value
from rulekit.passes.circuit import LARGEST, Do
from rulekit.passes.lowering import Builder
from rulekit.passes.probes import Row, RowGenerator, Values
from rulekit.passes.regions.axes import GAP, OrderedAxis
from rulekit.passes.regions.bits import below, each, set_of, without
from rulekit.passes.regions.search import MAX_RULES, Budget, OutOfBudget
from rulekit.passes.regions.space import Box
from rulekit.runtime.reference import Answer
from rulekit.wording import listed

# A computed probability that moves by less than this part of itself has only been rounded.
_ROUNDING = 1e-12
# The search of one cut may take this part of the steps that are left.
_SHARES = 4
# After so many regions that arithmetic leaves open, more would only cost time.
_MOST_OPEN = 40
_RANDOM_ROWS = 300


class Counterexample(NamedTuple):
    rows: tuple[Row, ...]  # one that breaks a requirement, or two that break a direction
    answers: tuple[Answer, ...]
    region: Box  # where the search had got to


class Verdict(NamedTuple):
    """A claim with neither of these is proved."""

    counterexample: Counterexample | None = None
    limit: str | None = None  # why it is undecided

    @property
    def is_proved(self) -> bool:
        return not (self.counterexample or self.limit)


class _Refuted(Exception):
    """Ends the search. Its argument is the counterexample."""


class _Candidate(NamedTuple):
    """A region that may hold a counterexample."""

    violation: Violation
    region: Box
    known: RegionBounds


def is_searchable(program: Program) -> bool:
    return all(block.n_outcomes <= MAX_RULES for block in program.all_blocks)


class Prover(ABC):
    """`watched` are the nodes of the circuit that the claim is about.

    With `in_range`, the proof leaves out rows that give arithmetic huge or tiny numbers.
    """

    def __init__(
        self,
        builder: Builder,
        watched: Sequence[int],
        tests: Sequence[Test],
        closed: bool,
        in_range: bool,
        deciding: int | None = None,
    ) -> None:
        """`deciding` is the MATCH of the block that the claim is about, if not the result."""
        self.program, self.circuit = program, circuit = builder.program, builder.circuit
        answer, nodes = circuit.answer, circuit.nodes
        guard = [] if answer.abstains is None else [answer.abstains]
        # What the result's rules give directly is bounded only on demand, since that is costly.
        direct = (Do.LOOKUP, (answer.outcome,))
        wanted = [node for node in watched if (nodes[node].do, nodes[node].operands) != direct]
        deciding = answer.outcome if deciding is None else deciding
        searched = [deciding, *watched, *guard]
        self.bounds = CircuitBounds(builder, wanted, searched, tests, closed, in_range)
        self.space, self.inputs = self.bounds.space, self.bounds.inputs
        self.result = self.bounds.blocks.get(deciding)
        self.guard = self.bounds.blocks[nodes[guard[0]].operands[0]] if guard else None
        self.generator = RowGenerator(self.inputs.values(), [program], closed)
        self.interpreter = MeteredInterpreter(program, self.bounds.needed)
        self.open_regions, self.limit = 0, ""

    def run(self, budget: Budget) -> Verdict:
        try:
            try:
                self.search(budget)
            except OutOfBudget:
                self.limit = self.limit or OUT_OF_STEPS
            with suppress(OutOfBudget):
                for _ in range(_RANDOM_ROWS if self.limit else 0):
                    self.try_at_random(budget)
        except _Refuted as refuted:
            return Verdict(*refuted.args)
        return Verdict(limit=self.limit or None)

    @abstractmethod
    def search(self, budget: Budget) -> None: ...

    @abstractmethod
    def try_at_random(self, budget: Budget) -> None: ...

    @abstractmethod
    def violation(self, known: RegionBounds, budget: Budget) -> Violation: ...

    @abstractmethod
    def try_row(self, row: Row, rise: Rise | None, region: Box, budget: Budget) -> None: ...

    def candidates(
        self, regions: Iterable[Box], rise: Rise | None, budget: Budget
    ) -> list[_Candidate]:
        """The regions in which the claim is not proven, the likeliest to break it last."""
        found = []
        for region in regions:
            known = self.bounds.within(region, rise, budget)
            if known and (violation := self.violation(known, budget)).size:
                found.append(_Candidate(violation, region, known))
        return sorted(found, key=lambda candidate: candidate.violation.size)

    def descend(self, pending: list[_Candidate], budget: Budget) -> None:
        """Search these regions depth first. Running out of budget leaves the claim undecided."""

        def values_of(row: Row) -> Values:
            return self.interpreter.answer(row, budget).values

        try:
            while pending and self.open_regions < _MOST_OPEN:
                violation, region, known = pending.pop()
                suspect = region | violation.box
                row = self._typical | self.generator.example_values(self.space, suspect)
                self.try_row(row, known.rise, suspect, budget)
                if question := self._question(known):
                    name, cells = question
                    rest = without(region.get(name, self.space.possible[name]), cells)
                    halves = [region | {name: cells}, region | {name: rest}]
                    pending += self.candidates(halves, known.rise, budget)
                elif names := self._unsettled(known):
                    self.open_regions += 1
                    self.limit = f"it depends on arithmetic with {listed(map(name_text, names))}"
                    self.limit += ", and no row was found that breaks it"
                    aimed = islice(self.generator.aimed_at(self.space, suspect, values_of), 16)
                    extreme = (row | {n: v} for n in names for v in self._extremes(n, suspect))
                    for other in chain(extreme, aimed):
                        self.try_row(other, known.rise, suspect, budget)
        except OutOfBudget:
            self.limit = self.limit or OUT_OF_STEPS

    def _extremes(self, name: str, region: Box) -> list[float]:
        """The ends of an input's cells, where arithmetic is likeliest to fail."""
        item, axis = self.inputs[name], self.space.axes[name]
        cells = region.get(name, axis.possible)
        if self.bounds.in_range or item.kind is not Kind.NUMBER or not cells & axis.values:
            return []
        ends = self.bounds.ends(name, cells)
        values = dict.fromkeys([*ends, *(min(max(end, -LARGEST), LARGEST) for end in ends)])
        return [value for value in values if value not in item.missing]

    @cached_property
    def _typical(self) -> Row:
        """A row of defaults. An input without one gets a value from the middle of its cuts."""
        row = dict(self.generator.ordinary)
        for name, axis in self.space.axes.items():
            cells = list(each(axis.real))
            if name in row and axis.subject.default is None and cells:
                row[name] = axis.example(1 << cells[(len(cells) - 1) // 2])
        return row

    def _question(self, known: RegionBounds) -> tuple[str, int] | None:
        """What to split on: the result's tests, then those of the block that is least certain."""

        def uncertainty(block: BlockBounds) -> tuple[float, float]:
            parts = [known.nodes[node] for node in block.tables]
            change = sum(part.change[1] - part.change[0] for part in parts)
            return change, sum(part.high - part.low for part in parts)

        if self.bounds.splits_steps and not known.rise:
            for block in self.bounds.blocks.values():
                if question := block.question(known, known.subjects):
                    return question
        first = [block for block in (self.guard, self.result) if block]
        steps = (block for block in self.bounds.blocks.values() if block not in first)
        for block in (*first, *sorted(steps, key=uncertainty, reverse=True)):
            if question := block.question(known, self.inputs):
                return question
        for name in self.bounds.computed:
            cells = known.region.get(name, self.space.possible[name])
            if cells.bit_count() > 1 and not (known.rise and name == known.rise.name):
                return name, cells & -cells
        return None

    def _unsettled(self, known: RegionBounds) -> list[str]:
        """The computed inputs that still have many values, in a region that cannot be split."""
        cells = {n: [known.region.get(n, self.space.possible[n])] for n in self.bounds.computed}
        if known.rise and known.rise.name in cells:
            cells[known.rise.name] = [known.rise.before, known.rise.after]
        return [n for n, sides in cells.items() if not all(self.is_point(n, c) for c in sides)]

    def is_point(self, name: str, cell: int) -> bool:
        axis = self.space.axes[name]
        if cell != GAP and isinstance(axis, OrderedAxis):
            return len(set(axis.ends(cell))) == 1
        return cell == GAP or axis.subject.kind is Kind.BOOLEAN


class NeverFires(NamedTuple):
    """The claim that no row with an answer fires an outcome of a block.

    The block need not be in the program, and may test what follows the result.
    """

    block: Block
    outcome: int


def asking(tests: Sequence[Test]) -> Block:
    """A block whose outcome is 0 where all the tests hold, and else 1."""
    otherwise = [Rule((), 1.0)] if tests else []
    return Block.of([Rule(tuple(tests), 0.0), *otherwise], Yields.NUMBER)


class RequirementProver(Prover):
    """No row that passes the tests may fire a `wrong` outcome of a block, or of the guard.

    Where a predict line gives the label, there is no block, and its scores are bounded instead.
    """

    def __init__(
        self,
        program: Program,
        claim: Requirement | ValueRequirement | NeverFires,
        closed: bool,
        in_range: bool = False,
    ) -> None:
        builder, block = Builder(program), program.block
        self.tests = () if isinstance(claim, NeverFires) else claim.tests
        if isinstance(claim, Requirement):
            self.label, labels = claim.label, block.labels.tolist() if block else []
            self.wrong = set_of([n for n, label in enumerate(labels) if label != claim.label])
        else:
            block, outcome = claim if isinstance(claim, NeverFires) else (asking(claim.then), 1)
            self.wrong = 1 << outcome
        self.match = builder.match(block) if block else None
        watched = [] if block else [builder.circuit.answer.prediction, *builder.circuit.result]
        super().__init__(builder, watched, self.tests, closed, in_range, self.match)
        self.region = self.space.box(self.tests, {})
        # A row with no answer breaks a requirement, unless that tests what follows the result.
        later = {program.label_name, *(step.name for step in program.later_steps)}
        is_exempt = isinstance(claim, NeverFires) or any(t.subject in later for t in self.tests)
        self.abstaining = 0 if is_exempt else below(len(program.abstentions))

    def search(self, budget: Budget) -> None:
        if self.region is not None:
            self.descend(self.candidates([self.region], None, budget), budget.share(2))

    def try_at_random(self, budget: Budget) -> None:
        region = self.region or {}
        self.try_row(self.generator.draw_in(self.space, region), None, region, budget)

    def try_row(self, row: Row, rise: Rise | None, region: Box, budget: Budget) -> None:
        answer = self.interpreter.answer(row, budget)
        if answer.prediction is None:
            is_wrong = bool(self.abstaining)
        elif self.match is None:
            is_wrong = answer.prediction != self.label
        else:
            outcome = self.circuit.nodes[self.match].block.outcome_for(answer.values)
            is_wrong = bool(self.wrong >> outcome & 1)
        passes = (
            self.program.subject(t.subject).passes(t, answer.values[t.subject]) for t in self.tests
        )
        if is_wrong and all(passes):
            raise _Refuted(Counterexample((row,), (answer,), region))

    def violation(self, known: RegionBounds, budget: Budget) -> Violation:
        for block, wrong in (self.guard, self.abstaining), (self.result, self.wrong):
            if block and (box := block.firing(known.region, wrong, budget)) is not None:
                return Violation(1 + self._overlap(known, box), box)
        line = self.program.result
        if self.result or isinstance(line, Block):
            return HOLDS
        label, prediction = self.label, known.nodes[self.circuit.answer.prediction]
        if prediction.low == prediction.high == label:
            return HOLDS
        scores = [known.nodes[node] for node in self.circuit.result]
        if line.fallback != label and any(score.missing for score in scores):
            return Violation(math.inf, {})
        rivals = (score.high for other, score in enumerate(scores) if other != label)
        return Violation(1 + max(max(rivals) - scores[label].low, 0.0), {})

    def _overlap(self, known: RegionBounds, box: Box) -> float:
        """How much the named numbers' ranges overlap a box. It guides the search of a large sum."""
        overlap = 0.0
        for name, value in known.subjects.items():
            if box.get(name, GAP) != GAP:
                low, high = self.bounds.ends(name, box[name])
                overlap += max(min(high, value.high) - max(low, value.low), 0.0)
        return overlap


class MonotoneProver(Prover):
    """The claim holds if it does from each cell of the input to the next, and within each cell."""

    def __init__(
        self, program: Program, claim: Monotone, closed: bool, in_range: bool = False
    ) -> None:
        name, kind = claim.subject, program.subject(claim.subject).kind
        # This test holds of every real value. It gives the input an axis in its order.
        test = Test(name, Op.GE, FIRST_DAY if kind is Kind.DATE else -math.inf)
        test = Test(name, Op.PRESENT) if kind in (Kind.BOOLEAN, Kind.TEXT) else test
        self.name, self.way = name, 1 if claim.rising else -1
        builder, event = Builder(program), program.event
        answer = builder.circuit.answer
        # The way that each node must go. Of two classes, the index of the first is the lower.
        self.ways = [(answer.prediction, -self.way if event == 0 else self.way)]
        if event is not None:
            self.ways.insert(0, (answer.probabilities[event], self.way))
        super().__init__(builder, [node for node, _ in self.ways], [test], closed, in_range)
        self.axis = self.space.axes[name]
        self.cells = [1 << cell for cell in each(self.axis.real)]
        self.is_computed = name in self.bounds.computed
        self.tolerance = self.result.tolerance if self.result and not program.steps else _ROUNDING

    def search(self, budget: Budget) -> None:
        values = self.axis.real
        with suppress(OutOfBudget):
            rise = Rise(self.name, values, values)
            if not values or not self.candidates([{}], rise, budget.share(2)):
                return
        steps = [Rise(self.name, *pair) for pair in pairwise(self.cells)]
        if self.is_computed:
            steps += [Rise(self.name, c, c) for c in self.cells if not self.is_point(self.name, c)]
        suspects = []
        for step in steps:
            try:
                suspects += self.candidates([{}], step, budget.share(_SHARES))
            except OutOfBudget:
                self.limit = OUT_OF_STEPS
        for suspect in sorted(suspects, key=lambda candidate: -candidate.violation.size):
            self.descend([suspect], budget.share(_SHARES))
        for pair in self._distant_pairs():
            self.descend(self.candidates([{}], pair, budget), budget.share(_SHARES))

    def _distant_pairs(self) -> Iterator[Rise]:
        """Pairs of distant cells. They need comparing if the program may abstain between them."""
        tests = [test for line in self.program.abstentions for test in line.tests]
        names = (t.subject for t in tests if not (t.subject == self.name and t.op.is_gap))
        if self.name in self.program.needed_by(names):
            for n, low in enumerate(self.cells):
                yield from (Rise(self.name, low, high, False) for high in self.cells[n + 2 :])

    def try_at_random(self, budget: Budget) -> None:
        if self.cells:
            low, high = sorted(self.generator.random.choices(self.cells, k=2))
            self.try_row(self.generator.draw(), Rise(self.name, low, high), {}, budget)

    def try_row(self, row: Row, rise: Rise | None, region: Box, budget: Budget) -> None:
        assert rise is not None
        rows = (row | {self.name: value} for value in self._values(rise))
        answered = [(row, self.interpreter.answer(row, budget)) for row in rows]
        answered = [pair for pair in answered if pair[1].prediction is not None]
        for (lower, first), (higher, second) in pairwise(answered):
            (was, old), (now, new) = map(self._label_and_risk, (first, second))
            allowed = self.tolerance * max(abs(old), abs(new))
            if self.way * (now - was) < 0 or self.way * (new - old) < -allowed:
                raise _Refuted(Counterexample((lower, higher), (first, second), region))

    def _label_and_risk(self, answer: Answer) -> tuple[int, float]:
        event = self.program.event
        if event is None:
            return 0, answer.prediction
        return answer.prediction == event, answer.probabilities[event]

    def _values(self, rise: Rise) -> Sequence[Value | None]:
        """A value from either cell, and more of them where arithmetic can tell them apart."""
        if (subject := self.axis.subject).order:
            return [self.axis.example(rise.before), self.axis.example(rise.after)]
        values = set()
        for cell in rise.before, rise.after:
            values.add(near := float(self.axis.example(cell) or 0))
            if self.is_computed and isinstance(self.axis, OrderedAxis):
                low, high = self.bounds.ends(self.name, cell)
                drawn = (self.generator.draw_in(self.space, {self.name: cell}) for _ in range(3))
                found = [near - 1, near + 1, *(row[self.name] for row in drawn)]
                found += self._extremes(self.name, {self.name: cell})
                values.update(v for v in found if isinstance(v, float) and low <= v <= high)
        return sorted(values.difference(subject.missing, subject.special))

    def violation(self, known: RegionBounds, budget: Budget) -> Violation:
        guard, result, answering = self.guard, self.result, 1 << len(self.program.abstentions)
        if guard and any(not guard.possible(side) & answering for side in guard.sides(known)):
            return HOLDS  # one of the two rows has no answer
        size: float = 0.0
        hint: Box = {}
        for node, way in self.ways:
            if result and node in result.tables:
                crossing = result.change(known, node, -way, budget)
                hint = hint or crossing.box
                if not (crossing.size and self.interpreter.steps):
                    size += min(crossing.size, 1e300)
                    continue
                # A rule can be crossed only if a named number gets to it.
                known.nodes[node] = result.bounds(known, node, budget)
            least, most = known.nodes[node].change
            size += max(-least if way > 0 else most, 0.0)
        return Violation(size, hint)
