"""A program's answers from the compiled interpreter."""

from collections.abc import Sequence

import numpy as np

from rulekit.language.block import Block
from rulekit.language.program import Predict, Program
from rulekit.passes.circuit import Do
from rulekit.passes.lowering import lower_with_answers
from rulekit.runtime.compiled.plan import Plan
from rulekit.runtime.effort import rows_worth_nesting
from rulekit.runtime.scores import Scores
from rulekit.table.columns import Matrix, Table


class CompiledScorer:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.circuit, self._prediction, self._probabilities = lower_with_answers(program)
        self._rows_seen = 0
        self._lists = sorted(map(rows_worth_nesting, program.blocks), reverse=True)
        self._plans: dict[tuple[object, ...], Plan] = {}

    def score(self, table: Table | Matrix, proba: bool, rule: bool) -> Scores:
        last, circuit = self.program.result, self.circuit
        if isinstance(last, Predict):
            return self._combined(last, table, proba, rule)
        shares = self._probabilities if proba else ()
        fired = circuit.result if rule else ()
        if self.program.output.classes:
            wanted = shares, (self._prediction, *fired)
            numbers, indices = self._run(table, *wanted, by_label=not (proba or rule))
            return Scores(indices[0], numbers if proba else None, indices[-1] if rule else None)
        numbers, indices = self._run(table, (self._prediction,), fired, by_label=not rule)
        return Scores(numbers[:, 0], None, indices[0] if rule else None)

    def values(self, table: Table | Matrix, names: Sequence[str]) -> list[np.ndarray]:
        nodes = [self.circuit.named[name] for name in names]
        numbers, _ = self._run(table, tuple(node for own in nodes for node in own), ())
        return np.split(numbers, np.cumsum([len(own) for own in nodes]), axis=1)[:-1]

    def outcomes(self, table: Table | Matrix, block: Block) -> np.ndarray:
        nodes = enumerate(self.circuit.nodes)
        match = next(p for p, node in nodes if node.do is Do.MATCH and node.detail is block)
        return self._run(table, (), (match,))[1][0]

    def _combined(self, line: Predict, table: Table | Matrix, proba: bool, rule: bool) -> Scores:
        n_classes = self.program.output.n_classes
        if n_classes:
            shares = self._probabilities if proba else ()
            numbers, (predictions,) = self._run(table, shares, (self._prediction,))
            fell_back = predictions < 0
        else:
            predictions = self._run(table, (self._prediction,), ())[0][:, 0]
            fell_back = np.isnan(predictions)
        predictions[fell_back] = line.fallback
        outcomes = fell_back.astype(np.int64) if rule else None
        if not (proba and n_classes):
            return Scores(predictions, None, outcomes)
        if not self._probabilities:
            numbers = np.full((table.n_rows, n_classes), np.nan)
        if np.count_nonzero(fell_back) or np.count_nonzero(np.isnan(numbers)):
            certain = fell_back | np.isnan(numbers).any(axis=1)
            numbers[certain] = predictions[certain, None] == np.arange(n_classes)
        return Scores(predictions, numbers, outcomes)

    def _run(
        self,
        table: Table | Matrix,
        numbers: tuple[int, ...],
        indices: tuple[int, ...],
        by_label: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """`by_label` says that any outcome of the last block with the right value will do."""
        self._rows_seen += table.n_rows
        while self._lists and self._lists[-1] <= self._rows_seen:
            self._lists.pop()
            self._plans.clear()
        key = numbers, indices, by_label
        if (plan := self._plans.get(key)) is None:

            def rewrite(block: Block) -> tuple[Block, np.ndarray | None]:
                if rows_worth_nesting(block) > self._rows_seen:
                    return block, None
                from rulekit.passes.nest import nest

                loosely = by_label and block is self.program.result
                return nest(self.program, block, "label" if loosely else "rule")

            plan = self._plans[key] = Plan(self.program, self.circuit, numbers, indices, rewrite)
        return plan.run(table)
