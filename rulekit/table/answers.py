"""Join a table to its target and its weights."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rulekit.errors import DataError
from rulekit.language.program import Output
from rulekit.language.values import Kind, Label
from rulekit.progress import log
from rulekit.table import labels
from rulekit.table.cells import quoted
from rulekit.table.columns import Column, Table
from rulekit.table.frames import Frame
from rulekit.table.libraries import any_column
from rulekit.table.screening import counted
from rulekit.table.training import Training

_ROUNDED = 0.01  # shares in a file have lost some digits


def answer_kind(output: Output) -> Kind:
    if output.classes is None:
        return Kind.NUMBER
    return {str: Kind.TEXT, bool: Kind.BOOLEAN}.get(type(output.classes[0]), Kind.NUMBER)


def answers_in(
    frame: Frame, given: Any, unnamed: str, kind: Kind | None, classes: Sequence[Label] = ()
) -> Column:
    """The target or the weights, from a column's name or from an array."""
    if isinstance(given, str):
        return frame.answers(frame.position(given), kind, classes)
    name = getattr(given, "name", None)
    name = name if isinstance(name, str) and name else unnamed
    while name in frame.names:
        name += "_"
    column = any_column(name, given)
    if len(column.values) != frame.n_rows:
        raise DataError(
            f"{frame.source} has {frame.n_rows:,} rows, but {name} has {len(column.values):,}"
        )
    return column


def against_classes(
    frame: Frame, answers: Column, classes: Sequence[Label], new_classes: bool, placed: bool = True
) -> tuple[tuple[Label, ...], np.ndarray]:
    """The classes, with any new ones, and each row's index into them."""
    found, codes = labels.classes_of(answers)
    all_classes, indices = list(classes), []
    for code, label in enumerate(found):
        index = labels.find_label(label, classes)
        if index is None:
            if not new_classes or type(label) is not type(classes[0]):
                place = frame.place(int(np.argmax(codes == code))) if placed else "some row"
                raise DataError(
                    f"{place}: the label is {quoted(label)}, {labels.not_a_class(label, classes)}"
                )
            index = len(all_classes)
            all_classes.append(label)
        indices.append(index)
    return tuple(all_classes), np.array([*indices, -1], np.int32).take(codes)


def with_answers(
    frame: Frame,
    table: Table,
    output: Output,
    target: np.ndarray,
    weight: Any,
    keep_others: bool = False,
) -> Training:
    """The rows that have an answer, with their weights."""
    if not frame.n_rows:
        raise DataError(f"{frame.source} has no rows")
    answered = ~np.isnan(target) if output.classes is None else target >= 0
    n_left_out = frame.n_rows - int(np.count_nonzero(answered))
    if n_left_out == frame.n_rows:
        raise DataError(f"{frame.source}: no row has a value for {quoted(output.name)}")
    weights = None if weight is None else _weights(frame, weight, answered)
    training = Training(table, output, target, weights)
    if not n_left_out:
        return training
    training = training.take(np.flatnonzero(answered))
    if keep_others:
        return replace(training, unlabelled=table.take(np.flatnonzero(~answered)))
    log.warning(
        f"left out {counted(n_left_out, 'row')} with no {quoted(output.name)} "
        f"(first: {frame.place(int(answered.argmin()))})" + _about_mark(frame, output, answered)
    )
    return training


def _about_mark(frame: Frame, output: Output, answered: np.ndarray) -> str:
    """A file's NA or None may be meant as a label."""
    mark = frame.written(output.name, int(answered.argmin())).strip()
    return f"; {quoted(mark)} means missing unless --as-is is given" if mark else ""


def in_rows(training: Training) -> Training:
    """Learners count a weight as so many rows, so shares of 1 are scaled up to the rows."""
    if training.weights is None:
        return training
    total, n_rows = training.weights.sum(), np.count_nonzero(training.weights)
    if n_rows > 1 and math.isclose(total, 1, rel_tol=_ROUNDED) and training.remote is None:
        log.info("the weights add up to 1, so they are scaled to add up to the number of rows")
        return replace(training, weights=training.weights * (n_rows / total))
    if total < n_rows / 10:
        log.warning(
            f"the weights add up to {total:.3g} for {n_rows:,} rows, and a tree counts a weight "
            "as that many rows, so it may stop early; scale them to a mean of about 1"
        )
    return training


def _weights(frame: Frame, weight: Any, answered: np.ndarray) -> np.ndarray:
    weights = labels.numbers_of(answers_in(frame, weight, "weight", Kind.NUMBER), "weight")
    bad = answered & ~(weights >= 0)
    if bad.any():
        row = int(bad.argmax())
        found = "missing" if np.isnan(weights[row]) else f"{weights[row]:g}"
        raise DataError(f"{frame.place(row)}: the weight is {found}; give a number, 0 or more")
    if not weights[answered].any():
        raise DataError(f"{frame.source}: every weight is zero; at least one row must count")
    return weights
