"""Search a flat list: which rules meet a region, and on which rows each is the first to match.

The index answers the first question for all rules at once. The second is satisfiability, which can
take exponential time, so every search draws on a budget.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import accumulate, islice
from operator import or_
from typing import NamedTuple

from rulekit.errors import SettingError
from rulekit.passes.regions.axes import GAP
from rulekit.passes.regions.bits import below, each, highest, lowest, runs, set_of, without
from rulekit.passes.regions.space import Box, Space

# An index takes memory that grows with the square of its rules: some 200 MB at this many.
MAX_RULES = 25_000
_REMEMBERED = 512


class View(NamedTuple):
    """A list as the rows of one region see it."""

    region: Box
    rules: int  # those that some row of the region matches
    # How many subjects each rule has left to ask about, in binary: one set of rules a digit.
    asking: tuple[int, ...]

    def certain(self) -> int:
        """The rules that every row of the region matches."""
        return without(self.rules, reduce(or_, self.asking))

    def asking_one(self) -> int:
        return without(self.rules & self.asking[0], reduce(or_, self.asking[1:], 0))

    def shortest(self) -> int:
        """The rules with the fewest subjects left to ask about."""
        rules = self.rules
        for digit in reversed(self.asking):
            rules = without(rules, digit) or rules
        return rules

    def only(self, rules: int) -> "View":
        return View(self.region, self.rules & rules, self.asking)

    def trimmed(self) -> "View":
        """Without the rules that follow one which every row matches."""
        certain = self.certain()
        return self.only(certain ^ (certain - 1)) if certain else self


class RuleIndex:
    def __init__(self, space: Space, boxes: Sequence[Box | None]) -> None:
        self.space = space
        self.boxes = [box or {} for box in boxes]
        self.rules = set_of([r for r, box in enumerate(boxes) if box is not None])
        tested: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for rule, box in enumerate(self.boxes):
            for name, cells in box.items():
                tested[name].append((rule, cells))
        # One of many blocks tests few of the space's subjects. The others share a column.
        untested = _Column([], len(boxes))
        self._columns: dict[str, _Column] = defaultdict(lambda: untested)
        self._columns.update({name: _Column(sets, len(boxes)) for name, sets in tested.items()})
        sizes = [len(box) for box in self.boxes]
        self._asking = tuple(
            set_of([r for r, size in enumerate(sizes) if size >> digit & 1])
            for digit in range(max([1, *sizes]).bit_length())
        )

    def meeting(self, region: Box) -> int:
        rules = self.rules
        for name, cells in region.items():
            rules &= self._columns[name].look_up(cells)[0]
        return rules

    def indifferent(self, view: View, name: str) -> int:
        """The rules that have nothing left to ask about a subject."""
        column = self._columns[name]
        return column.look_up(view.region[name])[1] if name in view.region else column.free

    def view(self, region: Box, rules: int = -1) -> View:
        return self.inside(View({}, self.rules & rules, self._asking), region)

    def inside(self, view: View, box: Box) -> View:
        """The view from the part of its region that lies in a box. That part must not be empty."""
        region, rules, asking = dict(view.region), view.rules, list(view.asking)
        for name, cells in box.items():
            region[name] = cells = cells & region.get(name, cells)
            meeting, holding = self._columns[name].look_up(cells)
            rules &= meeting
            _count_down(asking, (holding ^ self.indifferent(view, name)) & rules)
        return View(region, rules, tuple(asking))

    def outside(self, view: View, name: str, cells: int) -> View:
        known = view.region.get(name, self.space.possible[name])
        return self.inside(view, {name: without(known, cells)})

    def widen(self, rule: int, box: Box) -> None:
        """Give a rule a box that holds its present one. Earlier views go out of date."""
        asking = list(self._asking)
        for name, cells in self.boxes[rule].items():
            if box.get(name) != cells:
                self._columns[name].change(rule, box.get(name))
            if name not in box:
                _count_down(asking, 1 << rule)
        self.boxes[rule], self._asking = box, tuple(asking)

    def remove(self, rule: int) -> None:
        self.rules = without(self.rules, 1 << rule)


class _Column:
    """The rules' sets on one axis. Unbroken runs of cells are found through their sorted ends."""

    def __init__(self, sets: list[tuple[int, int]], n_rules: int) -> None:
        lows, highs, broken = defaultdict(list), defaultdict(list), defaultdict(list)
        for rule, cells in sets:
            values = cells >> 1 << 1
            if not values or next(runs(values)) != values:
                broken[cells].append(rule)
            else:
                lows[lowest(values)].append(rule)
                highs[-highest(values)].append(rule)
        self.free = below(n_rules) ^ set_of([rule for rule, _ in sets])
        self.with_gap = set_of([rule for rule, cells in sets if cells & GAP])
        self.broken = {cells: set_of(rules) for cells, rules in broken.items()}
        self.unbroken = set_of([rule for rules in lows.values() for rule in rules])
        self.lows, self.highs = sorted(lows), sorted(highs)
        self.started = [0, *accumulate((set_of(lows[low]) for low in self.lows), or_)]
        self.lasting = [0, *accumulate((set_of(highs[high]) for high in self.highs), or_)]
        self.found: dict[tuple[int, int], tuple[int, int]] = {}

    def look_up(self, cells: int) -> tuple[int, int]:
        """The rules whose sets meet these cells, and those whose sets hold them all."""
        key = cells, cells.bit_count()
        if (found := self.found.get(key)) is None:
            if len(self.found) >= _REMEMBERED:
                self.found.clear()
            found = self.found[key] = self._work_out(cells)
        return found

    def change(self, rule: int, cells: int | None) -> None:
        bit = 1 << rule
        self.unbroken = without(self.unbroken, bit)
        self.broken = {s: rest for s, rules in self.broken.items() if (rest := without(rules, bit))}
        if cells is None:
            self.free |= bit
        else:
            self.broken[cells] = self.broken.get(cells, 0) | bit
        self.found.clear()

    def _work_out(self, cells: int) -> tuple[int, int]:
        meeting, holding = (self.with_gap, self.with_gap) if cells & GAP else (0, self.unbroken)
        if values := cells >> 1 << 1:
            holding &= self._spanning(lowest(values), highest(values))
            for run in runs(values):
                meeting |= self._spanning(highest(run), lowest(run))
        meeting, holding = meeting & self.unbroken, holding & self.unbroken
        for allowed, rules in self.broken.items():
            if shared := allowed & cells:
                meeting |= rules
                if shared == cells:
                    holding |= rules
        return meeting | self.free, holding | self.free

    def _spanning(self, start: int, stop: int) -> int:
        """The runs that begin at or before one cell, and end at or after another."""
        started = self.started[bisect_right(self.lows, start)]
        return started & self.lasting[bisect_left(self.highs, 1 - stop)]


def _count_down(digits: list[int], rules: int) -> None:
    """Take 1 from the count of each of these rules."""
    position = 0
    while rules:
        digits[position] = digit = digits[position] ^ rules
        rules &= digit
        position += 1


class OutOfBudget(Exception):
    """A question is left undecided."""


class Budget:
    """Work counted in steps and not in seconds, so that every machine gives the same answer."""

    def __init__(self, steps: int, whole: "Budget | None" = None) -> None:
        self.steps = steps
        self.whole = whole

    @classmethod
    def of(cls, asked: int | None, usual: int) -> "Budget":
        if asked is not None and asked < 0:
            raise SettingError(f"the budget cannot be {asked}; it is a number of steps, 0 or more")
        return cls(usual if asked is None else asked)

    def share(self, parts: int) -> "Budget":
        """A part of what is left, so that one hard question does not starve the others."""
        return Budget(-(-self.steps // parts), self)

    def spend(self, steps: int = 1) -> None:
        if steps > self.steps:
            raise OutOfBudget
        self.steps -= steps
        if self.whole:
            self.whole.spend(steps)


def firings(index: RuleIndex, view: View, wanted: int, budget: Budget) -> Iterator[tuple[int, Box]]:
    """Each wanted rule that is the first to match some row, with a box of such rows."""
    for rule, regions in where_each_fires(index, view, wanted, budget):
        yield from ((rule, region) for region in islice(regions, 1))


def where_each_fires(
    index: RuleIndex, view: View, wanted: int, budget: Budget
) -> Iterator[tuple[int, Iterator[Box]]]:
    """For each wanted rule that may fire, disjoint boxes that make up the rows on which it does."""
    budget.spend()
    wanted &= view.trimmed().rules
    if not wanted or not (narrowed := _propagated(index, view, below(lowest(wanted)), budget)):
        return
    for rule in each(wanted & narrowed.trimmed().rules):
        budget.spend()
        inside = index.inside(narrowed.only(below(rule)), index.boxes[rule])
        yield rule, unmatched(index, inside, budget)


def unmatched(index: RuleIndex, view: View, budget: Budget) -> Iterator[Box]:
    """Disjoint boxes that make up the rows of a region which match none of the view's rules."""
    pending = [view]
    while pending:
        budget.spend()
        if (rest := _propagated(index, pending.pop(), view.rules, budget)) is None:
            continue
        if not rest.rules:
            yield rest.region
            continue
        # Escape a short rule in the way that escapes most others, and keep the rest for later.
        rule = highest(rest.shortest())
        asked = index.space.unsettled(index.boxes[rule], rest.region)
        budget.spend(len(asked))
        escapes = {name: index.outside(rest, name, cells) for name, cells in asked.items()}
        name = min(escapes, key=lambda name: escapes[name].rules.bit_count())
        pending += [index.inside(rest, {name: asked[name]}), escapes[name]]


def _propagated(index: RuleIndex, view: View, barriers: int, budget: Budget) -> View | None:
    """Unit propagation: narrow a region to fail each barrier that has one test left.

    The barriers are rules that must not match. None if one of them matches every row.
    """
    while view.rules & barriers:
        if view.certain() & barriers:
            return None
        if not (single := view.asking_one() & barriers):
            break
        budget.spend()
        ((name, cells),) = index.space.unsettled(index.boxes[highest(single)], view.region).items()
        view = index.outside(view, name, cells)
    return view
