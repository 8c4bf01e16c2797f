"""What passes between counting, scoring and growing: tallies one way, splits the other.

All three work on codes. A cell's code is GAP if it is missing. If not, it is 1 more than the
index of its level, or of its value among the column's values in order.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

GAP = 0
LAST = 2**31 - 1  # above every code

NO_COLUMN = -1

# In a kernel, this gives an index the one type that helpers are compiled for.
signed: Callable[[Any], int] = np.int64  # type: ignore[assignment]

# Stand-ins for a branch, which the grower replaces.
LARGEST = -1  # no training row goes this way, so it follows the largest branch
UNDECIDED = -2  # rows with a gap, which follow the branch that suits them best

# Scores closer than this are tied. It absorbs the order of sums, which differs between counters.
TIE = 1e-10

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # the codes, labels and weights of a tally


class Tallies(NamedTuple):
    """For some pairs of a node and a column, the node's rows in the order of their codes.

    An entry is one row, or several that share a code and a class.
    """

    node: np.ndarray  # int32 per tally: the node's place in its level
    column: np.ndarray  # int32 per tally
    first: np.ndarray  # uint32 per tally, and one more: tally t has the entries [t] to [t + 1]
    code: np.ndarray  # uint32 per entry
    label: np.ndarray  # uint16 per entry; a regressor ignores it
    weight: np.ndarray  # float64 per entry, above zero
    amount: np.ndarray  # float64 per entry: weight times target. Empty for a classifier

    @property
    def room_for_values(self) -> int:
        """Enough keys for splits that name every code."""
        return int(self.first[-1]) + 2 * len(self.node)


class Splits(NamedTuple):
    """Ways to divide nodes. Each maps codes to branches through keys, from GAP up to LAST.

    An ordered code takes the branch of the first key that is not below it. A nominal code takes
    the branch of its own key, or that of LAST if it has none.
    """

    node: np.ndarray  # int32 per split
    column: np.ndarray  # int32 per split
    gain: np.ndarray  # float64 per split: larger is better, and -inf is no split at all
    spread: np.ndarray  # float64 per split: the split information, or CHAID's chi-square
    n_branches: np.ndarray  # int32 per split
    first_key: np.ndarray  # uint32 per split, and one more
    key: np.ndarray  # uint32 per key
    above: np.ndarray  # uint32 per key: at a cut, the next code that the node holds; else 0
    branch: np.ndarray  # int32 per key

    @classmethod
    def blank(cls, tallies: Tallies, room: int) -> "Splits":
        """No split for any tally yet, and room for a scorer to write this many keys."""
        n = len(tallies.node)
        figures = np.full(n, -np.inf), np.zeros(n), np.zeros(n, np.int32)
        keys = np.empty(room, np.uint32), np.zeros(room, np.uint32), np.empty(room, np.int32)
        return cls(tallies.node, tallies.column, *figures, np.zeros(n + 1, np.uint32), *keys)

    @classmethod
    def joined(cls, parts: Sequence["Splits"]) -> "Splits":
        if len(parts) == 1:
            return parts[0]
        fields, before = list(zip(*parts)), accumulate((len(p.key) for p in parts), initial=0)
        ends = (part.first_key[1:] + n_keys for part, n_keys in zip(parts, before))
        fields[cls._fields.index("first_key")] = (np.zeros(1, np.uint32), *ends)
        return cls(*map(np.concatenate, fields))

    def trimmed(self) -> "Splits":
        """Without the room that a scorer did not use."""
        keys = (array[: self.first_key[-1]].copy() for array in self[6:])
        return Splits._make((*self[:6], *keys))

    def take(self, chosen: np.ndarray) -> "Splits":
        keys, first_key = ranges(self.first_key[chosen], self.first_key[chosen + 1])
        per_split = (field.take(chosen) for field in self[:5])
        per_key = (field.take(keys) for field in self[6:])
        return Splits._make((*per_split, first_key.astype(np.uint32), *per_key))

    @property
    def split_of_key(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.node)), np.diff(self.first_key))


NO_SPLITS = Splits.blank(Tallies._make([np.zeros(0, np.int32)] * 7), 0)

# From the totals of a level's nodes, and some of its tallies, to the best split of each tally.
Scorer = Callable[[np.ndarray, Tallies], Splits]


def offsets(sizes: np.ndarray) -> np.ndarray:
    """Where each of some runs starts when they are laid end to end, and where the last stops."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, dtype=np.int64, out=starts[1:])
    return starts


def ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All the numbers of some ranges, end to end, and the offsets of the ranges among them."""
    sizes = stops - starts
    first = offsets(sizes)
    return np.arange(first[-1]) + (starts - first[:-1]).repeat(sizes), first


def shares(costs: np.ndarray, n_parts: int) -> list[slice]:
    """Some tasks in order, in at most so many parts of about equal cost."""
    if n_parts == 1:
        return [slice(0, len(costs))]
    done = costs.cumsum()
    ends = 1 + done.searchsorted(np.arange(1, n_parts) * (done[-1] / n_parts))
    return [slice(*pair) for pair in pairwise(sorted({0, *ends.tolist(), len(costs)}))]


def first_best(scores: np.ndarray, first: np.ndarray, tie: float = 0.0) -> np.ndarray:
    """The index of the highest score in each run, none of them empty. The earliest wins a tie."""
    starts = first[:-1]
    highest = np.maximum.reduceat(scores, starts).repeat(first[1:] - starts)
    near = (scores >= highest - tie).nonzero()[0]
    return near[near.searchsorted(starts)]


def entropy_of(totals: np.ndarray) -> np.ndarray:
    """Each node's entropy, times its weight."""
    return x_log_x(totals.sum(axis=1)) - x_log_x(totals).sum(axis=1)


def x_log_x(values: np.ndarray) -> np.ndarray:
    return values * np.log2(np.where(values > 0, values, 1))
