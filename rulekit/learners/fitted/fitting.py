"""Encode a table as a matrix, fit a scikit-learn estimator to it, and write that as a program.

A number becomes its distance from the weighted mean, in standard deviations; an infinity in
training reads as the mean. A category becomes a column of 0 or 1 for each of its commonest values,
and any other value is 0 in all of them. Gaps get the mean, or no category, and one more column
that marks them. A constant or empty column is dropped.

A row whose score is not finite gets the `else`, which is the best label that looks at no input. So
does every row if the table has one class, or no column that varies.
"""

import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rulekit.errors import DataError
from rulekit.importers.draft import Draft, DraftPart
from rulekit.importers.features import Action, Feature, Features, Lookup, Numeric, Stage, applied
from rulekit.importers.registry import estimate
from rulekit.language.about import Provenance
from rulekit.language.block import Block
from rulekit.language.program import Input, Predict, Program
from rulekit.language.rules import Rule
from rulekit.learners.settings import setting
from rulekit.learners.trees.sorting import filled
from rulekit.passes.combining import cheapest
from rulekit.progress import log, progress
from rulekit.runtime.recount import recount
from rulekit.table.columns import Column, level_counts
from rulekit.table.privacy import too_few
from rulekit.table.training import Training
from rulekit.wording import quoted

MAX_CELLS = 500_000_000
_lock, _fitting, _process_settings = threading.Lock(), set[int](), ExitStack()

Encoded = Iterator[tuple[Feature, np.ndarray]]


class EncodedRows(NamedTuple):
    """Encoded rows: at least two classes, one column that varies, and no weight of zero."""

    matrix: np.ndarray
    labels: np.ndarray
    weights: np.ndarray | None


class Fitted(NamedTuple):
    estimator: Any
    iterations: int | None = None
    warning: str | None = None


@dataclass(frozen=True, kw_only=True)
class FittedSettings:
    max_categories: int = setting(
        200, "How many of a column's commonest values get a weight of their own.", at_least=1
    )
    has_probabilities: ClassVar = True

    def fit(self, rows: EncodedRows, seed: int) -> Fitted:
        raise NotImplementedError


def fit_with(name: str, training: Training, settings: FittedSettings, seed: int) -> Program:
    """Costs choose the label from the probabilities or, if there are none, weigh the rows."""
    given, training = training, replace(training, declared=training.inputs)
    fallback = int(cheapest(given.output, given.class_totals))
    if not settings.has_probabilities and training.output.costs:
        training = replace(training, weights=_costed_weights(training))
    if training.weights is not None and not training.weights.all():
        training = training.take(np.flatnonzero(training.weights))
    features: tuple[Feature, ...] = ()
    if np.count_nonzero(training.class_totals) > 1:
        features, matrix = encode(training, settings.max_categories)
    if not features:
        rule = Rule((), fallback, tuple(given.class_totals.tolist()))
        return Program(training.inputs, training.output, Block.of([rule]))
    with _one_thread(), progress(f"fitting {name}"):
        fitted = settings.fit(EncodedRows(matrix, training.target, training.weights), seed)
    if fitted.warning:
        log.warning(f"{name} {fitted.warning}")
    draft = Draft(training.inputs, training.output)
    part = DraftPart(draft, tuple(fitted.estimator.classes_.tolist()))
    scores, shares, _ = estimate(part, fitted.estimator, Features(features))
    line = draft.predict(scores, shares, fallback) if shares else Predict(scores, None, fallback)
    program = replace(draft.finished(line), provenance=Provenance(iterations=fitted.iterations))
    if not hasattr(fitted.estimator, "coef_"):
        return program
    # Count the rows of each rule of a linear model. Reasons are measured from the average row.
    blocks = recount(program, given).blocks
    return program.with_blocks([replace(b, counts=b.counts.sum(1, keepdims=True)) for b in blocks])


def with_iterations(estimator: Any, max_iter: int) -> Fitted:
    """A fitted estimator that has `n_iter_`, and a warning if it ran out of them."""
    iterations = max(int(np.max(estimator.n_iter_)), 1)
    stopped = f"did not converge in {max_iter:,} iterations; raise max_iter to let it go on"
    return Fitted(estimator, iterations, stopped if iterations >= max_iter else None)


def _costed_weights(training: Training) -> np.ndarray:
    """Each row counts by the mean cost of getting its class wrong. The total stays the same."""
    costs = training.output.cost_matrix()
    regret = np.maximum(costs - costs.diagonal()[:, None], 0).sum(axis=1)
    costed = training.row_weights * regret[training.target]
    return costed * (training.row_weights.sum() / (costed.sum() or 1))


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def _one_thread() -> Iterator[None]:
    """While anything is fitting: one thread of linear algebra, and no library warnings.

    Threads would change the last digits. Both settings belong to the whole process, and the
    members of an ensemble fit side by side, so the first sets them and the last restores them.
    """
    from sklearn.exceptions import ConvergenceWarning

    with _lock:
        if not _fitting:
            _process_settings.enter_context(_thread_pools().limit(limits=1))
            _process_settings.enter_context(warnings.catch_warnings())
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", module="sklearn")
        _fitting.add(threading.get_ident())
    try:
        yield
    finally:
        with _lock:
            _fitting.remove(threading.get_ident())
            if not _fitting:
                _process_settings.close()


def encode(training: Training, max_categories: int) -> tuple[tuple[Feature, ...], np.ndarray]:
    """Numbers and dates are standardised, and each category gets a column of 0 or 1.

    So does each special code. A column that has gaps and no default gets one more, which marks
    them. Constants get none.
    """
    features, columns, n_rows = [], [], training.table.n_rows
    for column, item in zip(training.table.columns, training.inputs, strict=True):
        if column.levels is None:
            encoded = _standardised(column, item, training.weights)
        else:
            encoded = _one_hot(column, item, training, max_categories)
        if item.default is None:
            marker = Lookup(item.name, (), np.array([0.0, 1.0]))
            encoded = chain([(marker, column.gaps())], encoded)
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
    values = filled(column, item).values.astype(np.float64)
    for code in item.special:
        yield Lookup(item.name, (code,), np.array([1.0, 0.0, 0.0])), values == code
        values[values == code] = np.nan
    usable = np.isfinite(values)
    present = values[usable]
    if not len(present) or present.min() == present.max():
        return
    # Dividing by a power of two changes no digit, and keeps the squares from overflowing.
    unit = math.ldexp(0.5, math.frexp(np.abs(present).max())[1])
    counted = None if weights is None else weights[usable]
    mean = np.average(present / unit, weights=counted)
    spread = math.sqrt(np.average(np.square(present / unit - mean), weights=counted))
    centre, scale = float(mean * unit), spread * unit or unit
    stages = [Stage(Action.SUBTRACT, centre), Stage(Action.DIVIDE, scale)]
    scaled = applied(stages, values)
    lost = ~np.isfinite(scaled)
    if item.default is None or item.special or lost.any():
        scaled[lost] = 0.0
        stages.append(Stage(Action.FILL, 0.0))
    yield Numeric(item.name, tuple(stages)), scaled


def _one_hot(column: Column, item: Input, training: Training, most: int) -> Encoded:
    levels, codes = column.levels or (), column.values
    if item.default is not None and item.default in levels:
        codes = np.where(codes < 0, levels.index(item.default), codes)
    counts = np.bincount(codes + 1, training.weights, len(levels) + 1)[1:]
    counts[too_few(level_counts(column, training.row_counts), training.n_observed)] = 0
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
