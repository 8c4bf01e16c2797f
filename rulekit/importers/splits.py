"""Turn splits on features into tests of the raw columns that part the rows in the same way."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple, cast

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.importers.draft import Draft
from rulekit.importers.features import (
    Action,
    Feature,
    Lookup,
    Numeric,
    applied,
    highest_within,
    membership,
    shortest,
    span_of,
)
from rulekit.language.block import Block, TestArrays
from rulekit.language.rules import Op, Rule, Test, Yields
from rulekit.language.values import Value

_OTHER_CODE, _GAP_CODE = -1.0, -2.0


class ArrayTree(NamedTuple):
    """An entry for each node. The root is first."""

    left: np.ndarray  # negative at a leaf
    right: np.ndarray
    feature: np.ndarray
    limit: np.ndarray  # a value goes left if it is at most this,
    gap_left: np.ndarray  # or if it is missing and this is set
    values: np.ndarray  # a leaf's number or class
    counts: np.ndarray  # a row for each node, which may be empty
    codes: Mapping[int, np.ndarray] = {}  # for a split on categories, the codes that go left


def coded(draft: Draft, feature: Numeric, codes: np.ndarray) -> Lookup:
    """A number that is rounded down and taken as a category. All but `codes` read as -1."""
    codes, rules = codes.astype(np.float64), _rules_for_gaps(feature, _code_of)
    spans = span_of(feature.stages, codes, np.nextafter(codes + 1, 0))
    for code, (first, last) in zip(codes.tolist(), spans.tolist()):
        if first <= last:
            rules.append(Rule((_between(feature.source, first, last),), code))
    block = Block.of([*rules, Rule((), _OTHER_CODE)], Yields.NUMBER, f"{feature.source}_code")
    draft.ordered.add(feature.source)
    draft.codes.append(name := draft.add(block).name)
    numbers = np.array([*codes, math.nan, _OTHER_CODE, _OTHER_CODE])
    return Lookup(name, (*codes.tolist(), _GAP_CODE), numbers)


def binned(draft: Draft, feature: Feature, edges: np.ndarray) -> Lookup:
    """The number of edges at or below the feature. A block gives it, from cuts on the source."""

    def bin_of(value: Value | None) -> float:
        return 0.0 if value is None else float(np.searchsorted(edges, value, side="right"))

    if isinstance(feature, Lookup):
        return feature.mapped((), bin_of, 0.0)
    source, keys, last = feature.source, tuple(map(float, range(len(edges)))), float(len(edges))
    rules = _rules_for_gaps(feature, bin_of)[1 if feature.keeps_gaps else 0 :]
    below = np.nextafter(edges, -np.inf)
    cuts, strict = shortest(highest_within([feature.stages], np.zeros(len(edges), int), below))
    for key, cut, is_strict in zip(keys, cuts.tolist(), strict.tolist()):
        rules.append(Rule((Test(source, Op.LT if is_strict else Op.LE, cut),), key))
    block = Block.of([*rules, Rule((), last)], Yields.NUMBER, f"{source}_bin")
    draft.ordered.add(source)
    name = draft.once((feature, edges.tobytes()), lambda: draft.add(block)).name
    draft.codes.append(name)
    return Lookup(name, keys, np.array([*keys, last, last]))


def _rules_for_gaps(feature: Numeric, outcome: Callable[[float], float]) -> list[Rule]:
    """A rule for a missing value, and one for its mark if it has any."""
    rules = [Rule((Test(feature.source, Op.MISSING),), outcome(applied(feature.stages, math.nan)))]
    if mark := _mark_of(feature):
        rules.append(Rule((_between(feature.source, mark.first, mark.last),), outcome(mark.value)))
    return rules


def _code_of(number: float) -> float:
    return _GAP_CODE if number != number else max(float(np.floor(number)), _OTHER_CODE)


def _between(source: str, first: float, last: float) -> Test:
    if first == last:
        return Test(source, Op.EQ, first)
    (low, high), (open_low, open_high) = shortest(np.array([-first, last]))
    op = [[Op.LE_LE, Op.LE_LT], [Op.LT_LE, Op.LT_LT]][int(open_low)][int(open_high)]
    return Test(source, op, (0.0 - float(low), float(high)))


class _Mark(NamedTuple):
    """The raw values that a mark for missing stands for, and what they become."""

    first: float
    last: float
    value: float


def _mark_of(feature: Numeric) -> _Mark | None:
    blanks = [at for at, stage in enumerate(feature.stages) if stage.do is Action.BLANK]
    if len(blanks) > 1:
        raise UnsupportedError(
            f'two steps each read a value of "{feature.source}" as missing; '
            "turn one of the marks into NaN before fitting"
        )
    for at in blanks:
        mark = np.array([feature.stages[at].constant], np.float64)
        ((first, last),) = span_of(feature.stages[:at], mark, mark).tolist()
        if first <= last:
            return _Mark(first + 0.0, last + 0.0, float(applied(feature.stages[at:], mark)[0]))
    return None


class SplitTests:
    """For each node that splits, a test of the raw column that parts the rows in the same way.

    `tests` has an entry for each node, and then the guards.
    """

    def __init__(self, draft: Draft, nodes: ArrayTree, features: Sequence[Feature]) -> None:
        self.draft, self.nodes, self.features = draft, nodes, list(features)
        wanted = defaultdict(list)
        for node, members in nodes.codes.items():
            wanted[int(nodes.feature[node])].append(members)
        for index in sorted(wanted):
            if isinstance(feature := features[index], Numeric):
                self.features[index] = coded(draft, feature, np.unique(np.hstack(wanted[index])))
        # Each node picks a listed test. Cuts are too many to list, and overwrite these first ones.
        self.listed = [Test(feature.source, Op.PRESENT) for feature in self.features]
        self.picked = np.where(nodes.left >= 0, nodes.feature, 0)
        self.guard = np.full(len(nodes.left), -1)  # a second test that must hold too, if any
        self.is_left = np.zeros(len(nodes.left), bool)  # the side on which the test holds
        self.never = np.zeros(len(nodes.left), bool)  # no row passes
        is_numeric = np.array([isinstance(f, Numeric) for f in self.features])[self.picked]
        self._match(np.flatnonzero((nodes.left >= 0) & ~is_numeric))
        self.tests = self._cut(np.flatnonzero((nodes.left >= 0) & is_numeric))

    def _match(self, chosen: np.ndarray) -> None:
        """Test for the values that do not go where an unseen one goes."""
        alike, nodes, codes = defaultdict(list), self.nodes, self.nodes.codes
        columns = (own[chosen].tolist() for own in (nodes.feature, nodes.limit, nodes.gap_left))
        for node, index, cut, gap in zip(chosen.tolist(), *columns):
            alike[index, codes[node].tobytes() if node in codes else cut, gap].append(node)
        for (index, cut, gap), group in alike.items():
            lookup, node = cast(Lookup, self.features[index]), group[0]
            numbers = lookup.numbers
            left = _among(numbers, codes[node]) if node in codes else numbers <= cut
            left[np.isnan(numbers)] = gap
            *apart, _, or_missing = (left != left[-2]).tolist()
            keys = list(compress(lookup.keys, apart))
            at = node if len(group) == 1 else group
            self.picked[at], self.is_left[at] = len(self.listed), not left[-2]
            self.never[at] = not (keys or or_missing)
            self.listed.append(membership(lookup.source, keys, or_missing))

    def _cut(self, chosen: np.ndarray) -> TestArrays:
        """Test the side that gaps do not take, so that they fall to the next rule unmentioned."""
        index, limit = self.nodes.feature[chosen], self.nodes.limit[chosen]
        found = np.flatnonzero(np.bincount(index)).tolist()
        used = {f: cast(Numeric, self.features[f]) for f in found}
        self.draft.ordered.update(feature.source for feature in used.values())
        chains = [used[f].stages if f in used else () for f in range(len(self.features))]
        highest = highest_within(chains, index, limit)
        gaps = np.array([applied(stages, math.nan) for stages in chains], np.float64)
        gap_left = self._goes_left(chosen, gaps[index])
        is_left = ~gap_left
        for f, feature in used.items():
            if mark := _mark_of(feature):
                # Where a mark goes the other way from its neighbours, a guard keeps it out.
                own = np.flatnonzero(index == f)
                marks_left, top = self._goes_left(chosen[own], mark.value), highest[own]
                misplaced = np.where(marks_left, ~(mark.last <= top), mark.first <= top)
                is_left[own := own[misplaced]] = ~marks_left[misplaced]
                for or_missing in np.unique(takes_gaps := gap_left[own] == is_left[own]).tolist():
                    guarded = chosen[own[takes_gaps == or_missing]]
                    self.guard[guarded] = len(self.picked) + len(self.listed)
                    self.listed.append(self._outside(feature.source, mark, or_missing))
        all_left, all_right = highest == np.inf, np.isnan(highest)
        self.is_left[chosen], self.never[chosen] = is_left, np.where(is_left, all_right, all_left)
        is_cut = ~np.where(is_left, all_left, all_right) | (self.guard[chosen] >= 0)
        cuts, strict = shortest(highest)
        op = np.where(is_left, np.where(strict, Op.LT, Op.LE), np.where(strict, Op.GE, Op.GT))
        tests = TestArrays.of(self.listed)[np.append(self.picked, np.arange(len(self.listed)))]
        tests.cut[chosen], tests.or_missing[chosen] = cuts, gap_left == is_left
        tests.op[chosen[is_cut]], tests.operand[chosen[is_cut]] = op[is_cut], -1
        return tests

    def _goes_left(self, chosen: np.ndarray, value: np.ndarray | float) -> np.ndarray:
        nodes = self.nodes
        return np.where(np.isnan(value), nodes.gap_left[chosen], value <= nodes.limit[chosen])

    def _outside(self, source: str, mark: _Mark, or_missing: bool) -> Test:
        if mark.first == mark.last:
            return Test(source, Op.NE, mark.first, or_missing)
        rules = [Rule((_between(source, mark.first, mark.last),), 1.0), Rule((), 0.0)]
        block = Block.of(rules, Yields.NUMBER, f"{source}_is_blank")
        flag = self.draft.once((source, mark.first, mark.last), lambda: self.draft.add(block))
        return Test(flag.name, Op.EQ, 0.0)


def _among(numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
    members = set(codes.tolist())
    return np.array([number in members for number in np.floor(numbers).tolist()])
