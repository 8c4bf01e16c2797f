"""Objects that only arrange others: pipelines, column transformers and searches."""

from collections.abc import Iterable, Mapping
from typing import Any

from rulekit.errors import UnsupportedError
from rulekit.importers.draft import Draft, DraftPart, ModelOutput
from rulekit.importers.features import Action, Features, Stage
from rulekit.importers.registry import (
    applied_steps,
    estimate,
    takes_gaps,
    transform,
    validate,
    wrapped,
)


def wrapper(part: DraftPart, fitted: object, matrix: Features) -> ModelOutput:
    return estimate(part, wrapped(fitted), _through(part.draft, applied_steps(fitted)[:-1], matrix))


def steps(draft: Draft, fitted: object, matrix: Features) -> Features:
    return _through(draft, applied_steps(fitted), matrix)


def by_column(draft: Draft, fitted: Any, matrix: Features) -> Features:
    columns = fitted._transformer_to_input_indices
    parts = [(name, step, matrix.take(columns[name])) for name, step, _ in fitted.transformers_]
    joined = _side_by_side(draft, parts, fitted.transformer_weights)
    return joined.stored(bool(fitted.sparse_output_))


def union(draft: Draft, fitted: Any, matrix: Features) -> Features:
    parts = [(name, step, matrix) for name, step in fitted.transformer_list]
    return _side_by_side(draft, parts, fitted.transformer_weights)


def identity(draft: Draft, fitted: Any, matrix: Features) -> Features:
    if fitted.func is not None:
        raise UnsupportedError(
            f"cannot import FunctionTransformer({getattr(fitted.func, '__name__', 'function')}): "
            "it runs Python code. Compute those columns before the pipeline instead"
        )
    if fitted.validate:
        validate(draft, fitted, matrix, gaps=False)
    return matrix


def selection(draft: Draft, fitted: Any, matrix: Features) -> Features:
    # A selector validates its input only if it takes no gaps and gives an array.
    output = getattr(fitted, "_sklearn_output_config", {}).get("transform", "default")
    if output == "default" and not takes_gaps(fitted):
        validate(draft, fitted, matrix)
    return matrix.take(fitted.get_support(indices=True))


def _through(draft: Draft, transformers: Iterable[object], matrix: Features) -> Features:
    for step in transformers:
        matrix = transform(draft, step, matrix)
    return matrix


def _side_by_side(
    draft: Draft, parts: Iterable[tuple[str, object, Features]], weights: Mapping[str, float] | None
) -> Features:
    found = []
    for name, step, matrix in parts:
        if step == "drop" or not matrix.features:
            continue
        weight = float((weights or {}).get(name, 1))
        if weight <= 0:
            raise UnsupportedError(f'cannot import the transformer weight {weight:g} of "{name}"')
        matrix = transform(draft, step, matrix)
        found.append(matrix if weight == 1 else matrix.then(Stage(Action.MULTIPLY, weight)))
    features = tuple(feature for matrix in found for feature in matrix.features)
    return Features(features).stored(any(matrix.sparse for matrix in found))
