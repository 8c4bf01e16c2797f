"""The values of a nominal tally, and an order in which similar values are neighbours."""

import math
from typing import NamedTuple

import numpy as np

from rulekit.kernels import helper
from rulekit.learners.trees.splits import Tallies

_POWER_STEPS = 8


class Values(NamedTuple):
    """Room for the values of one tally at a time."""

    first: np.ndarray  # each value's first entry, and one more
    size: np.ndarray  # its weight
    key: np.ndarray  # what it is ordered by
    order: np.ndarray
    group: np.ndarray  # where a scorer has put it
    axis: np.ndarray  # two rows with a place for each class

    @classmethod
    def room_for(cls, tallies: Tallies, width: int) -> "Values":
        n = int((tallies.first[1:] - tallies.first[:-1]).max()) + 1
        first, order, group = np.empty((3, n), np.uint32)
        size, key = np.empty((2, n))
        return cls(first, size, key, order, group, np.empty((2, width)))


@helper
def list_values(tallies: Tallies, start: int, stop: int, values: Values) -> int:
    """Find the values among some entries, and return their number."""
    n = 0
    for i in range(start, stop):
        if i == start or tallies.code[i] != tallies.code[i - 1]:
            values.first[n], values.size[n] = i, 0.0
            n += 1
        values.size[n - 1] += tallies.weight[i]
    values.first[n] = stop
    return n


@helper
def order_values(tallies: Tallies, values: Values, n: int, totals: np.ndarray) -> None:
    """Order by the mean, by the share of one of two classes, or by the first principal component
    of the shares of more. The best split into two is a cut in the first two of these orders."""
    axis, turned, is_regression = values.axis[0], values.axis[1], len(tallies.amount) > 0
    for k in range(len(axis)):
        axis[k] = math.sqrt(totals[k] * (k + 1)) * (k % 3 - 0.9) if len(axis) > 2 else k
    for _ in range(_POWER_STEPS if len(axis) > 2 else 1):
        length = weight = centre = 0.0
        for k in range(len(axis)):
            length = max(length, abs(axis[k]))
        for k in range(len(axis)):
            axis[k], turned[k] = axis[k] / max(length, 1e-300), 0.0
        for v in range(n):
            total = 0.0
            for i in range(values.first[v], values.first[v + 1]):
                along = tallies.weight[i] * axis[tallies.label[i]]
                total += tallies.amount[i] if is_regression else along
            values.key[v] = total / values.size[v]
            weight, centre = weight + values.size[v], centre + total
        if len(axis) > 2:
            for v in range(n):
                for i in range(values.first[v], values.first[v + 1]):
                    turned[tallies.label[i]] += tallies.weight[i] * (
                        values.key[v] - centre / weight
                    )
            axis, turned = turned, axis
    for v in range(n):
        values.order[v] = v
        if not is_regression:  # so that the order of sums cannot break a tie
            values.key[v] = np.rint(values.key[v] * 1e8)
    _sort_by_key(values.order, values.key, n)


@helper
def _sort_by_key(order: np.ndarray, key: np.ndarray, n: int) -> None:
    """Shell's sort. Of equal keys, the earlier comes first."""
    step = n
    while step > 1:
        step = 1 if step < 12 else (step * 4 // 9) | 1
        for i in range(step, n):
            item, j = order[i], i
            while j >= step:
                other = order[j - step]
                if key[other] < key[item] or (key[other] == key[item] and other < item):
                    break
                order[j] = other
                j -= step
            order[j] = item
