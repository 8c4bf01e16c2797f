"""A column as an estimator sees it, held as a function of one raw input or one step."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, NamedTuple, Self

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.language.values import Value


class Do(Enum):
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


ABOUT_GAPS = (Do.FILL, Do.BLANK, Do.SPARSE)


class Stage(NamedTuple):
    do: Do
    constant: Any = 0.0  # text only for FILL and BLANK, ahead of an encoder


_APPLY: dict[Do, Callable[[Any, Any], Any]] = {
    Do.ADD: np.add,
    Do.SUBTRACT: np.subtract,
    Do.MULTIPLY: np.multiply,
    Do.DIVIDE: np.divide,
    Do.AT_LEAST: np.maximum,
    Do.AT_MOST: np.minimum,
    Do.EXCEEDS: lambda x, cut: np.where(np.isnan(x), x, x > cut),
    Do.FLOAT32: lambda x, _: np.asarray(x).astype(np.float32).astype(np.float64),
    Do.FLUSH: lambda x, small: np.where(np.abs(x) <= small, 0.0, x),
    Do.TRUNCATE: lambda x, _: np.trunc(x),
    Do.SPARSE: lambda x, _: x,
    Do.FILL: lambda x, value: np.where(np.isnan(x), value, x),
    Do.BLANK: lambda x, value: np.where(x == value, np.nan, x),
}


def applied(stages: Iterable[Stage], numbers: Any) -> Any:
    """Numbers after the stages, rounded as the libraries round them. NaN is missing."""
    with np.errstate(all="ignore"):
        for do, constant in stages:
            numbers = _APPLY[do](numbers, constant)
    return numbers


@dataclass(frozen=True)
class Measure:
    """The source after some stages. With none, it is a raw column of any type."""

    source: str
    stages: tuple[Stage, ...] = ()

    def then(self, *stages: Stage) -> Self:
        return replace(self, stages=self.stages + stages)

    def mapped(
        self, keys: Sequence[Value], number_of: Callable[[Any], float], other: float
    ) -> "Lookup":
        """Apply a function that gives `other` for all but the keys, and takes None for a gap."""
        marks = [stage.constant for stage in self.stages if stage.do is Do.BLANK]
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

    def _imputed(self, value: Value | None) -> Value | None:
        for do, constant in self.stages:
            if do is Do.FILL and value is None:
                value = constant
            elif do is Do.BLANK and value == constant:
                value = None
        return value


@dataclass(frozen=True, eq=False)
class Lookup:
    """A number for each of some values of the source."""

    source: str
    keys: tuple[Value, ...]
    numbers: np.ndarray  # for each key, then for any other value, then for a gap

    def then(self, *stages: Stage) -> Self:
        return replace(self, numbers=applied(stages, self.numbers))

    def mapped(
        self, keys: Sequence[Value], number_of: Callable[[Any], float], other: float
    ) -> "Lookup":
        numbers = [number_of(_present(number)) for number in self.numbers.tolist()]
        return replace(self, numbers=np.array(numbers, np.float64))


Feature = Measure | Lookup


class Matrix(NamedTuple):
    """What one step of a pipeline hands to the next."""

    features: tuple[Feature, ...]
    sparse: bool = False  # scalers round differently then

    def then(self, *stages: Stage) -> "Matrix":
        return self._replace(features=tuple(feature.then(*stages) for feature in self.features))

    def each(self, do: Do, constants: np.ndarray) -> "Matrix":
        """Add a stage that has its own constant for each feature."""
        stages = (Stage(do, constant) for constant in np.asarray(constants, np.float64).tolist())
        pairs = zip(self.features, stages, strict=True)
        return self._replace(features=tuple(feature.then(stage) for feature, stage in pairs))

    def stored(self, sparse: bool) -> "Matrix":
        """The same numbers, in a sparse or a dense matrix."""
        return Matrix(tuple(_stored(feature, sparse) for feature in self.features), sparse)

    def take(self, columns: Iterable[int]) -> "Matrix":
        return self._replace(features=tuple(self.features[column] for column in columns))


def _stored(feature: Feature, sparse: bool) -> Feature:
    mark = Stage(Do.SPARSE)
    if isinstance(feature, Lookup) or sparse == (mark in feature.stages):
        return feature
    stages = tuple(stage for stage in feature.stages if stage != mark)
    return replace(feature, stages=stages + (mark,) * sparse)


def _present(number: float) -> float | None:
    return None if number != number else float(number)
