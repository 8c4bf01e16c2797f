"""Files too large for memory, as rows that an embedded DuckDB holds."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from rulekit.databases.connecting import connect
from rulekit.databases.dialects.duckdb import DIALECT
from rulekit.errors import DataError
from rulekit.language.program import Input
from rulekit.language.values import Kind
from rulekit.table.columns import Column, as_floats
from rulekit.table.files.formats import file_frames, is_parquet
from rulekit.table.files.opening import File
from rulekit.table.files.parquet import ColumnType, Parquet, no_glob
from rulekit.table.frames import Frame, Wanted, as_batches
from rulekit.table.remote.relation import Relation
from rulekit.wording import quoted

MEMORY_LIMIT = "1GB"  # past it, DuckDB spills to the temporary folder

_TYPES = {"Int64": "BIGINT", "Float64": "DOUBLE", "Boolean": "BOOLEAN", "Date": "DATE"}


class LargeFile:
    """Opens Parquet where it lies. Any other file is first typed by our reader, batch by batch."""

    def __init__(self, file: File, wanted: Wanted) -> None:
        self.name, self.options = file.name, file.options
        self.cleaning: dict[str, Input] = {}  # what was done to each column
        self.folder = tempfile.TemporaryDirectory(prefix="rulekit-")  # goes when this object does
        self.partitions: dict[str, ColumnType] = {}
        if is_parquet(file) and file.is_on_disk and not file.options.missing:
            parquet = Parquet(file, wanted)
            self.parts, self.partitions = parquet.parts, parquet.partitions
        else:
            self.parts = []
            if Path(file.path).is_file():  # one pass is enough, unless later rows change a reading
                with suppress(DataError):
                    self.parts = list(self._converted(file, replace(wanted, provisional=True)))
            self.parts = self.parts or list(self._converted(file, wanted))
        self.stored = pl.scan_parquet(self.parts[0], glob=False).collect_schema().names()
        # DuckDB would rename one of the two, and then take the other for it.
        if clash := DIALECT.first_clash(self.stored):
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
            paths = ", ".join(string(no_glob(part)) for part in self.parts)
            types = ", ".join(
                f"{string(name)}: {_TYPES.get(str(dtype), 'VARCHAR')}"
                for name, dtype in self.partitions.items()
                if name not in self.stored
            )
            hive = f"hive_types = {{{types}}}" if types else "hive_partitioning = false"
            rows, position = f"read_parquet([{paths}], {hive})", "t.file_index, t.file_row_number"
            yield Relation(database, rows, self.name, position, self.cleaning, self.options)

    def _converted(self, file: File, wanted: Wanted) -> Iterator[str]:
        self.cleaning.clear()
        for number, frame in enumerate(as_batches(file_frames(file, wanted, whole=False))):
            # Columns that are not wanted stay, empty, so that every name can still be found.
            empty = pl.repeat(None, frame.n_rows, dtype=pl.Int8, eager=True)
            series = dict.fromkeys(frame.names, empty)
            for index, column in _typed(frame, wanted):
                series[name := frame.names[index]] = _series(column)
                before = self.cleaning.get(name, column)
                trim, marks = before.trim or column.trim, sorted({*before.missing, *column.missing})
                self.cleaning[name] = Input(name, column.kind, trim=trim, missing=tuple(marks))
            path = Path(self.folder.name, f"{number}.parquet")
            pl.DataFrame(series).write_parquet(path, compression="lz4", statistics=False)
            yield str(path)


def _typed(frame: Frame, wanted: Wanted) -> Iterator[tuple[int, Column]]:
    declared = wanted.declared(frame)
    nominal, target = frame.positions(wanted.nominal), frame.position(wanted.target)
    weights = [frame.position(name) for name in (wanted.weight, wanted.count) if name]
    chosen = wanted.positions(frame)
    frame.expect(wanted.kinds(frame) or {i: None for i in chosen if i not in (target, *weights)})
    for index in chosen:
        if index in declared:
            yield index, frame.column_as(index, declared[index])
        elif index == target:
            yield index, frame.answers(index, wanted.target_kind, wanted.classes)
        elif index in weights:
            yield index, frame.answers(index, Kind.NUMBER)
        else:
            yield index, frame.column(index, index in nominal)


def _series(column: Column) -> pl.Series:
    if column.kind is Kind.TEXT:
        return pl.Series([None, *(column.levels or ())], dtype=pl.String).gather(column.values + 1)
    if column.values.dtype == object:  # whole numbers too long for a double
        return pl.Series(column.stored()).cast(pl.Decimal(38, 0))
    numbers = pl.Series(as_floats(column), nan_to_null=True).cast(pl.Float64)
    if column.kind is Kind.DATE:
        return numbers.cast(pl.Int32).cast(pl.Date)
    return numbers.cast(pl.Boolean) if column.kind is Kind.BOOLEAN else numbers
