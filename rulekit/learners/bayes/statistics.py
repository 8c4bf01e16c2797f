"""All that naive Bayes needs to know of its rows. Statistics of two sets of rows add up."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from rulekit.language.program import Input, Output
from rulekit.language.values import Kind, Label, Value
from rulekit.learners.shared.recoding import Part, Recoding
from rulekit.learners.trees.sorting import filled
from rulekit.learners.trees.splits import entropy_of
from rulekit.runtime.recount import rounded
from rulekit.table.columns import Column, declare
from rulekit.table.frames import as_floats
from rulekit.table.training import Training
from rulekit.threads import in_parallel

_THREADED_ROWS = 20_000


class LevelCounts(NamedTuple):
    levels: Sequence[Value]
    counts: np.ndarray  # (levels, classes)

    def plus(self, other: Self) -> "LevelCounts":
        levels = sorted({*self.levels, *other.levels})
        place = {level: position for position, level in enumerate(levels)}
        counts = np.zeros((len(levels), other.counts.shape[1]))
        for part in (self, other):
            counts[[place[level] for level in part.levels]] += part.counts
        return LevelCounts(levels, counts)


class BinCounts(NamedTuple):
    cuts: Sequence[float]  # ascending; a value on a cut is in the bin below
    counts: np.ndarray  # (cuts + 1, classes)

    def plus(self, other: Self) -> "BinCounts":
        return BinCounts(self.cuts, self.counts + other.counts)


class Moments(NamedTuple):
    """For each class, over its values within FARTHEST. With no weight, the rest is unused."""

    weight: np.ndarray
    mean: np.ndarray
    variance: np.ndarray  # the mean squared deviation

    @classmethod
    def of_parts(cls, weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> Self:
        """From those of several sets of rows, along the first axis."""
        weight = weights.sum(axis=0)
        shares = weights / np.where(weight > 0, weight, 1.0)
        # Measured from one of the means, so that a constant keeps its value and has no variance.
        origin = np.take_along_axis(means, weights.argmax(axis=0)[None], 0)[0]
        mean = origin + (shares * (means - origin)).sum(axis=0)
        return cls(weight, mean, (shares * (variances + (means - mean) ** 2)).sum(axis=0))

    def plus(self, other: Self) -> "Moments":
        return Moments.of_parts(*np.stack([self, other], axis=1))

    def pooled(self) -> tuple[float, float]:
        """The mean and the variance of all the classes together."""
        total = float(self.weight.sum())
        seen = [(w / total, m, v) for w, m, v in zip(*(part.tolist() for part in self)) if w > 0]
        origin = seen[0][1] if seen else 0.0
        mean = origin + math.fsum(share * (m - origin) for share, m, _ in seen)
        return mean, math.fsum(share * (v + (m - mean) * (m - mean)) for share, m, v in seen)


ColumnStatistics = LevelCounts | BinCounts | Moments


class Statistics(NamedTuple):
    inputs: tuple[Input, ...]
    output: Output
    class_weights: np.ndarray
    columns: Sequence[ColumnStatistics]  # one for each part of the inputs' `recoding`


def recoding(inputs: Sequence[Input]) -> Recoding:
    """Special codes are counted apart from real values. The order of text makes no difference."""
    return Recoding(inputs, ranks_text=False)


def is_nominal(item: Input) -> bool:
    return item.known is not None or item.kind in (Kind.TEXT, Kind.BOOLEAN)


def count_rows(
    training: Training, discretise: bool = False, cuts: dict[str, Sequence[float]] | None = None
) -> Statistics:
    """Count rows in memory. A number that `cuts` names is counted in the bins that it gives."""
    inputs = training.declared or tuple(map(_without_default, training.table.columns))
    class_weights, cuts = training.class_totals, cuts or {}
    target, width = training.target, len(class_weights)

    def by_code(codes: np.ndarray, n_codes: int) -> np.ndarray:
        cells = np.multiply(codes, width, dtype=np.intp)
        cells += target
        return np.bincount(cells, training.weights, n_codes * width).reshape(n_codes, width) * 1.0

    def counts_of(part: Part) -> LevelCounts | BinCounts | np.ndarray:
        """Or else the numbers themselves, whose moments are found together."""
        column = part.column(filled(training.table.by_name[part.source.name], part.source))
        if column.levels is not None and is_nominal(part.item):
            counts = by_code(column.values + 1, len(column.levels) + 1)
            return LevelCounts(column.levels, counts[1:])
        if (own := cuts.get(column.name)) is None and not discretise:
            return as_floats(column)
        values = np.ascontiguousarray(as_floats(column), np.float64)
        if own is not None:
            codes = np.where(np.isnan(values), 0, 1 + np.searchsorted(np.array(own), values))
            return BinCounts(own, by_code(codes, len(own) + 2)[1:])
        distinct, codes = np.unique(values, return_inverse=True)
        counts = by_code(codes, len(distinct))
        kept = ~np.isnan(distinct) & counts.any(axis=1)
        return discretised(distinct[kept], distinct[kept], counts[kept], column.kind)

    run = in_parallel if discretise and len(target) > _THREADED_ROWS else map
    found = list(run(counts_of, recoding(inputs).parts))
    moments = _moments([own for own in found if isinstance(own, np.ndarray)], training)
    columns = [next(moments) if isinstance(own, np.ndarray) else own for own in found]
    return Statistics(inputs, training.output, class_weights, columns)


def _without_default(column: Column) -> Input:
    """A gap is skipped, so nothing stands in for it, unless other learners share the inputs."""
    if column.levels is None:
        return Input(column.name, column.kind, missing=column.missing, special=column.special)
    return replace(declare(column), default=None)


def _moments(columns: Sequence[np.ndarray], training: Training) -> Iterator[Moments]:
    from rulekit.learners.bayes.moments import moments_by_block

    found = moments_by_block(columns, training.target, training.weights, training.output.n_classes)
    yield from map(Moments, *Moments.of_parts(*found))


def discretised(
    lowest: np.ndarray, highest: np.ndarray, counts: np.ndarray, kind: Kind
) -> BinCounts:
    """Join fine bins, each with its lowest and highest value, by Fayyad and Irani's rule."""
    from rulekit.learners.shared.cuts import short_cuts

    starts = np.array(sorted(_boundaries(counts)), np.intp)
    if not len(starts):
        return BinCounts((), counts.sum(axis=0, keepdims=True))
    cuts = short_cuts(highest[starts - 1], lowest[starts], whole=kind is Kind.DATE)
    return BinCounts(cuts.tolist(), np.add.reduceat(counts, [0, *starts]))


def _boundaries(counts: np.ndarray) -> Iterator[int]:
    """Cut where entropy falls most, for as long as that saves more bits than the cut takes."""
    pending = [(0, len(counts))]
    while pending:
        start, stop = pending.pop()
        if stop - start < 2:
            continue
        running = counts[start:stop].cumsum(axis=0)
        whole, below = running[-1], running[:-1]
        best = int((entropy_of(below) + entropy_of(whole - below)).argmin())
        parts = np.array([whole, below[best], whole - below[best]])
        bits, weights, present = entropy_of(parts), parts.sum(axis=1), (parts > 0).sum(axis=1)
        if weights[0] <= 2 or not weights.all():
            continue
        described = present * bits / weights
        price = math.log2(weights[0] - 1) + math.log2(3 ** int(present[0]) - 2)
        if bits[0] - bits[1] - bits[2] > price - described[0] + described[1] + described[2]:
            yield start + best + 1
            pending += [(start, start + best + 1), (start + best + 1, stop)]


def merged(old: Statistics, new: Statistics) -> Statistics:
    """Those of both sets of rows, which have the same inputs, kinds of statistics and classes."""
    columns = [before.plus(after) for before, after in zip(old.columns, new.columns)]  # type: ignore[arg-type]
    parts = recoding(old.inputs)
    inputs = tuple(
        replace(item, known=tuple(column.levels) or None)
        if isinstance(column, LevelCounts) and item.kind is not Kind.BOOLEAN
        else item
        for item, column in zip(parts.inputs, columns)
    )
    weights = old.class_weights + new.class_weights
    return Statistics(parts.declared(inputs), new.output, weights, columns)


def in_classes(statistics: Statistics, classes: tuple[Label, ...]) -> Statistics:
    """The same statistics for these classes, which hold the old ones in any order."""
    output = statistics.output
    place = [classes.index(label) for label in output.classes or ()]

    def moved(array: np.ndarray) -> np.ndarray:
        wider = np.zeros((*array.shape[:-1], len(classes)))
        wider[..., place] = array
        return wider

    costs = (c._replace(actual=place[c.actual], predicted=place[c.predicted]) for c in output.costs)
    columns = [
        Moments(*map(moved, c)) if isinstance(c, Moments) else c._replace(counts=moved(c.counts))
        for c in statistics.columns
    ]
    output = replace(output, classes=classes, costs=tuple(sorted(costs)))
    return Statistics(statistics.inputs, output, moved(statistics.class_weights), columns)


def as_filed(statistics: Statistics) -> Statistics:
    """With sums of weights rounded as in the file, so that its points follow from its counts."""
    columns = [
        c._replace(weight=rounded(c.weight))
        if isinstance(c, Moments)
        else c._replace(counts=rounded(c.counts))
        for c in statistics.columns
    ]
    return statistics._replace(class_weights=rounded(statistics.class_weights), columns=columns)
