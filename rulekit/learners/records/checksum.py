"""The loop of `table_digest`, compiled. It needs the GIL at no point."""

import numpy as np

from rulekit.kernels import kernel
from rulekit.learners.shared.in_place import BLOCK, number_at
from rulekit.runtime.compiled.pointers import pointer


@kernel
def checksum(places: np.ndarray, tables: np.ndarray, n_rows: int, mix: np.uint64) -> int:
    """`tables` has the address of the code of each column's first level, or 0 for numbers."""
    rows, total = np.empty(BLOCK, np.uint64), np.uint64(0)
    for start in range(0, n_rows, BLOCK):
        size = min(BLOCK, n_rows - start)
        for row in range(size):
            rows[row] = 0
        for column in range(len(places)):
            place, table = (places[column, 0], places[column, 1], places[column, 2]), tables[column]
            for row in range(size):
                if table:
                    level = pointer(place[0] + (start + row) * place[1], np.int32)[0]
                    code = pointer(table, np.uint64)[level]
                else:
                    number = number_at(place, start + row) + 0.0
                    code = np.float64(number if number == number else np.nan).view(np.uint64)
                mixed = (rows[row] + code) * mix
                rows[row] = mixed ^ (mixed >> np.uint64(32))
        for row in range(size):
            total += rows[row]
    return total  # type: ignore[return-value]
