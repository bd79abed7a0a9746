"""Query parameters and WebSocket settings, which carry the fields of `Camera` and `Options` side by side."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from handvox.errors import BadOptionError
from handvox.frames.camera import Camera
from handvox.frames.decode import RawType
from handvox.options import Options, described
from handvox.wire.schema import json_schema


@dataclass(frozen=True)
class FrameParameters:
    dtype: RawType = described("uint16", "Of raw pixels, which are little-endian.")
    timestamp: float | None = described(None, "The frame's time in seconds, which the result repeats.")
    color_width: int | None = described(None, "Of raw RGB beside the depth. Default: its camera's, or the depth's.")
    color_height: int | None = described(None, "Of raw RGB beside the depth.")


@dataclass(frozen=True)
class StreamParameters:
    recording: bool = described(False, "Answer every frame, in place of skipping to the newest.")
    smooth: bool | None = described(None, "Default: on for live streams, off for recordings.")
    packed: bool = described(False, "Answer in binary messages, with vertices as packed floats.")
    frame: int | None = described(None, "The next frame's number. Default: one more than the last.")
    with_color: bool = described(False, "Each frame is two binary messages: its depth, and then its picture.")


_LISTS = ("box", "distortion", "camera_to_world", "rays", "color")  # their owners parse these


def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


@cache
def _adapters(kind: Any) -> dict[str, TypeAdapter[Any] | None]:
    return {field.name: None if field.name in _LISTS else _adapter(field.type) for field in fields(kind)}


def sort_values(pairs: Iterable[tuple[str, Any]], *kinds: Any) -> list[dict[str, Any]]:
    """For each dataclass, the values of its own fields, parsed. A name that none has, or that repeats, is refused."""
    sorted_values: list[dict[str, Any]] = [{} for _ in kinds]
    for name, value in pairs:
        index = next((index for index, kind in enumerate(kinds) if name in _adapters(kind)), None)
        if index is None:
            known = ", ".join(name for kind in kinds for name in _adapters(kind))
            raise BadOptionError(f"unknown parameter {name!r:.40}; the parameters are {known}")
        if name in sorted_values[index]:
            raise BadOptionError(f"{name} is given twice; give it once, with commas between a list's numbers")
        adapter = _adapters(kinds[index])[name]
        try:
            sorted_values[index][name] = adapter.validate_python(value) if adapter else value
        except ValidationError as error:
            raise BadOptionError(f"{name}={value!r:.40}: {error.errors()[0]['msg'].lower()}") from None
    return sorted_values


def openapi_parameters(*kinds: Any) -> list[Mapping[str, Any]]:
    return [
        {
            "name": field.name,
            "in": "query",
            "description": field.metadata["description"],
            "schema": json_schema(field.type),
        }
        for kind in kinds
        for field in fields(kind)
        if field.name not in ("rays", "color")
    ]


ESTIMATE_PARAMETERS = Camera, Options, FrameParameters
TRACK_PARAMETERS = *ESTIMATE_PARAMETERS, StreamParameters
