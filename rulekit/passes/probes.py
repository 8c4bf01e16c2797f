"""Generate rows that probe a program: on its cuts, in a region, or at the edge of a decision.

Proofs, `diff`, `verify` and the check of an import all get their rows here.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from random import Random

import numpy as np

from rulekit.language.block import Block
from rulekit.language.examples import Examples
from rulekit.language.program import Input, Program
from rulekit.language.values import FIRST_DAY, LAST_DAY, Kind, Value
from rulekit.passes.probe_values import beside, constants_in, gaps, unseen
from rulekit.passes.regions.axes import GAP, Axis, OrderedAxis, read_as
from rulekit.passes.regions.bits import each, first_run
from rulekit.passes.regions.space import Box, Space

# Stored values, but with each as it is given: text is not yet trimmed, and NaN is not yet None.
Row = dict[str, Value | None]
# What the named numbers come to on a row. None is missing.
Values = Mapping[str, float | None]

_ORDINARY: dict[Kind, Value] = {Kind.TEXT: "other", Kind.DATE: 19_000.0}
_TRIALS = 60
_ODD_SHARE = 0.12  # of the cells of `columns`


def as_read(inputs: Iterable[Input], row: Row) -> Row:
    """The row as the interpreter takes it."""
    return {item.name: read_as(item, row[item.name]) for item in inputs}


class RowGenerator:
    """Draws rows around the values that some programs mention. The same rows come every time."""

    def __init__(self, inputs: Iterable[Input], programs: Sequence[Program], closed: bool) -> None:
        self.inputs = {item.name: item for item in inputs}
        self.programs, self.closed = programs, closed
        self.random = Random(0)
        self.ordinary: Row = {name: _ordinary(item) for name, item in self.inputs.items()}

    def example_values(self, space: Space, box: Box) -> Row:
        """A round value for each input that a box restricts."""
        return {name: space.axes[name].example(box[name]) for name in box if name in self.inputs}

    def example(self, space: Space, box: Box) -> Row:
        return self.ordinary | self.example_values(space, box)

    def plainer(self, row: Row, will_do: Callable[[Row], bool]) -> Row:
        """The row with ordinary values, or ones beside the nearest cut, wherever those will do."""
        for name, item in self.inputs.items():
            value, choices = row[name], [self.ordinary[name]]
            if item.kind is Kind.NUMBER and isinstance(value, float):
                cuts = (float(cut) for cut in self._mentioned[name] if cut not in item.special)
                near = min(cuts, key=lambda cut: abs(cut - value), default=value)
                choices += near, near + 1, near - 1, round(value, 0)
            tried = (row | {name: choice} for choice in choices)
            row = next((other for other in tried if other == row or will_do(other)), row)
        return row

    def combinations(self, blocks: Sequence[Block], most: int) -> Iterator[Row]:
        """All rows of the values in and beside the blocks' tests, or none if they are too many."""
        named = constants_in(blocks)
        values = [
            [*gaps(item), *beside(item.kind, sorted(named[name].union(item.special)))]
            for name, item in self.inputs.items()
        ]
        if math.prod(map(len, values)) <= most:
            yield from (dict(zip(self.inputs, row)) for row in product(*values))

    def columns(
        self, numbers: Mapping[str, Sequence[Value]], n_answered: int, most_refused: int
    ) -> dict[str, list[Value | None]]:
        """A table of known values or the given numbers, with some gaps and unseen values.

        Its last rows each have one value on which the program abstains.
        """
        random, columns, refused = self.random, {}, []
        refusing = [test for p in self.programs for line in p.abstentions for test in line.tests]
        for name, item in self.inputs.items():
            usual, odd = _usual_and_odd(item, numbers.get(name, ()))
            bad = {v for t in refusing if t.subject == name for v in (*usual, *odd) if t.holds(v)}
            refused += [(name, value) for value in odd if value in bad]
            usual = [value for value in usual if value not in bad] or usual
            odd = [value for value in odd if value not in bad and value != math.inf]
            columns[name] = cells = random.choices(usual, k=n_answered + most_refused)
            for row in random.sample(range(len(cells)), int(_ODD_SHARE * len(cells)) if odd else 0):
                cells[row] = random.choice(odd)
        refused = random.sample(refused, min(len(refused), most_refused))
        for row, (name, value) in enumerate(refused, n_answered):
            columns[name][row] = value
        return {name: cells[: n_answered + len(refused)] for name, cells in columns.items()}

    def draw(self) -> Row:
        # The rates are drawn for each row, or else every row of a wide table would have a gap.
        missing = 0.0 if self.closed else self.random.choice([0.0, 0.0, 0.0, 0.15])
        far = self.random.choice([0.0, 0.0, 0.3, 1.0])
        chance = self.random.random
        return {
            name: None if chance() < missing else self._value(item, chance() < far)
            for name, item in self.inputs.items()
        }

    def draw_in(self, space: Space, box: Box) -> Row:
        """A row whose inputs are in the box. Its named numbers are whatever they come to."""
        row = self.draw()
        for name, cells in box.items():
            axis = space.axes[name]
            if name in self.inputs and not axis.cell_of(row[name]) & cells:
                row[name] = self._value_in(axis, 1 << self.random.choice(list(each(cells))))
        return row

    def aimed_at(self, space: Space, box: Box, values_of: Callable[[Row], Values]) -> Iterator[Row]:
        """Rows that may lie in a box which tests named numbers. The caller judges each."""
        spans = {
            name: axis.ends(first_run(cells & axis.values))
            for name, cells in box.items()
            if name not in self.inputs
            and isinstance(axis := space.axes[name], OrderedAxis)
            and cells & axis.values
        }
        missed: dict[tuple[str, bool], Row] = {}
        for _ in range(_TRIALS):
            row = self.draw_in(space, box)
            yield row
            values = values_of(row) if spans else {}
            for name, (low, high) in spans.items():
                if (value := values[name]) is not None and not low <= value <= high:
                    missed[name, value < low] = row
                    if (name, True) in missed and (name, False) in missed:
                        pair = missed.pop((name, True)), missed.pop((name, False))
                        yield from self.edge(*pair, is_under(values_of, name, low))

    def edge(
        self, start: Row, stop: Row, side_of: Callable[[Row], Hashable], halvings: int | None = None
    ) -> tuple[Row, Row]:
        """Bring two rows on different sides together, keeping the first on its side.

        They end as neighbours in one input, unless its distance is to be halved only so often.
        """
        side = side_of(start)
        names = [name for name in start if start[name] != stop[name]]
        while len(names) > 1:
            half = len(names) // 2
            middle = start | {name: stop[name] for name in names[:half]}
            if side_of(middle) == side:
                start, names = middle, names[half:]
            else:
                stop, names = middle, names[:half]
        item = self.inputs[names[0]]
        for _ in range(0 if self.closed and item.known else halvings or 64):
            value = _halfway(item.kind, start[item.name], stop[item.name], by_rank=not halvings)
            if value in (start[item.name], stop[item.name]):
                break
            middle = start | {item.name: value}
            start, stop = (middle, stop) if side_of(middle) == side else (start, middle)
        return start, stop

    def _value_in(self, axis: Axis, cell: int) -> Value | None:
        if isinstance(axis, OrderedAxis) and cell != GAP and not axis.is_date:
            low, high = axis.ends(cell)
            if math.isfinite(high - low):
                drawn = min(self.random.uniform(low, high), high)
                return short if low <= (short := float(f"{drawn:.4g}")) <= high else drawn
        return axis.example(cell)

    def _value(self, item: Input, far: bool) -> Value | None:
        """One near a value that is mentioned, or else `far` from any."""
        random = self.random
        if item.kind is Kind.BOOLEAN:
            return float(random.getrandbits(1))
        if self.closed and item.known:
            return random.choice([v for v in item.known if read_as(item, v) == v] or [None])
        value = random.choice(self._mentioned[item.name])
        if isinstance(value, str):
            return value if not far and read_as(item, value) == value else "other"
        if item.kind is Kind.DATE:
            step = random.randint(-4000, 4000) if far else random.randint(-30, 30)
            return min(max(value + step, FIRST_DAY), LAST_DAY)
        if far:
            return float(f"{random.choice([1, 1, -1]) * 10 ** random.uniform(-2, 6):.3g}")
        if item.known or random.random() < 0.3:
            return value
        return float(f"{value * random.gauss(1, 0.4) if value else random.gauss(0, 1):.4g}")

    @cached_property
    def _mentioned(self) -> dict[str, list[Value]]:
        found = constants_in([b for p in self.programs for b in (*p.all_blocks, p.guard) if b])
        for table in (s for p in self.programs for s in p.steps if isinstance(s, Examples)):
            for name, values in zip(table.subjects, zip(*table.rows())):
                found[name].update(value for value in values if value is not None)
        return {
            name: sorted({_ordinary(item), *(item.known or ()), *item.special, *found[name]})
            for name, item in self.inputs.items()
        }


def is_under(values_of: Callable[[Row], Values], name: str, bound: float) -> Callable[[Row], bool]:
    """Tells whether a row's named number is below a bound."""
    return lambda row: (value := values_of(row)[name]) is not None and value < bound


def _ordinary(item: Input) -> Value:
    choices = (item.default, *(item.known or ()))
    usable = (value for value in choices if value is not None and read_as(item, value) == value)
    return next(usable, _ORDINARY.get(item.kind, 1.0))


def _usual_and_odd(
    item: Input, numbers: Sequence[Value]
) -> tuple[Sequence[Value | None], Sequence[Value | None]]:
    if item.kind is Kind.BOOLEAN:
        return (0.0, 1.0), [None]
    new = unseen(item.kind, item.known or ())
    return item.known or ([new] if item.kind is Kind.TEXT else numbers or (0.0, 1.0)), [None, new]


def _halfway(kind: Kind, one: Value | None, other: Value | None, by_rank: bool) -> Value | None:
    """`by_rank` is halfway among all doubles, so that 64 halvings reach two neighbours."""
    if kind is Kind.BOOLEAN or not (isinstance(one, float) and isinstance(other, float)):
        return one
    if kind is Kind.DATE:
        return (one + other) // 2
    if not by_rank and math.isfinite(one + other):
        return (one + other) / 2
    rank = (_rank(one) + _rank(other)) // 2
    return math.copysign(np.int64(abs(rank)).view(np.float64), rank)


def _rank(number: float) -> int:
    return int(np.float64(abs(number)).view(np.int64)) * (-1 if number < 0 else 1)
