"""Gauss-Newton steps that put the hand model on estimated joints, and then its skin on the readings."""

import numpy as np

from handvox.arrays import Floats, kernel
from handvox.hand.collisions import MOST_COLLISIONS, collision_rows
from handvox.hand.kinematics import SIZE, Skeleton, point_jacobians, pose_bones, turn, unpack
from handvox.hand.probes import Probes, probe_rows

_SPARE_STEPS, _OVERLAP_M = 4, 0.002  # for as long as fingers overlap by more than this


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
def _gauss_newton_step(slopes: Floats, misses: Floats, weights: Floats, pulls: Floats, stiffness: Floats) -> Floats:
    """The step that best closes `misses` (R,), by `slopes` (R, columns), while springs pull each parameter."""
    columns = len(pulls)
    matrix, step = np.zeros((columns, columns)), pulls * stiffness
    for i in range(columns):
        matrix[i, i] = stiffness[i]
    last = len(misses) - 1
    for first in range(0, last + 1, 4):  # four rows at once, since writing the matrix is the cost
        b, c, d = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        wb, wc, wd = weights[b] * (b > first), weights[c] * (c > b), weights[d] * (d > c)
        for i in range(columns):
            sa, sb, sc, sd = slopes[first, i] * weights[first], slopes[b, i] * wb, slopes[c, i] * wc, slopes[d, i] * wd
            if abs(sa) + abs(sb) + abs(sc) + abs(sd) > 0:
                step[i] += sa * misses[first] + sb * misses[b] + sc * misses[c] + sd * misses[d]
                for j in range(columns):
                    matrix[i, j] += sa * slopes[first, j] + sb * slopes[b, j] + sc * slopes[c, j] + sd * slopes[d, j]
    _solve(matrix, step)
    return step


@kernel
def solve_hand(
    skeleton: Skeleton,
    joints: Floats,
    errors: Floats,
    palm_axes: Floats,
    start: Floats,
    bounds: Floats,
    steps: int,
    probes: Probes,
    window_m: Floats,
    intrinsics: Floats,
    probing_steps: int,
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """The angles, palm axes, wrist, scales and parameters that put the skeleton's joints on `joints` (J, 3).

    `errors` (J, 3) are the joints' standard deviations. The rows of `bounds` (3, columns) are each parameter's
    lowest value, its highest, and its standard deviation around `start`. The last `probing_steps` of the `steps`
    also read the depth in `window_m`, whose `intrinsics` are fx, fy, cx and cy. Every step keeps fingers
    out of each other, and a few more are taken if some still overlap.
    """
    columns, axes, wrist = len(start), palm_axes.copy(), joints[0].copy()
    step: Floats = np.zeros(columns)
    parameters, pulls, stiffness = start.copy(), np.empty(columns), np.empty(columns)
    most = joints.size + MOST_COLLISIONS + len(probes.bones)
    slopes, misses, weights = np.empty((most, columns)), np.empty(most), np.empty(most)
    spare_steps = _SPARE_STEPS if steps else 0
    while True:
        for column in range(SIZE, columns):
            parameters[column] = min(max(parameters[column] + step[column], bounds[0, column]), bounds[1, column])
        angles, scales, rest = unpack(parameters, skeleton)
        points, _, transforms, hinges = pose_bones(
            rest, skeleton.point_bones, skeleton.bone_axes, skeleton.neutral_axes, angles, scales
        )
        jacobians, rows = point_jacobians(points, transforms, hinges, skeleton, columns), joints.size
        out = slopes[rows:], misses[rows:], weights[rows:]
        rows += collision_rows(points, jacobians, skeleton.joint_points, scales[0, 0], out)
        if steps <= -spare_steps or (steps <= 0 and not (misses[joints.size : rows] > _OVERLAP_M).any()):
            return angles, axes, wrist, scales, parameters
        for joint, point in enumerate(skeleton.joint_points):
            for i in range(3):
                row = 3 * joint + i
                misses[row], weights[row], slopes[row] = joints[joint, i] - wrist[i], errors[joint, i] ** -2, 0
                for j in range(3):
                    misses[row] -= axes[i, j] * points[point, j]
                    for column in range(columns):
                        slopes[row, column] += axes[i, j] * jacobians[point, j, column]
        if probing_steps and steps <= probing_steps:
            posed = points, transforms, hinges, jacobians
            out = slopes[rows:], misses[rows:], weights[rows:]
            rows += probe_rows(probes, skeleton, parameters, posed, axes, wrist, window_m, intrinsics, out)
        for column in range(columns):
            pulls[column], stiffness[column] = start[column] - parameters[column], bounds[2, column] ** -2
        step, steps = _gauss_newton_step(slopes, misses[:rows], weights, pulls, stiffness), steps - 1
        for i in range(3):
            wrist[i] += axes[i, 0] * step[3] + axes[i, 1] * step[4] + axes[i, 2] * step[5]
        for i in range(3):
            turn(axes, (i + 1) % 3, (i + 2) % 3, step[i])
