"""Run a circuit on whole tables with the machine."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from rulekit.language.examples import Examples
from rulekit.language.program import Input, Program
from rulekit.passes.blocks import LoweredBlock
from rulekit.passes.circuit import Circuit, Do
from rulekit.runtime.checks import Lane
from rulekit.runtime.compiled import machine
from rulekit.runtime.compiled.machine import ADDRESS, FORMAT, REGISTER, STRIDE, Code
from rulekit.runtime.compiled.neighbours import Neighbours
from rulekit.runtime.compiled.schedule import Rewrite, Schedule, encode
from rulekit.runtime.compiled.sweeps import ROW_MULTIPLE
from rulekit.runtime.effort import rows_worth_nesting
from rulekit.runtime.vectorised import CircuitScorer
from rulekit.table.columns import Matrix, Table
from rulekit.threads import in_slices

_FEW_CELLS = 4_000
_REGISTER_BYTES = 300_000  # to fit a core's own cache
_CACHED_NODES = 20_000
_WORK_PER_THREAD = 300_000


class CompiledScorer(CircuitScorer):
    def __init__(self, program: Program, circuit: Circuit | None = None) -> None:
        super().__init__(program, circuit)
        self._rows_seen = 0
        self._next_nesting = 0.0  # the number of rows at which some list should become a tree
        self._plans: dict[tuple[object, ...], RunPlan] = {}
        self._neighbours: dict[int, Neighbours] = {}

    def run(
        self,
        table: Table | Matrix,
        numbers: tuple[int, ...],
        indices: tuple[int, ...],
        by_label: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        self._rows_seen += table.n_rows
        if self._rows_seen >= self._next_nesting:
            worth = map(rows_worth_nesting, self.program.all_blocks)
            self._next_nesting = min((n for n in worth if n > self._rows_seen), default=np.inf)
            self._plans = {}
        key = numbers, indices, by_label
        if (plan := self._plans.get(key)) is None:
            rewrite = partial(self._nested, by_label)
            plan = self._plans[key] = RunPlan(self.program, self.circuit, numbers, indices, rewrite)
        return plan.run(table, {p: self._nearby(p, table) for p in plan.compared})

    def _nearby(self, position: int, table: Table | Matrix) -> np.ndarray:
        """The value of a COMPARE node. The steps among its subjects have a plan of their own."""
        node = self.circuit.nodes[position]
        examples: Examples = node.detail
        if position not in self._neighbours:
            self._neighbours[position] = Neighbours(examples, self.program.output.n_classes)
        steps = iter(self.run(table, node.operands, ())[0].T if node.operands else ())
        rows = [
            next(steps)
            if name in self.circuit.named
            else _cells(examples, self.program.subject(name), table)
            for name in examples.subjects
        ]
        return self._neighbours[position].values(np.array(rows, np.float64))

    def _nested(self, by_label: bool, block: LoweredBlock) -> LoweredBlock:
        if rows_worth_nesting(block.source) > self._rows_seen:
            return block
        return block.nested("label" if by_label and block.source is self.program.result else "rule")


class RunPlan:
    def __init__(
        self,
        program: Program,
        circuit: Circuit,
        numbers: Sequence[int],
        indices: Sequence[int],
        rewrite: Rewrite,
    ) -> None:
        """`numbers` and `indices` are the nodes to compute, as floats and as integers."""
        nodes = circuit.nodes
        order = circuit.needed_by([*numbers, *indices], stop_at=Do.COLUMN)
        schedule = Schedule(program, circuit, order, rewrite)
        for code, wanted in ((Code.STORE_NUMBER, numbers), (Code.STORE_INDEX, indices)):
            for place, position in enumerate(wanted):
                schedule.store(code, position, place)
        encoded = encode(schedule.instructions, max(schedule.n_fixed, 1))
        chunk = _chunk_size(encoded.n_registers, schedule)
        schedule.walks.nodes["register"] *= 8 * chunk + machine.REGISTER_PADDING
        self._loader = Loader(schedule.loads)
        self._widths = len(numbers), len(indices)
        self._arrays = (*encoded[:3], *schedule.walks[:2], *schedule.sweeps[:2])
        sizes = len(encoded.instructions), len(schedule.lanes), encoded.n_registers, chunk
        self._tables = np.array([*(array.ctypes.data for array in self._arrays), *sizes], np.int64)
        work = len(encoded.sources) + 10 * len(schedule.walks.entries) + len(schedule.loads)
        self._rows_per_thread = max(_WORK_PER_THREAD // work, ROW_MULTIPLE)
        self._columns = {p: nodes[p] for p in order if nodes[p].do is Do.COLUMN}
        self.compared = {node.operands[0] for node in self._columns.values()}

    def run(
        self, table: Table | Matrix, compared: Mapping[int, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The numbers as (rows, n), with NaN for missing, and the indices as (n, rows), with -1."""
        n_rows = table.n_rows
        numbers = np.empty((n_rows, self._widths[0]))
        indices = np.empty((self._widths[1], n_rows), np.int64)
        if isinstance(table, Matrix) and not compared:
            loads = self._loader.of_matrix(table)
        else:
            found = {
                p: compared[node.operands[0]][:, node.detail] for p, node in self._columns.items()
            }
            loads = self._loader.of_table(table, found)

        def work(rows: slice) -> None:
            machine.run(
                self._tables, loads.table, loads.base, rows.start, rows.stop, numbers, indices
            )

        in_slices(work, n_rows, self._rows_per_thread)
        return numbers, indices


def _cells(examples: Examples, item: Input, table: Table | Matrix) -> np.ndarray:
    """An input in the terms of `Examples.cells`, with its default in the gaps."""
    column, default = table.by_name[item.name], item.default
    if column.levels is None:
        fallback = np.float64(np.nan if default is None else default)
        return np.where(column.gaps(), fallback, column.values)
    meanings = [*column.levels, default]
    if item.name in examples.words:
        words = {None: np.nan} | {w: code for code, w in enumerate(examples.words[item.name])}
        meanings = [words.get(meaning, -1.0) for meaning in meanings]  # type: ignore[arg-type]
    return np.array(meanings, np.float64)[column.values]


def _chunk_size(n_registers: int, schedule: Schedule) -> int:
    # Trees that overflow the cache are fetched again for each chunk, so they want long ones.
    if len(schedule.walks.nodes) - len(schedule.sweeps.moves) > _CACHED_NODES:
        return int(np.clip(8 * _REGISTER_BYTES // (8 * n_registers * 256), 1, 6)) * 256
    return int(np.clip(_REGISTER_BYTES // (8 * n_registers * ROW_MULTIPLE), 1, 8)) * ROW_MULTIPLE


class Loads(NamedTuple):
    table: np.ndarray
    base: int  # added to each address
    memory: object  # keeps alive what the addresses point into


class Loader:
    """Tells the machine where each column is in memory, so that a large one is never copied."""

    def __init__(self, sources: Mapping[int, Lane | int]) -> None:
        """`sources` are by register: an input's lane, or the position of a node found elsewhere."""
        self.sources = sources
        self._layout: tuple[object, np.ndarray] = None, np.empty(0)

    def of_matrix(self, matrix: Matrix) -> Loads:
        places = (matrix.positions[lane.subject] for lane in self.sources.values())  # type: ignore[union-attr]
        return self._of_cells(matrix.cells, places, "matrix")

    def of_table(self, table: Table | Matrix, found: Mapping[int, np.ndarray]) -> Loads:
        columns = [
            own.cells(table.by_name[own.subject]) if isinstance(own, Lane) else (found[own], None)
            for own in self.sources.values()
        ]
        if columns and table.n_rows * len(columns) < _FEW_CELLS:
            # Copying a few cells costs less than asking for each column's address.
            numbers = [
                cells if meanings is None else meanings[cells + 1] for cells, meanings in columns
            ]
            return self._of_cells(np.array(numbers, np.float64).T, range(len(columns)), "copy")
        loads = np.empty((len(columns), 4), np.int64)
        columns = [(np.require(cells, requirements="A"), meanings) for cells, meanings in columns]
        for load, register, (cells, meanings) in zip(loads, self.sources, columns):
            form = cells.itemsize if meanings is None else meanings.ctypes.data
            load[:] = cells.ctypes.data, cells.strides[0], form, register
        return Loads(loads, 0, columns)

    def _of_cells(self, cells: np.ndarray, places: Iterable[int], kind: str) -> Loads:
        """Columns of one array. The next array is likely to have the same layout, so keep it."""
        cells = cells if cells.flags.aligned else cells.copy()
        layout, (known, loads) = (kind, cells.strides, cells.itemsize), self._layout
        if layout != known:
            loads = np.empty((len(self.sources), 4), np.int64)
            loads[:, ADDRESS] = cells.strides[1] * np.fromiter(places, np.int64)
            loads[:, STRIDE], loads[:, FORMAT] = cells.strides[0], cells.itemsize
            loads[:, REGISTER] = list(self.sources)
            self._layout = layout, loads
        return Loads(loads, cells.ctypes.data, cells)
