"""Find the header among the first rows of a sheet or a delimited file."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from rulekit.errors import DataError
from rulekit.progress import log
from rulekit.table.cells import quoted
from rulekit.table.files.opening import File
from rulekit.table.frames import default_names

SAMPLE_ROWS = 100

_DATA_LIKE = re.compile(r"\s*[-+]?\d[\d.,/: -]*")


class Record(NamedTuple):
    line: int  # where it starts, counted from 1
    cells: Sequence[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def extent(self) -> int:
        """How many cells there are, up to the last that holds something."""
        return max((n for n, cell in enumerate(self.cells, 1) if cell.strip()), default=0)


class Header(NamedTuple):
    names: list[str]
    n_records: int  # how many records come before the data
    width: int  # a row may have this many cells, if those past the names are empty


def usual_width(records: Sequence[Record]) -> tuple[int, int]:
    """The number of cells that most records have, and how many have it."""
    widths = Counter(len(record.cells) for record in records if record.filled)
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def find_header(file: File, records: Sequence[Record]) -> Header:
    width, _ = usual_width(records)
    asked = file.options.header_line
    if not width:
        raise DataError(f"{file.name} is empty")
    if asked == 0:
        return Header(default_names(width), 0, width)
    if asked is None:
        at = _below_titles(file, records, width)
    else:
        at = next((i for i, record in enumerate(records) if record.line == asked), -1)
        if at < 0 or not records[at].filled:
            raise DataError(f"{file.name} has no header on line {asked}; check --header-line")
    header, data = records[at], records[at + 1 :]
    extent = min(len(header.cells), max(record.extent for record in (header, *data)))
    cells = [cell if file.options.as_is else cell.strip() for cell in header.cells[:extent]]
    names = [cell or f"column {number}" for number, cell in enumerate(cells, 1)]
    return Header(names, at + 1, max(len(header.cells), usual_width(data)[0]))


def _below_titles(file: File, records: Sequence[Record], width: int) -> int:
    filled = [i for i, record in enumerate(records) if record.filled]
    width = min(width, max(record.extent for record in records))
    at = next((i for i in filled if _spans(records[i], width)), filled[0])
    above = [i for i in filled if i < at]
    if above and _holds_names(records[at]) and all(_is_title(records, i, at, width) for i in above):
        title = " ".join(cell for cell in records[above[0]].cells if cell.strip())
        log.warning(
            f"{file.name}: took line {records[at].line} as the header, and skipped what is above "
            f"it, from {quoted(title)} (--header-line names another line)"
        )
        return at
    first = records[filled[0]]
    if 2 * sum(bool(_DATA_LIKE.fullmatch(cell)) for cell in first.cells) > len(first.cells):
        log.warning(
            f"{file.name}: line {first.line} looks like data, but was taken as the header "
            "(--header-line 0 says that there is none)"
        )
    return filled[0]


def _spans(record: Record, width: int) -> bool:
    """The first column alone may lack a name: data frames write their index so."""
    is_index = not record.cells[0].strip() and record.filled == width - 1
    is_comment = record.cells[0].startswith("# ") and len(record.cells) != width
    return record.extent >= width and (record.filled > width / 2 or is_index) and not is_comment


def _holds_names(record: Record) -> bool:
    return 4 * sum(bool(_DATA_LIKE.fullmatch(cell)) for cell in record.cells) < record.filled


def _is_title(records: Sequence[Record], index: int, header: int, width: int) -> bool:
    record = records[index]
    set_apart = any(not below.filled for below in records[index:header])
    return record.filled <= width / 2 or set_apart or record.cells[0].startswith("#")
