"""One instant of a camera: its depth, its colours, or both."""

import math
from dataclasses import dataclass, replace

import numpy as np

from handvox.errors import BadCameraError, BadFrameError
from handvox.frames.camera import Camera, rigid_pose
from handvox.frames.limits import NOT_DEPTH, check_size
from handvox.frames.picture import as_rgb
from handvox.numerics.arrays import Array, Floats

NOMINAL_INTERVAL_S = 1 / 30  # for frames without timestamps


@dataclass(frozen=True, eq=False)
class Frame:
    depth: Array | None = None  # (H, W) integers or floats
    timestamp: float | None = None  # seconds, on any clock
    camera_to_world: Floats | None = None  # (4, 4); replaces the camera's
    camera: Camera | None = None  # a recording's own, used where the caller gives none
    source: str | None = None
    color: Array | None = None  # (H, W, 3) bytes: red, green, blue; grey and alpha are converted

    def __post_init__(self) -> None:
        if self.depth is not None or self.color is None:
            object.__setattr__(self, "depth", as_depth(self.depth))
        if self.color is not None:
            object.__setattr__(self, "color", as_rgb(self.color))
        if self.timestamp is not None and not math.isfinite(self.timestamp):
            raise BadFrameError(f"timestamp must be a finite number of seconds, not {self.timestamp}")
        if self.camera_to_world is not None:
            object.__setattr__(self, "camera_to_world", rigid_pose(self.camera_to_world))

    @property
    def pixels(self) -> Array:
        """Its depth or, if it has none, its colours."""
        pixels = self.color if self.depth is None else self.depth
        assert pixels is not None
        return pixels

    def camera_for(self, given: Camera | None) -> Camera:
        """The caller's camera, or else the frame's own."""
        camera = given or self.camera
        if camera is None:
            raise BadCameraError("depth needs intrinsics; give a camera with fx, fy, cx and cy")
        return camera


def Picture(pixels: Array, timestamp: float | None = None) -> Frame:
    """A frame of colours alone."""
    return Frame(timestamp=timestamp, color=pixels)


def any_frame(value: Array | Frame) -> Frame:
    """For a client, which does not know its server's model: bytes are colours."""
    if isinstance(value, Frame):
        return value
    return Frame(color=value) if np.asarray(value).dtype == np.uint8 else Frame(value)


def with_color(depth: Array | Frame, color: Array) -> Frame:
    return replace(depth, color=color) if isinstance(depth, Frame) else Frame(depth, color=color)


def as_depth(value: Array | None) -> Array:
    """(H, W), of an array that may have one channel or several equal ones."""
    depth = np.asarray(value)
    if depth.dtype.kind not in "uif":
        raise BadFrameError(f"depth must be an array of integers or floats, not {depth.dtype}")
    if depth.ndim == 3 and 1 in (depth.shape[0], depth.shape[2]):
        depth = depth[..., 0] if depth.shape[2] == 1 else depth[0]
    if depth.ndim == 3 and depth.shape[2] in (2, 3, 4):
        check_size(depth.shape[1], depth.shape[0])
        first, copies = depth[..., 0], np.moveaxis(depth[..., 1:3], -1, 0)  # less alpha
        rounding = 2e-3 if depth.dtype.kind == "f" else 0
        if depth.itemsize == 1 or not all(np.allclose(c, first, rounding, 0, equal_nan=True) for c in copies):
            raise BadFrameError(f"the frame has {depth.shape[2]} channels, like a colour picture: {NOT_DEPTH}")
        depth = first
    if depth.ndim != 2:
        raise BadFrameError(f"depth must have the shape (height, width), not {depth.shape}")
    if depth.itemsize == 1:
        raise BadFrameError(f"the frame has 8 bits a pixel: {NOT_DEPTH}")
    check_size(depth.shape[1], depth.shape[0])
    return depth
