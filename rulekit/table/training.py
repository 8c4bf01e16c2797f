"""A table with its answers: what a learner is given, and what a program is judged on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from rulekit.language.program import Input, Output
from rulekit.table.columns import Table
from rulekit.table.declaring import declare
from rulekit.table.wanted import Remote
from rulekit.threads import in_parallel

_MANY_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Training:
    table: Table  # the inputs only
    output: Output
    target: np.ndarray  # int32 indices into the classes, or float64 for a regressor
    weights: np.ndarray | None = None  # float64, none negative
    # Fixes `inputs`. Members of an ensemble share one file, so they must share its defaults.
    declared: tuple[Input, ...] | None = None
    unlabelled: Table | None = None  # more rows, with the same columns and levels
    remote: Remote | None = None  # all the rows, if an engine holds them

    @property
    def is_sample(self) -> bool:
        """Whether the engine holds more rows than these."""
        return self.remote is not None and self.remote.n_rows > self.table.n_rows

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        """How a program learned from these rows declares each column, in the table's order.

        A learner must treat a missing value as the default, where there is one.
        """
        run = in_parallel if self.table.n_rows > _MANY_ROWS else map
        return self.declared or tuple(run(declare, self.table.columns))

    def take(self, rows: np.ndarray) -> Self:
        """Some of the rows, by their indices. The classes stay as they are."""
        weights = None if self.weights is None else self.weights[rows]
        table, target = self.table.take(rows), self.target[rows]
        return replace(self, table=table, target=target, weights=weights, remote=None)
