"""Names, constants and the cells of tables, in FEEL."""

import math
import re
from collections.abc import Container, Iterable
from decimal import Decimal

from rulekit.errors import UnsupportedError
from rulekit.language.printer import SYMBOLS
from rulekit.language.program import Input
from rulekit.language.rules import Op
from rulekit.language.values import Kind, Label, Value, natural
from rulekit.passes.tables.entries import Entry

TYPES = {Kind.NUMBER: "number", Kind.TEXT: "string", Kind.BOOLEAN: "boolean", Kind.DATE: "date"}
ANYTHING, NULL = "-", "null"
STRING = r'"(?:[^"\\]|\\.)*"'  # a pattern

_RESERVED = re.compile(
    "and|or|not|in|if|then|else|for|some|every|satisfies|return|between|instance|of|function|"
    "external|true|false|null|item|date|time|duration|number|string|boolean|abs|sqrt|exp|log|min|"
    "max|replace|year|month|days?|Data|Execute"
)
_NOT_IN_NAMES = "[^0-9A-Za-z_À-ÖØ-öø-˿Ά-ϿА-я一-鿿]"


def identifier(wanted: str, taken: Container[str] = ()) -> str:
    """FEEL allows spaces and signs in names, but engines differ on them."""
    stem = re.sub(r"^(?=\d|$)", "_", re.sub(_NOT_IN_NAMES, "_", wanted))
    name, n = stem + "_" * bool(_RESERVED.fullmatch(stem)), 1
    while name in taken:
        name = f"{stem}_{(n := n + 1)}"
    return name


def literal(value: Label | float | None) -> str:
    """A number has the fewest digits that single out its double, so all keep their order."""
    if value is None:
        return NULL
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        escaped = re.sub(r'["\\]', r"\\\g<0>", value)
        unprintable = "[\0-\x1f\x85\u2028\u2029\ufffe\uffff]"
        return '"' + re.sub(unprintable, lambda c: f"\\u{ord(c[0]):04x}", escaped) + '"'
    if not math.isfinite(value):
        raise UnsupportedError("DMN has no infinity; write a finite number in its place")
    return format(Decimal(repr(value + 0)).normalize(), "f")


def constant(kind: Kind, value: Value, as_digits: bool = False) -> str:
    """`as_digits` writes a date as 20240131."""
    if kind is not Kind.DATE:
        return literal(bool(value) if kind is Kind.BOOLEAN else value)
    day = str(natural(kind, value))
    return day.replace("-", "").lstrip("0") if as_digits else f'date("{day}")'


def cells_of(column: Input, entry: Entry, as_digits: bool = False) -> tuple[str, str, str]:
    """Three tests that must all hold, of which the first is usually enough.

    An order with null is not true, so a cut names null to let it pass. But null differs from every
    value, so `not` names null to stop it. Some engines misread a range in a list, so one that lets
    null pass is two cuts.
    """

    def listed(values: Iterable[Value], with_null: bool) -> str:
        texts = (constant(column.kind, value, as_digits) for value in values)
        return ", ".join([*texts, *[NULL] * with_null])

    if entry.only is not None:
        if not (entry.only or entry.missing):
            return NULL, ANYTHING, f"not({NULL})"
        return listed(entry.only, entry.missing), ANYTHING, ANYTHING
    if not entry.cuts:
        others = listed(entry.excluded, not entry.missing)
        return f"not({others})" if others else ANYTHING, ANYTHING, ANYTHING
    plain, whole = Input(column.name, column.kind), Entry(entry.low, entry.high)
    holes = [value for value in (*entry.excluded, *column.special) if whole.holds(plain, value)]
    last = f"not({listed(dict.fromkeys(holes), False)})" if holes else ANYTHING
    if entry.low and entry.high and not entry.missing and entry.low[1] < entry.high[1]:
        ends = "..".join(listed([cut], False) for _, cut in entry.cuts)
        return "[("[entry.low[0] is Op.GT] + ends + "])"[entry.high[0] is Op.LT], ANYTHING, last
    first, *second = (f"{SYMBOLS[op]} {listed([cut], entry.missing)}" for op, cut in entry.cuts)
    return first, second[0] if second else ANYTHING, last
