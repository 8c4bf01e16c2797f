"""Any file as frames, by the reader of its format."""

from collections.abc import Callable, Collection, Generator, Iterator
from pathlib import Path

import numpy as np

from rulekit.errors import DataError
from rulekit.progress import progress
from rulekit.table.files.delimited import delimited_batches
from rulekit.table.files.opening import Cells, File, joined
from rulekit.table.files.parquet import Parquet
from rulekit.table.files.plan import ReadPlan
from rulekit.table.files.records import arff_cells, json_cells
from rulekit.table.files.statistical import STATISTICS, StatisticsFile
from rulekit.table.files.text_frame import TextFrame
from rulekit.table.files.workbook import sheet_cells
from rulekit.table.frames import Frame, Wanted
from rulekit.table.libraries import refuse_a_forked_polars

# Past these, a file is left to DuckDB for learning.
LARGE_CELLS, LARGE_TEXT_BYTES, LARGE_COMPRESSED_BYTES = 100_000_000, 500_000_000, 100_000_000

_READ_WHOLE: dict[str, Callable[[File, Wanted], Cells]] = {
    **dict.fromkeys(("jsonl", "ndjson", "json"), json_cells),
    **dict.fromkeys(("xlsx", "xlsm", "xls", "ods"), sheet_cells),
    "arff": arff_cells,
}


def file_frames(file: File, wanted: Wanted, whole: bool) -> Iterator[Frame]:
    """The rows in order, in one frame if `whole`, and else in at least one."""
    refuse_a_forked_polars()
    if file.format in STATISTICS:
        yield StatisticsFile(file)
    elif is_parquet(file):
        yield from Parquet(file, wanted).frames(whole)
    else:
        plan = ReadPlan(file, _cell_batches(file, wanted, whole), wanted.provisional)
        size = Path(file.path).stat().st_size if file.is_on_disk else None
        with progress(f"Reading {file.name}", size) as advance:
            for batch in plan:
                yield TextFrame(plan, batch)
                advance(batch.cells.size)


def _cell_batches(file: File, wanted: Wanted, whole: bool) -> Generator[Cells, None, None]:
    if file.format in ("zst", "7z", "rar", "tar", "tgz"):
        raise DataError(
            f"{file.name}: cannot read .{file.format} files; unpack it into standard input, "
            "or save it as CSV, Parquet, JSON Lines, xlsx or ARFF"
        )
    if file.format in _READ_WHOLE:
        yield _READ_WHOLE[file.format](file, wanted)
    elif whole:
        batches = list(delimited_batches(file, wanted, whole))
        lines = np.concatenate([cells.lines for cells in batches])
        yield batches[-1]._replace(grid=joined([cells.grid for cells in batches]), lines=lines)
    else:
        yield from delimited_batches(file, wanted, whole)


def kind_of_file(file: File) -> tuple[str, Collection[str]]:
    """Its name in a message, and those options on how a file is written that act on it."""
    if is_parquet(file):
        return "Parquet", ("format",)
    if file.format in STATISTICS:
        return "a SAS, SPSS or Stata file", ("format", "encoding")
    cells = ("format", "decimal", "date_order", "last_year")
    if (reader := _READ_WHOLE.get(file.format)) is sheet_cells:
        return "a workbook", (*cells, "header_line", "sheet")
    if reader is json_cells:
        return "JSON", (*cells, "encoding")
    return "a text file", (*cells, "encoding", "header_line", "separator", "ragged")


def is_parquet(file: File) -> bool:
    return file.format in ("parquet", "pq") or Path(file.path).is_dir()


def is_large(file: File, wanted: Wanted) -> bool:
    refuse_a_forked_polars()
    if file.path == "-" or file.format in (*_READ_WHOLE, *STATISTICS):
        return False
    if is_parquet(file) and file.is_on_disk:
        parquet = Parquet(file, wanted)
        return parquet.n_rows * len(parquet.heading.names) > LARGE_CELLS
    limit = LARGE_COMPRESSED_BYTES if file.compression else LARGE_TEXT_BYTES
    return Path(file.path).is_file() and Path(file.path).stat().st_size > limit
