"""Find a short flat list with a block's answers.

The block's tree is put in its best order. Then rules are merged, and rules and tests are dropped,
in small steps that are each proven to change no answer.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import cycle
from typing import NamedTuple

from rulekit.language.block import Block
from rulekit.language.rules import NO_COMMENTS, Rule, Test
from rulekit.passes.regions.axes import n_conditions
from rulekit.passes.regions.bits import below, each, highest, lowest, set_of, sets_by_key, without
from rulekit.passes.regions.partition import own_tree
from rulekit.passes.regions.search import Budget, OutOfBudget, RuleIndex, firings
from rulekit.passes.regions.space import Box, Space, overlap, written_paths
from rulekit.passes.regions.splitting import SplitNode, Splitter
from rulekit.passes.shortening.ordering import shortest_order

# A list up to this long is polished in its own order as well as in a new one.
_SHORT = 200
# The steps that a tree may take to find, for each rule of its list.
_TREE_STEPS = 100
# The steps for each condition. A long ordered list gains little, so it is polished whole or not.
_POLISHING_STEPS = 10
# With more rules than this for one answer, only those that differ in one subject are merged.
_FEW = 12
# One question may take this part of the budget that is left.
_SHARES = 8


class Entry(NamedTuple):
    box: Box | None
    tests: tuple[Test, ...]  # the box in writing
    answer: int  # rules with the same number may stand in for one another
    source: Rule  # gives the outcome, the name and the comments


# Boxes in which the answer is known. One look at them refutes most steps, with no search.
KnownRegions = Sequence[tuple[Box, int]]


def is_authored(rule: Rule) -> bool:
    """A rule with a name or a comment is its author's, and stays a rule of its own."""
    return rule.name is not None or rule.comments != NO_COMMENTS


def _conditions_in(entries: Sequence[Entry]) -> int:
    return sum(n_conditions(entry.tests) for entry in entries)


def _entries_of(space: Space, block: Block, answers: Sequence[int]) -> list[Entry]:
    """The block as a flat list. Tests are folded only where that makes them fewer."""
    entries = []
    for box, (rule, tests), answer in zip(space.boxes(block), written_paths(block), answers):
        folded = space.tests(box) if box else tests
        entries.append(Entry(box, min(tests, folded, key=n_conditions), answer, rule))
    return entries


def shortest_list(
    space: Space, block: Block, answers: Sequence[int], budget: Budget
) -> list[Entry]:
    """A flat block never gets more rules or more conditions than it has."""
    most_rules = block.n_outcomes if block.is_flat else None
    leaves = [rule for rule in block.rules if rule.outcome is not None]
    tree = None if block.is_flat or any(map(is_authored, leaves)) else own_tree(space, block)
    if tree:
        blanks = [Entry(None, (), answer, leaf) for answer, leaf in zip(answers, leaves)]
        start, known = _ordered(space, tree, blanks, answers)
    else:
        start, known = _entries_of(space, block, answers), ()
        if len(start) > _SHORT and (other := _reordered(space, start)):
            reordered, known = other
            start = reordered if _is_better(reordered, start, most_rules) else start
    if known and _POLISHING_STEPS * _conditions_in(start) > budget.steps:
        return start
    best = _LocalSearch(space, start, known, budget).run()
    if tree and best == start:
        return best
    # A polished list has another tree, which may have a better order still.
    while len(best) <= _SHORT and (other := _reordered(space, best)):
        polished = _LocalSearch(space, *other, budget).run()
        if not _is_better(polished, best, most_rules):
            break
        best = polished
    return best


def _is_better(other: list[Entry], best: list[Entry], most_rules: int | None) -> bool:
    """Fewer conditions win, but a flat list is not reordered if that adds many rules."""
    is_shorter = (_conditions_in(other), len(other)) < (_conditions_in(best), len(best))
    return is_shorter and (most_rules is None or len(other) <= min(most_rules, 1.1 * len(best)))


def _reordered(space: Space, entries: list[Entry]) -> tuple[list[Entry], KnownRegions] | None:
    """The list in the best order for its tree, if that is found and keeps each authored rule."""
    # An authored rule is an answer of its own, so it keeps its rows.
    keys = [-2 - r if is_authored(e.source) else e.answer for r, e in enumerate(entries)]
    splitter = Splitter(RuleIndex(space, [entry.box for entry in entries]), keys)
    try:
        tree = list(splitter.full_tree(Budget(_TREE_STEPS * len(entries))))
    except OutOfBudget:
        return None
    other, known = _ordered(space, tree, entries, keys)

    def authored(listed: list[Entry]) -> Counter[int]:
        return Counter(id(entry.source) for entry in listed if is_authored(entry.source))

    else_moved = is_authored(entries[-1].source) and other[-1].source is not entries[-1].source
    return None if else_moved or authored(other) != authored(entries) else (other, known)


def _ordered(
    space: Space, tree: list[SplitNode], entries: Sequence[Entry], keys: Sequence[int]
) -> tuple[list[Entry], KnownRegions]:
    models = dict(zip(keys, entries))
    ordered = [
        models[key]._replace(box=box, tests=space.tests(box))
        for box, key in shortest_order(space, tree, keys)
    ]
    return ordered, [(n.region, entries[n.rule].answer) for n in tree if not n.question]


class _LocalSearch:
    def __init__(
        self, space: Space, entries: Sequence[Entry], known: KnownRegions, budget: Budget
    ) -> None:
        self.space, self.entries, self.budget = space, list(entries), budget
        self.known = RuleIndex(space, [box for box, _ in known])
        self.known_to_give = sets_by_key(answer for _, answer in known)
        self.index = RuleIndex(space, [entry.box for entry in entries])
        self.authored = set_of([r for r, entry in enumerate(entries) if is_authored(entry.source)])
        dead = (r for r, entry in enumerate(entries) if entry.box is None)
        self.gone = {r for r in dead if not is_authored(entries[r].source)}
        self.alike = sets_by_key([entry.answer for entry in entries])
        # During a sweep down the list, the known regions that no rule so far has met.
        self.unmet = 0

    def run(self) -> list[Entry]:
        """Merge rules and drop rules and tests until none can go, or the budget is spent."""
        # Merging comes first, because rules stop looking alike once they lose tests.
        steps = self.merge_neighbours, self.drop_rules, self.drop_tests, self.merge_any
        turns, unchanged = cycle(steps), 0
        with suppress(OutOfBudget):
            while unchanged < len(steps):
                unchanged = 0 if next(turns)() else unchanged + 1
        return [entry for rule, entry in enumerate(self.entries) if rule not in self.gone]

    def drop_rules(self) -> bool:
        before = len(self.gone)
        for rule in self._sweep():
            if not self.authored >> rule & 1 and self._can_drop(rule, self.index.rules):
                self._remove(rule)
        return len(self.gone) > before

    def drop_tests(self) -> bool:
        changed = False
        for rule in self._sweep():
            if not self.index.boxes[rule]:
                changed |= self._widen(rule, {})
            for name in list(self.index.boxes[rule]):
                while self._drop_test(rule, name):
                    changed = True
        return changed

    def merge_neighbours(self) -> bool:
        """Merge rules that differ in one subject."""
        changed = False
        self.unmet = 0
        seen: dict[tuple[object, ...], int] = {}
        for rule in each(without(self.index.rules, self.authored)):
            box = self.index.boxes[rule]
            for name in box:
                rest = frozenset(item for item in box.items() if item[0] != name)
                key = self.entries[rule].answer, name, rest
                other = seen.get(key, rule)
                if other != rule and self._merge(other, rule):
                    changed = True
                    if rule in self.gone:
                        break
                seen[key] = rule
        return changed

    def merge_any(self) -> bool:
        before = len(self.gone)
        for rule in self._sweep():
            free = without(self._alike(rule) & self.index.rules, self.authored)
            if free >> rule & 1 and free.bit_count() <= _FEW:
                for later in each(without(free, below(rule + 1))):
                    self._merge(rule, later)
        return len(self.gone) > before

    def _sweep(self) -> Iterator[int]:
        """The rules before the `else`, skipping any that go on the way."""
        self.unmet = self.known.rules
        for rule in each(self.index.rules):
            if rule not in self.gone and rule != highest(self.index.rules):
                yield rule
            if rule not in self.gone:
                self.unmet = without(self.unmet, self._known_in(self.index.boxes[rule]))

    def _known_in(self, box: Box) -> int:
        """The known regions that meet a box, and that no rule so far in the sweep has met."""
        return self.unmet and self.known.meeting(box) & self.unmet

    def _drop_test(self, rule: int, name: str) -> bool:
        box = self.index.boxes[rule]
        for cells in self.space.axes[name].loosened(box[name]) if name in box else ():
            wider = self.space.tidy({**box, name: cells})
            if self._may_widen(rule, wider) and self._widen(rule, wider):
                return True
        return False

    def _merge(self, first: int, second: int) -> bool:
        """Put one rule that holds them both in the place of either."""
        if first in self.gone or second in self.gone:
            return False
        hull = self.space.hull([self.index.boxes[first], self.index.boxes[second]])
        if not hull:
            return False
        if self._may_widen(first, hull):
            kept, lost = first, second
        elif self._can_drop(first, below(second)) and self._can_widen(second, hull):
            kept, lost = second, first
        else:
            return False
        saved = n_conditions(self.entries[first].tests + self.entries[second].tests)
        if n_conditions(self.space.tests(hull)) > saved:
            return False
        self._rewrite(kept, hull)
        self._remove(lost)
        return True

    def _may_widen(self, rule: int, box: Box) -> bool:
        """As `_can_widen`, for the rule that the sweep is at: the known regions come first."""
        self.budget.spend()
        ours = self.known_to_give.get(self.entries[rule].answer, 0)
        return not without(self._known_in(box), ours) and self._can_widen(rule, box)

    def _can_widen(self, rule: int, box: Box) -> bool:
        """Whether a rule can have a wider box. It takes no row from an authored rule."""
        rivals = without(self.index.rules, without(self._alike(rule), self.authored))
        return self._none_fires(box, self.index.rules, without(rivals, below(rule + 1)))

    def _can_drop(self, rule: int, among: int) -> bool:
        """Whether a rule's rows would keep their answer if they fell through to these rules."""
        rivals = without(without(among, below(rule)), self._alike(rule))
        box, others = self.index.boxes[rule], self.index.rules ^ 1 << rule
        if met := self._known_in(box):
            rows = overlap(box, self.known.boxes[lowest(met)]) or {}
            if rivals >> lowest(self.index.meeting(rows) & others) & 1:
                return False
        return self._none_fires(box, others, rivals)

    def _none_fires(self, box: Box, rules: int, rivals: int) -> bool:
        self.budget.spend(1 + len(box))
        with suppress(OutOfBudget):
            view = self.index.view(box, rules)
            return not any(firings(self.index, view, rivals, self.budget.share(_SHARES)))
        return False

    def _widen(self, rule: int, box: Box) -> bool:
        """Give a rule fewer tests. With none it is the `else`, which no rule may follow."""
        if n_conditions(self.space.tests(box)) >= n_conditions(self.entries[rule].tests):
            return False
        if not box:
            if self.authored >> rule + 1:
                return False
            for later in each(without(self.index.rules, below(rule + 1))):
                self._remove(later)
        self._rewrite(rule, box)
        return True

    def _rewrite(self, rule: int, box: Box) -> None:
        self.index.widen(rule, box)
        self.entries[rule] = self.entries[rule]._replace(box=box, tests=self.space.tests(box))

    def _remove(self, rule: int) -> None:
        self.index.remove(rule)
        self.gone.add(rule)

    def _alike(self, rule: int) -> int:
        return self.alike[self.entries[rule].answer]
