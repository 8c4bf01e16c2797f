"""Score a table by whichever way costs least: with numpy, or compiled. One row is interpreted."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from rulekit.language.block import Block
from rulekit.language.program import Input, Program
from rulekit.passes.blocks import SHORT_LIST
from rulekit.passes.circuit import Circuit
from rulekit.runtime import effort
from rulekit.runtime.reference import Row
from rulekit.runtime.rows import RowInterpreter
from rulekit.runtime.vectorised import CircuitScorer, Rows, Scores
from rulekit.table.columns import Table, column_of

__all__ = ["Scorer", "Scores"]

_ONE_ROW_AS_A_TABLE = 1e-4  # seconds
_EXPECTED_CALLS = 20  # of a scorer that is called a second time


class Scorer:
    """Keep one for a program: it prepares itself once. A table needs only the inputs in use."""

    _spent_by_all = 0.0  # so that many short-lived scorers, as in folds, pay for loading together

    def __init__(self, program: Program, circuit: Circuit | None = None) -> None:
        """`circuit` is the program's, if it has been lowered with more nodes than its own."""
        self.program, self._circuit = program, circuit
        self._compiled: CircuitScorer | None = None
        self._spent = 0.0

    @cached_property
    def interpreter(self) -> RowInterpreter:
        return RowInterpreter(self.program)

    def predict_one(self, row: Row) -> Any:
        """The index of a class, or a regressor's number, or None if there is no answer."""
        if self._costs.indexed_row < _ONE_ROW_AS_A_TABLE:
            return self.interpreter.prediction(row)
        prediction = self.score(_as_table(self.program.used_inputs, row)).predictions[0].item()
        has_answer = prediction >= 0 if self.program.output.classes else prediction == prediction
        return prediction if has_answer else None

    def row_values(
        self, inputs: Sequence[Input], names: Sequence[str]
    ) -> Callable[[dict[str, Any]], dict[str, Any]]:
        """A function from a row of these inputs to its named values, as users get them."""
        if self._costs.indexed_row < _ONE_ROW_AS_A_TABLE:
            return RowInterpreter(self.program, names).values

        def as_a_table(row: Row) -> dict[str, Any]:
            found = self.emitted(_as_table(inputs, row), names)[0].tolist()
            return dict(zip(names, map(self.program.natural, names, found)))

        return as_a_table

    def score_with(
        self, table: Table, names: Sequence[str], *, proba: bool = False, rule: bool = False
    ) -> tuple[Scores, np.ndarray]:
        """`score` and `emitted`, in one pass."""
        return self._runner(table).score_with(table, proba, rule, self._nodes_of(names))

    def score(self, table: Rows, *, proba: bool = False, rule: bool = False) -> Scores:
        return self._runner(table).score(table, proba, rule)

    def probabilities(self, table: Rows) -> np.ndarray:
        return self.numbers(table, self._vectorised.circuit.answer.probabilities)

    def values(self, table: Table, names: Sequence[str]) -> list[np.ndarray]:
        """Each named step's value: (rows, 1) for a number, (rows, classes) for scores."""
        nodes = [self._vectorised.circuit.named[name] for name in names]
        numbers, _ = self._runner(table).run(table, tuple(chain(*nodes)), ())
        return np.split(numbers, np.cumsum([len(own) for own in nodes]), axis=1)[:-1]

    def emitted(self, table: Table, names: Sequence[str]) -> np.ndarray:
        """Named values, (rows, names), with text as its index. The table has `inputs_for` them."""
        return self.numbers(table, self._nodes_of(names))

    def _nodes_of(self, names: Sequence[str]) -> tuple[int, ...]:
        circuit, label = self._vectorised.circuit, self.program.label_name
        prediction = circuit.answer.prediction
        return tuple(prediction if name == label else circuit.named[name][0] for name in names)

    def text_codes(self, table: Table, name: str) -> np.ndarray:
        """Each row's index into the words of a named text, or -1."""
        return np.nan_to_num(self.emitted(table, [name])[:, 0], nan=-1).astype(np.int64)

    def numbers(self, table: Rows, nodes: Sequence[int]) -> np.ndarray:
        """Nodes of the circuit, (rows, nodes). A row with no answer has NaN in all of them."""
        runner = self._runner(table)
        abstains = runner.circuit.answer.abstains
        numbers, flags = runner.run(table, tuple(nodes), () if abstains is None else (abstains,))
        if abstains is not None:
            numbers[flags[0] > 0] = np.nan
        return numbers

    def outcomes(self, table: Table, block: Block) -> np.ndarray:
        """The index of the outcome that fires in a named block, for each row."""
        # The costs are the whole program's, and would overstate those of one short list.
        is_short = block.is_flat and block.n_outcomes <= SHORT_LIST
        runner = self._vectorised if is_short else self._runner(table)
        match = runner.circuit.matches[block.name or ""]
        return runner.run(table, (), (match,))[1][0]

    @cached_property
    def _costs(self) -> effort.Costs:
        return effort.costs_of(self.program)

    @cached_property
    def _vectorised(self) -> CircuitScorer:
        return CircuitScorer(self.program, self._circuit)

    def _runner(self, table: Rows) -> CircuitScorer:
        """The compiled interpreter, once doing without it would cost more than starting it."""
        if self._compiled is None:
            cost = self._costs.vectorised(table.n_rows) * (_EXPECTED_CALLS if self._spent else 1)
            self._spent += cost
            Scorer._spent_by_all += cost
            starting = self._costs.starting_compiled
            if self._spent > starting and self._spent_by_all > starting + effort.LOADING_COMPILED:
                from rulekit.runtime.compiled.scorer import CompiledScorer

                self._compiled = CompiledScorer(self.program, self._vectorised.circuit)
        return self._compiled or self._vectorised


def _as_table(inputs: Sequence[Input], row: Row) -> Table:
    return Table(tuple(column_of(item.name, item.kind, [row[item.name]]) for item in inputs), 1)
