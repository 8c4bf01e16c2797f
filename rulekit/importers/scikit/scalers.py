"""Imputers and scalers. Each stage is one of the library's own operations, in its order."""

from typing import Any

import numpy as np

from rulekit.importers.draft import Draft, finite
from rulekit.importers.features import Do, Feature, Matrix, Stage
from rulekit.table.cells import is_missing


def standard(draft: Draft, fitted: Any, matrix: Matrix) -> Matrix:
    matrix = matrix.each(Do.SUBTRACT, fitted.mean_) if fitted.with_mean else matrix
    return _divided(matrix, fitted.scale_) if fitted.with_std else matrix


def robust(draft: Draft, fitted: Any, matrix: Matrix) -> Matrix:
    if fitted.with_centering and not matrix.sparse:
        matrix = matrix.each(Do.SUBTRACT, fitted.center_)
    return _divided(matrix, fitted.scale_) if fitted.with_scaling else matrix


def min_max(draft: Draft, fitted: Any, matrix: Matrix) -> Matrix:
    matrix = matrix.each(Do.MULTIPLY, fitted.scale_).each(Do.ADD, fitted.min_)
    return _clipped(matrix, *fitted.feature_range) if fitted.clip else matrix


def max_abs(draft: Draft, fitted: Any, matrix: Matrix) -> Matrix:
    matrix = _divided(matrix, fitted.scale_)
    return _clipped(matrix, -1, 1) if getattr(fitted, "clip", False) else matrix


def binarizer(draft: Draft, fitted: Any, matrix: Matrix) -> Matrix:
    return matrix.then(Stage(Do.EXCEEDS, float(finite(fitted.threshold))))


def imputer(draft: Draft, fitted: Any, matrix: Matrix) -> Matrix:
    # A column that was empty in training has no statistic, and is dropped.
    kept = [index for index, value in enumerate(fitted.statistics_) if not is_missing(value)]
    fills = fitted.statistics_[kept].astype(getattr(fitted, "_fill_dtype", object))
    features = [
        _blanked(draft, feature, fitted.missing_values).then(_stage(draft, feature, Do.FILL, fill))
        for feature, fill in zip(matrix.take(kept).features, fills)
    ]
    if fitted.add_indicator:
        features += indicator(draft, fitted.indicator_, matrix).features
    return matrix._replace(features=tuple(features))


def indicator(draft: Draft, fitted: Any, matrix: Matrix) -> Matrix:
    features = tuple(
        _blanked(draft, feature, fitted.missing_values).mapped((), lambda v: float(v is None), 0.0)
        for feature in matrix.take(fitted.features_).features
    )
    return Matrix(features, matrix.sparse if fitted.sparse == "auto" else fitted.sparse)


def _blanked(draft: Draft, feature: Feature, mark: Any) -> Feature:
    if mark is None:
        draft.none_for_gap.add(feature.source)
    return feature if is_missing(mark) else feature.then(_stage(draft, feature, Do.BLANK, mark))


def _stage(draft: Draft, feature: Feature, do: Do, value: Any) -> Stage:
    return Stage(
        do, draft.stored(feature.source, value) if isinstance(value, str) else float(value)
    )


def _divided(matrix: Matrix, scale: np.ndarray) -> Matrix:
    return matrix.each(Do.MULTIPLY, 1 / scale) if matrix.sparse else matrix.each(Do.DIVIDE, scale)


def _clipped(matrix: Matrix, low: float, high: float) -> Matrix:
    return matrix.then(Stage(Do.AT_LEAST, float(low)), Stage(Do.AT_MOST, float(high)))
