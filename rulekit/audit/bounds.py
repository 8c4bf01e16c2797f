"""Bounds on what a program answers in a region, and on how that changes as one input rises."""

import math
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rulekit.audit.intervals import ABSENT, Interval, Missing, Span, transfer_for, unknown
from rulekit.language.block import Block
from rulekit.language.program import Input
from rulekit.language.rules import Op, Rule, Test, Yields
from rulekit.language.values import Kind
from rulekit.passes.circuit import LARGEST, Do
from rulekit.passes.lowering import Builder
from rulekit.passes.regions.axes import GAP, Axis, OrderedAxis
from rulekit.passes.regions.bits import below, each, highest, lowest, without
from rulekit.passes.regions.search import Budget, RuleIndex, firings, unmatched
from rulekit.passes.regions.space import Box, Space, overlap

# A proof `in_range` assumes that an input to arithmetic is 0, or between these in size. Beyond them
# most formulas overflow. `CircuitBounds.ends` is the only place that makes the assumption.
RANGE = _SMALLEST, _LARGEST = 1e-100, 1e100
# Equal shares of different counts can be rounded apart by this part of themselves.
_SAME_SHARE = 1e-14
# The operations that read the row, or a table of examples.
_READING = (Do.INPUT, Do.LOOKUP, Do.COMPARE, Do.COLUMN)


class Rise(NamedTuple):
    """Pairs of rows that differ in one input, which is higher in the second."""

    name: str
    before: int  # the input's cells in the first row
    after: int
    is_step: bool = True  # whether the two values are in one cell, or in neighbouring cells

    @property
    def span(self) -> int:
        return below(highest(self.after) + 1) ^ below(lowest(self.before))


class Violation(NamedTuple):
    """How far a number can go the wrong way, and rows on which a rule makes it do so."""

    size: float  # 0 if it cannot
    box: Box


HOLDS = Violation(0.0, {})


class RegionBounds(NamedTuple):
    """What is known of the rows of one region, or of pairs of them."""

    region: Box  # with the cells that the named numbers can reach
    rise: Rise | None
    nodes: dict[int, Interval]  # by their position in the circuit
    subjects: dict[str, Interval]  # the named numbers that are tested, and the input that rises


class BlockBounds:
    """Bounds the numbers that are looked up by a block's outcome. Each table is a LOOKUP node's."""

    def __init__(self, space: Space, block: Block, tables: dict[int, np.ndarray]) -> None:
        self.space, self.subjects = space, block.subjects
        self.tolerance = _SAME_SHARE if block.yields is Yields.LABEL else 0.0
        self.tables: dict[int, list[float]] = {node: t.tolist() for node, t in tables.items()}
        self.is_whole = {node: bool((t == np.round(t)).all()) for node, t in tables.items()}
        self.boxes = [place.box for place in space.leaves(block)]
        self.index = RuleIndex(space, self.boxes)
        self._cuts: dict[str, tuple[RuleIndex, list[tuple[int, int, int]]]] = {}
        self._extremes: dict[tuple[int | None, ...], dict[int, Span]] = {}
        self._crossed: dict[tuple[str | int | None, ...], Violation] = {}

    def own(self, region: Box) -> Box:
        return {name: region[name] for name in self.subjects if name in region}

    def possible(self, region: Box) -> int:
        """The outcomes that may fire in a region."""
        return self.index.view(self.own(region)).trimmed().rules

    def firing(self, region: Box, wanted: int, budget: Budget) -> Box | None:
        """Rows of a region on which one of the wanted outcomes fires."""
        found = firings(self.index, self.index.view(self.own(region)), wanted, budget)
        return next((box for _, box in found), None)

    def question(self, known: RegionBounds, inputs: Container[str]) -> tuple[str, int] | None:
        """An input whose value the block still needs to know, and the cells that it asks about."""
        rising = known.rise.name if known.rise else None
        for region in self.sides(known):
            for outcome in each(self.possible(region)):
                for name, cells in self.space.unsettled(self.index.boxes[outcome], region).items():
                    if name != rising and name in inputs:
                        return name, cells
        return None

    def bounds(self, known: RegionBounds, node: int, budget: Budget) -> Interval:
        sides = [self._extremes_in(region, budget)[node] for region in self.sides(known)]
        (low, high), (new_low, new_high), is_whole = sides[0], sides[-1], self.is_whole[node]
        least = most = 0.0
        if self._moving(known):
            fall, rise = (self.change(known, node, way, budget).size for way in (-1, 1))
            # One unit in the last place covers the rounding of these differences.
            error = 0.0 if is_whole else math.ulp(max(-low, high, -new_low, new_high))
            least = max(-fall - error if fall else 0.0, new_low - high - error)
            most = min(rise + error if rise else 0.0, new_high - low + error)
        return Interval(min(low, new_low), max(high, new_high), (least, most), is_whole=is_whole)

    def change(self, known: RegionBounds, node: int, way: int, budget: Budget) -> Violation:
        """The most that a number can rise (`way` is 1) or fall (-1), and where it does."""
        moving, worst = self._moving(known), HOLDS
        for name, moves in moving.items():
            if moves.missing is Missing.EITHER:
                return Violation(math.inf, {})
            for direction, extent in (1, moves.change[1]), (-1, -moves.change[0]):
                if extent > 0:
                    found = self._crossings(known.region, name, node, way * direction, budget)
                    worst = max([worst, *found], key=lambda crossing: crossing.size)
        # Several crossings in one move can add up.
        is_one = known.rise and known.rise.is_step and list(moving) == [known.rise.name]
        return worst if is_one or not worst.size else worst._replace(size=math.inf)

    def sides(self, known: RegionBounds) -> list[Box]:
        """The region of each row of the pair, or just one if the block cannot tell them apart."""
        rise = known.rise
        if rise is None or rise.name not in self.subjects:
            return [known.region]
        return [known.region | {rise.name: cells} for cells in (rise.before, rise.after)]

    def _extremes_in(self, region: Box, budget: Budget) -> dict[int, Span]:
        key = tuple(map(region.get, self.subjects))
        if key not in self._extremes:
            outcomes = list(each(self.possible(region)))
            budget.spend(2 + len(key) // 2 + len(outcomes) * len(self.tables) // 16)
            values = ([table[outcome] for outcome in outcomes] for table in self.tables.values())
            self._extremes[key] = {n: (min(v), max(v)) for n, v in zip(self.tables, values)}
        return self._extremes[key]

    def _moving(self, known: RegionBounds) -> dict[str, Interval]:
        return {n: x for n, x in known.subjects.items() if n in self.subjects and x.moves}

    def _crossings(
        self, region: Box, name: str, node: int, way: int, budget: Budget
    ) -> Iterator[Violation]:
        """The largest change in one direction at each of the region's cuts on a subject."""
        others = self.own(region)
        cells = others.pop(name, self.space.possible[name])
        index, cuts = self._cuts_on(name)
        for pair, before, after in cuts:
            if cells & pair == pair:
                key = name, pair, node, way, *map(others.get, self.subjects)
                if key not in self._crossed:
                    near = index.meeting(others)
                    sides = before & near, after & near
                    self._crossed[key] = self._largest(index, others, sides, node, way, budget)
                yield self._crossed[key]

    def _largest(
        self,
        index: RuleIndex,
        region: Box,
        sides: tuple[int, int],
        node: int,
        way: int,
        budget: Budget,
    ) -> Violation:
        """The largest change at one cut. `sides` are the rules that match on either side of it.

        An outcome changes only where a rule stops or starts matching, and a later rule takes over.
        """
        (before, after), values = sides, self.tables[node]
        pairs = []
        for rule in each(before ^ after):
            ends = before >> rule & 1
            others = index.meeting(index.boxes[rule]) & (after if ends else before)
            budget.spend(2 + others.bit_count() // 8)
            for other in each(without(others, below(rule + 1))):
                first, second = (rule, other) if ends else (other, rule)
                size = way * (values[second] - values[first])
                if size > self.tolerance * abs(values[first]):
                    pairs.append((size, first, second))
        for size, first, second in sorted(pairs, reverse=True):
            budget.spend(2)
            box = overlap(region, index.boxes[first])
            if box is not None and (box := overlap(box, index.boxes[second])) is not None:
                barriers = before & below(first) | after & below(second)
                for rows in unmatched(index, index.view(box, barriers), budget):
                    return Violation(size, rows)
        return HOLDS

    def _cuts_on(self, name: str) -> tuple[RuleIndex, list[tuple[int, int, int]]]:
        """The rules without their tests on a subject, and those on either side of each cut."""
        if name not in self._cuts:
            boxes = [box and {n: c for n, c in box.items() if n != name} for box in self.boxes]
            cells = [1 << cell for cell in each(self.space.axes[name].real)]
            holding = [(cell, self.index.meeting({name: cell})) for cell in cells]
            cuts = [(a | b, was, now) for (a, was), (b, now) in pairwise(holding) if was != now]
            self._cuts[name] = RuleIndex(self.space, boxes), cuts
        return self._cuts[name]


class CircuitBounds:
    """Bounds the `wanted` nodes of a circuit in a region, for a claim that makes these tests.

    `searched` are further nodes, about which the caller will ask their blocks directly.
    """

    def __init__(
        self,
        builder: Builder,
        wanted: Iterable[int],
        searched: Iterable[int],
        tests: Sequence[Test],
        closed: bool,
        in_range: bool,
    ) -> None:
        program, circuit, nodes = builder.program, builder.circuit, builder.nodes
        self.program, self.nodes, self.in_range = program, nodes, in_range
        self._real_values = builder.real_values
        asked = [test.subject for test in tests]
        roots = [*wanted, *(circuit.named[name][0] for name in asked if name in circuit.named)]
        used = circuit.needed_by([*roots, *searched])
        blocks = {p: nodes[p].block.source for p in used if nodes[p].do is Do.MATCH}
        self.needed = program.needed | program.needed_by(
            [*asked, *(name for block in blocks.values() for name in block.subjects)]
        )
        self.inputs = {item.name: item for item in program.inputs if item.name in self.needed}
        read = {nodes[p].detail for p in used if nodes[p].do is Do.INPUT}
        read.update(n for p in used if nodes[p].do is Do.COMPARE for n in nodes[p].detail.subjects)
        # The inputs whose values matter, and not just their cells.
        self.computed = dict.fromkeys(name for name in self.inputs if name in read)
        tested = dict.fromkeys([*asked, *(name for b in blocks.values() for name in b.subjects)])
        extra = [*tests, *(t for name in [*tested, *self.computed] for t in self._ordering(name))]
        cuts = Block.of([Rule(tuple(extra), 0), Rule((), 0)])
        self.space = Space(program, [*blocks.values(), cuts], closed, coarse=True)
        tables: dict[int, dict[int, np.ndarray]] = {match: {} for match in blocks}
        for position in (p for p in used if nodes[p].do is Do.LOOKUP):
            tables[nodes[position].operands[0]][position] = nodes[position].detail
        self.blocks = {m: BlockBounds(self.space, block, tables[m]) for m, block in blocks.items()}
        # The names under which each node is tested.
        self._names: dict[int, list[str]] = {}
        for name in (name for name in tested if name in circuit.named):
            self._names.setdefault(circuit.named[name][0], []).append(name)
        self._reachable = {n: self._cells_in_use(n) for n in tested if n in circuit.named}
        # A claim about later steps is searched by the values of the steps, and then of the inputs.
        self.splits_steps = not self.needed.isdisjoint([*program.value_names, program.label_name])
        self._order = [p for p in circuit.needed_by([*roots, *self._names]) if p not in blocks]
        arithmetic = (p for p in self._order if nodes[p].do not in _READING)
        arithmetic = (p for p in arithmetic if p not in self._real_values)
        self._transfers = {p: transfer_for(nodes, builder.links, p) for p in arithmetic}
        self._cost = 10 + sum(1 + len(nodes[position].operands) for position in self._order)

    def _cells_in_use(self, name: str) -> int:
        """A text is one of its words, and nothing between two of them."""
        axis = self.space.axes[name]
        words = axis.subject.known
        return GAP | sum(map(axis.cell_of, words)) if words else axis.possible

    def _ordering(self, name: str) -> list[Test]:
        """Extra tests, which give a named number an ordered axis and cut a computed input at 0."""
        if name not in self.inputs:
            return [Test(name, Op.GE, -math.inf)]
        if name not in self.computed:
            return []
        if self.inputs[name].kind in (Kind.TEXT, Kind.BOOLEAN):
            return [Test(name, Op.MISSING)]
        return [Test(name, Op.GE, 0.0), Test(name, Op.GT, 0.0)]

    def within(self, region: Box, rise: Rise | None, budget: Budget) -> RegionBounds | None:
        """None if no row can be in the region."""
        budget.spend(self._cost)
        known, axes = RegionBounds(dict(region), rise, {}, {}), self.space.axes
        if rise:
            known.region[rise.name] = rise.span & axes[rise.name].real
            known.subjects[rise.name] = Interval(-math.inf, math.inf, (0.0, math.inf))
        for position in self._order:
            known.nodes[position] = value = self._node(position, known, budget)
            for name in self._names.get(position, ()):
                cells = _cells_of(axes[name], value) & self._reachable[name] & region.get(name, -1)
                if not cells:
                    return None
                if self.splits_steps and not rise:
                    known.nodes[position] = value = _narrowed(value, axes[name], cells)
                known.region[name], known.subjects[name] = cells, value
        return known

    def _node(self, position: int, known: RegionBounds, budget: Budget) -> Interval:
        node = self.nodes[position]
        if position in self._real_values:
            return known.nodes[node.operands[0]]  # `_input` has taken the codes for missing
        if position in self._transfers:
            transfer, operands = self._transfers[position]
            return transfer([known.nodes[operand] for operand in operands])
        if node.do is Do.LOOKUP:
            return self.blocks[node.operands[0]].bounds(known, position, budget)
        rising = known.rise.name if known.rise else None
        if node.do is not Do.INPUT:
            reads_rising = node.do is Do.COMPARE and rising in node.detail.subjects
            return unknown(reads_rising or any(known.nodes[p].moves for p in node.operands))
        value = self._input(self.inputs[node.detail], known.region.get(node.detail))
        if node.detail != rising or value.is_absent:
            return value
        missing = Missing.EITHER if value.missing else Missing.NEITHER
        return value._replace(change=(0.0, value.high - value.low), missing=missing)

    def _input(self, item: Input, cells: int | None) -> Interval:
        cells = cells or self.space.possible[item.name]
        real = cells & self.space.axes[item.name].real
        numbers = list(self.ends(item.name, real)) if real else []
        numbers += [float(item.default)] if cells & GAP and item.default is not None else []
        # In arithmetic an infinity is missing, and no default stands in for it.
        if not numbers or min(numbers) > LARGEST or max(numbers) < -LARGEST:
            return ABSENT
        low, high = max(min(numbers), -LARGEST), min(max(numbers), LARGEST)
        absent = without(cells ^ real, 0 if item.default is None else GAP)  # a gap, or a code
        is_gap = absent or not all(map(math.isfinite, numbers))
        return Interval(low, high, missing=Missing.BOTH if is_gap else Missing.NEITHER)

    def ends(self, name: str, cells: int) -> Span:
        """The least and greatest value of some cells, within any assumed sizes."""
        axis = self.space.axes[name]
        cells &= axis.values
        if not isinstance(axis, OrderedAxis):  # a boolean
            return float(not cells & axis.cell_of(0.0)), float(bool(cells & axis.cell_of(1.0)))
        low, high = axis.ends(cells)
        if not self.in_range:
            return low, high
        least = _SMALLEST if 0 < low < _SMALLEST else max(low, -_LARGEST)
        greatest = -_SMALLEST if -_SMALLEST < high < 0 else min(high, _LARGEST)
        return (least, greatest) if least <= greatest else (low, high)


def _narrowed(value: Interval, axis: Axis, cells: int) -> Interval:
    if not isinstance(axis, OrderedAxis) or cells == GAP:
        return ABSENT if cells == GAP else value
    low, high = axis.ends(cells & axis.values)
    missing = value.missing if cells & GAP else Missing.NEITHER
    return value._replace(low=max(low, value.low), high=min(high, value.high), missing=missing)


def _cells_of(axis: Axis, value: Interval) -> int:
    if value.is_absent:
        return GAP
    first, last = axis.cell_of(value.low), axis.cell_of(value.high)
    return (2 * last - first) | (GAP if value.missing else 0)
