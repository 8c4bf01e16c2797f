"""Boxes: sets of rows that one condition can describe, and where each rule of a block applies."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from rulekit.language.block import Block
from rulekit.language.program import Input, Program
from rulekit.language.rules import Rule, Test
from rulekit.passes.regions.axes import Axis, NominalAxis, OrderedAxis
from rulekit.passes.regions.bits import without

# The cells allowed for each subject: never none, and a subject that may be anything is left out.
# Boxes are shared, so none is changed once it is made. None stands for the empty set.
Box = dict[str, int]


class Place(NamedTuple):
    """Where one rule applies."""

    rule: Rule
    position: int  # among the block's rules
    outcome: int  # its own, or else the first inside it
    context: Box | None  # holds every row on which the rule is tried
    box: Box | None  # the part of that in which its tests hold
    exact: bool  # whether the rule is tried on every row of `context`


class Space:
    """The axes that some blocks need.

    A named number is an axis like any other, free of the inputs that it comes from. So a region
    found empty is empty, while one that tests such a number may hold no real row.
    """

    def __init__(
        self,
        program: Program,
        blocks: Iterable[Block],
        closed: bool = False,
        given: Mapping[str, Axis] | None = None,
        coarse: bool = False,
    ) -> None:
        by_subject: dict[str, list[Test]] = {}
        for test in dict.fromkeys(t for block in blocks for r in block.rules for t in r.tests):
            by_subject.setdefault(test.subject, []).append(test)
        inputs = {item.name for item in program.inputs}
        self.axes: dict[str, Axis] = {
            name: (given or {}).get(name)
            or _axis_for(program.subject(name), tests, closed and name in inputs, coarse)
            for name, tests in by_subject.items()
        }
        self.possible = {name: axis.possible for name, axis in self.axes.items()}

    def box(self, tests: Iterable[Test], within: Box | None) -> Box | None:
        """The part of a box in which all the tests hold."""
        if within is None:
            return None
        box = dict(within)
        for test in tests:
            name = test.subject
            cells = self.axes[name].cells(test) & box.get(name, self.possible[name])
            if not cells:
                return None
            if cells != self.possible[name]:
                box[name] = cells
        return box

    def unsettled(self, box: Box, region: Box) -> Box:
        """What a box still asks of the rows of a region that it meets."""
        asked = {}
        for name, cells in box.items():
            known = region.get(name, self.possible[name])
            if (both := known & cells) != known:
                asked[name] = both
        return asked

    def outside(self, region: Box, name: str, cells: int) -> Box | None:
        """The part of a region in which a subject is not among these cells."""
        rest = without(region.get(name, self.possible[name]), cells)
        return {**region, name: rest} if rest else None

    def tests(self, box: Box, within: Box | None = None) -> tuple[Test, ...]:
        """The box as a condition; see `Axis.tests`."""
        axes, known = self.axes, (within or {}).get
        return tuple(t for name, cells in box.items() for t in axes[name].tests(cells, known(name)))

    def tidy(self, box: Box) -> Box:
        """Without the subjects that may be anything."""
        return {name: cells for name, cells in box.items() if cells != self.possible[name]}

    def hull(self, boxes: Sequence[Box]) -> Box:
        """The least box around these that one condition can say."""
        shared = (name for name in boxes[0] if all(name in box for box in boxes))
        unions = {name: reduce(or_, (box[name] for box in boxes)) for name in shared}
        return self.tidy({name: self.axes[name].written(cells) for name, cells in unions.items()})

    def places(self, block: Block) -> Iterator[Place]:
        """Each rule's place. An earlier rule about one subject is taken out of the context."""
        contexts: list[tuple[Box | None, bool]] = [({}, True)]
        for position, (rule, outcome) in enumerate(zip(block.rules, block.first_outcome.tolist())):
            del contexts[rule.depth + 1 :]
            context, exact = contexts[-1]
            box = self.box(rule.tests, context)
            yield Place(rule, position, outcome, context, box, exact)
            if box is not None and context is not None:
                asked = {t.subject for t in rule.tests}
                asked = {name for name in asked if box.get(name) != context.get(name)}
                if len(asked) > 1:
                    contexts[-1] = context, False
                else:
                    rest = (self.outside(context, name, box[name]) for name in asked)
                    contexts[-1] = next(rest, None), exact
            if rule.outcome is None:
                contexts.append((box, exact))

    def boxes(self, block: Block) -> list[Box | None]:
        """The block as a flat list: each outcome's own tests, with those of the rules around it."""
        boxes: list[Box | None] = []
        around: list[Box | None] = [{}]
        for rule in block.rules:
            del around[rule.depth + 1 :]
            (around if rule.outcome is None else boxes).append(self.box(rule.tests, around[-1]))
        return boxes

    def leaves(self, block: Block) -> list[Place]:
        return [place for place in self.places(block) if place.rule.outcome is not None]


def overlap(first: Box, second: Box) -> Box | None:
    both = dict(first)
    for name, cells in second.items():
        both[name] = cells = cells & first.get(name, cells)
        if not cells:
            return None
    return both


def written_paths(block: Block) -> Iterator[tuple[Rule, tuple[Test, ...]]]:
    """Each leaf, with its own tests after those of the rules around it."""
    around: list[tuple[Test, ...]] = [()]
    for rule in block.rules:
        around[rule.depth + 1 :] = [around[rule.depth] + rule.tests]
        if rule.outcome is not None:
            yield rule, around[-1]


def _axis_for(subject: Input, tests: Collection[Test], closed: bool, coarse: bool) -> Axis:
    if any(test.op.is_ordered for test in tests):
        return OrderedAxis(subject, tests, closed)
    return NominalAxis(subject, tests, closed, coarse)
