"""The inputs that HandVoxNet++ compares the projective TSDF with (section 4.1). Volumes are (z, y, x) float32."""

import math

import numpy as np

from handvox.frames.pinhole import DepthImage
from handvox.numerics.arrays import Floats, kernel
from handvox.voxels.cube import Cube
from handvox.voxels.tsdf import GRID, NEAREST, TRUNCATION_VOXELS, framing, nearest_pixel, projective_tsdf


def _points(depth: DepthImage, cube: Cube) -> tuple[Floats, Floats, Floats]:
    """The point of each pixel that the cube covers (3, H, W), the lattice, and those pixels' intrinsics.

    Points are in voxels along the cube's axes, from the first voxel's centre, and far away without a reading.
    """
    lattice, intrinsics, rows, columns, per_metre = framing(depth, cube)
    return _in_voxels(depth.sample_m(rows, columns), per_metre, intrinsics, lattice), lattice, intrinsics


def point_occupancy(depth: DepthImage, cube: Cube) -> Floats:
    """1 where a reading falls, and 0 elsewhere."""
    return _marked(_points(depth, cube)[0].reshape(3, -1))


def accurate_tsdf(depth: DepthImage, cube: Cube) -> Floats:
    """Equation 1, with the distance to the nearest of all readings. Its sign is the projective TSDF's."""
    return np.copysign(_distances(_points(depth, cube)[0].reshape(3, -1)), projective_tsdf(depth, cube))


def directional_tsdf(depth: DepthImage, cube: Cube) -> Floats:
    """(3, z, y, x): how far its pixel's reading is along each of the cube's axes, signed as the projective TSDF is."""
    return _offsets(*_points(depth, cube), projective_tsdf(depth, cube))


@kernel
def _in_voxels(depths_m: Floats, per_metre: float, intrinsics: Floats, lattice: Floats) -> Floats:
    out = np.full((3, *depths_m.shape), 1e6, np.float32)
    for row in range(depths_m.shape[0]):
        for column in range(depths_m.shape[1]):
            z = depths_m[row, column] * per_metre
            if z > 0:
                x = (column - intrinsics[2]) / intrinsics[0] * z - lattice[0, 0]
                y = (row - intrinsics[3]) / intrinsics[1] * z - lattice[0, 1]
                for axis in range(3):
                    step = lattice[1 + axis]
                    along = x * step[0] + y * step[1] + (z - lattice[0, 2]) * step[2]
                    out[axis, row, column] = along * TRUNCATION_VOXELS**2
    return out


@kernel
def _marked(points: Floats) -> Floats:
    out = np.zeros((GRID, GRID, GRID), np.float32)
    for point in range(points.shape[1]):
        x, y, z = points[0, point] + 0.5, points[1, point] + 0.5, points[2, point] + 0.5
        if min(x, y, z) >= 0 and max(x, y, z) < GRID:
            out[int(z), int(y), int(x)] = 1
    return out


@kernel
def _within_reach(at: float) -> range:
    return range(max(math.ceil(at - TRUNCATION_VOXELS), 0), min(math.floor(at + TRUNCATION_VOXELS) + 1, GRID))


@kernel
def _distances(points: Floats) -> Floats:
    """Each point writes to the few voxels that it can reach, so no voxel searches."""
    squares = np.full((GRID, GRID, GRID), TRUNCATION_VOXELS**2, np.float32)
    for point in range(points.shape[1]):
        x, y, z = points[0, point], points[1, point], points[2, point]
        for k in _within_reach(z):
            for j in _within_reach(y):
                across = (k - z) ** 2 + (j - y) ** 2
                if across < TRUNCATION_VOXELS**2:
                    for i in _within_reach(x):
                        squares[k, j, i] = min(squares[k, j, i], across + (i - x) ** 2)
    return np.sqrt(squares) / np.float32(TRUNCATION_VOXELS)


@kernel
def _offsets(points: Floats, lattice: Floats, intrinsics: Floats, signs: Floats) -> Floats:
    out, pixels = np.empty((3, GRID, GRID, GRID), np.float32), np.empty(GRID, np.uint32)
    fx, fy, cx, cy = intrinsics[0], intrinsics[1], intrinsics[2], intrinsics[3]
    width, last_row, flat = np.int32(points.shape[2]), np.float32(points.shape[1] - 1), points.reshape(3, -1)
    steps, per_voxel = np.arange(GRID).astype(np.float32), np.float32(1 / TRUNCATION_VOXELS)
    for k in range(GRID):
        for j in range(GRID):
            x = lattice[0, 0] + steps[j] * lattice[2, 0] + steps[k] * lattice[3, 0]
            y = lattice[0, 1] + steps[j] * lattice[2, 1] + steps[k] * lattice[3, 1]
            z = lattice[0, 2] + steps[j] * lattice[2, 2] + steps[k] * lattice[3, 2]
            for i in range(GRID):
                inverse_z = np.float32(1) / max(z + steps[i] * lattice[1, 2], np.float32(NEAREST))
                row = nearest_pixel(y + steps[i] * lattice[1, 1], inverse_z, fy, cy, last_row)
                column = nearest_pixel(x + steps[i] * lattice[1, 0], inverse_z, fx, cx, np.float32(width - 1))
                pixels[i] = row * width + column
            for axis in range(3):
                own, readings, sign = out[axis, k, j], flat[axis], signs[k, j]
                for i in range(GRID):
                    own[i] = readings[pixels[i]] - steps[i if axis == 0 else j if axis == 1 else k]
                for i in range(GRID):
                    own[i] = math.copysign(min(abs(own[i]) * per_voxel, np.float32(1)), sign[i])
    return out
