"""Sets of rows as bits, 64 to an int64 word. Importing this loads numba."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import overload

from rulekit.kernels import helper


def packed(flags: np.ndarray) -> np.ndarray:
    """The set of the rows that are flagged."""
    words = np.zeros((len(flags) + 63) // 64 * 8, np.uint8)
    words[: (len(flags) + 7) // 8] = np.packbits(flags, bitorder="little")
    return words.view("<i8")


def members(words: np.ndarray) -> np.ndarray:
    """The indices of a set's rows."""
    used = words.nonzero()[0]
    flags = np.unpackbits(words[used].view(np.uint8), bitorder="little")
    bits = flags.view(np.bool_).nonzero()[0]
    return used[bits >> 6] * 64 + (bits & 63)


def set_sizes(words: np.ndarray) -> np.ndarray:
    """The number of rows in each set along the last axis, as floats."""
    return np.bitwise_count(words.view(np.uint64)).sum(axis=-1, dtype=np.float64)


def sets_by_code(codes: np.ndarray, n_codes: int) -> np.ndarray:
    """For each code, such as a bin, the set of the rows that have it: (codes, words)."""
    rows = np.arange(len(codes))
    sets = np.zeros((n_codes, (len(codes) + 63) // 64), np.int64)
    np.add.at(
        sets.reshape(-1), codes.astype(np.intp) * sets.shape[1] + (rows >> 6), 1 << (rows & 63)
    )
    return sets


def lowest_bit(word: int) -> int:
    """The position of a word's lowest set bit: one instruction, in a kernel."""
    return (int(word) & -int(word)).bit_length() - 1


@overload(lowest_bit)
def _lowest_bit_compiled(word):  # type: ignore[no-untyped-def]
    return lambda word: trailing_zeros(word)


@helper
def list_members(words: np.ndarray, into: np.ndarray) -> int:
    """`members` for kernels: write the indices into an array, and return their count."""
    count = 0
    for w in range(len(words)):
        word = words[w]
        while word:
            into[count] = 64 * w + lowest_bit(word)
            word &= word - 1
            count += 1
    return count
