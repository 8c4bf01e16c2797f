"""Deal rows into stratified folds, for cross-validation inside and outside the learners."""

from collections.abc import Iterator

import numpy as np

_MAX_COPIES = 20  # for each row, on average; more would take too much memory to deal one by one


def stratified(
    rows: np.ndarray, strata: np.ndarray | None, random: np.random.Generator
) -> np.ndarray:
    """The rows shuffled, then ordered by stratum, so that every k-th makes a sample in proportion.

    `strata` has a class or a number for each row of the whole table.
    """
    shuffled = random.permutation(rows)
    if strata is None:
        return shuffled
    keys = strata[shuffled]
    if keys.dtype.kind != "f":
        keys = keys.astype(np.uint16)  # numpy has a radix sort for short integers
    return shuffled[keys.argsort(kind="stable")]


def deal_folds(
    rows: np.ndarray, strata: np.ndarray | None, k: int, random: np.random.Generator
) -> list[np.ndarray]:
    """The rows of each of k folds, ascending."""
    order = stratified(rows, strata, random)
    return [np.sort(order[fold::k]) for fold in range(k)]


def fold_weights(
    codes: np.ndarray, target: np.ndarray, weights: np.ndarray, k: int, seed: int, are_counts: bool
) -> Iterator[np.ndarray]:
    """Each row's weight in each of k folds, stratified by the target.

    The rows are sorted first, so the folds do not depend on their order, and a count of 2 does
    just what a repeated row does.
    """
    rows = np.lexsort((*codes, target))
    rows = rows[weights[rows] > 0]
    by_copies = are_counts and weights.sum() <= _MAX_COPIES * len(rows)
    if by_copies:
        rows = rows.repeat(weights[rows].astype(np.intp))
    for fold in deal_folds(rows, target, k, np.random.default_rng(seed)):
        yield np.bincount(fold, minlength=len(weights)) * (1.0 if by_copies else weights)
