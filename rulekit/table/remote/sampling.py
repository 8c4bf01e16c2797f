"""Bring an engine's rows into memory, or a seeded sample of them after a look over the rest."""

from collections.abc import Iterator, Sequence

from rulekit.errors import DataError
from rulekit.language.limits import MAX_CLASSES
from rulekit.language.program import Input
from rulekit.progress import log, progress
from rulekit.table.frames import Frame, Remote, Wanted
from rulekit.table.remote.engines import ENGINES, Engine, counting
from rulekit.table.remote.relation import Opener, batches_of, fetch_rows, heading, selection
from rulekit.wording import counted, quoted

_HOLDS_NAN = ("float", "double", "700", "701", "1700")  # PostgreSQL's driver numbers its types
# What a weight, a count and a regressor's target must be, each under the fault of failing that.
_CHECKS = {
    "a missing, negative or infinite weight": "{x} >= 0 AND {x} < {infinity}",
    "a count that is not a whole number, 0 or more; --weight takes shares": (
        "{x} >= 0 AND {x} < {infinity} AND {x} = FLOOR({x})"
    ),
    "an infinite target": "ABS({x}) < {infinity}",
}


def engine_frames(opener: Opener, wanted: Wanted, whole: bool) -> Iterator[Frame]:
    """The rows in one frame if `whole`, and else in at least one."""
    with opener() as relation, progress(f"Reading {relation.shown}"):
        chosen = wanted.positions(heading(relation))
        if not whole:
            yield from batches_of(relation, chosen, columnar=True)
        elif wanted.sample is None or relation.database.dialect.name not in ENGINES:
            yield fetch_rows(relation, chosen, selection(relation, chosen))
        else:
            with counting(relation) as engine:
                yield _sample(engine, opener, wanted, chosen, wanted.sample)


def _sample(
    engine: Engine, opener: Opener, wanted: Wanted, chosen: Sequence[int], size: int
) -> Frame:
    relation, names = engine.relation, heading(engine.relation)
    target = names.position(wanted.target)
    weight, count = (n and names.names[names.position(n)] for n in (wanted.weight, wanted.count))
    name, engine_type = relation.types[target]
    answer = engine.number(name) if engine_type.lower() in _HOLDS_NAN else relation.column(name)
    is_answered, amount = f"{answer} IS NOT NULL", None if wanted.has_classes else name
    n_rows, n_answered = _sizes(engine, is_answered, weight, count, amount)
    if relation.options.missing and not relation.cleaning:
        for column in filter(None, (name, weight, count)):
            _refuse_marks(engine, column)
    if n_rows <= size:
        frame = fetch_rows(relation, chosen, selection(relation, chosen))
    elif not n_answered:
        raise DataError(f"{relation.shown}: no row has a value for {quoted(name)}")
    else:
        if n_rows > n_answered:
            log.warning(f"left out {counted(n_rows - n_answered, 'row')} with no {quoted(name)}")
        labels = None
        if wanted.has_classes:
            answers = f"{selection(relation, [target])} WHERE {is_answered}"
            query = f"SELECT DISTINCT * FROM ({answers}) AS s LIMIT {MAX_CLASSES + 1}"
            labels = fetch_rows(relation, [target], query).fetch(target)
        draw = f"{engine.random(wanted.seed, relation.position)} AS r"
        rows = f"{selection(relation, chosen, draw)} WHERE {is_answered}"
        share = engine.dialect.number(size / n_answered)
        frame = fetch_rows(relation, chosen, f"SELECT * FROM ({rows}) AS s WHERE r < {share}")
        frame.source, frame.all_labels = f"a sample of {relation.shown}", labels
    frame.remote = Remote(opener, n_answered, n_rows - n_answered, name, weight, count)
    return frame


def _sizes(
    engine: Engine, is_answered: str, weight: str | None, count: str | None, amount: str | None
) -> tuple[int, int]:
    """How many rows there are, and how many have an answer. Bad numbers are refused."""
    checks = {
        fault: check.format(x=engine.number(name), infinity=engine.dialect.infinity)
        for name, (fault, check) in zip((weight, count, amount), _CHECKS.items())
        if name is not None
    }
    counts = ", ".join(
        f"COUNT(CASE WHEN {is_answered} AND {check} THEN 1 END) AS n{i}"
        for i, check in enumerate(["TRUE", *checks.values()])
    )
    found = engine.arrays(f"SELECT COUNT(*), {counts} FROM {engine.relation.sql} AS t")
    n_rows, n_answered, *n_passed = (int(column[0]) for column in found)
    for fault, n_good in zip(checks, n_passed):
        if n_good < n_answered:
            rows = counted(n_answered - n_good, "row")
            raise DataError(f"{engine.relation.shown} has {rows} with {fault}")
    return n_rows, n_answered


def _refuse_marks(engine: Engine, name: str) -> None:
    """The engine counts the target and the weights as they stand."""
    relation, dialect = engine.relation, engine.dialect
    index = heading(relation).position(name)
    given = f"{selection(relation, [index])} WHERE {relation.column(name)} IS NOT NULL"
    kind = fetch_rows(relation, [index], f"{given} LIMIT 1").fetch(index).kind
    marks = ", ".join(dialect.value(kind, mark) for mark in relation.options.marks(kind, name))
    value = dialect.read(Input(name, kind), relation.column(name))
    if marks and engine.rows(f"{given} AND {value} IN ({marks}) LIMIT 1"):
        raise DataError(
            f"{relation.shown}: {quoted(name)} holds a mark for missing; leave those "
            "rows out with --query, or give --engine memory"
        )
