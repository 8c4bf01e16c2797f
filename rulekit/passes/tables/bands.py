"""A table of one column as bands: each value is in exactly one, so their order means nothing.

A row that asks nothing takes the values that no band does.
"""

from dataclasses import replace
from functools import reduce
from itertools import combinations
from operator import or_

from rulekit.errors import UnsupportedError
from rulekit.language.program import Input
from rulekit.language.rules import Op
from rulekit.language.spelling import name_text, value_text
from rulekit.passes.regions.axes import GAP, Axis, NominalAxis, OrderedAxis
from rulekit.passes.regions.bits import without
from rulekit.passes.tables.entries import ANY, Entry, entry_of
from rulekit.passes.tables.form import DecisionTable, Row


def as_bands(table: DecisionTable) -> DecisionTable:
    """The same rows, each with both its ends; or the table as it is, if bands cannot say it."""
    if len(table.columns) != 1:
        return table
    (axis, asked), bands = _cells(table), list[Row]()
    free = axis.possible
    for row, cells in zip(table.rows, asked):
        own, free = cells & free, without(free, cells)
        if (listed := row.entries[0].only) is not None or not own:
            values = tuple(value for value in listed or () if axis.cell_of(value) & own)
            band, is_exact = Entry(only=values, missing=bool(own & GAP)), True
        else:
            band, is_exact = entry_of(axis.subject, axis.tests(own)), axis.written(own) == own
        if len(bands) + 1 == len(asked):
            band = band if is_exact and band.cuts else ANY
        elif not is_exact or band == ANY:
            return table
        bands.append(row._replace(entries=(band,)))
    return replace(table, rows=tuple(bands), is_bands=True)


def as_list(table: DecisionTable) -> DecisionTable:
    """Bands in order, each with only the tests that those above leave necessary.

    A gap or an overlap is refused, with the rows' places and an example.
    """
    (axis, asked), (subject,) = _cells(table), table.columns

    def example(cells: int) -> str:
        value = axis.example(cells)
        told = "is missing" if value is None else f"= {value_text(subject.kind, value)}"
        return f"a row where {name_text(subject.name)} {told}"

    for (first, its), (second, cells) in combinations(zip(table.rows, asked), 2):
        if its & cells and first.is_otherwise == second.is_otherwise:
            raise UnsupportedError(
                f"{second.place}: this band overlaps that of {first.place}: "
                f"{example(its & cells)} is in both; change one of them"
            )
    if gap := without(axis.possible, reduce(or_, asked)):
        beside = (row for row, cells in zip(table.rows, asked) if cells & (gap << 1 | gap >> 1))
        raise UnsupportedError(
            f"{next(beside, table.rows[0]).place}: the bands leave a gap: {example(gap)} is in "
            "none; widen a band, or add one"
        )
    rows = sorted(table.rows, key=_position)
    if not rows[-1].is_otherwise:
        # Nothing else is left for the last, so none needs its lower end or its holes.
        gaps = next(n for n, row in enumerate(rows) if row.entries[0].missing)
        ladder = (_from_below(row, subject, n > gaps) for n, row in enumerate(rows[:-1]))
        rows = [*ladder, rows[-1]._replace(entries=(ANY,))]
    return replace(table, rows=tuple(rows), is_bands=False)


def _position(row: Row) -> tuple[bool, bool, bool, tuple[float, bool]]:
    (entry,) = row.entries
    high = (entry.high[1], entry.high[0] is Op.LE) if entry.high else (float("inf"), True)
    return row.is_otherwise, entry.only is None, entry.only is None and not entry.cuts, high


def _from_below(row: Row, subject: Input, are_gaps_taken: bool) -> Row:
    (entry,) = row.entries
    if not entry.high or entry.excluded:
        return row
    entry = Entry(high=entry.high, missing=entry.missing)
    if are_gaps_taken:  # no gap gets this far, so none need be kept out
        entry = entry._replace(missing=entry.holds(subject, subject.default))
    return row._replace(entries=(entry,))


def _cells(table: DecisionTable) -> tuple[Axis, list[int]]:
    """The column's axis, and where on it each row's entry holds."""
    (subject,) = table.columns
    asked = [row.entries[0].tests(subject) for row in table.rows]
    tests = [test for own in asked for test in own]
    is_ordered = any(test.op.is_ordered for test in tests)
    axis = (OrderedAxis if is_ordered else NominalAxis)(subject, tests, False)
    return axis, list(map(axis.cells_of_all, asked))
