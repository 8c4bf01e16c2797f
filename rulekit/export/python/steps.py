"""Named blocks and tables of examples, as the functions and constants that arithmetic calls."""

from collections.abc import Sequence

import numpy as np

from rulekit.export.python.blocks import BlockWriter
from rulekit.export.python.scope import Scope
from rulekit.export.python.spelling import bracketed, literal, tuple_lines
from rulekit.language.block import Block
from rulekit.language.examples import Examples, Method


class StepWriter:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.blocks = BlockWriter(scope)
        self._outcomes: dict[bytes, str] = {}

    def block(self, block: Block, name: str, columns: Sequence[np.ndarray]) -> str:
        """Define a function that returns each column's entry for the outcome; give its name."""
        function = f"_rules_{name}"
        parameters = [self.scope.variables[subject].parameter for subject in block.subjects]
        returns = "float" if len(columns) == 1 else "_Numbers"
        outcomes = [self._outcome(row) for row in np.column_stack(columns)]
        heading = bracketed(f"def {function}(", parameters, f") -> {returns}:")
        self.scope.functions.append("\n".join([*heading, *self.blocks.lines(block, outcomes)]))
        return function

    def examples(self, table: Examples, name: str) -> str:
        """Define the table; give the method that takes a row's values and returns its own."""
        scope, constant = self.scope, f"_EXAMPLES_{name.upper()}"
        scope.helpers |= {"_Examples", str(table.method)}
        if table.method is Method.RADIAL:
            scope.helpers.add("_exp")
        outcomes = map(self._outcome_tuple, table.outcomes(scope.program.output.n_classes))
        lines = [f"{constant} = _Examples("]
        lines += tuple_lines("scales=", [literal(scale) for scale in table.scales], ",", 1)
        lines.append("    rows=(")
        for row, outcome in zip(table.rows(), outcomes):
            lines += tuple_lines("", [*map(literal, row), outcome], ",", 2)
        scope.functions.append("\n".join([*lines, "    ),", ")"]))
        return f"{constant}.{table.method}"

    def _outcome(self, row: np.ndarray) -> str:
        return literal(float(row[0])) if len(row) == 1 else self._outcome_tuple(row)

    def _outcome_tuple(self, row: np.ndarray) -> str:
        key = row.tobytes()
        if key not in self._outcomes:
            self._outcomes[key] = self.scope.tuple_of([literal(x) for x in row.tolist()])
        return self._outcomes[key]
