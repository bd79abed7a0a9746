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
def point_jacobians(
    points: Floats,
    point_bones: Integers,
    transforms: Floats,
    hinges: Floats,
    shape_points: Floats,
    angle_columns: Integers,
    length_columns: Integers,
    columns: int,
) -> Floats:
    """How each point moves with each parameter: (P, 3, columns), in the palm's axes.

    The columns are the palm's turn (3) and shift (3), the log of the size, the shape components, and then the
    angles and log lengths to which `angle_columns` (B, 3) and `length_columns` (B,) give a column.
    """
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
            own[i, 6] = points[point, i]
            if length_columns[head] >= 0:
                own[i, length_columns[head]] += points[point, i] - points[head, i]
            for component in range(len(shape_points)):
                for j in range(3):
                    change = shape_points[component, point, j] - shape_points[component, head, j]
                    own[i, 7 + component] += transforms[head, i, j] * change
        bone = head
        while bone > 0:
            for angle in range(3):
                if angle_columns[bone, angle] >= 0:
                    _add_swing(own, angle_columns[bone, angle], hinges[bone, angle], x, y, z)
            bone = point_bones[bone]
    return out


@kernel
def gauss_newton_step(jacobians: Floats, misses: Floats, weights: Floats, pulls: Floats, stiffness: Floats) -> Floats:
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
def turned(axes: Floats, turn: Floats) -> Floats:
    """`axes` after a small turn about each of its own three columns."""
    out = axes.copy()
    for i in range(3):
        _turn(out, (i + 1) % 3, (i + 2) % 3, turn[i])
    return out
