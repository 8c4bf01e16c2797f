"""Imputers, scalers and encoders. Stages repeat the library's own operations, in its order."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.importers.draft import Draft, finite
from rulekit.importers.features import Action, Feature, Features, Lookup, Numeric, Stage
from rulekit.importers.registry import validate
from rulekit.importers.splits import binned
from rulekit.language.values import Value
from rulekit.table.columns import is_missing

_Codes = dict[Value | None, float]  # by category, of which None is the missing one


def standard(draft: Draft, fitted: Any, matrix: Features) -> Features:
    matrix = matrix.each(Action.SUBTRACT, fitted.mean_) if fitted.with_mean else matrix
    return _divided(matrix, fitted.scale_) if fitted.with_std else matrix


def robust(draft: Draft, fitted: Any, matrix: Features) -> Features:
    if fitted.with_centering and not matrix.sparse:
        matrix = matrix.each(Action.SUBTRACT, fitted.center_)
    return _divided(matrix, fitted.scale_) if fitted.with_scaling else matrix


def min_max(draft: Draft, fitted: Any, matrix: Features) -> Features:
    matrix = matrix.each(Action.MULTIPLY, fitted.scale_).each(Action.ADD, fitted.min_)
    return _clipped(matrix, *fitted.feature_range) if fitted.clip else matrix


def max_abs(draft: Draft, fitted: Any, matrix: Features) -> Features:
    matrix = _divided(matrix, fitted.scale_)
    return _clipped(matrix, -1, 1) if getattr(fitted, "clip", False) else matrix


def binarizer(draft: Draft, fitted: Any, matrix: Features) -> Features:
    return matrix.then(Stage(Action.EXCEEDS, float(finite(fitted.threshold))))


def imputer(draft: Draft, fitted: Any, matrix: Features) -> Features:
    # A column that was empty in training has no statistic, and is dropped.
    kept = [index for index, value in enumerate(fitted.statistics_) if not is_missing(value)]
    fills = fitted.statistics_[kept].astype(getattr(fitted, "_fill_dtype", object))
    features: list[Feature] = []
    for feature, fill in zip(matrix.take(kept).features, fills):
        blanked = _blanked(draft, feature, fitted.missing_values)
        features.append(blanked.then(_stage(draft, feature, Action.FILL, fill)))
    if fitted.add_indicator:
        features += indicator(draft, fitted.indicator_, matrix).features
    return matrix._replace(features=tuple(features))


def indicator(draft: Draft, fitted: Any, matrix: Features) -> Features:
    def flag(feature: Feature) -> Lookup:
        blanked = _blanked(draft, feature, fitted.missing_values)
        return blanked.mapped((), lambda value: float(value is None), 0.0)

    if fitted.error_on_new and fitted.features == "missing-only":
        complete = np.setdiff1d(np.arange(len(matrix.features)), fitted.features_)
        for lookup in map(flag, matrix.take(complete).features):
            draft.domain.refuse(lookup, lookup.numbers)
    features = tuple(map(flag, matrix.take(fitted.features_).features))
    return Features(features, matrix.sparse if fitted.sparse == "auto" else fitted.sparse)


def _blanked(draft: Draft, feature: Feature, mark: Value | None) -> Feature:
    if mark is None:
        draft.none_for_gap.add(feature.source)
        return feature
    return feature if is_missing(mark) else feature.then(_stage(draft, feature, Action.BLANK, mark))


def _stage(draft: Draft, feature: Feature, do: Action, value: Value) -> Stage:
    constant = draft.stored(feature.source, value) if isinstance(value, str) else float(value)
    return Stage(do, constant)


def _divided(matrix: Features, scale: np.ndarray) -> Features:
    if matrix.sparse:
        return matrix.each(Action.MULTIPLY, 1 / scale)
    return matrix.each(Action.DIVIDE, scale)


def _clipped(matrix: Features, low: float, high: float) -> Features:
    return matrix.then(Stage(Action.AT_LEAST, float(low)), Stage(Action.AT_MOST, float(high)))


def ordinal(draft: Draft, fitted: Any, matrix: Features) -> Features:
    unknown = math.nan if fitted.unknown_value is None else float(fitted.unknown_value)
    features = []
    for feature, categories, rare in _columns(draft, fitted, matrix):
        # Only NaN gets the code for missing. None is coded like any other category.
        coded = [own for own in categories if own is None or not is_missing(own)]
        codes = _codes(coded, rare)
        if len(coded) < len(categories):
            codes[None] = float(fitted.encoded_missing_value)
        features.append(_encoded(draft, feature, codes, unknown, fitted.handle_unknown))
    return Features(tuple(features))


def one_hot(draft: Draft, fitted: Any, matrix: Features) -> Features:
    features: list[Feature] = []
    dropped = [None] * len(matrix.features) if fitted.drop_idx_ is None else fitted.drop_idx_
    for (feature, categories, rare), drop in zip(_columns(draft, fitted, matrix), dropped):
        codes = _codes(categories, rare)
        last = int(max(codes.values()))
        is_rare = bool(rare) and fitted.handle_unknown in ("infrequent_if_exist", "warn")
        left_out = None if drop is None else codes[_key(categories[drop])]
        encoded = _encoded(draft, feature, codes, last if is_rare else -1, fitted.handle_unknown)
        features += _indicators(encoded, [code for code in range(last + 1) if code != left_out])
    return Features(tuple(features), fitted.sparse_output)


def target(draft: Draft, fitted: Any, matrix: Features) -> Features:
    """Each category's mean target, or one for each class. An unseen one gets the overall mean."""
    means, encodings, features = np.ravel(fitted.target_mean_), iter(fitted.encodings_), []
    for feature, categories, _ in _columns(draft, fitted, matrix):
        for mean in finite(means).tolist():
            codes = dict(zip(map(_key, categories), finite(next(encodings)).tolist()))
            features.append(_encoded(draft, feature, codes, mean))
    return Features(tuple(features))


def discretizer(draft: Draft, fitted: Any, matrix: Features) -> Features:
    if fitted.dtype == np.float32:
        matrix = matrix.then(Stage(Action.FLOAT32))
        validate(draft, fitted, matrix)
    features: list[Feature] = []
    for feature, edges in zip(matrix.features, fitted.bin_edges_, strict=True):
        bins = binned(draft, feature, finite(edges[1:-1]))
        codes = range(len(edges) - 1)
        features += [bins] if fitted.encode == "ordinal" else _indicators(bins, codes)
    return Features(tuple(features), fitted.encode == "onehot")


def _indicators(encoded: Lookup, codes: Sequence[int]) -> Iterator[Lookup]:
    """A feature of 0 or 1 for each code. It lists only the keys that differ from unseen values."""
    *numbers, other, gap = encoded.numbers.tolist()
    keys_of = defaultdict(list)
    for key, number in zip(encoded.keys, numbers):
        keys_of[number].append(key)
    for code in codes:
        keys = keys_of[code]
        if other == code:
            keys = [key for key, number in zip(encoded.keys, numbers) if number != code]
        ones = [other != code] * len(keys) + [other == code, gap == code]
        yield Lookup(encoded.source, tuple(keys), np.array(ones, np.float64))


def _columns(
    draft: Draft, fitted: Any, matrix: Features
) -> Iterator[tuple[Feature, list[Value | None], set[Value | None]]]:
    """Each feature, with its categories and those among them that are too rare for a code."""
    infrequent = getattr(fitted, "infrequent_categories_", [None] * len(matrix.features))
    for feature, categories, rare in zip(matrix.features, fitted.categories_, infrequent):
        stages = feature.stages if isinstance(feature, Numeric) else ()
        if sum(map(is_missing, categories)) + any(stage.do is Action.FILL for stage in stages) > 1:
            raise UnsupportedError(
                f'the model tells None from NaN in "{feature.source}", and to a rule both are '
                "missing; use one throughout, as with frame.fillna(np.nan), and fit it again"
            )
        if any(category is None for category in categories):
            draft.none_for_gap.add(feature.source)
        yield feature, list(categories), set(map(_key, () if rare is None else rare))


def _key(category: Value | None) -> Value | None:
    return None if is_missing(category) else category


def _codes(categories: Sequence[Value | None], rare: set[Value | None]) -> _Codes:
    """The frequent categories in order, then one code for all the rare."""
    keys = list(map(_key, categories))
    frequent = {key: float(code) for code, key in enumerate(k for k in keys if k not in rare)}
    return {key: frequent.get(key, float(len(frequent))) for key in keys}


def _encoded(
    draft: Draft, feature: Feature, codes: _Codes, unknown: float, handle_unknown: str = "ignore"
) -> Lookup:
    present = [key for key in codes if key is not None]
    keys = []
    if isinstance(feature, Numeric):
        keys = draft.categories(feature.source, present)
        marks = [stage.constant for stage in feature.stages if stage.do is Action.BLANK]
        draft.categories(feature.source, marks)
        gap: _Codes = {None: codes[None]} if None in codes else {}
        codes = dict(zip(keys, (codes[key] for key in present))) | gap
    if handle_unknown == "error":
        is_unknown = feature.mapped(keys, lambda value: float(value not in codes), 1.0)
        draft.domain.refuse(is_unknown, is_unknown.numbers)
    return feature.mapped(keys, lambda value: codes.get(value, unknown), unknown)
