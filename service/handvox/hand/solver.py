"""Gauss-Newton steps that put the hand model on estimated joints, and then its skin on the depth readings."""

import math

import numpy as np

from handvox.hand.collisions import MOST_COLLISIONS, collision_rows
from handvox.hand.kinematics import COLUMNS, SIZE, Skeleton, point_jacobians, pose_bones, turn, unpack
from handvox.hand.layout import skeleton_length_m
from handvox.hand.parameters import ANGLES, PROPORTIONS
from handvox.hand.skeleton import JOINT_PARENTS, JOINT_POINTS
from handvox.hand.surface_samples import SurfaceSamples, depth_rows
from handvox.numerics.arrays import Floats, inlined_kernel, inner_kernel, kernel

_Rows = tuple[Floats, Floats, Floats]  # of the least-squares problem: slopes (R, COLUMNS), misses and weights
_FIRST_ANGLE = ANGLES.start
_SIZE_GAIN, _PROPORTION_GAIN = 120, 5  # how many times its prior one clear frame tells of the size, and of the others
_SPARE_STEPS, _OVERLAP_M = 4, 0.001  # for as long as fingers overlap by more than this
_LOCKED = 1e4  # times its usual stiffness


@inner_kernel
def _solve(matrix: Floats, vector: Floats) -> None:
    """Replace `vector` by the solution of a positive definite system. Numba's own solver would need SciPy."""
    for i in range(len(vector)):
        pivot = matrix[i]
        for j in range(i + 1, len(vector)):
            row, factor = matrix[j], pivot[j] / pivot[i]
            if factor != 0:
                vector[j] -= factor * vector[i]
                for k in range(COLUMNS):
                    row[k] -= factor * pivot[k]
    for i in range(len(vector) - 1, -1, -1):
        for k in range(i + 1, len(vector)):
            vector[i] -= matrix[i, k] * vector[k]
        vector[i] /= matrix[i, i]


@inner_kernel
def _add_rows(matrix: Floats, vector: Floats, slopes: Floats, misses: Floats, weights: Floats) -> None:
    """Add weighted rows to the normal equations, four at once, since writing the matrix is the cost."""
    last = len(misses) - 1
    for first in range(0, last + 1, 4):
        b, c, d = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        wb, wc, wd = weights[b] * np.float32(b > first), weights[c] * np.float32(c > b), weights[d] * np.float32(d > c)
        for i in range(len(vector)):
            sa, sb, sc, sd = slopes[first, i] * weights[first], slopes[b, i] * wb, slopes[c, i] * wc, slopes[d, i] * wd
            if abs(sa) + abs(sb) + abs(sc) + abs(sd) > 0:
                vector[i] += sa * misses[first] + sb * misses[b] + sc * misses[c] + sd * misses[d]
                for j in range(COLUMNS):
                    matrix[i, j] += sa * slopes[first, j] + sb * slopes[b, j] + sc * slopes[c, j] + sd * slopes[d, j]


@inner_kernel
def _joint_rows(
    joints: Floats, errors: Floats, points: Floats, jacobians: Floats, axes: Floats, wrist: Floats, out: _Rows
) -> None:
    """The slopes, miss and weight of each joint along each of the camera's axes."""
    slopes, misses, weights = out
    for joint in range(len(joints)):
        point, own = points[JOINT_POINTS[joint]], jacobians[JOINT_POINTS[joint]]
        for i in range(3):
            row, x, y, z = 3 * joint + i, np.float32(axes[i, 0]), np.float32(axes[i, 1]), np.float32(axes[i, 2])
            misses[row] = joints[joint, i] - wrist[i] - x * point[0] - y * point[1] - z * point[2]
            weights[row] = 1 / errors[joint, i] ** 2
            for column in range(COLUMNS):
                slopes[row, column] = x * own[0, column] + y * own[1, column] + z * own[2, column]


@inlined_kernel
def _solve_hand(
    skeleton: Skeleton,
    samples: SurfaceSamples,
    terms: tuple[Floats, Floats, Floats, Floats],
    axes: Floats,
    start: Floats,
    bounds: Floats,
    steps: int,
    depth_steps: int,
    parts_fingers: bool,
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """The points, bone axes and skinning in the palm's axes, the wrist, and the parameters. Turns `axes` in place.

    Springs pull each parameter towards its `start`. If it `parts_fingers`, every step does, and a few more are
    taken if some still overlap.
    """
    (joints, errors, readings, window), parameters, step = terms, start.copy(), np.zeros(len(start))
    wrist, matrix = joints[0].copy(), np.empty((len(start), COLUMNS), np.float32)
    most = joints.size + MOST_COLLISIONS
    slopes, misses, weights = (
        np.empty((most, COLUMNS), np.float32),
        np.empty(most, np.float32),
        np.empty(most, np.float32),
    )
    spare_steps = _SPARE_STEPS if steps else 0
    while True:
        for i in range(SIZE, len(start)):
            parameters[i] = min(max(parameters[i] + step[i], bounds[0, i]), bounds[1, i])
        angles, scales, rest = unpack(parameters, skeleton)
        points, bone_axes, transforms, hinges = pose_bones(
            rest, skeleton.point_bones, skeleton.bone_axes, skeleton.neutral_axes, angles, scales
        )
        jacobians, rows = point_jacobians(points, transforms, hinges, skeleton), joints.size
        if parts_fingers:
            rows += collision_rows(points, jacobians, scales[0, 0], (slopes[rows:], misses[rows:], weights[rows:]))
        overlap_m = 0.0
        for row in range(joints.size, rows):
            overlap_m = max(overlap_m, misses[row])
        if steps <= -spare_steps or (steps <= 0 and overlap_m <= _OVERLAP_M):
            return points, bone_axes, transforms, wrist, parameters
        _joint_rows(joints, errors, points, jacobians, axes, wrist, (slopes, misses, weights))
        matrix[:] = 0
        for i in range(len(start)):
            matrix[i, i] = 1 / bounds[2, i] ** 2
            step[i] = (start[i] - parameters[i]) * matrix[i, i]
            if steps <= 0:  # a spare step only parts the fingers, and cannot do so by an angle that is at its limit
                at_limit = i >= SIZE and not bounds[0, i] < parameters[i] < bounds[1, i]
                matrix[i, i], step[i] = matrix[i, i] * (_LOCKED if at_limit else 1), 0
        if steps <= 0:
            misses[: joints.size] = 0
        _add_rows(matrix, step, slopes, misses[:rows], weights)
        if window[0] and 0 < steps <= depth_steps:
            posed, out = (points, transforms, hinges, jacobians), (slopes, misses, weights)
            for first in range(0, len(samples.bones), most):  # a few at a time, whose rows stay in the cache
                rows = depth_rows(samples, first, skeleton, parameters, posed, axes, wrist, readings, window, out)
                _add_rows(matrix, step, slopes, misses[:rows], weights)
        _solve(matrix, step)
        for i in range(3):
            wrist[i] += axes[i, 0] * step[3] + axes[i, 1] * step[4] + axes[i, 2] * step[5]
        for i in range(3):
            turn(axes, (i + 1) % 3, (i + 2) % 3, step[i])
        steps -= 1


@kernel
def solve_hands(
    skeleton: Skeleton,
    samples: SurfaceSamples,
    typical_m: float,
    terms: tuple[Floats, Floats, Floats, Floats],
    palm_axes: Floats,
    angles: Floats,
    known: Floats,
    bounds: Floats,
    steps: int,
    depth_steps: int,
    parts_fingers: bool,
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Fit N hands to the `terms` (the fields of `FitTerms`), starting from `palm_axes` (N, 3, 3) and free `angles`.

    A row of `known` is a person's proportions, and then how many frames have shown them. The last `depth_steps` of
    the `steps` also use the depth readings. Returns, in the camera's space, the points (N, 26, 3), bone axes
    (N, 21, 3, 3) and skinning transforms (N, 21, 3, 4); then the parameters, and the palms' axes.
    """
    (joints_m, errors_m, readings, windows), count, bones = terms, len(angles), len(skeleton.bone_axes)
    points_m, parameters = np.zeros((count, len(skeleton.points), 3)), np.zeros((count, bounds.shape[1]))
    bone_axes, skinning, palms = np.zeros((count, bones, 3, 3)), np.zeros((count, bones, 3, 4)), palm_axes.copy()
    for hand in range(count):
        start, own_bounds = parameters[hand], bounds.copy()
        start[SIZE] = math.log(skeleton_length_m(joints_m[hand], JOINT_PARENTS) / typical_m + 1e-3)
        for i in range(angles.shape[1]):
            start[_FIRST_ANGLE + i] = angles[hand, i]
        for i in range(len(PROPORTIONS) if known[hand, -1] else 0):
            start[PROPORTIONS[i]] = known[hand, i]
            own_bounds[2, PROPORTIONS[i]] /= math.sqrt(1 + (_PROPORTION_GAIN if i else _SIZE_GAIN) * known[hand, -1])
        own, palm = (joints_m[hand], errors_m[hand], readings, windows[hand]), palms[hand]
        points, axes, transforms, wrist, fitted = _solve_hand(
            skeleton, samples, own, palm, start, own_bounds, steps, depth_steps, parts_fingers
        )
        readings = readings[int(windows[hand, 0] * windows[hand, 1]) :]
        for i in range(len(fitted)):
            parameters[hand, i] = fitted[i]
        for i in range(3):
            points_m[hand, :, i] = skinning[hand, :, i, 3] = wrist[i]
            for j in range(3):
                for point in range(len(points)):
                    points_m[hand, point, i] += palm[i, j] * points[point, j]
                for bone in range(bones):
                    skinning[hand, bone, i, 3] += palm[i, j] * transforms[bone, j, 3]
                    for k in range(3):
                        bone_axes[hand, bone, i, k] += palm[i, j] * axes[bone, j, k]
                        skinning[hand, bone, i, k] += palm[i, j] * transforms[bone, j, k]
    return points_m, bone_axes, skinning, parameters, palms
