"""Tables of examples: each becomes a table after WITH, which a subquery searches for every row.

An engine adds up a group in whatever order it likes. So the nearest examples come back as a list
of their codes, and their outcomes are then added like any other sum.
"""

import math
from collections.abc import Sequence

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.export.sql.arithmetic import Arithmetic
from rulekit.export.sql.conditions import Conditions
from rulekit.export.sql.fragments import Sql, filled, made_of
from rulekit.export.sql.guards import least_magnitude
from rulekit.export.sql.reading import as_number
from rulekit.export.sql.stages import OneExpression
from rulekit.language.examples import FARTHEST, Examples, Method
from rulekit.language.expressions import EXP_LOWEST
from rulekit.language.rules import Op, Test, Yields
from rulekit.language.spelling import name_text
from rulekit.passes.circuit import LARGEST


class ExampleTable:
    def __init__(
        self, table: Examples, n_classes: int, arithmetic: Arithmetic, conditions: Conditions
    ) -> None:
        self.table, self.arithmetic, self.conditions = table, arithmetic, conditions
        self.stages, self.dialect = arithmetic.stages, arithmetic.dialect
        if isinstance(self.stages, OneExpression):
            raise self._refusal("an expression has no place for a table; export a SELECT")
        if self.dialect.examples is None:
            raise self._refusal("it cannot search a table for each row in a subquery")
        if len(table.subjects) > self.dialect.max_depth - 20:
            raise self._refusal(
                f"a distance can have at most {self.dialect.max_depth - 20:,} terms"
            )
        self.search = self.dialect.examples
        self.name = self.stages.new_name(f"rulekit_{table.name}")
        self.outcomes = table.outcomes(n_classes)
        # An example's code keeps its place in the table, and holds its label as a remainder.
        self.has_labels = table.yields is Yields.LABEL
        codes = np.arange(len(table.values))
        if self.has_labels:
            codes = codes * n_classes + table.values[:, 0].astype(int)
        self.cells = {"code": list(map(str, codes.tolist()))}
        terms = [self._term(*axis) for axis in enumerate(zip(*table.rows()))]
        self.distance = made_of(" + ".join(term.text for term in terms), *terms)

    def values(self) -> list[Sql]:
        """One for a number, or one for each class."""
        if self.table.method is Method.RADIAL:
            values = [self._radial(column) for column in range(self.outcomes.shape[1])]
        else:
            values = self._means()
        heading = self.search.table.format(name=self.name, columns=", ".join(self.cells))
        rows = (self.search.row.format(", ".join(row)) for row in zip(*self.cells.values()))
        self.stages.tables.append(f"{heading} (\n  VALUES\n    " + ",\n    ".join(rows) + "\n)")
        return values

    def _refusal(self, reason: str) -> UnsupportedError:
        where = f"cannot be written for {self.dialect.title}"
        return UnsupportedError(f"the examples {name_text(self.table.name)} {where}: {reason}")

    def _term(self, axis: int, cells: Sequence[float | str | None]) -> Sql:
        """What one subject adds to the squared distance."""
        name, scale, column = self.table.subjects[axis], self.table.scales[axis], f"c{axis + 1}"
        zero, one = self.arithmetic.zero, self.arithmetic.one
        if scale is None:
            codes = {cell: n for n, cell in enumerate(dict.fromkeys([None, *cells]))}
            self.cells[column] = [str(codes[cell]) for cell in cells]
            ours = self._code(name, codes)
            return filled(f"CASE WHEN {{0}} = e.{column} THEN {zero} ELSE {one} END", ours)
        null = f"CAST(NULL AS {self.dialect.double_type})"
        scaled = (None if cell is None else float(cell) / scale for cell in cells)
        self.cells[column] = [null if x is None else self.dialect.number(x) for x in scaled]
        square = f"({{0}} - e.{column}) * ({{0}} - e.{column})"
        if self.dialect.underflow_raises:
            least = self.dialect.number(least_magnitude(lambda size: size * size > 0))
            square = f"CASE WHEN ABS({{0}} - e.{column}) < {least} THEN {zero} ELSE {square} END"
        return filled(f"COALESCE({square}, {one})", self._scaled(name, scale))

    def _code(self, name: str, codes: dict[float | str | None, int]) -> Sql:
        self.conditions.read = {}
        whens = [
            f"WHEN {self.conditions.write([Test(name, Op.EQ, cell)], False, frozenset())} THEN {n}"
            for cell, n in codes.items()
            if cell is not None
        ]
        text = f"CASE {' '.join(whens)} ELSE -1 END" if whens else "-1"
        return self.stages.pin(made_of(text, *self.conditions.read.values()), f"v_{name}")

    def _scaled(self, name: str, scale: float) -> Sql:
        arithmetic = self.arithmetic
        number = as_number(self.conditions.subjects[name], arithmetic)
        ours = arithmetic.ready(arithmetic.divide(number, arithmetic.constant(scale)))
        near = f"CASE WHEN ABS({{0}}) <= {self.dialect.number(FARTHEST)} THEN {{0}} END"
        return self.stages.pin(filled(near, ours), f"v_{name}")

    def _outcome_column(self, column: int) -> str:
        name = f"y{column + 1}"
        if name not in self.cells:
            self.cells[name] = list(map(self.dialect.number, self.outcomes[:, column].tolist()))
        return f"e.{name}"

    def _means(self) -> list[Sql]:
        arithmetic, k = self.arithmetic, int(self.table.parameter)
        search = self.search.nearest.format(table=self.name, distance=self.distance.text, k=k)
        found = self.stages.pin(made_of(search, self.distance), "v_nearest")
        codes = [
            self.stages.pin(filled(self.search.neighbour, found, Sql(str(place))), "v_neighbour")
            for place in range(1, k + 1)
        ]
        columns = [[self._outcome(c, y) for c in codes] for y in range(self.outcomes.shape[1])]
        total = arithmetic.constant(float(k))
        if self.table.method is Method.WEIGHTED:
            weights = self._weights(codes)
            total = self.stages.pin(self._total(weights), "v_weight")
            columns = [list(map(self._weighted, weights, outcomes)) for outcomes in columns]
        return [arithmetic.divide(self._total(terms), total) for terms in columns]

    def _total(self, terms: Sequence[Sql]) -> Sql:
        return self.arithmetic.sum(terms) if len(terms) > 1 else terms[0]

    def _weighted(self, weight: Sql, outcome: Sql) -> Sql:
        if self.has_labels:
            return filled("({0} * {1})", weight, outcome)._replace(low=0.0, high=weight.high)
        return self.arithmetic.multiply(weight, outcome)

    def _outcome(self, code: Sql, column: int) -> Sql:
        if self.has_labels:
            label = filled(f"({{0}} % {self.outcomes.shape[1]})", code)
            outcome = self.arithmetic.equals(label, column)
        else:
            outcome = self._fetched(Sql(self._outcome_column(column)), code)
        return outcome._replace(low=float(self.outcomes.min()), high=float(self.outcomes.max()))

    def _fetched(self, value: Sql, code: Sql) -> Sql:
        template = f"(SELECT {{0}} FROM {self.name} AS e WHERE e.code = {{1}})"
        return self.stages.pin(filled(template, value, code))

    def _weights(self, codes: Sequence[Sql]) -> list[Sql]:
        zero, one = self.arithmetic.zero, self.arithmetic.one
        squares = [self._fetched(self.distance, code) for code in codes]
        weight = f"CASE WHEN {{0}} = 0 THEN {one} WHEN {{1}} = 0 THEN {zero} ELSE {one} / SQRT({{0}}) END"
        pinned = (self.stages.pin(filled(weight, square, squares[0])) for square in squares)
        return [found._replace(low=0.0, high=1 / math.sqrt(math.ulp(0))) for found in pinned]

    def _radial(self, column: int) -> Sql:
        dialect, gamma, y = self.dialect, self.table.parameter, self._outcome_column(column)
        reach = float(np.abs(self.outcomes[:, column] / 2**32).sum()) * 2**32
        if reach > LARGEST / 2:
            raise self._refusal(f"their outcomes add up to more than the limit of {LARGEST / 2:g}")
        rows, square = f"{self.name} AS e WHERE {y} <> 0", f"({self.distance.text})"
        if self.search.from_sees_outer_row:
            inner = f"SELECT e.code, {y}, {square} AS d FROM {rows} {dialect.fence}".rstrip()
            rows, square = f"({inner}) AS e WHERE {y} <> 0", "e.d"
        too_far = least_magnitude(lambda d: -gamma * d < EXP_LOWEST)
        if math.isfinite(too_far):
            rows += f" AND {square} < {dialect.number(too_far)}"
        term = self._radial_term(
            Sql(y, low=-reach, high=reach), Sql(square, low=0.0, high=FARTHEST)
        )
        total = self.search.ordered_sum.format(term)
        text = f"(SELECT COALESCE({total}, {self.arithmetic.zero}) FROM {rows})"
        value = self.stages.pin(made_of(text, self.distance), f"v_{self.table.name}")
        return value._replace(low=-2 * reach, high=2 * reach)

    def _radial_term(self, outcome: Sql, square: Sql) -> str:
        guards, gamma = self.arithmetic.guards, self.table.parameter
        if guards is None or not self.dialect.underflow_raises:
            return f"EXP({self.dialect.number(-gamma)} * {square.text}) * {outcome.text}"
        exponent = Sql(f"{self.dialect.number(-gamma)} * {square.text}")
        exponent = guards.by_size(exponent, square, lambda size: min(gamma * size, -EXP_LOWEST))
        weight = Sql(f"EXP({exponent.text})", low=0.0, high=1.0)
        product = Sql(f"{weight.text} * {outcome.text}")
        # No weight here is below exp(-700), so only a very small outcome can make it underflow.
        smallest = np.abs(self.outcomes[self.outcomes != 0]).min(initial=1.0)
        is_safe = smallest * math.exp(EXP_LOWEST) / 2 > 0
        return (product if is_safe else guards.product(product, weight, outcome)).text
