"""The arrays that the search works on. Kernels see nothing else."""

from typing import NamedTuple

import numpy as np

MAX_RULES = 2048
MAX_TESTS = 16  # in one rule
MAX_BINS = 256  # of an ordered feature
MAX_LEVELS = 60  # of a nominal feature: with the two bins below, they fit the bits of a mask

RULE_LENGTH = 0.25  # of a rule, beyond that of its tests

GAP_BIN = 0
OTHER_BIN = 1  # nominal features only: the values that no test names
GAP, LOW = 1, 2  # the bits of an ordered feature's mask


def _record(**fields: type) -> np.dtype:
    """Its fields are attributes, in a kernel and in plain Python alike."""
    return np.dtype((np.record, list(fields.items())))


FEATURE = _record(
    first_set=np.int64,  # where its bit sets start
    n_bins=np.int64,
    nominal=np.int64,
    length=np.float64,  # of a plain test on it
)

# A test holds on the bins that its mask lists or, if it is negated, on all the others. For an
# ordered feature the bit LOW lists every bin from 1 to `cut + 1`.
TEST = _record(feature=np.int64, cut=np.int64, mask=np.int64, negated=np.int64, length=np.float64)

RULE = _record(label=np.int64, n_tests=np.int64, place=np.int64)

RUN = _record(
    price=np.float64,  # the loss that one unit of length must save
    heat=np.float64,
    max_rules=np.int64,  # not counting the `else`
    max_conditions=np.int64,
    n_rules=np.int64,  # likewise
    n_conditions=np.int64,
    sweeps=np.float64,  # how many are left; a sweep is about one move for each rule
    work=np.int64,  # how much is left, in cells read: a clock that load does not change
    random=np.int64,
)


class Rows(NamedTuple):
    """What the search reads. Rows are sorted by their cheapest label."""

    features: np.ndarray  # FEATURE
    bins: np.ndarray  # uint8 (rows, features)
    sets: np.ndarray  # int64 (all bins, words): a bin's rows; if ordered, with those of bins 1 on
    everyone: np.ndarray  # int64 (words)
    loss: np.ndarray  # float32 (classes, rows): above that of the row's cheapest label
    cheapest: np.ndarray  # int32 per row
    class_start: np.ndarray  # int64 per class, and one more
    stake: float  # the mean loss of a row under its worst label


class Chain(NamedTuple):
    """A list as it is being searched. A rule keeps its slot while its place changes."""

    rules: np.ndarray  # RULE per slot; the last is for the draft
    tests: np.ndarray  # TEST (slots, MAX_TESTS)
    order: np.ndarray  # int64: the slots in use, in the list's order, and then the free ones
    covers: np.ndarray  # int64 (words, slots): the rows that each rule matches
    owner: np.ndarray  # uint16 per row: the slot of the first rule that matches it
    current: np.ndarray  # float32 per row: its loss


class Scratch(NamedTuple):
    words: np.ndarray  # int64 (2, words); the first holds the latest cover
    members: np.ndarray  # uint32 per row
    gains: np.ndarray  # float64 per member
    sums: np.ndarray  # float64 (features, MAX_BINS)
    by_place: np.ndarray  # float64 per slot
    shuffled: np.ndarray  # uint32 per feature
    found: np.ndarray  # TEST: the best so far, and the one on trial
