"""Choose the rows on which to search."""

from dataclasses import replace

import numpy as np

from rulekit.learners.rules.judging import Judge
from rulekit.learners.trees.sorting import filled
from rulekit.progress import log
from rulekit.table.training import Training

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio


def sample_of(judge: Judge, size: int, random: np.random.Generator) -> Training:
    """All the rows that count, or about `size` of them, with each default in its gaps."""
    rows = np.flatnonzero(judge.weights)
    copies, weights = judge.copies[rows], judge.weights[rows]
    if copies.sum() > size:
        # Small classes are favoured, and the weights make up for that.
        labels = judge.labels[rows]
        appeal = weights / np.sqrt(np.bincount(labels, weights)[labels])
        expected = np.minimum(copies, appeal * (size / appeal.sum()))
        copies = np.floor(expected + random.random(len(rows)))
        log.info(f"searching on {copies.sum():,.0f} rows; the cuts and counts come from all rows")
    else:
        expected = copies
    drawn = np.repeat(np.arange(len(rows)), copies.astype(np.int64))
    sample = judge.training.take(rows[drawn])
    columns = tuple(map(filled, sample.table.columns, judge.training.inputs))
    each = weights[drawn] / expected[drawn]
    sample = replace(
        sample, table=replace(sample.table, columns=columns), weights=each / each.max()
    )
    return sample.take(_by_content(sample))


def _by_content(sample: Training) -> np.ndarray:
    """An order of the rows that does not depend on the one in which they came."""
    keys = sample.target.astype(np.uint64)
    for column in sample.table.columns:
        keys = (keys + column.values.astype(np.float64).view(np.uint64)) * _MIXER
        keys ^= keys >> np.uint64(32)
    return np.argsort(keys, kind="stable")
