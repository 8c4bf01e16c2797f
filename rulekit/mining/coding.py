"""Kernels that number the items of baskets, count them, and make their sets of rows.

The first two read Python's own lists, since a loop over the cells in Python takes longer than most
searches do. They use CPython's stable ABI, in which an object is its `id` and 0 is an error.
"""

import ctypes
from collections.abc import Callable

import numba
import numpy as np

from rulekit.kernels import inlined, lean_kernel
from rulekit.runtime.compiled.pointers import pointer

_IS_COMPILED = not numba.config.DISABLE_JIT  # type: ignore[attr-defined]
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _c_api(name: str, n_arguments: int = 1) -> Callable[..., int]:
    if not _IS_COMPILED:
        word = ctypes.c_ssize_t
        return ctypes.PYFUNCTYPE(word, *[word] * n_arguments)((name, ctypes.pythonapi))
    return numba.types.ExternalFunction(name, numba.intp(*[numba.intp] * n_arguments))


_take_gil, _leave_gil = _c_api("PyGILState_Ensure", 0), _c_api("PyGILState_Release")
_type, _release, _as_int = _c_api("PyObject_Type"), _c_api("Py_DecRef"), _c_api("PyLong_AsSsize_t")
_len, _at, _clear = _c_api("PyList_Size"), _c_api("PyList_GetItem", 2), _c_api("PyErr_Clear", 0)
_get = _c_api("PyObject_GetItem", 2)
_utf8 = _c_api("PyUnicode_AsUTF8AndSize", 2)


@lean_kernel
def count_cells(baskets: int, list_type: int) -> int:
    """The number of cells in a list of lists, or -1 if it holds something else."""
    gil, n_cells = _take_gil(), 0
    for row in range(_len(baskets)):
        cells = _at(baskets, row)
        kind = _type(cells)
        _release(kind)
        if kind != list_type:
            n_cells = -1
            break
        n_cells += _len(cells)
    _leave_gil(gil)
    return n_cells


@inlined
def _memo_line(memo: np.ndarray, text: int, size: int) -> int:
    """A text's line in the memo: its address, its size, and its code plus 1, or 0 if it is new.

    Whole words are read. Being aligned, the last cannot reach into another page.
    """
    words, last = pointer(text, np.uint64), size >> 3
    mask = (np.uint64(1) << np.uint64(8 * (size & 7))) - np.uint64(1)
    tail = words[last] & mask
    head, middle = (words[0], words[max(last - 1, 0)]) if last else (tail, tail)
    mixed = ((head * _GOLDEN ^ middle >> np.uint64(7)) * _GOLDEN ^ tail) * _GOLDEN
    index = 1 + ((np.int64(mixed >> np.uint64(32)) * (len(memo) - 1)) >> 32)
    line = memo[np.uint64(index)]
    is_same = (line[1] == size) & (line[3] == np.int64(head))
    is_same &= (line[4] == np.int64(middle)) & (line[5] == np.int64(tail))
    for at in range(1, last - 1 if is_same else 0):
        is_same &= words[at] == pointer(line[0], np.uint64)[at]
    if not is_same:
        line[0], line[1], line[2], line[3], line[4], line[5] = text, size, 0, head, middle, tail
    return int(index)


@lean_kernel
def number_cells(
    baskets: int, code_of: int, first: int, pairs: np.ndarray, memo: np.ndarray
) -> int:
    """Write each cell's basket, from `first` on, and beneath it its code in a `defaultdict`.

    Return the number written, which falls short if a cell cannot be hashed. `memo`, six zeros to
    a line, spares most texts the dictionary.
    """
    gil, n_cells, is_text, spare = _take_gil(), 0, _IS_COMPILED, memo[0]
    for row in range(_len(baskets)):
        cells = _at(baskets, row)
        for place in range(min(_len(cells), pairs.shape[1] - n_cells)):
            cell = _at(cells, place)
            text = _utf8(cell, np.int64(spare.ctypes.data)) if is_text and cell else 0
            if is_text and not text:
                is_text = False
                _clear()
            index = _memo_line(memo, text, spare[0]) if text and not text & 7 else 0
            line, spare[2] = memo[np.uint64(index)], 0
            if not line[2]:
                code = _get(code_of, cell) if cell else 0
                if not code:
                    _clear()
                    break
                line[2] = _as_int(code) + 1
                _release(code)
            at = np.uint64(n_cells)
            pairs[0, at], pairs[1, at] = first + row, line[2] - 1
            n_cells += 1
    _leave_gil(gil)
    return n_cells


@lean_kernel
def count_holders(
    basket: np.ndarray, item: np.ndarray, counts: np.ndarray, last: np.ndarray
) -> bool:
    """Count the baskets that hold each item, and say if any holds two. Their pairs are together."""
    has_two, before = False, -1
    for at in range(len(item)):
        row, code = basket[at], item[at]
        if code >= 0 and last[code] != row:
            counts[code] += 1
            has_two |= row == before
            last[code] = before = row
    return has_two


@lean_kernel
def fill_sets(
    basket: np.ndarray,
    item: np.ndarray,
    places: np.ndarray,
    sets: np.ndarray,
    ends: np.ndarray,
    contents: np.ndarray,
) -> int:
    """Enter each pair, once, at `places[1 + item]`. The last set takes those not wanted."""
    count = 0
    for at in range(len(item)):
        row, place = np.uint32(basket[at]), places[np.uint32(item[at] + 1)]
        w, bit = np.uint32(row >> 6), 1 << (np.int64(row) & 63)
        word = sets[place, w]
        sets[place, w], contents[np.uint64(count)] = word | bit, place
        count += (np.int64(place) < len(sets) - 1) & (word & bit == 0)
        ends[row] = count
    for at in range(1, len(ends)):
        ends[at] = max(ends[at], ends[at - 1])  # an empty basket
    return count
