"""The Program: what every learner and importer makes, and every back end consumes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from rulekit.language.block import Block
from rulekit.language.examples import Examples
from rulekit.language.expressions import Expression, names_in
from rulekit.language.rules import NO_COMMENTS, Comments
from rulekit.language.values import Kind, Label, Value

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Input:
    name: str
    kind: Kind
    default: Value | None = None  # stands in for a gap, except in the three tests for gaps
    known: tuple[Value, ...] | None = None
    trim: bool = False  # text only: strip spaces first,
    missing: tuple[str, ...] = ()  # and then read these as missing
    comments: Comments = NO_COMMENTS


class Cost(NamedTuple):
    actual: int
    predicted: int
    amount: float


@dataclass(frozen=True)
class Output:
    name: str
    classes: tuple[Label, ...] | None  # all of one type; None makes a regressor
    costs: tuple[Cost, ...] = ()  # a record of how the labels were chosen; it changes no answer
    comments: Comments = NO_COMMENTS

    @property
    def n_classes(self) -> int:
        return len(self.classes or ())

    def cost_matrix(self) -> np.ndarray:
        """Costs by [actual, predicted]. An error that is not listed costs 1."""
        matrix = 1.0 - np.eye(self.n_classes)
        for actual, predicted, amount in self.costs:
            matrix[actual, predicted] = amount
        return matrix


@dataclass(frozen=True)
class Let:
    name: str
    expression: Expression
    comments: Comments = NO_COMMENTS


@dataclass(frozen=True)
class Predict:
    """The last line of a program that combines its steps.

    A classifier takes the class with the highest score, the first listed on a tie; a regressor
    takes the number. If any score is missing the answer is the fallback. The label is certain
    if it is the fallback, or if `probabilities` is absent or has a missing part.
    """

    scores: Expression
    probabilities: Expression | None
    fallback: int | float  # a class, or a regressor's number
    comments: Comments = NO_COMMENTS

    @property
    def outcome_names(self) -> tuple[str, ...]:
        return ("predict", "else")


Step = Let | Block | Examples


@dataclass(frozen=True)
class Program:
    """Inputs, then named steps that each use only earlier names, then the result."""

    inputs: tuple[Input, ...]
    output: Output
    result: Block | Predict  # a block here has no name, and yields what the output is
    steps: tuple[Step, ...] = ()
    header: Comments = NO_COMMENTS  # at the line `rulekit 1`
    footer: tuple[str, ...] = ()  # comments after the result

    @cached_property
    def named(self) -> dict[str, Input | Step]:
        return {item.name or "": item for item in (*self.inputs, *self.steps)}

    def subject(self, name: str) -> Input:
        """What a test sees under this name. A step looks like a plain number input."""
        item = self.named[name]
        return item if isinstance(item, Input) else Input(name, Kind.NUMBER)

    @property
    def blocks(self) -> tuple[Block, ...]:
        return tuple(item for item in (*self.steps, self.result) if isinstance(item, Block))

    def with_blocks(self, blocks: Iterable[Block]) -> Self:
        """The same program with others in place of `self.blocks`, in their order."""
        new = iter(blocks)
        steps = tuple(next(new) if isinstance(step, Block) else step for step in self.steps)
        return replace(self, steps=steps, result=next(new, self.result))

    def needed_by(self, names: Iterable[str]) -> set[str]:
        """These names, and the names of all that they depend on."""
        needed = set(names)
        for step in reversed(self.steps):
            if step.name in needed:
                needed.update(reads(step))
        return needed

    @cached_property
    def used_inputs(self) -> tuple[Input, ...]:
        """The inputs that the result depends on: all that scoring needs."""
        needed = self.needed_by(reads(self.result))
        return tuple(item for item in self.inputs if item.name in needed)

    @property
    def n_rules(self) -> int:
        return sum(block.n_outcomes for block in self.blocks)

    @property
    def n_conditions(self) -> int:
        return sum(block.n_conditions for block in self.blocks)


def reads(item: Step | Predict) -> Iterable[str]:
    """The names that an item uses directly."""
    if isinstance(item, Let):
        return names_in(item.expression)
    if isinstance(item, Predict):
        return [*names_in(item.scores), *names_in(item.probabilities or item.scores)]
    return item.subjects
