"""Dataclasses to protobuf messages with the same field names, and back."""

from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import numpy as np

from handvox.frames.camera import Camera
from handvox.frames.decode import decode_npy, encode_lossless, encode_npy
from handvox.frames.frame import Frame, check_bytes
from handvox.options import Options
from handvox.v1 import hand_service_pb2 as pb
from handvox.wire.request import EncodedFrame
from handvox.wire.schema import nested_type

_T = TypeVar("_T")
ERROR_CODE_KEY = "handvox-error"  # trailing metadata that names the row of the table of errors
# gRPC's defaults would cut each frame into dozens of pieces.
LARGE_MESSAGE_OPTIONS = {"grpc.http2.max_frame_size": 2**22, "grpc.http2.lookahead_bytes": 2**21}


def fill(message: Any, value: Any) -> None:
    """Copy a dataclass's fields into the message's."""
    for spec in fields(value):
        name, field = spec.name, getattr(value, spec.name)
        if field is None:
            continue
        target = getattr(message, name)
        if isinstance(target, bytes):
            setattr(message, name, encode_npy(field) if name == "rays" else field.tobytes())
        elif isinstance(field, np.ndarray):
            target.extend(field.ravel().tolist())
        elif is_dataclass(field):
            target.SetInParent()
            fill(target, field)
        elif isinstance(field, list) and nested_type(spec):
            for item in field:
                fill(target.add(), item)
        elif isinstance(field, list | tuple):
            target.extend(field)
        else:
            setattr(message, name, field)


def _given(message: Any) -> dict[str, Any]:
    return {field.name: list(value) if hasattr(value, "extend") else value for field, value in message.ListFields()}


def read(kind: type[_T], message: Any) -> _T:
    """A result or a topology, as the dataclass that the library returns."""
    values = _given(message)
    for spec in fields(kind):  # type: ignore[arg-type]
        value = values.get(spec.name, [] if "shape" in spec.metadata and spec.default is not None else None)
        if value is None:
            if spec.default is not None:
                default = getattr(message, spec.name)
                values[spec.name] = [] if hasattr(default, "extend") else default
        elif shape := spec.metadata.get("shape"):
            dtype = spec.metadata["dtype"]
            values[spec.name] = np.array(
                np.frombuffer(value, dtype) if isinstance(value, bytes) else value, dtype
            ).reshape(shape)
        elif inner := nested_type(spec):
            values[spec.name] = [read(inner, item) for item in value] if isinstance(value, list) else read(inner, value)
    return kind(**values)


def read_camera(message: pb.Camera) -> Camera:
    values = _given(message)
    if "rays" in values:
        values["rays"] = decode_npy(values["rays"])
    return Camera(**values)


def read_options(message: pb.Options) -> Options:
    return Options(**_given(message))


def read_frame(message: pb.Frame) -> EncodedFrame:
    return EncodedFrame(**{"data": b"", **_given(message)})


def fill_frame(message: pb.Frame, frame: Frame, compress: bool) -> None:
    depth = frame.depth
    if depth.dtype.str[1:] in ("u1", "u2", "f4"):
        depth = depth.astype(depth.dtype.newbyteorder("<"), copy=False)
        data = encode_lossless(depth) if compress else depth.tobytes()
        if not compress:
            message.height, message.width = depth.shape[:2]
            if depth.ndim == 2:
                message.dtype = depth.dtype.name
    else:
        data = encode_npy(depth)  # its type decides its default unit, so it is kept
    check_bytes(len(data))
    message.data = data
    if frame.timestamp is not None:
        message.timestamp = frame.timestamp
    if frame.camera_to_world is not None:
        message.camera_to_world.extend(frame.camera_to_world.ravel().tolist())
