"""The projective truncated signed distance function (HandVoxNet++, section 4.1)."""

from itertools import product

import numpy as np

from handvox.arrays import Array, Floats, kernel
from handvox.frames.pinhole import DepthImage
from handvox.voxels.cube import Cube

GRID = 88
TRUNCATION_VOXELS = 3.0
COLUMN_SUMS = 4

_CELLS = GRID * GRID
_CORNERS = np.array(list(product((-1.0, 1.0), repeat=3)))
_NEAREST, _NO_READING = 1.0, 1e6
_LAYER_Z = (np.arange(GRID) + 0.5) * (2 / GRID) - 1
# Of two surfaces in one column, the nearer counts e times more for each tenth of a half cube.
FRONT_WEIGHTS = np.exp(10 * (1 - _LAYER_Z))
_LAYER_WEIGHTS = np.stack([FRONT_WEIGHTS * _LAYER_Z, FRONT_WEIGHTS], axis=1).astype(np.float32)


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
    return _columns(*_view(depth, cube), _LAYER_WEIGHTS).reshape(COLUMN_SUMS, GRID, GRID)


def _view(depth: DepthImage, cube: Cube) -> tuple[Floats, Floats, Floats]:
    """The ranges of the pixels that the cube covers, their intrinsics, and the first voxel with its three steps.

    Lengths are in truncation distances.
    """
    height, width = depth.values.shape
    corners = depth.pinhole.project(cube.to_camera(_CORNERS))
    # One pixel of border, which holds no reading where the window meets the picture's edge.
    (left, top), (right, bottom) = np.floor(corners.min(0)).tolist(), np.ceil(corners.max(0)).tolist()
    left, right = (int(min(max(column, -1), width)) for column in (left, right))
    top, bottom = (int(min(max(row, -1), height)) for row in (top, bottom))
    ranges = depth.sample_m(np.arange(top, bottom + 1), np.arange(left, right + 1))
    pinhole = depth.pinhole.window(left, top)
    intrinsics = np.array([pinhole.fx, pinhole.fy, pinhole.cx, pinhole.cy], np.float32)

    per_metre = GRID / (TRUNCATION_VOXELS * cube.size_m)
    _depths_to_ranges(ranges, intrinsics, np.float32(per_metre))
    steps = cube.axes.T / TRUNCATION_VOXELS
    first = cube.centre_m * per_metre - steps.sum(0) * (GRID - 1) / 2
    return ranges, intrinsics, np.array([first, *steps], np.float32)


@kernel
def _depths_to_ranges(depths: Floats, intrinsics: Floats, scale: np.float32) -> None:
    fx, fy, cx, cy = intrinsics[0], intrinsics[1], intrinsics[2], intrinsics[3]
    for i in range(depths.shape[0]):
        row, y = depths[i], (np.float32(i) - cy) / fy
        for j in range(len(row)):
            x = (np.float32(np.int32(j)) - cx) / fx
            length = row[j] * scale * np.sqrt(np.float32(1) + x * x + y * y)
            row[j] = length if length > 0 else np.float32(_NO_READING)


@kernel
def _first_layer(lattice: Floats) -> Floats:
    centres = np.empty((3, _CELLS), np.float32)
    for axis in range(3):
        for row in range(GRID):
            start = lattice[0, axis] + np.float32(row) * lattice[2, axis]
            for column in range(GRID):
                centres[axis, row * GRID + column] = start + np.float32(column) * lattice[1, axis]
    return centres


@kernel
def _layer(ranges: Floats, intrinsics: Floats, centres: Floats, shift: Floats, pixels: Array, out: Floats) -> None:
    """Projecting and gathering are two loops, because one loop would not vectorize."""
    fx, fy, cx, cy = intrinsics[0], intrinsics[1], intrinsics[2] + np.float32(0.5), intrinsics[3] + np.float32(0.5)
    width, last_column, last_row = np.int32(ranges.shape[1]), np.float32(ranges.shape[1] - 1), np.float32(len(ranges) - 1)
    zero, one = np.float32(0), np.float32(1)
    xs, ys, zs, dx, dy, dz, readings = centres[0], centres[1], centres[2], shift[0], shift[1], shift[2], ranges.ravel()
    for i in range(_CELLS):
        inverse_z = one / max(zs[i] + dz, np.float32(_NEAREST))
        u = min(max((xs[i] + dx) * inverse_z * fx + cx, zero), last_column)
        v = min(max((ys[i] + dy) * inverse_z * fy + cy, zero), last_row)
        pixels[i] = np.int32(v) * width + np.int32(u)
    for i in range(_CELLS):
        out[i] = readings[pixels[i]]
    for i in range(_CELLS):
        x, y, z = xs[i] + dx, ys[i] + dy, zs[i] + dz
        out[i] = min(max(out[i] - np.sqrt(x * x + y * y + z * z), -one), one)


@kernel
def _volume(ranges: Floats, intrinsics: Floats, lattice: Floats) -> Floats:
    centres, pixels, out = _first_layer(lattice), np.empty(_CELLS, np.uint32), np.empty((GRID, _CELLS), np.float32)
    for layer in range(GRID):
        _layer(ranges, intrinsics, centres, lattice[3] * np.float32(layer), pixels, out[layer])
    return out


@kernel
def _columns(ranges: Floats, intrinsics: Floats, lattice: Floats, weights: Floats) -> Floats:
    centres, pixels, values = _first_layer(lattice), np.empty(_CELLS, np.uint32), np.empty(_CELLS, np.float32)
    out = np.zeros((COLUMN_SUMS, _CELLS), np.float32)
    moment, mass, thickness = out[0], out[1], out[2]
    for layer in range(GRID):
        _layer(ranges, intrinsics, centres, lattice[3] * np.float32(layer), pixels, values)
        if layer == 0:
            out[3] = values
        moment_weight, mass_weight = weights[layer, 0], weights[layer, 1]
        for i in range(_CELLS):
            band = np.float32(1) - abs(values[i])
            moment[i] += band * moment_weight
            mass[i] += band * mass_weight
            thickness[i] += band
    return out
