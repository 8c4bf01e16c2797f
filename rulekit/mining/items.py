"""A table as items: the tests that a rule may use, each with the set of rows that pass it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rulekit.errors import SettingError, suggestion
from rulekit.language.printer import text_of_test
from rulekit.language.rules import Op, Test
from rulekit.language.spelling import name_text
from rulekit.language.values import Kind
from rulekit.learners.shared.binning import quantile_cuts
from rulekit.learners.shared.bitsets import members, packed, set_sizes, sets_by_code
from rulekit.table.columns import Column, categories, level_counts
from rulekit.table.labels import answer_kind
from rulekit.table.training import Training
from rulekit.wording import quoted

MAX_SET_BYTES = 2**29  # past this, the rarest items are left out

_FEW_LEVELS = 64
_PUNCTUATION = re.compile(r'\s*(==?|<=|>)\s*|[`"]')


ItemRows = tuple[Test, np.ndarray]  # a test, and the set of the rows that pass it


@dataclass(frozen=True, eq=False)
class Items:
    """With a target, the first `n_outcomes` items are its outcomes, and the rest are conditions.

    The outcomes of a number are high and low. They have no rows, and its `values` stand in.
    """

    tests: Sequence[Test]
    kinds: Mapping[str, Kind]  # of the tests' subjects
    sets: np.ndarray  # int64 (items, words)
    n_rows: int
    n_outcomes: int = 0
    values: np.ndarray | None = None
    training: Training | None = None  # with a target
    left_out: int = 0  # the rows of the commonest item for which there was no room
    # Of baskets: where each one starts in `contents`, which lists their items.
    starts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    contents: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint32))
    weights: np.ndarray | None = None  # these two as in `Training`
    copies: np.ndarray | None = None

    @property
    def n_observed(self) -> int:
        return self.n_rows if self.copies is None else int(self.copies.sum())

    @cached_property
    def shares(self) -> np.ndarray:
        """Each item's share of the rows, by weight."""
        if self.weights is None:
            return self.totals / self.n_rows
        return np.array([self.weights[members(s)].sum() for s in self.sets]) / self.weights.sum()

    @cached_property
    def moments(self) -> tuple[float, float]:
        """The mean and the standard deviation of `values`."""
        if self.values is None:
            return 0.0, 1.0
        mean = float(np.average(self.values, weights=self.weights))
        return mean, float(np.average((self.values - mean) ** 2, weights=self.weights)) ** 0.5

    @cached_property
    def totals(self) -> np.ndarray:
        return set_sizes(self.sets)

    @cached_property
    def columns(self) -> np.ndarray:
        if len(self.starts):
            return np.arange(len(self.tests))
        return _numbered([test.subject for test in self.tests])

    @cached_property
    def families(self) -> np.ndarray:
        """A condition has at most one of a family: a column's values, or its cuts on one side."""
        if len(self.starts):
            return self.columns
        return _numbered([(t.subject, t.op if t.op.is_cut else None) for t in self.tests])

    @cached_property
    def _sides(self) -> np.ndarray:
        """For each item, and then for none: 1 above a cut, -1 below one, or else 0."""
        sides = [{Op.GT: 1, Op.LE: -1}.get(test.op, 0) for test in self.tests[self.n_outcomes :]]
        return np.pad(np.array(sides, np.int64), (self.n_outcomes, 1))

    def shapes(self, rules: np.ndarray) -> np.ndarray:
        """A key for each rule. Rules that differ only in where they cut have the same key."""
        sides, columns = self._sides[rules], self.columns[rules] + len(self.tests)
        # Two numbers that are high together are low together too, whichever comes first.
        is_pair = sides[:, :2].all(axis=1) & (rules[:, 2:] < 0).all(axis=1)
        sides[is_pair, :2] = sides[is_pair, :2].prod(axis=1, keepdims=True)
        shapes = np.where(sides, sides * columns, rules)
        shapes[is_pair, :2] = np.sort(shapes[is_pair, :2], axis=1)
        shapes[:, 1:].sort(axis=1)
        return shapes

    @cached_property
    def texts(self) -> list[str]:
        """Each test in the rule language."""
        if len(self.starts):
            return [f"{name_text(test.subject)} == true" for test in self.tests]
        return [text_of_test(test, self.kinds[test.subject]) for test in self.tests]

    def rows_with(self, chosen: np.ndarray) -> np.ndarray:
        """The set of the rows that have all of some items. -1 is no item."""
        return np.bitwise_and.reduce(self.sets[chosen[chosen >= 0]])

    def members(self, chosen: np.ndarray) -> np.ndarray:
        return members(self.rows_with(chosen))

    def named(self, name: str, option: str) -> np.ndarray:
        """Flag the items of a column, or the one that is written so, with or without quotes."""
        found = np.array([test.subject == name for test in self.tests])
        if not found.any():
            found = np.array(list(map(_bare, self.texts))) == _bare(name)
        if not found.any():
            hint = suggestion(name, [*(test.subject for test in self.tests), *self.texts])
            remedy = hint or "; give a column, COL=VALUE, or an item of the baskets"
            raise SettingError(f"{option} names {quoted(name)}, which is not an item{remedy}")
        return found


def table_items(rows: Training, n_cuts: int, classes: Sequence[int] | None = None) -> Items:
    """With a target, `classes` are those that a rule may conclude. A number has none."""
    table, kinds = rows.table, {column.name: column.kind for column in rows.table.columns}
    counts = {c.name: level_counts(c) for c in table.columns if c.levels is not None}
    left_out = most_left_out(np.concatenate([np.zeros(0, int), *counts.values()]), table.n_rows)
    found = [] if classes is None else _outcomes(rows, classes)
    n_outcomes = len(found)
    for column in table.columns:
        if column.levels is None:
            found += _cut_items(column, n_cuts)
        else:
            found += _level_items(column, np.flatnonzero(counts[column.name] > left_out))
        if (gaps := column.gaps()).any():
            found.append((Test(column.name, Op.MISSING), packed(gaps)))
    if n_outcomes:
        kinds[rows.output.name] = answer_kind(rows.output) if classes else Kind.NUMBER
    sets = np.array([own for _, own in found], np.int64).reshape(-1, (table.n_rows + 63) // 64)
    values, training = rows.target if classes == [] else None, rows if n_outcomes else None
    items = Items(
        [test for test, _ in found],
        kinds,
        sets,
        table.n_rows,
        n_outcomes,
        values,
        training,
        left_out,
    )
    return (
        items
        if rows.weights is None
        else replace(items, weights=rows.weights, copies=rows.row_counts)
    )


def most_left_out(counts: np.ndarray, n_rows: int) -> int:
    """Items in this many rows or fewer must be left out, for the others to fit in memory."""
    room = MAX_SET_BYTES // (n_rows // 8 + 8)
    return int(np.sort(counts)[-room - 1]) if len(counts) > room else 0


def _outcomes(training: Training, classes: Sequence[int]) -> list[ItemRows]:
    name, labels, target = training.output.name, training.output.classes, training.target
    if labels:
        return [(Test(name, Op.EQ, labels[index]), packed(target == index)) for index in classes]
    mean, no_rows = float(f"{target.mean():.4g}"), packed(np.zeros(len(target), np.bool_))
    return [(Test(name, op, mean), no_rows) for op in (Op.GT, Op.LT)]


def _cut_items(column: Column, n_cuts: int) -> Iterator[ItemRows]:
    for code in column.special:
        yield Test(column.name, Op.EQ, code), packed(column.values == code)
    column = replace(column, values=column.places(), special=())
    present = column.values[~column.gaps()]
    cuts = quantile_cuts(present, n_cuts + 1, column.kind is Kind.DATE)
    if len(cuts) < 2 and len(values := np.unique(present)) <= 2 and np.isfinite(values).all():
        # `flag == 1` reads better than `flag > 0`.
        yield from _level_items(categories(column), np.arange(len(values)))
        return
    for op, compare in ((Op.GT, np.greater), (Op.LE, np.less_equal)):
        for cut in cuts:
            yield Test(column.name, op, float(cut)), packed(compare(column.values, cut))


def _level_items(column: Column, kept: np.ndarray) -> Iterator[ItemRows]:
    levels = column.levels or ()
    sets: Iterable[np.ndarray] = (packed(column.values == code) for code in kept.tolist())
    if len(kept) > _FEW_LEVELS:
        codes = np.full(len(levels) + 1, len(kept))
        codes[kept] = np.arange(len(kept))
        sets = sets_by_code(codes[column.values], len(kept) + 1)
    return zip((Test(column.name, Op.EQ, levels[code]) for code in kept), sets)


def _numbered(keys: Sequence[object]) -> np.ndarray:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def _bare(text: str) -> str:
    return _PUNCTUATION.sub(lambda found: (found[1] or "").replace("==", "="), text.strip())
