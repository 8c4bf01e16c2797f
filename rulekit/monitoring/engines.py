"""Take the census of a table inside DuckDB, PostgreSQL or Spark. Only counts and a sample leave."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rulekit.export.in_engine import scored_rows
from rulekit.language.program import Input
from rulekit.learners.records.histograms import Bins
from rulekit.learners.records.profile import scale_of
from rulekit.monitoring.counting import EXACT_ROWS, LEAST_RISK, STEPS, Census, label_position
from rulekit.progress import progress
from rulekit.runtime.scoring import Scores
from rulekit.table.columns import Column, column_of
from rulekit.table.frames import Frame
from rulekit.table.options import ReadOptions
from rulekit.table.reading import against_classes, inputs_of, is_url
from rulekit.table.remote.engines import ENGINES, Engine, counting
from rulekit.table.remote.relation import fetch_rows, heading, selection, spark_relation, url_opener
from rulekit.table.results import result_names


def count_in_engine(
    census: Census, data: Any, options: ReadOptions, target: str | None, by: str | None
) -> bool:
    """False if this database cannot count for itself, so that its rows must be streamed."""
    opened = url_opener(data, options)() if is_url(data) else spark_relation(data, options)
    with opened as relation:
        if relation.database.dialect.name not in ENGINES:
            return False
        with counting(relation) as engine, progress(f"Counting {relation.shown}"):
            _Queries(census, engine, options, target, by).run()
    return True


class _Queries:
    """Each query groups the rows by bin, and gives one value to stand for each group."""

    def __init__(
        self,
        census: Census,
        engine: Engine,
        options: ReadOptions,
        target: str | None,
        by: str | None,
    ) -> None:
        self.census, self.engine, self.relation = census, engine, engine.relation
        self.names, program = heading(engine.relation), census.program
        self.program = replace(program, inputs=tuple(map(options.marked, program.inputs)))
        used = [item.name for item in program.used_inputs]
        self.places = self.names.input_positions(program.inputs, used)
        self.n_rows = int(engine.rows(f"SELECT COUNT(*) FROM {self.relation.sql} AS t")[0][0])
        others = label_position(program, self.names, target), by and self.names.position(by)
        frame = self._sample([*self.places.values(), *(at for at in others if isinstance(at, int))])
        # Reading the sample also refuses a column of the wrong type, which an engine would convert.
        census.sample.add(inputs_of(frame, program.inputs, used))
        self.label, self.group = (
            Input(frame.names[at], frame.column(at).kind) if isinstance(at, int) else None
            for at in others
        )

    def run(self) -> None:
        if self.census.profile.inputs and self.n_rows:
            self._count_answers()
            for item in self.program.used_inputs:
                if item.name in self.census.profile.inputs:
                    self._count_input(item, self.census.profile.inputs[item.name])

    def _sample(self, chosen: Sequence[int]) -> Frame:
        chosen, share = sorted(set(chosen)), self.census.sample.size / max(self.n_rows, 1)
        query = selection(self.relation, chosen)
        if share < 1:
            draw = f"{self.engine.random(0, self.relation.position)} AS r"
            rows = selection(self.relation, chosen, draw)
            query = f"SELECT * FROM ({rows}) AS s WHERE r < {self.engine.dialect.number(share)}"
        return fetch_rows(self.relation, chosen, query)

    def _count_input(self, item: Input, bins: Bins) -> None:
        x = self._stored(item, self.names.names[self.places[item.name]])
        rows = f"SELECT {self._beside(self.group)} AS g, {x} AS x FROM {self.relation.sql} AS t"
        groups, cells, weights = self._grouped(rows, ["g", "MIN(x)"], ["g", self._bin(bins, "x")])
        column = column_of(item.name, item.kind, cells)
        for counts, chosen in self.census.split(self._column(self.group, groups), len(weights)):
            part = replace(column, values=column.values[chosen])
            counts.merge(self.census.of_input(part, weights[chosen]))

    def _count_answers(self) -> None:
        program, census, event = self.program, self.census, self.program.event
        scale, classes = scale_of(program), program.output.classes
        has_risk, is_coarse = scale == "score" and event is not None, self.n_rows > EXACT_ROWS
        answer = "prediction" if classes else "0"
        x, keys = "rule" if scale == "grades" else "0", ["x"]
        if scale == "score":
            names = result_names(program.output, (), has_risk, False, "", 0)
            x = self.engine.dialect.quote(names[0 if event is None else 1 + event])
            keys = [self._bin(census.profile.score, "x")] if census.profile.score else []
            if self.label:
                least = self.engine.dialect.number(LEAST_RISK)
                log_odds = f"LN(GREATEST(x, {least})) - LN(GREATEST(1 - x, {least}))"
                keys.append(f"FLOOR(({log_odds}) * {STEPS} + 0.5)" if is_coarse else "x")
        columns = {name: self.names.names[at] for name, at in self.places.items()}
        beside = {"g": self._beside(self.group), "y": self._beside(self.label)}
        scored = scored_rows(program, self.relation, columns, beside, has_risk, scale == "grades")
        rows = f"SELECT g, y, {answer} AS a, {x} AS x FROM {scored} AS scored"
        groups, actual, answers, cells, weights = self._grouped(
            rows, ["g", "y", "a", "MIN(x)"], ["g", "y", "a", *keys]
        )
        codes = None
        if labels := self._column(self.label, actual):
            _, codes = against_classes(self.names, labels, classes or (), False, placed=False)
        scores = self._scores(answers, cells)
        for counts, chosen in census.split(self._column(self.group, groups), len(weights)):
            counts.merge(census.of_answers(scores, codes, chosen, weights, is_coarse))

    def _scores(self, answers: Sequence[Any], cells: Sequence[Any]) -> Scores:
        """As the interpreter would give them, as far as the program's scale needs."""
        program, classes = self.program, self.program.output.classes or ()
        places = {label: index for index, label in enumerate(classes)}
        predictions = np.array([places.get(answer, -1) for answer in answers])
        if scale_of(program) == "grades":
            outcomes = np.array([program.outcome_names.index(str(name)) for name in cells])
            return Scores(predictions, None, outcomes)
        numbers = np.array(cells, np.float64)
        if not classes:
            return Scores(numbers, None, None)
        return Scores(predictions, np.column_stack([numbers, numbers]), None)

    def _grouped(self, rows: str, selected: Sequence[str], keys: Sequence[str]) -> list[Any]:
        """The selected columns, and then the number of rows, for each group."""
        fenced = f"({rows} {self.engine.fence}) AS s"
        query = f"SELECT {', '.join(selected)}, COUNT(*) FROM {fenced} GROUP BY {', '.join(keys)}"
        *columns, sizes = zip(*self.engine.rows(query))
        return [*columns, np.array(sizes, np.float64)]

    def _bin(self, bins: Bins, x: str) -> str:
        if not bins.edges:
            return x
        *lows, high = map(self.engine.dialect.number, bins.edges)
        tests = [*(f"{x} < {low}" for low in lows), f"{x} <= {high}", f"{x} > {high}"]
        return f"CASE {' '.join(f'WHEN {test} THEN {i}' for i, test in enumerate(tests))} END"

    def _stored(self, item: Input, name: str) -> str:
        return self.engine.dialect.read_stored(item, self.relation.column(name))

    def _beside(self, item: Input | None) -> str:
        return "0" if item is None else self._stored(item, item.name)

    def _column(self, item: Input | None, cells: Sequence[Any]) -> Column | None:
        return column_of(item.name, item.kind, cells) if item else None
