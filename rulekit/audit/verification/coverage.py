"""Find the regions in which each test decides the answer, and measure coverage of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from random import Random
from typing import NamedTuple

import numpy as np

from rulekit.language.block import Block
from rulekit.language.program import Input, Program
from rulekit.language.rules import Test, Yields, one_sided
from rulekit.language.values import Value
from rulekit.passes.probe_values import probes, sides_of
from rulekit.passes.probes import Row
from rulekit.passes.regions.axes import GAP, read_as
from rulekit.passes.regions.bits import without
from rulekit.passes.regions.partition import Reach
from rulekit.passes.regions.search import Budget, OutOfBudget
from rulekit.passes.regions.space import Box, Place, Space, overlap
from rulekit.runtime.vectorised import holds
from rulekit.table.columns import Column, Table, column_of

# The steps to find where one test is tried, and then where it decides the answer.
_REACHING_STEPS = 2_000
_DECIDING_STEPS = 300
_REGIONS_TRIED = 20
_LONG_LIST = 100
_LEANER = 3  # how many times fewer rows the two sides of each cut are than all its probes


class Goal(NamedTuple):
    """Any row of the box, with these values put in, is a witness."""

    box: Box
    values: Row
    # The outcomes that such a row gets if the test passes and if it fails, where both are known.
    outcomes: tuple[int, int] | None = None
    tried: Box | None = None  # a wider box, with other outcomes, in which the test is tried
    cut: Test | None = None  # a cut on a named number, of which a row can only come near


class BlockGoals:
    """Finds the goals that cover a block, and records what no row can reach."""

    def __init__(self, program: Program, block: Block, budget: Budget) -> None:
        """`budget` is for all the searches of a flat list."""
        self.program, self.block = program, block
        self.whole = self.budget = budget
        self.is_long, self.is_lean = block.n_outcomes > _LONG_LIST, False
        self.space = Space(program, [block])
        self.reach = Reach(self.space, block)
        self.inputs = {item.name for item in program.inputs}
        self.gaps = {name: GAP for name in self.space.axes if name in self.inputs}
        self.next_rule = block.next_rule.tolist()
        self.outcome_at = (block.is_leaf.cumsum() - 1).tolist()
        self.unlike_the_first = int((block.values != block.values[0]).any(axis=1).argmax())
        self.own_boxes: dict[int, Box | None] = {}
        self.dead: set[int] = set()
        # (rule, test, value): no row puts the value to the test. For a named number, pass or fail.
        self.out_of_reach: set[tuple[int, Test, object]] = set()

    def of_rules(self, room: float) -> Iterator[Goal]:
        """The goals of each rule. `room` is the rows that are available for each that is needed.

        Below 1, a cut gets only its two sides. Far below, only a random share of the rules do.
        """
        random, n_rules = Random(0), len(self.block.rules)
        self.is_lean = room < 1
        share = min(room * _LEANER, 1.0)
        for place in self.space.places(self.block):
            if random.random() < share:
                # A hard rule may take many times its share, since most take less.
                self.budget = self.whole.share(max(int((n_rules - place.position) * share) // 4, 1))
                yield from self._of_outcome(place)
                yield from self._of_tests(place)

    def _regions(self, place: Place, box: Box | None) -> Iterator[Box]:
        """Where a rule is tried. In a long list, missing values get past earlier rules soonest."""
        budget = Budget(_REACHING_STEPS, self.budget)
        if self.is_long and box is not None and not place.exact:
            yield from self.reach.regions(place, self.gaps | box, budget)
        yield from self.reach.regions(place, box, budget)

    def _of_outcome(self, place: Place) -> Iterator[Goal]:
        if place.rule.outcome is not None:
            with suppress(OutOfBudget):
                region = next(self._regions(place, place.box), None)
                if region is None:
                    self.dead.add(place.outcome)
                else:
                    rival = 0 if self._contrast(place.outcome, 0) == 2 else self.unlike_the_first
                    yield Goal(region, {}, (place.outcome, rival))

    def _of_tests(self, place: Place) -> Iterator[Goal]:
        tests = [part for test in place.rule.tests for part in one_sided(test)]
        for t, test in enumerate(tests):
            rest = self.space.box(tests[:t] + tests[t + 1 :], place.context)
            name, axis = test.subject, self.space.axes[test.subject]
            allowed = 0 if rest is None else rest.get(name, axis.possible)
            is_input, passing = name in self.inputs, axis.cells(test)
            found: dict[int, Goal | None] = {}
            values: Sequence[Value | None] = probes(axis.subject, test) if is_input else [None]
            if self.is_lean and is_input and test.op.is_cut:
                values = list(sides_of(axis.subject.kind, test))
            cells = [axis.cell_of(read_as(axis.subject, value)) for value in values]
            sides = [allowed & passing, without(allowed, passing)]
            sides = [] if self.is_lean and is_input and test.op.is_cut else sides
            for cell in dict.fromkeys([*cells, *sides]):
                box = {**rest, name: cell} if rest is not None and cell & allowed else None
                with suppress(OutOfBudget):
                    found[cell] = self._deciding(place, box)
            for value, cell in zip(values, cells):
                if goal := found.get(cell):
                    yield goal._replace(values={name: value} if is_input else {})
                elif cell in found:
                    self.out_of_reach.add((place.position, test, value))
            for passes, side in zip((True, False), sides):
                if not is_input and side in found and not found[side]:
                    self.out_of_reach.add((place.position, test, passes))
                # A side needs no row of its own if its value next to the cut changes the label.
                near = (found.get(cell) for cell in cells if cell & side & axis.values)
                if (goal := found.get(side)) and not any(map(self._changes_label, near)):
                    yield goal._replace(cut=None if is_input or not test.op.is_cut else test)

    def _changes_label(self, goal: Goal | None) -> bool:
        return bool(goal and goal.outcomes and self._contrast(*goal.outcomes) == 2)

    def _deciding(self, place: Place, box: Box | None) -> Goal | None:
        """The part of a box where the answers for passing and failing the rule differ most."""
        position, outcome, regions = place.position, place.outcome, self._regions(place, box)
        first = next(regions, None)
        if first is None:
            return None
        best, most, budget = Goal(first, {}), 0, Budget(_DECIDING_STEPS)
        with suppress(OutOfBudget):
            for region in chain([first], islice(regions, _REGIONS_TRIED)):
                is_leaf = place.rule.outcome is not None
                ends = [(outcome, region)] if is_leaf else self._ends(position + 1, region, budget)
                for passed, inner in ends:
                    for failed, both in self._ends(self.next_rule[position], inner, budget):
                        if (contrast := self._contrast(passed, failed)) > most:
                            best, most = Goal(both, {}, (passed, failed), region), contrast
                        if most == 2:
                            return best
        return best

    def _ends(self, start: int, region: Box, budget: Budget) -> Iterator[tuple[int, Box]]:
        """Where the rows of a region end up if they start at a rule."""
        pending = [(start, region)]
        while pending:
            budget.spend()
            position, region = pending.pop()
            rule = self.block.rules[position]
            if position not in self.own_boxes:
                self.own_boxes[position] = self.space.box(rule.tests, {})
            own = self.own_boxes[position]
            if own is None or overlap(region, own) is None:
                pending.append((self.next_rule[position], region))
                continue
            for name, cells in self.space.unsettled(own, region).items():
                failing = self.space.outside(region, name, cells)
                pending += [(self.next_rule[position], failing)] if failing else []
                region = {**region, name: cells}
            if rule.outcome is None:
                pending.append((position + 1, region))
            else:
                yield self.outcome_at[position], region

    def _contrast(self, one: int, other: int) -> int:
        """2 if two outcomes differ in value, 1 if only in their probabilities, and else 0."""
        values, shares = self._answers
        return 2 if values[one] != values[other] else int(shares[one] != shares[other])

    @cached_property
    def _answers(self) -> tuple[list[object], list[object]]:
        block, n_classes = self.block, self.program.output.n_classes
        shares = block.probabilities(n_classes) if block.yields is Yields.LABEL else block.values
        return block.values.tolist(), shares.tolist()


@dataclass(frozen=True)
class Coverage:
    rules: int
    rules_covered: int
    rules_dead: int  # proven unable to fire
    cuts: int
    cuts_covered: int  # tried on each side that a row can reach

    def __str__(self) -> str:
        dead = f" ({self.rules_dead:,} can never fire)" if self.rules_dead else ""
        rules = f"{self.rules_covered:,} of {self.rules:,} rules{dead}"
        return f"{rules}, and {self.cuts_covered:,} of {self.cuts:,} cuts on both sides"


class CoverageTracker:
    """Follows rows through each block, to see which rules and cuts they exercise."""

    def __init__(self, program: Program, blocks: Sequence[BlockGoals]) -> None:
        self.program, self.traces = program, [_Trace(goals) for goals in blocks]

    def follow(self, rows: Sequence[Mapping[str, Value | None]]) -> None:
        """Each row has its inputs and steps, as the interpreter gives them."""
        names = {name for trace in self.traces for name in trace.goals.block.subjects}
        columns = table_of(map(self.program.subject, names), rows).by_name
        for trace in self.traces:
            trace.follow(columns, len(rows))

    def coverage(self) -> Coverage:
        totals = [sum(counts) for counts in zip(*(trace.counts() for trace in self.traces))]
        return Coverage(*totals or [0] * 5)


class _Trace:
    def __init__(self, goals: BlockGoals) -> None:
        self.goals, self.rules = goals, goals.block.rules
        self.subjects = {name: axis.subject for name, axis in goals.space.axes.items()}
        self.fired: set[int] = set()
        # For each rule, its cuts with the sides that are still to be seen.
        self.unseen = [self._cuts(position) for position in range(len(self.rules))]

    def follow(self, columns: Mapping[str, Column], n_rows: int) -> None:
        pending = [(0, np.arange(n_rows))]
        while pending:
            position, rows = pending.pop()
            if not len(rows):
                continue
            rule, values, passes = self.rules[position], {}, {}
            for test in (part for whole in rule.tests for part in one_sided(whole)):
                name, column = test.subject, columns[test.subject]
                values[name] = column.values[rows]
                here = Column(name, column.kind, values[name], column.levels)
                passes[test] = holds(test, self.subjects[name], here)
            n_failed = sum((~passed for passed in passes.values()), np.zeros(len(rows), int))
            for cut, sides in self.unseen[position].items():
                # A cut counts as tried only on a row that passes the rule's other tests.
                x = values[cut.subject]
                tried = (n_failed == ~passes[cut]) & (x == x)
                seen = (x if cut.subject in self.goals.inputs else passes[cut])[tried]
                sides -= {side for side in sides if (seen == side).any()}
            matches = n_failed == 0
            if rule.tests:
                pending.append((self.goals.next_rule[position], rows[~matches]))
            if rule.outcome is None:
                pending.append((position + 1, rows[matches]))
            elif matches.any():
                self.fired.add(position)

    def counts(self) -> tuple[int, int, int, int, int]:
        cuts = [sides for unseen in self.unseen for sides in unseen.values()]
        block, covered = self.goals.block, sum(not sides for sides in cuts)
        return block.n_outcomes, len(self.fired), len(self.goals.dead), len(cuts), covered

    def _cuts(self, position: int) -> dict[Test, set[Value]]:
        parts = (part for test in self.rules[position].tests for part in one_sided(test))
        return {cut: self._sides(position, cut) for cut in parts if cut.op.is_cut}

    def _sides(self, position: int, cut: Test) -> set[Value]:
        """For an input, the two values that the cut parts. For a named number, pass and fail."""
        is_input = cut.subject in self.goals.inputs
        subject = self.subjects[cut.subject]
        sides: set[Value] = (
            {*sides_of(subject.kind, cut)} - {*subject.missing} if is_input else {True, False}
        )
        return {side for side in sides if (position, cut, side) not in self.goals.out_of_reach}


def table_of(subjects: Iterable[Input], rows: Sequence[Mapping[str, Value | None]]) -> Table:
    columns = (column_of(s.name, s.kind, [row[s.name] for row in rows]) for s in subjects)
    return Table(tuple(columns), len(rows))
