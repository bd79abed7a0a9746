"""The colour picture beside a frame's depth, and where the depth camera's points are in it."""

from dataclasses import dataclass

import numpy as np

from handvox.errors import BadFrameError
from handvox.frames.camera import ColorCamera, same_shape
from handvox.frames.lens import Lens
from handvox.frames.pinhole import Pinhole
from handvox.numerics.arrays import Array, Floats

_ORIGIN = np.zeros(3)


@dataclass(frozen=True, eq=False)
class ColorView:
    pixels: Array  # (H, W, 3) bytes
    camera: ColorCamera | Lens | Pinhole
    zoom: Floats | float = 1.0  # of an aligned picture, over the depth's size

    @classmethod
    def beside(
        cls, pixels: Array, own: ColorCamera | None, aligned: Lens | Pinhole, size: tuple[int, int]
    ) -> "ColorView":
        """Without a camera of its `own`, it is `aligned` to depth of this width and height."""
        height, width = pixels.shape[:2]
        if own:
            return cls(pixels, own.for_picture(width, height))
        if not same_shape((width, height), size):
            raise BadFrameError(
                f"the picture is {width}x{height} and the depth {size[0]}x{size[1]}, so they are not aligned; "
                "align them, or give the camera's `color` calibration"
            )
        return cls(pixels, aligned, np.divide((width, height), size))

    @property
    def origin_m(self) -> Floats:
        """Where its camera is, in the depth camera's space."""
        if not isinstance(self.camera, ColorCamera):
            return _ORIGIN
        return -self.camera.depth_to_color[:3, 3] @ self.camera.depth_to_color[:3, :3]

    def project(self, points_m: Floats) -> Floats:
        """Points (N, 3) in the depth camera's space to the picture's pixels (N, 2)."""
        return (self.camera.project(points_m) + 0.5) * self.zoom - 0.5
