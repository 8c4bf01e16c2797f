"""An engine's rows as small integers: the place of each value among its levels or its bins."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from rulekit.errors import DataError
from rulekit.language.program import Input
from rulekit.language.values import Kind, Value
from rulekit.learners.shared.binning import quantile_cuts
from rulekit.learners.shared.recoding import Part, Recoding
from rulekit.table.columns import Column
from rulekit.table.frames import Remote
from rulekit.table.labels import answer_kind
from rulekit.table.remote.engines import Engine, counting
from rulekit.table.training import Training
from rulekit.wording import quoted

MAX_LEVELS = 10_000
_SETS_AT_ONCE = 30  # Spark groups by at most 64 columns
_CELLS_PER_CUT = (4, 8, 32)
_FEW = 4


class BinRanges(NamedTuple):
    """Each bin's lowest and highest value. A row is in the first whose highest it does not pass."""

    lowest: np.ndarray
    highest: np.ndarray


Scale = tuple[Value, ...] | BinRanges  # a nominal column's sorted levels, or an ordered one's bins


def _case(value: str, results: Mapping[str, str], otherwise: str = "NULL") -> str:
    branches = " ".join(f"WHEN {literal} THEN {result}" for literal, result in results.items())
    return f"CASE {value} {branches} ELSE {otherwise} END"


def answer_columns(engine: Engine, training: Training) -> dict[str, str]:
    """Two columns of `t`: `y`, a class's index or a regressor's number, and the weight `w`."""
    output, dialect, remote = training.output, engine.dialect, training.remote
    assert remote is not None
    kind, answer = answer_kind(output), engine.relation.column(remote.target)
    if output.classes is None or kind is not Kind.NUMBER:  # an integer label keeps all its digits
        answer = dialect.read_stored(Input(output.name, kind), answer)
    if output.classes is not None:
        literals = (dialect.label(int(c) if isinstance(c, bool) else c) for c in output.classes)
        answer = _case(answer, {literal: str(index) for index, literal in enumerate(literals)})
    weight, count = (name and engine.number(name) for name in (remote.weight, remote.count))
    if weight:  # scaled as those of the sample are
        factors = training.class_factors or (1.0,) * len(remote.mean_weights)
        pairs = zip(map(dialect.number, remote.mean_weights), map(dialect.number, factors))
        scaled = {str(i): f"{weight} / {mean} * {factor}" for i, (mean, factor) in enumerate(pairs)}
        weight = _case(answer, scaled) if output.classes else scaled["0"]
    return {"y": answer, "w": " * ".join(filter(None, (weight, count))) or "1"}


@dataclass(frozen=True)
class Coding:
    engine: Engine
    training: Training  # the sample, with a column for each part of the recoding
    remote: Remote
    recoding: Recoding

    @classmethod
    @contextmanager
    def opened(cls, training: Training, ranks_text: bool = True) -> Iterator[Self]:
        assert training.remote is not None
        # Among special codes, gaps that the sample lacks would go unnoticed.
        inputs = training.inputs
        if training.is_sample:
            inputs = tuple(replace(i, default=None) if i.special or i.order else i for i in inputs)
        recoding = Recoding(inputs, ranks_text)
        table = replace(training.table, columns=recoding.columns(training.table.columns))
        parts = replace(training, table=table, declared=recoding.inputs)
        with training.remote.open() as relation, counting(relation) as engine:
            yield cls(engine, parts, training.remote, recoding)

    def _value(self, part: Part) -> str:
        dialect, source = self.engine.dialect, part.source
        column = self.engine.relation.column(self.remote.columns[source.name])
        x = dialect.read_stored(source, column)
        if part.holds == "all":
            return x
        kind = Kind.TEXT if source.order else Kind.NUMBER
        if part.holds == "real" and not source.order:
            codes = ", ".join(map(dialect.number, source.special))
            return f"CASE WHEN {x} NOT IN ({codes}) THEN {x} END"
        values = source.order if part.holds == "real" else source.codes
        cases = {dialect.value(kind, v): dialect.number(float(n)) for n, v in enumerate(values)}
        return _case(x, cases, "NULL" if part.holds == "real" else dialect.number(len(values)))

    @cached_property
    def values(self) -> str:
        """The rows with an answer: their stored values as `x0`, `x1`, ..., then `y` and `w`."""
        engine, parts = self.engine, {part.item.name: part for part in self.recoding.parts}
        names = self.training.table.by_name
        selected = [f"{self._value(parts[name])} AS x{i}" for i, name in enumerate(names)]
        selected += (f"{sql} AS {x}" for x, sql in answer_columns(engine, self.training).items())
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
            if len(found[i]) <= limits[i]:
                values, is_nominal = tuple(found[i]), column.levels is not None
                scales.append(values if is_nominal else BinRanges(*np.array([values] * 2, float)))
            elif column.levels is None:
                scales.append(quantile_bins(samples[i], limit, column.kind is Kind.DATE))
            else:
                raise DataError(
                    f"{quoted(column.name)} has more than {MAX_LEVELS:,} categories, the limit "
                    "inside an engine; leave it out with --ignore, or group its values in a --query"
                )
        return scales

    @property
    def sizes(self) -> list[int]:
        """How many codes each column has, with the one for a gap."""
        return [1 + len(s.lowest if isinstance(s, BinRanges) else s) for s in self.scales]

    @cached_property
    def codes(self) -> str:
        """The same rows with codes, as `c0`, `c1`, ..., in place of values."""
        engine, codes = self.engine, {}
        for i, (scale, size) in enumerate(zip(self.scales, self.sizes)):
            if isinstance(scale, BinRanges):
                code = bin_code(engine, f"x{i}", scale)
            else:
                kind = Kind.TEXT if scale and isinstance(scale[0], str) else Kind.NUMBER
                code = level_code(f"x{i}", [engine.dialect.value(kind, v) for v in scale], 1)
            codes[f"c{i}"] = code, size
        if n_classes := self.training.output.n_classes:
            codes["y"] = "y", n_classes
        others = [] if n_classes else ["y"]
        if self.remote.has_weights:
            others.append("w")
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
    """An ordered column's values, without its gaps."""
    values = column.values[~column.gaps()] if column.levels is None else ()
    return np.asarray(values, np.float64) + 0.0


def quantile_bins(sample: np.ndarray, n_bins: int, whole: bool) -> BinRanges:
    """Bins that cover every number, and hold about equal parts of a sample."""
    cuts = quantile_cuts(sample, n_bins, whole)
    above = cuts + 1 if whole else np.nextafter(cuts, np.inf)
    return BinRanges(np.append(-np.inf, above), np.append(cuts, np.inf))


def bin_code(engine: Engine, number: str, bins: BinRanges) -> str:
    """1 and up for the bins, 0 for a gap."""
    dialect, cuts = engine.dialect, bins.highest[:-1]
    if dialect.name == "postgres" and len(cuts):
        starts = ",".join(map(repr, np.nextafter(cuts, np.inf).tolist()))
        return f"COALESCE(1 + width_bucket({number}, '{{{starts}}}'::float8[]), 0)"
    return f"CASE WHEN {number} IS NULL THEN 0 ELSE {_search(engine, number, cuts, 1)} END"


def _search(engine: Engine, number: str, cuts: np.ndarray, first_code: int) -> str:
    """Halve the cuts until they are even enough for a grid, which is several times quicker."""
    if not len(cuts):
        return str(first_code)
    if len(cuts) >= _FEW and (direct := _by_grid(engine, number, cuts, first_code)):
        return direct
    half = len(cuts) // 2
    below = _search(engine, number, cuts[:half], first_code)
    above = _search(engine, number, cuts[half + 1 :], first_code + half + 1)
    cut = engine.dialect.number(float(cuts[half]))
    return f"CASE WHEN {number} <= {cut} THEN {below} ELSE {above} END"


def _by_grid(engine: Engine, number: str, cuts: np.ndarray, first_code: int) -> str | None:
    """With at most one cut in each cell of an even grid, one comparison finds the bin."""
    low, high = float(cuts[0]), float(cuts[-1])
    for density in _CELLS_PER_CUT:
        scale = density * len(cuts) / (high - low)
        if not 0 < scale < math.inf:
            return None
        cells = np.floor((cuts - low) * scale).astype(np.intp)  # the same steps as in the SQL
        if (np.diff(cells) > 0).all():
            break
    else:
        return None
    literal = engine.dialect.number
    clamped = f"LEAST(GREATEST({number}, {literal(low)}), {literal(high)})"
    cell = f"CAST(FLOOR(({clamped} - ({literal(low)})) * {literal(scale)}) AS INTEGER)"
    # For each cell, the first cut that is not in an earlier one.
    upcoming = np.searchsorted(cells, np.arange(cells[-1] + 1))
    code, cut = (
        engine.lookup.format(items=",".join(map(repr, items.tolist())), type=kind, place=cell)
        for items, kind in ((upcoming + first_code, "INTEGER"), (cuts[upcoming], "DOUBLE"))
    )
    return f"{code} + CAST({number} > {cut} AS INTEGER)"


def level_code(value: str, literals: Sequence[str], first_code: int) -> str:
    """The place of a value among sorted ones, by halving; 0 if it is none of them."""
    if not literals:
        return "0"
    if len(literals) <= 2 * _FEW:
        cases = (f"WHEN {value} = {v} THEN {code}" for code, v in enumerate(literals, first_code))
        return f"CASE {' '.join(cases)} ELSE 0 END"
    half = len(literals) // 2
    below = level_code(value, literals[:half], first_code)
    above = level_code(value, literals[half:], first_code + half)
    return f"CASE WHEN {value} < {literals[half]} THEN {below} ELSE {above} END"
