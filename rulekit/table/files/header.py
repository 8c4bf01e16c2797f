"""Find the header of a delimited file or a sheet, among any titles above it and units below."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from rulekit.errors import DataError
from rulekit.progress import log
from rulekit.table.files.notation import MARKS
from rulekit.table.files.opening import File
from rulekit.table.frames import Wanted, default_names
from rulekit.wording import folded, quoted

SAMPLE_ROWS = 100

_HEADER_ROWS = 20
_DATA_LIKE = re.compile(r"\s*[-+]?\d[\d.,/: -]*")
_UNIT = re.compile(r"(?!\W*(\d|inf))(.*)", re.IGNORECASE)


class Record(NamedTuple):
    line: int  # where it starts, counted from 1
    cells: Sequence[str]

    @property
    def is_filled(self) -> bool:
        return any(map(str.strip, self.cells))

    @property
    def texts(self) -> list[str]:
        """Those of the cells that are filled."""
        return list(filter(None, map(str.strip, self.cells)))

    @property
    def extent(self) -> int:
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1].strip()), 0)

    @property
    def n_values(self) -> int:
        """How many cells look like numbers or dates."""
        return sum(bool(_DATA_LIKE.fullmatch(cell)) for cell in self.cells)

    def may_be_header(self, width: int) -> bool:
        return self.spans(width) and 4 * self.n_values < len(self.texts)

    def spans(self, width: int) -> bool:
        """The first column alone may lack a name: data frames write their index so."""
        is_index = not self.cells[0].strip() and len(self.texts) == width - 1
        is_comment = self.cells[0].startswith("# ") and len(self.cells) != width
        return self.extent >= width and (len(self.texts) > width / 2 or is_index) and not is_comment


class Header(NamedTuple):
    names: list[str]
    n_records: int  # how many records come before the data
    width: int  # a row may have this many cells, if those past the names are empty


def usual_width(records: Sequence[Record]) -> tuple[int, int]:
    """The number of cells that most records have, and how many have it."""
    widths = Counter(len(record.cells) for record in records if record.is_filled)
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def find_header(file: File, records: Sequence[Record], wanted: Wanted) -> Header:
    """The header among the first rows of a delimited file or a sheet."""
    width, _ = usual_width(records)
    asked = file.options.header_line
    if not width:
        raise DataError(f"{file.name} is empty")
    if asked == 0:
        return Header(default_names(width), 0, width)
    if asked is None:
        at = _header_at(file, records, width, wanted)
    else:
        at = next((i for i, record in enumerate(records) if record.line == asked), -1)
        if at < 0 or not records[at].texts:
            raise DataError(f"{file.name} has no header on line {asked}; check --header-line")
    header, data = records[at], records[at + 1 :]
    extent = _extent([header, *data], len(header.cells))
    cells = [cell if file.options.as_is else cell.strip() for cell in header.cells[:extent]]
    names = [cell or f"column {number}" for number, cell in enumerate(cells, 1)]
    # Never when scoring, where columns that no rule uses would decide whether a row is scored.
    may_skip = not (file.options.as_is or wanted.inputs)
    if has_units := may_skip and _starts_with_units(data, file.options.missing):
        units = " ".join(data[0].texts)
        log.warning(
            f"{file.name}: skipped line {data[0].line}, {quoted(units)}, as the units of the "
            "columns (--as-is or --missing reads it as a row)"
        )
    return Header(names, at + 1 + has_units, max(len(header.cells), usual_width(data)[0]))


def _extent(records: Sequence[Record], width: int) -> int:
    """How many of so many columns are left without the empty ones at the end."""
    is_full = any(record.extent >= width for record in records)
    return width if is_full else max(record.extent for record in records)


def _starts_with_units(records: Sequence[Record], marks: Sequence[object]) -> bool:
    """Whether the first record has words, not all alike, where the others have numbers."""
    if len(records) < 4 or records[0].n_values:
        return False
    rows = [record.cells for record in records[1:] if len(record.cells) == len(records[0].cells)]
    gaps, units = {*MARKS, *(str(mark).lower() for mark in marks)}, set()
    for first, *cells in zip(records[0].cells, *rows):
        if first.strip().lower() in gaps:
            continue
        filled = [cell for cell in cells if cell.strip().lower() not in gaps]
        if len(filled) >= 3 and all(map(_DATA_LIKE.fullmatch, filled)) and _UNIT.fullmatch(first):
            units.add(first.strip().lower())
        elif first in cells:  # as a row's value would be
            return False
    return len(units) > 1


def _header_at(file: File, records: Sequence[Record], width: int, wanted: Wanted) -> int:
    """The line that names the most wanted columns or, failing that, the first below any titles."""
    filled = [record for record in records if record.is_filled]
    width, first = _extent(records, width), filled[0]
    header = next((record for record in filled if record.spans(width)), first)
    # Lines above a blank one are titles, however wide they are.
    adjoining = takewhile(lambda record: record.texts, reversed(records[: records.index(header)]))
    are_titles = all(len(r.texts) <= width / 2 or r.cells[0].startswith("#") for r in adjoining)
    header = header if are_titles and header.may_be_header(width) else first
    inputs = (file.options.columns.get(name, name) for name in wanted.used)
    names = set(map(folded, [*inputs, *wanted.required]))
    if not names.issubset(map(folded, header.cells)):
        rivals = [header, *(r for r in filled[:_HEADER_ROWS] if r.may_be_header(width))]
        header = max(rivals, key=lambda r: len(names.intersection(map(folded, r.cells))))
    if header is not first:
        log.warning(
            f"{file.name}: took line {header.line} as the header, and skipped what is above "
            f"it, from {quoted(' '.join(first.texts))} (--header-line names another line)"
        )
    elif 2 * first.n_values > len(first.cells):
        log.warning(
            f"{file.name}: line {first.line} looks like data, but was taken as the header "
            "(--header-line 0 says that there is none)"
        )
    return records.index(header)
