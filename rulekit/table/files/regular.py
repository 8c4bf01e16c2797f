"""Show that a chunk of CSV is regular, by arithmetic on one bit for each of its bytes."""

from itertools import pairwise
from mmap import mmap
from typing import NamedTuple

import numpy as np

from rulekit.threads import in_parallel

PIECE_BYTES = 2_000_000  # so that the work stays in the cache

_QUOTE, _RETURN, _NEWLINE, _COMMA, _ZERO, _NINE = b'"\r\n,09'


class RegularRows(NamedTuple):
    starts: np.ndarray  # the line of each row, from 0
    n_lines: int
    has_empty_quotes: bool
    has_zeros: bool  # whether a cell may start as 007 does, if that was asked


def regular_rows(
    data: bytes | mmap, separator: str, width: int, may_be_short: bool, for_zeros: bool
) -> RegularRows | None:
    """None unless each row has `width` cells, and each quote is doubled or at an end of a cell.

    If no row can be short, only the separators are counted: compare the rows with the parser's.
    """

    def rows_in(span: tuple[int, int]) -> RegularRows | None:
        text = np.frombuffer(data, np.uint8)[slice(*span)]
        text = text if text[-1] == _NEWLINE else np.append(text, np.uint8(_NEWLINE))
        marks = _bits(text == ord(separator))
        has_zeros = for_zeros and _has_zeros(text, marks)
        has_quotes, has_returns = (data.find(byte, *span) >= 0 for byte in (b'"', b"\r"))
        inside = returns = newlines = np.zeros_like(marks)
        has_empty_quotes = False
        if has_quotes or has_returns:
            newlines = _bits(text == _NEWLINE)
        if has_returns and (_next(returns := _bits(text == _RETURN)) & ~newlines).any():
            return None
        if has_quotes:
            inside = _between(quotes := _bits(text == _QUOTE))
            bare, after = ~(inside | marks | quotes | returns | newlines), _next(quotes)
            if inside[-1] >> 63 or ((_next(bare) & quotes) | (after & bare)).any():
                return None
            marks, has_empty_quotes = marks & ~inside, bool((after & quotes).any())
        has_breaks = has_quotes and (inside & newlines).any()
        if has_breaks and separator not in ",;":  # a cell may have swallowed rows
            return None
        if not (may_be_short or has_breaks):
            n_rows, n_spare = divmod(int(np.bitwise_count(marks).sum()), width - 1)
            rows = RegularRows(np.arange(n_rows), n_rows, has_empty_quotes, has_zeros)
            return None if n_spare else rows
        ends = np.flatnonzero(text == _NEWLINE)
        ends = ends[last_lines := np.flatnonzero(~_from(inside, ends) & 1)]
        totals = np.cumsum(np.bitwise_count(marks), dtype=np.int64)
        n_before = totals.take(ends >> 6) - np.bitwise_count(_from(marks, ends))
        if (np.diff(n_before, prepend=0) != width - 1).any():
            return None
        starts = np.append(0, last_lines + 1)
        return RegularRows(starts[:-1], int(starts[-1]), has_empty_quotes, has_zeros)

    later = range(PIECE_BYTES, len(data), PIECE_BYTES)
    cuts = sorted({0, len(data), *(data.find(b"\n", at) + 1 for at in later)})
    pieces = [rows for rows in in_parallel(rows_in, pairwise(cuts)) if rows]
    if len(pieces) < len(cuts) - 1:  # a cut may have fallen inside a quoted cell
        return rows_in((0, len(data))) if len(cuts) > 2 and data.find(b'"', 0) >= 0 else None
    starts, n_lines, has_empty_quotes, has_zeros = zip(*pieces)
    joined = np.concatenate(list(map(np.add, starts, np.cumsum([0, *n_lines]))))
    return RegularRows(joined, sum(n_lines), any(has_empty_quotes), any(has_zeros))


def _has_zeros(text: np.ndarray, marks: np.ndarray) -> bool:
    # Spaces, quotes, tabs and the ends of lines all come before the comma.
    first = _bits(text == _ZERO) & ~_next(_bits(text > _COMMA) & ~marks)
    second = _next(first) & _bits(text >= _ZERO) & ~marks
    return bool(second.any() and (second & _bits(text <= _NINE)).any())


def _bits(chosen: np.ndarray) -> np.ndarray:
    """One bit for each byte, 64 to a word, with at least one to spare."""
    words = np.zeros(len(chosen) // 64 + 1, "<u8")
    words.view(np.uint8)[: (len(chosen) + 7) // 8] = np.packbits(chosen, None, "little")
    return words


def _from(words: np.ndarray, places: np.ndarray) -> np.ndarray:
    """For each place, the bits from there to the end of its word."""
    return words.take(places >> 6) >> (places & 63).astype(np.uint64)


def _next(words: np.ndarray) -> np.ndarray:
    """The bytes that follow these."""
    moved = words << 1
    moved[1:] |= words[:-1] >> 63
    return moved


def _between(quotes: np.ndarray) -> np.ndarray:
    """The bytes from each opening quote up to its closing one: a running parity."""
    inside = quotes.copy()
    for step in (1, 2, 4, 8, 16, 32):
        inside ^= inside << step
    inside[1:] ^= np.negative(np.bitwise_xor.accumulate(inside[:-1] >> 63))
    return inside
