"""The loops of a sweep. `sweeps.py` explains the method and builds its tables."""

import numpy as np

from rulekit.kernels import helper, inlined
from rulekit.runtime.compiled.pointers import pointer
from rulekit.runtime.compiled.sweeps import ROW_MULTIPLE


@inlined
def descend(tree: int, place: int, x: float) -> int:
    return 2 * place + np.int64(pointer(tree, np.float64)[place] <= x)  # type: ignore[return-value]


@helper
def find_bins(tree: int, height: int, source: int, n: int, target: int) -> None:
    """How many edges are at or below each value. Eight searches overlap."""
    x, bins, leaves = pointer(source, np.float64), pointer(target, np.int16), 1 << height
    for i in range(0, n, 8):
        a = b = c = d = e = f = g = h = 1
        for _ in range(height):
            a, b = descend(tree, a, x[i]), descend(tree, b, x[i + 1])
            c, d = descend(tree, c, x[i + 2]), descend(tree, d, x[i + 3])
            e, f = descend(tree, e, x[i + 4]), descend(tree, f, x[i + 5])
            g, h = descend(tree, g, x[i + 6]), descend(tree, h, x[i + 7])
        bins[i], bins[i + 1], bins[i + 2] = a - leaves, b - leaves, c - leaves
        bins[i + 3], bins[i + 4], bins[i + 5] = d - leaves, e - leaves, f - leaves
        bins[i + 6], bins[i + 7] = g - leaves, h - leaves


@helper
def sweep(moves: int, n_moves: int, bins: int, size: int, n: int, target: int, spare: int) -> None:
    """Write each row's final state. Lane k's bins are at `bins + k * size`."""
    states = pointer(spare, np.int16)
    n_padded = (n + ROW_MULTIPLE - 1) // ROW_MULTIPLE * ROW_MULTIPLE
    for i in range(n_padded):
        states[i] = 0
    for m in range(0, n_moves, 2):
        # Two moves to a pass. Making the last one twice changes nothing.
        one, other = moves + 12 * m, moves + 12 * min(m + 1, n_moves - 1)
        x, first = pointer(bins + pointer(one, np.int32)[0] * size, np.int16), _fields(one)
        y, second = pointer(bins + pointer(other, np.int32)[0] * size, np.int16), _fields(other)
        for i in range(n_padded):
            states[i] = _moved(_moved(states[i], x[i], first), y[i], second)
    outcomes = pointer(target, np.int32)
    for i in range(n):
        outcomes[i] = states[i]


@inlined
def _fields(move: int) -> tuple[np.int16, ...]:
    fields = pointer(move + 4, np.int16)
    return fields[0], fields[1], fields[2], fields[3]


@inlined
def _moved(state: np.int16, bin: np.int16, fields: tuple[np.int16, ...]) -> np.int16:
    shift, limit, at, jump = fields
    fails = (state == at) & (np.int16(bin + shift) <= limit)
    return np.int16(state + (jump if fails else np.int16(0)))
