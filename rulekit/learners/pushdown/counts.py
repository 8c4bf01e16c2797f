"""Count an engine's rows with GROUP BY, for the tree learners and naive Bayes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np

from rulekit.language.examples import FARTHEST
from rulekit.language.program import Input
from rulekit.language.values import Kind
from rulekit.learners.bayes.statistics import (
    ColumnStatistics,
    LevelCounts,
    Moments,
    Statistics,
    discretised,
)
from rulekit.learners.pushdown.coding import BinRanges, Coding, Scale
from rulekit.learners.trees.counter import GroupCounter, GroupedRows
from rulekit.learners.trees.row_counter import RowCounter
from rulekit.learners.trees.sorting import rare_codes
from rulekit.learners.trees.tree import Schema, Tree
from rulekit.progress import log
from rulekit.table.training import Training

MAX_GROUPS = 10_000_000  # in the answer for one level

Groups = list[np.ndarray]  # their keys, and then each of their sums


@contextmanager
def engine_counter(training: Training) -> Iterator[GroupCounter]:
    """The tree learners' counter for all the rows that the training's engine holds."""
    with Coding.opened(training) as coding:
        n_binned = sum(isinstance(s, BinRanges) and not np.array_equal(*s) for s in coding.scales)
        if n_binned:
            log.info(
                f"counting in {coding.engine.dialect.title}, with {n_binned:,} of the inputs cut "
                f"at quantiles into at most {coding.remote.bins:,} bins (--bins)"
            )
        # Where memory has every row too, its folds save many queries, and give the same tree.
        in_memory = None if training.is_sample or n_binned else RowCounter(training)
        yield GroupCounter(EngineCounts(coding), in_memory)


class EngineCounts:
    """A group's key is (node * classes + label) * codes + code, with all columns' codes end to end.

    Its sums are those of rows, then of weights if there are any, then of a regressor's target.
    """

    def __init__(self, coding: Coding, fold: str = "", whole: "EngineCounts | None" = None) -> None:
        self.coding, self.engine, self.whole = coding, coding.engine, whole
        self.rows, self.offsets = fold or coding.codes, np.cumsum([0, *coding.sizes])
        self.n_classes = coding.training.output.n_classes
        self.node_keys = (self.n_classes or 1) * int(self.offsets[-1])
        self.is_weighted = coding.remote.has_weights
        self._carried = "y, w" if self.is_weighted else "y"
        self._sums = "COUNT(*), SUM(w)" if self.is_weighted else "COUNT(*)"
        if not self.n_classes:
            self._sums += ", SUM(w * y)" if self.is_weighted else ", SUM(y)"
        self.level: Groups = []  # the last one that was counted

    @cached_property
    def root(self) -> Groups:
        return self._tally("0", [0])

    @cached_property
    def schema(self) -> Schema:
        if self.whole:
            return self.whole.schema
        scales, training, recoding = self.coding.scales, self.coding.training, self.coding.recoding
        inputs = tuple(map(_declared, training.inputs, scales, self._root_rows() if scales else ()))
        levels = [None if isinstance(scale, BinRanges) else scale for scale in scales]
        pooled = {c: int(rare[-1]) for c, rare in self._rare.items()}
        return Schema(inputs, training.output, levels, scales.__getitem__, recoding, pooled)  # type: ignore[arg-type]

    @cached_property
    def _rare(self) -> dict[int, np.ndarray]:
        """The rare codes of each column that has some."""
        found, coding = {}, self.coding
        for c, (part, scale) in enumerate(zip(coding.recoding.parts, coding.scales)):
            if not isinstance(scale, BinRanges):
                keys, observed = self.root[0], self.root[2 if coding.remote.count else 1]
                rows = np.bincount(keys % self.offsets[-1], observed, self.offsets[-1])
                own = rows[self.offsets[c] : self.offsets[c + 1]]
                found[c] = rare_codes(part, own[1:], own.sum())
        return {c: rare for c, rare in found.items() if len(rare)}

    def by_value(self, tree: Tree, nodes: np.ndarray) -> GroupedRows | None:
        if self._is_too_large(tree, nodes):
            return None
        self.level = self.root if nodes.tolist() == [0] else self._next_level(tree, nodes)
        found = self.by_code(self.level)
        assert found.code is not None
        for c, rare in (self.whole or self)._rare.items():
            found.code[(found.column == c) & np.isin(found.code, rare)] = rare[-1]
        return found

    def by_code(self, groups: Groups) -> GroupedRows:
        cell, place = np.divmod(groups[0], self.offsets[-1])
        column = np.searchsorted(self.offsets, place, "right") - 1
        found = self._by_cell(cell, groups[1:])
        return found._replace(column=column, code=place - self.offsets[column])

    def by_node(self, tree: Tree) -> GroupedRows:
        leaves, children = _reachable(tree)
        case = _routing_case(tree, children, dict(zip(leaves, leaves)))
        rows = f"SELECT {self._cell(case)} AS k, {self._carried} FROM {self.rows} AS c"
        query = f"SELECT k, {self._sums} FROM ({rows} {self.engine.fence}) AS r GROUP BY k"
        cell, *sums = self.engine.arrays(query)
        return self._by_cell(cell.astype(np.int64), sums)

    def folds(self, k: int, seed: int) -> Sequence[tuple["EngineCounts", "EngineCounts"]]:
        fold = f"FLOOR({self.engine.random(seed)} * {k}) AS fold_{seed}_{k}"
        dealt = self.engine.keep(f"SELECT *, {fold} FROM {self.rows} AS t")

        def part(test: str) -> EngineCounts:
            rows = f"(SELECT * FROM {dealt} AS d WHERE fold_{seed}_{k} {test})"
            return EngineCounts(self.coding, rows, self)

        return [(part(f"<> {i}"), part(f"= {i}")) for i in range(k)]

    def _next_level(self, tree: Tree, nodes: np.ndarray) -> Groups:
        """The largest of some siblings may be quicker found as their parent less the others."""
        wanted, sizes = set(nodes.tolist()), tree.totals.sum(axis=1)
        counted, derived = set(wanted), np.full(len(tree.parent), -1)  # by its parent
        if self.n_classes and not self.is_weighted:  # only whole counts subtract exactly
            for parent in np.unique(tree.parent[nodes]):
                siblings = tree.children(np.array([parent]))[0].tolist()
                largest = max((n for n in siblings if n in wanted), key=sizes.__getitem__)
                if sizes[[n for n in siblings if n not in wanted]].sum() < sizes[largest]:
                    counted.update(siblings)
                    counted.remove(largest)
                    derived[parent] = largest
        numbers = {node: place for place, node in enumerate(sorted(counted))}
        groups = self._tally(_routing_case(tree, _reachable(tree)[1], numbers), list(numbers))
        if derived.max() < 0:
            return groups
        (above, n_above), (below, n_below) = self.level, groups
        heirs = derived[above // self.node_keys], derived[tree.parent[below // self.node_keys]]
        moved = np.concatenate(heirs) * self.node_keys + np.append(above, below) % self.node_keys
        keys, places = np.unique(np.append(below, moved), return_inverse=True)
        n_rows = np.bincount(places, np.concatenate([n_below, n_above, -n_below]))
        is_kept = (keys >= 0) & (n_rows > 0)
        return [keys[is_kept], n_rows[is_kept]]

    def _tally(self, case: str, nodes: Sequence[int]) -> Groups:
        """`case` gives the place of each row's node among `nodes`."""
        cell, offsets = self._cell(case), self.offsets.tolist()
        keys, *sums = self.engine.tally(self.rows, cell, offsets, self._sums, self._carried)
        place, rest = np.divmod(keys.astype(np.int64), self.node_keys)
        return [np.array(nodes)[place] * self.node_keys + rest, *(s.astype(float) for s in sums)]

    def _cell(self, case: str) -> str:
        return f"CAST({case} AS INTEGER) * {self.n_classes} + y" if self.n_classes else case

    def _by_cell(self, cell: np.ndarray, sums: Sequence[np.ndarray]) -> GroupedRows:
        node, label = np.divmod(cell, self.n_classes or 1)
        amount = None if self.n_classes else sums[-1].astype(float)
        return GroupedRows(node, label, sums[self.is_weighted].astype(float), amount)

    def _root_rows(self) -> list[np.ndarray]:
        """For each column, the number of rows with each code."""
        n_rows = np.bincount(self.root[0] % self.offsets[-1], self.root[1], self.offsets[-1])
        if (total := int(n_rows[: self.offsets[1]].sum())) != (first := self.coding.remote.n_rows):
            log.warning(f"the rows changed while they were read: first {first:,}, then {total:,}")
        return np.split(n_rows, self.offsets[1:-1])

    def _is_too_large(self, tree: Tree, nodes: np.ndarray) -> bool:
        n_cells = self.coding.remote.n_rows * len(self.coding.sizes)
        n_groups = min(len(nodes) * self.node_keys, n_cells)
        n_nodes = len(tree.parent)
        if n_nodes == 1 or (n_nodes <= self.engine.max_nodes and n_groups <= MAX_GROUPS):
            return False
        if not self.whole:
            log.warning(
                f"stopped growing at depth {len(tree.first_node) - 2}: one query cannot "
                f"count {len(nodes):,} nodes (set max_depth, min_samples_leaf or fewer --bins)"
            )
        return True


def _declared(sampled: Input, scale: Scale, n_rows: np.ndarray) -> Input:
    """The input with the whole table's known values, and its median or mode if it has no gaps."""
    gaps, present = n_rows[0], n_rows[1:]
    default, known = sampled.default, None
    if not isinstance(scale, BinRanges):
        known = tuple(level for level, n in zip(scale, present) if n) or None
        default = scale[int(present.argmax())] if known else None
    elif len(present) and np.array_equal(*scale):
        middle = np.searchsorted(present.cumsum(), (present.sum() - 1) // 2, "right")
        default = float(scale.lowest[min(middle, len(present) - 1)])
    known, default = None if sampled.kind is Kind.BOOLEAN else known, None if gaps else default
    return Input(sampled.name, sampled.kind, default, known, sampled.trim, sampled.missing)


def _reachable(tree: Tree) -> tuple[list[int], dict[int, np.ndarray]]:
    """The leaves that rows can reach, and the child for each code of each node above them."""
    reached, children = [0], {}
    for node in reached:
        if tree.column[node] >= 0:
            children[node] = tree.children_by_code(node)
            reached += np.unique(children[node]).tolist()
    return [node for node in reached if node not in children], children


def _routing_case(
    tree: Tree, children: Mapping[int, np.ndarray], numbers: Mapping[int, int]
) -> str:
    """The number given for the leaf that a row reaches, or NULL if it has none."""
    sql = {leaf: str(number) for leaf, number in numbers.items()}
    for node in reversed(list(children)):
        by_code, column = children[node], f"c{tree.column[node]}"
        if tree.schema.inputs[tree.column[node]].default is not None:
            by_code = np.append(by_code[1], by_code[1:])  # no row has a gap, so save a comparison
        branches = {c: sql.pop(c) for c in np.unique(by_code).tolist() if c in sql}
        if not branches:
            continue
        # The branch that takes the gaps is often in two runs of codes, so it is the ELSE.
        is_complete = len(branches) == len(np.unique(by_code))
        otherwise = branches.pop(int(by_code[0])) if is_complete else "NULL"
        cases = [f"WHEN {_among(column, by_code == c)} THEN {then}" for c, then in branches.items()]
        sql[node] = f"CASE {' '.join(cases)} ELSE {otherwise} END" if cases else otherwise
    return sql.get(0, "NULL")


def _among(column: str, chosen: np.ndarray) -> str:
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2).tolist()
    if len(edges) > 2:
        return f"{column} IN ({', '.join(map(str, np.flatnonzero(chosen)))})"
    return " OR ".join(f"{column} BETWEEN {start} AND {stop - 1}" for start, stop in edges)


def statistics_of(coding: Coding, discretise: bool) -> Statistics:
    training = coding.training
    inputs = training.inputs
    is_tallied = [discretise or column.levels is not None for column in training.table.columns]
    class_weights, found = _moments(coding, [i for i, yes in enumerate(is_tallied) if not yes])
    found |= _tallies(coding, [i for i, yes in enumerate(is_tallied) if yes])
    columns = [found[i] for i in range(len(inputs))]
    inputs = tuple(
        replace(item, known=tuple(column.levels))
        if item.known and isinstance(column, LevelCounts)
        else item
        for item, column in zip(inputs, columns)
    )
    declared = coding.recoding.declared(inputs)
    inputs = tuple(replace(item, default=None) for item in declared)  # gaps are skipped
    return Statistics(inputs, training.output, class_weights, columns)


def _tallies(coding: Coding, chosen: list[int]) -> dict[int, ColumnStatistics]:
    if not chosen:
        return {}
    table = coding.training.table
    table = replace(table, columns=tuple(table.columns[i] for i in chosen))
    counts = EngineCounts(replace(coding, training=replace(coding.training, table=table)))
    root = counts.by_code(counts.root)
    found: dict[int, ColumnStatistics] = {}
    assert root.code is not None
    for place, (scale, size) in enumerate(zip(counts.coding.scales, counts.coding.sizes)):
        weights, own = np.zeros((size, counts.n_classes)), root.column == place
        weights[root.code[own], root.label[own]] = root.weight[own]
        weights = weights[1:]  # gaps are skipped
        if isinstance(scale, BinRanges):
            seen, kind = weights.any(axis=1), table.columns[place].kind
            lowest, highest = scale.lowest[seen], scale.highest[seen]
            found[chosen[place]] = discretised(lowest, highest, weights[seen], kind)
        else:
            found[chosen[place]] = LevelCounts(scale, weights)
    return found


def _moments(coding: Coding, chosen: list[int]) -> tuple[np.ndarray, dict[int, ColumnStatistics]]:
    """Each class's weight, and the moments. The second pass measures from the first one's means."""
    engine, literal = coding.engine, coding.engine.dialect.number

    def sums(terms: list[str]) -> np.ndarray:
        totals = ", ".join(f"COALESCE(SUM({term}), 0) AS s{i}" for i, term in enumerate(terms))
        labels, *found = engine.arrays(f"SELECT y, {totals} FROM {coding.values} AS v GROUP BY y")
        by_class = np.zeros((len(terms), coding.training.output.n_classes))
        by_class[:, labels.astype(np.intp)] = found
        return by_class

    def usable(i: int, term: str) -> str:
        return f"CASE WHEN ABS(x{i}) <= {literal(FARTHEST)} THEN {term} END"

    first = sums(["w", *(usable(i, term) for i in chosen for term in ("w", f"w * x{i}"))])
    if not chosen:
        return first[0], {}
    weights = first[1::2]
    divisors = np.where(weights > 0, weights, 1.0)
    means, terms = first[2::2] / divisors, []
    for i, mean in zip(chosen, means.tolist()):
        cases = " ".join(f"WHEN {label} THEN {literal(m)}" for label, m in enumerate(mean))
        apart = f"(x{i} - CASE y {cases} END)"
        terms += [usable(i, f"w * {apart}"), usable(i, f"w * {apart} * {apart}")]
    second = sums(terms)
    drifts = second[::2] / divisors  # what rounding left in each mean
    variances = np.maximum(second[1::2] / divisors - drifts**2, 0)
    return first[0], dict(zip(chosen, map(Moments, weights, means + drifts, variances)))
