"""Read the binary JSON that XGBoost saves."""

from io import BytesIO
from typing import Any

import numpy as np

from rulekit.wording import quoted

_NUMBERS = {"i": "i1", "U": "u1", "I": ">i2", "l": ">i4", "L": ">i8", "d": ">f4", "D": ">f8"}
_CONSTANTS = {"T": True, "F": False, "Z": None}


def read_ubjson(stream: BytesIO, kind: str = "") -> Any:
    """The next value, as the same model has it in JSON. Its `kind` may have been read already."""
    match kind := kind or _taken(stream, 1).decode():
        case "S":
            return _taken(stream, read_ubjson(stream)).decode()
        case "{":
            found = {}
            while (kind := _taken(stream, 1).decode()) != "}":
                key = _taken(stream, read_ubjson(stream, kind)).decode()
                found[key] = read_ubjson(stream)
            return found
        case "[":
            mark = _taken(stream, 1)
            item = _taken(stream, 1).decode() if mark == b"$" else ""
            if (_taken(stream, 1) if item else mark) != b"#":
                raise ValueError("it has a list without a length")
            count = read_ubjson(stream)
            if item:
                return _numbers(stream, item, count)
            return [read_ubjson(stream) for _ in range(count)]
    return _CONSTANTS[kind] if kind in _CONSTANTS else _numbers(stream, kind, 1)[0]


def _numbers(stream: BytesIO, kind: str, count: int) -> list[float]:
    if kind not in _NUMBERS:
        raise ValueError(f"it has a value of the unknown type {quoted(kind)}")
    dtype = np.dtype(_NUMBERS[kind])
    found = np.frombuffer(_taken(stream, count * dtype.itemsize), dtype)
    # A float32 becomes its shortest decimal, as in the JSON, so both give the same rules.
    return list((found.astype(str).astype(float) if kind == "d" else found).tolist())


def _taken(stream: BytesIO, size: int) -> bytes:
    if len(found := stream.read(size)) != size:
        raise ValueError("it ends in the middle of a value")
    return found
