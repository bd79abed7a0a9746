"""JSON, and JSON with its large arrays packed behind it."""

import base64
import struct
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

import numpy as np
import orjson

from handvox.numerics.arrays import Array

_PACKED = ("vertices", "values", "points")


def _plain(value: Any, pack: Callable[[Array], Any] | None) -> Any:
    if isinstance(value, list):
        return [_plain(item, pack) for item in value]
    if isinstance(value, dict):
        return {name: _plain(item, pack) for name, item in value.items()}
    if isinstance(value, np.ndarray):
        return base64.b64encode(value.tobytes()).decode() if value.dtype == np.uint8 else np.ascontiguousarray(value)
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # a file's name need not be valid Unicode
    if not is_dataclass(value):
        return value
    return {
        name: pack(field) if pack and name in _PACKED else _plain(field, pack)
        for name, field in vars(value).items()
        if field is not None
    }


def to_json(value: Any) -> bytes:
    """A dataclass, less its fields that are None. Arrays of bytes become base64."""
    return orjson.dumps(_plain(value, None), option=orjson.OPT_SERIALIZE_NUMPY)


def to_packed(value: Any, tail: bytes = b"") -> bytes:
    """A uint32 length, that much JSON, and then the arrays that the JSON gives as `offset` and `length` in bytes.

    Offsets count from the end of the JSON, which is padded so that floats are aligned. `tail` comes last.
    """
    arrays: list[bytes] = []

    def pack(array: Array) -> dict[str, int]:
        place = {"offset": sum(map(len, arrays)), "length": array.nbytes}
        arrays.append(array.tobytes())
        return place

    text = orjson.dumps(_plain(value, pack), option=orjson.OPT_SERIALIZE_NUMPY)
    text += b" " * (-len(text) % 4)
    return b"".join([struct.pack("<I", len(text)), text, *arrays, tail])
