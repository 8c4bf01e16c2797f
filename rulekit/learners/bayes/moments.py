"""Each class's weight, mean and variance in many columns, from one pass over the rows in place."""

from collections.abc import Sequence

import numpy as np

from rulekit.kernels import inlined, kernel
from rulekit.language.examples import FARTHEST
from rulekit.runtime.compiled.pointers import pointer, prefetch
from rulekit.threads import in_slices

_BLOCK = 512  # rows to take column by column; those of a matrix are then read from the cache
_ROWS_FOR_A_CLASS = 64  # in a block
_THREADED_CELLS = 200_000

_Place = tuple[int, int, int]  # a column's address, its stride and the size of a cell


def moments_by_block(
    columns: Sequence[np.ndarray], target: np.ndarray, weights: np.ndarray | None, n_classes: int
) -> np.ndarray:
    """Of columns of float32 or float64, as (3, blocks of rows, columns, classes)."""
    places = np.array([(c.ctypes.data, c.strides[0], c.itemsize) for c in columns], np.int64)
    target = np.ascontiguousarray(target, np.int32)
    weights = np.empty(0) if weights is None else np.ascontiguousarray(weights, np.float64)
    size = max(_BLOCK, _ROWS_FOR_A_CLASS * n_classes)
    found = np.zeros((3, len(target) // size + 1, len(columns), n_classes))

    def work(blocks: slice) -> None:
        _measure(places, target, weights, size, blocks.start, blocks.stop, found)

    in_slices(work, found.shape[1], 1 + _THREADED_CELLS // (size * len(columns)))
    return found


@kernel
def _measure(
    places: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    size: int,
    first: int,
    last: int,
    found: np.ndarray,
) -> None:
    n_classes = found.shape[3]
    rows, shares, ends = np.empty(size, np.int64), np.empty(size), np.empty(n_classes + 1, np.int64)
    for block in range(first, last):
        # With the rows in the order of their classes, the sums stay in registers.
        start, stop = block * size, min(block * size + size, len(target))
        for label in range(n_classes + 1):
            ends[label] = 0
        for row in range(start, stop):
            ends[target[row] + 1] += 1
        for label in range(n_classes):
            ends[label + 1] += ends[label]
        for row in range(start, stop):
            place = ends[target[row]]
            rows[place], shares[place] = row, weights[row] if len(weights) else 1.0
            ends[target[row]] = place + 1
        for column in range(len(places)):
            cells = places[column, 0], places[column, 1], places[column, 2]
            for label in range(n_classes):
                low, high = ends[label - 1] if label else 0, ends[label]
                weight, mean, variance = _moments(cells, rows, shares, low, high)
                found[0, block, column, label] = weight
                found[1, block, column, label] = mean
                found[2, block, column, label] = variance


@inlined
def _moments(
    cells: _Place, rows: np.ndarray, shares: np.ndarray, low: int, high: int
) -> tuple[float, float, float]:
    # Measured from one of the values, so that a constant has no variance at all.
    weight, mean, variance = 0.0, 0.0, 0.0
    for first in range(low, high):
        mean = _number_at(cells, rows[first])
        if shares[first] > 0 and abs(mean) <= FARTHEST:
            break
    else:
        return 0.0, 0.0, 0.0
    for _ in range(2):
        weight = total = squares = 0.0
        for place in range(np.uint64(low), np.uint64(high)):
            value = _number_at(cells, rows[place])
            if abs(value) <= FARTHEST:
                part = shares[place] * (value - mean)
                weight += shares[place]
                total += part
                squares += part * (value - mean)
        step = total / weight
        mean, variance = mean + step, squares / weight - step * step
        if step * step <= 16 * variance:  # or else that value lay far out, and digits were lost
            break
    return weight, mean, max(variance, 0.0)


@inlined
def _number_at(place: _Place, row: int) -> float:
    """A cell of float32 or float64. That of the next block of rows starts on its way."""
    address, stride, size = place
    prefetch(address + (row + _BLOCK) * stride)
    if size == 4:
        return np.float64(pointer(address + row * stride, np.float32)[0])
    return np.float64(pointer(address + row * stride, np.float64)[0])
