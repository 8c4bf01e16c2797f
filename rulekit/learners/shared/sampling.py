"""The sample of a table on which a list or a card is searched."""

from dataclasses import replace

import numpy as np

from rulekit.learners.trees.sorting import filled
from rulekit.progress import log
from rulekit.table.training import Training

_SEARCHED_ROWS = 100_000
_CELLS = 30_000_000  # rows times columns and classes, which bounds a search's memory
_FEWEST_ROWS = 1000  # however wide the table is
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio


def affordable_rows(training: Training) -> int:
    width = len(training.table.columns) + 2 * training.output.n_classes
    return max(_FEWEST_ROWS, min(_SEARCHED_ROWS, _CELLS // width))


def search_sample(training: Training, random: np.random.Generator) -> Training:
    """The rows that have weight, or as many as are affordable, with each default in its gaps.

    The sample's weights add up to the number of rows in the whole table.
    """
    weights, copies = training.row_weights, training.row_counts
    rows, n_rows, size = np.flatnonzero(weights), copies.sum(), affordable_rows(training)
    copies, weights = copies[rows], weights[rows]
    expected = whole = copies
    if n_rows > size:
        # Small classes are favoured, and the weights make up for that.
        labels = training.target[rows]
        chances = weights / np.sqrt(np.bincount(labels, weights)[labels])
        expected = np.minimum(copies, chances * (size / chances.sum()))
        copies = np.floor(expected + random.random(len(rows)))
        log.info(f"searching on {copies.sum():,.0f} rows; the cuts and counts come from all rows")
    drawn = np.repeat(np.arange(len(rows)), copies.astype(np.int64))
    sample = training.take(rows[drawn])
    columns = tuple(map(filled, sample.table.columns, training.inputs))
    each = weights[drawn] / expected[drawn] / weights.max()
    each *= n_rows / each.sum()
    table = replace(sample.table, columns=columns)
    sample = replace(sample, table=table, weights=each, copies=(whole / expected)[drawn])
    return sample.take(_by_content(sample))


def _by_content(sample: Training) -> np.ndarray:
    """An order of the rows that does not depend on the one in which they came."""
    keys = sample.target.astype(np.uint64)
    for column in sample.table.columns:
        keys = (keys + column.values.astype(np.float64).view(np.uint64)) * _MIXER
        keys ^= keys >> np.uint64(32)
    return np.argsort(keys, kind="stable")
