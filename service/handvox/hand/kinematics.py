"""Forward kinematics, and how its points move with a fit's parameters."""

from typing import NamedTuple

import numpy as np

from handvox.numerics.arrays import Floats, Integers, inlined_kernel, inner_kernel, kernel

# A fit's parameters are the palm's turn (3) and shift (3), the log of the size, the shape components, and then
# the angles and log lengths to which the skeleton gives a column.
SIZE, FIRST_SHAPE = 6, 7
COLUMNS = 72  # of a row of slopes: the parameters, padded to a constant that fills whole vector registers


class Skeleton(NamedTuple):
    points: Floats
    shape_points: Floats
    bone_axes: Floats
    neutral_axes: Floats
    point_bones: Integers
    angle_columns: Integers  # (B, 3); -1 where an angle is fixed
    length_columns: Integers  # (B,)


@inner_kernel
def _multiply(a: Floats, b: Floats, out: Floats) -> None:
    for i in range(3):
        for j in range(3):
            out[i, j] = a[i, 0] * b[0, j] + a[i, 1] * b[1, j] + a[i, 2] * b[2, j]


@inner_kernel
def turn(axes: Floats, first: int, second: int, angle: float) -> None:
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
    points, axes = np.zeros((len(rest), 3)), np.zeros((bones, 3, 3))
    transforms, hinges = np.zeros((bones, 3, 4)), np.empty((bones, 3, 3))
    axes[0, 0, 0] = axes[0, 1, 1] = axes[0, 2, 2] = 1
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
            turn(own, first, second, angles[point, angle])
        for i in range(3):
            transforms[point, i, 3] = points[point, i]
            for j in range(3):
                for k in range(3):
                    transforms[point, i, j] += own[i, k] * scales[point, k] * bone_axes[point, j, k]
                transforms[point, i, 3] -= transforms[point, i, j] * rest[point, j]
    return points, axes, transforms, hinges


@inner_kernel
def _add_swing(out: Floats, column: int, hinge: Floats, x: float, y: float, z: float) -> None:
    out[0, column] += hinge[1] * z - hinge[2] * y
    out[1, column] += hinge[2] * x - hinge[0] * z
    out[2, column] += hinge[0] * y - hinge[1] * x


@inlined_kernel
def point_jacobians(points: Floats, transforms: Floats, hinges: Floats, skeleton: Skeleton) -> Floats:
    """How each point moves with each parameter: (P, 3, COLUMNS), in the palm's axes."""
    out = np.zeros((len(points), 3, COLUMNS), np.float32)
    _fill_jacobians(out, points, transforms, hinges, skeleton)
    return out


@inner_kernel
def _fill_jacobians(out: Floats, points: Floats, transforms: Floats, hinges: Floats, skeleton: Skeleton) -> None:
    point_bones, shape_points = skeleton.point_bones, skeleton.shape_points
    angle_columns, length_columns = skeleton.angle_columns, skeleton.length_columns
    for i in range(3):
        out[0, i, 3 + i] = 1
    for point in range(1, len(points)):
        head, own = point_bones[point], out[point]
        for i in range(3):
            for column in range(COLUMNS):
                own[i, column] = out[head, i, column]
        x, y, z = (
            points[point, 0] - points[head, 0],
            points[point, 1] - points[head, 1],
            points[point, 2] - points[head, 2],
        )
        for i in range(3):
            _add_swing(own, i, hinges[0, (i + 1) % 3], x, y, z)
            own[i, SIZE] = points[point, i]
            if length_columns[head] >= 0:
                own[i, length_columns[head]] += points[point, i] - points[head, i]
            for component in range(len(shape_points)):
                for j in range(3):
                    change = shape_points[component, point, j] - shape_points[component, head, j]
                    own[i, FIRST_SHAPE + component] += transforms[head, i, j] * change
        bone = head
        while bone > 0:
            for angle in range(3):
                if angle_columns[bone, angle] >= 0:
                    _add_swing(own, angle_columns[bone, angle], hinges[bone, angle], x, y, z)
            bone = point_bones[bone]


@inlined_kernel
def unpack(parameters: Floats, skeleton: Skeleton) -> tuple[Floats, Floats, Floats]:
    """The angles, scales and shaped rest points that the parameters stand for."""
    rest, bones = skeleton.points.copy(), len(skeleton.length_columns)
    angles, scales = np.zeros((bones, 3)), np.full((bones, 3), np.exp(parameters[SIZE]))
    for bone in range(bones):
        for angle in range(3):
            if skeleton.angle_columns[bone, angle] >= 0:
                angles[bone, angle] = parameters[skeleton.angle_columns[bone, angle]]
        if skeleton.length_columns[bone] >= 0:
            scales[bone, 1] *= np.exp(parameters[skeleton.length_columns[bone]])
    for component in range(len(skeleton.shape_points)):
        for point in range(len(rest)):
            for i in range(3):
                rest[point, i] += parameters[FIRST_SHAPE + component] * skeleton.shape_points[component, point, i]
    return angles, scales, rest
