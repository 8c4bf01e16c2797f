"""Score a table, by the reference interpreter or the compiled one, whichever costs less."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rulekit.language.program import Input, Program
from rulekit.language.values import Value
from rulekit.runtime import effort
from rulekit.runtime.reference import Answer, Interpreter, Row
from rulekit.runtime.scores import Scores
from rulekit.table.columns import Column, Matrix, Table

if TYPE_CHECKING:
    from rulekit.runtime.compiled.scorer import CompiledScorer

__all__ = ["Scorer", "Scores", "interpret", "reference_scores"]

_ONE_ROW_AS_A_TABLE = 1e-4  # seconds


class Scorer:
    """Keep one for a program: it prepares itself once. A table needs only the inputs in use."""

    _spent_by_all = 0.0  # so that many short-lived scorers, as in folds, pay for loading together

    def __init__(self, program: Program) -> None:
        self.program = program
        self._compiled: CompiledScorer | None = None
        self._row_cost = effort.interpreting_a_row(program)
        self._call_cost = effort.compiled_call(program)
        self._spent = 0.0

    @cached_property
    def interpreter(self) -> Interpreter:
        return Interpreter(self.program)

    def predict_one(self, row: Row) -> Any:
        """The index of a class, or a regressor's number."""
        if self._row_cost < _ONE_ROW_AS_A_TABLE:
            return self.interpreter.prediction(row)
        columns = (_one_cell(item, row[item.name]) for item in self.program.used_inputs)
        return self.score(Table(tuple(columns), 1)).predictions[0].item()

    def score(self, table: Table | Matrix, *, proba: bool = False, rule: bool = False) -> Scores:
        if compiled := self._compiled_for(table):
            return compiled.score(table, proba, rule)
        predictions, probabilities, outcomes = reference_scores(self.interpreter, table)
        return Scores(predictions, probabilities if proba else None, outcomes if rule else None)

    def values(self, table: Table, names: Sequence[str]) -> list[np.ndarray]:
        """Each named step's value: (rows, 1) for a number, (rows, classes) for scores."""
        if compiled := self._compiled_for(table):
            return compiled.values(table, names)
        answers = interpret(Interpreter(self.program, names), table)
        found = [np.array([a.values[name] for a in answers], np.float64) for name in names]
        return [values if values.ndim == 2 else values[:, None] for values in found]

    def outcomes(self, table: Table, name: str) -> np.ndarray:
        """The index of the outcome that fires in a named block, for each row."""
        block = next(block for block in self.program.blocks if block.name == name)
        if compiled := self._compiled_for(table):
            return compiled.outcomes(table, block)
        interpreter = Interpreter(self.program, [name])
        answers = interpret(interpreter, table)
        return np.array([interpreter.first_match(block, a.values)[1] for a in answers], np.int64)

    def _compiled_for(self, table: Table | Matrix) -> "CompiledScorer | None":
        """Switch once interpreting has cost as much as getting the compiled interpreter ready."""
        cost = table.n_rows * self._row_cost
        if cost <= self._call_cost:
            return None
        if self._compiled is None:
            self._spent += cost
            Scorer._spent_by_all += cost
            starting = effort.starting_compiled(self.program)
            if self._spent > starting and self._spent_by_all > starting + effort.loading_compiled():
                from rulekit.runtime.compiled.scorer import CompiledScorer

                self._compiled = CompiledScorer(self.program)
        return self._compiled


def interpret(interpreter: Interpreter, table: Table | Matrix) -> list[Answer]:
    names = table.by_name
    rows = zip(*(column.stored() for column in names.values())) if names else [()] * table.n_rows
    return [interpreter.run(dict(zip(names, row))) for row in rows]


def reference_scores(interpreter: Interpreter, table: Table | Matrix) -> Scores:
    answers, n_classes = interpret(interpreter, table), interpreter.program.output.n_classes
    shares = np.array([answer.probabilities for answer in answers])
    return Scores(
        np.array([answer.prediction for answer in answers], np.int64 if n_classes else np.float64),
        shares.reshape(len(answers), n_classes) if n_classes else None,
        np.array([answer.outcome for answer in answers], np.int64),
    )


def _one_cell(item: Input, value: Value | None) -> Column:
    codes = np.array([-1 if value is None else 0], np.int32)
    return Column(item.name, item.kind, codes, () if value is None else (value,))
