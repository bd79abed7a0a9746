"""Fingers that pass through each other, and the rows of a fit that push them apart."""

import math

from handvox.hand.kinematics import COLUMNS
from handvox.hand.skeleton import JOINT_POINTS
from handvox.numerics.arrays import Floats, inner_kernel

LEAST_APART_M = 0.0125  # between two fingers' centre lines, for a hand of the template's size: skin gives a little
MOST_COLLISIONS = 12
_ERROR_M = 0.0006


@inner_kernel
def nearest_places(points: Floats, a: int, b: int, c: int, d: int) -> tuple[float, float]:
    """Where the segments from point a to b and from c to d are nearest, from 0 to 1 along each."""
    uu = vv = uv = uw = vw = 0.0
    for i in range(3):
        u, v, w = points[b, i] - points[a, i], points[d, i] - points[c, i], points[a, i] - points[c, i]
        uu, vv, uv, uw, vw = uu + u * u, vv + v * v, uv + u * v, uw + u * w, vw + v * w
    s = min(max((uv * vw - vv * uw) / (uu * vv - uv * uv + 1e-18), 0.0), 1.0)
    t = min(max((uv * s + vw) / vv, 0.0), 1.0)
    return min(max((uv * t - uw) / uu, 0.0), 1.0), t


@inner_kernel
def collision_rows(points: Floats, jacobians: Floats, size: float, out: tuple[Floats, Floats, Floats]) -> int:
    """Fill `out` with the slopes, miss and weight of each pair of phalanges that overlap. Returns how many do."""
    (slopes, misses, weights), row = out, 0
    for first in range(2, 17):  # a phalanx runs from a joint to the next; the thumb's first lies in the palm
        for second in range((first + 3) // 4 * 4 + 1, 20):
            if first % 4 == 0 or second % 4 == 0 or row == MOST_COLLISIONS:
                continue
            a, b, c, d = JOINT_POINTS[first], JOINT_POINTS[first + 1], JOINT_POINTS[second], JOINT_POINTS[second + 1]
            s, t = nearest_places(points, a, b, c, d)
            x, y, z = (
                _between(points, a, b, c, d, s, t, 0),
                _between(points, a, b, c, d, s, t, 1),
                _between(points, a, b, c, d, s, t, 2),
            )
            length = math.sqrt(x * x + y * y + z * z) + 1e-9
            if length >= LEAST_APART_M * size:
                continue
            misses[row], weights[row], slopes[row] = LEAST_APART_M * size - length, _ERROR_M**-2, 0
            for i, apart in enumerate((x, y, z)):
                for column in range(COLUMNS):
                    slopes[row, column] += apart / length * _between(jacobians[:, i], a, b, c, d, s, t, column)
            row += 1
    return row


@inner_kernel
def _between(values: Floats, a: int, b: int, c: int, d: int, s: float, t: float, i: int) -> float:
    """Column `i` of the way to the first segment's place from the second's."""
    return float((1 - s) * values[a, i] + s * values[b, i] - (1 - t) * values[c, i] - t * values[d, i])
