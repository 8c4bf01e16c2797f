"""Sort each column once, into codes that every tree grown from the table shares."""

import threading
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from rulekit.language.program import Input
from rulekit.language.values import Kind
from rulekit.learners.shared.recoding import Part, Recoding
from rulekit.learners.trees.splits import GAP
from rulekit.table.columns import Column, Table, level_counts
from rulekit.table.privacy import too_few
from rulekit.table.training import Training
from rulekit.threads import in_parallel

# Below this many cells, handing work to threads costs more than it saves.
PARALLEL_CELLS = 400_000


@dataclass(frozen=True, eq=False)
class Sorting:
    codes: np.ndarray  # uint32 (columns, rows)
    n_codes: np.ndarray  # int64 per column, GAP included
    columns: tuple[Column, ...]  # of the table that was sorted, which may have had more rows
    column_codes: np.ndarray  # their codes
    pooled: dict[int, int]  # see Schema

    def bins(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """An ordered column's distinct values, twice: each is a bin. Too large to keep."""
        values = np.empty(self.n_codes[column])
        values[self.column_codes[column]] = self.columns[column].values
        return values[1:], values[1:]


@dataclass
class _Shared:
    """The sorting of one table, made when it is first wanted."""

    declared: tuple[Input, ...] | None
    origin: tuple[Training, np.ndarray] | None = None  # a larger table, and its rows that are here
    sorting: Sorting | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


_SHARED: WeakKeyDictionary[Table, _Shared] = WeakKeyDictionary()


def sorting_of(training: Training) -> Sorting:
    shared = _SHARED.setdefault(training.table, _Shared(training.declared))
    if shared.declared != training.declared and _changes_codes(training, shared.declared):
        return _sort(training)
    with shared.lock:
        if shared.sorting is None and shared.origin is not None:
            whole, rows = sorting_of(shared.origin[0]), shared.origin[1]
            shared.sorting = replace(whole, codes=whole.codes.take(rows, axis=1))
        shared.sorting = shared.sorting or _sort(training)
        return shared.sorting


def take_sorted(training: Training, rows: np.ndarray) -> Training:
    """`training.take(rows)`, but a tree learner will reuse the sorting of the whole table."""
    part = training.take(rows)
    # Rows that lack one of the codes of ordered text would number the others differently.
    if not any(column.order and column.codes for column in training.table.columns):
        _SHARED[part.table] = _Shared(part.declared, (training, rows))
    return part


def _changes_codes(training: Training, other: tuple[Input, ...] | None) -> bool:
    """Whether either declaration has a default for a column with gaps, or other special codes."""
    pairs = (zip(training.table.columns, inputs or ()) for inputs in (training.declared, other))
    return any(
        (item.default is not None and column.gaps().any()) or item.codes != column.codes
        for pair in pairs
        for column, item in pair
    )


def _sort(training: Training) -> Sorting:
    columns = training.table.columns
    if training.declared:
        columns = tuple(map(filled, columns, training.declared))
    recoding, pooled = Recoding(training.inputs), {}
    columns = recoding.columns(columns)
    codes = np.empty((len(columns), training.table.n_rows), np.uint32)
    run = in_parallel if codes.size > PARALLEL_CELLS else map
    n_codes = list(run(lambda c: _encode(columns[c], codes[c]), range(len(columns))))
    for c, part in enumerate(recoding.parts):
        rows = level_counts(columns[c], training.row_counts) if columns[c].levels else np.zeros(0)
        if len(rare := rare_codes(part, rows, training.n_observed)):
            codes[c, np.isin(codes[c], rare)] = pooled[c] = int(rare[-1])
    return Sorting(codes, np.array(n_codes, np.int64), columns, codes, pooled)


def rare_codes(part: Part, rows: np.ndarray, total: float) -> np.ndarray:
    """The codes that no test may name, given the rows of each level. They act as the last one."""
    is_declared = part.holds == "codes" and not part.source.order
    is_rare = too_few(rows, total) & (part.item.kind is not Kind.BOOLEAN and not is_declared)
    if part.holds == "codes" and is_rare.any():
        is_rare[-1] = True  # a test of "all other values" would list the rest
    return is_rare.nonzero()[0] + 1


def filled(column: Column, declared: Input) -> Column:
    """The column with its default in each gap."""
    if declared.default is None or not (gaps := column.gaps()).any():
        return column
    if column.levels is None:
        return replace(column, values=np.where(gaps, np.float64(declared.default), column.values))
    levels = tuple(dict.fromkeys((*column.levels, declared.default)))
    codes = np.where(gaps, levels.index(declared.default), column.values)
    return replace(column, values=codes, levels=levels)


def _encode(column: Column, codes: np.ndarray) -> int:
    """Write the column's codes, and return how many there can be."""
    if column.levels is not None:
        np.add(column.values, 1, out=codes, casting="unsafe")
        return len(column.levels) + 1
    values = np.ascontiguousarray(column.values, np.float64)
    gaps = np.isnan(values)
    order, ordered = _in_order(values[~gaps] if gaps.any() else values)
    if len(order) < len(values):
        codes[gaps], order = GAP, (~gaps).nonzero()[0][order]
    ranks = np.ones(len(order), np.uint32)
    ranks[1:] = ordered[1:] != ordered[:-1]
    codes[order] = np.add.accumulate(ranks, out=ranks)
    return int(ranks[-1]) + 1 if len(ranks) else 1


def _in_order(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order that sorts some doubles, and the doubles in it.

    numpy sorts several times faster than it argsorts, so each row's number rides in the lowest
    bits of its value. Values that differ in those bits alone are put right afterwards.
    """
    bits, low_bits = values.view(np.int64), (1 << len(values).bit_length()) - 1
    order = bits >> 63
    order &= np.iinfo(np.int64).max
    order ^= bits  # negative numbers now sort as integers too
    order &= ~low_bits
    order |= np.arange(len(values))
    order.sort()
    order &= low_bits
    ordered = values[order]
    if (ordered[1:] < ordered[:-1]).any():
        mended = ordered.argsort(kind="stable")  # fast on what is nearly sorted
        return order[mended], ordered[mended]
    return order, ordered
