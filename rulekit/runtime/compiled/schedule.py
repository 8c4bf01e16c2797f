"""Turn the nodes of a circuit into instructions, and encode those as arrays."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import count, groupby
from typing import NamedTuple

import numpy as np

from rulekit.language.program import Program
from rulekit.passes.blocks import LoweredBlock
from rulekit.passes.circuit import Circuit, Do
from rulekit.runtime.checks import NO_SET, Lane, Walks
from rulekit.runtime.compiled.machine import WIDTH, Code
from rulekit.runtime.compiled.sweeps import Sweep, build_sweeps, search_tree
from rulekit.runtime.vectorised import Nodes

Rewrite = Callable[[LoweredBlock], LoweredBlock]  # gives the block itself, or a nested form

_SPARSE = 4  # columns for each number that is not zero, as in a forest of many classes

Floats = np.ndarray | Sequence[float]


class Instruction(NamedTuple):
    code: Code
    target: int
    sources: Sequence[int]
    numbers: Floats
    details: Sequence[int]


class Schedule:
    """Instructions that compute some nodes. Inputs and COLUMN nodes are loaded, not computed.

    A sum takes in a block's outcome as soon as the block has run, so a forest of any size needs
    only a few registers.
    """

    def __init__(
        self, program: Program, circuit: Circuit, numbers: Nodes, indices: Nodes, rewrite: Rewrite
    ) -> None:
        """`numbers` and `indices` are the nodes to store, as floats and as integers."""
        self.program, self.circuit, self.nodes = program, circuit, circuit.nodes
        order = circuit.needed_by(numbers + indices, stop_at=Do.COLUMN)
        self.columns = {_name(p): self.nodes[p] for p in order if self.nodes[p].do is Do.COLUMN}
        self.instructions: list[Instruction] = []
        matches = [p for p in order if self.nodes[p].do is Do.MATCH]
        self._block_index = {position: index for index, position in enumerate(matches)}
        self.walks = Walks([rewrite(self.nodes[position].block) for position in matches])
        self.sweeps, self.lanes = build_sweeps(self.walks), self.walks.lanes
        self._free = count(2 * len(self.lanes))  # the registers after the lanes and their bins
        self.loads: dict[int, Lane] = {}  # by register
        self._loaded: dict[str, int] = {}  # the register of each column's numbers
        self._reserve_loads(order)
        self.n_fixed = max(2 * len(self.lanes), max(self.loads, default=0) + 1)
        self._registers: dict[int, int] = {}
        self._constants: dict[float, int] = {}
        self._ready_lanes: set[int] = set()
        self._terms_added: dict[int, int] = defaultdict(int)
        # For each MATCH: the sums that add one of its lookups, and the first such term of each.
        self._waiting: dict[int, dict[int, int]] = defaultdict(dict)
        for total in (p for p in order if self.nodes[p].do is Do.SUM):
            for index, term in enumerate(self.nodes[total].operands):
                if self.nodes[term].do is Do.LOOKUP:
                    self._waiting[self.nodes[term].operands[0]].setdefault(total, index)
        for position in order:
            if (do := self.nodes[position].do) is Do.MATCH:
                self._match(position)
            elif do is not Do.LOOKUP and self._as_term(position)[0] == position:
                self._registers[position] = self._checked(position, self._operation(position))
        for code, wanted in ((Code.STORE_NUMBER, numbers), (Code.STORE_INDEX, indices)):
            for place, position in enumerate(wanted):
                self._emit(code, *self._stored(position), details=[place], target=0)

    def _stored(self, position: int) -> tuple[list[int], Floats]:
        node = self.nodes[position]
        if node.do is not Do.LOOKUP:
            return [self._register(position)], ()
        (match,) = node.operands
        outcomes = self.walks.blocks[self._block_index[match]].outcomes
        return [self._registers[match]], node.detail[outcomes]

    def _reserve_loads(self, order: Sequence[int]) -> None:
        wanted = []
        for register, lane in enumerate(self.lanes):
            if lane.subject in self.circuit.named:
                continue
            if lane.members is None:
                self._loaded[lane.subject] = register
            if lane.members is None or self.program.subject(lane.subject).kind == "text":
                self.loads[register] = lane
            else:
                wanted.append(lane.subject)
        wanted += [self.nodes[p].detail for p in order if self.nodes[p].do is Do.INPUT]
        for name in (*wanted, *self.columns):
            if name not in self._loaded:
                self._loaded[name] = next(self._free)
                self.loads[self._loaded[name]] = Lane(name)

    def _match(self, position: int) -> None:
        index = self._block_index[position]
        checks = self.walks.checks[index]
        for lane in np.flatnonzero(np.bincount(checks.lane)).tolist():
            if lane not in self._ready_lanes:
                self._prepare_lane(lane)
        sweep = self.sweeps.by_block.get(index, Sweep(0, 0, -1))
        has_sets = int((checks.code_set != NO_SET).any())
        details = [self.walks.entries[index], has_sets, *sweep]
        self._registers[position] = self._emit(Code.MATCH, details=details)
        totals, lookups = [], []
        for total, term in self._waiting[position].items():
            operands, done = self.nodes[total].operands, self._terms_added[total]
            if done <= term and all(self._is_ready(t, position) for t in operands[done:term]):
                totals.append(self._add_terms(total, term))
                lookups.append(self.nodes[operands[term]].detail)
                self._terms_added[total] += 1
        if totals:
            self._add_lookups(position, totals, lookups)

    def _is_ready(self, term: int, now: int) -> bool:
        base = self._as_term(term)[0]
        if base is not None and self.nodes[base].do is Do.LOOKUP:
            return self.nodes[base].operands[0] <= now
        return base is None or base < now

    def _prepare_lane(self, register: int) -> None:
        self._ready_lanes.add(register)
        subject, members = self.lanes[register]
        if register not in self.loads:
            step = self.circuit.named.get(subject)
            source = self._register(step[0]) if step else self._loaded[subject]
            if members is None:
                self._emit(Code.FINITE_OR, [source], target=register)
            else:
                tree = search_tree(np.array(list(members)))
                self._emit(Code.ENCODE, [source], tree, [len(members)], register)
        if (edges := self.sweeps.edges.get(register)) is not None:
            height = [len(edges).bit_length()]
            self._emit(Code.BIN, [register], search_tree(edges), height, len(self.lanes) + register)

    def _add_terms(self, total: int, stop: int) -> int:
        """Bring a sum up to, but not including, one of its terms, and give its register."""
        if total not in self._registers:
            self._registers[total] = self._filled(0.0)
        terms = self.nodes[total].operands[self._terms_added[total] : stop]
        self._terms_added[total] = stop
        return self._add(self._registers[total], terms)

    def _add(self, target: int, terms: Sequence[int]) -> int:
        for are_lookups, run in groupby(terms, lambda term: self.nodes[term].do is Do.LOOKUP):
            if are_lookups:
                for node in map(self.nodes.__getitem__, run):
                    self._add_lookups(node.operands[0], [target], [node.detail])
            else:
                bases, weights = zip(*map(self._as_term, run))
                sources = [self._constant(1.0) if b is None else self._register(b) for b in bases]
                self._emit(Code.ADD_TERMS, sources, weights, target=target)
        return target

    def _add_lookups(self, match: int, totals: list[int], lookups: list[np.ndarray]) -> None:
        table = np.column_stack(lookups)[self.walks.blocks[self._block_index[match]].outcomes]
        code = Code.ADD_LOOKUPS
        if len(totals) > _SPARSE * max(np.count_nonzero(table) / len(table), 1):
            code, table = Code.ADD_SPARSE, sparse_rows(table)
        self._emit(code, [self._registers[match], *totals], table.ravel(), target=0)

    def _as_term(self, position: int) -> tuple[int | None, float]:
        """A node as another times a weight. None stands for the number 1."""
        node = self.nodes[position]
        if node.do is Do.CONSTANT:
            return None, node.detail
        if node.do is Do.NEGATE:
            return node.operands[0], -1.0
        if node.do is Do.MULTIPLY and self.nodes[node.operands[0]].do is Do.CONSTANT:
            return node.operands[1], self.nodes[node.operands[0]].detail
        return position, 1.0

    def _register(self, position: int) -> int:
        """Where a node's number is. Nodes that a sum can absorb are computed only if asked for."""
        node = self.nodes[position]
        if node.do is Do.CONSTANT:
            return self._constant(node.detail)
        if node.do is Do.MATCH:
            target = self._filled(0.0)
            self._add_lookups(position, [target], [np.arange(node.block.n_outcomes, dtype=float)])
            return target
        if position not in self._registers:
            total = self._add(self._filled(0.0), [position])
            self._registers[position] = self._checked(position, total)
        return self._registers[position]

    def _operation(self, position: int) -> int:
        node, emit = self.nodes[position], self._emit
        if node.do is Do.SUM:
            return self._add_terms(position, len(node.operands))
        if node.do is Do.COLUMN:
            return self._loaded[_name(position)]
        if node.do is Do.INPUT:
            default = self.program.subject(node.detail).default
            fallback = [] if default is None else [self._constant(float(default))]
            return emit(Code.FINITE_OR, [self._loaded[node.detail], *fallback])
        sources = [self._register(operand) for operand in node.operands]
        if node.do is Do.GAP:
            # Zero times a number is zero, unless the number is missing.
            zeros = emit(Code.ADD_TERMS, sources, [0.0] * len(sources), target=self._filled(0.0))
            return emit(Code.FINITE_OR, [zeros, self._constant(1.0)])
        if node.do in (Do.MIN, Do.MAX, Do.HIGHEST):
            code = Code.MIN if node.do is Do.MIN else Code.MAX
            extreme = reduce(lambda a, b: emit(code, [a, b]), sources)
            return emit(Code.POSITION, [extreme, *sources]) if node.do is Do.HIGHEST else extreme
        code = Code.FINITE_OR if node.do is Do.COALESCE else Code[node.do.name]
        return emit(code, sources, [node.detail] if node.do is Do.EQUALS else [])

    def _checked(self, position: int, register: int) -> int:
        node = self.nodes[position]
        absorbed = node.operands if node.do is Do.SUM else ()
        overflows = any(self.nodes[own].may_overflow for own in (position, *absorbed))
        return self._emit(Code.FINITE_OR, [register]) if overflows else register

    def _constant(self, value: float) -> int:
        if value not in self._constants:
            self._constants[value] = self._filled(value)
        return self._constants[value]

    def _filled(self, value: float) -> int:
        return self._emit(Code.FILL, numbers=[value])

    def _emit(
        self,
        code: Code,
        sources: Sequence[int] = (),
        numbers: Floats = (),
        details: Sequence[int] = (),
        target: int | None = None,
    ) -> int:
        target = next(self._free) if target is None else target
        self.instructions.append(Instruction(code, target, sources, numbers, details))
        return target


def _name(position: int) -> str:
    """The name under which a COLUMN node is loaded. No input has it."""
    return f"\0{position}"


def sparse_rows(table: np.ndarray) -> np.ndarray:
    """Entries of a column, its number, and the place of the row's next entry, or 0 after the last.

    Entry r is the first of row r. Zeros are left out, since adding one changes no sum.
    """
    is_kept = table != 0
    is_kept[:, 0] |= ~is_kept.any(axis=1)
    rows, columns = is_kept.nonzero()
    is_first = np.append(True, rows[1:] != rows[:-1])
    places = np.where(is_first, rows, len(table) + np.cumsum(~is_first) - 1)
    entries = np.empty((len(rows), 3))
    entries[places] = np.column_stack([columns, table[is_kept], np.roll(places * ~is_first, -1)])
    return entries


def encode(instructions: Sequence[Instruction], n_fixed: int) -> tuple[list[np.ndarray], int]:
    """The instructions, their sources and their numbers as arrays, and the count of registers.

    Registers below `n_fixed` keep their numbers. The rest share places, to stay in the cache.
    """
    last_use = {r: i for i, own in enumerate(instructions) for r in (own.target, *own.sources)}
    places, n_registers = {r: r for r in range(n_fixed)}, n_fixed
    free: list[int] = []
    sources: list[int] = []
    rows, n_numbers = [], 0
    for i, (code, target, reads, numbers, details) in enumerate(instructions):
        if target not in places:
            places[target] = free.pop() if free else n_registers
            n_registers = max(n_registers, places[target] + 1)
        row = [code, places[target], len(sources), len(reads), n_numbers, len(numbers), *details]
        rows.append(row + [0] * (WIDTH - len(row)))
        sources += [places[register] for register in reads]
        n_numbers += len(numbers)
        free += [places[r] for r in {target, *reads} if r >= n_fixed and last_use[r] == i]
    pool = np.concatenate([[], *(own.numbers for own in instructions if len(own.numbers))])
    return [np.array(rows, np.int64), np.array([*sources, 0], np.int64), pool], n_registers
