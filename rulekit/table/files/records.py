"""JSON and ARFF, which are parsed whole into Python's values, as cells."""

import json
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import IO, cast

import numpy as np
import polars as pl

from rulekit.errors import DataError
from rulekit.language.values import Kind
from rulekit.table.files.opening import Cells, File, refusing, text_grid
from rulekit.table.frames import Wanted
from rulekit.table.writing import kept_series

Json = str | float | Decimal | list["Json"] | dict[str, "Json"] | None

_ARFF_NAME = r"(?im)^(\s*@attribute\s+(?:'[^']*'|\"[^\"]*\"|\S+)\s+)"


def _python_cells(
    names: Sequence[str], rows: Sequence[Sequence[Json]], places: np.ndarray, unit: str
) -> Cells:
    columns = dict(enumerate(zip(*rows) if rows else [()] * len(names)))
    mixed = {i: cells for i, cells in columns.items() if set(map(type, cells)) - {str, type(None)}}
    grid = text_grid(columns | {i: list(map(_json_text, cells)) for i, cells in mixed.items()})
    numbers = {i: pl.Series([type(c) in (float, Decimal) for c in mixed[i]]) for i in mixed}
    cells = Cells(names, grid, places, unit, numbers=numbers)
    return cells._replace(original=lambda index: kept_series(columns[index]))


def _json_text(cell: Json) -> str | None:
    if isinstance(cell, list | bool):
        return json.dumps(cell, ensure_ascii=False, default=float)
    return None if cell is None else "NaN" if cell != cell else str(cell)


def json_cells(file: File, wanted: Wanted) -> Cells:
    """JSON Lines, or one array of objects."""
    records, places = [], []
    with file.text() as stream:
        for place, record in _records(file, stream):
            if not isinstance(record, dict):
                raise DataError(f'{file.name}, record {place}: write each row as {{"name": value}}')
            records.append(_flat(record))
            places.append(place)
    names = list(dict.fromkeys(name for record in records for name in record))
    if not names:
        raise DataError(f"{file.name} is empty")
    try:
        rows = [list(map(record.get, names)) for record in records]
        unit = "record" if file.format == "json" else "line"
        return _python_cells(names, rows, np.array(places), unit)
    except UnicodeError:
        raise DataError(f"{file.name} holds half of a surrogate pair, which is not text") from None


def _records(file: File, stream: IO[str]) -> Iterator[tuple[int, Json]]:
    for number, line in enumerate(stream, 1):
        if line.lstrip().startswith("["):
            yield from enumerate(cast(list[Json], _decoded(file, line + stream.read(), number)), 1)
        elif line.strip():
            yield number, _decoded(file, line.rstrip(), number)


def _decoded(file: File, text: str, first_line: int) -> Json:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise DataError(
            f"{file.name}, line {first_line + error.lineno - 1}, character {error.colno}: "
            f"not valid JSON ({error.msg}); each row must be one object, on a line of its own"
        ) from None
    except (RecursionError, ValueError, ArithmeticError):
        problem = "the JSON is nested too deeply, or holds too long a number"
        raise DataError(f"{file.name}, line {first_line}: {problem}") from None


def _json_number(text: str) -> float | Decimal:
    """A double, unless that would lose digits."""
    number = float(text)
    return number if len(text) < 17 or Decimal(repr(number)) == Decimal(text) else Decimal(text)


_DECODER = json.JSONDecoder(parse_float=_json_number)


def _flat(record: dict[str, Json]) -> dict[str, Json]:
    cells: dict[str, Json] = {}
    objects = [("", record)]
    for prefix, members in objects:
        for name, value in members.items():
            if isinstance(value, dict):
                objects.append((f"{prefix}{name}.", value))
            else:
                cells[prefix + name] = value
    return cells


def arff_cells(file: File, wanted: Wanted) -> Cells:
    import arff

    with file.text() as stream:
        content = "\n".join(stream.read().splitlines())
    # The library lacks dates, and cuts the fraction off an integer.
    content = re.sub(_ARFF_NAME + r"date\b.*$", r"\1string", content)
    content = re.sub(_ARFF_NAME + r"integer\b.*$", r"\1real", content)
    with refusing(file, "ARFF", ValueError):
        try:
            table = arff.loads(content)
        except arff.ArffException as error:  # whose `str` fails if the bad line holds a % sign
            raise ValueError((error.message or "%d").replace("%d", str(error.line))) from None
    names = [name for name, _ in table["attributes"]]
    kinds = {
        index: Kind.TEXT if isinstance(declared, list) else Kind.NUMBER
        for index, (_, declared) in enumerate(table["attributes"])
        if declared != "STRING"
    }
    rows = [[int(c) if type(c) is float and c % 1 == 0 else c for c in r] for r in table["data"]]
    return _python_cells(names, rows, np.arange(1, len(rows) + 1), "data row")._replace(kinds=kinds)
