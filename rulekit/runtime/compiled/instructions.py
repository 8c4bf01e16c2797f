"""The instruction set, and its encoding as arrays."""

from collections.abc import Sequence
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np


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
    STORE_NUMBER = auto()  # in column details[0] of the table of numbers
    STORE_INDEX = auto()  # in row details[0] of the table of indices, with -1 for missing


class Instruction(NamedTuple):
    code: Code
    target: int = 0
    sources: Sequence[int] = ()
    numbers: np.ndarray | Sequence[float] = ()
    details: Sequence[int] = ()


# The fields of an encoded instruction.
CODE, TARGET, FIRST_SOURCE, N_SOURCES, FIRST_NUMBER, N_NUMBERS, DETAILS = range(7)
WIDTH = DETAILS + 5


class Encoded(NamedTuple):
    instructions: np.ndarray  # int64 (instructions, WIDTH)
    sources: np.ndarray  # int64
    numbers: np.ndarray  # float64
    n_registers: int


def sparse_rows(table: np.ndarray) -> np.ndarray:
    """Entries of a column, its number, and the place of the row's next entry, or 0 after the last.

    Entry r is the first of row r. Zeros are left out, since adding one changes no sum.
    """
    is_kept = table != 0
    is_kept[:, 0] |= ~is_kept.any(axis=1)
    rows, columns = is_kept.nonzero()
    is_first = np.append(True, rows[1:] != rows[:-1])
    places = np.where(is_first, rows, len(table) + np.cumsum(~is_first) - 1)
    entries = np.empty((len(rows), 3))
    entries[places] = np.column_stack([columns, table[is_kept], np.roll(places * ~is_first, -1)])
    return entries


def encode(instructions: Sequence[Instruction], n_fixed: int) -> Encoded:
    """Registers below `n_fixed` keep their numbers. The rest share places, to stay in the cache."""
    last_use = {r: i for i, own in enumerate(instructions) for r in (own.target, *own.sources)}
    places, n_registers = {r: r for r in range(n_fixed)}, n_fixed
    free: list[int] = []
    sources: list[int] = []
    rows, n_numbers = [], 0
    for i, (code, target, reads, numbers, details) in enumerate(instructions):
        if target not in places:
            if not free:
                free.append(n_registers)
                n_registers += 1
            places[target] = free.pop()
        row = [code, places[target], len(sources), len(reads), n_numbers, len(numbers), *details]
        rows.append(row + [0] * (WIDTH - len(row)))
        sources += [places[register] for register in reads]
        n_numbers += len(numbers)
        free += [places[r] for r in {target, *reads} if r >= n_fixed and last_use[r] == i]
    pool = np.concatenate([[], *(own.numbers for own in instructions if len(own.numbers))])
    return Encoded(np.array(rows, np.int64), np.array([*sources, 0], np.int64), pool, n_registers)
