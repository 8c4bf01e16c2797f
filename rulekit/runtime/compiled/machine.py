"""The instruction set, and the kernel that runs instructions over rows, a chunk at a time.

The helpers take addresses, and `n` is the number of rows.
"""

import math
from enum import IntEnum, auto

import numpy as np

from rulekit.kernels import helper, kernel
from rulekit.language.expressions import EXP_HIGHEST, EXP_LOWEST
from rulekit.runtime.compiled.pointers import address_of, pointer
from rulekit.runtime.compiled.sweeps import descend, find_bins, sweep
from rulekit.runtime.compiled.walking import (
    FLOAT32,
    FLOAT64,
    FORMAT,
    NODE_BYTES,
    NODES,
    STRIDE,
    walk,
)


class Code(IntEnum):
    """What an instruction does. Missing is NaN; only FINITE_OR removes an infinity."""

    FILL = 0  # with numbers[0]
    ADD_TERMS = auto()  # to the target: each source times its number, in order
    ADD_LOOKUPS = auto()  # to each later source: its column of numbers, at the first source's row
    ADD_SPARSE = auto()  # the same, from `sparse_rows`
    FINITE_OR = auto()  # the first source; the second where it is NaN; NaN for an infinity
    ENCODE = auto()  # a lane's code; numbers are a search tree of its members, details[0] of them
    BIN = auto()  # numbers are a search tree of edges
    MATCH = auto()  # details: where its walk starts, whether it has sets, and then its Sweep
    MULTIPLY = auto()
    DIVIDE = auto()
    ABS = auto()
    SQRT = auto()
    EXP = auto()
    LOG = auto()
    MIN = auto()
    MAX = auto()
    POSITION = auto()  # of the first later source that equals the first source
    EQUALS = auto()  # 1 where the source is numbers[0], else 0
    CHOOSE = auto()  # the second source where the first is 1, and else the third
    # These two store their source or, if they have numbers, the one at the source's outcome.
    STORE_NUMBER = auto()  # in column details[0] of the table of numbers
    STORE_INDEX = auto()  # in row details[0] of the table of indices, with -1 for missing


# The fields of an encoded instruction.
CODE, TARGET, FIRST_SOURCE, N_SOURCES, FIRST_NUMBER, N_NUMBERS, DETAILS = range(7)
WIDTH = DETAILS + 5
# The fields of a load, after STRIDE and FORMAT: a column's memory, and the register that it fills.
# Its format is that of a float, or else the address of a table that turns int32 codes into numbers.
ADDRESS, REGISTER = 2, 3
# The fields of `tables`, after those of a route: addresses, and then sizes. CHUNK is a multiple of
# ROW_MULTIPLE. If IN_PLACE, the walks read the columns where they lie.
INSTRUCTIONS, SOURCES, NUMBERS, MOVES, PLACES, LOADS = range(7, 13)
N_INSTRUCTIONS, N_LANES, N_REGISTERS, N_LOADS, CHUNK, IN_PLACE = range(13, 19)

REGISTER_PADDING = 64  # bytes; off a power of two, registers do not share cache sets

_FEWEST_TO_SWEEP = 12
_ROWS_PER_LOAD = 64


@kernel
def run(
    tables: np.ndarray, base: int, start: int, stop: int, numbers: np.ndarray, indices: np.ndarray
) -> None:
    """Fill rows `start` to `stop` of `numbers` (rows, n) and `indices` (n, rows).

    Lane k is register k, and its bins follow the lanes. Columns' addresses count from `base`.
    """
    chunk, width = tables[CHUNK], numbers.shape[1]
    size = 8 * chunk + REGISTER_PADDING
    memory = np.empty((tables[N_REGISTERS] + 1) * size + 64, np.uint8)
    registers = (address_of(memory) + 63) & -64
    for first in range(start, stop, chunk):
        n = min(chunk, stop - first)
        _load(tables[LOADS], tables[N_LOADS], base, first, n, registers, size)
        cells = base + first * tables[STRIDE] if tables[IN_PLACE] else registers
        for step in range(tables[N_INSTRUCTIONS]):
            address = tables[INSTRUCTIONS] + 8 * WIDTH * step
            own = pointer(address, np.int64)
            if own[CODE] < Code.STORE_NUMBER:
                _execute(address, address_of(tables), cells, registers, size, n)
                continue
            source = registers + pointer(tables[SOURCES], np.int64)[own[FIRST_SOURCE]] * size
            values, outcomes = pointer(source, np.float64), pointer(source, np.uint32)
            table = pointer(tables[NUMBERS] + 8 * own[FIRST_NUMBER], np.float64)
            is_lookup = own[N_NUMBERS] > 0
            if own[CODE] == Code.STORE_NUMBER:
                out = pointer(address_of(numbers) + 8 * (first * width + own[DETAILS]), np.float64)
                for i in range(n):
                    out[i * width] = table[outcomes[i]] if is_lookup else values[i]
            else:
                row = address_of(indices) + 8 * (own[DETAILS] * indices.shape[1] + first)
                found = pointer(row, np.int64)
                if is_lookup:
                    for i in range(n):
                        found[i] = table[outcomes[i]]
                    continue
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
            elif load[FORMAT] == FLOAT32 and stride == FLOAT32:
                for i in range(count):
                    out[i] = pointer(cells, np.float32)[i]
            elif load[FORMAT] == FLOAT32:
                for i in range(count):
                    out[i] = pointer(cells + i * stride, np.float32)[0]
            else:
                meanings = pointer(load[FORMAT], np.float64)
                for i in range(count):
                    out[i] = meanings[pointer(cells + i * stride, np.int32)[0] + 1]


@helper
def _execute(
    instruction: int, all_tables: int, cells: int, registers: int, size: int, n: int
) -> None:
    own, tables = pointer(instruction, np.int64), pointer(all_tables, np.int64)
    code, target = own[CODE], registers + own[TARGET] * size
    sources, n_sources = tables[SOURCES] + 8 * own[FIRST_SOURCE], own[N_SOURCES]
    numbers = tables[NUMBERS] + 8 * own[FIRST_NUMBER]
    first = registers + pointer(sources, np.int64)[0] * size
    if code == Code.MATCH:
        spare = registers + tables[N_REGISTERS] * size
        moves, bins = tables[MOVES] + 12 * own[DETAILS + 2], registers + tables[N_LANES] * size
        n_moves = own[DETAILS + 3] if n >= _FEWEST_TO_SWEEP else 0
        states, places = pointer(target, np.int32), pointer(spare, np.int64)
        if n_moves:
            sweep(moves, n_moves, bins, size, n, target, spare)
            if own[DETAILS + 4] < 0:
                return
            starts = pointer(tables[PLACES] + 4 * own[DETAILS + 4], np.int32)
            for i in range(n):
                places[i] = tables[NODES] + NODE_BYTES * starts[states[i]]
        else:
            start = tables[NODES] + NODE_BYTES * own[DETAILS]
            for i in range(n):
                places[i] = start
        walk(all_tables, own[DETAILS + 1], cells, n, target, spare)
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
        second = registers + pointer(sources, np.int64)[int(n_sources > 1)] * size
        last = registers + pointer(sources, np.int64)[max(n_sources - 1, 0)] * size
        number = pointer(numbers, np.float64)[0] if own[N_NUMBERS] else 0.0
        elementwise(code, target, first, second, last, number, n)


@helper
def _encode(tree: int, leaves: int, n_members: int, source: int, n: int, target: int) -> None:
    values, codes = pointer(source, np.float64), pointer(target, np.float64)
    for i in range(n):
        x, place, is_member = values[i], 1, False
        while place < leaves:
            is_member |= pointer(tree, np.float64)[place] == x
            place = descend(tree, place, x)
        codes[i] = place - leaves if is_member | (x != x) else n_members + 1


@helper
def add_terms(
    target: int, sources: int, weights: int, n_terms: int, registers: int, size: int, n: int
) -> None:
    total, source, weight = (
        pointer(target, np.float64),
        pointer(sources, np.int64),
        pointer(weights, np.float64),
    )
    for t in range(0, n_terms - 3, 4):
        a, wa = pointer(registers + source[t] * size, np.float64), weight[t]
        b, wb = pointer(registers + source[t + 1] * size, np.float64), weight[t + 1]
        c, wc = pointer(registers + source[t + 2] * size, np.float64), weight[t + 2]
        d, wd = pointer(registers + source[t + 3] * size, np.float64), weight[t + 3]
        for i in range(n):
            total[i] = total[i] + wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
    for t in range(n_terms - n_terms % 4, n_terms):
        a, wa = pointer(registers + source[t] * size, np.float64), weight[t]
        for i in range(n):
            total[i] += wa * a[i]


@helper
def add_lookups(sources: int, n_totals: int, table: int, registers: int, size: int, n: int) -> None:
    source = pointer(sources, np.int64)
    outcomes = pointer(registers + source[0] * size, np.uint32)
    # Column by column within a few rows, whose entries then stay in the cache.
    for start in range(0, n, 128):
        for t in range(n_totals):
            total = pointer(registers + source[t + 1] * size, np.float64)
            column = pointer(table + 8 * t, np.float64)
            for i in range(start, min(start + 128, n)):
                total[i] += column[outcomes[i] * n_totals]


@helper
def add_sparse(sources: int, table: int, registers: int, size: int, n: int) -> None:
    source = pointer(sources, np.int64)
    outcomes = pointer(registers + source[0] * size, np.uint32)
    for i in range(n):
        place = np.int64(outcomes[i])
        while True:
            entry = pointer(table + 24 * place, np.float64)
            pointer(registers + source[int(entry[0]) + 1] * size, np.float64)[i] += entry[1]
            place = np.int64(entry[2])
            if not place:
                break


@helper
def position(target: int, sources: int, n_sources: int, registers: int, size: int, n: int) -> None:
    found, source = pointer(target, np.float64), pointer(sources, np.int64)
    wanted = pointer(registers + source[0] * size, np.float64)
    for i in range(n):
        found[i] = math.nan
    for s in range(n_sources - 1, 0, -1):
        candidate = pointer(registers + source[s] * size, np.float64)
        for i in range(n):
            other = found[i]
            found[i] = s - 1.0 if candidate[i] == wanted[i] else other


@helper
def elementwise(code: int, to: int, one: int, two: int, last: int, number: float, n: int) -> None:
    out, a, b = pointer(to, np.float64), pointer(one, np.float64), pointer(two, np.float64)
    if code == Code.FILL:
        for i in range(n):
            out[i] = number
    elif code == Code.FINITE_OR:
        for i in range(n):
            x, y = a[i], b[i]
            chosen = y if x != x else x
            out[i] = chosen + (chosen - chosen)
    elif code == Code.CHOOSE:
        for i in range(n):
            x, y = b[i], pointer(last, np.float64)[i]
            out[i] = x if a[i] else y
    elif code == Code.MULTIPLY:
        for i in range(n):
            out[i] = a[i] * b[i]
    elif code == Code.DIVIDE:
        for i in range(n):
            out[i] = a[i] / b[i]
    elif code == Code.MIN:
        for i in range(n):
            x, y = a[i], b[i]
            out[i] = x if (x < y) | (x != x) else y
    elif code == Code.MAX:
        for i in range(n):
            x, y = a[i], b[i]
            out[i] = x if (x > y) | (x != x) else y
    elif code == Code.ABS:
        for i in range(n):
            out[i] = abs(a[i])
    elif code == Code.SQRT:
        for i in range(n):
            out[i] = np.sqrt(a[i])
    elif code == Code.EQUALS:
        for i in range(n):
            x = a[i]
            out[i] = (1.0 if x == number else 0.0) + (x - x)
    elif code == Code.EXP:
        for i in range(n):
            out[i] = bounded_exp(a[i])
    else:
        for i in range(n):
            out[i] = math.log(a[i]) if a[i] > 0 else math.nan


@helper
def bounded_exp(x: float) -> float:
    return 0.0 if x < EXP_LOWEST else math.exp(x) if x <= EXP_HIGHEST else math.nan
