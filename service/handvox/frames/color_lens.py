"""Projects points through a colour camera's pose and lens."""

from functools import lru_cache

import numpy as np

from handvox.frames.camera import ColorCamera
from handvox.numerics.arrays import Floats, kernel


def project(camera: ColorCamera, points_m: Floats) -> Floats:
    """Points (..., 3) in the depth camera's space to pixels (..., 2)."""
    points_m = np.array(points_m, float, order="C")
    intrinsics = camera.fx, camera.fy, camera.cx, camera.cy
    pixels = _projected(points_m.reshape(-1, 3), camera.depth_to_color, intrinsics, *_lens(camera.distortion))
    return pixels.reshape(*points_m.shape[:-1], 2)


@lru_cache(maxsize=16)
def _lens(distortion: tuple[float, ...] | None) -> tuple[Floats, float]:
    """All 14 coefficients, and the radius at z = 1 past which they would fold points back into the picture."""
    coefficients = np.array((*(distortion or ()), *[0.0] * 14)[:14])
    k1, k2, _, _, k3, k4, k5, k6 = coefficients[:8]
    radii = np.linspace(0, 4, 401)
    with np.errstate(all="ignore"):
        curve = radii * np.polyval([k3, k2, k1, 1], radii**2) / np.polyval([k6, k5, k4, 1], radii**2)
        rising = np.logical_and.accumulate(np.diff(curve) > 0)
    return coefficients, float(radii[max(rising.sum(), 1)])


@kernel
def _projected(
    points_m: Floats, pose: Floats, intrinsics: tuple[float, float, float, float], coefficients: Floats, reach: float
) -> Floats:
    """OpenCV's model, thin prism and tilt included. Past `reach` it goes on in a straight line."""
    k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4, tilt_x, tilt_y = coefficients
    cos_x, sin_x, cos_y, sin_y = np.cos(tilt_x), np.sin(tilt_x), np.cos(tilt_y), np.sin(tilt_y)
    pixels = np.empty((len(points_m), 2))
    for row in range(len(points_m)):
        a, b, c = points_m[row, 0], points_m[row, 1], points_m[row, 2]
        z = max(pose[2, 0] * a + pose[2, 1] * b + pose[2, 2] * c + pose[2, 3], 1e-3)
        x = (pose[0, 0] * a + pose[0, 1] * b + pose[0, 2] * c + pose[0, 3]) / z
        y = (pose[1, 0] * a + pose[1, 1] * b + pose[1, 2] * c + pose[1, 3]) / z
        beyond = max(np.sqrt(x * x + y * y) / reach, 1.0)
        x, y = x / beyond, y / beyond
        r2 = x * x + y * y
        gain = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        bent_x = x * gain + 2 * p1 * x * y + p2 * (r2 + 2 * x * x) + r2 * (s1 + r2 * s2)
        bent_y = y * gain + 2 * p2 * x * y + p1 * (r2 + 2 * y * y) + r2 * (s3 + r2 * s4)
        scale = beyond / (sin_y * bent_x - cos_y * sin_x * bent_y + cos_x * cos_y)
        pixels[row, 0] = cos_x * bent_x * scale * intrinsics[0] + intrinsics[2]
        pixels[row, 1] = (cos_y * bent_y - sin_x * sin_y * bent_x) * scale * intrinsics[1] + intrinsics[3]
    return pixels
