"""Forward kinematics, and the Gauss-Newton steps that invert it."""

from typing import NamedTuple

import numpy as np

from handvox.arrays import Floats, Integers, kernel

# A fit's parameters are the palm's turn (3) and shift (3), the log of the size, the shape components, and then
# the angles and log lengths to which the skeleton gives a column.
SIZE, FIRST_SHAPE = 6, 7


class Skeleton(NamedTuple):
    points: Floats
    shape_points: Floats
    bone_axes: Floats
    neutral_axes: Floats
    point_bones: Integers
    joint_points: Integers
    angle_columns: Integers  # (B, 3); -1 where an angle is fixed
    length_columns: Integers  # (B,)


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


@kernel
def _solve(matrix: Floats, vector: Floats) -> None:
    """Replace `vector` by the solution of a positive definite system. Numba's own solver would need SciPy."""
    size = len(vector)
    for i in range(size):
        pivot = matrix[i]
        for j in range(i + 1, size):
            row, factor = matrix[j], pivot[j] / pivot[i]
            if factor != 0:
                vector[j] -= factor * vector[i]
                for k in range(size):
                    row[k] -= factor * pivot[k]
    for i in range(size - 1, -1, -1):
        for k in range(i + 1, size):
            vector[i] -= matrix[i, k] * vector[k]
        vector[i] /= matrix[i, i]


@kernel
def _add_swing(out: Floats, column: int, hinge: Floats, x: float, y: float, z: float) -> None:
    out[0, column] += hinge[1] * z - hinge[2] * y
    out[1, column] += hinge[2] * x - hinge[0] * z
    out[2, column] += hinge[0] * y - hinge[1] * x


@kernel
def _point_jacobians(points: Floats, transforms: Floats, hinges: Floats, skeleton: Skeleton, columns: int) -> Floats:
    """How each point moves with each parameter: (P, 3, columns), in the palm's axes."""
    point_bones, shape_points = skeleton.point_bones, skeleton.shape_points
    angle_columns, length_columns = skeleton.angle_columns, skeleton.length_columns
    out = np.zeros((len(points), 3, columns))
    for i in range(3):
        out[0, i, 3 + i] = 1
    for point in range(1, len(points)):
        head, own = point_bones[point], out[point]
        for i in range(3):
            for column in range(columns):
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
    return out


@kernel
def _gauss_newton_step(jacobians: Floats, misses: Floats, weights: Floats, pulls: Floats, stiffness: Floats) -> Floats:
    """The step that best closes `misses` (R,), by `jacobians` (R, columns), while springs pull each parameter."""
    columns = len(pulls)
    matrix, step = np.zeros((columns, columns)), pulls * stiffness
    for i in range(columns):
        matrix[i, i] = stiffness[i]
    for residual in range(len(misses)):
        slopes = jacobians[residual]
        for i in range(columns):
            scaled, row = slopes[i] * weights[residual], matrix[i]
            if scaled != 0:
                step[i] += scaled * misses[residual]
                for j in range(columns):
                    row[j] += scaled * slopes[j]
    _solve(matrix, step)
    return step


@kernel
def _unpack(parameters: Floats, skeleton: Skeleton) -> tuple[Floats, Floats, Floats]:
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


@kernel
def fit_joints(
    skeleton: Skeleton, joints: Floats, errors: Floats, palm_axes: Floats, start: Floats, bounds: Floats, steps: int
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """The angles, palm axes, wrist, scales and parameters that put the skeleton's joints on `joints` (J, 3).

    `errors` (J,) are the joints' standard deviations. The rows of `bounds` (3, columns) are each parameter's
    lowest value, its highest, and its standard deviation around `start`.
    """
    columns, axes, wrist = len(start), palm_axes.copy(), joints[0].copy()
    step: Floats = np.zeros(columns)
    parameters, pulls, stiffness = start.copy(), np.empty(columns), np.empty(columns)
    slopes, misses, weights = np.empty((joints.size, columns)), np.empty(joints.size), np.empty(joints.size)
    while True:
        for column in range(SIZE, columns):
            parameters[column] = min(max(parameters[column] + step[column], bounds[0, column]), bounds[1, column])
        angles, scales, rest = _unpack(parameters, skeleton)
        if steps == 0:
            return angles, axes, wrist, scales, parameters
        points, _, transforms, hinges = pose_bones(
            rest, skeleton.point_bones, skeleton.bone_axes, skeleton.neutral_axes, angles, scales
        )
        jacobians = _point_jacobians(points, transforms, hinges, skeleton, columns)
        for joint, point in enumerate(skeleton.joint_points):
            for i in range(3):
                row = 3 * joint + i
                misses[row], weights[row] = -points[point, i], errors[joint] ** -2
                for j in range(3):
                    misses[row] += (joints[joint, j] - wrist[j]) * axes[j, i]
                for column in range(columns):
                    slopes[row, column] = jacobians[point, i, column]
        for column in range(columns):
            pulls[column], stiffness[column] = start[column] - parameters[column], bounds[2, column] ** -2
        step, steps = _gauss_newton_step(slopes, misses, weights, pulls, stiffness), steps - 1
        for i in range(3):
            wrist[i] += axes[i, 0] * step[3] + axes[i, 1] * step[4] + axes[i, 2] * step[5]
        for i in range(3):
            _turn(axes, (i + 1) % 3, (i + 2) % 3, step[i])
