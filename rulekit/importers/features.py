"""Features as functions of the raw columns, and the exact inverse of those functions for cuts."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, NamedTuple, Self

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.language.rules import Op, Test
from rulekit.language.values import Value

_SIGNLESS = np.int64(2**63 - 1)
_RANK_OF_INFINITY = np.float64(np.inf).view(np.int64)
_PAST_FLOAT32 = 2.0**128  # where the next float32 would be, if the exponent allowed it
_EXACT_POWERS = 22  # powers of ten up to this one are exact doubles

Encoding = Callable[[Value | None], float]  # of a value, or of None for a gap


class Action(Enum):
    """What a stage does with its constant. All but BLANK keep the order of present values."""

    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    AT_LEAST = auto()
    AT_MOST = auto()
    EXCEEDS = auto()  # 1 above the constant, and 0 up to it
    FLOAT32 = auto()
    FLUSH = auto()  # what is within the constant of zero becomes zero
    TRUNCATE = auto()  # towards zero
    FILL = auto()  # a gap becomes the constant
    BLANK = auto()  # the constant becomes a gap
    SPARSE = auto()  # nothing, but that a zero is not stored, which XGBoost takes for a gap


ABOUT_GAPS = (Action.FILL, Action.BLANK, Action.SPARSE)


class Stage(NamedTuple):
    do: Action
    constant: Any = 0.0  # text only for FILL and BLANK, ahead of an encoder


_APPLY: dict[Action, Callable[[Any, Any], Any]] = {
    Action.ADD: np.add,
    Action.SUBTRACT: np.subtract,
    Action.MULTIPLY: np.multiply,
    Action.DIVIDE: np.divide,
    Action.AT_LEAST: np.maximum,
    Action.AT_MOST: np.minimum,
    Action.EXCEEDS: lambda x, cut: np.where(np.isnan(x), x, x > cut),
    Action.FLOAT32: lambda x, _: np.asarray(x).astype(np.float32).astype(np.float64),
    Action.FLUSH: lambda x, small: np.where(np.abs(x) <= small, 0.0, x),
    Action.TRUNCATE: lambda x, _: np.trunc(x),
    Action.SPARSE: lambda x, _: x,
    Action.FILL: lambda x, value: np.where(np.isnan(x), value, x),
    Action.BLANK: lambda x, value: np.where(x == value, np.nan, x),
}


def applied(stages: Iterable[Stage], numbers: Any) -> Any:
    """Numbers after the stages, rounded as the libraries round them. NaN is missing."""
    with np.errstate(all="ignore"):
        for do, constant in stages:
            numbers = _APPLY[do](numbers, constant)
    return numbers


@dataclass(frozen=True)
class Numeric:
    """A feature computed from the source by stages. With none, it is the raw column."""

    source: str
    stages: tuple[Stage, ...] = ()

    def then(self, *stages: Stage) -> Self:
        return replace(self, stages=self.stages + stages)

    def mapped(self, keys: Sequence[Value], number_of: Encoding, other: float) -> "Lookup":
        """Apply a function that gives `other` for all but the keys."""
        marks = [stage.constant for stage in self.stages if stage.do is Action.BLANK]
        keys = tuple(dict.fromkeys([*keys, *marks]))
        if all(stage.do in ABOUT_GAPS for stage in self.stages):
            found = [self._imputed(key) for key in (*keys, None)]
        elif keys:
            raise UnsupportedError(
                f'"{self.source}" is scaled before it is matched against single values, which no '
                "test of the raw column reproduces; encode or impute it first, and scale it after"
            )
        else:
            found = [_present(applied(self.stages, math.nan))]
        *numbers, gap = map(number_of, found)
        return Lookup(self.source, keys, np.array([*numbers, other, gap], np.float64))

    @property
    def keeps_gaps(self) -> bool:
        """Whether a missing value is still missing after the stages."""
        return self._imputed(None) is None

    def _imputed(self, value: Value | None) -> Value | None:
        for do, constant in self.stages:
            if do is Action.FILL and value is None:
                value = constant
            elif do is Action.BLANK and value == constant:
                value = None
        return value


@dataclass(frozen=True, eq=False)
class Lookup:
    """A feature looked up in a table of the source's values."""

    source: str
    keys: tuple[Value, ...]
    numbers: np.ndarray  # for each key, then for any other value, then for a gap

    def then(self, *stages: Stage) -> Self:
        return replace(self, numbers=applied(stages, self.numbers))

    def mapped(self, keys: Sequence[Value], number_of: Encoding, other: float) -> "Lookup":
        numbers = [number_of(_present(number)) for number in self.numbers.tolist()]
        return replace(self, numbers=np.array(numbers, np.float64))


Feature = Numeric | Lookup


class Features(NamedTuple):
    """What one step of a pipeline hands to the next."""

    features: tuple[Feature, ...]
    sparse: bool = False  # scalers round differently then

    def then(self, *stages: Stage) -> "Features":
        return self._replace(features=tuple(feature.then(*stages) for feature in self.features))

    def each(self, do: Action, constants: np.ndarray) -> "Features":
        """Add a stage that has its own constant for each feature."""
        stages = (Stage(do, constant) for constant in np.asarray(constants, np.float64).tolist())
        pairs = zip(self.features, stages, strict=True)
        return self._replace(features=tuple(feature.then(stage) for feature, stage in pairs))

    def stored(self, sparse: bool) -> "Features":
        """The same numbers, in a sparse or a dense matrix."""
        return Features(tuple(_stored(feature, sparse) for feature in self.features), sparse)

    def take(self, columns: Iterable[int]) -> "Features":
        return self._replace(features=tuple(self.features[column] for column in columns))


def membership(source: str, keys: Sequence[Value], or_missing: bool) -> Test:
    if not keys:
        return Test(source, Op.MISSING)
    if len(keys) == 1:
        return Test(source, Op.EQ, keys[0], or_missing)
    return Test(source, Op.IN, tuple(keys), or_missing)


def _stored(feature: Feature, sparse: bool) -> Feature:
    mark = Stage(Action.SPARSE)
    if isinstance(feature, Lookup) or sparse == (mark in feature.stages):
        return feature
    stages = tuple(stage for stage in feature.stages if stage != mark)
    return replace(feature, stages=(*stages, mark) if sparse else stages)


def _present(number: float) -> float | None:
    return None if number != number else float(number)


def highest_within(
    chains: Sequence[Sequence[Stage]], chain: np.ndarray, limit: np.ndarray
) -> np.ndarray:
    """For each limit, the highest double that its chain of stages takes to at most that limit.

    NaN says that there is none. Stages that concern gaps are passed over.
    """
    ordered = [[s for s in stages if s.do not in ABOUT_GAPS] for stages in chains]
    alike = defaultdict(list)
    for index, stages in enumerate(ordered):
        alike[tuple(stage.do for stage in stages)].append(index)
    highest = np.array(limit, np.float64)
    for steps, members in alike.items():
        constants = np.full((len(chains), len(steps)), np.nan)
        constants[members] = [[stage.constant for stage in ordered[m]] for m in members]
        chosen = np.flatnonzero(np.isin(chain, members, kind="table"))
        stages = [Stage(do, column[chain[chosen]]) for do, column in zip(steps, constants.T)]
        with np.errstate(all="ignore"):
            highest[chosen] = _undone(stages, highest[chosen])
    return highest


def span_of(stages: Sequence[Stage], low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Rows of the first and last raw value that the stages take into each `[low, high]`.

    A span is empty unless its first value is at most its last.
    """
    limits = np.concatenate([np.nextafter(low, -np.inf), high])
    below, last = highest_within([stages], np.zeros(len(limits), int), limits).reshape(2, -1)
    first = np.where(np.isnan(below), -np.inf, np.nextafter(below, np.inf))
    return np.column_stack([np.where(below == np.inf, np.nan, first), last])


def shortest(highest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Spell `x <= highest` as a cut, and whether the comparison with it is strict.

    The only other exact spelling is `x < the next double`. That is used if it has at most 15
    digits, which two neighbouring doubles never both have.
    """
    with np.errstate(all="ignore"):
        above = np.nextafter(highest, np.inf)
        places = 14 - np.floor(np.log10(np.abs(above)))
        scale = 10.0 ** np.clip(places, 0, _EXACT_POWERS)
        strict = (np.rint(above * scale) / scale == above) & (np.abs(above) < 1e15)
    nothing = np.isnan(highest)
    return np.where(nothing, -np.inf, np.where(strict, above, highest)) + 0.0, strict | nothing


def _undone(stages: list[Stage], limit: np.ndarray) -> np.ndarray:
    """Invert the stages: rounding in closed form, and the rest by binary search."""
    while stages and stages[-1].do in (Action.FLOAT32, Action.FLUSH):
        do, small = stages.pop()
        if do is Action.FLOAT32:
            limit = before_float32(limit)
        else:
            edge = np.where(limit < 0, np.nextafter(-small, -np.inf), small)
            limit = np.where(np.abs(limit) <= small, edge, limit)
    return _searched(stages, limit) if stages else limit


@np.errstate(all="ignore")
def before_float32(limit: np.ndarray) -> np.ndarray:
    """The highest doubles that are still within the limits once they are rounded to 32 bits."""
    nearest = limit.astype(np.float32)
    below = np.where(nearest > limit, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    pair = np.array([below, np.nextafter(below, np.float32(np.inf))], np.float64)
    middle = np.clip(pair, -_PAST_FLOAT32, _PAST_FLOAT32).mean(axis=0)
    highest = np.where(middle.astype(np.float32) == below, middle, np.nextafter(middle, -np.inf))
    return np.where(limit == np.inf, limit, highest)


def _searched(stages: list[Stage], limit: np.ndarray) -> np.ndarray:
    """Binary search over all doubles for the highest that the stages keep within the limit."""

    def is_within(rank: np.ndarray) -> np.ndarray:
        return applied(stages, _double(rank)) <= limit

    rank = np.zeros(len(limit), np.int64)
    rank[~is_within(rank)] = -_RANK_OF_INFINITY - 1
    for bit in range(62, -1, -1):
        # A rank past infinity is a NaN, which is within no limit.
        rank += is_within(rank + (1 << bit)).astype(np.int64) << bit
    return np.where(is_within(rank), _double(rank), np.nan)


def _double(rank: np.ndarray) -> np.ndarray:
    return (rank ^ ((rank >> 63) & _SIGNLESS)).view(np.float64)
