"""One depth frame, and the limits on it."""

import math
from dataclasses import dataclass

import numpy as np

from handvox.arrays import Array, Floats
from handvox.errors import BadCameraError, BadFrameError, TooLargeError
from handvox.frames.camera import Camera, rigid_pose

MOST_PIXELS = 4096 * 4096
MOST_BYTES = 64 * 2**20
NOMINAL_INTERVAL_S = 1 / 30  # for frames without timestamps
NOT_DEPTH = "it holds no metric depth; save the sensor's own 16-bit or float values, or use the color model"


@dataclass(frozen=True, eq=False)
class Frame:
    depth: Array  # (H, W) integers or floats
    timestamp: float | None = None  # seconds, on any clock
    camera_to_world: Floats | None = None  # (4, 4); replaces the camera's
    camera: Camera | None = None  # a recording's own, used where the caller gives none
    source: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "depth", self._checked(self.depth))
        if self.timestamp is not None and not math.isfinite(self.timestamp):
            raise BadFrameError(f"timestamp must be a finite number of seconds, not {self.timestamp}")
        if self.camera_to_world is not None:
            object.__setattr__(self, "camera_to_world", rigid_pose(self.camera_to_world))

    def camera_for(self, given: Camera | None) -> Camera:
        """The caller's camera, or else the frame's own."""
        camera = given or self.camera
        if camera is None:
            raise BadCameraError("depth needs intrinsics; give a camera with fx, fy, cx and cy")
        return camera

    @classmethod
    def of(cls, depth: "Array | Frame") -> "Frame":
        if isinstance(depth, Frame):
            return depth if depth.depth.ndim == 2 else cls(depth.depth)  # which refuses a picture
        return cls(depth)

    @staticmethod
    def _checked(value: Array) -> Array:
        return _as_depth(value)


def check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise TooLargeError(f"the frame is {width}x{height}, over the limit of 4096x4096 pixels; shrink or crop it")
    if width <= 0 or height <= 0:
        raise BadFrameError(f"the frame is {width}x{height}, so it has no pixels")


def check_bytes(count: int, limit: int = MOST_BYTES) -> None:
    if count > limit:
        raise TooLargeError(f"the frame is over the limit of {limit / 2**20:g} MiB; shrink, crop or compress it")


def _as_depth(value: Array) -> Array:
    depth = np.asarray(value)
    if depth.dtype.kind not in "uif":
        raise BadFrameError(f"depth must be an array of integers or floats, not {depth.dtype}")
    if depth.ndim == 3 and 1 in (depth.shape[0], depth.shape[2]):
        depth = depth[..., 0] if depth.shape[2] == 1 else depth[0]
    if depth.ndim == 3 and depth.shape[2] in (2, 3, 4):
        raise BadFrameError(f"the frame has {depth.shape[2]} channels, like a colour picture: {NOT_DEPTH}")
    if depth.ndim != 2:
        raise BadFrameError(f"depth must have the shape (height, width), not {depth.shape}")
    if depth.itemsize == 1:
        raise BadFrameError(f"the frame has 8 bits a pixel: {NOT_DEPTH}")
    check_size(depth.shape[1], depth.shape[0])
    return depth
