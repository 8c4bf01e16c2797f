"""Draw the columns that each node may try.

A node's draw depends only on its tree's seed and its path, not on what else is being grown.
"""

import numpy as np

from rulekit.kernels import kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def child_seeds(seeds: np.ndarray, first_child: np.ndarray) -> np.ndarray:
    n_branches = np.diff(first_child)
    branch = np.arange(first_child[-1]) - first_child[:-1].repeat(n_branches)
    mixed = (seeds.repeat(n_branches) + branch.astype(np.uint64) + np.uint64(1)) * _GOLDEN
    return mixed ^ (mixed >> np.uint64(29))


def draw_columns(columns: np.ndarray, n_drawn: int, seeds: np.ndarray) -> np.ndarray:
    """For each seed, a row of distinct columns in random order."""
    drawn = np.empty((len(seeds), n_drawn), np.int32)
    _draw(columns.copy(), seeds, drawn, np.empty(n_drawn, np.int64))
    return drawn


@kernel
def _draw(pool: np.ndarray, seeds: np.ndarray, drawn: np.ndarray, swaps: np.ndarray) -> None:
    for node in range(len(seeds)):
        state = seeds[node]
        for i in range(len(swaps)):
            # SplitMix64, by Steele, Lea and Flood
            state += _GOLDEN
            bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            j = swaps[i] = i + (np.int64(bits >> np.uint64(33)) * (len(pool) - i) >> 31)
            pool[i], pool[j] = pool[j], pool[i]
            drawn[node, i] = pool[i]
        for i in range(len(swaps) - 1, -1, -1):
            pool[i], pool[swaps[i]] = pool[swaps[i]], pool[i]
