"""Sets of rows, 64 to a word."""

import numpy as np


def packed(flags: np.ndarray) -> np.ndarray:
    words = np.zeros((len(flags) + 63) // 64 * 8, np.uint8)
    words[: (len(flags) + 7) // 8] = np.packbits(flags, bitorder="little")
    return words.view("<i8")


def members(words: np.ndarray) -> np.ndarray:
    """The indices of a set's rows."""
    used = np.flatnonzero(words)
    flags = np.unpackbits(words[used].view(np.uint8), bitorder="little")
    bits = np.flatnonzero(flags.view(np.bool_))
    return used[bits >> 6] * 64 + (bits & 63)
