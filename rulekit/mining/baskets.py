"""Baskets as items: one basket a line, a long table of basket and item, or a column an item."""

import csv
import os
import re
import struct
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import chain, compress, count, islice, repeat
from operator import is_, itemgetter
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from rulekit.errors import DataError, SettingError, suggestion
from rulekit.language.block import spans
from rulekit.language.program import Input, Output
from rulekit.language.rules import Op, Test
from rulekit.language.spelling import value_text
from rulekit.language.values import Kind
from rulekit.mining.item_sets import count_holders, fill_sets
from rulekit.mining.items import Items, most_left_out
from rulekit.progress import log
from rulekit.table.columns import (
    Column,
    Table,
    as_floats,
    by_level,
    categories,
    is_missing,
    likeness,
)
from rulekit.table.data import Data
from rulekit.table.files import notation
from rulekit.table.files.formats import file_frames
from rulekit.table.files.opening import File
from rulekit.table.frames import EVERYTHING, Frame, Wanted
from rulekit.table.options import ReadOptions
from rulekit.table.reading import is_url, open_frame
from rulekit.table.screening import point_out_twins
from rulekit.table.training import Training
from rulekit.wording import counted, quoted

_SEPARATORS = {"": ",", "csv": ",", "txt": ",", "basket": ",", "tsv": "\t", "tab": "\t", "dat": " "}
_CHUNK = 512  # baskets at a time, to stay in the processor's cache
_FLAGS = ("0", "1", "0.0", "1.0", "true", "false", "t", "f", "yes", "no", "y", "n", "x")
_FEWEST_ZEROS = 0.05  # of a column of quantities; an id or a price has fewer
_LIST_OF_LISTS = 'give each basket as a list of items, as in [["tea", "milk"], ["tea"]]'
_NAME_THE_COLUMNS = "name the columns of a long table with --basket COL --item COL"


class Transactions(NamedTuple):
    """Pairs of a basket and an item. A pair may repeat, and an item of -1 is none."""

    basket: np.ndarray
    item: np.ndarray
    names: Sequence[str]
    n_baskets: int

    @property
    def is_blank(self) -> np.ndarray:
        """For each name."""
        return np.array([not name.strip() for name in self.names])


def read_baskets(
    data: Data, basket: Sequence[str], item: str | None, ignore: Sequence[str], options: ReadOptions
) -> Transactions:
    """Rows that agree in all the columns `basket` are one basket."""
    if item is not None and not basket:
        raise SettingError(f"--basket and --item go together: {_NAME_THE_COLUMNS}")
    if item is not None and ignore:
        raise SettingError("--ignore does nothing beside --item; --exclude leaves an item out")
    data = os.fspath(data) if isinstance(data, os.PathLike) else data
    if item is not None:
        frame = open_frame(data, options, Wanted(columns=[*basket, item], only=True))
        return _unpacked(_long(frame, frame.positions(basket), frame.position(item)), options)
    if basket or ignore:
        frame = open_frame(data, options, Wanted(columns=basket, ignore=ignore))
        return _from_table(frame, frame.positions(basket), frame.positions(ignore))
    return _unpacked(_as_laid_out(data, options), options)


def _as_laid_out(data: Data, options: ReadOptions) -> Transactions:
    if isinstance(data, str) and not is_url(data) and File(data, options).format in _SEPARATORS:
        held = File(data, replace(options, format=None)).content() if data == "-" else None
        return _from_text(File(data, options, held))
    if isinstance(data, list | tuple) or type(data).__name__ == "Series":
        try:
            found = _listed(cast(Sequence[Sequence[str]], data))
        except TypeError:
            raise DataError(_LIST_OF_LISTS) from None
        return _cleaned(found, options)
    return _from_table(open_frame(data, options))


def _from_table(
    frame: Frame, baskets_at: Collection[int] = (), ignored: Collection[int] = (), or_else: str = ""
) -> Transactions:
    """A column for each item, perhaps after one of ids; or else a long table of two columns."""
    places = [at for at in range(len(frame.names)) if at not in (*baskets_at, *ignored)]
    if len(places) < 2:
        raise DataError(f"{frame.source} has {counted(len(places), 'column')}; {_NAME_THE_COLUMNS}")
    column = partial(frame.column, nominal=True)
    holders = {at: _holders(column(at)) for at in places}
    others = [at for at, rows in holders.items() if rows is None]
    are_flags = (column(at).kind is Kind.TEXT or _is_flag(column(at)) for at in places)
    if not baskets_at and len(places) == 2 and (others or not all(are_flags)):
        basket_at, item_at = sorted(places, key=lambda at: not _is_id(column(at)))
        return _long(frame, [basket_at], item_at)
    if not baskets_at:  # an id that counts from 0 may look like a quantity
        baskets_at = [at for at in (*others[:1], places[0]) if _is_id(column(at))][:1]
    if others := [at for at in others if at not in baskets_at]:
        raise DataError(
            f"{frame.source}: {quoted(frame.names[others[0]])} holds neither flags nor quantities; "
            f"{_NAME_THE_COLUMNS} or, if each item has a column, name the baskets' with --basket "
            f"and leave out others with --ignore{or_else}"
        )
    rows = {at: own for at, own in holders.items() if own is not None and at not in baskets_at}
    codes = np.repeat(np.arange(len(rows)), list(map(len, rows.values())))
    basket, n_baskets = _baskets_of(frame, baskets_at)
    basket = basket[np.concatenate([codes[:0], *rows.values()])]
    names = [frame.names[at] for at in rows]
    return Transactions(basket[basket >= 0], codes[basket >= 0], names, n_baskets)


def _holders(column: Column) -> np.ndarray | None:
    """The rows that hold an item, if the column is one of flags or of quantities."""
    if column.kind is Kind.TEXT:
        texts = pl.Series(column.levels, dtype=pl.String).str.replace("^[xX]$", "1")
        flags = notation.parsed(texts, Kind.BOOLEAN, "")
        is_held = by_level(column, flags.tolist()) == 1
        return None if np.isnan(flags).any() else np.flatnonzero(is_held)
    rows = np.flatnonzero(as_floats(column) > 0)
    is_quantity = len(rows) <= (1 - _FEWEST_ZEROS) * len(column.values)
    return rows if _is_flag(column) or (is_quantity and column.kind is Kind.NUMBER) else None


def _is_id(column: Column) -> bool:
    n_different = len(categories(column).levels or ())
    is_distinct = n_different == np.count_nonzero(~column.gaps()) > 0.9 * len(column.values)
    return bool(is_distinct) and not _is_flag(column)


def _baskets_of(frame: Frame, places: Collection[int]) -> tuple[np.ndarray, int]:
    """Each row's basket, or -1, and their number. Without columns, each row is a basket."""
    if not places:
        return np.arange(frame.n_rows), frame.n_rows
    keys = np.zeros(frame.n_rows, np.int64)
    for at in places:
        codes = categories(frame.column(at, nominal=True)).values
        keys = np.where((keys < 0) | (codes < 0), -1, keys * frame.n_rows + codes)
        distinct, keys[keys >= 0] = np.unique(keys[keys >= 0], return_inverse=True)
    _warn_of_gaps(keys)
    return keys, len(distinct)


def _unpacked(found: Transactions, options: ReadOptions) -> Transactions:
    """Split cells such as "tea,milk", if no basket has two cells or the parts also occur alone."""
    if not any(map("".join(found.names).__contains__, ",;|")):
        return found
    names = list(compress(found.names, np.bincount(found.item + 1)[1:]))
    separator = max(",;|", key="".join(names).count)
    lists = [name for name in names if separator in name]
    if not lists:
        return found

    def parts(name: str) -> list[str]:
        is_literal = name.startswith("[") and name.endswith("]")  # as pandas saves a list
        cells = (name[1:-1] if is_literal else name).split(separator)
        return [cell.strip(" '\"" if is_literal else " ") for cell in cells]

    alone = set(names)
    n_known = sum(alone.issuperset(parts(name)) for name in lists)
    if np.bincount(found.basket[found.item >= 0]).max() > 1 and 2 * n_known <= len(names):
        return found
    log.info(f"a cell such as {quoted(lists[0])} is read as a list of items")
    split = _cleaned(_listed(map(parts, found.names)), options)
    sizes = np.append(np.bincount(split.basket, minlength=len(found.names)), 0)
    chosen, owner = spans((np.cumsum(sizes) - sizes)[found.item], sizes[found.item])
    return found._replace(basket=found.basket[owner], item=split.item[chosen], names=split.names)


def basket_items(transactions: Transactions, target: str | None, support: float = 0) -> Items:
    """The items that reach `support`, in the order of their names, but for the target, first."""
    basket, item, names, n_rows = transactions
    if np.count_nonzero(basket[1:] < basket[:-1]):
        order = basket.argsort(kind="stable")
        basket, item = basket[order], item[order]
    basket, item = np.ascontiguousarray(basket, np.int32), np.ascontiguousarray(item, np.int32)
    counts = np.zeros(len(names), np.int64)
    if not count_holders(basket, item, counts, counts - 1):
        raise DataError("no basket holds two items; if a line has several, give --separator")
    # All at once, for speed. Twins are alike in this form too.
    forms = likeness("\0".join(names)).replace(".", "").split("\0")
    if len(set(map(str.strip, forms))) < len(forms):
        point_out_twins("item", tuple(compress(names, counts)))
    left_out = most_left_out(counts, n_rows)
    is_kept = counts > max(left_out, support * n_rows - 1)
    kept = sorted(is_kept.nonzero()[0].tolist(), key=names.__getitem__)
    training = None
    if target is not None:
        if target not in names:
            raise SettingError(f"no basket holds {quoted(target)}{suggestion(target, names)}")
        kept = list(dict.fromkeys([names.index(target), *kept]))
        labels = (
            np.bincount(basket[item == kept[0]], minlength=n_rows).astype(bool).astype(np.int32)
        )
        flags = tuple(Input(names[code], Kind.BOOLEAN) for code in kept[1:])
        output = Output(target, (False, True), event=1)
        training = Training(Table((), n_rows), output, labels, declared=flags)
    places = np.full(len(names) + 1, len(kept), np.uint32)
    places[1:][kept] = np.arange(len(kept))
    sets = np.zeros((len(kept) + 1, (n_rows + 63) // 64), np.int64)
    starts, contents = np.zeros(n_rows + 1, np.int64), np.empty(len(item), np.uint32)
    contents = contents[: fill_sets(basket, item, places, sets, starts[1:], contents)]
    kinds = dict.fromkeys(map(names.__getitem__, kept), Kind.BOOLEAN)
    fields = zip(map(names.__getitem__, kept), repeat(Op.EQ), repeat(True), repeat(False))
    tests = list(map(partial(tuple.__new__, Test), fields))
    held = sets[:-1], n_rows, int(target is not None)
    return Items(tests, kinds, *held, None, training, left_out, starts, contents)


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
    is_grid = found.n_baskets > 2 and widths.min() == widths.max() > 1
    is_open = options.header_line is None
    if _is_wide(found, is_grid and is_open) or (is_open and _is_long_with_titles(found)):
        (frame,) = file_frames(file, EVERYTHING, whole=True)
        as_lines = ". If each line is a basket, --header-line 1 skips the first, and 0 keeps it"
        return _from_table(frame, or_else=as_lines)
    is_pairs = is_grid and is_open and widths[0] == 2
    return _cleaned(_from_pairs(found, file) if is_pairs else found, options)


def _is_long_with_titles(found: Transactions) -> bool:
    """Whether all but a few first lines are pairs of a basket and an item."""
    is_filled = ~found.is_blank[found.item]
    others = np.flatnonzero(np.bincount(found.basket[is_filled]) != 2)
    if not len(others) or others[0] or others[-1] >= min(10, found.n_baskets / 4):
        return False
    baskets, items = found.item[is_filled & (found.basket > others[-1])].reshape(-1, 2).T
    return not np.isin(baskets, items).any()


def _is_wide(found: Transactions, may_have_header: bool) -> bool:
    """Whether the lines are a table's: they repeat a flag, or have a header over several items."""
    is_flag = np.array([name.strip().lower() in _FLAGS for name in found.names])
    flagged = is_flag[found.item]
    pairs = found.basket[flagged].astype(np.int64) << 32 | found.item[flagged]
    pairs, times = np.unique(pairs, return_counts=True)
    if 4 * len(np.unique(pairs[times > 1] >> 32)) > found.n_baskets:
        return True
    if not may_have_header:
        return False
    header, body = np.split(found.item.reshape(found.n_baskets, -1), [1])
    is_blank = found.is_blank
    # Items may be numbered, and so may the baskets in the first column.
    is_number = np.array([name.strip().isdecimal() for name in found.names])
    has_ids = not is_number[header[0, 0]] and is_number[body[:, 0]].all()
    is_repeated = np.isin(header[~is_blank[header]], body[:, int(has_ids) :]).any()
    has_header = not is_repeated and is_blank[header].sum() < 2
    return bool(has_header and (header.size > 2 or (is_flag | is_blank)[body].all()))


def _from_pairs(found: Transactions, file: File) -> Transactions:
    """Lines of two cells may be a long table, and not a basket each."""
    rows = found.item.reshape(-1, 2)
    if not np.isin(rows[0], rows[1:]).any():  # a header
        rows = rows[1:]
    elif np.isin(rows[:, 0], rows[:, 1]).any():
        return found
    log.info(
        f"{file.name} is read as a long table: a basket, then an item, on each line; "
        "if each line is a basket, give --header-line 0"
    )
    if len(rows) == len(np.unique(rows[:, 1])) > len(np.unique(rows[:, 0])):  # the ids come second
        rows = rows[:, ::-1]
    has_basket = ~found.is_blank[rows[:, 0]]
    _warn_of_gaps(np.where(has_basket, 0, -1))
    distinct, basket = np.unique(rows[has_basket, 0], return_inverse=True)
    return Transactions(basket, rows[has_basket, 1], found.names, len(distinct))


def _listed(baskets: Iterable[Sequence[str]]) -> Transactions:
    """A basket that is text, or no collection of things that can be hashed, is a TypeError."""
    code_of, source = defaultdict[str, int](count().__next__), iter(baskets)
    sizes: list[int] = []
    packed = bytearray()
    while chunk := list(islice(source, _CHUNK)):
        if str in set(map(type, chunk)):
            raise TypeError
        sizes += map(len, chunk)
        # Each step is one call into C. The last is twice as quick as numpy's conversion.
        if cells := reduce(list.__iadd__, chunk, list[str]()):
            codes = itemgetter(*cells)(code_of) if len(cells) > 1 else [code_of[cells[0]]]
            packed += struct.pack(f"{len(cells)}i", *codes)
    basket = np.arange(len(sizes), dtype=np.int32).repeat(np.array(sizes, np.int64))
    return Transactions(basket, np.frombuffer(packed, np.int32), list(code_of), len(sizes))


def _cleaned(found: Transactions, options: ReadOptions) -> Transactions:
    """Trim the names, and drop the items that are blank or marked as missing."""
    names, gaps = found.names, {"", *map(str, options.missing)}
    if set(map(type, names)) != {str}:
        names = ["" if is_missing(cell) else str(cell) for cell in names]
    names = names if options.as_is else list(map(str.strip, names))
    if all(map(is_, names, found.names)) and gaps.isdisjoint(names):
        return found
    code_of = {name: code for code, name in enumerate(dict.fromkeys(names))}
    item = np.array([-1 if n in gaps else code_of[n] for n in names], np.int32).take(found.item)
    return found._replace(item=item, names=list(code_of))


def _long(frame: Frame, baskets_at: Collection[int], item_at: int) -> Transactions:
    basket, n_baskets = _baskets_of(frame, baskets_at)
    item = categories(frame.column(item_at, nominal=True))
    names = [
        str(level) if isinstance(level, str | int) else value_text(item.kind, level)
        for level in item.levels or ()
    ]
    return Transactions(basket[basket >= 0], item.values[basket >= 0], names, n_baskets)


def _warn_of_gaps(basket: np.ndarray) -> None:
    if n_gaps := int(np.count_nonzero(basket < 0)):
        log.warning(f"left out {counted(n_gaps, 'row')} with no basket")


def _is_flag(column: Column) -> bool:
    return column.kind is not Kind.TEXT and set(categories(column).levels or ()) <= {0, 1}
