"""Score a table."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rulekit.language.program import Program
from rulekit.runtime.reference import Answer, Interpreter
from rulekit.table.columns import Table


class Scores(NamedTuple):
    predictions: np.ndarray  # int32 indices of classes, or a regressor's float64 numbers
    probabilities: np.ndarray | None  # (rows, classes)
    outcomes: np.ndarray | None  # int32 indices into `program.result.outcome_names`


class Scorer:
    """Keep one for a program: it prepares itself once. A table needs only the inputs in use."""

    def __init__(self, program: Program) -> None:
        self.program = program

    @cached_property
    def interpreter(self) -> Interpreter:
        return Interpreter(self.program)

    def score(self, table: Table, *, proba: bool = False, rule: bool = False) -> Scores:
        answers = interpret(self.interpreter, table)
        n_classes = self.program.output.n_classes
        shares = np.array([a.probabilities for a in answers]).reshape(len(answers), n_classes)
        return Scores(
            np.array([a.prediction for a in answers], np.int32 if n_classes else np.float64),
            shares if proba else None,
            np.array([a.outcome for a in answers], np.int32) if rule else None,
        )

    def values(self, table: Table, names: Sequence[str]) -> list[np.ndarray]:
        """Each named step's value: (rows, 1) for a number, (rows, classes) for scores."""
        answers = interpret(Interpreter(self.program, names), table)
        found = [np.array([a.values[name] for a in answers], np.float64) for name in names]
        return [values.reshape(table.n_rows, -1) for values in found]

    def outcomes(self, table: Table, block: str) -> np.ndarray:
        """The index of the outcome that fires in a named block, for each row."""
        interpreter = Interpreter(self.program, [block])
        found = next(b for b in self.program.blocks if b.name == block)
        answers = interpret(interpreter, table)
        return np.array([interpreter.first_match(found, a.values)[1] for a in answers], np.int32)


def interpret(interpreter: Interpreter, table: Table) -> list[Answer]:
    names = [column.name for column in table.columns]
    rows = zip(*(column.stored() for column in table.columns)) if names else [()] * table.n_rows
    return [interpreter.run(dict(zip(names, row))) for row in rows]
