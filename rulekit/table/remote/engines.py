"""The engines that count for a learner, and what each does in its own way."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import ClassVar

import numpy as np

from rulekit.databases.database import Row, temporary_name
from rulekit.databases.tables import snapshot
from rulekit.progress import log
from rulekit.table.remote.relation import Relation

_WORD_BITS = 63

# By name, SQL that gives a whole number from 0 and never NULL, and how many values it can have.
Codes = Mapping[str, tuple[str, int]]


class Engine:
    """Use one through `counting`, which also tidies up after it."""

    settings = ""  # the statements to start with
    fence = ""  # ends a subquery whose columns must be computed only once
    # Of the numbers in `{items}`, as `{type}`, the one at `{place}`, counting from 0. A string
    # parses far more quickly than thousands of literals.
    lookup = ""
    max_nodes = 10_000  # in one CASE
    byte_type = "SMALLINT"  # the smallest type that holds 0 to 255
    spread = ""  # a query with a row for each of the `{keys}` of `{rows}`, unless `b` is NULL

    def __init__(self, relation: Relation) -> None:
        self.relation, self.database = relation, relation.database
        self.dialect = relation.database.dialect
        self._turn = threading.Lock()  # folds are grown side by side, on one connection
        self.temporaries = ExitStack()

    def number(self, column: str) -> str:
        return self.dialect.read_number.format(self.relation.column(column))

    def arrays(self, query: str) -> list[np.ndarray]:
        """The columns of a result that holds only numbers, and no NULL."""
        with self._turn, self.database.errors():
            found = self._arrays(query)
        size = {"rows": len(found[0]), "bytes": sum(array.nbytes for array in found)}
        log.debug("%s", query, extra=size)
        return found

    def rows(self, query: str) -> list[Row]:
        with self._turn:
            found = self.database.run(query).rows
        log.debug("%s", query, extra={"rows": len(found), "bytes": 8 * sum(map(len, found))})
        return found

    def keep_codes(self, codes: Codes, others: Sequence[str], rows: str) -> str:
        """`keep` for these small integers of some rows, and for other columns as they are."""
        types = {True: self.byte_type, False: "SMALLINT"}
        typed = (f"CAST({sql} AS {types[n <= 256]}) AS {name}" for name, (sql, n) in codes.items())
        return self.keep(f"SELECT {', '.join([*typed, *others])} FROM {rows}")

    def random(self, seed: int, position: str | None = None) -> str:
        """A number from 0 up to 1 for each row, the same each time."""
        raise NotImplementedError

    def keep(self, query: str) -> str:
        """What follows FROM to read this query's rows many times."""
        return f"({query} {self.fence})"

    def tally(
        self, rows: str, cell: str, offsets: Sequence[int], sums: str, carried: str
    ) -> list[np.ndarray]:
        """Group by `cell * offsets[-1] + offsets[i] + ci`, for every column i in one pass.

        Rows whose cell is NULL do not count. `carried` lists the columns that `sums` reads.
        """
        keys = ", ".join(f"b + c{i} + {offset}" for i, offset in enumerate(offsets[:-1]))
        based = f"SELECT CAST({cell} AS BIGINT) * {offsets[-1]} AS b, * FROM {rows} AS c"
        spread = self.spread.format(keys=keys, carried=carried, rows=f"({based} {self.fence}) AS r")
        return self.arrays(f"SELECT k, {sums} FROM ({spread}) AS s GROUP BY k")

    def _arrays(self, query: str) -> list[np.ndarray]:
        columns, rows = self.database.execute(query)
        return [np.array(cells) for cells in (zip(*rows) if rows else [()] * len(columns))]


class _Postgres(Engine):
    """Stores nothing, so that it needs no right to write, and so that parallel workers can help."""

    fence = "OFFSET 0"
    spread = "SELECT unnest(ARRAY[{keys}]) AS k, {carried} FROM {rows} WHERE b IS NOT NULL"
    # The planner cannot know how few the groups are, and would sort every row to find them.
    settings = "SET LOCAL enable_sort = off; SET LOCAL work_mem = '128MB'"

    def random(self, seed: int, position: str | None = None) -> str:
        self.rows("SET LOCAL max_parallel_workers_per_gather = 0")
        self.rows("SET LOCAL synchronize_seqscans = off")
        bits = f"hashint8extended(row_number() OVER (), {seed}) & 4294967295"
        return f"(({bits}) / 4294967296::float8)"


class _DuckDB(Engine):
    lookup = "CAST('[{items}]' AS {type}[])[{place} + 1]"
    byte_type = "UTINYINT"
    settings = "SET perfect_ht_threshold = 18"  # count in an array where the keys allow

    def random(self, seed: int, position: str | None = None) -> str:
        return f"((hash(hash({position or 'row_number() OVER ()'}, {seed})) >> 32) / 4294967296e0)"

    def keep(self, query: str) -> str:
        name = temporary_name()
        self.rows(f"CREATE TEMPORARY TABLE {name} AS {query}")
        return name

    def tally(
        self, rows: str, cell: str, offsets: Sequence[int], sums: str, carried: str
    ) -> list[np.ndarray]:
        """A column at a time is about three times as quick as all at once."""
        level = f"(SELECT CAST({cell} AS INTEGER) AS b, * FROM {rows} AS c)"
        if is_kept := "CASE" in cell:
            level = self.keep(f"SELECT * FROM {level} WHERE b IS NOT NULL")
        each = [
            f"SELECT b * {offsets[-1]}::BIGINT + c{i} + {offset} AS k, {sums} FROM {level} "
            f"GROUP BY b, c{i}"
            for i, offset in enumerate(offsets[:-1])
        ]
        parts = [self.arrays(" UNION ALL ".join(each[i : i + 50])) for i in range(0, len(each), 50)]
        if is_kept:
            self.rows(f"DROP TABLE {level}")
        return [np.concatenate(column) for column in zip(*parts)]

    def _arrays(self, query: str) -> list[np.ndarray]:
        return [np.asarray(a) for a in self.database.raw.execute(query).fetchnumpy().values()]


class _Spark(Engine):
    lookup = "CAST(split('{items}', ',') AS ARRAY<{type}>)[{place}]"
    # Not WHERE, which would have Spark work `b` out twice.
    spread = "SELECT explode(IF(b IS NULL, NULL, array({keys}))) AS k, {carried} FROM {rows}"
    max_nodes = 2_000
    _COUNTING: ClassVar = {
        # Past the capacity of this map, each row is counted several times more slowly.
        "spark.sql.codegen.aggregate.fastHashMap.capacityBit": "19",
        "spark.sql.codegen.aggregate.map.vectorized.enable": "true",
        "spark.sql.shuffle.partitions": "8",  # only counts are shuffled
    }
    # Java never compiles a method of more than 8000 bytes, so Spark must split longer ones.
    _KEEPING: ClassVar = {
        "spark.sql.codegen.hugeMethodLimit": "8000",
        "spark.sql.inMemoryColumnarStorage.compressed": "false",
    }

    def keep_codes(self, codes: Codes, others: Sequence[str], rows: str) -> str:
        """Reading a cached column costs more than counting it, so several share each word."""
        words: list[list[str]] = []
        unpacked, used = [], _WORD_BITS
        for name, (sql, n_values) in codes.items():
            bits = n_values.bit_length()
            if used + bits > _WORD_BITS:
                words.append([])
                used = 0
            words[-1].append(f"shiftleft(CAST({sql} AS BIGINT), {used})")
            unpacked.append(f"shiftright(p{len(words) - 1}, {used}) & {2**bits - 1} AS {name}")
            used += bits
        # A column that cannot be NULL gets shorter code.
        packed = [f"COALESCE({' | '.join(parts)}, 0) AS p{i}" for i, parts in enumerate(words)]
        kept = self.keep(f"SELECT {', '.join([*packed, *others])} FROM {rows}")
        return f"(SELECT {', '.join([*unpacked, *others])} FROM {kept})"

    def random(self, seed: int, position: str | None = None) -> str:
        return f"rand({seed})"

    def keep(self, query: str) -> str:
        name = self.temporaries.enter_context(self.database.dropping(temporary_name()))
        with self.database.errors(), self._set(self._KEEPING):
            self.rows(f"CACHE TABLE {name} AS {query}")
        return name

    def _arrays(self, query: str) -> list[np.ndarray]:
        with self._set(self._COUNTING):
            return [np.asarray(column) for column in self.database.raw.sql(query).toArrow().columns]

    @contextmanager
    def _set(self, ours: Mapping[str, str]) -> Iterator[None]:
        """The session is the user's, so its settings are put back."""
        settings = self.database.raw.conf
        theirs = {name: settings.get(name) for name in ours}
        try:
            for name, value in ours.items():
                settings.set(name, value)
            yield
        finally:
            for name, value in theirs.items():
                settings.set(name, value)


ENGINES = {"duckdb": _DuckDB, "postgres": _Postgres, "spark": _Spark}


@contextmanager
def counting(relation: Relation) -> Iterator[Engine]:
    engine = ENGINES[relation.database.dialect.name](relation)
    with snapshot(relation.database), engine.temporaries:  # every pass sees the same rows
        if engine.settings:
            engine.rows(engine.settings)
        yield engine
