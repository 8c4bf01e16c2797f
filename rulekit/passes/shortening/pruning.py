"""Shorten a nested block in its own shape."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rulekit.language.block import Block
from rulekit.language.rules import Rule
from rulekit.passes.regions.axes import n_conditions
from rulekit.passes.regions.space import Space
from rulekit.passes.shortening.entries import is_authored


class Line(NamedTuple):
    rule: Rule
    sources: list[int]  # at a leaf, the old outcomes whose rows it gets


def lines_of(block: Block) -> list[Line]:
    outcomes = (block.is_leaf.cumsum() - 1).tolist()
    return [Line(rule, [outcome]) for rule, outcome in zip(block.rules, outcomes)]


def without_dead_weight(space: Space, block: Block) -> Iterator[Line]:
    """Drop the rules and the tests that the rules around them and before them settle."""
    places = space.places(block)
    kept = _holding_authored(block.rules)
    # By depth: whether the last rule was dropped, and whether its block has had its `else`.
    dropped, ended = [False], [False]
    next_rule = block.next_rule.tolist()
    for position, ((rule, context, box, _), line) in enumerate(zip(places, lines_of(block))):
        depth = rule.depth
        is_dead = box is None and position not in kept and bool(rule.tests)
        drop = dropped[depth] or ended[depth] or is_dead
        dropped[depth + 1 :], ended[depth + 1 :] = [drop], [False]
        if drop:
            continue
        if rule.tests and context is not None and box is not None:
            own = space.box(rule.tests, {}) or {}
            asked = {name: cells for name, cells in own.items() if box[name] != context.get(name)}
            tests = min(rule.tests, space.tests(asked, context), key=n_conditions)
            if tests or kept.isdisjoint(_later_siblings(block.rules, next_rule, position)):
                line = line._replace(rule=rule._replace(tests=tests))
                ended[depth] = not tests
        yield line


def with_leaves_merged(lines: Iterable[Line], answers: Sequence[int]) -> list[Line]:
    """Merge a leaf into an `else` of the same answer that follows it, from the bottom up."""
    merged: list[Line] = []
    for rule, sources in lines:
        while merged and rule.outcome is not None and not rule.tests and not is_authored(rule):
            previous, theirs = merged[-1]
            if is_authored(previous):
                break
            if previous.outcome is None:  # the block has nothing but this `else`
                rule = rule._replace(tests=previous.tests, depth=previous.depth)
            elif previous.depth == rule.depth and answers[theirs[0]] == answers[sources[0]]:
                sources = sources + theirs
            else:
                break
            merged.pop()
        merged.append(Line(rule, sources))
    return merged


def _holding_authored(rules: Sequence[Rule]) -> set[int]:
    """The authored rules, and the rules around them."""
    kept: set[int] = set()
    around: list[int] = []
    for position, rule in enumerate(rules):
        around[rule.depth :] = [position]
        if is_authored(rule):
            kept.update(around)
    return kept


def _later_siblings(rules: Sequence[Rule], next_rule: list[int], position: int) -> Iterator[int]:
    while rules[position].tests:
        position = next_rule[position]
        yield position
