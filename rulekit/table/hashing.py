"""Code polars's text by its 64-bit hashes, which is twice as quick as casting it to categories."""

import os
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from rulekit.language.values import Kind
from rulekit.table.columns import Column

if TYPE_CHECKING:
    import polars as pl

SEED = int.from_bytes(os.urandom(7))  # so that no text can be made to collide
_MIXER = 0x9E3779B97F4A7C15  # odd, so that its multiples of two hashes still differ
_HEAD = 1_000  # cells, which hold nearly all the values of most columns
_SLICE = 100_000  # cells, so that the work stays in the cache
_FEW_LEVELS = 100  # are quicker to fetch one by one


def hashed_text(name: str, series: "pl.Series", hashes: "pl.Series | None" = None) -> Column:
    """The levels are in the order in which they first occur. `hashes` may have been made early."""
    if hashes is None or hashes.has_nulls():
        hashes = series.hash(SEED)
    codes, rows = _coded(hashes if len(hashes) > _SLICE else hashes.to_numpy(), _HEAD)
    order = rows.argsort()
    rows = rows[order]
    are_few = len(rows) < _FEW_LEVELS
    levels = list(map(series.item, rows.tolist())) if are_few else series[rows].to_list()
    if series.has_nulls() or (order[1:] < order[:-1]).any():
        is_text = np.array([level is not None for level in levels])
        ranks, levels = np.empty(len(order), np.int32), list(compress(levels, is_text))
        ranks[order] = np.where(is_text, is_text.cumsum() - 1, -1)
        codes = ranks[codes]
    return Column(name, Kind.TEXT, codes, tuple(levels))


def _coded(hashes: "pl.Series | np.ndarray", n_head: int) -> tuple[np.ndarray, np.ndarray]:
    """Each hash's code, and each code's first row.

    A table holds the hashes of the first rows. Those that it lacks go on to another table.
    """
    rows = np.arange(len(head := np.asarray(hashes[:n_head])))
    n_bits = len(rows).bit_length() + 2
    slots, table = (head >> (64 - n_bits)).view(np.int64), np.zeros(2**n_bits, np.uint64)
    table.view(np.int64)[slots[::-1]] = rows[::-1]  # the last to be written stays
    rows = rows[table.view(np.int64)[slots] == rows]
    # A slot holds its hash XOR its code, so XOR with an equal hash leaves the code.
    table[slots[rows]] = head[rows] ^ np.arange(len(rows), dtype=np.uint64)
    codes, is_other = np.empty(len(hashes), np.int32), np.empty(len(hashes), bool)
    for start in range(0, len(hashes), _SLICE):
        part = slice(start, start + _SLICE)
        some = np.asarray(hashes[part])
        found = table.take((some >> (64 - n_bits)).view(np.int64), mode="wrap")
        found ^= some
        codes[part], is_other[part] = found, found >= len(rows)
    if len(others := is_other.nonzero()[0]):
        later, more = _coded(np.asarray(hashes[others]) * _MIXER, len(others))
        codes[others], rows = later + len(rows), np.append(rows, others[more])
    return codes, rows
