"""Tables of examples: each becomes a table after WITH, which subqueries search for every row."""

import math
from collections.abc import Sequence

import numpy as np

from rulekit.errors import UnsupportedError
from rulekit.export.sql.arithmetic import least_magnitude
from rulekit.export.sql.conditions import Conditions
from rulekit.export.sql.stages import OneExpression, Sql, filled, made_of
from rulekit.language.examples import FARTHEST, Examples, Method
from rulekit.language.expressions import EXP_LOWEST
from rulekit.language.rules import Op, Test, Yields
from rulekit.language.spelling import name_text
from rulekit.passes.circuit import LARGEST

_ANY_ORDER = "(SELECT SUM({term}) FROM {rows})"


class ExampleTable:
    def __init__(self, table: Examples, n_classes: int, conditions: Conditions) -> None:
        self.table, self.arithmetic, self.conditions = table, conditions.arithmetic, conditions
        self.stages, self.dialect = self.arithmetic.stages, conditions.dialect
        if isinstance(self.stages, OneExpression):
            raise self._refusal("an expression has no place for a table; export a SELECT")
        if self.dialect.examples is None:
            raise self._refusal("it cannot be relied on to search a table for each row")
        if len(table.subjects) > (most := self.dialect.max_depth - 20):
            raise self._refusal(f"a distance can have at most {most:,} terms")
        self.search = self.dialect.examples
        self.name = self.stages.new_name(f"rulekit_{table.name}")
        self.outcomes = table.outcomes(n_classes)
        self.cells = {"code": list(map(str, range(len(table.values))))}
        terms = [self._term(*axis) for axis in enumerate(zip(*table.rows()))]
        self.distance = made_of(" + ".join(term.text for term in terms), *terms)
        self.square = "e.d" if self.search.from_sees_outer_row else f"({self.distance.text})"

    def values(self) -> list[Sql]:
        """One for a number, or one for each class."""
        values = self._radial() if self.table.method is Method.RADIAL else self._means()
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
        default = self.conditions.subjects[name].declared.default
        tests = {Test(name, Op.EQ, c, c == default): n for c, n in codes.items() if c is not None}
        whens = [
            f"WHEN {self.conditions.write([test], False, frozenset())} THEN {n}"
            for test, n in tests.items()
        ]
        text = f"CASE {' '.join(whens)} ELSE -1 END" if whens else "-1"
        return self.stages.pin(made_of(text, *self.conditions.read.values()), f"v_{name}")

    def _scaled(self, name: str, scale: float) -> Sql:
        arithmetic, number = self.arithmetic, self.conditions.number(name)
        ours = arithmetic.ready(arithmetic.divide(number, arithmetic.constant(scale)))
        near = f"CASE WHEN ABS({{0}}) <= {self.dialect.number(FARTHEST)} THEN {{0}} END"
        return self.stages.pin(filled(near, ours), f"v_{name}")

    def _means(self) -> list[Sql]:
        arithmetic, one = self.arithmetic, self.arithmetic.one
        is_weighted = self.table.method is Method.WEIGHTED
        reach = self._kth_distance(int(self.table.parameter))
        weight = arithmetic.constant(1.0)
        if is_weighted:
            # An example at distance 0 takes all the weight, so the others can be left out.
            template = "CASE WHEN {0} = 0 THEN {0} ELSE {1} END"
            reach = self.stages.pin(filled(template, self._kth_distance(1), reach), "v_reach")
            text = f"CASE WHEN {self.square} = 0 THEN {one} ELSE {one} / SQRT({self.square}) END"
            weight = Sql(text, low=1e-10 / FARTHEST, high=1 / math.sqrt(math.ulp(0)))
        is_count = not is_weighted and self.table.yields is Yields.LABEL
        adding = _ANY_ORDER if is_count else self.search.sum_nearest_first
        if adding is None:
            raise self._refusal(
                "it cannot add up a subquery's rows nearest first, so it takes only nearest(k) "
                "over labels, and radial"
            )
        near = filled(f"{self.square} <= {{0}}", reach)
        sums = [self._sum(adding, weight, near, y) for y in range(self.outcomes.shape[1])]
        total = arithmetic.sum(sums) if is_count else self._sum(adding, weight, near, None)
        total = self.stages.pin(total, "v_weight")._replace(low=weight.low)
        return [arithmetic.divide(part, total) for part in sums]

    def _radial(self) -> list[Sql]:
        number, gamma, guards = self.dialect.number, self.table.parameter, self.arithmetic.guards
        too_far = least_magnitude(lambda square: -gamma * square < EXP_LOWEST)
        near = Sql(f"{self.square} <= {number(math.nextafter(too_far, 0))}")
        exponent = Sql(f"{number(-gamma)} * {self.square}")
        if guards:
            # `near` has ruled out overflow.
            exponent = guards.by_size(exponent, Sql(self.square), lambda d: min(gamma * d, 1))
        weight = Sql(f"EXP({exponent.text})", low=math.exp(EXP_LOWEST) / 2, high=1.0)
        columns = range(self.outcomes.shape[1])
        return [self._sum(self.search.sum_in_order, weight, near, y) for y in columns]

    def _kth_distance(self, k: int) -> Sql:
        template = "(SELECT MIN({d}) FROM {rows})" if k == 1 else self.search.kth_distance
        text = template.format(d=self.square, rows=self._rows(), k=k, before=k - 1)
        return self.stages.pin(made_of(text, self.distance), "v_reach")

    def _sum(self, template: str, weight: Sql, near: Sql, column: int | None) -> Sql:
        """The weight, times this column of the outcomes if there is one, over the near examples."""
        term, chosen, size = weight, "", float(len(self.outcomes))
        if column is not None and self.table.yields is Yields.LABEL:
            if "label" not in self.cells:
                self.cells["label"] = list(map(str, self.table.values[:, 0].astype(int).tolist()))
            chosen = f"e.label = {column}"
        elif column is not None:
            outcomes, name = self.outcomes[:, column], f"y{column + 1}"
            self.cells[name] = list(map(self.dialect.number, outcomes.tolist()))
            chosen, size = f"e.{name} <> 0", size * float(np.abs(outcomes).max())
            term = self._times(weight, Sql(f"e.{name}", low=-1.0, high=1.0), outcomes)
        limit = 2 * size * weight.high
        if math.isinf(limit):
            raise self._refusal(f"an outcome is so large that a sum could pass {LARGEST:.2g}")
        text = template.format(term=term.text, d=self.square, rows=self._rows(chosen, near.text))
        total = made_of(f"COALESCE({text}, {self.arithmetic.zero})", self.distance, near)
        return self.stages.pin(total, f"v_{self.table.name}")._replace(low=-limit, high=limit + 1)

    def _times(self, weight: Sql, outcome: Sql, outcomes: np.ndarray) -> Sql:
        product, guards = Sql(f"{weight.text} * {outcome.text}"), self.arithmetic.guards
        may_underflow = float(np.abs(outcomes[outcomes != 0]).min(initial=1.0)) * weight.low == 0
        return guards.product(product, weight, outcome) if guards and may_underflow else product

    def _rows(self, chosen: str = "", near: str = "") -> str:
        """`chosen` is a condition that needs no distance, and so saves working one out."""

        def where(*conditions: str) -> str:
            return "".join(f" {w} {c}" for w, c in zip(("WHERE", "AND"), filter(None, conditions)))

        if not self.search.from_sees_outer_row:
            return f"{self.name} AS e{where(chosen, near)}"
        inner = f"SELECT e.*, {self.distance.text} AS d FROM {self.name} AS e{where(chosen)}"
        return f"({f'{inner} {self.dialect.fence}'.rstrip()}) AS e{where(near)}"
