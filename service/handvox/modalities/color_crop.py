"""The square of a picture that the network looks at, as a cube whose lengths are pixels."""

import numpy as np

from handvox.numerics.arrays import Array, Floats, kernel, read_only
from handvox.voxels.cube import DOWN, FORWARD, Cube, cube_axes

_TAPS = 3  # across one of the crop's pixels, so that time does not grow with the picture
_LEAST_AVERAGED = 2.6  # of the picture's pixels in one of the crop's; a bilinear sample already spans two


def square(centre: Floats, size: float, down: Floats = DOWN, mirrored: bool = False) -> Cube:
    return Cube(centre, cube_axes(FORWARD, np.array(down, float), bool(mirrored)), size)


def cropped(pixels: Array, cube: Cube, side: int, rows: int = 0) -> Floats:
    """(channels, side, side) float32 from 0 to 1, of bytes (H, W, channels). Outside the picture it is black.

    Given `rows`, only so many of them, from the middle.
    """
    rows = rows or side
    steps = np.ascontiguousarray(cube.axes[:2, :2].T * (cube.size_m / side))
    readable, corner = read_only(pixels), cube.centre_m[:2] - (steps[0] * side + steps[1] * rows) / 2
    if cube.size_m / side < _LEAST_AVERAGED:
        return _interpolated(readable, corner, steps, side, rows)
    return _averaged(readable, corner, steps / _TAPS, side, rows, _TAPS)


@kernel
def _interpolated(pixels: Array, corner: Floats, steps: Floats, side: int, rows: int) -> Floats:
    """A bilinear sample at each pixel."""
    (height, width, channels), values = pixels.shape, pixels.reshape(-1)
    out, starts = np.empty((channels, rows, side), np.float32), np.empty(side, np.uint32)
    across, along, shares = np.empty(side, np.float32), np.empty(side, np.float32), np.empty(side, np.float32)
    to_right, to_below = channels * (width > 1), width * channels * (height > 1)
    for i in range(rows):
        first_x = corner[0] + 0.5 * steps[0, 0] + (i + 0.5) * steps[1, 0]
        first_y = corner[1] + 0.5 * steps[0, 1] + (i + 0.5) * steps[1, 1]
        step_x, step_y = steps[0, 0], steps[0, 1]
        for j in range(side):  # placing has a loop of its own, so that it vectorizes
            x, y = first_x + j * step_x, first_y + j * step_y
            inside = (x >= -0.5) & (x < width - 0.5) & (y >= -0.5) & (y < height - 0.5)
            x, y = (min(max(x, 0), width - 1), min(max(y, 0), height - 1)) if inside else (0.0, 0.0)
            left, top = np.int32(min(x, max(width - 2, 0))), np.int32(min(y, max(height - 2, 0)))
            starts[j], across[j], along[j], shares[j] = (top * width + left) * channels, x - left, y - top, inside / 255
        for c in range(channels):
            line, own, right = out[c, i], values[c:], values[c + to_right :]
            below, below_right = own[to_below:], right[to_below:]
            for j in range(side):
                a, b = np.float32(own[starts[j]]), np.float32(below[starts[j]])
                a += across[j] * (np.float32(right[starts[j]]) - a)
                b += across[j] * (np.float32(below_right[starts[j]]) - b)
                line[j] = (a + along[j] * (b - a)) * shares[j]
    return out


@kernel
def _averaged(pixels: Array, corner: Floats, steps: Floats, side: int, rows: int, taps: int) -> Floats:
    """The mean of the nearest pixels to taps x taps places in each pixel."""
    (height, width, channels), values = pixels.shape, pixels.reshape(-1)
    out, starts = np.zeros((channels, rows, side), np.float32), np.empty(side, np.uint32)
    shares = np.empty(side, np.float32)
    for i in range(rows * taps):
        for tap in range(taps):
            first_x = corner[0] + (tap + 0.5) * steps[0, 0] + (i + 0.5) * steps[1, 0] + 0.5
            first_y = corner[1] + (tap + 0.5) * steps[0, 1] + (i + 0.5) * steps[1, 1] + 0.5
            step_x, step_y = taps * steps[0, 0], taps * steps[0, 1]
            for j in range(side):
                x, y = first_x + j * step_x, first_y + j * step_y
                inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
                starts[j] = (np.int32(y) * width + np.int32(x)) * channels if inside else 0
                shares[j] = inside / (255 * taps * taps)
            for c in range(channels):
                line, own = out[c, i // taps], values[c:]
                for j in range(side):
                    line[j] += own[starts[j]] * shares[j]
    return out
