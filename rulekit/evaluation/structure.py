"""The size of a program, and the paths through its nested blocks."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from rulekit.language.block import Block
from rulekit.language.examples import Examples
from rulekit.language.program import Let, Program
from rulekit.language.rules import Rule, Test, Yields
from rulekit.passes.paths import to_paths
from rulekit.wording import counted


@dataclass(frozen=True)
class Size:
    """Whole numbers for one program, and means for several."""

    rules: float
    conditions: float
    set_values: float  # listed by `in` and `not in`, each of which is one condition
    blocks: float
    formulas: float
    examples: float
    inputs: float  # those in use

    @classmethod
    def of(cls, program: Program) -> Self:
        return cls(
            program.n_rules,
            program.n_conditions,
            sum(map(_set_values, program.blocks)),
            len(program.blocks),
            sum(isinstance(step, Let) for step in program.steps),
            sum(len(step.values) for step in program.steps if isinstance(step, Examples)),
            len(program.used_inputs),
        )

    @classmethod
    def mean(cls, sizes: Sequence[Self]) -> Self:
        return cls(*np.mean([astuple(size) for size in sizes], axis=0).tolist())

    def __str__(self) -> str:
        parts = []
        if self.blocks:
            blocks = f" in {counted(self.blocks, 'block')}" if self.blocks > 1 else ""
            values = f" ({counted(self.set_values, 'set value')})" if self.set_values else ""
            parts += [counted(self.rules, "rule") + blocks]
            parts += [counted(self.conditions, "condition") + values]
        others = (self.formulas, "formula"), (self.examples, "example")
        parts += [counted(number, noun) for number, noun in others if number]
        return ", ".join([*parts, f"{counted(self.inputs, 'input')} used"])


def _set_values(block: Block) -> int:
    tests = block.tests
    return sum(len(tests.operands[index]) for index in tests.operand[tests.is_set].tolist())


class Nesting(NamedTuple):
    """An entry for each rule."""

    parent: np.ndarray  # the rule around it, or the number of rules at the top level
    first: np.ndarray  # it leads to the outcomes from `first` up to `end`
    end: np.ndarray


def nesting(block: Block) -> Nesting:
    n_rules = len(block.depth)
    first = np.cumsum(block.is_leaf) - block.is_leaf
    keys = block.depth.astype(np.int64) * n_rules + np.arange(n_rules)
    order = np.argsort(keys)
    parent = np.where(block.depth, order[np.searchsorted(keys[order], keys - n_rules) - 1], n_rules)
    # An `else` ends where its parent does; each round doubles the length of the jumps.
    is_else = np.diff(block.first_test) == 0
    ends_with = np.append(np.where(is_else, parent, np.arange(n_rules)), n_rules)
    for _ in range(int(block.depth.max() + 1).bit_length()):
        ends_with = ends_with[ends_with]
    return Nesting(
        parent, first, np.append(first[block.next_rule], block.n_outcomes)[ends_with[:-1]]
    )


def paths_to(program: Program, block: Block, outcomes: np.ndarray) -> dict[int, tuple[Test, ...]]:
    """The whole condition of each of these outcomes, in their order in the block."""
    if block.is_flat:
        return {index: _tests_of(block, index) for index in np.sort(outcomes).tolist()}
    parent, first, end = nesting(block)
    before = np.append(0, np.bincount(outcomes, minlength=block.n_outcomes).cumsum())
    leads_there = before[end] > before[first]
    is_open = leads_there & ~block.is_leaf
    # Every subtree that holds none of the outcomes shrinks to one leaf.
    trimmed = Block.of(
        (
            Rule(_tests_of(block, r), None if is_open[r] else first[r], (), block.depth[r])
            for r in np.flatnonzero(np.append(is_open, True)[parent]).tolist()
        ),
        Yields.NUMBER,
    )
    paths = to_paths(replace(program, result=trimmed)).blocks[-1].rules
    wanted = set(outcomes.tolist())
    return {int(path.outcome): path.tests for path in paths if path.outcome in wanted}


def _tests_of(block: Block, rule: int) -> tuple[Test, ...]:
    return tuple(block.tests[np.arange(*block.first_test[rule : rule + 2])].objects())
