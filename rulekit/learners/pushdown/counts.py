"""Answer the grower's questions with GROUP BY."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rulekit.language.program import Input
from rulekit.language.values import Kind
from rulekit.learners.pushdown.bins import Bins
from rulekit.learners.pushdown.coding import Coding, Scale
from rulekit.learners.pushdown.routing import ends_of, routing_case
from rulekit.learners.trees.counter import Schema
from rulekit.learners.trees.grouped import Counted, Router
from rulekit.progress import log

MAX_GROUPS = 10_000_000  # in the answer for one level


class Groups(NamedTuple):
    """A key is (node * classes + label) * codes + code, with all columns' codes end to end."""

    key: np.ndarray
    n_rows: np.ndarray
    weight: np.ndarray
    amount: np.ndarray | None


class EngineCounts:
    def __init__(
        self, coding: Coding, rows: str | None = None, whole: "EngineCounts | None" = None
    ) -> None:
        """`rows` is a fold of `whole`."""
        self.coding, self.engine, self.whole = coding, coding.engine, whole
        self.rows = rows or coding.codes
        self.offsets = np.cumsum([0, *coding.sizes])
        self.n_classes = coding.training.output.n_classes
        self.node_keys = (self.n_classes or 1) * int(self.offsets[-1])
        self.is_weighted = coding.remote.weight is not None
        self.above: Groups | None = None  # the previous level

    @cached_property
    def root(self) -> Groups:
        return self._tally("0", [0])

    @cached_property
    def schema(self) -> Schema:
        if self.whole:
            return self.whole.schema
        scales, training = self.coding.scales, self.coding.training
        inputs = tuple(map(_declared, training.inputs, scales, self._root_rows()))
        levels = [None if isinstance(scale, Bins) else scale for scale in scales]
        return Schema(inputs, training.output, levels, scales.__getitem__)  # type: ignore[arg-type]

    def by_value(self, router: Router, nodes: np.ndarray) -> Counted:
        if self._is_too_large(router, nodes):
            return self._all_gaps(router, nodes)
        self.above = self.root if nodes.tolist() == [0] else self._level(router, nodes)
        return self.counted(self.above)

    def counted(self, groups: Groups) -> Counted:
        cell, place = np.divmod(groups.key, self.offsets[-1])
        node, label = np.divmod(cell, self.n_classes or 1)
        column = np.searchsorted(self.offsets, place, "right") - 1
        return Counted(
            node, label, groups.weight, groups.amount, column, place - self.offsets[column]
        )

    def by_node(self, router: Router) -> Counted:
        leaves, children = ends_of(router)
        case = routing_case(router, children, dict(zip(leaves, leaves)))
        rows = f"SELECT {self._cell(case)} AS k, {self._carried} FROM {self.rows} AS c"
        query = f"SELECT k, {self._sums} FROM ({rows} {self.engine.fence}) AS r GROUP BY k"
        groups = self._groups(self.engine.arrays(query))
        return Counted(*np.divmod(groups.key, self.n_classes or 1), groups.weight, groups.amount)

    def folds(self, k: int, seed: int) -> Sequence[tuple["EngineCounts", "EngineCounts"]]:
        fold = f"FLOOR({self.engine.random(seed)} * {k}) AS fold_{seed}_{k}"
        dealt = self.engine.keep(f"SELECT *, {fold} FROM {self.rows} AS t")

        def part(test: str) -> EngineCounts:
            rows = f"(SELECT * FROM {dealt} AS d WHERE fold_{seed}_{k} {test})"
            return EngineCounts(self.coding, rows, self)

        return [(part(f"<> {i}"), part(f"= {i}")) for i in range(k)]

    def _level(self, router: Router, nodes: np.ndarray) -> Groups:
        counted, derived = self._shortcuts(router, nodes)
        case = routing_case(router, ends_of(router)[1], {n: i for i, n in enumerate(counted)})
        groups = self._tally(case, counted)
        return self._with_rest(groups, router.parent, derived) if derived else groups

    def _shortcuts(self, router: Router, nodes: np.ndarray) -> tuple[list[int], list[int]]:
        """The nodes to count, and those that are quicker found as their parent less the others."""
        counted, derived = set(nodes.tolist()), []
        if self.is_weighted or not self.n_classes:  # only whole counts subtract exactly
            return sorted(counted), []
        sizes = router.tree.totals.sum(axis=1)
        for parent in np.unique(router.parent[nodes]):
            siblings = router.tree.children(np.array([parent]))[0]
            wanted = siblings[np.isin(siblings, nodes)]
            largest = int(wanted[sizes[wanted].argmax()])
            if sizes[siblings].sum() - sizes[largest] < sizes[wanted].sum():
                counted.update(siblings.tolist())
                counted.remove(largest)
                derived.append(largest)
        return sorted(counted), derived

    def _with_rest(self, groups: Groups, parent: np.ndarray, derived: list[int]) -> Groups:
        assert self.above is not None
        heir = np.full(len(parent), -1)
        heir[parent[derived]] = derived
        keys, counts = [groups.key], [groups.n_rows]
        for part, sign, heir_of in ((self.above, 1, heir), (groups, -1, heir[parent])):
            node, rest = np.divmod(part.key, self.node_keys)
            moved = heir_of[node] >= 0
            keys.append(heir_of[node[moved]] * self.node_keys + rest[moved])
            counts.append(sign * part.n_rows[moved])
        key, place = np.unique(np.concatenate(keys), return_inverse=True)
        n_rows = np.bincount(place, np.concatenate(counts))
        return Groups(key[n_rows > 0], n_rows[n_rows > 0], n_rows[n_rows > 0], None)

    def _tally(self, case: str, nodes: Sequence[int]) -> Groups:
        """`case` gives the place of each row's node among `nodes`."""
        cell, offsets = self._cell(case), self.offsets.tolist()
        groups = self._groups(
            self.engine.tally(self.rows, cell, offsets, self._sums, self._carried)
        )
        place, rest = np.divmod(groups.key, self.node_keys)
        return groups._replace(key=np.array(nodes)[place] * self.node_keys + rest)

    def _cell(self, case: str) -> str:
        return f"CAST({case} AS INTEGER) * {self.n_classes} + y" if self.n_classes else case

    @property
    def _carried(self) -> str:
        return "y, w" if self.is_weighted else "y"

    @property
    def _sums(self) -> str:
        sums = ["COUNT(*)", *["SUM(w)"] * self.is_weighted]
        if not self.n_classes:
            sums.append("SUM(w * y)" if self.is_weighted else "SUM(y)")
        return ", ".join(sums)

    def _groups(self, found: Sequence[np.ndarray]) -> Groups:
        key, *sums = found[0].astype(np.int64), *(a.astype(np.float64) for a in found[1:])
        return Groups(key, sums[0], sums[self.is_weighted], None if self.n_classes else sums[-1])

    def _root_rows(self) -> list[np.ndarray]:
        """For each column, the number of rows with each code."""
        if not self.coding.sizes:
            return []
        n_rows = np.bincount(self.root.key % self.offsets[-1], self.root.n_rows, self.offsets[-1])
        if (total := int(n_rows[: self.offsets[1]].sum())) != self.coding.remote.n_rows:
            first = self.coding.remote.n_rows
            log.warning(f"the rows changed while they were read: first {first:,}, then {total:,}")
        return np.split(n_rows, self.offsets[1:-1])

    def _is_too_large(self, router: Router, nodes: np.ndarray) -> bool:
        n_cells = self.coding.remote.n_rows * len(self.coding.sizes)
        n_groups = min(len(nodes) * self.node_keys, n_cells)
        n_nodes = len(router.parent)
        if n_nodes == 1 or (n_nodes <= self.engine.max_nodes and n_groups <= MAX_GROUPS):
            return False
        if not self.whole:
            log.warning(
                f"stopped growing at depth {len(router.tree.first_node) - 2}: one query cannot "
                f"count {len(nodes):,} nodes (set max_depth, min_samples_leaf or fewer --bins)"
            )
        return True

    def _all_gaps(self, router: Router, nodes: np.ndarray) -> Counted:
        """These nodes as if every cell were missing, which leaves the grower nothing to split."""
        shape = len(nodes), self.n_classes or 1, len(self.coding.sizes)
        place, label, column = np.indices(shape).reshape(3, -1)
        node, totals = nodes[place], router.tree.totals
        amount = None if self.n_classes else totals[node, 1]
        return Counted(node, label, totals[node, label], amount, column, np.zeros_like(column))


def _declared(sampled: Input, scale: Scale, n_rows: np.ndarray) -> Input:
    """The input with the whole table's known values, and its median or mode if it has no gaps."""
    gaps, present = n_rows[0], n_rows[1:]
    default, known = sampled.default, None
    if not isinstance(scale, Bins):
        known = tuple(level for level, n in zip(scale, present) if n) or None
        default = scale[int(present.argmax())] if known else None
    elif len(present) and np.array_equal(*scale):
        middle = np.searchsorted(present.cumsum(), (present.sum() - 1) // 2, "right")
        default = float(scale.lowest[min(middle, len(present) - 1)])
    known = None if sampled.kind is Kind.BOOLEAN else known
    return Input(
        sampled.name, sampled.kind, None if gaps else default, known, sampled.trim, sampled.missing
    )
