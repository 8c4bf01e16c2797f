"""A rule of a flat list while the list is being shortened."""

from collections.abc import Sequence
from typing import NamedTuple

from rulekit.language.block import Block
from rulekit.language.rules import NO_COMMENTS, Rule, Test
from rulekit.passes.regions.axes import n_conditions
from rulekit.passes.regions.space import Box, Space, written_paths


class Entry(NamedTuple):
    box: Box | None
    tests: tuple[Test, ...]  # the box in writing
    answer: int  # rules with the same number may stand in for one another
    source: Rule  # gives the outcome, the name and the comments

    @property
    def is_authored(self) -> bool:
        return is_authored(self.source)


class Size(NamedTuple):
    conditions: int
    rules: int


def is_authored(rule: Rule) -> bool:
    """A rule with a name or a comment is its author's, and stays a rule of its own."""
    return rule.name is not None or rule.comments != NO_COMMENTS


def size_of(entries: Sequence[Entry]) -> Size:
    return Size(sum(n_conditions(entry.tests) for entry in entries), len(entries))


def entries_of(space: Space, block: Block, answers: Sequence[int]) -> list[Entry]:
    """The block as a flat list. Tests are folded only where that makes them fewer."""
    entries = []
    for box, (rule, tests), answer in zip(space.boxes(block), written_paths(block), answers):
        folded = space.tests(box) if box else tests
        entries.append(Entry(box, min(tests, folded, key=n_conditions), answer, rule))
    return entries
