"""Turn splits on features into tests of the raw columns that part the rows in the same way."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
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


class SplitArrays(NamedTuple):
    """As in `ArrayTree`, with an entry for each split."""

    feature: np.ndarray
    limit: np.ndarray
    gap_left: np.ndarray
    codes: Mapping[int, np.ndarray]


def coded(draft: Draft, feature: Numeric, codes: np.ndarray) -> Lookup:
    """A number that is rounded down and taken as a category. All but `codes` read as -1."""
    codes = codes.astype(np.float64)
    spans = span_of(feature.stages, codes, np.nextafter(codes + 1, 0))
    gap = _code_of(applied(feature.stages, math.nan))
    rules = [Rule((Test(feature.source, Op.MISSING),), gap)]
    sentinel = _sentinel(feature)
    if sentinel is not None:
        rules.append(Rule((_between(feature.source, *sentinel.span),), _code_of(sentinel.value)))
    for code, (first, last) in zip(codes.tolist(), spans.tolist()):
        if first <= last:
            rules.append(Rule((_between(feature.source, first, last),), code))
    block = Block.of([*rules, Rule((), _OTHER_CODE)], Yields.NUMBER, f"{feature.source}_code")
    draft.ordered.add(feature.source)
    numbers = np.array([*codes, math.nan, _OTHER_CODE, _OTHER_CODE])
    name = draft.add(block).name
    draft.codes.add(name)
    return Lookup(name, (*codes.tolist(), _GAP_CODE), numbers)


def binned(draft: Draft, feature: Feature, edges: np.ndarray) -> Lookup:
    """The number of edges at or below the feature. A block gives it, from cuts on the source."""

    def bin_of(value: Value | None) -> float:
        return 0.0 if value is None else float(np.searchsorted(edges, value, side="right"))

    if isinstance(feature, Lookup):
        return feature.mapped((), bin_of, 0.0)
    source, rules = feature.source, []
    if not feature.keeps_gaps:
        rules.append(Rule((Test(source, Op.MISSING),), bin_of(applied(feature.stages, math.nan))))
    if sentinel := _sentinel(feature):
        rules.append(Rule((_between(source, *sentinel.span),), bin_of(sentinel.value)))
    below = np.nextafter(edges, -np.inf)
    cuts, strict = shortest(highest_within([feature.stages], np.zeros(len(edges), int), below))
    for number, (cut, is_strict) in enumerate(zip(cuts.tolist(), strict.tolist())):
        rules.append(Rule((Test(source, Op.LT if is_strict else Op.LE, cut),), float(number)))
    last = float(len(edges))
    block = Block.of([*rules, Rule((), last)], Yields.NUMBER, f"{source}_bin")
    draft.ordered.add(source)
    name = draft.once((feature, edges.tobytes()), lambda: draft.add(block)).name
    draft.codes.add(name)
    keys = tuple(map(float, range(len(edges))))
    return Lookup(name, keys, np.array([*keys, last, last]))


def _code_of(number: float) -> float:
    return _GAP_CODE if number != number else max(float(np.floor(number)), _OTHER_CODE)


def _with_codes(draft: Draft, features: Sequence[Feature], splits: SplitArrays) -> list[Feature]:
    wanted = defaultdict(list)
    for split, members in splits.codes.items():
        wanted[int(splits.feature[split])].append(members)
    return [
        coded(draft, feature, np.unique(np.concatenate(wanted[index])))
        if index in wanted and isinstance(feature, Numeric)
        else feature
        for index, feature in enumerate(features)
    ]


def _between(source: str, first: float, last: float) -> Test:
    if first == last:
        return Test(source, Op.EQ, first)
    (low, high), (open_low, open_high) = shortest(np.array([-first, last]))
    op = [[Op.LE_LE, Op.LE_LT], [Op.LT_LE, Op.LT_LT]][int(open_low)][int(open_high)]
    return Test(source, op, (0.0 - float(low), float(high)))


class _Sentinel(NamedTuple):
    """The raw values that a mark for missing stands for, and what they become."""

    span: tuple[float, float]
    value: float


def _sentinel(feature: Numeric) -> _Sentinel | None:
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
            return _Sentinel(
                (first + 0.0, last + 0.0), float(applied(feature.stages[at:], mark)[0])
            )
    return None


class SplitTests:
    """For each split, a test of the raw column that parts the rows in the same way."""

    def __init__(self, draft: Draft, splits: SplitArrays, features: Sequence[Feature]) -> None:
        features = _with_codes(draft, features, splits)
        self.draft, self.splits, self.features = draft, splits, features
        self.subjects: dict[str, int] = {}
        self.operands: dict[Hashable, int] = {}
        self.guards: list[Test] = []
        n = len(splits.feature)
        sources = [self.subjects.setdefault(f.source, len(self.subjects)) for f in features]
        self.subject = np.array(sources, np.int32)[splits.feature]
        self.op, self.cuts = np.zeros(n, np.uint8), np.zeros(n)
        self.operand, self.or_missing = np.full(n, -1, np.int32), np.zeros(n, bool)
        self.guard = np.full(n, -1, np.int32)  # a second test that must hold too, if any
        self.is_left = np.zeros(n, bool)  # the side on which the test holds
        self.never = np.zeros(n, bool)  # no row passes
        is_numeric = np.array([isinstance(f, Numeric) for f in features], bool)[splits.feature]
        self.cut(np.flatnonzero(is_numeric))
        self.match(np.flatnonzero(~is_numeric))

    def cut(self, chosen: np.ndarray) -> None:
        """Test the side that gaps do not take, so that they fall to the next rule unmentioned."""
        index, limit = self.splits.feature[chosen], self.splits.limit[chosen]
        found = np.flatnonzero(np.bincount(index)).tolist()
        used = {f: cast(Numeric, self.features[f]) for f in found}
        self.draft.ordered.update(feature.source for feature in used.values())
        chains = [used[f].stages if f in used else () for f in range(len(self.features))]
        highest = highest_within(chains, index, limit)
        gaps = np.array([applied(stages, math.nan) for stages in chains], np.float64)
        gap_left = self.goes_left(chosen, gaps[index])
        self.is_left[chosen] = ~gap_left
        for f, feature in used.items():
            if sentinel := _sentinel(feature):
                own = index == f
                self.avoid(feature, sentinel, chosen[own], highest[own], gap_left[own])
        is_left, plain = self.is_left[chosen], self.guard[chosen] < 0
        self.cuts[chosen], strict = shortest(highest)
        op = np.where(is_left, np.where(strict, Op.LT, Op.LE), np.where(strict, Op.GE, Op.GT))
        self.op[chosen], self.or_missing[chosen] = op, gap_left == is_left
        all_left, all_right = highest == np.inf, np.isnan(highest)
        self.never[chosen] = np.where(is_left, all_right, all_left)
        present = chosen[np.where(is_left, all_left, all_right) & plain]
        if len(present):
            self.op[present], self.operand[present] = Op.PRESENT, self.index_of(None)

    def goes_left(self, chosen: np.ndarray, value: np.ndarray | float) -> np.ndarray:
        splits = self.splits
        return np.where(np.isnan(value), splits.gap_left[chosen], value <= splits.limit[chosen])

    def avoid(
        self,
        feature: Numeric,
        sentinel: _Sentinel,
        chosen: np.ndarray,
        highest: np.ndarray,
        gap_left: np.ndarray,
    ) -> None:
        """Add a guard test where a mark for missing goes the other way from its neighbours."""
        (first, last), marks_left = sentinel.span, self.goes_left(chosen, sentinel.value)
        misplaced = np.where(marks_left, ~(last <= highest), first <= highest)
        self.is_left[chosen[misplaced]] = ~marks_left[misplaced]
        for or_missing in (False, True):
            guarded = chosen[misplaced & ((gap_left != marks_left) == or_missing)]
            if len(guarded):
                self.guard[guarded] = len(self.op) + len(self.guards)
                self.guards.append(self.outside(feature.source, first, last, or_missing))

    def outside(self, source: str, first: float, last: float, or_missing: bool) -> Test:
        if first == last:
            return Test(source, Op.NE, first, or_missing)
        rules = [Rule((_between(source, first, last),), 1.0), Rule((), 0.0)]
        block = Block.of(rules, Yields.NUMBER, f"{source}_is_blank")
        flag = self.draft.once((source, first, last), lambda: self.draft.add(block))
        return Test(flag.name, Op.EQ, 0.0)

    def match(self, chosen: np.ndarray) -> None:
        """Test for the values that do not go where an unseen one goes."""
        alike = defaultdict(list)
        feature, limit, gap_left, codes = self.splits
        columns = (column.tolist() for column in (chosen, feature[chosen], limit[chosen]))
        for split, index, cut, gap in zip(*columns, gap_left[chosen].tolist()):
            alike[index, codes[split].tobytes() if split in codes else cut, gap].append(split)
        for (index, _, gap), group in alike.items():
            lookup = cast(Lookup, self.features[index])
            numbers, split = lookup.numbers, group[0]
            left = _among(numbers, codes[split]) if split in codes else numbers <= limit[split]
            left[np.isnan(numbers)] = gap
            *apart, _, or_missing = (left != left[-2]).tolist()
            keys = list(compress(lookup.keys, apart))
            test = membership(lookup.source, keys, or_missing)
            at = split if len(group) == 1 else group
            self.op[at], self.operand[at] = test.op, self.index_of(test.operand)
            self.or_missing[at], self.is_left[at] = test.or_missing, not left[-2]
            self.never[at] = not (keys or or_missing)

    def index_of(self, operand: Hashable) -> int:
        return self.operands.setdefault(operand, len(self.operands))

    def arrays(self) -> TestArrays:
        """A test for each split, then the guards."""
        guards, subjects = self.guards, self.subjects
        added: list[list[float]] = [
            [subjects.setdefault(test.subject, len(subjects)) for test in guards],
            [test.op for test in guards],
            [test.or_missing for test in guards],
            [0.0] * len(guards),
            [self.index_of(test.operand) for test in guards],
        ]
        own: list[np.ndarray] = [self.subject, self.op, self.or_missing, self.cuts, self.operand]
        columns = (np.append(ours, np.array(more, ours.dtype)) for ours, more in zip(own, added))
        return TestArrays(tuple(subjects), tuple(self.operands), *columns)


def _among(numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
    members = set(codes.tolist())
    return np.array([number in members for number in np.floor(numbers).tolist()])
