"""The projective TSDF on a GPU: a thread for each column, with the CPU kernel's formula."""

from typing import Any

import numpy as np
from numba import cuda

from handvox.frames.pinhole import DepthImage
from handvox.voxels import tsdf
from handvox.voxels.cube import Cube
from handvox.voxels.kinds import VoxelKind
from handvox.voxels.tsdf import GRID, LAYER_WEIGHTS, NEAREST

BLOCKS, THREADS = GRID, GRID
_CELLS = GRID * GRID


def _for_device(formula: Any) -> Any:
    return cuda.jit(device=True)(formula.py_func)


_nearest_pixel = _for_device(tsdf.nearest_pixel)
_pixel_range = _for_device(tsdf.pixel_range)
_truncated_distance = _for_device(tsdf.truncated_distance)


def arguments(depth: DepthImage, cube: Cube, kind: VoxelKind) -> tuple[Any, ...]:
    """What the kernel takes after its arrays. Tuples travel with the launch, and need no copy of their own."""
    lattice, intrinsics, rows, columns, per_metre = tsdf.framing(depth, cube)
    window = rows[0], columns[0], len(rows), len(columns), tsdf.pixel_stride(depth.pinhole, cube), *depth.values.shape
    reading = np.array([depth.unit_m * per_metre, min(depth.limit, 3e38)], np.float32)
    return tuple(lattice.ravel()), tuple(intrinsics), tuple(map(np.int32, window)), tuple(reading), kind == "columns"


def _voxelize(
    frame: Any, weights: Any, out: Any, lattice: Any, intrinsics: Any, window: Any, reading: Any, sums: bool
) -> None:
    """`frame` and `out` are flat. `out` gets the volume or, if `sums`, the column sums."""
    row, column = cuda.blockIdx.x, cuda.threadIdx.x
    fx, fy, cx, cy = intrinsics
    top, left, rows, columns, stride, height, width = window
    i, j, cell = np.float32(row), np.float32(column), row * GRID + column
    x0 = lattice[0] + i * lattice[6] + j * lattice[3]
    y0 = lattice[1] + i * lattice[7] + j * lattice[4]
    z0 = lattice[2] + i * lattice[8] + j * lattice[5]
    moment = mass = thickness = np.float32(0)
    for layer in range(GRID):
        k = np.float32(layer)
        x, y, z = x0 + k * lattice[9], y0 + k * lattice[10], z0 + k * lattice[11]
        inverse_z = np.float32(1) / max(z, np.float32(NEAREST))
        u = _nearest_pixel(x, inverse_z, fx, cx, np.float32(columns - 1))
        v = _nearest_pixel(y, inverse_z, fy, cy, np.float32(rows - 1))
        pixel_row, pixel_column, stored = top + v * stride, left + u * stride, np.float32(0)
        if 0 <= pixel_row < height and 0 <= pixel_column < width:
            stored = np.float32(frame[pixel_row * width + pixel_column])
        seen_z = stored * reading[0] if 0 < stored < reading[1] else np.float32(0)
        value = _truncated_distance(_pixel_range(seen_z, (np.float32(u) - cx) / fx, (np.float32(v) - cy) / fy), x, y, z)
        if not sums:
            out[layer * _CELLS + cell] = value
        elif layer == 0:
            out[3 * _CELLS + cell] = value
        band = np.float32(1) - abs(value)
        moment, mass, thickness = (
            moment + band * weights[2 * layer],
            mass + band * weights[2 * layer + 1],
            thickness + band,
        )
    if sums:
        out[cell], out[_CELLS + cell], out[2 * _CELLS + cell] = moment, mass, thickness


voxelize = cuda.jit(_voxelize)
FLAT_WEIGHTS = LAYER_WEIGHTS.ravel()
