"""How a workbook spells entries and outcomes. `workings.py` reads the same in formulas."""

import datetime
import math
import re

from rulekit.errors import UnsupportedError
from rulekit.language.printer import SYMBOLS
from rulekit.language.program import Input
from rulekit.language.rules import Op
from rulekit.language.spelling import label_text, number_text, string_text, unquoted, value_text
from rulekit.language.values import Kind, Label, Value, day_number
from rulekit.passes.tables.entries import ANY, Entry

MISSING, EMPTY = "(missing)", "(empty)"
QUOTED_MISSING = f'"{MISSING}"'  # in a formula
ANYTHING = ("", "-", "any", "otherwise")
KEYWORDS = dict.fromkeys(ANYTHING, ANY) | {
    "present": Entry(),
    "missing": Entry(only=(), missing=True),
    "never": Entry(only=()),
}
OR_MISSING = " or missing"

LARGEST, SMALLEST = 1e307, 1e-307
FIRST_DAY = day_number(datetime.date(1900, 3, 1))  # spreadsheets disagree about earlier days
EPOCH = 25_569  # a spreadsheet's number for 1970-01-01

_OPS = {symbol: op for op, symbol in SYMBOLS.items()}
_NUMBERS = re.compile(
    r"(?:(>=?)([^|]+)(?:\||$))?(?:(<=?)([^|]+)(?:\||$))?(?:(not)?([^|<>]+))?"  # | is "and"
)
_PLAIN = re.compile(r"(?is)(?!not |.*or missing$)[^ ,\\]([^,\\]*[^ ,\\])?")
EXAMPLES = {
    Kind.NUMBER: '"<= 25", "> 25 and <= 40 or missing", "1; 2" or "missing"',
    Kind.DATE: '"< 2024-03-01" or "missing"',
    Kind.BOOLEAN: '"true", "false" or "missing"',
    Kind.TEXT: '"red; blue", "not red or missing" or "missing"; a value with a comma needs quotes',
}


class Digits(float):
    """A number that xlsxwriter, which keeps 16 digits of any other, writes in full."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self).upper()


def can_hold(kind: Kind, value: Value) -> bool:
    if isinstance(value, str):
        return not re.search("[\0\ud800-\udfff]", value)
    if kind is Kind.DATE:
        return value >= FIRST_DAY
    return value == 0 or SMALLEST <= abs(value) <= LARGEST


def held(kind: Kind, value: Value) -> Value:
    if not can_hold(kind, value):
        raise UnsupportedError(
            f"a spreadsheet cannot hold {value_text(kind, value)}: its numbers have sizes from "
            f"{SMALLEST:g} to {LARGEST:g}, its dates start on 1900-03-01, and its text has no NUL"
        )
    return value


def escapes(characters: str) -> list[tuple[str, str]]:
    """The replacements, in order, that leave text with these characters safe in a list."""
    odd = sorted({c for c in characters if not c.isprintable()})
    codes = [(c, f"\\u{{{ord(c):X}}}") for c in ('"', ";", *odd)]
    return [("\\", "\\\\"), *codes, ("  ", " \\u{20}")]


def entry_text(subject: Input, entry: Entry) -> str:
    for word, meaning in KEYWORDS.items():
        if entry == meaning:
            return word
    parts = [f"{SYMBOLS[op]} {_member(subject.kind, cut)}" for op, cut in entry.cuts]
    if values := entry.only or entry.excluded:
        listed = "; ".join(_member(subject.kind, value) for value in values)
        parts.append(listed if entry.only else f"not {listed}")
    return " and ".join(parts) + OR_MISSING * entry.missing


def _member(kind: Kind, value: Value) -> str:
    if value in (-math.inf, math.inf) or not isinstance(held(kind, value), str):
        return value_text(kind, value)
    text = str(value)
    for old, new in escapes(text):
        text = text.replace(old, new)
    is_plain = _PLAIN.fullmatch(text) and text.lower() not in (*KEYWORDS, "not")
    return text if is_plain else f'"{text}"'


def read_entry(subject: Input, text: str) -> Entry:
    """Raises ValueError if the text is none."""
    text = re.sub(" +", " ", text).strip(" ")
    if text.lower() in KEYWORDS:
        return KEYWORDS[text.lower()]
    missing = text.lower().endswith(OR_MISSING)
    text = text[: -len(OR_MISSING)] if missing else text
    cuts: list[tuple[Op, float] | None] = [None, None]
    if subject.kind is Kind.TEXT:
        is_negated = text.lower().startswith("not ")
        values: list[Value] = [_word(part.strip(" ")) for part in text[4 * is_negated :].split(";")]
    else:
        text = text.lower().replace(" ", "").replace("≤", "<=").replace("≥", ">=")
        if not (found := _NUMBERS.fullmatch(text.replace("and", "|"))):
            raise ValueError(text)
        ends = found.group(1, 2), found.group(3, 4)
        cuts = [(_OPS[sign], _number(subject, cut)) if sign else None for sign, cut in ends]
        values = [_number(subject, part) for part in found[6].split(";")] if found[6] else []
        is_negated = bool(found[5]) or not values
    entry = Entry(cuts[0], cuts[1], missing=missing)
    if is_negated:
        return entry._replace(excluded=tuple(values))
    return Entry(only=tuple(v for v in values if entry.holds(subject, v)), missing=missing)


def _word(text: str) -> str:
    if not re.fullmatch(r'"[^"]*"|[^",]+', text):
        raise ValueError(text)
    return unquoted(text if text.startswith('"') else f'"{text}"')


def _number(subject: Input, text: str) -> float:
    if subject.kind is Kind.BOOLEAN:
        return float(["false", "true"].index(text))
    if subject.kind is Kind.DATE:
        return day_number(datetime.date.fromisoformat(text))
    text = re.sub("%$", "e-2", text)
    if not re.fullmatch(r"[-+]?(inf|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)", text):
        raise ValueError(text)
    return float(text)


def word_text(word: Label | float | None) -> str:
    """A label or a named text, as it stands in a cell of its own."""
    if word in (MISSING, EMPTY) or (isinstance(word, str) and re.search("[\0-\b\v-\x1f]", word)):
        raise UnsupportedError(f"a workbook cannot give the text {string_text(str(word))}")
    if isinstance(word, str | None):
        return MISSING if word is None else word or EMPTY
    return number_text(word) if isinstance(word, float) else label_text(word)
