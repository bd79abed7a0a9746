"""The projective truncated signed distance function (HandVoxNet++, section 4.1)."""

import math
from typing import Any

import numpy as np

from handvox.frames.pinhole import DepthImage, Pinhole
from handvox.numerics.arrays import Array, Floats, inlined_kernel, inner_kernel, kernel
from handvox.voxels.cube import Cube

GRID = 88
TRUNCATION_VOXELS = 3.0
COLUMN_SUMS = 4

_BRICK_LAYERS, _BRICK_ROWS, _BRICK_COLUMNS = 8, 8, 22
_BRICK_RADIUS = math.hypot(_BRICK_LAYERS, _BRICK_ROWS, _BRICK_COLUMNS) / (2 * TRUNCATION_VOXELS)
_LEAST_PIXELS_PER_VOXEL = 1.4
_BLOCK, _LAST_BIT = 4, 30
_Voxel = tuple[int, int, int]
NEAREST, _NO_READING = 1.0, 1e6
_LAYER_Z = (np.arange(GRID) + 0.5) * (2 / GRID) - 1
# Of two surfaces in one column, the nearer counts e times more for each tenth of a half cube.
FRONT_WEIGHTS = np.exp(10 * (1 - _LAYER_Z))
LAYER_WEIGHTS = np.stack([FRONT_WEIGHTS * _LAYER_Z, FRONT_WEIGHTS], axis=1).astype(np.float32)


def projective_tsdf(depth: DepthImage, cube: Cube) -> Floats:
    """Equation 1 at each voxel's centre: (z, y, x) float32 in [-1, 1], positive in front of the surface.

    The distance runs along the voxel's line of sight, to the reading of the nearest pixel. A voxel whose pixel
    has no reading, or lies outside the picture, is free space.
    """
    return _volume(*_view(depth, cube)).reshape(GRID, GRID, GRID)


def tsdf_columns(depth: DepthImage, cube: Cube) -> Floats:
    """The same TSDF, summed along z as it is made, so that the volume is never stored: (4, y, x) float32.

    With band = 1 - |TSDF|, the channels are the sums of band x FRONT_WEIGHTS x z, of band x FRONT_WEIGHTS and of
    band, then the TSDF of the nearest layer. One view puts about one surface in a column, so little is lost.
    """
    return _columns(*_view(depth, cube), LAYER_WEIGHTS)


def pixel_stride(pinhole: Pinhole, cube: Cube) -> int:
    """Of pixels much finer than voxels, only every so many is read, so that time does not grow with resolution."""
    per_voxel = min(pinhole.fx, pinhole.fy) * cube.size_m / GRID / max(float(cube.centre_m[2]), 0.05)
    return max(int(per_voxel / _LEAST_PIXELS_PER_VOXEL), 1)


def framing(depth: DepthImage, cube: Cube) -> tuple[Floats, Floats, Array, Array, float]:
    """The first voxel with its three steps; the intrinsics, rows and columns of the pixels to read; units a metre.

    Lengths are in truncation distances.
    """
    full, per_metre = depth.pinhole, GRID / (TRUNCATION_VOXELS * cube.size_m)
    intrinsics = np.array([full.fx, full.fy, full.cx, full.cy], np.float32)
    stride = pixel_stride(full, cube)
    lattice = np.empty((4, 3), np.float32)
    edges = _frame_cube(cube.centre_m * per_metre, cube.axes, intrinsics, depth.values.shape, stride, lattice)
    rows, columns = (np.arange(first * stride, last * stride + 1, stride) for first, last in edges)
    return lattice, intrinsics, rows, columns, per_metre


def _view(depth: DepthImage, cube: Cube) -> tuple[Floats, Floats, Floats]:
    lattice, intrinsics, rows, columns, per_metre = framing(depth, cube)
    ranges = depth.sample_m(rows, columns)
    _depths_to_ranges(ranges, intrinsics, per_metre)
    return ranges, intrinsics, lattice


# The next three are the whole formula for one voxel, in float32. The CUDA kernel compiles the same functions.


@kernel
def nearest_pixel(across: Any, inverse_z: Any, focal: Any, centre: Any, last: Any) -> Any:
    """The column or row that a voxel projects to, held within the window."""
    return np.int32(min(max(across * inverse_z * focal + centre + np.float32(0.5), np.float32(0)), last))


@kernel
def pixel_range(z: Any, x_slope: Any, y_slope: Any) -> Any:
    """A reading's distance along its ray. A pixel without one is very far away."""
    length = z * math.sqrt(np.float32(1) + x_slope * x_slope + y_slope * y_slope)
    return length if length > 0 else np.float32(_NO_READING)


@kernel
def truncated_distance(reading: Any, x: Any, y: Any, z: Any) -> Any:
    """Equation 1."""
    return min(max(reading - math.sqrt(x * x + y * y + z * z), np.float32(-1)), np.float32(1))


@inner_kernel
def _bounds(lattice: Floats, intrinsics: Floats, first: _Voxel, last: _Voxel) -> tuple[float, ...]:
    """The least and greatest column, row and range of the corner voxels of a box, given along x, y and z."""
    u0 = v0 = near = np.inf
    u1 = v1 = far = -np.inf
    for corner in range(8):
        i, j = last[0] if corner & 1 else first[0], last[1] if corner & 2 else first[1]
        k = last[2] if corner & 4 else first[2]
        x = lattice[0, 0] + i * lattice[1, 0] + j * lattice[2, 0] + k * lattice[3, 0]
        y = lattice[0, 1] + i * lattice[1, 1] + j * lattice[2, 1] + k * lattice[3, 1]
        z = lattice[0, 2] + i * lattice[1, 2] + j * lattice[2, 2] + k * lattice[3, 2]
        if z < NEAREST:  # at the lens, a box can cover any pixel
            return -_NO_READING, _NO_READING, -_NO_READING, _NO_READING, NEAREST, _NO_READING
        u, v = x / z * intrinsics[0] + intrinsics[2], y / z * intrinsics[1] + intrinsics[3]
        length = np.sqrt(x * x + y * y + z * z)
        u0, u1, v0, v1, near, far = min(u0, u), max(u1, u), min(v0, v), max(v1, v), min(near, length), max(far, length)
    return u0, u1, v0, v1, near, far


@kernel
def _frame_cube(
    centre: Floats, axes: Floats, intrinsics: Floats, shape: tuple[int, ...], stride: int, lattice: Floats
) -> tuple[tuple[int, int], tuple[int, int]]:
    """Fill `lattice`. Returns the first and last row and column that it covers; `intrinsics` become that window's."""
    for i in range(3):
        for step in range(3):
            lattice[1 + step, i] = axes[i, step] / TRUNCATION_VOXELS
        lattice[0, i] = centre[i] - (axes[i, 0] + axes[i, 1] + axes[i, 2]) * (GRID - 1) / (2 * TRUNCATION_VOXELS)
    for i in range(4):
        intrinsics[i] /= stride
    first, last = int(np.intp(0)), int(np.intp(GRID - 1))  # for literals, Numba would compile `_bounds` a second time
    u0, u1, v0, v1, _, _ = _bounds(lattice, intrinsics, (first, first, first), (last, last, last))
    # Where the window meets the picture's edge it has one pixel of border, which holds no reading.
    height, width = (shape[0] - 1) // stride + 1, (shape[1] - 1) // stride + 1
    left, right = int(min(max(np.floor(u0), -1), width)), int(min(max(np.ceil(u1), -1), width))
    top, bottom = int(min(max(np.floor(v0), -1), height)), int(min(max(np.ceil(v1), -1), height))
    intrinsics[2] -= left
    intrinsics[3] -= top
    return (top, bottom), (left, right)


@kernel
def _depths_to_ranges(depths: Floats, intrinsics: Floats, per_metre: float) -> None:
    fx, fy, cx, cy = intrinsics[0], intrinsics[1], intrinsics[2], intrinsics[3]
    for i in range(depths.shape[0]):
        row, y = depths[i], (np.float32(i) - cy) / fy
        for j in range(len(row)):
            x = (np.float32(np.int32(j)) - cx) / fx
            row[j] = pixel_range(row[j] * np.float32(per_metre), x, y)


@inner_kernel
def _tile(lattice: Floats, top: int, left: int, rows: int, columns: int, centres: Floats) -> None:
    """Fill `centres` (3, rows x columns) with a rectangle of the nearest layer's voxel centres."""
    for axis in range(3):
        for row in range(rows):
            start = lattice[0, axis] + np.float32(top + row) * lattice[2, axis]
            for column in range(columns):
                centres[axis, row * columns + column] = start + np.float32(left + column) * lattice[1, axis]


@kernel
def _layer(
    ranges: Floats, intrinsics: Floats, lattice: Floats, centres: Floats, layer: int, pixels: Array, out: Floats
) -> None:
    """The TSDF of a tile in one layer. Gathering has a loop of its own, so that the other two vectorize."""
    fx, fy, cx, cy = intrinsics[0], intrinsics[1], intrinsics[2], intrinsics[3]
    width, last_column, last_row = (
        np.int32(ranges.shape[1]),
        np.float32(ranges.shape[1] - 1),
        np.float32(len(ranges) - 1),
    )
    steps, readings = np.float32(layer), ranges.reshape(-1)
    dx, dy, dz = lattice[3, 0] * steps, lattice[3, 1] * steps, lattice[3, 2] * steps
    for i in range(len(out)):
        inverse_z = np.float32(1) / max(centres[2, i] + dz, np.float32(NEAREST))
        row = nearest_pixel(centres[1, i] + dy, inverse_z, fy, cy, last_row)
        pixels[i] = row * width + nearest_pixel(centres[0, i] + dx, inverse_z, fx, cx, last_column)
    for i in range(len(out)):
        out[i] = readings[pixels[i]]
    for i in range(len(out)):
        out[i] = truncated_distance(out[i], centres[0, i] + dx, centres[1, i] + dy, centres[2, i] + dz)


@kernel
def _volume(ranges: Floats, intrinsics: Floats, lattice: Floats) -> Floats:
    centres, pixels = np.empty((3, GRID * GRID), np.float32), np.empty(GRID * GRID, np.uint32)
    out = np.empty((GRID, GRID * GRID), np.float32)
    _tile(lattice, 0, 0, GRID, GRID, centres)
    for layer in range(GRID):
        _layer(ranges, intrinsics, lattice, centres, layer, pixels, out[layer])
    return out


@inlined_kernel
def _range_bits(ranges: Floats, nearest: np.float32) -> Array:
    """For each block of pixels, a bit for each whole range past `nearest` that one of them has."""
    height, width = ranges.shape
    out = np.empty(((height - 1) // _BLOCK + 1, (width - 1) // _BLOCK + 1), np.uint32)
    strip = np.empty(out.shape[1] * _BLOCK, np.uint32)
    for block in range(len(out)):
        for j in range(len(strip)):
            strip[j] = 0
        for i in range(block * _BLOCK, min((block + 1) * _BLOCK, height)):
            row = ranges[i]
            for j in range(width):
                past = min(max(row[j] - nearest, np.float32(0)), np.float32(_LAST_BIT))
                strip[j] |= 1 << (np.int32(past) & 31)  # the mask lets the shift stay in 32 bits, which vectorize
        for j in range(out.shape[1]):
            found = 0
            for i in range(_BLOCK):
                found |= strip[j * _BLOCK + i]
            out[block, j] = found
    return out


@inner_kernel
def _near_a_reading(
    bits: Array, nearest: float, intrinsics: Floats, lattice: Floats, layer: int, top: int, left: int
) -> bool:
    """False only if no voxel of this brick can lie within the truncation distance of its pixel's reading."""
    opposite = left + _BRICK_COLUMNS - 1, top + _BRICK_ROWS - 1, layer + _BRICK_LAYERS - 1
    u0, u1, v0, v1, near, far = _bounds(lattice, intrinsics, (left, top, layer), opposite)
    near -= _BRICK_RADIUS**2 / near  # a face's middle is nearer than its corners
    first, last = int(min(max(near - 1 - nearest, 0), _LAST_BIT)), int(min(max(far + 1 - nearest, 0), _LAST_BIT))
    found, rows, columns = 0, len(bits) - 1, bits.shape[1] - 1
    start, end = int(min(max(u0 / _BLOCK, 0), columns)), int(min(max((u1 + 1) / _BLOCK, 0), columns))
    for row in range(int(min(max(v0 / _BLOCK, 0), rows)), int(min(max((v1 + 1) / _BLOCK, 0), rows)) + 1):
        for column in range(start, end + 1):
            found |= bits[np.uintp(row), np.uintp(column)]
    return bool(found & ((2 << last) - (1 << first)))


@kernel
def _columns(ranges: Floats, intrinsics: Floats, lattice: Floats, weights: Floats) -> Floats:
    """Most of a cube is far from any reading and adds nothing, so whole bricks of voxels are passed over."""
    squared = 0.0  # of the middle voxel's range
    for i in range(3):
        squared += (lattice[0, i] + (lattice[1, i] + lattice[2, i] + lattice[3, i]) * (GRID / 2)) ** 2
    nearest = math.sqrt(squared) - _LAST_BIT / 2
    bits, cells = _range_bits(ranges, np.float32(nearest)), _BRICK_ROWS * _BRICK_COLUMNS
    centres, pixels, values = np.empty((3, cells), np.float32), np.empty(cells, np.uint32), np.empty(cells, np.float32)
    sums, out = np.empty((COLUMN_SUMS, cells), np.float32), np.empty((COLUMN_SUMS, GRID, GRID), np.float32)
    moment, mass, thickness, front = sums[0], sums[1], sums[2], sums[3]
    first_layer = int(np.intp(0))  # for a literal, Numba would compile `_layer` a second time
    for top in range(0, GRID, _BRICK_ROWS):
        for left in range(0, GRID, _BRICK_COLUMNS):
            _tile(lattice, top, left, _BRICK_ROWS, _BRICK_COLUMNS, centres)
            for i in range(cells):
                moment[i] = mass[i] = thickness[i] = 0
            _layer(ranges, intrinsics, lattice, centres, first_layer, pixels, front)
            for first in range(0, GRID, _BRICK_LAYERS):
                if not _near_a_reading(bits, nearest, intrinsics, lattice, first, top, left):
                    continue
                for layer in range(first, first + _BRICK_LAYERS):
                    _layer(ranges, intrinsics, lattice, centres, layer, pixels, values)
                    moment_weight, mass_weight = weights[layer, 0], weights[layer, 1]
                    for i in range(cells):
                        band = np.float32(1) - abs(values[i])
                        moment[i] += band * moment_weight
                        mass[i] += band * mass_weight
                        thickness[i] += band
            for channel in range(COLUMN_SUMS):
                for row in range(_BRICK_ROWS):
                    for column in range(_BRICK_COLUMNS):
                        out[channel, np.uintp(top + row), np.uintp(left + column)] = sums[
                            channel, row * _BRICK_COLUMNS + column
                        ]
    return out
