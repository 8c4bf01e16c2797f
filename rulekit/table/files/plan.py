"""The plan for a file of text: each column's kind, decimal mark and order of dates.

It rests on the rule file, the options and the evidence of the whole file. A batch is converted at
once if every reading that is still possible agrees on it. Otherwise the plan first looks through
the batches that follow, so the outcome never depends on where a batch ends. A caller that can start
again may ask for a provisional plan, which never looks ahead and fails if a reading has to change.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from functools import cache
from itertools import chain, combinations, compress, count, islice
from typing import Generic, NamedTuple

import numpy as np
import polars as pl

from rulekit.errors import DataError
from rulekit.language.values import Kind, calendar_day
from rulekit.table.columns import Column, level_counts
from rulekit.table.files import notation
from rulekit.table.files.notation import STYLES
from rulekit.table.files.opening import HASHED, Cells, File, Spool
from rulekit.table.hashing import hashed_text
from rulekit.threads import Item, Result, in_parallel
from rulekit.wording import quoted

_HEAD = 100  # so many cells usually say all that there is to know
_FEW = 20  # so few labels such as 1.3 and 1.7 are classes, not a quantity
_THREADED_TEXTS, _THREADED_NUMBERS = 30_000, 200_000  # rows


class _cached(Generic[Result]):
    """Before Python 3.12, `cached_property` has one lock for all columns, so threads would wait."""

    def __init__(self, compute: Callable[["CellColumn"], Result]) -> None:
        self.compute = compute

    def __get__(self, owner: "CellColumn", _: object) -> Result:
        found = vars(owner)[self.compute.__name__] = self.compute(owner)
        return found


class CellColumn:
    """One column of one batch, in the forms that the plan and the conversion share."""

    def __init__(self, file: File, cells: Cells, index: int) -> None:
        if cells.faults and index in cells.faults:
            raise DataError(cells.faults[index])
        self.file, self.cells, self.index = file, cells, index
        self.written = cells.grid.get_column(str(index))
        self.are_integers = False  # known once `plain` has been asked for

    def problem(self, row: int, problem: str) -> str:
        """A message about one cell."""
        place = f"{self.file.name}, {self.cells.unit} {self.cells.lines[row]}"
        name = quoted(self.cells.names[self.index])
        return f"{place}, column {name}: {quoted(self.written[row])}{problem}"

    def first_row(self, chosen: np.ndarray) -> int:
        """The first row that holds one of the chosen distinct texts."""
        return int(np.append(chosen, False)[self.coded.values].argmax())

    @_cached
    def marks(self) -> list[str]:
        """The user's marks for missing, as they were typed."""
        return list(map(str, self.file.options.marks(Kind.TEXT, self.cells.names[self.index])))

    @_cached
    def texts(self) -> pl.Series:
        """The cells to be parsed. A typed number has no decimal mark that could be misread."""
        texts = self.written.cast(pl.String)
        if self.marks:
            texts = texts.set(texts.is_in(self.marks).fill_null(False), None)
        typed = (self.cells.numbers or {}).get(self.index)
        if typed is not None and typed.any():
            texts = notation.without_points(texts).zip_with(typed, texts)
        return texts

    @_cached
    def plain(self) -> np.ndarray | None:
        """The column, if it holds only numbers as programs write them. Most columns do."""
        if self.written.dtype.is_numeric():
            return np.asarray(self.written.to_numpy(), np.float64)
        head = self.texts.head(_HEAD)
        for dtype in (pl.Int64, pl.Float64):
            if head.cast(dtype, strict=False).null_count() == head.null_count():
                values = self.texts.cast(dtype, strict=False)
                if values.null_count() == self.texts.null_count():
                    self.are_integers = dtype is pl.Int64
                    return np.asarray(values.to_numpy(), np.float64)
        return None

    @_cached
    def has_points(self) -> bool:
        if self.written.dtype.is_numeric():
            return self.written.dtype.is_float()
        parts = () if self.are_integers else (self.texts.head(_HEAD), self.texts)
        return any(texts.str.contains(".", literal=True).any() for texts in parts)

    def proves_the_point(self) -> bool:
        if self.written.dtype.is_float():  # or the source would have left it as text
            return True
        return any(map(notation.proves_a_point, self.texts.head(_HEAD).drop_nulls().to_list()))

    @_cached
    def as_text(self) -> Column:
        hashes = self.cells.grid.get_column(f"{self.index}{HASHED}", default=None)
        return hashed_text(self.cells.names[self.index], self.written, hashes)

    @_cached
    def coded(self) -> Column:
        """`texts` as categories, so that each is worked on once."""
        differs = self.written.dtype != pl.String or self.cells.numbers or self.marks
        return hashed_text("", self.texts) if differs else self.as_text

    @_cached
    def bare(self) -> list[str | None]:
        """Those categories without padding, and None where one marks a gap."""
        texts, marks = map(str, self.coded.levels or ()), self.marks
        if self.file.options.as_is:
            return list(texts)
        bare = map(str.strip, texts)
        return [None if text.lower() in notation.MARKS or text in marks else text for text in bare]

    @_cached
    def distinct(self) -> pl.Series:
        return pl.Series(self.bare, dtype=pl.String)


class Batch(dict[int, CellColumn]):
    """Its columns by position, each made when it is first asked for."""

    def __init__(self, file: File, cells: Cells, number: int) -> None:
        self.file, self.cells, self.number = file, cells, number

    def __missing__(self, index: int) -> CellColumn:
        return self.setdefault(index, CellColumn(self.file, self.cells, index))


class ColumnEvidence:
    """What the cells of one column show, added up over the batches."""

    def __init__(self, file: File, declared: Kind | None) -> None:
        self.declared, self.as_is = declared, file.options.as_is
        given = {Kind.NUMBER: file.options.decimal, Kind.DATE: file.options.date_order}
        self.given = {kind for kind, style in given.items() if style}
        # The styles that are still possible, for each kind that the column may have.
        self.styles = {kind: STYLES[kind] for kind in STYLES if declared in (None, kind)}
        self.styles |= {kind: (str(given[kind]),) for kind in self.given & self.styles.keys()}
        self.n_batches = 0
        self.fits: dict[str, int] = defaultdict(int)  # how many cells each style reads
        self.ambiguities: dict[tuple[str, str], str] = {}  # the first cell that two read apart
        self.currency, self.second_currency, self.has_commas = "", "", False
        self.sign_leads = False  # as in $67,349
        # The rest is for a column whose kind is not declared.
        self.n_cells = self.n_plain = self.n_truths = self.n_zoned = 0
        self.has_codes = self.has_fractions = self.has_signs = False
        self.values: dict[str, set[float]] = defaultdict(set)  # a few of those that a style reads,
        self.words: dict[str, set[str]] = defaultdict(set)  # and of the texts that it does not

    def add(self, column: CellColumn) -> None:
        marks = self.styles.get(Kind.NUMBER, ())
        if not marks or (plain := column.plain) is None:
            self._add_written(column)
        elif not column.has_points or marks == (".",):
            self._add_plain(column, plain, marks)
        elif "." in marks and column.proves_the_point():
            self._add_plain(column, plain, ["."])
        else:
            self._add_written(column)

    def best(self, kind: Kind) -> tuple[str, ...]:
        """The styles that read the most cells."""
        most = max(self.fits[style] for style in self.styles[kind])
        best = tuple(style for style in self.styles[kind] if self.fits[style] == most)
        if self.declared:  # rows may be scored at once, so a later cell cannot bring another back
            self.styles[kind] = best
        return best

    def ambiguity(self, kind: Kind) -> str | None:
        pairs = combinations(self.best(kind), 2)
        return next((self.ambiguities[pair] for pair in pairs if pair in self.ambiguities), None)

    def kind(self, nominal: bool) -> Kind:
        """The kind of most cells, unless the others are categories, as in 1, 2, 3, "more"."""
        if self.declared or not self.n_cells:
            return self.declared or Kind.NUMBER
        fits = {kind: max(map(self.fits.__getitem__, self.styles[kind])) for kind in STYLES}
        if 2 * self.n_truths >= self.n_cells:
            kind = Kind.BOOLEAN
        elif 2 * (fits[Kind.DATE] + self.n_zoned) > self.n_cells:
            kind = Kind.DATE
        elif 10 * fits[Kind.NUMBER] >= self.n_cells and not self.has_codes:
            kind = Kind.NUMBER
        else:
            return Kind.TEXT
        n_invalid, style = self.n_cells - fits[kind], self.best(kind)[0]
        if self.as_is and (n_invalid or self.n_plain < self.n_cells):
            return Kind.TEXT
        if not n_invalid:
            return kind
        n_words, n_values = len(self.words[style]), len(self.values[style])
        if n_invalid == 1:
            are_typos = fits[kind] >= 3
        elif n_invalid <= fits[kind] / 100:
            are_typos = n_values > 10 or n_invalid <= 3
        else:
            few_words = n_words <= 3 or (n_words <= 10 and n_invalid <= fits[kind] / 10)
            are_typos = n_values > 10 and few_words
        are_typos |= kind is Kind.DATE and self.n_zoned > 0
        return kind if are_typos and not nominal else Kind.TEXT

    def holds_labels(self) -> bool:
        """Whether these numbers are a target's text, as the grade 1.3 and the rating 1- are."""
        if not self.has_fractions:
            return self.has_signs
        return len(self.values[self.best(Kind.NUMBER)[0]]) <= _FEW

    def _add_plain(self, column: CellColumn, values: np.ndarray, styles: Collection[str]) -> None:
        n_cells = column.written.count()
        if not (self.declared or column.written.dtype.is_integer()):  # "nan" is a gap
            n_cells = int(np.count_nonzero(values == values))
        for style in styles:
            self.fits[style] += n_cells
        self.n_cells, self.n_plain = self.n_cells + n_cells, self.n_plain + n_cells
        if self.declared or column.written.dtype.is_numeric():
            return
        texts = column.texts
        if not column.are_integers:
            whole = np.flatnonzero(values == np.floor(values))
            self.has_fractions |= len(whole) < n_cells
            texts = texts.gather(whole)
        if not np.fmax.reduce(np.abs(values), initial=0) > notation.LONGEST:
            texts = texts.filter(texts.str.starts_with("0"))
        self.has_codes |= bool(len(texts) and texts.str.contains(notation.CODE).any())
        for part in (values[:_HEAD], values):
            if lacking := [style for style in styles if len(self.values[style]) <= _FEW]:
                few = np.unique(part)
                for style in lacking:
                    _add_few(self.values[style], few[few == few])

    def _add_written(self, column: CellColumn) -> None:
        words, codes = [text for text in column.bare if text is not None], column.coded.values
        is_text = np.array([text is not None for text in column.bare], bool)
        if not (self.declared or any(map(notation.VALUE_LIKE.match, words))):
            is_filled = codes >= 0 if is_text.all() else np.append(is_text, False).take(codes)
            self.n_cells += int(np.count_nonzero(is_filled))
            for kind, styles in self.styles.items():
                if kind is Kind.BOOLEAN and notation.BOOLEANS.keys() & map(str.lower, words):
                    self._try_styles(column, kind, level_counts(column.coded))
                else:
                    for style in styles:
                        _add_few(self.words[style], words)
            return
        texts, counts = column.distinct, level_counts(column.coded) * is_text
        self.n_cells += int(counts.sum())

        def count_of(matches: pl.Series) -> int:
            return int(counts[matches.fill_null(False).to_numpy()].sum())

        for kind in self.styles:
            self._try_styles(column, kind, counts)
        if Kind.NUMBER in self.styles:
            self.has_commas |= bool(texts.str.contains(",", literal=True).any())
            self._note_currencies(column)
        if not self.declared:
            n_truths = count_of(texts.str.contains("^(?i:true|false)$"))
            is_plain = texts.cast(pl.Float64, strict=False).is_not_null()
            self.n_plain += n_truths + count_of(is_plain | texts.str.contains(r"^\d{4}-\d\d-\d\d"))
            self.n_truths += n_truths
            self.n_zoned += count_of(notation.has_zone(texts))
            self.has_codes |= bool(texts.str.contains(notation.CODE).any())
            self.has_signs |= bool((~is_plain & texts.str.contains(r"[^0-9.,eE+-]|-$")).any())

    def _try_styles(self, column: CellColumn, kind: Kind, counts: np.ndarray) -> None:
        texts = candidates = column.distinct
        if kind is Kind.DATE and not self.declared:  # 20240131 is then a number
            candidates = texts.set(~texts.str.contains(notation.DATE_LIKE).fill_null(False), None)
        agree = kind is Kind.DATE and not texts.str.contains(notation.HAS_AN_ORDER).any()
        read: dict[str, np.ndarray] = {}
        for style in self.styles[kind]:
            if not (agree and read):
                values = notation.parsed(candidates, kind, style, kind not in self.given)
            read[style], fit = values, ~np.isnan(values)
            self.fits[style] += int(counts[fit].sum())
            _add_few(self.values[style], np.unique(values[fit]))
            unfit = (text for text in compress(column.bare, ~fit) if text is not None)
            _add_few(self.words[style], unfit)
            self.has_fractions |= bool((values > np.floor(values)).any())
        for (one, first), (other, second) in combinations(read.items(), 2):
            differ = (first < second) | (first > second)
            if (one, other) not in self.ambiguities and differ.any():
                code = column.coded.values[row := column.first_row(differ)]
                if kind is Kind.NUMBER:
                    both = f"{first[code]:.15g} or {second[code]:.15g}"
                    option = "--decimal . or --decimal ,"
                else:
                    both = f"{calendar_day(first[code])} or {calendar_day(second[code])}"
                    option = f"--date-order {one} or {other}"
                problem = f" could be {both}; say which with {option}"
                self.ambiguities[one, other] = column.problem(row, problem)

    def _note_currencies(self, column: CellColumn) -> None:
        texts = column.distinct
        signs = texts.str.extract(f"({notation.CURRENCY})")
        if signs.count() and not self.second_currency:
            first = int(column.coded.values[column.first_row(signs.is_not_null().to_numpy())])
            self.currency = self.currency or signs[first]
            self.sign_leads |= bool(texts.str.contains(f"{notation.CURRENCY}.*[0-9]").any())
            if (others := (signs != self.currency).fill_null(False)).any():
                self.second_currency = column.problem(
                    column.first_row(others.to_numpy()),
                    " is in another currency than the cells above it; convert the amounts to "
                    "one, or read the column as text with --nominal",
                )


def _add_few(held: set[Item], found: Iterable[Item]) -> None:
    """Keep enough different items to tell few from many."""
    if len(held) <= _FEW:
        held.update(islice(found, 5 * _FEW))


class Reading(NamedTuple):
    """How one column is read."""

    kind: Kind
    style: str = ""


class ReadPlan:
    """Iterate over it for the batches, and ask it how to read each of their columns."""

    def __init__(self, file: File, source: Generator[Cells, None, None], provisional: bool) -> None:
        self.file, self._source, self._provisional = file, source, provisional
        self._used: dict[int, Reading] = {}
        self._ahead: Spool[Cells] = Spool()  # the batches that were read before their turn,
        self._places: dict[int, int] = {}  # and where it has each of them
        self._n_batches: int | None = None  # known once the last has been read
        self.evidence = cache(lambda index, declared: ColumnEvidence(file, declared))
        self._together: Mapping[int, Kind | None] = {}
        self._kept: dict[int, type[pl.DataType]] = {}
        self._turn = threading.Lock()  # columns are converted side by side

    def __iter__(self) -> Iterator[Batch]:
        with closing(self._source), closing(self._ahead):
            yield from self._batches(0, ahead=False)

    def expect(self, batch: Batch, kinds: Mapping[int, Kind | None]) -> None:
        """Take in the columns that are read together. Only these bear on one another."""
        self._together = {index: kind for index, kind in kinds.items() if kind is not Kind.TEXT}
        self._gather(batch, self._together, lambda: None not in kinds.values())

    def reading(self, batch: Batch, index: int, declared: Kind | None, nominal: bool) -> Reading:
        """How to read a column. One that is `nominal` is text if there is any doubt."""
        if declared is Kind.TEXT:
            return Reading(declared)
        with self._turn:
            evidence = self.evidence(index, declared)
            if evidence.n_batches <= batch.number:
                self._gather(batch, {index: declared}, lambda: True)

            def is_settled() -> bool:
                return bool(declared and not evidence.ambiguity(declared))

            if evidence.n_batches != self._n_batches and not is_settled():
                self._gather(batch, {**self._together, index: declared}, is_settled)
            if (kind := evidence.kind(nominal)) is Kind.TEXT:
                return Reading(kind)
            ambiguity, style = evidence.ambiguity(kind), evidence.best(kind)[0]
            if kind is Kind.NUMBER:
                if mark := ambiguity and self._mark_elsewhere(batch, evidence):
                    ambiguity, style = None, mark
                ambiguity = evidence.second_currency or ambiguity
        if ambiguity and (declared or not nominal):
            raise DataError(ambiguity)
        return Reading(Kind.TEXT) if ambiguity else Reading(kind, style)

    def hold_to(self, column: CellColumn, reading: Reading) -> None:
        """Refuse to go on with a provisional plan that has turned out wrong."""
        is_lost = reading.kind is Kind.TEXT and column.written.dtype.is_numeric()
        has_changed = self._used.setdefault(column.index, reading) != reading
        if self._provisional and (is_lost or has_changed):
            raise DataError(f"{self.file.name}: later rows change how a column is read")

    def kept_type(self, batch: Batch, index: int) -> type[pl.DataType]:
        """A column that is copied into a result becomes numbers only if that loses nothing."""
        if index not in self._kept:
            every = chain([batch], self._batches(batch.number + 1))
            are_bare = all(notation.are_bare(each[index].distinct) for each in every)
            holds_numbers = are_bare and self.reading(batch, index, None, True).kind is Kind.NUMBER
            evidence = self.evidence(index, None)
            dtype = pl.Float64 if evidence.has_fractions else pl.Int64
            self._kept[index] = dtype if holds_numbers and evidence.n_cells else pl.String
        return self._kept[index]

    def _mark_elsewhere(self, batch: Batch, ambiguous: ColumnEvidence) -> str | None:
        """The decimal mark for a column whose own cells, such as 1.234, can be read both ways.

        Other columns of numbers may confirm a reading or put it in doubt, but never overrule the
        point in a file where programs write one. Where a currency's sign comes first, as
        in English, a comma groups digits.
        """
        others = [self.evidence(*pair) for pair in self._together.items()]
        marks = {
            other.best(Kind.NUMBER)[0]
            for other in others
            if other.kind(True) is Kind.NUMBER and len(other.best(Kind.NUMBER)) == 1
        }
        if (ambiguous.has_commas and not ambiguous.sign_leads) or batch.cells.separator == ";":
            return marks.pop() if len(marks) == 1 else None
        return None if "," in marks else "."

    def _gather(
        self, batch: Batch, kinds: Mapping[int, Kind | None], is_settled: Callable[[], bool]
    ) -> None:
        """Add the evidence of this batch, and of those that follow until it is enough."""
        evidence = {index: self.evidence(index, kind) for index, kind in kinds.items()}
        n_seen = min((found.n_batches for found in evidence.values()), default=0)
        for each in chain([batch], self._batches(max(n_seen, batch.number + 1))):
            behind = [(e, each[i]) for i, e in evidence.items() if e.n_batches <= each.number]
            are_numbers = all(column.written.dtype.is_numeric() for _, column in behind)
            fewest = _THREADED_NUMBERS if are_numbers else _THREADED_TEXTS
            run = in_parallel if len(each.cells.lines) > fewest else map
            list(run(lambda pair: pair[0].add(pair[1]), behind))
            for found, _ in behind:
                found.n_batches = each.number + 1
            if self._provisional or not evidence or is_settled():
                break

    def _batches(self, first: int, ahead: bool = True) -> Iterator[Batch]:
        for number in count(first):
            if number == self._n_batches:
                return
            if number in self._places:
                cells = self._ahead[self._places[number]]
            else:
                cells = next(self._source)
                self._n_batches = number + 1 if cells.is_last else None
                if ahead:
                    self._places[number] = len(self._ahead)
                    self._ahead.append(cells)
            yield Batch(self.file, cells, number)
