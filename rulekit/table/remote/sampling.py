"""Bring a seeded sample of an engine's labelled rows into memory, and look over the rest."""

from collections.abc import Sequence
from dataclasses import replace

from rulekit.errors import DataError
from rulekit.language.limits import MAX_CLASSES
from rulekit.language.program import Input
from rulekit.progress import log, progress
from rulekit.table.columns import Column
from rulekit.table.frames import Frame, FrameSample, Remote, Wanted
from rulekit.table.remote.engines import ENGINES, Engine, counting
from rulekit.table.remote.relation import Opener, fetch_rows, heading, selection
from rulekit.wording import counted, quoted

_HOLDS_NAN = ("float", "double", "700", "701", "1700")  # PostgreSQL's driver numbers its types


def read_rows(opener: Opener, wanted: Wanted) -> FrameSample:
    with opener() as relation, progress(f"Reading {relation.shown}"):
        names = heading(relation)
        chosen = wanted.positions(names)
        everything = selection(relation, chosen)
        if wanted.sample is None or relation.database.dialect.name not in ENGINES:
            return FrameSample(fetch_rows(relation, chosen, everything))
        target = names.position(wanted.target)
        weight, count = (
            n and names.names[names.position(n)] for n in (wanted.weight, wanted.count)
        )
        with counting(relation) as engine:
            sampler = _Sampler(engine, target, weight, count)
            n_rows, n_answered = sampler.sizes(wanted.has_classes)
            if relation.options.missing and not relation.cleaning:
                sampler.refuse_marks()
            remote = Remote(opener, n_answered, names.names[target], weight, count)
            remote = replace(remote, n_left_out=n_rows - n_answered)
            if n_rows <= wanted.sample:
                return FrameSample(fetch_rows(relation, chosen, everything), remote)
            if not n_answered:
                raise DataError(f"{relation.shown}: no row has a value for {quoted(remote.target)}")
            if n_rows > n_answered:
                left_out = counted(n_rows - n_answered, "row")
                log.warning(f"left out {left_out} with no {quoted(remote.target)}")
            labels = sampler.labels() if wanted.has_classes else None
            frame = sampler.sample(chosen, wanted.sample / n_answered, wanted.seed)
            return FrameSample(frame, remote, labels)


class _Sampler:
    def __init__(self, engine: Engine, target: int, weight: str | None, count: str | None) -> None:
        self.engine, self.relation = engine, engine.relation
        self.target, self.weight, self.count = target, weight, count
        self.target_name, engine_type = self.relation.types[target]
        read = self._number if engine_type.lower() in _HOLDS_NAN else self.relation.column
        self.is_answered = f"{read(self.target_name)} IS NOT NULL"

    def sizes(self, has_classes: bool) -> tuple[int, int]:
        """How many rows there are, and how many have an answer. Bad numbers are refused."""
        infinity, checks = self.engine.dialect.infinity, {}
        if self.weight is not None:
            weight = self._number(self.weight)
            checks["a missing, negative or infinite weight"] = (
                f"{weight} >= 0 AND {weight} < {infinity}"
            )
        if self.count is not None:
            count = self._number(self.count)
            checks["a count that is not a whole number, 0 or more; --weight takes shares"] = (
                f"{count} >= 0 AND {count} < {infinity} AND {count} = FLOOR({count})"
            )
        if not has_classes:
            checks["an infinite target"] = f"ABS({self._number(self.target_name)}) < {infinity}"
        counts = ", ".join(
            f"COUNT(CASE WHEN {self.is_answered} AND {check} THEN 1 END) AS n{i}"
            for i, check in enumerate(["TRUE", *checks.values()])
        )
        found = self.engine.arrays(f"SELECT COUNT(*), {counts} FROM {self.relation.sql} AS t")
        n_rows, n_answered, *n_passed = (int(column[0]) for column in found)
        for fault, n_good in zip(checks, n_passed):
            if n_good < n_answered:
                rows = counted(n_answered - n_good, "row")
                raise DataError(f"{self.relation.shown} has {rows} with {fault}")
        return n_rows, n_answered

    def refuse_marks(self) -> None:
        """The engine counts the target and the weights as they stand."""
        relation, dialect = self.relation, self.engine.dialect
        for name in filter(None, (self.target_name, self.weight, self.count)):
            index = heading(relation).position(name)
            given = f"{selection(relation, [index])} WHERE {relation.column(name)} IS NOT NULL"
            kind = fetch_rows(relation, [index], f"{given} LIMIT 1").fetch(index).kind
            if marks := ", ".join(
                dialect.value(kind, m) for m in relation.options.marks(kind, name)
            ):
                value = dialect.read(Input(name, kind), relation.column(name))
                if self.engine.rows(f"{given} AND {value} IN ({marks}) LIMIT 1"):
                    raise DataError(
                        f"{relation.shown}: {quoted(name)} holds a mark for missing; leave those "
                        "rows out with --query, or give --engine memory"
                    )

    def labels(self) -> Column:
        answers = f"{selection(self.relation, [self.target])} WHERE {self.is_answered}"
        query = f"SELECT DISTINCT * FROM ({answers}) AS s LIMIT {MAX_CLASSES + 1}"
        return fetch_rows(self.relation, [self.target], query).fetch(self.target)

    def sample(self, chosen: Sequence[int], share: float, seed: int) -> Frame:
        draw = f"{self.engine.random(seed, self.relation.position)} AS r"
        rows = f"{selection(self.relation, chosen, draw)} WHERE {self.is_answered}"
        query = f"SELECT * FROM ({rows}) AS s WHERE r < {self.engine.dialect.number(share)}"
        frame = fetch_rows(self.relation, chosen, query)
        frame.source = f"a sample of {self.relation.shown}"
        return frame

    def _number(self, name: str) -> str:
        return self.engine.dialect.read_number.format(self.relation.column(name))
