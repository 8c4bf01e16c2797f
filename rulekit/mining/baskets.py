"""Baskets as items: one basket a line, a long table of basket and item, or a table of flags."""

import csv
import os
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count, islice
from typing import NamedTuple, cast

import numpy as np

from rulekit.errors import DataError, SettingError, suggestion
from rulekit.language.program import Input, Output
from rulekit.language.rules import Op, Test
from rulekit.language.spelling import value_text
from rulekit.language.values import Kind
from rulekit.mining.items import Items, most_left_out
from rulekit.progress import log
from rulekit.table.columns import Column, Table, as_floats, categories, is_missing
from rulekit.table.data import Data
from rulekit.table.files.opening import File
from rulekit.table.frames import Frame, Wanted
from rulekit.table.options import ReadOptions
from rulekit.table.reading import is_url, open_frame
from rulekit.table.screening import point_out_twins
from rulekit.table.training import Training
from rulekit.wording import counted, quoted

_SEPARATORS = {"": ",", "csv": ",", "txt": ",", "basket": ",", "tsv": "\t", "tab": "\t", "dat": " "}
_CHUNK = 50_000  # pairs at a time, to stay in the processor's cache
_LIST_OF_LISTS = 'give each basket as a list of items, as in [["tea", "milk"], ["tea"]]'
_NAME_THE_COLUMNS = "name the columns of a long table with --basket COL --item COL"


class Transactions(NamedTuple):
    """Pairs of a basket and an item. A pair may repeat, and an item of -1 is none."""

    basket: np.ndarray
    item: np.ndarray
    names: Sequence[str]
    n_baskets: int


def read_baskets(
    data: Data, basket: str | None, item: str | None, options: ReadOptions
) -> Transactions:
    if (basket is None) != (item is None):
        raise SettingError(f"--basket and --item go together: {_NAME_THE_COLUMNS}")
    data = os.fspath(data) if isinstance(data, os.PathLike) else data
    if basket is not None and item is not None:
        frame = open_frame(data, options, Wanted(columns=[basket, item], only=True))
        return _long(frame, frame.position(basket), frame.position(item))
    if isinstance(data, str) and not is_url(data) and File(data, options).format in _SEPARATORS:
        return _from_text(File(data, options))
    if isinstance(data, list | tuple) or type(data).__name__ == "Series":
        baskets = cast(Sequence[Sequence[str]], data)
        if str in set(map(type, baskets)):
            raise DataError(_LIST_OF_LISTS)
        try:
            found = _listed(baskets)
        except TypeError:
            raise DataError(_LIST_OF_LISTS) from None
        names = ["" if is_missing(cell) else str(cell) for cell in found.names]
        return _cleaned(found._replace(names=names), options)
    frame = open_frame(data, options)
    columns = [frame.column(index) for index in range(len(frame.names))]
    if all(map(_is_flag, columns)):
        rows = [np.flatnonzero(as_floats(column) == 1) for column in columns]
        codes = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        return Transactions(np.concatenate([codes[:0], *rows]), codes, frame.names, frame.n_rows)
    if len(columns) != 2:
        raise DataError(
            f"{frame.source} has {counted(len(columns), 'column')}; {_NAME_THE_COLUMNS}"
        )
    return _long(frame, 0, 1)


def basket_items(transactions: Transactions, target: str | None) -> Items:
    """The items in the order of their names, but for the target, which comes first."""
    basket, item, names, n_rows = transactions
    pairs = basket.astype(np.int64)  # the largest arrays here, so they are changed in place
    pairs <<= 32
    pairs |= item
    pairs.sort(kind="stable")
    pairs = pairs[(pairs >= 0) & np.r_[True, pairs[1:] != pairs[:-1]]]
    item = pairs.astype(np.int32)
    basket = np.right_shift(pairs, 32, out=pairs).astype(np.int32)
    if not (basket[1:] == basket[:-1]).any():
        raise DataError("no basket holds two items; if a line has several, give --separator")
    counts = np.bincount(item, minlength=len(names))
    point_out_twins("item", tuple(name for name, n in zip(names, counts) if n))
    left_out = most_left_out(counts, n_rows)
    kept = sorted(np.flatnonzero(counts > left_out).tolist(), key=names.__getitem__)
    training = None
    if target is not None:
        if target not in names:
            raise SettingError(f"no basket holds {quoted(target)}{suggestion(target, names)}")
        kept = list(dict.fromkeys([names.index(target), *kept]))
        labels = np.bincount(basket[item == kept[0]], minlength=n_rows).astype(np.int32)
        flags = tuple(Input(names[code], Kind.BOOLEAN) for code in kept[1:])
        output = Output(target, (False, True), event=1)
        training = Training(Table((), n_rows), output, labels, declared=flags)
    places = np.full(len(names), -1, np.int32)
    places[kept] = np.arange(len(kept))
    item = places[item]
    basket, item = basket[item >= 0], item[item >= 0]
    sets = np.zeros((len(kept), (n_rows + 63) // 64), np.int64)
    for start in range(0, len(item), _CHUNK):
        rows, codes = (a[start : start + _CHUNK].astype(np.int64) for a in (basket, item))
        np.add.at(sets.reshape(-1), codes * sets.shape[1] + (rows >> 6), 1 << (rows & 63))
    return Items(
        [Test(names[code], Op.EQ, True) for code in kept],
        [Kind.BOOLEAN] * len(kept),
        sets,
        n_rows,
        n_outcomes=int(target is not None),
        training=training,
        left_out=left_out,
        starts=basket.searchsorted(np.arange(n_rows + 1, dtype=np.int32)),
        contents=item,
    )


def _from_text(file: File) -> Transactions:
    options = file.options
    with file.text() as text:
        lines = islice(text, options.header_line or 0, None)
        head = list(islice(lines, 100))
        if head and re.fullmatch(r"sep=.\s*", head[0]):  # Excel's hint
            del head[0]
        choices = [_SEPARATORS[file.format], *",;\t|"]
        separator = options.separator or max(choices, key="".join(head).count)
        reader = csv.reader(
            chain(head, lines), delimiter=separator, skipinitialspace=True, strict=True
        )
        try:
            found = _listed(filter(any, reader))
        except csv.Error as error:
            line = reader.line_num + (options.header_line or 0)
            raise DataError(f"{file.name}, line {line}: {error}; check the quotes") from None
    if not found.n_baskets:
        raise DataError(f"{file.name} has no baskets")
    if joined := next((name for name in found.names if "\n" in name), None):
        raise DataError(f"{file.name}: the item {quoted(joined)} spans lines; check the quotes")
    widths = np.bincount(found.basket)
    if found.n_baskets > 2 and widths.min() == widths.max() > 1:
        found = _from_grid(found, file)
    return _cleaned(found, options)


def _from_grid(found: Transactions, file: File) -> Transactions:
    """Lines of one width may be a table, and not a basket each."""
    grid = found.item.reshape(found.n_baskets, -1)
    has_header = file.options.header_line is None and not np.isin(grid[0], grid[1:]).any()
    rows = grid[1:] if has_header else grid
    ones = np.array([name.strip().lower() in ("1", "true") for name in found.names])
    zeros = np.array([name.strip().lower() in ("0", "false", "") for name in found.names])
    if has_header and (ones | zeros)[rows].all():
        basket, column = np.nonzero(ones[rows])
        return Transactions(basket, grid[0][column], found.names, len(rows))
    if has_header and grid.shape[1] > 2:
        raise DataError(
            f"{file.name} looks like a table with a header; {_NAME_THE_COLUMNS} or, if each line "
            "is a basket, give --header-line 1 to skip the first line or 0 to keep it"
        )
    is_long = has_header or (
        file.options.header_line is None and not np.isin(rows[:, 0], rows[:, 1]).any()
    )
    if grid.shape[1] > 2 or not is_long:
        return found
    log.info(
        f"{file.name} is read as a long table: a basket, then an item, on each line; "
        "if each line is a basket, give --header-line 0"
    )
    has_basket = np.array([bool(name.strip()) for name in found.names])[rows[:, 0]]
    return _paired(np.where(has_basket, rows[:, 0], -1), rows[:, 1], found.names)


def _listed(baskets: Iterable[Sequence[str]]) -> Transactions:
    code_of = defaultdict[str, int](count().__next__)
    codes, widths = array("i"), array("i")
    for cells in baskets:
        codes.extend(map(code_of.__getitem__, cells))
        widths.append(len(cells))
    basket = np.repeat(np.arange(len(widths), dtype=np.int32), np.array(widths, np.intp))
    return Transactions(basket, np.asarray(codes, np.int32), list(code_of), len(widths))


def _cleaned(found: Transactions, options: ReadOptions) -> Transactions:
    """Trim the names, and drop the items that are blank or marked as missing."""
    names = [name if options.as_is else name.strip() for name in found.names]
    gaps = {"", *map(str, options.missing)}
    code_of = {name: code for code, name in enumerate(dict.fromkeys(names))}
    item = np.array([-1 if n in gaps else code_of[n] for n in names], np.int32)[found.item]
    return found._replace(item=item, names=list(code_of))


def _long(frame: Frame, basket_at: int, item_at: int) -> Transactions:
    basket, item = (categories(frame.column(at, nominal=True)) for at in (basket_at, item_at))
    names = [
        str(level) if isinstance(level, str | int) else value_text(item.kind, level)
        for level in item.levels or ()
    ]
    return _paired(basket.values, item.values, names)


def _paired(basket: np.ndarray, item: np.ndarray, names: Sequence[str]) -> Transactions:
    if n_gaps := int(np.count_nonzero(basket < 0)):
        log.warning(f"left out {counted(n_gaps, 'row')} with no basket")
    distinct, codes = np.unique(basket[basket >= 0], return_inverse=True)
    return Transactions(codes, item[basket >= 0], names, len(distinct))


def _is_flag(column: Column) -> bool:
    return column.kind is not Kind.TEXT and set(categories(column).levels or ()) <= {0, 1}
