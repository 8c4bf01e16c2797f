"""JSON Lines, or one array of objects, as text cells."""

import json
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from rulekit.errors import DataError
from rulekit.table.files.opening import File
from rulekit.table.files.sheet import Cells, text_grid

# Numbers stay as they were written, and are typed like those of any other file.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def json_cells(file: File) -> Cells:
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
        grid = text_grid([list(map(record.get, names)) for record in records], len(names))
    except UnicodeError:
        raise DataError(f"{file.name} holds half of a surrogate pair, which is not text") from None
    return Cells(names, grid, np.array(places), "record" if file.format == "json" else "line")


def _records(file: File, stream: IO[str]) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(stream, 1):
        if file.format == "json" and line.lstrip().startswith("["):
            yield from enumerate(_decoded(file, line + stream.read(), number), 1)
        elif line.strip():
            yield number, _decoded(file, line.rstrip(), number)


def _decoded(file: File, text: str, first_line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise DataError(
            f"{file.name}, line {first_line + error.lineno - 1}, character {error.colno}: "
            f"not valid JSON ({error.msg}); each row must be one object, on a line of its own"
        ) from None
    except RecursionError:
        raise DataError(f"{file.name}, line {first_line}: the JSON is nested too deeply") from None


def _flat(record: dict[str, Any]) -> dict[str, str | None]:
    cells: dict[str, str | None] = {}
    objects = [("", record)]
    for prefix, members in objects:
        for name, value in members.items():
            if value is None or isinstance(value, str):
                cells[prefix + name] = value
            elif isinstance(value, dict):
                objects.append((f"{prefix}{name}.", value))
            else:
                cells[prefix + name] = json.dumps(value, ensure_ascii=False)
    return cells
