"""Let one call of a kernel read many columns where they lie, whatever their strides."""

from collections.abc import Sequence

import numpy as np

from rulekit.kernels import inlined
from rulekit.runtime.compiled.pointers import pointer, prefetch

BLOCK = 512  # rows to take column by column; those of a matrix are then read from the cache

Place = tuple[int, int, int]  # a column's address, its stride and the size of a cell


def places_of(columns: Sequence[np.ndarray]) -> np.ndarray:
    """A `Place` in each row. The caller must keep the columns alive."""
    return np.array([(c.ctypes.data, c.strides[0], c.itemsize) for c in columns], np.int64)


@inlined
def number_at(place: Place, row: int) -> float:
    """A cell of float32 or float64. That of the next block of rows starts on its way."""
    address, stride, size = place
    prefetch(address + (row + BLOCK) * stride)
    if size == 4:
        return np.float64(pointer(address + row * stride, np.float32)[0])
    return np.float64(pointer(address + row * stride, np.float64)[0])
