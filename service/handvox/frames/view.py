"""A frame and its camera, made ready for the pipeline, and the ways back to the caller's pixels and space."""

from dataclasses import dataclass

import numpy as np

from handvox.arrays import Array, Floats, read_only
from handvox.errors import BadOptionError
from handvox.frames.camera import Camera
from handvox.frames.frame import Frame
from handvox.frames.lens import Lens, lens_of
from handvox.frames.pinhole import DepthImage, Pinhole

_FARTHEST_M = 1e6


def stored_values(depth: Array, depth_unit: float | None, max_depth: float | None) -> tuple[Array, float, float]:
    """Depth in one of the two types that kernels take, its metres per unit, and the least value that is no reading."""
    is_integer = depth.dtype.kind != "f"
    unit_m = depth_unit or (0.001 if is_integer else 1.0)
    limit = min((max_depth or _FARTHEST_M) / unit_m * (1 + 1e-6), np.iinfo(depth.dtype).max if is_integer else np.inf)
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(depth, np.uint16 if depth.dtype.str[1:] == "u2" else np.float32)
    return read_only(values), unit_m, float(limit)


def box_corners(box: tuple[float, ...], size: tuple[int, ...]) -> Floats:
    """(2, 2), of a box that meets a frame of this width and height."""
    corners = np.reshape(box, (2, 2))
    if (corners[0] >= size).any() or (corners[1] < 0).any():
        raise BadOptionError(f"box {box} lies outside the {size[0]}x{size[1]} frame")
    return corners


@dataclass(frozen=True, eq=False)
class View:
    depth: DepthImage
    size: tuple[int, int]  # of the stored picture
    lens: Lens | None
    mirrored: bool
    in_world: bool
    to_space: Floats  # (3, 3) and...
    origin_m: Floats  # (3,) take points as the picture shows them to the result's space

    @classmethod
    def of(cls, frame: Frame, camera: Camera | None) -> "View":
        camera = frame.camera_for(camera)
        height, width = frame.depth.shape
        camera.check_fits(width, height)
        values, unit_m, limit = stored_values(frame.depth, camera.depth_unit, camera.max_depth)
        lens = None
        if camera.rays is not None or camera.distortion or camera.is_range:
            lens = lens_of(camera, width, height)
            depth = DepthImage(stored_values(lens.resample(values, unit_m, limit), 1, None)[0], lens.pinhole)
        else:
            depth = DepthImage(values, Pinhole(*camera.lens_key[:4]), unit_m, limit)
        given = camera.camera_to_world if frame.camera_to_world is None else frame.camera_to_world
        pose = np.eye(4) if given is None else given
        to_space = pose[:3, :3] * (-1 if camera.mirrored else 1, 1, 1)
        return cls(depth, (width, height), lens, camera.mirrored, given is not None, to_space, pose[:3, 3])

    def pixels(self, points_m: Floats) -> Floats:
        return (self.lens or self.depth.pinhole).project(points_m)

    def from_space(self, points_m: Floats) -> Floats:
        return (points_m - self.origin_m) @ self.to_space

    def box(self, box: tuple[float, ...] | None) -> Floats | None:
        """The caller's box as corners (2, 2) in `depth`'s pixels."""
        if box is None:
            return None
        corners = box_corners(box, self.size)
        if self.lens is None:
            return corners
        grid = np.stack(np.meshgrid(*np.linspace(corners[0], corners[1], 5).T), -1).reshape(-1, 2)
        inside = self.lens.straighten(grid)
        return np.nan_to_num([np.fmin.reduce(inside), np.fmax.reduce(inside)])
