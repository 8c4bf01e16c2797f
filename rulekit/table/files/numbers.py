"""Numbers as people write them: with a decimal point or comma, grouped digits and signs."""

import polars as pl

_OTHER_MARK = {".": ",", ",": "."}
_GAP = "[ '’\u00a0\u202f\u2009]"
_CURRENCY = "[$€£¥₹]"


def plain_numbers(cells: pl.Series) -> pl.Series:
    """Null where a cell is not a number as programs write them."""
    return cells.cast(pl.Float64, strict=False)


def written_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """Null where a cell is not a number with this decimal mark."""
    mark, group = f"[{decimal}]", f"(?:[{_OTHER_MARK[decimal]}]|{_GAP})"
    grouped = rf"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2}})*(?:{group}[0-9]{{3}})+"
    digits = rf"(?:(?:{grouped}|[0-9]+)(?:{mark}[0-9]*)?|{mark}[0-9]+)"
    bare = (
        cells.str.replace_all("−", "-", literal=True)
        .str.replace(rf"^([-+(]?){_CURRENCY}\s?|\s?{_CURRENCY}$", "${1}")
        .str.replace(r"^\(([^-+].*)\)$|^([^-+].*)-$", "-${1}${2}")  # as accountants write it
        .str.replace(r"\s?%$", "e-2")
    )
    is_valid = bare.str.contains(rf"^[-+]?(?:{digits}(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))$")
    plain = bare.str.replace_all(group, "").str.replace(",", ".", literal=True)
    return plain_numbers(plain).set(~is_valid.fill_null(False), None)


def second_currency(cells: pl.Series) -> int | None:
    """The first row whose currency sign is not that of the rows before it."""
    signs = cells.str.extract(f"({_CURRENCY})")
    firsts = (signs.is_first_distinct() & signs.is_not_null()).arg_true()
    return firsts[1] if len(firsts) > 1 else None


def shown_marks(cells: pl.Series) -> set[str]:
    """The decimal marks that some cell proves, because it is a number only with that mark."""
    cells = cells.filter(cells.str.contains("[.,]"))
    point, comma = (written_numbers(cells, mark).is_not_null() for mark in ".,")
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def are_codes(cells: pl.Series) -> bool:
    """Whether reading these as numbers would lose leading zeros, or digits that a double lacks."""
    return bool(cells.str.contains(r"^0[0-9]+$|^[0-9]{17,}$|^9[0-9]{15}$").any())
