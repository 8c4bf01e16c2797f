"""What a user may say about how to read a table, and what scoring is to give."""

import codecs
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from rulekit.errors import SettingError, suggestion
from rulekit.language.program import Input
from rulekit.language.values import Kind, Value, typed_value
from rulekit.options import option, options_in, pair_in
from rulekit.wording import folded, quoted

SAMPLE_ROWS = 100_000
BINS, MAX_BINS = 255, 10_000
MAX_REASONS = 100

_FOR_A_COLUMN = re.compile(r"[^=]*\w[^=]*=")

# For text where the rules take a number.
BY_CODES = (
    ". If the model came from a booster that knew categories only by their codes, import it "
    "again and name them with --categories"
)

# Headings in the help.
CELLS = "Reading the table"
FILES = "How the file is written"
DATABASES = "Reading from a database"
ENGINES = "Large tables"
RESULT = "Columns of the result"


def columns_option(heading: str) -> Mapping[str, str]:
    """The command line pairs these itself, since only a rule file can tell where an input ends."""
    text, python = "Read an input from a column with another name.", "As {input: column}."
    return option({}, text, "INPUT=COL", heading, flag="--column", parse=tuple, python=python)


def _types(texts: Sequence[str]) -> dict[str, str]:
    return dict(pair_in(text, "--type zip=text") for text in texts)


@dataclass(frozen=True)
class ReadOptions:
    """None means: work it out from the table, and stop if it is ambiguous."""

    as_is: bool = option(
        False, "Keep every column and clean no text; only an empty cell is missing.", None, CELLS
    )
    format: str | None = option(
        None, "Read the file as if its name ended so, as in csv.gz or xlsx.", "EXT", FILES
    )
    encoding: str = option("utf-8-sig", "The encoding of the text [utf-8].", "NAME", FILES)
    separator: str | None = option(None, "What separates cells; `tab` for a tab.", "CHAR", FILES)
    header_line: int | None = option(None, "The header's line, from 1; 0 for none.", "N", FILES)
    sheet: str | None = option(None, "The sheet of a workbook [the first].", "NAME", FILES)
    decimal: str | None = option(None, "The decimal mark.", (".", ","), FILES)
    date_order: str | None = option(None, "How to read 01/02/03.", ("dmy", "mdy", "ymd"), FILES)
    last_year: int | None = option(
        None, "The latest year that two digits can mean, as in 16-Mar-45.", "N", FILES
    )
    ragged: str | None = option(
        None, "Fill or skip rows of the wrong width, instead of stopping.", ("fill", "skip"), FILES
    )
    missing: Sequence[str | float] = option(
        (),
        "A word, number or date that means missing, in all columns or in one.",
        "[COL=]TEXT",
        CELLS,
    )
    types: Mapping[str, str] = option(
        {},
        "Read a column as number, text, boolean or date.",
        "COL=TYPE",
        CELLS,
        flag="--type",
        parse=_types,
    )
    columns: Mapping[str, str] = columns_option(CELLS)
    table: str | None = option(None, "The table to read at a database's URL.", "NAME", DATABASES)
    query: str | None = option(None, "Or the query that gives the rows.", "SQL", DATABASES)
    engine: str | None = option(
        None,
        "Bring every row into memory, or count a file's rows in DuckDB [by size].",
        ("memory", "duckdb"),
        ENGINES,
    )
    bins: int = option(BINS, f"The most bins for a number in an engine [{BINS}].", "N", ENGINES)
    sample: int | None = option(None, "How many rows to take from an engine.", "N", ENGINES)

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise SettingError(f"{name} cannot be {getattr(self, name)!r}; it takes {choices}")
        for column, kind in self.types.items():
            if kind not in tuple(Kind):
                kinds = ", ".join(Kind)
                raise SettingError(f'the type of "{column}" cannot be "{kind}"; it takes {kinds}')
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise SettingError(f'the separator cannot be "{self.separator}"; give one character')
        if self.header_line is not None and self.header_line < 0:
            raise SettingError("the header line is counted from 1, or is 0 if there is none")
        if isinstance(self.missing, str | int | float | Mapping):
            raise SettingError('give the marks for missing as a list, as in [-999, "months=-1"]')
        if self.last_year is not None and not 100 <= self.last_year <= 9999:
            raise SettingError(f"--last-year cannot be {self.last_year}; write it as in 2030")
        if self.table is not None and self.query is not None:
            raise SettingError("give --table or --query, not both")
        if not 2 <= self.bins <= MAX_BINS:
            raise SettingError(f"bins cannot be {self.bins}; it takes 2 to {MAX_BINS:,}")
        if self.sample is not None and self.sample < 100:
            raise SettingError(f"sample cannot be {self.sample}; it takes 100 rows or more")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise SettingError(f'no encoding is named "{self.encoding}"') from None

    def refuse_those_of_engines(self, source: str) -> None:
        """Call this for rows that were all read into memory."""
        if self.engine == "duckdb":
            raise SettingError(
                f"--engine duckdb cannot count {source}; it takes a file whose target and weights "
                "are columns, and no self-training"
            )
        if self.sample is not None or self.bins != BINS:
            raise SettingError(
                f"{'--sample' if self.sample else '--bins'} is for rows that an engine counts, and "
                f"{source} is read into memory; leave it out or, for a file, give --engine duckdb"
            )

    def refuse_columns_of_others(self, inputs: Sequence[str]) -> None:
        for name in self.columns.keys() - set(inputs):
            hint = suggestion(name, inputs)
            raise SettingError(f"--column names {quoted(name)}, which is not an input{hint}")

    def refuse_marks_of_others(self, columns: Sequence[str], source: str) -> None:
        """A mark for one column must name one of these."""
        for text in filter(_FOR_A_COLUMN.match, map(str, self.missing)):
            if not any(replace(self, missing=[text]).marks(Kind.TEXT, name) for name in columns):
                name = text.partition("=")[0]
                remedy = suggestion(name, columns) or "; write a mark that holds = as COL=MARK"
                raise SettingError(
                    f"--missing names {quoted(name)}, which is not in {source}{remedy}"
                )

    def marks(self, kind: Kind, name: str) -> tuple[Value, ...]:
        """The marks for missing in a column or input that are of this kind, as stored values."""
        if not self.missing:
            return ()
        renamed = (pair for pair in self.columns.items() if name in pair)
        names, found = set(map(folded, chain([name], *renamed))), set()
        for text in map(str, self.missing):
            sides = ((text[:at], text[at + 1 :]) for at, sign in enumerate(text) if sign == "=")
            own = [mark for column, mark in sides if folded(column) in names]
            found.update(own if _FOR_A_COLUMN.match(text) else [text])
        stored = {typed_value(mark, kind) for mark in found}
        return tuple(sorted(mark for mark in stored if mark is not None))

    def marked(self, item: Input) -> Input:
        """The input, with these marks for missing beside its own."""
        if not self.missing:
            return item
        marks = {*item.missing, *self.marks(item.kind, item.name)}
        special = tuple(code for code in item.special if code not in marks)
        return replace(item, missing=tuple(sorted(marks)), special=special)


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """What scoring gives for each row, beside the prediction."""

    proba: bool = option(False, "Add each class's probability, as p_<class>.", None, RESULT)
    explain: bool = option(False, "Add the rule that fired.", None, RESULT)
    reasons: int = option(0, "Add this many reasons, the weightiest first.", "N", RESULT)
    emit: Sequence[str] = option(
        (), "Add a named number or text, such as points or grade.", "NAME", RESULT
    )
    fingerprint: bool = option(False, "Add the model's fingerprint.", None, RESULT)
    keep: Sequence[str] = option((), "Copy a column of the table into the result.", "COL", RESULT)
    prefix: str = option("", "Start the new columns' names with this.", "TEXT", RESULT)

    def __post_init__(self) -> None:
        if not 0 <= self.reasons <= MAX_REASONS:
            raise SettingError(f"--reasons cannot be {self.reasons}; it takes 1 to {MAX_REASONS}")


CHOICES = {n: o.takes for n, o in options_in(ReadOptions).items() if isinstance(o.takes, tuple)}
DEFAULT_OPTIONS = ReadOptions()
AS_IS = ReadOptions(as_is=True)
