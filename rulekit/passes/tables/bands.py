"""A table of one column as bands: each value is in exactly one, so their order means nothing.

A row that asks nothing takes the values that no band does.
"""

from dataclasses import replace
from itertools import pairwise

from rulekit.errors import UnsupportedError
from rulekit.language.program import Input
from rulekit.language.rules import Op
from rulekit.language.spelling import name_text, value_text
from rulekit.language.values import Kind, Value
from rulekit.passes.blocks import OPPOSITE
from rulekit.passes.probe_values import beside, unseen
from rulekit.passes.tables.entries import ANY, Entry
from rulekit.passes.tables.form import DecisionTable, Row


def as_bands(table: DecisionTable) -> DecisionTable:
    """The same rows, each with both its ends; or the table as it is, if bands cannot say it."""
    if len(table.columns) != 1:
        return table
    (subject,), entries = table.columns, [row.entries[0] for row in table.rows]
    bands = []
    for n, entry in enumerate(entries):
        above = entries[:n]
        taken = [value for other in above for value in other.only or ()]
        band = entry._replace(missing=entry.missing and not any(e.missing for e in above))
        if entry.only is not None:
            free = (v for v in entry.only if not any(e.holds(subject, v) for e in above))
            band = band._replace(only=tuple(free))
        else:
            highs = [other.high for other in above if other.high]
            if highs and not band.low:
                band = band._replace(low=(OPPOSITE[highs[-1][0]], highs[-1][1]))
            lows = [other.low for other in above if other.low and not other.high]
            if lows and not band.high:
                band = band._replace(high=(OPPOSITE[lows[-1][0]], lows[-1][1]))
            holes = (value for value in taken if band.holds(subject, value))
            band = band._replace(excluded=tuple(dict.fromkeys((*band.excluded, *holes))))
        bands.append(band)
    values = _probes(table)
    firsts = [[next(n for n, e in enumerate(entries) if e.holds(subject, v))] for v in values]
    for last in [bands[-1], ANY] if bands[-1].cuts else [ANY]:
        rows = (row._replace(entries=(b,)) for row, b in zip(table.rows, [*bands[:-1], last]))
        banded = replace(table, rows=tuple(rows), is_bands=True)
        if ANY not in bands[:-1] and firsts == [_bands_with(banded, value) for value in values]:
            return banded
    return table


def as_list(table: DecisionTable) -> DecisionTable:
    """Bands in order, each with only the tests that those above leave necessary.

    A gap or an overlap is refused, with the rows' places and an example.
    """
    (subject,) = table.columns
    for value in _probes(table):
        found = [table.rows[n].place for n in _bands_with(table, value)]
        example = "is missing" if value is None else f"= {value_text(subject.kind, value)}"
        example = f"a row where {name_text(subject.name)} {example}"
        if found[1:]:
            raise UnsupportedError(
                f"{found[1]}: this band overlaps that of {found[0]}: {example} is in both; "
                "change one of them"
            )
        if not found:
            raise UnsupportedError(
                f"{_nearest(table, value).place}: the bands leave a gap: {example} is in none; "
                "widen a band, or add one"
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


def _bands_with(table: DecisionTable, value: Value | None) -> list[int]:
    rows = list(enumerate(table.rows))
    found = [n for n, row in rows if row.entries[0].holds(table.columns[0], value)]
    return [n for n in found if not table.rows[n].is_otherwise] or found


def _nearest(table: DecisionTable, value: Value | None) -> Row:
    def distance(row: Row) -> float:
        cuts = row.entries[0].cuts if isinstance(value, float) else []
        return min((abs(cut - float(value or 0)) for _, cut in cuts), default=float("inf"))

    return min(table.rows, key=distance)


def _probes(table: DecisionTable) -> list[Value | None]:
    """A value from each stretch that the entries tell apart, the roundest first."""
    subject = table.columns[0]
    named = [value for row in table.rows for value in row.entries[0].constants]
    values = sorted({*named, *subject.special})
    if subject.kind is Kind.BOOLEAN:
        values = [0.0, 1.0]
    elif subject.kind is Kind.TEXT:
        values += [*(subject.known or ()), unseen(subject.kind, values)]
    else:
        numbers = list(map(float, values))
        between = [a / 2 + b / 2 for a, b in pairwise(numbers) if a != -b or abs(a) < 1e308]
        between += [numbers[0] - 1, numbers[-1] + 1] if numbers else [0.0]
        values = [*(between if subject.kind is Kind.NUMBER else ()), *values]
        values += beside(subject.kind, numbers or [0.0])
    return [*(value for value in values if value not in subject.missing), None]
