"""Read a band of a points table, in the ways that tools and people spell them."""

import math
import re
from typing import NamedTuple

from rulekit.errors import UnsupportedError
from rulekit.language.rules import RANGE_BY_SIDES, Op, Test

_NUMBER = r"[-+]?(?:inf(?:inity)?|(?:\d+(?:[.,]\d+)*\.?|\.\d+)(?:e[-+]?\d+)?)"
_SIGNS = str.maketrans({"≤": "<=", "≥": ">=", "∞": "inf", "−": "-", "–": "-", "\u00a0": " "})
# In each form, `open` and `close` show whether an end is included. If absent, it is.
_FORMS = [
    re.compile(form.replace("LOW", f"(?P<low>{_NUMBER})").replace("HIGH", f"(?P<high>{_NUMBER})"))
    for form in (
        r"(?P<open>[][(]) ?LOW ?(?:~|;|\.\.|, ) ?HIGH ?(?P<close>[][)])",
        r"(?P<open>[][(]) ?(?P<low>[-+.\w]+),(?P<high>[-+.\w]+) ?(?P<close>[][)])",
        r"LOW ?(?P<open><=?) ?x ?(?P<close><=?) ?HIGH",
        r"(?:x ?)?(?P<open>>=?) ?LOW(?: ?(?:and|&|,) ?(?:x ?)?(?P<close><=?) ?HIGH)?",
        r"(?:x ?|low ?- ?)?(?P<close><=?|under |below |less than |up to ) ?HIGH",
        r"LOW ?(?P<open><=?) ?x",
        r"(?P<open>over|above|more than) LOW",
        r"LOW ?(?:-|to|~|\.\.) ?(?P<close><)? ?HIGH",
        r"LOW ?(?:\+|or (?:more|older)|and (?:over|above|older)|- ?high)",
        r"(?:low ?- ?HIGH)",
        r"HIGH (?:or less|and under|and below)",
    )
]
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"""")
# A list as Python prints it, perhaps between the lines that pandas adds.
_PRINTED_LIST = re.compile(r"(?:<\w+>\s*)?[\[{(](.*?)[]})](?:\s+(?:Length|Categories)\b.*)?", re.S)

_UNITS = re.compile(r"(?i)[%$€£]|\b(?:year|yr|month|day)s?\b|(?<=\d) ?(?!(?:to|or|and)\b)[a-z]+\b")
# What people write for a range, whether or not it can be read as one.
_LIKE_A_RANGE = re.compile(
    r"(?i)(?:[<>]|(?:under|below|less|up to|over|above|more|before|after|between|from|since)\b).*\d"
    r"|\W?\d.*(?:(?:-|~|\bto) ?\W?\d|\+)"
)
_DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}")

MISSING_MARKS = ("nan", "null", "na", "n/a")
MISSING_WORDS = ("missing", "blank", "(blank)", *MISSING_MARKS)
OTHER_WORDS = ("else", "otherwise", "all other", "all others", "all other values", "any other")


class Interval(NamedTuple):
    """Intervals sort from left to right."""

    low: float
    low_is_open: bool
    high: float
    high_is_closed: bool

    @property
    def is_empty(self) -> bool:
        is_point = not self.low_is_open and self.high_is_closed
        return self.low > self.high or (self.low == self.high and not is_point)

    @property
    def example(self) -> float:
        if math.isinf(self.low):
            return 0.0 if math.isinf(self.high) else self.high - 1
        if math.isinf(self.high):
            return self.low + 1
        return (self.low + self.high) / 2 if self.low_is_open else self.low

    def holds(self, value: float | str) -> bool:
        return all(test.holds(value) for test in self.tests(""))

    def tests(self, name: str) -> tuple[Test, ...]:
        above = Test(name, Op.GT if self.low_is_open else Op.GE, self.low)
        below = Test(name, Op.LE if self.high_is_closed else Op.LT, self.high)
        if self.low == self.high:
            return (Test(name, Op.EQ, self.low),)
        if math.isfinite(self.low) and math.isfinite(self.high):
            return (Test(name, RANGE_BY_SIDES[above.op, below.op], (self.low, self.high)),)
        return tuple(test for test in (above, below) if math.isfinite(test.operand))


def interval_in(text: str, name: str, decimal: str | None) -> Interval | None:
    """The input's name may stand in it, as in `25 < Age <= 30`."""
    text = " ".join(text.lower().translate(_SIGNS).split())
    text = re.sub(rf"(?<![\w.]){re.escape(name.lower())}(?![\w.])", "x", text)
    parts = next((found.groupdict() for form in _FORMS if (found := form.fullmatch(text))), None)
    if parts is None:
        return None
    low = number_in(parts.get("low") or "-inf", decimal)
    high = number_in(parts.get("high") or "inf", decimal)
    if low is None or high is None:
        return None
    is_open = parts.get("open") not in (None, "[", "<=", ">=")
    is_closed = parts.get("close") in (None, "]", "<=", "up to ")
    return Interval(low, is_open or math.isinf(low), high, is_closed and math.isfinite(high))


def is_interval_with_unit(text: str, name: str) -> bool:
    """Or with dates for its ends."""
    plain = _UNITS.sub("", _DATE.sub("1", text))
    return plain != text and interval_in(plain, name, ".") is not None


def looks_like_a_range(text: str, name: str) -> bool:
    return bool(_LIKE_A_RANGE.match(text.translate(_SIGNS))) or is_interval_with_unit(text, name)


def number_in(text: str, decimal: str | None) -> float | None:
    text = text.strip().lower().translate(_SIGNS)
    if not re.fullmatch(_NUMBER, text) or re.match(r"0\d", text):
        return None
    is_grouped = re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", text)
    if is_grouped and decimal is None and text.count(",") == 1 and "." not in text:
        raise UnsupportedError(f"{text} may have a decimal comma or not; give --decimal")
    if "," in text and decimal != "," and is_grouped:
        text = text.replace(",", "")
    elif "," in text or decimal == ",":
        text = re.sub(r"\.(?=\d{3}(\D|$))", "", text).replace(",", ".")
    return float(text) if text.count(".") <= 1 else None


def items_in(text: str, separator: str) -> list[str]:
    """The values of a list, or the parts of a band such as `[0, 8)%,%missing`."""
    if found := _PRINTED_LIST.fullmatch(text):
        if "..." in _QUOTED.sub("", found[1]):
            raise UnsupportedError("this list was cut short when it was saved; write it in full")
        if quoted := _QUOTED.findall(found[1]):
            gaps = re.findall("nan", _QUOTED.sub("", found[1]))
            return [re.sub(r"\\(.)", r"\1", one or other) for one, other in quoted] + gaps
        text, separator = (found[1], r",\s*|\s+") if text[0] != "(" else (text, separator)
    return [part.strip() for part in re.split(separator, text) if part.strip()]
