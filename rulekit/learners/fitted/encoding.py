"""A training table as the matrix that scikit-learn takes, and as the features that rebuild it."""

import math
from collections.abc import Iterator

import numpy as np

from rulekit.errors import DataError
from rulekit.importers.features import Do, Feature, Lookup, Measure, Stage, applied
from rulekit.language.program import Input
from rulekit.progress import log
from rulekit.table.cells import quoted
from rulekit.table.columns import Column
from rulekit.table.training import Training

MAX_CELLS = 500_000_000

Encoded = Iterator[tuple[Feature, np.ndarray]]


def encode(training: Training, max_categories: int) -> tuple[tuple[Feature, ...], np.ndarray]:
    """Numbers and dates are standardised, and each category gets a column of 0 or 1.

    A column that has gaps and no default gets one more, which marks them. Constants get none.
    """
    features, columns, n_rows = [], [], training.table.n_rows
    for column, item in zip(training.table.columns, training.inputs, strict=True):
        if column.levels is None:
            encoded = _standardised(column, item, training.weights)
        else:
            encoded = _one_hot(column, item, training.weights, max_categories)
        for feature, values in encoded:
            if values.min() != values.max():
                features.append(feature)
                columns.append(values)
        if len(columns) * n_rows > MAX_CELLS:
            raise DataError(
                f"with its categories encoded, the table has more than {MAX_CELLS:,} cells, the "
                "limit of this learner; learn from a sample, lower max_categories, or use a tree"
            )
    return tuple(features), np.array(columns, np.float64).reshape(-1, n_rows).T


def _standardised(column: Column, item: Input, weights: np.ndarray | None) -> Encoded:
    values, gaps = column.values.astype(np.float64), column.gaps()
    if item.default is None:
        yield _gap_marker(item), gaps
    else:
        values[gaps] = item.default
    usable = np.isfinite(values)
    present = values[usable]
    if not len(present) or present.min() == present.max():
        return
    # Dividing by a power of two changes no digit, and keeps the squares from overflowing.
    unit = math.ldexp(0.5, math.frexp(np.abs(present).max())[1])
    counted = None if weights is None else weights[usable]
    mean = np.average(present / unit, weights=counted)
    spread = math.sqrt(np.average(np.square(present / unit - mean), weights=counted))
    stages = [Stage(Do.SUBTRACT, float(mean * unit)), Stage(Do.DIVIDE, spread * unit or unit)]
    scaled = applied(stages, values)
    lost = ~np.isfinite(scaled)
    if item.default is None or lost.any():
        scaled[lost] = 0.0
        stages.append(Stage(Do.FILL, 0.0))
    yield Measure(item.name, tuple(stages)), scaled


def _one_hot(column: Column, item: Input, weights: np.ndarray | None, most: int) -> Encoded:
    levels, codes = column.levels or (), column.values
    if item.default is None:
        yield _gap_marker(item), codes < 0
    elif item.default in levels:
        codes = np.where(codes < 0, levels.index(item.default), codes)
    counts = np.bincount(codes + 1, weights, len(levels) + 1)[1:]
    found = np.flatnonzero(counts)
    if len(found) > most:
        log.info(
            f"{quoted(item.name)} has {len(found):,} values; all but the {most:,} commonest count "
            "as one (the setting max_categories)"
        )
        found = np.sort(np.argsort(-counts, kind="stable")[:most])
    for code in found.tolist():
        # A test reads a gap as the default by itself, so the feature need not.
        yield Lookup(item.name, (levels[code],), np.array([1.0, 0.0, 0.0])), codes == code


def _gap_marker(item: Input) -> Lookup:
    return Lookup(item.name, (), np.array([0.0, 1.0]))
