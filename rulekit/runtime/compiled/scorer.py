"""Run a circuit on whole tables with the machine."""

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np

from rulekit.language.examples import Examples
from rulekit.language.program import Input, Program
from rulekit.passes.blocks import LoweredBlock
from rulekit.passes.circuit import Circuit
from rulekit.runtime.compiled import machine
from rulekit.runtime.compiled.machine import ADDRESS, REGISTER
from rulekit.runtime.compiled.neighbours import Neighbours
from rulekit.runtime.compiled.schedule import Schedule, encode
from rulekit.runtime.compiled.sweeps import ROW_MULTIPLE
from rulekit.runtime.compiled.walking import FLOAT64, FORMAT, STEPS_PER_FETCH, STRIDE, WalkNodes
from rulekit.runtime.effort import rows_worth_nesting
from rulekit.runtime.vectorised import CircuitScorer, Nodes, Rows
from rulekit.table.columns import Matrix
from rulekit.threads import in_slices

_FEW_CELLS = 4_000
_REGISTER_BYTES = 300_000  # to fit a core's own cache
_CACHED_NODES = 20_000
_WORK_PER_THREAD, _WORK_PER_ROW = 300_000, 30
_CHUNK_IN_PLACE, _STEPS_PER_ROW = 192, 9
_WIDEST_FETCHED_ROW, _CACHE_LINE = 512, 64  # bytes

# The machine's tables, a number to add to columns' addresses, and the memory that they point into.
_Job = tuple[np.ndarray, int, object]


class CompiledScorer(CircuitScorer):
    def __init__(self, program: Program, circuit: Circuit | None = None) -> None:
        super().__init__(program, circuit)
        self._rows_seen = 0
        self._next_nesting = 0.0  # the number of rows at which some list should become a tree
        self._plans: dict[tuple[Nodes, Nodes, bool], _Plan] = {}
        self._neighbours: dict[int, Neighbours] = {}

    def run(
        self, table: Rows, numbers: Nodes, indices: Nodes, by_label: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        self._rows_seen += table.n_rows
        if self._rows_seen >= self._next_nesting:
            worth = map(rows_worth_nesting, self.program.all_blocks)
            self._next_nesting = min((n for n in worth if n > self._rows_seen), default=np.inf)
            self._plans = {}
        key = numbers, indices, by_label
        if (plan := self._plans.get(key)) is None:
            rewrite = partial(self._nested, by_label)
            schedule = Schedule(self.program, self.circuit, numbers, indices, rewrite)
            plan = self._plans[key] = _Plan(schedule, len(numbers), len(indices))
        if not (columns := plan.columns):
            return plan.run(table, {})
        found = {p: self._nearby(p, table) for p in {c.operands[0] for c in columns.values()}}
        cells = {name: found[node.operands[0]][:, node.detail] for name, node in columns.items()}
        return plan.run(table, cells)

    def _nearby(self, position: int, table: Rows) -> np.ndarray:
        """The value of a COMPARE node. The steps among its subjects have a plan of their own."""
        node = self.circuit.nodes[position]
        examples: Examples = node.detail
        if position not in self._neighbours:
            self._neighbours[position] = Neighbours(examples, self.program.output.n_classes)
        steps = iter(self.run(table, node.operands, ())[0].T if node.operands else ())
        named, subjects = self.circuit.named, map(self.program.subject, examples.subjects)
        rows = [next(steps) if s.name in named else _cells(examples, s, table) for s in subjects]
        return self._neighbours[position].values(np.array(rows, np.float64))

    def _nested(self, by_label: bool, block: LoweredBlock) -> LoweredBlock:
        if rows_worth_nesting(block.source) > self._rows_seen:
            return block
        return block.nested("label" if by_label and block.source is self.program.result else "rule")


class _Plan:
    """A schedule as the machine takes it. Columns are read in place, so no large one is copied."""

    def __init__(self, schedule: Schedule, n_numbers: int, n_indices: int) -> None:
        encoded, n_registers = encode(schedule.instructions, schedule.n_fixed)
        walks, self._chunk = schedule.walks, _chunk_size(n_registers, schedule)
        self._lanes, self.columns = schedule.loads, schedule.columns
        self._n_numbers, self._n_indices = n_numbers, n_indices
        self._names = [lane.subject for lane in schedule.loads.values()]
        nodes, self._words, n_lanes = WalkNodes(walks), walks.words, len(walks.lanes)
        size = 8 * self._chunk + machine.REGISTER_PADDING
        self._in_registers = nodes.reading(np.arange(n_lanes + 1) * size)
        # Columns that only walks read need no loading, if they lie alike. Lane k is then load k.
        sources = {register for own in schedule.instructions for register in own.sources}
        is_walked = [*self._lanes] == [*range(n_lanes)] and sources.isdisjoint(self._lanes)
        self._nodes = nodes if is_walked and 0 < len(walks.nodes) <= _CACHED_NODES else None
        self._arrays = (*encoded, *schedule.sweeps[:2])
        self._addresses = [array.ctypes.data for array in self._arrays]
        self._sizes = len(schedule.instructions), n_lanes, n_registers
        n_loads = 0 if self._nodes else len(self._lanes)
        work = _WORK_PER_ROW + len(encoded[1]) + 10 * len(walks.entries) + n_loads
        self._rows_per_thread = max(_WORK_PER_THREAD // work, ROW_MULTIPLE)
        self._layout: tuple[object, np.ndarray, object] = None, np.empty(0), None

    def run(self, table: Rows, found: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """`found` has the cells of each of `columns`. A missing index is -1."""
        numbers = np.empty((table.n_rows, self._n_numbers))
        indices = np.empty((self._n_indices, table.n_rows), np.int64)
        tables, base, _kept_alive = self._job(table, found)

        def work(rows: slice) -> None:
            machine.run(tables, base, rows.start, rows.stop, numbers, indices)

        in_slices(work, table.n_rows, self._rows_per_thread)
        return numbers, indices

    def _job(self, table: Rows, found: Mapping[str, np.ndarray]) -> _Job:
        if isinstance(table, Matrix) and not found:
            places = (table.positions[name] for name in self._names)
            return self._of_array(table.cells, places, table.positions)
        columns = [
            (found[name], None) if name in found else lane.cells(table.by_name[name])
            for lane, name in zip(self._lanes.values(), self._names)
        ]
        if columns and table.n_rows * len(columns) < _FEW_CELLS:
            # Copying a few cells costs less than asking for each column's address.
            copies = [cells if means is None else means[cells + 1] for cells, means in columns]
            return self._of_array(np.array(copies, np.float64).T, range(len(columns)), None)
        columns = [(c if c.flags.aligned else c.copy(), meanings) for c, meanings in columns]
        loads = [
            (c.strides[0], c.itemsize if means is None else means.ctypes.data, c.ctypes.data, at)
            for at, (c, means) in zip(self._lanes, columns)
        ]
        tables, kept = self._tables(np.array(loads, np.int64).reshape(-1, 4))
        return tables, 0, (kept, columns)

    def _of_array(self, cells: np.ndarray, places: Iterable[int], order: object) -> _Job:
        """Columns of one array. The next is likely to have its layout and `order`, so keep them."""
        cells = cells if cells.flags.aligned else cells.copy()
        layout, (known, tables, kept) = (order, cells.strides, cells.itemsize), self._layout
        if layout != known:
            loads = np.empty((len(self._lanes), 4), np.int64)
            loads[:, ADDRESS] = cells.strides[1] * np.fromiter(places, np.int64)
            loads[:, STRIDE], loads[:, FORMAT] = cells.strides[0], cells.itemsize
            loads[:, REGISTER] = list(self._lanes)
            tables, kept = self._tables(loads)
            self._layout = layout, tables, kept
        return tables, cells.ctypes.data, (kept, cells)

    def _tables(self, loads: np.ndarray) -> tuple[np.ndarray, object]:
        """What the machine needs to read these columns, and the memory that it points into."""
        (nodes, first), lines = self._in_registers, loads[:0]
        chunk, stride, form, in_place = self._chunk, FLOAT64, FLOAT64, False
        kinds = loads[:, [STRIDE, FORMAT]]
        if self._nodes and loads[0, FORMAT] <= FLOAT64 and (kinds == kinds[0]).all():
            (stride, form), chunk, in_place = kinds[0].tolist(), _CHUNK_IN_PLACE, True
            nodes, first = self._nodes.reading(loads[:, ADDRESS])
            lines = _cache_lines(loads[:, ADDRESS], stride, chunk)
        route = stride, form, first, self._words.ctypes.data
        pace = STEPS_PER_FETCH * len(lines) // (_STEPS_PER_ROW * chunk) + 1
        fetching = lines.ctypes.data, len(lines), pace
        sizes = *self._sizes, 0 if in_place else len(loads), chunk, in_place
        fields = *route, *fetching, *self._addresses, loads.ctypes.data, *sizes
        return np.array(fields, np.int64), (nodes, lines, loads)


def _cache_lines(columns: np.ndarray, stride: int, n_rows: int) -> np.ndarray:
    """Where the first rows of some columns lie, which may be those of one matrix."""
    starts = columns.min(keepdims=True) if np.ptp(columns) < stride else columns
    n_bytes = n_rows * stride if stride * len(starts) <= _WIDEST_FETCHED_ROW else 0
    return np.add.outer(starts, np.arange(0, n_bytes, _CACHE_LINE)).ravel()


def _cells(examples: Examples, item: Input, table: Rows) -> np.ndarray:
    """An input in the terms of `Examples.cells`, with its default in the gaps."""
    column, default = table.by_name[item.name], item.default
    if column.levels is None:
        cells = column.values
        return cells if default is None else np.where(column.gaps(), np.float64(default), cells)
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
