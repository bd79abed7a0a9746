"""Depth seen through an ideal pinhole: the form in which every stage reads a frame."""

from dataclasses import dataclass

import numpy as np

from handvox.numerics.arrays import Array, Floats, kernel


@dataclass(frozen=True)
class Pinhole:
    """Intrinsics in pixels. The centre of the top left pixel is (0, 0)."""

    fx: float
    fy: float
    cx: float
    cy: float

    @property
    def values(self) -> tuple[float, float, float, float]:
        return float(self.fx), float(self.fy), float(self.cx), float(self.cy)

    def project(self, points_m: Floats) -> Floats:
        """Points (..., 3) to pixels (..., 2): column, row."""
        flat = np.ascontiguousarray(points_m, float).reshape(-1, 3)
        return _projected(flat, self.values).reshape(*points_m.shape[:-1], 2)

    def unproject(self, column: Array | float, row: Array | float, z_m: Array | float) -> Floats:
        """Pixels and their depths to points (..., 3)."""
        return np.stack([(column - self.cx) / self.fx * z_m, (row - self.cy) / self.fy * z_m, z_m], axis=-1)

    def window(self, left: int, top: int) -> "Pinhole":
        """The intrinsics of the part of the picture that starts at this pixel."""
        return Pinhole(self.fx, self.fy, self.cx - left, self.cy - top)


@dataclass(frozen=True, eq=False)
class DepthImage:
    """Stored values (H, W), uint16 or float32, of which only the parts in use are turned into metres."""

    values: Array
    pinhole: Pinhole
    unit_m: float = 1.0
    limit: float = np.inf  # stored values from here up mean no reading

    def sample_m(self, rows: Array, columns: Array) -> Floats:
        """Depth at each pair of row and column: float32 metres, 0 without a reading or outside the picture."""
        return _sample_m(self.values, rows, columns, self.unit_m, self.limit)


@kernel
def _projected(points_m: Floats, intrinsics: tuple[float, float, float, float]) -> Floats:
    pixels = np.empty((len(points_m), 2))
    for row in range(len(points_m)):
        for axis in range(2):
            pixels[row, axis] = (
                points_m[row, axis] / max(points_m[row, 2], 1e-3) * intrinsics[axis] + intrinsics[2 + axis]
            )
    return pixels


@kernel
def _sample_m(values: Array, rows: Array, columns: Array, unit_m: float, limit: float) -> Floats:
    height, width = values.shape
    out = np.zeros((len(rows), len(columns)), np.float32)
    at = np.empty(len(columns), np.uint32)
    for j in range(len(at)):
        at[j] = min(max(columns[j], 0), width - 1)
    for i, row in enumerate(rows):
        if 0 <= row < height and width:
            stored, line = values[row], out[i]
            for j in range(len(line)):  # gathering has a loop of its own, so that the next vectorizes
                line[j] = stored[at[j]]
            for j in range(len(line)):
                line[j] = line[j] * unit_m if (at[j] == columns[j]) & (line[j] > 0) & (line[j] < limit) else 0
    return out
