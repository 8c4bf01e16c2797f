"""Turn the nodes of a circuit into instructions, and encode those as arrays."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rulekit.language.program import Program
from rulekit.passes.blocks import LoweredBlock
from rulekit.passes.circuit import Circuit, Do
from rulekit.runtime.checks import NO_SET, Lane, Lanes, build_walks
from rulekit.runtime.compiled.machine import WIDTH, Code
from rulekit.runtime.compiled.sweeps import Sweep, build_sweeps, search_tree

Rewrite = Callable[[LoweredBlock], LoweredBlock]  # gives the block itself, or a nested form

_SPARSE = 4  # columns for each number that is not zero, as in a forest of many classes
_SAME_NAME = {do: Code[do.name] for do in Do if do.name in Code.__members__}


class Instruction(NamedTuple):
    code: Code
    target: int = 0
    sources: Sequence[int] = ()
    numbers: np.ndarray | Sequence[float] = ()
    details: Sequence[int] = ()


class Schedule:
    """Instructions that compute some nodes. COLUMN nodes and inputs are loaded, not computed.

    A sum takes in a block's outcome as soon as the block has run, so a forest of any size needs
    only a few registers.
    """

    def __init__(
        self, program: Program, circuit: Circuit, order: Sequence[int], rewrite: Rewrite
    ) -> None:
        self.program, self.circuit, self.nodes = program, circuit, circuit.nodes
        self.instructions: list[Instruction] = []
        self.loads: dict[int, Lane | int] = {}  # by register: an input, or a COLUMN node
        self._prepare_blocks([p for p in order if self.nodes[p].do is Do.MATCH], rewrite)
        self._next_register = 2 * len(self.lanes)
        self._fixed = self._reserve_loads(order)
        self.n_fixed = self._next_register
        self._registers: dict[int, int] = {}
        self._constants: dict[float, int] = {}
        self._ready_lanes: set[int] = set()
        self._terms_added: dict[int, int] = defaultdict(int)
        self._waiting = self._sums_by_block(order)
        self._compute(order)

    def store(self, code: Code, position: int, place: int) -> None:
        self._emit(code, 0, [self._register(position)], details=[place])

    def _prepare_blocks(self, matches: list[int], rewrite: Rewrite) -> None:
        blocks = [rewrite(self.nodes[position].block) for position in matches]
        lanes = Lanes(self.program, blocks)
        self._checks = [lanes.checks(block) for block in blocks]
        self._block_index = {position: index for index, position in enumerate(matches)}
        self._outcomes = {position: block.outcomes for position, block in zip(matches, blocks)}
        self.lanes = lanes.lanes
        self.walks = build_walks(lanes, blocks, self._checks)
        self.sweeps = build_sweeps(lanes, blocks, self._checks, self.walks.first_nodes)

    def _reserve_loads(self, order: Sequence[int]) -> dict[str | int, int]:
        """The register of each input's number, and of each COLUMN node."""
        fixed: dict[str | int, int] = {}
        numeric: list[str | int] = []
        for register, lane in enumerate(self.lanes):
            if lane.subject in self.circuit.named:
                continue
            if lane.members is None:
                fixed[lane.subject] = register
            elif self.program.subject(lane.subject).kind != "text":
                numeric.append(lane.subject)
                continue
            self.loads[register] = lane
        numeric += [self.nodes[p].detail for p in order if self.nodes[p].do is Do.INPUT]
        numeric += [p for p in order if self.nodes[p].do is Do.COLUMN]
        for source in numeric:
            if source not in fixed:
                fixed[source] = self._new_register()
                self.loads[fixed[source]] = Lane(source) if isinstance(source, str) else source
        return fixed

    def _sums_by_block(self, order: Sequence[int]) -> dict[int, dict[int, int]]:
        """For each MATCH: the sums that add one of its lookups, and the first such term of each."""
        waiting: dict[int, dict[int, int]] = defaultdict(dict)
        for position in order:
            if self.nodes[position].do is Do.SUM:
                for index, term in enumerate(self.nodes[position].operands):
                    if self.nodes[term].do is Do.LOOKUP:
                        waiting[self.nodes[term].operands[0]].setdefault(position, index)
        return waiting

    def _compute(self, order: Sequence[int]) -> None:
        for position in order:
            node = self.nodes[position]
            if node.do is Do.MATCH:
                self._match(position)
            elif node.do is Do.SUM:
                self._add_terms(position, len(node.operands))
                self._registers[position] = self._checked(position, self._registers[position])
            elif node.do is not Do.LOOKUP and self._as_term(position)[0] == position:
                self._registers[position] = self._checked(position, self._operation(position))

    def _match(self, position: int) -> None:
        index = self._block_index[position]
        checks = self._checks[index]
        for lane in np.flatnonzero(np.bincount(checks.lane)).tolist():
            self._prepare_lane(lane)
        sweep = self.sweeps.by_block.get(index, Sweep(0, 0, -1))
        has_sets = int((checks.code_set != NO_SET).any())
        details = [self.walks.entries[index], has_sets, *sweep]
        self._registers[position] = self._emit(Code.MATCH, None, details=details)
        totals, lookups = [], []
        for total, term in self._waiting[position].items():
            earlier = self.nodes[total].operands[self._terms_added[total] : term]
            if self._terms_added[total] <= term and all(
                self._is_ready(t, position) for t in earlier
            ):
                self._add_terms(total, term)
                self._terms_added[total] += 1
                totals.append(self._registers[total])
                lookups.append(self.nodes[self.nodes[total].operands[term]].detail)
        if totals:
            self._add_lookups(position, totals, lookups)

    def _is_ready(self, term: int, now: int) -> bool:
        base = self._as_term(term)[0]
        if base is not None and self.nodes[base].do is Do.LOOKUP:
            return self.nodes[base].operands[0] <= now
        return base is None or base < now

    def _prepare_lane(self, register: int) -> None:
        if register in self._ready_lanes:
            return
        self._ready_lanes.add(register)
        subject, members = self.lanes[register]
        if register not in self.loads:
            step = self.circuit.named.get(subject)
            source = self._register(step[0]) if step else self._fixed[subject]
            if members is None:
                self._emit(Code.FINITE_OR, register, [source])
            else:
                tree = search_tree(np.array(list(members)))
                self._emit(Code.ENCODE, register, [source], tree, [len(members)])
        if (edges := self.sweeps.edges.get(register)) is not None:
            height = [len(edges).bit_length()]
            self._emit(Code.BIN, len(self.lanes) + register, [register], search_tree(edges), height)

    def _add_terms(self, total: int, stop: int) -> None:
        """Bring a sum up to, but not including, one of its terms."""
        if total not in self._registers:
            self._registers[total] = self._filled(0.0)
        target = self._registers[total]
        plain: list[int] = []
        for term in self.nodes[total].operands[self._terms_added[total] : stop]:
            node = self.nodes[term]
            if node.do is Do.LOOKUP:
                self._add_plain(target, plain)
                self._add_lookups(node.operands[0], [target], [node.detail])
                plain = []
            else:
                plain.append(term)
        self._add_plain(target, plain)
        self._terms_added[total] = stop

    def _add_plain(self, target: int, terms: list[int]) -> None:
        if terms:
            bases, weights = zip(*map(self._as_term, terms))
            sources = [self._constant(1.0) if b is None else self._register(b) for b in bases]
            self._emit(Code.ADD_TERMS, target, sources, weights)

    def _add_lookups(self, match: int, totals: list[int], lookups: list[np.ndarray]) -> None:
        table = np.column_stack(lookups)[self._outcomes[match]]
        code = Code.ADD_LOOKUPS
        if len(totals) > _SPARSE * max(np.count_nonzero(table) / len(table), 1):
            code, table = Code.ADD_SPARSE, sparse_rows(table)
        self._emit(code, 0, [self._registers[match], *totals], table.ravel())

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
            target = self._filled(0.0)
            if node.do is Do.LOOKUP:
                self._add_lookups(node.operands[0], [target], [node.detail])
            else:
                self._add_plain(target, [position])
            self._registers[position] = self._checked(position, target)
        return self._registers[position]

    def _operation(self, position: int) -> int:
        node = self.nodes[position]
        if node.do is Do.COLUMN:
            return self._fixed[position]
        if node.do is Do.INPUT:
            default = self.program.subject(node.detail).default
            fallback = [] if default is None else [self._constant(float(default))]
            return self._emit(Code.FINITE_OR, None, [self._fixed[node.detail], *fallback])
        sources = [self._register(operand) for operand in node.operands]
        if node.do is Do.GAP:
            # Zero times a number is zero, unless the number is missing.
            zeros = self._emit(Code.ADD_TERMS, self._filled(0.0), sources, [0.0] * len(sources))
            return self._emit(Code.FINITE_OR, None, [zeros, self._constant(1.0)])
        if node.do is Do.HIGHEST:
            return self._emit(Code.POSITION, None, [self._fold(Code.MAX, sources), *sources])
        if node.do in (Do.MIN, Do.MAX):
            return self._fold(_SAME_NAME[node.do], sources)
        numbers = [node.detail] if node.do is Do.EQUALS else []
        return self._emit(_SAME_NAME.get(node.do, Code.FINITE_OR), None, sources, numbers)

    def _fold(self, code: Code, sources: list[int]) -> int:
        result, *rest = sources
        for source in rest:
            result = self._emit(code, None, [result, source])
        return result

    def _checked(self, position: int, register: int) -> int:
        node = self.nodes[position]
        absorbed = node.operands if node.do is Do.SUM else ()
        overflows = any(self.nodes[own].may_overflow for own in (position, *absorbed))
        return self._emit(Code.FINITE_OR, None, [register]) if overflows else register

    def _constant(self, value: float) -> int:
        if value not in self._constants:
            self._constants[value] = self._filled(value)
        return self._constants[value]

    def _filled(self, value: float) -> int:
        return self._emit(Code.FILL, None, numbers=[value])

    def _emit(
        self,
        code: Code,
        target: int | None,
        sources: Sequence[int] = (),
        numbers: np.ndarray | Sequence[float] = (),
        details: Sequence[int] = (),
    ) -> int:
        target = self._new_register() if target is None else target
        self.instructions.append(Instruction(code, target, sources, numbers, details))
        return target

    def _new_register(self) -> int:
        self._next_register += 1
        return self._next_register - 1


class Encoded(NamedTuple):
    instructions: np.ndarray  # int64 (instructions, WIDTH)
    sources: np.ndarray  # int64
    numbers: np.ndarray  # float64
    n_registers: int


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


def encode(instructions: Sequence[Instruction], n_fixed: int) -> Encoded:
    """Registers below `n_fixed` keep their numbers. The rest share places, to stay in the cache."""
    last_use = {r: i for i, own in enumerate(instructions) for r in (own.target, *own.sources)}
    places, n_registers = {r: r for r in range(n_fixed)}, n_fixed
    free: list[int] = []
    sources: list[int] = []
    rows, n_numbers = [], 0
    for i, (code, target, reads, numbers, details) in enumerate(instructions):
        if target not in places:
            if not free:
                free.append(n_registers)
                n_registers += 1
            places[target] = free.pop()
        row = [code, places[target], len(sources), len(reads), n_numbers, len(numbers), *details]
        rows.append(row + [0] * (WIDTH - len(row)))
        sources += [places[register] for register in reads]
        n_numbers += len(numbers)
        free += [places[r] for r in {target, *reads} if r >= n_fixed and last_use[r] == i]
    pool = np.concatenate([[], *(own.numbers for own in instructions if len(own.numbers))])
    return Encoded(np.array(rows, np.int64), np.array([*sources, 0], np.int64), pool, n_registers)
