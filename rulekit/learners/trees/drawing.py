"""Draw the columns that each node may try.

A node's draw depends only on its tree's seed and its path, not on what else is being grown.
"""

import numpy as np

from rulekit.kernels import lean_kernel
from rulekit.learners.trees.counting import Level, Rows
from rulekit.learners.trees.splits import NO_COLUMN

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def child_seeds(seeds: np.ndarray, first_child: np.ndarray) -> np.ndarray:
    n_branches = np.diff(first_child)
    branch = np.arange(first_child[-1]) - first_child[:-1].repeat(n_branches)
    mixed = (seeds.repeat(n_branches) + branch.astype(np.uint64) + np.uint64(1)) * _GOLDEN
    return mixed ^ (mixed >> np.uint64(29))


def draw_columns(
    rows: Rows, level: Level, nodes: np.ndarray, seeds: np.ndarray, pool: np.ndarray, n_drawn: int
) -> np.ndarray:
    """For each node, distinct columns in random order, with NO_COLUMN for one that is constant.

    If all that a node draws are constant in it, it draws on until one is not.
    """
    drawn = np.full((len(nodes), n_drawn), NO_COLUMN, np.int32)
    _draw(rows.codes, level, nodes, seeds, pool.copy(), drawn, np.empty(len(pool), np.int64))
    return drawn


@lean_kernel
def _draw(
    codes: np.ndarray,
    level: Level,
    nodes: np.ndarray,
    seeds: np.ndarray,
    pool: np.ndarray,
    drawn: np.ndarray,
    swaps: np.ndarray,
) -> None:
    members = level.lists[0]
    for place in range(len(nodes)):
        start, stop = level.start[nodes[place]], level.stop[nodes[place]]
        state, i, n_found = seeds[place], 0, 0
        while i < len(pool) and (i < drawn.shape[1] or not n_found):
            # SplitMix64, by Steele, Lea and Flood
            state += _GOLDEN
            bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            j = swaps[i] = i + (np.int64(bits >> np.uint64(33)) * (len(pool) - i) >> 31)
            pool[i], pool[j] = pool[j], pool[i]
            column = np.uint32(pool[i])
            first = codes[column, members[start]]
            for at in range(start, stop):
                if codes[column, members[at]] != first:
                    drawn[place, n_found] = column
                    n_found += 1
                    break
            i += 1
        for undone in range(i - 1, -1, -1):
            pool[undone], pool[swaps[undone]] = pool[swaps[undone]], pool[undone]
