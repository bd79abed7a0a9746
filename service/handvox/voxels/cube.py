"""The cube of space that the networks look at."""

from dataclasses import dataclass

import numpy as np

from handvox.arrays import Floats, axes_from, determinant
from handvox.geometry import transformed

DOWN = np.array([0.0, 1.0, 0.0])
_RAY_LAST = [np.array([[x, 0, 0], [0, 0, 1], [0, 1, 0]], float) for x in (-1, 1)]


@dataclass(frozen=True, eq=False)
class Cube:
    """Cube coordinates run from -1 to 1 across the cube, along its own axes."""

    centre_m: Floats  # (3,) in the camera's space
    axes: Floats  # (3, 3) unit columns in the camera's space; determinant -1 mirrors the contents
    size_m: float

    @classmethod
    def facing(cls, centre_m: Floats, size_m: float, *, down: Floats = DOWN, mirrored: bool = False) -> "Cube":
        """A cube whose z is the ray through its centre, and whose y is as near to `down` as it can be."""
        return cls(centre_m, axes_from(centre_m, down) @ _RAY_LAST[bool(mirrored)], size_m)

    @property
    def mirrored(self) -> bool:
        return determinant(self.axes) < 0

    def from_camera(self, points_m: Floats) -> Floats:
        return (points_m - self.centre_m) @ self.axes * (2 / self.size_m)

    def to_camera(self, points: Floats) -> Floats:
        return transformed(points, self.axes * (self.size_m / 2), self.centre_m)
