"""The warning that scoring gives by itself when its rows are grossly unlike the training rows.

A quick screen looks at a few rows of each table. Only inputs that it suspects are judged properly.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from math import nextafter
from time import perf_counter

import numpy as np

from rulekit.errors import DataError
from rulekit.language.about import Histogram
from rulekit.language.program import Input, Program
from rulekit.language.values import Kind, Value
from rulekit.monitoring.sample import Sample
from rulekit.progress import log
from rulekit.table.columns import Column, Matrix, Table
from rulekit.wording import counted, quoted

_MIN_ROWS, _SCREENED_ROWS, _SAMPLE_ROWS = 50, 256, 1_000
_SUSPECT_NOVEL, _SUSPECT_SHIFT = 0.012, 0.15  # shares of the rows, well short of a gross breach
_MAX_WARNINGS = 3
_FREE_CHECKS = 5
_TIME_SHARE = 0.005  # the most that later checks may take, when calls come in quick succession
# `drift` reports a damaged profile; scoring goes on without it.
_DAMAGE = LookupError, TypeError, ValueError, ArithmeticError


class Watch:
    """Judges a sample of the scored rows by the file's profile. Each input is warned of once."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._profile = program.profile.inputs
        # Later rows have later dates, which is no fault.
        inputs = (item for item in program.used_inputs if item.kind is not Kind.DATE)
        self._choose([item for item in inputs if item.name in self._profile])
        self._stream: Sample | None = None
        self._n_checks, self._next_check = 0, 0.0

    def add(self, table: Table) -> None:
        """Take one batch of a stream. Call `warn` at its end."""
        self._stream = self._stream or Sample(self._inputs, _SAMPLE_ROWS)
        self._stream.add(table)

    def warn(self) -> None:
        sample = self._stream
        if sample and sample.n_rows >= _MIN_ROWS and (suspects := self._suspects(sample.table())):
            self._examine(sample, suspects)

    def check(self, table: Table | Matrix) -> None:
        """Judge one whole table, unless the last check was only just made."""
        if table.n_rows < _MIN_ROWS or (start := perf_counter()) < self._next_check:
            return
        if suspects := self._suspects(table):
            sample = Sample(suspects, _SAMPLE_ROWS)
            sample.add(table)
            self._examine(sample, suspects)
        self._n_checks += 1
        if self._n_checks >= _FREE_CHECKS:
            self._next_check = start + (perf_counter() - start) / _TIME_SHARE

    def _choose(self, inputs: list[Input]) -> None:
        """Watch these. Of a number, the shares of the rows past four points are compared."""
        self._inputs = inputs
        try:
            self._ordered = [item for item in inputs if self._profile[item.name].edges]
            self._nominal = [item for item in inputs if not self._profile[item.name].edges]
            marks = [_screening_points(self._profile[item.name]) for item in self._ordered]
            found = np.array(marks, np.float64).reshape(-1, 6).T
            self._points, self._usual = found[:4, :, None].copy(), found[4:]
        except _DAMAGE:
            self._choose([])

    def _suspects(self, table: Table | Matrix) -> list[Input]:
        rows, found = slice(None, None, table.n_rows // _SCREENED_ROWS | 1), []
        with suppress(*_DAMAGE):
            for item in self._nominal:
                if _is_odd_category(self._profile[item.name], table.by_name[item.name], rows):
                    found.append(item)
        if not (ordered := self._ordered):
            return found
        if isinstance(table, Matrix):
            cells = table.cells[rows].T[[table.positions[item.name] for item in ordered]]
        else:
            cells = np.array([table.by_name[item.name].values[rows] for item in ordered])
        cells = np.array(cells, np.float64, order="C")
        for line, item in zip(cells, ordered):
            if item.special:
                line[np.isin(line, item.special)] = np.nan
        passed = np.packbits(cells >= self._points, axis=2)
        shares = np.bitwise_count(passed).sum(axis=2) / cells.shape[1]
        is_odd = shares[0] - shares[2] + shares[3] >= _SUSPECT_NOVEL
        is_odd |= abs(shares[:2] - self._usual).max(axis=0) >= _SUSPECT_SHIFT
        return found + [ordered[place] for place in is_odd.nonzero()[0]]

    def _examine(self, sample: Sample, suspects: list[Input]) -> None:
        from rulekit.learners.records.profile import recorded_inputs
        from rulekit.monitoring.stability import GROSS, stability_of

        try:
            profile = recorded_inputs(self._program)
        except DataError:
            return
        columns, breaches = sample.table().by_name, []
        for name in (item.name for item in suspects if item.name in profile):
            unseen: Counter[Value] = Counter()
            rows = profile[name].count(columns[name], unseen=unseen)
            found = stability_of(name, profile[name], rows, GROSS, unseen, sample.cells[name])
            if found.breach:
                breaches.append(found)
        if not breaches:
            return
        warned = {found.name for found in breaches}
        self._choose([item for item in self._inputs if item.name not in warned])
        breaches.sort(key=lambda found: -found.psi)
        lines = [f"{quoted(b.name)}: {'; '.join(b.findings)}" for b in breaches[:_MAX_WARNINGS]]
        if n_more := len(breaches) - len(lines):
            lines.append(f"and {counted(n_more, 'more input')}")
        of_sample = ", by a sample of them" if sample.n_seen > sample.n_rows else ""
        log.warning(
            f"these rows are very unlike the training rows{of_sample}, so the answers may be "
            "wrong; `rulekit drift` tells more\n  " + "\n  ".join(lines)
        )


def _screening_points(usual: Histogram) -> tuple[float, ...]:
    """Below all, the middle and the two ends; then the usual shares past the first two."""
    ends, n_rows = list(map(float, usual.edges or ())), sum(usual.rows) + usual.missing
    rows, middle = usual.rows[: len(ends) - 1], (len(ends) - 1) // 2  # without special codes
    points = -np.inf, ends[middle], ends[0], nextafter(ends[-1], np.inf)
    return *points, sum(rows) / n_rows, sum(rows[middle:]) / n_rows


def _is_odd_category(usual: Histogram, column: Column, rows: slice) -> bool:
    cells, levels = column.values[rows], column.levels
    if levels is None:
        sizes: Iterable[tuple[Value, int]] = Counter(cells[cells == cells].tolist()).items()
    else:
        sizes = zip(levels, np.bincount(cells + 1).tolist()[1:])
    found = {value: n / len(cells) for value, n in sizes if n}
    n_rows = sum(usual.rows) + usual.missing + usual.rare
    moves = [found.pop(value, 0) - n / n_rows for value, n in zip(usual.values or (), usual.rows)]
    is_novel = sum(found.values()) - usual.rare / n_rows >= _SUSPECT_NOVEL
    return is_novel or sum(map(abs, [*moves, sum(moves)])) >= 2 * _SUSPECT_SHIFT
