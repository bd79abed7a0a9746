"""The cube of space that the networks look at."""

from dataclasses import dataclass

import numpy as np

from handvox.numerics.arrays import Floats, determinant, kernel
from handvox.numerics.geometry import unit_axes

DOWN, FORWARD = np.array([0.0, 1.0, 0.0]), np.array([0.0, 0.0, 1.0])


@kernel
def cube_axes(forward: Floats, down: Floats, mirrored: bool) -> Floats:
    """Unit columns (3, 3): z is `forward`, y is as near to `down` as it can be, and x is reversed if `mirrored`."""
    axes = unit_axes(forward, down)
    for i in range(3):
        axes[i, 0], axes[i, 1], axes[i, 2] = axes[i, 0] if mirrored else -axes[i, 0], axes[i, 2], axes[i, 1]
    return axes


@dataclass(frozen=True, eq=False)
class Cube:
    """Cube coordinates run from -1 to 1 across the cube, along its own axes."""

    centre_m: Floats  # (3,) in the camera's space
    axes: Floats  # (3, 3) unit columns in the camera's space; determinant -1 mirrors the contents
    size_m: float

    @classmethod
    def facing(cls, centre_m: Floats, size_m: float, *, down: Floats = DOWN, mirrored: bool = False) -> "Cube":
        """A cube whose z is the ray through its centre, and whose y is as near to `down` as it can be."""
        return cls(centre_m, cube_axes(np.array(centre_m, float), np.array(down, float), bool(mirrored)), size_m)

    @property
    def mirrored(self) -> bool:
        return determinant(self.axes) < 0

    def from_camera(self, points_m: Floats) -> Floats:
        return (points_m - self.centre_m) @ self.axes * (2 / self.size_m)

    def to_camera(self, points: Floats) -> Floats:
        return points @ (self.axes.T * (self.size_m / 2)) + self.centre_m
