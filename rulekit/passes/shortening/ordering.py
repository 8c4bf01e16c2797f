"""Write a tree as the shortest list that keeps each subtree's rules together.

A subtree can be listed in full, after which its sibling needs no test of its own. Or it can leave
out the leaves of one answer, whose rows fall through to a later rule. Dynamic programming finds
the best mix: its state is the subtree, the answer that may fall through, and how many conditions
every rule of the subtree has to repeat.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rulekit.passes.regions.axes import NominalAxis
from rulekit.passes.regions.space import Box, Space
from rulekit.passes.regions.splitting import SplitNode

_FALLING_ANSWERS = 24  # only the commonest answers are tried as the one that falls through
_MOST_REPEATED = 30
# Listing the smaller subtree first repeats at most log2(leaves) tests. So many more are tried.
_SLACK = 6
_RULE_COST = 0.125  # in conditions: it settles ties in favour of fewer rules


class _Branch(NamedTuple):
    cells: int  # exact within the fork's own region, and as wide as its tests outside it
    conditions: int  # _MOST_REPEATED if no condition can say it
    subtree: int


class _Subtree(NamedTuple):
    name: str
    branches: tuple[_Branch, ...] = ()
    answer: int = -1  # at a leaf


@dataclass
class _Fork:
    name: str
    region: Box
    awaited: int = 2
    cells: dict[int, int] = field(default_factory=dict)  # by subtree


def shortest_order(
    space: Space, nodes: Sequence[SplitNode], answers: Sequence[int]
) -> Iterator[tuple[Box, int]]:
    """Boxes with their answers, for a tree whose questions are each about one subject."""
    numbers: dict[_Subtree, int] = {}  # equal subtrees are one, so that branches to them merge
    subtrees: list[_Subtree] = []  # each after its parts

    def number(subtree: _Subtree) -> int:
        if numbers.setdefault(subtree, len(subtrees)) == len(subtrees):
            subtrees.append(subtree)
        return numbers[subtree]

    forks: list[_Fork] = []
    for node in nodes:
        if node.question:
            (name,) = node.question
            if forks and forks[-1].name == name and isinstance(space.axes[name], NominalAxis):
                forks[-1].awaited += 1
            else:
                forks.append(_Fork(name, node.region))
            continue
        done, region = number(_Subtree("", (), answers[node.rule])), node.region
        while forks:
            fork = forks[-1]
            fork.cells[done] = fork.cells.get(done, 0) | region[fork.name]
            fork.awaited -= 1
            if fork.awaited:
                break
            region = forks.pop().region
            if len(fork.cells) > 1:
                done = number(_Subtree(fork.name, _merged_branches(space, fork, subtrees)))
    leaves = Counter(answers[node.rule] for node in nodes if not node.question)
    return _Costs(subtrees, leaves).best_list(space, done)


def _merged_branches(space: Space, fork: _Fork, subtrees: list[_Subtree]) -> tuple[_Branch, ...]:
    """Two cuts in a row with the same subtree between them and beside them are one cut."""
    lifted: dict[int, int] = {}
    for number, cells in fork.cells.items():
        part = subtrees[number]
        for inner, _, subtree in part.branches if part.name == fork.name else [(-1, 0, number)]:
            lifted[subtree] = lifted.get(subtree, 0) | cells & inner
    if len(lifted) == 2 and lifted != fork.cells and all(lifted.values()):
        merged = _branches(space, fork, lifted)
        if min(branch.conditions for branch in merged) == 1:
            return merged
    return _branches(space, fork, fork.cells)


def _branches(space: Space, fork: _Fork, cells_by_subtree: dict[int, int]) -> tuple[_Branch, ...]:
    axis, branches = space.axes[fork.name], []
    for subtree, cells in cells_by_subtree.items():
        conditions, written = axis.picking(cells, fork.region.get(fork.name, axis.possible))
        branches.append(_Branch(written, int(min(conditions, _MOST_REPEATED)), subtree))
    # Where every order costs infinity the last branch goes untested, so it must be that one.
    return tuple(sorted(branches, key=lambda branch: branch.conditions == _MOST_REPEATED))


class _Costs:
    """`cost[subtree, falling, repeated]`. In column 0 of `falling`, no row may fall through."""

    def __init__(self, subtrees: list[_Subtree], leaves: Counter[int]) -> None:
        self.subtrees = subtrees
        common = [answer for answer, n in leaves.most_common(_FALLING_ANSWERS) if n > 1]
        self.falling = [-1, *common]
        by_height: list[list[int]] = []
        heights: list[int] = []
        for number, subtree in enumerate(subtrees):
            heights.append(1 + max([-1, *(heights[b.subtree] for b in subtree.branches)]))
            by_height += [[] for _ in range(heights[-1] + 1 - len(by_height))]
            by_height[heights[-1]].append(number)
        self.limit = min(3 * len(by_height), leaves.total().bit_length() + _SLACK, _MOST_REPEATED)
        # The last column stands for more repeated conditions than any good list has.
        shape = len(subtrees), len(self.falling), self.limit + 1
        self.cost = np.full(shape, math.inf, np.float32)
        self.last = np.zeros(shape, np.int32)  # the branch that goes last without a test, or -1
        self.closer = np.zeros(shape[::2], np.int32)  # the best column for a list in full
        self.rule_cost = np.append(np.arange(self.limit) + _RULE_COST, math.inf).astype(np.float32)
        answers = np.array([subtrees[number].answer for number in by_height[0]])
        falls = (answers[:, None] == np.array(self.falling))[:, :, None]
        self.cost[by_height[0]] = np.where(falls, 0, self.rule_cost)
        for forks in by_height[1:]:
            self._solve(forks)

    def _solve(self, forks: list[int]) -> None:
        branches = [branch for fork in forks for branch in self.subtrees[fork].branches]
        widths = np.array([len(self.subtrees[fork].branches) for fork in forks])
        starts, owner = widths.cumsum() - widths, np.repeat(np.arange(len(forks)), widths)
        untested = self.cost[[branch.subtree for branch in branches]]
        repeated = np.array([branch.conditions for branch in branches])[:, None, None]
        repeated = np.minimum(repeated + np.arange(self.limit + 1), self.limit)
        tested = np.take_along_axis(untested, repeated, 2)
        all_tested = np.add.reduceat(tested, starts)
        all_tested[:, 0] = math.inf
        going_last = _sum_of_others(tested[:, :1], starts, owner) + untested
        one_last = np.minimum.reduceat(going_last, starts)
        position = (np.arange(len(branches)) - starts[owner])[:, None, None]
        last = np.maximum.reduceat(np.where(going_last == one_last[owner], position, 0), starts)
        self.last[forks] = np.where(all_tested < one_last, -1, last)
        open_ended = np.minimum(all_tested, one_last)
        closed = open_ended + self.rule_cost
        closed[:, 0] = open_ended[:, 0]
        self.closer[forks] = closed.argmin(axis=1)
        self.cost[forks] = np.minimum(open_ended, closed.min(axis=1, keepdims=True))

    def best_list(self, space: Space, root: int) -> Iterator[tuple[Box, int]]:
        pending: list[tuple[_Subtree, int, int, int, Box]] = [(self.subtrees[root], root, 0, 0, {})]
        while pending:
            subtree, number, falling, repeated, box = pending.pop()
            if not subtree.branches:
                if subtree.answer != self.falling[falling]:
                    yield box, subtree.answer
                continue
            in_full = self.cost.item(number, 0, repeated)
            if self.cost.item(number, falling, repeated) == in_full:
                falling = self.closer.item(number, repeated)
                if falling:
                    pending.append((_Subtree("", (), self.falling[falling]), 0, 0, repeated, box))
            last = self.last.item(number, falling, repeated)
            if last >= 0:
                part = subtree.branches[last].subtree
                pending.append((self.subtrees[part], part, falling, repeated, box))
                falling = 0
            known = box.get(subtree.name, space.possible[subtree.name])
            for position, (cells, conditions, part) in reversed(list(enumerate(subtree.branches))):
                if position != last and known & cells:
                    inner = {**box, subtree.name: known & cells}
                    deeper = min(repeated + conditions, self.limit)
                    pending.append((self.subtrees[part], part, falling, deeper, inner))


def _sum_of_others(costs: np.ndarray, starts: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """For each branch, the sum over its fork's other branches. Any of them may be infinite."""
    infinite = np.isinf(costs)
    finite = np.where(infinite, 0, costs)
    others_infinite = np.add.reduceat(infinite, starts, dtype=np.int32)[owner] > infinite
    return np.where(others_infinite, np.inf, np.add.reduceat(finite, starts)[owner] - finite)
