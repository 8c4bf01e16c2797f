"""Split the shift in a scorecard's mean points among its inputs."""

from dataclasses import dataclass

import numpy as np

from rulekit.language.block import Block
from rulekit.language.program import Program
from rulekit.language.spelling import plain
from rulekit.learners.scorecard.card import card_parts
from rulekit.wording import Columns, listed

_LEAST_SHIFT, _NAMED_INPUTS = 1, 3  # for a finding


@dataclass(frozen=True)
class InputPoints:
    inputs: tuple[str, ...]  # several, for rules that test them together
    expected: float  # the mean points from these inputs, in the reference
    observed: float
    shift: float

    @property
    def name(self) -> str:
        return listed(map(plain, self.inputs)) or "(no input)"


@dataclass(frozen=True)
class Points:
    """The card's mean total. The inputs' shifts add up to its shift."""

    expected: float
    observed: float
    shift: float
    inputs: list[InputPoints]  # the largest shift first

    def findings(self) -> list[str]:
        """Shifts may cancel, so the inputs are named even if the total has not moved."""
        moved = [line for line in self.inputs[:_NAMED_INPUTS] if abs(line.shift) >= _LEAST_SHIFT]
        parts = listed(f"{shift_text(line.shift)} from {line.name}" for line in moved)
        return [f"Mean points moved by {shift_text(self.shift)}, with {parts}."] if moved else []

    def columns(self) -> Columns:
        lines: list[InputPoints | Points] = [*self.inputs, self]
        return {
            "Input": [*(line.name for line in self.inputs), "Total, with the constant"],
            "Expected": [f"{line.expected:,.2f}" for line in lines],
            "Found": [f"{line.observed:,.2f}" for line in lines],
            "Shift": [shift_text(line.shift) for line in lines],
        }


def shift_text(points: float) -> str:
    return f"{points:+z,.2f}"


def card_of(program: Program) -> tuple[float, list[Block]]:
    """The constant and the blocks. There are none unless every row has a total."""
    parts = program.scorecard and card_parts(program, program.scorecard.total)
    if not parts or not all(
        block.name in program.needed and np.isfinite(block.values).all() for block in parts[1]
    ):
        return 0.0, []
    return parts


def counted_points(program: Program) -> np.ndarray | None:
    """Each block's mean points on the training rows, from the counts beside its rules."""
    blocks = card_of(program)[1]
    if not blocks or not all(block.counts.any() for block in blocks):
        return None
    return np.array([np.average(b.values[:, 0], weights=b.counts.sum(axis=1)) for b in blocks])


def points_of(program: Program, expected: np.ndarray, observed: np.ndarray) -> Points:
    """From the mean points of each block."""
    constant, blocks = card_of(program)
    means: dict[tuple[str, ...], np.ndarray] = {}
    for block, own in zip(blocks, np.column_stack([expected, observed])):
        needed = program.needed_by(block.subjects)
        names = tuple(item.name for item in program.used_inputs if item.name in needed)
        means[names] = means.get(names, 0) + own
    lines = [
        InputPoints(names, *map(float, (*own, own[1] - own[0]))) for names, own in means.items()
    ]
    lines.sort(key=lambda line: -abs(line.shift))
    was, now = constant + float(expected.sum()), constant + float(observed.sum())
    return Points(was, now, now - was, lines)
