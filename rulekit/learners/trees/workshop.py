"""Share out counting among threads, and lend each its scratch arrays."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from rulekit.learners.trees.counting import BATCH, Rows
from rulekit.learners.trees.sorting import PARALLEL_CELLS
from rulekit.learners.trees.splits import shares
from rulekit.threads import in_parallel, thread_count

Result = TypeVar("Result")


class Bench(NamedTuple):
    entries: tuple[np.ndarray, ...]  # room for a batch of tallies, or for the largest one
    cells: np.ndarray
    work: np.ndarray


class Workshop:
    """Benches are kept and lent again, because fresh memory is slow to touch."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._spare: list[Bench] = []

    def share_out(
        self, work: Callable[[slice, Bench], Result], costs: np.ndarray, largest_node: int = 1
    ) -> list[Result]:
        """Work through some tasks in order, in parts of about equal cost."""

        def run(part: slice) -> Result:
            bench = self._lend()
            result = work(part, bench)
            self._spare.append(bench)
            return result

        total = int(costs.sum())
        threads = thread_count() if total > PARALLEL_CELLS else 1
        if threads == 1:
            return [run(slice(0, len(costs)))] if total else []
        # Each part needs room for the largest node, so many at once would outweigh the table.
        n_parts = min(2 * threads, max(2, self._rows.codes.size // (5 * largest_node)))
        return in_parallel(run, shares(costs, n_parts))

    def _lend(self) -> Bench:
        try:
            return self._spare.pop()
        except IndexError:
            n_rows = len(self._rows.label)
            room = max(n_rows, BATCH) + 1
            amount = np.empty(room if len(self._rows.target) else 0)
            entries = np.empty(room, np.uint32), np.zeros(room, np.uint16), np.empty(room), amount
            return Bench(
                entries, np.zeros(min(4 * n_rows, BATCH // 2)), np.empty(2 * n_rows + 2, np.uint32)
            )
