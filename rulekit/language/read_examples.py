"""Validate a table of examples."""

import math

import numpy as np

from rulekit.language.examples import FARTHEST, Examples, Method
from rulekit.language.literals import read_finite, read_name, read_value, read_word
from rulekit.language.program import Input
from rulekit.language.read_rules import check_size, read_outcome
from rulekit.language.rules import NO_COMMENTS, Yields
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
        if self.scale and abs(value / self.scale) > FARTHEST:
            raise Fault(node, f"a scaled value can be at most {FARTHEST:g}; write missing instead")
        return value


def read_examples(node: Syntax, yields: Yields, scope: Scope) -> Examples:
    _, name, _, method_name, parameter, columns, *rows = node.children
    method = Method(read_word(method_name, "method", list(Method)))
    axes = [Axis(axis, scope) for axis in columns.children]
    if len({axis.subject.name for axis in axes}) < len(axes):
        raise Fault(columns, "a name is listed twice; remove one")
    check_size(node, len(rows), scope)
    if not rows:
        raise Fault(node, "a table of examples needs at least one row")
    amount = read_finite(parameter, method)
    if method is not Method.RADIAL and not (amount.is_integer() and 1 <= amount <= len(rows)):
        raise Fault(parameter, f"{method} takes a whole number from 1 to {len(rows)}, its rows")
    cells, outcomes = [], []
    for row in rows:
        *values, outcome = row.children
        if len(values) != len(axes):
            raise Fault(row, f"this row has {len(values)} values, and the table {len(axes)}")
        cells.append([axis.read_cell(value) for axis, value in zip(axes, values)])
        outcomes.append(read_outcome(outcome, yields, scope))
    comments = {r: scope.comments.of(row) for r, row in enumerate(rows)}
    return Examples(
        read_name(name),
        yields,
        method,
        amount,
        tuple(axis.subject.name for axis in axes),
        tuple(axis.scale for axis in axes),
        np.array(cells, np.float64),
        {axis.subject.name: tuple(axis.words) for axis in axes if axis.subject.kind is Kind.TEXT},
        np.array(outcomes, np.float64).reshape(len(rows), -1),
        scope.comments.of(node),
        {r: found for r, found in comments.items() if found != NO_COMMENTS},
    )
