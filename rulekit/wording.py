"""Counts, shares, lists, tables and users' values, as messages and reports write them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from typing import Any
from unicodedata import normalize

from rulekit.errors import SettingError

UNDEFINED = "-"

Columns = dict[str, list[str]]  # the cells of a table, under each heading


class Printed:
    """A result, as a dataclass, that a notebook shows as its text."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)  # type: ignore[call-overload]

    # IPython would prefer a dataclass's own __repr__ to an inherited _repr_pretty_.
    def _repr_mimebundle_(self, **unused: object) -> dict[str, str]:
        return {"text/plain": str(self)}


def count(value: float | None) -> str:
    """A number of things. Weights and means make it fractional."""
    if value is None:
        return UNDEFINED
    return f"{value:,.1f}".removesuffix(".0") if value >= 1 else f"{value:.2g}"


def counted(value: float, noun: str, plural: str | None = None) -> str:
    """`1 rule`, `2 rules`."""
    return f"{count(value)} {noun if count(value) == '1' else plural or noun + 's'}"


def percent(share: float | None) -> str:
    """To one decimal place, but never rounded to all or to none."""
    if share is None:
        return UNDEFINED
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 - 1e-12 else f"{share:z.1%}"


def read_share(given: float | str, option: str) -> float:
    """A share or a probability that a user wrote as `10%` or `0.1`."""
    text = str(given).strip()
    try:
        share = float(f"{text[:-1].strip()}e-2" if text.endswith("%") else text)
    except ValueError:
        share = -1.0
    if not 0 <= share <= 1:
        raise SettingError(f"{option} cannot be {quoted(given)}; write a share as 10% or 0.1")
    return share


def as_list(given: str | Iterable[str]) -> list[str]:
    """Names that a user gave: one text, or several."""
    return [given] if isinstance(given, str) else list(given)


def folded(name: str) -> str:
    """A column's name without its case, spaces and underscores."""
    return "".join(normalize("NFKC", name).casefold().replace("_", " ").split())


def decimal(value: float | None, places: int = 3) -> str:
    return UNDEFINED if value is None else f"{value:.{places}f}"


def amount(value: float | None) -> str:
    """A number on any scale, to four digits."""
    if value is None:
        return UNDEFINED
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def span(ends: Iterable[str]) -> str:
    """`3 to 5`, or `3` if both ends read the same."""
    return " to ".join(dict.fromkeys(ends))


def interval_text(ends: Iterable[float]) -> str:
    return "95% interval {} to {}".format(*map(decimal, ends))


def seconds(value: float) -> str:
    return f"{value:,.1f} s" if value >= 0.9995 else f"{value * 1000:.3g} ms"


def listed(items: Iterable[str], most: int | None = 6, word: str = "and") -> str:
    """`a, b and c`, ending in `and 9 more` if there are over `most`."""
    shown = list(items)
    if most is not None and len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1:,} more"]
    return f" {word} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def quoted(value: object) -> str:
    """A value for a message: short, on one line, and with nothing that a terminal would obey."""
    if not isinstance(value, str):
        return str(value)[:60]
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in value[:60])
    return f'"{shown}..."' if len(value) > 60 else f'"{shown}"'


def shortened(text: str, most: int = 76) -> str:
    """The text without its middle, if it is too long."""
    if len(text) <= most:
        return text
    start, end = text[: most - 24], text[-20:]
    return f"{start.rpartition(' ')[0] or start} ... {end.partition(' ')[2] or end}"


def filled(
    parts: Iterable[str], width: int, indent: str = "", size: Callable[[str], int] = len
) -> list[str]:
    """The parts, with spaces between them, in lines of this width. Later lines are indented."""
    lines: list[str] = []
    for part in parts:
        if lines and size(lines[-1]) + size(part) < width:
            lines[-1] += " " + part
        else:
            lines.append(indent + part if lines else part)
    return lines


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def table(rows: Sequence[Sequence[str]], align: str) -> str:
    """Indented columns. `align` has `<` or `>` for each; a last one that is `<` may hold lines."""
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(*rows)]
    hanging = "\n" + " " * (sum(widths[:-1]) + 2 * len(widths))

    def padded(text: str, width: int, side: str) -> str:
        padding = " " * (width - cell_len(text))
        return text + padding if side == "<" else padding + text

    lines = ("  " + "  ".join(map(padded, row, widths, align)) for row in rows)
    return "\n".join(line.rstrip().replace("\n", hanging) for line in lines)


def column_table(columns: Columns, first: str = "<", last: str = ">") -> str:
    """A table whose inner columns hold numbers. `first` and `last` align the outer ones."""
    rows = [list(columns), *zip(*columns.values())]
    return table(rows, first + ">" * (len(columns) - 2) + last)


def defined_columns(columns: Columns) -> Columns:
    """Without those that have no figure at all."""
    return {name: cells for name, cells in columns.items() if set(cells) != {UNDEFINED}}


def rows_text(n_rows: int, sampled_from: int | None) -> str:
    if sampled_from is None:
        return counted(n_rows, "row")
    return f"a sample of {n_rows:,} of {sampled_from:,} rows"
