"""An engine's rows as small integers: the place of each value among its levels or its bins."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulekit.errors import DataError
from rulekit.language.program import Input
from rulekit.language.values import Kind, Value
from rulekit.learners.pushdown.bins import Bins, bin_code, level_code, quantile_bins
from rulekit.table.answers import answer_kind
from rulekit.table.cells import quoted
from rulekit.table.columns import Column
from rulekit.table.remote.engines import Code, Engine
from rulekit.table.training import Training
from rulekit.table.wanted import Remote

MAX_LEVELS = 10_000
_SETS_AT_ONCE = 30  # Spark groups by at most 64 columns

Scale = tuple[Value, ...] | Bins  # a nominal column's sorted levels, or an ordered one's bins


def cleaned(engine: Engine, item: Input, column: str) -> str:
    """An input's stored value: text, or a double. It is NULL if missing."""
    dialect = engine.dialect
    value = dialect.read(item, column)
    if item.kind in (Kind.TEXT, Kind.NUMBER):
        return value
    number = dialect.days.format(value) if item.kind is Kind.DATE else value
    return f"CAST({number} AS {dialect.double_type})"


def answer_columns(engine: Engine, training: Training) -> str:
    """Two columns of `t`: `y`, a class's index or a regressor's number, and the weight `w`."""
    output, dialect, remote = training.output, engine.dialect, training.remote
    assert remote is not None
    kind, answer = answer_kind(output), engine.relation.column(remote.target)
    if output.classes is None or kind is not Kind.NUMBER:  # an integer label keeps all its digits
        answer = cleaned(engine, Input(output.name, kind), answer)
    if output.classes is not None:
        literals = (dialect.label(int(c) if isinstance(c, bool) else c) for c in output.classes)
        cases = (f"WHEN {literal} THEN {index}" for index, literal in enumerate(literals))
        answer = f"CASE {answer} {' '.join(cases)} END"
    weight = remote.weight and dialect.read_number.format(engine.relation.column(remote.weight))
    return f"{answer} AS y, {weight or 1} AS w"


@dataclass(frozen=True)
class Coding:
    engine: Engine
    training: Training  # the sample
    remote: Remote

    @cached_property
    def values(self) -> str:
        """The rows with an answer: their stored values as `x0`, `x1`, ..., then `y` and `w`."""
        engine, remote, column = self.engine, self.remote, self.engine.relation.column
        selected = [
            f"{cleaned(engine, item, column(remote.columns[item.name]))} AS x{i}"
            for i, item in enumerate(self.training.inputs)
        ]
        selected.append(answer_columns(engine, self.training))
        rows = f"SELECT {', '.join(selected)} FROM {engine.relation.sql} AS t {engine.fence}"
        return f"(SELECT * FROM ({rows}) AS v WHERE y IS NOT NULL)"

    @cached_property
    def scales(self) -> list[Scale]:
        columns, limit = self.training.table.columns, self.remote.bins
        samples = [_present(column) for column in columns]
        found: dict[int, Sequence[Value]] = {
            i: np.unique(sample).tolist() if column.levels is None else column.levels
            for i, (column, sample) in enumerate(zip(columns, samples))
        }
        limits = [limit if column.levels is None else MAX_LEVELS for column in columns]
        if self.training.is_sample:
            found |= self._distinct([i for i in found if len(found[i]) <= limits[i]])
        scales: list[Scale] = []
        for i, column in enumerate(columns):
            if column.levels is not None:
                scales.append(_checked_levels(column, found[i]))
            elif len(found[i]) <= limit:
                scales.append(Bins(np.array(found[i], float), np.array(found[i], float)))
            else:
                scales.append(quantile_bins(samples[i], limit, column.kind is Kind.DATE))
        return scales

    @property
    def sizes(self) -> list[int]:
        """How many codes each column has, with the one for a gap."""
        return [1 + len(s.lowest if isinstance(s, Bins) else s) for s in self.scales]

    @cached_property
    def codes(self) -> str:
        """The same rows with codes, as `c0`, `c1`, ..., in place of values."""
        engine, codes = self.engine, {}
        for i, (scale, size) in enumerate(zip(self.scales, self.sizes)):
            if isinstance(scale, Bins):
                code = bin_code(engine, f"x{i}", scale)
            else:
                kind = Kind.TEXT if scale and isinstance(scale[0], str) else Kind.NUMBER
                code = level_code(f"x{i}", [engine.dialect.value(kind, v) for v in scale], 1, "0")
            codes[f"c{i}"] = Code(code, size)
        if n_classes := self.training.output.n_classes:
            codes["y"] = Code("y", n_classes)
        others = ["y"] * (not n_classes) + ["w"] * (self.remote.weight is not None)
        return engine.keep_codes(codes, others, f"{self.values} AS v")

    def _distinct(self, columns: Sequence[int]) -> dict[int, Sequence[Value]]:
        """The values of these columns in the whole table, for a sample misses the rare ones."""
        found: dict[int, Sequence[Value]] = {}
        for start in range(0, len(columns), _SETS_AT_ONCE):
            some = columns[start : start + _SETS_AT_ONCE]
            names, sets = (", ".join(form.format(i) for i in some) for form in ("x{}", "(x{})"))
            rows = self.engine.rows(
                f"SELECT {names} FROM {self.values} AS v GROUP BY GROUPING SETS ({sets})"
            )
            for place, i in enumerate(some):
                values = {row[place] for row in rows} - {None}
                found[i] = sorted(v if isinstance(v, str) else v + 0.0 for v in values)
        return found


def _present(column: Column) -> np.ndarray:
    """An ordered column's values, sorted."""
    values = column.values[~column.gaps()] if column.levels is None else ()
    return np.sort(np.asarray(values, np.float64)) + 0.0


def _checked_levels(column: Column, levels: Sequence[Value]) -> tuple[Value, ...]:
    if len(levels) > MAX_LEVELS:
        raise DataError(
            f"{quoted(column.name)} has more than {MAX_LEVELS:,} categories, the limit "
            "inside an engine; leave it out with --ignore, or group its values in a --query"
        )
    return tuple(levels)
