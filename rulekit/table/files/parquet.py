"""A Parquet file, or a folder of them whose names may hold the values of partition columns."""

import io
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from rulekit.errors import DataError
from rulekit.language.values import Kind
from rulekit.progress import progress
from rulekit.table.files.notation import CODE
from rulekit.table.files.opening import File, refusing
from rulekit.table.frames import Frame, Heading, Wanted
from rulekit.table.libraries import PolarsFrame

ColumnType = pl.DataType | type[pl.DataType]

BATCH_ROWS, BATCH_CELLS = 500_000, 10_000_000

# Formats that keep Parquet files which are no longer, or not yet, part of the table.
_LOGGED = {
    "_delta_log": "a Delta Lake table",
    "metadata/*.metadata.json": "an Iceberg table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a Spark stream",
}
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_PARTITION_TYPES: list[tuple[Kind, str, ColumnType]] = [
    (Kind.NUMBER, r"^-?[0-9]+$", pl.Int64),
    (Kind.NUMBER, r"^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$", pl.Float64),
    (Kind.BOOLEAN, "^(?i:true|false)$", pl.Boolean),
    (Kind.BOOLEAN, "^[01]$", pl.Int64),
    (Kind.DATE, r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$", pl.Date),
]


class Parquet:
    def __init__(self, file: File, wanted: Wanted) -> None:
        self.file, self.wanted = file, wanted
        self.parts, self.partitions = [str(Path(file.path).absolute())], {}
        with refusing(file, "Parquet"):
            if Path(file.path).is_dir():
                self.parts = _present_parts(file)
                self.partitions = self._partition_types()
            self.scan = self._scan(self.partitions)
            self.heading = Heading(self.scan.collect_schema().names(), file.name, file.options)
            self.n_rows = int(self.scan.select(pl.len()).collect().item())

    def frames(self, whole: bool) -> Iterator[Frame]:
        file, chosen = self.file, self.wanted.positions(self.heading) or [0]
        step = min(BATCH_ROWS, max(1000, BATCH_CELLS // len(chosen)))
        step = max(1, self.n_rows) if whole else step
        with refusing(file, "Parquet"), progress(f"Reading {file.name}", self.n_rows) as advance:
            scan = self.scan.select(pl.nth(chosen))
            uuids = self._uuids() if pl.Binary in scan.collect_schema().dtypes() else ()
            for start in range(0, max(1, self.n_rows), step):
                batch = scan.slice(start, step).collect()
                series = (_uuid_texts(s) if s.name in uuids else s for s in batch)
                yield PolarsFrame(self.heading, dict(zip(chosen, series)), start + 1)
                advance(batch.height)

    def _scan(self, partitions: Mapping[str, ColumnType]) -> pl.LazyFrame:
        if not self.file.is_on_disk:
            return pl.scan_parquet(io.BytesIO(self.file.content()))
        schema = dict(partitions) or None
        return pl.scan_parquet(
            self.parts, glob=False, hive_partitioning=bool(schema), hive_schema=schema
        )

    def _partition_types(self) -> dict[str, ColumnType]:
        """A folder's name is text, so it is read as the rules ask, or else typed without loss."""
        values: dict[str, set[str]] = {}
        for folder in {name for part in self.parts for name in Path(part).parent.parts}:
            if (pair := folder.split("=")) and len(pair) == 2:
                values.setdefault(unquote(pair[0]), set()).add(unquote(pair[1]))
        stored = pl.scan_parquet(self.parts[0], glob=False).collect_schema()
        names = self._scan(dict.fromkeys(values, pl.String)).collect_schema().names()
        asked = self.wanted.kinds(Heading(names, self.file.name, self.file.options))
        kinds = {**{names[index]: kind for index, kind in asked.items()}, **self.file.options.types}
        types = {}
        for name, found in values.items():
            texts, kind = pl.Series(list(found - {_NO_PARTITION}), dtype=pl.String), kinds.get(name)
            is_code = kind is None and texts.str.contains(CODE).any()
            fitting = (
                dtype
                for candidate, pattern, dtype in _PARTITION_TYPES
                if kind in (None, candidate) and not is_code and texts.str.contains(pattern).all()
            )
            types[name] = stored.get(name) or next(fitting, pl.String)
        return types

    def _uuids(self) -> Collection[str]:
        """polars gives these columns as bytes, and does not say that they were UUIDs."""
        import duckdb

        query = "SELECT name FROM parquet_schema(?) WHERE logical_type LIKE 'UUID%'"
        with suppress(duckdb.Error), duckdb.connect() as database:
            found = database.execute(query, [no_glob(self.parts[0])]).fetchall()
            return [name for (name,) in found]
        return ()


def no_glob(path: str) -> str:
    """A path for DuckDB, which would take some characters for a pattern."""
    return "".join(f"[{character}]" if character in "*?[" else character for character in path)


def _uuid_texts(series: pl.Series) -> pl.Series:
    return pl.Series([cell and str(uuid.UUID(bytes=cell)) for cell in series], dtype=pl.String)


def _present_parts(file: File) -> list[str]:
    """A folder's Parquet files, but for those that writers hide, as in `_temporary`."""
    root = Path(file.path).absolute()
    parts = [
        part
        for part in sorted(root.rglob("*"))
        if part.is_file()
        and not any(n[0] in "._" and "=" not in n for n in part.relative_to(root).parts)
        and (part.suffix == ".parquet" or _starts_as_parquet(part))
    ]
    # The folder that was named may be a partition of such a table, or may hold several.
    table = next(up for up in (root, *root.parents) if "=" not in up.name and up.name != "data")
    folders = {root, table} | {root / up for part in parts for up in part.relative_to(root).parents}
    for pattern, name in _LOGGED.items():
        if any(any(folder.glob(pattern)) for folder in folders):
            raise DataError(
                f"{file.name} holds {name}, whose files may include deleted rows; export its "
                "present rows to Parquet or, in Python, pass them as a frame"
            )
    if not parts:
        raise DataError(f"{file.name} is a folder with no Parquet files; name one file in it")
    return list(map(str, parts))


def _starts_as_parquet(path: Path) -> bool:
    """Hive and Athena give their parts no extension."""
    with path.open("rb") as stream:
        return stream.read(4) == b"PAR1"
