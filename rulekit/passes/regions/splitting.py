"""Turn a flat list of boxes into a tree, by questions that few of the rules lie across.

A list that came from a tree always has a question that no rule lies across, so it gets a tree
of the same size. In any other list some rules are copied to both sides, within a limit.
"""

import math
from bisect import bisect_left
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from rulekit.passes.regions.axes import NominalAxis
from rulekit.passes.regions.bits import below, each, highest, lowest, sets_by_key, without
from rulekit.passes.regions.search import Budget, RuleIndex, View
from rulekit.passes.regions.space import Box

# How many times over the rules may be copied, in all.
GROWTH = 6.0
# A question pays if its two sides hold at most this many times the rules that it started with.
WORTHWHILE = 1.5
_SAMPLED_RULES = 6
_WIDENINGS = 4
_LOPSIDED = 3


class SplitNode(NamedTuple):
    """Nodes come in preorder: a question, the tree for its rows, then the tree for the others."""

    region: Box  # holds every row that gets here
    exact: bool  # whether all its rows do
    question: Box  # empty at a leaf
    rule: int = -1  # at a leaf, the rule that fires


class _Split(NamedTuple):
    name: str
    yes: View
    no: View
    copied: int  # the rules on both sides, but for the one that takes what is left

    @property
    def question(self) -> Box:
        return {self.name: self.yes.region[self.name]}

    def sizes(self) -> tuple[int, int]:
        return self.yes.rules.bit_count() - 1, self.no.rules.bit_count() - 1

    def cost(self) -> float:
        return sum(size * math.log(size + 1) for size in self.sizes())


class Splitter:
    """Splits a list whose last rule matches every row.

    Rules with equal `keys` count as one answer. `weights` tell how often each rule fires.
    """

    def __init__(
        self,
        index: RuleIndex,
        keys: Sequence[Hashable] | None = None,
        weights: Sequence[float] | None = None,
    ) -> None:
        self.index, self.space = index, index.space
        self.weight_before = [0.0, *accumulate(weights or [1.0] * len(index.boxes))]
        self.keys, self.alike = keys, sets_by_key(keys or ())

    def tree(self, region: Box | None = None, growth: float = GROWTH) -> Iterator[SplitNode]:
        """A tree with runs of whole rules where splitting does not pay or would grow too much."""
        pending = [(self._needed(self.index.view(region or {})), True, growth, 1)]
        while pending:
            view, exact, growth, run_length = pending.pop()
            size = view.rules.bit_count() - 1
            split = self._best_split(view) if size > 1 else None
            if split and sum(split.sizes()) <= size * min(WORTHWHILE, growth):
                yield SplitNode(view.region, exact, split.question)
                growth *= size / max(sum(split.sizes()), size)
                pending += [(split.no, exact, growth, 1), (split.yes, exact, growth, 1)]
                continue
            # Each failure doubles the run, so that a tangled list costs few searches.
            for _ in range(run_length):
                if view.rules.bit_count() <= 1:
                    break
                asked = self._asked(view, rule := lowest(view.rules))
                yield SplitNode(view.region, exact, asked)
                yield SplitNode(view.region | asked, exact, {}, rule)
                view, exact = view.only(view.rules ^ 1 << rule), exact and len(asked) == 1
                if len(asked) == 1:
                    view = self._needed(self.index.outside(view, *next(iter(asked.items()))))
            if view.rules.bit_count() > 1:
                pending.append((view, exact, growth, 2 * run_length))
            else:
                yield SplitNode(view.region, exact, {}, highest(view.rules))

    def first_question(self, region: Box) -> Box:
        split = self._best_split(self._needed(self.index.view(region)))
        return split.question if split else {}

    def full_tree(self, budget: Budget) -> Iterator[SplitNode]:
        """A tree in which every question is about one subject, however large it must be."""
        pending = [self._needed(self.index.view({}))]
        while pending:
            view = pending.pop()
            if split := self._best_split(view, budget):
                yield SplitNode(view.region, True, split.question)
                pending += [split.no, split.yes]
            else:
                yield SplitNode(view.region, True, {}, lowest(view.rules))

    def _needed(self, view: View) -> View:
        """Without the rules that decide nothing here. The last takes every row that is left."""
        view = view.trimmed()
        if self.keys:
            last = highest(view.rules)
            others = without(view.rules, self.alike[self.keys[last]])
            return view.only(below(others.bit_length()) | 1 << last)
        return view

    def _asked(self, view: View, rule: int) -> Box:
        return self.space.unsettled(self.index.boxes[rule], view.region)

    def _best_split(self, view: View, budget: Budget | None = None) -> _Split | None:
        """None if one rule takes every row."""
        tried: dict[tuple[str, int], _Split] = {}
        for rule in self._sample(view):
            for name, cells in self._asked(view, rule).items():
                if budget:
                    budget.spend(4)
                if clean := self._clean_split(view, name, cells, tried):
                    return self._oriented(view, self._balanced(view, clean, tried))
        best = min(tried.values(), key=_Split.cost, default=None)
        return best and self._oriented(view, best)

    def _sample(self, view: View) -> Iterator[int]:
        """The first rule, and then a few from all over the list."""
        rules = _but_last(view.rules)
        if rules.bit_count() <= _SAMPLED_RULES:
            return each(rules)
        first, last = lowest(rules), highest(rules)
        starts = (first + (last - first) * k // _SAMPLED_RULES for k in range(_SAMPLED_RULES))
        return (start + lowest(rules >> start) for start in starts)

    def _clean_split(
        self, view: View, name: str, cells: int, tried: dict[tuple[str, int], _Split]
    ) -> _Split | None:
        """A split that copies no rule, found by widening `cells` to take in those that cross."""
        index, axis = self.index, self.space.axes[name]
        known = view.region.get(name, axis.possible)
        counted = _but_last(view.rules)
        for side in axis.halves(cells, known):
            for _ in range(_WIDENINGS):
                if (name, side) in tried:
                    break
                yes = self._needed(index.inside(view, {name: side}))
                no = self._needed(index.inside(view, {name: known ^ side}))
                split = tried[name, side] = _Split(name, yes, no, yes.rules & no.rules & counted)
                if not split.copied:
                    return split
                crossing = without(split.copied, index.indifferent(view, name))
                wider = crossing and side | index.boxes[highest(crossing)][name] & known
                side = next(iter(axis.halves(wider, known)), side) if wider else side
        return None

    def _balanced(self, view: View, split: _Split, tried: dict[tuple[str, int], _Split]) -> _Split:
        """Halve a long chain of tests on one subject, rather than take its links one by one."""
        smaller, larger = sorted(split.sizes())
        if larger < _LOPSIDED * (smaller + 1):
            return split
        first, last = lowest(view.rules), highest(_but_last(view.rules))
        half = (self.weight_before[first] + self.weight_before[last + 1]) / 2
        start = min(max(bisect_left(self.weight_before, half) - 1, first), last)
        middle = start + lowest(view.rules >> start)
        axis = self.space.axes[split.name]
        known, cells = view.region.get(split.name, axis.possible), 0
        is_nominal = isinstance(axis, NominalAxis)
        for rule in each(view.rules & below(middle + 1)) if is_nominal else [middle]:
            cells |= self.index.boxes[rule].get(split.name, known) & known
            if cells == known:
                return split
        return self._clean_split(view, split.name, cells, tried) or split

    def _oriented(self, view: View, split: _Split) -> _Split:
        """Ask for the side with fewer tests, or else the smaller: that keeps nests shallow."""
        name, axis = split.name, self.space.axes[split.name]
        known = view.region.get(name, axis.possible)

        def cost(side: View) -> tuple[float, int]:
            return axis.picking(side.region[name], known)[0], side.rules.bit_count()

        if cost(split.no) < cost(split.yes):
            return split._replace(yes=split.no, no=split.yes)
        return split


def _but_last(rules: int) -> int:
    return rules ^ 1 << highest(rules)
