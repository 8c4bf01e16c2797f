"""Files too large for memory, as rows that an embedded DuckDB holds."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from rulekit.databases.connecting import connect
from rulekit.databases.dialects.duckdb import DIALECT
from rulekit.errors import DataError
from rulekit.language.program import Input
from rulekit.language.values import Kind
from rulekit.table.cells import quoted
from rulekit.table.columns import Column
from rulekit.table.files.formats import file_batches, is_parquet, parquet_parts, refusing
from rulekit.table.files.opening import File
from rulekit.table.frames import Frame
from rulekit.table.remote.relation import Relation
from rulekit.table.wanted import Wanted, positions

MEMORY_LIMIT = "1GB"  # past it, DuckDB spills to the temporary folder


class LargeFile:
    """Opens Parquet where it lies. Any other file is first typed by our reader, batch by batch."""

    def __init__(self, file: File, wanted: Wanted) -> None:
        self.name = file.name
        self.cleaning: dict[str, Input] = {}  # what was done to each column of text
        self.folder = tempfile.TemporaryDirectory(prefix="rulekit-")  # goes when this object does
        is_readable = is_parquet(file) and not file.compression and file.path != "-"
        self.is_partitioned = is_readable and Path(file.path).is_dir()
        self.parts = parquet_parts(file) if is_readable else list(self._converted(file, wanted))
        with refusing(file, "Parquet"):
            names = pl.scan_parquet(self.parts[0], glob=False).collect_schema().names()
        # DuckDB would rename one of the two, and then take the other for it.
        if clash := DIALECT.first_clash(names):
            raise DataError(
                f"{self.name}: DuckDB cannot tell the columns {' and '.join(map(quoted, clash))} "
                "apart; rename one, or give --engine memory"
            )

    @contextmanager
    def __call__(self) -> Iterator[Relation]:
        with connect("duckdb") as database:
            string = database.dialect.string
            database.run(f"SET memory_limit = '{MEMORY_LIMIT}'")
            database.run(f"SET temp_directory = {string(str(Path(self.folder.name, 'spill')))}")
            paths = ", ".join(string(_no_glob(part)) for part in self.parts)
            rows = f"read_parquet([{paths}], hive_partitioning = {self.is_partitioned})"
            yield Relation(
                database, rows, self.name, "t.file_index, t.file_row_number", self.cleaning
            )

    def _converted(self, file: File, wanted: Wanted) -> Iterator[str]:
        kinds: dict[int, Kind] = {}
        for number, frame in enumerate(file_batches(file.path, file.options, wanted)):
            # Columns that are not wanted stay, empty, so that every name can still be found.
            series = dict.fromkeys(
                frame.names, pl.repeat(None, frame.n_rows, dtype=pl.Int8, eager=True)
            )
            for index, column in _typed(frame, wanted, kinds):
                kinds[index] = column.kind
                series[frame.names[index]] = _series(column)
                self._note_cleaning(column)
            path = Path(self.folder.name, f"{number}.parquet")
            pl.DataFrame(series).write_parquet(path, compression="lz4")
            yield str(path)

    def _note_cleaning(self, column: Column) -> None:
        before = self.cleaning.get(column.name, Input(column.name, column.kind))
        marks = tuple(sorted({*before.missing, *column.missing}))
        trim = before.trim or column.trim
        self.cleaning[column.name] = Input(column.name, column.kind, trim=trim, missing=marks)


def _typed(frame: Frame, wanted: Wanted, kinds: dict[int, Kind]) -> Iterator[tuple[int, Column]]:
    """The first batch gives a column its type, and every later one must agree."""
    declared = {frame.position(item.name): item for item in wanted.declared}
    nominal, target = positions(frame, wanted.nominal), frame.position(wanted.target)
    for index in wanted.positions(frame):
        frame.find(frame.names[index])  # refuses a name that two columns have
        kind = kinds.get(index)
        if index in declared:
            yield index, frame.column_as(index, declared[index])
        elif index == target:
            yield index, frame.answers(index, kind or wanted.target_kind, wanted.classes)
        elif kind is Kind.TEXT:
            yield index, frame.answers(index, kind)
        else:
            column = frame.column(index, index in nominal)
            if kind not in (None, column.kind) and not column.gaps().all():
                problem = (
                    f"earlier cells were of type {kind}, and from here on they are {column.kind}"
                )
                raise frame.bad_cell(index, 0, f"{problem}; say which with --type COL=TYPE")
            yield index, column if kind in (None, column.kind) else frame.answers(index, kind)


def _series(column: Column) -> pl.Series:
    if column.levels is not None:
        levels: Sequence[object] = (None, *column.levels)
        return pl.Series(levels, dtype=pl.String).gather(column.values + 1)
    numbers = pl.Series(column.values, nan_to_null=True).cast(pl.Float64)
    if column.kind is Kind.DATE:
        return numbers.cast(pl.Int32).cast(pl.Date)
    return numbers.cast(pl.Boolean) if column.kind is Kind.BOOLEAN else numbers


def _no_glob(path: str) -> str:
    return "".join(f"[{character}]" if character in "*?[" else character for character in path)
