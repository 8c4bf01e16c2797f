"""Find a short flat list with a block's answers: order its tree well, then polish the list."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from rulekit.language.block import Block
from rulekit.passes.regions.index import RuleIndex
from rulekit.passes.regions.partition import own_tree
from rulekit.passes.regions.search import Budget, OutOfBudget
from rulekit.passes.regions.space import Space
from rulekit.passes.regions.splitting import Node, Splitter
from rulekit.passes.shortening.entries import Entry, entries_of, is_authored, size_of
from rulekit.passes.shortening.ordering import shortest_order
from rulekit.passes.shortening.polishing import Landmarks, polish

# A list up to this long is polished in its own order as well as in a new one.
_SHORT = 200
# The steps that a tree may take to find, for each rule of its list.
_TREE_STEPS = 100
# The steps for each condition. A long ordered list gains little, so it is polished whole or not.
_POLISHING_STEPS = 10


class _Ordered(NamedTuple):
    entries: list[Entry]
    landmarks: Landmarks


def shortest_list(
    space: Space, block: Block, answers: Sequence[int], budget: Budget
) -> list[Entry]:
    """A flat block never gets more rules or more conditions than it has."""
    most_rules = block.n_outcomes if block.is_flat else None
    leaves = [rule for rule in block.rules if rule.outcome is not None]
    tree = None if block.is_flat or any(map(is_authored, leaves)) else own_tree(space, block)
    if tree:
        blanks = [Entry(None, (), answer, leaf) for answer, leaf in zip(answers, leaves)]
        start, landmarks = _ordered(space, tree, blanks, answers)
    else:
        start, landmarks = entries_of(space, block, answers), Landmarks(space)
        if len(start) > _SHORT and (other := _reordered(space, start)):
            landmarks = other.landmarks
            start = other.entries if _is_better(other.entries, start, most_rules) else start
    if landmarks.boxes and _POLISHING_STEPS * size_of(start).conditions > budget.steps:
        return start
    best = polish(space, start, landmarks, budget)
    if tree and best == start:
        return best
    # A polished list has another tree, which may have a better order still.
    while len(best) <= _SHORT and (other := _reordered(space, best)):
        polished = polish(space, *other, budget)
        if not _is_better(polished, best, most_rules):
            break
        best = polished
    return best


def _is_better(other: list[Entry], best: list[Entry], most_rules: int | None) -> bool:
    """Fewer conditions win. A list in its author's order gives way only for about as few rules."""
    theirs, ours = size_of(other), size_of(best)
    return theirs < ours and (
        most_rules is None or theirs.rules <= min(most_rules, 1.1 * ours.rules)
    )


def _reordered(space: Space, entries: list[Entry]) -> _Ordered | None:
    """The list in the best order for its tree, if that is found and keeps each authored rule."""
    # An authored rule is an answer of its own, so it keeps its rows.
    keys = [-2 - r if entry.is_authored else entry.answer for r, entry in enumerate(entries)]
    splitter = Splitter(RuleIndex(space, [entry.box for entry in entries]), keys)
    try:
        tree = list(splitter.full_tree(Budget(_TREE_STEPS * len(entries))))
    except OutOfBudget:
        return None
    other = _ordered(space, tree, entries, keys)

    def authored(listed: list[Entry]) -> Counter[int]:
        return Counter(id(entry.source) for entry in listed if entry.is_authored)

    else_moved = entries[-1].is_authored and other.entries[-1].source is not entries[-1].source
    return None if else_moved or authored(other.entries) != authored(entries) else other


def _ordered(
    space: Space, tree: list[Node], entries: Sequence[Entry], keys: Sequence[int]
) -> _Ordered:
    models = dict(zip(keys, entries))
    ordered = [
        models[key]._replace(box=box, tests=space.tests(box))
        for box, key in shortest_order(space, tree, keys)
    ]
    leaves = [node for node in tree if not node.question]
    answers = [entries[leaf.rule].answer for leaf in leaves]
    return _Ordered(ordered, Landmarks(space, [leaf.region for leaf in leaves], answers))
