"""The two meanings of a number beside a row: a count of observed rows, or a sampling weight."""

from dataclasses import replace

import numpy as np

from rulekit.errors import DataError
from rulekit.table import labels
from rulekit.table.columns import Column
from rulekit.table.frames import Frame
from rulekit.table.training import Training

MAX_COUNT = 1e12
_MAX_RATIO = 1e12  # between the weights of two classes
# Counted rows are written out one by one up to this size, and past it are split into pieces.
_MAX_ROWS, _MAX_CELLS, _PIECES = 1_000_000, 20_000_000, 100_000


def checked(
    frame: Frame, column: Column, role: str, needed: np.ndarray | bool = True
) -> np.ndarray:
    """A column's numbers as each row's "weight" or "count". Only rows that are `needed` matter."""
    numbers = labels.numbers_of(column, role)
    is_good, remedy = numbers >= 0, "give a number, 0 or more"
    if role == "count":
        is_good &= (numbers == np.floor(numbers)) & (numbers <= MAX_COUNT)
        remedy = f"give a whole number from 0 to {MAX_COUNT:g}, or use --weight for shares"
    if (bad := needed & ~is_good).any():
        row = int(bad.argmax())
        found = "missing" if np.isnan(numbers[row]) else f"{numbers[row]:g}"
        raise DataError(f"{frame.place(row)}: the {role} is {found}; {remedy}")
    return numbers


def weighed(
    training: Training, weights: np.ndarray | None, counts: np.ndarray | None, source: str
) -> Training:
    """The rows with a user's weights, counts or both."""
    copies = np.ones(len(training.target)) if counts is None else counts
    copies = copies if weights is None else copies * (weights > 0)
    if not copies.any():
        raise DataError(f"{source}: every weight or count is zero; at least one row must count")
    training = replace(training, weights=copies)
    if weights is not None:
        training = _with_ratios(training, weights, copies)
    return training if counts is None or training.is_sample else _repeated(training)


def _with_ratios(training: Training, weights: np.ndarray, copies: np.ndarray) -> Training:
    """Scale the weights so that a row of evidence of the lightest class weighs 1.

    By Kish's formula, a class is worth as many rows as its total over its weighted mean weight.
    """
    means = np.full(training.output.n_classes or 1, np.inf)
    strata = training.strata
    for stratum in np.unique(strata[copies > 0]):
        own = (strata == stratum) & (copies > 0)
        most = weights[own].max()  # by way of it, equal weights give exactly themselves
        shares = weights[own] / most
        means[stratum] = most * np.average(shares, weights=shares * copies[own])
    means[np.isinf(means)] = means.min()
    if means.max() / _MAX_RATIO > means.min():
        raise DataError(f"one class weighs over {_MAX_RATIO:g} times another; check the weights")
    factors = tuple(float(f"{mean / means.min():.12g}") for mean in means)
    return replace(
        training,
        weights=weights / means[strata] * copies * np.array(factors)[strata],
        copies=copies,
        class_factors=factors,
        remote=training.remote and replace(training.remote, mean_weights=tuple(means.tolist())),
    )


def _repeated(training: Training) -> Training:
    """Each row as often as it was observed, so that folds and samples treat its copies apart."""
    counts = training.row_counts
    is_small = counts.sum() <= min(_MAX_ROWS, _MAX_CELLS / (len(training.table.columns) + 1))
    if not is_small and training.remote:
        return training
    share = 1.0 if is_small else min(_PIECES / counts.sum(), 1.0)
    n_pieces = np.ceil(counts * share).astype(np.intp)
    rows = np.repeat(np.arange(len(counts)), n_pieces)
    each, spare = np.divmod(counts[rows], n_pieces[rows])
    copies = each + (np.arange(len(rows)) - (n_pieces.cumsum() - n_pieces)[rows] < spare)
    pieces = training.take(rows)
    if not training.is_weighted:
        return replace(pieces, weights=None if is_small else copies)
    return replace(pieces, weights=pieces.row_weights / counts[rows] * copies, copies=copies)


def as_observed(counts: np.ndarray) -> np.ndarray:
    """Each row's index as often as it was observed, or in proportion if that is too many."""
    counts = np.nan_to_num(counts).clip(0, MAX_COUNT)
    times = np.ceil(counts * (_MAX_ROWS / max(counts.sum(), _MAX_ROWS))).astype(np.intp)
    return np.repeat(np.arange(len(counts)), times) if times.any() else np.arange(len(counts))


def drawn(weights: np.ndarray, size: float) -> np.ndarray:
    """About so many rows, in proportion to their weights. They are taken at even steps."""
    ends = np.rint(weights.cumsum() * (size / weights.sum())).astype(np.intp)
    return np.repeat(np.arange(len(weights)), np.diff(ends, prepend=0))
