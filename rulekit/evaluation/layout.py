"""Figures and tables as plain text."""

from collections.abc import Sequence

from rich.cells import cell_len

from rulekit.language.spelling import label_text
from rulekit.language.values import Label

UNDEFINED = "-"


def percent(share: float | None) -> str:
    """To one decimal place, but never rounded to all or to none."""
    if share is None:
        return UNDEFINED
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 - 1e-12 else f"{share:.1%}"


def decimal(value: float | None, places: int = 3) -> str:
    return UNDEFINED if value is None else f"{value:.{places}f}"


def amount(value: float | None) -> str:
    """A number on any scale, to four digits."""
    if value is None:
        return UNDEFINED
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def count(value: float | None) -> str:
    """A number of things. Weights and means make it fractional."""
    if value is None:
        return UNDEFINED
    return f"{value:,.1f}".removesuffix(".0") if value >= 1 else f"{value:.2g}"


def counted(value: float, noun: str) -> str:
    return f"{count(value)} {noun}{'' if count(value) == '1' else 's'}"


def rows_text(n_rows: int, sampled_from: int | None) -> str:
    if sampled_from is None:
        return counted(n_rows, "row")
    return f"a sample of {n_rows:,} of {sampled_from:,} rows"


def seconds(value: float) -> str:
    return f"{value:,.1f} s" if value >= 0.9995 else f"{value * 1000:.3g} ms"


def plain(label: Label) -> str:
    """A label or a name without quotes, unless they are needed to see what it is."""
    if isinstance(label, str) and label and label.isprintable() and label == label.strip():
        return label
    return label_text(label)


def shortened(text: str, most: int = 76) -> str:
    """Without its middle, if it is too long."""
    if len(text) <= most:
        return text
    start, end = text[: most - 24], text[-20:]
    return f"{start.rpartition(' ')[0] or start} ... {end.partition(' ')[2] or end}"


def table(rows: Sequence[Sequence[str]], align: str) -> str:
    """Indented columns. `align` has `<` or `>` for each; a last one that is `<` may hold lines."""
    widths = [max(map(cell_len, column)) for column in zip(*rows)]
    hanging = "\n" + " " * (sum(widths[:-1]) + 2 * len(widths))
    lines = ("  " + "  ".join(map(_padded, row, widths, align)) for row in rows)
    return "\n".join(line.rstrip().replace("\n", hanging) for line in lines)


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def _padded(text: str, width: int, side: str) -> str:
    padding = " " * (width - cell_len(text))
    return text + padding if side == "<" else padding + text
