"""A program made ready to compute some of its nodes for whole tables."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from rulekit.language.examples import Examples
from rulekit.language.program import Program
from rulekit.passes.circuit import Circuit, Do
from rulekit.runtime.compiled import machine
from rulekit.runtime.compiled.instructions import Code, encode
from rulekit.runtime.compiled.loads import Loader
from rulekit.runtime.compiled.neighbours import Neighbours
from rulekit.runtime.compiled.schedule import Rewrite, Schedule
from rulekit.runtime.compiled.sweeps import ROW_MULTIPLE
from rulekit.table.columns import Matrix, Table
from rulekit.threads import in_slices

_REGISTER_BYTES = 300_000  # to fit a core's own cache
_CACHED_NODES = 20_000
_WORK_PER_THREAD = 300_000


class Plan:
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
        self._compared = [(p, nodes[p]) for p in order if nodes[p].do is Do.COLUMN]
        tables = {node.operands[0] for _, node in self._compared}
        self._comparisons = {p: _Comparison(program, circuit, p, rewrite) for p in tables}

    def run(self, table: Table | Matrix) -> tuple[np.ndarray, np.ndarray]:
        """The numbers as (rows, n), with NaN for missing, and the indices as (n, rows), with -1."""
        n_rows = table.n_rows
        numbers = np.empty((n_rows, self._widths[0]))
        indices = np.empty((self._widths[1], n_rows), np.int64)
        if isinstance(table, Matrix) and not self._comparisons:
            loads = self._loader.of_matrix(table)
        else:
            compared = {p: comparison.run(table) for p, comparison in self._comparisons.items()}
            found = {p: compared[node.operands[0]][:, node.detail] for p, node in self._compared}
            loads = self._loader.of_table(table, found)

        def work(rows: slice) -> None:
            machine.run(
                self._tables, loads.table, loads.base, rows.start, rows.stop, numbers, indices
            )

        in_slices(work, n_rows, self._rows_per_thread)
        return numbers, indices


class _Comparison:
    """A table of examples, with a plan of its own for the steps among its subjects."""

    def __init__(self, program: Program, circuit: Circuit, position: int, rewrite: Rewrite) -> None:
        node = circuit.nodes[position]
        self.examples: Examples = node.detail
        self.inputs = {name: program.subject(name) for name in self.examples.subjects}
        self.steps = [name for name in self.examples.subjects if name in circuit.named]
        self.plan = Plan(program, circuit, node.operands, (), rewrite) if self.steps else None
        self.neighbours = Neighbours(self.examples, program.output.n_classes)

    def run(self, table: Table | Matrix) -> np.ndarray:
        steps = dict(zip(self.steps, self.plan.run(table)[0].T)) if self.plan else {}
        cells = partial(self._cells, table)
        rows = [steps[name] if name in steps else cells(name) for name in self.examples.subjects]
        return self.neighbours.values(np.array(rows, np.float64))

    def _cells(self, table: Table | Matrix, name: str) -> np.ndarray:
        """A column in the terms of `Examples.cells`, with its default in the gaps."""
        column, default = table.by_name[name], self.inputs[name].default
        if column.levels is None:
            standby = np.float64(np.nan if default is None else default)
            return np.where(column.gaps(), standby, column.values)
        meanings = [*column.levels, default]
        if name in self.examples.words:
            words = {None: np.nan} | {w: code for code, w in enumerate(self.examples.words[name])}
            meanings = [words.get(meaning, -1.0) for meaning in meanings]  # type: ignore[arg-type]
        return np.array(meanings, np.float64)[column.values]


def _chunk_size(n_registers: int, schedule: Schedule) -> int:
    # Trees that overflow the cache are fetched again for each chunk, so they want long ones.
    if len(schedule.walks.nodes) - len(schedule.sweeps.moves) > _CACHED_NODES:
        return int(np.clip(8 * _REGISTER_BYTES // (8 * n_registers * 256), 1, 6)) * 256
    return int(np.clip(_REGISTER_BYTES // (8 * n_registers * ROW_MULTIPLE), 1, 8)) * ROW_MULTIPLE
