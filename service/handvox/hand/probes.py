"""Points on the hand model's skin, and how far the readings are from each.

A probe that faces the camera is compared with the depth at its pixel. One on the outline searches across it for the
edge. Neither needs the hand to be told from a table or an object, and a hidden probe finds nothing and is left out.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from handvox.arrays import Floats, Integers, kernel
from handvox.geometry import farthest_first
from handvox.hand.kinematics import FIRST_SHAPE, SIZE, Skeleton
from handvox.hand.skeleton import FINGER_BONES, FOREARM, THUMB_BONES
from handvox.hand.template import template

# A fit's last two parameters are the sensor's: how far it puts outlines outside the skin, and surfaces before it.
GROWN, SWOLLEN = -2, -1

_COUNT, _LEAST_WEIGHT = 400, 0.7
_FACING = 0.42  # the cosine to the line of sight that parts the outline from the surface
# Tuned on synthetic frames. On the fingers and on the palm: how far off a probe's reading is expected to be.
_OUTLINE_ERRORS_M, _SURFACE_ERRORS_M = (0.002, 0.005), (0.0013, 0.008)
_OUTLINE_REACH_M, _SURFACE_REACH_M = 0.011, 0.008  # a reading farther off is something else's
_STEP_M, _BEFORE_M, _BEHIND_M = 0.001, 0.02, 0.005  # of the search for an edge, and the depths that it counts as skin

_Posed = tuple[Floats, Floats, Floats, Floats]  # points, transforms, hinges, and the points' Jacobians


class Probes(NamedTuple):
    """At rest, in the palm's axes. Each moves with one bone."""

    points: Floats  # (N, 3)
    shape_points: Floats  # (N, 3, 10)
    normals: Floats  # (N, 3)
    bones: Integers  # (N,)
    fleshy: Integers  # (N,): 0 on the fingers, and 1 on the palm, whose flesh differs more from the model's


@cache
def probes() -> Probes:
    """Evenly spread over the vertices that follow one bone."""
    rest = template()
    weights = rest.weights[: rest.hand_vertex_count].copy()
    metacarpals = FINGER_BONES[:, 0] - 1  # they hardly move
    weights[:, 0] += weights[:, metacarpals].sum(1)
    weights[:, [*metacarpals, FOREARM]] = 0
    ids = np.flatnonzero(weights.max(1) > _LEAST_WEIGHT)
    ids = ids[farthest_first(rest.vertices[ids], _COUNT)]
    ids = ids[weights[ids].argmax(1).argsort(kind="stable")]  # neighbouring rows then have the same zeros
    bones = weights[ids].argmax(1)
    shape_points = np.ascontiguousarray(rest.shape_vertices[:, ids].transpose(1, 2, 0))
    fleshy = np.isin(bones, [*THUMB_BONES[1:], *FINGER_BONES.ravel()], invert=True).astype(int)
    return Probes(rest.vertices[ids], shape_points, rest.normals[ids], bones, fleshy)


@kernel
def _gap_m(window_m: Floats, intrinsics: Floats, x: float, y: float, z: float) -> float:
    """How far behind a point its pixel's reading lies; 1 without a reading, and -1 outside the window."""
    column, row = x / z * intrinsics[0] + intrinsics[2] + 0.5, y / z * intrinsics[1] + intrinsics[3] + 0.5
    if not (0 <= row < window_m.shape[0] and 0 <= column < window_m.shape[1]):
        return -1.0
    reading_m = window_m[int(row), int(column)]
    return float(reading_m - z) if reading_m > 0 else 1.0


@kernel
def _edge_m(window_m: Floats, intrinsics: Floats, point: Floats, outward: Floats) -> float:
    """How far outward from a point the surface at its depth ends; 1 if it does not, nearby."""
    was_on, at_m = False, -_OUTLINE_REACH_M
    while at_m < _OUTLINE_REACH_M:
        gap_m = _gap_m(
            window_m,
            intrinsics,
            point[0] + at_m * outward[0],
            point[1] + at_m * outward[1],
            point[2] + at_m * outward[2],
        )
        if was_on and gap_m > _BEHIND_M:
            return at_m - _STEP_M / 2
        was_on, at_m = -_BEFORE_M < gap_m <= _BEHIND_M, at_m + _STEP_M
    return 1.0


@kernel
def _fill_slopes(
    out: Floats, probes: Probes, probe: int, skeleton: Skeleton, posed: _Posed, local: Floats, normal: Floats
) -> None:
    """How a probe at `local`, in the palm's axes, moves along its `normal` with each parameter."""
    points, hinges, jacobians = posed[0], posed[2], posed[3]
    bone = probes.bones[probe]
    nx, ny, nz = normal[0], normal[1], normal[2]
    for column in range(len(out)):
        out[column] = (
            nx * jacobians[bone, 0, column] + ny * jacobians[bone, 1, column] + nz * jacobians[bone, 2, column]
        )
    x, y, z = local[0] - points[bone, 0], local[1] - points[bone, 1], local[2] - points[bone, 2]
    out[SIZE] += nx * x + ny * y + nz * z
    for component in range(probes.shape_points.shape[2]):
        for j in range(3):
            change = probes.shape_points[probe, j, component] - skeleton.shape_points[component, bone, j]
            out[FIRST_SHAPE + component] += probes.normals[probe, j] * change
    a, b, c = y * nz - z * ny, z * nx - x * nz, x * ny - y * nx
    out[0], out[1], out[2] = out[0] + a, out[1] + b, out[2] + c
    while bone > 0:
        for angle in range(3):
            own = skeleton.angle_columns[bone, angle]
            if own >= 0:
                out[own] += hinges[bone, angle, 0] * a + hinges[bone, angle, 1] * b + hinges[bone, angle, 2] * c
        bone = skeleton.point_bones[bone]


@kernel
def probe_rows(
    probes: Probes,
    skeleton: Skeleton,
    parameters: Floats,
    posed: _Posed,
    axes: Floats,
    wrist: Floats,
    window_m: Floats,
    intrinsics: Floats,
    out: tuple[Floats, Floats, Floats],
) -> int:
    """Fill `out` with the slopes, miss and weight of each probe that finds its reading. Returns how many do."""
    transforms, (slopes, misses, weights) = posed[1], out
    rest, local, normal, point, outward = np.empty(3), np.empty(3), np.empty(3), np.empty(3), np.empty(3)
    row, per_size = 0, math.exp(-parameters[SIZE])
    for probe, bone in enumerate(probes.bones):
        for i in range(3):
            rest[i] = probes.points[probe, i]
            for component in range(probes.shape_points.shape[2]):
                rest[i] += parameters[FIRST_SHAPE + component] * probes.shape_points[probe, i, component]
        for i in range(3):
            local[i], normal[i] = transforms[bone, i, 3], 0
            for j in range(3):
                local[i] += transforms[bone, i, j] * rest[j]
                normal[i] += transforms[bone, i, j] * probes.normals[probe, j] * per_size
        for i in range(3):
            point[i] = wrist[i] + axes[i, 0] * local[0] + axes[i, 1] * local[1] + axes[i, 2] * local[2]
            outward[i] = axes[i, 0] * normal[0] + axes[i, 1] * normal[1] + axes[i, 2] * normal[2]
        along = point[0] * outward[0] + point[1] * outward[1] + point[2] * outward[2]
        facing = -along / math.sqrt(point[0] ** 2 + point[1] ** 2 + point[2] ** 2)
        if abs(facing) < _FACING:
            miss, bias = _edge_m(window_m, intrinsics, point, outward), GROWN
            error, reach = _OUTLINE_ERRORS_M[probes.fleshy[probe]], _OUTLINE_REACH_M
        elif facing > 0:
            miss, bias = _gap_m(window_m, intrinsics, point[0], point[1], point[2]) * along / point[2], SWOLLEN
            error, reach = _SURFACE_ERRORS_M[probes.fleshy[probe]], _SURFACE_REACH_M
        else:
            continue
        miss -= parameters[bias]
        if abs(miss) >= reach:
            continue
        misses[row], weights[row] = miss, ((1 - (miss / reach) ** 2) / error) ** 2  # Tukey's biweight
        _fill_slopes(slopes[row], probes, probe, skeleton, posed, local, normal)
        slopes[row, bias] = 1
        row += 1
    return row
