"""A path or standard input as a stream, whatever it is compressed with."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from rulekit.errors import DataError
from rulekit.table.options import ReadOptions

_DECOMPRESSORS: dict[str, Any] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open}
_COMPRESSIONS = (*_DECOMPRESSORS, "zip")


class File(NamedTuple):
    path: str
    options: ReadOptions

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else self.path

    @property
    def compression(self) -> str | None:
        return self._suffixes[-1] if self._suffixes[-1] in _COMPRESSIONS else None

    @property
    def format(self) -> str:
        return self._suffixes[-2 if self.compression else -1]

    @property
    def _suffixes(self) -> list[str]:
        given = self.options.format or Path(self.path).name.partition(".")[2]
        return ["", *given.lower().split(".")]

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        try:
            with ExitStack() as stack:
                stream: Any = sys.stdin.buffer
                if self.path != "-":
                    stream = stack.enter_context(Path(self.path).open("rb"))
                if self.compression == "zip":
                    stream = stack.enter_context(self._only_member(stream))
                elif self.compression:
                    stream = stack.enter_context(_DECOMPRESSORS[self.compression](stream))
                yield stream
        except (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
            cause = getattr(error, "strerror", None) or error
            raise DataError(f"{self.name}: cannot read: {cause}") from error

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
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

    def content(self) -> bytes:
        with self.binary() as stream:
            return stream.read()

    def _only_member(self, stream: IO[bytes]) -> IO[bytes]:
        archive = zipfile.ZipFile(stream)
        members = [
            member
            for member in archive.infolist()
            if not member.is_dir() and not member.filename.startswith("__MACOSX/")
        ]
        if len(members) != 1:
            raise DataError(f"{self.name} holds {len(members)} files; unpack the one to read")
        try:
            return archive.open(members[0])
        except RuntimeError as error:  # encrypted, or packed by a rare method
            raise DataError(f"{self.name}: cannot read: {error}; unpack it first") from error
