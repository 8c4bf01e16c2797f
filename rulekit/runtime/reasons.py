"""The largest contributions to each row's prediction, such as a lender's reason codes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulekit.errors import SettingError
from rulekit.language.program import Predict, Program
from rulekit.passes.terms import terms_of
from rulekit.runtime.scoring import Scorer
from rulekit.table.columns import Table

_CELLS_AT_ONCE = 4_000_000


class Reason(NamedTuple):
    name: str  # an input, or the step that adds the term
    contribution: float

    def __str__(self) -> str:
        return f"{self.name} {self.contribution:+.3g}"


class Reasons:
    """Keep one for a program: it prepares itself once.

    A term's contribution is what it adds to the predicted class, less what it adds to the
    strongest other class, and only those that favour the prediction are reasons. In a regressor
    it is the term itself, and the largest are those farthest from zero.
    """

    def __init__(self, program: Program) -> None:
        if not isinstance(program.result, Predict):
            raise SettingError(
                "reasons are the terms of a sum or a vote, and this model ends in one block of "
                "rules; `explain` gives the rule that fires"
            )
        self.terms = terms_of(program, program.result)
        self.scorer = Scorer(self.terms.program)
        self.n_classes = program.output.n_classes

    def of(self, table: Table, top: int = 3) -> list[list[Reason]]:
        """For each row its `top` reasons, largest first. A row that falls to `else` has none."""
        if top < 1:
            raise SettingError(f"the number of reasons cannot be {top}; it takes 1 or more")
        names = list(self.terms.steps)
        size = max(1, _CELLS_AT_ONCE // ((len(names) + 1) * (self.n_classes + 1)))
        found: list[list[Reason]] = []
        for start in range(0, table.n_rows, size):
            amounts = self._contributions(table.take(slice(start, start + size)))
            found += _largest(names, amounts, amounts if self.n_classes else np.abs(amounts), top)
        return found

    def _contributions(self, table: Table) -> np.ndarray:
        total, *terms = self.scorer.values(table, [self.terms.total, *self.terms.steps.values()])
        amounts = np.zeros((table.n_rows, len(terms)))
        rows, order = np.arange(table.n_rows), np.argsort(-total, axis=1, kind="stable")
        with np.errstate(over="ignore"):
            for t, term in enumerate(terms):
                if not self.n_classes:
                    amounts[:, t] = term[:, 0]
                elif term.shape[1] > 1:
                    amounts[:, t] = term[rows, order[:, 0]] - term[rows, order[:, 1]]
        amounts[np.isnan(total).any(axis=1)] = 0
        return amounts


def _largest(
    names: Sequence[str], amounts: np.ndarray, sizes: np.ndarray, top: int
) -> list[list[Reason]]:
    chosen = np.argsort(-sizes, axis=1, kind="stable")[:, :top]
    counts = (np.take_along_axis(sizes, chosen, 1) > 0).sum(axis=1).tolist()
    rows = zip(chosen.tolist(), np.take_along_axis(amounts, chosen, 1).tolist(), counts)
    return [[Reason(names[t], a) for t, a in zip(terms[:n], row)] for terms, row, n in rows]
