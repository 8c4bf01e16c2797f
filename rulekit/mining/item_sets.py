"""Kernels that count the items of baskets, and make their sets of rows."""

import numpy as np

from rulekit.kernels import lean_kernel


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
