"""How much one column says about the target: its information value."""

import numpy as np

from rulekit.table.columns import Column, tally

# Honest inputs seldom pass 2. From here on, a column alone nearly gives the target away.
NEAR_LEAK = 3.0

_BINS = 10
_RARE_SHARE, _RARE_ROWS = 0.005, 5  # categories with fewer rows are pooled
_PRIOR_ROWS = 0.5  # of each class, in each group


def groups_of(column: Column, weights: np.ndarray | None) -> np.ndarray:
    """Each row's group: 0 for a gap; then its category, special code or tenth of the range."""
    if column.levels is not None:
        codes = column.values + 1
        sizes = np.bincount(codes, weights, 1)
        is_rare = sizes < max(_RARE_ROWS, _RARE_SHARE * sizes.sum())
        is_rare[0] = False
        return np.where(is_rare[codes], len(sizes), codes)
    places = column.places()
    is_real = places == places
    ends = real = places[is_real]
    steps = np.arange(1, _BINS)
    if weights is None and len(real):
        ends = np.sort(real)[steps * len(real) // _BINS]
    elif weights is not None and len(real):
        below = weights[is_real][order := real.argsort()].cumsum()
        ends = real[order[below[:-1].searchsorted(steps * below[-1] / _BINS, "right")]]
    # A value that fills more than a tenth gets a group of its own.
    tied = ends[1:][ends[1:] == ends[:-1]]
    passed = np.concatenate([places > ends[:, None], places >= tied[:, None]])
    tenths = passed.view(np.uint8).sum(axis=0, dtype=np.uint8)  # quicker than a search for each
    others = column.code_numbers() + 1 if column.special else 0
    return np.where(is_real, tenths + np.intp(1 + len(column.special)), others)


def evidence(
    groups: np.ndarray, is_event: np.ndarray, weights: np.ndarray | None, copies: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's weight of evidence, and the information value of them all.

    `groups` are those of one column, or of several, as (columns, rows). `copies` are the observed
    rows that each row stands for.
    """
    size, cells = 2 * (int(groups.max(initial=0)) + 1), np.atleast_2d(2 * groups + is_event)
    totals = np.reshape([np.bincount(c, weights, size) for c in cells], (*groups.shape[:-1], -1, 2))
    if not totals.any(axis=-2).all():
        return np.zeros(totals.shape[:-1]), np.zeros(groups.shape[:-1])
    is_seen = totals.any(axis=-1, keepdims=True)
    prior = _PRIOR_ROWS / tally(is_event.view(np.int8), 2, copies)
    shares = totals / totals.sum(axis=-2, keepdims=True) + prior * is_seen
    others, events = np.where(is_seen, shares / shares.sum(axis=-2, keepdims=True), 1.0).T
    woe = np.log(events / others)
    return woe.T, ((events - others) * woe).sum(axis=0)
