"""Grow many trees from one sorting of the table."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from rulekit.language.block import Block
from rulekit.learners.trees.learner import TreeSettings, build_tree
from rulekit.learners.trees.sorting import sorting_of
from rulekit.progress import progress
from rulekit.table.training import Training
from rulekit.threads import in_parallel, thread_count

# Small trees grow side by side, up to this many rows and cells in all, to share the work in Python.
_BATCH_ROWS, _BATCH_CELLS = 1_200_000, 18_000_000


class Grown(NamedTuple):
    block: Block
    leaf: np.ndarray | None  # the outcome of every training row, whatever its weight


def grow_trees(
    training: Training,
    settings: TreeSettings,
    seeds: Sequence[int],
    weights_of: Callable[[int], np.ndarray],
    *,
    max_features: int | None = None,
    leaves: bool = False,
) -> list[Grown]:
    """One tree for each seed, with the row weights that `weights_of` gives for its index.

    Those replace the training's own weights. Each node tries `max_features` random columns.
    """
    from rulekit.learners.trees.emitting import to_blocks
    from rulekit.learners.trees.memory import RowCounter

    n_rows, n_columns = training.table.n_rows, max(len(training.inputs), 1)
    n_drawn = max_features or n_columns
    draw = partial(RowCounter.draw, n_drawn=n_drawn) if n_drawn < n_columns else None
    sorting_of(training)  # on every thread, before each batch takes one

    def grow_batch(batch: np.ndarray) -> list[Grown]:
        weights = np.array([weights_of(index) for index in batch.tolist()], np.float64)
        counter = RowCounter(training, weights, n_drawn / n_columns)
        tree = build_tree(counter, settings, [seeds[index] for index in batch], draw)
        blocks, ends = zip(*to_blocks(tree))
        advance(len(batch))
        if not leaves:
            return [Grown(block, None) for block in blocks]
        outcome = np.empty(len(tree.split), np.int32)
        for nodes in ends:
            outcome[nodes] = np.arange(len(nodes))
        return list(map(Grown, blocks, outcome[counter.leaves(tree)]))

    size = min(_BATCH_ROWS // n_rows, _BATCH_CELLS // (n_rows * n_columns))
    size = 1 if settings.grows_alone else max(size, 1)
    threads = thread_count()
    n_batches = min(threads * math.ceil(len(seeds) / size / threads), len(seeds))
    batches = np.array_split(np.arange(len(seeds)), n_batches)
    with progress("Growing the trees", len(seeds)) as advance:
        return [grown for batch in in_parallel(grow_batch, batches) for grown in batch]
