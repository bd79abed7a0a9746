"""A frame and its camera, made ready for the pipeline, and the ways back to the caller's pixels and space."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np

from handvox.errors import BadOptionError
from handvox.frames.camera import Camera
from handvox.frames.color_view import ColorView
from handvox.frames.frame import Frame
from handvox.frames.lens import Lens, lens_of
from handvox.frames.pinhole import DepthImage, Pinhole
from handvox.numerics.arrays import Array, Floats, read_only

_FARTHEST_M = 1e6
_KERNEL_TYPES = np.dtype(np.uint16), np.dtype(np.float32)
_IDENTITY = np.eye(3, 4)


def stored_values(depth: Array, depth_unit: float | None, max_depth: float | None) -> tuple[Array, float, float]:
    """Depth in one of the two types that kernels take, its metres per unit, and the least value that is no reading."""
    is_integer = depth.dtype.kind != "f"
    unit_m = depth_unit or (0.001 if is_integer else 1.0)
    limit = min((max_depth or _FARTHEST_M) / unit_m * (1 + 1e-6), _largest(depth.dtype) if is_integer else np.inf)
    if depth.dtype not in _KERNEL_TYPES:
        with np.errstate(over="ignore"):
            depth = depth.astype(np.uint16 if depth.dtype.str[1:] == "u2" else np.float32)
    return read_only(depth), unit_m, float(limit)


@cache
def _largest(dtype: np.dtype[Any]) -> int:
    return int(np.iinfo(dtype).max)


@dataclass(eq=False)
class View:
    """The camera's space is that of the picture as it is stored, mirrored or not."""

    depth: DepthImage  # as the networks read it, through a pinhole; a picture's has no readings
    size: tuple[int, int]  # the stored picture's width and height
    color: Array | None = None  # (H, W, 3) bytes, of a picture alone
    beside: ColorView | None = None  # the picture that goes with its depth
    lens: Lens | None = None  # through which the stored picture was resampled
    mirrored: bool = False
    space: Literal["camera", "world", "wrist"] = "camera"
    placement: Floats | None = None  # (3, 4): from the camera's space to the result's; about a wrist, each hand's own

    @classmethod
    def of(cls, frame: Frame, camera: Camera | None) -> "View":
        """Of a frame's depth."""
        camera, (height, width), lens = frame.camera_for(camera), frame.pixels.shape, None
        camera.check_fits(width, height)
        values, unit_m, limit = stored_values(frame.pixels, camera.depth_unit, camera.max_depth)
        if camera.rays is not None or camera.distortion or camera.is_range:
            lens = lens_of(camera, width, height)
            depth = DepthImage(read_only(lens.resample(values, unit_m, limit)), lens.pinhole)
        else:
            depth = DepthImage(values, Pinhole(*camera.lens_key[:4]), unit_m, limit)
        pose = camera.camera_to_world if frame.camera_to_world is None else frame.camera_to_world
        view = cls.of_depth(depth)
        view.size, view.lens, view.mirrored = (width, height), lens, camera.mirrored
        if pose is not None or camera.mirrored:
            view.space = "camera" if pose is None else "world"
            view.placement = (_IDENTITY if pose is None else pose[:3]) * (-1 if camera.mirrored else 1, 1, 1, 1)
        return view

    @classmethod
    def of_depth(cls, depth: DepthImage) -> "View":
        height, width = depth.values.shape
        return cls(depth, (width, height), placement=_IDENTITY)

    @classmethod
    def of_picture(cls, color: Array) -> "View":
        """Through a nominal pinhole, whose focal length is the picture's longer side."""
        height, width = color.shape[:2]
        pinhole = Pinhole(max(width, height), max(width, height), (width - 1) / 2, (height - 1) / 2)
        return cls(
            DepthImage(np.broadcast_to(np.float32(0), (height, width)), pinhole), (width, height), color, space="wrist"
        )

    @property
    def pinhole(self) -> Pinhole:
        return self.depth.pinhole

    def pixels(self, points_m: Floats) -> Floats:
        """Points (N, 3) in the camera's space to the stored picture's pixels."""
        return (self.lens or self.pinhole).project(points_m)

    def to_space(self, points_m: Floats) -> Floats:
        """Points (..., 3) in the camera's space to the result's."""
        assert self.placement is not None
        return points_m @ self.placement[:, :3].T + self.placement[:, 3]

    def from_space(self, points_m: Floats) -> Floats:
        assert self.placement is not None
        return (points_m - self.placement[:, 3]) @ self.placement[:, :3]

    def box(self, box: tuple[float, ...] | None) -> Floats | None:
        """The caller's box as corners (2, 2) in the pinhole's pixels."""
        if box is None:
            return None
        corners = np.reshape(box, (2, 2))
        if (corners[0] >= self.size).any() or (corners[1] < 0).any():
            raise BadOptionError(f"box {box} lies outside the {self.size[0]}x{self.size[1]} frame")
        if self.lens is None:
            return corners
        grid = np.stack(np.meshgrid(*np.linspace(corners[0], corners[1], 5).T), -1).reshape(-1, 2)
        inside = self.lens.straighten(grid)
        return np.nan_to_num([np.fmin.reduce(inside), np.fmax.reduce(inside)])
