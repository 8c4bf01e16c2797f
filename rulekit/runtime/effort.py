"""Rough costs in seconds, to choose how to score. They change no answer."""

import math
from typing import NamedTuple

from rulekit.language.block import Block
from rulekit.language.examples import Examples
from rulekit.language.expressions import names_in
from rulekit.language.program import Let, Program

LOADING_COMPILED = 0.5  # numba and the kernels, once for a process
_INTERPRETED_STEP, _COMPILED_STEP = 4e-7, 1e-9
_NUMPY_CALL, _NUMPY_CELL = 1e-6, 2e-9
_CALLS_FOR_A_LEVEL = 15  # of a tree
_NESTING_A_TEST = 4e-5
_MOST_INDEXED = 3_000  # rules; an index grows with their square


class Costs(NamedTuple):
    interpreted_row: float
    indexed_row: float
    vectorised_call: float
    vectorised_row: float
    starting_compiled: float

    def vectorised(self, n_rows: int) -> float:
        return self.vectorised_call + n_rows * self.vectorised_row


def costs_of(program: Program) -> Costs:
    n_inputs, width = len(program.used_inputs), max(program.output.n_classes, 1)
    steps, calls, compared = 4.0 + n_inputs / 2, 20.0 + n_inputs, 0
    starting, saved = 1e-3, 0.0
    for block in filter(None, (*program.all_blocks, program.guard)):
        typical = typical_steps(block)
        steps += typical
        saved += max(typical - len(block.subjects), 0) if is_indexed(block) else 0
        calls += 4 * typical if block.is_flat else _CALLS_FOR_A_LEVEL * typical
        starting += 3e-4
    for step in program.all_steps:
        if isinstance(step, Examples):
            compared += step.cells.size
        else:
            terms = sum(1 for _ in names_in(step.expression)) if isinstance(step, Let) else 1
            steps, calls = steps + 4 * terms * width, calls + terms * width
            starting += 2e-5 * terms * width
    return Costs(
        (steps + compared) * _INTERPRETED_STEP,
        (steps + compared - saved) * _INTERPRETED_STEP,
        3 * calls * _NUMPY_CALL,
        calls * _NUMPY_CELL + compared * _INTERPRETED_STEP,
        starting,
    )


def is_indexed(block: Block) -> bool:
    """Whether one row finds its rule through an index."""
    return block.is_flat and block.n_outcomes <= _MOST_INDEXED


def typical_steps(block: Block) -> float:
    """How many tests a row meets: part of a list, or the height of a tree."""
    if block.is_flat:
        return (len(block.tests) + block.n_outcomes) / 4
    return 1.25 * math.log2(block.n_outcomes)


def interpreting_a_row(program: Program) -> float:
    return costs_of(program).interpreted_row


def rows_worth_nesting(block: Block) -> float:
    """After how many rows a list has cost as much as turning it into a tree would."""
    saved_steps = typical_steps(block) - 3 * math.log2(block.n_outcomes)
    if saved_steps <= 0:
        return math.inf
    return _NESTING_A_TEST * len(block.tests) / (_COMPILED_STEP * saved_steps)
