"""A frame as a transport receives it."""

from dataclasses import dataclass
from typing import Any

from handvox.errors import BadFrameError
from handvox.frames.camera import Camera
from handvox.frames.decode import decode_depth
from handvox.frames.frame import Frame, as_depth
from handvox.frames.intrinsics import Intrinsics, raw_size
from handvox.frames.picture import decode_picture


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

    def decode(self, camera: Camera | None) -> Frame:
        """Only a picture comes without a camera."""
        if (self.width is None) != (self.height is None):
            raise BadFrameError("give raw pixels both width and height")
        if camera is None:
            return Frame(timestamp=self.timestamp, color=decode_picture(self.data, self.width, self.height))
        return self.decode_for(lambda _: camera)

    def decode_for(self, intrinsics: Intrinsics) -> Frame:
        """Depth, with the camera that fits its size."""
        size = (self.width, self.height) if self.width else raw_size(intrinsics)
        depth = as_depth(decode_depth(self.data, *size, self.dtype))
        return Frame(depth, self.timestamp, self.camera_to_world, intrinsics((depth.shape[1], len(depth))))
