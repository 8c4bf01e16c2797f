"""What the sources of files share: a path as a stream, and the batch of cells that they give."""

import bz2
import gzip
import io
import lzma
import os
import pickle
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, Generic, NamedTuple

import numpy as np
import polars as pl

from rulekit.errors import DataError
from rulekit.language.values import Kind
from rulekit.table.options import ReadOptions
from rulekit.threads import Item

COMPRESSORS: dict[str, Any] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open}

HASHED = " hashed"


class Cells(NamedTuple):
    """Some rows of a file, as it spells them."""

    names: Sequence[str]
    # The columns that were read, named by position, and null where a cell is empty. They are text,
    # but for plain numbers whose spelling could tell the plan no more. After them may come the
    # hashes of some texts, named by position and HASHED.
    grid: pl.DataFrame
    lines: np.ndarray  # where each row is in the file
    unit: str = "line"  # what `lines` counts
    separator: str = ""
    size: int = 0  # about how many of the file's bytes these rows take
    is_last: bool = True
    # The rest is for formats that have types. Each mapping is by a column's position.
    numbers: Mapping[int, pl.Series] | None = None  # whether each cell is a typed number
    kinds: Mapping[int, Kind] | None = None  # what the file declares
    faults: Mapping[int, str] | None = None  # why a column cannot be read
    original: Callable[[int], pl.Series] | None = None  # a column with the file's own types


def text_grid(columns: Mapping[int, Sequence[str | None]]) -> pl.DataFrame:
    series = [pl.Series(str(index), cells, pl.String) for index, cells in columns.items()]
    return pl.DataFrame(series).select(pl.all().replace("", None))


def joined(grids: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """One below the other. A column that is text in any of them becomes text in all."""
    return pl.concat([grid for grid in grids if grid.height] or grids[:1], how="diagonal_relaxed")


@lru_cache(1)
def _suffixes(path: str, given: str | None) -> list[str]:
    return ["", *(given or Path(path).name.partition(".")[2]).lower().split(".")]


class File(NamedTuple):
    path: str
    options: ReadOptions
    held: bytes | None = None  # standard input, for a caller that must read it twice

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else self.path

    @property
    def compression(self) -> str | None:
        last = _suffixes(self.path, self.options.format)[-1]
        return last if last in (*COMPRESSORS, "zip") else None

    @property
    def format(self) -> str:
        return _suffixes(self.path, self.options.format)[-2 if self.compression else -1]

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        try:
            with ExitStack() as stack:
                if self.path != "-":
                    stream: IO[bytes] = stack.enter_context(Path(self.path).open("rb"))
                elif self.held is not None:
                    stream = io.BytesIO(self.held)
                elif sys.stdin is None:
                    raise OSError("it is closed")
                else:
                    stream = sys.stdin.buffer
                if self.compression == "zip":
                    stream = stack.enter_context(self._only_member(stream))
                elif self.compression:
                    stream = stack.enter_context(COMPRESSORS[self.compression](stream))
                yield stream
        except (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
            cause = getattr(error, "strerror", None) or error
            raise DataError(f"{self.name}: cannot read: {cause}") from error

    @contextmanager
    def text(self) -> Iterator[io.TextIOWrapper]:
        with self.binary() as stream:
            text = io.TextIOWrapper(stream, self.options.encoding, newline="")
            try:
                yield text
            except UnicodeError as error:
                raise DataError(
                    f"{self.name} is not {self.options.encoding.removesuffix('-sig')} text; name "
                    "its encoding, as in --encoding cp1252 or --encoding utf-16, or its format, "
                    "as in --format xlsx or --format csv.gz"
                ) from error
            finally:
                text.detach()  # or it would close standard input

    @property
    def is_on_disk(self) -> bool:
        """Whether a library can be given the path, and find the rows there as they are."""
        path = Path(self.path)
        return self.path != "-" and not self.compression and (path.is_file() or path.is_dir())

    def content(self) -> bytes:
        with self.binary() as stream:
            return stream.read()

    def _only_member(self, stream: IO[bytes]) -> IO[bytes]:
        archive = zipfile.ZipFile(stream)
        members = [n for n in archive.namelist() if not (n.endswith("/") or "__MACOSX/" in n)]
        if len(members) != 1:
            raise DataError(f"{self.name} holds {len(members)} files; unpack the one to read")
        try:
            return archive.open(members[0])
        except RuntimeError as error:  # encrypted, or packed by a rare method
            raise DataError(f"{self.name}: cannot read: {error}; unpack it first") from error


@contextmanager
def refusing(file: File, format_name: str, *errors: type[BaseException]) -> Iterator[None]:
    """Report a library's complaint about a file as bad input."""
    errors += (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
    try:
        yield
    except errors as error:
        cause = str(error).strip().partition("\n")[0].partition(", hint: ")[0]
        raise DataError(
            f"{file.name} cannot be read as {format_name}: {cause} (--format names another format)"
        ) from error


class Spool(Generic[Item]):
    """Batches that wait in a temporary file, so that memory does not grow with them."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(1)  # noqa: SIM115
        self._starts: list[int] = []

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, number: int) -> Item:
        self._file.seek(self._starts[number])
        return pickle.load(self._file)

    def append(self, batch: Item) -> None:
        self._starts.append(self._file.seek(0, os.SEEK_END))
        _Compressing(self._file).dump(batch)

    def close(self) -> None:
        self._file.close()


class _Compressing(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        if not isinstance(value, pl.DataFrame):
            return NotImplemented
        return pl.read_ipc, (value.write_ipc(None, compression="lz4").getvalue(),)
