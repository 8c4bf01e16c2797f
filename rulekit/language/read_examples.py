"""Validate a table of examples."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rulekit.language.examples import FARTHEST, Examples, Method
from rulekit.language.literals import read_finite, read_name, read_value, read_word
from rulekit.language.program import Input
from rulekit.language.read_rules import check_size, read_outcome
from rulekit.language.rules import NO_COMMENTS, Comments, Outcome, Yields
from rulekit.language.scope import Scope
from rulekit.language.spelling import name_text
from rulekit.language.syntax import Fault, Syntax
from rulekit.language.values import Kind


class Axis:
    """One column of the table."""

    def __init__(self, node: Syntax, scope: Scope) -> None:
        name, scale = node.children
        self.subject: Input = scope.subject(name)
        self.scale = None if scale is None else read_finite(scale, "a scale")
        self.words: dict[str, int] = {}
        self.owner = name_text(self.subject.name)
        if self.scale == 0:
            raise Fault(scale, "a scale must be above zero")
        if self.scale and self.subject.kind is Kind.TEXT:
            raise Fault(scale, f"{name} is text, which matches or not; remove its scale")

    def read_cell(self, node: Syntax) -> float:
        if getattr(node, "type", None) == "MISSING":
            return math.nan
        value = read_value(node, self.subject.kind, self.owner)
        if isinstance(value, str):
            return self.words.setdefault(value, len(self.words))
        if self.is_too_far(value):
            raise Fault(node, f"a scaled value can be at most {FARTHEST:g}; write missing instead")
        return value

    def is_too_far(self, value: float) -> bool:
        return self.scale is not None and abs(value / self.scale) > FARTHEST


class Rows(NamedTuple):
    cells: np.ndarray
    outcomes: list[Outcome]
    comments: dict[int, Comments]


RowReader = Callable[[list[Syntax], list[Axis], Yields, Scope], Rows]


def read_examples(node: Syntax, yields: Yields, scope: Scope, row_reader: RowReader) -> Examples:
    _, name, _, method_name, parameter, columns, *lines = node.children
    method = Method(read_word(method_name, "method", list(Method)))
    axes = [Axis(axis, scope) for axis in columns.children]
    if len({axis.subject.name for axis in axes}) < len(axes):
        raise Fault(columns, "a name is listed twice; remove one")
    if not lines:
        raise Fault(node, "a table of examples needs at least one row")
    cells, outcomes, comments = row_reader(lines, axes, yields, scope)
    amount = read_finite(parameter, method)
    if method is not Method.RADIAL and not (amount.is_integer() and 1 <= amount <= len(cells)):
        raise Fault(parameter, f"{method} takes a whole number from 1 to {len(cells)}, its rows")
    return Examples(
        read_name(name),
        yields,
        method,
        amount,
        tuple(axis.subject.name for axis in axes),
        tuple(axis.scale for axis in axes),
        cells,
        {axis.subject.name: tuple(axis.words) for axis in axes if axis.subject.kind is Kind.TEXT},
        np.array(outcomes, np.float64).reshape(len(cells), -1),
        scope.comments.of(node),
        comments,
    )


def read_rows(rows: list[Syntax], axes: list[Axis], yields: Yields, scope: Scope) -> Rows:
    check_size(rows[0], len(rows), scope)
    cells, outcomes, comments = [], [], {}
    for r, row in enumerate(rows):
        *values, outcome = row.children
        if len(values) != len(axes):
            raise Fault(row, f"this row has {len(values)} values, and the table {len(axes)}")
        cells.append([axis.read_cell(value) for axis, value in zip(axes, values)])
        outcomes.append(read_outcome(outcome, yields, scope))
        if (found := scope.comments.of(row)) != NO_COMMENTS:
            comments[r] = found
    return Rows(np.array(cells, np.float64), outcomes, comments)
