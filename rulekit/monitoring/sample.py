"""A random sample of a stream of rows, which stays small however long the stream is."""

from collections.abc import Sequence

import numpy as np

from rulekit.language.program import Input
from rulekit.language.values import Kind
from rulekit.table.columns import Column, Matrix, Table, column_of


class Sample:
    """A seeded random sample of about `size` of the rows that are added, batch by batch."""

    def __init__(self, inputs: Sequence[Input], size: int) -> None:
        self.inputs, self.size = inputs, size
        self.n_rows = self.n_seen = 0
        # Text is held as objects, with None for missing, and all else as stored numbers.
        self.cells = {item.name: np.empty(0) for item in inputs}
        self.weights = np.zeros((2, 0))  # if rows come with them: what `row_weights` gives
        self._random = np.random.default_rng(0)

    def add(self, table: Table | Matrix, weights: np.ndarray | None = None) -> None:
        before = min(self.size / max(self.n_seen, 1), 1)
        self.n_seen += table.n_rows
        share = min(self.size / max(self.n_seen, 1), 1)
        kept = np.flatnonzero(self._random.random(self.n_rows) < share / before)
        new = self._random.choice(table.n_rows, round(share * table.n_rows), replace=False)
        for name, cells in self.cells.items():
            self.cells[name] = np.concatenate([cells[kept], _cells(table.by_name[name], new)])
        if weights is not None:
            self.weights = np.hstack([self.weights[:, kept], weights[:, new]])
        self.n_rows = len(kept) + len(new)

    def keep(self, rows: np.ndarray) -> None:
        self.cells = {name: cells[rows] for name, cells in self.cells.items()}
        self.n_rows, self.weights = len(rows), np.zeros((2, 0))

    def table(self, replaced: dict[str, np.ndarray] | None = None) -> Table:
        cells = self.cells | (replaced or {})
        columns = (column_of(item.name, item.kind, cells[item.name]) for item in self.inputs)
        return Table(tuple(columns), self.n_rows)


def _cells(column: Column, rows: np.ndarray) -> np.ndarray:
    if column.levels is None:
        return column.values[rows]
    dtype = object if column.kind is Kind.TEXT else np.float64
    return np.array([*column.levels, None], dtype)[column.values[rows]]
