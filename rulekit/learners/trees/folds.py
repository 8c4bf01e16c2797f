"""Deal rows into folds, for the learners that judge their own trees."""

from collections.abc import Iterator

import numpy as np

# Up to this many copies for each row, a whole weight is dealt out copy by copy.
_MAX_COPIES = 20


def fold_weights(
    codes: np.ndarray, target: np.ndarray, weights: np.ndarray, k: int, seed: int
) -> Iterator[np.ndarray]:
    """Each row's weight in each of k folds, stratified by the target.

    The rows are sorted first, so the folds do not depend on their order, and a weight of 2 does
    just what a repeated row does.
    """
    rows = np.lexsort((*codes, target))
    rows = rows[weights[rows] > 0]
    by_copies = (weights == np.rint(weights)).all() and weights.sum() <= _MAX_COPIES * len(rows)
    if by_copies:
        rows = rows.repeat(weights[rows].astype(np.intp))
    rows = rows[np.random.default_rng(seed).permutation(len(rows))]
    rows = rows[target[rows].argsort(kind="stable")]
    for fold in range(k):
        copies = np.bincount(rows[fold::k], minlength=len(weights))
        yield copies * (1.0 if by_copies else weights)
