"""The record of one engine's differences, and the ways of quoting that several share.

Control characters are always escaped, so that no editor or checkout can change a value.
"""

import csv
import math
import re
import string
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from rulekit.errors import SettingError, UnsupportedError
from rulekit.language.program import Input
from rulekit.language.spelling import string_text
from rulekit.language.values import Kind, Label, Value, calendar_day

ISO_DAY = "'____-__-__%'"  # a pattern for LIKE
CONTROLS = r"\x00-\x1f\x7f\x85\u2028\u2029"
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def doubling(quote: str) -> Callable[[str], str]:
    return lambda text: quote + text.replace(quote, quote * 2) + quote


single_quoted, double_quoted, backticked = doubling("'"), doubling('"'), doubling("`")


def ascii_lower(name: str) -> str:
    return name.translate(_ASCII_LOWER)


def with_exponent(number: float) -> str:
    """The shortest literal that is a double where a bare `0.1` would be a decimal."""
    text = repr(number)
    return text if "e" in text else text.removesuffix(".0") + "e0"


def joining(character: str, operator: str = "||", prefix: str = "") -> Callable[[str], str]:
    """Strings in an engine that has no escapes, but a function from a code to its character."""

    def literal(text: str) -> str:
        parts = [
            character.format(ord(part)) if position % 2 else prefix + single_quoted(part)
            for position, part in enumerate(re.split(f"([{CONTROLS}])", text))
            if part or not text
        ]
        return parts[0] if len(parts) == 1 else "(" + f" {operator} ".join(parts) + ")"

    return literal


def escaping(
    quote: str, escape: Callable[[str], str] = lambda c: f"\\u{ord(c):04X}", also: str = ""
) -> Callable[[str], str]:
    """Quoted text in an engine where a backslash escapes."""
    special = re.compile(f"[{CONTROLS}{also}]")

    def literal(text: str) -> str:
        text = text.replace("\\", "\\\\").replace(quote, "\\" + quote)
        return quote + special.sub(lambda found: escape(found[0]), text) + quote

    return literal


# What a query says of a column of the wrong type.
_MUST_HOLD = {
    Kind.NUMBER: "numbers",
    Kind.TEXT: "text",
    Kind.BOOLEAN: "booleans, or 0 and 1",
    Kind.DATE: "dates (a timestamp with a time zone has no single day)",
}


def misfits_by_type_name(
    is_not: str, *, number: str, text: str, date: str, not_a_bit: str, as_text: str
) -> dict[Kind, str]:
    """`Dialect.misfits` for an engine that can name a type.

    `is_not` is the condition that a column's type is none of TYPES, and the next three are those
    types. A column that holds only NULL fits any input.
    """
    not_number, not_text, not_date = (is_not.replace("TYPES", t) for t in (number, text, date))
    misfits = {
        Kind.NUMBER: not_number,
        Kind.TEXT: not_text,
        Kind.BOOLEAN: f"({not_number} OR {not_a_bit})",
        Kind.DATE: f"{not_date} AND ({not_text} OR {as_text} NOT LIKE {ISO_DAY})",
    }
    return {kind: f"{misfit} AND {{0}} IS NOT NULL" for kind, misfit in misfits.items()}


def union_of_integers(n: int) -> str:
    return "(" + " UNION ALL ".join(f"SELECT {i} AS i" for i in range(1, n + 1)) + ") AS j"


@dataclass(frozen=True, kw_only=True)
class ExampleSearch:
    """How an engine searches a table of examples, once for each row.

    In these subqueries `{rows}` is what follows FROM: examples named `e`, in which `e.code` is
    an example's place and `{d}` its squared distance.
    """

    table: str = "{name} ({columns}) AS MATERIALIZED"
    row: str = "({})"
    from_sees_outer_row: bool = True  # whether a subquery in FROM can be correlated
    kth_distance: str = "(SELECT {d} FROM {rows} ORDER BY 1 LIMIT 1 OFFSET {before})"
    sum_in_order: str = "(SELECT SUM({term}) FROM {rows})"
    sum_nearest_first: str | None = "(SELECT SUM({term} ORDER BY {d}, e.code) FROM {rows})"


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """Each `str` that holds braces is a template for `str.format`."""

    name: str
    title: str

    # Names
    quoted: Callable[[str], str] = double_quoted
    folded: Callable[[str], str] = str.lower  # names that fold alike are one name
    longest_name: float = math.inf  # in bytes
    not_in_names: str = "(?!)"  # a regular expression; NUL is never allowed
    not_in_columns: str = "(?!)"  # the same, for what only a table's name may hold

    # Literals
    string: Callable[[str], str]
    double: Callable[[float], str] = with_exponent  # of a finite number
    infinity: str | None
    integer: str = "{}"
    booleans: tuple[str, str] = ("FALSE", "TRUE")
    date: str = "DATE '{iso}'"  # or `{day}`, the days since 1970
    double_type: str = "DOUBLE"
    text_type: str = "VARCHAR"

    # From a user's column to a value that compares exactly, and is NULL if missing
    read_number: str
    read_text: str
    read_boolean: str = "CAST({0} AS INTEGER)"
    read_date: str = "CAST({0} AS DATE)"
    trim: str = "TRIM({0})"
    unpadded: str = ""  # a column of text without the padding of CHAR(n), if it is one of `{words}`
    text_end: str = ""  # added to text where `=` would ignore trailing spaces
    days: str  # from what `read_date` gives to the days since 1970
    # A cheaper reading, in which a missing number may be above infinity, and a cut for it.
    read_loosely: str | None = None
    loose_cut: str = "{}"

    has_typed_cells: bool = False  # and not columns, so each reading raises `{message}` itself
    # For each kind of input, the condition that the column `{0}` cannot stand for it
    misfits: Mapping[Kind, str] = field(default_factory=dict)
    refusal: str = ""  # raises `{message}` if `{misfit}` holds, and else is true

    # Arithmetic
    overflow_raises: bool = False
    underflow_raises: bool = False
    is_finite: str = "ABS({0}) < {infinity}"
    log: str = "LN"
    least: str = "LEAST"
    greatest: str = "GREATEST"
    extremes_skip_null: bool = True
    sets_tell_zeros_apart: bool = False  # IN misses -0.0 where `=` finds it
    array_item: str | None = None  # of `{items}`, the one at `{0}`, counting from 1
    integers: Callable[[int], str] = union_of_integers  # a FROM item with `i` from 1 to n
    examples: ExampleSearch | None = None

    # Ends a subquery whose columns must be computed once, however often they are used.
    fence: str = ""

    nests_stages: bool = False  # in FROM, because a subquery cannot have WITH

    # Cures for planning that takes time in the square of a query's size.
    one_of_many_cuts: str = "{}"
    sums_only_columns: bool = False

    # What SQL that a person wrote means here, for importing it
    has_decimals: bool = True  # 0.1 is exact, and not a double
    singles: tuple[str, ...] = ("FLOAT", "REAL", "FLOAT4", "FLOAT32")  # types of 32 bits
    divides_integers: bool = False  # 1 / 2 is 0
    rounds_quotients: bool = False  # 1 / 3 is 0.3333
    divides_by_zero: bool = False  # 1 / 0 is infinite, and neither NULL nor an error
    subtracts_dates: bool = False  # into days
    ignores_case: bool = False  # under its default collation
    sees_aliases: bool = False  # a column may use an earlier one of its own SELECT
    prefers_aliases: bool = False  # to the table's columns, anywhere in their SELECT

    # Limits. The first two are worked around; a query beyond any other is refused.
    max_nesting: int = 24  # CASE inside CASE
    max_depth: int = 400  # the height of an expression, such as a long sum
    max_columns: float = math.inf
    max_stages: float = math.inf
    max_bytes: float = math.inf
    max_elements: float = math.inf  # names, literals and operators
    max_expanded: float = math.inf  # names and literals in one column, with its stages written out
    max_view_bytes: float = math.inf
    max_view_columns: float = math.inf
    max_view_parts: float = math.inf  # of its name
    views_need_schemas: bool = False  # in their own names, and in those of their tables

    def quote(self, name: str) -> str:
        """A column's name."""
        if found := re.search(self.not_in_columns, name):
            raise UnsupportedError(
                f"{self.title} allows no {string_text(found[0])} in a column's name, as in "
                f"{string_text(name)}; rename the class or the column, leave out --proba, or "
                "read an input from another column with --column INPUT=COLUMN"
            )
        return self._quoted_name(name)

    def _quoted_name(self, name: str) -> str:
        if not name or re.search(rf"[\0\ud800-\udfff]|{self.not_in_names}", name):
            problem = "cannot hold the name"
        elif len(name.encode()) > self.longest_name:
            problem = f"keeps only {self.longest_name} bytes of a name such as"
        else:
            return self.quoted(name)
        raise UnsupportedError(
            f"{self.title} {problem} {string_text(name)}; rename it, or read an input from a "
            "column with another name, as in --column INPUT=COLUMN"
        )

    def first_clash(self, names: Iterable[str]) -> tuple[str, str] | None:
        """Two different names that the engine takes for one."""
        seen: dict[str, str] = {}
        for name in names:
            if (other := seen.setdefault(self.folded(name), name)) != name:
                return other, name
        return None

    def table(self, name: str | Sequence[str]) -> str:
        return ".".join(map(self._quoted_name, name_parts(name)))

    def number(self, value: float) -> str:
        if math.isfinite(value):
            return self.double(value + 0.0)
        if self.infinity is None:
            raise UnsupportedError(f"{self.title} has no infinity")
        return self.infinity if value > 0 else "-" + self.infinity

    def label(self, label: Label) -> str:
        if isinstance(label, str):
            return self.string(label)
        return self.booleans[label] if isinstance(label, bool) else self.integer.format(label)

    def value(self, kind: Kind, value: Value) -> str:
        """A stored value, to compare with what `read` gives."""
        if isinstance(value, str):
            return self.string(value + self.text_end)
        if kind is Kind.DATE:
            return self.date.format(iso=calendar_day(value).isoformat(), day=int(value))
        return str(int(value)) if kind is Kind.BOOLEAN else self.number(float(value))

    def storable(self, values: Iterable[Value]) -> list[Value]:
        """Without the infinities, if this engine has none."""
        return [v for v in values if self.infinity is not None or v not in (math.inf, -math.inf)]

    def member(self, x: str, kind: Kind, values: Sequence[Value], operator: str = "IN") -> str:
        """The condition that a value is, or with `NOT IN` is not, one of a set."""
        if kind is Kind.NUMBER and 0 in values and self.sets_tell_zeros_apart:
            x = f"{x} + {self.number(0.0)}"  # turns -0.0 into 0.0
        return f"{x} {operator} ({', '.join(self.value(kind, value) for value in values)})"

    def read(self, item: Input, column: str, words: Iterable[Value] = ()) -> str:
        """An input's cleaned value, from the SQL for its column. The default is not applied.

        `words` are the texts that it will be compared with.
        """
        if self.unpadded and not item.trim:
            bare = [self.string(w) for w in words if isinstance(w, str) and not w.endswith(" ")]
            column = self.unpadded.format(column, words=", ".join(bare)) if bare else column
        readers = {
            Kind.NUMBER: self.read_number,
            Kind.TEXT: self.read_text,
            Kind.BOOLEAN: self.read_boolean,
            Kind.DATE: self.read_date,
        }
        x = readers[item.kind].format(column, message=self._must_hold(item.kind, column))
        if item.trim:
            x = self.trim.format(x)
        if item.kind is Kind.TEXT and self.text_end:
            x = f"({x} + {self.string(self.text_end)})"
        if marks := self.storable(item.missing):
            return f"CASE WHEN {self.member(x, item.kind, marks)} THEN NULL ELSE {x} END"
        return x

    def read_stored(self, item: Input, column: str) -> str:
        """`read`, as a stored value: text, or a double."""
        value = self.read(item, column)
        if item.kind in (Kind.TEXT, Kind.NUMBER):
            return value
        number = self.days.format(value) if item.kind is Kind.DATE else value
        return f"CAST({number} AS {self.double_type})"

    def type_check(self, kind: Kind, column: str, name: str) -> str | None:
        """A condition that is true if a column fits its input, and else raises an error."""
        if kind not in self.misfits:
            return None
        message = self._must_hold(kind, name)
        return self.refusal.format(misfit=self.misfits[kind].format(column), message=message)

    def _must_hold(self, kind: Kind, name: str) -> str:
        return self.string(f"the column {name} must hold {_MUST_HOLD[kind]}")


def name_parts(name: str | Sequence[str]) -> list[str]:
    """`schema.table` as its parts. A part that holds a dot goes in double quotes."""
    try:
        parts = (
            next(csv.reader([name], delimiter=".", strict=True)) if isinstance(name, str) else name
        )
    except csv.Error:
        parts = []
    if not parts or not all(parts):
        raise SettingError(
            f"{string_text(str(name))} is not a table's name; write TABLE or SCHEMA.TABLE, "
            "with double quotes around a part that holds a dot"
        )
    return list(parts)
