"""The square of a picture that the network looks at, as a cube in picture space."""

import numpy as np

from handvox.arrays import Array, Floats, axes_from, centre_of, kernel
from handvox.pipeline.method import Method
from handvox.voxels.cube import DOWN, Cube

_MOST_TAPS = 4  # across one of the crop's pixels, so that time does not grow with the picture
_PIXELS_A_TAP = 2.2  # a bilinear sample already spans two
_FORWARD = np.array([0.0, 0.0, 1.0])


def square(centre: Floats, size: float, down: Floats = DOWN, mirrored: bool = False) -> Cube:
    return Cube(centre, axes_from(down * (1, 1, 0), _FORWARD) * (-1 if mirrored else 1, 1, 1), size)


def around_box(corners: Floats) -> Cube:
    """The least square that holds these corner pixels (2, 2)."""
    return square(np.append(corners.mean(0), 0), float(np.ptp(corners, axis=0).max()) + 1)


def around_hand(method: Method, joints: Floats, is_right: bool) -> Cube:
    """The square in which this hand is centred, of a standard size, and a right hand; if `turned`, also upright."""
    size = method.aligned_m * max(method.layout.size(joints), 1)
    return square(centre_of(joints), size, method.layout.down(joints) if method.turned else DOWN, not is_right)


def cropped(pixels: Array, cube: Cube, side: int) -> Floats:
    """(channels, side, side) float32 from 0 to 1, of bytes (H, W, channels). Outside the picture it is black."""
    steps = np.ascontiguousarray(cube.axes[:2, :2].T * (cube.size_m / side))
    taps = min(int(cube.size_m / side / _PIXELS_A_TAP) + 1, _MOST_TAPS)
    readable = np.ascontiguousarray(pixels).view()
    readable.flags.writeable = False  # to Numba, writable arrays are another type, with a kernel of their own
    return _resampled(readable, cube.centre_m[:2] - steps.sum(0) * (side / 2), steps / taps, side, taps)


@kernel
def _resampled(pixels: Array, corner: Floats, steps: Floats, side: int, taps: int) -> Floats:
    """The mean of taps x taps bilinear samples in each pixel."""
    height, width, channels = pixels.shape
    out, scale = np.zeros((channels, side, side), np.float32), np.float32(1 / (255 * taps * taps))
    for i in range(side * taps):
        row = i // taps
        for column in range(side):
            for j in range(column * taps, (column + 1) * taps):
                x = corner[0] + (j + 0.5) * steps[0, 0] + (i + 0.5) * steps[1, 0]
                y = corner[1] + (j + 0.5) * steps[0, 1] + (i + 0.5) * steps[1, 1]
                if -0.5 <= x < width - 0.5 and -0.5 <= y < height - 0.5:
                    left, top = np.uint32(max(x, 0)), np.uint32(max(y, 0))
                    right, bottom = np.uint32(min(x + 1, width - 1)), np.uint32(min(y + 1, height - 1))
                    across, along = np.float32(max(x - left, 0)), np.float32(max(y - top, 0))
                    for c in range(channels):
                        a, b = np.float32(pixels[top, left, c]), np.float32(pixels[bottom, left, c])
                        a += across * (np.float32(pixels[top, right, c]) - a)
                        b += across * (np.float32(pixels[bottom, right, c]) - b)
                        out[c, row, column] += (a + along * (b - a)) * scale
    return out
