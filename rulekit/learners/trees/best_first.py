"""Keep to a number of leaves by taking the splits of highest gain first."""

import heapq

import numpy as np

from rulekit.learners.trees.splits import Splits


class LeafBudget:
    """Follows a level-by-level growth of binary splits, and says what best-first growth would do.

    A deeper split can only push others back in the queue, so what is out of reach stays so.
    """

    def __init__(self, max_leaves: int, n_roots: int) -> None:
        self._max_splits = max_leaves - 1
        self._gain: list[float] = []
        self._under: list[list[int]] = [[] for _ in range(n_roots)]  # each root's split, if any
        self._n_roots = n_roots
        # For each node of the level, its parent split's place in `_under`.
        self._parent = np.arange(n_roots)
        self.kept = np.zeros(0, np.bool_)  # per split so far
        self.in_reach = np.ones(n_roots, np.bool_)  # per node of the level

    def offer(self, splits: Splits, weights: np.ndarray) -> None:
        """Take note of one level's splits, given the weights of its nodes."""
        numbers = np.arange(len(splits.node)) + len(self._gain)
        # Single precision makes gains tie that differ only by the order of their sums.
        fraction, exponent = np.frexp(splits.gain * weights[splits.node])
        self._gain += np.ldexp(fraction.astype(np.float32).astype(float), exponent).tolist()
        for parent, split in zip(self._parent[splits.node].tolist(), numbers.tolist()):
            self._under[parent].append(split)
            self._under.append([])
        self.kept = np.zeros(len(self._gain), np.bool_)
        has_room = self.kept.copy()
        for root in range(self._n_roots):
            taken = self._best_first(root)
            self.kept[taken] = True
            has_room[taken[: self._max_splits - 1]] = True
        self._parent = (numbers + self._n_roots).repeat(splits.n_branches)
        self.in_reach = has_room[numbers].repeat(splits.n_branches)

    def _best_first(self, root: int) -> list[int]:
        taken: list[int] = []
        queue = [(0.0, split) for split in self._under[root]]
        while queue and len(taken) < self._max_splits:
            taken.append(heapq.heappop(queue)[1])
            for split in self._under[self._n_roots + taken[-1]]:
                heapq.heappush(queue, (-self._gain[split], split))
        return taken
