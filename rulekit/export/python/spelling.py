"""How values, names and long lines are written in Python."""

import keyword
import re
import unicodedata
from collections.abc import Iterable, Sequence

WIDTH = 88
INDENT = "    "

# What else the model's code names starts with an underscore or a capital, as no variable does.
_IN_TEMPLATES = ("row", "wanted", "error", "message", "scores")
_MODULES = ("argparse", "csv", "datetime", "heapq", "io", "math", "os", "sys")
# Not this interpreter's own list, so that the text is the same everywhere.
_BUILT_IN = ("abs", "bool", "float", "max", "min", "str", "id", "type", "input", "range", "sum")
_TAKEN = frozenset([*keyword.kwlist, *_BUILT_IN, *_IN_TEMPLATES, *_MODULES, "l"])


def literal(value: object) -> str:
    """None, a boolean, a number or text. Nothing in text can end it or hide from a reader."""
    if isinstance(value, str):
        if '"' in value:
            return repr(str(value))
        return '"' + repr(value + '"')[1:-2].replace("\\'", "'") + '"'
    if isinstance(value, float):
        return repr(float(value) + 0.0).replace("inf", "math.inf")
    return repr(value)


def tuple_text(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def bracketed(start: str, items: Sequence[str], end: str, depth: int = 0) -> list[str]:
    """Items between brackets: on one line if they fit, and else filled into several."""
    indent = INDENT * depth
    line = f"{indent}{start}{', '.join(items)}{end}"
    if len(line) <= WIDTH or not items:
        return [line]
    inner = filled([f"{item}," for item in items], WIDTH - len(indent + INDENT))
    return [indent + start, *(indent + INDENT + text for text in inner), indent + end.lstrip(",")]


def tuple_lines(start: str, items: Sequence[str], end: str = "", depth: int = 0) -> list[str]:
    return bracketed(f"{start}(", items, f"{',' * (len(items) == 1)}){end}", depth)


def filled(parts: Iterable[str], width: int) -> list[str]:
    lines: list[str] = []
    for part in parts:
        if lines and len(lines[-1]) + len(part) < width:
            lines[-1] += " " + part
        else:
            lines.append(part)
    return lines


class Names:
    """Gives out identifiers that resemble users' names. They are ASCII, so no two can merge."""

    def __init__(self) -> None:
        self._taken = set(_TAKEN)
        self._next_suffix: dict[str, int] = {}

    def new(self, name: str) -> str:
        plain = unicodedata.normalize("NFKD", name.casefold()).encode("ascii", "ignore").decode()
        stem = "_".join(re.findall("[a-z0-9]+", plain))[:24].rstrip("_")
        stem = stem if stem[:1].isalpha() else f"x{stem}"
        found = stem
        while found in self._taken:
            self._next_suffix[stem] = self._next_suffix.get(stem, 1) + 1
            found = f"{stem}_{self._next_suffix[stem]}"
        self._taken.add(found)
        return found
