"""Kernels that put the rules of a search in order, and give them p-values and text."""

import numpy as np

from rulekit.kernels import inlined, kernel, lean_kernel
from rulekit.mining.search import CONDITION, HITS, LOG_P, ROWS, SCORE, TIE
from rulekit.mining.significance import fisher

_AND, _NEWLINE = " and ", ord("\n")
_BLOCK = 16  # bytes are copied so many at a time, and so past the end of a text
_PLACE_BITS, _LENGTH_BITS = 24, 4
_PLACE, _SCORE_SHIFT = (1 << _PLACE_BITS) - 1, _PLACE_BITS + _LENGTH_BITS


def best_first(rules: np.ndarray, figures: np.ndarray) -> np.ndarray:
    """The order by score and tie; then the shortest first, and then the first found.

    Whole numbers sort many times faster than records, so the first bits of the score go first.
    """
    keys = _keys(rules, figures.view(np.int64))
    keys.sort()
    _settle(keys, figures)
    return keys


@kernel
def _keys(rules: np.ndarray, figures: np.ndarray) -> np.ndarray:
    keys = np.empty(len(rules), np.int64)
    for at in range(len(rules)):
        bits, length = figures[at, SCORE], 0
        falling = -bits if bits >= 0 else bits & (2**63 - 1)
        for place in range(1, rules.shape[1]):
            length += rules[at, place] >= 0
        keys[at] = falling >> _SCORE_SHIFT << _SCORE_SHIFT | length << _PLACE_BITS | at
    return keys


@inlined
def _rank(key: int, figures: np.ndarray) -> tuple[float, float, int]:
    return -figures[key & _PLACE, SCORE], -figures[key & _PLACE, TIE], key


@lean_kernel
def _settle(keys: np.ndarray, figures: np.ndarray) -> None:
    """Shell's sort of each run of keys that begin alike. The keys end as places."""
    start, is_sorted = 0, True
    for end in range(1, len(keys) + 1):
        if end < len(keys) and keys[end] >> _SCORE_SHIFT == keys[start] >> _SCORE_SHIFT:
            is_sorted &= _rank(keys[end - 1], figures) < _rank(keys[end], figures)
            continue
        gap = 1 if is_sorted else end - start
        while gap > 1:
            gap = gap // 3 | 1 if gap > 16 else 1
            for last in range(start + gap, end):
                at, rank = last, _rank(keys[last], figures)
                while at >= start + gap and rank < _rank(keys[at - gap], figures):
                    keys[at] = keys[at - gap]
                    at -= gap
                keys[at] = rank[2]
        for at in range(start, end):
            keys[at] &= _PLACE
        start, is_sorted = end, True


@lean_kernel
def add_p_values(
    rules: np.ndarray, figures: np.ndarray, totals: np.ndarray, logs: np.ndarray
) -> None:
    """Test each rule against all the rows. In order, rules of the same counts are neighbours."""
    last, log_p = (0, 0, 0), 0.0
    for at in range(len(rules)):
        counts = int(figures[at, HITS]), int(figures[at, ROWS]), int(totals[rules[at, 0]])
        if counts != last:
            last, log_p = counts, fisher(logs, *counts, len(logs) - 1, np.inf)
        figures[at, LOG_P] = log_p


def condition_lines(
    rules: np.ndarray, figures: np.ndarray, texts: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Bytes, with a header and then a line for each different condition; and each rule's line.

    The header keeps a reader from taking the first name for the mark of a compressed file.
    """
    pieces = np.frombuffer(f"{_AND}\n".join(["", *texts, " " * _BLOCK]).encode(), np.uint8)
    return _write_conditions(rules, figures[:, CONDITION].astype(np.uint32), pieces)


@kernel
def _write_conditions(
    rules: np.ndarray, serials: np.ndarray, pieces: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    starts = np.flatnonzero(pieces == _NEWLINE) + 1
    line_of = np.zeros(serials.max() + 1 if len(serials) else 0, np.uint32)
    chosen, n_lines, size = np.empty((len(rules), rules.shape[1] - 1), np.int32), 0, starts[0]
    for at, serial in enumerate(serials):
        if not line_of[serial]:
            for last in range(chosen.shape[1]):  # an insertion sort, with the -1s left at the end
                place, item = last, rules[at, last + 1]
                while place and 0 <= item < chosen[n_lines, place - 1]:
                    chosen[n_lines, place] = chosen[n_lines, place - 1]
                    place -= 1
                chosen[n_lines, place] = item
                size += starts[item + 1] - starts[item] if item >= 0 else 0
            line_of[serial] = n_lines = n_lines + 1
        serials[at] = line_of[serial] - 1
    text = np.empty(size + _BLOCK, np.uint8)
    size = _put(text, 0, pieces, 0, starts[0])
    for line in range(n_lines):
        for item in chosen[line]:
            if item >= 0:
                size = _put(text, size, pieces, starts[item], starts[item + 1] - 1)
        size -= len(_AND) - 1
        text[size - 1] = _NEWLINE
    return text[:size], serials


@inlined
def _put(text: np.ndarray, size: int, source: np.ndarray, start: int, end: int) -> int:
    for at in range((end - start + _BLOCK - 1) & -_BLOCK):
        text[np.uint64(size + at)] = source[np.uint64(start + at)]
    return size + end - start
