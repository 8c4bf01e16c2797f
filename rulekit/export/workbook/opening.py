"""Open a saved workbook as cells. No formula, macro or link in it is run."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterable
from itertools import accumulate, pairwise

import openpyxl
from openpyxl.worksheet.worksheet import Worksheet

from rulekit.errors import UnsupportedError
from rulekit.export.workbook import layout
from rulekit.export.workbook.layout import Heading

MOST_BYTES = 300_000_000  # unpacked


def is_ours(content: bytes) -> bool:
    """Whether it has the sheet that holds our rule file."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)).open("xl/workbook.xml") as part:
            return f'name="{layout.RECORD}"'.encode() in part.read(10_000_000)
    except Exception:  # a damaged archive can raise anything
        return False


def open_book(content: bytes, values: bool = False) -> openpyxl.Workbook:
    """With `values` it is only for reading, and a formula's cell has what was last calculated."""
    if not is_ours(content):
        raise UnsupportedError("it is not a workbook that rulekit exported")
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MOST_BYTES:
            raise UnsupportedError(
                f"it unpacks to more than {MOST_BYTES:,} bytes; clear the sheet {layout.SCORE}"
            )
    try:
        with warnings.catch_warnings(action="ignore"):
            stream = io.BytesIO(content)
            book = openpyxl.load_workbook(stream, values, data_only=values, keep_links=False)
    except Exception as error:  # as above
        raise UnsupportedError(f"the workbook is damaged ({error}); save it again") from None
    if book[layout.RECORD]["A1"].value != layout.MARK:
        raise UnsupportedError(f'the sheet "{layout.RECORD}" is not as this rulekit writes it')
    return book


def sheet_named(book: openpyxl.Workbook, name: str) -> Worksheet:
    if name not in book.sheetnames:
        raise UnsupportedError(f'it has no sheet "{name}"; put it back, or give it that name again')
    return book[name]


def text_of(value: object) -> str:
    """A cell's text, with the characters that the format escapes as _x000D_."""
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    return re.sub("_x(00[01][0-9A-Fa-f])_", lambda found: chr(int(found[1], 16)), text)


def headings_of(page: Worksheet, first: Heading) -> tuple[int, dict[Heading, int]]:
    """The row that has the heading `first`, and the column of each heading in it, from 1."""
    rows = list(page.iter_rows(max_row=layout.HEADINGS_ROW + 30, values_only=True))
    for at, (groups, names) in enumerate(pairwise(rows), 2):
        # A blank in the row of groups continues the group to its left.
        filled: Iterable[str] = accumulate(map(text_of, groups), lambda left, own: own or left)
        headings = [
            ((group, text_of(name)), column)
            for column, (group, name) in enumerate(zip(filled, names), 1)
            if name is not None and group != layout.WORKINGS
        ]
        if first in dict(headings):
            if len(dict(headings)) < len(headings):
                raise UnsupportedError(f"sheet {page.title}: two columns have the same heading")
            return at, dict(headings)
    raise UnsupportedError(
        f'sheet {page.title}: there is no heading "{first[1]}" under "{first[0]}"; put it back'
    )
