"""The kernel that runs encoded instructions over rows, a chunk at a time."""

import numpy as np

from rulekit.kernels import helper, kernel
from rulekit.runtime.compiled.arithmetic import (
    add_lookups,
    add_sparse,
    add_terms,
    elementwise,
    position,
)
from rulekit.runtime.compiled.instructions import (
    CODE,
    DETAILS,
    FIRST_NUMBER,
    FIRST_SOURCE,
    N_NUMBERS,
    N_SOURCES,
    TARGET,
    WIDTH,
    Code,
)
from rulekit.runtime.compiled.pointers import address_of, pointer
from rulekit.runtime.compiled.sweeping import descend, find_bins, sweep
from rulekit.runtime.compiled.walking import walk

# The fields of a load: a column's memory, and the register that it fills. `FORMAT` is one of the
# two below, or else the address of a table that turns its int32 codes into numbers.
ADDRESS, STRIDE, FORMAT, REGISTER = range(4)
FLOAT32, FLOAT64 = 4, 8
# The fields of `tables`: addresses, and then sizes. CHUNK is a multiple of ROW_MULTIPLE.
INSTRUCTIONS, SOURCES, NUMBERS, NODES, WORDS, MOVES, PLACES = range(7)
N_INSTRUCTIONS, N_LANES, N_REGISTERS, CHUNK = range(7, 11)

REGISTER_PADDING = 64  # bytes; off a power of two, registers do not share cache sets

_FEWEST_TO_SWEEP = 12
_ROWS_PER_LOAD = 64
_WIDEST_FETCHED_ROW = 512  # bytes


@kernel
def run(
    tables: np.ndarray,
    loads: np.ndarray,
    base: int,
    start: int,
    stop: int,
    numbers: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Fill rows `start` to `stop` of `numbers` (rows, n) and `indices` (n, rows).

    Lane k is register k, and its bins follow the lanes.
    """
    chunk = tables[CHUNK]
    size = 8 * chunk + REGISTER_PADDING
    memory = np.empty((tables[N_REGISTERS] + 2) * size + 64, np.uint8)
    registers = (address_of(memory) + 63) & -64
    coming = pointer(registers + (tables[N_REGISTERS] + 1) * size, np.int64)
    coming[0] = coming[1] = registers
    for first in range(start, stop, chunk):
        n = min(chunk, stop - first)
        _load(address_of(loads), len(loads), base, first, n, registers, size)
        if len(loads) and 0 < loads[0, STRIDE] <= _WIDEST_FETCHED_ROW:
            # The next rows of the first column, and so of all the columns of a matrix.
            coming[0] = base + loads[0, ADDRESS] + (first + n) * loads[0, STRIDE]
            coming[1] = coming[0] + n * loads[0, STRIDE]
        for step in range(tables[N_INSTRUCTIONS]):
            address = tables[INSTRUCTIONS] + 8 * WIDTH * step
            own = pointer(address, np.int64)
            if own[CODE] < Code.STORE_NUMBER:
                _execute(address, address_of(tables), registers, size, n)
                continue
            source = pointer(tables[SOURCES], np.int64)[own[FIRST_SOURCE]]
            values = pointer(registers + source * size, np.float64)
            if own[CODE] == Code.STORE_NUMBER:
                out = pointer(address_of(numbers) + 8 * own[DETAILS], np.float64)
                for i in range(n):
                    out[(first + i) * numbers.shape[1]] = values[i]
            else:
                row = address_of(indices) + 8 * (own[DETAILS] * indices.shape[1] + first)
                found = pointer(row, np.int64)
                for i in range(n):
                    found[i] = np.int32(values[i] if values[i] >= 0 else -1.0)
    memory[0] = 0  # numba frees an array after its last use, whatever points into it


@helper
def _load(
    loads: int, n_loads: int, base: int, first: int, n: int, registers: int, size: int
) -> None:
    # A few rows of every column at a time, because the columns may be those of one matrix.
    rows = _ROWS_PER_LOAD if n_loads and pointer(loads, np.int64)[STRIDE] > FLOAT64 else n
    for start in range(0, n, rows):
        count = min(rows, n - start)
        for index in range(n_loads):
            load = pointer(loads + 32 * index, np.int64)
            stride = load[STRIDE]
            cells = base + load[ADDRESS] + (first + start) * stride
            out = pointer(registers + load[REGISTER] * size + 8 * start, np.float64)
            if load[FORMAT] == FLOAT64 and stride == FLOAT64:
                for i in range(count):
                    out[i] = pointer(cells, np.float64)[i]
            elif load[FORMAT] == FLOAT64:
                for i in range(count):
                    out[i] = pointer(cells + i * stride, np.float64)[0]
            elif load[FORMAT] == FLOAT32:
                for i in range(count):
                    out[i] = pointer(cells + i * stride, np.float32)[0]
            else:
                meanings = pointer(load[FORMAT], np.float64)
                for i in range(count):
                    out[i] = meanings[pointer(cells + i * stride, np.int32)[0] + 1]


@helper
def _execute(instruction: int, all_tables: int, registers: int, size: int, n: int) -> None:
    own, tables = pointer(instruction, np.int64), pointer(all_tables, np.int64)
    code, target = own[CODE], registers + own[TARGET] * size
    sources, n_sources = tables[SOURCES] + 8 * own[FIRST_SOURCE], own[N_SOURCES]
    numbers = tables[NUMBERS] + 8 * own[FIRST_NUMBER]
    first = registers + pointer(sources, np.int64)[0] * size
    if code == Code.MATCH:
        spare = registers + tables[N_REGISTERS] * size
        moves, bins = tables[MOVES] + 12 * own[DETAILS + 2], registers + tables[N_LANES] * size
        n_moves = own[DETAILS + 3] if n >= _FEWEST_TO_SWEEP else 0
        sweep(moves, n_moves, bins, size, n, target, spare)
        if not n_moves or own[DETAILS + 4] >= 0:
            starts = tables[PLACES] + 4 * own[DETAILS + 4] if n_moves else instruction + 8 * DETAILS
            words = tables[WORDS] * own[DETAILS + 1]
            walk(starts, tables[NODES], words, registers, n, target, spare, spare + size)
    elif code == Code.ADD_LOOKUPS:
        add_lookups(sources, n_sources - 1, numbers, registers, size, n)
    elif code == Code.ADD_SPARSE:
        add_sparse(sources, numbers, registers, size, n)
    elif code == Code.ADD_TERMS:
        add_terms(target, sources, numbers, n_sources, registers, size, n)
    elif code == Code.BIN:
        if n >= _FEWEST_TO_SWEEP:
            find_bins(numbers, own[DETAILS], first, n, target)
    elif code == Code.ENCODE:
        _encode(numbers, own[N_NUMBERS], own[DETAILS], first, n, target)
    elif code == Code.POSITION:
        position(target, sources, n_sources, registers, size, n)
    else:
        second = registers + pointer(sources, np.int64)[max(n_sources - 1, 0)] * size
        number = pointer(numbers, np.float64)[0] if own[N_NUMBERS] else 0.0
        elementwise(code, target, first, second, number, n)


@helper
def _encode(tree: int, leaves: int, n_members: int, source: int, n: int, target: int) -> None:
    values, codes = pointer(source, np.float64), pointer(target, np.float64)
    for i in range(n):
        x, place, is_member = values[i], 1, False
        while place < leaves:
            is_member |= pointer(tree, np.float64)[place] == x
            place = descend(tree, place, x)
        codes[i] = place - leaves if is_member | (x != x) else n_members + 1
