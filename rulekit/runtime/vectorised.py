"""Run a circuit on whole columns with numpy alone, which takes no time to start."""

from collections.abc import Callable
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from rulekit.language.examples import Examples
from rulekit.language.program import Input, Program
from rulekit.language.rules import RANGE_OPS, Op, Test
from rulekit.language.values import Kind
from rulekit.passes.blocks import LoweredBlock
from rulekit.passes.circuit import Circuit, Do, Node, Numbers, operate
from rulekit.passes.lowering import lower
from rulekit.runtime.checks import MISSING_CODE, Lane, Walks
from rulekit.runtime.reference import Interpreter
from rulekit.table.columns import Column, Matrix, Table

_COMPARISONS = {Op.LT: np.less, Op.LE: np.less_equal, Op.GT: np.greater, Op.GE: np.greater_equal}

Rows = Table | Matrix
Nodes = tuple[int, ...]  # positions in a circuit
Columns = Callable[[str], Column]  # an input, or a named number, by its name


class Scores(NamedTuple):
    """A program's answers for a table. Parts that were not asked for are None.

    A row with no answer has the class -1, and NaN for its number or its probabilities.
    """

    predictions: np.ndarray  # int64 indices of classes, or a regressor's float64 numbers
    probabilities: np.ndarray | None  # (rows, classes); a regressor has none
    outcomes: np.ndarray | None  # int64 indices into `program.outcome_names`


class CircuitScorer:
    """A program's answers, from its circuit. The compiled interpreter replaces only `run`."""

    def __init__(self, program: Program, circuit: Circuit | None = None) -> None:
        self.program, self.circuit = program, circuit or lower(program)
        self._walks: dict[LoweredBlock, _Walk] = {}

    def score(self, table: Rows, proba: bool, rule: bool) -> Scores:
        return self.score_with(table, proba, rule, ())[0]

    def score_with(
        self, table: Rows, proba: bool, rule: bool, more: Nodes
    ) -> tuple[Scores, np.ndarray]:
        """The scores, and from the same pass more nodes, as (rows, nodes)."""
        answer, is_classifier = self.circuit.answer, self.program.output.classes is not None
        numbers = (answer.probabilities if proba else ()) if is_classifier else (answer.prediction,)
        indices: tuple[int, ...] = (answer.prediction,) if is_classifier else ()
        indices += (answer.outcome,) if rule else ()
        indices += () if answer.abstains is None else (answer.abstains,)
        found, whole = self.run(table, numbers + more, indices, not (proba or rule or more))
        outcomes = whole[int(is_classifier)] if rule else None
        if answer.abstains is not None and whole[-1].any():
            abstains = whole[-1] > 0
            found[abstains], whole[:-1, abstains] = np.nan, -1
            if outcomes is not None:
                outcomes[abstains] = len(self.program.outcome_names) - 1
        found, others = found[:, : len(numbers)], found[:, len(numbers) :]
        if is_classifier:
            return Scores(whole[0], found if proba else None, outcomes), others
        return Scores(found[:, 0], None, outcomes), others

    def run(
        self, table: Rows, numbers: Nodes, indices: Nodes, by_label: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Some nodes as floats (rows, n), and some that are never missing as integers (n, rows).

        `by_label` says that any outcome of the result with the right value will do.
        """
        nodes, n_rows = self.circuit.nodes, table.n_rows
        order = [p for p in self.circuit.needed_by(numbers + indices) if nodes[p].do != Do.LOOKUP]
        values: dict[int, Numbers] = {}

        def value(position: int) -> Numbers:
            node = nodes[position]
            if node.do is Do.LOOKUP:  # a forest has one for each tree and class, so none is kept
                return np.asarray(node.detail.take(values[node.operands[0]]))
            return values[position]

        def column(name: str) -> Column:
            if name not in self.circuit.named:
                return table.by_name[name]
            cells = np.broadcast_to(value(self.circuit.named[name][0]), n_rows)
            return Column(name, Kind.NUMBER, cells)

        def result(node: Node) -> Numbers:
            match node.do:
                case Do.CONSTANT:
                    return np.float64(node.detail)
                case Do.INPUT:
                    x = _lane_values(Lane(node.detail), column(node.detail))
                    default = self.program.subject(node.detail).default
                    x = x if default is None else np.where(np.isnan(x), default, x)
                    return x + (x - x)
                case Do.MATCH if node.block.source.is_flat or node.block.root < 0:
                    return _first_match(node.block, column, n_rows)
                case Do.MATCH:
                    if node.block not in self._walks:
                        self._walks[node.block] = _Walk(node.block)
                    return self._walks[node.block].run(column, n_rows)
                case Do.COMPARE:
                    return self._compared(node.detail, column, n_rows)
                case Do.COLUMN:
                    return np.asarray(values[node.operands[0]])[:, node.detail]
            return operate(node, map(value, node.operands))

        last_use = {operand: p for p in order for operand in nodes[p].operands}
        last_use |= dict.fromkeys(numbers + indices, len(nodes))
        with np.errstate(all="ignore"):
            for position in order:
                values[position] = result(nodes[position])
                for operand in nodes[position].operands:
                    if last_use[operand] == position and nodes[operand].do is not Do.MATCH:
                        values.pop(operand, None)
        floats, integers = np.empty((n_rows, len(numbers))), np.empty((len(indices), n_rows), int)
        for target, position in (*zip(floats.T, numbers), *zip(integers, indices)):
            target[:] = value(position)
        return floats, integers

    def _compared(self, table: Examples, column: Columns, n_rows: int) -> np.ndarray:
        interpreter = Interpreter(self.program, [table.name])
        rows = zip(*(column(name).stored() for name in table.subjects))
        found = [interpreter.examples_value(table, dict(zip(table.subjects, row))) for row in rows]
        width = table.outcomes(self.program.output.n_classes).shape[1]
        return np.array(found, np.float64).reshape(n_rows, width)


def _first_match(block: LoweredBlock, column: Columns, n_rows: int) -> np.ndarray:
    """A list: every rule is tried on every row."""
    column = cache(column)
    passes = cache(lambda test: _passes(test, column(test.subject)))
    outcomes = np.zeros(n_rows, np.min_scalar_type(block.n_outcomes))
    is_left = np.ones(n_rows, bool)
    for tests in block.conditions:
        is_left &= ~reduce(np.logical_and, map(passes, tests))
        outcomes += is_left.view(np.uint8)
    return outcomes


class _Walk:
    """A tree: all the rows take one step at a time. A leaf leads to itself."""

    def __init__(self, block: LoweredBlock) -> None:
        walks = Walks([block])
        nodes, self.words, self.lanes = walks.nodes, walks.words, walks.lanes
        ends = np.zeros(block.n_outcomes, nodes.dtype)
        ends["next"] = np.arange(-block.n_outcomes, 0)[:, None]
        self.low, self.high, self.lane, self.first_word, following = (
            np.append(nodes[field], ends[field]) for field in nodes.dtype.names or ()
        )
        self.next = following.astype(np.intp)

    def run(self, column: Columns, n_rows: int) -> np.ndarray:
        cells = np.array([_lane_values(lane, column(lane.subject)) for lane in self.lanes]).ravel()
        starts, outcomes = self.lane.astype(np.intp) * n_rows, np.empty(n_rows, np.intp)
        rows, place = np.arange(n_rows), np.zeros(n_rows, np.intp)
        while n_left := np.count_nonzero(place >= 0):
            if 2 * n_left < len(rows):
                outcomes[rows], left = ~place, np.flatnonzero(place >= 0)
                rows, place = rows.take(left), place.take(left)
            x = cells.take(starts.take(place) + rows)
            inside = (self.low.take(place) <= x) & (x <= self.high.take(place))
            if len(self.words) > 1:
                first = self.first_word.take(place)
                code = np.where(first, x, 0).astype(np.intp)
                inside |= self.words.take(first + (code >> 5)) >> (code & 31) & 1 > 0
            place = self.next.take(2 * place + inside)
        outcomes[rows] = ~place
        return outcomes


def _lane_values(lane: Lane, column: Column) -> np.ndarray:
    cells, meanings = lane.cells(column)
    if meanings is not None:
        return meanings.take(cells + 1)
    cells = np.asarray(cells, np.float64)
    if lane.members is None:
        return cells
    members = np.array([*lane.members, np.nan])  # in order
    place = np.searchsorted(members[:-1], cells)
    codes = np.where(members[place] == cells, place + 1.0, len(members))
    return np.where(np.isnan(cells), MISSING_CODE, codes)


def holds(test: Test, subject: Input, column: Column) -> np.ndarray:
    """For each row, whether it passes the test."""
    passes = _passes(test._replace(or_missing=subject.passes(test, None)), column)
    if subject.special and test.op.is_ordered:
        passes &= _passes(Test(test.subject, Op.NOT_IN, subject.special, True), column)
    return passes


def _passes(test: Test, column: Column) -> np.ndarray:
    """The same for a lowered test, which has its subject's default worked in."""
    on_missing, x = test.or_missing, column.values
    if column.levels is not None:
        test = test._replace(operand=frozenset(test.operand)) if test.op.is_set else test
        return np.array([*map(test.holds, column.levels), on_missing]).take(x)
    if test.op.is_gap:
        return np.isnan(x) == on_missing
    if test.op.is_cut:
        # NaN fails every comparison, and a float32 cut would be another cut.
        passes = _COMPARISONS[test.op](x, np.float64(test.operand))
    elif test.op.is_range:
        (above, below), (low, high) = RANGE_OPS[test.op], np.array(test.operand, np.float64)
        passes = _COMPARISONS[above](x, low) & _COMPARISONS[below](x, high)
    else:
        passes = np.isin(x, np.array(test.operand, np.float64), invert=test.op.is_negated)
        passes &= x == x
    return np.asarray(passes | np.isnan(x) if on_missing else passes)
