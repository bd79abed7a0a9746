"""Fingers that pass through each other, and the rows of a fit that push them apart."""

import math

import numpy as np

from handvox.arrays import Floats, Integers, kernel

LEAST_APART_M = 0.0125  # between two fingers' centre lines, for a hand of the template's size: skin gives a little
MOST_COLLISIONS = 12
_ERROR_M = 0.0006


@kernel
def nearest_places(points: Floats, a: int, b: int, c: int, d: int) -> tuple[float, float]:
    """Where the segments from point a to b and from c to d are nearest, from 0 to 1 along each."""
    uu = vv = uv = uw = vw = 0.0
    for i in range(3):
        u, v, w = points[b, i] - points[a, i], points[d, i] - points[c, i], points[a, i] - points[c, i]
        uu, vv, uv, uw, vw = uu + u * u, vv + v * v, uv + u * v, uw + u * w, vw + v * w
    s = min(max((uv * vw - vv * uw) / (uu * vv - uv * uv + 1e-18), 0.0), 1.0)
    t = min(max((uv * s + vw) / vv, 0.0), 1.0)
    return min(max((uv * t - uw) / uu, 0.0), 1.0), t


@kernel
def collision_rows(
    points: Floats, jacobians: Floats, joint_points: Integers, size: float, out: tuple[Floats, Floats, Floats]
) -> int:
    """Fill `out` with the slopes, miss and weight of each pair of phalanges that overlap. Returns how many do."""
    (slopes, misses, weights), apart, row = out, np.empty(3), 0
    for first in range(2, 17):  # a phalanx runs from a joint to the next; the thumb's first lies in the palm
        for second in range((first + 3) // 4 * 4 + 1, 20):
            if first % 4 == 0 or second % 4 == 0 or row == MOST_COLLISIONS:
                continue
            a, b, c, d = joint_points[first], joint_points[first + 1], joint_points[second], joint_points[second + 1]
            s, t = nearest_places(points, a, b, c, d)
            for i in range(3):
                apart[i] = (1 - s) * points[a, i] + s * points[b, i] - (1 - t) * points[c, i] - t * points[d, i]
            length = math.sqrt(apart[0] ** 2 + apart[1] ** 2 + apart[2] ** 2) + 1e-9
            if length >= LEAST_APART_M * size:
                continue
            misses[row], weights[row], slopes[row] = LEAST_APART_M * size - length, _ERROR_M**-2, 0
            for i in range(3):
                for column in range(slopes.shape[1]):
                    ours = (1 - s) * jacobians[a, i, column] + s * jacobians[b, i, column]
                    theirs = (1 - t) * jacobians[c, i, column] + t * jacobians[d, i, column]
                    slopes[row, column] += apart[i] / length * (ours - theirs)
            row += 1
    return row
