"""How names, text and numbers are written in a rule file."""

import re
from functools import lru_cache

from rulekit.language.values import Kind, Label, Value, calendar_day

# A test holds this list to the grammar. It is repeated so that printing need not load lark.
_KEYWORDS = """
    and as by costs default else examples false if in inf input is let missing not or output
    predict present probabilities rulekit rules then trim true
    between case end except for from function import like match nan null unless when where with
"""
RESERVED = frozenset(_KEYWORDS.split())
# Keywords only in their place, so that files which have them as names stay valid.
_SOFT = """about abstain calibrated cutoff event monotone ordered policy reason require scorecard
special"""
SOFT_KEYWORDS = frozenset(_SOFT.split())

# Matches text in quotes, or a name in backticks.
QUOTED = r'"(?:[^"\\\n]|\\.)*"|`(?:[^`\\\n]|\\.)*`'

_BARE_NAME = re.compile(r"[^\W\d]\w*")
_ESCAPE = re.compile(r"\\(u\{[0-9a-fA-F]{1,6}\}|.)")
_ESCAPED = {"\\": "\\", '"': '"', "`": "`", "n": "\n", "r": "\r", "t": "\t"}
_ESCAPES = {character: "\\" + letter for letter, character in _ESCAPED.items()}


@lru_cache(4096)
def name_text(name: str) -> str:
    return name if _BARE_NAME.fullmatch(name) and name not in RESERVED else _quoted(name, "`")


def string_text(text: str) -> str:
    return _quoted(text, '"')


def number_text(number: float) -> str:
    """The shortest text that reads back as the same double."""
    return repr(float(number) + 0.0).removesuffix(".0")


def value_text(kind: Kind, value: Value) -> str:
    if isinstance(value, str):
        return string_text(value)
    if kind is Kind.BOOLEAN:
        return label_text(bool(value))
    return calendar_day(value).isoformat() if kind is Kind.DATE else number_text(value)


def label_text(label: Label) -> str:
    return string_text(label) if isinstance(label, str) else str(label).lower()


def plain(label: Label) -> str:
    """A label or a name without quotes, unless they are needed to see what it is."""
    if isinstance(label, str) and label and label.isprintable() and label == label.strip():
        return label
    return label_text(label)


def unquoted(token: str) -> str:
    """The text inside quotes or backticks. Raises ValueError with the first bad escape."""
    return _ESCAPE.sub(_unescaped, token[1:-1])


def _unescaped(escape: re.Match[str]) -> str:
    if escape[1] in _ESCAPED:
        return _ESCAPED[escape[1]]
    if len(escape[1]) > 1:
        code = int(escape[1][2:-1], 16)
        if code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF:
            return chr(code)
    raise ValueError(escape[0])


def _quoted(text: str, quote: str) -> str:
    if not text.isprintable() or quote in text or "\\" in text:
        text = "".join(_escaped(character, quote) for character in text)
    return quote + text + quote


def _escaped(character: str, quote: str) -> str:
    if character.isprintable() and character not in (quote, "\\"):
        return character
    return _ESCAPES.get(character) or f"\\u{{{ord(character):X}}}"
