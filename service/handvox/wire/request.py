"""A frame as a transport receives it."""

import io
import threading
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any

from PIL import Image

from handvox.errors import BadFrameError, HandvoxError
from handvox.frames.camera import Camera
from handvox.frames.decode import decode_depth
from handvox.frames.frame import Frame, as_depth
from handvox.frames.intrinsics import Intrinsics, raw_size
from handvox.frames.limits import MOST_PIXELS
from handvox.frames.picture import decode_picture
from handvox.numerics.arrays import Array

_large_picture = threading.Lock()


def _decode_in_turn(data: bytes, width: int | None, height: int | None) -> Array:
    """A small file can take half a gigabyte to decode, so pictures larger than any depth frame go one at a time."""
    is_cheap = len(data) == 3 * (width or 0) * (height or 0)  # raw RGB is not copied
    if not is_cheap:
        with suppress(Exception), Image.open(io.BytesIO(data), formats=("JPEG", "PNG")) as header:
            is_cheap = header.width * header.height <= MOST_PIXELS
    with nullcontext() if is_cheap else _large_picture:
        return decode_picture(data, width, height)


@dataclass(frozen=True, eq=False)
class EncodedFrame:
    """Decoding is left to a worker, so a frame that is skipped costs almost nothing."""

    data: bytes
    width: int | None = None
    height: int | None = None
    dtype: str = "uint16"
    timestamp: float | None = None
    number: int | None = None
    camera_to_world: Any = None
    color: bytes = b""  # the picture beside the depth
    color_width: int | None = None
    color_height: int | None = None

    @property
    def byte_count(self) -> int:
        return len(self.data) + len(self.color)

    def for_modality(self, modality: str) -> "EncodedFrame":
        """Only the parts that such a model reads, so that no other is decoded."""
        if not self.color or modality == "rgbd":
            return self
        if modality == "depth":
            return replace(self, color=b"")
        width, height = self._color_size(self.width, self.height)
        return replace(self, data=self.color, width=width, height=height, color=b"")

    def decode(self, camera: Camera | None) -> Frame:
        """Only a picture comes without a camera."""
        if (self.width is None) != (self.height is None):
            raise BadFrameError("give raw pixels both width and height")
        if camera is None:
            return Frame(timestamp=self.timestamp, color=_decode_in_turn(self.data, self.width, self.height))
        return self.decode_for(lambda _: camera)

    def decode_for(self, intrinsics: Intrinsics) -> Frame:
        """Depth, with the camera that fits its size."""
        size = (self.width, self.height) if self.width else raw_size(intrinsics)
        depth = as_depth(decode_depth(self.data, *size, self.dtype))
        camera = intrinsics((depth.shape[1], len(depth)))
        color = self._decode_color(depth, camera) if self.color else None
        return Frame(depth, self.timestamp, self.camera_to_world, camera, color=color)

    def _decode_color(self, depth: Array, camera: Camera) -> Array:
        usual = (camera.color.width, camera.color.height) if camera.color else (depth.shape[1], len(depth))
        size = self._color_size(*usual)
        try:
            return _decode_in_turn(self.color, *size)
        except HandvoxError as error:
            raise type(error)(f"in color, beside the depth: {error}") from None

    def _color_size(self, usual_width: int | None, usual_height: int | None) -> tuple[int | None, int | None]:
        """The given size, or else the usual one if the bytes are as many as raw RGB of that size has."""
        if (self.color_width is None) != (self.color_height is None):
            raise BadFrameError("give raw colour both color_width and color_height")
        if self.color_width is None and len(self.color) == 3 * (usual_width or 0) * (usual_height or 0):
            return usual_width, usual_height
        return self.color_width, self.color_height
