"""Real lenses, resampled to a pinhole. Every kind is first turned into a table of rays."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from handvox.errors import BadCameraError
from handvox.frames.camera import Camera
from handvox.frames.pinhole import Pinhole
from handvox.numerics.arrays import Array, Floats, Integers, kernel

_WIDEST_TANGENT = 1.75  # 120 degrees across; a pinhole stretches what lies farther out beyond use
_MOST_PIXELS = 2**21  # of the resampled picture; the voxelizer would thin a finer one anyway
_KEPT_BYTES = 128 * 2**20


@dataclass(frozen=True, eq=False)
class Lens:
    rays: Floats  # (H, W, 2): x and y at z = 1; NaN where a pixel has no ray
    pinhole: Pinhole  # of the resampled picture
    sources: Integers  # (h, w): the flat index of the pixel that each resampled pixel shows, or -1
    z_per_value: Floats  # (h, w)

    def resample(self, values: Array, unit_m: float, limit: float) -> Floats:
        """Stored values to z in metres, through `pinhole`."""
        return _resample(values.ravel(), self.sources, self.z_per_value, unit_m, limit)

    def project(self, points_m: Floats) -> Floats:
        """Points (N, 3) to pixels (N, 2) of the stored picture."""
        return _pixels_of(self.rays, points_m[:, :2] / np.maximum(points_m[:, 2:], 1e-3))

    def straighten(self, pixels: Floats) -> Floats:
        """Pixels (N, 2) of the stored picture to the resampled one's; NaN where there is no ray."""
        columns, rows = np.rint(pixels).clip(0, np.array(self.rays.shape[1::-1]) - 1).astype(int).T
        return self.pinhole.project(np.c_[self.rays[rows, columns], np.ones(len(pixels))])


_kept: dict[Any, Lens] = {}
_keeping, _building = threading.Lock(), threading.Lock()


def lens_of(camera: Camera, width: int, height: int) -> Lens:
    """Building a lens takes tens of milliseconds, so the most recent ones are kept."""
    key = camera.lens_key, width, height
    with _keeping:
        lens = _kept.get(key)
    if lens is None:
        with _building:  # one at a time, since that takes several times a lens's memory
            lens = _kept.get(key) or _build(camera, width, height)
    with _keeping:
        _kept.pop(key, None)
        _kept[key] = lens
        while (
            len(_kept) > 1 and sum(kept.rays.nbytes + 2 * kept.sources.nbytes for kept in _kept.values()) > _KEPT_BYTES
        ):
            del _kept[next(iter(_kept))]
    return lens


def _ray_table(camera: Camera, width: int, height: int) -> Floats:
    if camera.rays is None:
        intrinsics = np.array([camera.fx, camera.fy, camera.cx, camera.cy])
        return _undistorted(intrinsics, np.array((*(camera.distortion or ()), *[0.0] * 14)[:14]), width, height)
    z = camera.rays[..., 2:] if camera.rays.shape[2] == 3 else np.float32(1)
    with np.errstate(all="ignore"):
        rays = camera.rays[..., :2] / np.where(z > 0, z, np.nan)
    rays[~(abs(rays) < 50).all(2)] = np.nan
    return rays.astype(np.float32)


def _build(camera: Camera, width: int, height: int) -> Lens:
    rays, row, column = _ray_table(camera, width, height), height // 2, width // 2
    middle = rays[max(row - 1, 0) : row + 1, max(column - 1, 0) : column + 1]
    steps = float(middle[0, -1, 0] - middle[0, 0, 0]), float(middle[-1, 0, 1] - middle[0, 0, 1])
    low = np.fmin.reduce(rays.reshape(-1, 2)).clip(-_WIDEST_TANGENT, _WIDEST_TANGENT).astype(float)
    high = np.fmax.reduce(rays.reshape(-1, 2)).clip(-_WIDEST_TANGENT, _WIDEST_TANGENT).astype(float)
    if not (steps[0] > 0 and steps[1] > 0 and (high > low).all()):
        raise BadCameraError("the lens's rays must point forward, with x growing to the right and y growing downward")
    focal = 1 / np.array(steps)
    focal *= min(1, np.sqrt(min(3 * width * height, _MOST_PIXELS) / ((high - low) * focal + 1).prod()))
    size = np.minimum(np.rint((high - low) * focal).astype(int) + 1, 3 * max(width, height))
    pinhole = Pinhole(*focal.tolist(), *(-low * focal).tolist())
    xs, ys = (low[axis] + np.arange(size[axis]) / focal[axis] for axis in (0, 1))
    sources = _sources(rays, xs, ys)
    z_per_value = np.ones(sources.shape, np.float32)
    if camera.is_range:
        z_per_value /= np.sqrt(1 + np.square(rays.reshape(-1, 2)[sources]).sum(-1))
    return Lens(rays, pinhole, sources, z_per_value)


@kernel
def _undistorted(intrinsics: Floats, coefficients: Floats, width: int, height: int) -> Floats:
    """Inverts OpenCV's model, thin prism and tilt included, at each pixel, starting from its neighbour's answer."""
    k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4, tilt_x, tilt_y = coefficients
    cos_x, sin_x, cos_y, sin_y = np.cos(tilt_x), np.sin(tilt_x), np.cos(tilt_y), np.sin(tilt_y)
    rays = np.full((height, width, 2), np.nan, np.float32)
    for row in range(height):
        x = y = np.nan
        for column in range(width):
            seen_x, seen_y = (column - intrinsics[2]) / intrinsics[0], (row - intrinsics[3]) / intrinsics[1]
            flat_x = seen_x / cos_x
            flat_y = (seen_y + sin_x * sin_y * flat_x) / cos_y
            depth = (1 - sin_y * flat_x + cos_y * sin_x * flat_y) / (cos_x * cos_y)
            seen_x, seen_y = flat_x / depth, flat_y / depth
            if np.isnan(x):
                x, y = seen_x, seen_y
            for _ in range(40):
                r2 = x * x + y * y
                gain = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
                miss_x = seen_x - x * gain - 2 * p1 * x * y - p2 * (r2 + 2 * x * x) - r2 * (s1 + r2 * s2)
                miss_y = seen_y - y * gain - 2 * p2 * x * y - p1 * (r2 + 2 * y * y) - r2 * (s3 + r2 * s4)
                x, y = x + miss_x / gain, y + miss_y / gain
                if gain > 0 and (abs(miss_x) + abs(miss_y)) * intrinsics[0] < 0.02:
                    rays[row, column, 0], rays[row, column, 1] = x, y
                    break
            else:
                x = np.nan
    return rays


@kernel
def _find(rays: Floats, x: float, y: float, column: float, row: float) -> tuple[float, float]:
    """The pixel whose ray is (x, y), by Newton's steps over the table from a guess. It may lie outside the table."""
    good_i, good_j = len(rays) // 2, rays.shape[1] // 2
    for _ in range(24):
        i, j = int(min(max(row, 0), len(rays) - 2)), int(min(max(column, 0), rays.shape[1] - 2))
        xj, yj = rays[i, j + 1, 0] - rays[i, j, 0], rays[i, j + 1, 1] - rays[i, j, 1]
        xi, yi = rays[i + 1, j, 0] - rays[i, j, 0], rays[i + 1, j, 1] - rays[i, j, 1]
        area = xj * yi - xi * yj
        if not area > 0:  # no rays here: back off
            column, row = (j + good_j) / 2, (i + good_i) / 2
            continue
        dx, dy, good_i, good_j = x - rays[i, j, 0], y - rays[i, j, 1], i, j
        column, row = j + (dx * yi - dy * xi) / area, i + (dy * xj - dx * yj) / area
        if max(abs(min(max(row, 0), len(rays) - 2) - i), abs(min(max(column, 0), rays.shape[1] - 2) - j)) < 1.5:
            return column, row
    return -1.0, -1.0


@kernel
def _pixels_of(rays: Floats, directions: Floats) -> Floats:
    pixels = np.empty((len(directions), 2))
    for i, direction in enumerate(directions):
        pixels[i, 0], pixels[i, 1] = _find(rays, direction[0], direction[1], rays.shape[1] / 2, len(rays) / 2)
    return pixels


@kernel
def _sources(rays: Floats, xs: Floats, ys: Floats) -> Integers:
    height, width = rays.shape[:2]
    sources = np.full((len(ys), len(xs)), -1, np.int32)
    for i, y in enumerate(ys):
        column = row = -1.0
        for j, x in enumerate(xs):
            lost = column == -1 and row == -1
            column, row = _find(rays, x, y, width / 2 if lost else column, height / 2 if lost else row)
            inside = -0.5 < column < width - 0.5 and -0.5 < row < height - 0.5
            if inside and not np.isnan(rays[int(row + 0.5), int(column + 0.5), 0]):
                sources[i, j] = int(row + 0.5) * width + int(column + 0.5)
    return sources


@kernel
def _resample(values: Array, sources: Integers, z_per_value: Floats, unit_m: float, limit: float) -> Floats:
    out = np.zeros(sources.shape, np.float32)
    for i in range(sources.shape[0]):
        for j in range(sources.shape[1]):
            if sources[i, j] >= 0 and 0 < values[sources[i, j]] < limit:
                out[i, j] = values[sources[i, j]] * unit_m * z_per_value[i, j]
    return out
