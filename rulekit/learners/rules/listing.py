"""Put a rule into a chain's list or lift one out, and keep each row's answer up to date."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import overload

from rulekit.kernels import helper
from rulekit.learners.rules.layout import Chain, Rows, Scratch


def lowest_bit(word: int) -> int:
    """The position of a word's lowest set bit: one instruction, when compiled."""
    return (int(word) & -int(word)).bit_length() - 1


@overload(lowest_bit)
def _lowest_bit_compiled(word):  # type: ignore[no-untyped-def]
    return lambda word: trailing_zeros(word)


@helper
def find_cover(
    rows: Rows, tests: np.ndarray, size: int, cover: np.ndarray, listed: np.ndarray
) -> None:
    """Set `cover` to the rows that pass the first `size` tests."""
    for w in range(len(cover)):
        cover[w] = rows.everyone[w]
    for t in range(size):
        test = tests[t]
        first_set, mask, flip = rows.features[test.feature].first_set, test.mask, -test.negated
        for w in range(len(cover)):
            listed[w] = flip
        while mask:
            bit = lowest_bit(mask)
            mask &= mask - 1
            bits = rows.sets[first_set + (test.cut + bit if bit else 0)]
            for w in range(len(cover)):
                listed[w] ^= bits[w]
        for w in range(len(cover)):
            cover[w] &= listed[w]


@helper
def list_members(cover: np.ndarray, members: np.ndarray) -> int:
    count = 0
    for w in range(len(cover)):
        word = cover[w]
        while word:
            members[count] = 64 * w + lowest_bit(word)
            word &= word - 1
            count += 1
    return count


@helper
def insert(rows: Rows, chain: Chain, scratch: Scratch, run: Any) -> None:
    """Put the rule in the first free slot at its place."""
    rules, order, cover = chain.rules, chain.order, scratch.words[0]
    slot = order[run.n_rules + 1]
    rule = rules[slot]
    find_cover(rows, chain.tests[slot], rule.n_tests, cover, scratch.words[1])
    for place in range(run.n_rules + 1, rule.place, -1):
        order[place] = order[place - 1]
        rules[order[place]].place = place
    order[rule.place] = slot
    run.n_rules += 1
    run.n_conditions += rule.n_tests
    for w in range(len(cover)):
        chain.covers[w, slot] = cover[w]
    loss = rows.loss[rule.label]
    for k in range(list_members(cover, scratch.members)):
        row = scratch.members[k]
        if rules[chain.owner[row]].place > rule.place:
            chain.owner[row], chain.current[row] = slot, loss[row]


@helper
def lift(rows: Rows, chain: Chain, members: np.ndarray, run: Any, place: int) -> tuple[float, int]:
    """Move a rule to the first free slot, and list its rows. Return their saving and count."""
    rules, order = chain.rules, chain.order
    slot = order[place]
    for later in range(place, run.n_rules):
        order[later] = order[later + 1]
        rules[order[later]].place = later
    order[run.n_rules] = slot
    run.n_rules -= 1
    run.n_conditions -= rules[slot].n_tests
    saved, count = 0.0, 0
    for w in range(len(chain.covers)):
        covers = chain.covers[w]
        orphans, earlier = covers[slot], 0
        while orphans and earlier < place:
            orphans &= ~covers[order[earlier]]
            earlier += 1
        later = place
        while orphans:
            heir = order[later]
            word = orphans & covers[heir]
            orphans ^= word
            later += 1
            while word:
                row = np.uint32(64 * w + lowest_bit(word))
                word &= word - 1
                loss = rows.loss[rules[heir].label, row]
                saved += loss - chain.current[row]
                chain.owner[row], chain.current[row], members[count] = heir, loss, row
                count += 1
    run.work -= 8 * count + 2 * run.n_rules
    return saved, count
