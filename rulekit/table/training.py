"""A table with its answers: what a learner is given, and what a program is judged on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.program import Input, Output, Program, rarer
from rulekit.table.columns import Column, Table, declare, tally
from rulekit.table.frames import Remote
from rulekit.table.labels import class_named
from rulekit.threads import in_parallel

_MANY_ROWS = 50_000


@dataclass(frozen=True)
class Goal:
    """What the user asks of a model, beside fitting the rows."""

    threshold: float | None = None  # flag a row whose probability is at least this,
    flag: float | None = None  # or flag at most this share of the rows
    monotone: Mapping[str, bool] = field(default_factory=dict)  # whether risk rises with an input
    event_rate: float | None = None  # what the risks are to average
    odds: float = 1.0  # what that will multiply the event's odds by, when retraining
    start: Program | None = None  # stay close to this model,
    max_moved: float | None = None  # changing the label of at most this share of the rows
    # All the rows as the file will count them, if the learner gets fewer, or other weights.
    whole: "Training | None" = None


@dataclass(frozen=True, eq=False)
class Training:
    table: Table  # the inputs only
    output: Output
    target: np.ndarray  # int32 indices into the classes, or float64 for a regressor
    weights: np.ndarray | None = None  # what each row counts for in any share; none is negative
    # Fixes `inputs`. Members of an ensemble share one file, so they must share its defaults.
    declared: tuple[Input, ...] | None = None
    unlabelled: Table | None = None  # more rows, with the same columns and levels
    remote: Remote | None = None  # all the rows, if an engine holds them
    goal: Goal = field(default_factory=Goal)
    beside: Table | None = None  # columns that are not inputs, such as a group or a time
    # The columns that could say nothing of new rows, each with the reason.
    left_out: tuple[tuple[Column, str], ...] = ()
    n_left_out: int = 0  # the rows of the source that had no answer
    copies: np.ndarray | None = None  # the observed rows behind each weight, if they differ
    # Under --weight: what one row of evidence weighs in each class. The least is 1.
    class_factors: tuple[float, ...] = ()
    weight_column: str | None = None

    @property
    def is_weighted(self) -> bool:
        """Whether the weights are those of a sample, and not counts of observed rows."""
        return bool(self.class_factors)

    @property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self.target)) if self.weights is None else self.weights

    @property
    def row_counts(self) -> np.ndarray:
        """How many observed rows each one stands for."""
        return self.row_weights if self.copies is None else self.copies

    @property
    def n_observed(self) -> int:
        return self.table.n_rows if self.weights is None else round(self.row_counts.sum())

    @property
    def strata(self) -> np.ndarray:
        """Each row's class. A regressor's rows are all of one."""
        return self.target if self.output.classes else np.zeros(len(self.target), np.intp)

    @property
    def observed(self) -> Self:
        """The real rows, without their sampling weights."""
        return replace(self, weights=self.row_counts, copies=None, class_factors=(), remote=None)

    @property
    def evidence(self) -> Self:
        """The rows with each class weighing as many real rows as it is worth."""
        if not self.is_weighted:
            return self
        weights = self.row_weights / np.array(self.class_factors)[self.strata]
        return replace(self.with_event(), weights=weights, class_factors=())

    @cached_property
    def class_totals(self) -> np.ndarray:
        """The weight of each class."""
        return tally(self.target, self.output.n_classes, self.weights).astype(np.float64)

    @property
    def event(self) -> int | None:
        """Of two classes, the one whose risk is ranked: as declared, the usual, or the rarer."""
        if self.output.event is None and self.output.n_classes == 2:
            usual = self.output.usual_event
            return rarer(self.class_totals) if usual is None else usual
        return self.output.event

    def with_event(self, positive: object = None) -> Self:
        """Settle the event, so that every fold has the same. `positive` is a class or its text."""
        classes, event = self.output.classes or (), self.event
        if positive is not None:
            if len(classes) != 2:
                found = f"{len(classes):,}" if classes else "none, as it is a number"
                raise SettingError(
                    f"an event (from --positive, a policy or an old model) needs two classes, "
                    f"and the target has {found}"
                )
            event = class_named(positive, classes)
        return replace(self, output=replace(self.output, event=event))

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
        weights, copies = (x if x is None else x[rows] for x in (self.weights, self.copies))
        table, target = self.table.take(rows), self.target[rows]
        part = replace(self, table=table, target=target, weights=weights, copies=copies)
        return replace(part, remote=None, beside=self.beside and self.beside.take(rows))
