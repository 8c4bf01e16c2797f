"""Turn whatever the user calls data into frames."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rulekit.databases.urls import scheme_of
from rulekit.errors import SettingError
from rulekit.table.arrays import mapping_frame, matrix_frame
from rulekit.table.frames import Frame
from rulekit.table.libraries import library_frame, library_of
from rulekit.table.options import ReadOptions
from rulekit.table.wanted import EVERYTHING, Sample, Wanted

if TYPE_CHECKING:
    from rulekit.table.remote.relation import Opener


def is_url(data: Any) -> bool:
    """True for any scheme, so that a misspelt one is not echoed, password and all, as a path."""
    return isinstance(data, str) and scheme_of(data) is not None


def open_frame(data: Any, options: ReadOptions, wanted: Wanted = EVERYTHING) -> Frame:
    """All the rows at once. Only the wanted columns are sure to be there."""
    return open_sample(data, options, wanted).frame


def open_sample(data: Any, options: ReadOptions, wanted: Wanted) -> Sample:
    """All the rows or, if that is allowed and an engine can count them, some."""
    if isinstance(data, Frame):
        return Sample(data)
    if isinstance(data, os.PathLike):
        data = os.fspath(data)
    if (opener := _opener(data, options, wanted)) is not None:
        from rulekit.table.remote.sampling import read_rows

        return read_rows(opener, wanted)
    if isinstance(data, str):
        from rulekit.table.files.formats import read_file

        return Sample(read_file(data, options, wanted))
    if isinstance(data, Mapping):
        return Sample(mapping_frame(data))
    return Sample(library_frame(data) or matrix_frame(data))


def open_batches(source: str, options: ReadOptions, names: Sequence[str]) -> Iterator[Frame]:
    """The rows in order, in at least one frame. Only the named columns are sure to be there."""
    wanted = Wanted(only=names)
    if (opener := _opener(source, options, wanted)) is not None:
        from rulekit.table.remote.rows import row_batches

        return row_batches(opener, wanted)
    from rulekit.table.files.formats import file_batches

    return file_batches(source, options, wanted)


def _is_typed(data: Any, options: ReadOptions) -> bool:
    if not isinstance(data, str) or is_url(data):
        return True
    from rulekit.table.files.formats import is_parquet
    from rulekit.table.files.opening import File

    return is_parquet(File(data, options))


def _opener(data: Any, options: ReadOptions, wanted: Wanted) -> "Opener | None":
    if options.missing and _is_typed(data, options):
        raise SettingError(
            "--missing is for files of text; a database, a frame and Parquet have their own NULL, "
            "so put that in place of the mark, as with NULLIF in --query"
        )
    if is_url(data):
        from rulekit.table.remote.relation import url_opener

        return url_opener(data, options)
    if options.table is not None or options.query is not None:
        raise SettingError(
            "--table and --query choose the rows of a database, so give its URL, as in "
            "sqlite:///sales.db or postgresql://USER@HOST/NAME"
        )
    if library_of(data) == "pyspark":
        from rulekit.table.remote.relation import spark_relation

        return lambda: spark_relation(data)
    if isinstance(data, str) and wanted.sample is not None:
        from rulekit.table.files.formats import is_large
        from rulekit.table.files.opening import File

        if options.engine == "duckdb" or is_large(File(data, options)):
            from rulekit.table.remote.large_file import LargeFile

            return LargeFile(File(data, options), wanted)
    return None
