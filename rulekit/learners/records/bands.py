"""A model's own bands and sets of one input: the values that none of its tests tells apart."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from rulekit.language.printer import condition_text
from rulekit.language.program import Input, Program
from rulekit.language.rules import Test
from rulekit.language.values import Kind
from rulekit.learners.records.histograms import cut_at, rows_in_bins
from rulekit.passes.regions.axes import Axis, NominalAxis, OrderedAxis, members_of
from rulekit.passes.regions.bits import each
from rulekit.table.columns import Column, categories

_MAX_CONDITIONS = 2_000  # a larger model, such as a forest, cuts everywhere
_MAX_TESTS = {Kind.TEXT: 300}
_MAX_CUTS = 40  # more say nothing that the tenths do not


@dataclass(frozen=True, eq=False)
class Bands:
    """The bands, and the reference rows in each. They name no value that the rules do not."""

    axis: Axis
    cells: tuple[int, ...]  # of the axis, for each band
    names: tuple[str, ...]
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def of(cls, program: Program, item: Input, tests: Sequence[Test]) -> Self:
        named = set(members_of(tests))
        subject = replace(item, known=None, order=tuple(v for v in item.order if v in named))
        is_nominal = item.kind in (Kind.TEXT, Kind.BOOLEAN)
        axis = (NominalAxis if is_nominal else OrderedAxis)(subject, tests, False)
        parts = [axis.possible]
        for held in map(axis.cells, tests):
            parts = [side for part in parts for side in (part & held, part & ~held) if side]
        parts.sort(key=lambda part: min(each(part & axis.values), default=0))
        names = (
            " or ".join(condition_text(program, axis.tests(c)) for c in axis.writable_parts(part))
            for part in parts
        )
        return cls(axis, tuple(parts), tuple(names))

    @property
    def checksum(self) -> str:
        """Counts in a file hold for as long as the rules make the same bands."""
        return hashlib.blake2b(ascii(self.names).encode(), digest_size=4).hexdigest()

    def places(self, column: Column) -> np.ndarray:
        """The band of each row."""
        codes, bands = self._coded(column)
        return bands.take(codes)

    def count(self, column: Column, weights: np.ndarray | None = None) -> np.ndarray:
        return rows_in_bins(*self._coded(column), weights, len(self.cells))

    def _coded(self, column: Column) -> tuple[np.ndarray, np.ndarray]:
        """A code for each row, and the band of each code."""
        axis = self.axis
        band_of = {cell: band for band, own in enumerate(self.cells) for cell in each(own)}
        if column.levels is not None or not isinstance(axis, OrderedAxis):
            column = categories(column)
            cells = [axis.cell_of(v).bit_length() - 1 for v in (None, *(column.levels or ()))]
            codes = column.values + 1
        else:
            cells = list(range(1 + len(axis.starts) + len(axis.subject.special)))
            codes = cut_at(column.values, axis.starts[1:], axis.subject.special)
        return codes, np.array([band_of.get(cell, 0) for cell in cells], np.intp)


def bands_of(program: Program) -> dict[str, Bands]:
    """Of each input in use that rules test, with no rows counted yet."""
    if program.n_conditions > _MAX_CONDITIONS:
        return {}
    inputs, tests = {item.name: item for item in program.used_inputs}, defaultdict(list)
    for test in program.without_later_steps().tests_on(inputs):
        tests[test.subject].append(test)
    found = {
        name: Bands.of(program, item, tests[name])
        for name, item in inputs.items()
        if 0 < len(tests[name]) <= _MAX_TESTS.get(item.kind, _MAX_CUTS)
    }
    return {name: bands for name, bands in found.items() if len(bands.cells) > 1}
