"""Rough costs in seconds, to choose how to score. They change no answer."""

import math
import sys

from rulekit.language.block import Block
from rulekit.language.examples import Examples
from rulekit.language.expressions import names_in
from rulekit.language.program import Let, Program

_LOADING_NUMBA, _LOADING_KERNELS = 0.4, 0.1
_INTERPRETED_STEP, _COMPILED_STEP = 4e-7, 1e-9
_NESTING_A_TEST = 4e-5


def typical_steps(block: Block) -> float:
    """How many tests a row meets: part of a list, or the height of a tree."""
    if block.is_flat:
        return (len(block.tests) + block.n_outcomes) / 4
    return 1.25 * math.log2(block.n_outcomes)


def interpreting_a_row(program: Program) -> float:
    steps = 4.0 + len(program.used_inputs) / 2 + sum(map(typical_steps, program.blocks))
    for step in program.steps:
        if isinstance(step, Examples):
            steps += step.cells.size
        else:
            terms = sum(1 for _ in names_in(step.expression)) if isinstance(step, Let) else 1
            steps += 4 * terms * max(program.output.n_classes, 1)
    return steps * _INTERPRETED_STEP


def starting_compiled(program: Program) -> float:
    """What the compiled interpreter takes to get ready, beyond what the reference takes."""
    return 1e-3 + sum(3e-4 - 2e-6 * len(block.depth) for block in program.blocks)


def loading_compiled() -> float:
    """What a process pays once, before its first compiled program."""
    if "rulekit.runtime.compiled.machine" in sys.modules:
        return 0.0
    return _LOADING_KERNELS + _LOADING_NUMBA * ("numba" not in sys.modules)


def compiled_call(program: Program) -> float:
    return 2e-5 + 3e-7 * len(program.used_inputs)


def rows_worth_nesting(block: Block) -> float:
    """After how many rows a list has cost as much as turning it into a tree would."""
    saved_steps = typical_steps(block) - 3 * math.log2(block.n_outcomes)
    if saved_steps <= 0:
        return math.inf
    return _NESTING_A_TEST * len(block.tests) / (_COMPILED_STEP * saved_steps)
