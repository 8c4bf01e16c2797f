"""How much there is to read in a program."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np

from rulekit.evaluation.layout import counted
from rulekit.language.block import Block
from rulekit.language.examples import Examples
from rulekit.language.program import Let, Program
from rulekit.language.rules import Op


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
    sets = tests.operand[(tests.op == Op.IN) | (tests.op == Op.NOT_IN)]
    return sum(len(tests.operands[index]) for index in sets.tolist())
