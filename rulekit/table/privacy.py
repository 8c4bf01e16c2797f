"""Keep a table's rare values, which may be people's names or figures, out of a program."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np

from rulekit.language.claims import Monotone
from rulekit.language.examples import Examples
from rulekit.language.program import Input, Program
from rulekit.language.rules import constants_of
from rulekit.language.values import FIRST_DAY, LAST_DAY, Kind, Value
from rulekit.table.columns import Column, Table, look_alikes, value_counts

FEW_ROWS = 5
_SMALL_TABLE = 200  # rows, of which no value can be spared
_STAND_IN = "(other)"


def is_common(rows: float, total: float) -> bool:
    """In 5 rows and a thousandth of the table. In a tiny one, 2 rows and a tenth will do."""
    return rows >= max(2, min(FEW_ROWS, total / 10), total / 1000)


def too_few(rows: np.ndarray, total: float) -> np.ndarray:
    """Which values have too few rows for a rule or a table's line to name them."""
    return (rows > 0) & (rows < FEW_ROWS) & (total >= _SMALL_TABLE)


def without_rare_values(
    program: Program,
    table: Table | None = None,
    counts: np.ndarray | None = None,
    written: Iterable[Input] = (),
    earlier: Iterable[Input] = (),
) -> Program:
    """The program with only the known values and defaults that are tested, or common in the table.

    `counts` are the observed rows behind each of the table's. What the user has `written` stays.
    So does what an `earlier` model declared, unless the table shows it to be rare.
    """
    if any(isinstance(step, Examples) for step in program.steps):
        return program  # it holds the rows themselves
    tested, columns = _tested_values(program), table.by_name if table else {}
    total = 0.0 if table is None else table.n_rows if counts is None else float(counts.sum())
    own, old = ({item.name: item for item in items} for items in (written, earlier))

    def private(item: Input) -> Input:
        column, nothing = columns.get(item.name), Input(item.name, item.kind)
        mine, was = own.get(item.name, nothing), old.get(item.name, nothing)
        if item.known:
            rows = {} if column is None else value_counts(column, counts)
            kept = {*tested[item.name], *(mine.known or ()), mine.default}
            kept.update(value for value in was.known or () if not rows.get(value))
            kept.update(value for value, n in rows.items() if is_common(n, total))
            kept.update(() if column is None or column.is_guessed else item.order)
            if item.kind is Kind.TEXT:
                # Unlisted, these would be read from a file as a value like them, or as a gap.
                kept.update(look_alikes(item.known, [v for v in item.known if v in kept]))
                kept.update(value for value in item.known if not str(value).strip())
            return _listing(item, kept)
        is_ours = item.default not in (None, mine.default, was.default, *tested[item.name])
        if column is None or column.levels is not None or not is_ours:
            return item
        return _with_round_default(item, column, counts, total)

    return replace(program, inputs=tuple(map(private, program.inputs)))


def _tested_values(program: Program) -> Mapping[str, set[Value]]:
    """For each subject, the values that tests other than cuts name."""
    found: dict[str, set[Value]] = defaultdict(set)
    for block in filter(None, (*program.all_blocks, program.guard)):
        tests = block.tests
        naming = ~(tests.is_cut | tests.is_gap)
        pairs = zip(tests.subject[naming].tolist(), tests.operand[naming].tolist())
        for subject, place in set(pairs):
            operand = tests.operands[place]
            found[tests.subjects[subject]].update(operand if type(operand) is tuple else [operand])
    claims = (claim for claim in program.claims if not isinstance(claim, Monotone))
    for test in (test for claim in claims for test in claim.tests):
        found[test.subject].update(constants_of(test))
    return found


def _listing(item: Input, kept: Collection[Value | None]) -> Input:
    """The input with only these of its known values."""
    listed = item.known or ()
    known, default = [value for value in listed if value in kept], item.default
    if len(known) == len(listed):
        return item
    if default is not None and default not in kept:
        # No rule tests it, so any other value that none tests gives the same answers.
        default = _STAND_IN if item.kind is Kind.TEXT else max(map(float, known), default=0.0) + 1
        while default in kept or default in item.missing:
            default = default + "?" if isinstance(default, str) else default + 1
        known.append(default)
    order = tuple(value for value in item.order if value in kept)
    return replace(
        item, known=tuple(known) or None, order=order, default=default, has_others=bool(known)
    )


def _blurred(value: float, span: float) -> float:
    """To two digits of the value or of its column's span, whichever is finer."""
    scale = span if 0 < span < abs(value) else abs(value)
    is_ordinary = scale > 0 and abs(value) < 1e300
    return round(value, 1 - math.floor(math.log10(scale))) + 0.0 if is_ordinary else value


def _with_round_default(
    item: Input, column: Column, counts: np.ndarray | None, total: float
) -> Input:
    """A median is some row's value."""
    default, values = float(item.default or 0), column.values
    if default == float(f"{default:.2g}") or item.kind is Kind.BOOLEAN:
        return item
    is_same = values == default
    if is_common(float((is_same if counts is None else counts[is_same]).sum()), total):
        return item
    span = float(np.fmax.reduce(values)) - float(np.fmin.reduce(values))
    rounded = _blurred(default, span)
    if item.kind is Kind.DATE:
        rounded = min(max(round(rounded, 0), FIRST_DAY), LAST_DAY)
    is_real = rounded not in (*item.missing, *item.special)
    return replace(item, default=rounded) if is_real else item
