"""Points on the hand model's skin, and how far the readings are from each.

A sample that faces the camera is compared with the depth at its pixel. One on the outline searches across it for the
edge. Neither needs the hand to be told from a table or an object, and a hidden sample finds nothing and is left out.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from handvox.hand.kinematics import COLUMNS, FIRST_SHAPE, SIZE, Skeleton
from handvox.hand.parameters import OUTLINE_BIAS, SURFACE_BIAS
from handvox.hand.skeleton import FINGER_BONES, FOREARM, THUMB_BONES
from handvox.hand.template import template
from handvox.numerics.arrays import Floats, Integers, inner_kernel
from handvox.numerics.geometry import farthest_first

_COUNT, _LEAST_WEIGHT, _COMPONENTS = 400, 0.7, 10
_FACING = 0.42  # the cosine to the line of sight that parts the outline from the surface
# Tuned on synthetic frames. On the fingers and on the palm: how far off a sample's reading is expected to be.
_OUTLINE_ERRORS_M, _SURFACE_ERRORS_M = (0.002, 0.005), (0.0013, 0.008)
_OUTLINE_REACH_M, _SURFACE_REACH_M = 0.011, 0.008  # a reading farther off is something else's
_STEP_M, _BEFORE_M, _BEHIND_M = 0.001, 0.02, 0.005  # of the search for an edge, and the depths that it counts as skin

_Posed = tuple[Floats, Floats, Floats, Floats]  # points, transforms, hinges, and the points' Jacobians
_Vector = tuple[float, float, float]
_ZERO = 0.0, 0.0, 0.0


class SurfaceSamples(NamedTuple):
    """At rest, in the palm's axes. Each moves with one bone."""

    points: Floats  # (N, 3)
    shape_points: Floats  # (N, 3, 10)
    normals: Floats  # (N, 3)
    shape_slopes: Floats  # (N, 10): how far each shape component moves it from its bone's head, along its normal
    bones: Integers  # (N,)
    fleshy: Integers  # (N,): 0 on the fingers, and 1 on the palm, whose flesh differs more from the model's


@cache
def surface_samples() -> SurfaceSamples:
    """Evenly spread over the vertices that follow one bone."""
    rest = template()
    weights = rest.weights[: rest.hand_vertex_count].copy()
    metacarpals = FINGER_BONES[:, 0] - 1  # they hardly move
    weights[:, 0] += weights[:, metacarpals].sum(1)
    weights[:, [*metacarpals, FOREARM]] = 0
    ids = np.flatnonzero(weights.max(1) > _LEAST_WEIGHT)
    ids = ids[farthest_first(rest.vertices[ids], _COUNT)]
    ids = ids[weights[ids].argmax(1).argsort(kind="stable")]  # neighbouring rows then have the same zeros
    return _samples_at(ids, weights[ids].argmax(1), rest.normals[ids])


@cache
def no_samples() -> SurfaceSamples:
    """For a fit that has no readings."""
    return _samples_at(np.zeros(0, int), np.zeros(0, int), np.zeros((0, 3), np.float32))


def _samples_at(ids: Integers, bones: Integers, normals: Floats) -> SurfaceSamples:
    rest = template()
    shape_points = np.ascontiguousarray(rest.shape_vertices[:, ids].transpose(1, 2, 0))
    fleshy = np.isin(bones, [*THUMB_BONES[1:], *FINGER_BONES.ravel()], invert=True).astype(int)
    slopes = np.einsum("ni,nic->nc", normals, shape_points - rest.shape_points[:, bones].transpose(1, 2, 0))
    return SurfaceSamples(rest.vertices[ids], shape_points, normals, np.ascontiguousarray(slopes), bones, fleshy)


@inner_kernel
def _gap_m(readings: Floats, window: Floats, x: float, y: float, z: float) -> float:
    """How far behind a point its pixel's reading lies; 1 without a reading, and -1 outside the window."""
    column, row = x / z * window[2] + window[4] + 0.5, y / z * window[3] + window[5] + 0.5
    if not (0 <= row < window[0] and 0 <= column < window[1]):
        return -1.0
    stored = readings[int(row) * int(window[1]) + int(column)]
    return float(stored * window[6] - z) if 0 < stored < window[7] else 1.0


@inner_kernel
def _edge_m(readings: Floats, window: Floats, point: _Vector, outward: _Vector) -> float:
    """How far outward from a point the surface at its depth ends; 1 if it does not, nearby."""
    was_on, at_m = False, -_OUTLINE_REACH_M
    while at_m < _OUTLINE_REACH_M:
        x, y, z = point[0] + at_m * outward[0], point[1] + at_m * outward[1], point[2] + at_m * outward[2]
        gap_m = _gap_m(readings, window, x, y, z)
        if was_on and gap_m > _BEHIND_M:
            return at_m - _STEP_M / 2
        was_on, at_m = -_BEFORE_M < gap_m <= _BEHIND_M, at_m + _STEP_M
    return 1.0


@inner_kernel
def _moved(matrix: Floats, vector: _Vector, shift: _Vector) -> _Vector:
    x, y, z = vector
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + shift[0],
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + shift[1],
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + shift[2],
    )


@inner_kernel
def _fill_slopes(out: Floats, bone: int, skeleton: Skeleton, posed: _Posed, local: _Vector, normal: _Vector) -> None:
    """How a point of a bone, at `local` in the palm's axes, moves along its `normal` with each parameter."""
    points, hinges, jacobians = posed[0], posed[2], posed[3][bone]
    nx, ny, nz = np.float32(normal[0]), np.float32(normal[1]), np.float32(normal[2])
    for column in range(COLUMNS):
        out[column] = nx * jacobians[0, column] + ny * jacobians[1, column] + nz * jacobians[2, column]
    x, y, z = local[0] - points[bone, 0], local[1] - points[bone, 1], local[2] - points[bone, 2]
    out[SIZE] += nx * x + ny * y + nz * z
    a, b, c = y * nz - z * ny, z * nx - x * nz, x * ny - y * nx
    out[0], out[1], out[2] = out[0] + a, out[1] + b, out[2] + c
    while bone > 0:
        for angle in range(3):
            own = skeleton.angle_columns[bone, angle]
            if own >= 0:
                out[own] += hinges[bone, angle, 0] * a + hinges[bone, angle, 1] * b + hinges[bone, angle, 2] * c
        bone = skeleton.point_bones[bone]


@inner_kernel
def depth_rows(
    samples: SurfaceSamples,
    first: int,
    skeleton: Skeleton,
    parameters: Floats,
    posed: _Posed,
    axes: Floats,
    wrist: Floats,
    readings: Floats,
    window: Floats,
    out: tuple[Floats, Floats, Floats],
) -> int:
    """Fill `out` with the slopes, miss and weight of each sample that finds its reading. Returns how many do.

    It tries as many samples, from the `first`, as `out` has rows.
    `readings` and `window` are one hand's, as `FitTerms` holds them.
    """
    (slopes, misses, weights), row, per_size = out, 0, math.exp(-parameters[SIZE])
    for sample in range(first, min(first + len(misses), len(samples.bones))):
        bone, changes, rest_normal = samples.bones[sample], samples.shape_points[sample], samples.normals[sample]
        x, y, z = float(samples.points[sample, 0]), float(samples.points[sample, 1]), float(samples.points[sample, 2])
        for component in range(_COMPONENTS):
            amount = parameters[FIRST_SHAPE + component]
            x, y, z = (
                x + amount * changes[0, component],
                y + amount * changes[1, component],
                z + amount * changes[2, component],
            )
        transform = posed[1][bone]
        local = _moved(transform, (x, y, z), (transform[0, 3], transform[1, 3], transform[2, 3]))
        normal = _moved(
            transform, (rest_normal[0] * per_size, rest_normal[1] * per_size, rest_normal[2] * per_size), _ZERO
        )
        point, outward = _moved(axes, local, (wrist[0], wrist[1], wrist[2])), _moved(axes, normal, _ZERO)
        along = point[0] * outward[0] + point[1] * outward[1] + point[2] * outward[2]
        facing = -along / math.sqrt(point[0] ** 2 + point[1] ** 2 + point[2] ** 2)
        if abs(facing) < _FACING:
            miss, bias = _edge_m(readings, window, point, outward), OUTLINE_BIAS
            error, reach = _OUTLINE_ERRORS_M[samples.fleshy[sample]], _OUTLINE_REACH_M
        elif facing > 0:
            miss, bias = _gap_m(readings, window, point[0], point[1], point[2]) * along / point[2], SURFACE_BIAS
            error, reach = _SURFACE_ERRORS_M[samples.fleshy[sample]], _SURFACE_REACH_M
        else:
            continue
        miss -= parameters[bias]
        if abs(miss) >= reach:
            continue
        misses[row], weights[row] = miss, ((1 - (miss / reach) ** 2) / error) ** 2  # Tukey's biweight
        _fill_slopes(slopes[row], bone, skeleton, posed, local, normal)
        for component in range(_COMPONENTS):
            slopes[row, FIRST_SHAPE + component] += samples.shape_slopes[sample, component]
        slopes[row, bias] = 1
        row += 1
    return row
