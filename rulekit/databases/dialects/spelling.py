"""Ways to write names and literals that several dialects share.

Control characters are always escaped, so that no editor or checkout can change a value.
"""

import re
import string
from collections.abc import Callable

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


def unicode_escape(character: str) -> str:
    return f"\\u{ord(character):04X}"


def escaping(
    quote: str, escape: Callable[[str], str] = unicode_escape, also: str = ""
) -> Callable[[str], str]:
    """Quoted text in an engine where a backslash escapes."""
    special = re.compile(f"[{CONTROLS}{also}]")

    def literal(text: str) -> str:
        text = text.replace("\\", "\\\\").replace(quote, "\\" + quote)
        return quote + special.sub(lambda found: escape(found[0]), text) + quote

    return literal
