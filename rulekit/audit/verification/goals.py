"""Find the regions in which each test decides the answer."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from random import Random
from typing import NamedTuple

from rulekit.language.block import Block
from rulekit.language.program import Program
from rulekit.language.rules import Test, Yields, one_sided
from rulekit.language.values import Value
from rulekit.passes.probe_values import probes, sides_of
from rulekit.passes.probes import Row
from rulekit.passes.regions.axes import GAP, read_as
from rulekit.passes.regions.bits import without
from rulekit.passes.regions.partition import Reach
from rulekit.passes.regions.search import Budget, OutOfBudget
from rulekit.passes.regions.space import Box, Place, Space, overlap

# The steps to find where one test is tried, and then where it decides the answer.
_REACHING_STEPS = 2_000
_DECIDING_STEPS = 300
_REGIONS_TRIED = 20
_LONG_LIST = 100
_LEANER = 3  # how many times fewer rows the two sides of each cut are than all its probes


Cuts = dict[Test, set[Value]]  # the cuts of one rule, each with sides to try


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
        self.block, self.whole, self.budget = block, budget, budget
        self.is_lean, self.n_dead = False, 0
        self.space = Space(program, [block])
        self.reach = Reach(self.space, block)
        self.inputs = {item.name for item in program.inputs}
        self.gaps = {name: GAP for name in self.space.axes if name in self.inputs}
        self.next_rule = block.next_rule.tolist()
        self.outcome_at = (block.is_leaf.cumsum() - 1).tolist()
        self.unlike_the_first = int((block.values != block.values[0]).any(axis=1).argmax())
        self.own_boxes: dict[int, Box | None] = {}
        is_label = block.yields is Yields.LABEL
        shares = block.probabilities(program.output.n_classes) if is_label else block.values
        self.values, self.shares = block.values.tolist(), shares.tolist()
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
        if self.block.n_outcomes > _LONG_LIST and box is not None and not place.exact:
            yield from self.reach.regions(place, self.gaps | box, budget)
        yield from self.reach.regions(place, box, budget)

    def _of_outcome(self, place: Place) -> Iterator[Goal]:
        if place.rule.outcome is not None:
            with suppress(OutOfBudget):
                region = next(self._regions(place, place.box), None)
                if region is None:
                    self.n_dead += 1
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
            sides = [allowed & passing, without(allowed, passing)]
            if self.is_lean and is_input and test.op.is_cut:
                values, sides = sides_of(axis.subject.kind, test), []
            cells = [axis.cell_of(read_as(axis.subject, value)) for value in values]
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
        if self.values[one] != self.values[other]:
            return 2
        return int(self.shares[one] != self.shares[other])

    def cuts_of(self, position: int) -> Cuts:
        """An input's cut has the two values that it parts, and a named number's pass and fail."""
        cuts: Cuts = {}
        for cut in (part for test in self.block.rules[position].tests for part in one_sided(test)):
            subject, sides = self.space.axes[cut.subject].subject, set[Value]((True, False))
            if cut.op.is_cut and cut.subject in self.inputs:
                sides = {*sides_of(subject.kind, cut)} - {*subject.missing}
            if cut.op.is_cut:
                cuts[cut] = {s for s in sides if (position, cut, s) not in self.out_of_reach}
        return cuts
