"""Turn whatever the user calls data into frames."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rulekit.table.arrays import mapping_frame, matrix_frame
from rulekit.table.frames import Frame
from rulekit.table.libraries import library_frame
from rulekit.table.options import ReadOptions


def open_frame(data: Any, options: ReadOptions) -> Frame:
    """All the rows at once."""
    if isinstance(data, Frame):
        return data
    if isinstance(data, str | os.PathLike):
        from rulekit.table.files.formats import read_file

        return read_file(os.fspath(data), options)
    if isinstance(data, Mapping):
        return mapping_frame(data)
    return library_frame(data) or matrix_frame(data)


def open_batches(source: str, options: ReadOptions, wanted: Sequence[str]) -> Iterator[Frame]:
    """The rows in order, in at least one frame. Only the `wanted` columns are sure to be there."""
    from rulekit.table.files.formats import file_batches

    return file_batches(source, options, wanted)
