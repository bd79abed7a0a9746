"""Forward kinematics, and the Gauss-Newton steps that invert it."""

import numpy as np

from handvox.arrays import Floats, Integers, kernel


@kernel
def _multiply(a: Floats, b: Floats, out: Floats) -> None:
    for i in range(3):
        for j in range(3):
            out[i, j] = a[i, 0] * b[0, j] + a[i, 1] * b[1, j] + a[i, 2] * b[2, j]


@kernel
def _turn(axes: Floats, first: int, second: int, angle: float) -> None:
    """Turn `axes` in place so that its column `first` moves towards its column `second`."""
    cos, sin = np.cos(angle), np.sin(angle)
    for i in range(3):
        a, b = axes[i, first], axes[i, second]
        axes[i, first], axes[i, second] = cos * a + sin * b, cos * b - sin * a


@kernel
def pose_bones(
    rest: Floats, point_bones: Integers, bone_axes: Floats, neutral_axes: Floats, angles: Floats, scales: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Pose a skeleton in the palm's axes. `scales` (B, 3) stretch each bone along its own axes.

    Returns the points (P, 3), each bone's axes (B, 3, 3), its skinning transform (B, 3, 4), and the direction
    about which each of its angles turns (B, 3, 3).
    """
    bones = len(angles)
    points, axes = np.zeros((len(rest), 3)), np.empty((bones, 3, 3))
    transforms, hinges = np.zeros((bones, 3, 4)), np.empty((bones, 3, 3))
    axes[0] = np.eye(3)
    for point in range(len(rest)):
        parent = point_bones[point]
        if parent >= 0:
            for i in range(3):
                row = transforms[parent, i]
                points[point, i] = row[0] * rest[point, 0] + row[1] * rest[point, 1] + row[2] * rest[point, 2] + row[3]
        if point >= bones:
            continue
        own = axes[point]
        if parent >= 0:
            _multiply(axes[parent], neutral_axes[point], own)
        for angle, (hinge, first, second) in enumerate(((2, 0, 1), (0, 1, 2), (1, 2, 0))):
            for i in range(3):
                hinges[point, angle, i] = own[i, hinge]
            _turn(own, first, second, angles[point, angle])
        for i in range(3):
            transforms[point, i, 3] = points[point, i]
            for j in range(3):
                for k in range(3):
                    transforms[point, i, j] += own[i, k] * scales[point, k] * bone_axes[point, j, k]
                transforms[point, i, 3] -= transforms[point, i, j] * rest[point, j]
    return points, axes, transforms, hinges
