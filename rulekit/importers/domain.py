"""The rows that an original accepts, and the `abstain` lines for all the others."""

import math
import sys
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import compress

import numpy as np

from rulekit.importers.features import Feature, Lookup, Numeric, highest_within, membership
from rulekit.language.program import Abstention, Input
from rulekit.language.rules import Op, Test
from rulekit.language.values import Kind, Value

_LARGEST = sys.float_info.max


class Domain:
    """Collects what each step of a pipeline requires of its features, by their source."""

    def __init__(self) -> None:
        self._gapless: set[str] = set()
        self._finite: set[Numeric] = set()
        self._allowed: dict[str, list[Value]] = {}
        self._banned: dict[str, dict[Value, None]] = defaultdict(dict)

    def require_present(self, feature: Feature) -> None:
        if isinstance(feature, Lookup):
            self.refuse(feature, np.isnan(feature.numbers))
        elif feature.keeps_gaps:
            self._gapless.add(feature.source)

    def require_finite(self, feature: Feature) -> None:
        if isinstance(feature, Numeric):
            self._finite.add(feature)

    def refuse(self, lookup: Lookup, refused: np.ndarray) -> None:
        """`refused` has an entry for each of the lookup's numbers."""
        *listed, other, gap = refused.astype(bool).tolist()
        keys = list(compress(lookup.keys, (flag != other for flag in listed)))
        if gap:
            self._gapless.add(lookup.source)
        if other:
            earlier = set(self._allowed.get(lookup.source, keys))
            self._allowed[lookup.source] = [key for key in keys if key in earlier]
        else:
            self._banned[lookup.source].update(dict.fromkeys(keys))

    def abstentions(
        self, subjects: Sequence[Input], needed: Collection[str]
    ) -> tuple[Abstention, ...]:
        """Infinity is tested only in a column that is `needed`, or has another test.

        Otherwise a tree on two of 1,000 columns would need all 1,000 to answer.
        """
        bounds, found = self._bounds(), []
        for item in subjects:
            name = item.name
            tests, banned = [], self._banned.get(name, {})
            if name in self._allowed:
                keys = tuple(key for key in self._allowed[name] if key not in banned)
                tests.append(Test(name, Op.NOT_IN, keys) if keys else Test(name, Op.PRESENT))
            elif banned:
                tests.append(membership(name, list(banned), False))
            is_read = name in needed or name in self._gapless or tests
            if (
                is_read
                and name in bounds
                and name not in self._allowed
                and item.kind is Kind.NUMBER
            ):
                tests += _size_tests(item, *bounds[name])
            if name in self._gapless:
                first = tests[0]._replace(or_missing=True) if tests else Test(name, Op.MISSING)
                tests = [first, *tests[1:]]
            found += tests
        return tuple(Abstention((test,)) for test in found)

    def _bounds(self) -> dict[str, tuple[float, float]]:
        """For each source, the lowest and highest value that keep all its features finite."""
        features = list(self._finite)
        chains, chain = [feature.stages for feature in features], np.arange(len(features))
        below = highest_within(chains, chain, np.full(len(chain), -math.inf))
        highest = highest_within(chains, chain, np.full(len(chain), _LARGEST))
        lowest = np.where(np.isnan(below), -math.inf, np.nextafter(below, math.inf))
        bounds: dict[str, tuple[float, float]] = {}
        for feature, low, high in zip(features, lowest.tolist(), highest.tolist()):
            earlier = bounds.get(feature.source, (low, high))
            bounds[feature.source] = max(earlier[0], low), min(earlier[1], high)
        return bounds


def _size_tests(item: Input, low: float, high: float) -> list[Test]:
    # An input with known values may be matched against those alone.
    if (low, high) == (-_LARGEST, _LARGEST) and item.known is None:
        return [Test(item.name, Op.IN, (-math.inf, math.inf))]
    ends = (Test(item.name, Op.LT, low), Test(item.name, Op.GT, high))
    return [test for test in ends if math.isfinite(test.operand)]
