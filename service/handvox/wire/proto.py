"""Dataclasses to protobuf messages with the same field names, and back."""

from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import Any

import numpy as np

from handvox.frames.array_files import decode_npy, encode_npy
from handvox.frames.camera import Camera
from handvox.frames.decode import encode_lossless
from handvox.frames.frame import Frame
from handvox.frames.limits import check_bytes
from handvox.hand.skeleton import JOINT_NAMES
from handvox.numerics.arrays import Array
from handvox.options import Options
from handvox.v1 import hand_service_pb2 as pb
from handvox.wire.request import EncodedFrame
from handvox.wire.schema import nested_type

_TYPE_NAMES = {2: "uint16", 4: "float32"}
SERVICE_NAME = pb.DESCRIPTOR.services_by_name["HandService"].full_name
ERROR_CODE_KEY = "handvox-error"  # trailing metadata that names the row of the table of errors
# gRPC's defaults would cut each frame into dozens of pieces.
LARGE_MESSAGE_OPTIONS = {"grpc.http2.max_frame_size": 2**22, "grpc.http2.lookahead_bytes": 2**21}


@cache
def _plan(kind: Any) -> list[tuple[str, bool, tuple[int, ...] | None, str | None, Any]]:
    """Each field's name, whether it is always there, an array's shape and type, and the dataclass that it holds."""
    return [
        (f.name, f.default is not None, f.metadata.get("shape"), f.metadata.get("dtype"), nested_type(f))
        for f in fields(kind)
    ]


def fill(message: Any, value: Any) -> None:
    """Copy a dataclass's fields into the message's."""
    for name, _, _, _, inner in _plan(value.__class__):
        field = getattr(value, name)
        if field is None:
            continue
        if isinstance(field, np.ndarray):
            if isinstance(target := getattr(message, name), bytes):
                setattr(message, name, encode_npy(field) if name == "rays" else field.tobytes())
            else:
                target.extend(field.ravel().tolist())
        elif inner and isinstance(field, list):
            for item in field:
                fill(getattr(message, name).add(), item)
        elif inner and isinstance(field, dict):
            for key, item in field.items():
                fill(getattr(message, name)[key], item)
        elif inner:
            getattr(message, name).SetInParent()
            fill(getattr(message, name), field)
        elif isinstance(field, (list, tuple)):
            getattr(message, name).extend(field)
        else:
            setattr(message, name, field)


def _given(message: Any) -> dict[str, Any]:
    return {field.name: value[:] if hasattr(value, "extend") else value for field, value in message.ListFields()}


def read[T](kind: type[T], message: Any) -> T:
    """A result or a topology, as the dataclass that the library returns."""
    values = _given(message)
    for name, always, shape, dtype, inner in _plan(kind):  # type: ignore[arg-type]
        value = values.get(name, [] if shape and always else None)
        if value is None:
            if always:
                default = getattr(message, name)
                values[name] = [] if hasattr(default, "extend") else default
        elif shape:
            array = np.frombuffer(value, dtype) if isinstance(value, bytes) else value
            values[name] = np.array(array, dtype).reshape(shape)
        elif isinstance(value, Mapping):  # a map has no order, and the library's dict has the joints'
            values[name] = {key: read(inner, value[key]) for key in sorted(value, key=JOINT_NAMES.index)}
        elif inner:
            values[name] = [read(inner, item) for item in value] if isinstance(value, list) else read(inner, value)
    return kind(**values)


def read_camera(message: pb.Camera) -> Camera:
    values = _given(message)
    if "rays" in values:
        values["rays"] = decode_npy(values["rays"])
    if "color" in values:
        values["color"] = _given(values["color"])
    return Camera(**values)


def read_options(message: pb.Options) -> Options:
    return Options(**_given(message))


def read_frame(message: pb.Frame) -> EncodedFrame:
    return EncodedFrame(**{"data": b"", **_given(message)})


def _field_opening(number: int, size: int) -> bytes:
    """The tag and length that open a field of bytes or a message, whose number is below 16."""
    digits = [size >> shift & 127 | 128 for shift in range(0, max(size.bit_length(), 1), 7)]
    return bytes([number << 3 | 2, *digits[:-1], digits[-1] & 127])


def _encoded(pixels: Array, compress: bool) -> bytes | memoryview:
    pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("<"))
    return encode_lossless(pixels) if compress else pixels.reshape(-1).view(np.uint8).data


def with_frame(request: pb.EstimateRequest | pb.TrackRequest, frame: Frame, compress: bool) -> bytes:
    """The request, serialized with this frame.

    Parsers merge messages that follow each other, so the pixels are appended, in one copy where protobuf makes four.
    """
    pixels, message = frame.pixels, request.frame
    if pixels.dtype.str[1:] in ("u1", "u2", "f4"):
        data = _encoded(pixels, compress)
        if not compress:
            message.height, message.width = pixels.shape[:2]
            if pixels.ndim == 2:
                message.dtype = _TYPE_NAMES[pixels.itemsize]
    else:
        data = encode_npy(pixels)  # its type decides its default unit, so it is kept
    parts = {pb.Frame.DATA_FIELD_NUMBER: data}
    if frame.depth is not None and frame.color is not None:
        parts[pb.Frame.COLOR_FIELD_NUMBER] = _encoded(frame.color, compress)
        if not compress:
            message.color_height, message.color_width = frame.color.shape[:2]
    check_bytes(sum(map(len, parts.values())))
    if frame.timestamp is not None:
        message.timestamp = frame.timestamp
    if frame.camera_to_world is not None:
        message.camera_to_world[:] = frame.camera_to_world.ravel().tolist()
    pieces = [piece for number, part in parts.items() for piece in (_field_opening(number, len(part)), part)]
    opening = _field_opening(request.FRAME_FIELD_NUMBER, sum(map(len, pieces)))
    return b"".join([request.SerializeToString(), opening, *pieces])
